//! Converting a value to its target column's type. Whatever a server would round or cut without an
//! error is refused here; what it refuses by itself is left to it.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::connector::sql::Dialect;
use crate::connector::sql::field::Kind;
use crate::record::{Column, Decimal, Formats, RecordError};

/// As milliseconds, smaller numbers fall within three years of 1970, and are probably seconds.
const FEWEST_MILLIS: u64 = 100_000_000_000;

pub(super) struct Fitter {
    pub dialect: Dialect,
    pub formats: Formats,
    pub empty_as_null: bool,
    /// Whether text for a binary column is base64.
    pub has_base64: bool,
}

/// Why a column cannot hold a value.
pub(super) struct Misfit(pub String);

impl From<RecordError> for Misfit {
    fn from(error: RecordError) -> Self {
        Self(error.to_string())
    }
}

type Fitted<'a> = Result<Column<'a>, Misfit>;

#[cold]
fn misfit<'a>(value: Column<'_>, cause: impl Into<String>) -> Fitted<'a> {
    Err(RecordError::conversion(value, "the column's type", cause).into())
}

impl Fitter {
    /// The result may borrow from `scratch`.
    #[inline(always)]
    pub fn fit<'a>(&self, value: Column<'a>, kind: Kind, scratch: &'a mut Vec<u8>) -> Fitted<'a> {
        match (value, kind) {
            (Column::Null, _)
            | (_, Kind::Any)
            | (Column::Long(_), Kind::Integer | Kind::Unsigned)
            | (Column::Bool(_), Kind::Bool)
            | (Column::Date(_), Kind::Date)
            | (Column::String(_), Kind::Text(None)) => Ok(value),
            (_, Kind::Text(most)) => self.text(value, most, scratch),
            // SQLite keeps anything in a BLOB column, and dates as numbers too.
            (Column::Long(_) | Column::Double(_), _)
                if self.dialect == Dialect::Sqlite
                    && (kind == Kind::Bytes || kind.is_temporal()) =>
            {
                Ok(value)
            }
            (_, Kind::Date) if self.dialect == Dialect::Sqlite => {
                self.temporal(value, kind).or_else(|_| self.temporal(value, Kind::Timestamp(9)))
            }
            (Column::String(text), Kind::Bytes) if self.has_base64 => {
                scratch.clear();
                match BASE64_STANDARD.decode_vec(text, scratch) {
                    Ok(()) => Ok(Column::Bytes(scratch)),
                    Err(_) => misfit(value, "it is not base64"),
                }
            }
            (_, Kind::Bytes) => Ok(value.as_bytes()?.into()),
            (_, Kind::Date | Kind::Time(_) | Kind::Timestamp(_) | Kind::Instant(_)) => {
                self.temporal(value, kind)
            }
            (Column::String(""), _) if self.empty_as_null => Ok(Column::Null),
            (Column::String("1" | "t"), Kind::Bool) => Ok(true.into()),
            (Column::String("0" | "f"), Kind::Bool) => Ok(false.into()),
            (_, Kind::Bool) => Ok(value.as_bool()?.into()),
            (_, Kind::Double) => Ok(value.as_double()?.into()),
            (_, Kind::Float) => float(value),
            (Column::Double(number), Kind::Decimal(_)) if !number.is_finite() => Ok(value),
            (_, Kind::Decimal(size)) => decimal(value, size.map(|(_, scale)| scale), scratch),
            (_, Kind::Integer | Kind::Unsigned) => integer(value, scratch),
            // MySQL would make 24 the year 2024.
            (_, Kind::Year) => match integer(value, scratch)? {
                year @ Column::Long(0 | 1901..=2155) => Ok(year),
                _ => misfit(value, "a YEAR is from 1901 to 2155"),
            },
            (_, Kind::Bits(width)) => {
                let number = integer(value, scratch)?;
                let bits = match number {
                    Column::Decimal(wide) => wide.as_str().parse::<u64>().ok(),
                    _ => number.as_long(&self.formats)?.and_then(|bits| bits.try_into().ok()),
                };
                match bits {
                    Some(bits) if 64 - bits.leading_zeros() <= width => Ok(number),
                    _ => misfit(value, format!("it does not fit {width} bits")),
                }
            }
        }
    }

