//! Cutting delimited text into rows and fields.
//!
//! The usual CSV crates cannot tell `""` from an empty field, and take an unclosed quote as the
//! rest of the file. Both would lose data here.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use memchr::{memchr, memchr_iter, memchr2, memchr3};

/// A longer row is refused: it is most likely an unclosed quote, or not text at all.
pub(super) const MAX_ROW_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 256 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Debug, Clone)]
pub(super) struct Dialect {
    /// One character, which may be several bytes.
    pub delimiter: Vec<u8>,
    pub quote: Option<u8>,
}

#[derive(Debug, Clone)]
pub(super) struct Field {
    /// Within the row, without its quotes.
    pub span: Range<usize>,
    pub is_quoted: bool,
    pub has_doubled_quotes: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Position {
    pub offset: u64,
    /// From 1.
    pub line: u64,
}

pub(super) struct Row<'a> {
    /// Without its line ending.
    pub bytes: &'a [u8],
    pub fields: &'a [Field],
    pub line: u64,
    /// The first field that has text after its closing quote.
    pub malformed: Option<usize>,
    /// Where the next row starts.
    pub end: Position,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RowError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {0}: a quote is opened and never closed")]
    UnclosedQuote(u64),
    #[error("line {0}: the row is over the limit of 64 MiB or 65535 fields; is a quote left open?")]
    TooLarge(u64),
}

pub(super) struct Rows<R> {
    source: R,
    dialect: Dialect,
    buffer: Vec<u8>,
    /// Where in `buffer` the next row starts, and where that is in the file.
    start: usize,
    position: Position,
    is_at_end: bool,
    fields: Vec<Field>,
}

struct Scanned {
    length: usize,
    with_ending: usize,
    inner_lines: u64,
    malformed: Option<usize>,
}

impl<R: Read + Seek> Rows<R> {
    pub fn new(source: R, dialect: Dialect) -> io::Result<Self> {
        let position = Position { offset: 0, line: 1 };
        let mut rows = Self {
            source,
            dialect,
            buffer: Vec::new(),
            start: 0,
            position,
            is_at_end: false,
            fields: Vec::new(),
        };
        // Planning reads only the top of each file.
        rows.fill(8 << 10)?;
        if rows.buffer.starts_with(BOM) {
            (rows.start, rows.position.offset) = (BOM.len(), BOM.len() as u64);
        }
        Ok(rows)
    }

    pub fn position(&self) -> Position {
        self.position
    }

    pub fn seek(&mut self, position: Position) -> io::Result<()> {
        self.source.seek(SeekFrom::Start(position.offset))?;
        self.buffer.clear();
        (self.start, self.position, self.is_at_end) = (0, position, false);
        Ok(())
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Row<'_>>, RowError> {
        let line = self.position.line;
        let scanned = loop {
            let data = &self.buffer[self.start..];
            if data.is_empty() && self.is_at_end {
                return Ok(None);
            }
            match scan(data, self.is_at_end, &self.dialect, &mut self.fields) {
                _ if self.fields.len() > crate::MAX_COLUMNS => {
                    return Err(RowError::TooLarge(line));
                }
                Some(scanned) => break scanned,
                None if self.is_at_end => return Err(RowError::UnclosedQuote(line)),
                None if data.len() > MAX_ROW_BYTES => return Err(RowError::TooLarge(line)),
                // Doubling, so that a long row is scanned only a few times.
                None => {
                    self.fill(READ_BYTES.max(data.len()).min(MAX_ROW_BYTES + 1 - data.len()))?
                }
            }
        };
        let bytes = &self.buffer[self.start..][..scanned.length];
        self.start += scanned.with_ending;
        self.position.offset += scanned.with_ending as u64;
        self.position.line += 1 + scanned.inner_lines;
        Ok(Some(Row {
            bytes,
            fields: &self.fields,
            line,
            malformed: scanned.malformed,
            end: self.position,
        }))
    }

    fn fill(&mut self, bytes: usize) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.reserve(bytes);
        self.is_at_end =
            self.source.by_ref().take(bytes as u64).read_to_end(&mut self.buffer)? < bytes;
        Ok(())
    }
}

/// Finds the fields of the row at the start of `data`. `None` if the row does not end there.
#[inline]
fn scan(data: &[u8], is_all: bool, dialect: &Dialect, fields: &mut Vec<Field>) -> Option<Scanned> {
    let delimiter = dialect.delimiter.as_slice();
    let is_padding = |byte: &u8| *byte == b' ' && delimiter != b" ";
    let (mut at, mut inner_lines, mut malformed) = (0, 0, None);
    fields.clear();
    loop {
        // People write `a, "b, c"`, and mean two fields.
        let opening = at + data[at..].iter().take_while(|byte| is_padding(byte)).count();
        let end = if let Some(quote) =
            dialect.quote.filter(|quote| data.get(opening) == Some(quote))
        {
            let (mut closing, mut has_doubled_quotes) = (opening + 1, false);
            loop {
                closing += memchr(quote, &data[closing..])?;
                if data.get(closing + 1) != Some(&quote) {
                    break;
                }
                (closing, has_doubled_quotes) = (closing + 2, true);
            }
            if memchr2(b'\n', b'\r', &data[opening..closing]).is_some() {
                inner_lines += count_lines(&data[opening..closing]);
            }
            let end = end_of_field(data, closing + 1, delimiter);
            if !data[closing + 1..end].iter().all(is_padding) {
                malformed = malformed.or(Some(fields.len()));
            }
            fields.push(Field { span: opening + 1..closing, is_quoted: true, has_doubled_quotes });
            end
        } else {
            let end = end_of_field(data, at, delimiter);
            fields.push(Field { span: at..end, is_quoted: false, has_doubled_quotes: false });
            end
        };
        let ending = match data[end..] {
            [] | [b'\r'] if !is_all => return None,
            [] => 0,
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ if fields.len() > crate::MAX_COLUMNS => return None,
            _ => {
                at = end + delimiter.len();
                continue;
            }
        };
        return Some(Scanned { length: end, with_ending: end + ending, inner_lines, malformed });
    }
}

/// The next delimiter or line ending, or else the end of `data`.
#[inline]
fn end_of_field(data: &[u8], mut at: usize, delimiter: &[u8]) -> usize {
    while let Some(found) = memchr3(delimiter[0], b'\n', b'\r', &data[at..]) {
        at += found;
        if delimiter.len() == 1 || data[at] != delimiter[0] || data[at..].starts_with(delimiter) {
            return at;
        }
        at += 1;
    }
    data.len()
}

fn count_lines(text: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

impl Row<'_> {
    pub fn is_empty_field(&self, field: &Field) -> bool {
        !field.is_quoted && self.bytes[field.span.clone()].trim_ascii().is_empty()
    }

    pub fn filled_fields(&self) -> usize {
        self.fields.iter().filter(|field| !self.is_empty_field(field)).count()
    }

    /// Whether it holds nothing but delimiters and blanks.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.fields.iter().all(|field| self.is_empty_field(field))
    }
}
