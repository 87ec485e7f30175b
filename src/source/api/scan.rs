//! Counting a reply's records and picking out a few values, without holding the reply in memory.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    io::BufRead,
};

use serde::de::{
    self, Deserialize, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer,
};
use serde_json::value::RawValue;

use crate::{
    domain::{Checksum, Checksummer, Error, Result},
    source::http::Reply,
};

/// What a JSON reply holds.
#[derive(Default)]
pub struct Scan {
    /// `None` if the path is absent or null.
    pub records: Option<u64>,
    /// The records are one object, and not a list.
    pub is_single: bool,
    /// Of a list's records alone, whatever else differs between two replies.
    pub checksum: Option<Checksum>,
    values: HashMap<String, Box<RawValue>>,
    /// For each record, its values at the paths asked of each.
    pub of_each: Vec<Scan>,
}

impl Scan {
    /// Counts the records at the dotted path `records` (empty for the reply itself), and keeps the values at `paths`.
    pub fn of(reply: &Reply, records: &str, paths: &[&str]) -> Result<Self> {
        Self::with_each(reply, records, paths, &[])
    }

    /// The same, also keeping each record's values at `each`.
    pub fn with_each(reply: &Reply, records: &str, paths: &[&str], each: &[&str]) -> Result<Self> {
        Self::of_reply(reply, &Wanted { records: Some(records), paths, each, visit: None })
    }

    /// Hands the text of each record of `document` to `visit`.
    pub fn visit(document: impl BufRead, records: &str, visit: &dyn Fn(&str)) -> serde_json::Result<()> {
        let wanted = Wanted { records: Some(records), visit: Some(visit), ..Wanted::only(&[]) };
        let mut json = serde_json::Deserializer::from_reader(document);
        Self::read(&mut json, &wanted).and_then(|_| json.end())
    }

    /// One record's values at `paths`, if it is JSON.
    pub fn of_record(record: &[u8], paths: &[&str]) -> Option<Self> {
        Self::read(&mut serde_json::Deserializer::from_slice(record), &Wanted::only(paths)).ok()
    }

    fn of_reply(reply: &Reply, wanted: &Wanted<'_>) -> Result<Self> {
        let mut json = serde_json::Deserializer::from_reader(reply.text()?);
        Self::read(&mut json, wanted).and_then(|scan| json.end().map(|()| scan)).map_err(|cause| reply.not_json(&cause))
    }

    fn read<'de, D: de::Deserializer<'de>>(json: D, wanted: &Wanted<'_>) -> Result<Self, D::Error> {
        let mut scan = Self::default();
        Walk { path: String::new(), wanted, scan: &mut scan }.deserialize(json)?;
        Ok(scan)
    }

    /// Whether `path` is there at all, if only as null.
    pub fn has(&self, path: &str) -> bool {
        self.values.contains_key(path)
    }

    /// A string's text, or other JSON as written. Null and the empty string are `None`.
    pub fn text(&self, path: &str) -> Option<String> {
        let json = self.values.get(path)?.get();
        serde_json::from_str(json).unwrap_or_else(|_| Some(json.to_owned())).filter(|text| !text.is_empty())
    }

    /// The same, unless it is one of JSON's other ways to say "nothing".
    pub fn filled(&self, path: &str) -> Option<String> {
        self.text(path)
            .filter(|text| !["false", "0", "[]", "{}"].contains(&&*text.split_whitespace().collect::<String>()))
    }

    pub fn number(&self, path: &str) -> Option<u64> {
        self.text(path)?.parse().ok()
    }

    pub fn flag(&self, path: &str) -> Option<bool> {
        self.text(path)?.parse().ok()
    }

    pub fn json(&self, path: &str) -> Option<&str> {
        self.values.get(path).map(|value| value.get())
    }

    /// The number of records, which must be there.
    pub fn count(&self, reply: &Reply, path: &str) -> Result<u64> {
        self.records.ok_or_else(|| Error::refused(format!("the reply has no `{path}`; it starts: {}", reply.excerpt())))
    }
}

