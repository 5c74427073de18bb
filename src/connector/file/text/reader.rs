use std::path::Path;

use super::layout::{Layout, Preamble, file_error};
use super::rows::{Dialect, Position, Row};
use super::{delimiter, require_plain_utf8};
use crate::connector::file::columns::{column_type, constant};
use crate::connector::file::{find_files, fingerprint};
use crate::connector::{Context, JobError, Output, Params, Reader, Reject, Result, Slice};
use crate::record::{Column, ColumnType, DatePattern, Formats, Record, RecordError};

/// `txtfilereader`: one task for each delimited file.
pub(crate) struct TextReader {
    paths: Vec<String>,
    preamble: Preamble,
    /// Empty for `*`: every field, as text.
    columns: Vec<Source>,
    null_text: Option<String>,
    trims: bool,
    skips_empty_rows: Option<bool>,
    formats: Formats,
}

enum Source {
    Field {
        index: usize,
        kind: ColumnType,
        pattern: Option<DatePattern>,
    },
    /// A record of one column.
    Constant(Record),
}

/// Why a row is bad: the field at fault, if one is, and the cause.
type Flaw = (Option<usize>, String);

impl TextReader {
    pub fn new(params: &Params<'_>, context: &Context) -> Result<Self> {
        require_plain_utf8(params)?;
        params.get("fileFormat").choice(&[("csv", ()), ("text", ())])?;
        let (path, csv) = (params.get("path"), params.get("csvReaderConfig"));
        let paths: Vec<String> = path
            .items()
            .iter()
            .map(|item| item.required_text().map(str::to_owned))
            .collect::<Result<_>>()?;
        if paths.is_empty() {
            return Err(path.error("is required"));
        }

        let items = params.get("column").items();
        let is_all = matches!(items.as_slice(), [only] if only.value() == "*");
        let columns: Vec<Source> = items
            .iter()
            .filter(|_| !is_all)
            .map(|item| Source::new(item, &context.formats))
            .collect::<Result<_>>()?;
        let preamble = Preamble {
            dialect: dialect(params, &csv)?,
            skip_lines: params.get("skipLines").number()?.unwrap_or(0),
            has_header: params.get("skipHeader").flag()?.unwrap_or(false),
            expects_one_field: !columns.is_empty()
                && columns.iter().all(|source| !matches!(source, Source::Field { index: 1.., .. })),
        };
        Ok(Self {
            paths,
            preamble,
            columns,
            null_text: params.get("nullFormat").text()?.map(str::to_owned),
            trims: csv.get("trimWhitespace").flag()?.unwrap_or(false),
            skips_empty_rows: csv.get("skipEmptyRecords").flag()?,
            formats: context.formats.clone(),
        })
    }

    fn slice(&self, path: &Path, layout: &Layout) -> Result<Slice> {
        let name = |source: &Source| match source {
            Source::Field { index, .. } => layout.names.get(*index).cloned().unwrap_or_default(),
            Source::Constant(_) => String::new(),
        };
        let is_as_in_file = self.columns.is_empty() || layout.names.is_empty();
        let columns = if is_as_in_file {
            layout.names.clone()
        } else {
            self.columns.iter().map(name).collect()
        };
        let size = path.metadata().map_err(JobError::at(path))?.len();
        Ok(Slice { name: path.display().to_string(), size, columns, ..Slice::default() })
    }

    /// Fills `record` from `row`. Returns whether the row is one of data.
    #[inline]
    fn convert(
        &self,
        row: &Row<'_>,
        layout: &Layout,
        record: &mut Record,
        scratch: &mut String,
    ) -> Result<bool, Flaw> {
        if row.is_empty() {
            match self.skips_empty_rows {
                _ if row.fields.len() == 1 && layout.width != 1 => return Ok(false),
                Some(skips) if skips => return Ok(false),
                Some(_) => {}
                None => return Err((None, EMPTY_ROW.to_owned())),
            }
        }
        if let Some(field) = row.malformed {
            return Err((
                Some(field),
                "there is text after the closing quote; a quote inside a field is written twice"
                    .to_owned(),
            ));
        }
        let text = str::from_utf8(row.bytes).map_err(|error| {
            let field = row.fields.iter().position(|field| field.span.end > error.valid_up_to());
            (field, "it is not UTF-8 text; save the file as UTF-8".to_owned())
        })?;
        // Spreadsheets leave delimiters at the ends of rows.
        if row
            .fields
            .get(layout.width..)
            .is_none_or(|extra| !extra.iter().all(|field| row.is_empty_field(field)))
        {
            let (found, Layout { width, first_line, .. }) = (row.fields.len(), layout);
            return Err((
                None,
                format!("it has {found} fields, and line {first_line} has {width}"),
            ));
        }

        record.clear();
        let mut push = |record: &mut Record, index: usize, kind, pattern| {
            let field = row.fields.get(index).ok_or_else(|| {
                (Some(index), format!("the row has only {} fields", row.fields.len()))
            })?;
            let mut value = &text[field.span.clone()];
            if let Some(quote) =
                self.preamble.dialect.quote.filter(|_| field.has_doubled_quotes).map(char::from)
            {
                scratch.clear();
                value.split_inclusive(quote).step_by(2).for_each(|piece| scratch.push_str(piece));
                value = scratch;
            }
            self.push(record, value, field.is_quoted, kind, pattern)
                .map_err(|error| (Some(index), error.to_string()))
        };
        if self.columns.is_empty() {
            (0..layout.width)
                .try_for_each(|index| push(record, index, ColumnType::String, None))?;
        }
        for source in &self.columns {
            match source {
                Source::Field { index, kind, pattern } => {
                    push(record, *index, *kind, pattern.as_ref())?
                }
                Source::Constant(value) => {
                    _ = record.push(value.get(0)).map_err(|error| (None, error.to_string()))?
                }
            }
        }
        Ok(true)
    }

