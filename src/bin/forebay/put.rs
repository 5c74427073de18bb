use std::io::{self, Read};
use std::path::PathBuf;

use forebay::{Error, Headers, MAX_EVENT_BYTES, Store, Transaction};

use crate::failure::{Failure, Outcome};

const READ_BYTES: usize = 256 << 10;

/// Put one event for each line of stdin; exit 0 means that all are on disk
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  tail -F app.log | forebay put queue.db logs --header host=web-1"
)]
pub struct Args {
    /// The store: a file, or a postgres:// URL; it is created if it is missing
    store: PathBuf,
    /// The channel, which is created if it is missing
    channel: String,
    /// A header for every event; may be repeated
    #[arg(long = "header", value_name = "NAME=VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or("expected NAME=VALUE")
}

pub fn run(args: &Args) -> Outcome {
    let channel = Store::open(&args.store)?.channel(&args.channel)?;
    let mut lines = Lines {
        transaction: channel.begin(),
        headers: args.headers.iter().cloned().collect(),
        count: 0,
    };
    let outcome = lines.put_all().and_then(|()| Ok(lines.transaction.commit()?));
    // Whatever went wrong, the good lines before it are kept if they can be.
    let _ = lines.transaction.commit();
    let stored = lines.count - lines.transaction.rollback().len() as u64;
    outcome.map_err(|failure| Failure {
        message: format!("{}; the first {stored} lines were put", failure.message),
        ..failure
    })?;
    Ok(channel.sync()?)
}

struct Lines {
    transaction: Transaction,
    headers: Headers,
    count: u64,
}

impl Lines {
    /// Commits after each read, so that a line is not kept waiting for the next.
    fn put_all(&mut self) -> Outcome {
        let (mut stdin, mut chunk, mut partial) =
            (io::stdin().lock(), vec![0; READ_BYTES], Vec::new());
        loop {
            let read = match stdin.read(&mut chunk) {
                Ok(0) if partial.is_empty() => return Ok(()),
                Ok(0) => return self.put(&partial),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map_err(Failure::at("stdin"))?,
            };
            let mut start = 0;
            for end in memchr::memchr_iter(b'\n', &chunk[..read]) {
                if partial.is_empty() {
                    self.put(&chunk[start..end])?;
                } else {
                    partial.extend_from_slice(&chunk[start..end]);
                    self.put(&std::mem::take(&mut partial))?;
                }
                start = end + 1;
            }
            partial.extend_from_slice(&chunk[start..read]);
            if partial.len() as u64 > MAX_EVENT_BYTES {
                return Err(Failure::new(format!(
                    "stdin, line {}: it is over the limit of 512 MiB",
                    self.count + 1
                )));
            }
            drop(self.transaction.submit()?);
        }
    }

    #[inline]
    fn put(&mut self, line: &[u8]) -> Outcome {
        let event = (line.strip_suffix(b"\r").unwrap_or(line), &self.headers);
        if self.transaction.put(event).is_err() {
            // The channel's limits may be smaller than one read.
            drop(self.transaction.submit()?);
            let refused = |error| {
                Failure::new(format!("stdin, line {}: {}", self.count + 1, Error::from(error)))
            };
            self.transaction.put(event).map_err(refused)?;
        }
        self.count += 1;
        Ok(())
    }
}
