//! Real space for new pages.
//!
//! Only SQLite may open the database file, and rusqlite has no wrapper for these calls. They earn
//! their `unsafe`: on a full disk, a store whose file was not grown in advance stops draining as soon
//! as its WAL is used up, and four of the tests in `tests/faults/full_disk.rs` fail.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::time::Duration;

use rusqlite::{Connection, ffi};

use super::Fallible;
use super::space::PAGE_BYTES;
use crate::error::Error;

/// The slot of the checkpointer's lock, from SQLite's WAL format.
const CHECKPOINT_LOCK: c_int = 1;
const LOCK_STEPS: u32 = 400;
const LOCK_STEP: Duration = Duration::from_micros(200);

/// Turns on size hints, which SQLite ignores unless the file has a chunk size.
pub(super) fn grow_by_whole_pages(sql: &Connection) -> Fallible<()> {
    // SAFETY: this operation takes an `int`.
    unsafe { file_control(sql, ffi::SQLITE_FCNTL_CHUNK_SIZE, &mut (PAGE_BYTES as c_int)) }
}

/// The right to grow the file: SQLite's own checkpoint lock, which every program obeys.
///
/// SQLite grows a file by writing a zero to each block past the end that it saw, and a checkpoint
/// could be filling those same blocks. One could also cut the new blocks off again, so the lock is
/// kept until the pages are committed.
pub(super) struct Growth<'a>(&'a Connection);

impl<'a> Growth<'a> {
    /// `sql` must be inside a write transaction.
    pub fn begin(sql: &'a Connection) -> Fallible<Self> {
        for _ in 0..LOCK_STEPS {
            match checkpoint_lock(sql, ffi::SQLITE_SHM_LOCK)? {
                ffi::SQLITE_OK => return Ok(Self(sql)),
                ffi::SQLITE_BUSY => std::thread::sleep(LOCK_STEP),
                _ => return Err(io::Error::last_os_error().into()),
            }
        }
        Err(Error::TimedOut.into())
    }

    /// Makes the database file at least `pages` long, with every block allocated.
    pub fn extend(&self, pages: u64) -> Fallible<()> {
        // SAFETY: this operation takes an `sqlite3_int64`.
        unsafe {
            file_control(self.0, ffi::SQLITE_FCNTL_SIZE_HINT, &mut ((pages * PAGE_BYTES) as i64))
        }
    }
}

impl Drop for Growth<'_> {
    fn drop(&mut self) {
        let _ = checkpoint_lock(self.0, ffi::SQLITE_SHM_UNLOCK);
    }
}

fn checkpoint_lock(sql: &Connection, action: c_int) -> Fallible<c_int> {
    let mut file: *mut ffi::sqlite3_file = std::ptr::null_mut();
    // SAFETY: this operation takes an `sqlite3_file*`, and sets it to the main file, which lives as
    // long as the connection. In WAL mode that file is open and has its shared memory mapped.
    unsafe {
        file_control(sql, ffi::SQLITE_FCNTL_FILE_POINTER, &mut file)?;
        let methods = file.as_ref().and_then(|file| file.pMethods.as_ref());
        let lock = methods
            .and_then(|methods| methods.xShmLock)
            .ok_or(io::Error::from(io::ErrorKind::Unsupported))?;
        Ok(lock(file, CHECKPOINT_LOCK, 1, action | ffi::SQLITE_SHM_EXCLUSIVE))
    }
}

/// # Safety
/// `T` must be the type that SQLite documents for `operation`.
pub(super) unsafe fn file_control<T>(
    sql: &Connection,
    operation: c_int,
    argument: &mut T,
) -> Fallible<()> {
    // SAFETY: the connection is open and, not being `Sync`, used by this thread alone.
    match unsafe {
        ffi::sqlite3_file_control(
            sql.handle(),
            c"main".as_ptr(),
            operation,
            std::ptr::from_mut(argument).cast(),
        )
    } {
        ffi::SQLITE_OK => Ok(()),
        // SQLite reports every failure here as a write error; the cause is still in `errno`.
        _ => Err(io::Error::last_os_error().into()),
    }
}
