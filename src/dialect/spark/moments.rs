//! Reading text as a date or time, as Snowflake's TRY_TO_ functions do.
//!
//! Spark's own formats differ in what they take, and fail on some text that they do not. So a regular expression picks
//! the text apart, and the parts are put together as ISO 8601.

use super::{text, unsupported};
use crate::{
    dialect::values::format::{self, Element},
    domain::{Result, sql, wording::MONTHS},
};

/// The parts, in their order in the array that a reading gives. A part that the text lacks is empty.
const PARTS: [&str; 11] =
    ["year", "month", "day", "hour", "minute", "second", "fraction", "half", "sign", "hours", "minutes"];
const WEEKDAY: &str = "(?:MON(?:DAY)?|TUE(?:SDAY)?|WED(?:NESDAY)?|THU(?:RSDAY)?|FRI(?:DAY)?|SAT(?:URDAY)?|SUN(?:DAY)?)";
const OFFSET: &str = r"\s*(?:Z|([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?)";
/// What else AUTO takes, as the rewriting that puts its year first.
const RESPELLINGS: [(&str, &str); 6] = [
    // Only a text that is respelt below may have these.
    (r"^\d{4}-([A-Z].*|.*[AP]M.*)", ""),
    (" +", " "),
    (r"^(\d\d?)-([A-Z]+)-(\d{4})$", "$3-$2-$1"),
    (r"^(\d\d?)/(\d\d?)/(\d{4})( \d+:\d+:\d+)?$", "$3-$1-$2$4"),
    (r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN), (\d\d?) ([A-Z]{3}) (\d{4}) ", "$3-$2-$1 "),
    (r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN) ([A-Z]{3}) (\d\d?) (.+) (\d{4})$", "$4-$1-$2 $3"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    Date,
    /// As text, with no more of a fraction than it needs. That sorts as the time does.
    Time,
    Local,
    Instant,
    /// Of its second.
    Nanoseconds,
}

pub fn wanted_of(function: &str) -> Option<Wanted> {
    Some(match function {
        "TRY_TO_DATE" => Wanted::Date,
        "TRY_TO_TIME" => Wanted::Time,
        "TRY_TO_TIMESTAMP_NTZ" | "TO_TIMESTAMP_NTZ" => Wanted::Local,
        "TRY_TO_TIMESTAMP_TZ" => Wanted::Instant,
        _ => return None,
    })
}

/// A pattern, and the part that each of its groups is.
#[derive(Default)]
struct Reading {
    pattern: String,
    groups: Vec<&'static str>,
    has_short_year: bool,
}

/// NULL for text that does not fit.
pub fn read(value: &str, format: Option<&str>, wanted: Wanted) -> Result<String> {
    let plain = format!("upper(trim({value}))");
    let Some(format) = format.filter(|format| !format.eq_ignore_ascii_case("AUTO")) else {
        let respell = |inner, (from, to): &(&str, &str)| format!("regexp_replace({inner}, {}, '{to}')", text(from));
        let written = Reading::automatic(wanted).apply(&RESPELLINGS.iter().fold("t".to_owned(), respell), wanted);
        // The size of a count from 1970 tells its unit.
        let count = "CAST(t AS DECIMAL(20,0))";
        let unit = |(zeros, nanos)| format!("WHEN {count} < 31536{} THEN {nanos}", "0".repeat(zeros));
        let units = sql::joined([(6, 1_000_000_000), (9, 1_000_000), (12, 1000)].map(unit), " ");
        let counted = from_epoch(&format!("{count} * CASE {units} ELSE 1 END"), 9, wanted);
        return Ok(bound("t", &plain, &format!(r"IF(t RLIKE '^(\\d{{1,19}}|-\\d{{1,11}})$', {counted}, {written})")));
    };
    Ok(bound("t", &plain, &Reading::of(format)?.apply("t", wanted)))
}

/// `count` is of seconds since 1970, times ten to the power of `scale`.
pub fn from_epoch(count: &str, scale: u32, wanted: Wanted) -> String {
    let nanos = format!(
        "CAST(CAST({count} AS DECIMAL(30,{})) * 1{} AS DECIMAL(32,0))",
        9 - scale.min(9),
        "0".repeat(9 - scale.min(9) as usize)
    );
    let local = "CAST(timestamp_micros((n - pmod(n, 1000)) DIV 1000) AS TIMESTAMP_NTZ)";
    bound("n", &nanos, &finished(local, "0", "CAST(pmod(n, 1000000000) AS INT)", wanted))
}

/// A time that a zone's clocks show twice is the later one.
pub fn in_utc(zone: &str, local: &str) -> String {
    let later = format!("convert_timezone({zone}, 'UTC', l + INTERVAL 3 HOURS) - INTERVAL 3 HOURS");
    bound(
        "l",
        local,
        &format!("IF(convert_timezone('UTC', {zone}, {later}) = l, {later}, convert_timezone({zone}, 'UTC', l))"),
    )
}

/// `body`, with `value` worked out once as `variable`.
pub fn bound(variable: &str, value: &str, body: &str) -> String {
    format!("transform(array({value}), {variable} -> {body})[0]")
}

fn finished(local: &str, minutes_ahead: &str, nanoseconds: &str, wanted: Wanted) -> String {
    match wanted {
        Wanted::Date => format!("CAST({local} AS DATE)"),
        Wanted::Time => format!("substring_index(CAST({local} AS STRING), ' ', -1)"),
        Wanted::Local => local.to_owned(),
        Wanted::Instant => format!("CAST(timestampadd(MINUTE, -({minutes_ahead}), {local}) AS TIMESTAMP)"),
        Wanted::Nanoseconds => format!("IF({local} IS NULL, NULL, {nanoseconds})"),
    }
}

