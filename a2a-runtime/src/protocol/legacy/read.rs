//! Reading the forms of 0.3.
//!
//! A send is parsed before its method, and so its version, is known. The readers of its pieces
//! therefore take both generations at once.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::protocol::error::ProtocolError;
use crate::protocol::json;
use crate::protocol::part::WirePart;
use crate::protocol::request::{
    PayloadFormat, PushAuthentication, PushConfig, SendOptions, WebhookRequest,
};

/// The receivers of 0.3 expect the whole task in every delivery.
pub(crate) const PAYLOAD_FORMAT: PayloadFormat = PayloadFormat::WholeTask;

/// 0.3 allows only objects as data. As in Python's SDK, any other value is wrapped in one, and
/// the part's metadata has this key.
pub(super) const WRAPPED_DATA: &str = "data_part_compat";

/// The `file` of a part.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct FilePart {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) bytes: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) uri: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    #[serde(alias = "mime_type", skip_serializing_if = "Option::is_none")]
    pub(super) mime_type: Option<String>,
}

/// Moves a `file` to the fields of 1.0, and unwraps wrapped data.
pub(in crate::protocol) fn upgrade_part(part: &mut WirePart) {
    if let Some(file) = part.file.take() {
        part.raw = file.bytes;
        part.url = file.uri;
        part.filename = file.name;
        part.media_type = file.mime_type;
    }
    if part.metadata.get(WRAPPED_DATA) == Some(&Value::Bool(true))
        && let Some(value) = part.data.as_mut().and_then(|data| data.get_mut("value"))
    {
        part.data = Some(value.take());
        part.metadata.remove(WRAPPED_DATA);
    }
}

/// The `configuration` of a send, in either generation.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AnySendOptions {
    #[serde(alias = "history_length", deserialize_with = "json::integer")]
    history_length: Option<i32>,
    #[serde(alias = "return_immediately", deserialize_with = "json::or_default")]
    return_immediately: bool,
    /// The opposite of `return_immediately`.
    blocking: Option<bool>,
    #[serde(alias = "task_push_notification_config")]
    #[serde(alias = "pushNotificationConfig")]
    task_push_notification_config: Option<Box<PushConfig>>,
}

impl From<AnySendOptions> for SendOptions {
    fn from(options: AnySendOptions) -> Self {
        Self {
            history_length: options.history_length,
            return_immediately: options.return_immediately || options.blocking == Some(false),
            webhook: options.task_push_notification_config,
            webhook_format: PayloadFormat::default(),
        }
    }
}

/// A webhook's `authentication`, in either generation. 0.3 has a list of schemes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AnyAuthentication {
    scheme: Option<String>,
    schemes: Option<Vec<String>>,
    #[serde(deserialize_with = "json::non_empty")]
    credentials: Option<String>,
}

impl From<AnyAuthentication> for PushAuthentication {
    fn from(authentication: AnyAuthentication) -> Self {
        let first_listed = authentication.schemes.into_iter().flatten().next();
        Self {
            scheme: authentication.scheme.or(first_listed).unwrap_or_default(),
            credentials: authentication.credentials,
        }
    }
}

/// A webhook, nested beside the id of its task.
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

/// The parameters that get, list or delete webhooks. Here `id` names the task.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WebhookParams {
    #[serde(deserialize_with = "json::non_empty")]
    id: Option<String>,
    #[serde(deserialize_with = "json::non_empty")]
    push_notification_config_id: Option<String>,
}

impl TryFrom<WebhookParams> for WebhookRequest {
    type Error = ProtocolError;

    fn try_from(params: WebhookParams) -> Result<Self, ProtocolError> {
        // The engine would report this under the name that the field has in 1.0.
        let task_id = params.id.ok_or_else(|| ProtocolError::missing("id"))?;
        Ok(Self {
            task_id: Some(task_id),
            id: params.push_notification_config_id,
            defaults_to_first: true,
            ..Self::default()
        })
    }
}
