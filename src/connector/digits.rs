//! Spellings of numbers and bytes that several connectors need.

/// In lower case.
#[inline]
pub(super) fn hex_digits(bytes: &[u8]) -> impl Iterator<Item = u8> {
    let halves = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    halves.map(|half| b"0123456789abcdef"[usize::from(half)])
}

#[cfg(feature = "sql")]
#[inline]
pub(super) fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(hex_digits(bytes));
}

/// So that a float of 0.1 is 0.1, and not 0.10000000149.
#[cfg(any(feature = "columnar", feature = "sql"))]
pub(super) fn by_shortest_digits(value: f32) -> f64 {
    let mut digits = std::io::Cursor::new([0; 24]);
    let written = std::io::Write::write_fmt(&mut digits, format_args!("{value:e}"));
    let text = written
        .ok()
        .and_then(|()| str::from_utf8(&digits.get_ref()[..digits.position() as usize]).ok());
    text.and_then(|text| text.parse().ok()).unwrap_or(value.into())
}
