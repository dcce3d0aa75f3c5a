//! Bounding the memory that slow connections can hold, all together.

use bytes::Bytes;

use super::encode::content_bytes;
use crate::handler::caller::Caller;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::operation::OperationResult;
use crate::protocol::task::Event;
use crate::quota::{FREE_BYTES, Quota, Share};

/// Counts these bytes until they have been written and dropped. `None` if they do not fit.
pub(crate) fn hold(downloads: &Quota, caller: &Caller, bytes: Vec<u8>) -> Option<Bytes> {
    if bytes.len() <= FREE_BYTES {
        return Some(bytes.into());
    }
    let _share = downloads.take(caller.id(), bytes.len()).ok()?;
    Some(Bytes::from_owner(CountedBuffer { bytes, _share }))
}

/// Encoding a large task only to drop it would let repeated reads keep the server busy.
pub(crate) fn check_room(
    downloads: &Quota,
    caller: &Caller,
    result: &OperationResult,
) -> Result<(), ProtocolError> {
    if let OperationResult::Task(task) = result {
        let size = content_bytes(task);
        if size > FREE_BYTES && downloads.take(caller.id(), size).is_err() {
            return Err(Unsent::of(result).into_error());
        }
    }
    Ok(())
}

struct CountedBuffer {
    bytes: Vec<u8>,
    _share: Share,
}

impl AsRef<[u8]> for CountedBuffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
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
