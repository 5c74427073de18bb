//! Commits as the arguments of `commit_parts`, and rows of `stored_runs` as events.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};
use tokio_postgres::Row;

use super::link::Server;
use crate::channel::backend::Lease;
use crate::contract::{Attempts, Change, DeadLetter, Note};
use crate::error::Result;
use crate::event::{IdSet, Packed, Placed, Tally, checksum};

/// PostgreSQL's text cannot hold U+0000.
pub(super) fn text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

pub(super) fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn checksum_of(packed: &Packed<'_>) -> u32 {
    let spills =
        packed.body_spill.iter().chain(packed.header_spill.iter().flatten()).map(|bytes| &**bytes);
    checksum(
        &[packed.size.events, packed.size.bytes],
        &packed.columns().into_iter().chain(spills).collect::<Vec<_>>(),
    )
}

#[derive(Default)]
pub(super) struct Request<'a> {
    parts: BTreeMap<i64, Value>,
    pub blobs: Vec<Cow<'a, [u8]>>,
}

impl<'a> Request<'a> {
    /// In order of channel, which is the order of the server's locks.
    pub fn parts(&self) -> String {
        json!(self.parts.values().collect::<Vec<_>>()).to_string()
    }

    /// `token` is the lease that a note about a seal means, if `leases` is empty.
    pub fn add(&mut self, channel: i64, change: &'a Change, leases: &[Lease], token: i64) {
        let segments: Vec<Value> =
            change.put.iter().map(|segment| self.segment(Packed::of(segment))).collect();
        let notes: Vec<Value> =
            change.notes.iter().filter_map(|note| self.note(note, token)).collect();
        let has_note = |is_it: fn(&Note) -> bool| change.notes.iter().any(is_it);
        let part = json!({
            "channel": channel,
            "produces": !segments.is_empty() || has_note(|note| matches!(note, Note::Finish | Note::Expect { .. })),
            "consumes": !leases.is_empty() || has_note(|note| matches!(note, Note::Seal(_) | Note::Unseal { .. })),
            "events": change.put_size.events,
            "bytes": change.put_size.bytes,
            "removed_events": change.remove_size.events,
            "removed_bytes": change.remove_size.bytes,
            "segments": segments,
            "leases": leases.iter().map(|lease| json!({"token": lease.token, "kept": kept_runs(lease, change)})).collect::<Value>(),
            "notes": notes,
        });
        self.parts.insert(channel, part);
    }

    /// Returns the index of the first, counting from 1 as SQL does.
    fn attach(&mut self, blobs: impl IntoIterator<Item = Cow<'a, [u8]>>) -> usize {
        let first = self.blobs.len() + 1;
        self.blobs.extend(blobs);
        first
    }

    fn segment(&mut self, packed: Packed<'a>) -> Value {
        let (checksum, spills, header_spills) =
            (checksum_of(&packed), packed.spills(), packed.header_spill.len());
        let Packed { size, ends, header_of, header_sets, bodies, body_spill, header_spill } =
            packed;
        let own = [ends, header_of, header_sets, bodies.into()];
        let blob = self
            .attach(own.into_iter().chain(body_spill).chain(header_spill.into_iter().flatten()));
        json!({"events": size.events, "bytes": size.bytes, "spills": spills, "header_spills": header_spills, "checksum": checksum, "blob": blob})
    }

    fn note(&mut self, note: &'a Note, token: i64) -> Option<Value> {
        Some(match note {
            Note::Checkpoint { name, value } => {
                json!({"kind": "checkpoint", "name": text(name), "blob": self.attach([value.into()])})
            }
            Note::Expect { name, value } => {
                json!({"kind": "expect", "name": text(name), "blob": value.as_ref().map(|value| self.attach([value.into()]))})
            }
            Note::Seal(seal) => {
                json!({"kind": "seal", "token": token, "name": text(&seal.name), "bytes": seal.bytes})
            }
            Note::Unseal { .. } if token != 0 => json!({"kind": "seal", "token": token}),
            Note::Finish => json!({"kind": "finish"}),
            Note::Dropped(events) => json!({"kind": "dropped", "events": events}),
            Note::Dead(letter) => {
                let (mut facts, headers) = dead_letter(letter);
                facts["blob"] =
                    self.attach([headers.into(), letter.event.body.as_slice().into()]).into();
                facts
            }
            Note::Revived { id } => json!({"kind": "revived", "id": id}),
            Note::LastError(message) => json!({"kind": "error", "message": text(message)}),
            // Attempts travel with the runs that are kept, and the rest is in the lease's own row.
            Note::Attempts { .. }
            | Note::Unseal { .. }
            | Note::Leased(_)
            | Note::Unleased { .. }
            | Note::ReserveIds { .. } => return None,
        })
    }
}

