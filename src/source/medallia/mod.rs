//! The `medallia` source. Its two products share nothing but the name.

mod agent_connect;
mod experience_cloud;

use super::{ReadSource, Source};
use crate::config::Fields;

pub(super) fn read(fields: &mut Fields<'_>) -> Option<Box<dyn Source>> {
    let products: [(&str, ReadSource); 2] =
        [("experience_cloud", experience_cloud::read), ("agent_connect", agent_connect::read)];
    if fields.node("product").is_none() {
        return experience_cloud::read(fields);
    }
    let Some(read) = fields.choice("product", "Default: experience_cloud", &products) else {
        fields.ignore_rest();
        return None;
    };
    read(fields)
}
