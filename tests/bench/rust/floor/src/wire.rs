//! Just enough of the A2A 1.0 wire format for the benchmark's requests.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Deserialize)]
pub struct Request {
    pub id: u64,
    pub method: Method,
    pub params: Params,
}

#[derive(Deserialize)]
pub enum Method {
    SendMessage,
    SendStreamingMessage,
    GetTask,
}

#[derive(Deserialize)]
pub struct Params {
    pub message: Option<Message>,
    pub id: Option<Uuid>,
}

#[derive(Serialize)]
pub struct Response<T> {
    pub jsonrpc: &'static str,
    pub id: u64,
    pub result: T,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    pub message_id: String,
    pub role: String,
    pub parts: [Part; 1],
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Part {
    pub text: Arc<str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub id: Uuid,
    pub context_id: Uuid,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifacts: Option<[Artifact; 1]>,
    pub history: [Message; 1],
}

#[derive(Serialize)]
pub struct Status {
    pub state: &'static str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub artifact_id: &'static str,
    pub parts: [Part; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event<'a> {
    Task(&'a Task),
    StatusUpdate {
        task_id: Uuid,
        context_id: Uuid,
        status: Status,
    },
    ArtifactUpdate {
        task_id: Uuid,
        context_id: Uuid,
        artifact: Artifact,
        append: bool,
        last_chunk: bool,
    },
}
