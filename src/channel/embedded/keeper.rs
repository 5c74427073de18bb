//! The store's one background thread. It carries out the commits that nobody waits for, and
//! everything that is done by the clock.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::commit::Commit;
use super::pipeline::Awaited;
use super::{Committer, Queue};
use crate::channel::backend::Wait;
use crate::channel::dead;
use crate::contract::Kind;
use crate::error::Result;
use crate::event::Tally;

/// Short enough for another process's put to be seen within 50 ms.
const TICK: Duration = Duration::from_millis(25);
/// How long a take or a spill may stay unsynced, with room to spare under the promised second.
const SYNC_AFTER: Duration = Duration::from_millis(500);
const SHRINK_EVERY: Duration = Duration::from_secs(1);

impl Committer {
    pub(super) fn keep(&self) {
        if let Err(error) = self.surviving_panics(|| {
            self.keep_until_stopped();
            Ok(())
        }) {
            self.stop(&error);
        }
    }

    fn keep_until_stopped(&self) {
        let (mut next_tick, mut next_shrink) =
            (Instant::now() + TICK, Instant::now() + SHRINK_EVERY);
        let mut pipeline = self.lock();
        while !pipeline.is_stopping && pipeline.failure.is_none() {
            let now = Instant::now();
            if now >= next_tick {
                let is_sync_due =
                    pipeline.dirty_since.take_if(|since| now - *since >= SYNC_AFTER).is_some();
                drop(pipeline);
                self.report(self.tick(is_sync_due));
                next_tick = Instant::now() + TICK;
                pipeline = self.lock();
            }
            if pipeline.needs_keeper && (pipeline.can_sync() || pipeline.can_write()) {
                pipeline = if pipeline.can_sync() {
                    self.sync_written(pipeline)
                } else {
                    self.write(pipeline)
                };
            } else if now >= next_shrink && pipeline.is_idle() {
                drop(pipeline);
                let shrunk = self.database.writer().shrink_step(&self.database, false);
                // A pause even when there is more to do, so that puts get the writer in between.
                next_shrink = Instant::now()
                    + if matches!(shrunk, Ok(true)) { TICK / 25 } else { SHRINK_EVERY };
                self.report(shrunk.map(drop));
                pipeline = self.lock();
            } else {
                pipeline.needs_keeper &= !pipeline.is_idle();
                let alarm = if next_shrink > now { next_tick.min(next_shrink) } else { next_tick };
                pipeline = pipeline.sleep(Awaited::UnattendedWork, Some(alarm));
            }
        }
    }

    fn tick(&self, is_sync_due: bool) -> Result<()> {
        if is_sync_due {
            self.sync()?;
        }
        self.drop_for_parked();
        self.retry_parked();
        for queue in self.open_queues().iter().filter(|queue| queue.kind == Kind::Spillable) {
            queue.spill_overdue();
            self.report(queue.retry_requested());
        }
        self.notice_other_processes()
    }

    /// Drops old events for puts that had found room, and then lost it to another process.
    fn drop_for_parked(&self) {
        let mut waiting = BTreeMap::new();
        for (queue, part) in self.lock().parked.iter().flat_map(Commit::queues) {
            let (_, put, removed) =
                waiting.entry(queue.key.number).or_insert((queue.arc(), Tally::ZERO, Tally::ZERO));
            *put += part.change.put_size;
            *removed += part.change.remove_size;
        }
        for (queue, put, removed) in waiting.into_values() {
            let state = queue.lock();
            let excess = state.held() - removed + put - state.row.settings.capacity();
            let may_drop = state.row.settings.drop_oldest && !state.free.is_empty();
            drop(state);
            if may_drop && put != Tally::ZERO && excess != Tally::ZERO {
                self.report(queue.drop_oldest(excess));
            }
        }
    }

    /// Housekeeping is tried again at the next tick, unless it has left the store in doubt.
    fn report(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            tracing::debug!(%error, "housekeeping failed");
            self.stop_if_unknown(&error);
        }
    }
}

impl Queue {
    /// Retries the dead letters that another process has asked for.
    fn retry_requested(&self) -> Result<()> {
        let generation = {
            let state = self.lock();
            Some(state.row.generation)
                .filter(|now| state.row.dead_events > 0 && state.retried_at != Some(*now))
        };
        if generation.is_some() {
            for id in
                self.committer()?.database.read(|reader| reader.requested_retries(&self.key))?
            {
                dead::retry(&(self.arc() as _), id..=id, Wait::Never)?;
            }
            self.lock().retried_at = generation;
        }
        Ok(())
    }

    /// Whether this process's consumers can still free space.
    pub(super) fn can_drain(&self) -> bool {
        let state = self.lock();
        state.consuming && !state.closed && state.row.held().events > 0
    }
}