    fn text<'a>(
        &self,
        value: Column<'a>,
        most: Option<usize>,
        scratch: &'a mut Vec<u8>,
    ) -> Fitted<'a> {
        let text = match value {
            Column::String(text) => text,
            _ => {
                scratch.clear();
                value.write_text(&self.formats, scratch)?;
                str::from_utf8(scratch).map_err(|error| Misfit(error.to_string()))?
            }
        };
        match most {
            Some(most) if text.len() > most && text.chars().count() > most => {
                misfit(value, format!("it is over {most} characters long"))
            }
            _ => Ok(text.into()),
        }
    }

    fn temporal<'a>(&self, value: Column<'a>, kind: Kind) -> Fitted<'a> {
        let formats = &self.formats;
        if matches!(value, Column::Long(number) if number.unsigned_abs() < FEWEST_MILLIS) {
            return misfit(
                value,
                "it is too small to be taken for milliseconds since 1970; convert it to a date in the source",
            );
        }
        let converted = match kind {
            Kind::Time(digits) => value.as_time(formats).map(|time| (time.into(), time, digits)),
            Kind::Timestamp(digits) => {
                value.as_timestamp(formats).map(|at| (at.into(), at.map(|at| at.time()), digits))
            }
            Kind::Instant(digits) => value
                .as_instant(formats)
                .map(|at| (at.map(Column::Instant).into(), at.map(|at| at.time()), digits)),
            _ => value.as_date(formats).map(|date| (Column::from(date), None, 0)),
        };
        match (converted, value) {
            (Ok((_, Some(time), digits)), _)
                if time.subsec_nanosecond() % 10i32.pow(9 - digits.min(9)) != 0 =>
            {
                misfit(value, format!("the column keeps {digits} digits after the second"))
            }
            (Ok((converted, ..)), _) => Ok(converted),
            (Err(_), Column::String(text)) if self.is_beyond_calendar(text, kind) => Ok(value),
            (Err(error), _) => Err(error.into()),
        }
    }

    /// What the readers give as text since no column type holds it, and the target knows.
    fn is_beyond_calendar(&self, text: &str, kind: Kind) -> bool {
        let digits = match kind {
            Kind::Time(digits) | Kind::Timestamp(digits) | Kind::Instant(digits) => digits as usize,
            _ => 0,
        };
        let fraction = text.split_once('.').map_or("", |(_, after)| {
            after.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default()
        });
        let is_number = |part: &str| {
            !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        };
        let is_known = match kind {
            Kind::Time(_) => text.trim_start_matches('-').split(':').map(is_number).eq([true; 3]),
            _ if self.dialect == Dialect::MySql || (kind == Kind::Date && text.contains(':')) => {
                false
            }
            _ => {
                let has_long_year =
                    text.split_once('-').is_some_and(|(year, _)| year.len() > 4 && is_number(year));
                matches!(text, "infinity" | "-infinity") || text.ends_with(" BC") || has_long_year
            }
        };
        is_known && fraction.trim_end_matches('0').len() <= digits
    }
}

fn float(value: Column<'_>) -> Fitted<'_> {
    let wide = value.as_double()?.unwrap_or_default();
    let narrow = wide as f32;
    if narrow.is_finite() != wide.is_finite() || (narrow == 0.0) != (wide == 0.0) {
        return misfit(value, "it is out of range for single precision");
    }
    Ok(f64::from(narrow).into())
}

#[inline]
fn integer<'a>(value: Column<'a>, scratch: &'a mut Vec<u8>) -> Fitted<'a> {
    let digits = match value {
        Column::Long(_) => return Ok(value),
        Column::Bool(flag) => return Ok(Column::Long(flag.into())),
        Column::String(text) if let Ok(number) = text.parse() => return Ok(Column::Long(number)),
        _ => plain(value, scratch)?,
    };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    if fraction.bytes().any(|digit| digit != b'0') {
        return misfit(value, "it has a fraction");
    }
    Ok(whole.parse().map_or(Column::Decimal(Decimal::new(whole)?), Column::Long))
}

#[inline]
fn decimal<'a>(value: Column<'a>, scale: Option<i32>, scratch: &'a mut Vec<u8>) -> Fitted<'a> {
    let digits = plain(value, scratch)?;
    let Some(scale) = scale else { return Ok(Decimal::new(digits)?.into()) };
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (kept, dropped) = fraction.split_at(fraction.len().min(scale.max(0) as usize));
    let rounded = whole.trim_start_matches('-').bytes().rev().take(-scale.min(0) as usize);
    if dropped.bytes().chain(rounded).any(|digit| digit != b'0') {
        return misfit(value, format!("the column's scale is {scale}, so it would be rounded"));
    }
    Ok(Decimal::new(&digits[..whole.len() + kept.len() + usize::from(!kept.is_empty())])?.into())
}

/// A number with no exponent.
#[inline]
fn plain<'a>(value: Column<'a>, scratch: &'a mut Vec<u8>) -> Result<&'a str, Misfit> {
    let is_plain = |text: &str| {
        let digits = text.strip_prefix('-').unwrap_or(text);
        digits.starts_with(|c: char| c.is_ascii_digit()) && !digits.contains(['e', 'E'])
    };
    scratch.clear();
    match value {
        Column::Decimal(number) if is_plain(number.as_str()) => return Ok(number.as_str()),
        Column::String(text) if is_plain(text) && Decimal::new(text).is_ok() => return Ok(text),
        Column::Long(number) => {
            scratch.extend_from_slice(itoa::Buffer::new().format(number).as_bytes())
        }
        _ => scratch.extend_from_slice(value.as_decimal()?.unwrap_or_default().as_bytes()),
    }
    str::from_utf8(scratch).map_err(|error| Misfit(error.to_string()))
}
