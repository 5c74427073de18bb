use std::ops::Range;
use std::sync::Arc;

use super::{Event, EventRef, Headers, Tally};

/// A body, header name or header value longer than this is stored in a spill table.
pub(crate) const SPILL_BYTES: usize = 16 << 10;
/// Stored offsets are `u16`, which caps the bodies of a segment that holds several events.
const SEGMENT_BYTES: usize = u16::MAX as usize;
const SEGMENT_EVENTS: usize = 4096;
/// How far back to look for equal headers before storing another copy.
const RECENT_HEADER_SETS: usize = 16;

/// Consecutive events in a few flat buffers: the unit of storage, caching and hand-over.
#[derive(Debug, Default)]
pub(crate) struct Segment {
    bodies: Vec<u8>,
    /// Where each body ends in `bodies`.
    ends: Vec<u32>,
    header_sets: Vec<Headers>,
    /// Per event: 0 for no headers, else 1 + its index in `header_sets`. Empty if all are 0.
    header_of: Vec<u16>,
    /// Roughly the heap behind `header_sets`.
    header_heap: usize,
    /// The one event here has a spilled part, so nothing may join it.
    spills: bool,
}

impl Segment {
    /// Checks stored parts against one another; `None` if they do not describe a segment.
    pub fn from_parts(
        bodies: Vec<u8>,
        ends: Vec<u32>,
        header_sets: Vec<Headers>,
        header_of: Vec<u16>,
    ) -> Option<Self> {
        let sound = ends.is_sorted()
            && *ends.last()? as usize == bodies.len()
            && (header_of.is_empty() || header_of.len() == ends.len())
            && header_of.iter().all(|&set| usize::from(set) <= header_sets.len());
        let header_heap = header_sets.iter().map(heap_of).sum();
        let mut segment = Self { bodies, ends, header_sets, header_of, header_heap, spills: false };
        segment.spills = sound && needs_spill(segment.body(0), segment.headers(0));
        sound.then_some(segment)
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn body(&self, index: usize) -> &[u8] {
        &self.bodies[self.start_of(index)..self.ends[index] as usize]
    }

    #[inline]
    pub fn headers(&self, index: usize) -> &Headers {
        match self.header_of.get(index) {
            None | Some(0) => Headers::none(),
            Some(&set) => &self.header_sets[usize::from(set) - 1],
        }
    }

    pub fn bodies(&self) -> &[u8] {
        &self.bodies
    }

    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    pub fn header_sets(&self) -> &[Headers] {
        &self.header_sets
    }

    pub fn header_of(&self) -> &[u16] {
        &self.header_of
    }

    pub fn spills(&self) -> bool {
        self.spills
    }

    /// The size of these events, as limits count it.
    pub fn size_of(&self, events: Range<usize>) -> u64 {
        let bodies = (self.start_of(events.end) - self.start_of(events.start)) as u64;
        if self.header_of.is_empty() {
            return bodies;
        }
        bodies + events.map(|index| self.headers(index).size()).sum::<u64>()
    }

    pub fn size(&self) -> Tally {
        Tally::new(self.len() as u64, self.size_of(0..self.len()))
    }

    /// The memory that the segment occupies, bookkeeping included, so that empty events count too.
    pub fn footprint(&self) -> Tally {
        const BOOKKEEPING: usize = size_of::<Segment>() + 128;
        let indexes = 4 * self.ends.capacity() + 2 * self.header_of.capacity();
        let bytes = BOOKKEEPING + self.bodies.capacity() + indexes + self.header_heap;
        Tally::new(self.len() as u64, bytes as u64)
    }

    pub fn events(&self) -> impl Iterator<Item = Event> + '_ {
        (0..self.len()).map(|index| Event {
            body: self.body(index).to_vec(),
            headers: self.headers(index).clone(),
        })
    }

    #[inline]
    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before] as usize)
    }

    #[inline]
    fn has_room_for(&self, body_len: usize) -> bool {
        self.len() < SEGMENT_EVENTS
            && self.bodies.len() + self.header_heap + body_len <= SEGMENT_BYTES
    }

    fn note_headers_of_last(&mut self, headers: &Headers) {
        let mut recent = self.header_sets.iter().enumerate().rev().take(RECENT_HEADER_SETS);
        let set = match recent.find(|(_, held)| held.size() == headers.size() && *held == headers) {
            Some((index, _)) => index + 1,
            None if headers.is_empty() => 0,
            None => {
                self.header_heap += heap_of(headers);
                self.header_sets.push(headers.clone());
                self.header_sets.len()
            }
        };
        self.header_of.resize(self.len() - 1, 0);
        self.header_of.push(set as u16);
    }
}

