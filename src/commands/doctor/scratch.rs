//! The names of one examination's scratch objects, and their removal.

use super::{Finding, ScratchLake, checklist::all_clear};
use crate::{
    domain::{Ident, Result, Schema, Slug, TableName, sql::literal, wording::count},
    engine::Site,
    project::Client,
    runtime::{retry, shutdown},
    target::{
        Login, Session,
        ops::{Lock, builds::BuildLog, ledger::Ledger},
    },
    transform::SilverTables,
};

pub struct Scratch<'a> {
    pub site: &'a Site<'a>,
    pub client: &'a Client,
    /// Stands where a pipeline's name would in the lakes.
    pub pipeline: Slug,
    pub bronze: TableName,
    pub silver: TableName,
    pub may_have_tables: bool,
}

impl<'a> Scratch<'a> {
    /// The names are random, and not the run id, which two doctors may share.
    pub fn new(site: &'a Site<'a>, client: &'a Client) -> Self {
        let id = uuid::Uuid::new_v4().as_u64_pair().1;
        let table = |schema| TableName::new(&client.database, schema, Ident::exact(format!("_DOCTOR_{id:016X}")));
        let (bronze, silver) = (table(Schema::Bronze), table(Schema::Silver));
        Self { site, client, pipeline: Slug::of_doctor(id), bronze, silver, may_have_tables: false }
    }

    /// The folder of every scratch object in either lake.
    pub fn prefix(&self) -> String {
        format!("{}/{}/", self.client.domain, self.pipeline)
    }

    pub fn probe_table(&self, schema: Schema) -> TableName {
        self.named(schema, "_PROBE")
    }

    pub fn probe_view(&self, schema: Schema) -> TableName {
        self.named(schema, "_VIEW")
    }

    pub fn contested_table(&self) -> TableName {
        self.named(Schema::Bronze, "_CONTESTED")
    }

    fn named(&self, schema: Schema, suffix: &str) -> TableName {
        TableName::new(&self.client.database, schema, self.bronze.table.with_suffix(suffix))
    }

    pub fn login(&self) -> Result<Login> {
        let mut login = self.client.login(self.site.run)?;
        login.tag.pipeline = Some(self.pipeline.to_string());
        Ok(login)
    }

    /// Each check has sessions of its own, so that one which loses its session spoils no other.
    pub fn connect(&self) -> Result<Box<dyn Session>> {
        self.site.sql.connect(&self.login()?)
    }

    pub fn clean_up(&self, lakes: &[&ScratchLake]) -> Result<Finding> {
        let removed = shutdown::despite_request(|| {
            let outcomes = [retry::repeat(|| self.empty_warehouse())].into_iter();
            let (mut removed, mut errors) = (0, Vec::new());
            for outcome in outcomes.chain(lakes.iter().map(|lake| lake.empty(&self.prefix()))) {
                outcome.map_or_else(|error| errors.push(error), |objects| removed += objects);
            }
            all_clear(errors).map(|()| removed)
        });
        let removed = removed.map_err(|error| {
            error.with_remedy(format!(
                "drop the tables and views with {} in their names, delete the rows of OPS.LOADS and OPS.BUILDS that \
                 name it, and remove {} from both lakes; doctor needs DELETE on those two tables, and \
                 s3:DeleteObject (in Azure, the right to delete) below */_doctor/*",
                self.bronze.table.as_str(),
                self.prefix()
            ))
        })?;
        Ok(Finding::Sound(format!("removed {}", count(removed, "scratch object"))))
    }

    fn empty_warehouse(&self) -> Result<u64> {
        if !self.may_have_tables {
            return Ok(0);
        }
        let mut own: Vec<TableName> =
            Schema::ALL.into_iter().flat_map(|schema| [self.probe_view(schema), self.probe_table(schema)]).collect();
        own.extend(SilverTables::of(&self.silver).all().map(Clone::clone));
        own.extend([self.bronze.clone(), self.contested_table()].map(|it| [Lock::of(&it).table().name, it]).concat());
        let rows = [
            (Ledger::of(&self.bronze).table().name, "TABLE_NAME", self.bronze.table.as_str().to_owned()),
            (BuildLog::of(&self.silver).table().name, "MODEL", self.silver.label()),
        ];

        let mut session = self.connect()?;
        let found = session.describe(&own.iter().chain(rows.iter().map(|(table, ..)| table)).collect::<Vec<_>>())?;
        let drops = own.iter().filter_map(|name| {
            let kind = if found.get(name)?.is_view { "VIEW" } else { "TABLE" };
            Some((name, format!("DROP {kind} IF EXISTS {name}")))
        });
        let deletes = (rows.iter().filter(|(table, ..)| found.contains_key(table))).map(|(table, column, name)| {
            (table, format!(r#"DELETE FROM {table} WHERE "{column}" = {}"#, literal(name)))
        });
        let failures = drops.chain(deletes).filter_map(|(table, statement)| {
            session.execute(&statement).err().map(|error| error.within(table.label()))
        });
        all_clear(failures.collect())?;
        Ok(own.iter().filter(|name| found.contains_key(name)).count() as u64)
    }
}
