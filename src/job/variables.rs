//! `${name}` in job files.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;

use super::syntax::{is_secret, leaves, line_at};
use crate::connector::{JobError, Result};

/// Values for a job file's `${name}`s.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// Reads DataX's spelling: `-Dday=2024-02-29 -Dwhere='id > 5'`. A value runs to the next ` -D`,
    /// and loses a pair of quotes around it.
    ///
    /// # Errors
    /// [`JobError::Invalid`] if the text is not of that form.
    pub fn parse(text: &str) -> Result<Self> {
        let invalid = || {
            JobError::Invalid(
                "variables must be given as \"-Dname=value -Dother=value\"".to_owned(),
            )
        };
        let (mut variables, mut rest) = (Self::default(), text.trim());
        while !rest.is_empty() {
            let (name, after) = definition(rest).ok_or_else(invalid)?;
            let quoted = ['\'', '"']
                .into_iter()
                .find_map(|quote| after.strip_prefix(quote)?.split_once(quote));
            let (value, next) = quoted
                .filter(|(_, next)| next.is_empty() || definition(next.trim_start()).is_some())
                .unwrap_or_else(|| {
                    let mut blanks = after.match_indices(char::is_whitespace).map(|(at, _)| at);
                    after.split_at(
                        blanks
                            .find(|at| definition(after[*at..].trim_start()).is_some())
                            .unwrap_or(after.len()),
                    )
                });
            variables.set(name, value);
            rest = next.trim_start();
        }
        Ok(variables)
    }

    /// Sets one variable.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    /// Replaces `${name}`, and `$name` if it is set. Inside a string the value is escaped, so it
    /// stays text. Comments are left alone, and `$${` stands for `${`.
    pub(super) fn substitute(&self, text: &str) -> Result<String> {
        let (mut result, mut rest, mut quote) = (String::with_capacity(text.len()), text, None);
        while let Some(c) = rest.chars().next() {
            let length = match (c, quote) {
                ('$', _) if rest.starts_with("$${") => {
                    rest = &rest[1..];
                    2
                }
                ('$', _) => {
                    match reference(rest).map(|(name, length)| (name, length, self.0.get(name))) {
                        Some((_, length, Some(value))) => {
                            result.push_str(
                                &quote.map_or_else(|| value.clone(), |quote| escape(value, quote)),
                            );
                            rest = &rest[length..];
                            0
                        }
                        Some((name, _, None)) if rest.starts_with("${") => {
                            let line = line_at(text, text.len() - rest.len());
                            return Err(JobError::Invalid(format!(
                                "line {line}: ${{{name}}} is not set; pass -p \"-D{name}=...\""
                            )));
                        }
                        _ => 1,
                    }
                }
                ('/', None) if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
                ('/', None) if rest.starts_with("/*") => rest.find("*/").unwrap_or(rest.len()),
                ('\\', Some(_)) => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
                ('"' | '\'', _) => {
                    quote = if quote == Some(c) { None } else { quote.or(Some(c)) };
                    1
                }
                _ => c.len_utf8(),
            };
            result.push_str(&rest[..length]);
            rest = &rest[length..];
        }
        Ok(result)
    }
}

/// Names only, since values may be passwords.
impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// A bare `$name` that is not set stays in the text, which outside a password is usually a slip.
pub(super) fn unset_bare_names(document: &Value) -> Vec<String> {
    let mut found = Vec::new();
    leaves("job".to_owned(), "job", &document["job"], &mut found);
    let warning = |(path, key, value): (String, &str, &Value)| {
        // A URL can hold a password too, so the name is not repeated.
        let text = value.as_str().filter(|_| !is_secret(key))?;
        let has_name = text
            .split('$')
            .skip(1)
            .any(|after| after.starts_with(|c: char| c.is_ascii_alphabetic()));
        has_name.then(|| format!("{path} has a `$name` that no -p sets, so it is kept as written"))
    };
    found.into_iter().filter_map(warning).collect()
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}

/// The name in a leading `-Dname=`, and what follows.
fn definition(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix("-D")?.split_once('=').filter(|(name, _)| is_name(name))
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
}

/// The name in a leading `${name}` or `$name`, and the length of that reference.
fn reference(text: &str) -> Option<(&str, usize)> {
    match text.strip_prefix("${") {
        Some(inner) => inner
            .split_once('}')
            .filter(|(name, _)| is_name(name))
            .map(|(name, _)| (name, name.len() + 3)),
        None => Some(split_name(&text[1..]).0)
            .filter(|name| !name.is_empty())
            .map(|name| (name, name.len() + 1)),
    }
}

fn escape(value: &str, quote: char) -> String {
    let escaped = |c: char| {
        if c == quote || c == '\\' || c < ' ' {
            format!("\\u{:04x}", u32::from(c))
        } else {
            c.into()
        }
    };
    value.chars().map(escaped).collect()
}
