//! A channel on PostgreSQL beside a row-per-message `SKIP LOCKED` queue on the same server.
//!
//! `cargo bench --bench postgres [-- MILLIONS]` starts a server of its own, with its default
//! settings. It compares them fresh, passes 10 million events through the channel, and measures that
//! again.
#![allow(clippy::unwrap_used, missing_docs)]

#[path = "../tests/common/postgres.rs"]
mod server;

use std::hint::black_box;
use std::time::Instant;

use forebay::{Channel, Store, Transaction};
use server::Postgres;

const BATCH: usize = 100;
const TAKE: usize = 1000;
const ROUNDS: usize = 5;
const ROUND_COMMITS: usize = 2000;

fn body(random: &mut fastrand::Rng) -> [u8; 100] {
    let mut body = [0; 100];
    random.fill(&mut body);
    body
}

/// Thousands of events per second, for one producer and one consumer.
fn rate(
    commits: usize,
    mut put: impl FnMut(Vec<[u8; 100]>) + Send,
    mut take: impl FnMut() -> usize,
) -> f64 {
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..commits).for_each(|_| put((0..BATCH).map(|_| body(&mut random)).collect()))
        });
        let mut taken = 0;
        while taken < commits * BATCH {
            taken += take();
        }
    });
    (commits * BATCH) as f64 / start.elapsed().as_secs_f64() / 1000.0
}

fn forebay(channel: &Channel, commits: usize) -> f64 {
    through(channel, commits, |tx| tx.commit().unwrap())
}

fn through(channel: &Channel, commits: usize, commit: fn(&mut Transaction)) -> f64 {
    let mut tx = channel.begin();
    let put = |bodies: Vec<[u8; 100]>| {
        bodies.iter().for_each(|body| tx.put(body).unwrap());
        commit(&mut tx);
    };
    rate(commits, put, || {
        let batch = channel.take(TAKE).unwrap();
        let events = batch.iter().inspect(|event| _ = black_box(event.body())).count();
        batch.commit().map(|()| events).unwrap()
    })
}

/// One statement for each batch put. A take is one statement too, in a transaction that stays open
/// while its rows are worked on. The consumer is told of each put for free.
fn rows(server: &Postgres, commits: usize) -> f64 {
    server.sql("CREATE TABLE IF NOT EXISTS queue (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, body bytea)");
    let (mut producer, mut consumer, (committed, news)) =
        (server.client(), server.client(), crossbeam_channel::unbounded());
    let insert = producer.prepare("INSERT INTO queue (body) SELECT unnest($1::bytea[])").unwrap();
    let claim = format!(
        "DELETE FROM queue WHERE id = ANY (ARRAY(SELECT id FROM queue ORDER BY id LIMIT {TAKE} FOR UPDATE SKIP LOCKED)) RETURNING body"
    );
    consumer.batch_execute("SET enable_seqscan = off").unwrap();
    let claim = consumer.prepare(&claim).unwrap();
    let put = |bodies: Vec<[u8; 100]>| {
        producer
            .execute(&insert, &[&bodies.iter().map(|body| &body[..]).collect::<Vec<_>>()])
            .unwrap();
        committed.send(BATCH as i64).unwrap();
    };
    let mut waiting = 0;
    rate(commits, put, || {
        while waiting <= 0 {
            waiting += news.recv().unwrap();
        }
        let mut tx = consumer.transaction().unwrap();
        let events = tx
            .query(&claim, &[])
            .unwrap()
            .iter()
            .inspect(|row| _ = black_box(row.get::<_, &[u8]>(0)))
            .count();
        waiting -= events as i64;
        tx.commit().map(|()| events).unwrap()
    })
}

/// No queue can beat this: a batch as one row, with no ids, leases or consumer.
fn bare_inserts(server: &Postgres, commits: usize) -> f64 {
    server.sql("CREATE TABLE IF NOT EXISTS log (batch bytea); ALTER TABLE log ALTER batch SET STORAGE EXTERNAL");
    let mut producer = server.client();
    let insert = producer.prepare("INSERT INTO log VALUES ($1)").unwrap();
    let put =
        |bodies: Vec<[u8; 100]>| _ = producer.execute(&insert, &[&bodies.as_flattened()]).unwrap();
    rate(commits, put, || BATCH)
}

fn median(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[rates.len() / 2]
}

fn main() {
    let millions: usize = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(10);
    let server = Postgres::start_with(&["fsync=on"], &[]);
    let channel = Store::open(server.url()).unwrap().channel("bench").unwrap();
    println!(
        "PostgreSQL {}; thousands of 100 B events per second, in batches of {BATCH}",
        server.sql("SHOW server_version")
    );

    let contestants: [(&str, &dyn Fn() -> f64); 4] = [
        ("forebay", &|| forebay(&channel, ROUND_COMMITS)),
        ("forebay with receipts", &|| {
            through(&channel, ROUND_COMMITS, |tx| drop(tx.submit().unwrap()))
        }),
        ("a row per message", &|| rows(&server, ROUND_COMMITS)),
        ("a bare INSERT for each batch", &|| bare_inserts(&server, ROUND_COMMITS)),
    ];
    let rounds: Vec<_> = (0..ROUNDS).map(|_| contestants.map(|(_, run)| run())).collect();
    for (index, (name, _)) in contestants.iter().enumerate() {
        println!("  {name}: {:.0}", median(rounds.iter().map(|round| round[index]).collect()));
    }
    println!(
        "  forebay over the next {millions} million: {:.0}",
        forebay(&channel, millions * 1_000_000 / BATCH)
    );
    println!(
        "  forebay after them: {:.0}",
        median((0..ROUNDS).map(|_| forebay(&channel, ROUND_COMMITS)).collect())
    );
}