/// Its facts for `add_dead_letter`, and its headers.
pub(super) fn dead_letter(letter: &DeadLetter) -> (Value, Vec<u8>) {
    let enqueued = letter.enqueued_at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    let (id, attempts, reason) = (letter.id, letter.attempts, text(&letter.reason));
    let facts = json!({"kind": "dead", "id": id, "attempts": attempts, "reason": reason, "enqueued_ms": enqueued.as_millis() as u64});
    (facts, json!(letter.event.headers).to_string().into_bytes())
}

/// What `change` leaves of `lease`: first id, end id, segment, attempts, and whether alone.
fn kept_runs(lease: &Lease, change: &Change) -> Vec<(u64, u64, u64, u32, bool)> {
    let mut attempts = lease.attempts.clone();
    attempts.extend(change.notes.iter().filter_map(|note| {
        if let Note::Attempts { id, attempts } = note { Some((*id, *attempts)) } else { None }
    }));
    let mut runs: Vec<(u64, u64, u64, u32, bool)> = Vec::new();
    for (placed, ids) in &lease.slices {
        let mut kept = IdSet::default();
        kept.insert_except(ids.clone(), &change.remove);
        for id in kept.ids() {
            let Attempts { count, alone } = attempts.get(&id).copied().unwrap_or_default();
            match runs.last_mut() {
                Some(run)
                    if (run.1, run.2, run.3, run.4) == (id, placed.first_id, count, alone) =>
                {
                    run.1 += 1
                }
                _ => runs.push((id, id + 1, placed.first_id, count, alone)),
            }
        }
    }
    runs
}

/// A row of `stored_runs`.
pub(super) struct Run {
    pub ids: Range<u64>,
    pub attempts: Attempts,
    pub segment_id: u64,
    /// `None` if the segment is damaged.
    pub placed: Option<Placed>,
}

impl Run {
    pub fn read(server: &Server, row: &Row) -> Result<Self> {
        let ids = server.number(row, "first_id")?..server.number(row, "end_id")?;
        let attempts = Attempts {
            count: server.get::<i32>(row, "attempts")?.unsigned_abs(),
            alone: server.get(row, "alone")?,
        };
        let segment_id = server.number(row, "segment_id")?;
        let placed = read_segment(server, row, segment_id).ok().flatten();
        let placed =
            placed.filter(|placed| placed.first_id <= ids.start && ids.end <= placed.ids().end);
        Ok(Self { ids, attempts, segment_id, placed })
    }
}

fn read_segment(server: &Server, row: &Row, first_id: u64) -> Result<Option<Placed>> {
    let bytes = |column| server.get::<&[u8]>(row, column);
    let header_spill = server.get::<Option<Vec<&[u8]>>>(row, "header_spill")?.unwrap_or_default();
    let packed = Packed {
        size: Tally::new(server.number(row, "events")?, server.number(row, "bytes")?),
        ends: bytes("ends")?.into(),
        header_of: bytes("header_of")?.into(),
        header_sets: bytes("header_sets")?.into(),
        bodies: bytes("bodies")?,
        body_spill: server.get::<Option<&[u8]>>(row, "body_spill")?.map(Cow::from),
        header_spill: header_spill.as_chunks().0.iter().map(|pair| pair.map(Cow::from)).collect(),
    };
    let is_sound = u64::from(checksum_of(&packed)) == server.number(row, "checksum")?;
    let enqueued_at = server.number(row, "enqueued_ms")?;
    Ok(is_sound.then(|| packed.unpack()).flatten().map(|segment| Placed {
        first_id,
        enqueued_at,
        segment: Arc::new(segment),
    }))
}
