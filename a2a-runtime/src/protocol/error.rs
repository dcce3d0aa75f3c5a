//! The errors of the protocol.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

/// The kinds of error that an A2A server answers with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The body is not JSON.
    Parse,
    /// The body is not a request.
    InvalidRequest,
    /// No such operation.
    MethodNotFound,
    /// A parameter is missing or wrong.
    InvalidParams,
    /// The server failed.
    Internal,
    /// No such task, for this caller.
    TaskNotFound,
    /// The task has already ended.
    TaskNotCancelable,
    /// The agent offers no webhooks.
    PushNotSupported,
    /// The operation is not offered, or not in the task's present state.
    UnsupportedOperation,
    /// A media type is not accepted.
    ContentTypeNotSupported,
    /// The agent's answer broke the protocol.
    InvalidAgentResponse,
    /// The agent has no extended card.
    ExtendedCardNotConfigured,
    /// A required extension was not asked for.
    ExtensionRequired,
    /// The protocol version is not served.
    VersionNotSupported,
    /// The credential is missing or wrong.
    Unauthenticated,
    /// The caller may not do this.
    Forbidden,
    /// The request is over a size limit.
    TooLarge,
    /// The request took too long to arrive.
    Timeout,
    /// The server cannot serve now. The same request may be sent again.
    Unavailable,
    /// This caller has asked for too much. The same request may be sent again.
    RateLimited,
}

/// How an error kind is written in each binding.
pub(crate) struct Codes {
    pub(crate) kind: ErrorKind,
    pub(crate) json_rpc: i64,
    pub(crate) http: u16,
    pub(crate) grpc: &'static str,
    pub(crate) reason: &'static str,
}

macro_rules! codes {
    ($($kind:ident $json_rpc:literal $http:literal $grpc:ident $reason:ident;)*) => {
        &[$(Codes {
            kind: ErrorKind::$kind,
            json_rpc: $json_rpc,
            http: $http,
            grpc: stringify!($grpc),
            reason: stringify!($reason),
        }),*]
    };
}

/// In the order of [`ErrorKind`], which indexes it.
pub(crate) const CODES: &[Codes] = codes! {
    Parse -32700 400 INVALID_ARGUMENT PARSE_ERROR;
    InvalidRequest -32600 400 INVALID_ARGUMENT INVALID_REQUEST;
    MethodNotFound -32601 404 NOT_FOUND METHOD_NOT_FOUND;
    InvalidParams -32602 400 INVALID_ARGUMENT INVALID_PARAMS;
    Internal -32603 500 INTERNAL INTERNAL_ERROR;
    TaskNotFound -32001 404 NOT_FOUND TASK_NOT_FOUND;
    TaskNotCancelable -32002 400 FAILED_PRECONDITION TASK_NOT_CANCELABLE;
    PushNotSupported -32003 400 FAILED_PRECONDITION PUSH_NOTIFICATION_NOT_SUPPORTED;
    UnsupportedOperation -32004 400 FAILED_PRECONDITION UNSUPPORTED_OPERATION;
    ContentTypeNotSupported -32005 400 INVALID_ARGUMENT CONTENT_TYPE_NOT_SUPPORTED;
    InvalidAgentResponse -32006 500 INTERNAL INVALID_AGENT_RESPONSE;
    ExtendedCardNotConfigured -32007 400 FAILED_PRECONDITION EXTENDED_AGENT_CARD_NOT_CONFIGURED;
    ExtensionRequired -32008 400 FAILED_PRECONDITION EXTENSION_SUPPORT_REQUIRED;
    VersionNotSupported -32009 400 FAILED_PRECONDITION VERSION_NOT_SUPPORTED;
    Unauthenticated -32600 401 UNAUTHENTICATED UNAUTHENTICATED;
    Forbidden -32600 403 PERMISSION_DENIED PERMISSION_DENIED;
    TooLarge -32600 413 RESOURCE_EXHAUSTED REQUEST_TOO_LARGE;
    Timeout -32600 408 DEADLINE_EXCEEDED REQUEST_TIMEOUT;
    Unavailable -32603 503 UNAVAILABLE UNAVAILABLE;
    RateLimited -32603 429 RESOURCE_EXHAUSTED RATE_LIMITED;
};

impl ErrorKind {
    pub(crate) fn codes(self) -> &'static Codes {
        let codes = &CODES[self as usize];
        debug_assert_eq!(codes.kind, self);
        codes
    }

    pub(crate) fn with_message(self, message: impl Into<String>) -> ProtocolError {
        ProtocolError {
            kind: self,
            message: message.into(),
            field: None,
            task_id: None,
            retry_after: None,
        }
    }
}

/// An A2A server's refusal of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProtocolError {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The server's explanation.
    pub message: String,
    /// The field that is at fault.
    pub field: Option<String>,
    /// The task that the request had already started.
    pub task_id: Option<String>,
    /// How long the server asks the caller to wait before it tries again.
    pub retry_after: Option<Duration>,
}

impl ProtocolError {
    pub(crate) fn field(field: impl Into<String>, fault: impl fmt::Display) -> Self {
        let field = excerpt(&field.into());
        let message = format!("`{field}` {}", excerpt_of(&fault.to_string(), 2000));
        Self {
            field: Some(field),
            ..ErrorKind::InvalidParams.with_message(message)
        }
    }

    /// The `Retry-After` of a refusal that has changed nothing and may pass, in whole seconds.
    pub(crate) fn seconds_to_wait(&self) -> Option<u64> {
        if !matches!(self.kind, ErrorKind::Unavailable | ErrorKind::RateLimited) {
            return None;
        }
        let pause = self.retry_after.unwrap_or_default().as_secs_f64();
        // Clients parse the number into 32 bits.
        Some((pause.ceil() as u64).clamp(1, i32::MAX as u64))
    }

    pub(crate) fn missing(field: &str) -> Self {
        Self::field(field, "is missing")
    }

    pub(crate) fn no_task(id: &str) -> Self {
        ErrorKind::TaskNotFound.with_message(format!("task {:?} was not found", excerpt(id)))
    }
}

/// The start of a caller's text, short enough to quote in a message.
pub(crate) fn excerpt(text: &str) -> String {
    excerpt_of(text, 200)
}

pub(crate) fn excerpt_of(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    }
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (error {})", self.message, self.kind.codes().json_rpc)
    }
}

impl StdError for ProtocolError {}
