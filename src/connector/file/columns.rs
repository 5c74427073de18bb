//! The entries of a reader's `column` list.

use crate::connector::{Params, Result};
use crate::record::{ColumnType, DatePattern, Formats, Record};

/// An entry's `type`, which is text by default.
pub(super) fn column_type(column: &Params<'_>) -> Result<ColumnType> {
    let types = [
        ("string", ColumnType::String),
        ("long", ColumnType::Long),
        ("double", ColumnType::Double),
        ("boolean", ColumnType::Bool),
        ("bool", ColumnType::Bool),
        ("date", ColumnType::Date),
        ("bytes", ColumnType::Bytes),
    ];
    Ok(column.get("type").choice(&types)?.unwrap_or(ColumnType::String))
}

/// `text`, which stands at `place`, as a record of one column.
pub(super) fn constant(
    place: &Params<'_>,
    text: &str,
    kind: ColumnType,
    pattern: Option<&DatePattern>,
    formats: &Formats,
) -> Result<Record> {
    let mut record = Record::new();
    match pattern.filter(|_| kind == ColumnType::Date) {
        Some(pattern) => pattern.parse(text).and_then(|date| record.push(date).map(drop)),
        None => record.push_parsed(kind, text, formats).map(drop),
    }
    .map_err(|error| place.error(error))?;
    Ok(record)
}
