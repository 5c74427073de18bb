//! Doris and StarRocks.

pub(super) fn register(_registry: &mut super::Registry) {}