    #[inline]
    fn push(
        &self,
        record: &mut Record,
        value: &str,
        is_quoted: bool,
        kind: ColumnType,
        pattern: Option<&DatePattern>,
    ) -> Result<(), RecordError> {
        let is_text = matches!(kind, ColumnType::String | ColumnType::Bytes);
        let value = if !is_text || (self.trims && !is_quoted) { value.trim_ascii() } else { value };
        // Quotes make it text, in a column that can hold text.
        let is_null = (!is_text && value.is_empty())
            || (!(is_text && is_quoted) && self.null_text.as_deref() == Some(value));
        match pattern {
            _ if is_null => record.push(Column::Null),
            Some(pattern) => record.push(pattern.parse(value)?),
            None => record.push_parsed(kind, value, &self.formats),
        }
        .map(drop)
    }
}

const EMPTY_ROW: &str = "the row is empty, and may or may not be data; set `csvReaderConfig.skipEmptyRecords` to true to \
                         leave such rows out, or to false to keep them";

impl Reader for TextReader {
    fn fingerprint(&self) -> Result<Vec<(String, String)>> {
        fingerprint(&find_files(&self.paths)?)
    }

    fn split(&self, _parallel: usize) -> Result<Vec<Slice>> {
        let mut slices: Vec<Slice> = Vec::new();
        for path in find_files(&self.paths)? {
            let slice = self.slice(&path, &self.preamble.open(&path)?.1)?;
            let folded = |slice: &Slice| slice.columns.join(", ").to_lowercase();
            // Columns pair up by position, so another order would put values in the wrong place.
            if let Some(first) = slices.iter().find(|first| !first.columns.is_empty())
                && !slice.columns.is_empty()
                && folded(first) != folded(&slice)
            {
                let describe = |slice: &Slice| {
                    format!("{} has the columns {}", slice.name, slice.columns.join(", "))
                };
                return Err(JobError::Failed(format!(
                    "{}, but {}",
                    describe(first),
                    describe(&slice)
                )));
            }
            slices.push(slice);
        }
        Ok(slices)
    }

    fn read(&self, slice: &Slice, output: &mut Output<'_>) -> Result<()> {
        let path = Path::new(&slice.name);
        let (mut rows, layout) = self.preamble.open(path)?;
        if let Some(position) = output.position() {
            let (offset, line) = serde_json::from_slice(position)?;
            rows.seek(Position { offset, line }).map_err(JobError::at(path))?;
        }
        let (mut record, mut scratch, mut position) = (Record::new(), String::new(), Vec::new());
        while let Some(row) = rows.next().map_err(|error| file_error(path, error))? {
            position.clear();
            for (mark, number) in [(b'[', row.end.offset), (b',', row.end.line)] {
                position.push(mark);
                position.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            }
            position.push(b']');
            match self.convert(&row, &layout, &mut record, &mut scratch) {
                Ok(true) => output.send(&record, &position)?,
                Ok(false) => {}
                Err(flaw) => output.reject(reject(&row, &layout, flaw), &position)?,
            }
            output.report_progress(row.end.offset);
        }
        Ok(())
    }
}

#[cold]
fn reject(row: &Row<'_>, layout: &Layout, (field, mut cause): Flaw) -> Reject {
    if row.line == layout.first_line && field.is_some() {
        cause.push_str("; if this line is a header, set `skipHeader` to true");
    }
    // Bytes that are not UTF-8 are kept as \xNN, so that the row can be recovered.
    let escape = |chunk: std::str::Utf8Chunk<'_>| {
        format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())
    };
    Reject {
        line: Some(row.line),
        column: field.map(|index| index + 1),
        column_name: field.and_then(|index| layout.names.get(index).cloned()),
        cause,
        data: row.bytes.utf8_chunks().map(escape).collect(),
        ..Reject::default()
    }
}

impl Source {
    fn new(column: &Params<'_>, formats: &Formats) -> Result<Self> {
        if !column.value().is_object() {
            return Err(column
                .error("must be an object with `index` or `value`; \"*\" can only stand alone"));
        }
        let kind = column_type(column)?;
        let pattern = column.get("format").date_pattern()?.filter(|_| kind == ColumnType::Date);
        match (column.get("index").number()?, column.get("value").text()?) {
            (Some(index), None) => Ok(Self::Field { index, kind, pattern }),
            (None, Some(text)) => {
                constant(column, text, kind, pattern.as_ref(), formats).map(Self::Constant)
            }
            _ => Err(column.error("needs either `index` or `value`")),
        }
    }
}

fn dialect(params: &Params<'_>, csv: &Params<'_>) -> Result<Dialect> {
    let (place, qualifier) = (params.get("fieldDelimiter"), csv.get("textQualifier"));
    let delimiter = delimiter(&place, ",")?;
    let quote = match qualifier.text()?.unwrap_or("\"").as_bytes() {
        [quote] => csv.get("useTextQualifier").flag()?.unwrap_or(true).then_some(*quote),
        _ => return Err(qualifier.error("must be one ASCII character")),
    };
    if delimiter.chars().count() != 1
        || delimiter.contains(['\r', '\n'])
        || Some(delimiter.as_bytes()[0]) == quote
    {
        return Err(place.error("must be one character, other than a line ending or the quote"));
    }
    // Reading on without these would change values, so they are refused and not ignored.
    csv.get("escapeMode").choice(&[("1", ())])?;
    csv.get("useComments").choice(&[("false", ())])?;
    csv.ignore(&["safetySwitch", "comment"]);
    Ok(Dialect { delimiter: delimiter.into_bytes(), quote })
}
