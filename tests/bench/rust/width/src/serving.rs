//! Starting servers, and calling them with every reply checked.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Answer, Client, Message, Serve, Server, TaskState};
use axum::serve::ListenerExt;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

const CALLS_AT_ONCE: usize = 64;

pub struct Echo;

#[a2a_agent]
impl Echo {
    async fn run(&self, input: String) -> String {
        input
    }
}

/// Takes the time of a case on a server of its own.
pub async fn on_server(
    serve: Serve,
    measure: impl AsyncFnOnce(&Server, &Client) -> Result<Duration>,
) -> Result<Duration> {
    let server = start(serve).await?;
    let client = Client::connect(server.url()).await?;
    let time = measure(&server, &client).await;
    server.shutdown().await;
    time
}

pub async fn start(serve: Serve) -> Result<Server> {
    Ok(serve.addr("127.0.0.1:0").bind().await?)
}

/// Serves a stand-in for another party, and returns its URL.
pub async fn host(router: axum::Router) -> Result<String> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

pub fn to(skill: &str, input: impl Into<Message>) -> Message {
    input.into().for_skill(skill)
}

pub fn answering(task_id: &str, text: &str) -> Message {
    let mut message = Message::from(text);
    message.task_id = Some(task_id.into());
    message
}

pub fn expect(answer: &Answer, text: &str) -> Result<()> {
    if answer.state() == TaskState::Completed && answer.text() == text {
        return Ok(());
    }
    Err(format!("{:?}: {:.200}", answer.state(), answer.text()).into())
}

/// Makes `count` calls, several at a time.
pub async fn many(count: usize, call: impl AsyncFn(usize) -> Result<()>) -> Result<()> {
    let calls = stream::iter(0..count).map(|index| call(index));
    calls.buffer_unordered(CALLS_AT_ONCE).try_collect().await
}

/// The body of a JSON-RPC send.
pub fn send_body(params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params }).to_string()
}

/// Posts a send that must complete, and returns the length of the reply, which it does not decode.
pub async fn post(request: reqwest::RequestBuilder, body: String) -> Result<usize> {
    post_until(request, body, "TASK_STATE_COMPLETED").await
}

/// As [`post`], for a send that must leave its task in this state.
pub async fn post_until(
    request: reqwest::RequestBuilder,
    body: String,
    state: &str,
) -> Result<usize> {
    let request = request.header("content-type", "application/json");
    let reply = request.body(body).send().await?.bytes().await?;
    let start = String::from_utf8_lossy(&reply[..reply.len().min(400)]);
    if !start.contains(state) {
        return Err(start.into());
    }
    Ok(reply.len())
}
