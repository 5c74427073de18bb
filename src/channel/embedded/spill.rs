//! Moving a spillable channel's oldest events to disk.
//!
//! What is on disk is always a prefix of the channel, cut between transactions, so order holds
//! across both tiers and across a crash.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::state::State;
use super::waiting::{Side, Waiter};
use super::{Guard, Queue};
use crate::channel::backend::Terms;
use crate::contract::{Kind, Note};
use crate::error::{Error, Result};
use crate::event::IdSet;
use crate::store::Spill;
use crate::sync::lock;

/// How much a producer moves when it finds memory full.
const SPILL_BYTES: u64 = 2 << 20;
/// Takes in other channels or processes free space without telling us, so look again this often.
const STALL: Duration = Duration::from_millis(20);

impl Queue {
    /// Spills everything below `through`, or waits a little if the store has no room for it.
    pub(super) fn spill_or_block<'a>(
        &'a self,
        waiter: &mut Waiter<'a>,
        mut state: Guard<'a>,
        through: u64,
        within_limit: bool,
        terms: &Terms<'_>,
    ) -> Result<Guard<'a>> {
        if let Some(until) = state
            .memory
            .stalled_until
            .filter(|until| within_limit && through > 0 && *until > Instant::now())
        {
            if !std::mem::replace(&mut state.wants_room, true) {
                self.wake(state, &[Side::Consumers]);
                return Ok(self.lock());
            }
            return waiter.block(state, Some(until));
        }
        let wait_for_disk = terms.wait_for_disk;
        waiter.chore(state, move |queue| match queue.spill(through, within_limit) {
            Err(Error::Full | Error::TooLarge { .. }) => {
                queue.stall();
                Ok(())
            }
            Err(Error::DiskFull { .. }) if wait_for_disk => {
                queue.stall();
                Ok(())
            }
            spilled => spilled,
        })
    }

    fn stall(&self) {
        self.lock().memory.stalled_until = Some(Instant::now() + STALL);
    }

    pub(super) fn spill_everything(&self) -> Result<()> {
        let through = self.lock().end_id;
        if self.kind == Kind::Spillable { self.spill(through, true) } else { Ok(()) }
    }

    /// Spills what has waited long enough. Called regularly by the keeper.
    pub(super) fn spill_overdue(&self) {
        let mut state = self.lock();
        let first_pending =
            state.memory.shelf.iter().next().map_or(state.end_id, |entry| entry.placed.first_id);
        state.coalesce_deferred(first_pending);
        let Some(patience) = state.row.settings.spill_after else { return };
        let is_overdue = |since: Instant| since.elapsed() >= patience;
        let events = state.memory.shelf.iter().take_while(|entry| is_overdue(entry.since)).last();
        let notes =
            state.memory.deferred_since.filter(|since| is_overdue(*since)).map(|_| first_pending);
        let Some(through) = events.map(|entry| entry.commit_end).or(notes) else { return };
        let was_stalled = state.memory.stalled_until.is_some();
        drop(state);
        if let Err(error) = self.spill(through, true) {
            if !was_stalled {
                tracing::warn!(channel = %self.key.name, %error, "events stay in memory until they can be spilled");
            }
            self.stall();
        }
    }

    /// Writes every event below `through`, and the notes that go with them.
    pub(super) fn spill(&self, through: u64, within_limit: bool) -> Result<()> {
        let committer = self.committer()?;
        let chunk_bytes = committer.database.writer().round_bytes();
        loop {
            // Taken for each chunk, so that consumers' commits get their turn between them.
            let _one_at_a_time = lock(&self.spilling);
            let mut state = self.lock();
            let has_notes =
                state.memory.deferred.iter().any(|(after, _)| through > 0 && *after <= through);
            if state.row.next_id >= through && !has_notes {
                return Ok(());
            }
            state.memory.is_spilling = true;
            drop(state);
            // Takes already in line have split their events by tier, and must find them there.
            committer.drain(self);

            let spill = self.lock().next_spill(through, chunk_bytes);
            let _span = tracing::debug_span!("spill", channel = %self.key.name, events = spill.pending_size.events).entered();
            let written = committer.write_alone(
                |round| round.spill(&self.key, &spill, within_limit),
                |touched| {
                    touched.iter().for_each(|touched| self.lock().spilled(&spill, &touched.row))
                },
            );
            let mut state = self.lock();
            state.memory.is_spilling = false;
            self.wake(state, &[Side::Producers]);
            written?;
        }
    }
}

impl State {
    /// Where a spill that frees a useful amount of memory would end.
    pub(super) fn end_of_next_spill(&self) -> u64 {
        self.end_of_chunk(self.end_id, SPILL_BYTES)
    }

    fn end_of_chunk(&self, through: u64, bytes: u64) -> u64 {
        let (mut end, mut size) = (through, 0);
        for entry in self.memory.shelf.iter().take_while(|entry| entry.placed.first_id < through) {
            size += entry.placed.segment.footprint().bytes;
            if size >= bytes {
                return entry.commit_end;
            }
            end = end.max(entry.commit_end);
        }
        end.max(self.row.next_id)
    }

    fn next_spill(&mut self, through: u64, bytes: u64) -> Spill {
        let end_id = self.end_of_chunk(through, bytes);
        self.coalesce_deferred(end_id);
        let mut spill = Spill { end_id, passed: self.memory.passed, ..Spill::default() };
        for entry in self.memory.shelf.iter().take_while(|entry| entry.placed.first_id < end_id) {
            let mut pending = IdSet::default();
            pending.insert_except(entry.placed.ids(), &self.gone);
            spill.pending_size += pending.ranges().map(|ids| entry.placed.size_of(ids)).sum();
            spill.pending.insert_all(&pending);
            spill.segments.push(entry.placed.clone());
        }
        let due = self.memory.deferred.iter().filter(|(after, _)| *after <= end_id);
        spill.notes = due.map(|(_, note)| note.clone()).collect();
        spill
    }

    fn spilled(&mut self, spill: &Spill, row: &crate::store::ChannelRow) {
        self.row = row.clone();
        self.memory.shelf.discard(0..spill.end_id, &(0..spill.end_id).into());
        self.memory.pending -= spill.pending_size;
        self.memory.passed -= spill.passed;
        self.memory.stalled_until = None;
        // Puts went on meanwhile, but their notes wait for later ids.
        self.memory.deferred.retain(|(after, _)| *after > spill.end_id);
        self.memory.deferred_since = (!self.memory.deferred.is_empty()).then(Instant::now);
    }

    /// Of the checkpoints that could be written with everything below `end_id`, keeps the newest
    /// of each name.
    fn coalesce_deferred(&mut self, end_id: u64) {
        let mut seen = HashSet::new();
        self.memory.deferred.reverse();
        self.memory.deferred.retain(|(after, note)| match note {
            Note::Checkpoint { name, .. } if *after <= end_id => seen.insert(name.clone()),
            _ => true,
        });
        self.memory.deferred.reverse();
    }
}
