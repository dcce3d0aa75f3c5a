//! Why a call to another agent failed.

use std::fmt;

use crate::error::{BoxError, chain, describe};
use crate::outbound::TooLarge;
use crate::protocol::answer::Answer;
use crate::protocol::error::{ErrorKind, ProtocolError};

/// Why a call to another agent failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum ClientError {
    /// An address, a credential or an argument cannot be used. Nothing was sent.
    Invalid(String),
    /// The agent could not be reached, or the connection broke. A send may have arrived.
    Transport(String),
    /// An HTTP status that came with no A2A error, as from a gateway.
    #[non_exhaustive]
    Status {
        /// The status, such as 401.
        code: u16,
        /// What the body said, on one line.
        reason: Option<String>,
    },
    /// The agent refused the request.
    Refused(ProtocolError),
    /// The agent's answer breaks the protocol, or is not of the expected type.
    BadResponse(String),
    /// The agent's answer is over this limit, in bytes.
    TooLarge(usize),
    /// A typed call ended without a result: the task failed, was rejected, or asks a question.
    NotCompleted(Box<Answer>),
}

impl ClientError {
    pub(super) fn transport(error: impl Into<BoxError>) -> Self {
        let error = error.into();
        match chain(&*error).find_map(|cause| cause.downcast_ref()) {
            Some(TooLarge(limit)) => Self::TooLarge(*limit),
            None => Self::Transport(describe(&*error)),
        }
    }

    pub(super) fn bad_response(fault: impl fmt::Display) -> Self {
        Self::BadResponse(fault.to_string())
    }

    pub(super) fn invalid(fault: impl fmt::Display) -> Self {
        Self::Invalid(fault.to_string())
    }

    pub(super) fn refusal_kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Refused(refusal) => Some(refusal.kind),
            _ => None,
        }
    }

    /// Whether a message was refused because its task is gone or takes none.
    pub(super) fn is_about_the_task(&self) -> bool {
        matches!(
            self.refusal_kind(),
            Some(ErrorKind::TaskNotFound | ErrorKind::UnsupportedOperation)
        )
    }

    /// Whether asking again later may help.
    pub(super) fn is_retryable(&self) -> bool {
        match self {
            Self::Transport(_) => true,
            Self::Refused(refusal) => {
                matches!(
                    refusal.kind,
                    ErrorKind::Internal | ErrorKind::Unavailable | ErrorKind::RateLimited
                )
            }
            Self::Status { code, .. } => matches!(code, 429 | 500..),
            _ => false,
        }
    }
}

impl fmt::Display for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(fault) => f.write_str(fault),
            Self::Transport(cause) => write!(f, "cannot reach the agent: {cause}"),
            Self::Status { code, reason } => match reason {
                _ if (300..400).contains(code) => write!(
                    f,
                    "the agent answered with a redirect ({code}), which calls do not follow"
                ),
                Some(reason) => write!(f, "the agent answered with HTTP status {code}: {reason}"),
                None => write!(f, "the agent answered with HTTP status {code}"),
            },
            Self::Refused(refusal) => write!(f, "the agent refused: {refusal}"),
            Self::BadResponse(fault) => write!(f, "cannot use the agent's answer: {fault}"),
            Self::TooLarge(limit) => write!(
                f,
                "the agent's answer is over the limit of {limit} bytes (`max_bytes`)"
            ),
            Self::NotCompleted(answer) => {
                write!(f, "the task is {}: {}", answer.state(), answer.text())
            }
        }
    }
}

impl std::error::Error for ClientError {}
