//! Finding room for a commit, and starting it.

use std::sync::Arc;

use super::state::State;
use super::waiting::{Side, Waiter};
use super::{Guard, Queue};
use crate::channel::backend::{Part, Terms, not_one_store};
use crate::channel::receipt::Receipt;
use crate::contract::{Change, Kind, Note};
use crate::error::{Error, Result};
use crate::event::{IdSet, Tally};
use crate::sync::lock;

/// How many ids a spillable channel may use between two syncs.
const ID_BLOCK: u64 = 1 << 24;

impl Queue {
    pub(super) fn submit_durable(
        &self,
        parts: &mut Vec<Part>,
        terms: &Terms<'_>,
    ) -> Result<Receipt> {
        let committer = self.committer()?;
        let mut puts = Vec::new();
        for part in parts.iter() {
            let in_this_store = |queue: &&Queue| {
                queue.store.as_ref().is_some_and(|its| Arc::ptr_eq(its, committer))
            };
            let queue =
                Self::of(part).filter(in_this_store).filter(|queue| queue.kind == Kind::Durable);
            let queue = queue.ok_or_else(not_one_store)?;
            if !part.change.put.is_empty() {
                puts.push((queue, &part.change));
            }
        }
        // One order for everyone, or two commits could each hold the room that the other awaits.
        puts.sort_by_key(|(queue, _)| queue.key.number);
        for (index, (queue, change)) in puts.iter().enumerate() {
            match queue.find_room(change, terms) {
                Ok(mut state) => {
                    state.reserved += change.put_size;
                    state.in_flight += change.footprint();
                }
                Err(error) => {
                    puts[..index]
                        .iter()
                        .for_each(|(queue, change)| queue.give_up_room(change, true));
                    return Err(error);
                }
            }
        }
        // If this fails the store has stopped for good, and reservations no longer matter.
        committer.submit(parts, terms)
    }

    /// Undoes what a durable put reserved. Its room is already free if it was written.
    pub(super) fn give_up_room(&self, change: &Change, is_unwritten: bool) {
        let mut state = self.lock();
        state.in_flight -= change.footprint();
        if is_unwritten {
            state.reserved -= change.put_size;
        }
        self.wake(state, &[Side::Producers]);
    }

    /// Whether nobody has retried or purged the dead letters of `change` since they were read.
    fn are_still_dead(&self, state: &State, change: &Change) -> Result<bool> {
        let letters: IdSet =
            change.notes.iter().filter_map(Note::revived).map(|id| id..id + 1).collect();
        let Some(committer) = self.store.as_ref().filter(|_| !letters.is_empty()) else {
            return Ok(letters.ids().all(|id| state.memory.dead.contains_key(&id)));
        };
        // One stays on disk until its new event is spilled, and the note stays until after that.
        let mut revived = state.memory.deferred.iter().filter_map(|(_, note)| note.revived());
        Ok(!revived.any(|id| letters.contains(id))
            && committer.database.read(|reader| {
                letters
                    .ids()
                    .try_fold(true, |all, id| Ok(all && reader.has_dead_letter(&self.key, id)?))
            })?)
    }

    pub(super) fn submit_in_memory(
        &self,
        parts: &mut Vec<Part>,
        terms: &Terms<'_>,
    ) -> Result<Receipt> {
        let [part] = parts.as_slice() else { return Err(not_one_store()) };
        let change = &part.change;
        let mut state = if change.put.is_empty() {
            self.await_settled_tiers(change, terms)?
        } else if part.leases.is_empty() {
            self.find_room(change, terms)?
        } else {
            return Err(not_one_store());
        };
        if !change.notes.is_empty() && !self.are_still_dead(&state, change)? {
            return Err(Error::LeaseLost { channel: self.key.name.to_string() });
        }

        let in_memory = state.size_in_memory(part);
        let touches_disk =
            in_memory != change.remove_size || !change.notes.iter().all(Note::can_wait);
        if self.kind == Kind::Spillable && change.put.is_empty() && touches_disk {
            // Under the lock, so that no spill moves the events before this is in line.
            return self.committer()?.submit(parts, terms);
        }
        if !change.put.is_empty() {
            state.append_in_memory(change);
        }
        state.settle(change, in_memory, false);
        self.wake(state, if change.put.is_empty() { &Side::BOTH } else { &[Side::Consumers] });
        parts.clear();
        Ok(Receipt::GOOD)
    }

