//! Moves events from one channel to another exactly once: the take, the puts and the dead letters
//! are one transaction, so a crash at any point can neither lose nor repeat an event.

use forebay::Store;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let store = Store::open(folder.path().join("relay.db"))?;
    let (raw, doubled) = (store.channel("raw")?, store.channel("doubled")?);
    for body in ["1", "2", "three", "4"] {
        raw.put(body)?;
    }
    raw.finish()?;

    let mut tx = doubled.begin();
    for batch in raw.batches(100) {
        let mut batch = batch?;
        let parsed: Vec<_> = batch
            .iter()
            .map(|event| (event.id(), String::from_utf8_lossy(event.body()).parse::<i64>()))
            .collect();
        for (id, number) in parsed {
            match number {
                Ok(number) => tx.put((2 * number).to_string())?,
                Err(error) => batch.reject(id, error)?,
            }
        }
        tx.take(batch);
        tx.commit()?;
    }
    println!("relayed {}, rejected {}", doubled.stats()?.held.events, raw.stats()?.dead_letters);
    Ok(())
}
