//! The bookkeeping around a send, which a job does differently from a bare channel.

use std::time::Duration;

use super::{BadEvent, FlushError};
use crate::channel::Batch;

pub(crate) trait Ledger {
    type Error: From<FlushError> + From<crate::Error>;

    /// Whether anyone could come back for a batch, so that sealing it is worth a write.
    fn can_resume(&self) -> bool;

    /// Sees each batch before it is sent, and may wait.
    fn admit(&mut self, batch: &Batch) -> Result<(), Self::Error>;

    /// Agrees to leave these events of `batch` unsent.
    fn set_aside(&mut self, batch: &Batch, bad: &[(u64, BadEvent)]) -> Result<(), Self::Error>;

    /// Removes `batch` from the channel. `bad` has been set aside.
    fn release(&mut self, batch: Batch, bad: &[(u64, BadEvent)]) -> Result<(), Self::Error>;

    /// Sleeps, unless it is time to stop.
    fn sleep(&self, duration: Duration) -> Result<(), Self::Error>;
}
