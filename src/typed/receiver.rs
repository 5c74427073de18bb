use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::Codec;
use crate::channel::{Batch, Channel, Take, Wait};
use crate::error::{Error, Result};

/// The receiving end of a [typed](Channel::typed) channel.
///
/// An event that does not decode as a `T` becomes a dead letter, so it is neither lost nor in the
/// way, and the call that met it returns [`Error::Undecodable`].
pub struct Receiver<T> {
    channel: Channel,
    codec: Codec,
    senders_are_gone: Arc<AtomicBool>,
    values: PhantomData<fn() -> T>,
}

/// A received value, which it derefs to. Unless it is [`ack`](Self::ack)ed, it is delivered again.
#[derive(Debug)]
#[must_use = "without `ack` the value is delivered again"]
pub struct Delivery<T> {
    value: T,
    batch: Batch,
}

impl<T: DeserializeOwned> Receiver<T> {
    /// A receiver with no senders of its own, for values that other processes send. It ends only
    /// when the stream is finished.
    pub fn new(channel: &Channel, codec: Codec) -> Self {
        Self::paired(channel, codec, Arc::default())
    }

    pub(super) fn paired(
        channel: &Channel,
        codec: Codec,
        senders_are_gone: Arc<AtomicBool>,
    ) -> Self {
        Self { channel: channel.clone(), codec, senders_are_gone, values: PhantomData }
    }

    /// Waits for the next value.
    ///
    /// # Errors
    /// [`Error::Finished`] at the end, [`Error::Undecodable`], or as [`Channel::take`].
    pub fn recv(&self) -> Result<Delivery<T>> {
        self.recv_one(Wait::Forever)
    }

    /// Like [`recv`](Self::recv), without waiting.
    ///
    /// # Errors
    /// Also [`Error::Empty`].
    pub fn try_recv(&self) -> Result<Delivery<T>> {
        self.recv_one(Wait::Never)
    }

    /// Like [`recv`](Self::recv), waiting no longer than `timeout`.
    ///
    /// # Errors
    /// Also [`Error::TimedOut`].
    pub fn recv_timeout(&self, timeout: Duration) -> Result<Delivery<T>> {
        self.recv_one(Wait::at_most(timeout))
    }

    /// Like [`recv`](Self::recv), on any async runtime. Dropping the future loses nothing.
    ///
    /// # Errors
    /// As [`recv`](Self::recv).
    pub async fn recv_async(&self) -> Result<Delivery<T>> {
        let mut batch =
            self.channel.lease_async(Take::events(1), Some(&self.senders_are_gone)).await?;
        match self.decode(&mut batch) {
            Ok(mut values) => Ok(Delivery { value: values.remove(0), batch }),
            Err(error @ Error::Undecodable { .. }) => batch.commit_async().await.and(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// Waits for at least one value, and delivers as many as `take` allows under one `ack`. On a
    /// store this is far faster than acknowledging each.
    ///
    /// # Errors
    /// As [`recv`](Self::recv). After [`Error::Undecodable`] the other values are delivered again.
    pub fn recv_many(&self, take: impl Into<Take>) -> Result<Delivery<Vec<T>>> {
        self.recv_by(take.into(), Wait::Forever)
    }

    /// Receives until the end. [`Error::Undecodable`] is an item like any other; any other error is
    /// the last.
    pub fn iter(&self) -> impl Iterator<Item = Result<Delivery<T>>> {
        let mut is_over = false;
        std::iter::from_fn(move || match (!is_over).then(|| self.recv())? {
            Err(Error::Finished) => None,
            received => Some(
                received.inspect_err(|error| is_over = !matches!(error, Error::Undecodable { .. })),
            ),
        })
    }

    fn recv_one(&self, wait: Wait<'_>) -> Result<Delivery<T>> {
        let Delivery { mut value, batch } = self.recv_by(Take::events(1), wait)?;
        Ok(Delivery { value: value.remove(0), batch })
    }

    fn recv_by(&self, take: Take, wait: Wait<'_>) -> Result<Delivery<Vec<T>>> {
        let mut batch = self.channel.lease(take, wait, Some(&self.senders_are_gone))?;
        match self.decode(&mut batch) {
            Ok(value) => Ok(Delivery { value, batch }),
            Err(error @ Error::Undecodable { .. }) => batch.commit().and(Err(error)),
            Err(error) => Err(error),
        }
    }

    /// On failure, marks the batch so that committing it dead-letters that one event only.
    fn decode(&self, batch: &mut Batch) -> Result<Vec<T>> {
        let decode = |event: crate::EventRef<'_>| {
            self.codec.decode(event.body()).map_err(|cause| (event.id(), cause))
        };
        batch.iter().map(decode).collect::<Result<_, _>>().or_else(|(id, cause)| {
            let cause =
                format!("not a `{}` in {:?}: {cause}", std::any::type_name::<T>(), self.codec);
            if let Some(name) = batch.seal_name() {
                return Err(Error::invalid(format!(
                    "sealed batch `{name}` cannot be split, and its event {id} is {cause}"
                )));
            }
            batch.keep_all();
            batch.reject(id, &cause)?;
            Err(Error::Undecodable { id, cause })
        })
    }
}

impl<T> Delivery<T> {
    /// Removes the value from the channel, and hands it over.
    ///
    /// # Errors
    /// As [`Batch::commit`]; the value is delivered again.
    pub fn ack(self) -> Result<T> {
        self.batch.commit().map(|()| self.value)
    }

    /// Like [`ack`](Self::ack), on any async runtime.
    ///
    /// # Errors
    /// As [`ack`](Self::ack).
    pub async fn ack_async(self) -> Result<T> {
        self.batch.commit_async().await.map(|()| self.value)
    }

    /// Counts a failed attempt, as [`Batch::fail`] does.
    ///
    /// # Errors
    /// As [`ack`](Self::ack).
    pub fn fail(self, reason: impl fmt::Display) -> Result<()> {
        self.settle(|batch, id| batch.fail(id, &reason))
    }

    /// Makes the value a dead letter.
    ///
    /// # Errors
    /// As [`ack`](Self::ack).
    pub fn reject(self, reason: impl fmt::Display) -> Result<()> {
        self.settle(|batch, id| batch.reject(id, &reason))
    }

    /// The lease underneath, for its ids and attempts.
    pub fn batch(&self) -> &Batch {
        &self.batch
    }

    fn settle(mut self, mark: impl Fn(&mut Batch, u64) -> Result<()>) -> Result<()> {
        let ids: Vec<u64> = self.batch.iter().map(|event| event.id()).collect();
        ids.into_iter().try_for_each(|id| mark(&mut self.batch, id))?;
        self.batch.commit()
    }
}

impl<T> Deref for Delivery<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Delivery<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<'a, T: DeserializeOwned> IntoIterator for &'a Receiver<T> {
    type Item = Result<Delivery<T>>;
    type IntoIter = Box<dyn Iterator<Item = Self::Item> + 'a>;

    fn into_iter(self) -> Self::IntoIter {
        Box::new(self.iter())
    }
}

impl<T> Clone for Receiver<T> {
    fn clone(&self) -> Self {
        Self {
            channel: self.channel.clone(),
            senders_are_gone: Arc::clone(&self.senders_are_gone),
            ..*self
        }
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").field("channel", &self.channel).finish_non_exhaustive()
    }
}
