//! The connectors of files and streams, and what they share: finding the input, and publishing the
//! output.

mod columns;
mod find;
mod staged;
mod stream;
mod text;

use find::{find_files, fingerprint};
use staged::{Destination, StagedFile};

use super::Registry;

/// Ends the name of every file that is still being written.
const STAGED_SUFFIX: &str = ".forebay-part";

pub(super) fn register(registry: &mut Registry) {
    registry.add_reader("streamreader", stream::StreamReader::new);
    registry.add_writer("streamwriter", stream::StreamWriter::new);
    registry.add_reader("txtfilereader", text::TextReader::new);
    registry.add_writer("txtfilewriter", text::TextWriter::new);
}
