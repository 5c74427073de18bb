//! Small tools for threads.
//!
//! Batches roll back while their thread unwinds, which poisons every mutex they touch. No user
//! code runs under our locks, so poison says nothing about the data and is ignored.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for a notification, or until `deadline` if there is one.
pub(crate) fn wait<'a, T>(
    condvar: &Condvar,
    guard: MutexGuard<'a, T>,
    deadline: Option<Instant>,
) -> MutexGuard<'a, T> {
    match deadline {
        None => condvar.wait(guard).unwrap_or_else(PoisonError::into_inner),
        Some(deadline) => {
            let timeout = deadline.saturating_duration_since(Instant::now());
            condvar.wait_timeout(guard, timeout).unwrap_or_else(PoisonError::into_inner).0
        }
    }
}

/// The earlier of two deadlines, where `None` is never.
pub(crate) fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

/// The message of a caught panic.
pub(crate) fn panic_message(payload: &(dyn std::any::Any + Send)) -> &str {
    let text = payload.downcast_ref::<&str>().copied();
    text.or(payload.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let thread = std::thread::Builder::new().name(name.to_owned()).spawn(work);
    thread.map_err(|error| Error::invalid(format!("cannot start a thread: {error}")))
}

pub(crate) fn add_waker(wakers: &mut Vec<Waker>, waker: &Waker) {
    if !wakers.iter().any(|known| known.will_wake(waker)) {
        wakers.push(waker.clone());
    }
}

/// Runs `future` on this thread. `None` if `deadline` passes first.
pub(crate) fn block_on<T>(future: impl Future<Output = T>, deadline: Option<Instant>) -> Option<T> {
    struct Unpark(std::thread::Thread);
    impl std::task::Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (waker, mut future) =
        (Waker::from(Arc::new(Unpark(std::thread::current()))), std::pin::pin!(future));
    loop {
        if let Poll::Ready(value) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(value);
        }
        match deadline {
            None => std::thread::park(),
            Some(deadline) => {
                std::thread::park_timeout(deadline.checked_duration_since(Instant::now())?)
            }
        }
    }
}

/// Seeded by the operating system, so that no two processes anywhere are likely to share a value.
pub(crate) fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::time::SystemTime::now())
}

/// Adds up the time that threads spend waiting, including those that still are.
#[derive(Debug, Default)]
pub(crate) struct WaitClock {
    pub threads: u32,
    /// The time waited up to `counted_to`; the rest is `threads` times the time since.
    waited: Duration,
    counted_to: Option<Instant>,
}

impl WaitClock {
    pub fn waited(&self) -> Duration {
        self.waited + self.counted_to.map_or(Duration::ZERO, |since| since.elapsed() * self.threads)
    }

    pub fn enter(&mut self) {
        self.count(self.threads + 1);
    }

    pub fn leave(&mut self) {
        self.count(self.threads - 1);
    }

    fn count(&mut self, threads: u32) {
        let now = Instant::now();
        self.waited += self
            .counted_to
            .replace(now)
            .map_or(Duration::ZERO, |since| (now - since) * self.threads);
        self.threads = threads;
    }
}
