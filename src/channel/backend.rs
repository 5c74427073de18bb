//! What the public handles need from whatever holds the events.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::Stats;
use super::receipt::{Receipt, Ticket};
use crate::error::{Error, Result};
use crate::event::{EventRef, IdSet, Placed, Tally};
use crate::store::{Attempts, Change, DeadLetter, Seal, Settings};

/// One channel, as whole operations.
pub(crate) trait Backend: Any + Send + Sync {
    fn name(&self) -> &str;

    fn settings(&self) -> Settings;

    /// Reserves room and starts one atomic commit of `parts`, the first of which is this
    /// channel's. On success `parts` is left empty; on failure it is left as it was.
    fn submit(&self, parts: &mut Vec<Part>, terms: &Terms<'_>) -> Result<Receipt>;

    /// Returns once `ticket`, which `submit` issued, has its outcome.
    fn wait(&self, ticket: &Ticket);

    /// Leases events, which may be shown to the consumer once the receipt is good.
    /// While `is_over` is set, a channel that is empty counts as finished.
    fn lease(
        &self,
        want: &Want,
        wait: Wait<'_>,
        is_over: Option<&AtomicBool>,
    ) -> Result<(Lease, Receipt)>;

    /// Has blocked consumers look at their `is_over` again.
    fn wake_consumers(&self);

    /// Makes whatever `lease` still holds available again.
    fn release(&self, lease: &Lease);

    fn checkpoint(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Puts everything committed so far on disk, and syncs it.
    fn sync(&self) -> Result<()>;

    fn close(&self);

    fn stats(&self) -> Result<Stats>;

    /// The first dead letters among `ids`: at most `max`, and at least one if there is one.
    fn dead_letters(&self, ids: RangeInclusive<u64>, max: usize) -> Result<Vec<DeadLetter>>;

    fn purge_dead(&self, ids: RangeInclusive<u64>) -> Result<u64>;
}

/// What a call does when it cannot go on yet.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Wait<'a> {
    Forever,
    /// Fail with `Full` or `Empty`.
    Never,
    Until(Instant),
    /// Fail like `Never`, without touching the disk, and wake the task when it should try again.
    Task(&'a Waker),
}

impl Wait<'_> {
    pub fn at_most(timeout: Duration) -> Self {
        Instant::now().checked_add(timeout).map_or(Self::Forever, Self::Until)
    }
}

/// How a commit is to be carried out.
pub(crate) struct Terms<'a> {
    pub wait: Wait<'a>,
    /// The outcome is good only once the commit is synced, not just written.
    pub sync: bool,
    /// The caller waits for the receipt at once, and so can do the writing itself.
    pub attended: bool,
    /// Wait on a full disk too, but only while there is something to drain.
    pub wait_for_disk: bool,
    pub chain: Option<&'a Arc<Chain>>,
}

impl Terms<'_> {
    pub const WRITTEN: Terms<'static> = Terms {
        wait: Wait::Forever,
        sync: false,
        attended: true,
        wait_for_disk: false,
        chain: None,
    };
    pub const SYNCED: Terms<'static> = Terms { sync: true, ..Self::WRITTEN };
    pub const BACKGROUND: Terms<'static> = Terms { attended: false, ..Self::WRITTEN };
}

/// Ties one producer's commits together, so that none succeeds after an earlier one has failed.
#[derive(Default)]
pub(crate) struct Chain {
    pub broken: Mutex<Option<Broken>>,
    /// One of its commits is waiting for room, and the later ones must wait behind it.
    pub held_up: AtomicBool,
}

pub(crate) struct Broken {
    pub error: Error,
    /// What the failed commits held, oldest first.
    pub parts: Vec<Part>,
}

/// One channel's share of a commit.
pub(crate) struct Part {
    pub backend: Arc<dyn Backend>,
    pub change: Change,
    /// Released once the change is applied, which returns the events that it did not remove.
    pub leases: Vec<Lease>,
}

impl Part {
    pub fn new(backend: Arc<dyn Backend>, change: Change) -> Self {
        Self { backend, change, leases: Vec::new() }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Want {
    pub events: u64,
    /// `None` is the channel's memory limit.
    pub bytes: Option<u64>,
    pub linger: Duration,
}

/// Events that one consumer holds. Dropping it releases them.
pub(crate) struct Lease {
    pub backend: Arc<dyn Backend>,
    /// In id order.
    pub slices: Vec<(Placed, Range<u64>)>,
    pub size: Tally,
    pub seal: Option<Seal>,
    /// Earlier failures of these events.
    pub attempts: BTreeMap<u64, Attempts>,
    /// The store knows of the lease, and must hear of its end.
    pub recorded: bool,
}

impl Lease {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            slices: Vec::new(),
            size: Tally::ZERO,
            seal: None,
            attempts: BTreeMap::new(),
            recorded: false,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slices.is_empty()
    }

    pub fn ids(&self) -> IdSet {
        self.slices.iter().map(|(_, ids)| ids.clone()).collect()
    }

    pub fn first_id(&self) -> u64 {
        self.slices.first().map_or(0, |(_, ids)| ids.start)
    }

    pub fn end_id(&self) -> u64 {
        self.slices.last().map_or(0, |(_, ids)| ids.end)
    }

    pub fn event(&self, id: u64) -> Option<EventRef<'_>> {
        let (placed, ids) =
            self.slices.get(self.slices.partition_point(|(_, ids)| ids.end <= id))?;
        ids.contains(&id).then(|| placed.event(id))
    }

    /// The size of the events here that are in `ids`.
    pub fn size_of(&self, ids: &IdSet) -> Tally {
        let of_slice = |(placed, held): &(Placed, Range<u64>)| {
            ids.within(held.clone()).map(|range| placed.size_of(range)).sum()
        };
        self.slices.iter().map(of_slice).sum()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_empty() {
            self.backend.release(self);
        }
    }
}
