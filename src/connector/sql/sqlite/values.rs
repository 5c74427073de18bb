//! SQLite's declared types, and its values, which need not be of those types.

use rusqlite::types::ValueRef;

use crate::connector::digits::write_hex;
use crate::connector::sql::connection::{ISO, Row, Sql, SqlError, write_double};
use crate::connector::sql::field::{Field, Kind};
use crate::record::{Column, Decimal};

/// What a double keeps of any decimal number.
const DOUBLE_DIGITS: usize = 15;

const NULL: u8 = 0;
const INTEGER: u8 = 1;
const REAL: u8 = 2;
const TEXT: u8 = 3;
const BLOB: u8 = 4;

/// Whether SQLite turns text that looks like a number into one, which can lose digits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Affinity {
    KeepsText,
    Numeric,
}

impl Affinity {
    pub fn of(column: rusqlite::Column<'_>) -> Self {
        let declared = column.decl_type().unwrap_or("BLOB").to_uppercase();
        let keeps_text =
            ["CHAR", "CLOB", "TEXT", "BLOB"].iter().any(|word| declared.contains(word));
        if keeps_text && !declared.contains("INT") { Self::KeepsText } else { Self::Numeric }
    }
}

pub(super) fn field(column: rusqlite::Column<'_>) -> Field {
    let declared = column.decl_type().unwrap_or_default().to_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
    let size = || {
        let (precision, scale) =
            declared.split_once('(')?.1.trim_end_matches(')').split_once(',')?;
        Some((precision.trim().parse().ok()?, scale.trim().parse().ok()?))
    };
    let kind = match declared.split(['(', ' ']).next().unwrap_or_default() {
        "BOOL" | "BOOLEAN" => Kind::Bool,
        "DECIMAL" | "NUMERIC" => Kind::Decimal(size()),
        "DATE" => Kind::Date,
        "TIME" => Kind::Time(9),
        "TIMESTAMPTZ" => Kind::Instant(9),
        "DATETIME" | "TIMESTAMP" => Kind::Timestamp(9),
        "POINT" | "INTERVAL" => Kind::Any,
        _ if has(&["INT"]) => Kind::Integer,
        _ if has(&["CHAR", "CLOB", "TEXT"]) => Kind::Text(None),
        _ if has(&["BLOB"]) => Kind::Bytes,
        _ if has(&["REAL", "FLOA", "DOUB"]) => Kind::Double,
        _ => Kind::Any,
    };
    Field { name: column.name().to_owned(), kind, is_orderable: true }
}

/// A value that is not of its column's declared type is read as what it is.
#[inline]
pub(super) fn push(value: ValueRef<'_>, kind: Kind, row: &mut Row) -> Sql<()> {
    match value {
        ValueRef::Null => row.push(Column::Null),
        ValueRef::Integer(flag @ (0 | 1)) if kind == Kind::Bool => row.push(flag == 1),
        ValueRef::Integer(value) => row.push(value),
        ValueRef::Real(value) => row.push(value),
        ValueRef::Blob(bytes) => row.push(bytes),
        ValueRef::Text(bytes) => {
            let text = || str::from_utf8(bytes).ok();
            let typed = match kind {
                Kind::Decimal(_) => {
                    text().and_then(|text| Decimal::new(text).ok()).map(Column::Decimal)
                }
                kind if kind.is_temporal() => text().and_then(|text| ISO.parse(text).ok()),
                _ => None,
            };
            match typed {
                Some(value) => row.push(value),
                None => row.push_text(bytes),
            }
        }
    }
}

pub(super) fn literal(value: Column<'_>) -> Sql<String> {
    let mut digits = Vec::new();
    Ok(match value {
        Column::Long(_) | Column::Decimal(_) => value.to_string(),
        Column::Double(number) => {
            write_double(number, &mut digits);
            String::from_utf8_lossy(&digits).replace("inf", "9e999")
        }
        Column::Bytes(bytes) => {
            write_hex(bytes, &mut digits);
            format!("x'{}'", String::from_utf8_lossy(&digits))
        }
        _ => {
            let text = value
                .as_string(&ISO)?
                .ok_or_else(|| SqlError::Other("a key is NULL".to_owned()))?;
            format!("('{}')", text.replace('\'', "''").replace('\0', "' || char(0) || '"))
        }
    })
}

/// Appends a tag, then eight bytes that are the number or the length of what follows.
#[inline]
pub(super) fn encode(
    value: Column<'_>,
    affinity: Affinity,
    out: &mut Vec<u8>,
) -> Result<(), String> {
    let mut put = |tag: u8, word: u64, bytes: &[u8]| {
        out.push(tag);
        out.extend_from_slice(&word.to_le_bytes());
        out.extend_from_slice(bytes);
    };
    let changes = || {
        format!("SQLite would change {value} in this column; declare it as TEXT or DECIMAL TEXT")
    };
    match value {
        Column::Null => put(NULL, 0, &[]),
        Column::Bool(flag) => put(INTEGER, flag.into(), &[]),
        Column::Long(number) => put(INTEGER, number.cast_unsigned(), &[]),
        Column::Double(number) if number.is_nan() => {
            return Err("SQLite cannot hold NaN".to_owned());
        }
        Column::Double(number) => put(REAL, number.to_bits(), &[]),
        Column::Bytes(bytes) => put(BLOB, bytes.len() as u64, bytes),
        Column::Decimal(decimal) if affinity == Affinity::Numeric => {
            let text = decimal.as_str();
            let digits =
                text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
            let whole = text
                .split_once('.')
                .filter(|(_, fraction)| fraction.bytes().all(|digit| digit == b'0'));
            match (whole.map_or(text, |(whole, _)| whole).parse::<i64>(), value.as_double()) {
                (Ok(number), _) => put(INTEGER, number.cast_unsigned(), &[]),
                (_, Ok(Some(number))) if digits <= DOUBLE_DIGITS || number.to_string() == text => {
                    put(REAL, number.to_bits(), &[])
                }
                _ => return Err(changes()),
            }
        }
        Column::String(text)
            if affinity == Affinity::Numeric && Decimal::new(text.trim()).is_ok() =>
        {
            if text.parse::<i64>().is_ok_and(|number| number.to_string() == text) {
                put(TEXT, text.len() as u64, text.as_bytes());
            } else {
                return Err(changes());
            }
        }
        _ => {
            put(TEXT, 0, &[]);
            let start = out.len();
            value.write_text(&ISO, out).map_err(|error| error.to_string())?;
            if matches!(value, Column::Instant(_)) {
                out.push(b'Z');
            }
            let length = (out.len() - start) as u64;
            out[start - 8..start].copy_from_slice(&length.to_le_bytes());
        }
    }
    Ok(())
}

/// Takes the first value off what [`encode`] wrote.
#[inline]
pub(super) fn decode<'a>(encoded: &mut &'a [u8]) -> Option<ValueRef<'a>> {
    let tag = *encoded.split_off_first()?;
    let word = u64::from_le_bytes(encoded.split_off(..8)?.try_into().ok()?);
    Some(match tag {
        INTEGER => ValueRef::Integer(word.cast_signed()),
        REAL => ValueRef::Real(f64::from_bits(word)),
        TEXT => ValueRef::Text(encoded.split_off(..word as usize)?),
        BLOB => ValueRef::Blob(encoded.split_off(..word as usize)?),
        _ => ValueRef::Null,
    })
}
