//! `medalist migrate`: its flags and its output.

use clap::{Args, builder::BoolishValueParser};

use super::{print, table};
use crate::{
    commands::migrate::write_new,
    domain::{Error, Result},
    engine::{
        Engine, Summary,
        migrations::{self, Change, MigrationSummary, Options},
    },
};

#[derive(Args)]
pub struct MigrateArgs {
    /// Show what would run, and change nothing
    #[arg(long, env = "MEDALIST_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
    /// Write the next script from each chosen pipeline's columns, and run none
    #[arg(long, env = "MEDALIST_NEW", value_parser = BoolishValueParser::new())]
    new: bool,
    /// Variables for the scripts, as a JSON object
    #[arg(long, env = "MEDALIST_VARS", hide_env_values = true, value_name = "JSON")]
    vars: Option<String>,
}

pub fn run(engine: Engine<'_>, args: MigrateArgs, json: bool, summary: &mut Summary) -> Result<()> {
    match (args.new, args.dry_run) {
        (true, true) => {
            let remedy = "leave out --dry-run: --new writes a file and runs nothing";
            return Err(Error::config("--new and --dry-run do not go together").with_remedy(remedy));
        }
        (true, false) => write_new(engine, summary),
        (false, dry_run) => {
            migrations::migrate(engine.scope, engine.site, &Options { variables: args.vars, dry_run }, summary)
        }
    }
    let text = match &summary.migrations[..] {
        _ if json => String::new(),
        [] if !summary.errors.is_empty() => String::new(),
        [] if args.new => "Nothing to write: each table has every column.\n".to_owned(),
        [] => "Nothing to migrate.\n".to_owned(),
        all if all.iter().all(|each| each.change == Some(Change::Pending)) => all.iter().map(as_script).collect(),
        all => as_table(all),
    };
    print(&text)
}

fn as_script(migration: &MigrationSummary) -> String {
    let heading = table::printable(&format!("client {} would run {}", migration.client, migration.file));
    format!("-- {heading}\n{};\n\n", migration.sql.join(";\n"))
}

pub fn as_table(migrations: &[MigrationSummary]) -> String {
    let row = |migration: &MigrationSummary| {
        let result = match migration.change {
            Some(Change::Applied) => "applied",
            Some(Change::Pending) => "would run",
            Some(Change::Written) => "written",
            None => "FAILED",
        };
        vec![migration.client.to_string(), migration.file.clone(), result.to_owned()]
    };
    table::render(&["client", "script", "result"], &migrations.iter().map(row).collect::<Vec<_>>())
}
