//! From a protobuf request to a typed one.

use std::fmt::Display;

use super::{size, values, wire};
use crate::limits::Limits;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt_of};
use crate::protocol::message::{Message, Role};
use crate::protocol::operation::{Operation, Request};
use crate::protocol::part::{Content, Part};
use crate::protocol::request::{
    ListTasks, PayloadFormat, PushAuthentication, PushConfig, SendOptions, SendRequest,
    TaskRequest, WebhookRequest,
};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;

/// A request for the extended card comes back with no interfaces, since those depend on the agent
/// that its tenant picks.
pub(super) fn request(
    operation: Operation,
    bytes: &[u8],
    limits: &Limits,
) -> Result<Request, ProtocolError> {
    Ok(match operation {
        Operation::Send => Request::Send(send(bytes, limits)?),
        Operation::Stream => Request::Stream(send(bytes, limits)?),
        Operation::Get => Request::GetTask(get_task(parse(bytes)?)),
        Operation::List => Request::ListTasks(list_tasks(parse(bytes)?)?),
        Operation::Cancel => Request::CancelTask(task_id(parse(bytes)?)),
        Operation::Subscribe => Request::Subscribe(task_id(parse(bytes)?)),
        Operation::SetPush => Request::SetWebhook(webhook(parse(bytes)?), PayloadFormat::Events),
        Operation::GetPush => Request::GetWebhook(webhook_id(parse(bytes)?)),
        Operation::ListPush => Request::ListWebhooks(list_webhooks(parse(bytes)?)),
        Operation::DeletePush => Request::DeleteWebhook(webhook_id(parse(bytes)?)),
        Operation::ExtendedCard => Request::GetExtendedCard {
            tenant: non_empty(parse::<wire::GetExtendedAgentCardRequest>(bytes)?.tenant),
            interfaces: Vec::new(),
        },
    })
}

fn parse<M: prost::Message + Default>(bytes: &[u8]) -> Result<M, ProtocolError> {
    M::decode(bytes).map_err(not_protobuf)
}

/// The error lists each field on the way to the fault, and ends with the cause.
pub(super) fn not_protobuf(error: prost::DecodeError) -> ProtocolError {
    let error = error.to_string();
    let (path, cause) = error.rsplit_once(": ").unwrap_or(("", &error));
    let path = excerpt_of(path, 300);
    ErrorKind::Parse.with_message(format!("{path}: {cause}"))
}

fn invalid(field: impl Into<String>, fault: impl Display) -> ProtocolError {
    ProtocolError::field(field, format_args!("is not valid: {fault}"))
}

/// Protobuf cannot tell an empty string from a missing one.
fn non_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

/// The variant of an enum that has this number.
fn variant<T: Copy>(names: &[(T, &str)], number: i32, field: &str) -> Result<T, ProtocolError> {
    let index = usize::try_from(number).unwrap_or(usize::MAX);
    match names.get(index) {
        Some((variant, _)) => Ok(*variant),
        None => Err(invalid(field, format_args!("it has no value {number}"))),
    }
}

fn send(bytes: &[u8], limits: &Limits) -> Result<Box<SendRequest>, ProtocolError> {
    size::check_send(bytes, limits)?;
    let send: wire::SendMessageRequest = parse(bytes)?;
    let options = send.configuration.unwrap_or_default();
    Ok(Box::new(SendRequest {
        tenant: non_empty(send.tenant),
        message: send.message.map(message).transpose()?,
        configuration: SendOptions {
            history_length: options.history_length,
            return_immediately: options.return_immediately,
            webhook: options.task_push_notification_config.map(webhook),
            webhook_format: PayloadFormat::Events,
        },
        metadata: values::decode_metadata(send.metadata)
            .map_err(|fault| invalid("metadata", fault))?,
    }))
}

fn message(message: wire::Message) -> Result<Message, ProtocolError> {
    let mut parts = Vec::with_capacity(message.parts.len());
    for (index, given) in message.parts.into_iter().enumerate() {
        parts.push(part(given).map_err(|fault| invalid(format!("message.parts[{index}]"), fault))?);
    }
    Ok(Message {
        message_id: message.message_id,
        context_id: non_empty(message.context_id),
        task_id: non_empty(message.task_id),
        role: variant(&Role::NAMES, message.role, "message.role")?,
        parts,
        metadata: values::decode_metadata(message.metadata)
            .map_err(|fault| invalid("message.metadata", fault))?,
        extensions: message.extensions,
        reference_task_ids: message.reference_task_ids,
    })
}

fn part(part: wire::Part) -> Result<Part, values::Fault> {
    let content = match part.content {
        Some(wire::Content::Text(text)) => Content::Text(text),
        Some(wire::Content::Raw(bytes)) => Content::Raw(bytes),
        Some(wire::Content::Url(url)) => Content::Url(url),
        Some(wire::Content::Data(value)) => Content::Data(values::decode(value)?),
        None => return Err("a part needs one of `text`, `raw`, `url` and `data`".into()),
    };
    Ok(Part {
        content,
        media_type: non_empty(part.media_type),
        filename: non_empty(part.filename),
        metadata: values::decode_metadata(part.metadata)?,
    })
}

fn get_task(request: wire::GetTaskRequest) -> TaskRequest {
    TaskRequest {
        tenant: non_empty(request.tenant),
        id: non_empty(request.id),
        history_length: request.history_length,
    }
}

fn task_id(request: wire::TaskIdRequest) -> TaskRequest {
    TaskRequest {
        tenant: non_empty(request.tenant),
        id: non_empty(request.id),
        history_length: None,
    }
}

fn list_tasks(request: wire::ListTasksRequest) -> Result<Box<ListTasks>, ProtocolError> {
    let status = variant(&TaskState::NAMES, request.status, "status")?;
    let after = request.status_timestamp_after.map(timestamp).transpose();
    Ok(Box::new(ListTasks {
        tenant: non_empty(request.tenant),
        context_id: non_empty(request.context_id),
        status: (status != TaskState::Unspecified).then_some(status),
        status_timestamp_after: after.map_err(|error| invalid("statusTimestampAfter", error))?,
        page_size: request.page_size,
        page_token: non_empty(request.page_token),
        history_length: request.history_length,
        include_artifacts: request.include_artifacts,
    }))
}

fn timestamp(given: prost_types::Timestamp) -> Result<Timestamp, jiff::Error> {
    let moment = jiff::Timestamp::new(given.seconds, given.nanos)?;
    Ok(Timestamp(moment.as_microsecond()))
}

fn webhook(config: wire::TaskPushNotificationConfig) -> Box<PushConfig> {
    let authentication = config.authentication.map(|given| PushAuthentication {
        scheme: given.scheme,
        credentials: non_empty(given.credentials),
    });
    Box::new(PushConfig {
        tenant: non_empty(config.tenant),
        id: non_empty(config.id),
        task_id: non_empty(config.task_id),
        url: config.url,
        token: non_empty(config.token),
        authentication,
    })
}

fn webhook_id(request: wire::ConfigIdRequest) -> Box<WebhookRequest> {
    Box::new(WebhookRequest {
        tenant: non_empty(request.tenant),
        task_id: non_empty(request.task_id),
        id: non_empty(request.id),
        ..WebhookRequest::default()
    })
}

fn list_webhooks(request: wire::ListTaskPushNotificationConfigsRequest) -> Box<WebhookRequest> {
    Box::new(WebhookRequest {
        tenant: non_empty(request.tenant),
        task_id: non_empty(request.task_id),
        page_size: (request.page_size != 0).then_some(request.page_size),
        page_token: non_empty(request.page_token),
        ..WebhookRequest::default()
    })
}
