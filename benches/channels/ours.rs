//! Forebay's entries.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use forebay::{Batch, Channel, Exchanger, Record, Store, Transaction};

use crate::work::{TAKE, Work, read_every_byte};

pub fn through(channel: &Channel, work: &Work, commit: fn(&mut Transaction)) -> Duration {
    let body = work.body();
    let produce = || {
        let mut tx = channel.begin();
        for _ in 0..work.commits {
            (0..work.batch).for_each(|_| tx.put(&body).unwrap());
            commit(&mut tx);
        }
        tx.commit().unwrap();
    };
    work.time(produce, || take(channel))
}

pub fn take(channel: &Channel) -> usize {
    let batch = channel.take(TAKE).unwrap();
    let events = read(&batch);
    batch.commit().map(|()| events).unwrap()
}

pub fn read(batch: &Batch) -> usize {
    batch.iter().inspect(|event| read_every_byte(event.body())).count()
}

pub fn store(folder: &Path) -> Store {
    Store::open(folder.join("queue.db")).unwrap()
}

pub fn commit(tx: &mut Transaction) {
    tx.commit().unwrap();
}

pub fn durable(work: &Work, folder: &Path) -> Duration {
    through(&store(folder).channel("bench").unwrap(), work, commit)
}

pub fn durable_synced_takes(work: &Work, folder: &Path) -> Duration {
    through(
        &Channel::builder().sync_takes(true).durable(&store(folder), "bench").unwrap(),
        work,
        commit,
    )
}

pub fn durable_receipts(work: &Work, folder: &Path) -> Duration {
    through(&store(folder).channel("bench").unwrap(), work, |tx| drop(tx.submit().unwrap()))
}

/// The same bound as crossbeam's.
pub const CAPACITY: usize = 10_000;

pub fn memory(work: &Work, _: &Path) -> Duration {
    through(&Channel::builder().max_events(CAPACITY as u64).memory().unwrap(), work, commit)
}

pub fn spillable(work: &Work, folder: &Path) -> Duration {
    through(
        &Channel::builder().max_events(CAPACITY as u64).spillable(&store(folder), "bench").unwrap(),
        work,
        commit,
    )
}

pub fn exchanger(work: &Work, _: &Path) -> Duration {
    let exchanger =
        Exchanger::new(Channel::builder().max_events(CAPACITY as u64).memory().unwrap());
    let produce = || {
        let (mut sender, mut record) = (exchanger.sender().unwrap(), Record::new());
        for n in 0..(work.commits * work.batch) as i64 {
            record.clear();
            record.push(n).unwrap().push("a customer").unwrap().push(n as f64).unwrap();
            record.push(n % 2 == 0).unwrap().push("some longer note about it").unwrap();
            sender.send(&record).unwrap();
        }
        sender.flush().unwrap();
    };
    let receiver = exchanger.receiver();
    work.time(produce, || {
        let batch = receiver.recv().unwrap().unwrap();
        batch.records().for_each(|record| {
            record.unwrap().iter().for_each(|column| _ = black_box(column.unwrap()))
        });
        let records = batch.len();
        batch.commit().unwrap();
        records
    })
}
