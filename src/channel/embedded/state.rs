//! What this process knows of one channel. No I/O and no waiting.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};
use std::time::Instant;

use super::shelf::{Shelf, Shelved};
use super::waiting::{Side, Waiters};
use crate::channel::Stats;
use crate::contract::{Attempts, Change, DeadLetter, Kind, Note, Seal};
use crate::error::{Error, Result};
use crate::event::{IdSet, Placed, Tally, now_millis};
use crate::pace::Pace;
use crate::store::{ChannelRow, Lock, Progress};

/// A durable channel gains no speed from more than this in flight, or in its cache.
const MAX_SHARE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct State {
    /// The channel's row as last seen. Ids below its `next_id` are on disk, later ones in `memory`.
    pub row: ChannelRow,
    /// Ids below this may be shown to consumers.
    pub end_id: u64,
    /// The end of the stream may be shown to consumers.
    pub finished: bool,
    /// `finish` has been called on a spillable channel, whose events must reach the disk first.
    pub finishing: bool,

    /// Ids that can be leased: not gone, not leased and not sealed.
    pub free: IdSet,
    pub gone: IdSet,
    pub leased: Tally,
    /// Sealed batches that nobody holds, by first id.
    pub seals: BTreeMap<u64, Seal>,
    pub attempts: BTreeMap<u64, Attempts>,

    /// Room promised to durable puts that are not yet written.
    pub reserved: Tally,
    /// The memory of durable puts that are not yet synced.
    pub in_flight: Tally,
    /// A producer has found the channel full since events were last removed.
    pub wants_room: bool,
    pub pace: Pace,

    /// Copies of segments that are on disk.
    pub cache: Shelf,
    pub memory: MemoryTier,

    /// The right to consume, which one process has at a time.
    pub claim: Option<Lock>,
    /// The claim was taken for a consumer, not just to drop old events.
    pub consuming: bool,
    /// The row's generation when `gone` was last read from the store.
    pub generation: u64,
    /// The row's generation when requests to retry dead letters were last carried out.
    pub retried_at: Option<u64>,

    pub closed: bool,
    /// The last handle is being dropped, so nothing can wait for room any more.
    pub leaving: bool,
    pub failure: Option<Error>,
    /// Indexed by [`Side`].
    pub waiters: [Waiters; 2],
}

/// What exists in memory only.
#[derive(Default)]
pub(super) struct MemoryTier {
    pub shelf: Shelf,
    /// The events on `shelf` that are not gone.
    pub pending: Tally,
    /// Events that came and went since the last spill.
    pub passed: Tally,
    pub checkpoints: HashMap<String, Vec<u8>>,
    /// Notes that may reach the disk once no pending id below the given one is in memory.
    pub deferred: Vec<(u64, Note)>,
    pub deferred_since: Option<Instant>,
    /// Ids are on their way to disk, so which tier holds them is undecided.
    pub is_spilling: bool,
    /// The store had no room for the last spill; do not try again before this.
    pub stalled_until: Option<Instant>,
    /// Only a memory channel keeps its dead letters here.
    pub dead: BTreeMap<u64, DeadLetter>,
    pub dead_bytes: u64,
}

impl MemoryTier {
    pub fn used(&self) -> Tally {
        Tally::new(self.pending.events, self.shelf.footprint().bytes + self.dead_bytes)
    }
}

impl State {
    pub fn new(row: ChannelRow) -> Self {
        let mut state =
            Self { gone: (0..row.head_id).into(), generation: row.generation, ..Self::default() };
        state.publish(row.next_id, row.finished);
        Self { row, ..state }
    }

    pub fn check_open(&self) -> Result<()> {
        match &self.failure {
            Some(error) => Err(error.clone()),
            None if self.closed => Err(Error::Closed),
            None => Ok(()),
        }
    }

    pub fn held(&self) -> Tally {
        self.row.held() + self.memory.pending
    }

    pub fn segment(&self, id: u64) -> Option<&Placed> {
        self.memory.shelf.get(id).or_else(|| self.cache.get(id))
    }

    /// A durable channel's memory is shared evenly between puts in flight and the cache.
    pub fn half_of_memory(&self) -> Tally {
        let memory = self.row.settings.memory();
        Tally::new(memory.events / 2, (memory.bytes / 2).min(MAX_SHARE_BYTES))
    }

    pub fn publish(&mut self, end_id: u64, finished: bool) {
        self.free.insert_except(self.end_id..end_id.max(self.end_id), &self.gone);
        self.end_id = self.end_id.max(end_id);
        self.finished |= finished;
    }

    pub fn cache(&mut self, placed: Placed) {
        if !self.gone.covers(placed.ids()) {
            self.cache.insert(Shelved {
                commit_end: placed.ids().end,
                placed,
                since: Instant::now(),
            });
        }
    }

