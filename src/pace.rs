//! Rate limiting.

use std::time::{Duration, Instant};

use crate::event::Tally;

/// Idle time that is credited. It only makes up for sleeps that overshoot, so there are no bursts.
const SLACK: Duration = Duration::from_millis(10);

/// Spaces work out in time, so that it stays under a rate of events and a rate of bytes.
#[derive(Debug, Default)]
pub(crate) struct Pace {
    paid_until: Option<Instant>,
}

impl Pace {
    /// When the work charged so far will have had its time, if that is still ahead.
    pub fn busy_until(&self) -> Option<Instant> {
        self.paid_until.filter(|until| *until > Instant::now())
    }

    pub fn charge(
        &mut self,
        work: Tally,
        events_per_second: Option<u64>,
        bytes_per_second: Option<u64>,
    ) {
        let seconds =
            |amount: u64, rate: Option<u64>| rate.map_or(0.0, |rate| amount as f64 / rate as f64);
        let seconds =
            seconds(work.events, events_per_second).max(seconds(work.bytes, bytes_per_second));
        if seconds > 0.0 {
            let now = Instant::now();
            let start = self
                .paid_until
                .map_or(now, |until| until.max(now.checked_sub(SLACK).unwrap_or(now)));
            self.paid_until = Some(start + Duration::from_secs_f64(seconds));
        }
    }
}
