use std::time::SystemTime;

use crate::event::{Event, EventRef};

/// An event that was taken out of its channel because it could not be processed.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The id it had in the channel. A retried event gets a new one.
    pub id: u64,
    /// The body and headers, unchanged.
    pub event: Event,
    /// When it was put.
    pub enqueued_at: SystemTime,
    /// Its failed attempts, if the channel counts them.
    pub attempts: u32,
    /// What the consumer or the operator said was wrong.
    pub reason: String,
}

impl DeadLetter {
    pub(crate) const CRASH: &str = "the process died while it held this event";

    pub(crate) fn of(event: EventRef<'_>, attempts: u32, reason: String) -> Self {
        Self {
            id: event.id(),
            event: event.to_event(),
            enqueued_at: event.enqueued_at(),
            attempts,
            reason,
        }
    }
}
