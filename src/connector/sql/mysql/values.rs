//! MySQL's types and values.

use jiff::civil::{Date, DateTime, Time};
use mysql::Value;
use mysql::consts::{ColumnFlags, ColumnType};

use crate::connector::digits::by_shortest_digits;
use crate::connector::digits::write_hex;
use crate::connector::sql::connection::{ISO, Row, Sql, write_double};
use crate::connector::sql::field::{Field, Kind};
use crate::connector::sql::url::Url;
use crate::record::{Column, Decimal, Formats};

const BINARY_CHARSET: u16 = 63;

/// What `0000-00-00` is read as.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::connector::sql) enum ZeroDates {
    BadRow,
    Null,
    FirstDay,
}

impl ZeroDates {
    pub fn of(url: &Url) -> Result<Self, String> {
        match url
            .option("zeroDateTimeBehavior")
            .map(|word| word.to_lowercase().replace('_', ""))
            .as_deref()
        {
            None | Some("exception") => Ok(Self::BadRow),
            Some("converttonull") => Ok(Self::Null),
            Some("round") => Ok(Self::FirstDay),
            Some(_) => {
                Err("zeroDateTimeBehavior must be exception, convertToNull or round".to_owned())
            }
        }
    }
}

pub(super) fn field(column: &mysql::Column, has_fixed_offset: bool) -> Field {
    use ColumnType::*;
    let (flags, length, scale) =
        (column.flags(), column.column_length(), u32::from(column.decimals()));
    let is_unsigned = flags.contains(ColumnFlags::UNSIGNED_FLAG);
    let kind = match column.column_type() {
        MYSQL_TYPE_LONGLONG if is_unsigned => Kind::Unsigned,
        MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG
        | MYSQL_TYPE_LONGLONG => Kind::Integer,
        MYSQL_TYPE_YEAR => Kind::Year,
        MYSQL_TYPE_BIT if length == 1 => Kind::Bool,
        MYSQL_TYPE_BIT => Kind::Bits(length.min(64)),
        MYSQL_TYPE_DECIMAL | MYSQL_TYPE_NEWDECIMAL => {
            // The length counts the sign and the point.
            let precision = length.saturating_sub(u32::from(!is_unsigned) + u32::from(scale > 0));
            Kind::Decimal(Some((precision, scale as i32)))
        }
        MYSQL_TYPE_FLOAT => Kind::Float,
        MYSQL_TYPE_DOUBLE => Kind::Double,
        MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Kind::Date,
        MYSQL_TYPE_TIME => Kind::Time(scale.min(6)),
        MYSQL_TYPE_DATETIME => Kind::Timestamp(scale.min(6)),
        MYSQL_TYPE_TIMESTAMP => Kind::Instant(scale.min(6)),
        MYSQL_TYPE_JSON | MYSQL_TYPE_NULL => Kind::Text(None),
        _ if column.character_set() == BINARY_CHARSET => Kind::Bytes,
        _ => Kind::Text(None),
    };
    let is_orderable = match kind {
        Kind::Float | Kind::Double | Kind::Bool | Kind::Bits(_) => false,
        Kind::Instant(_) => has_fixed_offset,
        // These sort by a label's place, and compare by its text.
        _ => !flags.intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG),
    };
    Field { name: column.name_str().into_owned(), kind, is_orderable }
}

