//! Leasing from the server.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::Queue;
use super::wire::{Run, signed};
use crate::channel::backend::{Backend, Lease, Part, Wait, Want};
use crate::contract::{Attempts, DeadLetter, Note, Seal};
use crate::error::{Error, Result};
use crate::event::Tally;
use crate::sync::{self, lock, random};

/// Nobody announces that a lease has expired, so a waiter looks again this often.
pub(super) const POLL: Duration = Duration::from_secs(1);

/// What a helper thread has found for an async take.
#[derive(Default)]
pub(super) struct Prefetch {
    is_wanted: bool,
    found: Option<Found>,
}

struct Found {
    answer: Result<Answer>,
    size: (u64, Option<u64>),
    /// The signal's count before the attempt.
    seen: u64,
    at: Instant,
}

enum Answer {
    Leased(Lease),
    Empty,
    /// There are events, but too few for a consumer that lingers.
    Short,
    /// Everything left is leased.
    Held,
    Finished,
}

impl Queue {
    pub(super) fn await_lease(
        &self,
        want: &Want,
        wait: Wait<'_>,
        is_over: Option<&AtomicBool>,
    ) -> Result<Lease> {
        let mut linger_until = None;
        loop {
            self.check_open()?;
            let (seen, is_over) =
                (self.signal.count(), is_over.is_some_and(|flag| flag.load(SeqCst)));
            let is_due = |until: Instant| Instant::now() >= until;
            let must_return = matches!(wait, Wait::Never)
                || matches!(wait, Wait::Until(deadline) if is_due(deadline));
            let lingers = !want.linger.is_zero()
                && !is_over
                && !must_return
                && !linger_until.flatten().is_some_and(is_due);
            let answer = {
                let _in_order = lock(&self.leasing);
                // What was fetched for a future that has been dropped comes before anything newer.
                // Any other answer stays, or its task and this thread would wake each other for ever.
                let is_lease = |found: &mut Found| matches!(found.answer, Ok(Answer::Leased(_)));
                let fetched = lock(&self.prefetch).found.take_if(is_lease);
                drop(fetched);
                self.attempt(want, lingers, true, wait)?
            };
            let until = match answer {
                Answer::Leased(lease) => return Ok(lease),
                Answer::Finished => return Err(Error::Finished),
                Answer::Empty if is_over => return Err(Error::Finished),
                Answer::Empty | Answer::Held => None,
                Answer::Short => {
                    *linger_until.get_or_insert_with(|| Instant::now().checked_add(want.linger))
                }
            };
            match self.block(&self.consumer_wait, seen, wait, until, Error::Empty) {
                Err(Error::TimedOut) if lingers => {}
                woken => woken?,
            }
        }
    }

    pub(super) fn poll_lease(
        &self,
        want: &Want,
        waker: &Waker,
        is_over: Option<&AtomicBool>,
    ) -> Result<Lease> {
        self.signal.add_task(waker);
        self.check_open()?;
        let is_over = is_over.is_some_and(|flag| flag.load(SeqCst));
        let mut prefetch = lock(&self.prefetch);
        let size = (want.events, want.bytes);
        let suits = |found: &Found| match &found.answer {
            Ok(Answer::Leased(lease)) => {
                found.size == size || lease.size.within(Tally::limit(Some(want.events), want.bytes))
            }
            _ => true,
        };
        if let Some(found) = prefetch.found.take().filter(suits) {
            let is_current = found.seen + 1 == self.signal.count();
            match found.answer? {
                Answer::Leased(lease) => return Ok(lease),
                Answer::Finished => return Err(Error::Finished),
                Answer::Empty if is_over && is_current => return Err(Error::Finished),
                answer if is_current => {
                    prefetch.found = Some(Found { answer: Ok(answer), ..found });
                    return Err(Error::Empty);
                }
                _ => {}
            }
        }
        if !prefetch.is_wanted {
            let (queue, want) = (self.arc(), *want);
            sync::spawn("forebay-helper", move || {
                let (in_order, seen) = (lock(&queue.leasing), queue.signal.count());
                let answer = queue
                    .check_open()
                    .and_then(|()| queue.attempt(&want, false, true, Wait::Forever));
                let found = Some(Found { answer, size, seen, at: Instant::now() });
                *lock(&queue.prefetch) = Prefetch { is_wanted: false, found };
                drop(in_order);
                queue.signal.raise();
            })?;
            prefetch.is_wanted = true;
        }
        Err(Error::Empty)
    }

    /// Lets go of what no future has come back for, and has waiting tasks look again.
    pub(super) fn expire_prefetch(&self, after: Duration) {
        let stale = lock(&self.prefetch).found.take_if(|found| found.at.elapsed() >= after);
        if stale.is_some() {
            drop(stale);
            self.signal.raise();
        }
    }

    /// Tells the server of the leases that were dropped.
    pub(super) fn send_releases(&self, wait: Wait<'_>) -> Result<()> {
        let _in_order = lock(&self.releasing);
        let tokens = lock(&self.released).clone();
        if !tokens.is_empty() {
            // Synced, or a server crash would leave them leased until they expire.
            let sql = "SELECT free_lease(token, false)::text FROM unnest($1::bigint[]) token";
            self.server.query(sql, &[&tokens], self.patience(wait))?;
            lock(&self.released).drain(..tokens.len());
        }
        Ok(())
    }

