//! Leasing events: from memory where they are, through the reader pool where they are not.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Queue;
use super::state::State;
use super::waiting::{Side, Waiter};
use crate::channel::backend::{Backend, Lease, Part, Terms, Wait, Want, warn_of_drops};
use crate::channel::receipt::Receipt;
use crate::contract::{Change, Kind, Loaded, Note};
use crate::error::{Error, Result};
use crate::event::{Placed, Tally};
use crate::sync::lock;

const READ_AHEAD_BYTES: u64 = 1 << 20;
/// How long to wait for a process that holds the claim only to drop old events, or is just dying.
const CLAIM_PATIENCE: Duration = Duration::from_millis(200);

/// Why a lease has stopped growing.
enum Stop {
    Complete,
    /// This id is next, and is on disk only.
    Uncached(u64),
    Exhausted,
}

impl Queue {
    pub(super) fn gather(
        &self,
        want: &Want,
        wait: Wait<'_>,
        is_over: Option<&AtomicBool>,
    ) -> Result<Lease> {
        // Declared before the guard, since dropping it takes the lock.
        let mut lease = Lease::new(self.arc());
        let mut waiter = Waiter::new(self, Side::Consumers, wait);
        let mut state = self.lock();
        let max = Tally::new(want.events, want.bytes.unwrap_or(state.row.settings.memory_bytes));
        let mut linger_until = None;
        loop {
            state.check_open()?;
            if self.kind != Kind::Memory
                && (!state.consuming || state.generation != state.row.generation)
            {
                state = waiter.chore(state, |queue| queue.claim(true))?;
                continue;
            }
            let stop = match state.seals.is_empty() {
                true => state.extend(&mut lease, max),
                false if lease.is_empty() => state.lease_seal(&mut lease),
                false => Stop::Complete,
            };
            let has_ended =
                state.finished || is_over.is_some_and(|flag| flag.load(Ordering::SeqCst));
            state = match stop {
                Stop::Complete => break,
                Stop::Uncached(_) if waiter.is_task() && !lease.is_empty() => break,
                Stop::Uncached(id) => match waiter.chore(state, move |queue| queue.load(id)) {
                    // The next take meets the error again, with nothing held up behind it.
                    Err(_) if !lease.is_empty() => return Ok(lease),
                    loaded => loaded?,
                },
                Stop::Exhausted if has_ended && state.leased.events == 0 => {
                    return Err(Error::Finished);
                }
                Stop::Exhausted if lease.is_empty() => waiter.block(state, None)?,
                Stop::Exhausted => {
                    if want.linger.is_zero() || has_ended || state.wants_room || waiter.is_over() {
                        break;
                    }
                    let until = *linger_until
                        .get_or_insert_with(|| Instant::now().checked_add(want.linger));
                    if until.is_some_and(|until| Instant::now() >= until) {
                        break;
                    }
                    match waiter.block(state, until) {
                        Err(Error::TimedOut) => return Ok(lease),
                        woken => woken?,
                    }
                }
            };
        }
        drop(state);
        Ok(lease)
    }

    /// Tells the store of the lease, if the channel counts attempts, so that a crash has suspects.
    pub(super) fn record(&self, lease: &mut Lease, wait: Wait<'_>) -> Result<Receipt> {
        let is_on_disk = |state: &State| {
            state.row.settings.max_attempts.is_some() && lease.first_id() < state.row.next_id
        };
        if self.kind == Kind::Memory || lease.seal.is_some() || !is_on_disk(&self.lock()) {
            return Ok(Receipt::GOOD);
        }
        lease.recorded = true;
        let terms = Terms { attended: !matches!(wait, Wait::Task(_)), wait, ..Terms::WRITTEN };
        self.send(Change::of(Note::Leased(lease.ids())), &terms)
    }

