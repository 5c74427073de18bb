//! `jsonlreader` and `jsonlwriter`: one JSON object on each line.

mod object;
mod reader;
mod survey;
mod writer;

pub(super) use reader::JsonReader;
pub(super) use writer::writer;
