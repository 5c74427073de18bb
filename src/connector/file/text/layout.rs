//! The top of a delimited file: where its rows start, how wide they are, and whether it is being
//! read the way it was written.

use std::fs::File;
use std::path::Path;

use super::rows::{Dialect, Field, Row, RowError, Rows};
use crate::connector::{JobError, Result};

/// How many lines of one field may stand above a table and still be taken for its title.
const TITLE_LINES: u64 = 8;

#[derive(Debug)]
pub(super) struct Preamble {
    pub dialect: Dialect,
    pub skip_lines: u64,
    pub has_header: bool,
    /// The job has said that one field is all it wants, so other delimiters in it are just text.
    pub expects_one_field: bool,
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    /// Empty without a header.
    pub names: Vec<String>,
    /// The fields of the header or the first row, which every row must match. 0 for an empty file.
    pub width: usize,
    pub first_line: u64,
}

pub(super) fn file_error(path: &Path, error: RowError) -> JobError {
    match error {
        RowError::Io(source) => JobError::at(path)(source),
        other => JobError::Failed(format!("{}, {other}", path.display())),
    }
}

impl Preamble {
    /// Opens the file at its first row of data.
    pub fn open(&self, path: &Path) -> Result<(Rows<File>, Layout)> {
        let failed = |error| file_error(path, error);
        let misread = |line: u64, why: &str| {
            JobError::Failed(format!("{}, line {line}: {why}", path.display()))
        };
        let file = File::open(path).map_err(JobError::at(path))?;
        let mut rows = Rows::new(file, self.dialect.clone()).map_err(JobError::at(path))?;

        while rows.position().line <= self.skip_lines && rows.next().map_err(failed)?.is_some() {}
        let top = rows.position();

        let (start, layout, is_lone_field) = loop {
            let before = rows.position();
            let Some(row) = rows.next().map_err(failed)? else {
                return Ok((rows, Layout::default()));
            };
            if row.is_empty() && (self.has_header || row.fields.len() == 1) {
                continue;
            }
            if let Some(why) = self.misreading(&row) {
                return Err(misread(row.line, &why));
            }
            let name = |field: &Field| {
                String::from_utf8_lossy(&row.bytes[field.span.clone()]).trim().to_owned()
            };
            let names =
                if self.has_header { row.fields.iter().map(name).collect() } else { Vec::new() };
            let start = match row.fields.len() {
                _ if self.has_header => row.end,
                // In a file of one column, the empty lines just passed may be values.
                1 => top,
                _ => before,
            };
            let is_lone_field = row.filled_fields() == 1 && !row.is_empty_field(&row.fields[0]);
            break (
                start,
                Layout { names, width: row.fields.len(), first_line: row.line },
                is_lone_field,
            );
        };

        let may_be_title =
            is_lone_field && (self.has_header || layout.width == 1) && !self.expects_one_field;
        while let Some(row) =
            may_be_title.then(|| rows.next()).transpose().map_err(failed)?.flatten()
        {
            match row.filled_fields() {
                0 => {}
                1 if row.line > layout.first_line + TITLE_LINES => break,
                1 => {}
                fields => {
                    let (line, skip) = (row.line, row.line - 1);
                    let why = format!(
                        "this looks like a title, since it has one field and line {line} has {fields}; set \
                         `skipLines` to {skip} to pass over it"
                    );
                    return Err(misread(layout.first_line, &why));
                }
            }
        }
        if rows.position() != start {
            rows.seek(start).map_err(JobError::at(path))?;
        }
        Ok((rows, layout))
    }

    /// What the first row shows to be wrong with the job's idea of the file.
    fn misreading(&self, row: &Row<'_>) -> Option<String> {
        let Ok(text) = str::from_utf8(row.bytes) else {
            // A bad row of data is rejected as such, but a header has no other way to fail.
            return self
                .has_header
                .then(|| "the file is not UTF-8 text; save it as UTF-8".to_owned());
        };
        if self.expects_one_field {
            return None;
        }
        let is_cut_wrongly =
            row.malformed.is_some() || (row.fields.len() == 1 && !row.fields[0].is_quoted);
        let others = [(';', ";"), ('\t', "\\t"), ('|', "|"), (',', ",")].into_iter();
        let mut others = others
            .filter(|(other, _)| self.dialect.delimiter != [*other as u8] && text.contains(*other));
        let (_, spelled) = others.next().filter(|_| is_cut_wrongly)?;
        Some(format!(
            "the fields seem to be separated by `{spelled}`; set `fieldDelimiter` to \"{spelled}\", or if the line is a \
             title, `skipLines`, or if the file has one column, list just index 0 in `column`"
        ))
    }
}
