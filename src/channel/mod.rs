//! The public handles: [`Store`], [`Channel`], [`Transaction`] and [`Batch`].

mod backend;
mod batch;
mod builder;
mod dead;
mod embedded;
mod forward;
mod maintenance;
mod peek;
#[cfg(feature = "postgres")]
mod postgres;
mod receipt;
mod stats;
mod store;
mod take;
mod transaction;

use std::fmt;
use std::sync::Arc;

pub(crate) use backend::Wait;
use backend::{Backend, Part, Terms};
pub use batch::{Batch, Events};
pub use builder::ChannelBuilder;
pub use forward::Forwarder;
pub use receipt::Receipt;
pub use stats::Stats;
#[cfg(feature = "job")]
pub(crate) use store::is_url;
pub use store::{Store, StoreBuilder};
pub use take::Take;
pub use transaction::{Refused, Transaction};

use crate::contract::{Change, Kind, Note};
use crate::error::Result;
use crate::event::{AsEvent, Tally};

/// An ordered queue of events, shared by any number of producer and consumer threads.
///
/// Clones are handles to the same channel. Dropping the last one completes its outstanding
/// commits, writes a spillable channel's events to disk, and lets another process consume it.
#[derive(Clone)]
pub struct Channel {
    backend: Arc<dyn Backend>,
    /// Closes the channel when the last clone goes.
    _opening: Arc<dyn Send + Sync>,
}

impl Channel {
    fn new(backend: Arc<dyn Backend>, opening: impl Send + Sync + 'static) -> Self {
        Self { backend, _opening: Arc::new(opening) }
    }

    /// Sets limits and chooses the kind. For a durable channel with no limits, use
    /// [`Store::channel`].
    pub fn builder() -> ChannelBuilder {
        ChannelBuilder::default()
    }

    /// The channel's name in its store.
    pub fn name(&self) -> &str {
        self.backend.name()
    }

    /// Where the channel keeps its events.
    pub fn kind(&self) -> Kind {
        self.backend.settings().kind
    }

    /// Starts a transaction. Nothing in it is visible until it commits.
    pub fn begin(&self) -> Transaction {
        Transaction::new(self.clone())
    }

    /// Commits one event, waiting for room. Many events are far faster in one [`Transaction`].
    ///
    /// # Errors
    /// As [`Transaction::commit`]; the error holds the event.
    pub fn put(&self, event: impl AsEvent) -> Result<(), Refused> {
        let mut transaction = self.begin();
        transaction.put(&event)?;
        transaction.commit().map_err(|error| Refused::new(error, &event))
    }

    /// The value last committed under `name`, by a put or a take. It is synced before it is
    /// returned, so it is safe to act on.
    ///
    /// # Errors
    /// If the store cannot be read or synced.
    pub fn checkpoint(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.backend.checkpoint(name)
    }

    /// Ends the stream for good, across restarts. Consumers drain what is left and then get
    /// [`Error::Finished`](crate::Error::Finished); so does any later put.
    ///
    /// # Errors
    /// If the store cannot be written. The stream has not ended then, though a spillable channel may
    /// refuse puts; call this again.
    pub fn finish(&self) -> Result<()> {
        self.note(Note::Finish, &Terms::SYNCED)
    }

    /// Wakes this process's blocked puts and takes with [`Error::Closed`](crate::Error::Closed),
    /// and refuses new ones until every handle has been dropped.
    ///
    /// Nothing is discarded, and batches that are already leased can still commit, unless they
    /// would have to wait for another process.
    pub fn close(&self) {
        self.backend.close();
    }

    /// Returns once everything committed so far would survive a power cut: a spillable channel's
    /// events, and recent takes. It does nothing for a memory channel. Whether a submitted commit
    /// succeeded is for its receipt to say.
    ///
    /// # Errors
    /// [`Full`](crate::Error::Full) or [`DiskFull`](crate::Error::DiskFull) if the store has no room
    /// for what is in memory, which then stays there.
    pub fn sync(&self) -> Result<()> {
        self.backend.sync()
    }

    /// Records why the consumer is stuck, for the `channels` view. The next take commit clears it.
    ///
    /// # Errors
    /// If the store cannot be written.
    pub fn report_error(&self, message: impl fmt::Display) -> Result<()> {
        self.note(Note::LastError(message.to_string()), &Terms::WRITTEN)
    }

    /// Counters and limits, as of now.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn stats(&self) -> Result<Stats> {
        self.backend.stats()
    }

    /// The most that one transaction can hold without filling the channel's memory or capacity.
    pub(crate) fn room(&self) -> Tally {
        let settings = self.backend.settings();
        settings.capacity().min(settings.memory())
    }

    /// Stores a named value on its own, and syncs it.
    pub(crate) fn set_checkpoint(&self, name: &str, value: Vec<u8>) -> Result<()> {
        self.note(Note::Checkpoint { name: name.to_owned(), value }, &Terms::SYNCED)
    }

    fn is_in_a_file(&self) -> bool {
        self.kind() != Kind::Memory
            && (&*self.backend as &dyn std::any::Any).is::<embedded::Queue>()
    }

    fn note(&self, note: Note, terms: &Terms<'_>) -> Result<()> {
        let part = Part::new(Arc::clone(&self.backend), Change::of(note));
        self.backend.submit(&mut vec![part], terms)?.wait()
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").field("name", &self.name()).field("kind", &self.kind()).finish()
    }
}
