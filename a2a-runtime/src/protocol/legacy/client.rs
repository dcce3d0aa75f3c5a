//! The 0.3 forms that only a client writes or reads. Parameters come in the form of 1.0, and
//! results leave in it.

use serde::Deserialize;
use serde_json::{Error, Value, json};

use super::read::WRAPPED_DATA;
use super::{Legacy, NestedPushConfig};
use crate::protocol::card::{AgentCard, Interface, JSON_RPC};
use crate::protocol::json::{self, Mismatch};
use crate::protocol::message::Message;
use crate::protocol::operation::{Operation, Version};
use crate::protocol::part::{Content, Part, to_base64};
use crate::protocol::request::PushConfig;

/// What stands between an interface's URL and each REST route.
pub(crate) const REST_PREFIX: &str = "/v1";

/// A card of 0.3 names its endpoints and its extended card at the top level.
pub(crate) fn upgrade_card(written: &Value, card: &mut AgentCard) -> Result<(), Mismatch> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Endpoints {
        url: Option<String>,
        preferred_transport: Option<String>,
        #[serde(deserialize_with = "json::or_default")]
        additional_interfaces: Vec<Interface>,
    }

    if !card.supported_interfaces.is_empty() {
        return Ok(());
    }
    let endpoints: Endpoints = serde_path_to_error::deserialize(written)?;
    if let Some(url) = endpoints.url {
        let transport = endpoints.preferred_transport;
        card.supported_interfaces.push(Interface {
            url,
            protocol_binding: transport.unwrap_or_else(|| JSON_RPC.into()),
            ..Interface::default()
        });
    }
    card.supported_interfaces
        .extend(endpoints.additional_interfaces);
    // The form is a surer sign than `protocolVersion`, which people fill in by hand.
    for interface in &mut card.supported_interfaces {
        interface.protocol_version = Version::Legacy.as_str().into();
    }
    card.capabilities.extended_agent_card |= written["supportsAuthenticatedExtendedCard"] == true;
    Ok(())
}

/// An event of 0.3 has a `kind`, where one of 1.0 has a wrapper.
pub(crate) fn upgrade_event(event: Value) -> Value {
    let wrapper = match event["kind"].as_str() {
        Some("task") => "task",
        Some("message") => "message",
        Some("status-update") => "statusUpdate",
        Some("artifact-update") => "artifactUpdate",
        _ => return event,
    };
    Value::from_iter([(wrapper, event)])
}

pub(crate) fn json_rpc_params(operation: Operation, params: Value) -> Result<Value, Error> {
    Ok(match operation {
        Operation::Send | Operation::Stream => {
            let message = Message::deserialize(&params["message"])?;
            json!({ "message": Legacy(&message), "configuration": configuration(&params) })
        }
        Operation::SetPush => json!(Legacy(&PushConfig::deserialize(params)?)),
        Operation::GetPush | Operation::DeletePush => {
            json!({ "id": params["taskId"], "pushNotificationConfigId": params["id"] })
        }
        Operation::ListPush => json!({ "id": params["taskId"] }),
        _ => params,
    })
}

/// Before 0.3 `acceptedOutputModes` was required, and some servers still fail without it. An
/// empty list accepts anything.
fn configuration(params: &Value) -> Value {
    let blocking = params["configuration"]["returnImmediately"] != true;
    json!({ "blocking": blocking, "acceptedOutputModes": [] })
}

pub(crate) fn json_rpc_result(operation: Operation, result: Value) -> Result<Value, Error> {
    match operation {
        Operation::SetPush | Operation::GetPush => upgrade_webhook(result),
        Operation::ListPush => upgrade_webhooks(result, upgrade_webhook),
        _ => Ok(result),
    }
}

fn upgrade_webhook(nested: Value) -> Result<Value, Error> {
    let config = PushConfig::from(NestedPushConfig::deserialize(nested)?);
    Ok(json!(config))
}

fn upgrade_webhooks(
    list: Value,
    upgrade: fn(Value) -> Result<Value, Error>,
) -> Result<Value, Error> {
    let list: Vec<Value> = json::or_default(list)?;
    let configs: Result<Vec<_>, _> = list.into_iter().map(upgrade).collect();
    Ok(json!({ "configs": configs? }))
}

