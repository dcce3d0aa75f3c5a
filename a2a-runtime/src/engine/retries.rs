//! Knowing a message that was sent before.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::time::Duration;

use xxhash_rust::xxh3::Xxh3Default;

use crate::model::json::Metadata;
use crate::model::message::{Content, Message};
use crate::model::stamp::Timestamp;
use crate::store::{Position, Scope, TaskId};

pub(super) const WINDOW: Duration = Duration::from_secs(600);
pub(super) const CAPACITY: usize = 100_000;

/// A digest of the caller, the message's id and its content. Only a UUID, as SDKs make them,
/// counts as an id: people type `"1"` again and again and expect a new run each time.
pub(super) fn key(scope: &Scope, message: &Message, request_metadata: &Metadata) -> Option<u128> {
    let id = uuid::Uuid::try_parse(&message.message_id).ok()?;
    let mut digest = Digest(Xxh3Default::new());
    digest.0.update(id.as_bytes());
    for name in [Some(&*scope.agent), scope.owner.as_deref(), message.task_id.as_deref(), message.context_id.as_deref()]
    {
        digest.add(b'n', name.unwrap_or_default().as_bytes());
    }
    digest.add_metadata(request_metadata);
    digest.add_metadata(&message.metadata);
    for part in &message.parts {
        match &part.content {
            Content::Text(text) => digest.add(b't', text.as_bytes()),
            Content::Raw(bytes) => digest.add(b'r', bytes),
            Content::Url(url) => digest.add(b'u', url.as_bytes()),
            Content::Data(value) => digest.add_json(value),
        }
        part.media_type.iter().for_each(|mode| digest.add(b'm', mode.as_bytes()));
        part.filename.iter().for_each(|name| digest.add(b'f', name.as_bytes()));
        digest.add_metadata(&part.metadata);
    }
    Some(digest.0.digest128())
}

struct Digest(Xxh3Default);

impl Digest {
    fn add(&mut self, tag: u8, bytes: &[u8]) {
        self.0.update(&((bytes.len() as u64) << 8 | u64::from(tag)).to_le_bytes());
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
            self.add_json(metadata);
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
#[derive(Default)]
pub(super) struct Retries {
    tasks: HashMap<u128, TaskId>,
    by_age: VecDeque<(u128, Position)>,
}

impl Retries {
    pub(super) fn find(&mut self, key: u128, now: Timestamp) -> Option<TaskId> {
        let cutoff = now.minus(WINDOW);
        while self.by_age.front().is_some_and(|(_, (at, _))| *at < cutoff) {
            self.forget_oldest();
        }
        self.tasks.get(&key).copied()
    }

    /// Fails if the key has come to stand for a task other than `expected`.
    pub(super) fn claim(&mut self, key: u128, expected: Option<TaskId>, task: Position) -> bool {
        let holder = self.tasks.entry(key).or_insert(task.1);
        if *holder != task.1 && Some(*holder) != expected {
            return false;
        }
        *holder = task.1;
        self.by_age.push_back((key, task));
        if self.by_age.len() > CAPACITY {
            self.forget_oldest();
        }
        true
    }

    fn forget_oldest(&mut self) {
        if let Some((key, (_, task))) = self.by_age.pop_front()
            && let std::collections::hash_map::Entry::Occupied(slot) = self.tasks.entry(key)
            && *slot.get() == task
        {
            slot.remove();
        }
    }
}
