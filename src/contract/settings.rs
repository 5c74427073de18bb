use std::fmt;
use std::time::Duration;

use crate::error::Error;
use crate::event::Tally;

/// Where a channel keeps its events, and so what survives a crash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// In memory only: nothing outlives the process.
    Memory,
    /// In memory while the consumer keeps up, and on disk, in order, when it does not.
    Spillable,
    /// On disk before a put returns.
    Durable,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Memory => "memory",
            Self::Spillable => "spillable",
            Self::Durable => "durable",
        })
    }
}

/// A store on PostgreSQL keeps them as JSON, under these names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Settings {
    pub kind: Kind,
    pub max_events: Option<u64>,
    pub max_bytes: Option<u64>,
    pub memory_events: Option<u64>,
    pub memory_bytes: u64,
    pub events_per_second: Option<u64>,
    pub bytes_per_second: Option<u64>,
    pub spill_after: Option<Duration>,
    pub sync_takes: bool,
    pub drop_oldest: bool,
    pub max_attempts: Option<u32>,
}

impl Settings {
    pub fn capacity(&self) -> Tally {
        Tally::limit(self.max_events, self.max_bytes)
    }

    pub fn memory(&self) -> Tally {
        Tally::limit(self.memory_events, Some(self.memory_bytes))
    }

    /// Refuses a transaction that would not fit even if the channel were empty.
    #[inline]
    pub fn check_size(&self, size: Tally) -> Result<(), Error> {
        let limits = [Some(self.capacity()), (self.kind == Kind::Memory).then(|| self.memory())];
        match limits.into_iter().flatten().find(|limit| !size.within(*limit)) {
            None => Ok(()),
            Some(limit) if size.events > limit.events => {
                Err(Error::TooLarge { size: size.events, limit: limit.events, unit: "events" })
            }
            Some(limit) => {
                Err(Error::TooLarge { size: size.bytes, limit: limit.bytes, unit: "bytes" })
            }
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            kind: Kind::Durable,
            max_events: None,
            max_bytes: None,
            memory_events: None,
            memory_bytes: 64 << 20,
            events_per_second: None,
            bytes_per_second: None,
            spill_after: Some(Duration::from_secs(1)),
            sync_takes: false,
            drop_oldest: false,
            max_attempts: None,
        }
    }
}
