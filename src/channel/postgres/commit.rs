//! Commits. A caller that waits sends its own. The others go in a lane, one for each producer, whose
//! thread sends them in order, several at a time.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::wire::Request;
use super::{Queue, lease};
use crate::channel::backend::{Backend, Chain, Part, Terms, Wait, not_one_store};
use crate::channel::receipt::{Receipt, Ticket};
use crate::contract::{Change, Note};
use crate::error::{Error, Result};
use crate::event::{SegmentList, Tally};
use crate::sync::{self, lock, random};

/// The most that a lane sends in one commit, unless a single transaction is larger.
const MERGE_BYTES: u64 = 1 << 20;
/// What a lane holds before its producer has to wait.
const LANE_BYTES: u64 = 8 << 20;

/// By the address of their chain. Take commits have none, and share one lane to stay in order.
#[derive(Default)]
pub(super) struct Lanes(HashMap<usize, Lane>);

#[derive(Default)]
struct Lane {
    line: VecDeque<Pending>,
    bytes: u64,
    /// Of its newest commit, which ends last.
    last: Arc<Ticket>,
}

struct Pending {
    parts: Vec<Part>,
    ticket: Arc<Ticket>,
    wait: Wait<'static>,
    bytes: u64,
}

impl Pending {
    fn is_plain_put(&self) -> bool {
        matches!((self.parts.as_slice(), self.wait), ([part], Wait::Forever) if part.leases.is_empty() && part.lease_token == 0)
    }
}

fn queue_of(part: &Part) -> Option<&Queue> {
    (&*part.backend as &dyn Any).downcast_ref()
}

impl Queue {
    pub(super) fn start_commit(&self, parts: &mut Vec<Part>, terms: &Terms<'_>) -> Result<Receipt> {
        for part in parts.iter() {
            let queue = queue_of(part)
                .filter(|queue| Arc::ptr_eq(&queue.server, &self.server))
                .ok_or_else(not_one_store)?;
            if !part.change.put.is_empty() {
                queue.check_open()?;
            }
        }
        if parts.iter().flat_map(|part| &part.change.notes).any(|note| matches!(note, Note::Finish))
        {
            self.await_lanes();
        }
        let chain = terms.chain.cloned();
        let key = chain.as_ref().map_or(0, |chain| Arc::as_ptr(chain) as usize);
        // It may wait for room, and so must not stand in front of the takes that make it.
        let is_lone_put = chain.is_none() && parts.iter().any(|part| !part.change.put.is_empty());
        let mut lanes = lock(&self.lanes);
        if terms.attended && (is_lone_put || !lanes.0.contains_key(&key)) {
            drop(lanes);
            // The lane may have ended with a failure since the caller looked.
            chain
                .and_then(|chain| chain.error())
                .map_or_else(|| self.commit(parts, terms.wait), Err)?;
            parts.clear();
            return Ok(Receipt::GOOD);
        }

        // A task awaits each commit before it makes the next, so it needs no holding back.
        while matches!(terms.wait, Wait::Forever)
            && lanes.0.get(&key).is_some_and(|lane| lane.bytes > LANE_BYTES)
        {
            let seen = self.signal.count();
            drop(lanes);
            self.signal.wait(seen, Instant::now() + lease::POLL);
            lanes = lock(&self.lanes);
        }
        if !lanes.0.contains_key(&key) {
            let queue = self.arc();
            sync::spawn("forebay-commit", move || queue.run_lane(key, chain.as_deref()))?;
        }
        let (lane, ticket) = (lanes.0.entry(key).or_default(), Arc::<Ticket>::default());
        let bytes = parts.iter().map(|part| part.change.footprint().bytes).sum();
        lane.bytes += bytes;
        lane.last = Arc::clone(&ticket);
        lane.line.push_back(Pending {
            parts: std::mem::take(parts),
            ticket: Arc::clone(&ticket),
            wait: terms.wait.for_thread(),
            bytes,
        });
        Ok(Receipt::new(ticket, self.arc()))
    }

