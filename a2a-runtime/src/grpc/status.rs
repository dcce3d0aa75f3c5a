//! An error as a gRPC status, with its `google.rpc` details.

use std::collections::BTreeMap;

use prost::Message;
use prost_types::Any;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};

use crate::protocol::error::{ErrorKind, ProtocolError, excerpt_of};

/// The message travels three times, encoded, in metadata of which clients take 8 KiB.
const MESSAGE_BYTES: usize = 1000;

pub(super) fn of(error: &ProtocolError) -> Status {
    with_code(code(error.kind), error)
}

pub(super) fn with_code(code: Code, error: &ProtocolError) -> Status {
    let message = excerpt_of(&error.message, MESSAGE_BYTES);
    let mut info = ErrorInfo {
        reason: error.kind.codes().reason.into(),
        domain: "a2a-protocol.org".into(),
        metadata: BTreeMap::new(),
    };
    if let Some(task) = &error.task_id {
        info.metadata.insert("taskId".into(), task.clone());
    }
    let mut details = vec![detail("ErrorInfo", &info)];
    if let Some(field) = &error.field {
        let field_violations = vec![FieldViolation {
            field: field.clone(),
            description: message.clone(),
        }];
        details.push(detail("BadRequest", &BadRequest { field_violations }));
    }
    let mut metadata = MetadataMap::new();
    if let Some(seconds) = error.seconds_to_wait() {
        metadata.insert("retry-after", seconds.into());
        let retry_delay = Some(prost_types::Duration {
            seconds: seconds.cast_signed(),
            nanos: 0,
        });
        details.push(detail("RetryInfo", &RetryInfo { retry_delay }));
    }
    let rich = RpcStatus {
        code: code.into(),
        message,
        details,
    };
    Status::with_details_and_metadata(code, &rich.message, rich.encode_to_vec().into(), metadata)
}

fn code(kind: ErrorKind) -> Code {
    // To REST an unknown operation is a path that is not found, but gRPC has a code for it.
    if kind == ErrorKind::MethodNotFound {
        return Code::Unimplemented;
    }
    match kind.codes().grpc {
        "INVALID_ARGUMENT" => Code::InvalidArgument,
        "DEADLINE_EXCEEDED" => Code::DeadlineExceeded,
        "NOT_FOUND" => Code::NotFound,
        "PERMISSION_DENIED" => Code::PermissionDenied,
        "RESOURCE_EXHAUSTED" => Code::ResourceExhausted,
        "FAILED_PRECONDITION" => Code::FailedPrecondition,
        "INTERNAL" => Code::Internal,
        "UNAVAILABLE" => Code::Unavailable,
        "UNAUTHENTICATED" => Code::Unauthenticated,
        _ => Code::Unknown,
    }
}

fn detail(name: &str, message: &impl Message) -> Any {
    Any {
        type_url: format!("type.googleapis.com/google.rpc.{name}"),
        value: message.encode_to_vec(),
    }
}

/// `google.rpc.Status`.
#[derive(Message)]
struct RpcStatus {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

#[derive(Message)]
struct ErrorInfo {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(string, tag = "2")]
    domain: String,
    #[prost(btree_map = "string, string", tag = "3")]
    metadata: BTreeMap<String, String>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    retry_delay: Option<prost_types::Duration>,
}

#[derive(Message)]
struct BadRequest {
    #[prost(message, repeated, tag = "1")]
    field_violations: Vec<FieldViolation>,
}

#[derive(Message)]
struct FieldViolation {
    #[prost(string, tag = "1")]
    field: String,
    #[prost(string, tag = "2")]
    description: String,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::error::CODES;

    #[test]
    fn every_kind_of_error_has_a_code() {
        for codes in CODES {
            assert_ne!(code(codes.kind), Code::Unknown, "{}", codes.grpc);
        }
    }
}
