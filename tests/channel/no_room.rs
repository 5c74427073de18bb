//! Calls that meet a full channel or store at an awkward moment, and must neither hang nor repeat.

use std::sync::mpsc;

use forebay::{Channel, Error, Store};

use crate::assert_matches;
use crate::common::{PATIENCE, put_all};

/// Fails where `work` would hang.
fn in_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || done.send(work()).ok());
    outcome.recv_timeout(PATIENCE).expect("the call returns")
}

fn small_store() -> Store {
    Store::builder().disk_limit(Some(4 << 20)).temporary().unwrap()
}

fn large_event() -> String {
    "x".repeat(100_000)
}

/// Leaves no room for a large event, until the channel `filler` is purged.
fn fill(store: &Store) {
    let mut tx = store.channel("filler").unwrap().begin();
    let refusal = std::iter::repeat_with(|| {
        tx.put("x".repeat(20_000)).unwrap();
        tx.try_commit()
    });
    assert_matches!({ refusal }.find_map(Result::err), Some(Error::Full));
}

#[test]
fn a_spillable_batch_can_be_sealed_at_the_store_limit() {
    let store = small_store();
    let builder = Channel::builder().spill_after(None).memory_events(1);
    let channel = builder.spillable(&store, "events").unwrap();
    (0..2).for_each(|_| channel.put(large_event()).unwrap());
    fill(&store);
    let mut batch = channel.take(2).unwrap();
    in_time(move || batch.seal("first")).unwrap();
    let batch = channel.take(1).unwrap();
    assert_eq!((batch.seal_name(), batch.len()), (Some("first"), 2));
}

#[test]
fn retrying_dead_letters_at_the_store_limit_puts_each_once() {
    let store = small_store();
    let channel = Channel::builder().spill_after(None).spillable(&store, "events").unwrap();
    channel.put(large_event()).unwrap();
    let mut batch = channel.take(1).unwrap();
    batch.reject(batch.first_id(), "bad").unwrap();
    batch.commit().unwrap();
    fill(&store);
    for _ in 0..3 {
        assert_matches!(channel.retry_dead(..), Err(Error::Full));
    }
    store.purge("filler").unwrap();
    channel.retry_dead(..).unwrap();
    let stats = channel.stats().unwrap();
    assert_eq!((stats.held.events, stats.dead_letters), (1, 0));
}

#[test]
fn dead_letters_that_fill_a_memory_channel_can_be_retried() {
    let channel = Channel::builder().memory_bytes(150_000).memory().unwrap();
    channel.put(large_event()).unwrap();
    let mut batch = channel.take(1).unwrap();
    batch.reject(batch.first_id(), "bad").unwrap();
    batch.commit().unwrap();
    let retrying = channel.clone();
    assert_eq!(in_time(move || retrying.retry_dead(..)).unwrap(), 1);
    assert_eq!(channel.take(1).unwrap().bytes(), 100_000);
}

#[test]
fn old_events_are_dropped_when_another_process_filled_the_channel() {
    let rig = crate::Rig::new(forebay::Kind::Durable, false);
    let first = rig.open(Channel::builder().max_events(1).drop_oldest(true));
    let (second, store) = (rig.store().channel("events").unwrap(), rig.store());
    let first = in_time(move || {
        for _ in 0..10 {
            // `second` has seen the channel empty, and has not yet heard of this put.
            first.put("old").unwrap();
            second.put("new").unwrap();
            assert_eq!(
                crate::common::texts(&store.channel("events").unwrap().take(5).unwrap()),
                ["new"]
            );
            store.purge("events").unwrap();
            [&first, &second].iter().for_each(|channel| drop(channel.stats().unwrap()));
        }
        first.stats().unwrap()
    });
    assert_eq!((first.put.events, first.dropped_events), (20, 10));
}

#[test]
fn impatient_commits_do_not_wait_behind_a_submit_that_has_no_room() {
    let store = small_store();
    let channel = store.channel("events").unwrap();
    fill(&store);
    let mut tx = channel.begin();
    tx.put(large_event()).unwrap();
    drop(tx.submit().unwrap());
    let mut tx = in_time(move || {
        assert_matches!(tx.try_commit(), Err(Error::Full));
        tx.put("second").unwrap();
        assert_matches!(tx.commit_timeout(std::time::Duration::ZERO), Err(Error::TimedOut));
        tx
    });
    store.purge("filler").unwrap();
    tx.commit().unwrap();
    assert_eq!(crate::common::drain(&channel), [large_event(), "second".to_owned()]);
}

#[test]
fn a_file_from_under_a_higher_limit_reuses_its_free_pages() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("q.db");
    let store = Store::open(&path).unwrap();
    // Too much stays for the file to be shrunk.
    let (kept, passing) = (store.channel("kept").unwrap(), store.channel("passing").unwrap());
    put_all(&kept, (0..80).map(|_| large_event()));
    put_all(&passing, (0..200).map(|_| large_event()));
    store.purge("passing").unwrap();

    let store = Store::builder().disk_limit(Some(16 << 20)).open(&path).unwrap();
    let mut tx = store.channel("kept").unwrap().begin();
    tx.put(large_event()).unwrap();
    tx.try_commit().unwrap();
    assert!(path.metadata().unwrap().len() > 16 << 20);
}

#[cfg(feature = "cli")]
#[test]
fn a_submit_that_fails_unheard_is_logged() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
    tracing::subscriber::with_default(subscriber, || {
        let store = small_store();
        fill(&store);
        let channel = store.channel("events").unwrap();
        let mut tx = channel.begin();
        tx.put(large_event()).unwrap();
        let receipt = tx.submit().unwrap();
        channel.close();
        assert_matches!(receipt.wait(), Err(Error::Closed));
    });
    let log = std::fs::read_to_string(log.path()).unwrap();
    assert!(log.contains("1 submitted events were not stored"), "{log}");
}
