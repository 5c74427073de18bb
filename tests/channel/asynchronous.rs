//! The async forms, on a single-threaded runtime, where one blocked call would stop everything.

use std::pin::pin;
use std::task::{Context, Waker};

use forebay::{Channel, Error};

use crate::common::{PATIENCE, drain, numbers, put_all, texts};
use crate::{Rig, for_every_kind};

for_every_kind!(
    a_producer_and_a_consumer_share_one_thread,
    dropped_futures_lose_nothing,
    typed_values_and_rate_limits_work_too
);

fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await.unwrap() })
}

/// Polls once, then drops the future.
fn abandon<T>(future: impl Future<Output = T> + Send) {
    drop(pin!(future).poll(&mut Context::from_waker(Waker::noop())));
}

fn a_producer_and_a_consumer_share_one_thread(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(5).max_attempts(3));
    put_all(&channel, 0..5);
    let channel = rig.reopen(channel);
    let produce = async {
        let mut tx = channel.begin();
        for n in 5..300 {
            tx.put(n.to_string()).unwrap();
            tx.commit_async().await.unwrap();
        }
    };
    let consume = async {
        let mut taken = Vec::new();
        while taken.len() < 300 {
            let batch = channel.take_async(3).await.unwrap();
            taken.extend(texts(&batch));
            batch.commit_async().await.unwrap();
        }
        taken
    };
    assert_eq!(block_on(async { tokio::join!(produce, consume) }).1, numbers(0..300));
}

fn dropped_futures_lose_nothing(rig: &Rig) {
    let channel = rig.open(Channel::builder().max_events(60));
    let mut tx = channel.begin();
    for n in 0..50 {
        tx.put(n.to_string()).unwrap();
        abandon(tx.commit_async());
        abandon(channel.take_async(5));
    }
    block_on(tx.commit_async()).unwrap();
    assert_eq!(drain(&channel), numbers(0..50));
}

fn typed_values_and_rate_limits_work_too(rig: &Rig) {
    let (sender, receiver) = rig.open(Channel::builder().events_per_second(500)).typed::<u32>();
    let produce = async move {
        for n in 0..20 {
            sender.send_async(&n).await.unwrap();
        }
    };
    let consume = async {
        let mut sum = 0;
        loop {
            match receiver.recv_async().await {
                Err(Error::Finished) => return sum,
                received => sum += received.unwrap().ack_async().await.unwrap(),
            }
        }
    };
    assert_eq!(block_on(async { tokio::join!(produce, consume) }).1, 190);
}