    pub(super) fn give_back(&self, lease: &Lease) {
        if lease.recorded {
            // If this is lost, the events are suspects after a restart, and nothing worse.
            let _ = self.send(
                Change::of(Note::Unleased { first_id: lease.first_id() }),
                &Terms::BACKGROUND,
            );
        }
        let mut guard = self.lock();
        let state = &mut *guard;
        state.leased -= lease.size;
        match &lease.seal {
            Some(seal) if !state.gone.contains(lease.first_id()) => {
                state.seals.insert(lease.first_id(), seal.clone());
            }
            _ => lease
                .slices
                .iter()
                .for_each(|(_, ids)| state.free.insert_except(ids.clone(), &state.gone)),
        }
        let is_news = !state.free.is_empty() || !state.seals.is_empty() || state.leased.events == 0;
        let sides =
            if state.row.settings.drop_oldest { &Side::BOTH[..] } else { &[Side::Consumers] };
        self.wake(guard, if is_news { sides } else { &[] });
    }

    /// Becomes the channel's one consuming process, or catches up with what others have removed.
    pub(super) fn claim(&self, to_consume: bool) -> Result<()> {
        let _one_at_a_time = lock(&self.claiming);
        let committer = self.committer()?;
        let progress = || committer.database.read(|reader| reader.progress(&self.key));
        if self.lock().leaving {
            return Err(Error::Closed);
        }
        if self.lock().claim.is_some() {
            let progress = progress()?;
            let mut state = self.lock();
            state.catch_up(&progress);
            state.row.generation = state.generation.max(state.row.generation);
            state.consuming |= to_consume;
            return Ok(());
        }
        let claim =
            committer.claim(&self.key, if to_consume { CLAIM_PATIENCE } else { Duration::ZERO })?;
        self.take_over(claim, to_consume)
    }

    pub(super) fn take_over(&self, claim: crate::store::Lock, to_consume: bool) -> Result<()> {
        let committer = self.committer()?;
        if !committer.database.read(|reader| reader.open_leases(&self.key))?.is_empty() {
            committer.write_synced(|round| round.blame_open_leases(&self.key))?;
        }
        let progress = committer.database.read(|reader| reader.progress(&self.key))?;
        // After reading, so that its sync covers every seal that we are about to hand out.
        self.refresh()?;
        let mut state = self.lock();
        state.take_over(claim, progress);
        state.consuming = to_consume;
        Ok(())
    }

    /// Brings the segment that holds `id`, and a few after it, into the cache.
    fn load(&self, id: u64) -> Result<()> {
        let committer = self.committer()?;
        let (end, enough) = {
            let state = self.lock();
            let next_cached =
                state.cache.at_or_after(id).map_or(u64::MAX, |placed| placed.first_id);
            let end = next_cached.min(state.end_id).min(state.row.next_id);
            (end, READ_AHEAD_BYTES.min(state.row.settings.memory_bytes / 4))
        };
        if id >= end {
            return Ok(());
        }
        for loaded in committer.database.read(|reader| reader.load(&self.key, id..end, enough))? {
            match loaded {
                Loaded::Sound(placed) => self.lock().cache(placed),
                // Either it was removed since we looked, or it really is damaged.
                Loaded::Unreadable { .. } if self.lock().gone.contains(id) => {}
                Loaded::Unreadable { .. } => self.set_aside(id)?,
            }
        }
        Ok(())
    }

    fn set_aside(&self, id: u64) -> Result<()> {
        let committer = self.committer()?;
        if let Some((ids, cause)) =
            committer.write_synced(|round| round.set_aside(&self.key, id))?
        {
            tracing::error!(
                store = %committer.database.path().display(),
                channel = %self.key.name,
                "{} damaged events from id {id} were set aside: {cause}; the `damaged` view has their bytes",
                ids.len(),
            );
        }
        self.refresh()?;
        self.claim(false)
    }

