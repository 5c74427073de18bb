//! The top of a delimited file: where its rows start, how wide they are, and whether it is being
//! read the way it was written.

use super::rows::{Dialect, Field, Row, Rows};
use crate::connector::file::charset::NOT_UTF8;
use crate::connector::file::selection::Shape;
use crate::connector::file::window::{Position, Window, error_at};
use crate::connector::{DataType, Result};

pub(super) const TEXT_AFTER_QUOTE: &str = "there is text after the closing quote; a quote inside a field is written twice, and \
    a file that quotes nothing needs `csvReaderConfig.useTextQualifier` set to false";

/// How many lines of one field may stand above a table and still be taken for its title.
pub(super) const TITLE_LINES: u64 = 8;

#[derive(Debug)]
pub(super) struct Preamble {
    pub dialect: Dialect,
    pub skip_lines: u64,
    pub has_header: bool,
    /// The job has said that one field is all it wants, so other delimiters in it are just text.
    pub expects_one_field: bool,
    /// Every field is read, so the blank ones that a spreadsheet left after the header are not columns.
    pub trims_header: bool,
}

#[derive(Debug)]
pub(super) struct Layout {
    /// Empty without a header.
    pub names: Vec<String>,
    /// The fields of the header or the first row, which every row must match. 0 for an empty file.
    pub width: usize,
    pub first_line: u64,
    /// The header has a space after every delimiter, so in the rows that space is not data either.
    pub is_spaced: bool,
    /// Of the first row of data.
    pub start: Position,
}

impl Layout {
    pub fn shape(&self) -> Shape {
        Shape { names: self.names.clone(), types: vec![DataType::Text; self.width] }
    }
}

impl Preamble {
    pub fn inspect(&self, name: &str, window: Window<'_>) -> Result<Layout> {
        let mut rows = Rows::new(window, &self.dialect);
        while rows.position().line <= self.skip_lines && rows.skip_line()? {}
        let top = rows.position();

        let (layout, is_lone_field) = loop {
            let before = rows.position();
            let Some(row) = rows.next()? else {
                return Ok(Layout {
                    names: Vec::new(),
                    width: 0,
                    first_line: 0,
                    is_spaced: false,
                    start: rows.position(),
                });
            };
            if row.is_empty() && (self.has_header || row.fields.len() == 1) {
                continue;
            }
            if let Some(why) = self.misreading(&row) {
                return Err(error_at(name, row.line, why));
            }
            let blanks =
                row.fields.iter().rev().take_while(|field| row.is_empty_field(field)).count();
            let width =
                row.fields.len() - if self.has_header && self.trims_header { blanks } else { 0 };
            let fields = if self.has_header { &row.fields[..width] } else { &[] };
            let names =
                fields.iter().map(|field| self.name_of(&row, field)).collect::<Result<_, _>>();
            let names = names.map_err(|why| error_at(name, row.line, why))?;
            let follows_space = |field: &Field| {
                let start = field.span.start - 2 * usize::from(field.is_quoted);
                row.bytes.get(start) == Some(&b' ') && self.dialect.delimiter != b" "
            };
            let is_spaced = fields.len() > 1 && fields[1..].iter().all(follows_space);
            let start = match row.fields.len() {
                _ if self.has_header => row.end,
                // In a file of one column, the empty lines just passed may be values.
                1 => top,
                _ => before,
            };
            let is_lone_field = row.filled_fields() == 1 && !row.is_empty_field(&row.fields[0]);
            break (Layout { names, width, first_line: row.line, is_spaced, start }, is_lone_field);
        };

        let may_be_title =
            is_lone_field && (self.has_header || layout.width == 1) && !self.expects_one_field;
        while let Some(row) = may_be_title.then(|| rows.next()).transpose()?.flatten() {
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
                    return Err(error_at(name, layout.first_line, why));
                }
            }
        }
        Ok(layout)
    }

    fn name_of(&self, header: &Row<'_>, field: &Field) -> Result<String, String> {
        let text = String::from_utf8_lossy(&header.bytes[field.span.clone()]);
        let mut name = text.to_string();
        if field.has_escapes {
            self.dialect.unescape(&text, &mut name)?;
        }
        Ok(name.trim().to_owned())
    }

    /// What the first row shows to be wrong with the job's idea of the file.
    fn misreading(&self, row: &Row<'_>) -> Option<String> {
        let Ok(text) = str::from_utf8(row.bytes) else {
            // A bad row of data is rejected as such, but a header has no other way to fail.
            return self.has_header.then(|| NOT_UTF8.to_owned());
        };
        // UTF-16 with no byte order mark is often valid UTF-8 too.
        if text.chars().skip(1).step_by(2).take(2).eq(['\0'; 2]) || text.starts_with('\0') {
            return Some(NOT_UTF8.to_owned());
        }
        if self.expects_one_field {
            return None;
        }
        let is_cut_wrongly =
            row.malformed.is_some() || (row.fields.len() == 1 && !row.fields[0].is_quoted);
        let others = [(';', ";"), ('\t', "\\t"), ('|', "|"), (',', ",")].into_iter();
        let mut others = others
            .filter(|(other, _)| self.dialect.delimiter != [*other as u8] && text.contains(*other));
        let Some((_, spelled)) = others.next().filter(|_| is_cut_wrongly) else {
            return row.malformed.filter(|_| self.has_header).map(|_| TEXT_AFTER_QUOTE.to_owned());
        };
        Some(format!(
            "the fields seem to be separated by `{spelled}`; set `fieldDelimiter` to \"{spelled}\", or if the line is a \
             title, `skipLines`, or if the file has one column, list just index 0 in `column`"
        ))
    }
}
