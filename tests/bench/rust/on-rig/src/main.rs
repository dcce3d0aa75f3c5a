//! The model turn on rig, behind a bare axum handler. It stores nothing, and speaks no A2A.

use std::error::Error;
use std::future::ready;
use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use axum::routing::post;
use axum::serve::ListenerExt;
use contract::turn;
use futures_util::TryStreamExt;
use rig_agent::prelude::*;
use rig_agent::rig_tool;
use rig_core::providers::openai::OpenAIConfig;
use rig_core::streaming::{Item, StreamEvent};
use rig_core::tool::ToolExecutionError;

/// Lists the rooms that are free on a night.
#[rig_tool]
async fn free_rooms(night: String) -> Result<String, ToolExecutionError> {
    Ok(turn::free_rooms(&night))
}

fn event(item: MultiTurnStreamItem) -> Option<Event> {
    match item {
        MultiTurnStreamItem::StreamAssistantItem(Item::Event(StreamEvent::Text {
            text, ..
        })) => Some(Event::default().data(text)),
        MultiTurnStreamItem::FinalResponse(_) => Some(Event::default().data("[DONE]")),
        _ => None,
    }
}

async fn answer(State(agent): State<Arc<Agent>>, question: String) -> impl IntoResponse {
    let items = agent.prompt(question).stream();
    Sse::new(items.try_filter_map(|item| ready(Ok(event(item)))))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = turn::model_url().ok_or("BENCH_MODEL_URL is not set")?;
    let provider = OpenAIConfig::new("none").with_base_url(url).client();
    let agent = AgentBuilder::new(provider.chat("stand-in"))
        .preamble(turn::SYSTEM)
        .default_max_turns(10)
        .tool(FreeRooms)
        .build();

    let app = axum::Router::new().route("/turn", post(answer));
    let listener = tokio::net::TcpListener::bind(contract::addr()).await?;
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, app.with_state(Arc::new(agent))).await?)
}
