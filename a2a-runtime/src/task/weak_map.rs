//! A concurrent table of values that others own.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use foldhash::HashMap;
use uuid::Uuid;

use crate::sync::lock;

const SHARDS: usize = 16;

pub(super) struct WeakMap<T>([Mutex<HashMap<Uuid, Weak<T>>>; SHARDS]);

impl<T> WeakMap<T> {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }

    fn shard(&self, id: Uuid) -> MutexGuard<'_, HashMap<Uuid, Weak<T>>> {
        lock(&self.0[usize::from(id.as_bytes()[15]) % SHARDS])
    }

    pub(super) fn get(&self, id: Uuid) -> Option<Arc<T>> {
        self.shard(id).get(&id)?.upgrade()
    }

    /// Returns the value that is now in the table, which is an earlier one if that still lives.
    pub(super) fn insert(&self, id: Uuid, value: &Arc<T>) -> Arc<T> {
        let mut shard = self.shard(id);
        let slot = shard.entry(id).or_default();
        slot.upgrade().unwrap_or_else(|| {
            *slot = Arc::downgrade(value);
            value.clone()
        })
    }

    /// Leaves a newer value under the same id alone.
    pub(super) fn remove(&self, id: Uuid, value: &T) {
        if let std::collections::hash_map::Entry::Occupied(slot) = self.shard(id).entry(id)
            && std::ptr::eq(slot.get().as_ptr(), value)
        {
            slot.remove();
        }
    }

    pub(super) fn all(&self) -> Vec<Arc<T>> {
        let mut all = Vec::new();
        self.0
            .iter()
            .for_each(|shard| all.extend(lock(shard).values().filter_map(Weak::upgrade)));
        all
    }
}
