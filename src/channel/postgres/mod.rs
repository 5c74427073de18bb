//! The backend on a PostgreSQL server, for channels that several machines share.
//!
//! The server holds all state, and each operation is one call of a function in `schema/postgres`.
//! Every call can be repeated safely, so a lost connection is only a delay: a commit carries a
//! number that the server remembers, and a lease a token that the client chose.

mod address;
mod commit;
mod keeper;
mod lease;
mod link;
mod rows;
mod session;
mod signal;
mod wire;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, Weak};

use link::{Patience, Server};
pub(crate) use session::Session;
use signal::Signal;

use super::Stats;
use super::backend::{Backend, Lease, Part, Terms, Wait, Want};
use super::receipt::Receipt;
use crate::contract::{DeadLetter, Settings};
use crate::error::{Error, Result};
use crate::event::Tally;
use crate::pace::Pace;
use crate::sync::{WaitClock, lock};

/// This process's end of one channel.
struct Queue {
    me: Weak<Queue>,
    server: Arc<Server>,
    id: i64,
    name: String,
    /// As last read. The server's are the ones that count.
    settings: Mutex<Settings>,
    /// Raised whenever the channel may have changed, here or elsewhere.
    signal: Signal,
    is_closed: AtomicBool,
    /// The last handle is being dropped, so nothing can wait for room any more.
    is_leaving: AtomicBool,
    pace: Mutex<Pace>,
    lanes: Mutex<commit::Lanes>,
    /// The leases that this process holds, and the keeper renews.
    held: Mutex<HashMap<i64, Tally>>,
    /// Leases that were dropped, and that the server has yet to hear of.
    released: Mutex<Vec<i64>>,
    /// Locked while it is told.
    releasing: Mutex<()>,
    /// Locked for each attempt to lease, so that one consumer's batches come in order.
    leasing: Mutex<()>,
    prefetch: Mutex<lease::Prefetch>,
    producer_wait: Mutex<WaitClock>,
    consumer_wait: Mutex<WaitClock>,
}

impl Queue {
    fn new(server: Arc<Server>, id: i64, name: &str, settings: Settings) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            me: me.clone(),
            server,
            id,
            name: name.to_owned(),
            settings: Mutex::new(settings),
            signal: Signal::default(),
            is_closed: AtomicBool::new(false),
            is_leaving: AtomicBool::new(false),
            pace: Mutex::default(),
            lanes: Mutex::default(),
            held: Mutex::default(),
            released: Mutex::default(),
            releasing: Mutex::default(),
            leasing: Mutex::default(),
            prefetch: Mutex::default(),
            producer_wait: Mutex::default(),
            consumer_wait: Mutex::default(),
        })
    }

    fn arc(&self) -> Arc<Self> {
        self.me.upgrade().expect("a queue is only ever borrowed from its Arc")
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed.load(SeqCst) { Err(Error::Closed) } else { Ok(()) }
    }

    /// How long a call with this `wait` goes on trying to reach the server.
    fn patience(&self, wait: Wait<'_>) -> Patience<'_> {
        Patience::of(wait, [&self.is_closed, &self.is_leaving])
    }

    fn refresh_settings(&self) -> Result<Settings> {
        let (_, settings) = self.server.find_channel(&self.name)?;
        *lock(&self.settings) = settings;
        Ok(settings)
    }
}

impl Backend for Queue {
    fn name(&self) -> &str {
        &self.name
    }

    fn settings(&self) -> Settings {
        *lock(&self.settings)
    }

    fn submit(&self, parts: &mut Vec<Part>, terms: &Terms<'_>) -> Result<Receipt> {
        self.start_commit(parts, terms)
    }

    fn lease(
        &self,
        want: &Want,
        wait: Wait<'_>,
        is_over: Option<&AtomicBool>,
    ) -> Result<(Lease, Receipt)> {
        let leased = match wait {
            Wait::Task(waker) => self.poll_lease(want, waker, is_over),
            _ => self.await_lease(want, wait, is_over),
        };
        leased.map(|lease| (lease, Receipt::GOOD))
    }

    fn wake_consumers(&self) {
        self.signal.raise();
    }

    fn release(&self, lease: &Lease) {
        // Not sent from here, since a batch may be dropped by an async task.
        if lock(&self.held).remove(&lease.token).is_some() {
            lock(&self.released).push(lease.token);
            self.server.alarm.raise();
            self.signal.raise();
        }
    }

    fn checkpoint(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let query = "SELECT value FROM channel_checkpoints WHERE channel_id = $1 AND name = $2";
        let rows = self.server.query(
            query,
            &[&self.id, &wire::text(name)],
            self.patience(Wait::Forever),
        )?;
        rows.first().map(|row| self.server.get(row, "value")).transpose()
    }

    fn sync(&self) -> Result<()> {
        self.await_lanes();
        Ok(())
    }

    fn close(&self) {
        self.is_closed.store(true, SeqCst);
        self.signal.raise();
    }

    fn stats(&self) -> Result<Stats> {
        let stored = self
            .server
            .stats(Some(&self.name))?
            .pop()
            .ok_or_else(|| self.server.no_such_channel(&self.name))?;
        Ok(Stats {
            leased: lock(&self.held).values().copied().sum(),
            producer_wait: lock(&self.producer_wait).waited(),
            consumer_wait: lock(&self.consumer_wait).waited(),
            ..stored
        })
    }

    fn dead_letters(&self, ids: RangeInclusive<u64>, max: usize) -> Result<Vec<DeadLetter>> {
        self.server.dead_letters(self.id, ids, max)
    }

    fn purge_dead(&self, ids: RangeInclusive<u64>) -> Result<u64> {
        self.server.purge_dead(self.id, ids)
    }
}
