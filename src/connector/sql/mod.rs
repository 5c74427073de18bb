//! MySQL, PostgreSQL and SQLite.

pub(super) fn register(_registry: &mut super::Registry) {}
