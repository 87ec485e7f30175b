//! Writing the next versioned script, which makes a bronze table fit its pipeline's columns.

use std::{fs, io::Write};

use super::{Migrations, Script, Target, references, script::Kind, statements, version};
use crate::{
    config::files,
    domain::{Error, Ident, Result, TableName, naming::bronze_type, sql},
};

pub struct Draft<'a> {
    pub table: &'a TableName,
    /// With the metadata columns.
    pub columns: &'a [Ident],
}

impl Migrations<'_> {
    /// Gives the new script, or nothing if the table has every column.
    pub fn write_next(&mut self, draft: &Draft<'_>, target: &Target<'_>) -> Result<Option<&Script>> {
        let (table, history) = (draft.table, self.history_table()?);
        let (existing, history) =
            target.in_session(|session| Ok((session.relation(table)?, history.read(session)?.unwrap_or_default())))?;
        let is_new = |name: &&Ident| existing.as_ref().is_none_or(|existing| existing.column(name).is_none());
        let columns: Vec<&Ident> = draft.columns.iter().filter(is_new).collect();
        if columns.is_empty() {
            return Ok(None);
        }
        let mut is_scripted = false;
        for script in self.scripts.iter().filter(|script| script.kind == Kind::Versioned) {
            let text = files::read_text(self.scope.project_root, &script.file)?;
            // The table as it is says nothing of what a waiting script will do to it.
            if !history.has(script) && statements::tokens(&text).any(|token| names(token.as_str(), table)) {
                let message = format!("{} names {} and has not been applied", script.file, table.label());
                return Err(Error::config(message).with_remedy("run `medalist migrate` first"));
            }
            is_scripted |= statements::split(&text).iter().any(|statement| creates(&statement.sql, table));
        }

        let versions = self.scripts.iter().filter(|script| script.kind == Kind::Versioned);
        let versions = versions.map(|script| script.version.as_str()).chain(history.highest_version());
        let version = version::next(version::highest(versions));
        let create = |columns| format!("CREATE TABLE IF NOT EXISTS {} ({columns}\n);\n", name(table));
        let added = |prefix| typed(prefix, columns.iter().map(|&name| (name, bronze_type(name))));
        let extend = format!("ALTER TABLE {} ADD COLUMN{};\n", name(table), added("IF NOT EXISTS "));
        let (verb, text) = match &existing {
            None => ("create", create(added(""))),
            Some(_) if is_scripted => ("extend", extend),
            // A load made the table, so a new database will not have it when this script runs.
            Some(existing) => {
                let present = existing.columns.iter().map(|column| (&column.name, column.data_type.as_str()));
                ("extend", create(typed("", present)) + "\n" + &extend)
            }
        };
        let file =
            format!("{}/V{version}__{verb}_{}.sql", self.settings.root_folder, table.table.as_str().to_lowercase());
        let script = Script::named(&file)?.ok_or_else(|| Error::other(format!("{file} is no script's name")))?;
        script.check_version(self.settings.version_pattern.as_ref())?;

        let root = self.scope.project_root;
        fs::create_dir_all(root.join(&self.settings.root_folder))
            .and_then(|()| fs::File::create_new(root.join(&file))?.write_all(text.as_bytes()))
            .map_err(|cause| Error::io(format_args!("write {file}"), cause))?;
        self.scripts.push(script);
        Ok(self.scripts.last())
    }
}

fn names(token: &str, table: &TableName) -> bool {
    references::identifier(token).as_ref() == Some(&table.table)
}

/// Whether the table is what the statement creates, and not merely what it reads or alters.
fn creates(statement: &str, table: &TableName) -> bool {
    let words = statements::tokens(statement).map(|token| token.as_str());
    let mut head = words.take_while(|word| !statements::is_any(word, &["(", "AS", "LIKE", "CLONE", "ON"]));
    head.next().is_some_and(|verb| verb.eq_ignore_ascii_case("CREATE")) && head.any(|word| names(word, table))
}

fn name(table: &TableName) -> String {
    let database = table.database.as_str();
    let is_plain = database.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    let quote = if is_plain && !database.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "\"" };
    format!("{quote}{{{{ DB_NAME }}}}{quote}.{}.{}", table.schema.as_str(), through_jinja(&table.table))
}

fn typed<'a>(prefix: &str, columns: impl Iterator<Item = (&'a Ident, &'a str)>) -> String {
    sql::joined(columns.map(|(name, data_type)| format!("\n  {prefix}{} {data_type}", through_jinja(name))), ",")
}

/// Every Jinja tag opens with a brace.
fn through_jinja(name: &Ident) -> String {
    name.to_string().replace('{', "{{ '{' }}")
}

#[cfg(test)]
mod tests {
    use super::{super::render, *};

    #[test]
    fn a_name_stays_text() {
        let name = Ident::exact(r#"{{ 1 }}{% if %}{# "x"#);
        assert_eq!(render::environment().render_str(&through_jinja(&name), ()).unwrap(), name.to_string());
    }
}
