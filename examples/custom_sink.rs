//! Embeds the flush manager, with a sink that writes each batch to a file named after its label.
//!
//! ```text
//! seq 100000 | cargo run --example custom_sink -- queue.db batches
//! ```
//!
//! Kill it and run it again with no input: every line that was queued ends up in exactly one file,
//! because a batch that is sent twice replaces its own file.

use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use forebay::flush::{BadEvent, FlushManager, Load, Policy, Sink, SinkError};
use forebay::{EventRef, Store};

struct Folder(PathBuf);

impl Folder {
    fn write(&self, label: &str, body: &[u8]) -> io::Result<()> {
        let hidden = self.0.join(format!(".{label}"));
        let mut file = File::create(&hidden)?;
        file.write_all(body)?;
        file.sync_all()?;
        fs::rename(hidden, self.0.join(format!("{label}.txt")))?;
        File::open(&self.0)?.sync_all()
    }
}

impl Sink for Folder {
    fn encode(&self, event: EventRef<'_>, body: &mut Vec<u8>) -> Result<(), BadEvent> {
        if event.body().contains(&b'\n') {
            return Err(BadEvent::new("it is more than one line"));
        }
        body.extend_from_slice(event.body());
        body.push(b'\n');
        Ok(())
    }

    fn send(&self, load: &mut Load<'_>) -> Result<(), SinkError> {
        self.write(load.label(), load.body()).map_err(|error| {
            let cause = format!("{}: {error}", self.0.display());
            match error.kind() {
                io::ErrorKind::PermissionDenied => SinkError::Refused(cause),
                _ => SinkError::OutcomeUnknown(cause),
            }
        })
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [store, folder] = arguments.as_slice() else {
        return Err("usage: custom_sink STORE FOLDER < lines".into());
    };
    fs::create_dir_all(folder)?;
    let lines = Store::open(store)?.channel("lines")?;
    let policy = Policy::default().max_events(10_000).label_prefix("lines_");
    let manager = FlushManager::start(lines.clone(), Folder(folder.clone()), policy)?;

    let mut transaction = lines.begin();
    for line in io::stdin().lines() {
        transaction.put(line?)?;
        if transaction.size().events == 1000 {
            manager.commit(&mut transaction)?;
        }
    }
    manager.commit(&mut transaction)?;

    let report = manager.close()?;
    println!("{} lines in {} files", report.events, report.batches);
    Ok(())
}
