use std::time::Duration;

use serde_json::Value;

use super::{Encoder, Quoting, delimiter, require_plain_utf8};
use crate::connector::file::{Destination, StagedFile};
use crate::connector::{Context, Input, Params, Result, Slice, Writer};
use crate::exchange::RecordBatch;
use crate::record::{Record, RecordRef};

/// Each commit in persistent mode costs a sync of the file, so its batches are large.
const SYNCED_BATCH_BYTES: u64 = 4 << 20;
const SYNCED_BATCH_LINGER: Duration = Duration::from_millis(100);
/// Small enough to stay in the processor's cache.
const WRITE_BYTES: usize = 128 << 10;

/// `txtfilewriter`: one delimited file for each task.
pub(crate) struct TextWriter {
    destination: Destination,
    encoder: Encoder,
    header: Vec<u8>,
}

impl TextWriter {
    pub fn new(params: &Params<'_>, context: &Context) -> Result<Self> {
        require_plain_utf8(params)?;
        let quoting = params
            .get("fileFormat")
            .choice(&[("text", Quoting::Refuse), ("csv", Quoting::Csv)])?
            .unwrap_or(Quoting::Refuse);
        let (between, null) = (params.get("fieldDelimiter"), params.get("nullFormat"));
        let (separator, line_ending) =
            (delimiter(&between, ",")?, delimiter(&params.get("lineDelimiter"), "\n")?);
        if separator.contains(['\r', '\n'])
            || (quoting == Quoting::Csv && (separator.chars().count() != 1 || separator == "\""))
        {
            return Err(between.error(
                "must not be a line ending, and for csv must be one character other than the quote",
            ));
        }
        let null_text = null.text()?.unwrap_or("null");
        if null_text.contains(&separator) || null_text.contains(['\r', '\n', '"']) {
            return Err(null.error("must not hold the delimiter, a quote or a line break"));
        }
        let (pattern, old_name) =
            (params.get("dateFormat").date_pattern()?, params.get("format").date_pattern()?);
        let encoder = Encoder::new(
            quoting,
            &separator,
            &line_ending,
            null_text,
            pattern.or(old_name),
            &context.formats,
        );

        let (place, mut names, mut header) = (params.get("header"), Record::new(), Vec::new());
        for name in place.texts()? {
            names.push(name).map_err(|error| place.error(error))?;
        }
        if !names.is_empty() {
            encoder.encode(names.as_ref(), &mut header).map_err(|(_, cause)| place.error(cause))?;
        }
        Ok(Self { destination: Destination::per_task(params)?, encoder, header })
    }
}

impl Writer for TextWriter {
    fn plan(&self, token: &str, slices: &[Slice]) -> Result<Vec<Value>> {
        self.destination.plan(token, slices.len())
    }

    fn prepare(&self, _targets: &[&Value]) -> Result<()> {
        self.destination.prepare()
    }

    fn write(&self, target: &Value, input: &mut Input<'_>) -> Result<Vec<u8>> {
        write_to_file(&self.encoder, &self.header, target, input)
    }

    fn publish(&self, written: &[(&Value, &[u8])]) -> Result<()> {
        self.destination.publish(written)
    }

    fn clean_up(&self, targets: &[&Value]) -> Result<()> {
        Destination::clean_up(targets)
    }
}

/// Writes all of `input` to a task's hidden file, and returns its length as a position.
pub(crate) fn write_to_file(
    encoder: &Encoder,
    header: &[u8],
    target: &Value,
    input: &mut Input<'_>,
) -> Result<Vec<u8>> {
    let mut file = StagedFile::open(target, input)?;
    if file.is_empty() {
        file.append(header)?;
    }
    let (bytes, linger) = if input.is_persistent() {
        (SYNCED_BATCH_BYTES, SYNCED_BATCH_LINGER)
    } else {
        (1 << 20, Duration::ZERO)
    };
    let mut buffer = Vec::new();
    while let Some(batch) = input.next_batch(usize::MAX, bytes, linger)? {
        write_lines(encoder, &batch, input, &mut buffer, |lines| file.append(lines))?;
        let position = if input.is_persistent() { file.sync()? } else { Vec::new() };
        input.commit(batch, &position)?;
    }
    file.sync()
}

/// Gives `write` the lines of `batch`, some at a time, and rejects the rows that have none.
pub(crate) fn write_lines(
    encoder: &Encoder,
    batch: &RecordBatch,
    input: &mut Input<'_>,
    buffer: &mut Vec<u8>,
    mut write: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    buffer.clear();
    for event in batch.iter() {
        if input.is_rejected(event.id()) {
            continue;
        }
        if let Err((column, cause)) = encoder.encode(RecordRef::parse(event.body())?, buffer) {
            input.reject(batch, event.id(), Some(column), cause)?;
        }
        if buffer.len() >= WRITE_BYTES {
            write(buffer)?;
            buffer.clear();
        }
    }
    write(buffer)
}
