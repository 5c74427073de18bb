//! Finding the keys of JSON Lines, and the narrowest type that holds all the values of each.

use super::object::{Keys, for_each_member};
use crate::connector::file::selection::Shape;
use crate::connector::file::window::{Window, error_at};
use crate::connector::{DataType, JobError, Result};
use crate::record::{Decimal, MAX_COLUMNS};

#[derive(Default)]
pub(super) struct Survey {
    keys: Keys,
    seen: Vec<Seen>,
    first_error: Option<JobError>,
}

#[derive(Default, Clone, Copy)]
struct Seen {
    text: bool,
    boolean: bool,
    integer: bool,
    other_number: bool,
    /// A number that a double would change.
    long_number: bool,
}

impl Survey {
    /// Takes in up to `most_lines`. Bad ones are left for the run to reject.
    pub fn add(&mut self, name: &str, mut window: Window<'_>, most_lines: u64) -> Result<()> {
        while window.position().line <= most_lines
            && let Some((length, with_ending)) = window.measure_line()?
        {
            let (line, mut likely) = (window.data()[..length].trim_ascii(), 0);
            let known = self.seen.len();
            let taken = for_each_member(line, |key, span| {
                let index = self.keys.find(key, likely).unwrap_or_else(|| self.keys.add(key));
                if index >= MAX_COLUMNS {
                    return Err(String::new());
                }
                self.seen.resize(self.keys.names.len(), Seen::default());
                self.seen[index].add(&line[span]);
                likely = index + 1;
                Ok(())
            });
            if self.keys.names.len() > MAX_COLUMNS {
                return Err(window.error(format!("the keys are over the limit of {MAX_COLUMNS}")));
            }
            if let (Err(cause), false) = (taken, line.is_empty()) {
                self.keys.truncate(known);
                self.seen.truncate(known);
                self.first_error
                    .get_or_insert_with(|| error_at(name, window.position().line, cause));
            }
            window.consume(with_ending, 1);
        }
        Ok(())
    }

    /// `is_complete` says whether every line was taken in.
    pub fn shape(self, is_complete: bool) -> Result<Shape> {
        match self.first_error {
            Some(error) if self.seen.is_empty() => Err(error),
            _ => Ok(Shape {
                names: self.keys.names,
                types: self.seen.iter().map(|seen| seen.data_type(is_complete)).collect(),
            }),
        }
    }
}

impl Seen {
    #[inline]
    fn add(&mut self, json: &[u8]) {
        match json {
            [] | [b'n', ..] => {}
            [b't' | b'f', ..] => self.boolean = true,
            [b'"' | b'{' | b'[', ..] => self.text = true,
            _ => {
                let number = str::from_utf8(json).unwrap_or_default();
                *if number.parse::<i64>().is_ok() {
                    &mut self.integer
                } else {
                    &mut self.other_number
                } = true;
                self.long_number = self.long_number || !fits_a_double(number);
            }
        }
    }

    fn data_type(self, is_complete: bool) -> DataType {
        match (self.text, self.boolean, self.integer, self.other_number) {
            (false, true, false, false) => DataType::Bool,
            (false, false, true, false) => DataType::Long,
            (false, false, _, true) if is_complete && !self.long_number => DataType::Double,
            (false, false, _, true) => DataType::Decimal(None),
            _ => DataType::Text,
        }
    }
}

/// Whether the nearest double prints as the same number.
#[inline]
fn fits_a_double(number: &str) -> bool {
    if number.len() <= f64::DIGITS as usize && !number.contains(['e', 'E']) {
        return true;
    }
    let plain = |text: &str| {
        let plain = Decimal::new(text).ok()?.to_plain();
        Some(if plain.contains('.') {
            plain.trim_end_matches('0').trim_end_matches('.').to_owned()
        } else {
            plain
        })
    };
    number
        .parse::<f64>()
        .is_ok_and(|double| double.is_finite() && plain(&format!("{double:e}")) == plain(number))
}
