//! The channel contract, for every kind.

use std::thread;
use std::time::{Duration, Instant};

use forebay::{Channel, Error, Event, Take, Tally};

use crate::common::{PATIENCE, drain, numbers, put_all, texts};
use crate::{Rig, assert_matches, for_every_kind, until_a_consumer_waits, until_a_producer_waits};

for_every_kind!(
    events_come_back_in_order_with_their_headers,
    puts_are_invisible_until_commit_and_gone_after_rollback,
    interleaved_transactions_stay_whole,
    empty_commits_and_rollbacks_are_harmless,
    rollback_drop_and_panic_return_events_in_id_order,
    any_subset_can_be_committed,
    ids_are_never_used_twice,
    a_take_obeys_its_caps_but_yields_at_least_one_event,
    the_event_limit_is_exact_and_counts_leases,
    the_byte_limit_is_exact_and_counts_headers,
    what_can_never_fit_is_refused_at_once_and_handed_back,
    a_refused_commit_keeps_its_events,
    a_blocked_put_goes_on_after_a_take,
    a_lone_event_reaches_a_blocked_consumer,
    lingering_fills_a_batch_and_ends_for_a_waiting_producer,
    finish_ends_the_stream_after_the_last_commit,
    close_wakes_both_sides_and_discards_nothing,
    checkpoints_commit_with_their_events,
    a_sealed_batch_comes_back_first_and_whole,
    receipts_commit_in_order,
    rate_limits_hold_puts_back,
    counters_are_exact,
    drop_oldest_spares_leased_and_sealed_events,
    senseless_calls_are_errors,
);

fn events_come_back_in_order_with_their_headers(rig: &Rig) {
    let event = |n: usize| match n % 4 {
        0 => Event::new(""),
        1 => Event::new(n.to_string()).header("host", "web-1"),
        2 => Event::new(vec![n as u8; n]).header("n", n.to_string()).header("", "\"\0é"),
        _ => Event::new([0xff, 0]).header("empty", ""),
    };
    let channel = rig.channel();
    let mut tx = channel.begin();
    for n in 0..1000 {
        tx.put(event(n)).unwrap();
        if n % 300 == 0 {
            tx.commit().unwrap();
        }
    }
    tx.commit().unwrap();
    drop(tx);

    let channel = rig.reopen(channel);
    let batch = channel.take(2000).unwrap();
    assert_eq!(
        batch.iter().map(|event| event.to_event()).collect::<Vec<_>>(),
        (0..1000).map(event).collect::<Vec<_>>()
    );
    batch.commit().unwrap();
    assert_matches!(channel.try_take(1), Err(Error::Empty));
}

fn puts_are_invisible_until_commit_and_gone_after_rollback(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(2));
    let mut tx = channel.begin();
    tx.put("a").unwrap();
    tx.put(Event::new("b").header("k", "v")).unwrap();
    assert_matches!(channel.try_take(1), Err(Error::Empty));
    assert_eq!(tx.rollback(), [Event::new("a"), Event::new("b").header("k", "v")]);
    channel.begin().put("dropped").unwrap();

    // Neither used any room.
    put_all(&channel, ["c", "d"]);
    assert_eq!(drain(&rig.reopen(channel)), ["c", "d"]);
}

fn interleaved_transactions_stay_whole(rig: &Rig) {
    let channel = rig.channel();
    let (mut first, mut second) = (channel.begin(), channel.begin());
    for n in 0..3 {
        first.put(format!("a{n}")).unwrap();
        second.put(format!("b{n}")).unwrap();
    }
    second.commit().unwrap();
    first.commit().unwrap();
    assert_eq!(drain(&channel), ["b0", "b1", "b2", "a0", "a1", "a2"]);
}

fn empty_commits_and_rollbacks_are_harmless(rig: &Rig) {
    let channel = rig.channel();
    channel.begin().commit().unwrap();
    assert_eq!(channel.begin().rollback(), []);
    channel.put("a").unwrap();
    channel.take(1).unwrap().commit_where(|_| false).unwrap();
    assert_eq!(drain(&rig.reopen(channel)), ["a"]);
}

fn rollback_drop_and_panic_return_events_in_id_order(rig: &Rig) {
    let channel = rig.channel();
    put_all(&channel, 0..10);
    let [first, second, third] = [(); 3].map(|()| channel.take(3).unwrap());
    assert_eq!(texts(&second), ["3", "4", "5"]);
    first.rollback();
    assert!(thread::spawn(move || panic!("holding {second:?}")).join().is_err());
    drop(third);
    assert_eq!(drain(&channel), numbers(0..10));
}