struct Wanted<'a> {
    records: Option<&'a str>,
    paths: &'a [&'a str],
    each: &'a [&'a str],
    visit: Option<&'a dyn Fn(&str)>,
}

impl<'a> Wanted<'a> {
    fn only(paths: &'a [&'a str]) -> Self {
        Self { records: None, paths, each: &[], visit: None }
    }
}

struct Walk<'a> {
    path: String,
    wanted: &'a Wanted<'a>,
    scan: &'a mut Scan,
}

impl Walk<'_> {
    fn is_at_records(&self) -> bool {
        self.wanted.records == Some(&self.path)
    }

    fn scalar<E: de::Error>(self) -> Result<(), E> {
        if self.is_at_records() { Err(E::custom("the records are a single value, not a list")) } else { Ok(()) }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if self.is_at_records() {
            (self.scan.records, self.scan.is_single) = (Some(1), true);
            if let Some(visit) = self.wanted.visit {
                let members = BTreeMap::<String, Box<RawValue>>::deserialize(MapAccessDeserializer::new(map))?;
                visit(&serde_json::to_string(&members).map_err(de::Error::custom)?);
                return Ok(());
            }
        }
        while let Some(key) = map.next_key::<String>()? {
            let path = if self.path.is_empty() { key } else { format!("{}.{key}", self.path) };
            let leads_to =
                |wanted: &str| wanted.strip_prefix(&path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
            if self.wanted.paths.contains(&&*path) && !self.wanted.records.is_some_and(leads_to) {
                self.scan.values.insert(path, map.next_value()?);
            } else if self.wanted.paths.iter().copied().chain(self.wanted.records).any(leads_to) {
                map.next_value_seed(Walk { path, wanted: self.wanted, scan: self.scan })?;
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        if !self.is_at_records() {
            while items.next_element::<IgnoredAny>()?.is_some() {}
            return Ok(());
        }
        let (mut count, mut summer) = (0, Checksummer::default());
        let wanted = Wanted::only(self.wanted.each);
        while let Some(record) = items.next_element::<Box<RawValue>>()? {
            if !wanted.paths.is_empty() {
                let mut json = serde_json::Deserializer::from_str(record.get());
                self.scan.of_each.push(Scan::read(&mut json, &wanted).map_err(de::Error::custom)?);
            }
            if let Some(visit) = self.wanted.visit {
                visit(record.get());
            }
            summer.update(record.get().as_bytes());
            count += 1;
        }
        (self.scan.records, self.scan.checksum) = (Some(count), Some(summer.checksum()));
        Ok(())
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<(), E> {
        self.scalar()
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<(), E> {
        self.scalar()
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<(), E> {
        self.scalar()
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<(), E> {
        self.scalar()
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        self.scalar()
    }
}

/// A CSV reply's header, and the number of records after it.
pub fn count_csv(reply: &Reply) -> Result<(Vec<String>, u64)> {
    let unreadable = |cause| Error::other(format!("cannot read the reply: {cause}"));
    let mut reader = csv::ReaderBuilder::new().flexible(true).from_reader(reply.text()?);
    let header =
        reader.byte_headers().map_err(unreadable)?.iter().map(|name| String::from_utf8_lossy(name).trim().to_owned());
    let header: Vec<String> = header.collect();
    if header.iter().all(String::is_empty) && reply.excerpt().is_empty() {
        return Ok((Vec::new(), 0));
    }
    let (mut record, mut count) = (csv::ByteRecord::new(), 0);
    while reader.read_byte_record(&mut record).map_err(unreadable)? {
        count += 1;
    }
    Ok((header, count))
}

/// The lines of a JSON Lines reply that are not blank.
pub fn count_lines(reply: &Reply) -> Result<u64> {
    let count = |count, line: std::io::Result<Vec<u8>>| Ok(count + u64::from(!line?.trim_ascii().is_empty()));
    reply.text()?.split(b'\n').try_fold(0, count).map_err(|cause| Error::io("read the reply", cause))
}
