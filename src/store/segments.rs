//! Segments as rows of `segments`, `payload_spill` and `header_spill`, and setting damaged ones
//! aside.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Row, params};

use super::channels::id_of;
use super::{ChannelKey, Fallible, Fault, Reader, Round};
use crate::contract::Loaded;
use crate::event::{
    BODY_SPILLED, HEADERS_SPILLED, IdSet, Packed, Placed, Segment, Tally, checksum,
};

impl Round<'_> {
    /// Inserts consecutive segments.
    pub(super) fn insert_run(
        &self,
        channel: &ChannelKey,
        segments: Vec<Arc<Segment>>,
        mut first_id: u64,
        enqueued_at: u64,
    ) -> Fallible<Vec<Placed>> {
        let insert = |segment| {
            let placed = Placed { first_id, enqueued_at, segment };
            first_id = placed.ids().end;
            self.insert_segment(channel, &placed).map(|()| placed)
        };
        segments.into_iter().map(insert).collect()
    }

    fn insert_segment(&self, channel: &ChannelKey, placed: &Placed) -> Fallible<()> {
        let (key, packed) = (channel.at(placed.ids().end - 1), Packed::of(&placed.segment));
        if let Some(body) = packed.body_spill.as_deref() {
            self.run(
                "INSERT INTO payload_spill VALUES (?, ?, ?)",
                params![key, checksum(&[key], &[body]), body],
            )?;
        }
        for (position, [name, value]) in packed.header_spill.iter().enumerate() {
            let values = params![
                key,
                position,
                checksum(&[key], &[name, value]),
                String::from_utf8_lossy(name),
                String::from_utf8_lossy(value)
            ];
            self.run("INSERT INTO header_spill VALUES (?, ?, ?, ?, ?)", values)?;
        }
        let numbers @ [_, events, bytes, at, spills] =
            [key, packed.size.events, packed.size.bytes, placed.enqueued_at, packed.spills()];
        let columns @ [ends, header_of, header_sets, bodies] = packed.columns();
        self.run(
            "INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                key,
                events,
                bytes,
                at,
                spills,
                checksum(&numbers, &columns),
                ends,
                header_of,
                String::from_utf8_lossy(header_sets),
                bodies
            ],
        )
        .map(drop)
    }

    /// Moves the row that should hold `id` to `damaged_segments`, if it is still unreadable, and
    /// gives up its events. Returns which those were, and why.
    pub fn set_aside(
        &mut self,
        channel: &ChannelKey,
        id: u64,
    ) -> Fallible<Option<(IdSet, String)>> {
        let row = self.row(channel)?.clone();
        let pending = self.pending(&row)?;
        let found = self.load_one(channel, id..row.next_id)?;
        let Some(Loaded::Unreadable { ids, cause }) = found.filter(|_| pending.contains(id)) else {
            return Ok(None);
        };
        let lost: IdSet = pending.within(ids.clone()).collect();
        for seal in self.seals(channel)? {
            if seal.ids.within(ids.clone()).next().is_some() {
                let (name, channel) = (seal.name, &channel.name);
                return Err(Fault::Damaged(format!(
                    "sealed batch `{name}` of `{channel}`: {cause}"
                )));
            }
        }

        let key = channel.at(ids.end - 1);
        self.run(
            "INSERT INTO damaged_segments (channel, first_id, last_id, events, found_at, cause,
                 ends, header_of, header_sets, header_spill, bodies)
             SELECT ?2, ?3, ?4, ?5, ?6, ?7, ends, header_of, CAST(header_sets AS BLOB),
                    (SELECT CAST(group_concat(name || ': ' || value, char(10)) AS BLOB)
                     FROM header_spill WHERE key = ?1),
                    coalesce((SELECT body FROM payload_spill WHERE key = ?1), bodies)
             FROM (SELECT 1) LEFT JOIN segments ON key = ?1",
            params![key, &*channel.name, ids.start, ids.end - 1, lost.len(), self.now, cause],
        )?;
        // Exact when the whole row was pending and these two columns were spared.
        let share = "SELECT CAST(max(bytes, 0) * min(1.0, 1.0 * ?2 / max(events, 1)) AS INTEGER)
                     FROM segments WHERE key = ?1";
        let bytes = self.first(share, [key, lost.len()], |row| Ok(row.get(0).unwrap_or(0)))?;
        for table in ["segments", "payload_spill", "header_spill"] {
            self.run(&format!("DELETE FROM {table} WHERE key = ?"), [key])?;
        }
        self.remove(
            channel,
            &lost,
            Tally::new(lost.len(), bytes.unwrap_or(0).min(row.held().bytes)),
        )?;
        let row = self.row_mut(channel)?;
        row.damaged_events += lost.len();
        row.generation += 1;
        Ok(Some((lost, cause)))
    }
}

