//! Many threads on small channels, where a lost wake-up is a hang.

use std::thread;

use forebay::{Channel, Error};

use crate::common::{PATIENCE, texts};
use crate::{Rig, for_every_kind};

for_every_kind!(
    commits_are_delivered_exactly_once,
    one_consumer_sees_each_producers_order,
    every_hand_over_wakes_the_other_side
);

/// Commits or rolls back random transactions, and returns what it committed.
fn produce(channel: &Channel, producer: u64, transactions: u64) -> Vec<String> {
    let (mut random, mut committed, mut tx) =
        (fastrand::Rng::with_seed(producer), Vec::new(), channel.begin());
    for number in 0..transactions {
        let bodies: Vec<_> =
            (0..random.u8(1..=5)).map(|n| format!("{producer:02} {number:04} {n}")).collect();
        if random.u8(..5) == 0 {
            channel.begin().put("rolled back").unwrap();
            continue;
        }
        bodies.iter().for_each(|body| tx.put(body).unwrap());
        if random.bool() {
            tx.commit_timeout(PATIENCE).unwrap()
        } else {
            drop(tx.submit().unwrap())
        }
        committed.extend(bodies);
    }
    tx.commit().unwrap();
    committed
}

fn consume(channel: &Channel, seed: u64) -> Vec<String> {
    let (mut random, mut committed) = (fastrand::Rng::with_seed(seed), Vec::new());
    loop {
        let batch = match channel.take_timeout(random.usize(1..8), PATIENCE) {
            Err(Error::Finished) => return committed,
            taken => taken.unwrap(),
        };
        let (done, first_id) = (random.usize(0..=batch.len()), batch.first_id());
        committed.extend(texts(&batch).into_iter().take(done));
        let end = batch.iter().nth(done).map_or(u64::MAX, |event| event.id());
        if end > first_id {
            batch.commit_where(|event| event.id() < end).unwrap();
        }
    }
}

/// What the producers committed, and what the consumers did.
fn run(channel: &Channel, producers: u64, consumers: u64) -> (Vec<String>, Vec<String>) {
    thread::scope(|scope| {
        let consumers: Vec<_> =
            (0..consumers).map(|seed| scope.spawn(move || consume(channel, seed))).collect();
        let producers: Vec<_> =
            (0..producers).map(|id| scope.spawn(move || produce(channel, id, 60))).collect();
        let put = producers.into_iter().flat_map(|producer| producer.join().unwrap()).collect();
        channel.finish().unwrap();
        (put, consumers.into_iter().flat_map(|consumer| consumer.join().unwrap()).collect())
    })
}

fn commits_are_delivered_exactly_once(rig: &Rig) {
    let (put, mut taken) = run(&rig.open(Channel::builder().max_events(20)), 20, 20);
    taken.sort();
    assert_eq!(taken, put);
}

fn one_consumer_sees_each_producers_order(rig: &Rig) {
    let (put, mut taken) = run(&rig.open(Channel::builder().max_bytes(200)), 8, 1);
    taken.sort_by_key(|body| body[..2].to_owned());
    assert_eq!(taken, put);
}

fn every_hand_over_wakes_the_other_side(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(1));
    thread::scope(|scope| {
        scope.spawn(|| (0..500).for_each(|n| channel.put(n.to_string()).unwrap()));
        for n in 0..500 {
            let batch = channel.take_timeout(10, PATIENCE).unwrap();
            assert_eq!(texts(&batch), [n.to_string()]);
            batch.commit().unwrap();
        }
    });
}