    /// Removes at least `excess` from the head, sparing what is leased or sealed.
    pub(super) fn drop_oldest(&self, excess: Tally) -> Result<()> {
        // Whoever holds this is making room already; the caller looks again afterwards.
        let Ok(_one_at_a_time) = self.dropping.try_lock() else {
            drop(lock(&self.dropping));
            return Ok(());
        };
        if self.kind != Kind::Memory {
            // Only the consuming process knows what is leased.
            self.claim(false)?;
        }
        let dropped = self.remove_from_head(excess);
        let _not_claiming = lock(&self.claiming);
        let mut state = self.lock();
        if !state.consuming {
            state.claim = None;
        }
        dropped
    }

    fn remove_from_head(&self, excess: Tally) -> Result<()> {
        let mut lease = Lease::new(self.arc());
        let mut state = self.lock();
        while !excess.within(lease.size) {
            let (before, events) = (lease.size, excess.events.max(lease.size.events + 1));
            match state.extend(&mut lease, Tally::new(events, u64::MAX)) {
                Stop::Uncached(id) => {
                    drop(state);
                    self.load(id)?;
                    state = self.lock();
                }
                _ if lease.size == before => break,
                _ => {}
            }
        }
        drop(state);
        let dropped = lease.size.events;
        let mut parts = vec![Part::removing(lease, Note::Dropped(dropped))];
        match self.submit(&mut parts, &Terms::WRITTEN)?.wait() {
            Ok(()) | Err(Error::LeaseLost { .. }) => {}
            Err(error) => return Err(error),
        }
        let total = self.lock().row.dropped_events;
        warn_of_drops(&self.key.name, dropped, total);
        Ok(())
    }
}

impl State {
    /// Moves free events into `lease`, lowest id first, until it reaches `max`.
    fn extend(&mut self, lease: &mut Lease, max: Tally) -> Stop {
        while lease.size.events < max.events {
            let Some(free) = self.free.first_range() else { return Stop::Exhausted };
            // Someone has rolled back older events, and a batch is in id order.
            if free.start < lease.end_id() {
                return Stop::Complete;
            }
            let Some(placed) = self.segment(free.start).cloned() else {
                return Stop::Uncached(free.start);
            };
            let room = max - lease.size;
            let mut ids = free.start
                ..free.end.min(placed.ids().end).min(free.start.saturating_add(room.events));
            let whole_run = ids.end;

            let suspect = self.attempts.range(ids.clone()).find(|(_, attempts)| attempts.alone);
            ids.end = placed
                .end_within_bytes(ids.start..suspect.map_or(ids.end, |(id, _)| *id), room.bytes);
            let is_cut = ids.end < whole_run;
            if ids.is_empty() && lease.is_empty() {
                ids.end += 1;
            }
            if !ids.is_empty() {
                self.free.remove(ids.clone());
                self.add_to(lease, placed, ids);
            }
            if is_cut {
                break;
            }
        }
        Stop::Complete
    }

    fn lease_seal(&mut self, lease: &mut Lease) -> Stop {
        let Some(seal) = self.seals.values().next() else { return Stop::Exhausted };
        let mut slices = Vec::new();
        for mut ids in seal.ids.ranges() {
            while !ids.is_empty() {
                let Some(placed) = self.segment(ids.start) else {
                    return Stop::Uncached(ids.start);
                };
                let end = ids.end.min(placed.ids().end);
                slices.push((placed.clone(), ids.start..end));
                ids.start = end;
            }
        }
        slices.into_iter().for_each(|(placed, ids)| self.add_to(lease, placed, ids));
        lease.seal = self.seals.pop_first().map(|(_, seal)| seal);
        Stop::Complete
    }

    fn add_to(&mut self, lease: &mut Lease, placed: Placed, ids: Range<u64>) {
        let size = placed.size_of(ids.clone());
        self.leased += size;
        lease.size += size;
        lease.attempts.extend(self.attempts.range(ids.clone()));
        lease.slices.push((placed, ids));
    }
}
