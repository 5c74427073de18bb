use std::borrow::Borrow;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Codec;
use crate::channel::{Channel, Transaction};
use crate::error::{Error, Result};

/// The sending end of a [typed](Channel::typed) channel.
pub struct Sender<T> {
    link: Arc<Link>,
    values: PhantomData<fn(T)>,
}

/// Shared by a sender and its clones.
struct Link {
    channel: Channel,
    codec: Codec,
    senders_are_gone: Arc<AtomicBool>,
}

impl Drop for Link {
    fn drop(&mut self) {
        self.senders_are_gone.store(true, Ordering::SeqCst);
        self.channel.wake_consumers();
    }
}

/// A value that was not sent, and why.
#[derive(thiserror::Error)]
#[error("{error}")]
pub struct SendError<T> {
    /// The value, handed back.
    pub value: T,
    /// As from [`Transaction::commit`], or [`Error::Invalid`] if the codec cannot carry the value.
    pub error: Error,
}

impl<T: Serialize + DeserializeOwned> Sender<T> {
    pub(super) fn paired(
        channel: &Channel,
        codec: Codec,
        senders_are_gone: Arc<AtomicBool>,
    ) -> Self {
        Self {
            link: Arc::new(Link { channel: channel.clone(), codec, senders_are_gone }),
            values: PhantomData,
        }
    }

    /// Commits one value, waiting for room.
    ///
    /// # Errors
    /// The error holds the value.
    pub fn send(&self, value: T) -> Result<(), SendError<T>> {
        self.send_by(value, Transaction::commit)
    }

    /// Like [`send`](Self::send), without waiting for room.
    ///
    /// # Errors
    /// Also [`Error::Full`].
    pub fn try_send(&self, value: T) -> Result<(), SendError<T>> {
        self.send_by(value, Transaction::try_commit)
    }

    /// Like [`send`](Self::send), waiting for room no longer than `timeout`.
    ///
    /// # Errors
    /// Also [`Error::TimedOut`].
    pub fn send_timeout(&self, value: T, timeout: Duration) -> Result<(), SendError<T>> {
        self.send_by(value, |transaction| transaction.commit_timeout(timeout))
    }

    /// Like [`send`](Self::send), on any async runtime. The value is borrowed, so that dropping the
    /// future cannot lose it; it may then have been sent or not.
    ///
    /// # Errors
    /// As [`SendError::error`].
    pub async fn send_async(&self, value: &T) -> Result<()> {
        self.encoded([value])?.commit_async().await
    }

    /// Commits all of `values` together, or none. On a durable channel they share one sync.
    ///
    /// # Errors
    /// As [`SendError::error`]. Pass references to keep the values.
    pub fn send_all(&self, values: impl IntoIterator<Item = impl Borrow<T>>) -> Result<()> {
        self.encoded(values)?.commit()
    }

    fn send_by(
        &self,
        value: T,
        commit: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<(), SendError<T>> {
        let sent = self.encoded([&value]).and_then(|mut transaction| commit(&mut transaction));
        sent.map_err(|error| SendError { value, error })
    }

    fn encoded(&self, values: impl IntoIterator<Item = impl Borrow<T>>) -> Result<Transaction> {
        let (mut transaction, mut body) = (self.link.channel.begin(), Vec::new());
        for value in values {
            self.link.codec.encode(value.borrow(), &mut body).map_err(Error::Invalid)?;
            transaction.put_pieces(&[&body])?;
        }
        Ok(transaction)
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { link: Arc::clone(&self.link), values: PhantomData }
    }
}

impl<T> fmt::Debug for Sender<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").field("channel", &self.link.channel).finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SendError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> From<SendError<T>> for Error {
    fn from(refused: SendError<T>) -> Self {
        refused.error
    }
}
