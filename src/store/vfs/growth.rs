//! Real space for new pages, in a file that only SQLite may open.
//!
//! On a full disk, a store whose file was not grown in advance stops draining as soon as its WAL is used
//! up, and four of the tests in `tests/faults/full_disk.rs` fail.

use std::ffi::c_int;
use std::io;
use std::time::Duration;

use rusqlite::{Connection, ffi};

use super::{SqliteFile, check};
use crate::error::Error;
use crate::store::Fallible;
use crate::store::space::PAGE_BYTES;

/// The slot of the checkpointer's lock, from SQLite's WAL format.
const CHECKPOINT_LOCK: c_int = 1;
const LOCK_STEPS: u32 = 400;
const LOCK_STEP: Duration = Duration::from_micros(200);
/// The most that SQLite itself writes at once.
static ZEROS: [u8; 64 << 10] = [0; 64 << 10];

/// The right to grow the file: SQLite's own checkpoint lock, which every program obeys.
///
/// The file grows by zeros written past the end that we saw, and a checkpoint could be filling those
/// same blocks. One could also cut the new blocks off again, so the lock is kept until the pages are
/// committed.
pub(in crate::store) struct Growth<'a>(SqliteFile<'a>);

impl<'a> Growth<'a> {
    /// `sql` must be inside a write transaction.
    pub fn begin(sql: &'a Connection) -> Fallible<Self> {
        let database = SqliteFile::database(sql)?;
        for _ in 0..LOCK_STEPS {
            match checkpoint_lock(&database, ffi::SQLITE_SHM_LOCK) {
                Some(ffi::SQLITE_BUSY) => std::thread::sleep(LOCK_STEP),
                code => return check(code).map(|()| Self(database)),
            }
        }
        Err(Error::TimedOut.into())
    }

    /// Makes the database file at least `pages` long, with every block allocated.
    pub fn extend(&self, pages: u64) -> Fallible<()> {
        let (SqliteFile { file, methods }, mut length) = (&self.0, 0);
        // SAFETY: the file is open.
        check(methods.xFileSize.map(|size| unsafe { size(*file, &mut length) }))?;
        let (mut at, end) = (length, (pages * PAGE_BYTES).cast_signed());
        while at < end {
            let bytes = (ZEROS.len() as i64 - at % ZEROS.len() as i64).min(end - at);
            // SAFETY: the file is open, and `ZEROS` is at least `bytes` long.
            let written = methods
                .xWrite
                .map(|write| unsafe { write(*file, ZEROS.as_ptr().cast(), bytes as c_int, at) });
            if written != Some(ffi::SQLITE_OK) {
                // SQLite takes a full quota for a failed write; the cause is still in `errno`.
                let cause = io::Error::last_os_error();
                // SAFETY: the file is open. Part of a page would look like a file that was cut short.
                let _ = methods.xTruncate.map(|truncate| unsafe { truncate(*file, length) });
                return Err(cause.into());
            }
            at += bytes;
        }
        Ok(())
    }
}

impl Drop for Growth<'_> {
    fn drop(&mut self) {
        checkpoint_lock(&self.0, ffi::SQLITE_SHM_UNLOCK);
    }
}

fn checkpoint_lock(database: &SqliteFile<'_>, action: c_int) -> Option<c_int> {
    let flags = action | ffi::SQLITE_SHM_EXCLUSIVE;
    // SAFETY: in WAL mode the file is open and has its shared memory mapped.
    Some(unsafe { database.methods.xShmLock?(database.file, CHECKPOINT_LOCK, 1, flags) })
}
