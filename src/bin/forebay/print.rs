//! Events on stdout.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::time::SystemTime;

use forebay::{Column, Headers, RecordRef};

use crate::failure::{Failure, Outcome};

pub struct Printer(BufWriter<StdoutLock<'static>>);

impl Printer {
    pub fn new() -> Self {
        Self(BufWriter::with_capacity(128 << 10, io::stdout().lock()))
    }

    #[inline]
    pub fn line(&mut self, line: &[u8]) -> Outcome {
        self.0.write_all(line).and_then(|()| self.0.write_all(b"\n")).map_err(Failure::at("stdout"))
    }

    /// One JSON object. The body is under `record`, `body` or `body_hex`, whichever it can be, and
    /// `more` is added as it is.
    pub fn json(
        &mut self,
        id: u64,
        at: SystemTime,
        headers: &Headers,
        body: &[u8],
        more: &str,
    ) -> Outcome {
        let at = forebay::jiff::Timestamp::try_from(at).map_or(Column::Null, Column::from);
        let headers =
            serde_json::to_string(headers).map_err(|error| Failure::new(error.to_string()))?;
        let body = match (str::from_utf8(body), record(body)) {
            (Ok(text), _) => format!(r#""body":{}"#, Column::String(text)),
            (_, Some(record)) => format!(r#""record":{record}"#),
            _ => format!(r#""body_hex":{}"#, Column::Bytes(body)),
        };
        self.line(
            format!(r#"{{"id":{id},"enqueued_at":{at},"headers":{headers},{body}{more}}}"#)
                .as_bytes(),
        )
    }

    pub fn flush(&mut self) -> Outcome {
        self.0.flush().map_err(Failure::at("stdout"))
    }
}

/// The body as a record, if all of it is one.
#[inline]
pub fn record(body: &[u8]) -> Option<RecordRef<'_>> {
    RecordRef::parse(body).ok().filter(|record| record.iter().all(|column| column.is_ok()))
}

/// Prints a report, as `json` if that is given. It fails if there are `problems`.
pub fn report(
    json: Option<&impl serde::Serialize>,
    headline: &str,
    problems: &[String],
) -> Outcome {
    let mut printer = Printer::new();
    match json {
        Some(json) => printer
            .line(&serde_json::to_vec(json).map_err(|error| Failure::new(error.to_string()))?)?,
        None => problems
            .iter()
            .map(String::as_str)
            .chain([headline])
            .try_for_each(|line| printer.line(line.as_bytes()))?,
    }
    printer.flush()?;
    match problems.len() {
        0 => Ok(()),
        count => {
            Err(Failure::new(format!("{} found", crate::units::counted(count as u64, "problem"))))
        }
    }
}
