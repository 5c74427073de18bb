//! What the connectors of files share: finding the input, and publishing the output.

mod find;
mod staged;

pub(super) use find::{find_files, fingerprint};
pub(super) use staged::{Destination, StagedFile};

/// Ends the name of every file that is still being written.
const STAGED_SUFFIX: &str = ".forebay-part";
