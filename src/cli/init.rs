//! `medalist init`: writes the starter project.

use std::path::Path;

use super::{print, shell::shell_word, write_file};
use crate::domain::{Error, Result};

macro_rules! starter {
    ($($path:literal),* $(,)?) => {
        [$(($path, include_str!(concat!("../../examples/starter/", $path)))),*]
    };
}

const FILES: &[(&str, &str)] = &starter![
    "config/clients/acme.yml",
    "config/environments.yml",
    "data/orders.csv",
    "sql/acme/gold/agg_customer_revenue.sql"
];
const GITIGNORE: (&str, &str) = (".gitignore", include_str!("../../examples/starter/gitignore"));

pub fn write(folder: &Path) -> Result<()> {
    if let Some((taken, _)) = FILES.iter().find(|(path, _)| folder.join(path).exists()) {
        let error = Error::config(format!("{} exists, and init overwrites nothing", folder.join(taken).display()));
        return Err(error.with_remedy("name a new or empty folder"));
    }
    let ignore = (!folder.join(GITIGNORE.0).exists()).then_some(&GITIGNORE);
    for (path, content) in FILES.iter().chain(ignore) {
        write_file(&folder.join(path), content)?;
    }
    let folder = shell_word(&folder.to_string_lossy());
    print(&format!(
        "Wrote a project in {folder}.\nTry: medalist run --project {folder} --sample --batch-id 2026-01-15\n"
    ))
}
