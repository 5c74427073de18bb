//! The public handle, and the thread behind it.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::control::{Control, Status};
use super::ledger::Ledger;
use super::pump::Pump;
use super::{BadEvent, FlushError, Policy, Report, Sink};
use crate::channel::{Batch, Channel, Transaction};
use crate::contract::Kind;
use crate::error::Error;
use crate::event::AsEvent;

/// How often a caller looks for what nobody tells it: a failure while it waits for room, or events
/// that another process has removed.
const POLL: Duration = Duration::from_millis(50);

/// Sends a channel's events to a [`Sink`], in the background. It must be the channel's only
/// consumer.
///
/// When it fails, every method returns the error. It also [closes](Channel::close) a channel that
/// is in a store, to wake producers that use the channel directly. A memory channel stays open,
/// since its events could not be reached otherwise; put into it through the manager.
///
/// Dropping it waits for the attempt under way, and leaves the rest in the channel.
#[must_use = "dropping the manager stops it"]
pub struct FlushManager {
    control: Arc<Control>,
    thread: Option<JoinHandle<()>>,
}

impl FlushManager {
    /// Starts sending, first the batch that an earlier manager left sealed.
    ///
    /// # Errors
    /// If a thread cannot be started.
    pub fn start(
        channel: Channel,
        sink: impl Sink + Send + 'static,
        policy: Policy,
    ) -> Result<Self, FlushError> {
        let control = Arc::new(Control::new(channel));
        let shared = Arc::clone(&control);
        let thread = thread::Builder::new().name("forebay-flush".to_owned());
        let thread = thread.spawn(move || work(&shared, &sink, &policy));
        Ok(Self { control, thread: Some(thread.map_err(FlushError::no_thread)?) })
    }

    /// The channel that is being sent.
    pub fn channel(&self) -> &Channel {
        &self.control.channel
    }

    /// Commits one event, waiting for room.
    ///
    /// # Errors
    /// As [`commit`](Self::commit).
    pub fn put(&self, event: impl AsEvent) -> Result<(), FlushError> {
        let mut transaction = self.channel().begin();
        transaction.put(event).map_err(Error::from)?;
        self.commit(&mut transaction)
    }

    /// Commits a transaction of the channel, waiting for room for as long as the manager works.
    ///
    /// # Errors
    /// Why the manager stopped, or else as [`Transaction::commit`].
    pub fn commit(&self, transaction: &mut Transaction) -> Result<(), FlushError> {
        loop {
            self.report()?;
            match transaction.commit_timeout(POLL) {
                Ok(()) => return Ok(()),
                Err(Error::TimedOut) => {}
                Err(error) => return self.report().and(Err(error.into())),
            }
        }
    }

    /// The counts so far.
    ///
    /// # Errors
    /// Why the manager stopped, if it has.
    pub fn report(&self) -> Result<Report, FlushError> {
        let status = self.control.status();
        status.failure.clone().map_or(Ok(status.report), Err)
    }

    /// Closes batches without waiting for them to fill, and returns when every event put before the
    /// call has left the channel.
    ///
    /// # Errors
    /// Why the manager stopped.
    pub fn flush(&self) -> Result<Report, FlushError> {
        self.control.update(|status| status.flushes += 1);
        let flushed = self.wait_for_backlog();
        self.control.update(|status| status.flushes -= 1);
        flushed
    }

    /// Flushes, then stops. The channel stays open, and its stream does not end.
    ///
    /// # Errors
    /// As [`flush`](Self::flush).
    pub fn close(self) -> Result<Report, FlushError> {
        self.flush()
    }

    fn wait_for_backlog(&self) -> Result<Report, FlushError> {
        self.report()?;
        let goal = self.channel().stats()?.put.events;
        loop {
            let (before, stats) = (self.report()?, self.channel().stats()?);
            if stats.put.events - stats.held.events >= goal {
                let is_behind = |status: &Status| status.is_releasing && status.failure.is_none();
                self.control.wait_while(Duration::MAX, is_behind);
                return self.report();
            }
            self.control
                .wait_while(POLL, |status| status.report == before && status.failure.is_none());
        }
    }
}

impl Drop for FlushManager {
    fn drop(&mut self) {
        self.control.update(|status| status.is_stopping = true);
        // A panic of the thread is in `failure` already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl std::fmt::Debug for FlushManager {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FlushManager").field("channel", self.channel()).finish_non_exhaustive()
    }
}

fn work(control: &Control, sink: &dyn Sink, policy: &Policy) {
    let mut ledger = DeadLetters { control, policy };
    let outcome = FlushError::catch(|| Pump::run(control, sink, policy, &mut ledger)).flatten();
    let Err(error) = outcome else { return };
    let (channel, is_stopping) = (&control.channel, control.status().is_stopping);
    let is_closed = matches!(error, FlushError::Channel(Error::Closed));
    if !is_closed {
        tracing::error!(channel = channel.name(), "the flush manager has stopped: {error}");
        // The error itself matters more than a failure to note it.
        let _ = channel.report_error(&error);
    }
    // Before closing, so that a producer that wakes finds the cause.
    control.update(|status| status.failure = Some(error));
    if !is_stopping && channel.kind() != Kind::Memory {
        channel.close();
    }
}

/// The ledger of a bare channel, whose bad events become its dead letters.
struct DeadLetters<'a> {
    control: &'a Control,
    policy: &'a Policy,
}

impl Ledger for DeadLetters<'_> {
    type Error = FlushError;

    /// Another manager can follow this one, even on a memory channel.
    fn can_resume(&self) -> bool {
        true
    }

    fn admit(&mut self, _batch: &Batch) -> Result<(), FlushError> {
        Ok(())
    }

    fn set_aside(&mut self, _batch: &Batch, bad: &[(u64, BadEvent)]) -> Result<(), FlushError> {
        match bad.first().filter(|_| !self.policy.rejects_bad_events) {
            Some((id, cause)) => Err(FlushError::BadEvent { id: *id, cause: cause.clone() }),
            None => Ok(()),
        }
    }

    fn release(&mut self, mut batch: Batch, bad: &[(u64, BadEvent)]) -> Result<(), FlushError> {
        bad.iter().try_for_each(|(id, cause)| batch.reject(*id, cause))?;
        Ok(batch.commit()?)
    }

    fn sleep(&self, duration: Duration) -> Result<(), FlushError> {
        self.control.wait_while(duration, |status| !status.is_stopping);
        if self.control.status().is_stopping { Err(Error::Closed.into()) } else { Ok(()) }
    }
}
