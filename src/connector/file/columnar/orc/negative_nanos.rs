//! pyarrow writes a time before 1970 with negative nanoseconds, which the ORC library misreads by
//! decades without an error. This finds them, by walking the runs of ORC's integer encodings.

use std::fs::File;
use std::io::Read;

use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind as Stream;
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::schema::RootDataType;
use orc_rust::stripe::Stripe;

use crate::connector::file::columnar::Coded;

/// The width in bits that each 5-bit code stands for.
const WIDTHS: [usize; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];

/// Fails if one of `timestamps` would be misread.
pub(super) fn check(
    file: &mut File,
    metadata: &FileMetadata,
    timestamps: &RootDataType,
) -> Coded<()> {
    for stripe in metadata.stripe_metadatas().iter().filter(|_| !timestamps.children().is_empty()) {
        let stripe = Stripe::new(file, metadata, timestamps, stripe)?;
        for column in stripe.columns() {
            let mut bytes = Vec::new();
            stripe.stream_map().get(column, Stream::Secondary).read_to_end(&mut bytes)?;
            let next = if column.encoding().kind() == Encoding::DirectV2 {
                Runs::next_v2
            } else {
                Runs::next_v1
            };
            let mut runs = Runs(&bytes);
            while !runs.0.is_empty() {
                if next(&mut runs).ok_or("a column ends early")? {
                    let name = column.name();
                    return Err(format!(
                        "`{name}` has a time before 1970 with a fraction of a second, stored in a way that is not \
                         supported; save the file as Parquet, or list the other columns in `column`"
                    )
                    .into());
                }
            }
        }
    }
    Ok(())
}

/// Each `next` passes a run, and says whether it holds a negative number. `None` if it is cut short.
struct Runs<'a>(&'a [u8]);

impl<'a> Runs<'a> {
    fn next_v1(&mut self) -> Option<bool> {
        match self.byte()? as i8 {
            literals @ ..0 => {
                (literals..0).try_fold(false, |found, _| Some(found | (self.varint()? < 0)))
            }
            extra => {
                let (step, first) = (i128::from(self.byte()? as i8), self.varint()?);
                Some(first < 0 || first + step * (i128::from(extra) + 2) < 0)
            }
        }
    }

    fn next_v2(&mut self) -> Option<bool> {
        let head = self.byte()?;
        if head >> 6 == 0 {
            // One value, repeated.
            return self.bits(8 * ((head >> 3) + 1)).map(|value| value.len() == 8);
        }
        let (code, count) = (head >> 1 & 31, ((head & 1) << 8 | self.byte()?) + 1);
        let width = WIDTHS[code];
        match head >> 6 {
            // Plain values.
            1 => self.bits(count * width).map(|_| width == 64),
            // A base with a sign bit, offsets from it, and patches for the outliers.
            2 => {
                let (third, fourth) = (self.byte()?, self.byte()?);
                let (base, patch_width) = (self.bits(8 * ((third >> 5) + 1))?, WIDTHS[third & 31]);
                let entry =
                    WIDTHS.into_iter().find(|fixed| *fixed > patch_width + (fourth >> 5))?;
                self.bits(count * width)?;
                self.bits((fourth & 31) * entry)?;
                Some(base[0] >= 0x80 || width + patch_width >= 64)
            }
            // A first value and steps, all in the direction of the first step.
            _ => {
                let (first, zigzag) = (self.varint()?, self.varint()? as u64);
                let step = i128::from(zigzag.div_ceil(2));
                let distance = if code == 0 {
                    step * (count as i128 - 1)
                } else {
                    let total = count.saturating_sub(2) * width;
                    let steps = self.bits(total)?;
                    let worth = |bit: usize| {
                        i128::from(steps[bit / 8] >> (7 - bit % 8) & 1) << (width - 1 - bit % width)
                    };
                    step + (0..total).map(worth).sum::<i128>()
                };
                Some(first < 0 || (zigzag & 1 == 1 && distance > first))
            }
        }
    }

    fn byte(&mut self) -> Option<usize> {
        self.0.split_off_first().map(|byte| usize::from(*byte))
    }

    fn bits(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count.div_ceil(8))
    }

    /// As the signed 64 bits that the writer had.
    fn varint(&mut self) -> Option<i128> {
        let bytes = self.0.split_off(..=self.0.iter().position(|byte| *byte < 0x80)?)?;
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |value: i64, byte| value << 7 | i64::from(byte & 0x7f))
                .into(),
        )
    }
}
