//! What the threads of one flush manager tell each other.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::FlushError;
use crate::channel::Channel;
use crate::sync::{self, lock};

/// What a flush manager has done since it started.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// Batches delivered.
    pub batches: u64,
    /// The events in them.
    pub events: u64,
    /// The size of their bodies.
    pub bytes: u64,
    /// Attempts that were repeated.
    pub retries: u64,
    /// Bad events that were set aside.
    pub rejected: u64,
}

pub(crate) struct Control {
    pub(super) channel: Channel,
    /// Takes neither linger nor wait on an empty channel. It follows from `status`.
    pub(super) is_hurried: AtomicBool,
    status: Mutex<Status>,
    changed: Condvar,
}

#[derive(Default)]
pub(super) struct Status {
    pub report: Report,
    /// Calls of `flush` that are waiting.
    pub flushes: usize,
    /// The preparing thread must end, for now or for good.
    pub is_halted: bool,
    pub is_stopping: bool,
    /// A batch may have left the channel that `report` and `failure` do not show yet.
    pub is_releasing: bool,
    pub failure: Option<FlushError>,
}

impl Status {
    pub fn may_prepare(&self) -> bool {
        !self.is_halted && !self.is_stopping
    }
}

impl Control {
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            is_hurried: false.into(),
            status: Mutex::default(),
            changed: Condvar::new(),
        }
    }

    pub(super) fn status(&self) -> MutexGuard<'_, Status> {
        lock(&self.status)
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Status)) {
        let mut status = self.status();
        change(&mut status);
        let is_hurried = status.flushes > 0 || !status.may_prepare();
        self.is_hurried.store(is_hurried, SeqCst);
        drop(status);
        self.changed.notify_all();
        if is_hurried {
            self.channel.wake_consumers();
        }
    }

    /// Waits while `holds`, for no longer than `limit`.
    pub(super) fn wait_while(&self, limit: Duration, holds: impl Fn(&Status) -> bool) {
        let (mut status, deadline) = (self.status(), Instant::now().checked_add(limit));
        while holds(&status) && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            status = sync::wait(&self.changed, status, deadline);
        }
    }
}
