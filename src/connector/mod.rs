//! Readers and writers: the two ends of a job.
//!
//! A job is split into tasks. For each, a [`Reader`] sends rows to an [`Output`] on one thread, and
//! a [`Writer`] takes them from an [`Input`] on another. Implement either and add it to a
//! [`Registry`] to use it in job files; `examples/custom_connector.rs` does both.
//!
//! # Resuming
//! In persistent mode the process can die at any moment. What [`Reader::split`] and
//! [`Writer::plan`] returned is stored, so it must hold no secret. After a restart each side gets
//! it back, with the last position that it committed, and must go on from exactly there.

mod control;
#[cfg(feature = "doris")]
mod doris;
mod error;
mod file;
mod input;
mod output;
mod params;
mod registry;
mod reject;
#[cfg(feature = "sql")]
mod sql;

pub(crate) use control::{Rates, Shared, Stop, Throttle};
pub use error::{JobError, Result};
pub use input::Input;
pub use output::Output;
pub use params::Params;
pub(crate) use params::Visits;
pub use registry::{Context, Registry};
pub use reject::Reject;
pub(crate) use reject::{ErrorLimit, Rejects};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// One task's share of the source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// What people call it, such as a file's path.
    pub name: String,
    /// Whatever the reader needs to find it again.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub detail: Value,
    /// Its size in the unit of [`Output::report_progress`], or 0 if that is unknown.
    pub size: u64,
    /// The names of its columns, if the source has them.
    #[serde(skip)]
    pub columns: Vec<String>,
    /// The types of its columns, if the source has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub types: Vec<DataType>,
}

/// What a column of a source holds, for writers that must declare their columns. Any value may
/// also be NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DataType {
    /// Text.
    Text,
    /// True or false.
    Bool,
    /// Integers that fit 64 bits.
    Long,
    /// Binary floating point.
    Double,
    /// Exact numbers, with their precision and scale if those are fixed.
    Decimal(Option<(u32, u32)>),
    /// Binary data.
    Bytes,
    /// Calendar days.
    Date,
    /// Times of day.
    Time,
    /// Dates and times with no zone.
    Timestamp,
    /// Points in time.
    Instant,
}

/// The source of a job.
pub trait Reader: Send + Sync {
    /// Named facts that show the source to be unchanged, such as each file's size and time. A run
    /// resumes only if they are the same. Only digests of the values are stored.
    ///
    /// # Errors
    /// If the source cannot be reached.
    fn fingerprint(&self) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    /// Divides the source into one or more slices, of which `parallel` will be read at a time.
    ///
    /// # Errors
    /// If the source cannot be reached. Nothing has been written yet.
    fn split(&self, parallel: usize) -> Result<Vec<Slice>>;

    /// Sends the rows of `slice` that follow [`Output::position`].
    ///
    /// # Errors
    /// Pass on those of `output`. Any error stops the job; rows already sent are kept in
    /// persistent mode.
    fn read(&self, slice: &Slice, output: &mut Output<'_>) -> Result<()>;
}

/// The target of a job. Its methods are called in the order given here.
pub trait Writer: Send + Sync {
    /// Checks the target, changing nothing, and says where each slice is to go. `token` is random,
    /// and different for each run and each entry of the job's `content`.
    ///
    /// # Errors
    /// If the target cannot take the job.
    fn plan(&self, _token: &str, slices: &[Slice]) -> Result<Vec<Value>> {
        Ok(vec![Value::Null; slices.len()])
    }

    /// Readies the target, before any row is read. It is repeated only if it was cut short.
    ///
    /// # Errors
    /// Any error stops the job.
    fn prepare(&self, _targets: &[&Value]) -> Result<()> {
        Ok(())
    }

    /// Writes batches until `input` ends, and returns its last position. On a restart it must first
    /// undo whatever it wrote after [`Input::position`], or skip it.
    ///
    /// # Errors
    /// Pass on those of `input`. Any error stops the job; uncommitted rows are delivered again
    /// when it resumes.
    fn write(&self, target: &Value, input: &mut Input<'_>) -> Result<Vec<u8>>;

    /// Makes the result visible, once every task is done. It gets each target with the position that
    /// `write` returned, and must be safe to repeat.
    ///
    /// # Errors
    /// The run stays unfinished, and resuming it tries this again.
    fn publish(&self, _written: &[(&Value, &[u8])]) -> Result<()> {
        Ok(())
    }

    /// Removes what only a resumed run would need. It is called when a run has finished, when one
    /// that cannot resume has failed, and for one that `--restart` discards.
    ///
    /// # Errors
    /// They are logged, and do not fail the job.
    fn clean_up(&self, _targets: &[&Value]) -> Result<()> {
        Ok(())
    }
}
