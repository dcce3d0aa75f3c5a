//! The part of a card that a signature covers.
//!
//! The spec (section 8.4.1) and the official SDKs disagree on it, so there are two forms. They
//! differ for a card with an empty value, such as any that asks for a token with no scopes.

use serde_json::{Map, Value};

/// The spec's form: the fields that its proto defines, except `signatures` and those that have
/// their default value.
pub(super) fn exact(card: &Value) -> Value {
    known_fields(card, CARD)
}

/// The form of the Python and JS SDKs: [`exact`] with no null, empty string, empty list or empty
/// object, at any depth. It is null if nothing is left.
pub(super) fn stripped(exact: &Value) -> Value {
    let rest = match exact {
        Value::Array(items) => {
            let items = items.iter().map(stripped);
            items.filter(|item| !item.is_null()).collect()
        }
        Value::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name, stripped(value)));
            fields.filter(|(_, value)| !value.is_null()).collect()
        }
        scalar => scalar.clone(),
    };
    if is_empty(&rest) { Value::Null } else { rest }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

fn known_fields(message: &Value, schema: Schema) -> Value {
    if !message.is_object() {
        return message.clone();
    }
    let mut kept = Map::new();
    for (name, presence, shape) in schema {
        let value = &message[name];
        let is_default = is_empty(value) || *value == false;
        if value.is_null() || (is_default && matches!(presence, Implicit)) {
            continue;
        }
        let value = match (shape, value) {
            (Message(schema), _) => known_fields(value, schema),
            (ListOf(schema), Value::Array(items)) => items
                .iter()
                .map(|item| known_fields(item, schema))
                .collect(),
            (MapOf(schema), Value::Object(entries)) => entries
                .iter()
                .map(|(key, item)| (key, known_fields(item, schema)))
                .collect(),
            _ => value.clone(),
        };
        kept.insert((*name).into(), value);
    }
    Value::Object(kept)
}

/// The fields of one message of `a2a.proto`.
type Schema = &'static [(&'static str, Presence, Shape)];

enum Presence {
    /// Required, `optional` or a message. It counts even with its default value.
    Explicit,
    Implicit,
}

enum Shape {
    /// It holds no message of the proto.
    Plain,
    Message(Schema),
    ListOf(Schema),
    MapOf(Schema),
}

use Presence::{Explicit, Implicit};
use Shape::{ListOf, MapOf, Message, Plain};

const CARD: Schema = &[
    ("name", Explicit, Plain),
    ("description", Explicit, Plain),
    ("supportedInterfaces", Explicit, ListOf(INTERFACE)),
    ("provider", Explicit, Message(PROVIDER)),
    ("version", Explicit, Plain),
    ("documentationUrl", Explicit, Plain),
    ("capabilities", Explicit, Message(CAPABILITIES)),
    ("securitySchemes", Implicit, MapOf(SCHEME)),
    ("securityRequirements", Implicit, ListOf(REQUIREMENT)),
    ("defaultInputModes", Explicit, Plain),
    ("defaultOutputModes", Explicit, Plain),
    ("skills", Explicit, ListOf(SKILL)),
    ("iconUrl", Explicit, Plain),
];
const INTERFACE: Schema = &[
    ("url", Explicit, Plain),
    ("protocolBinding", Explicit, Plain),
    ("tenant", Implicit, Plain),
    ("protocolVersion", Explicit, Plain),
];
const PROVIDER: Schema = &[("url", Explicit, Plain), ("organization", Explicit, Plain)];
const CAPABILITIES: Schema = &[
    ("streaming", Explicit, Plain),
    ("pushNotifications", Explicit, Plain),
    ("extensions", Implicit, ListOf(EXTENSION)),
    ("extendedAgentCard", Explicit, Plain),
];
const EXTENSION: Schema = &[
    ("uri", Implicit, Plain),
    ("description", Implicit, Plain),
    ("required", Implicit, Plain),
    ("params", Explicit, Plain),
];
const SKILL: Schema = &[
    ("id", Explicit, Plain),
    ("name", Explicit, Plain),
    ("description", Explicit, Plain),
    ("tags", Explicit, Plain),
    ("examples", Implicit, Plain),
    ("inputModes", Implicit, Plain),
    ("outputModes", Implicit, Plain),
    ("securityRequirements", Implicit, ListOf(REQUIREMENT)),
];
const REQUIREMENT: Schema = &[("schemes", Implicit, MapOf(&[("list", Implicit, Plain)]))];
const SCHEME: Schema = &[
    ("apiKeySecurityScheme", Explicit, Message(SCHEME_FIELDS)),
    ("httpAuthSecurityScheme", Explicit, Message(SCHEME_FIELDS)),
    ("oauth2SecurityScheme", Explicit, Message(SCHEME_FIELDS)),
    (
        "openIdConnectSecurityScheme",
        Explicit,
        Message(SCHEME_FIELDS),
    ),
    ("mtlsSecurityScheme", Explicit, Message(SCHEME_FIELDS)),
];
/// Those of all five kinds of scheme.
const SCHEME_FIELDS: Schema = &[
    ("description", Implicit, Plain),
    ("location", Explicit, Plain),
    ("name", Explicit, Plain),
    ("scheme", Explicit, Plain),
    ("bearerFormat", Implicit, Plain),
    ("flows", Explicit, MapOf(OAUTH_FLOW)),
    ("oauth2MetadataUrl", Implicit, Plain),
    ("openIdConnectUrl", Explicit, Plain),
];
/// Those of all kinds of flow.
const OAUTH_FLOW: Schema = &[
    ("authorizationUrl", Explicit, Plain),
    ("deviceAuthorizationUrl", Explicit, Plain),
    ("tokenUrl", Explicit, Plain),
    ("refreshUrl", Implicit, Plain),
    ("scopes", Explicit, Plain),
    ("pkceRequired", Implicit, Plain),
];

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_spec_keeps_the_empty_values_that_the_sdks_drop() {
        let card = json!({
            "name": "n",
            "description": "",
            "url": "of 0.3",
            "capabilities": { "streaming": false, "extensions": [] },
            "securityRequirements": [{ "schemes": { "bearer": { "list": [] } } }],
            "skills": [],
            "signatures": [{ "protected": "p" }],
        });
        let expected = json!({
            "name": "n",
            "description": "",
            "capabilities": { "streaming": false },
            "securityRequirements": [{ "schemes": { "bearer": {} } }],
            "skills": [],
        });
        assert_eq!(exact(&card), expected);
        assert_eq!(
            stripped(&expected),
            json!({ "name": "n", "capabilities": { "streaming": false } })
        );
    }
}
