//! The command line: flags in; results, logs and an exit code out.

mod airflow;
mod args;
mod doctor;
mod dotenv;
mod editing;
mod history;
mod init;
mod inspect;
mod logging;
mod migrate;
mod plan;
mod query;
mod report;
mod report_page;
mod signals;
mod sources;
mod state;
mod status;
mod table;
mod watch;

use std::{
    fs,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use args::{BatchArgs, Cli, Command, Global, ModelArgs, ScopeArgs};
use clap::{CommandFactory, FromArgMatches};
use logging::LogFormat;

use crate::{
    domain::{Error, RunId, wording::count},
    pipeline::{self, Job, Request, Step, Summary, migrations},
    project::Project,
};

/// Runs `medalist` with this process's arguments.
pub fn main() -> ExitCode {
    let parsed = Cli::command().try_get_matches().and_then(|matches| {
        Ok((Cli::from_arg_matches(&matches)?, matches.subcommand_name().unwrap_or_default().to_owned()))
    });
    let (Cli { command, global }, name) = match parsed {
        Ok(parsed) => parsed,
        Err(usage) => return refuse_usage(&usage),
    };
    let run = global.run_id.clone().unwrap_or_else(RunId::generate);
    logging::start(global.log_format, Some(&run));
    let mut summary = Summary::default();
    if let Err(Failure(errors)) = execute(command, &global, &run, &mut summary) {
        errors.into_iter().for_each(|error| summary.fail(error));
    }
    pipeline::lineage::finish();
    summary.errors.iter().for_each(logging::error);
    if global.json {
        let _ = print(&report::json(Some((&name, &global.env, &run)), &summary));
    }
    summary.exit_code().into()
}

fn refuse_usage(usage: &clap::Error) -> ExitCode {
    let format = LogFormat::guess();
    if format == LogFormat::Text || !usage.use_stderr() {
        let _ = usage.print();
    }
    if !usage.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let mut summary = Summary::default();
    let message = usage.to_string();
    summary.fail(Error::config(message.lines().next().unwrap_or_default().trim_start_matches("error: ")));
    if format == LogFormat::Json {
        logging::start(format, None);
        logging::error(&Error::config(message.trim_start_matches("error: ").trim_end()));
    }
    let by_variable = std::env::var("MEDALIST_JSON").is_ok_and(|on| ["1", "true", "yes", "on"].contains(&&*on));
    if by_variable || std::env::args_os().any(|argument| argument == "--json") {
        let _ = print(&report::json(None, &summary));
    }
    summary.exit_code().into()
}

/// What stopped a command before it could report on each pipeline and model.
struct Failure(Vec<Error>);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(vec![error])
    }
}

impl From<Vec<Error>> for Failure {
    fn from(errors: Vec<Error>) -> Self {
        Self(errors)
    }
}

fn execute(command: Command, global: &Global, run: &RunId, summary: &mut Summary) -> Result<(), Failure> {
    dotenv::apply(&global.project)?;
    signals::stop_on_request();
    let project = || Project::load(&global.project, &global.env);
    let (steps, request): (&[Step], _) = match command {
        Command::Init { dir } => return Ok(init::write(dir.as_ref().unwrap_or(&global.project))?),
        Command::Completions { shell } => return Ok(editing::completions(shell)?),
        Command::Schema { file } => return Ok(editing::schema(file)?),
        Command::Inspect(args) => return inspect::run(&args, global, run, summary),
        Command::Query(args) => return query::run(&project()?, &args, run),
        Command::Sources { client, output } => return sources::run(&project()?, client.as_ref(), output.as_deref()),
        Command::State(args) => return state::run(&project()?, args, run, global.json, summary),
        Command::Airflow(args) => return airflow::run(&project()?, args, run, summary),
        Command::Status(args) => return status::run(&project()?, args, global, run, summary),
        Command::Report(args) => return report_page::run(&project()?, args, global, run, summary),
        Command::Watch(args) => return watch::run(&project()?, args, global, run, summary),
        Command::Backfill(args) => {
            return history::Context { project: &project()?, global, run, summary }.backfill(args);
        }
        Command::Replay(args) => return history::Context { project: &project()?, global, run, summary }.replay(args),
        Command::Verify(args) => return history::Context { project: &project()?, global, run, summary }.verify(args),
        Command::Prune(args) => return history::Context { project: &project()?, global, run, summary }.prune(args),
        Command::Validate(scope) => return validate(&project()?, &scope.into(), run),
        Command::Doctor { client } => {
            let request = Request { clients: client, ..Request::default() };
            return doctor::run(&Job::new(&project()?, &request, run, false)?, global.json, summary);
        }
        Command::Plan { batch, models, bootstrap } => {
            let (project, request) = (project()?, with_models(batch.into(), models));
            return Ok(plan::run(&Job::new(&project, &request, run, true)?, bootstrap, global, summary)?);
        }
        Command::Migrate { batch, args } => {
            let (project, request) = (project()?, batch.into());
            return Ok(migrate::run(&Job::new(&project, &request, run, false)?, args, global.json, summary)?);
        }
        Command::Run { batch, models } => (&Step::ALL, with_models(batch.into(), models)),
        Command::Test { batch, models } => (&[Step::Test], with_models(batch.into(), models)),
        Command::Extract(batch) => (&[Step::Extract], batch.into()),
        Command::Stage(batch) => (&[Step::Stage], batch.into()),
        Command::Load(batch) => (&[Step::Load], batch.into()),
        Command::Transform { batch, models } => (&[Step::Transform], with_models(batch.into(), models)),
    };
    let project = project()?;
    Job::new(&project, &request, run, steps.iter().any(Step::needs_models))?.run(steps, summary)?;
    if !global.json {
        print(&report::for_people(summary, global))?;
    }
    Ok(())
}

fn validate(project: &Project, request: &Request, run: &RunId) -> Result<(), Failure> {
    let scripts = migrations::problems(project, request);
    let job = match Job::new(project, request, run, true) {
        Ok(job) if scripts.is_empty() => job,
        job => return Err(Failure([job.err().unwrap_or_default(), scripts].concat())),
    };
    let models = job.selection()?.nodes(job.graph()).count();
    let counts = [(job.clients.len(), "client"), (job.pipelines.len(), "pipeline"), (models, "model")];
    let dbt: String = pipeline::dbt::plan(&job)?.iter().map(plan::describe_dbt).collect();
    Ok(print(&format!("{dbt}Valid: {}.\n", counts.map(|(number, noun)| count(number as u64, noun)).join(", ")))?)
}

impl From<ScopeArgs> for Request {
    fn from(scope: ScopeArgs) -> Self {
        Self { clients: scope.client, pipelines: scope.pipeline, ..Self::default() }
    }
}

impl From<BatchArgs> for Request {
    fn from(args: BatchArgs) -> Self {
        Self { batch: args.batch_id, sample: args.sample, force: args.force, ..args.scope.into() }
    }
}

fn with_models(request: Request, models: ModelArgs) -> Request {
    Request { select: models.select, full_refresh: models.full_refresh, ..request }
}

fn write_file(file: &Path, text: &str) -> Result<(), Error> {
    let written = file.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(file, text));
    written.map_err(|cause| Error::io(format_args!("write {}", file.display()), cause))
}

/// Writes to stdout. A reader that has had enough, such as `head`, is no failure.
fn print(text: &str) -> Result<(), Error> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => Err(Error::io("write the output", cause)),
        _ => Ok(()),
    }
}
