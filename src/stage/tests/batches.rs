//! Whole batches: metadata, several files, parts, attempts and settings.

use std::fs;

use sha2::{Digest, Sha256};

use super::*;
use crate::{
    domain::{Ident, sql::utc_text},
    storage::{Change, Child, Entry, Found, Lake, Object, Store, Stream, Upload},
};

fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}

fn numbered_rows(count: usize) -> String {
    (0..count).fold("id,text\n".to_owned(), |file, id| file + &format!("{id},row {id}\n"))
}

#[test]
fn rows_end_with_the_six_metadata_columns() {
    let bench = Bench::with(&[("a,b.csv", "order_id,customer,amount,note\n1,Zoë,40.00,\n")]);
    let manifest = bench.stage(&settings("")).unwrap();
    let hash = sha256("AMOUNT=5:40.00CUSTOMER=4:ZoëORDER_ID=1:1");
    let source = format!("acme/acme/2026-01-15/{}/a,b.csv", manifest.ingest_attempt);
    let expected = [&hash, &hash, &utc_text(manifest.staged_at), &source, "2026-01-15", RUN];
    assert_eq!(bench.rows(&manifest)[0][4..], expected.map(|text| Some(text.to_owned())));
    assert_eq!(manifest.content_digest, hash);
    assert_eq!(manifest.staged_at.as_nanosecond() % 1000, 0);
}

