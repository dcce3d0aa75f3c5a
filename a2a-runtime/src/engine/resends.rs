//! Knowing a message that was sent before.

use std::io;
use std::time::Duration;

use foldhash::HashMap;
use xxhash_rust::xxh3::Xxh3Default;

use crate::protocol::json::Metadata;
use crate::protocol::message::Message;
use crate::protocol::part::Content;
use crate::protocol::sorted::Sorted;
use crate::protocol::timestamp::{Timestamp, first_id_at};
use crate::store::{Scope, TaskId};

pub(super) const CAPACITY: usize = 100_000;

/// A digest of the caller, the message's id and its content. Only a UUID, as SDKs make them,
/// counts as an id: people type `"1"` again and again and expect a new run each time.
pub(super) fn key(scope: &Scope, message: &Message, request_metadata: &Metadata) -> Option<u128> {
    let id = uuid::Uuid::try_parse(&message.message_id).ok()?;
    let mut digest = Digest(Xxh3Default::new());
    digest.0.update(id.as_bytes());
    for name in [
        Some(&*scope.agent),
        scope.owner.as_deref(),
        message.task_id.as_deref(),
        message.context_id.as_deref(),
    ] {
        digest.add(b'n', name.unwrap_or_default().as_bytes());
    }
    digest.add_metadata(request_metadata);
    digest.add_metadata(&message.metadata);
    for part in &message.parts {
        match &part.content {
            Content::Text(text) => digest.add(b't', text.as_bytes()),
            Content::Raw(bytes) => digest.add(b'r', bytes),
            Content::Url(url) => digest.add(b'u', url.as_bytes()),
            Content::Data(value) => digest.add_json(&Sorted(value)),
        }
        if let Some(media_type) = &part.media_type {
            digest.add(b'm', media_type.as_bytes());
        }
        if let Some(filename) = &part.filename {
            digest.add(b'f', filename.as_bytes());
        }
        digest.add_metadata(&part.metadata);
    }
    Some(digest.0.digest128())
}

/// Keys are stored, so what goes into a digest is part of the storage format.
struct Digest(Xxh3Default);

impl Digest {
    /// The tag and the length keep one field from running into the next.
    fn add(&mut self, tag: u8, bytes: &[u8]) {
        let header = (bytes.len() as u64) << 8 | u64::from(tag);
        self.0.update(&header.to_le_bytes());
        self.0.update(bytes);
    }

    fn add_json(&mut self, value: &impl serde::Serialize) {
        self.0.update(b"j");
        let _ = serde_json::to_writer(&mut *self, value);
        self.0.update(b"\0");
    }

    fn add_metadata(&mut self, metadata: &Metadata) {
        self.0.update(b"|");
        if !metadata.is_empty() {
            self.add_json(&Sorted(metadata));
        }
    }
}

impl io::Write for Digest {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The tasks that recent first messages started. A later message is found in its task's own log.
///
/// There are two tables, and the older is dropped whole, which costs far less than key by key.
pub(super) struct Resends {
    window: Duration,
    newer: HashMap<u128, TaskId>,
    older: HashMap<u128, TaskId>,
}

impl Resends {
    pub(super) fn new(window: Duration) -> Self {
        Self {
            window,
            newer: HashMap::default(),
            older: HashMap::default(),
        }
    }

    pub(super) fn find(&self, key: u128, now: Timestamp) -> Option<TaskId> {
        let task = *self.newer.get(&key).or_else(|| self.older.get(&key))?;
        // A task's id starts with the time of its start.
        let is_recent = task >= first_id_at(now.minus(self.window));
        is_recent.then_some(task)
    }

    pub(super) fn insert(&mut self, key: u128, task: TaskId) {
        if self.newer.len() >= CAPACITY {
            std::mem::swap(&mut self.newer, &mut self.older);
            self.newer.clear();
        }
        self.newer.insert(key, task);
    }

    /// Fails if the key has come to stand for a task other than `expected`.
    pub(super) fn claim(
        &mut self,
        key: u128,
        now: Timestamp,
        expected: Option<TaskId>,
        task: TaskId,
    ) -> bool {
        let is_free = self
            .find(key, now)
            .is_none_or(|holder| Some(holder) == expected);
        if is_free {
            self.insert(key, task);
        }
        is_free
    }
}
