//! A client's `schedule` and `airflow:` block.

use jiff::civil::{Date, date};

use super::cron;
use crate::config::Fields;

pub struct Airflow {
    pub schedule: Option<String>,
    pub start_date: Date,
    pub catchup: bool,
    pub retries: u64,
    pub binary: Option<String>,
    pub project: Option<String>,
}

impl Default for Airflow {
    fn default() -> Self {
        Self { schedule: None, start_date: date(2020, 1, 1), catchup: false, retries: 3, binary: None, project: None }
    }
}

impl Airflow {
    pub(super) fn read(fields: &mut Fields<'_>) -> Self {
        let mut settings = Self {
            schedule: fields
                .optional("schedule", "The DAG's cron line or preset. Default: follows the pipelines' `every`"),
            ..Self::default()
        };
        if let Some(Err(why)) = settings.schedule.as_deref().map(cron::check) {
            let remedy = format!("write five fields, such as \"30 6 * * *\", or one of {}", cron::PRESETS.join(", "));
            fields.report("schedule", format_args!("is not a cron line: {why}"), remedy);
        }
        fields.section("airflow", "Settings of the generated DAG", |fields| {
            settings.catchup = fields
                .optional("catchup", "Whether runs missed since `start_date` are made up. Default: false")
                .unwrap_or_default();
            match fields
                .optional::<String>("start_date", "The first day of the schedule. Default: 2020-01-01")
                .map(|text| text.parse())
            {
                Some(Ok(day)) => settings.start_date = day,
                Some(Err(_)) => fields.report("start_date", "is not a date", "write it as 2026-01-15"),
                None if settings.catchup => fields.report("catchup", "has nowhere to start", "add `start_date`"),
                None => {}
            }
            settings.retries = fields
                .optional("retries", "How often a task is retried after a passing fault. Default: 3")
                .unwrap_or(settings.retries);
            settings.binary = fields.optional("binary", "The medalist program on the workers. Default: medalist");
            settings.project =
                fields.optional("project", "The project's folder on the workers. Default: where it is now");
            Some(())
        });
        settings
    }
}
