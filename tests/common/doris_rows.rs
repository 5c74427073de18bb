//! How the double reads the body of a load, with the traps of the real servers.

use std::collections::BTreeMap;

use serde_json::Value;

/// A value for each of the table's columns.
pub type Row = Vec<Option<String>>;

/// The rows of `body`, with `None` for each that a server would filter.
pub fn parse(
    is_doris: bool,
    headers: &BTreeMap<String, String>,
    table: &[String],
    body: &[u8],
) -> Vec<Option<Row>> {
    let header = |name: &str| headers.get(name).map(String::as_str);
    let Ok(body) = str::from_utf8(body) else { return vec![None] };
    if header("format") == Some("json") {
        let is_by_line = !is_doris || header("read_json_by_line") == Some("true");
        if !is_by_line || header("strip_outer_array") == Some("true") {
            return vec![None];
        }
        return body.lines().map(|line| json_row(line, table)).collect();
    }

    let names: Vec<&str> =
        header("columns").unwrap().split(',').map(|name| name.trim().trim_matches('`')).collect();
    let line_header = if is_doris { "line_delimiter" } else { "row_delimiter" };
    let csv = Csv {
        separator: unspell(header("column_separator").unwrap_or("\t")),
        delimiter: unspell(header(line_header).unwrap_or("\n")),
        enclose: header("enclose").and_then(|text| text.chars().next()),
        escape: header("escape").and_then(|text| text.chars().next()),
    };
    let (mut rest, mut rows) = (body.trim_start_matches('\u{feff}'), Vec::new());
    while !rest.is_empty() {
        if let Some(after_empty_line) = rest.strip_prefix(&csv.delimiter) {
            rest = after_empty_line;
            continue;
        }
        let fields = csv.line(&mut rest);
        let value = |column: &String| {
            fields[names.iter().position(|name| name.eq_ignore_ascii_case(column))?].clone()
        };
        rows.push((fields.len() == names.len()).then(|| table.iter().map(value).collect()));
    }
    rows
}

/// Keys match with their case, and a column without one is NULL.
fn json_row(line: &str, table: &[String]) -> Option<Row> {
    let mut object: serde_json::Map<String, Value> = serde_json::from_str(line).ok()?;
    table.iter().find(|column| object.contains_key(*column))?;
    let value = |column: &String| match object.remove(column)? {
        Value::Null => None,
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    };
    Some(table.iter().map(value).collect())
}

/// `\x0102` is two bytes.
fn unspell(text: &str) -> String {
    let Some(hex) = text.strip_prefix("\\x") else { return text.to_owned() };
    let byte = |at: usize| char::from(u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    (0..hex.len()).step_by(2).map(byte).collect()
}

struct Csv {
    separator: String,
    delimiter: String,
    enclose: Option<char>,
    escape: Option<char>,
}

impl Csv {
    fn line(&self, rest: &mut &str) -> Vec<Option<String>> {
        let mut fields = vec![self.field(rest)];
        while let Some(next) = rest.strip_prefix(&self.separator) {
            *rest = next;
            fields.push(self.field(rest));
        }
        *rest = rest.strip_prefix(&self.delimiter).unwrap_or(rest);
        fields
    }

    fn field(&self, rest: &mut &str) -> Option<String> {
        if let Some(inside) = self.enclose.and_then(|quote| rest.strip_prefix(quote)) {
            let (mut letters, mut text) = (inside.chars(), String::new());
            while let Some(letter) = letters.next().filter(|letter| Some(*letter) != self.enclose) {
                text.extend(if Some(letter) == self.escape {
                    letters.next()
                } else {
                    Some(letter)
                });
            }
            *rest = letters.as_str();
            return Some(text).filter(|_| !inside.starts_with("\\N\""));
        }
        let line_end = rest.find(&self.delimiter).unwrap_or(rest.len());
        let end = rest[..line_end].find(&self.separator).unwrap_or(line_end);
        let (text, after) = rest.split_at(end);
        *rest = after;
        let text = text.strip_suffix('\r').filter(|_| after.starts_with('\n')).unwrap_or(text);
        (text != "\\N").then(|| text.to_owned())
    }
}
