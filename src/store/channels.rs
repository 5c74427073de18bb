//! The `channel_state` table: each channel's settings and counters.

use std::sync::Arc;
use std::time::Duration;

use rusqlite::{Row, params};

use super::{Fallible, Fault, Reader, Round};
use crate::contract::{Kind, Note, Settings};
use crate::error::Error;
use crate::event::Tally;

const ID_BITS: u32 = 48;
/// Event ids stay below this.
pub(super) const ID_LIMIT: u64 = (1 << ID_BITS) - 1;
const MAX_CHANNELS: u64 = (1 << (63 - ID_BITS)) - 1;

/// Names a channel in the store. The number of a removed channel is reused, so both must match.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChannelKey {
    pub number: u64,
    pub name: Arc<str>,
}

impl ChannelKey {
    /// The key of the event `id` in every table.
    pub(super) fn at(&self, id: u64) -> u64 {
        (self.number << ID_BITS) + id.min(ID_LIMIT)
    }

    /// The first and last keys that can belong to this channel.
    pub(super) fn all(&self) -> [u64; 2] {
        [self.at(0), self.at(ID_LIMIT)]
    }
}

pub(super) fn id_of(key: u64) -> u64 {
    key & ID_LIMIT
}

#[derive(Debug, Clone, Default)]
pub(crate) struct ChannelRow {
    pub key: ChannelKey,
    pub settings: Settings,
    pub head_id: u64,
    pub next_id: u64,
    pub reserved_id: u64,
    pub put: Tally,
    pub removed: Tally,
    pub dropped_events: u64,
    pub damaged_events: u64,
    pub dead_events: u64,
    pub finished: bool,
    pub generation: u64,
}

const COLUMNS: &str = "id, name, kind, max_events, max_bytes, memory_events, memory_bytes,
    events_per_second, bytes_per_second, spill_after_ms, sync_takes, drop_oldest, max_attempts,
    head_id, next_id, reserved_id, put_events, put_bytes, removed_events, removed_bytes,
    dropped_events, damaged_events, dead_events, finished, generation";

impl ChannelRow {
    pub fn held(&self) -> Tally {
        self.put - self.removed
    }

    fn read(row: &Row<'_>) -> Fallible<Self> {
        let key = ChannelKey { number: row.get(0)?, name: row.get(1)? };
        let kind = match row.get_ref(2)?.as_str() {
            Ok("durable") => Kind::Durable,
            Ok("spillable") => Kind::Spillable,
            _ => return Err(Fault::Damaged(format!("channel `{}` has an unknown kind", key.name))),
        };
        Ok(Self {
            key,
            settings: Settings {
                kind,
                max_events: row.get(3)?,
                max_bytes: row.get(4)?,
                memory_events: row.get(5)?,
                memory_bytes: row.get(6)?,
                events_per_second: row.get(7)?,
                bytes_per_second: row.get(8)?,
                spill_after: row.get::<_, Option<u64>>(9)?.map(Duration::from_millis),
                sync_takes: row.get(10)?,
                drop_oldest: row.get(11)?,
                max_attempts: row.get(12)?,
            },
            head_id: row.get(13)?,
            next_id: row.get(14)?,
            reserved_id: row.get(15)?,
            put: Tally::new(row.get(16)?, row.get(17)?),
            removed: Tally::new(row.get(18)?, row.get(19)?),
            dropped_events: row.get(20)?,
            damaged_events: row.get(21)?,
            dead_events: row.get(22)?,
            finished: row.get(23)?,
            generation: row.get(24)?,
        })
    }
}

impl Reader<'_> {
    pub fn channels(&self) -> Fallible<Vec<ChannelRow>> {
        self.all(
            &format!("SELECT {COLUMNS} FROM channel_state ORDER BY name"),
            [],
            ChannelRow::read,
        )
    }

    pub fn find_channel(&self, name: &str) -> Fallible<Option<ChannelRow>> {
        static QUERY: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            format!("SELECT {COLUMNS} FROM channel_state WHERE name = ?")
        });
        self.first(&QUERY, [name], ChannelRow::read)
    }

    pub fn channel(&self, name: &str) -> Fallible<ChannelRow> {
        self.find_channel(name)?.ok_or_else(|| Fault::NoSuchChannel(name.to_owned()))
    }

    pub fn last_error(&self, channel: &ChannelKey) -> Fallible<Option<String>> {
        let query = "SELECT last_error FROM channel_state WHERE id = ?";
        Ok(self.first(query, [channel.number], |row| Ok(row.get(0)?))?.flatten())
    }

    pub(super) fn checkpoints(&self, channel: &ChannelKey) -> Fallible<Vec<Note>> {
        let query = "SELECT name, value FROM channel_checkpoints WHERE channel_id = ?";
        self.all(query, [channel.number], |row| {
            Ok(Note::Checkpoint { name: row.get(0)?, value: row.get(1)? })
        })
    }

    pub fn checkpoint(&self, channel: &ChannelKey, name: &str) -> Fallible<Option<Vec<u8>>> {
        let query = "SELECT value FROM channel_checkpoints WHERE channel_id = ? AND name = ?";
        self.first(query, params![channel.number, name], |row| Ok(row.get(0)?))
    }
}

