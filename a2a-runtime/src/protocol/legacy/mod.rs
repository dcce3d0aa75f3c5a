//! A2A 0.3 on the wire. The 1.0 types read most of it as they are; this file holds the rest.

#[cfg(feature = "client")]
pub(crate) mod client;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};

use super::card::{AgentCard, JSON_RPC};
use super::json::{Metadata, Prose};
use super::message::{Artifact, Message, Role};
use super::part::{Content, Part, WRAPPED, WireFile, to_base64};
use super::request::PushConfig;
use super::task::{Event, Task, TaskStatus};

/// Writes what it wraps in the 0.3 form.
pub(crate) struct Old<'a, T: ?Sized>(pub(crate) &'a T);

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

macro_rules! old_lists {
    ($($item:ty),*) => {$(
        impl Serialize for Old<'_, Vec<$item>> {
            fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                to.collect_seq(self.0.iter().map(Old))
            }
        }
    )*};
}

old_lists!(Part, Message, Artifact, PushConfig);

impl Serialize for Old<'_, Part> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Part {
            content,
            media_type,
            filename,
            metadata,
        } = self.0;
        let file = |bytes, uri| WireFile {
            bytes,
            uri,
            name: filename.clone(),
            mime_type: media_type.clone(),
        };
        let labelled = !metadata.is_empty();
        let file = match content {
            Content::Text(text) => {
                return object! { to: "kind" => "text", "text" => Prose(text), "metadata" if labelled => metadata, };
            }
            Content::Data(data) if data.is_object() => {
                return object! { to: "kind" => "data", "data" => data, "metadata" if labelled => metadata, };
            }
            Content::Data(value) => {
                let mut metadata = metadata.clone();
                metadata.insert(WRAPPED.into(), true.into());
                return object! { to: "kind" => "data", "data" => json!({ "value": value }), "metadata" => metadata, };
            }
            Content::Raw(bytes) => file(Some(to_base64(bytes)), None),
            Content::Url(url) => file(None, Some(url.clone())),
        };
        object! { to: "kind" => "file", "file" => file, "metadata" if labelled => metadata, }
    }
}

impl Serialize for Old<'_, Message> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let message = self.0;
        object! { to:
            "kind" => "message",
            "messageId" => message.message_id,
            "contextId" if message.context_id.is_some() => message.context_id,
            "taskId" if message.task_id.is_some() => message.task_id,
            "role" => Role::NAMES[(message.role as usize).max(1)].2,
            "parts" => Old(&message.parts),
            "metadata" if !message.metadata.is_empty() => message.metadata,
            "extensions" if !message.extensions.is_empty() => message.extensions,
            "referenceTaskIds" if !message.reference_task_ids.is_empty() => message.reference_task_ids,
        }
    }
}

impl Serialize for Old<'_, Artifact> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        // Our own artifacts have no other fields, and only those are written.
        object! { to: "artifactId" => self.0.artifact_id, "parts" => Old(&self.0.parts), }
    }
}

impl Serialize for Old<'_, TaskStatus> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let TaskStatus {
            state,
            message,
            timestamp,
        } = self.0;
        object! { to:
            "state" => state.word(),
            "message" if message.is_some() => message.as_ref().map(Old),
            "timestamp" if timestamp.is_some() => timestamp,
        }
    }
}

impl Serialize for Old<'_, Task> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let task = self.0;
        object! { to:
            "kind" => "task",
            "id" => task.id,
            "contextId" => task.context_id,
            "status" => Old(&task.status),
            "artifacts" if !task.artifacts.is_empty() => Old(&task.artifacts),
            "history" if !task.history.is_empty() => Old(&task.history),
        }
    }
}

/// An event, and whether it is the last of its stream.
pub(crate) struct OldEvent<'a>(pub(crate) &'a Event, pub(crate) bool);

impl Serialize for OldEvent<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Event::Task(task) => Old(task).serialize(to),
            Event::Message(message) => Old(message).serialize(to),
            Event::StatusUpdate(update) => object! { to:
                "kind" => "status-update",
                "taskId" => update.task_id,
                "contextId" => update.context_id,
                "status" => Old(&update.status),
                "final" => self.1,
            },
            Event::ArtifactUpdate(update) => object! { to:
                "kind" => "artifact-update",
                "taskId" => update.task_id,
                "contextId" => update.context_id,
                "artifact" => Old(&update.artifact),
                "append" => update.append,
                "lastChunk" => update.last_chunk,
            },
        }
    }
}

impl Serialize for Old<'_, PushConfig> {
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
        object! { to: "taskId" => self.0.task_id, "pushNotificationConfig" => config, }
    }
}

/// A webhook as 0.3 nests it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NestedPushConfig {
    task_id: String,
    push_notification_config: PushConfig,
}

impl From<NestedPushConfig> for PushConfig {
    fn from(nested: NestedPushConfig) -> Self {
        Self {
            task_id: Some(nested.task_id),
            ..nested.push_notification_config
        }
    }
}

/// A card that clients of both generations accept.
pub(crate) fn merged_card(card: &AgentCard) -> Value {
    let mut merged = json!(card);
    let interface = card.supported_interfaces.first();
    merged["url"] = json!(interface.map(|interface| &interface.url));
    merged["preferredTransport"] = json!(JSON_RPC);
    merged["protocolVersion"] = json!("0.3.0");
    if card.capabilities.extended_agent_card {
        merged["supportsAuthenticatedExtendedCard"] = json!(true);
    }
    let schemes = merged
        .get_mut("securitySchemes")
        .and_then(Value::as_object_mut);
    schemes
        .into_iter()
        .flat_map(Metadata::values_mut)
        .filter_map(Value::as_object_mut)
        .for_each(merge_scheme);
    downgrade_requirements(&mut merged);
    merged["skills"]
        .as_array_mut()
        .into_iter()
        .flatten()
        .for_each(downgrade_requirements);
    merged
}

fn merge_scheme(scheme: &mut Metadata) {
    const TYPES: [(&str, &str); 5] = [
        ("httpAuthSecurityScheme", "http"),
        ("apiKeySecurityScheme", "apiKey"),
        ("oauth2SecurityScheme", "oauth2"),
        ("openIdConnectSecurityScheme", "openIdConnect"),
        ("mtlsSecurityScheme", "mutualTLS"),
    ];
    for (new, old) in TYPES {
        let Some(Value::Object(fields)) = scheme.get(new).cloned() else {
            continue;
        };
        scheme.insert("type".into(), old.into());
        let renamed = |key: String| if key == "location" { "in".into() } else { key };
        scheme.extend(fields.into_iter().map(|(key, value)| (renamed(key), value)));
    }
}

/// a2a-go 2 cannot read the 1.0 form, and the other clients convert this one.
fn downgrade_requirements(holder: &mut Value) {
    let Some(Value::Array(requirements)) = holder
        .as_object_mut()
        .and_then(|it| it.remove("securityRequirements"))
    else {
        return;
    };
    let downgrade = |requirement: &Value| -> Metadata {
        let schemes = requirement["schemes"].as_object().into_iter().flatten();
        schemes
            .map(|(name, scopes)| {
                (
                    name.clone(),
                    scopes.get("list").cloned().unwrap_or(json!([])),
                )
            })
            .collect()
    };
    holder["security"] = requirements.iter().map(downgrade).collect();
}
