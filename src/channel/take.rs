//! The ways of asking for a batch.

use std::future::poll_fn;
use std::sync::atomic::AtomicBool;
use std::task::Poll;
use std::time::Duration;

use super::backend::{Wait, Want};
use super::{Batch, Channel};
use crate::error::{Error, Result};

/// How much to take. A plain number stands for `Take::events(number)`.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Take(Want);

impl Take {
    /// Up to this many events.
    pub fn events(max: usize) -> Self {
        Self(Want { events: max as u64, bytes: None, linger: Duration::ZERO })
    }

    /// Up to this many bytes, though always at least one event. By default, the channel's memory
    /// limit.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.0.bytes = Some(bytes);
        self
    }

    /// Once there is one event, waits up to this long for the batch to fill. The wait ends early
    /// when the stream finishes or a producer needs room. The `try_` and async forms never linger.
    pub fn linger(mut self, wait: Duration) -> Self {
        self.0.linger = wait;
        self
    }
}

impl From<usize> for Take {
    fn from(max: usize) -> Self {
        Self::events(max)
    }
}

impl Channel {
    /// Leases events from the head, waiting until there is at least one. They stay in the channel
    /// until the batch commits. A [sealed](Batch::seal) batch comes first and whole, whatever its
    /// size.
    ///
    /// # Errors
    /// - [`Error::Finished`] once the stream has ended and every event has been committed. Until
    ///   then a rollback could bring some back, so commit your own batches before waiting for it.
    /// - [`Error::Closed`] after [`close`](Self::close).
    /// - [`Error::InUse`] if another process consumes the channel.
    pub fn take(&self, take: impl Into<Take>) -> Result<Batch> {
        self.lease(take.into(), Wait::Forever, None)
    }

    /// Like [`take`](Self::take), without waiting.
    ///
    /// # Errors
    /// Also [`Error::Empty`].
    pub fn try_take(&self, take: impl Into<Take>) -> Result<Batch> {
        self.lease(take.into(), Wait::Never, None)
    }

    /// Like [`take`](Self::take), waiting no longer than `timeout`.
    ///
    /// # Errors
    /// Also [`Error::TimedOut`].
    pub fn take_timeout(&self, take: impl Into<Take>, timeout: Duration) -> Result<Batch> {
        self.lease(take.into(), Wait::at_most(timeout), None)
    }

    /// Like [`take`](Self::take), on any async runtime. Dropping the future loses nothing.
    ///
    /// # Errors
    /// As [`take`](Self::take).
    pub async fn take_async(&self, take: impl Into<Take>) -> Result<Batch> {
        self.lease_async(take.into(), None).await
    }

    pub(crate) async fn lease_async(
        &self,
        take: Take,
        is_over: Option<&AtomicBool>,
    ) -> Result<Batch> {
        let want = take.checked()?;
        let (lease, receipt) = poll_fn(|context| {
            match self.backend.lease(&want, Wait::Task(context.waker()), is_over) {
                Err(Error::Empty) => Poll::Pending,
                leased => Poll::Ready(leased),
            }
        })
        .await?;
        receipt.await.map(|()| Batch::new(self.clone(), lease))
    }

    /// Takes batch after batch until the stream finishes. An error is the last item.
    pub fn batches(&self, take: impl Into<Take>) -> impl Iterator<Item = Result<Batch>> {
        let mut take = Some(take.into());
        std::iter::from_fn(move || match self.take(take?) {
            Err(Error::Finished) => None,
            taken => Some(taken.inspect_err(|_| take = None)),
        })
    }

    pub(crate) fn wake_consumers(&self) {
        self.backend.wake_consumers();
    }

    pub(crate) fn lease(
        &self,
        take: Take,
        wait: Wait<'_>,
        is_over: Option<&AtomicBool>,
    ) -> Result<Batch> {
        let (lease, receipt) = self.backend.lease(&take.checked()?, wait, is_over)?;
        receipt.wait().map(|()| Batch::new(self.clone(), lease))
    }
}

impl Take {
    fn checked(self) -> Result<Want> {
        match self.0.events {
            0 => Err(Error::invalid("a take must ask for at least 1 event")),
            _ => Ok(self.0),
        }
    }
}
