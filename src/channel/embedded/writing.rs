//! One round of the committer: which commits go in it, and what becomes of each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::commit::Commit;
use super::pipeline::Unsynced;
use super::{Committer, Queue};
use crate::channel::backend::Part;
use crate::error::{Error, Result};
use crate::store::{ChannelKey, Round, Touched, Writer};

impl Committer {
    pub(super) fn next_round(&self, max_bytes: u64) -> Vec<Commit> {
        let mut pipeline = self.lock();
        if std::mem::take(&mut pipeline.retry_parked) {
            for commit in std::mem::take(&mut pipeline.parked).into_iter().rev() {
                commit.set_held_up(false);
                pipeline.line.push_front(commit);
            }
        }
        let mut bytes = 0;
        let fits = |commit: &&Commit| {
            bytes += commit.put_bytes();
            bytes <= max_bytes
        };
        let count = pipeline.line.iter().take_while(fits).count().max(1).min(pipeline.line.len());
        pipeline.line.drain(..count).collect()
    }

    pub(super) fn write_round(&self, writer: &mut Writer, mut commits: Vec<Commit>) -> Result<()> {
        let _span = tracing::trace_span!("round", commits = commits.len()).entered();
        let stopped = self.lock().failure.clone();
        let mut outcome = stopped.map_or_else(|| self.try_round(writer, &commits), Err);
        // No commit may share the fate of one that did not fit, least of all the takes that make room.
        while commits.len() > 1
            && matches!(
                outcome,
                Err(Error::DiskFull { .. } | Error::Storage { .. } | Error::Damaged { .. })
            )
        {
            let mut pipeline = self.lock();
            commits
                .drain(commits.len() / 2..)
                .rev()
                .for_each(|commit| pipeline.line.push_front(commit));
            drop(pipeline);
            outcome = self.try_round(writer, &commits);
        }
        let (verdicts, touched) = match outcome {
            Ok(written) => written,
            Err(error @ Error::OutcomeUnknown { .. }) => {
                self.stop(&error);
                commits.into_iter().for_each(|commit| commit.fail(error.clone()));
                return Ok(());
            }
            Err(error) => (vec![Err(error); commits.len()], Vec::new()),
        };

        let (mut unsynced, has_news) = tell_queues(&commits, &verdicts, touched);
        let has_removed = commits
            .iter()
            .zip(&verdicts)
            .any(|(commit, verdict)| verdict.is_ok() && commit.has_takes());
        let (mut parked, mut is_dirty, mut may_have_room) = (Vec::new(), false, has_removed);
        for (mut commit, verdict) in commits.into_iter().zip(verdicts) {
            if let Err(error) = verdict {
                may_have_room |= matches!(error, Error::TimedOut);
                parked.extend(self.refuse(commit, error, has_removed));
                continue;
            }
            is_dirty |= commit.changes_anything();

            if commit.sync {
                commit.release_leases();
                unsynced.commits.push(commit);
            } else {
                commit.succeed();
            }
        }

        let mut pipeline = self.lock();
        if is_dirty {
            pipeline.dirty_since.get_or_insert_with(Instant::now);
        }
        pipeline.parked.append(&mut parked);
        pipeline.retry_parked |= may_have_room;
        pipeline.needs_keeper |= has_news || (may_have_room && !pipeline.parked.is_empty());
        if has_news || !unsynced.commits.is_empty() {
            for commit in &unsynced.commits {
                commit.ticket.written.store(true, SeqCst);
                pipeline.needs_keeper |= !commit.attended;
            }
            pipeline.unsynced.push(unsynced);
        }
        let stopped = pipeline.failure.clone();
        drop(pipeline);
        stopped.map_or_else(|| writer.checkpoint_if_due(&self.database), Err)
    }

    /// Returns a verdict for each commit.
    fn try_round(
        &self,
        writer: &mut Writer,
        commits: &[Commit],
    ) -> Result<(Vec<Result<()>>, Vec<Touched>)> {
        let write = |round: &mut Round<'_>| {
            let mut verdicts = Vec::with_capacity(commits.len());
            let mut refused_chains = Vec::new();
            for commit in commits {
                let chain = commit.chain.as_ref().map(Arc::as_ptr);
                let is_behind = commit.is_held_up()
                    || chain.is_some_and(|chain| refused_chains.contains(&chain))
                    || commit.earlier_failure().is_some();
                let verdict = match is_behind {
                    // `refuse` gives it the fate of the one ahead.
                    true => Err(Error::Full),
                    false => commit.write(round)?.map_err(|fault| self.database.explain(fault)),
                };
                if verdict.is_err() && !is_behind {
                    refused_chains.extend(chain);
                }
                verdicts.push(verdict);
            }
            Ok(verdicts)
        };
        match commits.iter().any(Commit::changes_anything) {
            true => writer.round(&self.database, write),
            false => writer.look(&self.database, write),
        }
    }

    /// Fails a commit that was not written, or returns it to be parked.
    fn refuse(&self, commit: Commit, error: Error, has_removed: bool) -> Option<Commit> {
        let can_drain = || has_removed || self.open_queues().iter().any(|queue| queue.can_drain());
        let failure = match commit.earlier_failure() {
            None if commit.is_held_up() => None,
            None => commit.gives_up(error, can_drain),
            earlier => earlier,
        };
        match failure {
            Some(error) => commit.fail(error),
            None => {
                commit.set_held_up(true);
                return Some(commit);
            }
        }
        None
    }
}

/// Tells each queue what the round did to it. Also returns whether any saw another process's work.
fn tell_queues(
    commits: &[Commit],
    verdicts: &[Result<()>],
    touched: Vec<Touched>,
) -> (Unsynced, bool) {
    let mut by_channel: BTreeMap<&ChannelKey, (&Queue, Vec<&Part>)> = BTreeMap::new();
    for (commit, verdict) in commits.iter().zip(verdicts) {
        for (queue, part) in commit.queues() {
            let (_, written) = by_channel.entry(&queue.key).or_insert((queue, Vec::new()));
            written.extend(verdict.is_ok().then_some(part));
        }
    }
    let (mut unsynced, mut has_news) = (Unsynced::default(), false);
    for touched in touched {
        if let Some((queue, parts)) = by_channel.get(&touched.row.key) {
            has_news |= queue.written(&touched, parts.iter().copied());
            let landed = parts.iter().map(|part| part.change.footprint()).sum();
            unsynced.channels.push((queue.arc(), touched, landed));
        }
    }
    (unsynced, has_news)
}
