//! The files beside the database: locks and ballast.
//!
//! Locks are never taken on the database itself, because closing any descriptor of it drops all
//! of SQLite's locks in this process.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::FallocateFlags;
use rustix::io::Errno;

/// Space held back, and given up when a full disk would stop the store from opening or draining.
pub(super) const BALLAST_BYTES: u64 = 1 << 20;

/// The `-aux` folder. It holds no data.
#[derive(Clone)]
pub(super) struct SideFiles {
    folder: PathBuf,
    mode: u32,
}

impl SideFiles {
    pub fn of(database: &Path, mode: u32) -> Self {
        Self { folder: with_suffix(database, "-aux"), mode }
    }

    pub fn try_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        let file = self.open(&format!("{name}.lock"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn hold_ballast(&self) -> io::Result<()> {
        allocate(&self.open("ballast")?, BALLAST_BYTES)
    }

    pub fn release_ballast(&self) {
        if let Err(error) = self.open("ballast").and_then(|ballast| ballast.set_len(0)) {
            tracing::debug!(%error, "no ballast to release");
        }
    }

    fn open(&self, name: &str) -> io::Result<File> {
        let searchable = self.mode | (self.mode & 0o444) >> 2;
        match fs::DirBuilder::new().mode(searchable).create(&self.folder) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        let path = self.folder.join(name);
        File::options().write(true).create(true).truncate(false).mode(self.mode).open(path)
    }
}

pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Gives `file` real space up to `bytes` without changing what it holds.
pub(super) fn allocate(file: &File, bytes: u64) -> io::Result<()> {
    if file.metadata()?.len() >= bytes {
        return Ok(());
    }
    match rustix::fs::fallocate(file, FallocateFlags::empty(), 0, bytes) {
        // Copy-on-write file systems cannot promise space.
        Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
