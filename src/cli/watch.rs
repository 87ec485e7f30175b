//! `medalist watch`.

use clap::{Args, builder::BoolishValueParser};

use super::{
    Failure,
    args::{Global, ScopeArgs},
    print, report,
};
use crate::{
    config::Period,
    domain::{BatchId, RunId},
    pipeline::{Job, Request, Summary, watch},
    project::Project,
};

#[derive(Args)]
pub struct WatchArgs {
    #[command(flatten)]
    scope: ScopeArgs,
    /// The pause between polls
    #[arg(long, env = "MEDALIST_INTERVAL", default_value = "30s", value_name = "TIME", value_parser = interval)]
    interval: Period,
    /// Load what is there now, and exit
    #[arg(long, env = "MEDALIST_ONCE", value_parser = BoolishValueParser::new())]
    once: bool,
    /// Watch for this batch alone
    #[arg(long, env = "MEDALIST_BATCH_ID", value_name = "ID")]
    batch_id: Option<BatchId>,
}

fn interval(text: &str) -> Result<Period, &'static str> {
    text.parse().and_then(|period: Period| if period.0.is_zero() { Err("wait at least 1s") } else { Ok(period) })
}

pub fn run(
    project: &Project,
    args: WatchArgs,
    global: &Global,
    run: &RunId,
    summary: &mut Summary,
) -> Result<(), Failure> {
    let request = Request { batch: args.batch_id, ..args.scope.into() };
    let options =
        watch::Options { interval: (!args.once).then(|| args.interval.0.unsigned_abs()), run: global.run_id.clone() };
    watch::watch(&Job::new(project, &request, run, true)?, &options, summary)?;
    if args.once && !global.json {
        let is_idle = summary.pipelines.is_empty() && summary.errors.is_empty();
        print(&if is_idle { "Nothing new.\n".to_owned() } else { report::for_people(summary, global) })?;
    }
    Ok(())
}
