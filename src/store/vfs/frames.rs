//! Writing the pages of a commit to the WAL together.
//!
//! SQLite makes two system calls for each page. For a commit of 2 MiB on ext4, gathering them cut the
//! writing from 880 to 150 µs and the sync after it from 900 to 490 µs, which earns this `unsafe`.
//!
//! Bytes are held back only inside a `COMMIT`, while it has the write lock, and only until the frame
//! that marks the commit. SQLite shows a commit to readers after that frame, and hears of any error
//! from writing it.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rusqlite::{Connection, ffi};

use super::SqliteFile;
use crate::store::{Fallible, Fault};

/// From SQLite's WAL format: each page follows a header, whose second number is 0 except in the last
/// frame of a commit.
const HEADER_BYTES: usize = 24;
/// Small enough to stay in the processor's cache.
const WRITE_BYTES: usize = 512 << 10;

/// Consecutive bytes of the WAL that have yet to be written.
#[derive(Default)]
pub(in crate::store) struct Frames {
    start: u64,
    bytes: Vec<u8>,
    /// Where `bytes` has room for a header that SQLite writes after its page.
    gap: Option<usize>,
    /// From the commit's own frame on, nothing is held back.
    is_committed: bool,
    /// How long the WAL was when that last mattered, and how long it is expected to get.
    wal_length: u64,
    wal_target: u64,
}

impl Frames {
    /// Commits the transaction of `sql`, whose WAL is `wal` and is let grow to `wal_target`.
    pub fn commit(&mut self, sql: &Connection, wal: &File, wal_target: u64) -> Fallible<()> {
        let mut statement = sql.prepare_cached("COMMIT")?;
        // What a failed commit left must never be written: those frames may be another's by now.
        self.bytes.clear();
        (self.gap, self.is_committed, self.wal_target) = (None, false, wal_target);
        with_detour(sql, wal, self, || statement.execute([]))??;
        assert!(self.bytes.is_empty(), "SQLite committed without a commit frame");
        Ok(())
    }

    fn write(&mut self, wal: &File, at: u64, data: &[u8]) -> io::Result<()> {
        let is_header = data.len() == HEADER_BYTES;
        self.is_committed |= is_header && data[4..8] != [0; 4];
        match self.gap.take_if(|gap| is_header && at == self.start + *gap as u64) {
            // SQLite writes this last, so that a process which dies leaves no commit with a stale page.
            Some(_) if self.is_committed => {
                let end = self.start + self.bytes.len() as u64;
                self.flush(wal)?;
                // Only tuning, and the commit itself has its space.
                let _ = self.lengthen_after(wal, end);
                return wal.write_all_at(data, at);
            }
            Some(gap) => self.bytes[gap..gap + HEADER_BYTES].copy_from_slice(data),
            None => self.append(wal, at, data)?,
        }
        if self.is_committed { self.flush(wal) } else { Ok(()) }
    }

