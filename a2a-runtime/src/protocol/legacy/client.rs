//! The 0.3 forms that only a client writes or reads.

use serde_json::{Value, json};

use super::Legacy;
use crate::protocol::card::JSON_RPC;
use crate::protocol::message::Message;
use crate::protocol::operation::Version;
use crate::protocol::request::PushConfig;

pub(crate) fn send_params(message: &Message, waits: bool) -> Value {
    json!({ "message": Legacy(message), "configuration": { "blocking": waits } })
}

pub(crate) fn set_webhook_params(config: &PushConfig) -> Value {
    json!(Legacy(config))
}

/// In 0.3, `id` is the task's.
pub(crate) fn webhook_params(task_id: &str, id: &str) -> Value {
    json!({ "id": task_id, "pushNotificationConfigId": id })
}

pub(crate) fn list_webhooks_params(task_id: &str) -> Value {
    json!({ "id": task_id })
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

/// A card of 0.3 names its endpoints and its extended card at the top level.
pub(crate) fn upgrade_card(card: &mut Value) {
    let lists_interfaces = |key: &str| card[key].as_array().is_some_and(|all| !all.is_empty());
    if lists_interfaces("supportedInterfaces") || lists_interfaces("supported_interfaces") {
        return;
    }
    let interfaces = interfaces(card);
    if interfaces.is_empty() {
        return;
    }
    let has_extended_card = card["supportsAuthenticatedExtendedCard"] == true;
    let Some(card) = card.as_object_mut() else {
        return;
    };
    card.remove("supported_interfaces");
    card.insert("supportedInterfaces".into(), interfaces.into());
    if has_extended_card {
        let capabilities = card.entry("capabilities").or_insert(Value::Null);
        if capabilities.is_object() || capabilities.is_null() {
            capabilities["extendedAgentCard"] = true.into();
        }
    }
}

fn interfaces(card: &Value) -> Vec<Value> {
    let interface = |url: &Value, transport: &Value| {
        json!({
            "url": url,
            "protocolBinding": transport.as_str().unwrap_or(JSON_RPC),
            "protocolVersion": Version::Legacy.as_str(),
        })
    };
    let mut interfaces = Vec::new();
    if !card["url"].is_null() {
        interfaces.push(interface(&card["url"], &card["preferredTransport"]));
    }
    if let Some(others) = card["additionalInterfaces"].as_array() {
        for other in others {
            interfaces.push(interface(&other["url"], &other["transport"]));
        }
    }
    interfaces
}
