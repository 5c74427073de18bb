//! A spillable channel stays in memory while its consumer keeps up, and rides out an outage on disk.

use forebay::{Channel, Store};

fn log(channel: &Channel, lines: std::ops::Range<u32>) -> forebay::Result<()> {
    lines.into_iter().try_for_each(|n| Ok(channel.put(format!("{n:0100}"))?))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path().join("logs.db"))?;
    let logs = Channel::builder().memory_bytes(1 << 20).spillable(&store, "logs")?;

    log(&logs, 0..1000)?;
    logs.take(1000)?.commit()?;
    println!("keeping up: {} on disk", logs.stats()?.on_disk.events);

    log(&logs, 1000..50_000)?;
    let stats = logs.stats()?;
    println!("outage: {} on disk, {} in memory", stats.on_disk.events, stats.in_memory.events);

    logs.finish()?;
    let mut next = 1000;
    for batch in logs.batches(1000) {
        let batch = batch?;
        for line in &batch {
            assert_eq!(line.body(), format!("{next:0100}").as_bytes());
            next += 1;
        }
        batch.commit()?;
    }
    println!("recovered: all {next} in order");
    Ok(())
}
