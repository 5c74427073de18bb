//! When batches close, and how many are held.

use std::time::Duration;

use forebay::{Channel, Store};

use crate::common::{eventually, numbers, put_all};
use crate::target::{Target, gate, policy};

fn memory() -> Channel {
    Channel::builder().memory().unwrap()
}

#[test]
fn every_kind_of_channel_is_sent_in_order_in_batches_of_so_many_rows() {
    let store = Store::builder().temporary().unwrap();
    let spillable = Channel::builder().memory_events(4).spillable(&store, "spill").unwrap();
    for channel in [memory(), spillable, store.channel("durable").unwrap()] {
        (0..25).for_each(|number| put_all(&channel, [number]));
        let target = Target::new([]);
        let report = target.start(&channel, policy().max_events(10)).close().unwrap();
        assert_eq!((target.rows(), target.sizes()), (numbers(0..25), vec![10, 10, 5]));
        assert_eq!((report.batches, report.events, report.bytes), (3, 25, 65));
        assert_eq!(channel.stats().unwrap().held.events, 0);
    }
}

#[test]
fn events_and_their_encoding_stay_within_the_byte_limit_and_a_larger_event_goes_alone() {
    let (channel, target) = (memory(), Target::new([]));
    let mut random = fastrand::Rng::with_seed(1);
    let mut rows: Vec<String> = (0..500).map(|_| "x".repeat(random.usize(1..40))).collect();
    rows[250] = "y".repeat(5000);
    put_all(&channel, &rows);
    target.start(&channel, policy().max_bytes(1000)).close().unwrap();

    assert_eq!(target.rows(), rows);
    for batch in &target.state().committed {
        let size: usize = batch.iter().map(|row| 2 * row.len() + 1).sum();
        assert!(size <= 1000 || batch.len() == 1, "{size} bytes");
    }
    assert!(target.sizes().len() < 28, "batches are nearly full: {:?}", target.sizes());
}

#[test]
fn a_lone_event_is_sent_when_it_is_old_enough() {
    let target = Target::new([]);
    let manager = target.start(&memory(), policy().max_age(Duration::from_millis(20)));
    for sent in 1..=3 {
        manager.put("lone").unwrap();
        eventually("it is sent", || target.rows().len() == sent);
    }
    assert_eq!(target.sizes(), [1, 1, 1]);
}

#[test]
fn a_channel_smaller_than_a_batch_does_not_deadlock() {
    let store = Store::builder().temporary().unwrap();
    let small = || Channel::builder().max_events(7);
    for channel in [small().memory().unwrap(), small().durable(&store, "small").unwrap()] {
        let target = Target::new([]);
        let manager = target.start(&channel, policy());
        numbers(0..100).iter().for_each(|row| manager.put(row.as_str()).unwrap());
        manager.close().unwrap();
        assert_eq!(target.rows(), numbers(0..100));
    }
}

#[test]
fn the_queue_length_is_how_many_batches_are_prepared_behind_the_one_in_flight() {
    for length in [0, 1, 3] {
        let (channel, (open, wait)) = (memory(), gate());
        let target = Target::new([wait]);
        put_all(&channel, 0..100);
        let manager = target.start(&channel, policy().max_events(10).queue_length(length));
        let held = 10 * (length + 1);
        eventually("they are prepared", || {
            target.state().encoded >= held && target.attempts().len() == 1
        });
        assert_eq!(
            (target.state().encoded, channel.stats().unwrap().leased.events),
            (held, held as u64)
        );
        drop(open);
        manager.close().unwrap();
        assert_eq!(target.rows(), numbers(0..100));
    }
}

#[test]
fn a_flush_waits_for_its_own_events_while_other_threads_put_and_flush() {
    let store = Store::builder().temporary().unwrap();
    let target = Target::new([]);
    let manager = target.start(&store.channel("events").unwrap(), policy());
    assert_eq!(manager.flush().unwrap().batches, 0);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (manager, target) = (&manager, &target);
            scope.spawn(move || {
                for row in (0..25).map(|number| format!("{thread}.{number}")) {
                    manager.put(row.as_str()).unwrap();
                    manager.flush().unwrap();
                    assert!(target.rows().contains(&row));
                }
            });
        }
    });
    assert_eq!(manager.close().unwrap().events, 100);
}

#[test]
fn the_end_of_the_stream_closes_the_last_batch() {
    let (channel, target) = (memory(), Target::new([]));
    let manager = target.start(&channel, policy());
    put_all(&channel, 0..5);
    channel.finish().unwrap();
    eventually("it is sent", || target.sizes() == [5]);
    assert_eq!(manager.close().unwrap().events, 5);
}
