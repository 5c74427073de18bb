use super::{BadEvent, SinkError};

/// Why a flush manager stopped, or refused a put.
///
/// Whatever was not delivered is still in the channel, and nothing after it has been sent.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum FlushError {
    /// The sink's error was not one to retry.
    #[error("batch {label}: {cause}")]
    Sink {
        /// The batch.
        label: String,
        /// What the sink said.
        cause: SinkError,
    },
    /// The retries ran out.
    #[error("gave up on batch {label} at attempt {attempts}: {cause}")]
    GaveUp {
        /// The batch, which a later manager sends first.
        label: String,
        /// How often this manager tried.
        attempts: u32,
        /// What the sink said last.
        cause: SinkError,
    },
    /// The sink cannot encode an event, and the policy does not
    /// [reject](super::Policy::reject_bad_events) such events.
    #[error("event {id} cannot be sent: {cause}")]
    BadEvent {
        /// The event's id.
        id: u64,
        /// What the sink said.
        cause: BadEvent,
    },
    /// The sink panicked, with this message.
    #[error("the sink panicked: {0}")]
    Panicked(String),
    /// The channel or its store failed.
    #[error(transparent)]
    Channel(#[from] crate::Error),
}

impl FlushError {
    pub(super) fn no_thread(error: std::io::Error) -> Self {
        crate::Error::invalid(format!("cannot start a thread: {error}")).into()
    }

    pub(super) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Self> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work))
            .map_err(|panic| Self::Panicked(crate::sync::panic_message(&*panic).to_owned()))
    }
}
