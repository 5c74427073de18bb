//! Four producers and one consumer share a durable channel of serde values.

use std::thread;

use forebay::{Channel, Store};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Reading {
    sensor: u32,
    celsius: f64,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path().join("readings.db"))?;
    let (sender, receiver) = Channel::builder().max_events(50).durable(&store, "readings")?.typed();

    let producers = [1, 2, 3, 4].map(|sensor| {
        let sender = sender.clone();
        // Each `send` returns once the value is on disk, and waits while the channel is full.
        thread::spawn(move || {
            (0..100).try_for_each(|_| sender.send(Reading { sensor, celsius: 21.5 }))
        })
    });
    drop(sender);

    let mut count = 0;
    for reading in &receiver {
        let reading = reading?;
        count += u32::from(reading.celsius > 20.0);
        // Without this, or after a crash, the reading would be delivered again.
        reading.ack()?;
    }
    for producer in producers {
        producer.join().map_err(|_| "a producer panicked")??;
    }
    println!("{count} warm readings");
    Ok(())
}
