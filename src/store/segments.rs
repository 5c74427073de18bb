//! Segments as rows of `segments`, `payload_spill` and `header_spill`, and setting damaged ones
//! aside.

use std::ops::Range;
use std::sync::Arc;

use rusqlite::types::ValueRef;
use rusqlite::{Row, params};

use super::channels::id_of;
use super::{ChannelKey, Fallible, Fault, Reader, Round};
use crate::event::{Headers, IdSet, Placed, SPILL_BYTES, Segment, Tally};

const BODY_SPILLED: u64 = 1;
const HEADERS_SPILLED: u64 = 2;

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

/// CRC-32 of a row. Lengths are included, so that bytes cannot move between columns unnoticed.
pub(super) fn checksum(numbers: &[u64], parts: &[&[u8]]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    let lengths = parts.iter().map(|part| part.len() as u64);
    let prefix: Vec<u8> =
        numbers.iter().copied().chain(lengths).flat_map(u64::to_le_bytes).collect();
    crc.update(&prefix);
    parts.iter().for_each(|part| crc.update(part));
    crc.finalize()
}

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

    pub(super) fn insert_segment(&self, channel: &ChannelKey, placed: &Placed) -> Fallible<()> {
        let (key, segment) = (channel.at(placed.ids().end - 1), &*placed.segment);
        let (mut spills, mut bodies, mut ends) = (0, segment.bodies(), segment.ends());
        let mut header_sets = segment.header_sets();
        let short_headers: [Headers; 1];
        if segment.spills() {
            if bodies.len() > SPILL_BYTES {
                let values = params![key, checksum(&[key], &[bodies]), bodies];
                self.run("INSERT INTO payload_spill VALUES (?, ?, ?)", values)?;
                (spills, bodies, ends) = (BODY_SPILLED, &[], &[0]);
            }
            let is_long = |(name, value): &(&str, &str)| name.len().max(value.len()) > SPILL_BYTES;
            for (position, (name, value)) in segment.headers(0).iter().filter(is_long).enumerate() {
                let checksum = checksum(&[key], &[name.as_bytes(), value.as_bytes()]);
                let values = params![key, position, checksum, name, value];
                self.run("INSERT INTO header_spill VALUES (?, ?, ?, ?, ?)", values)?;
                spills |= HEADERS_SPILLED;
            }
            if spills & HEADERS_SPILLED != 0 {
                short_headers = [segment.headers(0).iter().filter(|pair| !is_long(pair)).collect()];
                header_sets = &short_headers;
            }
        }

        let ends: Vec<u8> = ends.iter().flat_map(|&end| (end as u16).to_le_bytes()).collect();
        let header_of: Vec<u8> =
            segment.header_of().iter().flat_map(|set| set.to_le_bytes()).collect();
        let header_sets: Vec<&Headers> =
            std::iter::once(Headers::none()).chain(header_sets).collect();
        let header_sets = serde_json::to_string(&header_sets).map_err(std::io::Error::from)?;
        let (Tally { events, bytes }, at) = (segment.size(), placed.enqueued_at);
        let checksum = checksum(
            &[key, events, bytes, at, spills],
            &[&ends, &header_of, header_sets.as_bytes(), bodies],
        );
        self.run(
            "INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![key, events, bytes, at, spills, checksum, ends, header_of, header_sets, bodies],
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
        let mut ends: Vec<u32> = u16s(ends).map(u32::from).collect();
        let mut header_sets: Vec<Headers> =
            serde_json::from_slice(header_sets).map_err(|_| malformed())?;
        header_sets.drain(..header_sets.len().min(1));
        let mut bodies = bodies.to_vec();
        if spills & BODY_SPILLED != 0 {
            bodies = self.spilled_body(key)?;
            ends = vec![bodies.len() as u32];
        }
        if spills & HEADERS_SPILLED != 0 {
            self.add_spilled_headers(key, header_sets.first_mut().ok_or_else(malformed)?)?;
        }
        let segment = Segment::from_parts(bodies, ends, header_sets, u16s(header_of).collect());
        let segment = segment.filter(|segment| segment.size() == Tally::new(events, size));
        Ok(Placed {
            first_id: (id_of(key) + 1).checked_sub(events).ok_or_else(malformed)?,
            enqueued_at,
            segment: Arc::new(segment.ok_or_else(malformed)?),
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

    fn add_spilled_headers(&self, key: u64, headers: &mut Headers) -> Fallible<()> {
        let query = "SELECT checksum, name, value FROM header_spill WHERE key = ?";
        self.all(query, [key], |row| {
            let (name, value) = (bytes(row, 1)?, bytes(row, 2)?);
            verify(number(row, 0)?, &[key], &[name, value], "a spilled header")?;
            headers.insert(String::from_utf8_lossy(name), String::from_utf8_lossy(value));
            Ok(())
        })
        .map(drop)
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

fn u16s(bytes: &[u8]) -> impl Iterator<Item = u16> + '_ {
    bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair))
}
