//! Encoding results and errors as JSON, in the binding and version of their request.

use serde_json::{Value, json};

use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::json;
use crate::protocol::legacy::{self, Legacy, LegacyEvent};
use crate::protocol::operation::{Operation, OperationResult, Version};
use crate::protocol::part::Part;
use crate::protocol::task::{Event, Task};

/// Enough for the envelope and a task with no content.
const BASE_CAPACITY: usize = 480;

pub(super) enum Binding {
    /// The id is kept as it was written. It is `None` until it has been read.
    JsonRpc {
        id: Option<Box<str>>,
    },
    Rest,
}

pub(super) struct ResponseEncoder {
    pub(super) binding: Binding,
    pub(super) version: Version,
    /// What a JSON-RPC request asks for, once its method has been read.
    pub(super) operation: Option<Operation>,
}

impl ResponseEncoder {
    pub(super) fn new(binding: Binding) -> Self {
        Self {
            binding,
            version: Version::Current,
            operation: None,
        }
    }

    pub(super) fn is_rest(&self) -> bool {
        matches!(self.binding, Binding::Rest)
    }

    pub(super) fn result(&self, result: &OperationResult) -> Vec<u8> {
        let mut out = Vec::with_capacity(expected_size(result));
        self.write_envelope(&mut out, "result", |out| match self.version {
            Version::Current => json::write(out, result),
            Version::Legacy => json::write(out, &Legacy(result)),
        });
        out
    }

    pub(super) fn error(&self, error: &ProtocolError) -> Vec<u8> {
        let mut out = Vec::new();
        self.write_error(&mut out, error);
        out
    }

    /// Appends a server-sent event. It has no `id:` line, which would upset some clients.
    pub(super) fn write_event(&self, out: &mut Vec<u8>, event: &Event, is_last: bool) {
        out.extend_from_slice(b"data: ");
        self.write_envelope(out, "result", |out| match self.version {
            Version::Current => json::write(out, event),
            Version::Legacy => json::write(out, &LegacyEvent { event, is_last }),
        });
        out.extend_from_slice(b"\n\n");
    }

    pub(super) fn error_event(&self, error: &ProtocolError) -> Vec<u8> {
        let mut out = Vec::new();
        if self.is_rest() {
            out.extend_from_slice(b"event: error\n");
        }
        out.extend_from_slice(b"data: ");
        self.write_error(&mut out, error);
        out.extend_from_slice(b"\n\n");
        out
    }

    fn write_error(&self, out: &mut Vec<u8>, error: &ProtocolError) {
        let codes = error.kind.codes();
        let message = &error.message;
        let object = if self.is_rest() {
            json!({ "error": {
                "code": codes.http,
                "status": codes.grpc,
                "message": message,
                "details": error_details(error),
            } })
        } else if self.version == Version::Legacy {
            legacy::error_object(error, self.operation)
        } else {
            json!({ "code": codes.json_rpc, "message": message, "data": error_details(error) })
        };
        self.write_envelope(out, "error", |out| json::write(out, &object));
    }

    /// JSON-RPC puts what `write` writes under `key`. REST has no envelope.
    fn write_envelope(&self, out: &mut Vec<u8>, key: &str, write: impl FnOnce(&mut Vec<u8>)) {
        let Binding::JsonRpc { id } = &self.binding else {
            return write(out);
        };
        let id = id.as_deref().unwrap_or("null");
        for piece in [r#"{"jsonrpc":"2.0","id":"#, id, ",\"", key, "\":"] {
            out.extend_from_slice(piece.as_bytes());
        }
        write(out);
        out.push(b'}');
    }
}

/// The `google.rpc` details of an error.
fn error_details(error: &ProtocolError) -> Vec<Value> {
    let mut info = json!({
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": error.kind.codes().reason,
        "domain": "a2a-protocol.org",
    });
    if let Some(task) = &error.task_id {
        info["metadata"] = json!({ "taskId": task });
    }
    let mut details = vec![info];
    if let Some(field) = &error.field {
        details.push(json!({
            "@type": "type.googleapis.com/google.rpc.BadRequest",
            "fieldViolations": [{ "field": field, "description": error.message }],
        }));
    }
    if error.kind == ErrorKind::RateLimited
        && let Some(seconds) = error.seconds_to_wait()
    {
        details.push(json!({
            "@type": "type.googleapis.com/google.rpc.RetryInfo",
            "retryDelay": format!("{seconds}s"),
        }));
    }
    details
}

/// A buffer that grows is copied again and again, so one for a large task starts at full size.
fn expected_size(result: &OperationResult) -> usize {
    let content = match result {
        OperationResult::Task(task) | OperationResult::Event(Event::Task(task)) => {
            content_bytes(task)
        }
        _ => 0,
    };
    let for_base64_and_escapes = if content > 4096 { content / 2 } else { 0 };
    BASE_CAPACITY + content + for_base64_and_escapes
}

pub(super) fn content_bytes(task: &Task) -> usize {
    let in_history = task.history.iter().flat_map(|message| &message.parts);
    let in_artifacts = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
    in_history.chain(in_artifacts).map(Part::weight).sum()
}
