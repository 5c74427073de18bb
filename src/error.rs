//! The error type of channels and stores.

use std::path::PathBuf;
use std::sync::Arc;

/// The result of a channel or store operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a channel or store operation failed.
///
/// Unless the variant says otherwise, the operation changed nothing.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A `try_` put found no room under the channel's or the store's limits, or was ahead of the
    /// rate limit.
    #[error("the channel is full")]
    Full,

    /// A `try_` take found nothing to lease.
    #[error("the channel is empty")]
    Empty,

    /// Waiting would never help: the transaction is larger than a limit.
    #[error("{size} {unit} can never fit: the limit is {limit}")]
    TooLarge {
        /// The size that was offered.
        size: u64,
        /// The limit that it exceeds.
        limit: u64,
        /// `"events"` or `"bytes"`.
        unit: &'static str,
    },

    /// The file system has no space, or only the floor that the store leaves free. Takes still
    /// commit, and puts work again once there is space.
    #[error("disk full: no space left for {}", path.display())]
    DiskFull {
        /// The store.
        path: PathBuf,
    },

    /// The timeout passed first.
    #[error("timed out")]
    TimedOut,

    /// [`Channel::close`](crate::Channel::close) was called in this process.
    #[error("the channel is closed")]
    Closed,

    /// The stream has ended: a put came after [`Channel::finish`](crate::Channel::finish), or a
    /// take found that every event has been committed.
    #[error("the stream has finished")]
    Finished,

    /// Someone else removed an event of this batch, for example with `forebay purge`, or on
    /// PostgreSQL its lease expired. What is left of the batch is delivered again.
    #[error(
        "an event of this batch was removed from channel `{channel}`, or leased, by someone else"
    )]
    LeaseLost {
        /// The channel's name.
        channel: String,
    },

    /// A typed receiver met an event that is not a value of its type. The event is now a dead
    /// letter, and the next call receives the one after it.
    #[error("event {id} is {cause}; it was moved to the dead letters")]
    Undecodable {
        /// The event's id.
        id: u64,
        /// The type that was expected, and the codec's complaint.
        cause: String,
    },

    /// Another process consumes this durable channel, or owns this spillable one.
    #[error("channel `{channel}` of {} is in use by another process; one process at a time can consume it", path.display())]
    InUse {
        /// The store.
        path: PathBuf,
        /// The channel's name.
        channel: String,
    },

    /// The store has no channel of this name.
    #[error("{} has no channel named `{channel}`", path.display())]
    NoSuchChannel {
        /// The store.
        path: PathBuf,
        /// The name that was asked for.
        channel: String,
    },

    /// The call or a setting makes no sense; the text says why.
    #[error("{0}")]
    Invalid(String),

    /// The file is missing, someone else's, cut short or of a newer format. It was not touched.
    #[error("cannot use {} as a store: {reason}", path.display())]
    NotAStore {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },

    /// Stored data is damaged in a way that cannot be stepped over.
    #[error("{} is damaged: {cause}; `forebay salvage` copies what is readable", path.display())]
    Damaged {
        /// The store.
        path: PathBuf,
        /// What was found, and where.
        cause: String,
    },

    /// A write or sync failed at a point where **the commit may or may not be on disk**. A
    /// store in a file has stopped writing; drop every handle and open it again to find out.
    #[error("outcome unknown: {cause}; open {} again to see what was kept", path.display())]
    OutcomeUnknown {
        /// The store.
        path: PathBuf,
        /// The failure.
        cause: String,
    },

    /// The PostgreSQL server did not answer, and the call was not one that waits for it.
    #[error("cannot reach {}: {cause}", path.display())]
    Unreachable {
        /// The store's URL, without its password.
        path: PathBuf,
        /// What went wrong last.
        cause: String,
    },

    /// The file system or the database reported an error.
    #[error("{}: {source}; nothing was changed", path.display())]
    Storage {
        /// The file.
        path: PathBuf,
        /// The underlying error.
        source: Arc<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }
}
