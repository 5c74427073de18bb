//! Java's date patterns, as DataX job files spell them.

use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::number::write_padded;
use super::spelling::{Fields, Scanner};
use super::{Column, RecordError};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A pattern such as `yyyy-MM-dd HH:mm:ss.SSS`, with the letters `y M d E H h a m s S X Z` and
/// `'quoted'` text.
///
/// Unlike Java's, it is strict: the whole text must match, and 30 February is an error. `S` is a
/// fraction of a second, `yy` is 1969 to 2068, and names are English.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DatePattern {
    source: String,
    tokens: Vec<Token>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Token {
    Literal(String),
    /// A letter, and how often it is repeated.
    Field(u8, usize),
}

impl Token {
    fn is_numeric(&self) -> bool {
        matches!(
            self,
            Self::Field(b'y' | b'd' | b'H' | b'h' | b'm' | b's' | b'S', _)
                | Self::Field(b'M', 1 | 2)
        )
    }
}

impl DatePattern {
    /// Checks and compiles a pattern.
    ///
    /// # Errors
    /// [`RecordError::Format`] for another letter, and for the usual slips that Java lets through
    /// with a wrong result: `YYYY`, `DD`, `hh` without `a`, and a field given twice.
    pub fn new(source: &str) -> Result<Self, RecordError> {
        let invalid = |why: &str| RecordError::Format(format!("date pattern `{source}`: {why}"));
        let (mut tokens, mut chars, mut is_quoted) = (Vec::new(), source.chars().peekable(), false);
        while let Some(c) = chars.next() {
            if c == '\'' && chars.next_if_eq(&'\'').is_none() {
                is_quoted = !is_quoted;
            } else if is_quoted || !c.is_ascii_alphabetic() {
                match tokens.last_mut() {
                    Some(Token::Literal(text)) => text.push(c),
                    _ => tokens.push(Token::Literal(c.into())),
                }
            } else {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                let is_repeated = tokens
                    .iter()
                    .any(|token| matches!(token, Token::Field(letter, _) if *letter == c as u8));
                match c {
                    'Y' => {
                        return Err(invalid(
                            "`Y` is the week-based year; the calendar year is `y`",
                        ));
                    }
                    'D' => {
                        return Err(invalid(
                            "`D` is the day of the year; the day of the month is `d`",
                        ));
                    }
                    'M' | 'm' if is_repeated => {
                        return Err(invalid("the month is `M` and the minute is `m`, once each"));
                    }
                    _ if is_repeated => return Err(invalid(&format!("`{c}` appears twice"))),
                    _ if count > 9 => {
                        return Err(invalid(&format!("`{c}` is repeated more than 9 times")));
                    }
                    'y' | 'M' | 'd' | 'E' | 'H' | 'h' | 'a' | 'm' | 's' | 'S' | 'X' | 'Z' => {
                        tokens.push(Token::Field(c as u8, count))
                    }
                    _ => {
                        return Err(invalid(&format!(
                            "the letter `{c}` is not supported; put text in 'quotes'"
                        )));
                    }
                }
            }
        }
        let pattern = Self { source: source.to_owned(), tokens };
        match () {
            () if is_quoted => Err(invalid("a quote is not closed")),
            () if !pattern.has(b"yMdHhms") => Err(invalid("it has no date or time field")),
            () if pattern.has(b"h") && !pattern.has(b"a") => {
                Err(invalid("`h` is 1 to 12 and needs `a`; 0 to 23 is `H`"))
            }
            () if pattern.has(b"m")
                && pattern.has(b"d")
                && !pattern.has(b"M")
                && !pattern.has(b"Hh") =>
            {
                Err(invalid("`m` is the minute; the month is `M`"))
            }
            () => Ok(pattern),
        }
    }

    /// The pattern as it was given.
    pub fn as_str(&self) -> &str {
        &self.source
    }

