use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::backend::{Chain, Lease, Part, Terms, Wait};
use super::{Batch, Channel, Receipt};
use crate::contract::{Change, Kind, Note, Settings};
use crate::error::{Error, Result};
use crate::event::{AsEvent, Event, Headers, MAX_EVENT_BYTES, SegmentList, Tally};
use crate::sync::{block_on, lock};

/// Collects events, and commits them together, in order, or not at all.
///
/// After a commit the transaction is empty and can be used again. After a **failed** commit it
/// still holds everything, to be committed again or handed back by [`rollback`](Self::rollback).
/// Dropping it discards what is not committed.
///
/// # Receipts
/// [`submit`](Self::submit) commits without waiting for the disk, so that many small commits share
/// one sync. If one of them fails, so does every later one of this `Transaction`, and all their
/// events come back to it in order: the channel never has a gap. They are then one commit, so if
/// together they are [too large](Error::TooLarge), get them back with `rollback` and put them again.
#[must_use = "nothing is put until the transaction commits"]
pub struct Transaction {
    /// The first is the channel that it began on.
    drafts: Vec<Draft>,
    /// Only commits to a store can fail after `submit` has returned.
    chain: Option<Arc<Chain>>,
    last: Receipt,
    wait_for_disk: bool,
}

/// One channel's uncommitted share.
struct Draft {
    events: SegmentList,
    /// Its `put` is filled from `events` when the commit starts.
    change: Change,
    leases: Vec<Lease>,
    settings: Settings,
    channel: Channel,
}

/// An event that was not put, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.0)]
pub struct Refused(Box<(Error, Event)>);

impl Refused {
    #[cold]
    pub(super) fn new(error: Error, event: &dyn AsEvent) -> Self {
        let (body, headers) = event.parts();
        Self(Box::new((error, Event { body: body.to_vec(), headers: headers.clone() })))
    }

    /// Why it was refused.
    pub fn error(&self) -> &Error {
        &self.0.0
    }

    /// Hands the event back.
    pub fn into_event(self) -> Event {
        self.0.1
    }
}

impl From<Refused> for Error {
    fn from(refused: Refused) -> Self {
        refused.0.0
    }
}

impl Transaction {
    pub(super) fn new(channel: Channel) -> Self {
        let draft = Draft::new(channel);
        let chain = (draft.settings.kind == Kind::Durable).then(Arc::default);
        Self { drafts: vec![draft], chain, last: Receipt::GOOD, wait_for_disk: false }
    }

    /// Adds an event.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if, with this event, the transaction could never fit the channel. The
    /// error holds the event; the transaction is as it was.
    #[inline]
    pub fn put(&mut self, event: impl AsEvent) -> Result<(), Refused> {
        let (body, headers) = event.parts();
        self.drafts[0].put(&[body], headers).map_err(|error| Refused::new(error, &event))
    }

    /// Adds an event for another channel. Both must be durable channels of one [`Store`](crate::Store),
    /// or the commit fails with [`Error::Invalid`].
    ///
    /// # Errors
    /// As [`put`](Self::put).
    pub fn put_to(&mut self, channel: &Channel, event: impl AsEvent) -> Result<(), Refused> {
        let (body, headers) = event.parts();
        self.draft(channel).put(&[body], headers).map_err(|error| Refused::new(error, &event))
    }

    /// Commits `batch` as part of this transaction: its events are removed if and only if the puts
    /// appear. The channels must be as for [`put_to`](Self::put_to).
    pub fn take(&mut self, mut batch: Batch) {
        let part = batch.take_part();
        self.draft(batch.channel()).absorb(part);
    }

    /// Stores a named value, such as a source's offset, atomically with the commit.
    pub fn checkpoint(&mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.add_note(Note::Checkpoint { name: name.into(), value: value.into() });
    }

    /// The events put to the transaction's own channel since the last commit.
    #[inline]
    pub fn size(&self) -> Tally {
        self.drafts[0].change.put_size
    }

