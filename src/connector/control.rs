//! What the tasks of one run have in common: its stop signal, its speed caps and its rejects.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Instant;

use super::{JobError, Rejects, Result};
use crate::event::Tally;
use crate::pace::Pace;
use crate::sync::{self, lock};

pub(crate) struct Shared {
    pub stop: Stop,
    /// One for each side, so that a backlog left by an earlier process is capped too.
    pub reading: Throttle,
    pub writing: Throttle,
    pub rejects: Rejects,
    pub is_persistent: bool,
}

#[derive(Default)]
pub(crate) struct Stop {
    is_requested: AtomicBool,
    sleepers: Mutex<()>,
    alarm: Condvar,
}

impl Stop {
    pub fn request(&self) {
        let _none_falls_asleep = lock(&self.sleepers);
        self.is_requested.store(true, SeqCst);
        self.alarm.notify_all();
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.is_requested.load(SeqCst) { Err(JobError::Stopped) } else { Ok(()) }
    }

    /// `None` sleeps until the run stops.
    pub fn sleep_until(&self, deadline: Option<Instant>) -> Result<()> {
        let mut sleepers = lock(&self.sleepers);
        while !self.is_requested.load(SeqCst) {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return Ok(());
            }
            sleepers = sync::wait(&self.alarm, sleepers, deadline);
        }
        Err(JobError::Stopped)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Rates {
    pub records: Option<u64>,
    pub bytes: Option<u64>,
}

/// A cap on speed, which threads can share.
pub(crate) struct Throttle {
    rates: Rates,
    pace: Mutex<Pace>,
}

impl Throttle {
    pub fn new(rates: Rates) -> Self {
        Self { rates, pace: Mutex::default() }
    }

    /// What the caps allow in one of this many parts of a second.
    pub fn allowance(&self, parts: u64) -> Tally {
        let share = |rate: Option<u64>| rate.map(|rate| (rate / parts).max(1));
        Tally::limit(share(self.rates.records), share(self.rates.bytes))
    }

    /// Waits until `work` has been paid for in time.
    pub fn pay(&self, work: Tally, stop: &Stop) -> Result<()> {
        let paid_at = {
            let mut pace = lock(&self.pace);
            pace.charge(work, self.rates.records, self.rates.bytes);
            pace.busy_until()
        };
        paid_at.map_or(Ok(()), |until| stop.sleep_until(Some(until)))
    }
}
