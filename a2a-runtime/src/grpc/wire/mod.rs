//! The messages of the package `lf.a2a.v1`, written by hand so that users need no protoc.
//!
//! Each has the numbers of the spec's `a2a.proto`. A field that we never read or write is left
//! out, and messages that differ only in such fields are one.

pub(super) mod card;

use bytes::Bytes;
use prost_types::{Struct, Timestamp, Value};

#[derive(prost::Message)]
pub(super) struct SendMessageRequest {
    #[prost(string, tag = "1")]
    pub(super) tenant: String,
    #[prost(message, optional, tag = "2")]
    pub(super) message: Option<Message>,
    #[prost(message, optional, tag = "3")]
    pub(super) configuration: Option<SendMessageConfiguration>,
    #[prost(message, optional, tag = "4")]
    pub(super) metadata: Option<Struct>,
}

#[derive(prost::Message)]
pub(super) struct SendMessageConfiguration {
    #[prost(message, optional, tag = "2")]
    pub(super) task_push_notification_config: Option<TaskPushNotificationConfig>,
    #[prost(int32, optional, tag = "3")]
    pub(super) history_length: Option<i32>,
    #[prost(bool, tag = "4")]
    pub(super) return_immediately: bool,
}

#[derive(prost::Message)]
pub(super) struct GetTaskRequest {
    #[prost(string, tag = "1")]
    pub(super) tenant: String,
    #[prost(string, tag = "2")]
    pub(super) id: String,
    #[prost(int32, optional, tag = "3")]
    pub(super) history_length: Option<i32>,
}

/// `CancelTaskRequest` and `SubscribeToTaskRequest`.
#[derive(prost::Message)]
pub(super) struct TaskIdRequest {
    #[prost(string, tag = "1")]
    pub(super) tenant: String,
    #[prost(string, tag = "2")]
    pub(super) id: String,
}

#[derive(prost::Message)]
pub(super) struct ListTasksRequest {
    #[prost(string, tag = "1")]
    pub(super) tenant: String,
    #[prost(string, tag = "2")]
    pub(super) context_id: String,
    #[prost(int32, tag = "3")]
    pub(super) status: i32,
    #[prost(int32, optional, tag = "4")]
    pub(super) page_size: Option<i32>,
    #[prost(string, tag = "5")]
    pub(super) page_token: String,
    #[prost(int32, optional, tag = "6")]
    pub(super) history_length: Option<i32>,
    #[prost(message, optional, tag = "7")]
    pub(super) status_timestamp_after: Option<Timestamp>,
    #[prost(bool, tag = "8")]
    pub(super) include_artifacts: bool,
}

#[derive(prost::Message)]
pub(super) struct ListTasksResponse {
    #[prost(message, repeated, tag = "1")]
    pub(super) tasks: Vec<Task>,
    #[prost(string, tag = "2")]
    pub(super) next_page_token: String,
    #[prost(int32, tag = "3")]
    pub(super) page_size: i32,
    #[prost(int32, tag = "4")]
    pub(super) total_size: i32,
}

/// `GetTaskPushNotificationConfigRequest` and `DeleteTaskPushNotificationConfigRequest`.
#[derive(prost::Message)]
pub(super) struct ConfigIdRequest {
    #[prost(string, tag = "1")]
    pub(super) tenant: String,
    #[prost(string, tag = "2")]
    pub(super) task_id: String,
    #[prost(string, tag = "3")]
    pub(super) id: String,
}

#[derive(prost::Message)]
pub(super) struct ListTaskPushNotificationConfigsRequest {
    #[prost(string, tag = "1")]
    pub(super) task_id: String,
    #[prost(int32, tag = "2")]
    pub(super) page_size: i32,
    #[prost(string, tag = "3")]
    pub(super) page_token: String,
    #[prost(string, tag = "4")]
    pub(super) tenant: String,
}

#[derive(prost::Message)]
pub(super) struct ListTaskPushNotificationConfigsResponse {
    #[prost(message, repeated, tag = "1")]
    pub(super) configs: Vec<TaskPushNotificationConfig>,
    #[prost(string, tag = "2")]
    pub(super) next_page_token: String,
}

#[derive(prost::Message)]
pub(super) struct GetExtendedAgentCardRequest {
    #[prost(string, tag = "1")]
    pub(super) tenant: String,
}

#[derive(prost::Message)]
pub(super) struct TaskPushNotificationConfig {
    #[prost(string, tag = "1")]
    pub(super) tenant: String,
    #[prost(string, tag = "2")]
    pub(super) id: String,
    #[prost(string, tag = "3")]
    pub(super) task_id: String,
    #[prost(string, tag = "4")]
    pub(super) url: String,
    #[prost(string, tag = "5")]
    pub(super) token: String,
    #[prost(message, optional, tag = "6")]
    pub(super) authentication: Option<AuthenticationInfo>,
}

