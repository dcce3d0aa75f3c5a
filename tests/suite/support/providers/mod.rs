//! Stand-ins for providers of models. Each refuses what its provider does, and has its style.

mod rules;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::DefaultBodyLimit;
use serde_json::{Value, json};

use self::rules::signature_of;
pub use self::rules::{Provider, gemini_schema, well_formed};
use super::script::Canned;

/// What every stand-in that reasons thinks. No caller may see it.
pub const THOUGHT: &str = "Let me ponder.";

/// A reply, in no provider's style yet.
#[derive(Clone)]
pub enum Say {
    Text(String),
    /// Each tool with its arguments.
    Calls(Vec<(String, Value)>),
    /// A 503.
    Outage,
}

impl Say {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::Calls(vec![(tool.into(), arguments)])
    }
}

#[derive(Default)]
struct State {
    script: VecDeque<Say>,
    most_bytes: Option<usize>,
    accepted: Vec<Value>,
    refusals: Vec<String>,
}

/// A server on loopback. Once its script has run out, it says "ok".
pub struct StandIn {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl StandIn {
    pub async fn start(provider: Provider, script: impl IntoIterator<Item = Say>) -> Self {
        let state = Arc::new(Mutex::new(State {
            script: script.into_iter().collect(),
            ..State::default()
        }));
        let shared = state.clone();
        let answer = async move |axum::Json(request): axum::Json<Value>| {
            let mut state = shared.lock().unwrap();
            state.answer(provider, request).into_response()
        };
        let router = axum::Router::new()
            .route("/chat/completions", axum::routing::post(answer))
            .layer(DefaultBodyLimit::disable());
        let url = super::host(router).await;
        Self { url, state }
    }

    /// A client of this server that does not retry.
    pub fn llm(&self) -> a2a_runtime::Llm {
        let builder = a2a_runtime::Llm::builder("any").api_base(&self.url);
        builder.retries(0).build().unwrap()
    }

    pub fn add(&self, script: impl IntoIterator<Item = Say>) {
        self.state.lock().unwrap().script.extend(script);
    }

    pub fn replace_script(&self, script: impl IntoIterator<Item = Say>) {
        self.state.lock().unwrap().script = script.into_iter().collect();
    }

    /// From now on, messages that are over this size as JSON are too long.
    pub fn limit_context(&self, bytes: usize) {
        self.state.lock().unwrap().most_bytes = Some(bytes);
    }

    pub fn accepted(&self) -> Vec<Value> {
        self.state.lock().unwrap().accepted.clone()
    }

    /// The message of each 400 so far.
    pub fn refusals(&self) -> Vec<String> {
        self.state.lock().unwrap().refusals.clone()
    }
}

impl State {
    fn answer(&mut self, provider: Provider, request: Value) -> Canned {
        let mut verdict = provider.check(&request);
        let bytes = request["messages"].to_string().len();
        if self.most_bytes.is_some_and(|most| bytes > most) {
            verdict = Err(provider.too_long().into());
        }
        if let Err(message) = verdict {
            let body = provider.error_body(&message);
            self.refusals.push(message);
            return Canned::text(400, body);
        }
        self.accepted.push(request);
        let mut deltas = thinking(provider);
        let mut ending = "stop";
        match self.script.pop_front().unwrap_or(Say::text("ok")) {
            Say::Outage => return Canned::text(503, "down"),
            Say::Text(text) => {
                let words = text.split_inclusive(' ');
                deltas.extend(words.map(|word| json!({ "content": word })));
            }
            Say::Calls(calls) => {
                for (index, (tool, arguments)) in calls.iter().enumerate() {
                    let function = json!({ "name": tool, "arguments": arguments.to_string() });
                    let pieces = call(provider, self.accepted.len(), index, function);
                    deltas.extend(pieces.iter().map(|it| json!({ "tool_calls": [it] })));
                }
                if provider != Provider::Gemini3 {
                    ending = "tool_calls";
                }
            }
        }
        let chunk = |delta| json!({ "choices": [{ "delta": delta }] }).to_string();
        let last = json!({
            "choices": [{ "delta": {}, "finish_reason": ending }],
            "usage": { "prompt_tokens": bytes / 4, "completion_tokens": deltas.len() },
        });
        let chunks = deltas.into_iter().map(chunk);
        Canned::events(chunks.chain([last.to_string(), "[DONE]".into()]))
    }
}

fn thinking(provider: Provider) -> Vec<Value> {
    let words = THOUGHT.split_inclusive(' ');
    let piece =
        |word| json!({ "type": "thinking", "thinking": [{ "type": "text", "text": word }] });
    match provider {
        Provider::DeepSeek => words
            .map(|word| json!({ "content": null, "reasoning_content": word }))
            .collect(),
        Provider::Mistral => words.map(|it| json!({ "content": [piece(it)] })).collect(),
        Provider::Gemma => ["<th", "ink>", THOUGHT, "</think", ">\n\n"]
            .map(|text| json!({ "content": text }))
            .into(),
        _ => Vec::new(),
    }
}

/// The pieces of the call at `index` of reply number `reply`.
fn call(provider: Provider, reply: usize, index: usize, mut function: Value) -> Vec<Value> {
    let id = match provider {
        Provider::Gemini3 => {
            // Gemini sends a call whole, with no index, and signs only the first.
            let signature = signature_of(&function);
            let mut call = json!({ "id": "", "type": "function", "function": function });
            if index == 0 {
                call["extra_content"] = json!({ "google": { "thought_signature": signature } });
            }
            return vec![call];
        }
        Provider::Mistral => format!("m{reply:05}{index:03}"),
        // Local servers count from zero in each reply, and some put the tool's name in the id.
        Provider::Gemma => format!("functions.some_tool_with_quite_a_long_name:{index}"),
        Provider::Claude => format!("toolu_{reply:012}{index:012}"),
        _ => format!("call_{reply:012}{index:012}"),
    };
    let arguments = std::mem::replace(&mut function["arguments"], json!(""));
    vec![
        json!({ "index": index, "id": id, "type": "function", "function": function }),
        json!({ "index": index, "function": { "arguments": arguments } }),
    ]
}
