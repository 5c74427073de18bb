//! The `dead_events` table.

use std::ops::RangeInclusive;
use std::time::SystemTime;

use rusqlite::params;

use super::channels::id_of;
use super::segments::{bytes, number, verify};
use super::{ChannelKey, Fallible, Fault, Reader, Round};
use crate::contract::{DeadLetter, Loaded};
use crate::error::Error;
use crate::event::{Event, checksum, time_from_millis};

impl Reader<'_> {
    /// The first dead letters among `ids`: at most `max`, and none beyond the first few MiB.
    pub fn dead_letters(
        &self,
        channel: &ChannelKey,
        ids: RangeInclusive<u64>,
        max: usize,
    ) -> Fallible<Vec<DeadLetter>> {
        const PAGE_BYTES: u64 = 4 << 20;
        let mut statement = self.sql.prepare_cached(
            "SELECT key, enqueued_at, attempts, reason, checksum, headers, body FROM dead_events
             WHERE key BETWEEN ? AND ? ORDER BY key",
        )?;
        let mut rows = statement.query([channel.at(*ids.start()), channel.at(*ids.end())])?;
        let (mut letters, mut size) = (Vec::new(), 0);
        while letters.len() < max && size < PAGE_BYTES {
            let Some(row) = rows.next()? else { break };
            let (key, headers, body) = (number(row, 0)?, bytes(row, 5)?, bytes(row, 6)?);
            let what = format!("dead letter {} of `{}`", id_of(key), channel.name);
            verify(number(row, 4)?, &[key], &[headers, body], &what)?;
            let headers = serde_json::from_slice(headers).map_err(|_| Fault::Damaged(what))?;
            let event = Event { body: body.to_vec(), headers };
            size += event.size();
            let enqueued_at = time_from_millis(row.get(1)?);
            letters.push(DeadLetter {
                id: id_of(key),
                event,
                enqueued_at,
                attempts: row.get(2)?,
                reason: row.get(3)?,
            });
        }
        Ok(letters)
    }

    pub fn has_dead_letter(&self, channel: &ChannelKey, id: u64) -> Fallible<bool> {
        Ok(self
            .first("SELECT 1 FROM dead_events WHERE key = ?", [channel.at(id)], |_| Ok(()))?
            .is_some())
    }

    /// The dead letters that another process has asked this channel's owner to retry.
    pub fn requested_retries(&self, channel: &ChannelKey) -> Fallible<Vec<u64>> {
        let query = "SELECT key FROM dead_events WHERE key BETWEEN ? AND ? AND retry";
        self.all(query, channel.all(), |row| Ok(id_of(row.get(0)?)))
    }
}

impl Round<'_> {
    pub(super) fn insert_dead_letter(
        &mut self,
        channel: &ChannelKey,
        letter: &DeadLetter,
    ) -> Fallible<()> {
        let (key, body) = (channel.at(letter.id), &letter.event.body);
        let headers = serde_json::to_string(&letter.event.headers).map_err(std::io::Error::from)?;
        let enqueued_at =
            letter.enqueued_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let checksum = checksum(&[key], &[headers.as_bytes(), body]);
        self.run(
            "INSERT INTO dead_events (key, enqueued_at, dead_at, attempts, reason, checksum, headers, body)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![key, enqueued_at.as_millis() as u64, self.now, letter.attempts, letter.reason, checksum, headers, body],
        )?;
        self.row_mut(channel)?.dead_events += 1;
        Ok(())
    }

    pub fn delete_dead_letters(
        &mut self,
        channel: &ChannelKey,
        ids: RangeInclusive<u64>,
    ) -> Fallible<u64> {
        let keys = [channel.at(*ids.start()), channel.at(*ids.end())];
        let deleted = self.run("DELETE FROM dead_events WHERE key BETWEEN ? AND ?", keys)? as u64;
        let row = self.row_mut(channel)?;
        row.dead_events = row.dead_events.saturating_sub(deleted);
        Ok(deleted)
    }

    /// Asks the owner of a spillable channel, who alone can give out ids, to retry dead letters.
    pub fn request_retries(
        &mut self,
        channel: &ChannelKey,
        ids: RangeInclusive<u64>,
    ) -> Fallible<u64> {
        let keys = [channel.at(*ids.start()), channel.at(*ids.end())];
        let asked = self.run("UPDATE dead_events SET retry = 1 WHERE key BETWEEN ? AND ?", keys)?;
        self.row_mut(channel)?.generation += 1;
        Ok(asked as u64)
    }

    /// Makes a pending event a dead letter, from outside its consumer.
    pub fn move_to_dead(&mut self, channel: &ChannelKey, id: u64, reason: &str) -> Fallible<()> {
        let (row, ids, name) =
            (self.row(channel)?.clone(), id..id.saturating_add(1), &channel.name);
        if ids.is_empty() || !self.are_pending(&row, &ids.clone().into())? {
            return Err(Error::invalid(format!(
                "channel `{name}` has no pending event {id} on disk"
            ))
            .into());
        }
        if let Some(seal) = self.seals(channel)?.iter().find(|seal| seal.ids.contains(id)) {
            let why = format!(
                "event {id} of `{name}` is in sealed batch `{}`, which is never split",
                seal.name
            );
            return Err(Error::invalid(why).into());
        }
        let Some(Loaded::Sound(placed)) = self.load_one(channel, ids.clone())? else {
            return Err(Fault::Damaged(format!("event {id} of `{name}` is unreadable")));
        };
        let query = "SELECT attempts FROM attempts WHERE key = ?";
        let attempts = self.first(query, [channel.at(id)], |row| Ok(row.get(0)?))?.unwrap_or(0);
        self.insert_dead_letter(
            channel,
            &DeadLetter::of(placed.event(id), attempts, reason.to_owned()),
        )?;
        self.remove(channel, &ids.clone().into(), placed.size_of(ids))?;
        self.row_mut(channel)?.generation += 1;
        Ok(())
    }
}