#[derive(prost::Message)]
pub(super) struct AuthenticationInfo {
    #[prost(string, tag = "1")]
    pub(super) scheme: String,
    #[prost(string, tag = "2")]
    pub(super) credentials: String,
}

#[derive(prost::Message)]
pub(super) struct Task {
    #[prost(string, tag = "1")]
    pub(super) id: String,
    #[prost(string, tag = "2")]
    pub(super) context_id: String,
    #[prost(message, optional, tag = "3")]
    pub(super) status: Option<TaskStatus>,
    #[prost(message, repeated, tag = "4")]
    pub(super) artifacts: Vec<Artifact>,
    #[prost(message, repeated, tag = "5")]
    pub(super) history: Vec<Message>,
    #[prost(message, optional, tag = "6")]
    pub(super) metadata: Option<Struct>,
}

#[derive(prost::Message)]
pub(super) struct TaskStatus {
    #[prost(int32, tag = "1")]
    pub(super) state: i32,
    #[prost(message, optional, tag = "2")]
    pub(super) message: Option<Message>,
    #[prost(message, optional, tag = "3")]
    pub(super) timestamp: Option<Timestamp>,
}

#[derive(prost::Message)]
pub(super) struct Message {
    #[prost(string, tag = "1")]
    pub(super) message_id: String,
    #[prost(string, tag = "2")]
    pub(super) context_id: String,
    #[prost(string, tag = "3")]
    pub(super) task_id: String,
    #[prost(int32, tag = "4")]
    pub(super) role: i32,
    #[prost(message, repeated, tag = "5")]
    pub(super) parts: Vec<Part>,
    #[prost(message, optional, tag = "6")]
    pub(super) metadata: Option<Struct>,
    #[prost(string, repeated, tag = "7")]
    pub(super) extensions: Vec<String>,
    #[prost(string, repeated, tag = "8")]
    pub(super) reference_task_ids: Vec<String>,
}

#[derive(prost::Message)]
pub(super) struct Artifact {
    #[prost(string, tag = "1")]
    pub(super) artifact_id: String,
    #[prost(string, tag = "2")]
    pub(super) name: String,
    #[prost(string, tag = "3")]
    pub(super) description: String,
    #[prost(message, repeated, tag = "4")]
    pub(super) parts: Vec<Part>,
    #[prost(message, optional, tag = "5")]
    pub(super) metadata: Option<Struct>,
    #[prost(string, repeated, tag = "6")]
    pub(super) extensions: Vec<String>,
}

#[derive(prost::Message)]
pub(super) struct TaskStatusUpdateEvent {
    #[prost(string, tag = "1")]
    pub(super) task_id: String,
    #[prost(string, tag = "2")]
    pub(super) context_id: String,
    #[prost(message, optional, tag = "3")]
    pub(super) status: Option<TaskStatus>,
    #[prost(message, optional, tag = "4")]
    pub(super) metadata: Option<Struct>,
}

#[derive(prost::Message)]
pub(super) struct TaskArtifactUpdateEvent {
    #[prost(string, tag = "1")]
    pub(super) task_id: String,
    #[prost(string, tag = "2")]
    pub(super) context_id: String,
    #[prost(message, optional, tag = "3")]
    pub(super) artifact: Option<Artifact>,
    #[prost(bool, tag = "4")]
    pub(super) append: bool,
    #[prost(bool, tag = "5")]
    pub(super) last_chunk: bool,
    #[prost(message, optional, tag = "6")]
    pub(super) metadata: Option<Struct>,
}

#[derive(prost::Message)]
pub(super) struct Part {
    #[prost(oneof = "Content", tags = "1, 2, 3, 4")]
    pub(super) content: Option<Content>,
    #[prost(message, optional, tag = "5")]
    pub(super) metadata: Option<Struct>,
    #[prost(string, tag = "6")]
    pub(super) filename: String,
    #[prost(string, tag = "7")]
    pub(super) media_type: String,
}

#[derive(prost::Oneof)]
pub(super) enum Content {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(bytes, tag = "2")]
    Raw(Bytes),
    #[prost(string, tag = "3")]
    Url(String),
    #[prost(message, tag = "4")]
    Data(Value),
}

/// Also `SendMessageResponse`, which has only the first two payloads.
#[derive(prost::Message)]
pub(super) struct StreamResponse {
    #[prost(oneof = "Payload", tags = "1, 2, 3, 4")]
    pub(super) payload: Option<Payload>,
}

#[derive(prost::Oneof)]
pub(super) enum Payload {
    #[prost(message, tag = "1")]
    Task(Task),
    #[prost(message, tag = "2")]
    Message(Message),
    #[prost(message, tag = "3")]
    StatusUpdate(TaskStatusUpdateEvent),
    #[prost(message, tag = "4")]
    ArtifactUpdate(TaskArtifactUpdateEvent),
}
