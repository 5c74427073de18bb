//! Lost replies, cut-off consumers and outages.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use forebay::{Channel, Error, Event, Store};

use crate::common::{PATIENCE, drain, eventually, numbers, put_all, texts};
use crate::server::Postgres;
use crate::{assert_matches, open, proxy};

#[test]
fn a_lost_reply_is_resolved_and_nothing_is_doubled() {
    let server = Postgres::start();
    let (url, faults) = proxy::start(&server);
    let channel = open(&url);
    let losing_replies = |step: &mut dyn FnMut()| {
        faults.replies_to_lose.store(2, SeqCst);
        step();
        assert_eq!(faults.replies_to_lose.load(SeqCst), 0);
    };
    let (mut tx, mut batch) = (channel.begin(), None);
    (0..4).for_each(|n| tx.put(n.to_string()).unwrap());
    losing_replies(&mut || tx.try_commit().unwrap());
    losing_replies(&mut || batch = Some(channel.take(2).unwrap()));
    assert_eq!(texts(batch.as_ref().unwrap()), numbers(0..2));
    losing_replies(&mut || batch.take().unwrap().commit().unwrap());
    assert_eq!(drain(&channel), numbers(2..4));
}

#[test]
fn a_cut_off_consumer_loses_its_leases_and_a_live_one_keeps_them() {
    let server = Postgres::start();
    let (url, faults) = proxy::start(&server);
    let other = Channel::builder()
        .max_attempts(1)
        .durable(&Store::open(server.url()).unwrap(), "events")
        .unwrap();
    let cut_off = open(&format!("{url}?lease_seconds=2"));
    put_all(&other, 0..7);
    let (pair, mut sealed, lone) =
        (cut_off.take(2).unwrap(), cut_off.take(3).unwrap(), cut_off.take(1).unwrap());
    sealed.seal("load-7").unwrap();
    assert_eq!(drain(&other), ["6"]);
    assert_matches!(other.take_timeout(10, Duration::from_secs(3)), Err(Error::TimedOut));

    faults.is_cut.store(true, SeqCst);
    eventually("they expire", || {
        server.sql("SELECT count(*) FROM forebay.leases WHERE expires_at > now()") == "0"
    });
    let again = other.take_timeout(1, PATIENCE).unwrap();
    assert_eq!((again.seal_name(), texts(&again)), (Some("load-7"), numbers(2..5)));
    // Suspects come singly, and the event that was held alone has used its one attempt.
    assert_eq!(other.take(10).unwrap().len(), 1);
    assert_eq!(drain(&other), ["0", "1"]);
    assert_eq!(
        other.dead_letters().map(|letter| letter.unwrap().event).collect::<Vec<_>>(),
        [Event::new("5")]
    );

    faults.is_cut.store(false, SeqCst);
    [pair, sealed, lone]
        .into_iter()
        .for_each(|late| assert_matches!(late.commit(), Err(Error::LeaseLost { .. })));
    again.commit().unwrap();
    assert_eq!(other.stats().unwrap().held.events, 0);
}

#[test]
fn calls_that_wait_ride_out_an_outage_and_the_others_say_so() {
    let mut server = Postgres::start();
    let (channel, elsewhere) = (open(&server.url()), open(&server.url()));
    let consumer = std::thread::spawn(move || texts(&elsewhere.take(1).unwrap()));
    server.crash();
    eventually("the loss is noticed", || {
        matches!(channel.try_take(1), Err(Error::Unreachable { .. }))
    });
    let mut tx = channel.begin();
    tx.put("a").unwrap();
    assert_matches!(tx.try_commit(), Err(Error::Unreachable { .. }));
    let receipt = tx.submit().unwrap();
    server.launch();
    receipt.wait().unwrap();
    assert_eq!(consumer.join().unwrap(), ["a"]);
}

#[test]
fn damage_is_set_aside_and_an_operator_can_void_leases() {
    let server = Postgres::start();
    let (channel, store) = (open(&server.url()), Store::open(server.url()).unwrap());
    [0..2, 2..4, 4..9].into_iter().for_each(|bodies| put_all(&channel, bodies));
    server.sql(
        "SET forebay.is_writer = on; UPDATE forebay.segments SET bodies = '2x' WHERE first_id = 3",
    );
    let batch = channel.take(4).unwrap();
    assert_eq!(texts(&batch), ["0", "1", "4", "5"]);
    assert_eq!(
        server.sql("SELECT first_id, last_id, encode(bodies, 'escape') FROM forebay.damaged"),
        "3|4|2x"
    );

    store.move_to_dead("events", 2, "stuck").unwrap();
    assert_matches!(batch.commit(), Err(Error::LeaseLost { .. }));
    channel.take(2).unwrap().seal("load").unwrap();
    assert_matches!(store.move_to_dead("events", 1, "sealed"), Err(Error::Invalid(_)));
    assert_eq!(store.purge("events").unwrap().bytes, 4);
    assert_eq!(drain(&channel), ["0", "4"]);
    let stats = channel.stats().unwrap();
    assert_eq!((stats.held.bytes, stats.damaged_events, stats.dead_letters), (0, 2, 1));
    assert_eq!(server.sql("SELECT count(*) FROM forebay.segments"), "0");
}

#[test]
fn a_store_can_be_opened_and_dropped_inside_an_async_runtime() {
    let server = Postgres::start();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let channel = open(&server.url());
        channel.put("a").unwrap();
        assert_eq!(texts(&channel.take_async(1).await.unwrap()), ["a"]);
    });
    assert_eq!(drain(&open(&server.url())), ["a"]);
}