#[test]
fn hashes_cover_names_lengths_and_empty_strings() {
    let long = "x".repeat(12_345);
    for (record, hashed) in [
        (r#"{"b":"c","a":"ab"}"#.to_owned(), "A=2:abB=1:c".to_owned()),
        (r#"{"a":"","b":null}"#.to_owned(), "A=0:".to_owned()),
        (r#"{"a1":1,"a":2}"#.to_owned(), "A=1:2A1=1:1".to_owned()),
        (format!(r#"{{"a":1,"b":"{long}","c":2}}"#), format!("A=1:1B=12345:{long}C=1:2")),
    ] {
        let bench = Bench::with(&[("in.jsonl", record)]);
        assert_eq!(bench.stage(&settings("")).unwrap().content_digest, sha256(&hashed));
    }
}

#[test]
fn the_digest_is_the_sum_of_the_hashes() {
    let bench = Bench::with(&[("in.csv", numbered_rows(50))]);
    let manifest = bench.stage(&Settings { block_size: 100, ..settings("") }).unwrap();
    let mut sum = [0_u8; 32];
    for row in bench.rows(&manifest) {
        let mut carry = 0;
        for (total, byte) in sum.iter_mut().zip(hex::decode(row[3].as_ref().unwrap()).unwrap()).rev() {
            [carry, *total] = (u16::from(*total) + u16::from(byte) + u16::from(carry)).to_be_bytes();
        }
    }
    assert_eq!(manifest.content_digest, hex::encode(sum));
}

#[test]
fn keys_are_joined_and_escaped() {
    let lines = [r#"{"b":"x|y","a":"D:\\"}"#, r#"{"a":null,"b":"\\N"}"#, r#"{"a":"","b":"1,2"}"#];
    let bench = Bench::with(&[("in.jsonl", lines.join("\n"))]);
    let keys = |yaml| -> Vec<String> {
        bench.rows(&bench.stage(&settings(yaml)).unwrap()).into_iter().map(|row| row[2].clone().unwrap()).collect()
    };
    assert_eq!(keys("key: [a, b]"), [r"D:\\|x\|y", r"\N|\\N", "|1,2"]);
    assert_eq!(keys("key: a"), [r"D:\\", r"\N", ""]);
    assert_refused("in.csv", "a,b\n12,34\n", "key: [a, b], max_value_size: 4", "RECORD_KEY holds 5 bytes");
}

#[test]
fn only_a_batch_with_rows_needs_its_key_and_required_columns() {
    assert_refused("in.csv", "orderid\n1\n", "key: order_id", "data/in.csv: the `key` column ORDER_ID is missing");
    assert_eq!(table_of("in.csv", "orderid\n", "key: order_id"), "ORDERID");
    let settings = Settings { required_columns: vec![("latest_by", vec![Ident::exact("AT")])], ..settings("") };
    assert!(Bench::with(&[("in.csv", "a\n1\n")]).refusal(&settings).contains("column AT is missing"));
}

#[test]
fn small_files_of_any_format_share_one_part() {
    let files = [("1.csv", "a,B\n1,2\n"), ("2.csv", ""), ("3.csv", "c,b\n3,4"), ("4.jsonl", r#"{"d":5,"a":6}"#)];
    let bench = Bench::with(&files);
    let manifest = bench.stage(&settings("")).unwrap();
    assert_eq!(bench.table(&manifest), "A|B|C|D / 1|2|∅|∅ / ∅|4|3|∅ / 6|∅|∅|5");
    assert_eq!(manifest.columns[1].source_names, ["B", "b"]);
    assert_eq!(manifest.parts.iter().map(|part| &part.stored.name).collect::<Vec<_>>(), ["part-00000.csv.zst"]);
    assert!(bench.rows(&manifest)[2][7].as_ref().unwrap().ends_with("/4.jsonl"));
}

#[test]
fn a_batch_with_no_rows_has_no_parts() {
    let manifest = Bench::with(&[("in.csv", "a,b\n")]).stage(&settings("")).unwrap();
    assert_eq!((manifest.parts.len(), manifest.columns.len(), manifest.rows.read), (0, 2, 0));
}

#[test]
fn parts_stay_under_their_size() {
    let bench = Bench::with(&[("in.csv", numbered_rows(20_000))]);
    for (codec, extension) in [("zstd", ".csv.zst"), ("gzip", ".csv.gz")] {
        let settings = settings(&format!("compression: {codec}, part_size: 300KB"));
        let manifest = bench.stage(&Settings { block_size: 16 << 10, ..settings }).unwrap();
        assert!(manifest.parts.len() > 1);
        assert!(
            manifest.parts.iter().all(|part| part.stored.size <= 300 << 10 && part.stored.name.ends_with(extension))
        );
        assert!(bench.rows(&manifest).iter().map(|row| row[0].as_ref().unwrap().parse::<u32>().unwrap()).eq(0..20_000));
    }
}

#[test]
fn a_large_batch_is_written_as_several_parts_at_once() {
    let value = "x".repeat(7 << 20);
    let bench = Bench::with(&[("in.csv", format!("a,b\n{}", format!("1,{value}\n").repeat(5)))]);
    let manifest = bench.stage(&settings("")).unwrap();
    assert_eq!((manifest.parts.len(), manifest.rows.staged), (2, 5));
}

#[test]
fn a_refusal_keeps_the_rejects_file_and_no_part() {
    let bench = Bench::with(&[("in.csv", b"a\n1\n2,x\n\xFF\n")]);
    let refusal = bench.refusal(&settings("max_rejected: 1, encoding: utf-8"));
    assert!(
        refusal.starts_with("2 rows cannot be read, and `max_rejected` is 1:\n  data/in.csv, line 3: "),
        "{refusal}"
    );
    let files = glob::glob(&format!("{}/stage/*/*/*/*/*/*", bench.root.path().display())).unwrap();
    let [rejects] = &files.map(Result::unwrap).collect::<Vec<_>>()[..] else { panic!("expected one file") };
    assert!(refusal.contains(rejects.to_str().unwrap()));
    let text = fs::read_to_string(rejects).unwrap();
    assert!(text.contains(r#""text":"2,x""#) && text.contains(r#""text":"\\xff""#), "{text}");
}

#[test]
fn a_file_of_broken_rows_is_not_read_to_its_end() {
    let refusal = Bench::with(&[("in.csv", format!("a\n{}", "1,2\n".repeat(200_000)))]).refusal(&settings(""));
    assert!(refusal.starts_with("at least 1,100 rows cannot be read"), "{refusal}");
}

#[test]
fn a_changed_ingest_file_is_refused() {
    let file = numbered_rows(10_000);
    let bench = Bench::with(&[("in.csv", &file)]);
    let ingested = bench.folder().ingested(&bench.batch);
    let path = ingested.attempt(&ingested.newest().unwrap().unwrap().attempt).local_path("in.csv").unwrap();
    fs::write(path, file.replace("row 9999", "row 0000")).unwrap();
    assert!(bench.refusal(&settings("")).contains("checksum"));
}

#[test]
fn a_lake_that_cannot_be_written_stops_every_thread_with_its_error() {
    struct Full;
    impl Store for Full {
        fn url(&self, key: &str) -> String {
            key.to_owned()
        }
        fn find(&self, _: &str) -> Result<Option<Found>> {
            Ok(None)
        }
        fn browse(&self, _: &str) -> Result<Vec<Child<'_>>> {
            Ok(Vec::new())
        }
        fn read(&self, object: &Object) -> Result<Stream> {
            panic!("{} was never found", object.key)
        }
    }
    impl Lake for Full {
        fn delete(&self, _: &str) -> crate::domain::Result<()> {
            Ok(())
        }

        fn list(&self, _: &str) -> Result<Vec<Entry>> {
            Ok(Vec::new())
        }
        fn folders(&self, _: &str) -> Result<Vec<String>> {
            Ok(Vec::new())
        }
        fn create(&self, _: &str) -> Result<Box<dyn Upload>> {
            Err(Error::transient("no room"))
        }
        fn update(&self, key: &str, _: &mut Change<'_>) -> Result<()> {
            panic!("{key} was published")
        }
    }
    let bench = Bench::with(&[("in.csv", numbered_rows(20_000))]);
    let folder = PipelineFolder { stage: &Full, ..bench.folder() };
    let staged = stage(
        folder,
        &folder.extracted(&bench.batch).unwrap(),
        &RunId::generate(),
        &Settings { block_size: 1000, ..settings("") },
    );
    assert_eq!(staged.unwrap_err(), Error::transient("no room"));
}

#[test]
fn each_staging_is_a_newer_attempt() {
    let bench = Bench::with(&[("in.csv", "a\n1\n")]);
    let [first, second] = [(); 2].map(|()| bench.stage(&settings("")).unwrap());
    assert!(first.attempt < second.attempt);
    assert_eq!(bench.folder().staged(&bench.batch).newest().unwrap().unwrap().attempt, second.attempt);
    assert_eq!(bench.table(&first), "A / 1");
}

#[test]
fn a_batch_must_be_extracted_first() {
    let error = Bench::empty().stage(&settings("")).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoData);
    assert!(error.to_string().contains("medalist extract"));
}

#[test]
fn bad_settings_are_reported_together() {
    let (_, problems) = read_settings("key: [a, A], compression: lz4, format: xml, part_size: 1GB, rename: { a: '%' }");
    assert_eq!(problems.len(), 5, "{problems:?}");
}
