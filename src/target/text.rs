//! The one spelling of dates, times and floats in a result, whichever warehouse gave them.

use jiff::{
    SignedDuration,
    civil::{self, DateTime},
};

use crate::domain::{Error, Result};

const NANOS_PER_SECOND: i128 = 1_000_000_000;
const NANOS_PER_DAY: i128 = 86_400 * NANOS_PER_SECOND;

/// `2026-01-15`, from days since 1970.
pub(super) fn date(epoch_days: i64) -> Result<String> {
    Ok(civil_time(i128::from(epoch_days) * NANOS_PER_DAY)?.date().to_string())
}

/// `09:30:00.25`, from nanoseconds since midnight.
pub(super) fn time(nanos: i128) -> Result<String> {
    if !(0..NANOS_PER_DAY).contains(&nanos) {
        return Err(Error::other("the result holds a time outside 00:00:00 to 23:59:59"));
    }
    Ok(civil_time(nanos)?.time().to_string())
}

/// `2026-01-15 09:30:00.25`, from nanoseconds since 1970.
pub(super) fn timestamp(epoch_nanos: i128) -> Result<String> {
    let at = civil_time(epoch_nanos)?;
    Ok(format!("{} {}", at.date(), at.time()))
}

/// `2026-01-15 04:30:00 -05:00`: an instant, on the clock that is `offset_minutes` ahead of UTC.
pub(super) fn zoned_timestamp(epoch_nanos: i128, offset_minutes: i32) -> Result<String> {
    let local = timestamp(epoch_nanos.saturating_add(i128::from(offset_minutes) * 60 * NANOS_PER_SECOND))?;
    let (sign, minutes) = (if offset_minutes < 0 { '-' } else { '+' }, offset_minutes.unsigned_abs());
    Ok(format!("{local} {sign}{:02}:{:02}", minutes / 60, minutes % 60))
}

/// The fewest digits that read back as the same number: `2`, `0.1`, `1e300`, `NaN`, `-inf`.
pub(super) fn float(value: f64) -> String {
    if value == 0.0 {
        "0".to_owned()
    } else if (1e-7..1e21).contains(&value.abs()) {
        value.to_string()
    } else {
        format!("{value:e}")
    }
}

/// `25.50`, from 2550 and a scale of 2.
pub(super) fn decimal(unscaled: i128, scale: usize) -> String {
    let digits = format!("{:0width$}", unscaled.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    format!("{}{whole}{}{fraction}", if unscaled < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" })
}

fn civil_time(epoch_nanos: i128) -> Result<DateTime> {
    i64::try_from(epoch_nanos / NANOS_PER_SECOND)
        .ok()
        .map(|seconds| SignedDuration::new(seconds, (epoch_nanos % NANOS_PER_SECOND) as i32))
        .and_then(|elapsed| civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(elapsed).ok())
        .ok_or_else(|| {
            Error::other("the result holds a date beyond the year 9999").with_remedy("cast it to VARCHAR in the query")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MORNING: i128 = 1_768_469_400 * NANOS_PER_SECOND;

    #[test]
    fn spells_dates_and_times() {
        assert_eq!(date(20_468).unwrap(), "2026-01-15");
        assert_eq!(date(-719_162).unwrap(), "0001-01-01");
        assert_eq!(time(34_200 * NANOS_PER_SECOND).unwrap(), "09:30:00");
        assert_eq!(timestamp(MORNING + 250_000_000).unwrap(), "2026-01-15 09:30:00.25");
        assert_eq!(timestamp(-1).unwrap(), "1969-12-31 23:59:59.999999999");
        assert_eq!(timestamp(253_402_300_799 * NANOS_PER_SECOND).unwrap(), "9999-12-31 23:59:59");
        assert_eq!(zoned_timestamp(MORNING, 0).unwrap(), "2026-01-15 09:30:00 +00:00");
        assert_eq!(zoned_timestamp(MORNING, -210).unwrap(), "2026-01-15 06:00:00 -03:30");
        assert!(date(i64::MAX).is_err() && time(NANOS_PER_DAY).is_err() && timestamp(i128::MIN).is_err());
    }

    #[test]
    fn spells_numbers() {
        assert_eq!(
            [2.0, 0.1, -0.0, 1e300, f64::NAN, -f64::INFINITY].map(float),
            ["2", "0.1", "0", "1e300", "NaN", "-inf"]
        );
        assert_eq!([decimal(2550, 2), decimal(-5, 3), decimal(0, 0)], ["25.50", "-0.005", "0"]);
    }
}
