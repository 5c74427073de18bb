//! What the manual says of stores, against a store that format 1 wrote.
#![cfg(feature = "cli")]
#![allow(clippy::unwrap_used, missing_docs)]

#[path = "../common/binary.rs"]
mod binary;
#[path = "../common/mod.rs"]
mod common;

use std::path::Path;

use binary::Sandbox;
use common::{sqlite3, texts};
use forebay::{Error, Event, Kind, RecordRef, Store};

/// The job whose unfinished run the store holds.
const JOB: &str = r#"{"job": {"content": [{
    "reader": {"name": "streamreader", "parameter": {"sliceRecordCount": 3, "column": [{"value": "Lyon"}, {"value": 7, "type": "long"}]}},
    "writer": {"name": "streamwriter"}}]}}"#;

fn with_format_1() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("q.db", include_bytes!("format-1.db"));
    sandbox
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let sandbox = with_format_1();
    let store = Store::open(sandbox.path("q.db")).unwrap();
    assert_eq!(store.verify().unwrap().problems, [""; 0]);

    let logs = store.channel("logs").unwrap();
    assert_eq!(
        (logs.stats().unwrap().max_events, logs.checkpoint("offset").unwrap()),
        (Some(100), Some(b"7".to_vec()))
    );
    let sealed = logs.take(10).unwrap();
    assert_eq!((sealed.seal_name(), texts(&sealed)), (Some("load-1"), vec!["sealed".to_owned()]));
    let (rest, long) = (logs.take(10).unwrap(), "x".repeat(16_385));
    let expected = [
        (4, Event::new("disk full").header("host", "web-1")),
        (6, Event::new("")),
        (7, Event::new(long.as_str()).header("long", &long)),
    ];
    assert!(rest.iter().map(|event| (event.id(), event.to_event())).eq(expected));
    let letter = logs.dead_letters().next().unwrap().unwrap();
    assert_eq!(
        (letter.id, letter.event, letter.reason.as_str()),
        (2, Event::new("poison"), "unknown customer")
    );

    let rows = store.channel("rows").unwrap();
    let batch = rows.take(1).unwrap();
    let record = RecordRef::parse(batch.iter().next().unwrap().body()).unwrap().to_string();
    assert_eq!(
        (rows.kind(), record.as_str()),
        (Kind::Spillable, r#"[-7,"Lyon",1.5,null,"2024-02-29"]"#)
    );
    batch.commit().unwrap();
    assert_matches!(rows.take(1), Err(Error::Finished));
}

#[test]
fn a_run_in_a_store_of_format_1_resumes() {
    let sandbox = with_format_1();
    sandbox.write("job.json", JOB);
    assert_eq!(
        sandbox.run("run job.json --store q.db").exits(0, &["resuming"]).stdout,
        "Lyon\t7\n".repeat(3)
    );
}

/// A change here needs a new format version, a migration, and another store beside this one.
#[test]
fn new_stores_have_the_tables_of_format_1() {
    let sandbox = with_format_1();
    drop(Store::open(sandbox.path("new.db")).unwrap());
    let tables = "SELECT t.name, c.* FROM sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' ORDER BY 1, 2";
    assert_eq!(sqlite3(&sandbox.path("new.db"), tables), sqlite3(&sandbox.path("q.db"), tables));
}

#[test]
fn each_of_the_usual_questions_has_an_answer_in_the_stock_shell() {
    let sandbox = with_format_1();
    let _in_use = Store::open(sandbox.path("q.db")).unwrap();
    let block = include_str!("../../docs/inspecting.md")
        .split("```sql\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let queries: Vec<&str> = block.lines().filter(|line| !line.starts_with("--")).collect();
    let answers = [
        "logs|4|",
        "logs|3|",
        "logs|4",
        "web-1|1",
        "|-7|Lyon",
        "logs|unknown customer|1",
        "logs|offset|7|",
        "logs|load-1|3|3|",
        "|stream 0|",
    ];
    assert_eq!(queries.len(), answers.len());
    for (query, answer) in queries.into_iter().zip(answers) {
        let rows = sqlite3(&sandbox.path("q.db"), query);
        assert!(rows.contains(answer), "{query} gives {rows}");
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    for page in root
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")])
    {
        let text = std::fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| Some(rest.split_once(')')?.0))
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?} links to {link}");
            let anchor_of = |line: &str| {
                line.trim_start_matches(['#', ' '])
                    .to_lowercase()
                    .replace(['`', ',', ':', '.', '\''], "")
                    .replace(' ', "-")
            };
            let has_heading = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor_of(line) == anchor)
            };
            assert!(anchor.is_empty() || has_heading(), "{page:?} links to {link}");
        }
    }
}
