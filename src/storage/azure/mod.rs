//! Blobs in an Azure container.

mod blocks;
mod container;
mod request;
pub mod roles;
mod settings;
#[cfg(test)]
pub mod tests;
mod transport;
mod url;

pub use self::{settings::Settings, url::Url};
use super::remote::Remote;
use crate::domain::Result;

pub type AzureLake = Remote<container::Container>;

impl AzureLake {
    /// Sends no request.
    pub fn new(settings: &Settings, root: Url) -> Result<Self> {
        Ok(Self::below(container::Container::new(settings, &root)?, &root.key))
    }

    /// The whole container that `url` is in.
    pub fn around(settings: &Settings, url: &Url) -> Result<Self> {
        Ok(Self::below(container::Container::new(settings, url)?, ""))
    }
}
