use std::time::Duration;

use serde_json::Value;

use crate::connector::file::compression::Compression;
use crate::connector::file::destination::Destination;
use crate::connector::file::lines::{Lines, Outlet};
use crate::connector::file::text::{Delimited, Encoder, Quoting, delimiter};
use crate::connector::file::writer::FileWriter;
use crate::connector::{Context, Input, Params, Result, Slice, Writer};

/// Prints rows, unquoted, or with `path` and `fileName` puts them in that one file.
pub(crate) struct StreamWriter {
    /// `None` prints nothing.
    printer: Option<Encoder>,
    file: Option<FileWriter>,
    /// Each task pauses once, after this many rows.
    pause: Option<(u64, Duration)>,
}

impl StreamWriter {
    pub fn new(params: &Params<'_>, context: &Context) -> Result<Self> {
        params.require_utf8()?;
        let separator = delimiter(&params.get("fieldDelimiter"), "\t")?;
        let encoder = || Encoder::new(Quoting::Never, &separator, "\n", "null", &context.formats);
        let has_file = params.get("path").is_set() | params.get("fileName").is_set();
        let to_file = |file| {
            Lines::plain(Delimited { encoder: encoder(), header: Some(Vec::new()) })
                .writing_to(Some(file))
        };
        let (rows, seconds) =
            (params.get("recordNumBeforeSleep").limit()?, params.get("sleepTime").limit()?);
        Ok(Self {
            printer: params.get("print").flag()?.unwrap_or(true).then(encoder),
            file: has_file.then(|| Destination::replacing(params)).transpose()?.map(to_file),
            pause: rows.zip(seconds.map(Duration::from_secs)),
        })
    }
}

impl Writer for StreamWriter {
    fn plan(&self, token: &str, slices: &[Slice]) -> Result<Vec<Value>> {
        self.file
            .as_ref()
            .map_or(Ok(vec![Value::Null; slices.len()]), |file| file.plan(token, slices))
    }

    fn prepare(&self, targets: &[&Value]) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), |file| file.prepare(targets))
    }

    fn write(&self, target: &Value, input: &mut Input<'_>) -> Result<Vec<u8>> {
        if let Some(file) = &self.file {
            return file.write(target, input);
        }
        let (mut stdout, mut pause) = (Outlet::to_stdout(Compression::None), self.pause);
        while let Some(batch) = input.next_batch(
            pause.map_or(usize::MAX, |(rows, _)| rows as usize),
            1 << 20,
            Duration::ZERO,
        )? {
            if let Some(printer) = &self.printer {
                stdout.add(&batch, input, &mut |record, out| printer.encode(record, out))?;
                stdout.sync()?;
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
        self.file.as_ref().map_or(Ok(()), |file| file.clean_up(targets))
    }
}