fn any_subset_can_be_committed(rig: &Rig) {
    let channel = rig.channel();
    put_all(&channel, 0..10);
    let (head, mut tail) = (channel.take(5).unwrap(), channel.take(5).unwrap());
    tail.keep(tail.last_id()).unwrap();
    tail.commit().unwrap();
    head.commit_where(|event| event.body()[0] % 2 == 1).unwrap();

    let channel = rig.reopen(channel);
    assert_eq!(channel.stats().unwrap().held, Tally { events: 4, bytes: 4 });
    assert_eq!(drain(&channel), ["0", "2", "4", "9"]);
}

fn ids_are_never_used_twice(rig: &Rig) {
    let (mut channel, mut last_id) = (rig.channel(), 0);
    for _ in 0..3 {
        put_all(&channel, 0..3);
        let batch = channel.take(10).unwrap();
        assert!(batch.first_id() > last_id);
        last_id = batch.last_id();
        batch.commit().unwrap();
        channel = rig.reopen(channel);
    }
}

fn a_take_obeys_its_caps_but_yields_at_least_one_event(rig: &Rig) {
    let channel = rig.channel();
    put_all(&channel, ["aaa", "bbb"]);
    put_all(&channel, ["ccc", "dddddddddd", "e"]);
    assert_eq!(texts(&channel.take(2).unwrap()), ["aaa", "bbb"]);
    assert_eq!(texts(&channel.take(Take::events(9).max_bytes(8)).unwrap()), ["aaa", "bbb"]);
    let first = channel.take(Take::events(9).max_bytes(9)).unwrap();
    assert_eq!((first.len(), first.bytes()), (3, 9));
    assert_eq!(texts(&channel.take(Take::events(9).max_bytes(9)).unwrap()), ["dddddddddd"]);
}

fn the_event_limit_is_exact_and_counts_leases(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(5));
    put_all(&channel, 0..3);
    let mut tx = channel.begin();
    (3..6).for_each(|n| tx.put(n.to_string()).unwrap());
    assert_matches!(tx.try_commit(), Err(Error::Full));
    assert_matches!(tx.commit_timeout(Duration::from_millis(5)), Err(Error::TimedOut));

    let leased = channel.take(1).unwrap();
    assert_matches!(tx.try_commit(), Err(Error::Full));
    leased.rollback();
    assert_matches!(tx.try_commit(), Err(Error::Full));
    channel.take(1).unwrap().commit().unwrap();
    tx.try_commit().unwrap();
    assert_eq!(drain(&channel), numbers(1..6));
}

fn the_byte_limit_is_exact_and_counts_headers(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_bytes(20));
    channel.put(Event::new("12345").header("ab", "cde")).unwrap();
    channel.put("123456789").unwrap();
    let mut tx = channel.begin();
    tx.put("12").unwrap();
    assert_matches!(tx.try_commit(), Err(Error::Full));
    channel.put("1").unwrap();
    channel.put("").unwrap();
    assert_eq!(channel.stats().unwrap().held, Tally { events: 4, bytes: 20 });
}

fn what_can_never_fit_is_refused_at_once_and_handed_back(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(2).max_bytes(10));
    let mut tx = channel.begin();
    let refused = tx.put(Event::new("0123456789").header("k", "")).unwrap_err();
    assert_matches!(refused.error(), Error::TooLarge { size: 11, limit: 10, unit: "bytes" });
    assert_eq!(refused.into_event(), Event::new("0123456789").header("k", ""));

    tx.put("a").unwrap();
    tx.put("b").unwrap();
    assert_matches!(
        tx.put("c").unwrap_err().error(),
        Error::TooLarge { size: 3, limit: 2, unit: "events" }
    );
    tx.commit().unwrap();
    assert_eq!(drain(&channel), ["a", "b"]);
}

fn a_refused_commit_keeps_its_events(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(2));
    put_all(&channel, ["a", "b"]);
    let mut tx = channel.begin();
    tx.put("c").unwrap();
    tx.checkpoint("offset", "3");
    assert_matches!(tx.try_commit(), Err(Error::Full));
    assert_eq!(channel.checkpoint("offset").unwrap(), None);
    tx.put("d").unwrap();
    assert_eq!(drain(&channel), ["a", "b"]);
    tx.commit().unwrap();
    assert_eq!(drain(&channel), ["c", "d"]);
    assert_eq!(channel.checkpoint("offset").unwrap().unwrap(), b"3");
}

fn a_blocked_put_goes_on_after_a_take(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(2));
    put_all(&channel, ["a", "b"]);
    thread::scope(|scope| {
        scope.spawn(|| channel.put("c").unwrap());
        until_a_producer_waits(&channel);
        channel.take(1).unwrap().commit().unwrap();
    });
    assert_eq!(drain(&rig.reopen(channel)), ["b", "c"]);
}

