//! Incremental reads, by `increColumn`.
//!
//! A run reads from the last watermark to the column's highest value, both included. More rows can
//! come later with that same value, so a watermark also has a digest of each row that was there, and
//! of the rows at either end a run sends only those that are in its own watermark and not the last.

use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};

use super::select::{Select, Stored};
use crate::connector::sql::Dialect;
use crate::connector::sql::connection::{Connection, Row, Sql, SqlError};
use crate::connector::sql::field::Kind;
use crate::connector::{Params, Result};
use crate::record::{Column, Decimal, Formats, Record};

const MOST_TIES: usize = 1_000_000;
/// The flags of a row that is at the last watermark, and at this run's.
const AT_START: i64 = 1;
const AT_END: i64 = 2;

pub(super) struct Increment {
    /// As SQL.
    pub column: String,
    pub start_location: Option<String>,
    includes_start: bool,
    formats: Formats,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Watermark {
    /// `None` until the column has had a value.
    value: Option<Stored>,
    ties: Ties,
}

/// The sorted digests of the rows that have the watermark's value.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
struct Ties(Vec<[u8; 8]>);

/// One table's part in one run.
#[derive(Default)]
pub(super) struct Window {
    /// `None` in the first run.
    pub from: Option<Watermark>,
    pub to: Watermark,
}

impl Increment {
    pub fn new(dialect: Dialect, params: &Params<'_>, formats: &Formats) -> Result<Option<Self>> {
        let (polling, start) = (params.get("polling"), params.get("startLocation"));
        if polling.flag()? == Some(true) {
            return Err(polling.error(
                "is not supported; run the job again with the same --store to fetch what is new",
            ));
        }
        let (start_location, includes_start) = (
            super::filled(&start)?.map(str::to_owned),
            params.get("useMaxFunc").flag()?.unwrap_or(false),
        );
        match super::filled(&params.get("increColumn"))? {
            None if start_location.is_some() => Err(start.error("needs increColumn")),
            Some(index) if index.parse::<u64>().is_ok() => {
                Err(params.get("increColumn").error("must be a column's name"))
            }
            column => Ok(column.map(|column| Self {
                column: dialect.name_or_sql(column),
                start_location,
                includes_start,
                formats: formats.clone(),
            })),
        }
    }

    /// Where a run that starts at `last` is to end.
    pub fn watermark(
        &self,
        last: Option<Watermark>,
        select: &Select<'_>,
        key: &[String],
        connection: &mut dyn Connection,
    ) -> Sql<Watermark> {
        let (column, kind) = (&self.column, self.kind(select, connection)?);
        let newer = select.clone().and(self.lower_bound(last.as_ref(), select, connection)?);
        let Some(highest) = newer.nth(column, "DESC", 0, connection)? else {
            return Ok(last.unwrap_or_default());
        };
        if let (Dialect::MySql, Kind::Instant(_), Some(Column::String(at))) =
            (select.dialect, kind, highest.get(0))
            && !at.starts_with("0000")
        {
            return Err(SqlError::Other(format!(
                "the highest {column} is {at}, which the job's time zone has twice; set common.column.timeZone to an offset, such as UTC"
            )));
        }
        let value = Stored::new(&highest);
        let tied = select.clone().and(Some(format!("{column} = {}", value.literal(connection)?)));
        let (width, mut ties) = (connection.describe(&tied.with_extra(&[]))?.len(), Vec::new());
        connection.scan(&tied.with_extra(key), width, &mut |row| {
            ties.push(digest(row, key.len())?);
            if ties.len() > MOST_TIES {
                return Err(SqlError::Other(format!(
                    "over {MOST_TIES} rows share the highest {column}; use a finer increColumn"
                )));
            }
            Ok(())
        })?;
        ties.sort_unstable();
        Ok(Watermark { value: Some(value), ties: Ties(ties) })
    }

    /// The rows of a window. Those with no value belong to the first run, if it has no start.
    pub fn condition(
        &self,
        window: &Window,
        select: &Select<'_>,
        connection: &mut dyn Connection,
    ) -> Sql<String> {
        let (column, lower) =
            (&self.column, self.lower_bound(window.from.as_ref(), select, connection)?);
        let upper = match &window.to.value {
            Some(highest) => format!("{column} <= {}", highest.literal(connection)?),
            None => "1 = 0".to_owned(),
        };
        Ok(match lower {
            Some(lower) => format!("{lower} AND {upper}"),
            None if window.from.is_none() => format!("{upper} OR {column} IS NULL"),
            None => upper,
        })
    }

    /// An extra column, last in the row, for [`Sieve::admits`]. The server compares, since only it
    /// knows the collation.
    pub fn flags(&self, window: &Window, connection: &dyn Connection) -> Sql<String> {
        let flag = |watermark: Option<&Watermark>, flag| match watermark
            .and_then(|watermark| watermark.value.as_ref())
        {
            Some(value) => Sql::Ok(format!(
                "CASE WHEN {} = {} THEN {flag} ELSE 0 END",
                self.column,
                value.literal(connection)?
            )),
            None => Ok("0".to_owned()),
        };
        Ok(format!(
            "{} + {}",
            flag(window.from.as_ref(), AT_START)?,
            flag(Some(&window.to), AT_END)?
        ))
    }

