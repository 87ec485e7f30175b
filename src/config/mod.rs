//! Reading YAML into typed settings, with the file and line of every problem.
//!
//! Each step owns its settings type and reads it from [`Fields`]. Reading never stops at a problem, so that
//! independent ones are reported together.

mod fields;
pub mod files;
pub mod jinja;
mod lazy;
mod setting;
mod value;
mod yaml;

pub use fields::{Fields, Problems};
pub use lazy::{Lazy, expand_or_keep};
pub use setting::Setting;
pub use value::{ByteSize, FromNode, Period, Share, Zone, choice};
pub use yaml::{Entry, Node, Place, Value};
