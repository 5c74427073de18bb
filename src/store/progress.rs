//! Which ids are gone, sealed or under suspicion. Kept apart from the segments, so that taking part
//! of a segment never rewrites it.

use std::collections::BTreeMap;
use std::ops::Range;

use rusqlite::params;

use super::channels::id_of;
use super::{ChannelKey, ChannelRow, Fallible, Fault, Reader, Round};
use crate::contract::{Attempts, DeadLetter, Note, Seal};
use crate::event::{IdSet, Tally};

/// What a new consumer must know before it leases anything.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    pub generation: u64,
    pub gone: IdSet,
    pub seals: Vec<Seal>,
    pub attempts: BTreeMap<u64, Attempts>,
}

impl Reader<'_> {
    pub fn progress(&self, channel: &ChannelKey) -> Fallible<Progress> {
        let row = self.channel(&channel.name)?;
        let attempts = self.all(
            "SELECT key, attempts, alone FROM attempts WHERE key BETWEEN ? AND ?",
            channel.all(),
            |row| Ok((id_of(row.get(0)?), Attempts { count: row.get(1)?, alone: row.get(2)? })),
        )?;
        Ok(Progress {
            generation: row.generation,
            gone: self.gone(&row)?,
            seals: self.seals(channel)?,
            attempts: attempts.into_iter().collect(),
        })
    }

    pub fn open_leases(&self, channel: &ChannelKey) -> Fallible<Vec<IdSet>> {
        let query = "SELECT ids FROM open_leases WHERE first_key BETWEEN ? AND ?";
        self.all(query, channel.all(), |row| parse_ids(&row.get::<_, String>(0)?))
    }

    fn gone(&self, row: &ChannelRow) -> Fallible<IdSet> {
        let query = "SELECT first_key, end_key FROM gone_ranges WHERE first_key BETWEEN ? AND ?";
        let ranges =
            self.all(query, row.key.all(), |row| Ok(id_of(row.get(0)?)..id_of(row.get(1)?)))?;
        Ok(std::iter::once(0..row.head_id).chain(ranges).collect())
    }

    pub(super) fn pending(&self, row: &ChannelRow) -> Fallible<IdSet> {
        let mut pending = IdSet::default();
        pending.insert_except(row.head_id..row.next_id, &self.gone(row)?);
        Ok(pending)
    }

    pub(super) fn seals(&self, channel: &ChannelKey) -> Fallible<Vec<Seal>> {
        let query = "SELECT name, ids, bytes FROM seals WHERE first_key BETWEEN ? AND ?";
        self.all(query, channel.all(), |row| {
            Ok(Seal {
                name: row.get(0)?,
                ids: parse_ids(&row.get::<_, String>(1)?)?,
                bytes: row.get(2)?,
            })
        })
    }

    pub(super) fn are_pending(&self, row: &ChannelRow, ids: &IdSet) -> Fallible<bool> {
        for range in ids.ranges() {
            if range.start < row.head_id
                || range.end > row.next_id
                || self
                    .gone_range_before(&row.key, range.end)?
                    .is_some_and(|gone| gone.end > range.start)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The last gone range that starts below `id`.
    fn gone_range_before(&self, channel: &ChannelKey, id: u64) -> Fallible<Option<Range<u64>>> {
        self.first(
            "SELECT first_key, end_key FROM gone_ranges WHERE first_key >= ? AND first_key < ?
             ORDER BY first_key DESC LIMIT 1",
            [channel.at(0), channel.at(id)],
            |row| Ok(id_of(row.get(0)?)..id_of(row.get(1)?)),
        )
    }
}

impl Round<'_> {
    /// Records that `ids`, none of which was gone, now are, and deletes the rows this frees.
    pub(super) fn mark_gone(&mut self, channel: &ChannelKey, ids: Range<u64>) -> Fallible<()> {
        let row = self.row(channel)?;
        let (at_head, tracks_attempts) =
            (ids.start <= row.head_id, row.settings.max_attempts.is_some());
        let mut merged = ids.clone();
        if let Some(after) =
            self.gone_range_before(channel, ids.end + 1)?.filter(|r| r.start == ids.end)
        {
            self.run("DELETE FROM gone_ranges WHERE first_key = ?", [channel.at(after.start)])?;
            merged.end = after.end;
        }
        if at_head {
            merged.start = 0;
            self.row_mut(channel)?.head_id = merged.end;
        } else {
            let before = self.gone_range_before(channel, ids.start)?.filter(|r| r.end == ids.start);
            merged.start = before.map_or(ids.start, |before| before.start);
            let upsert = "INSERT OR REPLACE INTO gone_ranges VALUES (?, ?)";
            self.run(upsert, [channel.at(merged.start), channel.at(merged.end)])?;
        }

        let freed = self.run(
            "DELETE FROM segments WHERE key >= ? AND key < ? AND key - events + 1 >= ?",
            [channel.at(ids.start), channel.at(merged.end), channel.at(merged.start)],
        )?;
        let keys = [channel.at(ids.start), channel.at(ids.end)];
        if freed > 0 {
            self.run("DELETE FROM payload_spill WHERE key >= ? AND key < ?", keys)?;
            self.run("DELETE FROM header_spill WHERE key >= ? AND key < ?", keys)?;
        }
        if tracks_attempts {
            self.run("DELETE FROM attempts WHERE key >= ? AND key < ?", keys)?;
        }
        Ok(())
    }

    pub(super) fn insert_seal(&self, channel: &ChannelKey, seal: &Seal) -> Fallible<()> {
        let first_key = channel.at(seal.ids.first().unwrap_or_default());
        let values = params![first_key, seal.name, self.now, seal.bytes, format_ids(&seal.ids)];
        self.run("INSERT OR REPLACE INTO seals VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }

    pub(super) fn insert_open_lease(&self, channel: &ChannelKey, ids: &IdSet) -> Fallible<()> {
        let values = params![channel.at(ids.first().unwrap_or_default()), format_ids(ids)];
        self.run("INSERT OR REPLACE INTO open_leases VALUES (?, ?)", values).map(drop)
    }

    /// Accounts for the leases of a consumer that died. An event that it held alone is charged an
    /// attempt; those of a larger batch are only suspects.
    pub fn blame_open_leases(&mut self, channel: &ChannelKey) -> Fallible<()> {
        let row = self.row(channel)?.clone();
        let (pending, known) = (self.pending(&row)?, self.progress(channel)?.attempts);
        for lease in self.open_leases(channel)? {
            let charge = u32::from(lease.len() == 1);
            for id in lease.ranges().flat_map(|range| pending.within(range)).flatten() {
                let count = known.get(&id).map_or(0, |attempts| attempts.count) + charge;
                self.note(
                    channel,
                    &Note::Attempts { id, attempts: Attempts { count, alone: true } },
                )?;
                if charge > 0 && row.settings.max_attempts.is_some_and(|max| count >= max) {
                    match self.move_to_dead(channel, id, DeadLetter::CRASH) {
                        // The next take sets it aside.
                        Err(Fault::Damaged(_)) => {}
                        moved => moved?,
                    }
                }
            }
        }
        self.run("DELETE FROM open_leases WHERE first_key BETWEEN ? AND ?", channel.all()).map(drop)
    }

    /// Removes every pending event that is not sealed, and returns how much that was.
    pub fn purge(&mut self, channel: &ChannelKey) -> Fallible<Tally> {
        let row = self.row(channel)?.clone();
        let (mut ids, mut size) = (self.pending(&row)?, row.held());
        for seal in self.seals(channel)? {
            ids.remove_all(&seal.ids);
            size -= Tally::new(seal.ids.len(), seal.bytes);
        }
        self.remove(channel, &ids, size)?;
        self.row_mut(channel)?.generation += 1;
        Ok(size)
    }
}

fn format_ids(ids: &IdSet) -> String {
    serde_json::Value::from_iter(ids.ranges().map(|range| [range.start, range.end])).to_string()
}

fn parse_ids(json: &str) -> Fallible<IdSet> {
    let ranges: Vec<[u64; 2]> = serde_json::from_str(json).map_err(|error| {
        Fault::Damaged(format!("a stored list of event ids is unreadable: {error}"))
    })?;
    Ok(ranges.into_iter().map(|[first, end]| first..end).collect())
}
