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
        let mut settings = Self { schedule: fields.optional("schedule"), ..Self::default() };
        if let Some(Err(why)) = settings.schedule.as_deref().map(cron::check) {
            let remedy = format!("write five fields, such as \"30 6 * * *\", or one of {}", cron::PRESETS.join(", "));
            fields.report("schedule", format_args!("is not a cron line: {why}"), remedy);
        }
        fields.section("airflow", |fields| {
            settings.catchup = fields.optional("catchup").unwrap_or_default();
            match fields.optional::<String>("start_date").map(|text| text.parse()) {
                Some(Ok(day)) => settings.start_date = day,
                Some(Err(_)) => fields.report("start_date", "is not a date", "write it as 2026-01-15"),
                None if settings.catchup => fields.report("catchup", "has nowhere to start", "add `start_date`"),
                None => {}
            }
            settings.retries = fields.optional("retries").unwrap_or(settings.retries);
            (settings.binary, settings.project) = (fields.optional("binary"), fields.optional("project"));
            Some(())
        });
        settings
    }
}