    /// Waits until no spill is under way, and until what `change` needs on disk is there.
    fn await_settled_tiers<'a>(&'a self, change: &Change, terms: &Terms<'a>) -> Result<Guard<'a>> {
        let mut waiter = Waiter::new(self, Side::Producers, terms.wait);
        let mut state = self.lock();
        if self.kind == Kind::Memory {
            return Ok(state);
        }
        // A seal may pass the store's limit, since it is its own batch's commit that makes room.
        let within_limit = !change.notes.iter().any(|note| matches!(note, Note::Seal(_)));
        let mut through = 0;
        for note in &change.notes {
            match note {
                Note::Seal(seal) => through = seal.ids.ranges().last().map_or(0, |ids| ids.end),
                Note::Finish => (state.finishing, through) = (true, state.end_id),
                _ => {}
            }
        }
        loop {
            if let Some(error) = &state.failure {
                return Err(error.clone());
            }
            let has_notes =
                state.memory.deferred.iter().any(|(after, _)| through > 0 && *after <= through);
            if !state.memory.is_spilling && state.row.next_id >= through && !has_notes {
                return Ok(state);
            }
            if through > 0 {
                state.check_open()?;
            }
            let spilled = self.spill_or_block(&mut waiter, state, through, within_limit, terms);
            state = spilled.inspect_err(|_| self.lock().finishing &= through == 0)?;
        }
    }

    /// Returns the locked state at a moment when `change` fits and the rate limits allow it.
    fn find_room<'a>(&'a self, change: &Change, terms: &Terms<'a>) -> Result<Guard<'a>> {
        let mut waiter = Waiter::new(self, Side::Producers, terms.wait);
        let mut state = self.lock();
        let footprint = change.footprint();
        let mut may_drop = true;
        loop {
            state.check_open()?;
            if state.row.finished || state.finishing {
                return Err(Error::Finished);
            }
            let settings = state.row.settings;
            settings.check_size(change.put_size)?;

            let after = state.held() + state.reserved - change.remove_size + change.put_size;
            let mut excess = after - settings.capacity();
            // Whatever its size, a transaction may have the memory to itself: it is there already.
            let (used, memory) = match self.kind {
                Kind::Durable => (state.in_flight, state.half_of_memory()),
                Kind::Memory | Kind::Spillable => (state.memory.used(), settings.memory()),
            };
            let mut overflow =
                if used == Tally::ZERO { Tally::ZERO } else { used + footprint - memory };
            if self.kind == Kind::Memory
                && matches!(change.notes.first(), Some(Note::Revived { .. }))
            {
                // These events take over the memory of their dead letters.
                overflow.bytes = 0;
            }
            if self.kind == Kind::Memory && excess == Tally::ZERO {
                excess = Tally::new(overflow.events.max(overflow.bytes.min(1)), 0);
            }

            state = if excess != Tally::ZERO {
                let unleased = state.held() - state.leased;
                if settings.drop_oldest
                    && may_drop
                    && !state.free.is_empty()
                    && excess.within(unleased)
                {
                    let dropped = waiter.chore(state, move |queue| queue.drop_oldest(excess));
                    may_drop = !matches!(dropped, Err(Error::InUse { .. }));
                    if may_drop { dropped? } else { self.lock() }
                } else if !std::mem::replace(&mut state.wants_room, true) {
                    // A consumer that lingers for a fuller batch would now wait in vain.
                    self.wake(state, &[Side::Consumers]);
                    self.lock()
                } else {
                    may_drop = true;
                    waiter.block(state, None)?
                }
            } else if overflow != Tally::ZERO && self.kind == Kind::Spillable {
                let through = state.end_of_next_spill();
                self.spill_or_block(&mut waiter, state, through, true, terms)?
            } else if overflow != Tally::ZERO {
                waiter.block(state, None)?
            } else if let Some(until) = state.pace.busy_until() {
                waiter.block(state, Some(until))?
            } else if self.kind == Kind::Spillable
                && state.end_id + change.put_size.events > state.row.reserved_id
            {
                let note =
                    Note::ReserveIds { below: state.end_id + change.put_size.events + ID_BLOCK };
                waiter.chore(state, |queue| queue.reserve_ids(note))?
            } else {
                state.pace.charge(
                    change.put_size,
                    settings.events_per_second,
                    settings.bytes_per_second,
                );
                return Ok(state);
            };
        }
    }

    /// Synced before the queue hears of it, so that no id is shown twice even after a power cut.
    pub(super) fn reserve_ids(&self, note: Note) -> Result<()> {
        let _no_spill = lock(&self.spilling);
        let (committer, change) = (self.committer()?, Change::of(note));
        committer.write_synced(|round| round.apply(&self.key, &change))?;
        self.refresh()
    }
}

impl State {
    /// The ids that `change` removes from the disk.
    pub(super) fn ids_on_disk(&self, change: &Change) -> IdSet {
        change.remove.within(0..self.row.next_id).collect()
    }

    /// The size of the events that `part` removes before they have reached the disk.
    pub(super) fn size_in_memory(&self, part: &Part) -> Tally {
        if part.change.remove.first().is_none_or(|first| first >= self.row.next_id) {
            return part.change.remove_size;
        }
        let on_disk = self.ids_on_disk(&part.change);
        part.change.remove_size - part.leases.iter().map(|lease| lease.size_of(&on_disk)).sum()
    }
}
