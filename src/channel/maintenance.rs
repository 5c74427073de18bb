//! Checking and copying a store. All of it is safe while the store is in use.

use std::path::Path;

use super::Store;
use super::store::{needs_a_file, server_url};
use crate::error::Result;
use crate::store::{Database, Salvaged, Verified};

impl Store {
    /// Reads the whole store, as of one moment, and checks its pages, checksums and counters.
    /// It changes nothing.
    ///
    /// # Errors
    /// If it cannot even list the channels. Other damage is in [`Verified::problems`].
    pub fn verify(&self) -> Result<Verified> {
        self.database()?.read_at_length(|reader| reader.verify())
    }

    /// Writes a consistent copy of what is on disk to a new file.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if `to` exists. A failed copy leaves no file.
    pub fn backup(&self, to: impl AsRef<Path>) -> Result<()> {
        self.database()?.backup(file_path(to.as_ref())?)
    }

    /// Copies every readable event, dead letter, checkpoint and seal into a new store, with the same
    /// ids, and reports the rest. A job's run is not copied, since it could not resume with rows
    /// missing. `from` is not changed, and may be too damaged to open.
    ///
    /// # Errors
    /// As [`backup`](Self::backup), or if the channels cannot be listed.
    pub fn salvage(from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<Salvaged> {
        Database::salvage(file_path(from.as_ref())?, file_path(to.as_ref())?)
    }
}

/// Keeps a URL, which may hold a password, out of messages about files.
fn file_path(path: &Path) -> Result<&Path> {
    server_url(path).map_or(Ok(path), |_| Err(needs_a_file()))
}
