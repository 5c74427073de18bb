use std::io::{self, Write};
use std::time::Duration;

use serde_json::Value;

use crate::connector::file::Destination;
use crate::connector::file::text::{Encoder, Quoting, delimiter, write_lines, write_to_file};
use crate::connector::{Context, Input, JobError, Params, Result, Slice, Writer};

/// Prints rows, unquoted, or with `path` and `fileName` puts them in that one file.
pub(crate) struct StreamWriter {
    encoder: Encoder,
    prints: bool,
    file: Option<Destination>,
    /// Each task pauses once, after this many rows.
    pause: Option<(u64, Duration)>,
}

impl StreamWriter {
    pub fn new(params: &Params<'_>, context: &Context) -> Result<Self> {
        params.require_utf8()?;
        let separator = delimiter(&params.get("fieldDelimiter"), "\t")?;
        let has_file = params.get("path").is_set() | params.get("fileName").is_set();
        let (rows, seconds) =
            (params.get("recordNumBeforeSleep").limit()?, params.get("sleepTime").limit()?);
        Ok(Self {
            encoder: Encoder::new(Quoting::Never, &separator, "\n", "null", None, &context.formats),
            prints: params.get("print").flag()?.unwrap_or(true),
            file: has_file.then(|| Destination::single(params)).transpose()?,
            pause: rows.zip(seconds.map(Duration::from_secs)),
        })
    }
}

impl Writer for StreamWriter {
    fn plan(&self, token: &str, slices: &[Slice]) -> Result<Vec<Value>> {
        self.file
            .as_ref()
            .map_or(Ok(vec![Value::Null; slices.len()]), |file| file.plan(token, slices.len()))
    }

    fn prepare(&self, _targets: &[&Value]) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), Destination::prepare)
    }

    fn write(&self, target: &Value, input: &mut Input<'_>) -> Result<Vec<u8>> {
        if self.file.is_some() {
            return write_to_file(&self.encoder, &[], target, input);
        }
        let (mut buffer, mut pause) = (Vec::new(), self.pause);
        while let Some(batch) = input.next_batch(
            pause.map_or(usize::MAX, |(rows, _)| rows as usize),
            1 << 20,
            Duration::ZERO,
        )? {
            if self.prints {
                write_lines(&self.encoder, &batch, input, &mut buffer, |lines| {
                    let mut stdout = io::stdout().lock();
                    stdout
                        .write_all(lines)
                        .and_then(|()| stdout.flush())
                        .map_err(JobError::at("stdout"))
                })?;
            }
            pause = pause.map(|(rows, time)| (rows - batch.len() as u64, time));
            input.commit(batch, &[])?;
            if let Some((_, time)) = pause.take_if(|(rows, _)| *rows == 0) {
                input.pause(time)?;
            }
        }
        Ok(Vec::new())
    }

    fn publish(&self, written: &[(&Value, &[u8])]) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.publish(written))
    }

    fn clean_up(&self, targets: &[&Value]) -> Result<()> {
        Destination::clean_up(targets)
    }
}