    fn kind(&self, select: &Select<'_>, connection: &mut dyn Connection) -> Sql<Kind> {
        let field = connection.describe(&select.of(&self.column))?.pop();
        let field = field.filter(|field| field.is_orderable || field.kind.is_temporal());
        field.map(|field| field.kind).ok_or_else(|| {
            SqlError::Other(format!(
                "increColumn {} must be an exact number, a date, a time or text",
                self.column
            ))
        })
    }

    fn lower_bound(
        &self,
        last: Option<&Watermark>,
        select: &Select<'_>,
        connection: &mut dyn Connection,
    ) -> Sql<Option<String>> {
        let column = &self.column;
        if let Some(value) = last.and_then(|last| last.value.as_ref()) {
            return Ok(Some(format!("{column} >= {}", value.literal(connection)?)));
        }
        let Some(text) = &self.start_location else { return Ok(None) };
        let kind = self.kind(select, connection)?;
        let start = self
            .start(text, kind, select.dialect)
            .map_err(|error| SqlError::Other(format!("startLocation: {error}")))?;
        Ok(Some(format!(
            "{column} {} {}",
            if self.includes_start { ">=" } else { ">" },
            connection.literal(start)?
        )))
    }

    fn start<'a>(
        &self,
        text: &'a str,
        kind: Kind,
        dialect: Dialect,
    ) -> Result<Column<'a>, crate::RecordError> {
        // As in ChunJun, the count of digits gives the unit of a time since 1970.
        let since_1970 =
            text.parse::<i64>().ok().filter(|_| [10, 13, 16, 19].contains(&text.len())).and_then(
                |count| {
                    let nanos = count.checked_mul(10i64.pow(19 - text.len() as u32))?;
                    DateTime::constant(1970, 1, 1, 0, 0, 0, 0)
                        .checked_add(SignedDuration::from_nanos(nanos))
                        .ok()
                },
            );
        let value = since_1970.map_or(Column::String(text), Column::Instant);
        Ok(match kind {
            Kind::Integer | Kind::Unsigned | Kind::Year | Kind::Decimal(_) => {
                Decimal::new(text)?.into()
            }
            // SQLite compares whatever is stored, so the start must be spelled like that.
            _ if dialect == Dialect::Sqlite => Decimal::new(text).map_or(text.into(), |number| {
                if matches!(kind, Kind::Text(_)) { text.into() } else { number.into() }
            }),
            Kind::Instant(_) => value.as_instant(&self.formats)?.map(Column::Instant).into(),
            Kind::Date | Kind::Timestamp(_) => value.as_timestamp(&self.formats)?.into(),
            _ => text.into(),
        })
    }
}

/// Picks the rows at a window's ends that belong to it, during one scan.
pub(super) struct Sieve<'a> {
    window: &'a Window,
    key_columns: usize,
    /// In a table with no key, rows can be alike.
    seen: HashMap<[u8; 8], usize>,
}

impl<'a> Sieve<'a> {
    pub fn new(window: &'a Window, key_columns: usize) -> Self {
        Self { window, key_columns, seen: HashMap::new() }
    }

    #[inline]
    pub fn admits(&mut self, row: &Row) -> Sql<bool> {
        let Some(Column::Long(flags @ 1..)) = row.extra.get(row.extra.len().wrapping_sub(1)) else {
            return Ok(true);
        };
        let digest = digest(row, self.key_columns)?;
        let seen = self.seen.entry(digest).and_modify(|seen| *seen += 1).or_insert(1);
        let was_sent = flags & AT_START != 0
            && self.window.from.as_ref().is_some_and(|from| *seen <= from.ties.count(digest));
        let came_later = flags & AT_END != 0 && *seen > self.window.to.ties.count(digest);
        Ok(!was_sent && !came_later)
    }
}

/// Of the row's values, and of its key, which comes first in `extra`.
fn digest(row: &Row, key_columns: usize) -> Sql<[u8; 8]> {
    let mut key = Record::new();
    row.extra.iter().take(key_columns).try_for_each(|column| key.push(column).map(drop))?;
    let digest =
        Md5::new().chain_update(row.values.to_bytes()).chain_update(key.to_bytes()).finalize();
    Ok(std::array::from_fn(|index| digest[index]))
}

impl Ties {
    fn count(&self, digest: [u8; 8]) -> usize {
        self.0.partition_point(|tie| *tie <= digest) - self.0.partition_point(|tie| *tie < digest)
    }
}

impl From<Ties> for String {
    fn from(ties: Ties) -> Self {
        BASE64_STANDARD.encode(ties.0.as_flattened())
    }
}

impl TryFrom<String> for Ties {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(BASE64_STANDARD.decode(text)?.as_chunks().0.to_vec()))
    }
}
