//! What only a store has: several channels, several openers, and a file.
//!
//! Two `Store`s on one file share nothing but the file, so here they stand for two processes.

use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use forebay::{Channel, Error, Event, Kind, Store};

use crate::common::{PATIENCE, drain, eventually, numbers, put_all, texts};
use crate::{Rig, assert_matches, until_a_consumer_waits, until_a_producer_waits};

fn rig() -> Rig {
    Rig::new(Kind::Durable, false)
}

#[test]
fn channels_of_one_store_keep_their_own_order_and_limits() {
    let rig = rig();
    let store = rig.store();
    let open = |name: usize| {
        Channel::builder().max_events(20).durable(&store, &format!("it's {name}")).unwrap()
    };
    thread::scope(|scope| {
        for channel in (0..10).map(open) {
            scope.spawn(move || {
                (0..20).for_each(|n| channel.put(format!("{} {n}", channel.name())).unwrap())
            });
        }
    });
    drop(store);

    let store = rig.store();
    assert_eq!(store.stats().unwrap().len(), 10);
    for stats in store.stats().unwrap() {
        let expected: Vec<_> = (0..20).map(|n| format!("{} {n}", stats.name)).collect();
        assert_eq!(
            (stats.max_events, drain(&store.channel(&stats.name).unwrap())),
            (Some(20), expected)
        );
    }
}

#[test]
fn a_lower_limit_keeps_everything_and_drains() {
    for kind in [Kind::Durable, Kind::Spillable] {
        let rig = Rig::new(kind, false);
        put_all(&rig.channel(), 0..10);
        let channel = rig.open(Channel::builder().max_events(2));
        let mut tx = channel.begin();
        tx.put("10").unwrap();
        assert_matches!(tx.try_commit(), Err(Error::Full));
        assert_eq!(drain(&channel), numbers(0..10));
        tx.try_commit().unwrap();
    }
}

#[test]
fn raising_a_limit_wakes_a_blocked_producer() {
    let rig = rig();
    let store = rig.store();
    let channel = Channel::builder().max_events(1).durable(&store, "events").unwrap();
    channel.put("a").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| channel.put("b").unwrap());
        until_a_producer_waits(&channel);
        Channel::builder().max_events(2).durable(&store, "events").unwrap();
    });
    assert_eq!(drain(&channel), ["a", "b"]);
}

#[test]
fn a_take_and_puts_to_other_channels_commit_together_or_not_at_all() {
    let rig = rig();
    let store = rig.store();
    let (source, left) = (store.channel("source").unwrap(), store.channel("left").unwrap());
    let right = Channel::builder().max_events(1).durable(&store, "right").unwrap();
    source.put("a").unwrap();
    right.put("in the way").unwrap();

    let mut tx = left.begin();
    tx.take(source.take(1).unwrap());
    tx.put("left a").unwrap();
    tx.put_to(&right, "right a").unwrap();
    assert_matches!(tx.try_commit(), Err(Error::Full));
    assert_eq!([&source, &left].map(|channel| channel.stats().unwrap().held.events), [1, 0]);

    drain(&right);
    tx.commit().unwrap();
    assert_eq!(
        [&source, &left, &right].map(|channel| drain(channel).join("")),
        ["", "left a", "right a"]
    );
}

#[test]
fn a_full_channel_can_trade_its_head_for_a_new_tail() {
    let rig = rig();
    let channel = rig.open(Channel::builder().max_events(2));
    put_all(&channel, ["a", "b"]);
    let mut tx = channel.begin();
    tx.take(channel.take(1).unwrap());
    tx.put("c").unwrap();
    tx.try_commit().unwrap();
    assert_eq!(drain(&channel), ["b", "c"]);
}

