//! Where a store's commits stand, and which sleeping threads that concerns.
//!
//! Waking a thread costs about as much as writing a small commit. So whoever unlocks the pipeline wakes
//! only those whose wait is over, and one thread for each step that nobody is taking.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, Thread};
use std::time::Instant;

use super::Queue;
use super::commit::Commit;
use crate::channel::receipt::Ticket;
use crate::error::Error;
use crate::event::Tally;
use crate::store::Touched;
use crate::sync::lock;

#[derive(Default)]
pub(super) struct Pipeline {
    pub line: VecDeque<Commit>,
    /// Refused for now, by a limit or by another process's lock. They come before `line`.
    pub parked: Vec<Commit>,
    pub retry_parked: bool,
    pub is_writing: bool,
    pub unsynced: Vec<Unsynced>,
    pub is_syncing: bool,
    /// When the oldest write that no sync has covered was made.
    pub dirty_since: Option<Instant>,
    /// There may be work that no caller is waiting to do.
    pub needs_keeper: bool,
    pub is_stopping: bool,
    pub failure: Option<Error>,
    /// Threads that are handing the failure to the commits that were waiting.
    pub failing: usize,
    sleepers: Vec<Sleeper>,
}

/// A written round that waits for a sync.
#[derive(Default)]
pub(super) struct Unsynced {
    pub commits: Vec<Commit>,
    /// With the memory that each channel's puts held.
    pub channels: Vec<(Arc<Queue>, Touched, Tally)>,
}

/// What a thread sleeps for.
pub(super) enum Awaited {
    Commit(Arc<Ticket>),
    /// The end of all of a channel's commits.
    Drained(Arc<Queue>),
    UnattendedWork,
}

struct Sleeper {
    thread: Thread,
    awaited: Awaited,
    /// It has been woken, and has yet to look.
    is_called: bool,
}

impl Pipeline {
    pub fn can_write(&self) -> bool {
        !self.is_writing
            && (!self.line.is_empty() || (self.retry_parked && !self.parked.is_empty()))
    }

    pub fn can_sync(&self) -> bool {
        !self.is_syncing && !self.unsynced.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.line.is_empty() && self.unsynced.is_empty() && !self.is_writing
    }

    /// The store has stopped, and no thread still holds a commit whose outcome it will tell.
    pub fn has_failed_every_commit(&self) -> bool {
        self.failure.is_some() && self.failing == 0 && !self.is_syncing && self.is_idle()
    }

    /// The threads to wake now.
    fn call_sleepers(&mut self) -> Vec<Thread> {
        let (mut needs_writer, mut needs_syncer) = (self.can_write(), self.can_sync());
        let has_failed = self.has_failed_every_commit();
        let mut called = Vec::new();
        for Sleeper { thread, awaited, is_called } in &mut self.sleepers {
            let (is_over, would_write, would_sync) = match awaited {
                Awaited::Commit(ticket) => {
                    let is_written = ticket.written.load(SeqCst);
                    (ticket.is_done(), !is_written, is_written)
                }
                Awaited::Drained(queue) => (queue.outstanding.load(SeqCst) == 0, true, true),
                Awaited::UnattendedWork => (self.is_stopping, self.needs_keeper, self.needs_keeper),
            };
            let has_reason = is_over
                || has_failed
                || (would_sync && std::mem::take(&mut needs_syncer))
                || (would_write && std::mem::take(&mut needs_writer));
            if has_reason && !std::mem::replace(is_called, true) {
                // The next sync must not wait for those who only have to return.
                called.insert(if is_over { called.len() } else { 0 }, thread.clone());
            }
        }
        called
    }
}

/// The locked pipeline. Dropping it wakes those whom the changes concern.
pub(super) struct Guard<'a> {
    mutex: &'a Mutex<Pipeline>,
    // Before `wake_ups`, so that nobody is woken to find it locked.
    pipeline: MutexGuard<'a, Pipeline>,
    wake_ups: WakeUps,
}

struct WakeUps(Vec<Thread>);

impl<'a> Guard<'a> {
    pub fn of(mutex: &'a Mutex<Pipeline>) -> Self {
        Self { mutex, pipeline: lock(mutex), wake_ups: WakeUps(Vec::new()) }
    }

    /// Unlocks until there is a reason to look again, or `deadline` passes.
    pub fn sleep(mut self, awaited: Awaited, deadline: Option<Instant>) -> Self {
        let (mutex, me) = (self.mutex, thread::current());
        self.sleepers.push(Sleeper { thread: me.clone(), awaited, is_called: false });
        drop(self);
        match deadline {
            None => thread::park(),
            Some(deadline) => {
                thread::park_timeout(deadline.saturating_duration_since(Instant::now()))
            }
        }
        let mut guard = Self::of(mutex);
        guard.sleepers.retain(|sleeper| sleeper.thread.id() != me.id());
        guard
    }
}

impl Drop for Guard<'_> {
    fn drop(&mut self) {
        self.wake_ups.0 = self.pipeline.call_sleepers();
    }
}

impl Drop for WakeUps {
    fn drop(&mut self) {
        self.0.iter().for_each(Thread::unpark);
    }
}

impl Deref for Guard<'_> {
    type Target = Pipeline;

    fn deref(&self) -> &Pipeline {
        &self.pipeline
    }
}

impl DerefMut for Guard<'_> {
    fn deref_mut(&mut self) -> &mut Pipeline {
        &mut self.pipeline
    }
}
