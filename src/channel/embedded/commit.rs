//! One commit on its way through the committer, and what its queues do at each stage.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use super::Queue;
use super::waiting::Side;
use crate::channel::backend::{Chain, Part, Terms, Wait};
use crate::channel::receipt::Ticket;
use crate::contract::{Change, Kind};
use crate::error::{Error, Result};
use crate::event::Tally;
use crate::store::{Fallible, Fault, Round, Touched};

pub(super) struct Commit {
    pub parts: Vec<Part>,
    pub ticket: Arc<Ticket>,
    pub sync: bool,
    pub attended: bool,
    pub chain: Option<Arc<Chain>>,
    wait: Wait<'static>,
    wait_for_disk: bool,
}

impl Commit {
    pub fn new(parts: Vec<Part>, terms: &Terms<'_>) -> Self {
        let wait = terms.wait.for_thread();
        let Terms { sync, attended, wait_for_disk, .. } = *terms;
        let commit = Self {
            parts,
            ticket: Arc::default(),
            sync,
            attended,
            chain: terms.chain.cloned(),
            wait,
            wait_for_disk,
        };
        commit.queues().for_each(|(queue, _)| _ = queue.outstanding.fetch_add(1, SeqCst));
        commit
    }

    pub fn queues(&self) -> impl Iterator<Item = (&Queue, &Part)> {
        self.parts.iter().filter_map(|part| Some((Queue::of(part)?, part)))
    }

    pub fn put_bytes(&self) -> u64 {
        self.parts
            .iter()
            .map(|part| part.change.put_size.bytes + 8 * part.change.put_size.events)
            .sum()
    }

    pub fn has_puts(&self) -> bool {
        self.parts.iter().any(|part| !part.change.put.is_empty())
    }

    pub fn has_takes(&self) -> bool {
        self.parts.iter().any(|part| !part.change.remove.is_empty())
    }

    pub fn changes_anything(&self) -> bool {
        self.parts.iter().any(|part| !part.change.is_empty())
    }

    /// The error of an earlier commit of the same producer.
    pub fn earlier_failure(&self) -> Option<Error> {
        self.chain.as_ref()?.error()
    }

    pub fn is_held_up(&self) -> bool {
        self.chain.as_ref().is_some_and(|chain| chain.held_up.load(Relaxed))
    }

    pub fn set_held_up(&self, is_held_up: bool) {
        self.chain.iter().for_each(|chain| chain.held_up.store(is_held_up, Relaxed));
    }

    /// Adds the commit to `round`, whole or not at all. The inner error is a refusal, which leaves
    /// the round good for the others.
    pub fn write(&self, round: &mut Round<'_>) -> Fallible<Result<(), Fault>> {
        let on_disk: Vec<_> =
            self.queues().map(|(queue, part)| queue.share_on_disk(part)).collect();
        let changes = || {
            self.queues()
                .zip(&on_disk)
                .map(|((queue, part), share)| (&queue.key, share.as_ref().unwrap_or(&part.change)))
        };
        for (channel, change) in changes() {
            match round.check(channel, change) {
                Err(fault)
                    if fault.is_disk_full()
                        || matches!(fault, Fault::Refused(_) | Fault::NoSuchChannel(_)) =>
                {
                    return Ok(Err(fault));
                }
                checked => checked?,
            }
        }
        changes().try_for_each(|(channel, change)| round.apply(channel, change)).map(Ok)
    }

    /// Decides whether a commit that was refused with `error` should wait and be tried again.
    /// If not, returns the error for its caller. `TimedOut` is another process's write lock.
    pub fn gives_up(&self, error: Error, can_drain: impl Fn() -> bool) -> Option<Error> {
        let is_busy = matches!(error, Error::TimedOut);
        let can_wait = match error {
            Error::Full | Error::DiskFull { .. } if self.wait_for_disk => {
                self.has_puts() && can_drain()
            }
            Error::Full | Error::TimedOut => true,
            _ => false,
        };
        if !can_wait {
            return Some(error);
        }
        for (queue, _) in self.queues() {
            let mut state = queue.lock();
            if state.closed || (state.leaving && !is_busy) {
                return Some(Error::Closed);
            }
            state.wants_room |= !is_busy;
            queue.wake(state, &[Side::Consumers]);
        }
        match self.wait {
            Wait::Never => Some(error),
            Wait::Until(deadline) if Instant::now() >= deadline => Some(Error::TimedOut),
            _ => None,
        }
    }

    pub fn succeed(mut self) {
        // Leases end first, so that the caller finds its uncommitted events available again.
        self.release_leases();
        self.leave_queues();
        self.parts.clear();
        self.ticket.complete(Ok(()));
    }

    pub fn release_leases(&mut self) {
        for part in &mut self.parts {
            // The commit itself has told the store of their end.
            part.leases.iter_mut().for_each(|lease| lease.recorded = false);
            part.leases.clear();
        }
    }

    pub fn fail(mut self, error: Error) {
        let is_unwritten = !self.ticket.written.load(SeqCst);
        for (queue, part) in self.queues().filter(|(_, part)| !part.change.put.is_empty()) {
            queue.give_up_room(&part.change, is_unwritten);
        }
        self.leave_queues();
        let parts = std::mem::take(&mut self.parts);
        match self.chain.take() {
            Some(chain) => chain.fail(&error, parts),
            None => drop(parts),
        }
        self.ticket.complete(Err(error));
    }

    fn leave_queues(&self) {
        self.queues().for_each(|(queue, _)| _ = queue.outstanding.fetch_sub(1, SeqCst));
    }
}

impl Queue {
    /// For a spillable channel, the part of a take that concerns the store.
    fn share_on_disk(&self, part: &Part) -> Option<Change> {
        if self.kind != Kind::Spillable {
            return None;
        }
        let state = self.lock();
        Some(Change {
            remove: state.ids_on_disk(&part.change),
            remove_size: part.change.remove_size - state.size_in_memory(part),
            notes: part.change.notes.clone(),
            ..Change::default()
        })
    }

    /// A round with `parts` of this channel is written. Returns whether it revealed puts or an end
    /// by another process, which must be synced before they are shown.
    pub(super) fn written<'a>(
        &self,
        touched: &Touched,
        parts: impl Iterator<Item = &'a Part>,
    ) -> bool {
        let mut state = self.lock();
        let is_news = touched.first_new_id > state.row.next_id
            || (touched.row.finished && !state.row.finished);
        for part in parts {
            state.reserved -= part.change.put_size;
            let in_memory =
                if self.kind == Kind::Spillable { state.size_in_memory(part) } else { Tally::ZERO };
            state.settle(&part.change, in_memory, true);
        }
        let was_changed_outside = touched.row.generation != state.row.generation;
        let generation = touched.row.generation.max(state.row.generation);
        state.row = touched.row.clone();
        state.row.generation = generation;
        // This process goes on as the kind that it opened.
        state.row.settings.kind = self.kind;
        self.wake(state, if was_changed_outside { &Side::BOTH } else { &[Side::Producers] });
        is_news
    }

    /// The round is synced, so consumers may see it.
    pub(super) fn synced(&self, touched: Touched, landed: Tally) {
        let mut state = self.lock();
        state.in_flight -= landed;
        state.publish(touched.row.next_id, touched.row.finished);
        state.offer_to_cache(touched.appended);
        self.wake(state, &Side::BOTH);
    }
}