/// `formats` has the session's zone.
#[inline]
pub(super) fn push(
    value: &Value,
    kind: Kind,
    formats: &Formats,
    zero_dates: ZeroDates,
    row: &mut Row,
) -> Sql<()> {
    match (value, kind) {
        (Value::NULL, _) => row.push(Column::Null),
        (Value::Int(value), _) => row.push(*value),
        (Value::UInt(value), _) => row.push_unsigned(*value),
        (Value::Double(value), _) => row.push(*value),
        (Value::Float(value), _) => row.push(by_shortest_digits(*value)),
        (Value::Bytes(bytes), Kind::Bytes) => row.push(bytes.as_slice()),
        (Value::Bytes(bytes), Kind::Bool) => row.push(bytes.iter().any(|byte| *byte != 0)),
        (Value::Bytes(bytes), Kind::Bits(_)) => {
            row.push_unsigned(bytes.iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte)))
        }
        (Value::Bytes(bytes), Kind::Decimal(_)) => {
            row.push(Decimal::new(str::from_utf8(bytes).unwrap_or_default())?)
        }
        (Value::Bytes(bytes), _) => row.push_text(bytes),
        (&Value::Time(is_negative, days, hours, minutes, seconds, micros), _) => {
            match Time::new(hours as i8, minutes as i8, seconds as i8, micros as i32 * 1000) {
                Ok(time) if !is_negative && days == 0 => row.push(time),
                _ => {
                    let (sign, hours) =
                        (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
                    let fraction = if micros > 0 { format!(".{micros:06}") } else { String::new() };
                    row.push(&format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}"))
                }
            }
        }
        (&Value::Date(year, month, day, hour, minute, second, micros), _) => {
            let spelled = || {
                format!(
                    "{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}"
                )
            };
            let is_zero = (year, month, day) == (0, 0, 0) && !row.is_at_extra();
            let at = match DateTime::new(
                year as i16,
                month as i8,
                day as i8,
                hour as i8,
                minute as i8,
                second as i8,
                micros as i32 * 1000,
            ) {
                Ok(at) => at,
                Err(_) if is_zero && zero_dates == ZeroDates::Null => {
                    return row.push(Column::Null);
                }
                Err(_) if is_zero && zero_dates == ZeroDates::FirstDay => {
                    Date::constant(1, 1, 1).into()
                }
                Err(_) if is_zero => {
                    return row.push_faulty(&spelled(), "it is a zero date; add zeroDateTimeBehavior=convertToNull to the jdbcUrl to read it as NULL");
                }
                Err(_) => return row.push_faulty(&spelled(), "there is no such day"),
            };
            match kind {
                Kind::Date => row.push(at.date()),
                Kind::Instant(_) => match Column::Timestamp(at).as_instant(formats) {
                    Ok(utc) => row.push(utc.map(Column::Instant)),
                    Err(_) => row.push_faulty(&spelled(), "the job's time zone has that time twice; set common.column.timeZone to an offset, such as UTC"),
                },
                _ => row.push(at),
            }
        }
    }
}

/// Appends a value as SQL. `formats` has the session's zone.
#[inline]
pub(super) fn write(
    value: Column<'_>,
    formats: &Formats,
    escapes_backslashes: bool,
    sql: &mut Vec<u8>,
) -> Result<(), String> {
    match value {
        Column::Null => sql.extend_from_slice(b"NULL"),
        Column::Bool(value) => sql.push(b'0' + u8::from(value)),
        Column::Long(value) => sql.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        Column::Decimal(decimal) => sql.extend_from_slice(decimal.as_str().as_bytes()),
        Column::Double(number) if number.is_finite() => write_double(number, sql),
        Column::Double(_) => return Err(format!("MySQL cannot hold {value}")),
        Column::Bytes(bytes) => {
            sql.extend_from_slice(b"x'");
            write_hex(bytes, sql);
            sql.push(b'\'');
        }
        Column::String(text) => {
            let (text, mut start) = (text.as_bytes(), 0);
            sql.push(b'\'');
            // Each is escaped by being written twice.
            for at in
                memchr::memchr2_iter(b'\'', if escapes_backslashes { b'\\' } else { b'\'' }, text)
            {
                sql.extend_from_slice(&text[start..=at]);
                start = at;
            }
            sql.extend_from_slice(&text[start..]);
            sql.push(b'\'');
        }
        Column::Date(_) | Column::Time(_) | Column::Timestamp(_) | Column::Instant(_) => {
            let zoneless = match value {
                Column::Instant(_) => value.as_timestamp(formats).map(Column::from),
                zoneless => Ok(zoneless),
            };
            sql.push(b'\'');
            zoneless
                .and_then(|value| value.write_text(&ISO, sql))
                .map_err(|error| error.to_string())?;
            sql.push(b'\'');
        }
    }
    Ok(())
}
