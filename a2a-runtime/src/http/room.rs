//! Bounding the memory that slow connections can hold, all together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

/// Buffers up to this size need no room, so large ones cannot starve ordinary calls.
const SMALL: usize = 128 << 10;

#[derive(Clone)]
pub(crate) struct Room {
    used: Arc<AtomicUsize>,
    limit: usize,
}

/// A buffer, which gives its room back when it is dropped.
pub(super) struct Buffer {
    pub(super) bytes: Vec<u8>,
    share: Option<(Room, usize)>,
}

impl Room {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            used: Arc::default(),
            limit,
        }
    }

    /// An answer that holds its room until it has been written. `None` if there is none.
    pub(super) fn hold(&self, bytes: Vec<u8>) -> Option<Bytes> {
        if bytes.len() <= SMALL {
            return Some(bytes.into());
        }
        let (size, mut buffer) = (bytes.len(), Buffer::new(bytes));
        buffer.claim(self, size).then(|| Bytes::from_owner(buffer))
    }
}

impl Buffer {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, share: None }
    }

    /// Whether there is room to grow to this size. There always is for one buffer alone.
    pub(super) fn claim(&mut self, room: &Room, size: usize) -> bool {
        if size <= SMALL {
            return true;
        }
        let (_, held) = self.share.get_or_insert_with(|| (room.clone(), 0));
        let before = std::mem::replace(held, size);
        let others = room.used.fetch_add(size - before, Ordering::Relaxed) - before;
        others == 0 || others + size <= room.limit
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some((room, held)) = &self.share {
            room.used.fetch_sub(*held, Ordering::Relaxed);
        }
    }
}
