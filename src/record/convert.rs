//! Conversions between the types of columns.

use std::borrow::Cow;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime, Time};

use super::formats::EPOCH;
use super::number::{
    double_to_text, not_a_number, parse_non_finite, with_ascii_digits, write_double,
};
use super::{Column, ColumnType, Decimal, Formats, Record, RecordError};

/// `None` is NULL.
type Converted<T> = Result<Option<T>, RecordError>;

const NO_CONVERSION: &str = "there is no such conversion";

/// # Errors
/// Each of these returns [`RecordError::Conversion`] if the value is not of the type, or would lose
/// information as one.
#[allow(clippy::missing_errors_doc, reason = "stated once above")]
impl<'a> Column<'a> {
    /// As an integer. A boolean is 1 or 0, and a date or time is milliseconds since 1970.
    pub fn as_long(&self, formats: &Formats) -> Converted<i64> {
        const TARGET: &str = "a 64-bit integer";
        match self {
            Self::Long(value) => Ok(Some(*value)),
            Self::Date(_) | Self::Time(_) | Self::Timestamp(_) | Self::Instant(_) => {
                let since = self.as_instant(formats)?.map(|utc| utc.duration_since(EPOCH));
                match since.filter(|since| since.subsec_nanos() % 1_000_000 == 0) {
                    Some(since) => Ok(Some(since.as_millis() as i64)),
                    None => Err(self.error(TARGET, "it is finer than a millisecond")),
                }
            }
            Self::Decimal(decimal)
                if let Some(Ok(value)) = decimal.to_unscaled(0).map(i64::try_from) =>
            {
                Ok(Some(value))
            }
            Self::String(text) if let Ok(value) = text.parse() => Ok(Some(value)),
            _ => {
                let digits = self.whole_digits(TARGET)?;
                digits
                    .map(|digits| {
                        digits.parse().map_err(|_| self.error(TARGET, "it is out of range"))
                    })
                    .transpose()
            }
        }
    }

    /// As the plain digits of an integer of any size.
    pub fn as_big_integer(&self) -> Converted<String> {
        self.whole_digits("an integer")
    }

    /// As an exact number in plain notation. A double gives the shortest digits that identify it.
    pub fn as_decimal(&self) -> Converted<String> {
        self.with_decimal("a decimal", |decimal| Ok(decimal.to_plain()))
    }

    /// As the nearest double. This is the one conversion that rounds.
    pub fn as_double(&self) -> Converted<f64> {
        const TARGET: &str = "a double";
        match *self {
            Self::Double(value) => Ok(Some(value)),
            Self::Long(value) => Ok(Some(value as f64)),
            Self::String(text) if parse_non_finite(text).is_some() => Ok(parse_non_finite(text)),
            _ => self.with_decimal(TARGET, |decimal| {
                decimal.to_double().ok_or_else(|| self.error(TARGET, "it is out of range"))
            }),
        }
    }

    /// As a boolean: from the integers 0 and 1, or the words `true` and `false` in any case.
    #[inline(always)]
    pub fn as_bool(&self) -> Converted<bool> {
        Ok(Some(match *self {
            Self::Null => return Ok(None),
            Self::Bool(value) => value,
            Self::Long(value @ (0 | 1)) => value == 1,
            Self::String(text) if text.eq_ignore_ascii_case("true") => true,
            Self::String(text) if text.eq_ignore_ascii_case("false") => false,
            Self::Long(_) => return Err(self.error("a boolean", "it is neither 0 nor 1")),
            Self::String(_) => {
                return Err(self.error("a boolean", "it is neither `true` nor `false`"));
            }
            _ => return Err(self.error("a boolean", NO_CONVERSION)),
        }))
    }

