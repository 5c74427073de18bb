//! The terms of the channel contract that every backend shares. No I/O.

mod change;
mod dead_letter;
mod settings;

use std::ops::Range;

pub(crate) use change::{Attempts, Change, Note, Seal};
pub use dead_letter::DeadLetter;
pub use settings::Kind;
pub(crate) use settings::Settings;

use crate::event::Placed;

/// What a read found where it expected events.
#[derive(Debug)]
pub(crate) enum Loaded {
    Sound(Placed),
    /// These ids are in a row that fails its checks, or in no row at all.
    Unreadable {
        ids: Range<u64>,
        cause: String,
    },
}
