//! A client's `schedule` and `airflow:` block.

use jiff::civil::{Date, date};

use crate::config::Fields;

const PRESETS: [&str; 5] = ["@hourly", "@daily", "@weekly", "@monthly", "@yearly"];
const MONTHS: &str = "jan feb mar apr may jun jul aug sep oct nov dec";
const DAYS: &str = "sun mon tue wed thu fri sat";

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
        if settings.schedule.as_deref().is_some_and(|line| !is_cron(line)) {
            let remedy = format!("write five fields, such as \"30 6 * * *\", or one of {}", PRESETS.join(", "));
            fields.report("schedule", "is not a cron line", remedy);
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

fn is_cron(line: &str) -> bool {
    let limits = [(0, 59, ""), (0, 23, ""), (1, 31, ""), (1, 12, MONTHS), (0, 7, DAYS)];
    let fields: Vec<&str> = line.split_whitespace().collect();
    let is_sound = |(field, limits): (&&str, _)| field.split(',').all(|item| is_cron_item(item, limits));
    PRESETS.contains(&line) || fields.len() == limits.len() && fields.iter().zip(limits).all(is_sound)
}

fn is_cron_item(item: &str, (least, most, names): (usize, usize, &str)) -> bool {
    let number = |text: &str| text.parse::<usize>().ok().filter(|_| !text.starts_with('+'));
    let value = |text: &str| {
        let named = names.split_whitespace().position(|name| name.eq_ignore_ascii_case(text));
        named.map(|index| index + least).or(number(text)).filter(|value| (least..=most).contains(value))
    };
    let (range, step) = item.split_once('/').unwrap_or((item, "1"));
    let (from, to) = range.split_once('-').unwrap_or((range, range));
    number(step).is_some_and(|step| step > 0)
        && (range == "*" || value(from).zip(value(to)).is_some_and(|(from, to)| from <= to))
}
