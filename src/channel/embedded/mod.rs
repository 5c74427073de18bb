//! The backend that lives in this process.
//!
//! A [`Queue`] keeps order, leases and limits under one mutex, the same way for every kind of
//! channel. The kinds differ only in when a segment reaches the store: never (memory), when memory
//! is full or it has waited long enough (spillable), or before anyone sees it (durable).
//!
//! Locks are taken in this order: the store's writer, a queue's state, the committer's pipeline.
//! No disk I/O happens under the last two, and no lease is dropped under them.

mod commit;
mod committer;
mod keeper;
mod lease;
mod pipeline;
mod put;
mod session;
mod shelf;
mod spill;
mod state;
mod storage;
mod waiting;
mod writing;

use std::any::Any;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};

pub(crate) use committer::Committer;
pub(crate) use session::Session;
use state::State;
use waiting::Side;

use super::Stats;
use super::backend::{Backend, Lease, Part, Terms, Wait, Want};
use super::receipt::{Receipt, Ticket};
use crate::contract::{Change, DeadLetter, Kind, Settings};
use crate::error::{Error, Result};
use crate::store::{ChannelKey, ChannelRow};
use crate::sync::lock;

pub(crate) struct Queue {
    me: Weak<Queue>,
    key: ChannelKey,
    kind: Kind,
    /// `None` for a memory channel.
    store: Option<Arc<Committer>>,
    state: Mutex<State>,
    /// Indexed by [`Side`].
    wake_ups: [Condvar; 2],
    /// Commits of this channel that are with the committer.
    outstanding: AtomicUsize,
    /// Each of these chores is done by one thread at a time.
    spilling: Mutex<()>,
    claiming: Mutex<()>,
    dropping: Mutex<()>,
}

type Guard<'a> = MutexGuard<'a, State>;

impl Queue {
    pub fn in_memory(settings: Settings) -> Arc<Self> {
        let key = ChannelKey { number: 0, name: "memory".into() };
        Self::new(
            ChannelRow { key, settings, head_id: 1, next_id: 1, ..ChannelRow::default() },
            None,
        )
    }

    fn new(row: ChannelRow, store: Option<Arc<Committer>>) -> Arc<Self> {
        Arc::new_cyclic(|me| Self {
            me: me.clone(),
            key: row.key.clone(),
            kind: row.settings.kind,
            store,
            state: Mutex::new(State::new(row)),
            wake_ups: Default::default(),
            outstanding: AtomicUsize::new(0),
            spilling: Mutex::new(()),
            claiming: Mutex::new(()),
            dropping: Mutex::new(()),
        })
    }

    fn lock(&self) -> Guard<'_> {
        lock(&self.state)
    }

    fn arc(&self) -> Arc<Self> {
        self.me.upgrade().expect("a queue is only ever borrowed from its Arc")
    }

    fn of(part: &Part) -> Option<&Self> {
        (&*part.backend as &dyn Any).downcast_ref()
    }

    fn committer(&self) -> Result<&Arc<Committer>> {
        self.store.as_ref().ok_or_else(|| Error::invalid("a memory channel has no store"))
    }

    /// Hands `change` straight to the committer, for bookkeeping that needs no room.
    fn send(&self, change: Change, terms: &Terms<'_>) -> Result<Receipt> {
        self.committer()?.submit(&mut vec![Part::new(self.arc(), change)], terms)
    }

    /// Catches up with the channel's row in the store.
    pub fn refresh(&self) -> Result<()> {
        self.send(Change::default(), &Terms::SYNCED)?.wait()
    }

    fn fail(&self, error: &Error) {
        let mut state = self.lock();
        state.failure.get_or_insert_with(|| error.clone());
        self.wake(state, &Side::BOTH);
    }
}

impl Backend for Queue {
    fn name(&self) -> &str {
        &self.key.name
    }

    fn settings(&self) -> Settings {
        self.lock().row.settings
    }

    fn submit(&self, parts: &mut Vec<Part>, terms: &Terms<'_>) -> Result<Receipt> {
        match self.kind {
            Kind::Durable => self.submit_durable(parts, terms),
            Kind::Memory | Kind::Spillable => self.submit_in_memory(parts, terms),
        }
    }

    fn wait(&self, ticket: &Arc<Ticket>) {
        if let Some(committer) = &self.store {
            committer.wait(ticket);
        }
    }

    fn lease(
        &self,
        want: &Want,
        wait: Wait<'_>,
        is_over: Option<&AtomicBool>,
    ) -> Result<(Lease, Receipt)> {
        let mut lease = self.gather(want, wait, is_over)?;
        let receipt = self.record(&mut lease, wait)?;
        Ok((lease, receipt))
    }

    fn wake_consumers(&self) {
        self.wake(self.lock(), &[Side::Consumers]);
    }

    fn release(&self, lease: &Lease) {
        self.give_back(lease);
    }

    fn checkpoint(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let in_memory = self.lock().memory.checkpoints.get(name).cloned();
        let Some(committer) = self.store.as_ref().filter(|_| in_memory.is_none()) else {
            return Ok(in_memory);
        };
        let value = committer.database.read(|reader| reader.checkpoint(&self.key, name))?;
        // The caller is about to act on it, so a power cut must not be able to take it back.
        value.map(|value| committer.sync().map(|()| value)).transpose()
    }

    fn sync(&self) -> Result<()> {
        let Some(committer) = &self.store else { return Ok(()) };
        committer.drain(self);
        self.spill_everything()?;
        committer.sync()
    }

    fn close(&self) {
        let mut state = self.lock();
        state.closed = true;
        self.wake(state, &Side::BOTH);
        if let Some(committer) = &self.store {
            committer.retry_parked();
        }
    }

    fn stats(&self) -> Result<Stats> {
        let (mut oldest_on_disk, mut last_error) = (None, None);
        if let Some(committer) = &self.store {
            committer.notice_other_processes()?;
            (oldest_on_disk, last_error) = committer
                .database
                .read(|reader| Ok((reader.oldest_at(&self.key)?, reader.last_error(&self.key)?)))?;
        }
        Ok(Stats { last_error, ..self.lock().stats(oldest_on_disk) })
    }

    fn dead_letters(&self, ids: RangeInclusive<u64>, max: usize) -> Result<Vec<DeadLetter>> {
        match &self.store {
            Some(committer) => {
                committer.database.read(|reader| reader.dead_letters(&self.key, ids, max))
            }
            None => Ok(self
                .lock()
                .memory
                .dead
                .range(ids)
                .take(max)
                .map(|(_, dead)| dead.clone())
                .collect()),
        }
    }

    fn purge_dead(&self, ids: RangeInclusive<u64>) -> Result<u64> {
        if let Some(committer) = &self.store {
            let purged = committer
                .write_synced(|round| round.delete_dead_letters(&self.key, ids.clone()))?;
            return self.refresh().map(|()| purged);
        }
        let mut state = self.lock();
        let purged = state.forget_dead(ids);
        self.wake(state, &[Side::Producers]);
        Ok(purged)
    }
}
