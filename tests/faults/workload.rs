//! A child process that puts and takes, and says which commits returned; and the check of what it
//! leaves behind.
//!
//! Each transaction holds three events, and every commit carries the id that it reached as a
//! checkpoint. So whatever happens, the store must hold exactly the ids between the two checkpoints.

use std::path::Path;
use std::process::{Command, Stdio};

use forebay::{Channel, Error, Event, Store};

const PER_COMMIT: u64 = 3;
/// The consumer stays this far behind, so that there is always something to lose.
const BACKLOG: u64 = 12;

pub fn event(id: u64) -> Event {
    let mut random = fastrand::Rng::with_seed(id);
    let mut body = vec![0; if id.is_multiple_of(11) { 20_000 } else { random.usize(..300) }];
    random.fill(&mut body);
    Event::new(body).header("id", id.to_string())
}

fn checkpoint(channel: &Channel, name: &str) -> Result<u64, Error> {
    Ok(channel.checkpoint(name)?.map_or(0, |id| String::from_utf8(id).unwrap().parse().unwrap()))
}

/// It runs until `commits` more puts have returned, or until its first error.
pub fn command(store: &Path, commits: u64) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "workload::child", "--ignored", "--nocapture"]);
    command.env("WORKLOAD_STORE", store).env("WORKLOAD_COMMITS", commits.to_string());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[test]
#[ignore = "other tests run it as their child process"]
fn child() {
    let Some(store) = std::env::var_os("WORKLOAD_STORE") else { return };
    let commits = std::env::var("WORKLOAD_COMMITS").unwrap().parse().unwrap();
    match Store::open(store).and_then(|store| store.channel("events")) {
        Ok(channel) => std::thread::scope(|scope| {
            scope.spawn(|| report(&channel, "take", consume(&channel)));
            report(&channel, "put", produce(&channel, commits));
        }),
        Err(error) => println!("\nopen failed: {error}"),
    }
}

fn report(channel: &Channel, side: &str, outcome: Result<(), Error>) {
    if let Some(error) = outcome.err().filter(|error| !matches!(error, Error::Closed)) {
        println!("\n{side} failed: {error}");
    }
    channel.close();
}

fn produce(channel: &Channel, commits: u64) -> Result<(), Error> {
    let (mut last_id, mut tx) = (checkpoint(channel, "put")?, channel.begin());
    for commit in 0..commits {
        for _ in 0..PER_COMMIT {
            last_id += 1;
            tx.put(event(last_id))?;
        }
        tx.checkpoint("put", last_id.to_string());
        tx.commit()?;
        println!("\nput {last_id}");
        // Every so often, a few commits that are on their way together.
        for _ in 0..if commit % 4 == 3 { 3 } else { 0 } {
            (last_id + 1..=last_id + PER_COMMIT).try_for_each(|id| tx.put(event(id)))?;
            last_id += PER_COMMIT;
            tx.checkpoint("put", last_id.to_string());
            drop(tx.submit()?);
        }
    }
    tx.commit()
}

fn consume(channel: &Channel) -> Result<(), Error> {
    let mut held = std::collections::VecDeque::new();
    loop {
        let batch = channel.take(2)?;
        assert!(batch.iter().all(|taken| taken.to_event() == event(taken.id())));
        let newest = batch.last_id();
        println!("\nsaw {newest}");
        held.push_back(batch);
        if let Some(mut batch) = held.pop_front_if(|oldest| oldest.last_id() + BACKLOG <= newest) {
            let last_id = batch.last_id();
            batch.checkpoint("took", last_id.to_string());
            batch.commit()?;
            println!("\ntook {last_id}");
        }
    }
}

/// The highest ids that were put, shown to the consumer, and taken.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reached {
    pub put: u64,
    pub saw: u64,
    pub took: u64,
}

impl Reached {
    pub fn reported_in(stdout: &str) -> Self {
        let highest = |word: &str| {
            stdout
                .lines()
                .filter_map(|line| line.strip_prefix(word)?.parse().ok())
                .max()
                .unwrap_or(0)
        };
        Self { put: highest("put "), saw: highest("saw "), took: highest("took ") }
    }

    /// Checks that the store is whole, and says what it holds.
    pub fn stored_in(path: &Path) -> Self {
        let store = Store::open(path).unwrap();
        let channel = store.channel("events").unwrap();
        let [put, took] = ["put", "took"].map(|name| checkpoint(&channel, name).unwrap());
        let mut ids = Vec::new();
        let check = |stored: forebay::EventRef<'_>| {
            ids.push(stored.id());
            Ok::<_, Error>(stored.to_event() == event(stored.id()))
        };
        store.peek("events", check).unwrap();
        assert!(ids.iter().copied().eq(took + 1..=put), "took {took}, put {put}, holds {ids:?}");
        assert_eq!((put % PER_COMMIT, store.verify().unwrap().problems), (0, vec![]));
        Self { put, saw: put, took }
    }

    /// Whether every put that returned, and every event that a consumer saw, is accounted for.
    pub fn keeps_puts_of(&self, reported: &Self) -> bool {
        self.put >= reported.put.max(reported.saw)
    }
}
