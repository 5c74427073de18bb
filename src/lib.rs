//! A reliable buffer between producer and consumer threads, in memory or in one SQLite file.
//!
//! ```
//! use forebay::{Event, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("queue.db");
//! let store = Store::open(path)?;
//! let events = store.channel("events")?;
//!
//! let mut tx = events.begin();
//! tx.put(Event::new("disk full").header("host", "web-1"))?;
//! tx.commit()?; // on disk
//!
//! let batch = events.take(1000)?;
//! for event in &batch {
//!     assert_eq!(event.body(), b"disk full");
//! }
//! batch.commit()?; // an early return would have rolled back
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Kinds of channel
//! [`Channel::builder`] sets limits and chooses one. All keep the same contract: transactions are
//! atomic, order is kept, delivery is at least once, and a full channel blocks.
//!
//! | Kind | A put returns when it is | After `kill -9` or a power cut |
//! |---|---|---|
//! | durable | synced to disk | everything is kept |
//! | spillable | in memory | what had reached the disk is kept, in order |
//! | memory | in memory | nothing is kept |
//!
//! # Built on channels
//! - [`Channel::typed`] sends and receives serde values.
//! - [`Exchanger`] carries [`Record`]s, buffered.
//! - [`flush`] delivers sealed batches to a sink, exactly once if the sink deduplicates.
//! - `job` (a default feature) runs DataX job files, and `connector` has their readers and writers.

mod channel;
#[cfg(feature = "job")]
pub mod connector;
mod contract;
#[cfg(any(feature = "postgres", feature = "sql"))]
mod driver;
mod error;
mod event;
mod exchange;
pub mod flush;
#[cfg(feature = "job")]
pub mod job;
mod pace;
mod record;
mod store;
mod sync;
#[cfg(any(feature = "postgres", feature = "sql"))]
mod tls;
mod typed;

pub use channel::{
    Batch, Channel, ChannelBuilder, Events, Forwarder, Receipt, Refused, Stats, Store,
    StoreBuilder, Take, Transaction,
};
pub use contract::{DeadLetter, Kind};
pub use error::{Error, Result};
pub use event::{AsEvent, Event, EventRef, Headers, MAX_EVENT_BYTES, Tally};
pub use exchange::{Exchanger, RecordBatch, RecordReceiver, RecordSender};
/// The date and time types of [`Column`].
pub use jiff;
pub use record::{
    Column, ColumnType, DatePattern, Decimal, Formats, MAX_COLUMNS, MAX_RECORD_BYTES, Record,
    RecordError, RecordRef,
};
pub use store::{Salvaged, Verified};
pub use typed::{Codec, Delivery, Receiver, SendError, Sender};

/// Runs the manual's code as documentation tests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../docs/records.md")]
    struct Records;
    #[doc = include_str!("../docs/flush-manager.md")]
    struct FlushManager;
    #[cfg(feature = "job")]
    #[doc = include_str!("../docs/transformers.md")]
    struct Transformers;
}
