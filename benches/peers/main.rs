//! The durable channel beside other durable queues, and the in-memory kinds beside crossbeam.
//!
//! `cargo bench --bench peers [-- WORDS]` runs the rows whose names hold all of `WORDS`. Each figure
//! is the median of several rounds, with the contestants interleaved. Files go under `TMPDIR`.
#![allow(clippy::unwrap_used, missing_docs)]

mod contestants;
mod others;

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use contestants::*;
use others::*;

const ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_millis(600);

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

type Contestant = (&'static str, fn(&Work, &Path) -> Duration);

const DURABLE: &[Contestant] = &[
    ("forebay", durable),
    ("okaywal", okaywal),
    ("queue-file", queue_file),
    ("SQLite rows", sqlite_rows),
    ("forebay, synced takes", durable_synced_takes),
];
const RECEIPTS: &[Contestant] = &[("forebay", durable_receipts), ("okaywal", okaywal)];
const MEMORY: &[Contestant] = &[
    ("forebay", memory),
    ("spillable", spillable),
    ("crossbeam", crossbeam),
    ("crossbeam, batches", crossbeam_batches),
];
const RECORDS: &[Contestant] = &[("forebay", exchanger), ("crossbeam, batches", crossbeam_rows)];

/// The name, body size, batch size, producers and contestants.
const ROWS: &[(&str, usize, usize, usize, &[Contestant])] = &[
    ("durable 100B x1", 100, 1, 1, DURABLE),
    ("durable 100B x100", 100, 100, 1, DURABLE),
    ("durable 100B x1000", 100, 1000, 1, DURABLE),
    ("durable 1KiB x100", 1 << 10, 100, 1, DURABLE),
    ("durable 64KiB x100", 64 << 10, 100, 1, DURABLE),
    ("durable 100B x1 8-producers", 100, 1, 8, DURABLE),
    ("receipts 100B x1", 100, 1, 1, RECEIPTS),
    ("receipts 100B x100", 100, 100, 1, RECEIPTS),
    ("memory 100B x1", 100, 1, 1, MEMORY),
    ("memory 100B x100", 100, 100, 1, MEMORY),
    ("records 5-columns x1000", 0, 1000, 1, RECORDS),
];

fn events_per_second(run: fn(&Work, &Path) -> Duration, work: &Work) -> f64 {
    work.events() as f64 / run(work, tempfile::tempdir().unwrap().path()).as_secs_f64()
}

/// Enough commits to last a round.
fn calibrated(run: fn(&Work, &Path) -> Duration, mut work: Work) -> Work {
    loop {
        let seconds = work.events() as f64 / events_per_second(run, &work);
        if seconds > ROUND_TIME.as_secs_f64() / 8.0 {
            return Work {
                commits: (work.commits as f64 * ROUND_TIME.as_secs_f64() / seconds).ceil() as usize,
                ..work
            };
        }
        work.commits *= 4;
    }
}

fn main() {
    let words: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    println!("Thousands of events per second, and forebay's rate over each.");
    for &(name, body_bytes, batch, producers, contestants) in ROWS {
        if !words.iter().all(|word| name.split(' ').any(|part| part == word)) {
            continue;
        }
        let work = Work { body_bytes, batch, producers, commits: 2 };
        let mut rates: Vec<_> =
            contestants.iter().map(|(_, run)| (calibrated(*run, work), Vec::new())).collect();
        for _ in 0..ROUNDS {
            for ((_, run), (work, rates)) in contestants.iter().zip(&mut rates) {
                rates.push(events_per_second(*run, work));
                rates.sort_by(f64::total_cmp);
            }
        }
        let ours = rates[0].1[ROUNDS / 2];
        println!("{name}");
        for ((contestant, _), (_, rates)) in contestants.iter().zip(&rates) {
            let [low, median, high] =
                [0, ROUNDS / 2, ROUNDS - 1].map(|round| rates[round] / 1000.0);
            println!(
                "  {contestant:22} {median:9.1} ({low:.1} to {high:.1})  {:.2}x",
                ours / 1000.0 / median
            );
        }
    }
}
