//! The functions of medalist's own SQL. One that is not here is refused, since Spark's of that name may differ.

use super::{
    moments::{self, Wanted},
    patterns,
    render::{Catalog, render},
    text,
    tree::{Node, items},
    types::spark_type,
    unsupported,
};
use crate::domain::{Result, sql};

const ALIKE: [&str; 36] = [
    "ABS",
    "AVG",
    "CEIL",
    "COALESCE",
    "CONCAT",
    "CONTAINS",
    "COUNT",
    "CURRENT_DATE",
    "CURRENT_TIMESTAMP",
    "ENDSWITH",
    "EQUAL_NULL",
    "FIRST_VALUE",
    "FLOOR",
    "IFNULL",
    "LAG",
    "LEAD",
    "LEFT",
    "LEN",
    "LENGTH",
    "LOWER",
    "MAX",
    "MIN",
    "NULLIF",
    "NVL",
    "NVL2",
    "OCTET_LENGTH",
    "POSITION",
    "REPLACE",
    "RIGHT",
    "ROW_NUMBER",
    "SHA2",
    "SPLIT_PART",
    "STARTSWITH",
    "SUBSTR",
    "SUM",
    "UPPER",
];
const HEXADECIMAL: &str = "'XXXXXXXXXXXXXXXX'";

pub fn call(function: &str, arguments: &[Node<'_>], catalog: &mut dyn Catalog) -> Result<String> {
    match (function, arguments) {
        ("CAST" | "TRY_CAST", _) => return cast(function, arguments, catalog),
        ("EXTRACT", [unit, _, inner, within]) if unit.is("NANOSECOND") => {
            let (inner, within) = (inner.raw.to_uppercase(), within.group().unwrap_or_default());
            return moment(&inner, &items(within), Some(Wanted::Nanoseconds), catalog);
        }
        _ if ALIKE.contains(&function) => return Ok(format!("{function}({})", render(arguments, catalog)?)),
        _ if moments::wanted_of(function).is_some() => return moment(function, &items(arguments), None, catalog),
        _ => {}
    }
    let given = items(arguments);
    let all = given.iter().map(|argument| render(argument, catalog)).collect::<Result<Vec<_>>>()?;
    let literal = |place: usize| literal(function, given[place]);
    let pattern = |wrap: fn(String) -> String| literal(1).map(|posix| text(&wrap(patterns::java(&posix))));
    Ok(match (function, &Vec::from_iter(all.iter().map(String::as_str))[..]) {
        ("IFF", [_, _, _]) => format!("IF({})", sql::list(&all)),
        ("TRIM" | "LTRIM" | "RTRIM", [_]) => format!("{function}({})", all[0]),
        ("TRIM", [value, characters]) => format!("trim(BOTH {characters} FROM {value})"),
        ("LTRIM", [value, characters]) => format!("trim(LEADING {characters} FROM {value})"),
        ("RTRIM", [value, characters]) => format!("trim(TRAILING {characters} FROM {value})"),
        ("REGEXP_LIKE", [value, _]) => format!("regexp_like({value}, {})", pattern(|it| format!(r"\A(?:{it})\z"))?),
        ("REGEXP_SUBSTR", [value, _]) => format!("regexp_substr({value}, {})", pattern(|it| it)?),
        ("REGEXP_REPLACE", [value, _, _]) => {
            format!("regexp_replace({value}, {}, {})", pattern(|it| it)?, text(&patterns::replacement(&literal(2)?, 0)))
        }
        ("REGEXP_REPLACE", [value, _, _, "1", "1"]) => {
            let first = pattern(|it| format!(r"\A((?s).*?)(?:{it})"))?;
            format!(
                "regexp_replace({value}, {first}, {})",
                text(&patterns::replacement(&format!(r"\0{}", literal(2)?), 1))
            )
        }
        ("TO_NUMBER", [digits, HEXADECIMAL]) => format!("CAST(conv({digits}, 16, 10) AS DECIMAL(20,0))"),
        ("TRY_TO_NUMBER", [value]) => format!("try_cast({value} AS DECIMAL(38,0))"),
        ("TRY_TO_NUMBER", [value, precision, scale]) => format!("try_cast({value} AS DECIMAL({precision},{scale}))"),
        ("TRY_TO_DOUBLE", [value]) => {
            // Java also reads `1d` and `0x1p3`.
            format!("try_cast(regexp_replace({value}, '(?i)[0-9.][df]|x', '!') AS DOUBLE)")
        }
        ("TRY_TO_BOOLEAN", [value]) => boolean(value, "NULL"),
        ("TO_BOOLEAN", [value]) => boolean(value, &format!("CAST({value} AS BOOLEAN)")),
        ("TRY_PARSE_JSON", [value]) => {
            // Spark ignores what follows a first value. In an array, that would displace or spoil a second.
            let second =
                r#"try_variant_get(try_parse_json(concat('[', j, ',"', sha2(j, 256), '"]')), '$[1]', 'string')"#;
            moments::bound("j", value, &format!("IF({second} = sha2(j, 256), to_json(try_parse_json(j)), NULL)"))
        }
        ("PARSE_JSON", [value]) => format!("to_json(parse_json({value}))"),
        ("CONVERT_TIMEZONE", ["'UTC'", instant]) => (*instant).to_owned(),
        ("CONVERT_TIMEZONE", [zone, "'UTC'", local]) => moments::in_utc(zone, local),
        _ => {
            return Err(unsupported(format_args!(
                "{function} with {}",
                crate::domain::wording::count(all.len() as u64, "argument")
            )));
        }
    })
}

fn literal(function: &str, argument: &[Node<'_>]) -> Result<String> {
    let only = if let [only] = argument { only.string() } else { None };
    only.ok_or_else(|| unsupported(format_args!("{function} with a pattern that is no literal")))
}

fn boolean(value: &str, otherwise: &str) -> String {
    let word = format!("lower(trim({value}))");
    format!(
        "CASE WHEN {word} IN ('true', 't', 'yes', 'y', 'on', '1') THEN TRUE \
         WHEN {word} IN ('false', 'f', 'no', 'n', 'off', '0') THEN FALSE ELSE {otherwise} END"
    )
}

fn cast(function: &str, arguments: &[Node<'_>], catalog: &mut dyn Catalog) -> Result<String> {
    let at = arguments.iter().rposition(|node| node.is("AS")).ok_or_else(|| unsupported("CAST with no type"))?;
    let (value, data_type) = (render(&arguments[..at], catalog)?, &arguments[at + 1..]);
    match data_type {
        [time] if time.is("TIME") => moments::read(&value, None, Wanted::Time),
        _ => Ok(format!("{function}({value} AS {})", spark_type(data_type, catalog)?)),
    }
}

/// `part` is what is wanted in place of the function's own result.
fn moment(function: &str, given: &[&[Node<'_>]], part: Option<Wanted>, catalog: &mut dyn Catalog) -> Result<String> {
    let refusal = || unsupported(format_args!("this use of {function}"));
    let wanted =
        part.or(moments::wanted_of(function)).filter(|_| moments::wanted_of(function).is_some()).ok_or_else(refusal)?;
    let value = render(given.first().ok_or_else(refusal)?, catalog)?;
    match (function.starts_with("TRY_"), given) {
        (true, [_]) => moments::read(&value, None, wanted),
        (true, [_, format]) => moments::read(&value, Some(&literal(function, format)?), wanted),
        (false, [_, [scale]]) => Ok(moments::from_epoch(&value, scale.raw.parse().map_err(|_| refusal())?, wanted)),
        _ => Err(refusal()),
    }
}
