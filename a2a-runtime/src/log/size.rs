//! How large an entry is: in memory, and as the output that a limit counts.

use serde_json::Value;

use super::record::{JsonText, Received, Record, StepOutcome};
use crate::protocol::json;
use crate::protocol::message::Message;
use crate::protocol::part::Part;

/// The memory of an entry with no content.
const ENTRY_BYTES: usize = 160;
/// About what a number or a key takes in JSON text, with its punctuation.
const TOKEN_BYTES: usize = 4;

fn message_weight(message: &Message) -> usize {
    size_of::<Received>() + message.weight()
}

impl Received {
    pub(crate) fn weight(&self) -> usize {
        message_weight(&self.message)
            + json::map_weight(&self.request_metadata)
            + self.tracestate.as_ref().map_or(0, String::len)
    }
}

impl Record {
    /// Roughly the memory that its entry holds.
    pub(crate) fn weight(&self) -> usize {
        let content = match self {
            Self::Message(received) => received.weight(),
            Self::Status(status) => {
                status.message.as_deref().map_or(0, message_weight)
                    + status.cause.as_ref().map_or(0, String::len)
            }
            Self::Artifact { parts, .. } => parts.iter().map(Part::weight).sum(),
            Self::Note(value) => json::weight(value),
            Self::Step { outcome, .. } => match outcome {
                StepOutcome::Ok(value) => value.as_str().len(),
                StepOutcome::Failed(text) | StepOutcome::Rejected(text) => text.len(),
            },
            Self::RemoteCall(call) => call.weight(),
            Self::Signal(signal) => signal.value.as_str().len(),
            Self::Chunk { text, .. } | Self::Anchor(text) => text.len(),
            Self::Reply(reply) => reply.text.len() + json_size(reply.provider_data.as_ref()),
            Self::ToolCall {
                arguments,
                provider_data,
                ..
            } => arguments.len() + json_size(provider_data.as_ref()),
            Self::ToolResult { output, files, .. } => {
                output.len() + files.iter().map(Part::weight).sum::<usize>()
            }
            Self::Failure { cause } => cause.len(),
            Self::Summary(summary) => summary.text.len(),
            Self::Outline(outline) => outline.record.weight(),
            _ => 0,
        };
        ENTRY_BYTES + content
    }

    /// What it counts for against `output_bytes`. Data counts as its JSON text, which is the size
    /// that a user knows, and not as the far larger memory of a `Value`.
    pub(crate) fn output_size(&self) -> usize {
        let part_size = |part: &Part| part.as_data().map_or_else(|| part.weight(), text_size);
        match self {
            // Chunks are joined, so the number of their entries is not the handler's doing.
            Self::Chunk { text, .. } => text.len(),
            Self::Note(value) => ENTRY_BYTES + text_size(value),
            Self::Artifact { parts, .. } => {
                ENTRY_BYTES + parts.iter().map(part_size).sum::<usize>()
            }
            Self::Status(status) => {
                ENTRY_BYTES + status.parts().iter().map(part_size).sum::<usize>()
            }
            // The runtime keeps these for itself, and a streamed reply has counted as its chunks.
            Self::Reply(_) | Self::Failure { .. } | Self::Summary(_) | Self::Outline(_) => {
                ENTRY_BYTES
            }
            other => other.weight(),
        }
    }
}

fn json_size(value: Option<&JsonText>) -> usize {
    value.map_or(0, |value| value.as_str().len())
}

fn text_size(value: &Value) -> usize {
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_size).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| TOKEN_BYTES + key.len() + text_size(value))
            .sum(),
        _ => 0,
    };
    TOKEN_BYTES + content
}
