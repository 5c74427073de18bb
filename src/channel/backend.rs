//! What the public handles need from whatever holds the events.

use std::any::Any;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::receipt::{Receipt, Ticket};
use super::{Channel, Stats};
use crate::contract::{Attempts, Change, DeadLetter, Loaded, Note, Seal, Settings};
use crate::error::{Error, Result};
use crate::event::{EventRef, IdSet, Placed, Tally};
use crate::sync::{block_on, lock};

/// One channel, as whole operations.
pub(crate) trait Backend: Any + Send + Sync {
    fn name(&self) -> &str;

    fn settings(&self) -> Settings;

    /// Reserves room and starts one atomic commit of `parts`, the first of which is this
    /// channel's. On success `parts` is left empty; on failure it is left as it was.
    fn submit(&self, parts: &mut Vec<Part>, terms: &Terms<'_>) -> Result<Receipt>;

    /// Returns once `ticket`, which `submit` issued, has its outcome.
    fn wait(&self, ticket: &Arc<Ticket>) {
        block_on(poll_fn(|context| ticket.poll(context)), None);
    }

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

/// A store: what can be done without opening a channel.
pub(crate) trait Storage: Any + Send + Sync {
    fn path(&self) -> &Path;

    /// With `settings`, or without them as it is stored.
    fn open_channel(self: Arc<Self>, name: &str, settings: Option<Settings>) -> Result<Channel>;

    fn stats(&self) -> Result<Vec<Stats>>;

    fn purge(&self, channel: &str) -> Result<Tally>;

    fn next_id(&self, channel: &str) -> Result<u64>;

    /// `None` if none of `ids` is pending.
    fn page(&self, channel: &str, ids: Range<u64>) -> Result<Option<Page>>;

    fn dead_letters(
        &self,
        channel: &str,
        ids: RangeInclusive<u64>,
        max: usize,
    ) -> Result<Vec<DeadLetter>>;

    fn move_to_dead(&self, channel: &str, id: u64, reason: &str) -> Result<()>;

    fn purge_dead(&self, channel: &str, ids: RangeInclusive<u64>) -> Result<u64>;
}

/// Some pending ids, and the first segments that hold any of them.
pub(crate) type Page = (IdSet, Vec<Loaded>);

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
    /// The same patience, for a thread that works on the caller's behalf.
    pub fn for_thread(self) -> Wait<'static> {
        match self {
            Self::Forever | Self::Task(_) => Wait::Forever,
            Self::Never => Wait::Never,
            Self::Until(deadline) => Wait::Until(deadline),
        }
    }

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

impl Chain {
    /// The error of the first commit that failed.
    pub fn error(&self) -> Option<Error> {
        lock(&self.broken).as_ref().map(|broken| broken.error.clone())
    }

    pub fn fail(&self, error: &Error, mut parts: Vec<Part>) {
        let mut broken = lock(&self.broken);
        broken
            .get_or_insert_with(|| Broken { error: error.clone(), parts: Vec::new() })
            .parts
            .append(&mut parts);
    }
}

/// The transaction has gone without hearing of the failure, so the log is all that is left.
impl Drop for Chain {
    fn drop(&mut self) {
        let Some(Broken { error, parts }) = lock(&self.broken).take() else { return };
        for part in parts.iter().filter(|part| !part.change.put.is_empty()) {
            let (channel, events) = (part.backend.name(), part.change.put_size.events);
            tracing::error!(channel, %error, "{events} submitted events were not stored, and their transaction was dropped");
        }
    }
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
    /// The lease that a seal is for, when it goes on after the commit.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    pub lease_token: i64,
}

impl Part {
    pub fn new(backend: Arc<dyn Backend>, change: Change) -> Self {
        Self { backend, change, leases: Vec::new(), lease_token: 0 }
    }

    /// Removes all of `lease`, for the reason that `note` gives.
    pub fn removing(lease: Lease, note: Note) -> Self {
        let change = Change { remove: lease.ids(), remove_size: lease.size, ..Change::of(note) };
        let part = Self::new(Arc::clone(&lease.backend), change);
        Self { leases: vec![lease], ..part }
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
    /// Its name on a server, and otherwise 0.
    pub token: i64,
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
            token: 0,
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

pub(super) fn not_one_store() -> Error {
    Error::invalid(
        "one transaction can span takes, puts and several channels only if all are durable channels of one store",
    )
}

/// Warns at each power of two, since a warning for each put would flood the log during an outage.
pub(super) fn warn_of_drops(channel: &str, dropped: u64, total: u64) {
    if total.checked_ilog2() != total.saturating_sub(dropped).checked_ilog2() {
        tracing::warn!(channel, "the channel is full; {total} old events dropped so far");
    }
}
