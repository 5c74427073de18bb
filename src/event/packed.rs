//! A segment as the columns that a store keeps.

use std::borrow::Cow;

use super::{Headers, SPILL_BYTES, Segment, Tally};

pub(crate) const BODY_SPILLED: u64 = 1;
pub(crate) const HEADERS_SPILLED: u64 = 2;

type Bytes<'a> = Cow<'a, [u8]>;

#[derive(Debug, Default)]
pub(crate) struct Packed<'a> {
    pub size: Tally,
    /// Per event, where its body ends in `bodies`: `u16`, little-endian.
    pub ends: Bytes<'a>,
    /// Per event, its index in `header_sets`, likewise. Empty if all are 0.
    pub header_of: Bytes<'a>,
    /// A JSON array of objects, of which the first is empty.
    pub header_sets: Bytes<'a>,
    pub bodies: &'a [u8],
    pub body_spill: Option<Bytes<'a>>,
    /// Names and values.
    pub header_spill: Vec<[Bytes<'a>; 2]>,
}

impl<'a> Packed<'a> {
    pub fn of(segment: &'a Segment) -> Self {
        let mut packed = Self { size: segment.size(), bodies: segment.bodies(), ..Self::default() };
        let (mut ends, mut header_sets) = (segment.ends(), segment.header_sets());
        let short_headers: [Headers; 1];
        if segment.spills() {
            if packed.bodies.len() > SPILL_BYTES {
                (packed.body_spill, ends) = (Some(std::mem::take(&mut packed.bodies).into()), &[0]);
            }
            let is_long = |(name, value): &(&str, &str)| name.len().max(value.len()) > SPILL_BYTES;
            let (long, short): (Vec<_>, Vec<_>) = segment.headers(0).iter().partition(is_long);
            if !long.is_empty() {
                packed.header_spill = long
                    .into_iter()
                    .map(|(name, value)| [name, value].map(|text| text.as_bytes().into()))
                    .collect();
                short_headers = [short.into_iter().collect()];
                header_sets = &short_headers;
            }
        }
        let header_sets: Vec<&Headers> =
            std::iter::once(Headers::none()).chain(header_sets).collect();
        packed.header_sets =
            serde_json::to_vec(&header_sets).expect("maps of strings are JSON").into();
        packed.ends = ends.iter().flat_map(|&end| (end as u16).to_le_bytes()).collect();
        packed.header_of = segment.header_of().iter().flat_map(|set| set.to_le_bytes()).collect();
        packed
    }

    pub fn spills(&self) -> u64 {
        u64::from(self.body_spill.is_some()) * BODY_SPILLED
            + u64::from(!self.header_spill.is_empty()) * HEADERS_SPILLED
    }

    /// What is kept in the segment's own row.
    pub fn columns(&self) -> [&[u8]; 4] {
        [&self.ends, &self.header_of, &self.header_sets, self.bodies]
    }

    /// `None` if the columns do not describe a segment of this size.
    pub fn unpack(self) -> Option<Segment> {
        let mut header_sets: Vec<Headers> = serde_json::from_slice(&self.header_sets).ok()?;
        header_sets.drain(..header_sets.len().min(1));
        for [name, value] in &self.header_spill {
            header_sets
                .first_mut()?
                .insert(str::from_utf8(name).ok()?, str::from_utf8(value).ok()?);
        }
        let (ends, bodies) = match self.body_spill {
            Some(body) => (vec![body.len() as u32], body.into_owned()),
            None => (u16s(&self.ends).map(u32::from).collect(), self.bodies.to_vec()),
        };
        Segment::from_parts(bodies, ends, header_sets, u16s(&self.header_of).collect())
            .filter(|segment| segment.size() == self.size)
    }
}

fn u16s(bytes: &[u8]) -> impl Iterator<Item = u16> + '_ {
    bytes.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair))
}

/// CRC-32 of a row. Lengths are included, so that bytes cannot move between columns unnoticed.
pub(crate) fn checksum(numbers: &[u64], parts: &[&[u8]]) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    let lengths = parts.iter().map(|part| part.len() as u64);
    let prefix: Vec<u8> =
        numbers.iter().copied().chain(lengths).flat_map(u64::to_le_bytes).collect();
    crc.update(&prefix);
    parts.iter().for_each(|part| crc.update(part));
    crc.finalize()
}
