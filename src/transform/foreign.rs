//! Other loaders' rows in a bronze table. No ledger says when they change, so a build tells by their values.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use super::past::Past;
use crate::{
    domain::{
        Ident, Result,
        naming::BATCH_ID,
        sql::{self, literal},
    },
    target::{Relation, Session, hashes},
};

/// How the types start that Snowflake cannot cast to text.
const WITHOUT_TEXT: [&str; 6] = ["GEO", "VECTOR", "MAP", "FILE", "ARRAY(", "OBJECT("];

pub struct Foreign {
    /// A digest of each batch's count and latest stamp. Older builds noted only this.
    pub outline: String,
    /// The sum of each batch's hashes.
    pub sums: BTreeMap<String, String>,
}

impl Foreign {
    /// It comes before the rows are taken, so that what the loader writes meanwhile is new to the next build.
    pub fn read(session: &mut dyn Session, past: &Past<'_>) -> Result<Option<Self>> {
        let batches = BTreeSet::from_iter(past.foreign().map(|share| share.batch.as_str()));
        if batches.is_empty() {
            return Ok(None);
        }
        let id = past.relation.column(&Ident::exact(BATCH_ID)).map_or("NULL".to_owned(), |it| it.name.to_string());
        let batch = format!("COALESCE(CAST({id} AS VARCHAR), '')");
        let query = format!(
            r#"SELECT "BATCH", {} FROM (SELECT {batch} AS "BATCH", {} AS "HASH" FROM {} WHERE {batch} IN ({})) AS "HASHED" GROUP BY 1"#,
            hashes::digest_of(r#""HASH""#),
            row_hash(past.relation),
            past.bronze,
            sql::list(batches.iter().map(literal)),
        );
        let sums = session.execute(&query)?.read(|it| Ok((it.next()?, hashes::read_digest(it)?.to_string())))?;
        let outline = Vec::from_iter(past.foreign().map(|share| format!("{share:?}"))).join("\n");
        Ok(Some(Self { outline: hex::encode(Sha256::digest(outline)), sums }))
    }

    /// Changes when any of the rows does.
    pub fn digest(&self) -> String {
        let lines = self.sums.iter().map(|(batch, sum)| format!("\n{sum} {batch}"));
        hex::encode(Sha256::digest(self.outline.clone() + &String::from_iter(lines)))
    }
}

/// An UPDATE may leave RECORD_HASH as it was. A NULL adds nothing, so a new column changes no row's hash.
fn row_hash(relation: &Relation) -> String {
    let columns = relation.columns.iter().filter(|it| !WITHOUT_TEXT.iter().any(|kind| it.data_type.starts_with(kind)));
    hashes::of_texts(columns.map(|it| (&it.name, it.as_text())))
}