#[test]
fn after_a_failed_receipt_later_ones_fail_and_all_events_come_back() {
    let rig = rig();
    let channel = rig.channel();
    let mut tx = channel.begin();
    tx.put("0").unwrap();
    tx.commit().unwrap();

    // Holding the write lock keeps the submits outstanding until the stream has been ended.
    let outsider = rusqlite::Connection::open(rig.path()).unwrap();
    outsider
        .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)
        .unwrap();
    outsider.execute_batch("BEGIN IMMEDIATE; UPDATE channel_state SET finished = 1").unwrap();
    let submit = |n: u64| {
        tx.put(n.to_string()).unwrap();
        tx.submit().unwrap()
    };
    let receipts: Vec<_> = (1..4).map(submit).collect();
    assert!(receipts.iter().all(|receipt| receipt.outcome().is_none()));
    outsider.execute_batch("COMMIT").unwrap();

    receipts.iter().for_each(|receipt| assert_matches!(receipt.wait(), Err(Error::Finished)));
    tx.put("4").unwrap();
    assert_matches!(tx.submit(), Err(Error::Finished));
    assert_eq!(tx.rollback(), ["1", "2", "3", "4"].map(Event::new));
    assert_eq!(drain(&channel), ["0"]);
}

#[test]
fn dropping_the_store_completes_submitted_commits() {
    let rig = rig();
    let mut tx = rig.channel().begin();
    for n in 0..200 {
        tx.put(n.to_string()).unwrap();
        drop(tx.submit().unwrap());
    }
    drop(tx);
    assert!(!rig.path().with_extension("db-wal").exists(), "a clean close leaves one file");
    assert_eq!(drain(&rig.channel()), numbers(0..200));
}

#[test]
fn another_writers_lock_is_waited_for_until_the_deadline() {
    let rig = rig();
    let channel = rig.channel();
    let outsider = rusqlite::Connection::open(rig.path()).unwrap();
    outsider.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut tx = channel.begin();
    tx.put("a").unwrap();
    assert_matches!(tx.commit_timeout(Duration::from_millis(10)), Err(Error::TimedOut));
    let receipt = tx.submit().unwrap();
    outsider.execute_batch("ROLLBACK").unwrap();
    receipt.wait().unwrap();
    assert_eq!(drain(&channel), ["a"]);
}

#[test]
fn processes_see_one_anothers_puts_takes_and_limits() {
    let rig = rig();
    let (consumer, producer) =
        (rig.open(Channel::builder().max_events(2)), rig.store().channel("events").unwrap());
    producer.put("a").unwrap();
    assert_eq!(texts(&consumer.try_take(5).unwrap()), ["a"]);
    consumer.put("b").unwrap();

    thread::scope(|scope| {
        // This process has not heard of "b", so only the check inside the write stops it.
        let blocked = scope.spawn(|| put_all(&producer, ["c", "d"]));
        consumer.take(2).unwrap().commit().unwrap();
        blocked.join().unwrap();
        assert_eq!(drain(&consumer), ["c", "d"]);

        let waiting = scope.spawn(|| consumer.take_timeout(1, PATIENCE).map(drop));
        until_a_consumer_waits(&consumer);
        producer.finish().unwrap();
        assert_matches!(waiting.join().unwrap(), Err(Error::Finished));
    });
}

#[test]
fn limits_hold_exactly_across_processes() {
    let rig = rig();
    let consumer = rig.open(Channel::builder().max_events(7));
    thread::scope(|scope| {
        for process in 0..3 {
            let mut tx = rig.store().channel("events").unwrap().begin();
            scope.spawn(move || {
                for n in 0..40 {
                    tx.put(format!("{process} {n:02}")).unwrap();
                    drop(tx.submit().unwrap());
                }
                tx.commit().unwrap();
            });
        }
        let mut taken = Vec::new();
        while taken.len() < 120 {
            let batch = consumer.take_timeout(100, PATIENCE).unwrap();
            assert!(consumer.stats().unwrap().held.events <= 7);
            taken.extend(texts(&batch));
            batch.commit().unwrap();
        }
        taken.sort_by_key(|body| body[..1].to_owned());
        assert_eq!(
            taken,
            (0..120).map(|n| format!("{} {:02}", n / 40, n % 40)).collect::<Vec<_>>()
        );
    });
}

