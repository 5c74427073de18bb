//! Moving events between stores exactly once.
//!
//! A batch is sealed under a random name, and put together with that name as the target's
//! checkpoint. If the batch comes back after a crash and the target has its name, it has arrived.

use super::{Batch, Channel, Take};
use crate::contract::{Kind, Note};
use crate::error::{Error, Result};
use crate::sync::random;

/// The source's checkpoint that holds its name among the target's sources.
const SOURCE_NAME: &str = "forwarder";
const SEAL_PREFIX: &str = "forward-";
const BATCH_EVENTS: u64 = 10_000;
const BATCH_BYTES: u64 = 1 << 20;

/// Moves one channel's events to a channel of another store, each exactly once and in order.
///
/// It must be the source's only consumer, and after a crash it must be given the same target.
#[derive(Debug)]
pub struct Forwarder {
    source: Channel,
    target: Channel,
    checkpoint: String,
}

impl Forwarder {
    /// Prepares to forward. The source must be in a file, and the target durable.
    ///
    /// # Errors
    /// [`Error::Invalid`] if they are not, or if the source cannot be written.
    pub fn new(source: &Channel, target: &Channel) -> Result<Self> {
        if !source.is_in_a_file() || target.kind() != Kind::Durable {
            return Err(Error::invalid(
                "forwarding goes from a channel in a store file to a durable channel",
            ));
        }
        let name = match source.checkpoint(SOURCE_NAME)? {
            Some(name) => String::from_utf8_lossy(&name).into_owned(),
            None => {
                let (name, mut tx) = (format!("{:016x}", random()), source.begin());
                tx.checkpoint(SOURCE_NAME, name.as_str());
                tx.commit().and_then(|()| source.sync())?;
                name
            }
        };
        let checkpoint = format!("forwarded-from-{name}");
        if target.checkpoint(SOURCE_NAME)?.is_some_and(|its| its == name.as_bytes()) {
            return Err(Error::invalid(
                "a channel cannot be forwarded to itself, or to a copy of itself",
            ));
        }
        Ok(Self { source: source.clone(), target: target.clone(), checkpoint })
    }

    /// Moves one batch, waiting for events and for room, and returns how many events it held.
    ///
    /// # Errors
    /// As [`Channel::take`] and [`Transaction::commit`](crate::Transaction::commit). Whatever the
    /// error, calling again neither loses nor repeats an event.
    pub fn forward(&mut self) -> Result<usize> {
        self.deliver(self.source.take(self.batch_size())?)
    }

    /// Like [`forward`](Self::forward), without waiting for events.
    ///
    /// # Errors
    /// Also [`Error::Empty`].
    pub fn try_forward(&mut self) -> Result<usize> {
        self.deliver(self.source.try_take(self.batch_size())?)
    }

    fn batch_size(&self) -> Take {
        let room = self.target.room();
        Take::events(room.events.min(BATCH_EVENTS) as usize).max_bytes(room.bytes.min(BATCH_BYTES))
    }

    fn deliver(&self, mut batch: Batch) -> Result<usize> {
        let name = batch
            .seal_name()
            .map_or_else(|| format!("{SEAL_PREFIX}{:016x}", random()), str::to_owned);
        if !name.starts_with(SEAL_PREFIX) {
            return Err(Error::invalid(format!(
                "batch `{name}` was sealed by another consumer, which must finish it"
            )));
        }
        let mut tx = self.target.begin();
        batch.iter().try_for_each(|event| tx.put(event))?;
        if batch.seal_name().is_none() {
            // Its sync also covers the last batch's commit, whose name the target is about to forget.
            batch.seal(name.as_str())?;
        }
        loop {
            let last = self.target.checkpoint(&self.checkpoint)?;
            if last.as_deref() == Some(name.as_bytes()) {
                break;
            }
            // A killed process's last commit may still be on its way to a server.
            tx.add_note(Note::Expect { name: self.checkpoint.clone(), value: last });
            tx.checkpoint(self.checkpoint.as_str(), name.as_str());
            match tx.commit() {
                Ok(()) => break,
                Err(Error::LeaseLost { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        let events = batch.len();
        batch.commit().map(|()| events)
    }
}
