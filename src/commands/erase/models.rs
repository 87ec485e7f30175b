//! Erasing from the tables beyond bronze. Building them again is not enough: some keep rows that nothing else has.

use std::collections::BTreeMap;

use super::Eraser;
use crate::{
    domain::{Error, Ident, Result, Schema, Sought, TableName, naming::RECORD_HASH, sql},
    engine::{Feed, Status, Summary},
    target::{Relation, Session, sight},
    transform::{Selection, SilverTables},
};

/// The stored tables of a database, with their columns.
#[derive(Default)]
pub struct Tables {
    own: BTreeMap<TableName, Vec<Ident>>,
    /// In other schemas than medalist's four, by their names in SQL.
    elsewhere: BTreeMap<String, Vec<Ident>>,
}

impl Tables {
    fn read(session: &mut dyn Session, database: &Ident) -> Result<Self> {
        if let Some(books) = session.books() {
            let names = |relation: Relation| relation.columns.into_iter().map(|column| column.name).collect();
            let own = books.catalog(database)?.into_iter().map(|(table, relation)| (table, names(relation))).collect();
            return Ok(Self { own, ..Self::default() });
        }
        let query = format!(
            r#"SELECT "C"."TABLE_SCHEMA", "C"."TABLE_NAME", "C"."COLUMN_NAME" FROM {database}."INFORMATION_SCHEMA"."COLUMNS" AS "C"
JOIN {database}."INFORMATION_SCHEMA"."TABLES" AS "T" ON "T"."TABLE_SCHEMA" = "C"."TABLE_SCHEMA" AND "T"."TABLE_NAME" = "C"."TABLE_NAME"
WHERE "T"."TABLE_TYPE" = 'BASE TABLE'"#
        );
        let (mut tables, name) =
            (Self::default(), |cells: &mut crate::domain::Cells<'_>| cells.next::<String>().map(Ident::exact));
        for [schema, table, column] in
            session.execute(&query)?.read::<_, Vec<_>>(|it| Ok([name(it)?, name(it)?, name(it)?]))?
        {
            match Schema::named(&schema) {
                Some(schema) => tables.own.entry(TableName::new(database, schema, table)).or_default().push(column),
                None => tables.elsewhere.entry(format!("{database}.{schema}.{table}")).or_default().push(column),
            }
        }
        Ok(tables)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Ident> {
        self.own.iter().filter(|(table, _)| table.schema != Schema::Ops).flat_map(|(_, columns)| columns)
    }

    pub fn has_table(&self, table: &TableName) -> bool {
        self.own.contains_key(table)
    }

    pub fn has(&self, table: &TableName, column: &str) -> bool {
        self.own.get(table).is_some_and(|columns| columns.iter().any(|it| it.as_str() == column))
    }

    /// For the table's rows that have one of the values, if it has the column.
    fn condition(&self, table: &TableName, sought: &Sought) -> Option<String> {
        let columns = Vec::from_iter(sought.aim.columns.iter().filter(|name| self.has(table, name.as_str())));
        (!columns.is_empty()).then(|| sought.condition(columns))
    }
}

impl<'a> Eraser<'a> {
    /// It changes nothing.
    pub(super) fn survey(&self) -> Result<Tables> {
        let (site, client) = (self.engine.site, self.client);
        let lacks_file = || Ok::<_, Error>(site.sql.file_of(&client.database)?.is_some_and(|file| !file.exists()));
        if site.capabilities().holds_bronze && lacks_file()? {
            return Ok(Tables::default());
        }
        // Opening a session makes the copy of a lake's tables, if there are any.
        site.in_session(client, |session| match lacks_file()? {
            true => Ok(Tables::default()),
            false => Tables::read(session, &client.database),
        })
    }

    /// As the report names it.
    pub(super) fn layer_of(&self, table: &TableName) -> &'static str {
        match table.schema {
            Schema::Bronze => "bronze",
            Schema::Silver if self.silver_tables().any(|it| it.quarantine == *table) => "quarantine",
            Schema::Silver => "silver",
            Schema::Gold => "gold",
            Schema::Ops => "bookkeeping",
        }
    }

    /// What is sought in one table.
    fn sought_of(&self, table: &TableName) -> Sought {
        let of_feed = |feed: &Feed<'_>| {
            // Those that an earlier block has left count too.
            let is_own =
                |own: &SilverTables| own.all().contains(&table) || [&own.history, &own.versions].contains(&table);
            let in_silver = || feed.pipeline.silver_tables().filter(is_own).and(feed.pipeline.silver.as_ref());
            let declared = in_silver().map(|spec| self.sought.aimed(&spec.aims_at(self.request.column)[1]));
            declared.or_else(|| (feed.pipeline.table == *table).then(|| self.sought_in(*feed)))
        };
        self.feeds.iter().find_map(of_feed).unwrap_or_else(|| self.sought.clone())
    }

