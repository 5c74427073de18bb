//! Records as lines of delimited text.

use crate::record::{Column, DatePattern, Formats, RecordRef};

/// What happens to a value that could be mistaken for something else.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    /// It is quoted.
    Csv,
    /// The row is refused.
    Refuse,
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
        date_pattern: Option<DatePattern>,
        formats: &Formats,
    ) -> Self {
        let mut is_special = [false; 256];
        let quote = (quoting == Quoting::Csv).then_some(b'"');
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
            date_pattern,
            formats: formats.clone(),
            is_special,
        }
    }

    /// Appends one line. On failure it appends nothing, and gives the column and the cause.
    #[inline]
    pub fn encode(&self, record: RecordRef<'_>, out: &mut Vec<u8>) -> Result<(), (usize, String)> {
        let line_start = out.len();
        for (index, column) in record.iter().enumerate() {
            match self.delimiter.as_slice() {
                _ if index == 0 => {}
                [byte] => out.push(*byte),
                bytes => out.extend_from_slice(bytes),
            }
            if let Err(cause) = column
                .map_err(|error| error.to_string())
                .and_then(|column| self.field(column, record.len() == 1, out))
            {
                out.truncate(line_start);
                return Err((index, cause));
            }
        }
        out.extend_from_slice(&self.line_ending);
        Ok(())
    }

    #[inline]
    fn field(
        &self,
        column: Column<'_>,
        is_whole_line: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), String> {
        if column.is_null() {
            out.extend_from_slice(&self.null_text);
            return Ok(());
        }
        let start = out.len();
        match &self.date_pattern {
            Some(pattern) => self.formats.write_as(column, pattern, out),
            None => column.write_text(&self.formats, out),
        }
        .map_err(|error| error.to_string())?;

        let text = &out[start..];
        let has_special =
            text.iter().fold(false, |found, byte| found | self.is_special[usize::from(*byte)]);
        let looks_null = text == self.null_text;
        match self.quoting {
            // A blank line is not a row, and a leading byte order mark is not text.
            Quoting::Csv
                if has_special
                    || looks_null
                    || text.starts_with("\u{feff}".as_bytes())
                    || (is_whole_line && text.trim_ascii().is_empty()) =>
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
            _ => {}
        }
        Ok(())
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
