//! Filling a 2 GB backlog with every put synced, and draining it after a reopen.

use std::path::Path;
use std::time::Instant;

use crate::baselines::RowQueue;
use crate::ours;
use crate::work::Work;

const ROUNDS: usize = 3;
const WORK: Work = Work { body_bytes: 100, batch: 1000, producers: 1, commits: 20_000 };

/// Opens the queue, fills or drains it, and closes it.
type Step = fn(&Path);

const CONTESTANTS: [(&str, [Step; 2]); 2] =
    [("forebay", [fill_channel, drain_channel]), ("SQLite rows", [fill_rows, drain_rows])];

fn fill_channel(folder: &Path) {
    let (mut tx, body) = (ours::store(folder).channel("bench").unwrap().begin(), WORK.body());
    for _ in 0..WORK.commits {
        (0..WORK.batch).for_each(|_| tx.put(&body).unwrap());
        tx.commit().unwrap();
    }
}

fn drain_channel(folder: &Path) {
    let channel = ours::store(folder).channel("bench").unwrap();
    WORK.time(|| (), || ours::take(&channel));
}

fn fill_rows(folder: &Path) {
    let (mut queue, body) = (RowQueue::open(folder), WORK.body());
    (0..WORK.commits).for_each(|_| queue.put(&body, WORK.batch));
}

fn drain_rows(folder: &Path) {
    let mut queue = RowQueue::open(folder);
    WORK.time(|| (), || queue.take());
}

pub fn compare() {
    let mut rates = [(); 2].map(|()| CONTESTANTS.map(|(name, _)| (name, Vec::new())));
    for _ in 0..ROUNDS {
        for (index, (_, steps)) in CONTESTANTS.iter().enumerate() {
            let folder = tempfile::tempdir().unwrap();
            for (step, rates) in steps.iter().zip(&mut rates) {
                let start = Instant::now();
                step(folder.path());
                rates[index].1.push(WORK.events() as f64 / start.elapsed().as_secs_f64());
            }
        }
    }
    for (step, rates) in ["fill", "drain"].into_iter().zip(rates) {
        crate::report(&format!("backlog 100B x1000, {step}"), rates.into());
    }
}