    /// Waits for the commits submitted so far, however many follow them.
    pub(super) fn await_lanes(&self) {
        let tickets: Vec<_> =
            lock(&self.lanes).0.values().map(|lane| Arc::clone(&lane.last)).collect();
        tickets.iter().for_each(|ticket| self.wait(ticket));
    }

    fn run_lane(&self, key: usize, chain: Option<&Chain>) {
        let earlier_failure = || chain.and_then(Chain::error);
        while let Some(group) = self.next_group(key) {
            let merged = (group.len() > 1 && earlier_failure().is_none())
                .then(|| self.commit(&[self.merge(&group)], Wait::Never));
            for pending in group {
                let outcome = match (&merged, earlier_failure()) {
                    (_, Some(earlier)) => Err(earlier),
                    (Some(Ok(())), _) => Ok(()),
                    (Some(Err(error @ Error::OutcomeUnknown { .. })), _) => Err(error.clone()),
                    // Together they were refused, which says nothing about each.
                    _ => self.commit_in_lane(&pending, chain),
                };
                match (&outcome, chain) {
                    (Err(error), Some(chain)) => chain.fail(error, pending.parts),
                    _ => drop(pending.parts),
                }
                pending.ticket.complete(outcome);
            }
        }
        self.signal.raise();
    }

    /// Marks the chain for as long as the commit has to wait.
    fn commit_in_lane(&self, pending: &Pending, chain: Option<&Chain>) -> Result<()> {
        let Some(chain) = chain else { return self.commit(&pending.parts, pending.wait) };
        match self.commit(&pending.parts, Wait::Never) {
            Err(Error::Full | Error::Unreachable { .. }) => {
                chain.held_up.store(true, SeqCst);
                let outcome = self.commit(&pending.parts, pending.wait);
                chain.held_up.store(false, SeqCst);
                outcome
            }
            outcome => outcome,
        }
    }

    /// The commits to send next. The lane is removed when there are none.
    fn next_group(&self, key: usize) -> Option<Vec<Pending>> {
        let mut lanes = lock(&self.lanes);
        let lane = lanes.0.get_mut(&key)?;
        let Some(first) = lane.line.pop_front() else {
            lanes.0.remove(&key);
            return None;
        };
        let (mut bytes, mut group) = (first.bytes, vec![first]);
        while let Some(next) = lane.line.pop_front_if(|next| {
            group[0].is_plain_put() && next.is_plain_put() && bytes + next.bytes <= MERGE_BYTES
        }) {
            bytes += next.bytes;
            group.push(next);
        }
        lane.bytes -= bytes;
        Some(group)
    }

    fn merge(&self, group: &[Pending]) -> Part {
        let (mut events, mut merged) = (SegmentList::default(), Change::default());
        for change in group.iter().flat_map(|pending| &pending.parts).map(|part| &part.change) {
            change.put.iter().for_each(|segment| events.push_merging(segment));
            merged.put_size += change.put_size;
            change.notes.iter().for_each(|note| merged.add_note(note.clone()));
        }
        Part::new(self.arc(), Change { put: events.take(), ..merged })
    }

