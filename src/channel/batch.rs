use std::collections::BTreeMap;
use std::fmt;
use std::future::poll_fn;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use super::backend::{Lease, Part, Terms, Wait};
use super::{Channel, Receipt};
use crate::contract::{Attempts, Change, DeadLetter, Note, Seal};
use crate::error::{Error, Result};
use crate::event::{EventRef, Placed, Tally};

/// Events leased to one consumer, in id order. There is at least one.
///
/// [`commit`](Self::commit) removes them from the channel. Dropping the batch, a panic or a crash
/// returns them to its head. Before committing, single events can be marked to be
/// [kept](Self::keep), [failed](Self::fail) or [rejected](Self::reject).
#[must_use = "dropping a batch rolls it back"]
pub struct Batch {
    // Before `channel`, so that the lease ends while the channel is still open.
    lease: Lease,
    exceptions: BTreeMap<u64, Exception>,
    checkpoints: Vec<Note>,
    channel: Channel,
}

/// What a commit does to an event instead of simply removing it.
enum Exception {
    Keep,
    Fail(String),
    Reject(String),
}

impl Batch {
    pub(super) fn new(channel: Channel, lease: Lease) -> Self {
        Self { lease, exceptions: BTreeMap::new(), checkpoints: Vec::new(), channel }
    }

    /// The number of events.
    #[allow(clippy::len_without_is_empty, reason = "a batch is never empty")]
    pub fn len(&self) -> usize {
        self.lease.size.events as usize
    }

    /// The size of the events' bodies and headers.
    pub fn bytes(&self) -> u64 {
        self.lease.size.bytes
    }

