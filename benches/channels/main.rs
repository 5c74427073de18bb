//! The durable channel beside other durable queues, the in-memory kinds beside crossbeam, and each
//! interface beside the plain one.
//!
//! `cargo bench --bench channels [-- WORDS]` runs the rows whose names hold all of `WORDS`. Each figure
//! is the median of several rounds, with the contestants interleaved. Files go under `TMPDIR`.
//! `--alone` leaves out the others, for profiling.
#![allow(clippy::unwrap_used, missing_docs)]

mod backlog;
mod baselines;
mod interfaces;
mod ours;
mod peers;
mod work;

use std::path::Path;
use std::time::Duration;

use baselines::*;
use interfaces::*;
use ours::*;
use work::Work;

const ROUNDS: usize = 5;
const ROUND_TIME: Duration = Duration::from_secs(1);

type Contestant = (&'static str, fn(&Work, &Path) -> Duration);

const OKAYWAL: Contestant = ("okaywal", |work, folder| peers::run("okaywal", work, folder));
const DURABLE: &[Contestant] = &[
    ("forebay", durable),
    ("forebay, synced takes", durable_synced_takes),
    OKAYWAL,
    ("queue-file", |work, folder| peers::run("queue-file", work, folder)),
    ("disk_backed_queue", |work, folder| peers::run("disk_backed_queue", work, folder)),
    ("SQLite rows", sqlite_rows),
];
const RECEIPTS: &[Contestant] = &[("forebay", durable_receipts), OKAYWAL];
const MEMORY: &[Contestant] = &[
    ("forebay", memory),
    ("spillable", spillable),
    ("crossbeam", crossbeam),
    ("crossbeam, batches", crossbeam_batches),
];
const RECORDS: &[Contestant] = &[("forebay", exchanger), ("crossbeam, batches", crossbeam_rows)];
const INTERFACES: &[Contestant] = &[
    ("forebay", durable),
    ("typed", typed),
    ("async", asynchronous),
    ("with headers", with_headers),
    ("with max_attempts", with_attempts),
    ("flush manager", flushed),
    ("1,000 channels", many_channels),
];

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
    ("interfaces 100B x1", 100, 1, 1, INTERFACES),
    ("interfaces 100B x100", 100, 100, 1, INTERFACES),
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

/// Prints the median and range of each contestant's events per second. The first is Forebay's.
fn report(name: &str, mut rates: Vec<(&str, Vec<f64>)>) {
    rates.iter_mut().for_each(|(_, rates)| rates.sort_by(f64::total_cmp));
    let median = |rates: &[f64]| rates[rates.len() / 2];
    println!("{name}");
    for (contestant, theirs) in &rates {
        let ratio = median(&rates[0].1) / median(theirs);
        let [low, median, high] =
            [theirs[0], median(theirs), theirs[theirs.len() - 1]].map(|rate| rate / 1000.0);
        println!("  {contestant:22} {median:9.1} ({low:.1} to {high:.1})  {ratio:.2}x");
    }
}

fn main() {
    let (flags, words): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|word| word.starts_with("--"));
    let is_alone = flags.iter().any(|flag| flag == "--alone");
    let is_wanted = |name: &str| words.iter().all(|word| name.split(' ').any(|part| part == word));
    println!("Thousands of events per second, and forebay's rate over each.");
    for &(name, body_bytes, batch, producers, contestants) in
        ROWS.iter().filter(|row| is_wanted(row.0))
    {
        let contestants = if is_alone { &contestants[..1] } else { contestants };
        let work = Work { body_bytes, batch, producers, commits: 2 };
        let works: Vec<_> = contestants.iter().map(|(_, run)| calibrated(*run, work)).collect();
        let mut rates: Vec<_> = contestants.iter().map(|(name, _)| (*name, Vec::new())).collect();
        for _ in 0..ROUNDS {
            for (((_, run), work), (_, rates)) in contestants.iter().zip(&works).zip(&mut rates) {
                rates.push(events_per_second(*run, work));
            }
        }
        report(name, rates);
    }
    if is_wanted("backlog") {
        backlog::compare();
    }
}
