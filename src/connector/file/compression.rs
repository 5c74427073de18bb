//! Compressed text. Each of these formats allows members back to back, so a file can be cut after
//! any of them and go on.

use std::io::{self, BufRead, Read};

use crate::connector::{Params, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    None,
    Gzip,
    Bzip2,
    Zstd,
}

impl Compression {
    pub const NAMES: [(&str, Self); 4] =
        [("none", Self::None), ("gzip", Self::Gzip), ("bzip2", Self::Bzip2), ("zstd", Self::Zstd)];

    /// A writer's `compress`.
    pub fn for_writing(params: &Params<'_>) -> Result<Self> {
        Ok(codec(params, &Self::NAMES)?.unwrap_or(Self::None))
    }

    pub fn by_extension(path: &str) -> Self {
        let path = path.to_lowercase();
        let found = [Self::Gzip, Self::Bzip2, Self::Zstd]
            .into_iter()
            .find(|it| path.ends_with(it.extension()));
        found.unwrap_or(Self::None)
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Bzip2 => ".bz2",
            Self::Zstd => ".zst",
        }
    }

    /// The content of every member of `source`.
    pub fn unpack<'a>(self, source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::None => Box::new(source),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(source)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(source)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(source)?),
        })
    }

    /// Appends `text` to `out` as one member.
    pub fn pack(self, mut text: &[u8], out: &mut Vec<u8>) -> io::Result<usize> {
        match self {
            Self::None => text.read_to_end(out),
            Self::Gzip => {
                flate2::bufread::GzEncoder::new(text, Default::default()).read_to_end(out)
            }
            Self::Bzip2 => {
                bzip2::bufread::BzEncoder::new(text, Default::default()).read_to_end(out)
            }
            Self::Zstd => {
                let mut encoder = zstd::stream::read::Encoder::with_buffer(text, 0)?;
                encoder.include_checksum(true)?;
                encoder.read_to_end(out)
            }
        }
    }
}

/// Reads `compress`, which DataX jobs often leave blank.
pub(super) fn codec<T: Copy>(params: &Params<'_>, names: &[(&str, T)]) -> Result<Option<T>> {
    let place = params.get("compress");
    if place.text()?.is_none_or(|name| name.trim().is_empty()) {
        Ok(None)
    } else {
        place.choice(names)
    }
}
