use std::time::Duration;

use super::label;

/// When a batch closes, and how long a failing one is retried.
#[derive(Debug, Clone)]
#[must_use]
pub struct Policy {
    pub(crate) max_events: usize,
    pub(super) max_bytes: u64,
    /// A cap on the events' own bytes, for a job with a speed limit.
    pub(crate) max_event_bytes: u64,
    pub(super) max_age: Duration,
    pub(super) queue_length: usize,
    pub(super) label_prefix: String,
    pub(super) max_retries: Option<u32>,
    pub(super) retry_for: Duration,
    first_pause: Duration,
    longest_pause: Duration,
    pub(crate) rejects_bad_events: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            max_events: 500_000,
            max_bytes: 16 << 20,
            max_event_bytes: u64::MAX,
            max_age: Duration::from_secs(1),
            queue_length: 1,
            label_prefix: "forebay_".to_owned(),
            max_retries: None,
            retry_for: Duration::from_secs(15 * 60),
            first_pause: Duration::from_millis(100),
            longest_pause: Duration::from_secs(10),
            rejects_bad_events: false,
        }
    }
}

impl Policy {
    /// Closes a batch at this many events; 500,000 by default.
    pub fn max_events(mut self, events: usize) -> Self {
        self.max_events = events.max(1);
        self
    }

    /// Closes a batch before its events and their encoding together pass this size, which is
    /// therefore what it holds in memory; 16 MiB by default. A larger event goes alone.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.max_bytes = bytes;
        self
    }

    /// Closes a batch when its oldest event was put this long ago; 1 s by default.
    pub fn max_age(mut self, age: Duration) -> Self {
        self.max_age = age;
        self
    }

    /// How many batches are prepared while one is being sent; 1 by default, and 1,024 at most.
    pub fn queue_length(mut self, batches: usize) -> Self {
        self.queue_length = batches.min(1024);
        self
    }

    /// What new labels start with; `forebay_` by default. 43 characters follow it.
    pub fn label_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.label_prefix = prefix.into();
        self
    }

    /// Gives up on a batch after this many retries. By default only time limits them.
    pub fn max_retries(mut self, retries: u32) -> Self {
        self.max_retries = Some(retries);
        self
    }

    /// Gives up on a batch that still fails this long after its first failure; 15 minutes by
    /// default. `Duration::MAX` is never.
    pub fn retry_for(mut self, patience: Duration) -> Self {
        self.retry_for = patience;
        self
    }

    /// The pause before a retry doubles from `first` up to `longest`, and is then shortened at
    /// random by up to half; 100 ms and 10 s by default.
    pub fn backoff(mut self, first: Duration, longest: Duration) -> Self {
        (self.first_pause, self.longest_pause) = (first, longest);
        self
    }

    /// Makes dead letters of the events that the sink cannot encode or the target refuses, and
    /// sends the rest. By default such an event stops the manager. In a job, `errorLimit` decides.
    pub fn reject_bad_events(mut self, rejects: bool) -> Self {
        self.rejects_bad_events = rejects;
        self
    }

    pub(super) fn pause_after(&self, attempts: u32) -> Duration {
        let doubled = self.first_pause.saturating_mul(2u32.saturating_pow(attempts - 1));
        let full = doubled.min(self.longest_pause);
        full - full / 2048 * (label::random() % 1024) as u32
    }
}
