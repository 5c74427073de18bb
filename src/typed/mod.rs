//! Channels of serde values, in the vocabulary of `std::sync::mpsc`.

mod codec;
mod receiver;
mod sender;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use codec::Codec;
pub use receiver::{Delivery, Receiver};
pub use sender::{SendError, Sender};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::channel::Channel;

impl Channel {
    /// Both ends of this channel, for values of one type, encoded with [`Codec::Bincode`].
    ///
    /// The receiver ends once the sender and all its clones are dropped and the channel is empty.
    /// That does not [`finish`](Self::finish) the stream, so the next run can go on with it.
    ///
    /// ```
    /// let store = forebay::Store::temporary()?;
    /// let (sender, receiver) = store.channel("orders")?.typed::<(u32, String)>();
    /// sender.send((7, "Lyon".to_owned()))?;
    /// drop(sender);
    ///
    /// for order in &receiver {
    ///     let order = order?;
    ///     assert_eq!(order.0, 7);
    ///     order.ack()?;
    /// }
    /// # Ok::<(), forebay::Error>(())
    /// ```
    pub fn typed<T: Serialize + DeserializeOwned>(&self) -> (Sender<T>, Receiver<T>) {
        self.typed_with(Codec::default())
    }

    /// Like [`typed`](Self::typed), with a choice of codec.
    pub fn typed_with<T: Serialize + DeserializeOwned>(
        &self,
        codec: Codec,
    ) -> (Sender<T>, Receiver<T>) {
        let senders_are_gone = Arc::new(AtomicBool::new(false));
        (
            Sender::paired(self, codec, Arc::clone(&senders_are_gone)),
            Receiver::paired(self, codec, senders_are_gone),
        )
    }
}
