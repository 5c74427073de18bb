//! Finding the few bytes that matter in text, such as delimiters and quotes.
//!
//! Fields are too short to repay a call to `memchr` each, so these look at 16 bytes at a time, in line.

use wide::u8x16;

/// A small set of bytes.
#[derive(Debug, Clone)]
pub(super) struct Marks(Vec<[u8x16; 4]>);

impl Marks {
    pub fn new(bytes: impl IntoIterator<Item = u8>) -> Self {
        let bytes = Vec::from_iter(std::collections::BTreeSet::from_iter(bytes));
        let group = |some: &[u8]| std::array::from_fn(|at| u8x16::splat(some[at % some.len()]));
        Self(bytes.chunks(4).map(group).collect())
    }

    pub fn contains(&self, byte: u8) -> bool {
        self.bits(&[byte; 16]) != 0
    }

    /// Whether `text` has any of them.
    #[inline(always)]
    pub fn are_in(&self, text: &[u8]) -> bool {
        if let Some(last) = text.last_chunk() {
            return text
                .as_chunks()
                .0
                .iter()
                .fold(self.bits(last), |bits, chunk| bits | self.bits(chunk))
                != 0;
        }
        // The two ends of a short text overlap, and so cover it.
        let chunk = match *text {
            _ if let Some(ends) = both_ends::<8>(text) => ends,
            _ if let Some(ends) = both_ends::<4>(text) => ends,
            _ if let Some(ends) = both_ends::<2>(text) => ends,
            [byte] => [byte; 16],
            _ => return false,
        };
        self.bits(&chunk) != 0
    }

    /// For finding one after another in `text`.
    #[inline]
    pub fn within<'a>(&'a self, text: &'a [u8]) -> Cursor<'a> {
        Cursor { marks: self, text, start: 0, bits: self.first_bits(text) }
    }

    /// A bit for each byte of `chunk` that is one of them.
    #[inline(always)]
    fn bits(&self, chunk: &[u8; 16]) -> u32 {
        let chunk = u8x16::from_array(*chunk);
        let of_group = |[a, b, c, d]: &[u8x16; 4]| {
            (chunk.simd_eq(*a) | chunk.simd_eq(*b) | chunk.simd_eq(*c) | chunk.simd_eq(*d))
                .to_bitmask()
        };
        self.0.iter().fold(0, |bits, group| bits | of_group(group))
    }

    /// Likewise for the first 64 bytes of `text`. Its end counts as one of them.
    #[inline]
    fn first_bits(&self, text: &[u8]) -> u64 {
        let of_block = |block: &[u8; 64]| {
            block
                .as_chunks()
                .0
                .iter()
                .rev()
                .fold(0, |bits, chunk| bits << 16 | u64::from(self.bits(chunk)))
        };
        text.first_chunk().map(of_block).unwrap_or_else(|| {
            let mut padded = [0; 64];
            padded[..text.len()].copy_from_slice(text);
            of_block(&padded) | 1 << text.len()
        })
    }
}

/// The first and the last `N` bytes, repeated to fill a chunk.
#[inline(always)]
fn both_ends<const N: usize>(text: &[u8]) -> Option<[u8; 16]> {
    let widened = |bytes: &[u8; N]| {
        let mut wide = [0; 16];
        wide[..N].copy_from_slice(bytes);
        u128::from_le_bytes(wide)
    };
    let ends = widened(text.first_chunk()?) | widened(text.last_chunk()?) << (8 * N);
    Some((0..8 / N).fold(0, |chunk, copy| chunk | ends << (16 * N * copy)).to_le_bytes())
}

pub(super) struct Cursor<'a> {
    marks: &'a Marks,
    text: &'a [u8],
    /// Where the block that `bits` describes starts.
    start: usize,
    bits: u64,
}

impl Cursor<'_> {
    /// The first mark at or after `at`, or else the end of the text. `at` must not be past that end.
    #[inline(always)]
    pub fn next_from(&mut self, mut at: usize) -> usize {
        loop {
            if !(self.start..self.start + 64).contains(&at) {
                (self.start, self.bits) = (at, self.marks.first_bits(&self.text[at..]));
            }
            match self.bits >> (at - self.start) {
                0 => at = self.start + 64,
                rest => return at + rest.trailing_zeros() as usize,
            }
        }
    }
}