    /// Reads `text` as a date, time, timestamp or instant, according to the pattern's fields.
    ///
    /// # Errors
    /// [`RecordError::Conversion`] if it does not match, or is not on the calendar.
    pub fn parse(&self, text: &str) -> Result<Column<'static>, RecordError> {
        let error = |cause: &str| RecordError::conversion(Column::String(text), "a date", cause);
        let fields = self
            .match_whole(text)
            .ok_or_else(|| error(&format!("it does not match `{}`", self.source)))?;
        fields.to_column().map_err(error)
    }

    pub(super) fn match_whole(&self, text: &str) -> Option<Fields> {
        let mut scanner = Scanner::new(text);
        self.scan(&mut scanner).filter(|_| scanner.is_done())
    }

    /// Reads a start of the text.
    pub(super) fn scan(&self, text: &mut Scanner<'_>) -> Option<Fields> {
        let (mut fields, mut is_afternoon) = (Fields::default(), None);
        for (at, token) in self.tokens.iter().enumerate() {
            let (letter, count) = match token {
                Token::Literal(literal) if text.eat(literal) => continue,
                Token::Literal(_) => return None,
                Token::Field(letter, count) => (*letter, *count),
            };
            // Digits that run into the next field can only be told apart by their number.
            let is_packed = self.tokens.get(at + 1).is_some_and(Token::is_numeric)
                || at.checked_sub(1).is_some_and(|before| self.tokens[before].is_numeric());
            let least = if is_packed { count.min(2) } else { 1 };
            match (letter, count) {
                (b'y', 2) => fields.date_mut()[0] = (text.number(2, 2)? + 31) % 100 + 1969,
                (b'y', _) => fields.date_mut()[0] = text.number(4, 4)?,
                (b'M', 1 | 2) => fields.date_mut()[1] = text.number(least, 2)?,
                (b'M', _) => fields.date_mut()[1] = text.name(&MONTHS)? + 1,
                (b'd', _) => fields.date_mut()[2] = text.number(least, 2)?,
                (b'E', _) => _ = text.name(&WEEKDAYS)?,
                (b'H', _) => fields.time_mut()[0] = text.number(least, 2)?,
                (b'h', _) => {
                    fields.time_mut()[0] =
                        text.number(least, 2).filter(|hour| (1..=12).contains(hour))? % 12
                }
                (b'a', _) => is_afternoon = Some(text.name(&["AM", "PM"])? == 1),
                (b'm', _) => fields.time_mut()[1] = text.number(least, 2)?,
                (b's', _) => {
                    fields.time_mut()[2] = text.number(least, 2)?;
                    if self.leaves_room_for_fraction(at) && text.eat(".") {
                        fields.time_mut()[3] = text.fraction()?;
                    }
                }
                (b'S', _) => fields.time_mut()[3] = text.fraction()?,
                _ => fields.offset = Some(text.offset()?),
            }
        }
        if is_afternoon == Some(true) && self.has(b"h") {
            fields.time_mut()[0] += 12;
        }
        Some(fields)
    }

    /// Whether a fraction can follow the seconds at token `at` although the pattern has none.
    fn leaves_room_for_fraction(&self, at: usize) -> bool {
        let collides = |token: &Token| {
            token.is_numeric() || matches!(token, Token::Literal(text) if text.starts_with('.'))
        };
        !self.has(b"S") && !self.tokens.get(at + 1).is_some_and(collides)
    }

    pub(super) fn has(&self, letters: &[u8]) -> bool {
        self.tokens
            .iter()
            .any(|token| matches!(token, Token::Field(letter, _) if letters.contains(letter)))
    }

    /// Writes the fields that the pattern names. With `keep_fraction`, all digits of a fraction
    /// follow the seconds even where the pattern has fewer.
    pub(super) fn write(
        &self,
        at: DateTime,
        offset: Offset,
        keep_fraction: bool,
        out: &mut Vec<u8>,
    ) {
        let nanos = at.subsec_nanosecond().unsigned_abs();
        let name = |names: &[&'static str], index: i8, count| {
            &names[index as usize][..if count < 4 { 3 } else { names[index as usize].len() }]
        };
        for (index, token) in self.tokens.iter().enumerate() {
            let (letter, count) = match token {
                Token::Literal(literal) => {
                    out.extend_from_slice(literal.as_bytes());
                    continue;
                }
                Token::Field(letter, count) => (*letter, *count),
            };
            let mut number = |value: i8| write_padded(out, value.unsigned_abs().into(), count);
            match (letter, count) {
                (b'y', 2) => number(at.year().rem_euclid(100) as i8),
                (b'y', _) => write_year(out, at.year()),
                (b'M', 1 | 2) => number(at.month()),
                (b'M', _) => out.extend_from_slice(name(&MONTHS, at.month() - 1, count).as_bytes()),
                (b'd', _) => number(at.day()),
                (b'E', _) => out.extend_from_slice(
                    name(&WEEKDAYS, at.weekday().to_monday_zero_offset(), count).as_bytes(),
                ),
                (b'H', _) => number(at.hour()),
                (b'h', _) => number((at.hour() + 11) % 12 + 1),
                (b'a', _) => out.extend_from_slice(if at.hour() < 12 { b"AM" } else { b"PM" }),
                (b'm', _) => number(at.minute()),
                (b's', _) => {
                    number(at.second());
                    if keep_fraction && self.leaves_room_for_fraction(index) {
                        write_fraction(out, nanos);
                    }
                }
                (b'S', _) => {
                    let digits =
                        if keep_fraction && !nanos.is_multiple_of(10u32.pow(9 - count as u32)) {
                            9
                        } else {
                            count
                        };
                    write_padded(out, (nanos / 10u32.pow(9 - digits as u32)).into(), digits);
                }
                (b'X', _) if offset == Offset::UTC => out.push(b'Z'),
                _ => write_offset(out, offset, letter == b'X' && count != 2),
            }
        }
    }
}

#[inline]
pub(super) fn write_year(out: &mut Vec<u8>, year: i16) {
    if year < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(
        &[1000, 100, 10, 1].map(|unit| b'0' + (year.unsigned_abs() / unit % 10) as u8),
    );
}

/// Nothing for 0; otherwise a point and 3, 6 or 9 digits.
#[inline]
pub(super) fn write_fraction(out: &mut Vec<u8>, nanos: u32) {
    if nanos != 0 {
        let digits = [3, 6]
            .into_iter()
            .find(|digits| nanos.is_multiple_of(10u32.pow(9 - digits)))
            .unwrap_or(9);
        out.push(b'.');
        write_padded(out, (nanos / 10u32.pow(9 - digits)).into(), digits as usize);
    }
}

pub(super) fn write_offset(out: &mut Vec<u8>, offset: Offset, with_colon: bool) {
    let seconds = u64::from(offset.seconds().unsigned_abs());
    out.push(if offset.is_negative() { b'-' } else { b'+' });
    write_padded(out, seconds / 3600, 2);
    for part in [Some(seconds / 60 % 60), Some(seconds % 60).filter(|seconds| *seconds != 0)]
        .into_iter()
        .flatten()
    {
        out.extend(with_colon.then_some(b':'));
        write_padded(out, part, 2);
    }
}
