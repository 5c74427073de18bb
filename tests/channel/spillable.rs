//! When a spillable channel uses the disk, and what a crash leaves of it.

use std::time::Duration;

use forebay::{Channel, ChannelBuilder, Error, Kind, Store};

use crate::common::{drain, eventually, numbers, put_all, sqlite3, texts};
use crate::{Rig, assert_matches};

fn rig() -> Rig {
    Rig::new(Kind::Spillable, false)
}

fn never_by_age() -> ChannelBuilder {
    Channel::builder().spill_after(None)
}

/// The channel as a process would find it after this one was killed now.
fn after_a_crash(rig: &Rig, name: &str) -> Channel {
    let copy = rig.path().with_file_name(name);
    rig.store().backup(&copy).unwrap();
    Store::open(copy).unwrap().channel("events").unwrap()
}

fn tiers(channel: &Channel) -> (u64, u64) {
    let stats = channel.stats().unwrap();
    (stats.on_disk.events, stats.in_memory.events)
}

#[test]
fn nothing_is_written_while_the_consumer_keeps_up() {
    let rig = rig();
    let channel = rig.open(never_by_age().memory_events(10));
    for round in 0..200 {
        put_all(&channel, round * 10..round * 10 + 10);
        assert_eq!(drain(&channel), numbers(round * 10..round * 10 + 10));
    }
    assert_eq!(sqlite3(&rig.path(), "SELECT put_events FROM channels"), "0");
}

#[test]
fn one_batch_runs_across_both_tiers_in_order() {
    let rig = rig();
    let channel = rig.open(never_by_age().memory_events(3));
    (0..8).for_each(|n| channel.put(n.to_string()).unwrap());
    assert_eq!(tiers(&channel), (6, 2));
    let batch = channel.try_take(7).unwrap();
    assert_eq!(texts(&batch), numbers(0..7));
    batch.commit().unwrap();
    assert_eq!(tiers(&channel), (0, 1));
}

#[test]
fn the_byte_limit_alone_spills() {
    let rig = rig();
    let channel = rig.open(never_by_age().memory_bytes(100_000));
    for n in 0..50 {
        channel.put(format!("{n:010000}")).unwrap();
        assert!(channel.stats().unwrap().in_memory.bytes <= 100_000);
    }
    assert_eq!(drain(&channel), (0..50).map(|n| format!("{n:010000}")).collect::<Vec<_>>());
}

#[test]
fn events_that_wait_are_spilled_even_while_leased() {
    let rig = rig();
    let channel = rig.open(Channel::builder().spill_after(Some(Duration::from_millis(10))));
    put_all(&channel, 0..3);
    let leased = channel.take(2).unwrap();
    eventually("they are on disk", || tiers(&channel) == (3, 0));
    assert_eq!(drain(&after_a_crash(&rig, "first.db")), numbers(0..3));
    leased.commit().unwrap();
    assert_eq!(drain(&after_a_crash(&rig, "second.db")), ["2"]);
}

#[test]
fn a_crash_keeps_whole_transactions_with_no_checkpoint_ahead_and_no_id_reused() {
    let rig = rig();
    let channel = rig.open(never_by_age().memory_events(5));
    let mut tx = channel.begin();
    for end in [2, 4, 6] {
        (end - 2..end).for_each(|n: u64| tx.put(n.to_string()).unwrap());
        tx.checkpoint("source", end.to_string());
        tx.commit().unwrap();
    }
    let last_seen = channel.take(10).unwrap().last_id();

    let survivor = after_a_crash(&rig, "copy.db");
    assert_eq!(survivor.checkpoint("source").unwrap().unwrap(), b"4");
    assert_eq!(drain(&survivor), numbers(0..4));
    survivor.put("new").unwrap();
    assert!(survivor.take(1).unwrap().first_id() > last_seen);
}

#[test]
fn checkpoints_reach_the_disk_once_their_events_are_gone() {
    let rig = rig();
    let channel = rig.open(Channel::builder().spill_after(Some(Duration::from_millis(50))));
    let mut tx = channel.begin();
    tx.put("a").unwrap();
    tx.checkpoint("source", "1");
    tx.commit().unwrap();
    drain(&channel);
    eventually("it is stored", || {
        sqlite3(&rig.path(), "SELECT value_text FROM checkpoints") == "1"
    });
}

#[test]
fn it_belongs_to_one_process() {
    let rig = rig();
    let owner = rig.channel();
    assert_matches!(rig.store().channel("events"), Err(Error::InUse { .. }));
    drop(owner);
    assert_eq!(rig.store().channel("events").unwrap().kind(), Kind::Spillable);
}

#[test]
fn a_temporary_store_overflows_and_leaves_nothing() {
    let store = Store::temporary().unwrap();
    let (path, channel) =
        (store.path().to_owned(), never_by_age().memory_events(2).spillable(&store, "a").unwrap());
    (0..9).for_each(|n| channel.put(n.to_string()).unwrap());
    assert_eq!(tiers(&channel), (8, 1));
    drop((store, channel));
    assert!(!path.parent().unwrap().exists());

    let channel = Channel::builder().memory_events(2).temporary().unwrap();
    (0..9).for_each(|n| channel.put(n.to_string()).unwrap());
    assert_eq!(drain(&channel), numbers(0..9));
}