    /// The events, borrowed.
    pub fn iter(&self) -> Events<'_> {
        Events { slices: self.lease.slices.iter(), current: None, left: self.len() }
    }

    /// The event with this id, if it is in the batch.
    pub fn get(&self, id: u64) -> Option<EventRef<'_>> {
        self.lease.event(id)
    }

    /// The id of the first event.
    pub fn first_id(&self) -> u64 {
        self.lease.first_id()
    }

    /// The id of the last event.
    pub fn last_id(&self) -> u64 {
        self.lease.end_id() - 1
    }

    /// How often an event has failed before, on a channel with
    /// [`max_attempts`](crate::ChannelBuilder::max_attempts).
    pub fn attempts(&self, id: u64) -> u32 {
        self.lease.attempts.get(&id).map_or(0, |attempts| attempts.count)
    }

    /// Stores a named value, such as a sink's position, atomically with the commit.
    pub fn checkpoint(&mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.checkpoints.push(Note::Checkpoint { name: name.into(), value: value.into() });
    }

    /// Leaves one event out of the commit, so that it is delivered again. This is not an attempt.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the event is not in the batch, or the batch is sealed.
    pub fn keep(&mut self, id: u64) -> Result<()> {
        self.except(id, Exception::Keep)
    }

    /// Like [`keep`](Self::keep), but the commit counts a failed attempt, and makes the event a
    /// dead letter if it was the last that the channel allows.
    ///
    /// # Errors
    /// As [`keep`](Self::keep).
    pub fn fail(&mut self, id: u64, reason: impl fmt::Display) -> Result<()> {
        self.except(id, Exception::Fail(reason.to_string()))
    }

    /// Has the commit make one event a dead letter. A sealed batch allows it, since all of its
    /// events still leave together.
    ///
    /// # Errors
    /// [`Error::Invalid`] if the event is not in the batch.
    pub fn reject(&mut self, id: u64, reason: impl fmt::Display) -> Result<()> {
        self.except(id, Exception::Reject(reason.to_string()))
    }

    /// Makes the lease durable under `name`. Until it is committed, this batch is never split or
    /// dropped, and after a rollback or a restart it is delivered first, whole, and with its name.
    /// A sink that deduplicates by name can then be sent the same batch safely.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it is sealed already or has marked events; or if the store cannot be
    /// written. The batch stays leased, unsealed.
    pub fn seal(&mut self, name: impl Into<String>) -> Result<()> {
        if self.lease.seal.is_some() || !self.exceptions.is_empty() {
            return Err(Error::invalid("only a whole batch that is not sealed yet can be sealed"));
        }
        let seal = Seal { name: name.into(), ids: self.lease.ids(), bytes: self.bytes() };
        // A sealed batch is never a suspect, since it could not be delivered singly.
        let notes = vec![Note::Seal(seal.clone()), Note::Unleased { first_id: self.first_id() }];
        self.commit_notes(notes)?;
        (self.lease.seal, self.lease.recorded) = (Some(seal), false);
        Ok(())
    }

    /// Makes a sealed batch an ordinary lease again. Do this only when the sink is known not to
    /// have accepted it, and never will under that name.
    ///
    /// # Errors
    /// If the store cannot be written; the batch stays sealed.
    pub fn unseal(&mut self) -> Result<()> {
        if self.lease.seal.is_some() {
            self.commit_notes(vec![Note::Unseal { first_id: self.first_id() }])?;
            self.lease.seal = None;
        }
        Ok(())
    }

    /// The name that this batch is sealed under.
    pub fn seal_name(&self) -> Option<&str> {
        self.lease.seal.as_ref().map(|seal| seal.name.as_str())
    }

    /// Removes the events from the channel. On a store this returns once it is written, so it
    /// survives `kill -9`; it is synced within a second.
    ///
    /// # Errors
    /// The whole batch is delivered again, except that after [`Error::LeaseLost`] the events that
    /// someone else removed are not, and after [`Error::OutcomeUnknown`] none may be.
    pub fn commit(self) -> Result<()> {
        self.start(true)?.wait()
    }

    /// Commits only the events for which `is_done` holds, and [keeps](Self::keep) the rest.
    ///
    /// # Errors
    /// As [`commit`](Self::commit) and [`keep`](Self::keep).
    pub fn commit_where(mut self, mut is_done: impl FnMut(EventRef<'_>) -> bool) -> Result<()> {
        let kept: Vec<u64> =
            self.iter().filter(|event| !is_done(*event)).map(|event| event.id()).collect();
        for id in kept {
            if !self.exceptions.contains_key(&id) {
                self.keep(id)?;
            }
        }
        self.commit()
    }

    /// Starts the commit and returns without waiting for it.
    ///
    /// # Errors
    /// As [`commit`](Self::commit), now or from the receipt.
    pub fn submit(self) -> Result<Receipt> {
        self.start(false)
    }

    /// Like [`commit`](Self::commit), on any async runtime. If the future is dropped, the batch is
    /// either committed or delivered again.
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub async fn commit_async(mut self) -> Result<()> {
        let (sync, mut parts) = (self.is_synced(), vec![self.take_part()]);
        let receipt = poll_fn(|context| {
            let terms = Terms { sync, wait: Wait::Task(context.waker()), ..Terms::BACKGROUND };
            match self.channel.backend.submit(&mut parts, &terms) {
                Err(Error::Full) => Poll::Pending,
                submitted => Poll::Ready(submitted),
            }
        });
        receipt.await?.await
    }

    /// Returns every event to the head of the channel, as dropping the batch does.
    pub fn rollback(self) {}

    fn is_synced(&self) -> bool {
        self.channel.backend.settings().sync_takes
    }

    fn start(mut self, attended: bool) -> Result<Receipt> {
        let terms = Terms { sync: self.is_synced(), attended, ..Terms::WRITTEN };
        let mut parts = vec![self.take_part()];
        self.channel.backend.submit(&mut parts, &terms)
    }

    fn commit_notes(&self, notes: Vec<Note>) -> Result<()> {
        let part =
            Part::new(Arc::clone(&self.channel.backend), Change { notes, ..Change::default() });
        self.channel
            .backend
            .submit(&mut vec![Part { lease_token: self.lease.token, ..part }], &Terms::SYNCED)?
            .wait()
    }

    fn except(&mut self, id: u64, exception: Exception) -> Result<()> {
        if let Some(name) = self.seal_name().filter(|_| !matches!(exception, Exception::Reject(_)))
        {
            return Err(Error::invalid(format!(
                "batch `{name}` is sealed, so it can only be committed whole"
            )));
        }
        if self.get(id).is_none() {
            return Err(Error::invalid(format!("event {id} is not in this batch")));
        }
        self.exceptions.insert(id, exception);
        Ok(())
    }

    /// Marks every event to be kept, whatever it was marked before.
    pub(crate) fn keep_all(&mut self) {
        self.exceptions = self.iter().map(|event| (event.id(), Exception::Keep)).collect();
    }

    pub(super) fn channel(&self) -> &Channel {
        &self.channel
    }

    /// Moves the lease into the commit that ends it.
    pub(super) fn take_part(&mut self) -> Part {
        let backend = Arc::clone(&self.channel.backend);
        let lease = std::mem::replace(&mut self.lease, Lease::new(Arc::clone(&backend)));
        let notes = std::mem::take(&mut self.checkpoints);
        let mut change =
            Change { remove: lease.ids(), remove_size: lease.size, notes, ..Change::default() };
        let max_attempts =
            if self.exceptions.is_empty() { None } else { backend.settings().max_attempts };

        for (id, exception) in std::mem::take(&mut self.exceptions) {
            let Some(event) = lease.event(id) else { continue };
            let mut attempts = lease.attempts.get(&id).copied().unwrap_or_default();
            let is_attempt = max_attempts.is_some() && !matches!(exception, Exception::Keep);
            attempts.count += u32::from(is_attempt);
            let is_last = max_attempts.is_some_and(|max| attempts.count >= max);
            match exception {
                Exception::Reject(reason) => {
                    change.notes.push(Note::Dead(DeadLetter::of(event, attempts.count, reason)))
                }
                Exception::Fail(reason) if is_last => {
                    change.notes.push(Note::Dead(DeadLetter::of(event, attempts.count, reason)))
                }
                Exception::Keep | Exception::Fail(_) => {
                    change.remove.remove(id..id + 1);
                    change.remove_size -= Tally::new(1, event.size());
                    change.notes.extend(is_attempt.then_some(Note::Attempts { id, attempts }));
                }
            }
        }
        let first_id = lease.first_id();
        change.notes.extend(lease.seal.as_ref().map(|_| Note::Unseal { first_id }));
        change.notes.extend(lease.recorded.then_some(Note::Unleased { first_id }));
        Part { leases: vec![lease], ..Part::new(backend, change) }
    }

    /// An event that was held alone is to blame for a panic; those of a larger batch are suspects.
    fn blame_for_panic(&mut self) -> Result<()> {
        let ids = self.lease.ids();
        self.checkpoints.clear();
        self.keep_all();
        let known = self.lease.attempts.clone();
        if self.len() == 1 {
            self.lease.attempts.entry(self.first_id()).or_default().alone = true;
            self.fail(self.first_id(), "the consumer panicked while it held this event")?;
        }
        let mut part = self.take_part();
        if ids.len() > 1 {
            let count = |id| known.get(&id).map_or(0, |attempts: &Attempts| attempts.count);
            let suspect =
                |id| Note::Attempts { id, attempts: Attempts { count: count(id), alone: true } };
            part.change.notes.extend(ids.ids().map(suspect));
        }
        self.channel.backend.submit(&mut vec![part], &Terms::WRITTEN)?.wait()
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if std::thread::panicking()
            && !self.lease.is_empty()
            && self.lease.seal.is_none()
            && self.channel.backend.settings().max_attempts.is_some()
            && let Err(error) = self.blame_for_panic()
        {
            tracing::warn!(channel = self.channel.name(), %error, "a panic could not be counted as an attempt");
        }
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.lease.ids().ranges().collect();
        f.debug_struct("Batch").field("ids", &ids).field("seal", &self.seal_name()).finish()
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = EventRef<'a>;
    type IntoIter = Events<'a>;

    fn into_iter(self) -> Events<'a> {
        self.iter()
    }
}

/// The events of a [`Batch`].
#[derive(Debug, Clone)]
pub struct Events<'a> {
    slices: std::slice::Iter<'a, (Placed, Range<u64>)>,
    current: Option<(&'a Placed, Range<u64>)>,
    left: usize,
}

impl<'a> Iterator for Events<'a> {
    type Item = EventRef<'a>;

    #[inline]
    fn next(&mut self) -> Option<EventRef<'a>> {
        loop {
            if let Some((placed, ids)) = &mut self.current
                && let Some(id) = ids.next()
            {
                self.left -= 1;
                return Some(placed.event(id));
            }
            let (placed, ids) = self.slices.next()?;
            self.current = Some((placed, ids.clone()));
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for Events<'_> {}