impl Reading {
    fn automatic(wanted: Wanted) -> Self {
        let clock = format!(r"(\d\d?)(?::(\d\d?)(?::(\d\d?)(?:\.(\d{{1,9}}))?)?)?(?: ?([AP])M)?(?:{OFFSET})?");
        let date = r"(\d{4})-(\d\d?|[A-Z]+)-(\d\d?)";
        match wanted {
            Wanted::Time => Self { pattern: format!("(?=.*:){clock}"), groups: PARTS[3..].into(), ..Self::default() },
            // It may be asked of a time of day too.
            Wanted::Nanoseconds => {
                Self { pattern: format!("(?:{date}[T ])?{clock}"), groups: PARTS.into(), ..Self::default() }
            }
            _ => Self { pattern: format!("{date}(?:[T ]{clock})?"), groups: PARTS.into(), ..Self::default() },
        }
    }

    fn of(format: &str) -> Result<Self> {
        let (elements, mut reading) = (format::elements(format.trim())?, Self::default());
        for (index, element) in elements.iter().enumerate() {
            let (before, next) = (index.checked_sub(1).map(|at| &elements[at]), elements.get(index + 1));
            let is_point = |element: Option<&Element>| element == Some(&Element::Text(".".to_owned()));
            let field = if let Element::Field(field) = element { field.replace('-', "") } else { String::new() };
            let (pattern, groups): (String, &[&str]) = match (element, field.as_str()) {
                (Element::Text(_), _) if is_point(Some(element)) && matches!(next, Some(Element::Fraction(_))) => {
                    continue;
                }
                (Element::Text(space), _) if space == " " && matches!(next, Some(Element::Offset(_))) => continue,
                (Element::Text(space), _) if space == " " => (r"\s+".into(), &[]),
                (Element::Text(own), _) => {
                    (own.to_uppercase().chars().map(|it| format!(r"\x{{{:x}}}", u32::from(it))).collect(), &[])
                }
                (Element::Fraction(_), _) if is_point(before) => (r"(?:\.(\d{1,9}))?".into(), &["fraction"]),
                (Element::Fraction(_), _) => (r"(\d{1,9})".into(), &["fraction"]),
                (Element::Offset(_), _) => (OFFSET.into(), &PARTS[8..]),
                (Element::HalfOfDay, _) => (r"\s*([AP])M?".into(), &["half"]),
                (Element::SignedYear, _) | (_, "%Y") => (r"(\d{1,4}+)".into(), &["year"]),
                (_, "%b" | "%B") => ("([A-Z]+)".into(), &["month"]),
                (_, "%a") => (WEEKDAY.into(), &[]),
                (_, "%p") => (r"\s*([AP])M".into(), &["half"]),
                (_, "%H" | "%I") if before == Some(&Element::Field("%d")) => (r"\s*(\d\d?+)".into(), &["hour"]),
                (_, "%I") => (r"(0?[1-9]|1[0-2])".into(), &["hour"]),
                (_, figure) => {
                    let place = ["%y", "%m", "%d", "%H", "%M", "%S"].iter().position(|known| *known == figure);
                    let place = place.ok_or_else(|| unsupported(format_args!("the format '{format}'")))?;
                    (r"(\d\d?+)".into(), &PARTS[place..=place])
                }
            };
            reading.has_short_year |= field == "%y";
            reading.pattern += &pattern;
            reading.groups.extend(groups);
        }
        Ok(reading)
    }

    fn apply(&self, value: &str, wanted: Wanted) -> String {
        let group = |part: &str| self.groups.iter().position(|own| *own == part).map(|place| format!("${}", place + 1));
        let (pattern, order) =
            (text(&format!(r"\A(?:{})\z", self.pattern)), PARTS.map(|it| group(it).unwrap_or_default()).join("|"));
        let parts = format!("split(regexp_replace(regexp_substr({value}, {pattern}), {pattern}, '{order}'), '[|]')");
        let number = |place: usize, default: u32| format!("CAST(IF(p[{place}] = '', '{default}', p[{place}]) AS INT)");
        let year = match self.has_short_year {
            true => format!("{0} + IF({0} < 70, 2000, 1900)", number(0, 70)),
            false => number(0, 1970),
        };
        let names = sql::list(MONTHS.map(|name| &name[..3]).into_iter().chain(MONTHS).map(text));
        let month =
            format!("IF(p[1] RLIKE '[A-Z]', (array_position(array({names}), p[1]) - 1) % 12 + 1, {})", number(1, 1));
        let hour = format!(
            "CASE WHEN p[7] = '' THEN {0} WHEN {0} BETWEEN 1 AND 12 THEN {0} % 12 + IF(p[7] = 'P', 12, 0) END",
            number(3, 0)
        );
        let local = format!(
            "try_cast(concat(lpad({year}, 4, '0'), '-', {month}, '-', {}, ' ', {hour}, ':', {}, ':', {}, '.', rpad(p[6], 6, '0')) \
             AS TIMESTAMP_NTZ)",
            number(2, 1),
            number(4, 0),
            number(5, 0),
        );
        let ahead = format!("IF(p[8] = '-', -1, 1) * ({} * 60 + {})", number(9, 0), number(10, 0));
        bound("p", &parts, &finished(&local, &ahead, "CAST(rpad(p[6], 9, '0') AS INT)", wanted))
    }
}
