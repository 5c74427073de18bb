//! Looking at dead letters, and the way back for them.

use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::sync::Arc;

use super::backend::{Backend, Part, Terms, Wait};
use super::{Channel, Store};
use crate::contract::{Change, DeadLetter, Kind, Note};
use crate::error::{Error, Result};
use crate::event::{SegmentList, Tally};

const PAGE: usize = 1000;

impl Channel {
    /// The channel's dead letters, oldest first. They are read a few at a time.
    pub fn dead_letters(&self) -> impl Iterator<Item = Result<DeadLetter>> {
        paged(|ids| self.backend.dead_letters(ids, PAGE))
    }

    /// Puts the dead letters among `ids` (`..` for all) at the tail of the channel, with new ids,
    /// and returns how many. Each stops being a dead letter in the commit that puts it. This waits
    /// for room.
    ///
    /// # Errors
    /// As [`Transaction::commit`](crate::Transaction::commit). Those not yet put stay dead letters.
    pub fn retry_dead(&self, ids: impl RangeBounds<u64>) -> Result<u64> {
        inclusive(ids).map_or(Ok(0), |ids| retry(&self.backend, ids, Wait::Forever))
    }

    /// Deletes the dead letters among `ids` (`..` for all), and returns how many.
    ///
    /// # Errors
    /// If the store cannot be written; none is deleted then.
    pub fn purge_dead(&self, ids: impl RangeBounds<u64>) -> Result<u64> {
        inclusive(ids).map_or(Ok(0), |ids| self.backend.purge_dead(ids))
    }
}

/// These work by name, whichever process has the channel open.
impl Store {
    /// As [`Channel::dead_letters`].
    pub fn dead_letters(&self, channel: &str) -> impl Iterator<Item = Result<DeadLetter>> {
        paged(move |ids| self.storage.dead_letters(channel, ids, PAGE))
    }

    /// Makes a pending event a dead letter, to get a consumer past it. If it is leased, that
    /// batch's commit fails with [`Error::LeaseLost`] and the rest is delivered again.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the event is not pending on disk, or is sealed.
    pub fn move_to_dead(&self, channel: &str, id: u64, reason: &str) -> Result<()> {
        self.storage.move_to_dead(channel, id, reason)
    }

    /// As [`Channel::retry_dead`]. If another process owns the channel, which only a spillable one
    /// can be, that process is asked to do it, and does as soon as it has room.
    ///
    /// # Errors
    /// Also [`Error::NoSuchChannel`].
    pub fn retry_dead(&self, channel: &str, ids: impl RangeBounds<u64>) -> Result<u64> {
        self.storage.next_id(channel)?;
        let Some(ids) = inclusive(ids) else { return Ok(0) };
        match self.channel(channel) {
            Err(Error::InUse { .. }) => self
                .file()?
                .write_channel(channel, |round, key| round.request_retries(key, ids.clone())),
            opened => opened?.retry_dead(ids),
        }
    }

    /// As [`Channel::purge_dead`].
    ///
    /// # Errors
    /// Also [`Error::NoSuchChannel`].
    pub fn purge_dead(&self, channel: &str, ids: impl RangeBounds<u64>) -> Result<u64> {
        let Some(ids) = inclusive(ids) else { return Ok(0) };
        self.storage.purge_dead(channel, ids)
    }
}

pub(super) fn retry(
    backend: &Arc<dyn Backend>,
    ids: RangeInclusive<u64>,
    wait: Wait<'_>,
) -> Result<u64> {
    // Retried events that die again have higher ids, and must not be retried in a circle.
    let mut left = backend.stats()?.dead_letters;
    let (settings, mut next_id, mut retried) = (backend.settings(), *ids.start(), 0);
    while left > 0 && next_id <= *ids.end() {
        let (mut events, mut change) = (SegmentList::default(), Change::default());
        let first_id = next_id;
        for letter in backend.dead_letters(next_id..=*ids.end(), PAGE.min(left as usize))? {
            let size = change.put_size + Tally::new(1, letter.event.size());
            if change.put_size.events > 0 && settings.check_size(size).is_err() {
                break;
            }
            events.push(&letter.event.body, &letter.event.headers);
            change.put_size = size;
            change.notes.push(Note::Revived { id: letter.id });
            next_id = letter.id + 1;
        }
        let count = change.put_size.events;
        if count == 0 {
            break;
        }
        let part = Part::new(Arc::clone(backend), Change { put: events.take(), ..change });
        match backend
            .submit(&mut vec![part], &Terms { wait, ..Terms::SYNCED })
            .and_then(|receipt| receipt.wait())
        {
            Ok(()) => (retried, left) = (retried + count, left - count),
            // Someone else has retried or purged one of them.
            Err(Error::LeaseLost { .. }) => next_id = first_id,
            Err(error) => return Err(error),
        }
        if settings.kind == Kind::Spillable {
            // The dead letters go in the spill that writes their new events.
            backend.sync()?;
        }
    }
    Ok(retried)
}

fn paged(
    mut page: impl FnMut(RangeInclusive<u64>) -> Result<Vec<DeadLetter>>,
) -> impl Iterator<Item = Result<DeadLetter>> {
    let mut next_id = Some(0);
    let pages = std::iter::from_fn(move || {
        let letters = page(next_id?..=u64::MAX);
        next_id = letters.as_ref().ok().and_then(|letters| Some(letters.last()?.id + 1));
        Some(match letters {
            Ok(letters) => letters.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    });
    pages.flatten()
}

/// `None` if the range is empty.
fn inclusive(ids: impl RangeBounds<u64>) -> Option<RangeInclusive<u64>> {
    let first = match ids.start_bound() {
        Bound::Included(id) => *id,
        Bound::Excluded(id) => id.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let last = match ids.end_bound() {
        Bound::Included(id) => *id,
        Bound::Excluded(id) => id.checked_sub(1)?,
        Bound::Unbounded => u64::MAX,
    };
    (first <= last).then_some(first..=last)
}
