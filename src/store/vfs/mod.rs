//! Calls into SQLite's file layer, for which rusqlite has no wrapper. This is the crate's only `unsafe`
//! code, and each file says what it buys.
#![allow(unsafe_code)]

mod frames;
mod growth;

use std::ffi::c_int;

pub(super) use frames::Frames;
pub(super) use growth::Growth;
use rusqlite::{Connection, ffi};

use super::Fallible;

/// A file that a connection has open. A connection is not `Sync`, so one thread uses it.
struct SqliteFile<'a> {
    file: *mut ffi::sqlite3_file,
    methods: &'a ffi::sqlite3_io_methods,
}

impl<'a> SqliteFile<'a> {
    fn database(sql: &'a Connection) -> Fallible<Self> {
        Self::find(sql, ffi::SQLITE_FCNTL_FILE_POINTER)
    }

    fn wal(sql: &'a Connection) -> Fallible<Self> {
        Self::find(sql, ffi::SQLITE_FCNTL_JOURNAL_POINTER)
    }

    fn find(sql: &'a Connection, operation: c_int) -> Fallible<Self> {
        let mut file: *mut ffi::sqlite3_file = std::ptr::null_mut();
        // SAFETY: both operations take an `sqlite3_file*` to set. In WAL mode either file stays open
        // for as long as the connection.
        let methods = unsafe {
            let out = (&raw mut file).cast();
            check(Some(ffi::sqlite3_file_control(sql.handle(), c"main".as_ptr(), operation, out)))?;
            file.as_ref().and_then(|file| file.pMethods.as_ref())
        };
        methods.map(|methods| Self { file, methods }).ok_or_else(|| failure(ffi::SQLITE_MISUSE))
    }
}

/// `None` is a method that the file lacks.
fn check(code: Option<c_int>) -> Fallible<()> {
    match code.unwrap_or(ffi::SQLITE_MISUSE) {
        ffi::SQLITE_OK => Ok(()),
        code => Err(failure(code)),
    }
}

fn failure(code: c_int) -> super::Fault {
    rusqlite::Error::SqliteFailure(ffi::Error::new(code), None).into()
}
