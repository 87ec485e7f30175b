//! Runs the files in `cases/` on the embedded warehouse.
//!
//! A line is SQL, then optionally ` => ` and the result: cells apart by ` | `, rows by ` ; `, and outer spaces kept
//! by `«»`. `refused: words` is a refusal with those words, and `fails: words` any other error.

use std::collections::BTreeSet;

use super::functions;
use crate::{
    domain::{ErrorKind, Ident, Result, Rows, sql::joined},
    target::{Session, duckdb::tests::connect},
};

const CASTS: &str = include_str!("cases/casts.txt");
const FUNCTIONS: &str = include_str!("cases/functions.txt");
const QUERIES: &str = include_str!("cases/queries.txt");
/// Each line follows SELECT. Its expected values were worked out from the rules and examples on the function's page in
/// Snowflake's SQL reference.
const REFERENCE: &str = concat!(
    include_str!("cases/reference/aggregates.txt"),
    include_str!("cases/reference/dates.txt"),
    include_str!("cases/reference/json.txt"),
    include_str!("cases/reference/moments.txt"),
    include_str!("cases/reference/number_formats.txt"),
    include_str!("cases/reference/numbers.txt"),
    include_str!("cases/reference/statistics.txt"),
    include_str!("cases/reference/text.txt"),
    include_str!("cases/reference/patterns.txt"),
    include_str!("cases/reference/binary.txt"),
    include_str!("cases/reference/matching.txt"),
);
const STATEMENTS: &str = include_str!("cases/statements.txt");

const NEVER_NULL: &str = "ZEROIFNULL EQUAL_NULL ARRAY_CONSTRUCT ARRAY_CONSTRUCT_COMPACT";

fn cases(file: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let lines = file.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.rsplit_once(" => ").map_or((line, None), |(sql, wanted)| (sql, Some(wanted))))
}

fn in_new_database(test: impl FnOnce(&mut dyn Session)) {
    let folder = tempfile::tempdir().unwrap();
    let mut session = connect(folder.path(), "DB");
    session.create_schemas(&Ident::exact("DB")).unwrap();
    session.execute("USE SCHEMA DB.OPS").unwrap();
    test(session.as_mut());
}

fn shown(outcome: Result<Rows>) -> String {
    let cell = |cell: &Option<String>| match cell {
        None => "NULL".to_owned(),
        Some(text) if text.is_empty() || text.trim() != text => format!("«{text}»"),
        Some(text) => text.clone(),
    };
    match outcome {
        Ok(rows) if rows.rows.is_empty() => "no rows".to_owned(),
        Ok(rows) => joined(rows.rows.iter().map(|row| joined(row.iter().map(cell), " | ")), " ; "),
        Err(error) if error.kind() == ErrorKind::Config => format!("refused: {error}"),
        Err(error) => format!("fails: {error}"),
    }
}

/// A row that ends in `…` may have more cells.
fn is_like(got: &str, wanted: &str) -> bool {
    let fits =
        |(got, wanted): (&str, &str)| wanted.strip_suffix('…').map_or(got == wanted, |start| got.starts_with(start));
    got.split(" ; ").count() == wanted.split(" ; ").count() && got.split(" ; ").zip(wanted.split(" ; ")).all(fits)
}

