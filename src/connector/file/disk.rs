//! Every file system call that writers make. Another file system, such as HDFS, would go here.

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::connector::{JobError, Result};

/// `None` if nothing is there. Anything but a file is an error, since it must not be replaced.
pub(super) fn length_of(path: &Path) -> Result<Option<u64>> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_file() => Ok(Some(found.len())),
        Ok(_) => Err(JobError::Failed(format!("{} is not a regular file", path.display()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(JobError::at(path)(error)),
    }
}

/// What is in `folder`, which may be missing.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    match fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
    {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        paths => paths.map_err(JobError::at(folder)),
    }
}

/// Durably: a checkpoint must not outlive the path to its file.
pub(super) fn create_folder(folder: &Path) -> Result<()> {
    let missing = folder.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(folder).map_err(JobError::at(folder))?;
    folder.ancestors().take(missing).try_for_each(sync_parent)
}

pub(super) fn sync_parent(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(JobError::at(folder))
}

pub(super) fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(JobError::at(path))
}

pub(super) fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(JobError::at("stdout"))
}

pub(super) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(JobError::at(path)(error)),
        _ => Ok(()),
    }
}

/// Renames over whatever is there, whose permissions carry over: it may have been private.
pub(super) fn replace(from: &Path, to: &Path) -> Result<()> {
    if let Ok(old) = fs::metadata(to) {
        fs::set_permissions(from, old.permissions()).map_err(JobError::at(from))?;
    }
    fs::rename(from, to).map_err(JobError::at(to))
}

/// Renames unless `to` exists, and says whether it did.
pub(super) fn rename_if_free(from: &Path, to: &Path) -> Result<bool> {
    match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
        Ok(()) => Ok(true),
        Err(Errno::EXIST) => Ok(false),
        // Network file systems lack the flag.
        Err(Errno::INVAL | Errno::NOTSUP) => match length_of(to)? {
            Some(_) => Ok(false),
            None => replace(from, to).map(|()| true),
        },
        Err(error) => Err(JobError::at(to)(error.into())),
    }
}

pub(super) fn are_alike(one: &Path, other: &Path) -> Result<bool> {
    let bytes = |path| Ok::<_, JobError>(BufReader::new(open(path)?).bytes());
    Ok(length_of(one)? == length_of(other)?
        && bytes(one)?.zip(bytes(other)?).all(|pair| matches!(pair, (Ok(a), Ok(b)) if a == b)))
}

pub(super) fn check_length(path: &Path, found: u64, written: u64) -> Result<()> {
    if found >= written {
        return Ok(());
    }
    Err(JobError::NeedsDecision(format!(
        "{} has {found} bytes where this run wrote {written}, so delivered rows are missing; put the file back, \
         or start again with --restart",
        path.display()
    )))
}

/// A file that grows at its end.
pub(super) struct Appender {
    file: File,
    path: PathBuf,
}

impl Appender {
    /// Opens or creates a file after its first `length` bytes, cutting off what was never committed.
    pub fn open_at(path: &Path, length: u64) -> Result<Self> {
        let found = length_of(path)?.unwrap_or(0);
        check_length(path, found, length)?;
        let file =
            File::options().append(true).create(true).open(path).map_err(JobError::at(path))?;
        if found > length {
            file.set_len(length).map_err(JobError::at(path))?;
        }
        Ok(Self { file, path: path.to_owned() })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(JobError::at(&self.path))
    }

    pub fn append_file(&mut self, other: &Path) -> Result<()> {
        io::copy(&mut open(other)?, &mut self.file).map(drop).map_err(JobError::at(&self.path))
    }

    /// For a library that takes its writer by value.
    #[cfg(feature = "columnar")]
    pub fn writer(&self) -> Result<impl Write + Send + use<>> {
        self.file.try_clone().map_err(JobError::at(&self.path))
    }

    /// Returns the length that is now durable.
    pub fn sync(&mut self) -> Result<u64> {
        let synced = self.file.sync_data().and_then(|()| self.file.metadata());
        Ok(synced.map_err(JobError::at(&self.path))?.len())
    }
}
