use std::fmt;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::Decimal;

/// One value of a [`Record`](super::Record). It borrows its text and bytes, so it is free to copy.
///
/// The `as_*` conversions follow DataX's, except that one that would lose information is an error.
/// NULL converts to `None`. A column prints as JSON.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Column<'a> {
    /// No value.
    Null,
    /// True or false.
    Bool(bool),
    /// A 64-bit integer.
    Long(i64),
    /// A binary floating-point number.
    Double(f64),
    /// An exact number of any width, which also carries integers beyond 64 bits.
    Decimal(Decimal<'a>),
    /// Text.
    String(&'a str),
    /// Binary data.
    Bytes(&'a [u8]),
    /// A calendar day.
    Date(Date),
    /// A time of day, to the nanosecond.
    Time(Time),
    /// A date and time on some wall clock, with no zone.
    Timestamp(DateTime),
    /// A point in time, as the date and time in UTC. Unlike [`jiff::Timestamp`], this reaches the
    /// end of the year 9999, which databases use for "never".
    Instant(DateTime),
}

/// The types that DataX job files give to text, for [`Record::push_parsed`](super::Record::push_parsed).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    /// Kept as it is.
    String,
    /// A whole number: [`Column::Long`], or [`Column::Decimal`] beyond 64 bits.
    Long,
    /// Any number, kept exactly as [`Column::Decimal`]. `NaN` and the infinities are [`Column::Double`].
    Double,
    /// `true` or `false`, in any case.
    Bool,
    /// A date, time, timestamp or instant, whichever the text spells.
    Date,
    /// The text's UTF-8 bytes.
    Bytes,
}

impl Column<'_> {
    /// Whether this is NULL.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// The size of the value alone: 0 for NULL, 1 for a boolean, the length in bytes of text, bytes
    /// or a decimal, and otherwise 8.
    pub fn byte_size(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::Bool(_) => 1,
            Self::Decimal(decimal) => decimal.as_str().len(),
            Self::String(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            _ => 8,
        }
    }
}

/// JSON. Bytes are in hex, times in ISO 8601, and `NaN` and the infinities are strings.
impl fmt::Display for Column<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Long(value) => write!(f, "{value}"),
            Self::Double(value) if value.is_finite() => write!(f, "{value:?}"),
            Self::Double(value) => write!(f, "\"{}\"", super::number::double_to_text(value)),
            Self::Decimal(decimal) => f.write_str(&decimal.to_plain()),
            Self::String(text) => {
                f.write_str(&serde_json::to_string(text).map_err(|_| fmt::Error)?)
            }
            Self::Bytes(bytes) => {
                f.write_str("\"")?;
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
                f.write_str("\"")
            }
            Self::Date(date) => write!(f, "\"{date}\""),
            Self::Time(time) => write!(f, "\"{time}\""),
            Self::Timestamp(timestamp) => write!(f, "\"{timestamp}\""),
            Self::Instant(utc) => write!(f, "\"{utc}Z\""),
        }
    }
}

macro_rules! columns_from {
    ($($from:ty => $variant:ident),* $(,)?) => {$(
        impl<'a> From<$from> for Column<'a> {
            #[inline]
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
columns_from! {
    bool => Bool, i32 => Long, u32 => Long, i64 => Long, f64 => Double, Decimal<'a> => Decimal,
    &'a str => String, &'a [u8] => Bytes, Date => Date, Time => Time, DateTime => Timestamp,
}

impl<'a> From<&'a String> for Column<'a> {
    fn from(text: &'a String) -> Self {
        Self::String(text)
    }
}

impl From<jiff::Timestamp> for Column<'_> {
    fn from(instant: jiff::Timestamp) -> Self {
        Self::Instant(Offset::UTC.to_datetime(instant))
    }
}

impl<'a, T: Into<Column<'a>>> From<Option<T>> for Column<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
