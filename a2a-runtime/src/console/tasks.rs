//! [`Admin`] as routes for the page.

use std::collections::HashMap;

use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::admin::{Admin, FindTasks, TaskDetails};
use crate::error::{Error, FailureKind};
use crate::http::json_response;
use crate::log::entry::{TaskInfo, last_status};
use crate::protocol::error::excerpt;
use crate::protocol::json;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::{Timestamp, id_text};
use crate::store::TaskId;

const PAGE_SIZE: usize = 25;

/// The token, an agent's id and a task's.
type TaskPath = Path<(String, String, String)>;

pub(super) fn router(admin: Admin, base: &str) -> Router {
    let at = |path: &str| format!("{base}/agents/{{agent}}/tasks{path}");
    Router::new()
        .route(&at(""), get(list))
        .route(&at("/{task}"), get(show))
        .route(&at("/{task}/opening"), get(opening))
        .route(&at("/{task}/cancel"), post(cancel))
        .route(&at("/{task}/signal"), post(signal))
        .with_state(admin)
}

/// An error as the page gets it.
struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        // A 404 tells the page that its token is of an earlier run.
        let status = match self.0.kind() {
            FailureKind::NoSuchTask => StatusCode::GONE,
            FailureKind::Store => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        (status, format!("{:#}", self.0)).into_response()
    }
}

fn parameters(RawQuery(query): RawQuery) -> HashMap<String, String> {
    let query = query.unwrap_or_default();
    let pairs = form_urlencoded::parse(query.as_bytes());
    pairs.into_owned().collect()
}

async fn list(
    State(admin): State<Admin>,
    Path((_, agent)): Path<(String, String)>,
    query: RawQuery,
) -> Result<Response, Refusal> {
    let mut search = admin.agent(&agent).tasks().page_size(PAGE_SIZE);
    for (name, value) in parameters(query) {
        search = narrow(search, &name, &value)?;
    }
    let page = search.await?;
    let tasks = page.tasks.iter();
    let tasks: Vec<_> = tasks
        .map(|it| summary(&it.info, it.state, it.updated))
        .collect();
    let page = json!({ "tasks": tasks, "next": page.next });
    Ok(json_response(json::to_vec(&page)))
}

fn narrow(search: FindTasks, name: &str, value: &str) -> Result<FindTasks, Error> {
    let invalid = || {
        let message = format!("tasks cannot be found by {name:?} being {value:?}");
        Error::new(FailureKind::Data, message)
    };
    Ok(match name {
        "state" => search.state(serde_json::from_value(value.into()).map_err(|_| invalid())?),
        "skill" => search.skill(value),
        "context" => search.context(value),
        "owner" => search.owner(value),
        "after" => search.after(value),
        // A page that begins with a given task stays as it is while newer tasks come.
        "from" => {
            let first: TaskId = value.parse().map_err(|_| invalid())?;
            let above = TaskId::from_u128(first.as_u128().saturating_add(1));
            search.after(&id_text(above))
        }
        _ => return Err(invalid()),
    })
}

/// Gives no content if the page has this `version` already.
async fn show(
    State(admin): State<Admin>,
    Path((_, agent, id)): TaskPath,
    query: RawQuery,
) -> Result<Response, Refusal> {
    let TaskDetails(log) = admin.agent(&agent).task(&id).await?;
    let last_written = log.entries.last().map_or(0, |entry| entry.at.0);
    let version = format!("{}-{last_written}", log.entries.len());
    if parameters(query).get("version") == Some(&version) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let (state, updated) = last_status(&log.entries).unwrap_or_default();
    let mut task = summary(&log.info, state, updated);
    task["version"] = version.into();
    task["entries"] = log
        .entries
        .iter()
        .map(|entry| json!({ "at": entry.at.0, "path": entry.path, "record": entry.record }))
        .collect();
    Ok(json_response(json::to_vec(&task)))
}

/// The start of a task's first message, which a search does not read.
async fn opening(
    State(admin): State<Admin>,
    Path((_, agent, id)): TaskPath,
) -> Result<Response, Refusal> {
    let task = admin.agent(&agent).task(&id).await?;
    let first = task.log().next().and_then(|entry| entry.record.received());
    let text = first.map(|received| excerpt(&received.message.text()));
    Ok(json_response(json::to_vec(&text)))
}

async fn cancel(
    State(admin): State<Admin>,
    Path((_, agent, id)): TaskPath,
) -> Result<StatusCode, Refusal> {
    admin.agent(&agent).cancel(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The body is the signal's value.
async fn signal(
    State(admin): State<Admin>,
    Path((_, agent, id)): TaskPath,
    query: RawQuery,
    body: String,
) -> Result<StatusCode, Refusal> {
    let name = parameters(query).remove("name").unwrap_or_default();
    let value = RawValue::from_string(body)
        .map_err(|error| Error::caused(FailureKind::Data, "the value is not JSON", error))?;
    admin.agent(&agent).signal(&id, &name, value).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn summary(info: &TaskInfo, state: TaskState, updated: Timestamp) -> Value {
    json!({
        "id": id_text(info.id),
        "owner": info.scope.owner.as_deref(),
        "contextId": &*info.context_id,
        "tape": info.tape,
        "skill": &*info.skill,
        "state": state.word(),
        "created": info.created.0,
        "updated": updated.0,
    })
}
