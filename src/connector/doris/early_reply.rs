//! Reading a reply that came before the body had been sent.
//!
//! A backend can refuse a load on its headers and close the connection. ureq would then report the
//! failed write, and a lasting refusal would look like an outage.

use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};

use ureq::Error;
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};

#[derive(Debug)]
pub(super) struct ReadEarlyReplies;

impl<T: Transport> Connector<T> for ReadEarlyReplies {
    type Out = Connection<T>;

    fn connect(
        &self,
        _: &ConnectionDetails<'_>,
        inner: Option<T>,
    ) -> Result<Option<Self::Out>, Error> {
        Ok(inner.map(|inner| Connection { inner, has_hung_up: false }))
    }
}

/// Discards what is written once the server has hung up. If it left no reply, reading fails.
#[derive(Debug)]
pub(super) struct Connection<T> {
    inner: T,
    has_hung_up: bool,
}

impl<T: Transport> Transport for Connection<T> {
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        if self.has_hung_up {
            return Ok(());
        }
        match self.inner.transmit_output(amount, timeout) {
            Err(Error::Io(error))
                if matches!(error.kind(), BrokenPipe | ConnectionReset | ConnectionAborted) =>
            {
                self.has_hung_up = true;
                Ok(())
            }
            sent => sent,
        }
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        !self.has_hung_up && self.inner.is_open()
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
