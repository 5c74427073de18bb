//! The row format, which `schema/records.sql` also reads.
//!
//! | Bytes | Holds |
//! |---|---|
//! | 1 | `FB`, which no UTF-8 text contains |
//! | 2 | the column count |
//! | 4 each | a slot per column: (where its payload ends << 4) + its type |
//! | the rest | the payloads, back to back |
//!
//! Numbers are little-endian. Dates and times are kept as their fields, so that neither Rust nor
//! SQL needs calendar arithmetic to print them.

use std::fmt;

use jiff::civil::{Date, DateTime, Time};

use super::{Column, Decimal, RecordError};

/// The most columns in a record.
pub const MAX_COLUMNS: usize = u16::MAX as usize;
/// The most bytes of values in a record: just under 256 MiB.
pub const MAX_RECORD_BYTES: usize = (1 << 28) - 1;

const MAGIC: u8 = 0xfb;
const HEAD_BYTES: usize = 3;

const NULL: u32 = 0;
const BOOL: u32 = 1;
const LONG: u32 = 2;
const DOUBLE: u32 = 3;
const DECIMAL: u32 = 4;
const STRING: u32 = 5;
const BYTES: u32 = 6;
const DATE: u32 = 7;
const TIME: u32 = 8;
const TIMESTAMP: u32 = 9;
const INSTANT: u32 = 10;

type Slot = [u8; 4];

/// A row of [`Column`]s. [`clear`](Self::clear) and refill one record to allocate nothing per row.
///
/// ```
/// use forebay::{Column, Record};
///
/// let mut record = Record::new();
/// record.push(7)?.push("Lyon")?;
/// record.set(3, true)?;
/// assert_eq!(record.get(1), Some(Column::String("Lyon")));
/// assert_eq!(record.to_string(), r#"[7,"Lyon",null,true]"#);
/// # Ok::<(), forebay::RecordError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Record {
    slots: Vec<Slot>,
    payload: Vec<u8>,
}

/// A record borrowed from its encoded bytes, with direct access to any column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RecordRef<'a> {
    slots: &'a [Slot],
    payload: &'a [u8],
}

impl Record {
    /// A record with no columns.
    pub fn new() -> Self {
        Self::default()
    }

    /// Removes every column, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.slots.clear();
        self.payload.clear();
    }

    /// Adds a column at the end.
    ///
    /// # Errors
    /// [`RecordError::TooLarge`]; the record is as it was.
    #[inline(always)]
    pub fn push<'a>(&mut self, column: impl Into<Column<'a>>) -> Result<&mut Self, RecordError> {
        let column = column.into();
        if self.slots.len() == MAX_COLUMNS
            || self.payload.len() + column.byte_size().max(11) > MAX_RECORD_BYTES
        {
            return Err(RecordError::TooLarge);
        }
        let tag = encode(column, &mut self.payload);
        self.slots.push(((self.payload.len() as u32) << 4 | tag).to_le_bytes());
        Ok(self)
    }

    /// Replaces the column at `index`, first padding a shorter record with NULLs.
    ///
    /// # Errors
    /// [`RecordError::TooLarge`]; the record is as it was.
    pub fn set<'a>(
        &mut self,
        index: usize,
        column: impl Into<Column<'a>>,
    ) -> Result<(), RecordError> {
        let (column, mut changed) = (column.into(), Self::new());
        for at in 0..self.len().max(index.saturating_add(1)) {
            changed.push(if at == index {
                column
            } else {
                self.get(at).unwrap_or(Column::Null)
            })?;
        }
        *self = changed;
        Ok(())
    }

    /// The column at `index`, if the record is that wide.
    pub fn get(&self, index: usize) -> Option<Column<'_>> {
        self.as_ref().get(index).ok().flatten()
    }

    /// The columns in order.
    pub fn iter(&self) -> impl Iterator<Item = Column<'_>> {
        self.as_ref().iter().flatten()
    }

    /// The number of columns.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there are no columns.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The sum of the columns' [`byte_size`](Column::byte_size)s.
    pub fn byte_size(&self) -> usize {
        self.iter().map(|column| column.byte_size()).sum()
    }

    /// The encoded size, which is what byte limits count.
    #[inline]
    pub fn memory_size(&self) -> usize {
        self.as_ref().memory_size()
    }

    /// A borrowed view.
    #[inline]
    pub fn as_ref(&self) -> RecordRef<'_> {
        RecordRef { slots: &self.slots, payload: &self.payload }
    }

    /// The encoded record, to be used as an event's body.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.as_ref().with_pieces(|pieces| pieces.concat())
    }
}

