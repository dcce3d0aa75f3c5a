//! Reading an agent's card, and choosing the interface to call.

use serde_json::Value;

use super::error::ClientError;
use super::http::{Binding, Dialect};
use crate::protocol::card::{AgentCard, Interface, JSON_RPC, REST};
use crate::protocol::error::excerpt;
use crate::protocol::json::{Metadata, Mismatch};
use crate::protocol::legacy;
use crate::protocol::operation::Version;
#[cfg(feature = "signing")]
use crate::signing::verify::{VerifyingKey, signed_part};

/// The fields of a card that hold an object, and those that hold a list of objects.
const OBJECTS: [&str; 2] = ["provider", "capabilities"];
const LISTS: [&str; 6] = [
    "supportedInterfaces",
    "supported_interfaces",
    "additionalInterfaces",
    "extensions",
    "skills",
    "signatures",
];

/// Reads cards, and refuses those that the user's settings do not trust.
#[derive(Clone, Default)]
pub(super) struct CardReader {
    /// `None` if a card needs no signature.
    #[cfg(feature = "signing")]
    pub(super) keys: Option<Vec<VerifyingKey>>,
}

impl CardReader {
    pub(super) fn read(&self, written: Value) -> Result<AgentCard, ClientError> {
        #[cfg(feature = "signing")]
        if let Some(keys) = &self.keys {
            return read(signed_part(&written, keys).map_err(invalid)?);
        }
        read(written)
    }
}

/// Reads a card of either generation.
pub(super) fn read(mut written: Value) -> Result<AgentCard, ClientError> {
    let Value::Object(fields) = &mut written else {
        return Err(invalid("it is not a JSON object"));
    };
    tidy(fields);
    let mut card: AgentCard = serde_path_to_error::deserialize(&written).map_err(wrong_field)?;
    legacy::client::upgrade_card(&written, &mut card).map_err(wrong_field)?;
    for interface in &mut card.supported_interfaces {
        if interface.protocol_version.is_empty() {
            interface.protocol_version = Version::Current.as_str().into();
        }
    }
    Ok(card)
}

/// People try their cards with the official Python SDK, so we pass over what that passes over:
/// nulls, a field under two of its names, and text or a list in place of an object.
fn tidy(fields: &mut Metadata) {
    fields.retain(|_, value| !value.is_null());
    let second_names: Vec<_> = fields.keys().filter_map(|key| second_name(key)).collect();
    for name in second_names {
        fields.remove(&name);
    }
    if fields.contains_key("protocolBinding") || fields.contains_key("protocol_binding") {
        fields.remove("transport");
    }
    for (key, value) in fields {
        if OBJECTS.contains(&key.as_str()) {
            tidy_object(value);
        } else if LISTS.contains(&key.as_str()) {
            tidy_list(value);
        }
    }
}

fn tidy_object(value: &mut Value) {
    match value {
        Value::Object(fields) => tidy(fields),
        Value::String(_) | Value::Array(_) => *value = Metadata::new().into(),
        _ => {}
    }
}

fn tidy_list(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(tidy_object),
        Value::String(text) if text.is_empty() => *value = Value::Array(Vec::new()),
        Value::Object(fields) if fields.is_empty() => *value = Value::Array(Vec::new()),
        _ => {}
    }
}

/// The snake_case form of a camelCase name.
fn second_name(key: &str) -> Option<String> {
    let mut name = String::new();
    for letter in key.chars() {
        if letter.is_ascii_uppercase() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    (name != key).then_some(name)
}

fn wrong_field(mismatch: Mismatch) -> ClientError {
    let fault = excerpt(&mismatch.inner().to_string());
    invalid(format!("`{}`: {fault}", mismatch.path()))
}

pub(super) fn invalid(fault: impl std::fmt::Display) -> ClientError {
    ClientError::BadResponse(format!("its card is not valid: {fault}"))
}

/// The newer version wins, and then JSON-RPC, which is what servers are most often tried with.
pub(super) fn choose_interface(card: &AgentCard) -> Result<(Dialect, &Interface), ClientError> {
    for version in [Version::Current, Version::Legacy] {
        for (binding, name) in [(Binding::JsonRpc, JSON_RPC), (Binding::Rest, REST)] {
            for interface in &card.supported_interfaces {
                if interface.protocol_binding.eq_ignore_ascii_case(name)
                    && Version::parse(&interface.protocol_version) == Some(version)
                    && !interface.url.is_empty()
                {
                    return Ok((Dialect { binding, version }, interface));
                }
            }
        }
    }
    Err(ClientError::BadResponse(format!(
        "its card has no JSON-RPC interface and no REST one for A2A 1.0 or 0.3; {}",
        describe_interfaces(card)
    )))
}

fn describe_interfaces(card: &AgentCard) -> String {
    if card.supported_interfaces.is_empty() {
        return "it has neither `supportedInterfaces` nor `url`".into();
    }
    let describe = |interface: &Interface| {
        format!(
            "`protocolBinding` {:?} with `protocolVersion` {:?} at `url` {:?}",
            interface.protocol_binding, interface.protocol_version, interface.url
        )
    };
    let offers: Vec<_> = card.supported_interfaces.iter().map(describe).collect();
    format!("it offers {}", excerpt(&offers.join(", and ")))
}
