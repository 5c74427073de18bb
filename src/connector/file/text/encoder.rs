//! Records as lines of delimited text.

use std::io::Write;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;

use crate::connector::file::Flaw;
use crate::record::{Column, DatePattern, Formats, RecordRef};

/// What happens to a value that could be mistaken for something else.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    /// It is quoted.
    Csv,
    /// The row is refused.
    Refuse,
    /// It is escaped with this character, or without one the row is refused.
    Hive(Option<u8>),
    /// Nothing: the text is for people to look at.
    Never,
}

#[derive(Debug)]
pub(crate) struct Encoder {
    quoting: Quoting,
    delimiter: Vec<u8>,
    line_ending: Vec<u8>,
    null_text: Vec<u8>,
    date_pattern: Option<DatePattern>,
    has_base64: bool,
    formats: Formats,
    /// The bytes without which a value is certainly plain.
    is_special: [bool; 256],
}

impl Encoder {
    pub fn new(
        quoting: Quoting,
        delimiter: &str,
        line_ending: &str,
        null_text: &str,
        formats: &Formats,
    ) -> Self {
        let mut is_special = [false; 256];
        let quote = match quoting {
            Quoting::Csv => Some(b'"'),
            Quoting::Hive(escape) => escape,
            Quoting::Refuse | Quoting::Never => None,
        };
        for byte in delimiter.bytes().chain(line_ending.bytes()).chain([b'\r', b'\n']).chain(quote)
        {
            is_special[usize::from(byte)] = true;
        }
        let [delimiter, line_ending, null_text] =
            [delimiter, line_ending, null_text].map(Vec::from);
        Self {
            quoting,
            delimiter,
            line_ending,
            null_text,
            date_pattern: None,
            has_base64: false,
            formats: formats.clone(),
            is_special,
        }
    }

    pub fn with_date_pattern(self, date_pattern: Option<DatePattern>) -> Self {
        Self { date_pattern, ..self }
    }

    /// Whether bytes are written as base64, and not as the text that they may hold.
    pub fn with_base64(self, has_base64: bool) -> Self {
        Self { has_base64, ..self }
    }

    /// Appends one line, or on failure a part of it.
    #[inline]
    pub fn encode(&self, record: RecordRef<'_>, out: &mut Vec<u8>) -> Result<(), Flaw> {
        for (index, column) in record.iter().enumerate() {
            match self.delimiter.as_slice() {
                _ if index == 0 => {}
                [byte] => out.push(*byte),
                bytes => out.extend_from_slice(bytes),
            }
            column
                .map_err(|error| error.to_string())
                .and_then(|column| self.field(column, index == 0, out))
                .map_err(|cause| (Some(index), cause))?;
        }
        out.extend_from_slice(&self.line_ending);
        Ok(())
    }

    #[inline]
    fn field(&self, column: Column<'_>, is_first: bool, out: &mut Vec<u8>) -> Result<(), String> {
        if column.is_null() {
            out.extend_from_slice(&self.null_text);
            return Ok(());
        }
        let start = out.len();
        match (column, &self.date_pattern) {
            (Column::Bytes(bytes), _) if self.has_base64 => {
                write!(out, "{}", Base64Display::new(bytes, &BASE64_STANDARD))
                    .map_err(|error| error.to_string())?;
                Ok(())
            }
            (_, Some(pattern)) => self.formats.write_as(column, pattern, out),
            (_, None) => column.write_text(&self.formats, out),
        }
        .map_err(|error| error.to_string())?;

        let text = &out[start..];
        let has_special =
            text.iter().fold(false, |found, byte| found | self.is_special[usize::from(*byte)]);
        let looks_null = text == self.null_text;
        match self.quoting {
            // A line of blanks is not a row, and a leading byte order mark is not text.
            Quoting::Csv
                if has_special
                    || looks_null
                    || text.starts_with("\u{feff}".as_bytes())
                    || (is_first && text.trim_ascii().is_empty()) =>
            {
                quote_from(start, out);
            }
            Quoting::Refuse if looks_null => {
                return Err(format!(
                    "the text {column} would read as NULL; choose another `nullFormat`, or `fileFormat` csv"
                ));
            }
            Quoting::Refuse if has_special && self.would_split(text) => {
                return Err("the value holds the delimiter or a line break, which `fileFormat` text cannot escape; use csv".to_owned());
            }
            Quoting::Hive(escape) => {
                match escape.filter(|_| has_special) {
                    Some(escape) => self.escape_from(start, escape, out),
                    None if has_special => {
                        return Err("the value holds the delimiter or a line break; set `escapeChar` to the table's ESCAPED BY, or use orc or parquet".to_owned());
                    }
                    None => {}
                }
                if out[start..] == self.null_text {
                    return Err(format!(
                        "the text {column} would read as NULL; choose another `nullFormat`, or set `escapeChar`"
                    ));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn escape_from(&self, start: usize, escape: u8, out: &mut Vec<u8>) {
        let end = out.len();
        for at in start..end {
            match out[at] {
                b'\n' => out.extend([escape, b'n']),
                b'\r' => out.extend([escape, b'r']),
                byte if self.is_special[usize::from(byte)] => out.extend([escape, byte]),
                byte => out.push(byte),
            }
        }
        out.drain(start..end);
    }

    fn would_split(&self, text: &[u8]) -> bool {
        // With a delimiter such as `||`, so would a value that ends in `|`.
        let ends_early =
            |mark: &[u8]| memchr::memmem::find(&[text, mark].concat(), mark) != Some(text.len());
        memchr::memchr2(b'\r', b'\n', text).is_some()
            || ends_early(&self.delimiter)
            || ends_early(&self.line_ending)
    }
}

/// Puts quotes around the end of `out`, and doubles those inside it.
fn quote_from(start: usize, out: &mut Vec<u8>) {
    let end = out.len();
    out.push(b'"');
    for at in start..end {
        let byte = out[at];
        out.push(byte);
        out.extend((byte == b'"').then_some(byte));
    }
    out.push(b'"');
    out.drain(start..end);
}
