use std::sync::atomic::Ordering::SeqCst;

use forebay::{Channel, Event, Store};

use crate::binary::Sandbox;
use crate::common::{drain, eventually, numbers, put_all};
use crate::server::Postgres;
use crate::{open, proxy};

#[test]
fn events_arrive_once_and_in_order_through_kills_and_an_outage() {
    let (mut server, sandbox) = (Postgres::start(), Sandbox::new());
    let (url, faults) = proxy::start(&server);
    let (edge, target) = (
        Store::open(sandbox.path("edge.db")).unwrap().channel("events").unwrap(),
        open(&server.url()),
    );
    let (command, mut random) =
        (format!("forward edge.db {url} events --follow"), fastrand::Rng::with_seed(1));
    let arrived = || target.stats().unwrap().put.events;

    for round in 0..20 {
        if round == 10 {
            server.crash();
        }
        // With its reply lost and more to lose, the forwarder is killed not knowing that a batch arrived.
        faults.replies_to_lose.store(if round % 3 == 0 { u32::MAX } else { 0 }, SeqCst);
        let forwarder = sandbox.start(&command);
        (0..10).for_each(|tenth| {
            put_all(&edge, round * 1000 + tenth * 100..round * 1000 + tenth * 100 + 100)
        });
        if round == 10 {
            server.launch();
        }
        let enough = (arrived() + 1).min(round * 1000 + 1000);
        eventually("more arrive", || arrived() >= enough);
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..2000)));
        forwarder.kill();
    }
    sandbox.run(&format!("forward edge.db {} events", server.url())).exits(0, &["forwarded"]);
    assert!(drain(&target) == numbers(0..20_000));
    assert_eq!(edge.stats().unwrap().held.events, 0);
}

#[test]
fn a_file_can_be_the_target_with_its_limits_but_not_the_source_itself() {
    let sandbox = Sandbox::new();
    let target = Channel::builder()
        .max_events(2)
        .durable(&Store::open(sandbox.path("hub.db")).unwrap(), "logs")
        .unwrap();
    sandbox.pipe("put edge.db logs --header host=edge", "a\nb\nc\n").ok();
    sandbox.run("forward edge.db edge.db logs").exits(2, &["to itself"]);
    let forwarder = sandbox.start("forward edge.db hub.db logs");
    for body in ["a", "b", "c"] {
        let batch = target.take(1).unwrap();
        assert_eq!(
            batch.iter().next().unwrap().to_event(),
            Event::new(body).header("host", "edge")
        );
        batch.commit().unwrap();
    }
    forwarder.wait().exits(0, &["forwarded 3 events"]);
}
