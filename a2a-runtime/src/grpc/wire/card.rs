//! The card's messages. They are filled from the card's JSON, which is where its security schemes
//! are kept. They are only ever written, so the cases of a `oneof` can be plain optional fields.

use std::collections::BTreeMap;

use prost_types::Struct;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::grpc::values;
use crate::protocol::json;

fn read_struct<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Struct>, D::Error> {
    let mut fields = json::metadata(from)?;
    fields.values_mut().for_each(round_to_doubles);
    Ok(values::encode_metadata(fields))
}

/// A signature covers each number as a double, so a large integer must not become a string here.
fn round_to_doubles(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(round_to_doubles),
        Value::Object(fields) => fields.values_mut().for_each(round_to_doubles),
        Value::Number(number) => *value = number.as_f64().into(),
        _ => {}
    }
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::grpc) struct AgentCard {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    description: String,
    #[prost(message, repeated, tag = "3")]
    supported_interfaces: Vec<AgentInterface>,
    #[prost(message, optional, tag = "4")]
    provider: Option<AgentProvider>,
    #[prost(string, tag = "5")]
    version: String,
    #[prost(string, optional, tag = "6")]
    documentation_url: Option<String>,
    #[prost(message, optional, tag = "7")]
    capabilities: Option<AgentCapabilities>,
    #[prost(btree_map = "string, message", tag = "8")]
    security_schemes: BTreeMap<String, SecurityScheme>,
    #[prost(message, repeated, tag = "9")]
    security_requirements: Vec<SecurityRequirement>,
    #[prost(string, repeated, tag = "10")]
    default_input_modes: Vec<String>,
    #[prost(string, repeated, tag = "11")]
    default_output_modes: Vec<String>,
    #[prost(message, repeated, tag = "12")]
    skills: Vec<AgentSkill>,
    #[prost(message, repeated, tag = "13")]
    signatures: Vec<AgentCardSignature>,
    #[prost(string, optional, tag = "14")]
    icon_url: Option<String>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AgentInterface {
    #[prost(string, tag = "1")]
    url: String,
    #[prost(string, tag = "2")]
    protocol_binding: String,
    #[prost(string, tag = "3")]
    tenant: String,
    #[prost(string, tag = "4")]
    protocol_version: String,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AgentProvider {
    #[prost(string, tag = "1")]
    url: String,
    #[prost(string, tag = "2")]
    organization: String,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AgentCapabilities {
    #[prost(bool, optional, tag = "1")]
    streaming: Option<bool>,
    #[prost(bool, optional, tag = "2")]
    push_notifications: Option<bool>,
    #[prost(message, repeated, tag = "3")]
    extensions: Vec<AgentExtension>,
    #[prost(bool, optional, tag = "4")]
    extended_agent_card: Option<bool>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AgentExtension {
    #[prost(string, tag = "1")]
    uri: String,
    #[prost(string, tag = "2")]
    description: String,
    #[prost(bool, tag = "3")]
    required: bool,
    #[prost(message, optional, tag = "4")]
    #[serde(deserialize_with = "read_struct")]
    params: Option<Struct>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AgentSkill {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "3")]
    description: String,
    #[prost(string, repeated, tag = "4")]
    tags: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    examples: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    input_modes: Vec<String>,
    #[prost(string, repeated, tag = "7")]
    output_modes: Vec<String>,
    #[prost(message, repeated, tag = "8")]
    security_requirements: Vec<SecurityRequirement>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AgentCardSignature {
    #[prost(string, tag = "1")]
    protected: String,
    #[prost(string, tag = "2")]
    signature: String,
    #[prost(message, optional, tag = "3")]
    #[serde(deserialize_with = "read_struct")]
    header: Option<Struct>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SecurityRequirement {
    #[prost(btree_map = "string, message", tag = "1")]
    schemes: BTreeMap<String, StringList>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StringList {
    #[prost(string, repeated, tag = "1")]
    list: Vec<String>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SecurityScheme {
    #[prost(message, optional, tag = "1")]
    api_key_security_scheme: Option<ApiKeySecurityScheme>,
    #[prost(message, optional, tag = "2")]
    http_auth_security_scheme: Option<HttpAuthSecurityScheme>,
    #[prost(message, optional, tag = "3")]
    oauth2_security_scheme: Option<OAuth2SecurityScheme>,
    #[prost(message, optional, tag = "4")]
    open_id_connect_security_scheme: Option<OpenIdConnectSecurityScheme>,
    #[prost(message, optional, tag = "5")]
    mtls_security_scheme: Option<MutualTlsSecurityScheme>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiKeySecurityScheme {
    #[prost(string, tag = "1")]
    description: String,
    #[prost(string, tag = "2")]
    location: String,
    #[prost(string, tag = "3")]
    name: String,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HttpAuthSecurityScheme {
    #[prost(string, tag = "1")]
    description: String,
    #[prost(string, tag = "2")]
    scheme: String,
    #[prost(string, tag = "3")]
    bearer_format: String,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OAuth2SecurityScheme {
    #[prost(string, tag = "1")]
    description: String,
    #[prost(message, optional, tag = "2")]
    flows: Option<OAuthFlows>,
    #[prost(string, tag = "3")]
    oauth2_metadata_url: String,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OpenIdConnectSecurityScheme {
    #[prost(string, tag = "1")]
    description: String,
    #[prost(string, tag = "2")]
    open_id_connect_url: String,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct MutualTlsSecurityScheme {
    #[prost(string, tag = "1")]
    description: String,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OAuthFlows {
    #[prost(message, optional, tag = "1")]
    authorization_code: Option<AuthorizationCodeFlow>,
    #[prost(message, optional, tag = "2")]
    client_credentials: Option<TokenFlow>,
    #[prost(message, optional, tag = "3")]
    implicit: Option<ImplicitFlow>,
    #[prost(message, optional, tag = "4")]
    password: Option<TokenFlow>,
    #[prost(message, optional, tag = "5")]
    device_code: Option<DeviceCodeFlow>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AuthorizationCodeFlow {
    #[prost(string, tag = "1")]
    authorization_url: String,
    #[prost(string, tag = "2")]
    token_url: String,
    #[prost(string, tag = "3")]
    refresh_url: String,
    #[prost(btree_map = "string, string", tag = "4")]
    scopes: BTreeMap<String, String>,
    #[prost(bool, tag = "5")]
    pkce_required: bool,
}

/// `ClientCredentialsOAuthFlow` and `PasswordOAuthFlow`.
#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TokenFlow {
    #[prost(string, tag = "1")]
    token_url: String,
    #[prost(string, tag = "2")]
    refresh_url: String,
    #[prost(btree_map = "string, string", tag = "3")]
    scopes: BTreeMap<String, String>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ImplicitFlow {
    #[prost(string, tag = "1")]
    authorization_url: String,
    #[prost(string, tag = "2")]
    refresh_url: String,
    #[prost(btree_map = "string, string", tag = "3")]
    scopes: BTreeMap<String, String>,
}

#[derive(PartialEq, prost::Message, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceCodeFlow {
    #[prost(string, tag = "1")]
    device_authorization_url: String,
    #[prost(string, tag = "2")]
    token_url: String,
    #[prost(string, tag = "3")]
    refresh_url: String,
    #[prost(btree_map = "string, string", tag = "4")]
    scopes: BTreeMap<String, String>,
}
