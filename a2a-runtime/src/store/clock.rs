//! Time as a store tells it.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Instant, SystemTime};

use crate::protocol::timestamp::{Timestamp, micros};

/// A send reads the time thrice, so reading the system's clock each time shows in the benchmark.
const MICROS_BETWEEN_LOOKS: i64 = 200;

/// A clock that never stands still or goes back, for [`Store::now`](super::Store::now).
///
/// It follows a source: the system's clock, or the times that it is told of. While the source is
/// behind, it goes on by the monotonic clock, a little slowly so that the source catches up.
#[derive(Debug)]
pub struct Clock {
    follows_system: bool,
    started: Instant,
    /// The time at `started`, as the most advanced reading of the source has it.
    origin: AtomicI64,
    last: AtomicI64,
    /// When the system's clock is next read, counted from `started`.
    next_look: AtomicI64,
}

impl Clock {
    /// Follows the system's clock. This suits a store that one process has to itself.
    pub fn system() -> Self {
        Self {
            follows_system: true,
            ..Self::remote()
        }
    }

    /// Follows only what it is told with [`observe`](Self::observe), every few seconds. This suits
    /// a store whose replicas have to agree on the time.
    pub fn remote() -> Self {
        Self {
            follows_system: false,
            started: Instant::now(),
            origin: AtomicI64::new(0),
            last: AtomicI64::new(0),
            next_look: AtomicI64::new(0),
        }
    }

    /// The time. Each reading is later than the one before.
    pub fn now(&self) -> Timestamp {
        let mut elapsed = self.elapsed();
        if self.follows_system && elapsed >= self.next_look.load(Ordering::Acquire) {
            self.observe(SystemTime::now().into());
            elapsed = self.elapsed();
            // A thread that sees this also has to see the origin.
            self.next_look
                .store(elapsed + MICROS_BETWEEN_LOOKS, Ordering::Release);
        }
        let reading = self.origin.load(Ordering::Relaxed).saturating_add(elapsed);
        let next = |last: i64| reading.max(last.saturating_add(1));
        let last = self.last.update(Ordering::Relaxed, Ordering::Relaxed, next);
        Timestamp(next(last))
    }

    /// Takes in that this time has already come, such as the latest that a store holds.
    pub fn observe(&self, time: Timestamp) {
        let origin = time.0.saturating_sub(self.elapsed());
        self.origin.fetch_max(origin, Ordering::Relaxed);
    }

    /// Moves it forward for good.
    #[cfg(feature = "testing")]
    pub(crate) fn advance(&self, span: std::time::Duration) {
        self.observe(self.now().plus(span));
    }

    /// The microseconds since `started`, counted a little slowly.
    fn elapsed(&self) -> i64 {
        // Replicas must agree closely, so a remote clock is only slow enough to outweigh the drift
        // of a quartz. The system's clock makes up an hour in five days.
        let loses_one_in = if self.follows_system { 128 } else { 8192 };
        let elapsed = micros(self.started.elapsed());
        elapsed - elapsed / loses_one_in
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn it_keeps_pace_while_its_source_is_behind() {
        for clock in [Clock::system(), Clock::remote()] {
            let ahead = Timestamp::from(SystemTime::now() + HOUR);
            let outer = Instant::now();
            clock.observe(ahead);
            std::thread::sleep(Duration::from_millis(20));
            clock.observe(ahead.minus(HOUR));
            let passed = clock.now().since(ahead);
            assert!(passed >= Duration::from_millis(19), "{passed:?}");
            assert!(
                passed <= outer.elapsed() + Duration::from_micros(2),
                "{passed:?}"
            );
        }
    }

    #[test]
    fn readings_differ_however_close_they_are() {
        let clock = Clock::system();
        let readings: Vec<_> = (0..10_000).map(|_| clock.now()).collect();
        assert!(readings.is_sorted_by(|one, next| one < next));
    }
}
