//! Why a store fails.

use std::fmt;

use super::TaskId;

/// Why a store did not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoreError {
    /// The log is finished, missing, or not of the expected length.
    Conflict,
    /// The first message has the resend key of this other task.
    Duplicate(TaskId),
    /// There is no room.
    Full,
    /// The task's inbox of signals is at its limit.
    InboxFull,
    /// What is stored cannot be read, for the reason given. Asking again will not help.
    Damaged(String),
    /// The server is shutting down.
    Closed,
    /// Anything else. The text is for the operator, and holds no secret.
    Failed(String),
}

impl StoreError {
    #[cfg(any(feature = "sqlite", feature = "postgres"))]
    pub(super) fn damaged(what: impl fmt::Display) -> Self {
        Self::Damaged(format!("the store is damaged: {what}"))
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict => f.write_str("the task was changed elsewhere"),
            Self::Duplicate(_) => f.write_str("the message was already received"),
            Self::Full => f.write_str("the store is full"),
            Self::InboxFull => f.write_str("the task's inbox is full"),
            Self::Closed => f.write_str("the store is closed"),
            Self::Failed(cause) | Self::Damaged(cause) => f.write_str(cause),
        }
    }
}

impl std::error::Error for StoreError {}
