//! Writing the forms of 0.3.

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::card::merged_card;
use super::names::{role_name, state_name};
use super::read::{FilePart, WRAPPED_DATA};
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::json::LongText;
use crate::protocol::message::{Artifact, Message};
use crate::protocol::operation::{Operation, OperationResult};
use crate::protocol::part::{Content, Part, to_base64};
use crate::protocol::request::PushConfig;
use crate::protocol::task::{Event, Task, TaskStatus};

/// Writes what it wraps in the 0.3 form.
pub(crate) struct Legacy<'a, T: ?Sized>(pub(crate) &'a T);

/// Writes fields in order. One with a condition is written only if that holds.
macro_rules! object {
    ($to:ident: $($key:literal $(if $wanted:expr)? => $value:expr,)*) => {{
        let mut object = $to.serialize_struct("", [$($key),*].len())?;
        $(if true $(&& $wanted)? {
            object.serialize_field($key, &$value)?;
        })*
        object.end()
    }};
}

macro_rules! legacy_lists {
    ($($item:ty),*) => {$(
        impl Serialize for Legacy<'_, Vec<$item>> {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_seq(self.0.iter().map(Legacy))
            }
        }
    )*};
}

legacy_lists!(Part, Message, Artifact, PushConfig);

impl Serialize for Legacy<'_, Part> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Part {
            content,
            media_type,
            filename,
            metadata,
        } = self.0;
        let file = |bytes, uri| FilePart {
            bytes,
            uri,
            name: filename.clone(),
            mime_type: media_type.clone(),
        };
        let has_metadata = !metadata.is_empty();
        let file = match content {
            Content::Text(text) => {
                return object! { to:
                    "kind" => "text",
                    "text" => LongText(text),
                    "metadata" if has_metadata => metadata,
                };
            }
            Content::Data(data) if data.is_object() => {
                return object! { to:
                    "kind" => "data",
                    "data" => data,
                    "metadata" if has_metadata => metadata,
                };
            }
            Content::Data(value) => {
                let mut metadata = metadata.clone();
                metadata.insert(WRAPPED_DATA.into(), true.into());
                return object! { to:
                    "kind" => "data",
                    "data" => json!({ "value": value }),
                    "metadata" => metadata,
                };
            }
            Content::Raw(bytes) => file(Some(to_base64(bytes)), None),
            Content::Url(url) => file(None, Some(url.clone())),
        };
        object! { to:
            "kind" => "file",
            "file" => file,
            "metadata" if has_metadata => metadata,
        }
    }
}

impl Serialize for Legacy<'_, Message> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let message = self.0;
        let references = &message.reference_task_ids;
        object! { to:
            "kind" => "message",
            "messageId" => message.message_id,
            "contextId" if message.context_id.is_some() => message.context_id,
            "taskId" if message.task_id.is_some() => message.task_id,
            "role" => role_name(message.role),
            "parts" => Legacy(&message.parts),
            "metadata" if !message.metadata.is_empty() => message.metadata,
            "extensions" if !message.extensions.is_empty() => message.extensions,
            "referenceTaskIds" if !references.is_empty() => references,
        }
    }
}

impl Serialize for Legacy<'_, Artifact> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        // Our own artifacts have no other fields, and only those are written.
        object! { to:
            "artifactId" => self.0.artifact_id,
            "parts" => Legacy(&self.0.parts),
        }
    }
}

impl Serialize for Legacy<'_, TaskStatus> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let TaskStatus {
            state,
            message,
            timestamp,
        } = self.0;
        object! { to:
            "state" => state_name(*state),
            "message" if message.is_some() => message.as_ref().map(Legacy),
            "timestamp" if timestamp.is_some() => timestamp,
        }
    }
}

impl Serialize for Legacy<'_, Task> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let task = self.0;
        object! { to:
            "kind" => "task",
            "id" => task.id,
            "contextId" => task.context_id,
            "status" => Legacy(&task.status),
            "artifacts" if !task.artifacts.is_empty() => Legacy(&task.artifacts),
            "history" if !task.history.is_empty() => Legacy(&task.history),
        }
    }
}

/// Writes an event in the 0.3 form, where a status update says whether it ends its stream.
pub(crate) struct LegacyEvent<'a> {
    pub(crate) event: &'a Event,
    pub(crate) is_last: bool,
}

impl Serialize for LegacyEvent<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.event {
            Event::Task(task) => Legacy(task).serialize(to),
            Event::Message(message) => Legacy(message).serialize(to),
            Event::StatusUpdate(update) => object! { to:
                "kind" => "status-update",
                "taskId" => update.task_id,
                "contextId" => update.context_id,
                "status" => Legacy(&update.status),
                "final" => self.is_last,
                "metadata" if !update.metadata.is_empty() => update.metadata,
            },
            Event::ArtifactUpdate(update) => object! { to:
                "kind" => "artifact-update",
                "taskId" => update.task_id,
                "contextId" => update.context_id,
                "artifact" => Legacy(&update.artifact),
                "append" => update.append,
                "lastChunk" => update.last_chunk,
                "metadata" if !update.metadata.is_empty() => update.metadata,
            },
        }
    }
}

impl Serialize for Legacy<'_, PushConfig> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut config = json!(PushConfig {
            tenant: None,
            task_id: None,
            ..self.0.clone()
        });
        if let Some(Value::Object(authentication)) = config.get_mut("authentication") {
            let scheme = authentication.remove("scheme");
            authentication.insert("schemes".into(), json!([scheme]));
        }
        object! { to:
            "taskId" => self.0.task_id,
            "pushNotificationConfig" => config,
        }
    }
}

impl Serialize for Legacy<'_, OperationResult> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            OperationResult::Event(event) => LegacyEvent {
                event,
                is_last: true,
            }
            .serialize(to),
            OperationResult::Task(task) => Legacy(task).serialize(to),
            // 0.3 cannot list tasks, so this has no form of its own.
            OperationResult::TaskPage(page) => page.serialize(to),
            OperationResult::Webhook(config) => Legacy(config).serialize(to),
            OperationResult::WebhookPage(page) => Legacy(&page.configs).serialize(to),
            OperationResult::Card(card) => merged_card(card).serialize(to),
            OperationResult::Empty {} => to.serialize_unit(),
        }
    }
}

/// The `error` of a JSON-RPC response, which has no details in 0.3.
pub(crate) fn error_object(error: &ProtocolError, operation: Option<Operation>) -> Value {
    let kind = match (operation, error.kind) {
        // 1.0 keeps this error for a card that is declared but missing. 0.3 has it for any lack.
        (Some(Operation::ExtendedCard), ErrorKind::UnsupportedOperation) => {
            ErrorKind::ExtendedCardNotConfigured
        }
        (_, kind) => kind,
    };
    json!({ "code": kind.codes().json_rpc, "message": error.message })
}

#[cfg(all(test, feature = "client"))]
mod tests {
    use super::*;
    use crate::protocol::legacy::client::upgrade_event;

    #[test]
    fn update_events_keep_their_metadata() {
        let update = json!({
            "taskId": "t",
            "status": { "state": "working" },
            "artifact": { "artifactId": "a" },
            "metadata": { "step": 3 },
        });
        for wrapper in ["statusUpdate", "artifactUpdate"] {
            let event: &Event = &serde_json::from_value(json!({ wrapper: update })).unwrap();
            let is_last = false;
            let written = json!(LegacyEvent { event, is_last });
            assert_eq!(written["metadata"], update["metadata"]);
            let read: Event = serde_json::from_value(upgrade_event(written)).unwrap();
            assert_eq!(&read, event);
        }
    }
}