fn run_cases(file: &str, prefix: &str) {
    in_new_database(|session| {
        let mut wrong = Vec::new();
        for (sql, wanted) in cases(file) {
            let outcome = session.execute(&format!("{prefix}{sql}"));
            let succeeded = outcome.is_ok();
            let got = shown(outcome);
            let right = match wanted.map(|wanted| (wanted, wanted.split_once(": "))) {
                None => succeeded,
                Some((_, Some((kind @ ("refused" | "fails"), words)))) => got.starts_with(kind) && got.contains(words),
                Some((wanted, _)) => is_like(&got, wanted),
            };
            if !right {
                wrong.push(format!("{sql}\n  wanted {}\n  got    {got}", wanted.unwrap_or("success")));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    });
}

#[test]
fn literals_operators_and_casts_give_snowflakes_answers() {
    run_cases(CASTS, "SELECT ");
}

#[test]
fn functions_give_snowflakes_answers() {
    run_cases(FUNCTIONS, "SELECT ");
}

#[test]
fn functions_give_the_answers_in_snowflakes_reference() {
    run_cases(REFERENCE, "SELECT ");
}

#[test]
fn the_catalog_shows_what_exists_and_what_was_granted() {
    run_cases(include_str!("cases/catalog.txt"), "");
}

#[test]
fn queries_give_snowflakes_answers() {
    run_cases(QUERIES, "");
}

#[test]
fn joins_hierarchies_and_pivots_give_snowflakes_answers() {
    run_cases(include_str!("cases/syntax.txt"), "");
}

#[test]
fn a_column_without_an_alias_is_named_as_it_was_written() {
    in_new_database(|session| {
        let sql = "SELECT DISTINCT a+1,  nvl( a,2 ) , (a)::int, a is distinct from 2, [1,a], 'it''s' /* note */ \
            FROM (SELECT 1 a)";
        let names = ["A+1", "NVL( A,2 )", "(A)::INT", "A IS DISTINCT FROM 2", "[1,A]", "'IT''S'"];
        assert_eq!(session.execute(sql).unwrap().columns, names);
    });
}

#[test]
fn variants_and_table_functions_give_snowflakes_answers() {
    run_cases(include_str!("cases/variants.txt"), "");
}

#[test]
fn statements_have_snowflakes_effects() {
    run_cases(STATEMENTS, "");
}

#[test]
fn columns_keep_their_declared_types() {
    run_cases(include_str!("cases/columns.txt"), "");
}

#[test]
fn a_timestamp_keeps_its_offset() {
    run_cases(include_str!("cases/offsets.txt"), "");
}

#[test]
fn objects_are_named_moved_and_dropped_as_in_snowflake() {
    run_cases(include_str!("cases/objects.txt"), "");
}

#[test]
fn writes_and_transactions_answer_as_in_snowflake() {
    run_cases(include_str!("cases/writes.txt"), "");
}

#[test]
fn every_function_has_a_case_with_a_value_from_the_reference() {
    let has_value = |wanted: &str| !wanted.starts_with("refused: ") && !wanted.starts_with("fails: ");
    let sql = joined(cases(REFERENCE).filter(|(_, wanted)| wanted.is_some_and(has_value)).map(|(sql, _)| sql), " ");
    let called = regex::Regex::new(r"(\w+)\(").unwrap();
    let called: BTreeSet<&str> = called.captures_iter(&sql).map(|call| call.get(1).unwrap().as_str()).collect();
    assert_eq!(functions::names().filter(|name| !called.contains(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn result_columns_have_snowflakes_names() {
    in_new_database(|session| {
        let sql =
            r#"SELECT a, t."b", count(*), a + 1, 1 AS "x""y", a::int AS c FROM (SELECT 1 a, 2 "b") t GROUP BY 1, 2"#;
        assert_eq!(session.execute(sql).unwrap().columns, ["A", "b", "COUNT(*)", "A + 1", "x\"y", "C"]);
    });
}

#[test]
fn counts_have_snowflakes_names() {
    in_new_database(|session| {
        session.execute("CREATE TABLE t (k INT)").unwrap();
        let merge = "MERGE INTO t USING (SELECT 1 k) s ON t.k = s.k WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (k)";
        for (sql, names) in [
            ("INSERT INTO t VALUES (1)", &["number of rows inserted"][..]),
            ("UPDATE t SET k = 2", &["number of rows updated", "number of multi-joined rows updated"]),
            (merge, &["number of rows inserted", "number of rows deleted"]),
            ("DELETE FROM t", &["number of rows deleted"]),
            ("TRUNCATE t", &["status"]),
        ] {
            assert_eq!(session.execute(sql).unwrap().columns, names, "{sql}");
        }
    });
}

#[test]
fn deep_nesting_is_an_error() {
    in_new_database(|session| {
        let n = 20_000;
        for sql in [
            format!("SELECT {}1{}", "(".repeat(n), ")".repeat(n)),
            format!("SELECT {}1{}", "ABS(".repeat(n), ")".repeat(n)),
            format!("SELECT 1{}", "+1".repeat(n)),
            format!("SELECT 1{}", "::INT".repeat(n)),
            format!("SELECT 1{}", " UNION SELECT 1 EXCEPT SELECT 1".repeat(n)),
            format!("{}SELECT 1{}", "SELECT * FROM (".repeat(n), ")".repeat(n)),
            format!("SELECT 1 a0{}", joined((0..60).map(|n| format!(", a{n} + a{n} a{}", n + 1)), "")),
        ] {
            let got = shown(session.execute(&sql));
            assert!(got.starts_with("fails: "), "{:.60}: {got:.200}", sql);
        }
    });
}

#[test]
fn no_column_makes_a_view_pass_for_a_table() {
    in_new_database(|session| {
        for column in ["t", "rowid"] {
            let query = format!("SELECT PARSE_JSON('1') {column}, '2026-01-15 09:00:00 +02:00'::TIMESTAMP_TZ z");
            session.execute(&format!("CREATE OR REPLACE VIEW v AS {query}")).unwrap();
            assert_eq!(shown(session.execute("SELECT z FROM v")), "2026-01-15 09:00:00 +02:00");
        }
    });
}

#[test]
fn a_term_for_each_column_of_a_wide_table_is_fine() {
    in_new_database(|session| {
        let sql = format!("SELECT LENGTH('x'{}), 1 = 2{}", " || 'x'".repeat(1999), " OR 1 = 3".repeat(1999));
        assert_eq!(shown(session.execute(&sql)), "2000 | false");
    });
}

#[test]
fn a_chain_of_date_functions_keeps_the_offset_and_does_not_grow_exponentially() {
    let chain = (0..12).fold("z".to_owned(), |inner, _| format!("DATEADD(month, 1, DATE_TRUNC(day, {inner}))"));
    let sql =
        format!("SELECT {chain} FROM (SELECT column1::TIMESTAMP_TZ z FROM VALUES ('2026-01-15 23:30:00 -08:00'))");
    let translation = super::translate(&sql, &Default::default(), &mut |_, _| Ok(Rows::default())).unwrap();
    assert!(translation.sql.concat().len() < 100_000);
    in_new_database(|session| assert_eq!(shown(session.execute(&sql)), "2027-01-15 00:00:00 -08:00"));
}

#[test]
fn nested_calls_do_not_grow_exponentially() {
    let sql = format!("SELECT {}'1'{}", "TRY_TO_NUMBER(".repeat(20), ")::VARCHAR".repeat(20));
    let translation = super::translate(&sql, &Default::default(), &mut |_, _| Ok(Rows::default())).unwrap();
    assert!(translation.sql.concat().len() < 20_000);
    in_new_database(|session| assert_eq!(shown(session.execute(&sql)), "1"));
}

/// DuckDB loses the type of a constant NULL, which some of its functions cannot bear.
#[test]
fn every_template_takes_nulls() {
    in_new_database(|session| {
        let failed = functions::scalar_arities().filter_map(|(name, arity)| {
            let sql = format!("SELECT {name}({})", vec!["NULL"; arity].join(", "));
            let got = shown(session.execute(&sql));
            let never_null = arity == 0 || NEVER_NULL.split(' ').any(|exception| exception == name);
            (got.contains(": ") || (got != "NULL" && !never_null)).then(|| format!("{sql}: {got}"))
        });
        let failed = joined(failed, "\n");
        assert!(failed.is_empty(), "{failed}");
    });
}
