//! Loading staged parts.

use super::{Site, copy, count, run, table};
use crate::{
    domain::{ErrorKind, Schema},
    lake::manifest::Compression,
    target::CopiedFile,
};

on_every_warehouse!(
    text_arrives_unchanged,
    each_file_is_counted_by_the_warehouse,
    a_copy_obeys_the_transaction_and_can_be_repeated,
    a_part_that_is_not_the_staged_one_is_refused,
    a_value_that_does_not_fit_loads_nothing,
);

fn text_arrives_unchanged(site: &Site) {
    let cases = [
        ("", None),
        ("\"\"", Some("")),
        ("007", Some("007")),
        ("7.10", Some("7.10")),
        (" a ", Some(" a ")),
        ("D:\\", Some("D:\\")),
        ("\\N", Some("\\N")),
        ("null", Some("null")),
        ("#x", Some("#x")),
        ("\u{feff}é\0", Some("\u{feff}é\0")),
        ("\"a\r\nb\rc\n\n\"", Some("a\r\nb\rc\n\n")),
        ("\"\"\"q\"\", \\\"", Some("\"q\", \\")),
    ];
    let (mut session, rows) = (site.ready_to_copy(), cases.map(|(csv, _)| format!("{csv},{csv}")));
    let mut expected = cases.map(|(_, value)| [value, value, None].map(|cell| cell.map(str::to_owned)));
    expected.sort();
    for compression in [Compression::Zstd, Compression::Gzip] {
        site.staged(compression, &[&rows.each_ref().map(String::as_str)], |batch| copy(&mut session, batch)).unwrap();
        let mut found = session.execute("SELECT ID, NOTE, EXTRA FROM BRONZE.T").unwrap().rows;
        found.sort();
        assert_eq!(found, expected);
        run(&mut session, &["DELETE FROM BRONZE.T"]);
    }
}

fn each_file_is_counted_by_the_warehouse(site: &Site) {
    let mut session = site.ready_to_copy();
    let copied = site.staged(Compression::Zstd, &[&["1,\"a\nb\""; 5000], &[], &["2,c"; 3]], |batch| {
        session.prepare_copy(batch)?;
        session.copy(&table(Schema::Bronze, "T"), batch)
    });
    let file = |(name, rows): (&str, u64)| CopiedFile {
        name: name.into(),
        rows_parsed: rows,
        rows_loaded: rows,
        problem: None,
    };
    assert_eq!(copied.unwrap(), [("part-0", 5000), ("part-1", 0), ("part-2", 3)].map(file));
    assert_eq!(site.load(&mut session, &[]), Ok(vec![]));
    assert_eq!(count(&mut session, "BRONZE.T"), 5003);
}

fn a_copy_obeys_the_transaction_and_can_be_repeated(site: &Site) {
    let mut session = site.ready_to_copy();
    site.staged(Compression::Zstd, &[&["1,a"]], |batch| {
        for (ending, kept) in [("ROLLBACK", 0), ("COMMIT", 1), ("COMMIT", 2)] {
            run(&mut session, &["BEGIN"]);
            assert_eq!(copy(&mut session, batch), Ok(vec![1]));
            run(&mut session, &[ending]);
            assert_eq!(count(&mut session, "BRONZE.T"), kept);
        }
    });
}

fn a_part_that_is_not_the_staged_one_is_refused(site: &Site) {
    let mut session = site.ready_to_copy();
    let error = site.staged(Compression::Zstd, &[&["1,a"], &["2,b"]], |batch| {
        let mut part = batch.attempt.create("part-1").unwrap();
        std::io::Write::write_all(&mut part, b"other").unwrap();
        part.finish().unwrap();
        copy(&mut session, batch).unwrap_err()
    });
    assert_eq!((error.kind(), count(&mut session, "BRONZE.T")), (ErrorKind::Refused, 0), "{error}");
}

fn a_value_that_does_not_fit_loads_nothing(site: &Site) {
    let mut session = site.ready_to_copy();
    run(&mut session, &["ALTER TABLE BRONZE.T DROP COLUMN ID", "ALTER TABLE BRONZE.T ADD COLUMN ID INT"]);
    let error = site.load(&mut session, &[&["1,a"], &["two,b"]]).unwrap_err();
    assert_eq!((error.kind(), count(&mut session, "BRONZE.T")), (ErrorKind::Refused, 0), "{error}");
}
