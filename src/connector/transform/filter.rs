//! `dx_filter`, which leaves out the rows that match.

use std::cmp::Ordering;

use jiff::civil::DateTime;
use regex::Regex;

use super::{ColumnIndex, Transformed, Transformer, paras};
use crate::connector::{Context, Params, Result, Slice};
use crate::record::{Column, Formats, Record, RecordError};

pub(super) struct Filter {
    column: ColumnIndex,
    formats: Formats,
    test: Test,
    drops_null: bool,
}

enum Test {
    Compare(fn(Ordering) -> bool, Box<Operand>),
    /// With whether a match is what drops the row.
    Like(Regex, bool),
}

/// The value to compare with, as each type that it can be read as.
struct Operand {
    text: String,
    long: Option<i64>,
    double: Result<f64, RecordError>,
    decimal: Result<String, RecordError>,
    instant: Result<DateTime, RecordError>,
    /// For `=` and `!=`, the word `null` stands for NULL, which no number or date equals.
    is_null: bool,
}

impl Filter {
    pub fn new(params: &Params<'_>, context: &Context) -> Result<Self> {
        let [operator, value] = paras(params, ["operator", "value"])?;
        let words = ["=", "==", "!=", ">", ">=", "<", "<=", "like", "not like"];
        let operator = operator.choice(&words.map(|word| (word, word)))?.unwrap_or_default();
        let text = value.text()?.unwrap_or_default();
        let is_null = ["=", "==", "!="].contains(&operator) && text.eq_ignore_ascii_case("null");
        let compare =
            |holds| Test::Compare(holds, Box::new(Operand::new(text, is_null, &context.formats)));
        let test = match operator {
            "=" | "==" => compare(Ordering::is_eq),
            "!=" => compare(Ordering::is_ne),
            ">" => compare(Ordering::is_gt),
            ">=" => compare(Ordering::is_ge),
            "<" => compare(Ordering::is_lt),
            "<=" => compare(Ordering::is_le),
            _ => {
                let whole = Regex::new(text).and_then(|_| Regex::new(&format!("^(?:{text})$")));
                Test::Like(whole.map_err(|error| value.error(error))?, operator == "like")
            }
        };
        let drops_null =
            if operator == "!=" { !is_null } else { is_null || operator == "not like" };
        Ok(Self {
            column: ColumnIndex::new(params)?,
            formats: context.formats.clone(),
            test,
            drops_null,
        })
    }

    fn drops(&self, column: Column<'_>) -> Result<bool, RecordError> {
        Ok(match &self.test {
            _ if column.is_null() => self.drops_null,
            Test::Compare(holds, operand) => holds(operand.order_of(column, &self.formats)?),
            Test::Like(pattern, wanted) => {
                pattern.is_match(&column.as_string(&self.formats)?.unwrap_or_default()) == *wanted
            }
        })
    }
}

impl Transformer for Filter {
    fn reshape(&self, slice: &mut Slice) -> Result<()> {
        self.column.check(slice)
    }

    fn apply(&self, row: &Record, _changed: &mut Record) -> Result<Transformed> {
        Ok(match self.drops(self.column.of(row)?) {
            Ok(true) => Transformed::Filtered,
            Ok(false) => Transformed::Unchanged,
            Err(error) => self.column.rejected(format!("dx_filter: {error}")),
        })
    }
}

impl Operand {
    fn new(text: &str, is_null: bool, formats: &Formats) -> Self {
        let (column, long) = (Column::String(text), text.parse().ok());
        Self {
            text: text.to_owned(),
            long,
            double: column.as_double().map(Option::unwrap_or_default),
            decimal: column.as_decimal().map(Option::unwrap_or_default),
            instant: long
                .map_or(column, Column::Long)
                .as_instant(formats)
                .map(Option::unwrap_or_default),
            is_null,
        }
    }

    /// How `column` stands to this value.
    fn order_of(&self, column: Column<'_>, formats: &Formats) -> Result<Ordering, RecordError> {
        Ok(match (column, self.long) {
            (Column::String(_) | Column::Bytes(_) | Column::Bool(_), _) => column
                .as_string(formats)?
                .unwrap_or_default()
                .encode_utf16()
                .cmp(self.text.encode_utf16()),
            _ if self.is_null => Ordering::Greater,
            (Column::Long(value), Some(long)) => value.cmp(&long),
            (Column::Double(value), _) => {
                let double = self.double.clone()?;
                value.partial_cmp(&double).unwrap_or_else(|| value.is_nan().cmp(&double.is_nan()))
            }
            (Column::Long(_) | Column::Decimal(_), _) => order_of_decimals(
                &column.as_decimal()?.unwrap_or_default(),
                self.decimal.as_ref().map_err(Clone::clone)?,
            ),
            _ => column.as_instant(formats)?.cmp(&Some(self.instant.clone()?)),
        })
    }
}

/// Both are in plain notation.
fn order_of_decimals(left: &str, right: &str) -> Ordering {
    fn magnitude(plain: &str) -> (usize, &str, &str) {
        let (whole, fraction) = plain.split_once('.').unwrap_or((plain, ""));
        (whole.len(), whole, fraction.trim_end_matches('0'))
    }
    match (left.strip_prefix('-'), right.strip_prefix('-')) {
        (None, None) => magnitude(left).cmp(&magnitude(right)),
        (Some(left), Some(right)) => magnitude(right).cmp(&magnitude(left)),
        (left, right) => right.is_some().cmp(&left.is_some()),
    }
}
