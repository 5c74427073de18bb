//! Request handlers acknowledge once their event is on disk, and a background task ships batches.
//! Nothing here is particular to tokio.

use forebay::{Channel, Error, Event, Store};

async fn handle(requests: Channel, id: u32) -> forebay::Result<()> {
    let mut tx = requests.begin();
    tx.put(Event::new(format!("request {id}")).header("route", "/orders"))?;
    // Concurrent commits share one sync.
    tx.commit_async().await
}

async fn ship(requests: Channel) -> forebay::Result<usize> {
    let mut shipped = 0;
    loop {
        let batch = match requests.take_async(100).await {
            Err(Error::Finished) => return Ok(shipped),
            taken => taken?,
        };
        shipped += batch.len();
        batch.commit_async().await?;
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let requests = Store::open(folder.path().join("requests.db"))?.channel("requests")?;

    let shipper = tokio::spawn(ship(requests.clone()));
    let handlers: Vec<_> = (0..1000).map(|id| tokio::spawn(handle(requests.clone(), id))).collect();
    for handler in handlers {
        handler.await??;
    }
    // Only puts, takes and commits have async forms.
    tokio::task::spawn_blocking(move || requests.finish()).await??;
    println!("shipped {}", shipper.await??);
    Ok(())
}