    /// Commits, waiting for room and for earlier [`submit`](Self::submit)s. On a durable channel
    /// the events are on disk when this returns.
    ///
    /// # Errors
    /// [`Error::Closed`], [`Error::Finished`], [`Error::DiskFull`] or a storage error. Nothing was
    /// stored and the transaction holds everything again, except that after
    /// [`Error::OutcomeUnknown`] it may also be on disk.
    pub fn commit(&mut self) -> Result<()> {
        self.commit_within(Wait::Forever)
    }

    /// Like [`commit`](Self::commit), without waiting for room.
    ///
    /// # Errors
    /// Also [`Error::Full`], or [`Error::TimedOut`] if another process keeps the store locked.
    pub fn try_commit(&mut self) -> Result<()> {
        self.commit_within(Wait::Never)
    }

    /// Like [`commit`](Self::commit), waiting for room no longer than `timeout`.
    ///
    /// # Errors
    /// Also [`Error::TimedOut`].
    pub fn commit_timeout(&mut self, timeout: Duration) -> Result<()> {
        self.commit_within(Wait::at_most(timeout))
    }

    /// Like [`commit`](Self::commit), on any async runtime. If the future is dropped, the events
    /// are either still in the transaction or on their way as if submitted; committing again is
    /// right in both cases.
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub async fn commit_async(&mut self) -> Result<()> {
        let started = poll_fn(|context| match self.start(Wait::Task(context.waker()), false) {
            Err(Error::Full) if !self.is_broken() => Poll::Pending,
            started => Poll::Ready(started),
        });
        let outcome = match started.await {
            Ok(receipt) => receipt.await,
            Err(error) => Err(error),
        };
        if outcome.is_err() && self.is_broken() {
            let _ = self.last.clone().await;
        }
        outcome.inspect_err(|_| self.recover())
    }

    /// Waits for room, starts the commit, and returns a receipt for its outcome.
    ///
    /// # Errors
    /// As [`commit`](Self::commit); also the error of an earlier submit that has failed since.
    pub fn submit(&mut self) -> Result<Receipt> {
        self.start(Wait::Forever, false).inspect_err(|_| self.recover())
    }

    /// Gives up, and hands back the events that are not committed, in order: those of failed
    /// submits first. It waits for outstanding submits, and rolls back any batch that it holds.
    pub fn rollback(mut self) -> Vec<Event> {
        let _ = self.last.wait();
        self.recover();
        let segments = self.drafts.iter_mut().flat_map(|draft| draft.events.take());
        segments.flat_map(|segment| segment.events().collect::<Vec<_>>()).collect()
    }

    /// Adds an event whose body is `pieces` joined.
    #[inline]
    pub(crate) fn put_pieces(&mut self, pieces: &[&[u8]]) -> Result<()> {
        self.drafts[0].put(pieces, Headers::none())
    }

    /// Has commits wait when the disk is full, for as long as a consumer can still free space. When
    /// none can, they fail, on the store's own limit too.
    #[cfg(feature = "job")]
    pub(crate) fn wait_for_disk(&mut self) {
        self.wait_for_disk = true;
    }

    /// Commits even if the store is at its own limit, for a consumer that must store something
    /// about as large as what it is about to remove.
    #[cfg(feature = "job")]
    pub(crate) fn commit_past_limit(&mut self) -> Result<()> {
        self.drafts[0].change.is_exempt = true;
        self.commit()
    }

    pub(super) fn add_note(&mut self, note: Note) {
        self.drafts[0].change.add_note(note);
    }

    fn commit_within(&mut self, wait: Wait<'_>) -> Result<()> {
        self.await_submits(wait)?;
        self.start(wait, true).and_then(|receipt| receipt.wait()).inspect_err(|_| self.recover())
    }

    /// Earlier submits wait for room without end, so a commit that may not stays out of their line.
    fn await_submits(&self, wait: Wait<'_>) -> Result<()> {
        const LOOK_AGAIN: Duration = Duration::from_millis(5);
        while self.last.outcome().is_none() {
            let now = Instant::now();
            let (deadline, refusal) = match wait {
                Wait::Never => (now, Error::Full),
                Wait::Until(deadline) => (deadline, Error::TimedOut),
                Wait::Forever | Wait::Task(_) => break,
            };
            if now >= deadline
                && self.chain.as_ref().is_some_and(|chain| chain.held_up.load(Relaxed))
            {
                return Err(refusal);
            }
            block_on(self.last.clone(), Some(deadline.max(now + LOOK_AGAIN)));
        }
        Ok(())
    }

