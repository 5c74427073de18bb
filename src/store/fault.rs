use std::io;
use std::path::Path;
use std::sync::Arc;

use rusqlite::{ErrorCode, ffi};

use crate::error::Error;

pub(crate) type Fallible<T> = Result<T, Fault>;

/// A failure inside the store, before it has been tied to the store's path.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{0}")]
    Damaged(String),
    #[error("no channel named `{0}`")]
    NoSuchChannel(String),
    #[error(transparent)]
    Refused(#[from] Error),
}

impl Fault {
    pub fn disk_full() -> Self {
        Self::Io(io::ErrorKind::StorageFull.into())
    }

    pub fn is_disk_full(&self) -> bool {
        match self {
            Self::Sql(_) => {
                self.code() == Some(ErrorCode::DiskFull)
                    || self.extended_code() == Some(ffi::SQLITE_IOERR_SHMSIZE)
            }
            Self::Io(error) => {
                matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            }
            _ => false,
        }
    }

    /// Whether the stored data is at fault, and not the system.
    pub fn is_damage(&self) -> bool {
        use rusqlite::Error::{IntegralValueOutOfRange, InvalidColumnType, Utf8Error};
        matches!(
            self,
            Self::Damaged(_)
                | Self::Sql(IntegralValueOutOfRange(..) | InvalidColumnType(..) | Utf8Error(..))
        ) || self.code() == Some(ErrorCode::DatabaseCorrupt)
            || self.extended_code() == Some(ffi::SQLITE_IOERR_SHORT_READ)
    }

    pub fn is_busy(&self) -> bool {
        self.code() == Some(ErrorCode::DatabaseBusy)
    }

    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Sql(error) => error.sqlite_error_code(),
            _ => None,
        }
    }

    fn extended_code(&self) -> Option<i32> {
        match self {
            Self::Sql(error) => Some(error.sqlite_error()?.extended_code.get()),
            _ => None,
        }
    }

    /// Another process holding the write lock becomes `TimedOut`, which writers retry.
    pub fn explain(self, path: &Path) -> Error {
        let path = path.to_owned();
        match self {
            _ if self.is_disk_full() => Error::DiskFull { path },
            _ if self.is_busy() => Error::TimedOut,
            Self::Damaged(cause) => Error::Damaged { path, cause },
            _ if self.is_damage() => Error::Damaged { path, cause: self.to_string() },
            Self::NoSuchChannel(channel) => Error::NoSuchChannel { path, channel },
            Self::Refused(error) => error,
            Self::Sql(error) => Error::Storage { path, source: Arc::new(error) },
            Self::Io(error) => Error::Storage { path, source: Arc::new(error) },
        }
    }
}
