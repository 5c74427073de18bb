use std::ops::{Add, AddAssign, Sub, SubAssign};

/// A number of events and their size in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
pub struct Tally {
    /// How many events.
    pub events: u64,
    /// Their bodies and headers together.
    pub bytes: u64,
}

impl Tally {
    pub(crate) const ZERO: Self = Self::new(0, 0);

    pub(crate) const fn new(events: u64, bytes: u64) -> Self {
        Self { events, bytes }
    }

    /// A limit, where `None` is no limit.
    pub(crate) fn limit(events: Option<u64>, bytes: Option<u64>) -> Self {
        Self::new(events.unwrap_or(u64::MAX), bytes.unwrap_or(u64::MAX))
    }

    /// The tighter of two limits.
    pub(crate) fn min(self, other: Self) -> Self {
        Self::new(self.events.min(other.events), self.bytes.min(other.bytes))
    }

    #[inline]
    pub(crate) fn within(self, limit: Self) -> bool {
        self.events <= limit.events && self.bytes <= limit.bytes
    }
}

impl Add for Tally {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self::new(self.events.saturating_add(other.events), self.bytes.saturating_add(other.bytes))
    }
}

/// Stops at zero, so `a - b` is also "how far `a` is over `b`".
impl Sub for Tally {
    type Output = Self;

    #[inline]
    fn sub(self, other: Self) -> Self {
        Self::new(self.events.saturating_sub(other.events), self.bytes.saturating_sub(other.bytes))
    }
}

impl AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Tally {
    #[inline]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::ZERO, Add::add)
    }
}
