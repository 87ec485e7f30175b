//! The migrations of the chosen clients. A script that fails stops only its own client.

use serde::Serialize;

use super::{Choice, Claim, Need, Next, Scope, Site, Status, Summary, Task, side_by_side};
use crate::{
    config::Value,
    domain::{Error, Ident, Result, Slug, Subject, secret::redact},
    migrate::{self, Migrations, Rendered, Script, Target, Variables},
    project::{Client, Project},
};

const VARIABLES: &str = "SCHEMACHANGE_VARS";
/// Defined only on the embedded warehouse, so that a script can leave out what only Snowflake has.
pub const EMBEDDED: &str = "MEDALIST_EMBEDDED";

#[derive(Default)]
pub struct Options {
    /// The text of `--vars`.
    pub variables: Option<String>,
    pub dry_run: bool,
}

#[derive(Serialize)]
pub struct MigrationSummary {
    pub client: Slug,
    pub script: String,
    pub file: String,
    pub status: Status,
    pub change: Option<Change>,
    pub checksum: Option<String>,
    pub seconds: Option<f64>,
    /// The statements that a dry run leaves unsent, with secrets masked.
    pub sql: Vec<String>,
    pub error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Applied,
    Pending,
    Written,
}

impl MigrationSummary {
    pub fn new(client: &Client, script: &Script, change: Change) -> Self {
        Self {
            client: client.name.clone(),
            script: script.name.clone(),
            file: script.file.clone(),
            status: Status::Ok,
            change: Some(change),
            checksum: None,
            seconds: None,
            sql: Vec::new(),
            error: None,
        }
    }

    fn of(client: &Client, rendered: &Rendered<'_>, change: Change) -> Self {
        Self { checksum: Some(rendered.checksum.clone()), ..Self::new(client, rendered.script, change) }
    }
}

/// `medalist migrate`. Every client is checked before any is changed, since a template's scripts are shared.
pub fn migrate(scope: &Scope<'_>, site: &Site<'_>, options: &Options, summary: &mut Summary) {
    migrate_clients(site, &scope.clients, options, summary);
}

/// What `run` does first on the embedded warehouse. Gives the clients that must load nothing.
pub fn before_run<'a>(scope: &Scope<'a>, site: &Site<'_>, summary: &mut Summary) -> Result<Vec<&'a Slug>> {
    if !site.capabilities().is_disposable || !site.capabilities().has_migrations {
        return Ok(Vec::new());
    }
    let is_concerned = |client: &&Client| {
        scope.choice.pipelines.is_empty() || scope.configured().any(|(owner, _)| owner.name == client.name)
    };
    let task = |client: &'a Client| {
        let span = tracing::info_span!(parent: &site.span, "migrate", client = %client.name);
        Task::new(Claim::of(client, [Need::Session]), span, move |_| {
            let mut own = Summary::default();
            let went_well = migrate_clients(site, &[client], &Options::default(), &mut own);
            Next::Done((own, (!went_well).then_some(&client.name)))
        })
    };
    let mut held = Vec::new();
    for (own, failed) in side_by_side(site, scope.clients.iter().copied().filter(is_concerned).map(task))? {
        summary.absorb(own);
        held.extend(failed);
    }
    Ok(held)
}

/// What `validate` finds.
pub fn problems(project: &Project, choice: &Choice) -> Vec<Error> {
    let (foreign, mut found) = (project.foreign_databases(), Summary::default());
    for client in
        project.clients.iter().filter(|client| choice.clients.is_empty() || choice.clients.contains(&client.name))
    {
        let checked =
            find(project, client, &foreign).and_then(|migrations| migrations.check(&variables(client, None)?));
        note(client, checked, &mut found);
    }
    found.errors
}

