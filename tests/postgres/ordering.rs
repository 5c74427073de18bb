//! Calls of one process that overlap behave as they do on a file.

use crate::common::{drain, numbers, put_all};
use crate::open;
use crate::server::Postgres;

#[test]
fn submitted_takes_store_their_checkpoints_in_order() {
    let server = Postgres::start();
    let channel = open(&server.url());
    for _ in 0..10 {
        put_all(&channel, 0..20);
        let batches: Vec<_> = (0..20).map(|_| channel.take(1).unwrap()).collect();
        for (n, mut batch) in batches.into_iter().enumerate() {
            batch.checkpoint("sink", n.to_string());
            if n < 19 { drop(batch.submit().unwrap()) } else { batch.commit().unwrap() }
        }
        channel.sync().unwrap();
        assert_eq!(channel.checkpoint("sink").unwrap().unwrap(), b"19");
    }
    assert_eq!(drain(&channel), numbers(0..0));
}

#[test]
fn finish_comes_after_what_was_submitted() {
    let server = Postgres::start();
    let channel = open(&server.url());
    let mut tx = channel.begin();
    for n in 0..200 {
        tx.put(n.to_string()).unwrap();
        drop(tx.submit().unwrap());
    }
    channel.finish().unwrap();
    tx.commit().unwrap();
    assert_eq!(channel.stats().unwrap().held.events, 200);
}

#[test]
fn try_commit_does_not_wait_behind_a_submit_that_has_no_room() {
    let server = Postgres::start();
    let store = forebay::Store::open(server.url()).unwrap();
    let channel = forebay::Channel::builder().max_events(1).durable(&store, "events").unwrap();
    channel.put("0").unwrap();
    let mut tx = channel.begin();
    tx.put("1").unwrap();
    let receipt = tx.submit().unwrap();
    let trying = std::thread::spawn(move || tx.try_commit());
    crate::common::eventually("it returns", || trying.is_finished());
    assert!(matches!(trying.join().unwrap(), Err(forebay::Error::Full)));
    channel.take(1).unwrap().commit().unwrap();
    receipt.wait().unwrap();
    assert_eq!(drain(&channel), ["1"]);
}

#[test]
fn a_waiting_thread_and_a_waiting_task_do_not_wake_each_other_in_a_circle() {
    let server = Postgres::start();
    let channel = open(&server.url());
    let blocking = channel.clone();
    let thread = std::thread::spawn(move || blocking.take(1).map(drop));
    let mut polls = 0;
    let mut take = std::pin::pin!(channel.take_async(1));
    let counted = std::future::poll_fn(|context| {
        polls += 1;
        take.as_mut().poll(context)
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let idle = std::time::Duration::from_millis(500);
    assert!(runtime.block_on(async { tokio::time::timeout(idle, counted).await }).is_err());
    channel.close();
    assert!(matches!(thread.join().unwrap(), Err(forebay::Error::Closed)));
    assert!(polls < 20, "an idle task was polled {polls} times");
}
