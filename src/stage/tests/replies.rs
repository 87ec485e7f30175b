//! API replies, which come with a `Reading`.

use super::*;
use crate::stage::preview_columns;

fn reading(json: &str) -> Reading {
    serde_json::from_str(&format!("{{{json}}}")).unwrap()
}

fn reply(how: &str, body: &str) -> Bench {
    Bench::read_as(&[("reply", body)], &reading(how))
}

const JSON: &str = r#""format":"json""#;
const GRID: &str = r#""format":"grid""#;

#[test]
fn each_reading_gives_its_rows_and_previews_its_columns() {
    for (how, body, expected) in [
        (JSON, r#"{"d":[{"a":1}]}"#, r#"D / [{"a":1}]"#),
        (r#""format":"json","records":"d.e","rows":0,"add":{"p":"1"}"#, r#"{"d":null}"#, ""),
        (r#""format":"csv","rows":1"#, "a;b\n1;2", "A_B / 1;2"),
        (r#""format":"csv","rows":0"#, " \r\n\t", ""),
        (r#""format":"json_lines","rows":0"#, " \n", ""),
        (r#""format":"csv","drop":["ID"],"add":{"p":"7"}"#, "ID,id,\n1,2,3", "ID|COLUMN_3|P / 2|3|7"),
        (
            r#""format":"json_lines","drop":["meta"]"#,
            r#"{"meta":1,"o":{"met\u0061":{},"a":1.10},"l":[{"meta":2,"b":"\u00e9"}]}"#,
            r#"O_A|L / 1.10|[{"b":"\u00e9"}]"#,
        ),
        (
            r#""format":"json","unwrap":"node","collapse":"v""#,
            r#"[{"cursor":1,"node":{"a":{"v":[]},"b":{"v":["x"]},"c":{"v":[1, 2]},"d":{"v":3},"e":{"v":[4],"w":5}}}]"#,
            "A|B|C|D_V|E_V|E_W / ∅|x|[1,2]|3|[4]|5",
        ),
        (
            GRID,
            r#"{"range":"A:Z","values":[[],["a",2026],["x"],[ ],["",7.10],[true,null,"","far"]]}"#,
            "A|_2026|COLUMN_4 / x|∅|∅ / ∅|7.10|∅ / true|∅|far",
        ),
        (r#""format":"json","rows":4,"omit":"1,3-4""#, r#"[{"x":1},{"a":2},7,{"a":4}]"#, "A / 2"),
        (r#""format":"json_lines","rows":2,"omit":"1""#, "\n{\"a\":1}\n\n{\"a\":2}", "A / 2"),
        (r#""format":"csv","rows":3,"omit":"2""#, "a,b\n\"1\n\",1\n\n2,2\n3,3", "A|B / 1\n|1 / 3|3"),
        (r#""format":"grid","records":"values""#, r#"{"range":"A:Z"}"#, ""),
        (r#""format":"grid","drop":["a"],"add":{"tab":"T"}"#, r#"[["a","b"],[1,2]]"#, "B|TAB / 2|T"),
    ] {
        let bench = reply(how, body);
        let manifest = bench.stage(&settings("")).unwrap();
        assert_eq!((bench.table(&manifest).as_str(), manifest.rows.padded), (expected, 0), "{body}");
        let file = Ok(("reply".to_owned(), reading(how), body.as_bytes()));
        assert_eq!(preview_columns([file].into_iter(), &settings("")).unwrap(), manifest.columns);
    }
}

#[test]
fn added_values_are_columns_like_any_other() {
    let yaml = "rename: { parent id: owner }, key: [owner, a]";
    let plain = Bench::with(&[("in.csv", "a,owner\n1,7")]).stage(&settings("")).unwrap();
    for (format, body) in [("csv", "a\n1"), ("json", r#"{"a":1}"#), ("grid", r#"[["a"],[1]]"#)] {
        let bench = reply(&format!(r#""format":"{format}","add":{{"parent id":"7"}}"#), body);
        let manifest = bench.stage(&settings(yaml)).unwrap();
        assert_eq!(manifest.content_digest, plain.content_digest);
        assert_eq!(bench.rows(&manifest)[0][2].as_deref(), Some("7|1"));
    }
}

#[test]
fn clashes_and_miscounts_are_refused() {
    for (how, body, expected) in [
        (r#""format":"json","add":{"p_id":"1"}"#, r#"{"p":{"id":2}}"#, "both be the column P_ID"),
        (r#""format":"csv","add":{"id":"1"}"#, "id\n2", "both be the column ID"),
        (GRID, r#"[["column 2"],["",2]]"#, "both be the column COLUMN_2"),
        (GRID, r#"[["a"],{"a":1}]"#, "record 2: the row is not"),
        (r#""format":"json","unwrap":"node""#, r#"[{"node":null}]"#, r#"no object under "node""#),
        (r#""format":"json","rows":2"#, "[{}]", "the source counted 2 rows, but staging read 1"),
        (r#""format":"json","rows":2,"omit":"2""#, "[{}]", "the source counted 2 rows, but staging read 1"),
        (r#""format":"json","records":"d","rows":1"#, "{}", "staging read 0"),
        (r#""format":"json","records":"d""#, "Busy now", "not valid JSON"),
    ] {
        let refusal = reply(how, body).refusal(&settings(""));
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn a_late_cell_past_the_header_gets_a_column() {
    let bench = reply(GRID, &format!(r#"[["a"],{}[2,3]]"#, "[1],".repeat(300)));
    let table = bench.table(&bench.stage(&settings("")).unwrap());
    assert_eq!(table, format!("A|COLUMN_2 / {}2|3", "1|∅ / ".repeat(300)));
}

#[test]
fn a_batch_may_have_many_replies_or_none() {
    let names: Vec<_> = (0..300).map(|page| format!("{page}.json")).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), r#"[{"id":1},{"id":2}]"#)).collect();
    for (files, rows, parts) in [(&files[..], 600, 1), (&[], 0, 0)] {
        let bench = Bench::read_as(files, &reading(r#""format":"json","rows":2"#));
        let manifest = bench.stage(&settings("key: id")).unwrap();
        assert_eq!((manifest.rows.staged, manifest.parts.len()), (rows, parts));
    }
}