    /// Sends one commit, again and again while a channel is full.
    pub(super) fn commit(&self, parts: &[Part], wait: Wait<'_>) -> Result<()> {
        let parts: Vec<(&Queue, &Part)> =
            parts.iter().filter_map(|part| Some((queue_of(part)?, part))).collect();
        let puts = || parts.iter().filter(|(_, part)| !part.change.put.is_empty());
        let mut request = Request::default();
        for (queue, part) in &parts {
            request.add(queue.id, &part.change, &part.leases, part.lease_token);
        }
        for (queue, _) in puts() {
            let busy_until = || lock(&queue.pace).busy_until();
            while let Some(until) = busy_until() {
                queue.block_producer(queue.signal.count(), wait, Some(until))?;
            }
        }

        loop {
            let seen: Vec<u64> = parts.iter().map(|(queue, _)| queue.signal.count()).collect();
            let answer = self.send(&request, puts().next().is_some(), wait)?;
            let is_the_full_one =
                |((queue, _), _): &(&(&Queue, &Part), u64)| answer == format!("full {}", queue.id);
            match (answer.as_str(), parts.iter().zip(seen).find(is_the_full_one)) {
                ("done", _) => break,
                (_, Some(((queue, part), seen))) => queue.await_room(&part.change, seen, wait)?,
                ("finished", _) => return Err(Error::Finished),
                _ => return Err(Error::LeaseLost { channel: self.name.clone() }),
            }
        }
        for (queue, part) in &parts {
            let settings = *lock(&queue.settings);
            lock(&queue.pace).charge(
                part.change.put_size,
                settings.events_per_second,
                settings.bytes_per_second,
            );
            part.leases.iter().for_each(|lease| _ = lock(&queue.held).remove(&lease.token));
            queue.signal.raise();
        }
        Ok(())
    }

    /// Returns the server's answer, resolving it if a reply is lost.
    fn send(&self, request: &Request<'_>, has_puts: bool, wait: Wait<'_>) -> Result<String> {
        let server = &self.server;
        let (committer, last) =
            lock(&server.committers).pop().unwrap_or_else(|| (random().cast_signed(), 0));
        let (number, blobs): (i64, Vec<&[u8]>) =
            (last + 1, request.blobs.iter().map(|blob| &**blob).collect());
        let sql = "SELECT commit_parts($1, $2, $3::text::jsonb, $4) AS answer";
        match server.call(
            sql,
            &[&committer, &number, &request.parts(), &blobs],
            self.patience(wait),
            self.patience(Wait::Forever),
        ) {
            Ok(rows) => {
                lock(&server.committers).push((committer, number));
                server.get(server.only(&rows)?, "answer")
            }
            Err((failure, true)) => Err(Error::OutcomeUnknown {
                path: server.address.shown.clone(),
                cause: failure.to_string(),
            }),
            Err(_) if has_puts && self.is_closed.load(SeqCst) => Err(Error::Closed),
            Err((failure, false)) => Err(server.explain(failure)),
        }
    }

    fn await_room(&self, change: &Change, seen: u64, wait: Wait<'_>) -> Result<()> {
        let settings = self.refresh_settings()?;
        settings.check_size(change.put_size)?;
        if settings.drop_oldest {
            let held =
                self.server.stats(Some(&self.name))?.pop().map_or(Tally::ZERO, |stats| stats.held);
            let excess = held - change.remove_size + change.put_size - settings.capacity();
            if excess == Tally::ZERO || self.drop_oldest(excess)? {
                return Ok(());
            }
        }
        self.block_producer(seen, wait, None)
    }

    fn block_producer(&self, seen: u64, wait: Wait<'_>, until: Option<Instant>) -> Result<()> {
        if self.is_leaving.load(SeqCst) && until.is_none() {
            return Err(Error::Closed);
        }
        self.block(&self.producer_wait, seen, wait, until, Error::Full)
    }

    /// Waits for the signal, but not past `until`, nor so long that a lost notification matters.
    pub(super) fn block(
        &self,
        clock: &std::sync::Mutex<sync::WaitClock>,
        seen: u64,
        wait: Wait<'_>,
        until: Option<Instant>,
        would_block: Error,
    ) -> Result<()> {
        self.check_open()?;
        let deadline = match wait {
            Wait::Never => return Err(would_block),
            Wait::Until(deadline) if Instant::now() >= deadline => return Err(Error::TimedOut),
            Wait::Until(deadline) => Some(deadline),
            Wait::Forever | Wait::Task(_) => None,
        };
        let poll = Instant::now()
            + lease::POLL.min(self.server.address.lease_time / 4).max(Duration::from_millis(10));
        lock(clock).enter();
        self.signal
            .wait(seen, sync::earliest(deadline, until).map_or(poll, |until| until.min(poll)));
        lock(clock).leave();
        self.check_open()
    }
}
