use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use crate::event::{IdSet, Placed, Tally};

/// Segments held in memory, in id order, with the memory that they occupy.
#[derive(Default)]
pub(super) struct Shelf {
    entries: VecDeque<Shelved>,
    footprint: Tally,
    /// The index that was last looked up.
    last_found: Cell<usize>,
}

pub(super) struct Shelved {
    pub placed: Placed,
    /// Where its transaction ends. A spill never stops short of this.
    pub commit_end: u64,
    pub since: Instant,
}

impl Shelf {
    pub fn footprint(&self) -> Tally {
        self.footprint
    }

    pub fn iter(&self) -> impl Iterator<Item = &Shelved> {
        self.entries.iter()
    }

    /// The index of the first segment that holds `id` or something later.
    fn index_of(&self, id: u64) -> usize {
        let holds = |at: &usize| {
            self.entries.get(*at).is_some_and(|entry| entry.placed.ids().contains(&id))
        };
        // Consumers work from the front, one segment after another.
        let likely = [self.last_found.get() + 1, 0].into_iter().find(holds);
        let at = likely
            .unwrap_or_else(|| self.entries.partition_point(|entry| entry.placed.ids().end <= id));
        self.last_found.set(at);
        at
    }

    /// The first segment that holds `id` or something later.
    pub fn at_or_after(&self, id: u64) -> Option<&Placed> {
        self.entries.get(self.index_of(id)).map(|entry| &entry.placed)
    }

    pub fn get(&self, id: u64) -> Option<&Placed> {
        self.at_or_after(id).filter(|placed| placed.first_id <= id)
    }

    /// Adds a segment, unless another thread has just loaded the same one.
    pub fn insert(&mut self, entry: Shelved) {
        let first_id = entry.placed.first_id;
        let is_last = self.entries.back().is_none_or(|last| last.placed.first_id < first_id);
        if is_last || self.get(first_id).is_none() {
            self.footprint += entry.placed.segment.footprint();
            let at = if is_last { self.entries.len() } else { self.index_of(first_id) };
            self.entries.insert(at, entry);
        }
    }

    /// Drops the segments around `ids` that now lie wholly in `gone`.
    pub fn discard(&mut self, ids: Range<u64>, gone: &IdSet) {
        let mut at = self.index_of(ids.start);
        while let Some(entry) = self.entries.get(at).filter(|entry| entry.placed.first_id < ids.end)
        {
            if gone.covers(entry.placed.ids()) {
                self.footprint -= entry.placed.segment.footprint();
                self.entries.remove(at);
            } else {
                at += 1;
            }
        }
    }
}
