use std::ops::{Deref, DerefMut};

use super::Exchanger;
use crate::channel::{Batch, Channel, Take};
use crate::error::{Error, Result};
use crate::record::{RecordError, RecordRef};

/// The consuming end of an [`Exchanger`].
#[derive(Debug, Clone)]
pub struct RecordReceiver {
    channel: Channel,
    take: Take,
}

impl RecordReceiver {
    pub(super) fn new(exchanger: &Exchanger) -> Self {
        Self { channel: exchanger.channel.clone(), take: Take::events(exchanger.buffer_records) }
    }

    /// Waits for the next records. `None` means that the sender has terminated and everything has
    /// been committed.
    ///
    /// # Errors
    /// As [`Channel::take`].
    pub fn recv(&self) -> Result<Option<RecordBatch>> {
        self.recv_up_to(self.take)
    }

    /// Like [`recv`](Self::recv), with the batch's size chosen by the caller.
    ///
    /// # Errors
    /// As [`Channel::take`].
    pub fn recv_up_to(&self, take: impl Into<Take>) -> Result<Option<RecordBatch>> {
        match self.channel.take(take) {
            Err(Error::Finished) => Ok(None),
            taken => taken.map(|batch| Some(RecordBatch(batch))),
        }
    }
}

/// A [`Batch`] of records. Dropping it returns them to the channel.
#[derive(Debug)]
#[must_use = "dropping a batch rolls it back"]
pub struct RecordBatch(Batch);

impl RecordBatch {
    /// The records, borrowed. An event that is not a record gives an error in its place.
    pub fn records(&self) -> impl ExactSizeIterator<Item = Result<RecordRef<'_>, RecordError>> {
        self.0.iter().map(|event| RecordRef::parse(event.body()))
    }

    /// Removes the records from the channel.
    ///
    /// # Errors
    /// As [`Batch::commit`].
    pub fn commit(self) -> Result<()> {
        self.0.commit()
    }

    /// The batch itself, for the other ways of committing.
    pub fn into_batch(self) -> Batch {
        self.0
    }
}

impl Deref for RecordBatch {
    type Target = Batch;

    fn deref(&self) -> &Batch {
        &self.0
    }
}

impl DerefMut for RecordBatch {
    fn deref_mut(&mut self) -> &mut Batch {
        &mut self.0
    }
}
