use std::time::Duration;

use super::embedded::Queue;
use super::{Channel, Store};
use crate::contract::{Kind, Settings};
use crate::error::{Error, Result};

/// Sets a channel's limits, then opens it as one of the three kinds.
///
/// A store keeps the settings, and every process obeys them. Opening an existing channel through a
/// builder replaces all of them; a channel that holds more than its new limits keeps everything.
///
/// ```
/// let channel = forebay::Channel::builder().max_events(10_000).memory()?;
/// # Ok::<(), forebay::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ChannelBuilder {
    settings: Settings,
    memory_bytes: Option<u64>,
}

impl ChannelBuilder {
    /// The most events held, leased ones included. No limit by default.
    pub fn max_events(mut self, events: u64) -> Self {
        self.settings.max_events = Some(events);
        self
    }

    /// The most bytes of bodies and headers held, leased ones included. No limit by default.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.settings.max_bytes = Some(bytes);
        self
    }

    /// The memory that the channel's events may occupy, bookkeeping included. At this point a
    /// memory channel is full, a spillable one spills, and a durable one waits for the disk.
    ///
    /// The default is 64 MiB, or for a memory channel twice `max_bytes` if that is more. One
    /// transaction that is larger is still admitted to a store, on its own.
    pub fn memory_bytes(mut self, bytes: u64) -> Self {
        self.memory_bytes = Some(bytes);
        self
    }

    /// Like [`memory_bytes`](Self::memory_bytes), as a number of events. No limit by default.
    pub fn memory_events(mut self, events: u64) -> Self {
        self.settings.memory_events = Some(events);
        self
    }

    /// Spaces each process's puts out so that they average no more than this.
    pub fn events_per_second(mut self, rate: u64) -> Self {
        self.settings.events_per_second = Some(rate);
        self
    }

    /// Spaces each process's puts out so that they average no more than this.
    pub fn bytes_per_second(mut self, rate: u64) -> Self {
        self.settings.bytes_per_second = Some(rate);
        self
    }

    /// How long an event may stay in a spillable channel's memory, which bounds what a crash can
    /// lose. One second by default; `None` spills only when memory is full.
    pub fn spill_after(mut self, wait: Option<Duration>) -> Self {
        self.settings.spill_after =
            wait.map(|wait| Duration::from_millis(wait.as_millis().min(1 << 48) as u64));
        self
    }

    /// Syncs each take commit before it returns. By default it is only written, which survives
    /// `kill -9`, and is synced within a second: a power cut can repeat the last takes.
    pub fn sync_takes(mut self, sync: bool) -> Self {
        self.settings.sync_takes = sync;
        self
    }

    /// Makes room in a full channel by dropping its oldest events, instead of waiting. They are
    /// counted in [`Stats`](crate::Stats) and logged. Off by default.
    ///
    /// Leased and sealed events are never dropped. Only the consuming process knows which are
    /// leased, so while another process consumes the channel, puts wait as usual.
    pub fn drop_oldest(mut self, drop: bool) -> Self {
        self.settings.drop_oldest = drop;
        self
    }

    /// Makes an event a dead letter after this many failed attempts. Off by default.
    ///
    /// An attempt is [`Batch::fail`](crate::Batch::fail), or a panic or crash while the event was
    /// leased alone. A rollback never is. After a panic or crash with a larger batch, its events
    /// are delivered singly. To know that, each take also writes to the store.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.settings.max_attempts = Some(attempts);
        self
    }

    /// A channel that lives in this process's memory only.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a limit is 0.
    pub fn memory(self) -> Result<Channel> {
        Ok(Channel::new(Queue::in_memory(self.settings(Kind::Memory)?), ()))
    }

    /// Opens or creates a channel whose puts are on disk when they return.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a limit is 0 or the channel exists as another kind.
    pub fn durable(self, store: &Store, name: &str) -> Result<Channel> {
        store.open_channel(name, Some(self.settings(Kind::Durable)?))
    }

    /// Opens or creates a channel that uses the store only when its consumer falls behind.
    ///
    /// # Errors
    /// As [`durable`](Self::durable), and [`Error::InUse`] if another process has it open.
    pub fn spillable(self, store: &Store, name: &str) -> Result<Channel> {
        store.open_channel(name, Some(self.settings(Kind::Spillable)?))
    }

    /// A spillable channel that only overflows, into a [temporary store](Store::temporary) that is
    /// deleted with it.
    ///
    /// # Errors
    /// If a limit is 0, or the temporary folder cannot be written.
    pub fn temporary(self) -> Result<Channel> {
        self.spill_after(None).spillable(&Store::temporary()?, "overflow")
    }

    fn settings(self, kind: Kind) -> Result<Settings> {
        let mut settings = Settings { kind, ..self.settings };
        let implied = settings
            .max_bytes
            .filter(|_| kind == Kind::Memory)
            .map_or(0, |max| max.saturating_mul(2));
        settings.memory_bytes = self.memory_bytes.unwrap_or(settings.memory_bytes.max(implied));
        let limits = [
            ("max_events", settings.max_events),
            ("max_bytes", settings.max_bytes),
            ("memory_events", settings.memory_events),
            ("memory_bytes", Some(settings.memory_bytes)),
            ("events_per_second", settings.events_per_second),
            ("bytes_per_second", settings.bytes_per_second),
            ("max_attempts", settings.max_attempts.map(u64::from)),
        ];
        match limits.into_iter().find(|(_, limit)| *limit == Some(0)) {
            Some((name, _)) => {
                Err(Error::invalid(format!("`{name}` is 0, and must be at least 1")))
            }
            None => Ok(settings),
        }
    }
}
