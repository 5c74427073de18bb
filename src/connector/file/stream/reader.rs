use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::DateTime;

use crate::connector::file::cast::{Cast, Spelling};
use crate::connector::file::field_type::FieldType;
use crate::connector::{Context, Output, Params, Reader, Result, Slice};
use crate::record::{Column, ColumnType, Formats, MAX_RECORD_BYTES, Record, RecordError};

/// Makes `sliceRecordCount` rows for each of the job's channels.
pub(crate) struct StreamReader {
    rows_per_slice: u64,
    columns: Vec<Generator>,
}

enum Generator {
    /// A record of one column.
    Constant(Record),
    Long(RangeInclusive<i64>),
    Double(RangeInclusive<i64>),
    /// The odds of false and of true.
    Bool(u64, u64),
    /// A start, and the most seconds after it.
    Timestamp(DateTime, i64),
    /// Letters and digits, of a length in this range.
    Text(ColumnType, RangeInclusive<usize>),
}

impl StreamReader {
    pub fn new(params: &Params<'_>, context: &Context) -> Result<Self> {
        let (count, columns) = (params.get("sliceRecordCount"), params.get("column"));
        let rows_per_slice =
            count.limit()?.ok_or_else(|| count.error("is required, and must be at least 1"))?;
        let generators: Vec<_> = columns
            .items()
            .iter()
            .map(|column| Generator::new(column, &context.formats))
            .collect::<Result<_>>()?;
        if generators.is_empty() {
            return Err(columns.error("is required"));
        }
        Ok(Self { rows_per_slice, columns: generators })
    }
}

impl Reader for StreamReader {
    fn split(&self, parallel: usize) -> Result<Vec<Slice>> {
        Ok((0..parallel)
            .map(|index| Slice {
                name: format!("stream {index}"),
                size: self.rows_per_slice,
                ..Slice::default()
            })
            .collect())
    }

    fn read(&self, slice: &Slice, output: &mut Output<'_>) -> Result<()> {
        let sent: u64 = output.position().map_or(Ok(0), serde_json::from_slice)?;
        let (mut record, mut random, mut text) =
            (Record::new(), fastrand::Rng::new(), String::new());
        let varies = !self.columns.iter().all(|column| matches!(column, Generator::Constant(_)));
        for row in sent + 1..=slice.size {
            if varies || record.is_empty() {
                record.clear();
                self.columns
                    .iter()
                    .try_for_each(|column| column.push(&mut record, &mut random, &mut text))?;
            }
            output.send(&record, itoa::Buffer::new().format(row).as_bytes())?;
            output.report_progress(row);
        }
        Ok(())
    }
}

impl Generator {
    fn new(column: &Params<'_>, formats: &Formats) -> Result<Self> {
        let field = FieldType::of(column)?.unwrap_or(FieldType::Text(None));
        let (kind, pattern) = (field.column_type(), column.get("dateFormat").date_pattern()?);
        let cast = |field| Cast::new(field, pattern.clone(), &Spelling::plain(formats));
        let (value, random) = (column.get("value"), column.get("random"));
        let bounds = match (value.text()?, random.text()?) {
            (Some(text), _) => {
                return cast(field).constant(&value, text).map(Self::Constant);
            }
            (None, Some(bounds)) => bounds.split_once(','),
            (None, None) => return Err(column.error("needs `value` or `random`")),
        };
        let invalid =
            |why: &str| random.error(format!("must be two values with a comma between, {why}"));
        let (low, high) = bounds.ok_or_else(|| invalid("such as \"0,10\""))?;
        let bound_type = if kind == ColumnType::Date { field } else { FieldType::Integer(64) };
        let [low, high] = [low, high].map(|bound| cast(bound_type).constant(&random, bound.trim()));
        let (low, high) = (low?, high?);

        match (kind, low.get(0).unwrap_or(Column::Null), high.get(0).unwrap_or(Column::Null)) {
            (ColumnType::Date, low, high) => {
                match (low.as_timestamp(formats)?, high.as_timestamp(formats)?) {
                    (Some(low), Some(high)) if low <= high => {
                        Ok(Self::Timestamp(low, high.duration_since(low).as_secs()))
                    }
                    _ => Err(invalid("the earlier first")),
                }
            }
            (ColumnType::Bool, Column::Long(no @ 0..), Column::Long(yes @ 0..))
                if no > 0 || yes > 0 =>
            {
                Ok(Self::Bool(no.unsigned_abs(), yes.unsigned_abs()))
            }
            (ColumnType::Long, Column::Long(low), Column::Long(high)) if low <= high => {
                Ok(Self::Long(low..=high))
            }
            (ColumnType::Double, Column::Long(low), Column::Long(high)) if low <= high => {
                Ok(Self::Double(low..=high))
            }
            (
                ColumnType::String | ColumnType::Bytes,
                Column::Long(low @ 0..),
                Column::Long(high),
            ) if low <= high && high < MAX_RECORD_BYTES as i64 => {
                Ok(Self::Text(kind, low as usize..=high as usize))
            }
            _ => Err(invalid("the lower first, and both in range for the type")),
        }
    }

    fn push(
        &self,
        record: &mut Record,
        random: &mut fastrand::Rng,
        text: &mut String,
    ) -> Result<(), RecordError> {
        match self {
            Self::Constant(value) => record.push(value.get(0)),
            Self::Long(range) => record.push(random.i64(range.clone())),
            Self::Double(range) => record.push(random.i64(range.clone()) as f64 + random.f64()),
            Self::Bool(no, yes) => record.push(random.u64(..no + yes) >= *no),
            Self::Timestamp(start, seconds) => record
                .push(start.saturating_add(SignedDuration::from_secs(random.i64(0..=*seconds)))),
            Self::Text(kind, lengths) => {
                text.clear();
                text.extend((0..random.usize(lengths.clone())).map(|_| random.alphanumeric()));
                record.push(if *kind == ColumnType::Bytes {
                    Column::Bytes(text.as_bytes())
                } else {
                    Column::String(text)
                })
            }
        }
        .map(drop)
    }
}
