//! How a call waits, for a thread and for an async task alike.
//!
//! Puts and takes are loops over the locked state. When one cannot go on it either *blocks* until
//! something changes, or has a *chore* to do outside the lock. A thread does both in place. A task
//! leaves its waker and returns, and its chores are done by a helper thread.

use std::task::Waker;
use std::time::{Duration, Instant};

use super::{Guard, Queue};
use crate::channel::backend::Wait;
use crate::contract::Kind;
use crate::error::{Error, Result};
use crate::sync::{self, WaitClock};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Producers,
    Consumers,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Producers, Self::Consumers];

    fn would_block(self) -> Error {
        match self {
            Self::Producers => Error::Full,
            Self::Consumers => Error::Empty,
        }
    }
}

#[derive(Default)]
pub(super) struct Waiters {
    pub clock: WaitClock,
    /// They have been woken and not yet run, so waking them again would be a wasted system call.
    notified: bool,
    tasks: Vec<Waker>,
    helper_is_busy: bool,
    /// The helper's error, kept for the next task that has a chore.
    helper_error: Option<Error>,
}

/// One call's way of waiting.
pub(super) struct Waiter<'a> {
    queue: &'a Queue,
    side: Side,
    wait: Wait<'a>,
    has_checked_store: bool,
}

impl<'a> Waiter<'a> {
    pub fn new(queue: &'a Queue, side: Side, wait: Wait<'a>) -> Self {
        Self { queue, side, wait, has_checked_store: false }
    }

    pub fn is_task(&self) -> bool {
        matches!(self.wait, Wait::Task(_))
    }

    /// Whether the caller's patience has run out.
    pub fn is_over(&self) -> bool {
        match self.wait {
            Wait::Forever => false,
            Wait::Never | Wait::Task(_) => true,
            Wait::Until(deadline) => Instant::now() >= deadline,
        }
    }

    /// Waits until the state changes or `until` passes.
    pub fn block(&mut self, mut state: Guard<'a>, until: Option<Instant>) -> Result<Guard<'a>> {
        let side = self.side as usize;
        if let Wait::Task(waker) = self.wait {
            sync::add_waker(&mut state.waiters[side].tasks, waker);
            let Some(until) = until else { return Err(self.side.would_block()) };
            return self.chore(state, move |_| {
                // In short steps, because this side's other chores wait meanwhile.
                std::thread::sleep(
                    until.saturating_duration_since(Instant::now()).min(Duration::from_millis(50)),
                );
                Ok(())
            });
        }
        if self.is_over() {
            // Another process may have made room or put events since we last looked.
            if self.queue.kind == Kind::Durable
                && !std::mem::replace(&mut self.has_checked_store, true)
            {
                return self.chore(state, |queue| queue.committer()?.notice_other_processes());
            }
            let never_waited = matches!(self.wait, Wait::Never);
            return Err(if never_waited { self.side.would_block() } else { Error::TimedOut });
        }

        let deadline = if let Wait::Until(deadline) = self.wait { Some(deadline) } else { None };
        let waiters = &mut state.waiters[side];
        waiters.clock.enter();
        waiters.notified = false;
        state = sync::wait(&self.queue.wake_ups[side], state, sync::earliest(deadline, until));
        state.waiters[side].clock.leave();
        Ok(state)
    }

    /// Gets `chore` done outside the lock. The state may be anything afterwards.
    pub fn chore(
        &mut self,
        mut state: Guard<'a>,
        chore: impl FnOnce(&Queue) -> Result<()> + Send + 'static,
    ) -> Result<Guard<'a>> {
        let Wait::Task(waker) = self.wait else {
            drop(state);
            return chore(self.queue).map(|()| self.queue.lock());
        };
        let (side, waiters) = (self.side, &mut state.waiters[self.side as usize]);
        if let Some(error) = waiters.helper_error.take() {
            return Err(error);
        }
        sync::add_waker(&mut waiters.tasks, waker);
        if !waiters.helper_is_busy {
            let queue = self.queue.arc();
            let help = move || {
                let outcome =
                    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| chore(&queue)));
                let mut state = queue.lock();
                let waiters = &mut state.waiters[side as usize];
                waiters.helper_is_busy = false;
                waiters.helper_error = match outcome {
                    Ok(outcome) => outcome.err(),
                    Err(panic) => Some(Error::invalid(format!(
                        "internal error: {}",
                        sync::panic_message(&*panic)
                    ))),
                };
                queue.wake(state, &[side]);
            };
            sync::spawn("forebay-helper", help)?;
            waiters.helper_is_busy = true;
        }
        Err(side.would_block())
    }
}

impl Queue {
    /// Unlocks the state, then wakes whoever waits on `sides`.
    pub(super) fn wake(&self, mut state: Guard<'_>, sides: &[Side]) {
        let (mut has_threads, mut tasks) = ([false; 2], Vec::new());
        for &side in sides {
            let waiters = &mut state.waiters[side as usize];
            has_threads[side as usize] =
                waiters.clock.threads > 0 && !std::mem::replace(&mut waiters.notified, true);
            tasks.append(&mut waiters.tasks);
        }
        drop(state);
        for (wake_up, _) in self.wake_ups.iter().zip(has_threads).filter(|(_, waiting)| *waiting) {
            wake_up.notify_all();
        }
        tasks.into_iter().for_each(Waker::wake);
    }
}
