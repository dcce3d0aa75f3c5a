//! Floor 0: sharing something limited among callers, so that none of them can take it all.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::quality::RandomState;

use crate::protocol::error::{ErrorKind, ProtocolError};

/// Memory up to this size is not counted, so that large calls cannot starve ordinary ones.
pub(crate) const FREE_BYTES: usize = 128 << 10;
/// A signed-in caller may hold this many times what it leaves free: four fifths if it is alone.
const HELD_PER_FREE: usize = 4;
const COUNTERS: usize = 1024;

/// A limit on what all callers hold together. Anonymous callers cannot be told apart, so only
/// the limit itself binds them.
#[derive(Clone)]
pub(crate) struct Quota(Arc<Usage>);

struct Usage {
    limit: usize,
    total: AtomicUsize,
    /// A table by caller would put a lock on every send. Instead each caller counts in two of
    /// these, and goes by the lower, so only one in a million has both with a given other.
    by_caller: [[AtomicUsize; COUNTERS]; 2],
    hasher: RandomState,
}

/// What one request or task holds of a quota, until it is dropped.
pub(crate) struct Share {
    usage: Arc<Usage>,
    /// `None` for an anonymous caller.
    counters: Option<[u16; 2]>,
    amount: usize,
}

/// Why a share cannot grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NoRoom {
    Full,
    /// The rest is kept for other callers.
    OverShare,
}

impl Quota {
    pub(crate) fn new(limit: usize) -> Self {
        Self(Arc::new(Usage {
            limit,
            total: AtomicUsize::new(0),
            by_caller: [const { [const { AtomicUsize::new(0) }; COUNTERS] }; 2],
            hasher: RandomState::default(),
        }))
    }

    pub(crate) fn used(&self) -> usize {
        self.0.total.load(Ordering::SeqCst)
    }

    /// How many more shares of 1 this caller could take now.
    pub(crate) fn room_for(&self, caller: Option<&str>) -> usize {
        let free = self.0.limit.saturating_sub(self.used());
        let share = self.share(caller);
        let counts = share.own_counters().map(|it| it.load(Ordering::Relaxed));
        let Some(own) = counts.min() else {
            return free;
        };
        let allowed = free.saturating_mul(HELD_PER_FREE).saturating_sub(own);
        let room = allowed / (HELD_PER_FREE + 1);
        if own == 0 {
            room.max(1).min(free)
        } else {
            room
        }
    }

    /// A share that holds nothing yet.
    pub(crate) fn share(&self, caller: Option<&str>) -> Share {
        let counters = caller.map(|id| {
            let hash = self.0.hasher.hash_one(id);
            [hash, hash >> 32].map(|bits| (bits % COUNTERS as u64) as u16)
        });
        Share {
            usage: self.0.clone(),
            counters,
            amount: 0,
        }
    }

    pub(crate) fn take(&self, caller: Option<&str>, amount: usize) -> Result<Share, NoRoom> {
        let mut share = self.share(caller);
        share.grow_to(amount)?;
        Ok(share)
    }
}

impl Share {
    /// A share that is alone may have any size, or else a body larger than the limit could never
    /// pass. For the same reason a caller's only share may take all that is free.
    pub(crate) fn grow_to(&mut self, amount: usize) -> Result<(), NoRoom> {
        let before = self.amount;
        if amount <= before {
            return Ok(());
        }
        let more = amount - before;
        let total = self.usage.total.fetch_add(more, Ordering::SeqCst) + more;
        let own = self
            .own_counters()
            .map(|counter| counter.fetch_add(more, Ordering::Relaxed) + more)
            .min()
            .unwrap_or(0);
        self.amount = amount;

        let refusal = match self.usage.limit.checked_sub(total) {
            None if total > amount => NoRoom::Full,
            Some(free) if own > amount && own > free.saturating_mul(HELD_PER_FREE) => {
                NoRoom::OverShare
            }
            _ => return Ok(()),
        };
        self.shrink_to(before);
        Err(refusal)
    }

    pub(crate) fn shrink_to(&mut self, amount: usize) {
        let less = self.amount.saturating_sub(amount);
        if less == 0 {
            return;
        }
        self.amount = amount;
        for counter in self.own_counters() {
            counter.fetch_sub(less, Ordering::Relaxed);
        }
        self.usage.total.fetch_sub(less, Ordering::SeqCst);
    }

    /// Whether over half of its quota is taken.
    pub(crate) fn is_scarce(&self) -> bool {
        self.usage.total.load(Ordering::Relaxed) > self.usage.limit / 2
    }

    fn own_counters(&self) -> impl Iterator<Item = &AtomicUsize> {
        let places = self.counters.into_iter().flatten();
        let rows = self.usage.by_caller.iter().zip(places);
        rows.map(|(row, place)| &row[usize::from(place)])
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl NoRoom {
    /// For a request that has changed nothing. `limit` is as in "10 running tasks".
    pub(crate) fn into_error(self, limit: &str) -> ProtocolError {
        match self {
            Self::Full => ErrorKind::Unavailable.with_message(format!(
                "the agent is at its limit of {limit}; try again later"
            )),
            Self::OverShare => ErrorKind::RateLimited.with_message(format!(
                "this caller has its whole share of the limit of {limit}; try again later"
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(quota: &Quota, caller: Option<&str>) -> Vec<Share> {
        std::iter::from_fn(|| quota.take(caller, 1).ok()).collect()
    }

    #[test]
    fn each_caller_leaves_a_fifth_of_what_it_finds() {
        let quota = Quota::new(1000);
        let held = ["ann", "bob", "cy"].map(|id| take_all(&quota, Some(id)));
        assert_eq!(held.each_ref().map(Vec::len), [800, 160, 32]);
        assert_eq!(quota.take(Some("ann"), 1).err(), Some(NoRoom::OverShare));
        assert_eq!(take_all(&quota, None).len(), 8);
        drop(held);
        assert_eq!(quota.used(), 0);
        assert_eq!(take_all(&quota, Some("ann")).len(), 800);
    }

    #[test]
    fn a_caller_has_as_much_room_as_it_can_take() {
        for limit in 1..40 {
            for held in 0..=limit {
                let quota = Quota::new(limit);
                let _held: Vec<_> = (0..held).map(|_| quota.take(Some("ann"), 1)).collect();
                for caller in [Some("ann"), Some("bob"), None] {
                    let room = quota.room_for(caller);
                    assert_eq!(room, take_all(&quota, caller).len());
                }
            }
        }
    }

    #[test]
    fn only_a_share_that_is_alone_may_pass_the_limit() {
        let quota = Quota::new(10);
        let mut first = quota.take(Some("ann"), 4).unwrap();
        let second = quota.take(Some("bob"), 4).unwrap();
        assert_eq!(first.grow_to(50), Err(NoRoom::Full));
        assert_eq!(quota.used(), 8);
        drop(second);
        assert_eq!(first.grow_to(50), Ok(()));
    }
}
