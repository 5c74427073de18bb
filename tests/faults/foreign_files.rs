//! Files that are not a whole store of ours, and one that is.

use forebay::{Error, Store};

use crate::assert_matches;
use crate::binary::Sandbox;

#[test]
fn they_are_refused_by_name_and_left_untouched() {
    let sandbox = Sandbox::new();
    sandbox.pipe("put whole.db logs", "line\n".repeat(50_000)).ok();
    let whole = std::fs::read(sandbox.path("whole.db")).unwrap();
    let mut newer = whole.clone();
    newer[63] = 2;
    let other = rusqlite::Connection::open(sandbox.path("other.db")).unwrap();
    other.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE theirs (a)").unwrap();
    drop(other);

    for (content, cause) in [
        (b"id,name\n1,a\n".repeat(100), "not a SQLite database"),
        (b"\n".to_vec(), "not a SQLite database"),
        (std::fs::read(sandbox.path("other.db")).unwrap(), "another program's"),
        (newer, "it has format 2"),
        (whole[..whole.len() - 4096].to_vec(), "cut short"),
        (whole[..whole.len() - 1].to_vec(), "cut short"),
        (whole[..4096].to_vec(), "cut short"),
        (whole[..50].to_vec(), "cut short"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("q.db", &content);
        assert_matches!(Store::open(sandbox.path("q.db")), Err(Error::NotAStore { reason, .. }) if reason.contains(cause));
        sandbox.pipe("put q.db logs", "a\n").exits(1, &["q.db", cause]);
        assert!(std::fs::read(sandbox.path("q.db")).unwrap() == content, "{cause}");
        assert_eq!(sandbox.list("."), ["q.db"], "{cause}");
    }
}

#[test]
fn an_emptied_file_is_not_an_empty_queue() {
    let sandbox = Sandbox::new();
    sandbox.write("q.db", "");
    sandbox.run("take q.db logs").exits(1, &["it is empty"]);
    sandbox.write("q.db-wal", "what a killed process left");
    sandbox.pipe("put q.db logs", "a\n").exits(1, &["cut short"]);
    assert_eq!(sandbox.read("q.db-wal"), "what a killed process left");
}

#[test]
fn a_truncated_store_can_still_be_salvaged() {
    let sandbox = Sandbox::new();
    let lines: Vec<String> = (0..20_000).map(|n| format!("{n:099}\n")).collect();
    sandbox.pipe("put q.db logs", lines.concat()).ok();
    let whole = std::fs::read(sandbox.path("q.db")).unwrap();
    sandbox.write("q.db", &whole[..whole.len() * 3 / 4 + 1]);
    sandbox.run("salvage q.db new.db").exits(1, &["found"]);
    let saved = sandbox.run("take new.db logs").ok().stdout;
    assert!(saved.len() > whole.len() / 2 && lines.concat().starts_with(&saved));
}
