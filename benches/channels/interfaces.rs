//! The same work through the other ways of using a durable channel.

use std::path::Path;
use std::time::{Duration, Instant};

use forebay::flush::{BadEvent, FlushManager, Load, Policy, Sink, SinkError};
use forebay::{Channel, Event, EventRef};

use crate::ours::{commit, read, store, take, through};
use crate::work::{TAKE, Work, read_every_byte};

fn channel(folder: &Path) -> Channel {
    store(folder).channel("bench").unwrap()
}

pub fn typed(work: &Work, folder: &Path) -> Duration {
    let (sender, receiver) = channel(folder).typed::<(u64, String)>();
    let values = vec![(7, "x".repeat(work.body_bytes - 2)); work.batch];
    let produce = || (0..work.commits).for_each(|_| sender.send_all(&values).unwrap());
    work.time(produce, || {
        let values = receiver.recv_many(TAKE).unwrap();
        values.iter().for_each(|(_, text)| read_every_byte(text.as_bytes()));
        values.ack().unwrap().len()
    })
}

/// Both sides are tasks of one thread.
pub fn asynchronous(work: &Work, folder: &Path) -> Duration {
    let (channel, body) = (channel(folder), work.body());
    let produce = async {
        let mut tx = channel.begin();
        for _ in 0..work.commits {
            (0..work.batch).for_each(|_| tx.put(&body).unwrap());
            tx.commit_async().await.unwrap();
        }
    };
    let consume = async {
        let mut consumed = 0;
        while consumed < work.events() {
            let batch = channel.take_async(TAKE).await.unwrap();
            consumed += read(&batch);
            batch.commit_async().await.unwrap();
        }
    };
    let (runtime, start) = (tokio::runtime::Builder::new_current_thread().build(), Instant::now());
    runtime.unwrap().block_on(async { tokio::join!(produce, consume) });
    start.elapsed()
}

/// One header that every event shares, and one that is different in each.
pub fn with_headers(work: &Work, folder: &Path) -> Duration {
    let (channel, body) = (channel(folder), work.body());
    let produce = || {
        let mut tx = channel.begin();
        for _ in 0..work.commits {
            for n in 0..work.batch {
                let event = Event::new(body.clone()).header("host", "web-1");
                tx.put(event.header("trace", n.to_string())).unwrap();
            }
            tx.commit().unwrap();
        }
    };
    work.time(produce, || take(&channel))
}

pub fn with_attempts(work: &Work, folder: &Path) -> Duration {
    let channel = Channel::builder().max_attempts(3).durable(&store(folder), "bench").unwrap();
    through(&channel, work, commit)
}

struct Reading;

impl Sink for Reading {
    fn encode(&self, event: EventRef<'_>, body: &mut Vec<u8>) -> Result<(), BadEvent> {
        body.extend_from_slice(event.body());
        Ok(())
    }

    fn send(&self, load: &mut Load<'_>) -> Result<(), SinkError> {
        read_every_byte(load.body());
        Ok(())
    }
}

pub fn flushed(work: &Work, folder: &Path) -> Duration {
    let (channel, body, start) = (channel(folder), work.body(), Instant::now());
    let policy = Policy::default().max_events(TAKE);
    let (manager, mut tx) =
        (FlushManager::start(channel.clone(), Reading, policy).unwrap(), channel.begin());
    for _ in 0..work.commits {
        (0..work.batch).for_each(|_| tx.put(&body).unwrap());
        manager.commit(&mut tx).unwrap();
    }
    assert_eq!(manager.close().unwrap().events, work.events() as u64);
    start.elapsed()
}

/// Each commit goes to the next channel of one store, and the consumer follows.
pub fn many_channels(work: &Work, folder: &Path) -> Duration {
    let (store, body) = (store(folder), work.body());
    let channels: Vec<_> = (0..1000).map(|n| store.channel(&n.to_string()).unwrap()).collect();
    // A consumer's first take claims the channel.
    channels.iter().for_each(|channel| drop(channel.try_take(1)));
    let produce = || {
        for channel in channels.iter().cycle().take(work.commits) {
            let mut tx = channel.begin();
            (0..work.batch).for_each(|_| tx.put(&body).unwrap());
            tx.commit().unwrap();
        }
    };
    let mut turns = channels.iter().cycle();
    work.time(produce, || {
        let batch = turns.next().unwrap().take(work.batch).unwrap();
        let events = read(&batch);
        batch.commit().map(|()| events).unwrap()
    })
}