impl<'a> RecordRef<'a> {
    /// Views encoded bytes as a record. Each value is checked when it is read.
    ///
    /// # Errors
    /// [`RecordError::Malformed`] if they are something else.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, RecordError> {
        let Some((&[MAGIC, low, high], rest)) = bytes.split_first_chunk::<HEAD_BYTES>() else {
            return Err(RecordError::Malformed("it does not start like one"));
        };
        let count = usize::from(u16::from_le_bytes([low, high]));
        let record = rest
            .split_at_checked(4 * count)
            .map(|(slots, payload)| Self { slots: slots.as_chunks().0, payload });
        let record =
            record.filter(|record| record.slots.last().map_or(0, end_of) == record.payload.len());
        record.ok_or(RecordError::Malformed("its length does not match its columns"))
    }

    /// The number of columns.
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// Whether there are no columns.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The column at `index`, if the record is that wide.
    ///
    /// # Errors
    /// [`RecordError::Malformed`] if the bytes were not written by a [`Record`].
    #[inline]
    pub fn get(&self, index: usize) -> Result<Option<Column<'a>>, RecordError> {
        let Some(slot) = self.slots.get(index) else { return Ok(None) };
        let start = index.checked_sub(1).map_or(0, |before| end_of(&self.slots[before]));
        self.cell(start, slot).column().map(Some)
    }

    /// The columns in order, each with the error of [`get`](Self::get).
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Result<Column<'a>, RecordError>> + use<'a> {
        self.cells().map(Cell::column)
    }

    /// The columns in order, not yet decoded.
    #[inline]
    pub(crate) fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'a>> + use<'a> {
        let (record, mut start) = (*self, 0);
        self.slots
            .iter()
            .map(move |slot| record.cell(std::mem::replace(&mut start, end_of(slot)), slot))
    }

    /// The encoded size, which is what byte limits count.
    #[inline]
    pub fn memory_size(&self) -> usize {
        HEAD_BYTES + 4 * self.slots.len() + self.payload.len()
    }

    /// An owned copy.
    ///
    /// # Errors
    /// As [`get`](Self::get).
    pub fn to_record(&self) -> Result<Record, RecordError> {
        self.iter().try_for_each(|column| column.map(drop))?;
        Ok(Record { slots: self.slots.to_vec(), payload: self.payload.to_vec() })
    }

    /// Shows `with` the encoded record, in pieces that are to be joined.
    #[inline]
    pub(crate) fn with_pieces<T>(&self, with: impl FnOnce(&[&[u8]]) -> T) -> T {
        let [low, high] = (self.slots.len() as u16).to_le_bytes();
        with(&[&[MAGIC, low, high], self.slots.as_flattened(), self.payload])
    }

    #[inline(always)]
    fn cell(&self, start: usize, slot: &Slot) -> Cell<'a> {
        Cell { tag: u32::from_le_bytes(*slot) & 15, bytes: self.payload.get(start..end_of(slot)) }
    }
}

/// One column as it is stored.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    tag: u32,
    /// `None` if its slot is malformed.
    bytes: Option<&'a [u8]>,
}

impl<'a> Cell<'a> {
    #[inline(always)]
    pub fn column(self) -> Result<Column<'a>, RecordError> {
        match self.bytes.and_then(|bytes| decode(self.tag, bytes)) {
            Some(column) => Ok(column),
            None => Err(RecordError::Malformed("a column does not hold a value of its type")),
        }
    }

    /// The text of a string or a decimal, for a caller that only passes it on. It was checked when it
    /// was added to its record, and is not checked again.
    #[cfg(feature = "job")]
    #[inline(always)]
    pub fn text(self) -> Option<&'a [u8]> {
        self.bytes.filter(|_| matches!(self.tag, STRING | DECIMAL))
    }
}

#[inline]
fn end_of(slot: &Slot) -> usize {
    (u32::from_le_bytes(*slot) >> 4) as usize
}

