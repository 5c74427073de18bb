use std::thread;

use forebay::{Channel, Error, Event, Kind};

use crate::common::{PATIENCE, drain, eventually, numbers, put_all, texts};
use crate::{Rig, assert_matches, for_every_kind};

for_every_kind!(
    a_rejected_event_keeps_its_facts_and_can_be_retried_or_purged,
    simultaneous_retries_put_each_dead_letter_once,
    only_failures_are_attempts,
    a_panic_singles_out_the_guilty_event,
);

fn dead(channel: &Channel) -> Vec<(String, u32, String)> {
    let facts = |letter: forebay::DeadLetter| {
        (String::from_utf8(letter.event.body).unwrap(), letter.attempts, letter.reason)
    };
    channel.dead_letters().map(|letter| facts(letter.unwrap())).collect()
}

fn a_rejected_event_keeps_its_facts_and_can_be_retried_or_purged(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(3));
    let bad = Event::new("b").header("k", "v");
    [Event::new("a"), bad.clone(), Event::new("c")]
        .iter()
        .for_each(|event| channel.put(event).unwrap());
    let mut batch = channel.take(3).unwrap();
    let (id, last_id) = (batch.first_id() + 1, batch.last_id());
    batch.reject(id, "no such customer").unwrap();
    batch.reject(last_id, "nor this").unwrap();
    batch.commit().unwrap();

    let channel = rig.reopen(channel);
    let stats = channel.stats().unwrap();
    assert_eq!((stats.held.events, stats.dead_letters), (0, 2));
    assert_eq!(
        dead(&channel),
        [("b".into(), 0, "no such customer".into()), ("c".into(), 0, "nor this".into())]
    );
    assert_eq!(channel.retry_dead(id..=id).unwrap(), 1);
    assert_eq!(channel.purge_dead(..).unwrap(), 1);

    let channel = rig.reopen(channel);
    let batch = channel.take(3).unwrap();
    assert!(batch.first_id() > last_id);
    assert_eq!(batch.iter().map(|event| event.to_event()).collect::<Vec<_>>(), [bad]);
    assert_eq!((dead(&channel), channel.stats().unwrap().dead_letters), (vec![], 0));
}

fn simultaneous_retries_put_each_dead_letter_once(rig: &Rig) {
    // With room for one retry only, a second that is not turned away waits and then doubles it.
    let channel = rig.open(Channel::builder().max_events(2));
    for _ in 0..20 {
        put_all(&channel, ["a", "b"]);
        let mut batch = channel.take(2).unwrap();
        for id in batch.first_id()..=batch.last_id() {
            batch.reject(id, "not yet").unwrap();
        }
        batch.commit().unwrap();

        let retry = || channel.retry_dead(..).unwrap();
        let retried: u64 = thread::scope(|scope| {
            let retries = [(); 4].map(|()| scope.spawn(retry));
            eventually("one has put them", || channel.stats().unwrap().dead_letters == 0);
            eventually("all have returned", || {
                drain(&channel);
                retries.iter().all(|retry| retry.is_finished())
            });
            retries.into_iter().map(|retry| retry.join().unwrap()).sum()
        });
        drain(&channel);
        assert_eq!(retried, 2);
    }
}

fn only_failures_are_attempts(rig: &Rig) {
    let mut channel = rig.open(Channel::builder().max_attempts(2));
    put_all(&channel, ["a", "b"]);
    for _ in 0..3 {
        channel.take(1).unwrap().rollback();
        channel.take(2).unwrap().commit_where(|_| false).unwrap();
        channel = rig.reopen(channel);
    }
    for attempts in 0..2 {
        let mut batch = channel.take(2).unwrap();
        assert_eq!((batch.len(), batch.attempts(batch.first_id())), (2, attempts));
        batch.fail(batch.first_id(), format!("failure {attempts}")).unwrap();
        batch.commit_where(|_| false).unwrap();
        channel = rig.reopen(channel);
    }
    assert_eq!(dead(&channel), [("a".into(), 2, "failure 1".into())]);
    assert_eq!(drain(&channel), ["b"]);
}

fn a_panic_singles_out_the_guilty_event(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_attempts(2));
    put_all(&channel, ["a", "poison", "c"]);
    let mut seen = Vec::new();
    while let Ok(batch) = channel.try_take(10) {
        seen.push(texts(&batch).join(" "));
        let work = move || {
            assert!(
                batch.iter().all(|event| event.body() != b"poison"),
                "this consumer chokes on poison"
            );
            batch.commit().unwrap();
        };
        let _ = thread::spawn(work).join();
    }
    assert_eq!(seen, ["a poison c", "a", "poison", "poison", "c"]);
    assert_eq!(
        dead(&channel).iter().map(|(body, attempts, _)| (&**body, *attempts)).collect::<Vec<_>>(),
        [("poison", 2)]
    );
}

#[test]
fn a_crash_makes_suspects_of_a_batch_and_charges_a_lone_event() {
    let rig = Rig::new(Kind::Durable, false);
    let mut channel = rig.open(Channel::builder().max_attempts(2));
    put_all(&channel, ["poison", "b"]);
    let mut path = rig.path();
    for (crash, expected) in
        [&["poison", "b"][..], &["poison"], &["poison"]].into_iter().enumerate()
    {
        let held = channel.take(10).unwrap();
        assert_eq!(texts(&held), expected);
        // A copy made while the lease is open is what a crash would leave.
        let copy = path.with_file_name(format!("{crash}.db"));
        forebay::Store::open(&path).unwrap().backup(&copy).unwrap();
        (channel, path) = (forebay::Store::open(&copy).unwrap().channel("events").unwrap(), copy);
    }
    assert_eq!(drain(&channel), ["b"]);
    assert_eq!(
        dead(&channel),
        [("poison".into(), 2, "the process died while it held this event".into())]
    );
}

#[test]
fn an_operator_can_unstick_a_head_and_retry_it_while_the_owner_runs() {
    for kind in [Kind::Durable, Kind::Spillable] {
        let rig = Rig::new(kind, false);
        let (owner, operator) = (rig.channel(), rig.store());
        put_all(&owner, 0..3);
        owner.sync().unwrap();
        let stuck = owner.take(2).unwrap();
        operator.move_to_dead("events", stuck.first_id(), "stuck").unwrap();
        assert_matches!(
            operator.move_to_dead("events", stuck.first_id(), "twice"),
            Err(Error::Invalid(_))
        );
        assert_matches!(stuck.commit(), Err(Error::LeaseLost { .. }));
        assert_eq!(drain(&owner), numbers(1..3));

        assert_eq!(operator.retry_dead("events", ..).unwrap(), 1);
        assert_eq!(texts(&owner.take_timeout(10, PATIENCE).unwrap()), ["0"]);
        eventually("the dead letter is gone", || operator.dead_letters("events").count() == 0);
        assert_eq!(drain(&owner), ["0"]);
    }
}
