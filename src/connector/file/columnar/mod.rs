//! Parquet and ORC, through Arrow arrays.

mod buffer;
mod orc;
mod parquet;
mod reader;
mod value;
mod writer;

use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_schema::{DataType as ArrowType, SchemaRef};

use self::orc::Orc;
use self::parquet::Parquet;
use self::reader::ColumnarReader;
use super::destination::Destination;
use super::field_type::FieldType;
use super::schema::Field;
use super::writer::FileWriter;
use crate::connector::{Context, DataType, JobError, Params, Registry, Result};
use crate::sync::panic_message;

/// Whatever a format's library reports.
type Coded<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A time as nanoseconds since 1970, which in 64 bits would not reach the year 9999.
const WIDE_NANOS: ArrowType = ArrowType::Decimal128(38, 9);
const BATCH_ROWS: usize = 4096;

/// A file format.
trait Container: Send + Sync + 'static {
    const NAME: &str;
    const EXTENSION: &str;

    fn describe(file: File) -> Coded<Contents>;

    /// The columns at these ascending indexes.
    fn read(file: File, columns: &[usize]) -> Coded<impl Iterator<Item = Coded<RecordBatch>>>;

    /// The array that a column of this type is written from, or why there is none.
    fn arrow_type(&self, kind: FieldType) -> Result<ArrowType, &'static str>;

    /// Why the format cannot hold this time, given as nanoseconds since 1970.
    fn refuses_time(_nanos: i128) -> Option<&'static str> {
        None
    }

    fn encoder(
        &self,
        out: impl Write + Send,
        fields: &[Field],
        schema: SchemaRef,
    ) -> Coded<impl Encoder>;

    /// Writes the rows of several of its own files as one.
    fn join(
        &self,
        out: impl Write + Send,
        fields: &[Field],
        schema: SchemaRef,
        parts: Parts<'_>,
    ) -> Coded<()>;
}

type Parts<'a> = &'a mut dyn Iterator<Item = Result<File>>;

trait Encoder {
    fn write(&mut self, batch: &RecordBatch) -> Coded<()>;
    fn finish(self) -> Coded<()>;
}

/// What a file says of itself.
struct Contents {
    schema: SchemaRef,
    /// `None` for a column that no record can hold.
    types: Vec<Option<DataType>>,
    rows: u64,
}

pub(super) fn register(registry: &mut Registry) {
    registry.add_reader("parquetreader", ColumnarReader::<Parquet>::new);
    registry.add_reader("orcreader", ColumnarReader::<Orc>::new);
    registry.add_writer("parquetwriter", |params, context| {
        writer::new(Parquet::new(params)?, params, context)
    });
    registry
        .add_writer("orcwriter", |params, context| writer::new(Orc::new(params)?, params, context));
}

pub(super) fn hive_writer(
    params: &Params<'_>,
    is_orc: bool,
    mut fields: Vec<Field>,
    context: &Context,
) -> Result<FileWriter> {
    fn new<C: Container>(
        container: C,
        params: &Params<'_>,
        fields: Vec<Field>,
        context: &Context,
    ) -> Result<FileWriter> {
        let destination = Destination::per_task(params, C::EXTENSION)?;
        writer::with_columns(container, destination, params, (false, fields), context)
    }
    // DataX's size, so that its tables go on fitting.
    for field in fields.iter_mut().filter(|field| field.kind == FieldType::Decimal(None)) {
        field.kind = FieldType::Decimal(Some((10, 2)));
    }
    match is_orc {
        true => new(Orc::new(params)?, params, fields, context),
        false => new(Parquet::new(params)?.for_hive(), params, fields, context),
    }
}

thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });

/// For a panic hook: whether this thread is inside the Parquet or ORC library. Those can panic on
/// a damaged file, which the job reports as an error, so the hook need not print it.
pub fn is_decoder_panic() -> bool {
    IS_GUARDED.get()
}

/// Calls a library, which may also panic on a damaged file. That is the file's fault, so it
/// becomes an error.
fn guarded<C: Container, T>(verb: &str, path: &Path, call: impl FnOnce() -> Coded<T>) -> Result<T> {
    IS_GUARDED.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|panic| Err(panic_message(&*panic).into()));
    IS_GUARDED.set(false);
    outcome.map_err(|cause| {
        JobError::Failed(format!("{}: cannot {verb} it as {}: {cause}", path.display(), C::NAME))
    })
}
