//! Objects in an S3 bucket.

mod bucket;
mod client;
mod copy;
mod multipart;
pub mod policy;
mod request;
mod settings;
#[cfg(test)]
pub mod tests;
mod url;

pub use self::{client::Client, settings::Settings, url::Url};
use super::remote::Remote;

pub type S3Lake = Remote<bucket::Bucket>;

impl S3Lake {
    pub fn new(client: Client, root: Url) -> Self {
        Self::below(client.bucket(&root.bucket), &root.key)
    }
}
