use std::sync::{Condvar, Mutex};
use std::task::Waker;
use std::time::Instant;

use crate::sync::{self, lock};

/// Says that something may have changed. Read the count, look, and wait only if it has not moved.
#[derive(Default)]
pub(super) struct Signal {
    state: Mutex<(u64, Vec<Waker>)>,
    raised: Condvar,
}

impl Signal {
    pub fn count(&self) -> u64 {
        lock(&self.state).0
    }

    pub fn raise(&self) {
        let mut state = lock(&self.state);
        state.0 += 1;
        let tasks = std::mem::take(&mut state.1);
        drop(state);
        self.raised.notify_all();
        tasks.into_iter().for_each(Waker::wake);
    }

    pub fn wait(&self, seen: u64, until: Instant) {
        let mut state = lock(&self.state);
        while state.0 == seen && Instant::now() < until {
            state = sync::wait(&self.raised, state, Some(until));
        }
    }

    pub fn add_task(&self, waker: &Waker) {
        sync::add_waker(&mut lock(&self.state).1, waker);
    }
}
