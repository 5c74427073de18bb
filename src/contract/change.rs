use std::sync::Arc;

use super::DeadLetter;
use crate::event::{IdSet, Segment, Tally};

/// Everything that one commit does to one channel.
#[derive(Debug, Default)]
pub(crate) struct Change {
    pub put: Vec<Arc<Segment>>,
    pub put_size: Tally,
    pub remove: IdSet,
    pub remove_size: Tally,
    pub notes: Vec<Note>,
    /// The store's disk limits do not apply to it.
    pub is_exempt: bool,
}

impl Change {
    pub fn of(note: Note) -> Self {
        Self { notes: vec![note], ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.put.is_empty() && self.remove.is_empty() && self.notes.is_empty()
    }

    pub fn add_note(&mut self, note: Note) {
        if matches!(note, Note::Checkpoint { .. } | Note::Expect { .. }) {
            self.notes.retain(|older| !note.replaces(older));
        }
        self.notes.push(note);
    }

    /// The memory that the events being put occupy.
    pub fn footprint(&self) -> Tally {
        self.put.iter().map(|segment| segment.footprint()).sum()
    }
}

/// The rarer parts of a [`Change`].
#[derive(Debug, Clone)]
pub(crate) enum Note {
    Checkpoint {
        name: String,
        value: Vec<u8>,
    },
    /// The commit is refused unless the checkpoint has this value before it.
    Expect {
        name: String,
        value: Option<Vec<u8>>,
    },
    Seal(Seal),
    Unseal {
        first_id: u64,
    },
    Finish,
    /// This many of the removed events made room for newer ones.
    Dropped(u64),
    /// One of the removed events becomes a dead letter.
    Dead(DeadLetter),
    /// One of the events put is this dead letter, which therefore goes.
    Revived {
        id: u64,
    },
    Attempts {
        id: u64,
        attempts: Attempts,
    },
    /// These ids are being worked on, and are suspects if the process dies.
    Leased(IdSet),
    Unleased {
        first_id: u64,
    },
    /// Ids below this may be used without telling the store.
    ReserveIds {
        below: u64,
    },
    LastError(String),
}

impl Note {
    /// Whether a spillable channel may keep it in memory until the next spill.
    pub fn can_wait(&self) -> bool {
        matches!(self, Self::Checkpoint { .. })
    }

    pub fn revived(&self) -> Option<u64> {
        if let Self::Revived { id } = self { Some(*id) } else { None }
    }

    pub fn replaces(&self, older: &Self) -> bool {
        matches!((self, older), (Self::Checkpoint { name: a, .. }, Self::Checkpoint { name: b, .. }) | (Self::Expect { name: a, .. }, Self::Expect { name: b, .. }) if a == b)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Seal {
    pub name: String,
    pub ids: IdSet,
    pub bytes: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Attempts {
    pub count: u32,
    /// The event was in a batch that crashed, so it is delivered singly.
    pub alone: bool,
}