fn heap_of(headers: &Headers) -> usize {
    size_of::<Headers>() + headers.size() as usize + headers.len() * 2 * size_of::<String>()
}

#[inline]
fn needs_spill(body: &[u8], headers: &Headers) -> bool {
    body.len() > SPILL_BYTES || has_long_header(headers)
}

#[inline]
fn has_long_header(headers: &Headers) -> bool {
    headers.size() > SPILL_BYTES as u64
        && headers.iter().any(|(name, value)| name.len().max(value.len()) > SPILL_BYTES)
}

/// Packs events into segments as they arrive.
#[derive(Debug, Default)]
pub(crate) struct SegmentList {
    closed: Vec<Arc<Segment>>,
    open: Segment,
    /// The events and body bytes of the last segment closed: the best guess for the next one.
    last_shape: (usize, usize),
}

impl SegmentList {
    #[inline]
    pub fn push(&mut self, body: &[u8], headers: &Headers) {
        self.push_pieces(&[body], headers);
    }

    /// Adds an event whose body is `pieces` joined, which saves the caller a copy.
    #[inline]
    pub fn push_pieces(&mut self, pieces: &[&[u8]], headers: &Headers) {
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        let spills = len > SPILL_BYTES || has_long_header(headers);
        if spills || !self.open.has_room_for(len) {
            self.close();
        }
        let open = &mut self.open;
        if open.ends.is_empty() {
            let (events, bytes) = if spills { (1, len) } else { self.last_shape };
            open.ends.reserve_exact(events);
            open.bodies.reserve_exact(bytes.max(len));
        }
        for piece in pieces {
            open.bodies.extend_from_slice(piece);
        }
        open.ends.push(open.bodies.len() as u32);
        if !headers.is_empty() || !open.header_of.is_empty() {
            open.note_headers_of_last(headers);
        }
        if spills {
            open.spills = true;
            self.close();
        }
    }

    /// Adds a whole segment. A small one is copied into its neighbours, so that many single-event
    /// commits become one row.
    pub fn push_merging(&mut self, segment: &Arc<Segment>) {
        if segment.spills || segment.bodies.len() >= SEGMENT_BYTES / 8 {
            return self.push_whole(Arc::clone(segment));
        }
        for index in 0..segment.len() {
            self.push(segment.body(index), segment.headers(index));
        }
    }

    pub fn push_whole(&mut self, segment: Arc<Segment>) {
        self.close();
        self.closed.push(segment);
    }

    /// Takes out everything added so far.
    pub fn take(&mut self) -> Vec<Arc<Segment>> {
        self.close();
        std::mem::take(&mut self.closed)
    }

    fn close(&mut self) {
        if self.open.len() == 0 {
            return;
        }
        let mut segment = std::mem::take(&mut self.open);
        let used = segment.bodies.len();
        if segment.bodies.capacity() - used > used / 4 {
            segment.bodies.shrink_to_fit();
            segment.ends.shrink_to_fit();
        }
        if !segment.spills {
            // A little slack, since growing by one event would copy the whole buffer.
            self.last_shape =
                (segment.len() + segment.len() / 8, (used + used / 8).min(SEGMENT_BYTES));
        }
        self.closed.push(Arc::new(segment));
    }
}

/// A segment that has its place in a channel.
#[derive(Debug, Clone)]
pub(crate) struct Placed {
    pub first_id: u64,
    pub enqueued_at: u64,
    pub segment: Arc<Segment>,
}

impl Placed {
    pub fn ids(&self) -> Range<u64> {
        self.first_id..self.first_id + self.segment.len() as u64
    }

    /// The size of `ids`, which must lie within this segment.
    pub fn size_of(&self, ids: Range<u64>) -> Tally {
        let index = |id| (id - self.first_id) as usize;
        Tally::new(ids.end - ids.start, self.segment.size_of(index(ids.start)..index(ids.end)))
    }

    /// The end of the longest start of `ids` that fits in `bytes`.
    pub fn end_within_bytes(&self, ids: Range<u64>, bytes: u64) -> u64 {
        if self.size_of(ids.clone()).bytes <= bytes {
            return ids.end;
        }
        let mut used = 0;
        let overflows = |id: &u64| {
            used += self.event(*id).size();
            used > bytes
        };
        ids.clone().find(overflows).unwrap_or(ids.end)
    }

    #[inline]
    pub fn event(&self, id: u64) -> EventRef<'_> {
        EventRef { placed: self, index: (id - self.first_id) as usize }
    }
}