    fn attempt(
        &self,
        want: &Want,
        lingers: bool,
        with_seals: bool,
        wait: Wait<'_>,
    ) -> Result<Answer> {
        let (server, settings) = (&self.server, self.settings());
        let max_bytes = want.bytes.unwrap_or(settings.memory_bytes);
        loop {
            self.send_releases(wait)?;
            let (token, seconds) =
                ((random() | 1).cast_signed(), server.address.lease_time.as_secs_f64());
            let rows = server.query(
                "SELECT status, seal, (run).* FROM lease($1, $2, $3, $4, $5, $6, $7)",
                &[
                    &self.id,
                    &token,
                    &seconds,
                    &signed(want.events),
                    &signed(max_bytes),
                    &lingers,
                    &with_seals,
                ],
                self.patience(wait),
            );
            let rows = rows.map_err(|error| self.check_open().err().unwrap_or(error))?;
            let Some(first) = rows.first() else { continue };
            match server.get(first, "status")? {
                "leased" => {}
                "busy" => continue,
                "short" => return Ok(Answer::Short),
                "held" => return Ok(Answer::Held),
                "finished" => return Ok(Answer::Finished),
                _ => return Ok(Answer::Empty),
            }
            lock(&self.held).insert(token, Tally::ZERO);
            let mut lease = Lease::new(self.arc());
            lease.token = token;
            let runs = rows.iter().map(|row| Run::read(server, row)).collect::<Result<Vec<_>>>();
            let filled = runs.and_then(|runs| {
                self.fill(&mut lease, runs, server.get(first, "seal")?, max_bytes, wait)
            });
            match filled {
                Ok(true) if self.bury_exhausted(&mut lease, settings.max_attempts)? => {}
                Ok(true) => return Ok(Answer::Leased(lease)),
                // A lease with no events would not release itself.
                unfilled => {
                    self.release(&lease);
                    unfilled?;
                }
            }
        }
    }

    /// Returns false if it met damage, which has then been set aside.
    fn fill(
        &self,
        lease: &mut Lease,
        runs: Vec<Run>,
        seal: Option<String>,
        max_bytes: u64,
        wait: Wait<'_>,
    ) -> Result<bool> {
        let (server, max_bytes) = (&self.server, if seal.is_some() { u64::MAX } else { max_bytes });
        for Run { ids, attempts, segment_id, placed } in runs {
            let Some(placed) = placed else {
                let cause = format!(
                    "the segment of event {} of `{}` fails its checksum",
                    ids.start, self.name
                );
                if let Some(name) = seal {
                    return Err(server.damaged(format!("sealed batch `{name}`: {cause}")));
                }
                server.query(
                    "SELECT set_aside($1, $2)",
                    &[&self.id, &signed(segment_id)],
                    self.patience(wait),
                )?;
                tracing::error!(store = %server.address.shown.display(), "{cause}, and was set aside; the `damaged` view has its bytes");
                return Ok(false);
            };
            let least = ids.start + u64::from(lease.is_empty());
            let end = placed
                .end_within_bytes(ids.clone(), max_bytes.saturating_sub(lease.size.bytes))
                .max(least);
            if attempts != Attempts::default() {
                lease.attempts.extend((ids.start..end).map(|id| (id, attempts)));
            }
            if end > ids.start {
                lease.size += placed.size_of(ids.start..end);
                lease.slices.push((placed, ids.start..end));
            }
            if end < ids.end {
                let params = [lease.token, signed(end), signed(lease.size.events)];
                server.query(
                    "SELECT shorten_lease($1, $2, $3)::text",
                    &[&params[0], &params[1], &params[2]],
                    self.patience(wait),
                )?;
                break;
            }
        }
        lease.seal = seal.map(|name| Seal { name, ids: lease.ids(), bytes: lease.size.bytes });
        lock(&self.held).insert(lease.token, lease.size);
        Ok(true)
    }

    /// Makes a dead letter of an event whose last attempt ended with its consumer's death.
    fn bury_exhausted(&self, lease: &mut Lease, max_attempts: Option<u32>) -> Result<bool> {
        let id = lease.first_id();
        let count = lease
            .attempts
            .get(&id)
            .filter(|attempts| attempts.alone)
            .map_or(0, |attempts| attempts.count);
        let is_exhausted = lease.seal.is_none() && max_attempts.is_some_and(|max| count >= max);
        let Some(event) = lease.event(id).filter(|_| is_exhausted) else { return Ok(false) };
        let letter = DeadLetter::of(event, count, DeadLetter::CRASH.to_owned());
        self.remove(std::mem::replace(lease, Lease::new(self.arc())), Note::Dead(letter))
            .map(|()| true)
    }

    /// Removes some of `excess` from the head. Returns false if there is nothing that it may drop.
    pub(super) fn drop_oldest(&self, excess: Tally) -> Result<bool> {
        let (events, bytes) = if excess.events > 0 {
            (excess.events, u64::MAX)
        } else {
            (u64::MAX, excess.bytes - 1)
        };
        let want = Want { events, bytes: Some(bytes), linger: Duration::ZERO };
        let Answer::Leased(lease) = self.attempt(&want, false, false, Wait::Forever)? else {
            return Ok(false);
        };
        let dropped = lease.size.events;
        self.remove(lease, Note::Dropped(dropped))?;
        crate::channel::backend::warn_of_drops(&self.name, dropped, self.stats()?.dropped_events);
        Ok(true)
    }

    fn remove(&self, lease: Lease, note: Note) -> Result<()> {
        match self.commit(&[Part::removing(lease, note)], Wait::Forever) {
            Err(Error::LeaseLost { .. }) => Ok(()),
            removed => removed,
        }
    }
}