#[inline(always)]
fn encode(column: Column<'_>, out: &mut Vec<u8>) -> u32 {
    let mut bytes = |tag, bytes: &[u8]| {
        out.extend_from_slice(bytes);
        tag
    };
    match column {
        Column::Null => NULL,
        Column::Bool(value) => bytes(BOOL, &[value.into()]),
        Column::Long(value) => {
            // Zigzag, without its leading zero bytes: the slot gives the length.
            let zigzag = (value << 1 ^ value >> 63).cast_unsigned();
            out.extend_from_slice(&zigzag.to_le_bytes());
            out.truncate(out.len() - zigzag.leading_zeros() as usize / 8);
            LONG
        }
        Column::Double(value) => bytes(DOUBLE, &value.to_le_bytes()),
        Column::Decimal(decimal) => bytes(DECIMAL, decimal.as_str().as_bytes()),
        Column::String(text) => bytes(STRING, text.as_bytes()),
        Column::Bytes(data) => bytes(BYTES, data),
        Column::Date(date) => bytes(DATE, &date_bytes(date)),
        Column::Time(time) => {
            encode_time(time, out);
            TIME
        }
        Column::Timestamp(at) | Column::Instant(at) => {
            out.extend_from_slice(&date_bytes(at.date()));
            encode_time(at.time(), out);
            if matches!(column, Column::Instant(_)) { INSTANT } else { TIMESTAMP }
        }
    }
}

#[inline]
fn date_bytes(date: Date) -> [u8; 4] {
    let [low, high] = date.year().to_le_bytes();
    [low, high, date.month() as u8, date.day() as u8]
}

#[inline]
fn encode_time(time: Time, out: &mut Vec<u8>) {
    out.extend_from_slice(&[time.hour() as u8, time.minute() as u8, time.second() as u8]);
    if time.subsec_nanosecond() != 0 {
        out.extend_from_slice(&time.subsec_nanosecond().to_le_bytes());
    }
}

#[inline(always)]
fn decode(tag: u32, bytes: &[u8]) -> Option<Column<'_>> {
    Some(match (tag, bytes) {
        (NULL, []) => Column::Null,
        (BOOL, [value @ (0 | 1)]) => Column::Bool(*value == 1),
        (LONG, _) if bytes.len() <= 8 => {
            let zigzag = bytes.iter().rev().fold(0, |word: u64, byte| word << 8 | u64::from(*byte));
            Column::Long((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
        }
        (DOUBLE, _) => Column::Double(f64::from_le_bytes(bytes.try_into().ok()?)),
        (DECIMAL, _) => Column::Decimal(Decimal::new(str::from_utf8(bytes).ok()?).ok()?),
        (STRING, _) => Column::String(str::from_utf8(bytes).ok()?),
        (BYTES, _) => Column::Bytes(bytes),
        (DATE, _) => Column::Date(decode_date(bytes.try_into().ok()?)?),
        (TIME, _) => Column::Time(decode_time(bytes)?),
        (TIMESTAMP | INSTANT, _) => {
            let (date, time) = bytes.split_first_chunk()?;
            let at = DateTime::from_parts(decode_date(*date)?, decode_time(time)?);
            if tag == INSTANT { Column::Instant(at) } else { Column::Timestamp(at) }
        }
        _ => return None,
    })
}

#[inline]
fn decode_date([low, high, month, day]: [u8; 4]) -> Option<Date> {
    Date::new(i16::from_le_bytes([low, high]), month as i8, day as i8).ok()
}

#[inline]
fn decode_time(bytes: &[u8]) -> Option<Time> {
    let (&[hour, minute, second], nanos) = bytes.split_first_chunk()?;
    let nanos = if nanos.is_empty() { 0 } else { i32::from_le_bytes(nanos.try_into().ok()?) };
    Time::new(hour as i8, minute as i8, second as i8, nanos).ok()
}

impl<'a> From<&'a Record> for RecordRef<'a> {
    #[inline]
    fn from(record: &'a Record) -> Self {
        record.as_ref()
    }
}

/// A JSON array. A malformed column is an object that says so.
impl fmt::Display for RecordRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (index, column) in self.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            match column {
                Ok(column) => column.fmt(f)?,
                Err(_) => f.write_str(r#"{"malformed":true}"#)?,
            }
        }
        f.write_str("]")
    }
}

/// A JSON array.
impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.as_ref(), f)
    }
}

impl fmt::Debug for RecordRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
