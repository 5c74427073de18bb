//! Running tasks: each is a reader thread, a channel and a writer thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use super::plan::slice_of;
use super::{Job, Monitor};
use crate::channel::{Channel, Store};
use crate::connector::{Input, JobError, Output, Result, Slice};
use crate::exchange::Exchanger;
use crate::store::runs::{Done, TaskRow};
use crate::sync::{lock, panic_message};

/// What a task holds in memory unless the job says otherwise.
const CAPACITY_BYTES: u64 = 64 << 20;
const CAPACITY_RECORDS: u64 = 1 << 17;

pub(super) struct Tasks<'a> {
    pub job: &'a Job,
    pub store: Option<&'a Store>,
    pub monitor: &'a Monitor,
}

impl Tasks<'_> {
    /// Runs the tasks that are not done, in order, a few at a time. The first failure stops them all.
    pub fn run_all(&self, tasks: &mut [TaskRow]) -> Result<()> {
        let (add, waiting) = crossbeam_channel::unbounded();
        tasks
            .iter_mut()
            .enumerate()
            .filter(|(_, task)| task.done.is_none())
            .for_each(|task| _ = add.send(task));
        drop(add);

        let first_error = Mutex::new(None);
        let fail = |error: JobError| {
            let mut first_error = lock(&first_error);
            // Being stopped is the echo of another thread's error, if there is one.
            if matches!(*first_error, None | Some(JobError::Stopped)) {
                *first_error = Some(error);
            }
            drop(first_error);
            self.monitor.stop();
        };
        thread::scope(|scope| {
            for _ in 0..self.job.settings.parallel.min(waiting.len()) {
                let work = || {
                    waiting
                        .iter()
                        .try_for_each(|(index, task)| self.run(index, task, &fail))
                        .unwrap_or_else(&fail)
                };
                if let Err(error) = thread::Builder::new()
                    .name("forebay-writer".to_owned())
                    .spawn_scoped(scope, work)
                {
                    fail(no_thread(&error));
                }
            }
        });
        lock(&first_error).take().map_or(Ok(()), Err)
    }

    fn run(
        &self,
        index: usize,
        task: &mut TaskRow,
        fail: &(impl Fn(JobError) + Sync),
    ) -> Result<()> {
        let (board, slice) = (&self.monitor.0, slice_of(task)?);
        let _span = tracing::info_span!("task", index, source = slice.name).entered();
        let channel = self.open_channel(&task.channel)?;
        let moved = board
            .enter(index, &channel)
            .and_then(|()| self.move_rows(index, task, &slice, &channel, fail));
        let stats = board.leave(index, &channel);
        drop(channel);

        let (position, stats) = (moved?, stats?);
        let done = Done { queued: stats.put, position };
        if let Some(store) = self.store {
            store.write(|round| round.complete_task(index, &task.channel, &done))?;
        }
        task.done = Some(done);
        board.mark_done(index);
        Ok(())
    }

    /// Returns the writer's last position. Either side's error goes to `fail`, which stops the other.
    fn move_rows(
        &self,
        index: usize,
        task: &TaskRow,
        slice: &Slice,
        channel: &Channel,
        fail: &(impl Fn(JobError) + Sync),
    ) -> Result<Vec<u8>> {
        let (board, content) = (&self.monitor.0, &self.job.contents[task.content]);
        let mut exchanger = Exchanger::new(channel.clone());
        if let Some(records) = self.job.settings.buffer_records {
            exchanger = exchanger.buffer_records(records as usize);
        }
        let report = |error: JobError| {
            if !matches!(error, JobError::Stopped) {
                // The error itself matters more than a failure to note it.
                let _ = channel.report_error(&error);
            }
            fail(error);
            JobError::Stopped
        };
        let read = || {
            let mut output = Output::new(
                &exchanger,
                &board.shared,
                slice,
                &board.read_so_far[index],
                self.job.settings.task_rates,
            )?;
            content.reader.read(slice, &mut output)?;
            output.finish()
        };
        let write = || {
            let mut input = Input::new(&exchanger, &board.shared, slice)?;
            let position = content.writer.write(&task.target, &mut input)?;
            input.finish().map(|()| position)
        };

        let is_read = channel.stats()?.finished;
        thread::scope(|scope| {
            if !is_read {
                let reader = thread::Builder::new().name("forebay-reader".to_owned());
                reader
                    .spawn_scoped(scope, || drop(surviving_panics("reader", read).map_err(report)))
                    .map_err(|error| no_thread(&error))?;
            }
            surviving_panics("writer", write).map_err(report)
        })
    }

    fn open_channel(&self, name: &str) -> Result<Channel> {
        let settings = &self.job.settings;
        let builder = Channel::builder()
            .memory_bytes(settings.capacity_bytes.unwrap_or(CAPACITY_BYTES))
            .memory_events(settings.capacity_records.unwrap_or(CAPACITY_RECORDS));
        Ok(match self.store {
            None => builder.memory()?,
            Some(store) if self.monitor.0.shared.is_persistent => builder.durable(store, name)?,
            Some(store) => builder.spill_after(None).spillable(store, name)?,
        })
    }
}

fn surviving_panics<T>(side: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |panic: Box<_>| {
        Err(JobError::Failed(format!("the {side} panicked: {}", panic_message(&*panic))))
    };
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}

fn no_thread(error: &std::io::Error) -> JobError {
    JobError::Failed(format!("cannot start a thread: {error}"))
}