    fn append(&mut self, wal: &File, at: u64, data: &[u8]) -> io::Result<()> {
        let header_at = at.saturating_sub(HEADER_BYTES as u64);
        let end = self.start + self.bytes.len() as u64;
        if self.gap.is_some() || self.bytes.len() >= WRITE_BYTES || (end != at && end != header_at)
        {
            self.flush(wal)?;
        }
        if self.bytes.is_empty() {
            self.start =
                if data.len() == HEADER_BYTES || at < HEADER_BYTES as u64 { at } else { header_at };
        }
        if self.start + self.bytes.len() as u64 != at {
            self.gap = Some(self.bytes.len());
            self.bytes.extend([0; HEADER_BYTES]);
        }
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    /// A sync is much slower when the file has grown, so a WAL that ends with this commit
    /// grows for the next few too. Nothing past the last frame means anything.
    fn lengthen_after(&mut self, wal: &File, end: u64) -> io::Result<()> {
        if end > self.wal_length {
            self.wal_length = wal.metadata()?.len();
            if end >= self.wal_length {
                let ahead = self.wal_target.saturating_sub(end).min(WRITE_BYTES as u64);
                self.wal_length = end + ahead;
                wal.write_all_at(&vec![0; ahead as usize], end)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, wal: &File) -> io::Result<()> {
        let end = self.bytes.len();
        let (before, after) = self.gap.take().map_or((end, end), |gap| (gap, gap + HEADER_BYTES));
        let written = wal
            .write_all_at(&self.bytes[..before], self.start)
            .and_then(|()| wal.write_all_at(&self.bytes[after..], self.start + after as u64));
        self.bytes.clear();
        written
    }
}

/// The WAL's methods for the length of one commit. The table comes first, so that the pointer which
/// SQLite has to it is a pointer to the whole.
#[repr(C)]
struct Detour<'a> {
    methods: ffi::sqlite3_io_methods,
    original: &'a ffi::sqlite3_io_methods,
    wal: &'a File,
    frames: RefCell<&'a mut Frames>,
}

/// Runs `commit` with SQLite's writes to the WAL going to `frames`.
fn with_detour<T>(
    sql: &Connection,
    wal: &File,
    frames: &mut Frames,
    commit: impl FnOnce() -> T,
) -> Fallible<T> {
    struct Restore(*mut ffi::sqlite3_file, *const ffi::sqlite3_io_methods);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: a commit does not close the WAL.
            unsafe { (*self.0).pMethods = self.1 };
        }
    }

    let SqliteFile { file, methods: original } = SqliteFile::wal(sql)?;
    let methods = ffi::sqlite3_io_methods {
        xWrite: Some(write),
        xRead: Some(read),
        xSync: Some(sync),
        ..*original
    };
    let detour = Detour { methods, original, wal, frames: RefCell::new(frames) };
    let _restore = Restore(file, original);
    // SAFETY: `_restore` is dropped before `detour`.
    unsafe { (*file).pMethods = std::ptr::from_ref(&detour).cast() };
    Ok(commit())
}

impl Detour<'_> {
    /// # Safety
    /// `file` must be the one that [`with_detour`] has changed, during its commit.
    unsafe fn of<'a>(file: *mut ffi::sqlite3_file) -> &'a Self {
        // SAFETY: as above.
        unsafe { &*(*file).pMethods.cast() }
    }

    /// For a call that must find everything written.
    fn after_flush(&self, call: impl FnOnce() -> Option<c_int>) -> c_int {
        match code_of(self.frames.borrow_mut().flush(self.wal)) {
            ffi::SQLITE_OK => call().unwrap_or(ffi::SQLITE_IOERR),
            failed => failed,
        }
    }
}

fn code_of(written: io::Result<()>) -> c_int {
    match written.map_err(Fault::from) {
        Ok(()) => ffi::SQLITE_OK,
        Err(fault) if fault.is_disk_full() => ffi::SQLITE_FULL,
        Err(_) => ffi::SQLITE_IOERR_WRITE,
    }
}

unsafe extern "C" fn write(
    file: *mut ffi::sqlite3_file,
    data: *const c_void,
    length: c_int,
    at: i64,
) -> c_int {
    // SAFETY: SQLite calls this through the detour, with `length` readable bytes.
    let (detour, data) =
        unsafe { (Detour::of(file), std::slice::from_raw_parts(data.cast(), length as usize)) };
    code_of(detour.frames.borrow_mut().write(detour.wal, at.cast_unsigned(), data))
}

unsafe extern "C" fn read(
    file: *mut ffi::sqlite3_file,
    data: *mut c_void,
    length: c_int,
    at: i64,
) -> c_int {
    // SAFETY: SQLite calls this through the detour, and its arguments go on unchanged.
    unsafe {
        let detour = Detour::of(file);
        detour.after_flush(|| Some(detour.original.xRead?(file, data, length, at)))
    }
}

unsafe extern "C" fn sync(file: *mut ffi::sqlite3_file, flags: c_int) -> c_int {
    // SAFETY: as in `read`.
    unsafe {
        let detour = Detour::of(file);
        detour.after_flush(|| Some(detour.original.xSync?(file, flags)))
    }
}
