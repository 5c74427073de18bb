//! An open store, and the opening and closing of its channels.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{Committer, Queue};
use crate::contract::{Kind, Note, Settings};
use crate::error::{Error, Result};
use crate::store::{ChannelRow, Database, Lock};
use crate::sync::{lock, spawn};

/// Shared by the handles that users hold. The store closes when the last one goes.
pub(crate) struct Session {
    pub committer: Arc<Committer>,
    keeper: Option<JoinHandle<()>>,
    /// Each open channel, with how often it was opened. Held while one opens or closes.
    open: Mutex<HashMap<Arc<str>, Counted>>,
}

type Counted = (Arc<Queue>, usize);

/// Keeps one channel, and its store, open.
pub(crate) struct Opening {
    pub queue: Arc<Queue>,
    session: Arc<Session>,
}

impl Session {
    pub fn start(database: Database) -> Result<Arc<Self>> {
        let committer = Arc::new(Committer::new(database));
        let kept = Arc::clone(&committer);
        let keeper = spawn("forebay-keeper", move || kept.keep())?;
        Ok(Arc::new(Self { committer, keeper: Some(keeper), open: Mutex::default() }))
    }

    /// Opens a channel with `settings`, or without them as it is stored.
    pub fn open(self: &Arc<Self>, name: &str, settings: Option<Settings>) -> Result<Opening> {
        let mut open = lock(&self.open);
        let queue = match open.get(name) {
            Some((queue, _)) => self.reconfigure(queue, settings).map(|()| Arc::clone(queue))?,
            None => self.open_queue(name, settings)?,
        };
        open.entry(Arc::clone(&queue.key.name)).or_insert((Arc::clone(&queue), 0)).1 += 1;
        Ok(Opening { queue, session: Arc::clone(self) })
    }

    fn reconfigure(&self, queue: &Queue, settings: Option<Settings>) -> Result<()> {
        let Some(settings) = settings.filter(|new| *new != queue.lock().row.settings) else {
            return Ok(());
        };
        check_kind(&queue.key.name, queue.kind, settings.kind)?;
        self.committer.write_synced(|round| round.configure(&queue.key.name, &settings))?;
        queue.refresh()
    }

    fn open_queue(&self, name: &str, settings: Option<Settings>) -> Result<Arc<Queue>> {
        let committer = &self.committer;
        let mut row = match committer.database.read(|reader| reader.find_channel(name))? {
            Some(row) => row,
            None => committer.write_alone(
                |round| {
                    round
                        .find_channel(name)?
                        .map_or_else(|| round.configure(name, &settings.unwrap_or_default()), Ok)
                },
                |_| (),
            )?,
        };
        let settings = settings.unwrap_or(row.settings);
        check_kind(name, row.settings.kind, settings.kind)?;
        let claim = (settings.kind == Kind::Spillable).then(|| self.own(&mut row)).transpose()?;
        if settings != row.settings {
            row = committer.write_alone(|round| round.configure(name, &settings), |_| ())?;
        }
        // The row may show another process's puts before their sync.
        committer.sync()?;

        let queue = Queue::new(row, Some(Arc::clone(committer)));
        if let Some(claim) = claim {
            queue.take_over(claim, true)?;
        }
        lock(&committer.queues).push(Arc::clone(&queue));
        // The next look must not assume that it knows what others did while this one opened.
        committer.forget_data_version();
        Ok(queue)
    }

    /// Becomes the one process of a spillable channel.
    fn own(&self, row: &mut ChannelRow) -> Result<Lock> {
        let claim = self.committer.claim(&row.key, Duration::from_millis(200))?;
        let key = row.key.clone();
        self.committer.write_alone(
            |round| round.skip_reserved_ids(&key),
            |touched| touched.iter().for_each(|touched| *row = touched.row.clone()),
        )?;
        Ok(claim)
    }
}

/// Other processes may be relying on what a durable channel promises, so a kind is for good.
fn check_kind(name: &str, stored: Kind, wanted: Kind) -> Result<()> {
    if stored != wanted {
        return Err(Error::invalid(format!(
            "channel `{name}` is {stored}, and cannot become {wanted}"
        )));
    }
    Ok(())
}

impl Drop for Opening {
    fn drop(&mut self) {
        let (queue, committer) = (&self.queue, &self.session.committer);
        let mut open = lock(&self.session.open);
        match open.get_mut(&queue.key.name) {
            Some((_, openings)) if *openings > 1 => return *openings -= 1,
            _ => open.remove(&queue.key.name),
        };
        queue.lock().leaving = true;
        committer.drain(queue);
        if queue.kind == Kind::Spillable && !committer.database.is_temporary() {
            let end_id = queue.lock().end_id;
            // Going over the store's limit is better than losing events.
            let kept = queue
                .spill(end_id, false)
                .and_then(|()| queue.reserve_ids(Note::ReserveIds { below: end_id }));
            if let Err(error) = kept {
                let lost = queue.lock().memory.pending.events;
                tracing::error!(channel = %queue.key.name, %error, "{lost} events could not be spilled on closing");
            }
        }
        lock(&committer.queues).retain(|other| !Arc::ptr_eq(other, queue));
        // A helper thread may still be claiming for a task that has since been dropped.
        let _not_claiming = lock(&queue.claiming);
        let mut state = queue.lock();
        state.claim = None;
        state.closed = true;
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.committer.lock().is_stopping = true;
        if let Some(keeper) = self.keeper.take() {
            // It reports its own panics.
            let _ = keeper.join();
        }
        self.committer.shut_down();
    }
}