fn a_lone_event_reaches_a_blocked_consumer(rig: &Rig) {
    let channel = rig.channel();
    assert_matches!(channel.take_timeout(1, Duration::from_millis(5)), Err(Error::TimedOut));
    thread::scope(|scope| {
        let consumer = scope.spawn(|| texts(&channel.take(1000).unwrap()));
        until_a_consumer_waits(&channel);
        channel.put("a").unwrap();
        assert_eq!(consumer.join().unwrap(), ["a"]);
    });
}

fn lingering_fills_a_batch_and_ends_for_a_waiting_producer(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(3));
    let for_ever = |events| Take::events(events).linger(Duration::MAX);
    channel.put("a").unwrap();
    assert_eq!(channel.take(Take::events(2).linger(Duration::from_millis(5))).unwrap().len(), 1);
    assert_eq!(channel.take_timeout(for_ever(2), Duration::from_millis(5)).unwrap().len(), 1);
    thread::scope(|scope| {
        let consumer = scope.spawn(|| texts(&channel.take(for_ever(2)).unwrap()));
        until_a_consumer_waits(&channel);
        channel.put("b").unwrap();
        assert_eq!(consumer.join().unwrap(), ["a", "b"]);

        // Ten can never be in a channel of three, so only the blocked producer ends this wait.
        let consumer = scope.spawn(|| channel.take(for_ever(10)).unwrap().commit().unwrap());
        until_a_consumer_waits(&channel);
        put_all(&channel, ["c", "d"]);
        consumer.join().unwrap();
    });
    assert_eq!(drain(&channel), ["c", "d"]);
}

fn finish_ends_the_stream_after_the_last_commit(rig: &Rig) {
    let channel = rig.channel();
    put_all(&channel, ["a", "b"]);
    channel.finish().unwrap();
    assert_matches!(channel.put("c").unwrap_err().error(), Error::Finished);

    let channel = rig.reopen(channel);
    let held = channel.take(10).unwrap();
    assert_matches!(channel.try_take(1), Err(Error::Empty));
    thread::scope(|scope| {
        let other = scope
            .spawn(|| channel.batches(1).map(|batch| batch.unwrap().commit().unwrap()).count());
        until_a_consumer_waits(&channel);
        held.commit_where(|event| event.body() == b"a").unwrap();
        assert_eq!(other.join().unwrap(), 1);
    });
    assert_matches!(rig.reopen(channel).take(1), Err(Error::Finished));
}

fn close_wakes_both_sides_and_discards_nothing(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(2));
    put_all(&channel, ["a", "b"]);
    let (first, second) = (channel.take(1).unwrap(), channel.take(1).unwrap());
    thread::scope(|scope| {
        let producer = scope.spawn(|| channel.put("c").unwrap_err());
        let consumer = scope.spawn(|| channel.take(1).unwrap_err());
        until_a_producer_waits(&channel);
        until_a_consumer_waits(&channel);
        channel.close();
        assert_matches!(consumer.join().unwrap(), Error::Closed);
        let refused = producer.join().unwrap();
        assert_matches!(refused.error(), Error::Closed);
        assert_eq!(refused.into_event(), Event::new("c"));
    });
    first.commit().unwrap();
    drop(second);
    let stats = rig.reopen(channel).stats().unwrap();
    assert_eq!((stats.held.events, stats.finished), (1, false));
}

fn checkpoints_commit_with_their_events(rig: &Rig) {
    let channel = rig.channel();
    for offset in ["1", "2", "3"] {
        let mut tx = channel.begin();
        tx.put(offset).unwrap();
        tx.checkpoint("source", offset);
        tx.commit().unwrap();
    }
    let mut batch = channel.take(1).unwrap();
    batch.checkpoint("sink", "kept");
    batch.commit().unwrap();
    channel.take(1).unwrap().checkpoint("sink", "rolled back");
    channel.begin().checkpoint("source", "rolled back");

    let channel = rig.reopen(channel);
    assert_eq!(channel.checkpoint("source").unwrap().unwrap(), b"3");
    assert_eq!(channel.checkpoint("sink").unwrap().unwrap(), b"kept");
    assert_eq!(channel.checkpoint("other").unwrap(), None);
}

