//! The store's background thread: it listens for changes, and keeps this process's leases alive.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::Queue;
use super::lease::POLL;
use super::link::{Failure, Link, Server};
use crate::channel::backend::Wait;
use crate::sync::lock;

pub(super) struct Keeper {
    pub server: Arc<Server>,
    /// The open channels, by id.
    pub queues: Mutex<HashMap<i64, Arc<Queue>>>,
    pub is_stopping: AtomicBool,
}

impl Keeper {
    fn open_queues(&self) -> Vec<Arc<Queue>> {
        lock(&self.queues).values().cloned().collect()
    }

    pub fn run(self: &Arc<Self>) {
        let tick = (self.server.address.lease_time / 4).min(POLL);
        let (mut link, mut next_tick) = (None, Instant::now());
        loop {
            let seen = self.server.alarm.count();
            if self.is_stopping.load(SeqCst) {
                return;
            }
            if Instant::now() >= next_tick {
                next_tick = Instant::now() + tick;
                let renewed =
                    link.take().map_or_else(|| self.listen(), Ok).and_then(|link| self.renew(link));
                link = renewed
                    .inspect_err(|failure| tracing::debug!(%failure, "leases were not renewed"))
                    .ok();
            }
            for queue in self.open_queues() {
                queue.expire_prefetch(tick);
                // Tried again at the next tick, and by the next take.
                let _ = queue.send_releases(Wait::Never);
            }
            self.server.alarm.wait(seen, next_tick);
        }
    }

    fn listen(self: &Arc<Self>) -> Result<Link, Failure> {
        let keeper = Arc::downgrade(self);
        let mut link = self.server.connect(move |payload| {
            let queue = keeper
                .upgrade()
                .zip(payload.parse().ok())
                .and_then(|(keeper, id)| lock(&keeper.queues).get(&id).cloned());
            queue.iter().for_each(|queue| queue.signal.raise());
        })?;
        link.listen()?;
        // Whatever was announced while nobody listened.
        self.open_queues().iter().for_each(|queue| queue.signal.raise());
        Ok(link)
    }

    /// Also picks up settings that other processes have changed.
    fn renew(&self, mut link: Link) -> Result<Link, Failure> {
        let (queues, lease_time) = (self.open_queues(), self.server.address.lease_time);
        let tokens: Vec<i64> = queues
            .iter()
            .flat_map(|queue| lock(&queue.held).keys().copied().collect::<Vec<_>>())
            .collect();
        let ids: Vec<i64> = queues.iter().map(|queue| queue.id).collect();
        // A row that is locked is being committed, and one at -infinity has just been released.
        let sql = "WITH renewed AS (
                       UPDATE leases SET expires_at = clock_timestamp() + make_interval(secs => $3) WHERE token IN (
                           SELECT token FROM leases WHERE token = ANY ($1) AND isfinite(expires_at) FOR UPDATE SKIP LOCKED))
                   SELECT id, settings::text FROM channel_state WHERE id = ANY ($2)";
        for row in link.query(sql, &[&tokens, &ids, &lease_time.as_secs_f64()], lease_time)? {
            let (id, settings): (i64, &str) = (row.try_get(0)?, row.try_get(1)?);
            if let (Some(queue), Ok(settings)) =
                (queues.iter().find(|queue| queue.id == id), serde_json::from_str(settings))
            {
                *lock(&queue.settings) = settings;
            }
        }
        Ok(link)
    }
}
