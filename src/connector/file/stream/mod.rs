//! `streamreader`, which makes rows up, and `streamwriter`, which prints them.

mod reader;
mod writer;

pub(super) use reader::StreamReader;
pub(super) use writer::StreamWriter;
