//! Bounding the memory that slow connections can hold, all together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::operation::OperationResult;
use crate::protocol::task::Event;

/// Buffers up to this size are not counted, so that large ones cannot starve ordinary calls.
const FREE_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub(crate) struct ByteBudget {
    used: Arc<AtomicUsize>,
    limit: usize,
}

impl ByteBudget {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            used: Arc::default(),
            limit,
        }
    }

    /// Counts these bytes until they have been written and dropped. `None` if they do not fit.
    pub(crate) fn hold(&self, bytes: Vec<u8>) -> Option<Bytes> {
        let size = bytes.len();
        if size <= FREE_BYTES {
            return Some(bytes.into());
        }
        let mut buffer = CountedBuffer::new(bytes);
        let fits = buffer.reserve(self, size);
        fits.then(|| Bytes::from_owner(buffer))
    }
}

/// A buffer that gives its share of a budget back when it is dropped.
pub(super) struct CountedBuffer {
    pub(super) bytes: Vec<u8>,
    /// `None` while the buffer is too small to count.
    budget: Option<ByteBudget>,
    reserved: usize,
}

impl CountedBuffer {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            budget: None,
            reserved: 0,
        }
    }

    /// Whether the buffer may grow to this size. A buffer that is alone always may, or else a
    /// body larger than the budget could never pass.
    pub(super) fn reserve(&mut self, budget: &ByteBudget, size: usize) -> bool {
        if size <= FREE_BYTES {
            return true;
        }
        self.budget.get_or_insert_with(|| budget.clone());
        let used_before = budget
            .used
            .fetch_add(size - self.reserved, Ordering::Relaxed);
        let used_by_others = used_before - self.reserved;
        self.reserved = size;
        used_by_others == 0 || used_by_others + size <= budget.limit
    }
}

impl AsRef<[u8]> for CountedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for CountedBuffer {
    fn drop(&mut self) {
        if let Some(budget) = &self.budget {
            budget.used.fetch_sub(self.reserved, Ordering::Relaxed);
        }
    }
}

/// What did not fit `download_bytes`, which decides what its caller is told to do.
pub(crate) enum Unsent {
    /// The result of a message that has run, with the id of its task if it has one.
    Turn(Option<String>),
    Query,
    Events,
}

impl Unsent {
    pub(crate) fn of(result: &OperationResult) -> Self {
        match result {
            OperationResult::Event(Event::Task(task)) => Self::Turn(Some(task.id.clone())),
            OperationResult::Event(_) => Self::Turn(None),
            _ => Self::Query,
        }
    }

    /// Only a query is `Unavailable`, which tells a caller to send the same request again.
    pub(crate) fn into_error(self) -> ProtocolError {
        const CAUSE: &str = "too many large answers are being sent (`download_bytes`)";
        match self {
            Self::Turn(Some(task_id)) => {
                let message = format!("{CAUSE}; ask for task {task_id} again later");
                let mut error = ErrorKind::Internal.with_message(message);
                error.task_id = Some(task_id);
                error
            }
            Self::Turn(None) => ErrorKind::Internal.with_message(CAUSE),
            Self::Query => ErrorKind::Unavailable.with_message(format!("{CAUSE}; try again later")),
            Self::Events => {
                ErrorKind::Internal.with_message(format!("{CAUSE}; subscribe again later"))
            }
        }
    }
}
