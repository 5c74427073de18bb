//! One write transaction, which may hold the commits of many threads.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::ops::Deref;
use std::time::{Duration, Instant};

use rusqlite::{Connection, params};

use super::channels::ID_LIMIT;
use super::space::{Budget, DiskLimits};
use super::{ChannelKey, ChannelRow, Fallible, Fault, Reader};
use crate::contract::{Change, Note};
use crate::error::Error;
use crate::event::{IdSet, Placed, SegmentList, Tally, now_millis};

/// The oldest events that a spillable channel holds in memory, on their way to disk.
#[derive(Debug, Default)]
pub(crate) struct Spill {
    pub segments: Vec<Placed>,
    /// The channel's next id on disk afterwards.
    pub end_id: u64,
    /// The ids of `segments` that are still pending, and their size.
    pub pending: IdSet,
    pub pending_size: Tally,
    /// Events that were put and removed without reaching the disk.
    pub passed: Tally,
    pub notes: Vec<Note>,
}

/// What a round left of one channel.
pub(crate) struct Touched {
    pub row: ChannelRow,
    /// The channel's next id when the round began.
    pub first_new_id: u64,
    pub appended: Vec<Placed>,
}

pub(crate) struct Round<'a> {
    reader: Reader<'a>,
    wal: &'a File,
    pub(super) now: u64,
    channels: BTreeMap<u64, Open>,
    budget: Option<Budget>,
}

/// A channel's row, read once per round and written back at its end.
struct Open {
    touched: Touched,
    /// Events whose ids end at the row's `next_id`, not yet inserted.
    tail: SegmentList,
    changed: bool,
    put: bool,
    took: bool,
}

impl<'a> Deref for Round<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.reader
    }
}

impl<'a> Round<'a> {
    pub(super) fn new(sql: &'a Connection, wal: &'a File) -> Self {
        Self {
            reader: Reader { sql },
            wal,
            now: now_millis(),
            channels: BTreeMap::new(),
            budget: None,
        }
    }

    pub(super) fn run(&self, statement: &str, params: impl rusqlite::Params) -> Fallible<usize> {
        Ok(self.sql.prepare_cached(statement)?.execute(params)?)
    }

    fn open(&mut self, channel: &ChannelKey) -> Fallible<&mut Open> {
        let open = match self.channels.entry(channel.number) {
            Entry::Occupied(entry) => Some(entry.into_mut()),
            Entry::Vacant(entry) => {
                let row =
                    Some(self.reader.channel(&channel.name)?).filter(|row| row.key == *channel);
                row.map(|row| {
                    let touched = Touched { first_new_id: row.next_id, row, appended: Vec::new() };
                    let tail = SegmentList::default();
                    entry.insert(Open { touched, tail, changed: false, put: false, took: false })
                })
            }
        };
        let open = open.filter(|open| open.touched.row.key == *channel);
        open.ok_or_else(|| Fault::NoSuchChannel(channel.name.to_string()))
    }

    /// The channel's row as this round has left it so far.
    pub(super) fn row(&mut self, channel: &ChannelKey) -> Fallible<&ChannelRow> {
        Ok(&self.open(channel)?.touched.row)
    }

    pub(super) fn row_mut(&mut self, channel: &ChannelKey) -> Fallible<&mut ChannelRow> {
        let open = self.open(channel)?;
        open.changed = true;
        Ok(&mut open.touched.row)
    }

    /// Says why `change` cannot be applied, if it cannot. Nothing is written, so after a
    /// `Fault::Refused`, a `NoSuchChannel` or a full disk the round can go on without it.
    pub fn check(&mut self, channel: &ChannelKey, change: &Change) -> Fallible<()> {
        let row = self.row(channel)?.clone();
        let mut still_there = self.are_pending(&row, &change.remove)?;
        for note in &change.notes {
            still_there &= match note {
                Note::Seal(seal) => self.are_pending(&row, &seal.ids)?,
                Note::Expect { name, value } => self.checkpoint(channel, name)? == *value,
                Note::Revived { id } => self.has_dead_letter(channel, *id)?,
                _ => true,
            };
        }
        if !still_there {
            return Err(Error::LeaseLost { channel: channel.name.to_string() }.into());
        }
        if change.put.is_empty() {
            return Ok(());
        }
        if row.finished {
            return Err(Error::Finished.into());
        }
        check_id(row.next_id.max(row.reserved_id) + change.put_size.events)?;
        if !(row.held() - change.remove_size + change.put_size).within(row.settings.capacity()) {
            return Err(Error::Full.into());
        }
        if change.is_exempt { Ok(()) } else { self.claim_space(change.footprint()) }
    }

