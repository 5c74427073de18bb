//! `put`, `take`, and the commands that operate a store.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use forebay::{Channel, Record, Store};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::binary::{Running, Sandbox};
use crate::common::eventually;

fn json_of(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn lines_go_in_and_come_out() {
    let sandbox = Sandbox::new();
    sandbox.pipe("put q.db logs --header host=web=1", "a\r\n\nc").ok();
    let stats = json_of(&sandbox.run("stats q.db --json").ok().stdout);
    assert_eq!(
        (&stats[0]["name"], &stats[0]["held"]),
        (&json!("logs"), &json!({"events": 3, "bytes": 29}))
    );
    assert!(
        sandbox.run("stats q.db").stdout.lines().nth(1).unwrap().starts_with("logs     durable  3")
    );
    assert!(
        sandbox
            .run("stats q.db --prometheus")
            .stdout
            .contains("\nforebay_channel_events{channel=\"logs\"} 3\n")
    );

    let head = json_of(&sandbox.run("peek q.db logs --max 1").stdout);
    assert_eq!(
        (&head["id"], &head["body"], &head["headers"]),
        (&json!(1), &json!("a"), &json!({"host": "web=1"}))
    );
    assert_eq!(sandbox.run("take q.db logs --max 2").ok().stdout, "a\n\n");
    assert_eq!(sandbox.run("take q.db logs").ok().stdout, "c\n");
    assert_eq!(sandbox.run("take q.db logs").ok().stdout, "");
}

#[test]
fn a_mistyped_store_or_channel_is_not_an_empty_queue() {
    let sandbox = Sandbox::new();
    for command in ["take q.db logs", "stats q.db", "verify q.db", "peek q.db logs"] {
        sandbox.run(command).exits(1, &["q.db", "no such file"]);
    }
    assert_eq!(sandbox.list("."), [""; 0]);
    sandbox.pipe("put q.db logs", "a\n").ok();
    for command in [
        "take q.db log",
        "peek q.db log",
        "purge q.db log",
        "dead list q.db log",
        "dead retry q.db log",
    ] {
        sandbox.run(command).exits(1, &["no channel named `log`"]);
    }
}

#[test]
fn take_removes_only_what_it_could_write() {
    let sandbox = Sandbox::new();
    sandbox.pipe("put q.db logs", "a\nb\n").ok();
    let full = std::fs::File::create("/dev/full").unwrap();
    Running::start(sandbox.command("take q.db logs").stdout(full)).wait().exits(1, &["stdout"]);
    assert_eq!(sandbox.run("take q.db logs").stdout, "a\nb\n");
}

#[test]
fn bodies_that_are_not_one_line_are_never_split() {
    let sandbox = Sandbox::new();
    let mut record = Record::new();
    record.push(5).unwrap().push("x\ny").unwrap();
    let channel = Store::open(sandbox.path("q.db")).unwrap().channel("logs").unwrap();
    [record.to_bytes(), b"two\nlines".to_vec(), vec![0xff]]
        .iter()
        .for_each(|body| channel.put(body).unwrap());

    assert_eq!(
        sandbox.run("take q.db logs").exits(1, &["event 2", "--json"]).stdout,
        "[5,\"x\\ny\"]\n"
    );
    let rest: Vec<Value> =
        sandbox.run("take q.db logs --json").ok().stdout.lines().map(json_of).collect();
    assert_eq!((&rest[0]["body"], &rest[1]["body_hex"]), (&json!("two\nlines"), &json!("ff")));
}

#[test]
fn put_names_a_line_that_can_never_fit_and_keeps_those_before() {
    let sandbox = Sandbox::new();
    Channel::builder()
        .max_bytes(10)
        .durable(&Store::open(sandbox.path("q.db")).unwrap(), "logs")
        .unwrap();
    sandbox
        .pipe("put q.db logs", "a\nb\n01234567890\nc\n")
        .exits(1, &["line 3", "can never fit", "the first 2 lines were put"]);
    assert_eq!(sandbox.run("take q.db logs").stdout, "a\nb\n");
}

#[test]
fn many_processes_put_while_one_follows_and_no_lock_outlives_it() {
    let sandbox = Sandbox::new();
    // All start at once on a store that does not exist yet.
    let mut follower = sandbox.start("take q.db logs --follow");
    let mut producers: Vec<_> = (0..6).map(|_| sandbox.start("put q.db logs")).collect();
    for n in 0..200 {
        for (id, producer) in producers.iter_mut().enumerate() {
            writeln!(producer.child().stdin.as_ref().unwrap(), "{id} {n:03}").unwrap();
        }
    }
    // They are delivered although every producer's stdin is still open.
    let mut output = BufReader::new(follower.child().stdout.take().unwrap()).lines();
    let mut lines: Vec<String> = output.by_ref().take(1200).map(Result::unwrap).collect();
    lines.sort_by_key(|line| line[..1].to_owned());
    assert_eq!(lines, (0..1200).map(|n| format!("{} {:03}", n / 200, n % 200)).collect::<Vec<_>>());
    producers.into_iter().for_each(|producer| drop(producer.wait().ok()));

    sandbox.run("take q.db logs").exits(4, &["in use by another process"]);
    eventually("it has committed", || sandbox.run("peek q.db logs").stdout.is_empty());
    follower.kill();
    sandbox.pipe("put q.db logs", "later\n").ok();
    assert_eq!(sandbox.run("take q.db logs").ok().stdout, "later\n");
}

#[test]
fn a_signal_ends_a_follower_and_a_watcher_keeps_printing() {
    let sandbox = Sandbox::new();
    sandbox.pipe("put q.db logs", "a\n").ok();
    let mut watcher = sandbox.start("stats q.db --json --watch=0.01");
    let mut follower =
        Running::start(sandbox.command("take q.db logs --follow").stdout(Stdio::null()));
    let mut reports = BufReader::new(watcher.child().stdout.take().unwrap()).lines();
    assert!(reports.any(|report| json_of(&report.unwrap())[0]["held"]["events"] == 0));
    follower.signal(Signal::TERM);
    follower.wait().exits(143, &[]);
}

#[test]
fn dead_letters_are_moved_listed_retried_and_purged() {
    let sandbox = Sandbox::new();
    sandbox.pipe("put q.db logs", "a\nb\nc\n").ok();
    sandbox.run("dead move q.db logs --id 1 --reason poison").ok();
    sandbox.run("dead move q.db logs --id 3").ok();
    sandbox.run("dead move q.db logs --id 9").exits(2, &["no pending event 9"]);
    let first = json_of(sandbox.run("dead list q.db logs").stdout.lines().next().unwrap());
    assert_eq!(
        (&first["id"], &first["body"], &first["reason"]),
        (&json!(1), &json!("a"), &json!("poison"))
    );

    sandbox.run("dead retry q.db logs --id 2").exits(1, &["no dead letter 2"]);
    sandbox.run("dead retry q.db logs --id 1").exits(0, &["retried 1 dead letter"]);
    sandbox.run("dead purge q.db logs").exits(0, &["deleted 1 dead letter"]);
    let ids = |line: &str| (json_of(line)["id"].as_u64().unwrap(), json_of(line)["body"].clone());
    assert_eq!(
        sandbox.run("take q.db logs --json").stdout.lines().map(ids).collect::<Vec<_>>(),
        [(2, json!("b")), (4, json!("a"))]
    );
}

#[test]
fn a_backup_is_a_whole_store_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    let mut producer = sandbox.start("put q.db logs");
    producer.child().stdin.as_ref().unwrap().write_all(b"a\nb\n").unwrap();
    eventually("they are put", || sandbox.run("peek q.db logs").stdout.lines().count() == 2);
    sandbox.run("backup q.db copy.db").ok();
    sandbox.run("backup q.db copy.db").exits(2, &["exists already"]);
    sandbox.run("purge q.db logs").exits(0, &["deleted 2 events"]);
    assert_eq!(json_of(&sandbox.run("verify copy.db --json").ok().stdout)["sound"]["events"], 2);
    assert_eq!(sandbox.run("take copy.db logs").stdout, "a\nb\n");
    assert_eq!(sandbox.run("take q.db logs").stdout, "");
}
