//! From a typed result to a framed protobuf message.

use super::{framing, values, wire};
use crate::protocol::card::AgentCard;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::message::{Artifact, Message};
use crate::protocol::operation::OperationResult;
use crate::protocol::part::{Content, Part};
use crate::protocol::request::{PushConfig, PushPage, TaskPage};
use crate::protocol::task::{Event, Task, TaskStatus};
use crate::protocol::timestamp::Timestamp;

/// Appends the result to `out`.
pub(super) fn result(out: &mut Vec<u8>, result: OperationResult) -> Result<(), ProtocolError> {
    match result {
        OperationResult::Event(found) => framing::write(out, &event(found)),
        OperationResult::Task(found) => framing::write(out, &task(found)),
        OperationResult::TaskPage(page) => framing::write(out, &task_page(page)),
        OperationResult::Webhook(config) => framing::write(out, &webhook(config)),
        OperationResult::WebhookPage(page) => framing::write(out, &webhook_page(page)),
        OperationResult::Card(found) => framing::write(out, &card(&found)?),
        OperationResult::Empty {} => framing::write(out, &()),
    }
}

fn event(event: Event) -> wire::StreamResponse {
    let payload = match event {
        Event::Task(whole) => wire::Payload::Task(task(whole)),
        Event::Message(direct) => wire::Payload::Message(message(direct)),
        Event::StatusUpdate(update) => wire::Payload::StatusUpdate(wire::TaskStatusUpdateEvent {
            task_id: update.task_id,
            context_id: update.context_id,
            status: Some(status(update.status)),
            metadata: values::encode_metadata(update.metadata),
        }),
        Event::ArtifactUpdate(update) => {
            wire::Payload::ArtifactUpdate(wire::TaskArtifactUpdateEvent {
                task_id: update.task_id,
                context_id: update.context_id,
                artifact: Some(artifact(update.artifact)),
                append: update.append,
                last_chunk: update.last_chunk,
                metadata: values::encode_metadata(update.metadata),
            })
        }
    };
    wire::StreamResponse {
        payload: Some(payload),
    }
}

fn task(task: Task) -> wire::Task {
    wire::Task {
        id: task.id,
        context_id: task.context_id,
        status: Some(status(task.status)),
        artifacts: task.artifacts.into_iter().map(artifact).collect(),
        history: task.history.into_iter().map(message).collect(),
        metadata: values::encode_metadata(task.metadata),
    }
}

fn status(status: TaskStatus) -> wire::TaskStatus {
    wire::TaskStatus {
        state: status.state as i32,
        message: status.message.map(message),
        timestamp: status.timestamp.map(timestamp),
    }
}

/// In whole milliseconds, so that a task has the same time in every binding.
fn timestamp(Timestamp(micros): Timestamp) -> prost_types::Timestamp {
    let millis = micros.div_euclid(1000);
    prost_types::Timestamp {
        seconds: millis.div_euclid(1000),
        nanos: millis.rem_euclid(1000) as i32 * 1_000_000,
    }
}

fn message(message: Message) -> wire::Message {
    wire::Message {
        message_id: message.message_id,
        context_id: message.context_id.unwrap_or_default(),
        task_id: message.task_id.unwrap_or_default(),
        role: message.role as i32,
        parts: message.parts.into_iter().map(part).collect(),
        metadata: values::encode_metadata(message.metadata),
        extensions: message.extensions,
        reference_task_ids: message.reference_task_ids,
    }
}

fn artifact(artifact: Artifact) -> wire::Artifact {
    wire::Artifact {
        artifact_id: artifact.artifact_id,
        name: artifact.name.unwrap_or_default(),
        description: artifact.description.unwrap_or_default(),
        parts: artifact.parts.into_iter().map(part).collect(),
        metadata: values::encode_metadata(artifact.metadata),
        extensions: artifact.extensions,
    }
}

fn part(part: Part) -> wire::Part {
    let content = match part.content {
        Content::Text(text) => wire::Content::Text(text),
        Content::Raw(bytes) => wire::Content::Raw(bytes),
        Content::Url(url) => wire::Content::Url(url),
        Content::Data(value) => wire::Content::Data(values::encode(value)),
    };
    wire::Part {
        content: Some(content),
        metadata: values::encode_metadata(part.metadata),
        filename: part.filename.unwrap_or_default(),
        media_type: part.media_type.unwrap_or_default(),
    }
}

fn task_page(page: TaskPage) -> wire::ListTasksResponse {
    wire::ListTasksResponse {
        tasks: page.tasks.into_iter().map(task).collect(),
        next_page_token: page.next_page_token,
        page_size: page.page_size.try_into().unwrap_or(i32::MAX),
        total_size: page.total_size.try_into().unwrap_or(i32::MAX),
    }
}

fn webhook(config: PushConfig) -> wire::TaskPushNotificationConfig {
    let authentication = config.authentication.map(|kept| wire::AuthenticationInfo {
        scheme: kept.scheme,
        credentials: kept.credentials.unwrap_or_default(),
    });
    wire::TaskPushNotificationConfig {
        tenant: config.tenant.unwrap_or_default(),
        id: config.id.unwrap_or_default(),
        task_id: config.task_id.unwrap_or_default(),
        url: config.url,
        token: config.token.unwrap_or_default(),
        authentication,
    }
}

fn webhook_page(page: PushPage) -> wire::ListTaskPushNotificationConfigsResponse {
    wire::ListTaskPushNotificationConfigsResponse {
        configs: page.configs.into_iter().map(webhook).collect(),
        next_page_token: page.next_page_token,
    }
}

/// Fails only on a security scheme or requirement that was written by hand, in the wrong shape.
fn card(card: &AgentCard) -> Result<wire::card::AgentCard, ProtocolError> {
    let converted = serde_json::to_value(card).and_then(serde_json::from_value);
    converted.map_err(|error| {
        ErrorKind::Internal.with_message(format!("the card does not fit its protobuf: {error}"))
    })
}
