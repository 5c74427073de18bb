//! JSON as DataX's job files have it: with comments and trailing commas.

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde_json::{Map, Value};

use crate::connector::{JobError, Result};

/// Numbers become strings, so that no digit is lost and quoting them changes nothing.
pub(super) fn parse(text: &str) -> Result<Value> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let options = jsonc_parser::ParseOptions { allow_missing_commas: false, ..Default::default() };
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &options);
    match parsed.map_err(|error| JobError::Invalid(format!("not valid JSON: {error}")))?.value {
        Some(root @ ast::Value::Object(_)) => convert(root, text),
        _ => {
            Err(JobError::Invalid("a job file must be a JSON object with the key `job`".to_owned()))
        }
    }
}

fn convert(node: ast::Value<'_>, text: &str) -> Result<Value> {
    Ok(match node {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(literal) => literal.value.into(),
        ast::Value::NumberLit(literal) => literal.value.into(),
        ast::Value::StringLit(literal) => literal.value.into(),
        ast::Value::Array(array) => {
            array.elements.into_iter().map(|item| convert(item, text)).collect::<Result<_>>()?
        }
        ast::Value::Object(object) => {
            let mut map = Map::new();
            for property in object.properties {
                let (start, key) = (property.start(), property.name.into_string());
                if map.insert(key.clone(), convert(property.value, text)?).is_some() {
                    let line = line_at(text, start);
                    return Err(JobError::Invalid(format!(
                        "line {line}: the key `{key}` is given twice in one object"
                    )));
                }
            }
            Value::Object(map)
        }
    })
}

pub(super) fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

/// Every value that is not an object or a list, with its path and its key. A list of one has the
/// path of its item, so that Addax's spelling and DataX's are alike.
pub(super) fn leaves<'a>(
    path: String,
    key: &'a str,
    value: &'a Value,
    found: &mut Vec<(String, &'a str, &'a Value)>,
) {
    match value {
        Value::Object(object) => object
            .iter()
            .for_each(|(key, value)| leaves(format!("{path}.{key}"), key, value, found)),
        Value::Array(items) if items.len() == 1 => leaves(path, key, &items[0], found),
        Value::Array(items) => (0..).zip(items).for_each(|(index, item): (usize, _)| {
            leaves(format!("{path}[{index}]"), key, item, found)
        }),
        leaf => found.push((path, key, leaf)),
    }
}

pub(super) fn is_secret(key: &str) -> bool {
    let key = key.to_lowercase();
    ["password", "accesskey", "secret", "token"].iter().any(|ending| key.ends_with(ending))
}
