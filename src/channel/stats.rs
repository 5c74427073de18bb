use std::time::Duration;

use serde::Serializer;

use crate::contract::Kind;
use crate::event::{Tally, now_millis};
use crate::store::ChannelRow;

/// A snapshot of one channel.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The channel's name.
    pub name: String,
    /// Where it keeps its events.
    pub kind: Kind,
    /// Everything put and not yet removed, leased or not: `in_memory` plus `on_disk`.
    pub held: Tally,
    /// The part of `held` that a crash would lose.
    pub in_memory: Tally,
    /// The part of `held` that is in the store.
    pub on_disk: Tally,
    /// The part of `held` that this process's consumers have leased.
    pub leased: Tally,
    /// The limit on `held.events`.
    pub max_events: Option<u64>,
    /// The limit on `held.bytes`.
    pub max_bytes: Option<u64>,
    /// Everything ever put.
    pub put: Tally,
    /// Everything ever removed: taken, dead-lettered, dropped, purged or damaged.
    pub removed: Tally,
    /// Events dropped to make room, under [`ChannelBuilder::drop_oldest`](crate::ChannelBuilder::drop_oldest).
    pub dropped_events: u64,
    /// Events that failed their checksum and were set aside instead of being delivered.
    pub damaged_events: u64,
    /// Dead letters held now.
    pub dead_letters: u64,
    /// Whether the stream has been finished.
    pub finished: bool,
    /// What the store has of [`Channel::report_error`](crate::Channel::report_error) since the last take.
    pub last_error: Option<String>,
    /// How long the oldest event has been held.
    #[serde(rename = "oldest_age_seconds", serialize_with = "optional_seconds")]
    pub oldest_age: Option<Duration>,
    /// The time that this process's producers have spent blocked for room or by a rate limit.
    #[serde(rename = "producer_wait_seconds", serialize_with = "seconds")]
    pub producer_wait: Duration,
    /// The time that this process's consumers have spent blocked for events.
    #[serde(rename = "consumer_wait_seconds", serialize_with = "seconds")]
    pub consumer_wait: Duration,
}

impl Stats {
    /// What the store alone knows.
    pub(crate) fn stored(row: &ChannelRow, oldest_at: Option<u64>) -> Self {
        Self {
            name: row.key.name.to_string(),
            kind: row.settings.kind,
            held: row.held(),
            in_memory: Tally::ZERO,
            on_disk: row.held(),
            leased: Tally::ZERO,
            max_events: row.settings.max_events,
            max_bytes: row.settings.max_bytes,
            put: row.put,
            removed: row.removed,
            dropped_events: row.dropped_events,
            damaged_events: row.damaged_events,
            dead_letters: row.dead_events,
            finished: row.finished,
            last_error: None,
            oldest_age: oldest_at.map(|at| Duration::from_millis(now_millis().saturating_sub(at))),
            producer_wait: Duration::ZERO,
            consumer_wait: Duration::ZERO,
        }
    }
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

fn optional_seconds<S: Serializer>(
    age: &Option<Duration>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&age.map(|age| age.as_secs_f64()), serializer)
}
