//! From an operation's JSON parameters to a typed request, for JSON-RPC and REST alike.

use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Endpoint;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::json::{self, Metadata};
use crate::protocol::legacy;
use crate::protocol::operation::{Operation, Request, Version};
use crate::protocol::request::{PayloadFormat, SendRequest, TenantRequest, WebhookRequest};

/// The parameters of an operation, as far as its binding has read them.
pub(super) enum Params<'a> {
    /// JSON text whose depth has been checked.
    Text(&'a str),
    /// What a REST request says in its body, query and path.
    Fields(Metadata),
    /// A send that was read in the same pass as its JSON-RPC envelope.
    Send(Box<SendRequest>),
}

impl Params<'_> {
    pub(super) fn into_request(
        self,
        operation: Operation,
        version: Version,
        endpoint: &Endpoint,
        parts: &Parts,
    ) -> Result<Request, ProtocolError> {
        Ok(match operation {
            Operation::Send => Request::Send(self.into_send(version)?),
            Operation::Stream => Request::Stream(self.into_send(version)?),
            Operation::Get => Request::GetTask(self.decode()?),
            Operation::List => Request::ListTasks(self.decode()?),
            Operation::Cancel => Request::CancelTask(self.decode()?),
            Operation::Subscribe => Request::Subscribe(self.decode()?),
            Operation::SetPush => {
                let config = match version {
                    Version::Current => self.decode()?,
                    Version::Legacy => self.decode::<legacy::NestedPushConfig>()?.into(),
                };
                Request::SetWebhook(Box::new(config), payload_format(version))
            }
            Operation::GetPush => Request::GetWebhook(self.into_webhook_request(version)?),
            Operation::ListPush => Request::ListWebhooks(self.into_webhook_request(version)?),
            Operation::DeletePush => Request::DeleteWebhook(self.into_webhook_request(version)?),
            Operation::ExtendedCard => Request::GetExtendedCard {
                tenant: self.decode::<TenantRequest>()?.tenant,
                interfaces: endpoint.interfaces(parts)?,
            },
        })
    }

    fn into_send(self, version: Version) -> Result<Box<SendRequest>, ProtocolError> {
        let mut send = match self {
            Self::Send(send) => send,
            other => other.decode()?,
        };
        send.configuration.webhook_format = payload_format(version);
        Ok(send)
    }

    fn into_webhook_request(self, version: Version) -> Result<Box<WebhookRequest>, ProtocolError> {
        let request = match version {
            Version::Current => self.decode()?,
            Version::Legacy => self.decode::<legacy::WebhookParams>()?.try_into()?,
        };
        Ok(Box::new(request))
    }

    fn decode<T: DeserializeOwned>(self) -> Result<T, ProtocolError> {
        let decoded = match self {
            // serde would also read a struct from a list.
            Self::Text(text) if text.trim_start().starts_with('{') => json::parse_naming(text),
            Self::Fields(fields) => json::convert_naming(Value::Object(fields)),
            Self::Text(_) | Self::Send(_) => {
                let fault = "must be a JSON object; over REST it is the body";
                return Err(ProtocolError::field("params", fault));
            }
        };
        decoded.map_err(|(path, error)| invalid_field(&path, &error))
    }
}

/// A webhook is delivered in the form of the generation that set it.
fn payload_format(version: Version) -> PayloadFormat {
    match version {
        Version::Current => PayloadFormat::Events,
        Version::Legacy => legacy::PAYLOAD_FORMAT,
    }
}

pub(super) fn not_json(error: &serde_json::Error) -> ProtocolError {
    ErrorKind::Parse.with_message(format!("the body is not JSON: {error}"))
}

fn invalid_field(path: &str, error: &serde_json::Error) -> ProtocolError {
    // The body of a REST send comes here unparsed, so it may not be JSON at all.
    if !error.is_data() {
        return not_json(error);
    }
    let field = match path {
        "" | "." => "params",
        path => path,
    };
    // serde counts lines within the parameters, not within the body, so its position would mislead.
    let error = error.to_string();
    let reason = error.split(" at line ").next().unwrap_or_default();
    ProtocolError::field(field, format!("is not valid: {reason}"))
}
