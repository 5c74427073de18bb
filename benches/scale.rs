//! Large backlogs, memory bounds and latency.
//!
//! `cargo bench --bench scale [-- backlog|spill|latency|idle [GB]]`. Files go under `TMPDIR`. Memory
//! and device figures come from `/proc` and `/sys`, so it needs Linux.
#![allow(clippy::unwrap_used, missing_docs)]

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use forebay::{Channel, Store};
use rustix::fs::{major, minor};

const BODY_BYTES: u64 = 1000;

/// By everyone, to the device under `TMPDIR`. A process's own count has whole blocks of the page cache,
/// of which only parts may be written.
fn device_bytes() -> f64 {
    let device = std::env::temp_dir().metadata().unwrap().dev();
    let stat =
        std::fs::read_to_string(format!("/sys/dev/block/{}:{}/stat", major(device), minor(device)));
    let sectors = stat.ok().and_then(|stat| stat.split_whitespace().nth(6)?.parse().ok());
    512.0 * sectors.unwrap_or(f64::NAN)
}

fn peak_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    peak.unwrap().parse::<f64>().unwrap() / 1024.0
}

fn fill(channel: &Channel, gigabytes: u64) {
    let (mut body, mut tx, start) = ([7; BODY_BYTES as usize], channel.begin(), Instant::now());
    let written = device_bytes();
    for number in 0..gigabytes * 1_000_000_000 / BODY_BYTES {
        body[..8].copy_from_slice(&number.to_le_bytes());
        tx.put(body).unwrap();
        if number % 200 == 199 {
            drop(tx.submit().unwrap());
        }
    }
    tx.commit().unwrap();
    let wear = (device_bytes() - written) / (gigabytes as f64 * 1e9);
    println!(
        "  filled {gigabytes} GB in {:.1?}, writing {wear:.2} bytes for each byte put",
        start.elapsed()
    );
}

fn drain(channel: &Channel) {
    let (mut next, start) = (0u64, Instant::now());
    while let Ok(batch) = channel.try_take(1000) {
        for event in &batch {
            assert_eq!(event.body()[..8], next.to_le_bytes());
            next += 1;
        }
        batch.commit().unwrap();
    }
    println!(
        "  drained {next} events in order in {:.1?}; peak memory {:.0} MiB",
        start.elapsed(),
        peak_mib()
    );
}

fn reopen_and_drain(path: &Path) {
    let start = Instant::now();
    let channel = Store::open(path).unwrap().channel("events").unwrap();
    drop(channel.take(1).unwrap());
    println!("  open to first event: {:.1?}", start.elapsed());
    drain(&channel);

    let (start, mut slowest) = (Instant::now(), Duration::ZERO);
    while path.metadata().unwrap().len() > 4 << 20 {
        let put = Instant::now();
        channel.put("a trickle").unwrap();
        slowest = slowest.max(put.elapsed());
        std::thread::sleep(Duration::from_millis(10));
    }
    println!(
        "  shrank below 4 MiB in {:.1?}; the slowest put meanwhile took {slowest:.1?}",
        start.elapsed()
    );
}

fn percentiles(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let [p50, p99, p999] = [500, 990, 999].map(|permille| times[times.len() * permille / 1000]);
    println!("  {name}: p50 {p50:.0?}, p99 {p99:.0?}, p99.9 {p999:.1?}");
}

fn latency(channel: &Channel, batch: usize) {
    const COMMITS: usize = 20_000;
    let (epoch, written) = (Instant::now(), device_bytes());
    std::thread::scope(|scope| {
        let producer = scope.spawn(|| {
            let (mut tx, mut body) = (channel.begin(), [0; 100]);
            let commit = |_| {
                let start = epoch.elapsed();
                body[..16].copy_from_slice(&start.as_nanos().to_le_bytes());
                (0..batch).for_each(|_| tx.put(body).unwrap());
                tx.commit().unwrap();
                epoch.elapsed() - start
            };
            (0..COMMITS).map(commit).collect()
        });
        let take = |_| {
            let taken = channel.take(batch).unwrap();
            let put_at =
                u128::from_le_bytes(*taken.iter().next().unwrap().body().first_chunk().unwrap());
            let delay = epoch.elapsed() - Duration::from_nanos(put_at as u64);
            taken.commit().map(|()| delay).unwrap()
        };
        let delays = (0..COMMITS).map(take).collect();
        percentiles(&format!("100 B x {batch}, commit"), producer.join().unwrap());
        percentiles(&format!("100 B x {batch}, put to take"), delays);
    });
    let wear = (device_bytes() - written) / (COMMITS * batch * 100) as f64;
    println!("  100 B x {batch}: {wear:.1} bytes written for each byte put");
}

/// With no consumer, every page has to be copied from the WAL to the database.
fn latency_into_a_backlog(channel: &Channel) {
    let mut tx = channel.begin();
    let commit = |_| {
        let start = Instant::now();
        (0..1000).for_each(|_| tx.put([0; 100]).unwrap());
        tx.commit().map(|()| start.elapsed()).unwrap()
    };
    percentiles("100 B x 1000, commit into a backlog", (0..10_000).map(commit).collect());
}

fn idle(channel: &Channel) {
    let on_cpu = || -> f64 {
        let nanos = |task: std::fs::DirEntry| {
            std::fs::read_to_string(task.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        };
        std::fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(nanos).sum()
    };
    let before = on_cpu();
    channel.take_timeout(1, Duration::from_secs(5)).unwrap_err();
    println!("  a blocked consumer: {:.2}% of a core", (on_cpu() - before) / 5e7);
}

/// Each part has a process of its own, so that its peak memory is its own.
fn in_a_child(arguments: &[&str]) {
    assert!(
        Command::new(std::env::current_exe().unwrap()).args(arguments).status().unwrap().success()
    );
}

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("queue.db");
    let store = || Store::open(&path).unwrap();
    let gigabytes = |default| arguments.get(1).map_or(default, |number| number.parse().unwrap());
    match arguments.first().map(String::as_str) {
        None => {
            ["backlog", "spill", "latency", "idle"].into_iter().for_each(|part| in_a_child(&[part]))
        }
        Some("backlog") => {
            println!("A durable backlog of 1,000 B events");
            fill(&store().channel("events").unwrap(), gigabytes(10));
            in_a_child(&["drain", path.to_str().unwrap()]);
        }
        Some("drain") => reopen_and_drain(Path::new(&arguments[1])),
        Some("spill") => {
            println!("A spillable channel with 16 MiB of memory and a stalled consumer");
            let channel =
                Channel::builder().memory_bytes(16 << 20).spillable(&store(), "events").unwrap();
            fill(&channel, gigabytes(5));
            drain(&channel);
        }
        Some("latency") => {
            println!("Latency of a durable channel");
            [1, 100]
                .into_iter()
                .for_each(|batch| latency(&store().channel("events").unwrap(), batch));
            latency_into_a_backlog(&store().channel("events").unwrap());
        }
        Some("idle") => {
            println!("An idle durable channel");
            idle(&store().channel("events").unwrap());
        }
        Some(_) => {}
    }
}
