//! The work that every contestant does. The package in `benches/peers` shares this file.

use std::hint::black_box;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crossbeam_channel::unbounded;

/// What the consumer asks for; it gets whatever is there, up to this.
pub const TAKE: usize = 1000;

/// Producers commit `batch` events at a time, and one consumer reads every byte and acknowledges.
#[derive(Clone, Copy)]
pub struct Work {
    pub body_bytes: usize,
    pub batch: usize,
    pub producers: usize,
    /// Commits by each producer.
    pub commits: usize,
}

impl Work {
    pub fn events(&self) -> usize {
        self.producers * self.commits * self.batch
    }

    pub fn body(&self) -> Vec<u8> {
        let mut body = vec![0; self.body_bytes];
        fastrand::Rng::with_seed(1).fill(&mut body);
        body
    }

    /// Runs the producers beside the consumer, which returns how many events it has read.
    pub fn time(&self, produce: impl Fn() + Sync, mut consume: impl FnMut() -> usize) -> Duration {
        let start = Instant::now();
        std::thread::scope(|scope| {
            (0..self.producers).for_each(|_| drop(scope.spawn(&produce)));
            let mut consumed = 0;
            while consumed < self.events() {
                consumed += consume();
            }
        });
        start.elapsed()
    }
}

pub fn read_every_byte(body: &[u8]) {
    black_box(body.iter().fold(0, |sum: u8, byte| sum.wrapping_add(*byte)));
}

/// For queues that have no way to wait: `put` and `take` share them under a lock, and the consumer
/// is told of each commit.
pub fn polled<Q: Send>(
    work: &Work,
    queue: Q,
    put: impl Fn(&mut Q, &[u8]) + Sync,
    take: impl Fn(&mut Q) -> usize,
) -> Duration {
    let (queue, body, (committed, news)) = (Mutex::new(queue), work.body(), unbounded());
    let produce = || {
        for _ in 0..work.commits {
            put(&mut queue.lock().unwrap(), &body);
            committed.send(work.batch).unwrap();
        }
    };
    let mut waiting = 0;
    work.time(produce, || {
        while waiting <= 0 {
            waiting += news.recv().unwrap() as i64;
        }
        let taken = take(&mut queue.lock().unwrap());
        waiting -= taken as i64;
        taken
    })
}
