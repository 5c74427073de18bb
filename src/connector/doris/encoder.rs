//! Records as the lines of a load.

use std::io::Write;

use jiff::tz::TimeZone;

use crate::connector::digits::write_hex;
use crate::flush::BadEvent;
use crate::record::{Column, Formats, RecordError, RecordRef};

pub(super) struct Encoder {
    /// What goes before each column's value.
    openings: Vec<Vec<u8>>,
    ending: Vec<u8>,
    /// For CSV, the bytes for which a value must be enclosed.
    csv_specials: Option<Box<[bool; 256]>>,
    /// The servers' own spelling of dates, whatever the job's is.
    formats: Formats,
}

impl Encoder {
    pub fn json(columns: &[String], zone: TimeZone) -> Self {
        let opening = |(index, name): (usize, &String)| {
            let key = serde_json::Value::from(name.as_str());
            format!("{}{key}:", if index == 0 { '{' } else { ',' }).into_bytes()
        };
        Self {
            openings: columns.iter().enumerate().map(opening).collect(),
            ending: b"}\n".to_vec(),
            csv_specials: None,
            formats: Formats { zone, ..Formats::default() },
        }
    }

    pub fn csv(columns: usize, separator: &[u8], delimiter: &[u8], zone: TimeZone) -> Self {
        let mut specials = Box::new([false; 256]);
        for byte in [separator, delimiter, b"\"\\\r\n"].concat() {
            specials[usize::from(byte)] = true;
        }
        let opening = |index| if index == 0 { Vec::new() } else { separator.to_vec() };
        Self {
            openings: (0..columns).map(opening).collect(),
            ending: delimiter.to_vec(),
            csv_specials: Some(specials),
            formats: Formats { zone, ..Formats::default() },
        }
    }

    #[inline]
    pub fn encode(&self, record: &[u8], out: &mut Vec<u8>) -> Result<(), BadEvent> {
        let record = RecordRef::parse(record).map_err(BadEvent::new)?;
        if record.len() != self.openings.len() {
            let (has, wanted) = (record.len(), self.openings.len());
            return Err(BadEvent::new(format!(
                "it has {has} columns, and `column` names {wanted}"
            )));
        }
        for (index, (column, opening)) in record.iter().zip(&self.openings).enumerate() {
            out.extend_from_slice(opening);
            let written =
                column.map_err(BadEvent::new).and_then(|column| match &self.csv_specials {
                    None => self.json_value(column, out),
                    Some(specials) => self.csv_value(column, specials, out),
                });
            written.map_err(|bad| BadEvent { column: Some(index), ..bad })?;
        }
        out.extend_from_slice(&self.ending);
        Ok(())
    }

    #[inline]
    fn json_value(&self, column: Column<'_>, out: &mut Vec<u8>) -> Result<(), BadEvent> {
        match column {
            // Left out, it would take the column's default.
            Column::Null => out.extend_from_slice(b"null"),
            Column::String(text) => serde_json::to_writer(out, text).map_err(BadEvent::new)?,
            Column::Bool(_) | Column::Long(_) | Column::Double(_) => self.text(column, out)?,
            // Decimals too, or the server would read them through a double.
            _ => {
                out.push(b'"');
                self.text(column, out)?;
                out.push(b'"');
            }
        }
        Ok(())
    }

    #[inline]
    fn csv_value(
        &self,
        column: Column<'_>,
        specials: &[bool; 256],
        out: &mut Vec<u8>,
    ) -> Result<(), BadEvent> {
        if column.is_null() {
            out.extend_from_slice(b"\\N");
            return Ok(());
        }
        let start = out.len();
        self.text(column, out)?;
        let (text, end) = (&out[start..], out.len());
        // The server drops an empty line, and a byte order mark at the start of the body.
        if text.iter().fold(false, |found, byte| found | specials[usize::from(*byte)])
            || (text.is_empty() && self.openings.len() == 1)
            || text.starts_with("\u{feff}".as_bytes())
        {
            out.push(b'"');
            for at in start..end {
                let byte = out[at];
                out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
                out.push(byte);
            }
            out.push(b'"');
            out.drain(start..end);
        }
        Ok(())
    }

    #[inline]
    fn text(&self, column: Column<'_>, out: &mut Vec<u8>) -> Result<(), BadEvent> {
        match column {
            Column::Bool(value) => out.push(b'0' + u8::from(value)),
            Column::Double(value) if !value.is_finite() => {
                return Err(BadEvent::new(format!("Stream Load cannot carry {value}")));
            }
            Column::Double(value) => write!(out, "{value:?}").map_err(BadEvent::new)?,
            Column::Decimal(decimal) if !is_plain(decimal.as_str()) => {
                out.extend_from_slice(decimal.to_plain().as_bytes());
            }
            Column::Bytes(bytes) => write_hex(bytes, out),
            Column::Instant(_) => self.wall_clock(column, out).map_err(BadEvent::new)?,
            _ => column.write_text(&self.formats, out).map_err(BadEvent::new)?,
        }
        Ok(())
    }

    fn wall_clock(&self, instant: Column<'_>, out: &mut Vec<u8>) -> Result<(), RecordError> {
        Column::from(instant.as_timestamp(&self.formats)?).write_text(&self.formats, out)
    }
}

/// Whether a decimal has no exponent or plus sign, and digits on both sides of any point.
#[inline]
fn is_plain(decimal: &str) -> bool {
    let digits = decimal.strip_prefix('-').unwrap_or(decimal).as_bytes();
    [digits.first(), digits.last()].into_iter().flatten().all(u8::is_ascii_digit)
        && !digits.iter().any(|byte| matches!(byte, b'e' | b'E'))
}
