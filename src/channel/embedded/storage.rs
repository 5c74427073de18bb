//! What a [`Store`](crate::Store) does in a SQLite file.

use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;

use super::Session;
use crate::channel::backend::{Page, Storage};
use crate::channel::{Channel, Stats};
use crate::contract::{DeadLetter, Settings};
use crate::error::Result;
use crate::event::Tally;
use crate::store::{ChannelKey, ChannelRow, Fallible, Round};

const PAGE_BYTES: u64 = 1 << 20;

impl Session {
    /// Changes a channel from outside, whether or not any process has it open.
    pub fn write_channel<T>(
        &self,
        name: &str,
        mut write: impl FnMut(&mut Round<'_>, &ChannelKey) -> Fallible<T>,
    ) -> Result<T> {
        let value = self.committer.write_synced(|round| write(round, &round.channel(name)?.key))?;
        let queue = self.committer.open_queues().into_iter().find(|queue| &*queue.key.name == name);
        queue.map_or(Ok(()), |queue| queue.refresh()).map(|()| value)
    }
}

impl Storage for Session {
    fn path(&self) -> &Path {
        self.committer.database.path()
    }

    fn open_channel(self: Arc<Self>, name: &str, settings: Option<Settings>) -> Result<Channel> {
        let opening = self.open(name, settings)?;
        Ok(Channel::new(opening.queue.clone(), opening))
    }

    fn stats(&self) -> Result<Vec<Stats>> {
        self.committer.database.read(|reader| {
            let stats = |row: &ChannelRow| {
                let (oldest_at, last_error) =
                    (reader.oldest_at(&row.key)?, reader.last_error(&row.key)?);
                Ok(Stats { last_error, ..Stats::stored(row, oldest_at) })
            };
            reader.channels()?.iter().map(stats).collect()
        })
    }

    fn purge(&self, channel: &str) -> Result<Tally> {
        self.write_channel(channel, |round, key| round.purge(key))
    }

    fn next_id(&self, channel: &str) -> Result<u64> {
        self.committer.database.read(|reader| Ok(reader.channel(channel)?.next_id))
    }

    fn page(&self, channel: &str, ids: Range<u64>) -> Result<Option<Page>> {
        self.committer.database.read(|reader| reader.page(channel, ids, PAGE_BYTES))
    }

    fn dead_letters(
        &self,
        channel: &str,
        ids: RangeInclusive<u64>,
        max: usize,
    ) -> Result<Vec<DeadLetter>> {
        self.committer
            .database
            .read(|reader| reader.dead_letters(&reader.channel(channel)?.key, ids, max))
    }

    fn move_to_dead(&self, channel: &str, id: u64, reason: &str) -> Result<()> {
        self.write_channel(channel, |round, key| round.move_to_dead(key, id, reason))
    }

    fn purge_dead(&self, channel: &str, ids: RangeInclusive<u64>) -> Result<u64> {
        self.write_channel(channel, |round, key| round.delete_dead_letters(key, ids.clone()))
    }
}
