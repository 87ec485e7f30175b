//! One declared column: its type, how its text is read, and the rules that it must meet.

use serde::Serialize;

use super::data_type::DataType;
use crate::{
    config::{Fields, FromNode, Node, Problems, Value, Zone, choice},
    domain::{Ident, Result, naming::ConfiguredColumn},
};

#[derive(Clone, Debug, Serialize)]
pub struct Column {
    pub name: Ident,
    pub data_type: DataType,
    /// The bronze columns to take the first value of, if not the one of its own name.
    from: Vec<Ident>,
    #[serde(flatten)]
    pub rules: Rules,
    #[serde(flatten)]
    pub locale: Locale,
    #[serde(skip)]
    pub description: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Rules {
    pub null_if: Vec<String>,
    pub clean: Vec<Clean>,
    pub default: Option<String>,
    pub format: Option<String>,
    /// Extra decimals are rounded away instead of quarantining the row.
    pub round: bool,
    pub required: bool,
    pub min: Option<String>,
    pub max: Option<String>,
    pub allowed: Vec<String>,
    pub pattern: Option<String>,
}

/// How the source writes numbers and times. It is set for the whole table or for a column.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Locale {
    pub decimal: Option<char>,
    pub thousands: Option<char>,
    /// The zone of timestamps that carry no offset.
    pub timezone: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Clean {
    Trim,
    Lower,
    Upper,
    CollapseSpaces,
    EmptyToNull,
}

impl FromNode for Clean {
    fn from_node(node: &Node, key: &str) -> Result<Self> {
        let options = [
            ("trim", Self::Trim),
            ("lower", Self::Lower),
            ("upper", Self::Upper),
            ("collapse_spaces", Self::CollapseSpaces),
            ("empty_to_null", Self::EmptyToNull),
        ];
        choice(node, key, &options)
    }
}

impl Locale {
    /// Reads the keys that are given, and takes the others from `inherited`.
    pub fn read(fields: &mut Fields<'_>, inherited: &Self) -> Self {
        let locale = Self {
            decimal: fields.choice("decimal", &[(".", '.'), (",", ',')]).or(inherited.decimal),
            thousands: fields
                .choice("thousands", &[(",", ','), (".", '.'), (" ", ' '), ("'", '\'')])
                .or(inherited.thousands),
            timezone: (fields.optional("timezone").and_then(|Zone(zone)| zone.iana_name().map(str::to_owned)))
                .or_else(|| inherited.timezone.clone()),
        };
        if locale.thousands == Some(locale.decimal_mark()) && (fields.has("thousands") || fields.has("decimal")) {
            let remedy = r#"for 1.234,50 set `decimal: ","` and `thousands: "."`; for 1,234.50 set `thousands: ","`"#;
            fields.report("thousands", "is the same as the decimal mark", remedy);
        }
        locale
    }

    pub fn decimal_mark(&self) -> char {
        self.decimal.unwrap_or('.')
    }
}

impl Column {
    pub fn text(name: Ident) -> Self {
        Self {
            name,
            data_type: DataType::TEXT,
            from: Vec::new(),
            rules: Rules::default(),
            locale: Locale::default(),
            description: None,
        }
    }

    pub fn sources(&self) -> &[Ident] {
        if self.from.is_empty() { std::slice::from_ref(&self.name) } else { &self.from }
    }

    /// Reads `name: TYPE` or `name: { type: TYPE, … }`.
    pub fn read(name: Ident, node: &Node, table_locale: &Locale, problems: &Problems) -> Option<Self> {
        if matches!(node.value, Value::Text { .. }) {
            let data_type = problems.note(node.parsed("type"))?;
            return Some(Self { data_type, locale: table_locale.clone(), ..Self::text(name) });
        }
        Fields::read(node, problems, |fields| {
            fields.require("type");
            let data_type = fields.parsed("type");
            let (rules, locale) = (Rules::read(fields), Locale::read(fields, table_locale));
            let description = fields.optional("description");
            let from = read_names(fields, "from").unwrap_or_default();
            let column = Self { name, data_type: data_type?, from, rules, locale, description };
            column.check(fields);
            Some(column)
        })
    }

    fn check(&self, fields: &mut Fields<'_>) {
        let data_type = self.data_type;
        let ordered = data_type.is_numeric() || data_type.is_temporal();
        for (key, applies) in [
            ("format", data_type.is_temporal()),
            ("timezone", data_type.is_timestamp()),
            ("decimal", data_type.is_numeric()),
            ("thousands", data_type.is_numeric()),
            ("round", matches!(data_type, DataType::Number { .. })),
            ("min", ordered),
            ("max", ordered),
        ] {
            if !applies && fields.node(key).is_some() {
                fields.report(key, format_args!("does not apply to {data_type}"), "remove it, or change the type");
            }
        }
        let rules = &self.rules;
        for (key, values) in [("min", rules.min.as_slice()), ("max", rules.max.as_slice()), ("allowed", &rules.allowed)]
        {
            if let Some(value) = values.iter().find(|value| data_type.constant(value).is_none()) {
                let remedy = "write numbers with a `.`, and dates and times as in 2026-01-15T09:30:00";
                fields.report(key, format_args!("holds {value:?}, which is not {data_type}"), remedy);
            }
        }
        let is_strftime = |format: &String| ["%Y", "%y", "%m", "%d", "%H"].iter().any(|code| format.contains(code));
        if rules.format.as_ref().is_some_and(is_strftime) {
            fields.report("format", "has `%` codes", "write it as Snowflake does, such as DD.MM.YYYY HH24:MI:SS");
        }
        if let Some(Err(cause)) = rules.pattern.as_deref().map(regex::Regex::new) {
            fields.report("pattern", format_args!("is not a regular expression: {cause}"), "correct it");
        }
    }
}

pub fn read_names(fields: &mut Fields<'_>, key: &'static str) -> Option<Vec<Ident>> {
    Some(fields.optional::<Vec<_>>(key)?.into_iter().map(|ConfiguredColumn(name)| name).collect())
}

impl Rules {
    fn read(fields: &mut Fields<'_>) -> Self {
        Self {
            null_if: fields.optional("null_if").unwrap_or_default(),
            clean: fields.optional("clean").unwrap_or_default(),
            default: fields.optional("default"),
            format: fields.optional("format"),
            round: fields.optional("round").unwrap_or(false),
            required: fields.optional("required").unwrap_or(false),
            min: fields.optional("min"),
            max: fields.optional("max"),
            allowed: fields.optional("allowed").unwrap_or_default(),
            pattern: fields.optional("pattern"),
        }
    }
}
