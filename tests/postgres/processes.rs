//! Four producer and four consumer processes, killed at random, and a server crash among them.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Duration;

use forebay::{Error, Store};

use crate::binary::Running;
use crate::common::{drain, eventually};
use crate::open;
use crate::server::Postgres;

/// A producer puts `<life> <n>` three at a time. A consumer moves events to the channel `taken` in
/// the transaction that takes them, so a take that committed twice would show there twice.
#[test]
#[ignore = "another test runs it as its child process"]
fn child() {
    let (Ok(url), Ok(life)) = (std::env::var("CHILD_URL"), std::env::var("CHILD_LIFE")) else {
        return;
    };
    let Ok(store) = Store::open(url) else { return };
    let (events, taken) = (store.channel("events").unwrap(), store.channel("taken").unwrap());
    for commit in 0.. {
        let mut tx = taken.begin();
        if life == "consumer" {
            let batch = events.take(5).unwrap();
            batch.iter().for_each(|event| tx.put(event).unwrap());
            tx.take(batch);
            assert!(matches!(tx.commit(), Ok(()) | Err(Error::LeaseLost { .. })));
        } else {
            (0..3).for_each(|n| tx.put_to(&events, format!("{life} {}", 3 * commit + n)).unwrap());
            tx.commit().unwrap();
            println!("\nput {life} {}", 3 * commit + 3);
            // Slower than the consumers, so that the backlog stays small.
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

#[test]
fn no_put_is_lost_and_no_take_commits_twice() {
    let mut server = Postgres::start();
    let url = format!("{}?lease_seconds=0.5", server.url());
    let start = |life: usize, slot: usize| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["--exact", "processes::child", "--ignored", "--nocapture"])
            .env("CHILD_URL", &url);
        command.env("CHILD_LIFE", if slot < 4 { life.to_string() } else { "consumer".to_owned() });
        Running::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()))
    };
    let mut children: Vec<_> = (0..8).map(|slot| start(slot, slot)).collect();
    let events = open(&url);
    let (mut random, mut reports) = (fastrand::Rng::with_seed(1), String::new());
    let mut end = |child: Running| {
        let ran = child.kill();
        assert!(!ran.stderr.contains("assertion"), "{ran:?}");
        reports.push_str(&ran.stdout);
    };
    for life in 8..48 {
        let enough = events.stats().unwrap().removed.events + random.u64(1..60);
        eventually("more are taken", || events.stats().unwrap().removed.events >= enough);
        let slot = random.usize(..8);
        if life == 28 {
            server.crash();
            server.launch();
        }
        end(std::mem::replace(&mut children[slot], start(life, slot)));
    }
    children.drain(..4).for_each(&mut end);
    eventually("all are taken", || events.stats().unwrap().held.events == 0);
    children.drain(..).for_each(&mut end);

    let pair = |text: &str| {
        text.split_once(' ')
            .map(|(life, n)| (life.to_owned(), n.parse::<usize>().unwrap()))
            .unwrap()
    };
    let mut taken = BTreeMap::<String, Vec<usize>>::new();
    for (life, n) in
        drain(&Store::open(&url).unwrap().channel("taken").unwrap()).iter().map(|body| pair(body))
    {
        taken.entry(life).or_default().push(n);
    }
    for (life, numbers) in &mut taken {
        numbers.sort();
        assert!(
            numbers.iter().copied().eq(0..numbers.len()) && numbers.len() % 3 == 0,
            "producer {life}: {numbers:?}"
        );
    }
    let acknowledged: Vec<_> =
        reports.lines().filter_map(|line| line.strip_prefix("put ")).map(pair).collect();
    assert!(
        acknowledged.len() > 100
            && acknowledged.iter().all(|(life, count)| taken[life].len() >= *count)
    );
}