    fn start(&mut self, wait: Wait<'_>, attended: bool) -> Result<Receipt> {
        if let Some(broken) = self.chain.as_ref().and_then(|chain| chain.error()) {
            return Err(broken);
        }
        let mut parts: Vec<Part> = self.drafts.iter_mut().map(Draft::take_part).collect();
        if parts.iter().any(|part| !part.change.is_empty() || !part.leases.is_empty()) {
            let terms = Terms {
                wait,
                sync: true,
                attended,
                wait_for_disk: self.wait_for_disk,
                chain: self.chain.as_ref(),
            };
            match self.drafts[0].channel.backend.submit(&mut parts, &terms) {
                Ok(receipt) if self.chain.is_none() => return Ok(receipt),
                Ok(receipt) => self.last = receipt,
                Err(error) => {
                    self.drafts.iter_mut().zip(parts).for_each(|(draft, part)| draft.absorb(part));
                    return Err(error);
                }
            }
        }
        Ok(self.last.clone())
    }

    fn is_broken(&self) -> bool {
        self.chain.as_ref().is_some_and(|chain| lock(&chain.broken).is_some())
    }

    /// Takes back what failed commits held, ahead of anything added since.
    fn recover(&mut self) {
        if !self.is_broken() {
            return;
        }
        // Commits fail in order, so all are back once the last has.
        let _ = std::mem::replace(&mut self.last, Receipt::GOOD).wait();
        let broken =
            self.chain.replace(Arc::default()).and_then(|chain| lock(&chain.broken).take());
        let newer: Vec<Part> = self.drafts.iter_mut().map(Draft::take_part).collect();
        for part in broken.into_iter().flat_map(|broken| broken.parts).chain(newer) {
            if let Some(draft) = self
                .drafts
                .iter_mut()
                .find(|draft| Arc::ptr_eq(&draft.channel.backend, &part.backend))
            {
                draft.absorb(part);
            }
        }
    }

    fn draft(&mut self, channel: &Channel) -> &mut Draft {
        let known = self
            .drafts
            .iter()
            .position(|draft| Arc::ptr_eq(&draft.channel.backend, &channel.backend));
        let index = known.unwrap_or_else(|| {
            self.drafts.push(Draft::new(channel.clone()));
            self.drafts.len() - 1
        });
        &mut self.drafts[index]
    }
}

impl Draft {
    fn new(channel: Channel) -> Self {
        let settings = channel.backend.settings();
        Self {
            events: SegmentList::default(),
            change: Change::default(),
            leases: Vec::new(),
            settings,
            channel,
        }
    }

    #[inline]
    fn put(&mut self, body: &[&[u8]], headers: &Headers) -> Result<()> {
        let bytes = body.iter().map(|piece| piece.len() as u64).sum::<u64>() + headers.size();
        if bytes > MAX_EVENT_BYTES {
            return Err(Error::TooLarge { size: bytes, limit: MAX_EVENT_BYTES, unit: "bytes" });
        }
        let size = self.change.put_size + Tally::new(1, bytes);
        if self.settings.check_size(size).is_err() {
            // The limits may have been raised since the transaction began.
            self.settings = self.channel.backend.settings();
            self.settings.check_size(size)?;
        }
        self.events.push_pieces(body, headers);
        self.change.put_size = size;
        Ok(())
    }

    fn take_part(&mut self) -> Part {
        let change = Change { put: self.events.take(), ..std::mem::take(&mut self.change) };
        Part {
            leases: std::mem::take(&mut self.leases),
            ..Part::new(Arc::clone(&self.channel.backend), change)
        }
    }

    fn absorb(&mut self, Part { change, mut leases, .. }: Part) {
        change.put.into_iter().for_each(|segment| self.events.push_whole(segment));
        self.change.put_size += change.put_size;
        self.change.remove.insert_all(&change.remove);
        self.change.remove_size += change.remove_size;
        change.notes.into_iter().for_each(|note| self.change.add_note(note));
        self.leases.append(&mut leases);
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction")
            .field("channel", &self.drafts[0].channel)
            .field("size", &self.size())
            .finish()
    }
}
