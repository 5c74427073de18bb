//! Transformers, on the typed rows of an SQLite query.

use forebay::Record;
use forebay::connector::{Registry, Result, Transformed, Transformer};
use forebay::job::{Job, RunOptions, Variables};
use serde_json::{Value, json};

use crate::binary::{Ran, Sandbox};
use crate::servers::{Server, Sqlite, job, printer, run};

/// Transforms a column of this type, which holds `values`.
fn transform(kind: &str, values: &str, steps: &[(&str, Value)]) -> Ran {
    let source = Sqlite::start();
    source.sql(&format!(
        "CREATE TABLE t (v {kind}); INSERT INTO t VALUES ({})",
        values.replace(", ", "), (")
    ));
    let mut job = job(source.reader("t", json!({})), printer(), json!({}));
    let step = |(name, paras): &(&str, Value)| json!({"name": name, "parameter": {"columnIndex": 0, "paras": paras}});
    job["job"]["content"][0]["transformer"] = steps.iter().map(step).collect();
    run(&Sandbox::new(), &job)
}

#[test]
fn text_is_rewritten_as_datax_does() {
    for (name, paras, values, expected) in [
        ("dx_substr", json!(["1", "3"]), "'abcdef', 'a', NULL, '中😀文字'", "bcd,,null,😀文"),
        ("dx_pad", json!(["l", 4, "ab"]), "7, 'abcdef', NULL", "aba7,abcd,abab"),
        ("dx_pad", json!(["r", 3, " "]), "'a'", "a  "),
        ("dx_replace", json!(["1", "3", "*"]), "'abcdef', 'ab', NULL", "a*ef,a*,null"),
        (
            "dx_digest",
            json!(["MD5", "toUpperCase"]),
            "'abc', NULL",
            "900150983CD24FB0D6963F7D28E17F72,D41D8CD98F00B204E9800998ECF8427E",
        ),
        (
            "dx_digest",
            json!(["sha1", "toLowerCase"]),
            "'abc'",
            "a9993e364706816aba3e25717850c26c9cd0d89d",
        ),
    ] {
        assert_eq!(
            transform("", values, &[(name, paras)])
                .ok()
                .stdout
                .lines()
                .collect::<Vec<_>>()
                .join(","),
            expected
        );
    }
    let steps = [
        ("dx_substr", json!([1, 9])),
        ("dx_filter", json!(["=", "b"])),
        ("dx_pad", json!(["l", 3, "0"])),
    ];
    assert_eq!(transform("", "'ab', 'ac'", &steps).exits(0, &["filtered  1 row"]).stdout, "00c\n");
}

#[test]
fn a_filter_drops_what_matches_and_compares_by_type() {
    for (kind, values, operator, value, kept) in [
        ("INTEGER", "9, 10, NULL", ">", "9.5", "9,null"),
        ("TEXT", "'9', '10'", ">", "5", "10"),
        (
            "DECIMAL TEXT",
            "'-2', '0.10', '0.1000000000000000000001'",
            "<=",
            "1e-1",
            "0.1000000000000000000001",
        ),
        ("REAL", "0.1, 0.2", "==", "0.1", "0.2"),
        ("DATE", "'2024-02-29', '2024-03-01'", "<", "1709251200000", "2024-03-01"),
        (
            "DATETIME",
            "'2024-02-29 12:00', '2024-03-01 12:00'",
            ">=",
            "2024-03-01",
            "2024-02-29 12:00:00",
        ),
        ("INTEGER", "1, NULL", "=", "NULL", "1"),
        ("INTEGER", "1, 2, NULL", "!=", "1", "1"),
        ("TEXT", "'ab', 'abc', NULL", "like", "a.|x", "abc,null"),
        ("TEXT", "'ab', 'abc', NULL", "not like", "a.", "ab"),
    ] {
        let ran = transform(kind, values, &[("dx_filter", json!([operator, value]))]).ok();
        assert_eq!(ran.stdout.lines().collect::<Vec<_>>().join(","), kept, "{operator} {value}");
    }
}

#[test]
fn mistakes_are_named() {
    for (name, paras, code, phrase) in [
        ("dx_substr", json!([5, 1]), 1, "column 1 (v): its length is 3"),
        ("dx_substr", json!([0, 2]), 1, "would cut `😀` in two"),
        ("dx_substr", json!([-1, 1]), 2, "paras[0]"),
        ("dx_pad", json!(["l", 4, ""]), 2, "paras[2]: is empty"),
        ("dx_replace", json!([1]), 2, "must be [start, length, text]"),
        ("dx_filter", json!(["like", "("]), 2, "paras[1]"),
        ("dx_groovy", json!([]), 2, "dx_groovy needs a JVM"),
    ] {
        transform("TEXT", "'a😀'", &[(name, paras)]).exits(code, &[phrase]);
    }
}

struct Doubler;

impl Transformer for Doubler {
    fn apply(&self, row: &Record, changed: &mut Record) -> Result<Transformed> {
        let Some(forebay::Column::Long(number @ ..3)) = row.get(0) else {
            return Ok(Transformed::Filtered);
        };
        changed.push(number * 2)?;
        Ok(Transformed::Changed)
    }
}

#[test]
fn a_library_user_can_register_a_transformer() {
    let (source, target, mut registry) = (Sqlite::start(), Sqlite::start(), Registry::default());
    source.add_numbers();
    registry.add_transformer("double", |_, _| Ok(Doubler));
    let mut file = job(
        source.reader("numbers", json!({})),
        target.writer("t", json!({"createTable": true})),
        json!({}),
    );
    file["job"]["content"][0]["transformer"] = json!([{"name": "double"}]);
    let job = Job::parse(&file.to_string(), &Variables::default(), &registry).unwrap();
    let summary = job.start(RunOptions::default()).unwrap().execute().unwrap();
    assert_eq!(
        (summary.read, summary.filtered, target.sql("SELECT n FROM t").as_str()),
        (1000, 997, "0\n2\n4")
    );
}
