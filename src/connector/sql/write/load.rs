//! Writing one task's batches, each in a transaction.

use std::ops::Range;
use std::time::Duration;

use super::fit::Misfit;
use super::progress::Progress;
use super::{Delivery, SqlWriter};
use crate::connector::sql::Dialect;
use crate::connector::sql::connection::{Connection, Insert, OnConflict, Sql, SqlError};
use crate::connector::sql::field::Kind;
use crate::connector::{Input, JobError};
use crate::exchange::RecordBatch;
use crate::record::RecordRef;

/// Each commit costs the target a sync, so a batch is worth waiting for.
const LINGER: Duration = Duration::from_millis(100);
/// How much is encoded before the server is offered it, so that both work at once.
const PRELOAD_BYTES: usize = 32 << 10;

pub(super) struct Load<'a> {
    pub writer: &'a SqlWriter,
    pub connection: &'a mut dyn Connection,
    pub insert: Insert,
    /// With the task's number.
    pub progress: Option<(Progress, usize)>,
}

/// A batch in the form that the connection loads.
#[derive(Default)]
struct Encoded {
    bytes: Vec<u8>,
    /// Each row's id and place in `bytes`.
    rows: Vec<(u64, Range<usize>)>,
    /// How many of `rows` the connection has been given already.
    preloaded: usize,
    scratch: Vec<u8>,
}

impl Encoded {
    fn bytes_of(&self, rows: &[(u64, Range<usize>)]) -> &[u8] {
        rows.first()
            .zip(rows.last())
            .map_or(&[], |(first, last)| &self.bytes[first.1.start..last.1.end])
    }
}

