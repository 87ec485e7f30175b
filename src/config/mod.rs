//! Reading YAML into typed settings, with the file and line of every problem.
//!
//! Each step owns its settings type and reads it from [`Fields`]. Reading never stops at a problem, so that
//! independent ones are reported together. A key is declared nowhere else: [`survey`] runs the same readers to
//! find the schema.

mod fields;
pub mod files;
pub mod jinja;
mod lazy;
mod problems;
mod setting;
mod shape;
mod survey;
mod value;
mod yaml;

pub use fields::Fields;
pub use lazy::{Lazy, expand_or_keep};
pub use problems::Problems;
pub use setting::Setting;
pub use shape::Shape;
pub use survey::survey;
pub use value::{ByteSize, Choice, FromNode, Period, Share, Zone};
pub use yaml::{Entry, Node, Place, Value};
