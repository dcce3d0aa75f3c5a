//! A model that speaks chat completions and answers at once, with replies made at start-up.
//!
//! It goes on to the next reply of [`contract::turn`] only once the prompt holds the tool's right
//! results, so a finished turn proves that all three calls ran.

use std::error::Error;
use std::sync::LazyLock;

use contract::turn::{self, NIGHTS, TOKENS};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Each tool call, with the result that it must lead to.
static CALLS: LazyLock<[(Bytes, String); 3]> =
    LazyLock::new(|| NIGHTS.map(|night| (tool_call(night), turn::free_rooms(night))));

static ANSWER: LazyLock<Bytes> = LazyLock::new(|| {
    let tokens = (0..TOKENS).map(|index| json!({ "content": contract::chunk(index) }));
    reply(tokens, "stop")
});

fn tool_call(night: &str) -> Bytes {
    let arguments = json!({ "night": night }).to_string();
    let call = json!({
        "index": 0,
        "id": format!("call_{night}"),
        "type": "function",
        "function": { "name": "free_rooms", "arguments": arguments },
    });
    let delta = json!({ "role": "assistant", "tool_calls": [call] });
    reply([delta], "tool_calls")
}

fn reply(deltas: impl IntoIterator<Item = Value>, finish_reason: &str) -> Bytes {
    let mut body = String::new();
    for delta in deltas {
        let choice = json!({ "index": 0, "delta": delta, "finish_reason": null });
        body += &event(json!([choice]), Value::Null);
    }
    let choice = json!({ "index": 0, "delta": {}, "finish_reason": finish_reason });
    body += &event(json!([choice]), Value::Null);
    let usage = json!({ "prompt_tokens": 80, "completion_tokens": 20, "total_tokens": 100 });
    body += &event(json!([]), usage);
    body += "data: [DONE]\n\n";
    body.into()
}

fn event(choices: Value, usage: Value) -> String {
    let chunk = json!({
        "id": "chatcmpl-1",
        "object": "chat.completion.chunk",
        "created": 1_800_000_000,
        "model": "stand-in",
        "choices": choices,
        "usage": usage,
    });
    format!("data: {chunk}\n\n")
}

async fn complete(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let prompt = request.into_body().collect().await?.to_bytes();
    let prompt = str::from_utf8(&prompt)?;
    let open_call = CALLS.iter().find(|(_, result)| !prompt.contains(result));
    let body = open_call.map_or(&*ANSWER, |(call, _)| call);
    let response = Response::builder().header("content-type", "text/event-stream");
    Ok(response.body(Full::new(body.clone()))?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = tokio::net::TcpListener::bind(contract::addr()).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let socket = TokioIo::new(socket);
        tokio::spawn(http1::Builder::new().serve_connection(socket, service_fn(complete)));
    }
}
