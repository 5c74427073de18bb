use std::fmt;
use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, Waker};

use super::backend::Backend;
use crate::error::Result;
use crate::sync::{add_waker, lock};

/// The outcome of a commit that is still under way: [`wait`](Self::wait) for it, or `.await` it.
///
/// The commit goes ahead whether or not anyone waits.
#[derive(Clone)]
#[must_use = "the commit is not known to have succeeded until its receipt says so"]
pub struct Receipt {
    /// `None` for a commit that succeeded on the spot.
    pending: Option<(Arc<Ticket>, Arc<dyn Backend>)>,
}

impl Receipt {
    pub(crate) const GOOD: Self = Self { pending: None };

    pub(crate) fn new(ticket: Arc<Ticket>, backend: Arc<dyn Backend>) -> Self {
        Self { pending: Some((ticket, backend)) }
    }

    /// Blocks until the commit has succeeded or failed.
    ///
    /// # Errors
    /// Those of the matching `commit`. The events of a failed put are back in their
    /// [`Transaction`](crate::Transaction); those of a failed take are delivered again.
    pub fn wait(&self) -> Result<()> {
        loop {
            match (self.outcome(), &self.pending) {
                (None, Some((ticket, backend))) => backend.wait(ticket),
                (outcome, _) => return outcome.unwrap_or(Ok(())),
            }
        }
    }

    /// The outcome, if there is one yet.
    pub fn outcome(&self) -> Option<Result<()>> {
        match &self.pending {
            None => Some(Ok(())),
            Some((ticket, _)) => ticket.outcome.get().cloned(),
        }
    }
}

impl Future for Receipt {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.pending.as_ref().map_or(Poll::Ready(Ok(())), |(ticket, _)| ticket.poll(context))
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("outcome", &self.outcome()).finish()
    }
}

/// The backend's end of a [`Receipt`].
#[derive(Default)]
pub(crate) struct Ticket {
    /// Only the sync remains.
    pub written: AtomicBool,
    outcome: OnceLock<Result<()>>,
    wakers: Mutex<Vec<Waker>>,
}

impl Ticket {
    pub fn is_done(&self) -> bool {
        self.outcome.get().is_some()
    }

    pub fn poll(&self, context: &Context<'_>) -> Poll<Result<()>> {
        if !self.is_done() {
            add_waker(&mut lock(&self.wakers), context.waker());
        }
        self.outcome.get().cloned().map_or(Poll::Pending, Poll::Ready)
    }

    /// The first outcome stands.
    pub fn complete(&self, outcome: Result<()>) {
        if self.outcome.set(outcome).is_ok() {
            let wakers = std::mem::take(&mut *lock(&self.wakers));
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}
