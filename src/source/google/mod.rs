//! Google's sources, which sign in the same way.

mod attachment;
pub mod gmail;
pub mod sheets;
mod sign_in;
