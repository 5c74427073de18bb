//! Labels: a prefix, the time in seconds since 1970, `_`, and 128 random bits in hex.
//!
//! They are random rather than counted, so a store restored from a backup never gives an old label
//! to new events.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const TIME_DIGITS: usize = 10;

pub(super) fn new(prefix: &str) -> String {
    let now = SystemTime::now();
    let seconds = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let [high, low] = [(); 2].map(|()| random());
    format!("{prefix}{seconds:0TIME_DIGITS$}_{high:016x}{low:016x}")
}

/// When a label was made, rounded down. One of another form counts as very old.
pub(super) fn made_at(label: &str) -> SystemTime {
    let seconds = label.rsplit_once('_').and_then(|(start, _)| {
        start.get(start.len().checked_sub(TIME_DIGITS)?..)?.parse::<u64>().ok()
    });
    UNIX_EPOCH + Duration::from_secs(seconds.unwrap_or(0))
}

/// `RandomState` is keyed by the operating system, and differently each time.
pub(super) fn random() -> u64 {
    RandomState::new().hash_one(SystemTime::now())
}
