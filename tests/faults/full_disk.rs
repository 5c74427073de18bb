use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use forebay::{Channel, Error, Store};
use serde_json::json;

use crate::assert_matches;
use crate::binary::{Sandbox, csv_job};
use crate::common::{drain, eventually};
use crate::mounts::Mount;

fn body(n: usize) -> String {
    format!("{n:010000}")
}

/// Puts until the disk is full, and returns how many fit.
fn fill(channel: &Channel) -> usize {
    let (count, refused) = (0..).find_map(|n| Some((n, channel.put(body(n)).err()?))).unwrap();
    assert_matches!(refused.error(), Error::DiskFull { .. });
    assert_eq!(refused.into_event().body, body(count).as_bytes());
    count
}

/// One commit for each event, which is far more WAL than there is room for.
fn drain_singly(channel: &Channel, count: usize) {
    for n in 0..count {
        let mut batch = channel.try_take(1).unwrap();
        assert!(batch.iter().next().unwrap().body() == body(n).as_bytes(), "event {n}");
        batch.checkpoint("sink", n.to_string());
        batch.commit().unwrap();
    }
    assert_matches!(channel.try_take(1), Err(Error::Empty));
}

#[test]
fn a_full_disk_refuses_puts_drains_and_takes_puts_again() {
    let Some(disk) = Mount::tmpfs(16 << 20) else { return };
    let store = Store::open(disk.root().join("q.db")).unwrap();
    let channel = store.channel("events").unwrap();
    let count = fill(&channel);
    assert!(count > 800, "only {count} fit");

    // Another program takes every block that comes free.
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| eventually("the drain ends", || (disk.fill(), is_done.load(SeqCst)).1));
        let drained = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            drain_singly(&channel, count)
        }));
        is_done.store(true, SeqCst);
        drained.unwrap();
    });
    disk.unfill();
    channel.put("again").unwrap();
    assert_eq!(
        (drain(&channel), store.verify().unwrap().problems),
        (vec!["again".to_owned()], vec![])
    );
}

#[test]
fn a_store_opens_and_drains_on_a_disk_that_filled_while_it_was_closed() {
    let Some(disk) = Mount::tmpfs(16 << 20) else { return };
    let open = || Store::open(disk.root().join("q.db")).unwrap().channel("events").unwrap();
    let count = fill(&open());
    for _ in 0..3 {
        disk.fill();
        assert_eq!(open().stats().unwrap().held.events, count as u64);
    }
    disk.fill();
    let channel = open();
    disk.fill();
    assert_matches!(channel.put(vec![0; 1 << 20]).unwrap_err().error(), Error::DiskFull { .. });
    drain_singly(&channel, count);
}

#[test]
fn after_a_receipt_fails_for_space_there_is_no_gap() {
    let Some(disk) = Mount::tmpfs(8 << 20) else { return };
    let channel = Store::open(disk.root().join("q.db")).unwrap().channel("events").unwrap();
    let mut tx = channel.begin();
    // A small event would still fit after a large one has not.
    let body = |n: usize| if n.is_multiple_of(2) { body(n).repeat(30) } else { n.to_string() };
    let offered = (0..).position(|n| tx.put(body(n)).is_ok() && tx.submit().is_err()).unwrap() + 1;
    let returned: Vec<_> =
        tx.rollback().into_iter().map(|event| String::from_utf8(event.body).unwrap()).collect();
    assert!(!returned.is_empty());
    assert!([drain(&channel), returned].concat() == (0..offered).map(body).collect::<Vec<_>>());
}

#[test]
fn a_spillable_channel_keeps_in_memory_what_the_disk_refuses() {
    let Some(disk) = Mount::tmpfs(8 << 20) else { return };
    let store = Store::open(disk.root().join("q.db")).unwrap();
    let channel = Channel::builder().memory_bytes(200_000).spillable(&store, "events").unwrap();
    let count = fill(&channel);
    assert!(channel.stats().unwrap().in_memory.events > 0);
    drain_singly(&channel, count);
}

#[test]
fn the_floor_of_free_space_is_left_alone() {
    let Some(disk) = Mount::tmpfs(32 << 20) else { return };
    let store =
        Store::builder().min_free_space(Some(16 << 20)).open(disk.root().join("q.db")).unwrap();
    assert!(fill(&store.channel("events").unwrap()) > 500);
    let free = rustix::fs::statvfs(disk.root()).unwrap();
    assert!(free.f_bavail * free.f_frsize >= 16 << 20);
}

#[test]
fn a_job_waits_while_it_can_drain_and_otherwise_stops_resumably() {
    let Some(disk) = Mount::tmpfs(6 << 20) else { return };
    let (sandbox, rows) = (Sandbox::new(), (0..3000).map(|n| body(n) + "\n").collect::<String>());
    sandbox.write("in.csv", &rows);
    sandbox.write_job(&csv_job(json!({}), json!({}), json!({})));
    let store = disk.root().join("q.db");
    let run = format!("run job.json --store {}", store.display());

    drop(Store::open(&store).unwrap());
    disk.fill();
    sandbox.run(&run).exits(1, &["disk full"]);
    disk.unfill();
    sandbox.run(&run).ok();
    assert!(sandbox.output() == rows, "30 MB did not pass through 6 MiB intact");
}