impl Load<'_> {
    pub fn run(mut self, input: &mut Input<'_>) -> Sql<()> {
        self.connection.start_loading(&self.insert)?;
        let can_roll_back = self.connection.is_transactional(&self.insert.table)?;
        let mut written = self
            .progress
            .as_ref()
            .map_or(Ok(0), |(progress, task)| progress.last_row(*task, self.connection))?;
        let mut encoded = Encoded::default();
        while let Some(batch) =
            input.next_batch(self.writer.batch_rows, self.writer.batch_bytes, LINGER)?
        {
            if self.progress.is_some() && batch.first_id() > written + 1 {
                return Err(SqlError::Job(JobError::NeedsDecision(format!(
                    "{} has lost rows that it had committed: it has {written} of {} from {}. Empty it and start again with --restart",
                    self.insert.table,
                    batch.first_id() - 1,
                    input.slice().name
                ))));
            }
            if batch.last_id() > written {
                if can_roll_back {
                    self.write(&batch, written, input, &mut encoded)?;
                } else {
                    self.encode(&batch, written, input, &mut encoded, false)?;
                    self.write_singly(&batch, input, &encoded)?;
                }
                written = batch.last_id();
            }
            input.submit(batch, &[])?;
        }
        Ok(())
    }

    /// Encodes the rows after `written`, and rejects those that their columns cannot hold.
    fn encode(
        &mut self,
        batch: &RecordBatch,
        written: u64,
        input: &mut Input<'_>,
        encoded: &mut Encoded,
        mut preloads: bool,
    ) -> Sql<()> {
        let Encoded { bytes, rows, preloaded, scratch } = encoded;
        let (fields, most_bytes) = (&self.insert.fields, self.connection.most_bytes());
        bytes.clear();
        rows.clear();
        *preloaded = 0;
        for event in batch.iter() {
            let (id, record, start) = (event.id(), RecordRef::parse(event.body())?, bytes.len());
            if id <= written || input.is_rejected(id) {
                continue;
            }
            if record.len() != fields.len() {
                return Err(SqlError::Other(super::width_mismatch(
                    input.slice(),
                    record.len(),
                    fields.len(),
                )));
            }
            let mut fault = None;
            for (index, (cell, field)) in record.cells().zip(fields).enumerate() {
                let encoded = match (cell.text(), field.kind) {
                    (Some(text), Kind::Text(most))
                        if most.is_none_or(|most| text.len() <= most) =>
                    {
                        self.connection.encode_text(text, index, bytes)
                    }
                    _ => match self.writer.fitter.fit(cell.column()?, field.kind, scratch) {
                        Ok(value) => self.connection.encode(value, index, bytes),
                        Err(Misfit(cause)) => Err(cause),
                    },
                };
                if let Err(cause) = encoded {
                    fault = Some((
                        Some(index),
                        format!("{}.{}: {cause}", self.insert.table, field.name),
                    ));
                    break;
                }
            }
            self.connection.end_row(bytes);
            let too_large = || {
                (
                    None,
                    format!(
                        "as SQL it is over the {most_bytes} bytes that the server's max_allowed_packet leaves"
                    ),
                )
            };
            match fault.or_else(|| (bytes.len() - start > most_bytes).then(too_large)) {
                None => {
                    // Never this row, so that `load` has one to end with.
                    let waiting = rows.get(*preloaded).map_or(start, |(_, first)| first.start);
                    if preloads && start - waiting >= PRELOAD_BYTES {
                        preloads = self.connection.preload(&bytes[waiting..start])?;
                        *preloaded = if preloads { rows.len() } else { 0 };
                    }
                    rows.push((id, start..bytes.len()));
                }
                Some((column, cause)) => {
                    bytes.truncate(start);
                    input.reject(batch, id, column, cause)?;
                }
            }
        }
        Ok(())
    }

    /// Tries the batch whole. If a row is refused, tries again and leaves out the bad ones.
    fn write(
        &mut self,
        batch: &RecordBatch,
        written: u64,
        input: &mut Input<'_>,
        encoded: &mut Encoded,
    ) -> Sql<()> {
        self.begin(written, batch)?;
        self.encode(batch, written, input, encoded, true)?;
        match self.complete(batch, input, encoded, false) {
            Err(SqlError::Data(_)) => {
                self.connection.execute("ROLLBACK")?;
                self.begin(written, batch)?;
                self.complete(batch, input, encoded, true)
            }
            done => done,
        }
    }

    fn begin(&mut self, written: u64, batch: &RecordBatch) -> Sql<()> {
        self.connection.execute(self.writer.fitter.dialect.begin())?;
        self.progress.as_ref().map_or(Ok(()), |(progress, task)| {
            progress.advance(*task, written, batch.last_id(), self.connection)
        })
    }

    /// Loads what the transaction still lacks, and commits it.
    fn complete(
        &mut self,
        batch: &RecordBatch,
        input: &mut Input<'_>,
        encoded: &Encoded,
        isolates: bool,
    ) -> Sql<()> {
        if isolates && self.writer.fitter.dialect == Dialect::Postgres {
            self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")?;
        }
        let mut rest = &encoded.rows[if isolates { 0 } else { encoded.preloaded }..];
        while let Some((_, first)) = rest.first() {
            let fitting = rest
                .partition_point(|(_, row)| row.end - first.start <= self.connection.most_bytes());
            let (rows, later) = rest.split_at(fitting.max(1));
            if isolates {
                self.isolate(rows, batch, input, encoded)?;
            } else {
                self.connection.load(encoded.bytes_of(rows))?;
            }
            rest = later;
        }
        // Once the target has committed, these rows are never looked at again.
        input.save_rejects()?;
        self.connection.execute("COMMIT").map(drop).map_err(|error| self.in_doubt(error))
    }

    /// Loads `rows`, halving whatever is refused until the bad rows stand alone.
    fn isolate(
        &mut self,
        rows: &[(u64, Range<usize>)],
        batch: &RecordBatch,
        input: &mut Input<'_>,
        encoded: &Encoded,
    ) -> Sql<()> {
        self.connection.execute("SAVEPOINT forebay")?;
        let cause = match self.connection.load(encoded.bytes_of(rows)) {
            Ok(()) => return self.connection.execute("RELEASE SAVEPOINT forebay").map(drop),
            Err(SqlError::Data(cause)) => cause,
            Err(error) => return Err(error),
        };
        self.connection.execute("ROLLBACK TO SAVEPOINT forebay; RELEASE SAVEPOINT forebay")?;
        if let [(id, _)] = rows {
            return Ok(input.reject(
                batch,
                *id,
                None,
                format!("{}: {cause}", self.insert.table),
            )?);
        }
        let (front, back) = rows.split_at(rows.len() / 2);
        self.isolate(front, batch, input, encoded)?;
        self.isolate(back, batch, input, encoded)
    }

    /// For a table that would keep the rows before a bad one.
    fn write_singly(
        &mut self,
        batch: &RecordBatch,
        input: &mut Input<'_>,
        encoded: &Encoded,
    ) -> Sql<()> {
        for (id, row) in &encoded.rows {
            match self.connection.load(&encoded.bytes[row.clone()]) {
                Err(SqlError::Data(cause)) => {
                    input.reject(batch, *id, None, format!("{}: {cause}", self.insert.table))?
                }
                loaded => loaded?,
            }
        }
        Ok(())
    }

    /// Trying again after a lost `COMMIT` needs a progress row to tell, or leave to repeat rows.
    fn in_doubt(&self, error: SqlError) -> SqlError {
        let can_retry = self.progress.is_some() || self.writer.delivery == Delivery::AtLeastOnce;
        match error {
            SqlError::Lost(cause) if !can_retry => SqlError::Job(JobError::NeedsDecision(format!(
                "the connection was lost during a COMMIT ({cause}), so {} may or may not have the last batch. {} and run \
                 again with --store, which can tell",
                self.insert.table,
                if self.insert.on_conflict == OnConflict::Fail {
                    "Empty it"
                } else {
                    "Leave it as it is"
                }
            ))),
            other => other,
        }
    }
}