impl Round<'_> {
    /// Creates the channel if it is missing, and gives it `settings`.
    pub fn configure(&mut self, name: &str, settings: &Settings) -> Fallible<ChannelRow> {
        let number = match self.find_channel(name)? {
            Some(row) => row.key.number,
            None => self.unused_number()?,
        };
        let storable = |limit: u64| limit.min(i64::MAX as u64);
        self.run(
            "INSERT INTO channel_state (id, name, kind, max_events, max_bytes, memory_events,
                 memory_bytes, events_per_second, bytes_per_second, spill_after_ms, sync_takes,
                 drop_oldest, max_attempts)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13)
             ON CONFLICT (id) DO UPDATE SET kind = ?3, max_events = ?4, max_bytes = ?5,
                 memory_events = ?6, memory_bytes = ?7, events_per_second = ?8,
                 bytes_per_second = ?9, spill_after_ms = ?10, sync_takes = ?11, drop_oldest = ?12,
                 max_attempts = ?13",
            params![
                number,
                name,
                settings.kind.to_string(),
                settings.max_events.map(storable),
                settings.max_bytes.map(storable),
                settings.memory_events.map(storable),
                storable(settings.memory_bytes),
                settings.events_per_second.map(storable),
                settings.bytes_per_second.map(storable),
                settings.spill_after.and_then(|after| i64::try_from(after.as_millis()).ok()),
                settings.sync_takes,
                settings.drop_oldest,
                settings.max_attempts,
            ],
        )?;
        self.channel(name)
    }

    fn unused_number(&self) -> Fallible<u64> {
        let mut number: u64 = self.value("SELECT coalesce(max(id), 0) + 1 FROM channel_state")?;
        if number > MAX_CHANNELS {
            number = self.value(
                "SELECT min(n) FROM (SELECT 1 AS n UNION ALL SELECT id + 1 FROM channel_state)
                 WHERE n NOT IN (SELECT id FROM channel_state)",
            )?;
        }
        if number > MAX_CHANNELS {
            return Err(
                Error::invalid(format!("a store holds at most {MAX_CHANNELS} channels")).into()
            );
        }
        Ok(number)
    }

    pub(super) fn save_counters(&self, row: &ChannelRow, put: bool, took: bool) -> Fallible<()> {
        self.run(
            "UPDATE channel_state SET head_id = ?2, next_id = ?3, reserved_id = ?4, put_events = ?5,
                 put_bytes = ?6, removed_events = ?7, removed_bytes = ?8, dropped_events = ?9,
                 damaged_events = ?10, dead_events = ?11, finished = ?12, generation = ?13,
                 last_put_at = coalesce(?14, last_put_at), last_take_at = coalesce(?15, last_take_at),
                 last_error = iif(?15, NULL, last_error)
             WHERE id = ?1",
            params![
                row.key.number,
                row.head_id,
                row.next_id,
                row.reserved_id,
                row.put.events,
                row.put.bytes,
                row.removed.events,
                row.removed.bytes,
                row.dropped_events,
                row.damaged_events,
                row.dead_events,
                row.finished,
                row.generation,
                put.then_some(self.now),
                took.then_some(self.now),
            ],
        )?;
        Ok(())
    }

    /// Deletes a channel, if it exists, with everything in it.
    #[cfg(feature = "job")]
    pub fn remove_channel(&mut self, name: &str) -> Fallible<()> {
        let Some(ChannelRow { key, .. }) = self.find_channel(name)? else { return Ok(()) };
        for table in ["segments", "payload_spill", "header_spill", "attempts", "dead_events"] {
            self.run(&format!("DELETE FROM {table} WHERE key BETWEEN ? AND ?"), key.all())?;
        }
        for table in ["gone_ranges", "seals", "open_leases"] {
            self.run(&format!("DELETE FROM {table} WHERE first_key BETWEEN ? AND ?"), key.all())?;
        }
        self.run("DELETE FROM channel_checkpoints WHERE channel_id = ?", [key.number])?;
        self.run("DELETE FROM channel_state WHERE id = ?", [key.number])?;
        Ok(())
    }
}