fn a_sealed_batch_comes_back_first_and_whole(rig: &Rig) {
    let channel = rig.channel();
    put_all(&channel, 0..6);
    let (earlier, mut sealed) = (channel.take(2).unwrap(), channel.take(3).unwrap());
    sealed.seal("load-7").unwrap();
    assert_matches!(sealed.keep(sealed.first_id()), Err(Error::Invalid(_)));
    assert_matches!(sealed.seal("again"), Err(Error::Invalid(_)));
    drop((earlier, sealed));

    let channel = rig.reopen(channel);
    for _ in 0..2 {
        let again = channel.take(Take::events(1).max_bytes(1)).unwrap();
        assert_eq!((again.seal_name(), texts(&again)), (Some("load-7"), numbers(2..5)));
    }
    channel.take(1).unwrap().commit().unwrap();
    let mut rest = channel.take(10).unwrap();
    assert_eq!((rest.seal_name(), texts(&rest)), (None, vec!["0".into(), "1".into(), "5".into()]));
    rest.seal("load-8").unwrap();
    rest.unseal().unwrap();
    drop(rest);
    assert_eq!(rig.reopen(channel).take(1).unwrap().len(), 1);
}

fn receipts_commit_in_order(rig: &Rig) {
    let channel = rig.channel();
    let mut tx = channel.begin();
    let submit = |n: u64| {
        tx.put(n.to_string()).unwrap();
        tx.submit().unwrap()
    };
    let receipts: Vec<_> = (0..500).map(submit).collect();
    // Nobody waits for these, and they are committed all the same.
    let batch = channel.take_timeout(Take::events(500).linger(PATIENCE), PATIENCE).unwrap();
    assert_eq!(texts(&batch), numbers(0..500));
    receipts.iter().for_each(|receipt| receipt.wait().unwrap());
    batch.submit().unwrap().wait().unwrap();
    assert_eq!(channel.stats().unwrap().held.events, 0);
}

fn rate_limits_hold_puts_back(rig: &Rig) {
    let channel = rig.open(Channel::builder().events_per_second(1000).bytes_per_second(1000));
    let start = Instant::now();
    put_all(&channel, [""; 30]);
    channel.put([0; 30]).unwrap();
    channel.put(vec![0; 1_000_000]).unwrap();
    assert!(start.elapsed() >= Duration::from_millis(50));
    let mut tx = channel.begin();
    tx.put("").unwrap();
    assert_matches!(tx.try_commit(), Err(Error::Full));
}

fn counters_are_exact(rig: &Rig) {
    let channel = rig.channel();
    for _ in 0..5 {
        put_all(&channel, ["ab", "cd"]);
    }
    channel.take(3).unwrap().commit().unwrap();
    let leased = channel.take(2).unwrap();
    let stats = channel.stats().unwrap();
    let events = |events| Tally { events, bytes: 2 * events };
    assert_eq!([stats.put, stats.removed, stats.held, stats.leased], [10, 3, 7, 2].map(events));
    assert_eq!(stats.in_memory + stats.on_disk, stats.held);
    assert!(stats.oldest_age.is_some());

    leased.commit().unwrap();
    let channel = rig.reopen(channel);
    assert_eq!(drain(&channel).len(), 5);
    let stats = channel.stats().unwrap();
    assert_eq!([stats.put, stats.removed, stats.held, stats.leased], [10, 10, 0, 0].map(events));
    assert_eq!(stats.oldest_age, None);
}

fn drop_oldest_spares_leased_and_sealed_events(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(5).drop_oldest(true));
    put_all(&channel, 0..5);
    let (leased, mut sealed) = (channel.take(1).unwrap(), channel.take(1).unwrap());
    sealed.seal("kept").unwrap();
    drop(sealed);
    put_all(&channel, 5..7);
    channel.put("7").unwrap();
    assert_eq!(channel.stats().unwrap().dropped_events, 3);
    drop(leased);
    assert_eq!(drain(&rig.reopen(channel)), ["1", "0", "5", "6", "7"]);
}

fn senseless_calls_are_errors(rig: &Rig) {
    assert_matches!(Channel::builder().max_events(0).memory(), Err(Error::Invalid(why)) if why.contains("max_events"));
    let channel = rig.channel();
    channel.put("a").unwrap();
    assert_matches!(channel.take(0), Err(Error::Invalid(_)));
    assert_matches!(channel.take(1).unwrap().keep(999), Err(Error::Invalid(_)));

    let (elsewhere, mut tx) = (Channel::builder().memory().unwrap(), channel.begin());
    tx.put_to(&elsewhere, "b").unwrap();
    assert_matches!(tx.commit(), Err(Error::Invalid(_)));
    assert_eq!(tx.rollback(), [Event::new("b")]);
}

#[test]
fn memory_is_bounded_even_for_empty_events() {
    let channel = Channel::builder().memory_bytes(10_000).memory().unwrap();
    let mut tx = channel.begin();
    let accepted =
        (0..10_000).take_while(|_| tx.put("").is_ok() && tx.try_commit().is_ok()).count();
    assert!((1..100).contains(&accepted), "{accepted}");
    assert_matches!(
        channel.put(vec![0; 10_001]).unwrap_err().error(),
        Error::TooLarge { limit: 10_000, .. }
    );
}
