//! The buffered record exchanger: [`Record`](crate::Record)s over any channel.

mod receiver;
mod sender;

use std::time::Duration;

pub use receiver::{RecordBatch, RecordReceiver};
pub use sender::RecordSender;

use crate::channel::Channel;
use crate::error::Result;

/// The checkpoint under which [`RecordSender::send_at`] keeps its position.
const POSITION: &str = "sender";

/// Carries records between threads, over a channel of any kind.
///
/// A sender buffers records and commits them when it has enough, or when the oldest has waited
/// long enough, so a lone record is never stranded.
///
/// ```
/// use forebay::{Channel, Exchanger, Record};
///
/// let exchanger = Exchanger::new(Channel::builder().memory()?);
/// let mut sender = exchanger.sender()?;
/// let mut record = Record::new();
/// record.push(7)?.push("Lyon")?;
/// sender.send(&record)?;
/// sender.terminate()?;
///
/// while let Some(batch) = exchanger.receiver().recv()? {
///     for record in batch.records() {
///         assert_eq!(record?.to_string(), r#"[7,"Lyon"]"#);
///     }
///     batch.commit()?;
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Exchanger {
    channel: Channel,
    buffer_records: usize,
    buffer_bytes: u64,
    flush_after: Duration,
}

impl Exchanger {
    /// An exchanger that flushes at 4,096 records, 256 KiB or 10 ms. A buffer is never more than a
    /// quarter of what the channel can hold, so small limits cannot wedge it.
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            buffer_records: 4096,
            buffer_bytes: 256 << 10,
            flush_after: Duration::from_millis(10),
        }
    }

    /// Flushes at this many records, and receives at most as many at a time.
    pub fn buffer_records(mut self, records: usize) -> Self {
        self.buffer_records = records.max(1);
        self
    }

    /// Flushes before the encoded records would pass this size.
    pub fn buffer_bytes(mut self, bytes: u64) -> Self {
        self.buffer_bytes = bytes;
        self
    }

    /// Flushes when a record has waited this long.
    pub fn flush_after(mut self, wait: Duration) -> Self {
        self.flush_after = wait;
        self
    }

    /// A sender for one producer thread.
    ///
    /// # Errors
    /// If its timer thread cannot be started.
    pub fn sender(&self) -> Result<RecordSender> {
        RecordSender::new(self)
    }

    /// A receiver. Any number can share the channel.
    pub fn receiver(&self) -> RecordReceiver {
        RecordReceiver::new(self)
    }

    /// The position of the last committed [`send_at`](RecordSender::send_at): where a producer
    /// resumes after a restart.
    ///
    /// # Errors
    /// As [`Channel::checkpoint`].
    pub fn position(&self) -> Result<Option<Vec<u8>>> {
        self.channel.checkpoint(POSITION)
    }

    /// Stops both sides with [`Error::Closed`](crate::Error::Closed). Committed records stay in the
    /// channel, and the stream does not end.
    pub fn shutdown(&self) {
        self.channel.close();
    }

    /// The channel underneath.
    pub fn channel(&self) -> &Channel {
        &self.channel
    }
}
