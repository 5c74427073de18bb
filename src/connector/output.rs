use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use super::{JobError, Rates, Reject, Result, Shared, Slice, Throttle};
use crate::error::Error;
use crate::event::Tally;
use crate::exchange::{Exchanger, RecordSender};
use crate::record::Record;

/// Where a [`Reader`](super::Reader) sends one slice's rows.
///
/// Each row comes with a position: any bytes from which the reader can go on with the row after it.
/// Positions are committed with their rows. Short text is best, since operators can read it.
pub struct Output<'a> {
    sender: RecordSender,
    shared: &'a Shared,
    slice: &'a Slice,
    position: Option<Vec<u8>>,
    progress: &'a AtomicU64,
    task_cap: Throttle,
    /// Rows are paid for in small lots, since the throttle is shared.
    unpaid: Tally,
    lot: Tally,
}

impl<'a> Output<'a> {
    pub(crate) fn new(
        exchanger: &Exchanger,
        shared: &'a Shared,
        slice: &'a Slice,
        progress: &'a AtomicU64,
        task_rates: Rates,
    ) -> Result<Self> {
        let (mut sender, position) = (exchanger.sender()?, exchanger.position()?);
        sender.wait_for_disk();
        let task_cap = Throttle::new(task_rates);
        let lot = shared.reading.allowance(100).min(task_cap.allowance(100));
        Ok(Self { sender, shared, slice, position, progress, task_cap, unpaid: Tally::ZERO, lot })
    }

    /// The position of the last row that an earlier process committed. `None` is the start.
    pub fn position(&self) -> Option<&[u8]> {
        self.position.as_deref()
    }

    /// Sends a row, waiting for room and for the job's speed caps.
    ///
    /// # Errors
    /// If the run has stopped, the channel has failed, or the record is over `byteCapacity`.
    #[inline]
    pub fn send(&mut self, record: &Record, position: &[u8]) -> Result<()> {
        self.unpaid += Tally::new(1, record.memory_size() as u64);
        if self.unpaid.events >= self.lot.events || self.unpaid.bytes >= self.lot.bytes {
            self.pay()?;
        }
        let sent = if self.shared.is_persistent {
            self.sender.send_at(record, position)
        } else {
            self.sender.send(record)
        };
        sent.map_err(|error| match error {
            Error::TooLarge { size, limit, .. } if size == record.memory_size() as u64 => JobError::Failed(format!(
                "{}: a row of {size} bytes is over the {limit} that a task may hold; raise core.transport.channel.byteCapacity",
                self.slice.name
            )),
            other => other.into(),
        })
    }

    /// Sets a bad row aside and moves past it.
    ///
    /// # Errors
    /// [`JobError::BadRow`] if the job allows no more of them.
    pub fn reject(&mut self, mut reject: Reject, position: &[u8]) -> Result<()> {
        self.shared.stop.check()?;
        if reject.source.is_empty() {
            reject.source.clone_from(&self.slice.name);
        }
        let rejects = &self.shared.rejects;
        let line = rejects.admit(&rejects.by_reader, reject)?;
        match &rejects.by_reader.channel {
            Some(channel) => Ok(self
                .sender
                .add(line.len() as u64, Some(position), |tx| Ok(tx.put_to(channel, &line)?))?),
            None => rejects.append(line.as_bytes()),
        }
    }

    /// Says how much of the slice's [`size`](Slice::size) has been read.
    #[inline]
    pub fn report_progress(&self, done: u64) {
        self.progress.store(done, Relaxed);
    }

    /// Sleeps, unless the run stops first.
    ///
    /// # Errors
    /// [`JobError::Stopped`].
    pub fn pause(&self, duration: Duration) -> Result<()> {
        self.shared.stop.sleep_until(Instant::now().checked_add(duration))
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        self.pay()?;
        self.report_progress(self.slice.size);
        Ok(self.sender.terminate()?)
    }

    fn pay(&mut self) -> Result<()> {
        let lot = std::mem::take(&mut self.unpaid);
        self.task_cap.pay(lot, &self.shared.stop)?;
        self.shared.reading.pay(lot, &self.shared.stop)
    }
}