impl Reader<'_> {
    /// Reads the segment that holds `ids.start`, which the caller knows to be pending, and more of
    /// `ids` until `enough` bytes are in hand. Only the first can be `Unreadable`.
    pub fn load(
        &self,
        channel: &ChannelKey,
        ids: Range<u64>,
        enough: u64,
    ) -> Fallible<Vec<Loaded>> {
        let mut statement = self.sql.prepare_cached(
            "SELECT key, events, bytes, enqueued_at, spills, checksum, ends, header_of, header_sets, bodies
             FROM segments WHERE key BETWEEN ? AND ? ORDER BY key",
        )?;
        let mut rows = statement.query([channel.at(ids.start), channel.all()[1]])?;
        let (mut found, mut bytes) = (Vec::new(), 0);
        let (mut unreadable_end, mut damage) = (ids.end, None);
        while let Some(row) = rows.next()? {
            let key = number(row, 0).unwrap_or_default();
            let placed = match self.decode(key, row) {
                // The damage may be to its key, so let the next row bound what is lost.
                Err(Fault::Damaged(cause)) if found.is_empty() && damage.is_none() => {
                    if id_of(key) >= ids.start {
                        unreadable_end = unreadable_end.min(id_of(key) + 1);
                    }
                    damage = Some(cause);
                    continue;
                }
                Err(Fault::Damaged(_)) => break,
                decoded => decoded?,
            };
            if placed.ids().end <= ids.start {
                continue;
            }
            if placed.first_id >= ids.end || (found.is_empty() && placed.first_id > ids.start) {
                unreadable_end = unreadable_end.min(placed.first_id);
                break;
            }
            bytes += placed.segment.footprint().bytes;
            let is_last = bytes >= enough || placed.ids().end >= ids.end;
            found.push(Loaded::Sound(placed));
            if is_last {
                break;
            }
        }
        if found.is_empty() {
            let cause = damage.unwrap_or_else(|| "their segment is missing".to_owned());
            found.push(Loaded::Unreadable { ids: ids.start..unreadable_end, cause });
        }
        Ok(found)
    }

    /// The first segments among `ids` that hold pending events, with the channel's pending ids.
    pub fn page(
        &self,
        channel: &str,
        ids: Range<u64>,
        enough: u64,
    ) -> Fallible<Option<(IdSet, Vec<Loaded>)>> {
        let row = self.channel(channel)?;
        let pending = self.pending(&row)?;
        let Some(first) = pending.within(ids.clone()).next() else { return Ok(None) };
        Ok(Some((pending, self.load(&row.key, first.start..ids.end, enough)?)))
    }

    pub(super) fn load_one(
        &self,
        channel: &ChannelKey,
        ids: Range<u64>,
    ) -> Fallible<Option<Loaded>> {
        Ok(self.load(channel, ids, 0)?.pop())
    }

    /// When the oldest event on disk was put.
    pub fn oldest_at(&self, channel: &ChannelKey) -> Fallible<Option<u64>> {
        let query =
            "SELECT enqueued_at FROM segments WHERE key BETWEEN ? AND ? ORDER BY key LIMIT 1";
        Ok(self.first(query, channel.all(), |row| Ok(row.get(0).ok()))?.flatten())
    }

    fn decode(&self, key: u64, row: &Row<'_>) -> Fallible<Placed> {
        let numbers = [key, number(row, 1)?, number(row, 2)?, number(row, 3)?, number(row, 4)?];
        let parts = [bytes(row, 6)?, bytes(row, 7)?, bytes(row, 8)?, bytes(row, 9)?];
        verify(number(row, 5)?, &numbers, &parts, "their segment")?;
        let ([_, events, size, enqueued_at, spills], [ends, header_of, header_sets, bodies]) =
            (numbers, parts);

        let malformed = || Fault::Damaged("their segment is malformed".to_owned());
        let packed = Packed {
            size: Tally::new(events, size),
            ends: ends.into(),
            header_of: header_of.into(),
            header_sets: header_sets.into(),
            bodies,
            body_spill: (spills & BODY_SPILLED != 0)
                .then(|| self.spilled_body(key))
                .transpose()?
                .map(Cow::from),
            header_spill: if spills & HEADERS_SPILLED != 0 {
                self.spilled_headers(key)?
            } else {
                Vec::new()
            },
        };
        Ok(Placed {
            first_id: (id_of(key) + 1).checked_sub(events).ok_or_else(malformed)?,
            enqueued_at,
            segment: Arc::new(packed.unpack().ok_or_else(malformed)?),
        })
    }

    fn spilled_body(&self, key: u64) -> Fallible<Vec<u8>> {
        let body =
            self.first("SELECT checksum, body FROM payload_spill WHERE key = ?", [key], |row| {
                verify(number(row, 0)?, &[key], &[bytes(row, 1)?], "the spilled body")?;
                Ok(bytes(row, 1)?.to_vec())
            });
        body?.ok_or_else(|| Fault::Damaged("the spilled body is missing".to_owned()))
    }

    fn spilled_headers(&self, key: u64) -> Fallible<Vec<[Cow<'static, [u8]>; 2]>> {
        let query = "SELECT checksum, name, value FROM header_spill WHERE key = ?";
        self.all(query, [key], |row| {
            let (name, value) = (bytes(row, 1)?, bytes(row, 2)?);
            verify(number(row, 0)?, &[key], &[name, value], "a spilled header")?;
            Ok([name, value].map(|text| text.to_vec().into()))
        })
    }
}

pub(super) fn verify(stored: u64, numbers: &[u64], parts: &[&[u8]], what: &str) -> Fallible<()> {
    if stored != u64::from(checksum(numbers, parts)) {
        return Err(Fault::Damaged(format!("{what} fails its checksum")));
    }
    Ok(())
}

// Damage can change a column's type, which must read as damage and not as a failed query.

pub(super) fn number(row: &Row<'_>, column: usize) -> Fallible<u64> {
    match row.get_ref(column)? {
        ValueRef::Integer(number) if number >= 0 => Ok(number.unsigned_abs()),
        _ => Err(Fault::Damaged("a stored number is malformed".to_owned())),
    }
}

pub(super) fn bytes<'a>(row: &'a Row<'_>, column: usize) -> Fallible<&'a [u8]> {
    match row.get_ref(column)? {
        ValueRef::Blob(bytes) | ValueRef::Text(bytes) => Ok(bytes),
        _ => Err(Fault::Damaged("stored bytes are malformed".to_owned())),
    }
}