    /// As bytes. Text gives its UTF-8.
    pub fn as_bytes(&self) -> Converted<&'a [u8]> {
        match *self {
            Self::Null => Ok(None),
            Self::Bytes(bytes) => Ok(Some(bytes)),
            Self::String(text) => Ok(Some(text.as_bytes())),
            _ => Err(self.error("bytes", NO_CONVERSION)),
        }
    }

    /// As text. Bytes must be UTF-8, and an instant is shown in the zone of `formats`.
    pub fn as_string(&self, formats: &Formats) -> Converted<Cow<'a, str>> {
        match *self {
            Self::Null => Ok(None),
            Self::String(text) => Ok(Some(text.into())),
            _ => {
                let mut text = Vec::new();
                self.write_text(formats, &mut text)?;
                Ok(Some(String::from_utf8_lossy(&text).into_owned().into()))
            }
        }
    }

    /// Appends the UTF-8 of [`as_string`](Self::as_string) to `out`, and nothing for NULL.
    #[inline(always)]
    pub fn write_text(&self, formats: &Formats, out: &mut Vec<u8>) -> Result<(), RecordError> {
        match *self {
            Self::Null => {}
            Self::Bool(value) => out.extend_from_slice(if value { b"true" } else { b"false" }),
            Self::Long(value) => {
                out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes())
            }
            Self::Double(value) => write_double(value, out),
            Self::Decimal(decimal) => out.extend_from_slice(decimal.as_str().as_bytes()),
            Self::String(text) => out.extend_from_slice(text.as_bytes()),
            Self::Bytes(bytes) if str::from_utf8(bytes).is_ok() => out.extend_from_slice(bytes),
            Self::Bytes(_) => return Err(self.error("text", "it is not UTF-8")),
            Self::Date(_) | Self::Time(_) | Self::Timestamp(_) | Self::Instant(_) => {
                formats.write(*self, out)?
            }
        }
        Ok(())
    }

    /// As a point in time, given as the date and time in UTC: DataX's `asDate`. A zoneless value is
    /// taken to be in the zone of `formats`, and an integer is milliseconds since 1970.
    pub fn as_instant(&self, formats: &Formats) -> Converted<DateTime> {
        let temporal = self.temporal(formats)?;
        if let Column::Instant(utc) = temporal {
            return Ok(Some(utc));
        }
        let to_utc = |(at, offset): (DateTime, jiff::tz::Offset)| {
            let utc = at.checked_sub(SignedDuration::from_secs(offset.seconds().into()));
            utc.map_err(|_| self.error("an instant", "it is past the year 9999 in UTC"))
        };
        formats.wall_clock(temporal, true)?.map(to_utc).transpose()
    }

    /// As a date and time with no zone. An instant is shown in the zone of `formats`.
    pub fn as_timestamp(&self, formats: &Formats) -> Converted<DateTime> {
        Ok(formats.wall_clock(self.temporal(formats)?, false)?.map(|(at, _)| at))
    }

    /// As a calendar day. A value with a time of day other than midnight is an error.
    pub fn as_date(&self, formats: &Formats) -> Converted<Date> {
        match self.as_timestamp(formats)? {
            Some(at) if at.time() != Time::midnight() => {
                Err(self.error("a date", "it has a time of day"))
            }
            at => Ok(at.map(DateTime::date)),
        }
    }

    /// As a time of day. A value with a date other than 1970-01-01 is an error.
    pub fn as_time(&self, formats: &Formats) -> Converted<Time> {
        match self.as_timestamp(formats)? {
            Some(at) if at.date() != EPOCH.date() => {
                Err(self.error("a time of day", "it has a date"))
            }
            at => Ok(at.map(DateTime::time)),
        }
    }

    /// NULL, or one of the four temporal types.
    fn temporal(&self, formats: &Formats) -> Result<Self, RecordError> {
        match *self {
            Self::String(text) => formats.parse(text),
            Self::Long(millis) => {
                let utc = EPOCH.checked_add(SignedDuration::from_millis(millis));
                utc.map(Self::Instant)
                    .map_err(|_| self.error("a date", "it is outside the years -9999 to 9999"))
            }
            Self::Bool(_) | Self::Double(_) | Self::Decimal(_) | Self::Bytes(_) => {
                Err(self.error("a date", NO_CONVERSION))
            }
            temporal => Ok(temporal),
        }
    }

    fn whole_digits(&self, target: &'static str) -> Converted<String> {
        self.with_decimal(target, |decimal| {
            decimal.to_whole().ok_or_else(|| self.error(target, "it has a fraction"))
        })
    }

    fn with_decimal<T>(
        &self,
        target: &'static str,
        convert: impl FnOnce(Decimal<'_>) -> Result<T, RecordError>,
    ) -> Converted<T> {
        let text = match *self {
            Self::Null => return Ok(None),
            Self::Decimal(decimal) => return convert(decimal).map(Some),
            Self::Bool(value) => Cow::Borrowed(if value { "1" } else { "0" }),
            Self::Long(value) => value.to_string().into(),
            Self::Double(value) => double_to_text(value).into(),
            Self::String(text) => with_ascii_digits(text),
            _ => return Err(self.error(target, NO_CONVERSION)),
        };
        convert(Decimal::new(&text).map_err(|_| not_a_number(&text, target))?).map(Some)
    }

    #[cold]
    fn error(&self, target: &'static str, cause: &str) -> RecordError {
        RecordError::conversion(*self, target, cause)
    }
}

impl Record {
    /// Adds `text` as a column of the given type, losing nothing.
    ///
    /// # Errors
    /// [`RecordError::Conversion`] if it is not of that type; the record is as it was.
    #[inline(always)]
    pub fn push_parsed(
        &mut self,
        kind: ColumnType,
        text: &str,
        formats: &Formats,
    ) -> Result<&mut Self, RecordError> {
        match kind {
            ColumnType::String => self.push(text),
            ColumnType::Bytes => self.push(text.as_bytes()),
            ColumnType::Bool => self.push(Column::String(text).as_bool()?),
            ColumnType::Date => self.push(formats.parse(text)?),
            ColumnType::Long => match text.parse::<i64>() {
                Ok(value) => self.push(value),
                Err(_) => self.push_rare_long(text),
            },
            ColumnType::Double => match Decimal::new(text) {
                Ok(decimal) => self.push(decimal),
                Err(_) => match parse_non_finite(text) {
                    Some(value) => self.push(value),
                    None => self.push(Decimal::new(&with_ascii_digits(text))?),
                },
            },
        }
    }

    #[cold]
    fn push_rare_long(&mut self, text: &str) -> Result<&mut Self, RecordError> {
        let digits = Column::String(text).as_big_integer()?.unwrap_or_default();
        self.push(digits.parse().map_or(Column::Decimal(Decimal::new(&digits)?), Column::Long))
    }
}
