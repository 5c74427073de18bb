//! `txtfilereader` and `txtfilewriter`.

mod encoder;
mod layout;
mod reader;
mod rows;
mod writer;

pub(super) use encoder::{Encoder, Quoting};
pub(super) use reader::TextReader;
pub(super) use writer::{TextWriter, write_lines, write_to_file};

use crate::connector::{Params, Result};

/// A delimiter. `\t` and `\u0001` may be spelled out, since jobs are often generated with their
/// backslashes doubled.
pub(super) fn delimiter(params: &Params<'_>, default: &str) -> Result<String> {
    let text = params.text()?.unwrap_or(default);
    let code =
        text.strip_prefix("\\u").and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
    let text = code.map_or_else(
        || text.replace("\\t", "\t").replace("\\r", "\r").replace("\\n", "\n"),
        String::from,
    );
    if text.is_empty() { Err(params.error("is empty")) } else { Ok(text) }
}

/// Accepts `encoding` and `compress` only for plain UTF-8.
fn require_plain_utf8(params: &Params<'_>) -> Result<()> {
    let compress = params.get("compress");
    if compress.text()?.is_some_and(|name| !name.trim().is_empty()) {
        compress.choice(&[("none", ())])?;
    }
    params.require_utf8()
}
