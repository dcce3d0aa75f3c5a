//! The card that clients of both generations accept.

use serde_json::{Value, json};

use crate::protocol::card::{AgentCard, JSON_RPC};
use crate::protocol::json::Metadata;

/// The key that holds each kind of security scheme in 1.0, and its `type` in 0.3.
const SCHEME_TYPES: [(&str, &str); 5] = [
    ("httpAuthSecurityScheme", "http"),
    ("apiKeySecurityScheme", "apiKey"),
    ("oauth2SecurityScheme", "oauth2"),
    ("openIdConnectSecurityScheme", "openIdConnect"),
    ("mtlsSecurityScheme", "mutualTLS"),
];

/// The card of 1.0, with the fields of 0.3 beside its own.
pub(crate) fn merged_card(card: &AgentCard) -> Value {
    let mut merged = json!(card);
    let interface = card.supported_interfaces.first();
    merged["url"] = json!(interface.map(|interface| &interface.url));
    merged["preferredTransport"] = json!(JSON_RPC);
    merged["protocolVersion"] = json!("0.3.0");
    if card.capabilities.extended_agent_card {
        merged["supportsAuthenticatedExtendedCard"] = json!(true);
    }
    if let Some(Value::Object(schemes)) = merged.get_mut("securitySchemes") {
        for scheme in schemes.values_mut().filter_map(Value::as_object_mut) {
            merge_scheme(scheme);
        }
    }
    downgrade_requirements(&mut merged);
    if let Some(Value::Array(skills)) = merged.get_mut("skills") {
        for skill in skills {
            downgrade_requirements(skill);
        }
    }
    merged
}

fn merge_scheme(scheme: &mut Metadata) {
    for (key, scheme_type) in SCHEME_TYPES {
        let Some(Value::Object(fields)) = scheme.get(key).cloned() else {
            continue;
        };
        scheme.insert("type".into(), scheme_type.into());
        for (name, value) in fields {
            let name = if name == "location" {
                "in".into()
            } else {
                name
            };
            scheme.insert(name, value);
        }
    }
}

/// Replaces the requirements of a card or a skill. Both forms cannot stand side by side: a2a-go 2
/// cannot read that of 1.0, and the other clients convert this one.
fn downgrade_requirements(holder: &mut Value) {
    let Some(fields) = holder.as_object_mut() else {
        return;
    };
    if let Some(Value::Array(requirements)) = fields.remove("securityRequirements") {
        let downgraded = requirements.iter().map(downgrade_requirement).collect();
        fields.insert("security".into(), downgraded);
    }
}

fn downgrade_requirement(requirement: &Value) -> Metadata {
    let mut downgraded = Metadata::new();
    if let Some(schemes) = requirement["schemes"].as_object() {
        for (name, scopes) in schemes {
            let scopes = scopes.get("list").cloned().unwrap_or(json!([]));
            downgraded.insert(name.clone(), scopes);
        }
    }
    downgraded
}
