use std::fmt;
use std::sync::{Arc, Condvar, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Exchanger, POSITION};
use crate::channel::{Channel, Transaction};
use crate::error::{Error, Result};
use crate::event::Tally;
use crate::record::RecordRef;
use crate::sync::{self, lock};

/// The producing end of an [`Exchanger`].
///
/// A record is safe once [`flush`](Self::flush) or [`terminate`](Self::terminate) has returned.
/// Dropping the sender commits what is buffered if the channel has room, and logs a warning if not.
pub struct RecordSender {
    shared: Arc<Shared>,
    timer: Option<JoinHandle<()>>,
    channel: Channel,
    flush_at: Tally,
    largest_record: u64,
    /// A job reports its own failure, and reads again what was not committed.
    warns_of_loss: bool,
}

struct Shared {
    buffer: Mutex<Buffer>,
    timer_alarm: Condvar,
    flush_after: Duration,
}

struct Buffer {
    transaction: Transaction,
    /// Everything added since the last submit, to any channel.
    size: Tally,
    position: Vec<u8>,
    has_moved: bool,
    /// When the timer must see to it that everything sent so far is committed.
    due: Option<Instant>,
    is_dropped: bool,
}

impl RecordSender {
    pub(super) fn new(exchanger: &Exchanger) -> Result<Self> {
        let (channel, room) = (exchanger.channel.clone(), exchanger.channel.room());
        let flush_at = Tally::new(
            (exchanger.buffer_records as u64).min(room.events / 4),
            exchanger.buffer_bytes.min(room.bytes / 4),
        );
        let transaction = channel.begin();
        let buffer = Buffer {
            transaction,
            size: Tally::ZERO,
            position: Vec::new(),
            has_moved: false,
            due: None,
            is_dropped: false,
        };
        let flush_after = exchanger.flush_after.min(Duration::from_secs(u32::MAX.into()));
        let shared = Arc::new(Shared {
            buffer: Mutex::new(buffer),
            timer_alarm: Condvar::new(),
            flush_after,
        });
        let timed = Arc::clone(&shared);
        let timer = sync::spawn("forebay-flush", move || timed.flush_by_age())?;
        Ok(Self {
            shared,
            timer: Some(timer),
            channel,
            flush_at,
            largest_record: room.bytes,
            warns_of_loss: true,
        })
    }

    /// Buffers a record, first waiting for room if the buffer is full.
    ///
    /// # Errors
    /// [`Error::TooLarge`] if the record alone is over the channel's byte or memory limit, or the
    /// error of [`Transaction::submit`]. This record was not sent; earlier ones are still buffered.
    #[inline]
    pub fn send<'a>(&mut self, record: impl Into<RecordRef<'a>>) -> Result<()> {
        self.send_record(record.into(), None)
    }

    /// Like [`send`](Self::send). `position` says where the source stands after this record, and is
    /// committed with it for [`Exchanger::position`].
    ///
    /// # Errors
    /// As [`send`](Self::send).
    #[inline]
    pub fn send_at<'a>(&mut self, record: impl Into<RecordRef<'a>>, position: &[u8]) -> Result<()> {
        self.send_record(record.into(), Some(position))
    }

    /// Returns once every record sent so far is committed.
    ///
    /// # Errors
    /// As [`Transaction::commit`]. The records are still buffered, and flushing can be tried again.
    pub fn flush(&mut self) -> Result<()> {
        lock(&self.shared.buffer).commit(Transaction::commit)
    }

    /// Flushes, then ends the stream for good.
    ///
    /// # Errors
    /// As [`flush`](Self::flush); the stream has not ended.
    pub fn terminate(&mut self) -> Result<()> {
        self.flush()?;
        self.channel.finish()
    }

    #[cfg(feature = "job")]
    pub(crate) fn wait_for_disk(&mut self) {
        self.warns_of_loss = false;
        lock(&self.shared.buffer).transaction.wait_for_disk();
    }

    #[inline]
    fn send_record(&mut self, record: RecordRef<'_>, position: Option<&[u8]>) -> Result<()> {
        let size = record.memory_size() as u64;
        if size > self.largest_record {
            return Err(Error::TooLarge { size, limit: self.largest_record, unit: "bytes" });
        }
        self.add(size, position, |transaction| {
            record.with_pieces(|pieces| transaction.put_pieces(pieces))
        })
    }

    /// Lets `put` add something of this `size` to the transaction, in step with `position`.
    #[inline]
    pub(crate) fn add(
        &mut self,
        size: u64,
        position: Option<&[u8]>,
        put: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<()> {
        let (mut buffer, size) = (lock(&self.shared.buffer), Tally::new(1, size));
        // Before adding, so that an error always means "not sent".
        if !(buffer.size + size).within(self.flush_at) && buffer.size.events > 0 {
            self.shared.submit(&mut buffer)?;
        }
        put(&mut buffer.transaction)?;
        buffer.size += size;
        if let Some(position) = position {
            buffer.position.clear();
            buffer.position.extend_from_slice(position);
            buffer.has_moved = true;
        }
        if buffer.due.is_none() {
            buffer.due = Some(Instant::now() + self.shared.flush_after);
            self.shared.timer_alarm.notify_one();
        }
        if buffer.size.events >= self.flush_at.events {
            // If this fails the record is buffered all the same, and the next call meets the error.
            let _ = self.shared.submit(&mut buffer);
        }
        Ok(())
    }
}

impl Buffer {
    fn commit<T>(&mut self, commit: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        if std::mem::take(&mut self.has_moved) {
            self.transaction.checkpoint(POSITION, self.position.as_slice());
        }
        let committed = commit(&mut self.transaction)?;
        self.size = Tally::ZERO;
        Ok(committed)
    }
}

impl Shared {
    /// The receipt is not kept: the transaction reports a failure at its next commit.
    fn submit(&self, buffer: &mut Buffer) -> Result<()> {
        drop(buffer.commit(Transaction::submit)?);
        buffer.due = Some(Instant::now() + self.flush_after);
        Ok(())
    }

    fn flush_by_age(&self) {
        let mut buffer = lock(&self.buffer);
        while !buffer.is_dropped {
            if buffer.due.is_some_and(|due| Instant::now() >= due) {
                // After a failure the records stay, for the next attempt or the sender's next call.
                let retry = || Instant::now() + self.flush_after.max(Duration::from_millis(1));
                buffer.due = buffer.commit(Transaction::try_commit).err().map(|_| retry());
            }
            let due = buffer.due;
            buffer = sync::wait(&self.timer_alarm, buffer, due);
        }
    }
}

impl Drop for RecordSender {
    fn drop(&mut self) {
        let mut buffer = lock(&self.shared.buffer);
        buffer.is_dropped = true;
        match buffer.commit(Transaction::try_commit) {
            // Whoever closed the channel has chosen to stop here.
            Ok(()) | Err(Error::Closed) => {}
            Err(_) if !self.warns_of_loss => {}
            Err(error) => {
                let records = buffer.transaction.size().events;
                tracing::warn!(channel = self.channel.name(), %error, "a sender was dropped with {records} records not committed");
            }
        }
        drop(buffer);
        self.shared.timer_alarm.notify_one();
        if self.timer.take().is_some_and(|timer| timer.join().is_err()) {
            tracing::error!(channel = self.channel.name(), "the flush timer panicked");
        }
    }
}

impl fmt::Debug for RecordSender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordSender").field("channel", &self.channel).finish_non_exhaustive()
    }
}
