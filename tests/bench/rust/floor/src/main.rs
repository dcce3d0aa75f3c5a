//! The floor: a bare axum handler that parses a request, keeps its result and answers in A2A's shape.

mod wire;

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use contract::{Command, token};
use futures_util::stream::{self, StreamExt};
use serde::Serialize;
use uuid::Uuid;
use wire::{Artifact, Event, Message, Method, Part, Request, Status, Task};

const WORKING: Status = Status {
    state: "TASK_STATE_WORKING",
};
const COMPLETED: Status = Status {
    state: "TASK_STATE_COMPLETED",
};

#[derive(Default)]
struct Store {
    tasks: HashMap<Uuid, Arc<Task>>,
    oldest_first: VecDeque<Uuid>,
    capacity: Option<usize>,
}

impl Store {
    fn keep(&mut self, task: Arc<Task>) {
        if let Some(capacity) = self.capacity {
            self.oldest_first.push_back(task.id);
            if self.oldest_first.len() > capacity
                && let Some(oldest) = self.oldest_first.pop_front()
            {
                self.tasks.remove(&oldest);
            }
        }
        self.tasks.insert(task.id, task);
    }
}

async fn invoke(
    State(store): State<Arc<Mutex<Store>>>,
    body: Bytes,
) -> Result<Response, StatusCode> {
    let Request { id, method, params } =
        serde_json::from_slice(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    match (method, params.message, params.id) {
        (Method::SendMessage, Some(message), _) => {
            let artifacts = Some([artifact(message.parts[0].text.clone())]);
            let task = Arc::new(Task {
                status: COMPLETED,
                artifacts,
                ..working(message)
            });
            store.lock().unwrap().keep(task.clone());
            Ok(json(id, Event::Task(&task), 2 * body.len()))
        }
        (Method::SendStreamingMessage, Some(message), _) => {
            let task = Arc::new(working(message));
            store.lock().unwrap().keep(task.clone());
            Ok(events(id, &task))
        }
        (Method::GetTask, _, Some(task_id)) => {
            let task = store.lock().unwrap().tasks.get(&task_id).cloned();
            Ok(json(id, task.ok_or(StatusCode::NOT_FOUND)?, 256))
        }
        _ => Err(StatusCode::BAD_REQUEST),
    }
}

fn working(message: Message) -> Task {
    Task {
        id: Uuid::new_v4(),
        context_id: Uuid::new_v4(),
        status: WORKING,
        artifacts: None,
        history: [message],
    }
}

fn artifact(text: Arc<str>) -> Artifact {
    Artifact {
        artifact_id: "answer",
        parts: [Part { text }],
    }
}

fn events(id: u64, task: &Task) -> Response {
    let (task_id, context_id) = (task.id, task.context_id);
    let text = task.history[0].parts[0].text.clone();
    let chunk = move |text, append, last_chunk| {
        sse(
            id,
            Event::ArtifactUpdate {
                task_id,
                context_id,
                artifact: artifact(text),
                append,
                last_chunk,
            },
        )
    };
    let middle = match Command::parse(&text) {
        Command::Echo => stream::iter([chunk(text, false, true)]).boxed(),
        Command::Idle => stream::pending().boxed(),
        Command::Stream(count) => stream::iter(0..count)
            .then(move |index| async move {
                tokio::task::yield_now().await;
                chunk(contract::chunk(index).into(), index > 0, index + 1 == count)
            })
            .boxed(),
        Command::Paced(count) => stream::iter(0..count)
            .then(move |index| async move {
                tokio::time::sleep(token::PAUSE).await;
                chunk(token::new(index).into(), index > 0, index + 1 == count)
            })
            .boxed(),
    };
    let first = stream::iter([sse(id, Event::Task(task))]);
    let last = stream::once(async move {
        sse(
            id,
            Event::StatusUpdate {
                task_id,
                context_id,
                status: COMPLETED,
            },
        )
    });
    let body = Body::from_stream(first.chain(middle).chain(last).map(Ok::<_, Infallible>));
    ([(CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn json(id: u64, result: impl Serialize, size_hint: usize) -> Response {
    let mut body = Vec::with_capacity(size_hint + 512);
    encode(&mut body, id, result);
    ([(CONTENT_TYPE, "application/json")], body).into_response()
}

fn sse(id: u64, event: Event) -> Vec<u8> {
    let mut frame = Vec::with_capacity(320);
    frame.extend_from_slice(b"data: ");
    encode(&mut frame, id, event);
    frame.extend_from_slice(b"\n\n");
    frame
}

fn encode(out: &mut Vec<u8>, id: u64, result: impl Serialize) {
    serde_json::to_writer(
        out,
        &wire::Response {
            jsonrpc: "2.0",
            id,
            result,
        },
    )
    .expect("wire types are plain JSON");
}

async fn card() -> axum::Json<serde_json::Value> {
    axum::Json(serde_json::json!({
        "name": "echo",
        "description": "Repeats what it hears",
        "version": "1.0.0",
        "supportedInterfaces": [{"url": contract::url(), "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": true},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["text/plain"],
        "skills": [],
    }))
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let store = Store {
        capacity: contract::task_capacity(),
        ..Store::default()
    };
    let app = Router::new()
        .route(contract::PATH, post(invoke))
        .route("/.well-known/agent-card.json", get(card))
        .with_state(Arc::new(Mutex::new(store)));
    let listener = tokio::net::TcpListener::bind(contract::addr()).await?;
    axum::serve(
        listener.tap_io(|socket| drop(socket.set_nodelay(true))),
        app,
    )
    .await
}
