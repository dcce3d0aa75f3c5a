//! The echo agent on `a2a-server-lf`, the official Rust SDK.

use std::future::ready;
use std::sync::Arc;

use a2a::{
    A2AError, AgentCapabilities, AgentCard, AgentInterface, Artifact, Part, StreamResponse, Task,
    TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use a2a_server::agent_card::agent_card_router;
use a2a_server::jsonrpc::jsonrpc_router;
use a2a_server::{
    AgentExecutor, DefaultRequestHandler, ExecutorContext, InMemoryTaskStore, StaticAgentCard,
};
use axum::serve::ListenerExt;
use contract::{Command, token};
use futures_util::stream::{self, BoxStream, StreamExt};

type Events = BoxStream<'static, Result<StreamResponse, A2AError>>;

struct Echo;

impl AgentExecutor for Echo {
    fn execute(&self, ctx: ExecutorContext) -> Events {
        let text = ctx
            .message
            .as_ref()
            .and_then(|message| message.text())
            .unwrap_or_default();
        match Command::parse(text) {
            // One event with the finished task is this SDK's cheapest answer.
            Command::Echo => {
                let artifacts = vec![artifact(text.to_owned())];
                once(task(ctx, TaskState::Completed, Some(artifacts))).boxed()
            }
            Command::Idle => once(task(ctx, TaskState::Working, None))
                .chain(stream::pending())
                .boxed(),
            Command::Stream(count) => streamed(ctx, count, |index| async move {
                tokio::task::yield_now().await;
                contract::chunk(index)
            }),
            Command::Paced(count) => streamed(ctx, count, |index| async move {
                tokio::time::sleep(token::PAUSE).await;
                token::new(index)
            }),
        }
    }

    fn cancel(&self, ctx: ExecutorContext) -> Events {
        once(update(&ctx, TaskState::Canceled)).boxed()
    }
}

fn once(event: StreamResponse) -> impl stream::Stream<Item = Result<StreamResponse, A2AError>> {
    stream::once(ready(Ok(event)))
}

fn streamed<Text>(ctx: ExecutorContext, count: usize, text: fn(usize) -> Text) -> Events
where
    Text: Future<Output = String> + Send + 'static,
{
    let (task_id, context_id) = ctx.task_info();
    let event = move |(index, text)| {
        Ok(StreamResponse::ArtifactUpdate(TaskArtifactUpdateEvent {
            task_id: task_id.clone(),
            context_id: context_id.clone(),
            artifact: artifact(text),
            append: Some(index > 0),
            last_chunk: Some(index + 1 == count),
            metadata: None,
        }))
    };
    let chunks = stream::iter(0..count).then(text).enumerate().map(event);
    let end = update(&ctx, TaskState::Completed);
    once(task(ctx, TaskState::Working, None))
        .chain(chunks)
        .chain(once(end))
        .boxed()
}

fn task(
    ctx: ExecutorContext,
    state: TaskState,
    artifacts: Option<Vec<Artifact>>,
) -> StreamResponse {
    StreamResponse::Task(Task {
        id: ctx.task_id,
        context_id: ctx.context_id,
        status: status(state),
        artifacts,
        history: ctx.message.map(|message| vec![message]),
        metadata: None,
    })
}

fn update(ctx: &ExecutorContext, state: TaskState) -> StreamResponse {
    let (task_id, context_id) = ctx.task_info();
    StreamResponse::StatusUpdate(TaskStatusUpdateEvent {
        task_id,
        context_id,
        status: status(state),
        metadata: None,
    })
}

fn status(state: TaskState) -> TaskStatus {
    TaskStatus {
        state,
        message: None,
        timestamp: None,
    }
}

fn artifact(text: String) -> Artifact {
    Artifact {
        artifact_id: "answer".into(),
        name: None,
        description: None,
        parts: vec![Part::text(text)],
        metadata: None,
        extensions: None,
    }
}

fn card() -> AgentCard {
    AgentCard {
        name: "echo".into(),
        description: "Repeats what it hears".into(),
        version: "1.0.0".into(),
        supported_interfaces: vec![AgentInterface::new(contract::url(), "JSONRPC")],
        capabilities: AgentCapabilities {
            streaming: Some(true),
            ..Default::default()
        },
        default_input_modes: vec!["text/plain".into()],
        default_output_modes: vec!["text/plain".into()],
        skills: Vec::new(),
        provider: None,
        documentation_url: None,
        icon_url: None,
        security_schemes: None,
        security_requirements: None,
        signatures: None,
    }
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let store = match contract::task_capacity() {
        Some(limit) => InMemoryTaskStore::new().with_terminal_task_limit(limit),
        None => InMemoryTaskStore::new(),
    };
    let card = card();
    let handler =
        DefaultRequestHandler::new(Echo, store).with_capabilities(card.capabilities.clone());
    let app = axum::Router::new()
        .nest(contract::PATH, jsonrpc_router(Arc::new(handler)))
        .merge(agent_card_router(Arc::new(StaticAgentCard::new(card))));
    let listener = tokio::net::TcpListener::bind(contract::addr()).await?;
    axum::serve(
        listener.tap_io(|socket| drop(socket.set_nodelay(true))),
        app,
    )
    .await
}
