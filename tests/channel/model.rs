//! Random operations, reopening among them, against a model of a few lines.

use std::collections::BTreeMap;

use forebay::{Batch, Channel, Error, Event, Kind, Take};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::{Rig, assert_matches, for_every_kind};

for_every_kind!(behaves_like_the_model);

const MAX_EVENTS: usize = 24;

#[derive(Debug, Clone)]
enum Operation {
    /// The body sizes of one transaction.
    Put(Vec<usize>),
    Take(usize),
    /// Of an open batch, the events whose bit is set.
    Commit(usize, u8),
    Rollback(usize),
    Seal(usize),
    Reject(usize),
    Sync,
    Reopen,
}

fn operation() -> impl Strategy<Value = Operation> {
    let size = prop_oneof![8 => 0..40usize, 1 => 16_380..16_390usize, 1 => Just(70_000)];
    prop_oneof![
        5 => prop::collection::vec(size, 1..6).prop_map(Operation::Put),
        5 => (1..8usize).prop_map(Operation::Take),
        4 => (0..4usize, prop_oneof![Just(255), any::<u8>()]).prop_map(|(batch, mask)| Operation::Commit(batch, mask)),
        1 => (0..4usize).prop_map(Operation::Rollback),
        1 => (0..4usize).prop_map(Operation::Seal),
        1 => (0..4usize).prop_map(Operation::Reject),
        1 => Just(Operation::Sync),
        1 => Just(Operation::Reopen),
    ]
}

#[derive(Default)]
struct Model {
    /// Held events by id. A clean close leaves no gap in ids, so the model can predict them.
    events: BTreeMap<u64, Event>,
    put: u64,
    seals: BTreeMap<u64, Vec<u64>>,
    dead: BTreeMap<u64, Event>,
}

fn ids(batch: &Batch) -> Vec<u64> {
    batch.iter().map(|event| event.id()).collect()
}

fn behaves_like_the_model(rig: &Rig) {
    let config = Config {
        cases: if rig.server.is_some() { 16 } else { 48 },
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome =
        TestRunner::new(config).run(&prop::collection::vec(operation(), 1..80), |operations| {
            check(&rig.fresh(), operations);
            Ok(())
        });
    outcome.unwrap();
}

fn check(rig: &Rig, operations: Vec<Operation>) {
    let mut channel = rig.open(Channel::builder().max_events(MAX_EVENTS as u64));
    let (mut model, mut open) = (Model::default(), Vec::<Batch>::new());
    for operation in operations {
        match operation {
            Operation::Put(sizes) => put(&channel, &mut model, &sizes),
            Operation::Take(max) => open.extend(take(&channel, &model, &open, max)),
            Operation::Commit(at, mask) if at < open.len() => {
                let batch = open.remove(at);
                let mask = if model.seals.remove(&batch.first_id()).is_some() { 255 } else { mask };
                let is_done = |id: u64| mask >> (id % 8) & 1 == 1;
                model.events.retain(|id, _| batch.get(*id).is_none() || !is_done(*id));
                batch.commit_where(|event| is_done(event.id())).unwrap();
            }
            Operation::Rollback(at) if at < open.len() => open.remove(at).rollback(),
            Operation::Seal(at)
                if open.get(at).is_some_and(|batch| batch.seal_name().is_none()) =>
            {
                let first_id = open[at].first_id();
                open[at].seal(first_id.to_string()).unwrap();
                model.seals.insert(first_id, ids(&open[at]));
            }
            Operation::Reject(at)
                if open.get(at).is_some_and(|batch| batch.seal_name().is_none()) =>
            {
                let mut batch = open.remove(at);
                let id = batch.last_id();
                batch.reject(id, "bad").unwrap();
                batch.commit_where(|_| false).unwrap();
                model.dead.extend(model.events.remove_entry(&id));
            }
            Operation::Sync => channel.sync().unwrap(),
            Operation::Reopen => {
                open.clear();
                channel = rig.reopen(channel);
            }
            _ => {}
        }
        let stats = channel.stats().unwrap();
        assert_eq!(stats.held.events, model.events.len() as u64);
        assert_eq!(stats.held.bytes, model.events.values().map(Event::size).sum::<u64>());
        assert_eq!(stats.leased.events, open.iter().map(|batch| batch.len() as u64).sum::<u64>());
        assert_eq!(stats.put.events, model.put);
    }

    assert_eq!(
        channel.checkpoint("put").unwrap(),
        (model.put > 0).then(|| model.put.to_string().into_bytes())
    );
    let dead = channel
        .dead_letters()
        .map(|letter| letter.map(|letter| (letter.id, letter.event)).unwrap());
    assert_eq!(dead.collect::<BTreeMap<_, _>>(), model.dead);
    drop((open, channel));
    if rig.kind != Kind::Memory {
        let store = rig.store();
        let mut stored = BTreeMap::new();
        store
            .peek("events", |event| {
                Ok::<_, Error>(stored.insert(event.id(), event.to_event()).is_none())
            })
            .unwrap();
        assert_eq!(stored, model.events);
        assert!(!rig.has_a_file() || store.verify().unwrap().problems.is_empty());
    }
}

fn put(channel: &Channel, model: &mut Model, sizes: &[usize]) {
    let event = |(id, size): (u64, &usize)| match Event::new(vec![id as u8; *size]) {
        event if size % 3 == 0 => event.header("size", size.to_string()),
        event => event,
    };
    let events: Vec<Event> = (model.put + 1..).zip(sizes).map(event).collect();
    let mut tx = channel.begin();
    events.iter().for_each(|event| tx.put(event).unwrap());
    tx.checkpoint("put", (model.put + sizes.len() as u64).to_string());
    if model.events.len() + events.len() > MAX_EVENTS {
        assert_matches!(tx.try_commit(), Err(Error::Full));
        return assert_eq!(tx.rollback(), events);
    }
    tx.try_commit().unwrap();
    model.events.extend((model.put + 1..).zip(events));
    model.put += sizes.len() as u64;
}

fn take(channel: &Channel, model: &Model, open: &[Batch], max: usize) -> Option<Batch> {
    let is_free = |id: &u64| open.iter().all(|batch| batch.get(*id).is_none());
    let seal = model.seals.iter().find(|(first_id, _)| is_free(first_id));
    let free = || model.events.keys().copied().filter(is_free).take(max).collect();
    let expected: Vec<u64> = seal.map_or_else(free, |(_, ids)| ids.clone());
    let taken = channel.try_take(Take::events(max));
    if expected.is_empty() {
        assert_matches!(taken, Err(Error::Empty));
        return None;
    }
    let batch = taken.unwrap();
    assert_eq!(ids(&batch), expected);
    assert_eq!(batch.seal_name(), seal.map(|(first_id, _)| first_id.to_string()).as_deref());
    assert!(batch.iter().all(|event| event.to_event() == model.events[&event.id()]));
    Some(batch)
}