    /// Keeps freshly committed segments while there is room, so that a consumer that keeps up
    /// reads nothing.
    pub fn offer_to_cache(&mut self, segments: Vec<Placed>) {
        let limit = self.half_of_memory();
        for placed in segments {
            if self.consuming && (self.cache.footprint() + placed.segment.footprint()).within(limit)
            {
                self.cache(placed);
            }
        }
    }

    /// Gives the events of `change` their ids, and shows them at once.
    pub fn append_in_memory(&mut self, change: &Change) {
        let (mut first_id, commit_end) = (self.end_id, self.end_id + change.put_size.events);
        let (enqueued_at, since) = (now_millis(), Instant::now());
        for segment in &change.put {
            let placed = Placed { first_id, enqueued_at, segment: segment.clone() };
            first_id = placed.ids().end;
            self.memory.shelf.insert(Shelved { placed, commit_end, since });
        }
        self.memory.pending += change.put_size;
        self.publish(commit_end, false);
    }

    pub fn mark_gone(&mut self, ids: Range<u64>) {
        self.gone.insert(ids.clone());
        self.free.remove(ids.clone());
        self.cache.discard(ids.clone(), &self.gone);
        self.memory.shelf.discard(ids.clone(), &self.gone);
        self.attempts.extract_if(ids, |_, _| true).for_each(drop);
        self.wants_room = false;
    }

    /// Applies what `change` removes and notes. `in_memory` is the size of the removed events that
    /// never reached the disk; `is_written` says whether the store has the notes already.
    pub fn settle(&mut self, change: &Change, in_memory: Tally, is_written: bool) {
        change.remove.ranges().for_each(|ids| self.mark_gone(ids));
        self.memory.pending -= in_memory;
        self.memory.passed += in_memory;
        for note in &change.notes {
            match note {
                Note::Attempts { id, attempts } => drop(self.attempts.insert(*id, *attempts)),
                Note::Checkpoint { name, value } if self.row.settings.kind != Kind::Durable => {
                    self.memory.checkpoints.insert(name.clone(), value.clone());
                }
                _ => {}
            }
            match (self.row.settings.kind, is_written) {
                (Kind::Memory, _) => self.note_in_memory(note),
                (_, true) => self.memory.deferred.retain(|(_, older)| !note.replaces(older)),
                (_, false) => {
                    // A put's checkpoint must not be on disk ahead of its events.
                    let after_id = if change.remove.is_empty() { self.end_id } else { 0 };
                    self.memory.deferred.push((after_id, note.clone()));
                    self.memory.deferred_since.get_or_insert_with(Instant::now);
                }
            }
        }
    }

    fn note_in_memory(&mut self, note: &Note) {
        match note {
            Note::Finish => (self.row.finished, self.finished) = (true, true),
            Note::Dropped(events) => self.row.dropped_events += events,
            Note::Dead(letter) => {
                self.memory.dead_bytes += footprint_of(letter);
                self.memory.dead.insert(letter.id, letter.clone());
                self.row.dead_events += 1;
            }
            Note::Revived { id } => drop(self.forget_dead(*id..=*id)),
            _ => {}
        }
    }

    pub fn forget_dead(&mut self, ids: RangeInclusive<u64>) -> u64 {
        let before = self.row.dead_events;
        for (_, letter) in self.memory.dead.extract_if(ids, |_, _| true) {
            self.memory.dead_bytes -= footprint_of(&letter);
            self.row.dead_events -= 1;
        }
        before - self.row.dead_events
    }

    /// Learns what others removed.
    pub fn catch_up(&mut self, progress: &Progress) {
        progress.gone.ranges().for_each(|ids| self.mark_gone(ids));
        self.generation = self.generation.max(progress.generation);
    }

    /// Starts consuming where the last consumer stopped.
    pub fn take_over(&mut self, claim: Lock, progress: Progress) {
        self.catch_up(&progress);
        self.free = IdSet::default();
        self.free.insert_except(0..self.end_id, &self.gone);
        self.seals.clear();
        for seal in progress.seals {
            self.free.remove_all(&seal.ids);
            self.seals.extend(seal.ids.first().map(|first_id| (first_id, seal)));
        }
        self.attempts = progress.attempts;
        self.claim = Some(claim);
    }

    pub fn stats(&self, oldest_on_disk: Option<u64>) -> Stats {
        let in_memory = self.memory.pending;
        let oldest_in_memory =
            self.memory.shelf.iter().next().map(|entry| entry.placed.enqueued_at);
        Stats {
            held: self.held(),
            in_memory,
            leased: self.leased,
            put: self.row.put + self.memory.passed + in_memory,
            removed: self.row.removed + self.memory.passed,
            producer_wait: self.waiters[Side::Producers as usize].clock.waited(),
            consumer_wait: self.waiters[Side::Consumers as usize].clock.waited(),
            ..Stats::stored(&self.row, oldest_on_disk.or(oldest_in_memory))
        }
    }
}

fn footprint_of(letter: &DeadLetter) -> u64 {
    letter.event.size() + (letter.reason.len() + size_of::<DeadLetter>()) as u64
}
