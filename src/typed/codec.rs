use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::event::MAX_EVENT_BYTES;

/// Without a limit, a wrong length in the bytes would be allocated.
const BINCODE: bincode::config::Configuration<
    bincode::config::LittleEndian,
    bincode::config::Varint,
    bincode::config::Limit<{ MAX_EVENT_BYTES as usize }>,
> = bincode::config::standard().with_limit();

/// How values become event bodies. Both ends of a channel must use the same.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Codec {
    /// bincode 2's standard format: compact and fast. It records no field names, so drain the
    /// channel before changing the type. It cannot carry `serde_json::Value`, untagged enums or
    /// flattened fields, and `send` refuses them.
    #[default]
    Bincode,
    /// JSON, which tolerates added fields and which SQL can query: `body_text ->> '$.field'`.
    Json,
}

impl Codec {
    /// Replaces `body` with `value`. It is decoded again, because serde lets a value be written
    /// that can never be read.
    pub(super) fn encode<T: Serialize + DeserializeOwned>(
        self,
        value: &T,
        body: &mut Vec<u8>,
    ) -> Result<(), String> {
        body.clear();
        let written = match self {
            Self::Bincode => bincode::serde::encode_into_std_write(value, body, BINCODE)
                .map(drop)
                .map_err(|e| e.to_string()),
            Self::Json => {
                serde_json::to_writer(&mut *body, value).map_err(|error| error.to_string())
            }
        };
        let advice = if self == Self::Bincode { "; `Codec::Json` carries more types" } else { "" };
        let checked = written.and_then(|()| self.decode::<T>(body));
        checked.map(drop).map_err(|cause| {
            format!("{self:?} cannot carry this `{}`: {cause}{advice}", std::any::type_name::<T>())
        })
    }

    pub(super) fn decode<T: DeserializeOwned>(self, body: &[u8]) -> Result<T, String> {
        match self {
            Self::Bincode => match bincode::serde::decode_from_slice(body, BINCODE) {
                Ok((value, read)) if read == body.len() => Ok(value),
                Ok((_, read)) => Err(format!("{} bytes are left over", body.len() - read)),
                Err(error) => Err(error.to_string()),
            },
            Self::Json => serde_json::from_slice(body).map_err(|error| error.to_string()),
        }
    }
}