    fn claim_space(&mut self, footprint: Tally) -> Fallible<()> {
        let budget = match &mut self.budget {
            Some(budget) => budget,
            none => none.insert(Budget::measure(&self.reader, self.wal)?),
        };
        budget.claim(footprint.bytes)
    }

    /// Applies a change that has passed [`check`](Self::check).
    pub fn apply(&mut self, channel: &ChannelKey, change: &Change) -> Fallible<()> {
        let open = self.open(channel)?;
        open.changed |= !change.is_empty();
        open.put |= !change.put.is_empty();
        open.took |= !change.remove.is_empty();
        change.put.iter().for_each(|segment| open.tail.push_merging(segment));
        let row = &mut open.touched.row;
        row.next_id += change.put_size.events;
        row.put += change.put_size;
        self.remove(channel, &change.remove, change.remove_size)?;
        change.notes.iter().try_for_each(|note| self.note(channel, note))
    }

    pub(super) fn remove(
        &mut self,
        channel: &ChannelKey,
        ids: &IdSet,
        size: Tally,
    ) -> Fallible<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let row = self.row_mut(channel)?;
        row.removed += size;
        if row.held().events == 0 {
            // The size of a damaged segment is a guess, which must not outlive the backlog.
            row.removed = row.put;
        }
        ids.ranges().try_for_each(|range| self.mark_gone(channel, range))
    }

    /// Appends events that already have ids. Ids between them are gone.
    pub fn spill(
        &mut self,
        channel: &ChannelKey,
        spill: &Spill,
        within_limit: bool,
    ) -> Fallible<()> {
        check_id(spill.end_id)?;
        if within_limit && !spill.segments.is_empty() {
            self.claim_space(spill.segments.iter().map(|placed| placed.segment.footprint()).sum())?;
        }
        let start_id = self.row(channel)?.next_id;
        let same_run =
            |a: &Placed, b: &Placed| a.ids().end == b.first_id && a.enqueued_at == b.enqueued_at;
        for run in spill.segments.chunk_by(same_run) {
            let mut merged = SegmentList::default();
            run.iter().for_each(|placed| merged.push_merging(&placed.segment));
            self.insert_run(channel, merged.take(), run[0].first_id, run[0].enqueued_at)?;
        }

        let open = self.open(channel)?;
        open.changed = true;
        open.put |= spill.pending_size.events + spill.passed.events > 0;
        open.took |= spill.passed.events > 0;
        let row = &mut open.touched.row;
        row.next_id = spill.end_id;
        row.put += spill.pending_size + spill.passed;
        row.removed += spill.passed;
        let mut gone = IdSet::default();
        gone.insert_except(start_id..spill.end_id, &spill.pending);
        gone.ranges().try_for_each(|range| self.mark_gone(channel, range))?;
        spill.notes.iter().try_for_each(|note| self.note(channel, note))
    }

    /// Gives up ids that a crashed spillable owner may have shown to its consumer.
    pub fn skip_reserved_ids(&mut self, channel: &ChannelKey) -> Fallible<()> {
        let row = self.row(channel)?;
        let end_id = row.next_id.max(row.reserved_id);
        self.spill(channel, &Spill { end_id, ..Spill::default() }, false)
    }

    pub(super) fn note(&mut self, channel: &ChannelKey, note: &Note) -> Fallible<()> {
        match note {
            Note::Checkpoint { name, value } => {
                let upsert = "INSERT OR REPLACE INTO channel_checkpoints VALUES (?, ?, ?, ?)";
                self.run(upsert, params![channel.number, name, self.now, value])?;
            }
            Note::Expect { .. } => {}
            Note::Seal(seal) => self.insert_seal(channel, seal)?,
            Note::Unseal { first_id } => {
                self.run("DELETE FROM seals WHERE first_key = ?", [channel.at(*first_id)])?;
            }
            Note::Finish => self.row_mut(channel)?.finished = true,
            Note::Dropped(events) => self.row_mut(channel)?.dropped_events += events,
            Note::Dead(letter) => self.insert_dead_letter(channel, letter)?,
            Note::Revived { id } => drop(self.delete_dead_letters(channel, *id..=*id)?),
            Note::Attempts { id, attempts } => {
                let upsert = "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?)";
                self.run(upsert, params![channel.at(*id), attempts.count, attempts.alone])?;
            }
            Note::Leased(ids) => self.insert_open_lease(channel, ids)?,
            Note::Unleased { first_id } => {
                self.run("DELETE FROM open_leases WHERE first_key = ?", [channel.at(*first_id)])?;
            }
            Note::ReserveIds { below } => self.row_mut(channel)?.reserved_id = *below,
            Note::LastError(message) => {
                let update = "UPDATE channel_state SET last_error = ? WHERE id = ?";
                self.run(update, params![message, channel.number])?;
                // A take earlier in this round must not clear it.
                self.open(channel)?.took = false;
            }
        }
        Ok(())
    }

    /// Replaces the limits that are given.
    pub fn set_disk_limits(
        &mut self,
        total: Option<Option<u64>>,
        min_free: Option<Option<u64>>,
    ) -> Fallible<()> {
        let stored = self.disk_limits()?;
        let (total, min_free) =
            (total.unwrap_or(stored.total), min_free.unwrap_or(stored.min_free));
        let storable = |limit: Option<u64>| limit.map(|limit| limit.min(i64::MAX as u64 / 2));
        let update = "UPDATE store_settings SET disk_limit = ?, min_free_space = ?";
        self.run(update, [storable(total), storable(min_free)])?;
        self.budget = Some(Budget::measure(&self.reader, self.wal)?);
        Ok(())
    }

    /// Cuts up to this many free pages off the end of the file, and returns how many. Moving a live page
    /// out of the way searches the whole free list, so it also stops once `time` is up.
    pub(super) fn release_pages(&mut self, pages: u64, time: Duration) -> Fallible<u64> {
        if pages == 0 {
            // Any write will do to cut the WAL back.
            let version: i64 = self.value("PRAGMA user_version")?;
            return Ok(self.sql.pragma_update(None, "user_version", version).map(|()| 0)?);
        }
        let (mut vacuum, start) = (self.sql.prepare("PRAGMA incremental_vacuum")?, Instant::now());
        // It frees one page for each row that is read.
        let (mut rows, mut released) = (vacuum.query([])?, 0);
        while released < pages
            && (released == 0 || start.elapsed() < time)
            && rows.next()?.is_some()
        {
            released += 1;
        }
        Ok(released)
    }

    /// The disk limits, if the round has changed them, or added events and so had to read them.
    pub(super) fn disk_limits_seen(&self) -> Option<DiskLimits> {
        self.budget.as_ref().map(|budget| budget.limits)
    }

    pub(super) fn finish(mut self) -> Fallible<Vec<Touched>> {
        let mut all = Vec::with_capacity(self.channels.len());
        for mut open in std::mem::take(&mut self.channels).into_values() {
            let (row, tail) = (&open.touched.row, open.tail.take());
            let first_id =
                row.next_id - tail.iter().map(|segment| segment.len() as u64).sum::<u64>();
            open.touched.appended = self.insert_run(&row.key, tail, first_id, self.now)?;
            if open.changed {
                self.save_counters(row, open.put, open.took)?;
            }
            all.push(open.touched);
        }
        Ok(all)
    }
}

fn check_id(end_id: u64) -> Fallible<()> {
    if end_id >= ID_LIMIT {
        return Err(
            Error::invalid(format!("the channel has used all of its {ID_LIMIT} ids")).into()
        );
    }
    Ok(())
}