    /// The chosen pipelines' tables that exist.
    pub(super) fn loaded<'t>(&self, tables: &'t Tables) -> impl Iterator<Item = &'a TableName> + use<'a, 't> {
        let chosen = Vec::from_iter(self.feeds.iter().map(|feed| &feed.pipeline.table));
        chosen.into_iter().filter(|table| tables.own.contains_key(table))
    }

    /// Those that are neither a pipeline's nor bookkeeping, and that do not follow their inputs by themselves.
    fn to_sweep<'t>(&self, tables: &'t Tables) -> Vec<&'t TableName> {
        let graph = self.engine.scope.graph();
        let downstream =
            Selection::downstream_of(graph, &Vec::from_iter(self.feeds.iter().map(|it| &it.pipeline.table)));
        let is_chosen = |table: &&TableName| match graph.nodes.iter().find(|node| node.outputs().contains(table)) {
            Some(node) => {
                !node.keeps_itself_current()
                    && (self.is_whole_client() || downstream.nodes(graph).any(|it| it.table == node.table))
            }
            None => self.is_whole_client() && table.schema != Schema::Ops && !graph.makes(table),
        };
        tables.own.keys().filter(is_chosen).collect()
    }

    pub(super) fn sweep(&mut self, tables: &Tables) {
        let hashes = self.loaded(tables).filter(|bronze| tables.has(bronze, RECORD_HASH)).filter_map(|bronze| {
            Some(format!(
                r#""RECORD_HASH" IN (SELECT "RECORD_HASH" FROM {bronze} WHERE {})"#,
                tables.condition(bronze, &self.sought_of(bronze))?
            ))
        });
        let hashes = Vec::from_iter(hashes.chain(self.hashes_of_children(tables)));
        let conditions = |eraser: &Self, table: &TableName| {
            let by_hash = hashes.iter().filter(|_| tables.has(table, RECORD_HASH)).cloned();
            Vec::from_iter(tables.condition(table, &eraser.sought_of(table)).into_iter().chain(by_hash))
        };
        // Before the histories, so that a build in between mends what it finds missing there.
        for table in tables.own.keys().filter(|it| it.schema == Schema::Ops && tables.has(it, SilverTables::IS_ERASED))
        {
            if self.with_history().any(|own| own.versions == *table) {
                let flag = format!(r#"UPDATE {table} SET "{}" = TRUE"#, SilverTables::IS_ERASED);
                self.change(table, &flag, conditions(self, table));
            } else if self.is_whole_client() || self.silver_tables().any(|own| own.versions == *table) {
                self.delete(table, conditions(self, table));
            }
        }
        for table in self.to_sweep(tables) {
            self.delete(table, conditions(self, table));
        }
        // What a killed build has left. The next makes it again.
        let is_scratch = |it: &&TableName| {
            it.schema == Schema::Ops
                && ["RECALLED_", "RETRACED_"].iter().any(|start| it.table.as_str().starts_with(start))
        };
        for table in tables.own.keys().filter(is_scratch) {
            self.delete(table, vec!["TRUE".to_owned()]);
        }
    }

    fn silver_tables(&self) -> impl Iterator<Item = SilverTables> + use<'_> {
        self.feeds.iter().filter_map(|feed| feed.pipeline.silver_tables())
    }

    fn with_history(&self) -> impl Iterator<Item = SilverTables> + use<'_> {
        let keeping =
            self.feeds.iter().filter(|feed| feed.pipeline.silver.as_ref().is_some_and(|it| it.keeps_history()));
        keeping.filter_map(|feed| feed.pipeline.silver_tables())
    }

    fn delete(&mut self, table: &TableName, conditions: Vec<String>) {
        self.change(table, &format!("DELETE FROM {table}"), conditions);
    }

    /// Runs a statement, given up to its WHERE, on the rows that meet any of `conditions`. Without --yes it counts them.
    fn change(&mut self, table: &TableName, statement: &str, conditions: Vec<String>) {
        if conditions.is_empty() {
            return;
        }
        let (site, changes) = (self.engine.site, self.request.changes);
        let start = if changes { statement.to_owned() } else { format!("SELECT COUNT(*) FROM {table}") };
        let statement = format!("{start} WHERE {}", sql::joined(conditions, " OR "));
        let deleted = site.in_session(self.client, |session| {
            (changes && site.capabilities().has_policies)
                .then(|| sight::require_clear(session, &[table]))
                .transpose()?;
            session.execute(&statement)?.count()
        });
        match deleted {
            Ok(rows) => self.report.add(self.layer_of(table), table.label(), rows, 0),
            Err(error) => self.report.skip(table.label(), error),
        }
    }

    /// After the models have been built: clears what they remember, and names each that may still have such rows.
    pub(super) fn check_models(&mut self, before: &Tables, summary: &Summary) {
        let (site, client) = (self.engine.site, self.client);
        let tables = &match before.own.is_empty() {
            true => return,
            false => match site.in_session(client, |session| Tables::read(session, &client.database)) {
                Ok(tables) => tables,
                Err(error) => return self.report.skip(client.database.as_str().to_owned(), error),
            },
        };
        for feed in self.feeds.clone() {
            let Some((spec, SilverTables { silver, winners, .. })) =
                feed.pipeline.silver.as_ref().zip(feed.pipeline.silver_tables())
            else {
                continue;
            };
            let sought = self.sought_of(&silver);
            let ranks = spec.remembered().filter(|(name, as_named)| {
                sought.aim.columns.contains(name) && tables.has(&winners, as_named.as_str())
            });
            let by_value = sought.condition(ranks.map(|(_, as_named)| as_named));
            let is_built = summary.models.iter().any(|it| it.table == silver.full_label() && it.change.is_some());
            let orphans = format!(
                r#"NOT "IS_DELETED" AND "RECORD_HASH" NOT IN (SELECT "RECORD_HASH" FROM {silver} WHERE "RECORD_HASH" IS NOT NULL)"#
            );
            // A build that has yet to come finds a key's earlier row by the winner that has gone.
            if is_built && tables.own.contains_key(&winners) {
                self.delete(&winners, vec![by_value, orphans]);
            }
        }
        for own in Vec::from_iter(self.with_history().filter(|own| tables.own.contains_key(&own.versions))) {
            let waiting = Error::refused(format!("it has the rows until {} is built again", own.silver.label()))
                .with_remedy("mend what stops that, and run the same command again");
            match site.in_session(client, |session| session.execute(&own.count_erased())?.count()) {
                Ok(0) => {}
                counted => self.report.skip(own.versions.label(), counted.err().unwrap_or(waiting)),
            }
        }
        for model in summary
            .models
            .iter()
            .filter(|it| it.client == client.name.as_str() && it.change.is_none() && it.status != Status::Ok)
        {
            if tables.own.keys().any(|table| table.full_label() == model.table) {
                let why = format!("it was not built again: {}", model.error.as_deref().unwrap_or_default());
                self.report.skip(
                    model.table.clone(),
                    Error::refused(why).with_remedy("mend that, and run the same command again"),
                );
            }
        }
        for table in self.to_sweep(tables) {
            let is_rebuilt =
                summary.models.iter().any(|it| it.table == table.full_label() && it.change == Some("rebuilt"));
            self.check_table(table, tables, is_rebuilt);
        }
        for (table, columns) in tables.elsewhere.iter().filter(|_| self.engine.scope.choice.pipelines.is_empty()) {
            let Some(column) = columns.iter().find(|name| *name == self.request.column) else { continue };
            self.report.name(
                table,
                "it is in none of medalist's schemas",
                format!("DELETE FROM {table} WHERE {column} IN (…)"),
            );
        }
    }

    fn check_table(&mut self, table: &TableName, tables: &Tables, is_rebuilt: bool) {
        let Some(condition) = tables.condition(table, &self.sought_of(table)) else {
            let is_declared = self.silver_tables().any(|it| it.all().contains(&table));
            if !is_rebuilt && !is_declared && !tables.has(table, RECORD_HASH) {
                let command = format!("if it has such rows under another name, DELETE FROM {} WHERE …", table.label());
                self.report.name(table.label(), "it has no such column, and was not rebuilt", command);
            }
            return;
        };
        // No model fills it, so the sweep has said all there is to say.
        if table.schema == Schema::Bronze {
            return;
        }
        let query = format!("SELECT COUNT(*) FROM {table} WHERE {condition}");
        let seed = self.engine.scope.graph().nodes.iter().find(|node| node.is_seed() && node.table == *table);
        let (why, remedy) = match seed {
            Some(seed) => {
                (format!("{} has the value", seed.origin), "take it out of that file, and run the same command again")
            }
            None => {
                ("its model takes the value from another column, pipeline or seed".to_owned(), "erase it there too")
            }
        };
        match self.engine.site.in_session(self.client, |session| session.execute(&query)?.count()) {
            Ok(0) => {}
            Ok(_) if !self.is_whole_client() => self.report.name(table.label(), &why, remedy),
            Ok(_) => self.report.skip(table.label(), Error::refused(why).with_remedy(remedy)),
            Err(error) => self.report.skip(table.label(), error),
        }
    }
}