/// The two routes that differ from those of 1.0. Both take GET.
pub(crate) fn rest_get_route(operation: Operation) -> Option<&'static str> {
    match operation {
        Operation::Subscribe => Some("tasks/{id}:subscribe"),
        Operation::ExtendedCard => Some("card"),
        _ => None,
    }
}

/// REST in 0.3 has the JSON form of that version's proto file, which JSON-RPC does not share.
pub(crate) fn rest_params(operation: Operation, params: Value) -> Result<Value, Error> {
    Ok(match operation {
        Operation::Send | Operation::Stream => {
            let message = Message::deserialize(&params["message"])?;
            json!({ "message": rest_message(&message), "configuration": configuration(&params) })
        }
        Operation::SetPush => {
            let config = PushConfig::deserialize(params)?;
            let task_id = config.task_id.as_deref().unwrap_or_default();
            let fields = json!(Legacy(&config))["pushNotificationConfig"].take();
            json!({
                "taskId": task_id,
                "parent": format!("tasks/{task_id}"),
                "configId": config.id,
                "config": { "pushNotificationConfig": fields },
            })
        }
        _ => params,
    })
}

fn rest_message(message: &Message) -> Value {
    json!({
        "messageId": message.message_id,
        "contextId": message.context_id,
        "taskId": message.task_id,
        "role": message.role,
        "content": message.parts.iter().map(rest_part).collect::<Value>(),
        "metadata": message.metadata,
        "extensions": message.extensions,
    })
}

fn rest_part(part: &Part) -> Value {
    let file = |key: &str, content: &str| {
        let file = json!({ key: content, "name": part.filename, "mimeType": part.media_type });
        json!({ "file": file })
    };
    let mut metadata = part.metadata.clone();
    let mut written = match &part.content {
        Content::Text(text) => json!({ "text": text }),
        Content::Raw(bytes) => file("fileWithBytes", &to_base64(bytes)),
        Content::Url(url) => file("fileWithUri", url),
        Content::Data(data) if data.is_object() => json!({ "data": { "data": data } }),
        Content::Data(value) => {
            metadata.insert(WRAPPED_DATA.into(), true.into());
            json!({ "data": { "data": { "value": value } } })
        }
    };
    if !metadata.is_empty() {
        written["metadata"] = metadata.into();
    }
    written
}

pub(crate) fn rest_result(operation: Operation, mut result: Value) -> Result<Value, Error> {
    match operation {
        Operation::SetPush | Operation::GetPush => upgrade_rest_webhook(result),
        Operation::ListPush => {
            let configs = result.get_mut("configs").map(Value::take);
            upgrade_webhooks(configs.unwrap_or_default(), upgrade_rest_webhook)
        }
        Operation::ExtendedCard => Ok(result),
        _ => {
            upgrade_rest_fields(&mut result);
            Ok(result)
        }
    }
}

/// A webhook's `name` is `tasks/{task}/pushNotificationConfigs/{id}`.
fn upgrade_rest_webhook(named: Value) -> Result<Value, Error> {
    let name = named["name"].as_str().unwrap_or_default();
    let task_id = name.split('/').nth(1);
    let fields = &named["pushNotificationConfig"];
    upgrade_webhook(json!({ "taskId": task_id, "pushNotificationConfig": fields }))
}

/// Renames the fields of an event or a task, leaving alone the data that users own.
fn upgrade_rest_fields(value: &mut Value) {
    if let Value::Array(items) = value {
        for item in items {
            upgrade_rest_fields(item);
        }
    }
    let Value::Object(fields) = value else {
        return;
    };
    for (old, new) in [
        ("content", "parts"),
        ("fileWithBytes", "bytes"),
        ("fileWithUri", "uri"),
    ] {
        if let Some(field) = fields.remove(old) {
            fields.insert(new.into(), field);
        }
    }
    for (key, field) in fields {
        match key.as_str() {
            "metadata" => {}
            "data" => *field = field.get_mut("data").map_or(json!({}), Value::take),
            "state" if field == "TASK_STATE_CANCELLED" => *field = "TASK_STATE_CANCELED".into(),
            _ => upgrade_rest_fields(field),
        }
    }
}
