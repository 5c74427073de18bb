//! Disk limits.

use std::fs::File;

use super::files::BALLAST_BYTES;
use super::{Fallible, Fault, Reader};
use crate::error::Error;

pub(super) const PAGE_BYTES: u64 = 4096;
/// Small enough to recover and checkpoint quickly after a crash.
const MAX_WAL_BYTES: u64 = 64 << 20;
/// The ballast, the `-shm` file, and the pages that a commit's bookkeeping may add.
const OVERHEAD_BYTES: u64 = BALLAST_BYTES + (256 << 10);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct DiskLimits {
    pub total: Option<u64>,
    pub min_free: Option<u64>,
}

impl DiskLimits {
    /// The longest that the WAL is let grow before it is checkpointed.
    pub fn wal_bytes(self) -> u64 {
        self.total.map_or(MAX_WAL_BYTES, |total| (total / 16).min(MAX_WAL_BYTES))
    }
}

impl Reader<'_> {
    pub(crate) fn disk_limits(&self) -> Fallible<DiskLimits> {
        let query = "SELECT disk_limit, min_free_space FROM store_settings";
        let limits = self
            .first(query, [], |row| Ok(DiskLimits { total: row.get(0)?, min_free: row.get(1)? }));
        Ok(limits?.unwrap_or_default())
    }
}

/// What one round may still add.
pub(super) struct Budget {
    pub limits: DiskLimits,
    file_bytes: u64,
    live_bytes: u64,
    wal_bytes: u64,
    free_on_disk: u64,
    added: u64,
}

impl Budget {
    pub fn measure(reader: &Reader<'_>, wal: &File) -> Fallible<Self> {
        let limits = reader.disk_limits()?;
        let mut budget =
            Self { limits, file_bytes: 0, live_bytes: 0, wal_bytes: 0, free_on_disk: 0, added: 0 };
        if limits != DiskLimits::default() {
            budget.file_bytes = reader.value::<u64>("PRAGMA page_count")? * PAGE_BYTES;
            let free = reader.value::<u64>("PRAGMA freelist_count")? * PAGE_BYTES;
            budget.live_bytes = budget.file_bytes.saturating_sub(free);
            budget.wal_bytes = wal.metadata()?.len();
        }
        if limits.min_free.is_some() {
            let disk = rustix::fs::fstatvfs(wal).map_err(std::io::Error::from)?;
            budget.free_on_disk = disk.f_bavail.saturating_mul(disk.f_frsize);
        }
        Ok(budget)
    }

    /// Claims room for rows that hold `bytes`, or says why there is none.
    pub fn claim(&mut self, bytes: u64) -> Fallible<()> {
        // Page links, frame headers and leaves that are left part empty.
        let cost = bytes + bytes / 8 + PAGE_BYTES.min(bytes);
        let added = self.added + cost;
        let file = self.file_bytes.max(self.live_bytes + added);
        if let Some(total) = self.limits.total {
            // A transaction passes through the WAL whole, so for a while it is on disk twice.
            let spare = total.saturating_sub(OVERHEAD_BYTES + 2 * self.limits.wal_bytes());
            if 2 * cost + OVERHEAD_BYTES / 4 > spare {
                return Err(Error::TooLarge { size: bytes, limit: spare / 3, unit: "bytes" }.into());
            }
            // A WAL that an outside reader holds grows with every take, so leave as much again.
            let stuck = self.wal_bytes.saturating_sub(2 * self.limits.wal_bytes());
            // A file from under a higher limit has free pages to spare until it is shrunk.
            let file = self.file_bytes.min(spare).max(self.live_bytes + added);
            if file + added.max(self.limits.wal_bytes()) - self.limits.wal_bytes() + 2 * stuck
                > spare
            {
                return Err(Error::Full.into());
            }
        }
        let growth = file - self.file_bytes;
        if self
            .limits
            .min_free
            .is_some_and(|floor| growth > 0 && self.free_on_disk < floor + growth)
        {
            return Err(Fault::disk_full());
        }
        self.added = added;
        Ok(())
    }
}