#[test]
fn one_process_at_a_time_consumes() {
    let rig = rig();
    let (first, second) = (rig.channel(), rig.channel());
    put_all(&second, 0..3);
    first.take(1).unwrap().commit().unwrap();
    assert_matches!(second.try_take(1), Err(Error::InUse { channel, .. }) if channel == "events");
    drop(first);
    assert_eq!(drain(&second), ["1", "2"]);
}

#[test]
fn a_producer_that_drops_old_events_does_not_lock_consumers_out() {
    let rig = rig();
    let producer = rig.open(Channel::builder().max_events(2).drop_oldest(true));
    (0..5).for_each(|n| producer.put(n.to_string()).unwrap());
    assert_eq!(drain(&rig.store().channel("events").unwrap()), ["3", "4"]);
}

#[test]
fn purging_from_outside_spares_seals_and_voids_leases() {
    let rig = rig();
    let channel = rig.channel();
    put_all(&channel, 0..6);
    let (mut sealed, leased) = (channel.take(2).unwrap(), channel.take(2).unwrap());
    sealed.seal("load").unwrap();
    assert_eq!(rig.store().purge("events").unwrap().events, 4);
    assert_matches!(leased.commit(), Err(Error::LeaseLost { .. }));
    assert_matches!(channel.try_take(10), Err(Error::Empty));
    drop(sealed);
    channel.put("6").unwrap();
    assert_eq!(drain(&channel), ["0", "1", "6"]);
    assert_eq!(channel.stats().unwrap().held.bytes, 0);
}

#[test]
fn a_store_is_private_unless_told_otherwise() {
    let folder = tempfile::tempdir().unwrap();
    for (name, builder, mode) in [
        ("own.db", Store::builder(), 0o600),
        ("shared.db", Store::builder().file_mode(0o660), 0o660),
    ] {
        let _open = builder.open(folder.path().join(name)).unwrap();
        for suffix in ["", "-wal", "-shm"] {
            let file = folder.path().join(format!("{name}{suffix}"));
            assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, mode, "{file:?}");
        }
    }
}

#[test]
fn a_symbolic_link_opens_the_same_store() {
    let rig = rig();
    let (direct, link) = (rig.channel(), rig.path().with_file_name("link.db"));
    std::os::unix::fs::symlink(rig.path(), &link).unwrap();
    let linked = Store::open(&link).unwrap().channel("events").unwrap();
    linked.put("a").unwrap();
    assert_eq!(drain(&direct), ["a"]);
    assert_matches!(linked.try_take(1), Err(Error::InUse { .. }));
}

#[test]
fn bad_names_and_a_change_of_kind_are_refused() {
    let rig = rig();
    let store = rig.store();
    for name in ["", "a\nb", &"x".repeat(256)] {
        assert_matches!(store.channel(name), Err(Error::Invalid(_)));
    }
    store.channel("events").unwrap();
    assert_matches!(Channel::builder().spillable(&store, "events"), Err(Error::Invalid(why)) if why.contains("durable"));
}

/// A checkpoint must not overlap with the writer's growing the file, whoever runs it.
#[test]
fn a_store_stays_sound_while_it_grows_and_others_checkpoint_it() {
    let rig = rig();
    let (path, channel, body) = (rig.path(), rig.channel(), "x".repeat(1000));
    let by_opening = || drop(Store::open(&path).unwrap());
    let by_hand = || {
        drop(
            rusqlite::Connection::open(&path)
                .unwrap()
                .execute_batch("SELECT * FROM store_settings; PRAGMA wal_checkpoint"),
        )
    };
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for checkpoint in [&by_opening as &(dyn Fn() + Sync), &by_hand, &by_hand] {
            scope.spawn(|| eventually("the puts end", || (checkpoint(), is_done.load(SeqCst)).1));
        }
        (0..400).for_each(|_| put_all(&channel, [&body; 250]));
        is_done.store(true, SeqCst);
    });
    assert_eq!(rig.store().verify().unwrap().problems, [""; 0]);
}
