//! Events, and the segments that hold runs of them. No I/O.

mod headers;
mod ids;
mod packed;
mod segment;
mod tally;

use std::time::{Duration, SystemTime};

pub use headers::Headers;
pub(crate) use ids::IdSet;
pub(crate) use packed::{BODY_SPILLED, HEADERS_SPILLED, Packed, checksum};
pub(crate) use segment::{Placed, SPILL_BYTES, Segment, SegmentList};
pub use tally::Tally;

/// The largest event: its body and headers together.
pub const MAX_EVENT_BYTES: u64 = 512 << 20;

/// A byte body with string headers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Event {
    /// The payload.
    pub body: Vec<u8>,
    /// Named values that travel with it.
    pub headers: Headers,
}

impl Event {
    /// An event with no headers.
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), headers: Headers::new() }
    }

    /// Adds a header, replacing any of the same name.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name, value);
        self
    }

    /// What the event counts for against byte limits: its body, header names and header values.
    pub fn size(&self) -> u64 {
        self.body.len() as u64 + self.headers.size()
    }
}

/// An event of a [`Batch`](crate::Batch), borrowed from it.
#[derive(Debug, Clone, Copy)]
pub struct EventRef<'a> {
    placed: &'a Placed,
    index: usize,
}

impl<'a> EventRef<'a> {
    /// The event's position in its channel. Ids rise, and are never used twice.
    #[inline]
    pub fn id(&self) -> u64 {
        self.placed.first_id + self.index as u64
    }

    /// The payload.
    #[inline]
    pub fn body(&self) -> &'a [u8] {
        self.placed.segment.body(self.index)
    }

    /// Every header.
    pub fn headers(&self) -> &'a Headers {
        self.placed.segment.headers(self.index)
    }

    /// The value of one header.
    pub fn header(&self, name: &str) -> Option<&'a str> {
        self.headers().get(name)
    }

    /// What the event counts for against byte limits.
    pub fn size(&self) -> u64 {
        self.placed.segment.size_of(self.index..self.index + 1)
    }

    /// When its put was committed, to the millisecond.
    pub fn enqueued_at(&self) -> SystemTime {
        time_from_millis(self.placed.enqueued_at)
    }

    /// An owned copy.
    pub fn to_event(&self) -> Event {
        Event { body: self.body().to_vec(), headers: self.headers().clone() }
    }
}

/// Anything that can be put: an [`Event`], an [`EventRef`], or plain bytes or text.
pub trait AsEvent {
    /// The body and the headers.
    fn parts(&self) -> (&[u8], &Headers);
}

impl AsEvent for Event {
    fn parts(&self) -> (&[u8], &Headers) {
        (&self.body, &self.headers)
    }
}

impl AsEvent for EventRef<'_> {
    fn parts(&self) -> (&[u8], &Headers) {
        (self.body(), self.headers())
    }
}

impl AsEvent for (&[u8], &Headers) {
    fn parts(&self) -> (&[u8], &Headers) {
        *self
    }
}

impl<T: AsEvent + ?Sized> AsEvent for &T {
    #[inline]
    fn parts(&self) -> (&[u8], &Headers) {
        (**self).parts()
    }
}

impl<const N: usize> AsEvent for [u8; N] {
    #[inline]
    fn parts(&self) -> (&[u8], &Headers) {
        (self, Headers::none())
    }
}

macro_rules! bodies_are_events {
    ($($body:ty),*) => {$(
        impl AsEvent for $body {
            #[inline]
            fn parts(&self) -> (&[u8], &Headers) {
                (self.as_ref(), Headers::none())
            }
        }
    )*};
}
bodies_are_events!([u8], Vec<u8>, str, String);

/// Milliseconds since the Unix epoch, which is how the store keeps time.
pub(crate) fn now_millis() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

pub(crate) fn time_from_millis(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}