/// Whether all went well.
fn migrate_clients(site: &Site<'_>, clients: &[&Client], options: &Options, summary: &mut Summary) -> bool {
    let (foreign, mut outcome) = (site.project.foreign_databases(), Summary::default());
    let found = clients
        .iter()
        .filter_map(|client| Some((*client, note(client, find(site.project, client, &foreign), &mut outcome)?)));
    let found: Vec<_> = found.filter(|(_, migrations)| !migrations.scripts.is_empty()).collect();
    let rendered = found.iter().filter_map(|(client, migrations)| {
        let mut variables = variables(client, options.variables.as_deref());
        if let Ok(variables) = &mut variables
            && site.capabilities().is_disposable
        {
            variables.set(EMBEDDED, Ok(true.into()));
        }
        let scripts = note(client, variables.and_then(|variables| migrations.render(&variables)), &mut outcome)?;
        Some((*client, migrations, scripts))
    });
    let rendered: Vec<_> = rendered.collect();

    let mut work = Vec::new();
    let is_sound = outcome.errors.is_empty();
    let mut is_refused = false;
    for (client, migrations, scripts) in rendered.iter().filter(|_| is_sound) {
        let read = target(site, client).and_then(|target| Ok((migrations.history(&target)?, target)));
        let Some((history, target)) = note(client, read.map_err(|error| vec![error]), &mut outcome) else { continue };
        match note(client, migrations.due(&history, scripts), &mut outcome) {
            Some(due) if due.is_empty() => {}
            Some(due) => work.push((*client, *migrations, scripts, due, target)),
            None => is_refused = true,
        }
    }
    for (client, migrations, scripts, due, target) in work.into_iter().filter(|_| !is_refused) {
        if options.dry_run || migrations.is_dry_run() {
            summary.migrations.extend(due.into_iter().map(|rendered| MigrationSummary {
                sql: rendered.statements.iter().map(|statement| redact(&statement.sql)).collect(),
                ..MigrationSummary::of(client, rendered, Change::Pending)
            }));
        } else {
            note(client, apply(client, migrations, scripts, &target, summary), &mut outcome);
        }
    }
    let went_well = outcome.errors.is_empty();
    outcome.errors.into_iter().for_each(|error| summary.fail(error));
    went_well
}

fn apply<'r>(
    client: &Client,
    migrations: &Migrations<'_>,
    scripts: &'r [Rendered<'r>],
    target: &Target<'_>,
    summary: &mut Summary,
) -> Result<(), Vec<Error>> {
    let applied = migrations.apply(scripts, target, &mut |outcome| {
        let mut report = MigrationSummary::of(client, outcome.rendered, Change::Applied);
        report.seconds = Some(outcome.took.as_secs_f64());
        if let Some(error) = outcome.error {
            (report.status, report.change, report.error) = (Status::Failed, None, Some(error.message()));
        }
        summary.migrations.push(report);
    });
    applied.map_err(|error| vec![error])
}

/// The client's migrations, unless another client's would go into the same history.
pub fn find<'a>(
    project: &'a Project,
    client: &'a Client,
    foreign: &'a [(Ident, Slug)],
) -> Result<Migrations<'a>, Vec<Error>> {
    let of = |client: &'a Client| {
        Migrations::find(migrate::Scope {
            project_root: &project.root,
            client: &client.name,
            templates: &client.templates,
            database: &client.database,
            foreign_databases: foreign,
        })
    };
    let own = of(client)?;
    let table =
        own.history_table().ok().filter(|table| !own.scripts.is_empty() && !table.is_default_of(&client.database));
    let Some(table) = table else { return Ok(own) };
    let shares = |other: &&'a Client| {
        other.name != client.name
            && of(other).is_ok_and(|theirs| !theirs.scripts.is_empty() && theirs.history_table() == Ok(table))
    };
    match project.clients.iter().find(shares) {
        Some(other) => {
            let message = format!("client {} would share the history table {}", other.name, table.label());
            let remedy = "leave out `change-history-table`, or put {{ env_var('DB_NAME') }} in it";
            Err(vec![Error::config(message).with_remedy(remedy)])
        }
        None => Ok(own),
    }
}

/// `--vars` over SCHEMACHANGE_VARS over the client's `vars:`.
fn variables(client: &Client, flag: Option<&str>) -> Result<Variables, Vec<Error>> {
    let mut variables = Variables::default();
    if let Some(Value::Map(entries)) = client.vars.as_ref().map(|vars| &vars.value) {
        for entry in entries {
            variables.configure(&entry.key, &entry.node);
        }
    }
    for (origin, text) in [(VARIABLES, std::env::var(VARIABLES).ok().as_deref()), ("--vars", flag)] {
        if let Some(text) = text.filter(|text| !text.is_empty()) {
            variables.add_json(origin, text).map_err(|error| vec![error])?;
        }
    }
    Ok(variables)
}

pub fn target<'j>(site: &'j Site<'_>, client: &Client) -> Result<Target<'j>> {
    if !site.capabilities().has_migrations {
        return Err(Error::config("migrations are Snowflake's SQL, and this environment has its tables in a lake")
            .with_remedy("leave `migrate` out: a load makes its own table there, and a build its model's"));
    }
    let is_disposable = site.capabilities().is_disposable;
    Ok(Target { warehouse: &*site.sql, login: client.login(site.run)?, is_disposable })
}

/// The value, or nothing once its errors are in `summary`.
pub fn note<T>(client: &Client, result: Result<T, Vec<Error>>, summary: &mut Summary) -> Option<T> {
    let fail = |error: Error| summary.fail(error.of(Subject::client(&client.name)));
    result.map_err(|errors| errors.into_iter().for_each(fail)).ok()
}
