//! Stand-ins for the providers' own APIs. Each refuses what its provider does, and always reasons.
//!
//! The fields and events come from the types of the providers' Python SDKs, and the refusals from
//! their documentation and from errors that their users have reported.

mod anthropic;
mod gemini;
mod responses;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use a2a_runtime::{Llm, LlmBuilder};
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, Uri};
use serde_json::Value;

use super::providers::Say;
use super::script::Canned;

pub const KEY: &str = "sk-hunter2-of-the-test";
/// How all signatures and encrypted reasoning start. No caller and no other model may see it.
pub const SEAL: &str = "sealed";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Anthropic,
    Gemini,
    Responses,
}

/// The message of a 400, if a rule is broken.
type Verdict = Result<(), String>;

impl Api {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::Gemini, Self::Responses];

    pub fn name(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Gemini => "gemini",
            Self::Responses => "openai-responses",
        }
    }

    /// A client of the model `any` that does not retry.
    pub fn builder(self, url: &str) -> LlmBuilder {
        let builder = Llm::builder("any").provider(self.name());
        builder.api_base(url).api_key(KEY).retries(0)
    }

    /// The field that holds the conversation.
    pub fn conversation(self) -> &'static str {
        match self {
            Self::Anthropic => "messages",
            Self::Gemini => "contents",
            Self::Responses => "input",
        }
    }

    pub fn error(self, status: u16, message: &str) -> Value {
        match self {
            Self::Anthropic => anthropic::error(status, message),
            Self::Gemini => gemini::error(status, message),
            Self::Responses => responses::error(status, message),
        }
    }

    /// The events of a whole reply to this request. `seal` starts each signature.
    pub fn events(self, say: &Say, request: &Value, seal: &str) -> Vec<Value> {
        let (text, calls) = match say {
            Say::Text(text) => (text.as_str(), &[][..]),
            Say::Calls(calls) => ("", &calls[..]),
            Say::Outage => panic!("an outage has no events"),
        };
        let reply = Reply {
            words: text.split_inclusive(' ').collect(),
            calls,
            number: list(&request[self.conversation()]).len(),
            seal,
        };
        match self {
            Self::Anthropic => anthropic::events(&reply, request),
            Self::Gemini => gemini::events(&reply),
            Self::Responses => responses::events(&reply, request),
        }
    }

    pub fn stream(self, events: &[Value]) -> Canned {
        let frame = |event: &Value| match self {
            Self::Gemini => format!("data: {event}\r\n\r\n"),
            _ => format!("event: {}\ndata: {event}\n\n", text(&event["type"])),
        };
        Canned::sse(events.iter().map(frame).collect::<String>())
    }

    fn check(self, request: &Value, seal: &str) -> Verdict {
        match self {
            Self::Anthropic => anthropic::check(request, seal),
            Self::Gemini => gemini::check(request, seal),
            Self::Responses => responses::check(request, seal),
        }
    }

    fn too_long(self) -> &'static str {
        match self {
            Self::Anthropic => "prompt is too long: 9000 tokens > 8192 maximum",
            Self::Gemini => "The input token count (9000) exceeds the maximum number of tokens.",
            Self::Responses => "Your input exceeds the context window of this model.",
        }
    }

    fn admit(self, uri: &Uri, headers: &HeaderMap) -> Result<(), u16> {
        let (path, header, scheme) = match self {
            Self::Anthropic => ("/v1/messages", "x-api-key", ""),
            Self::Gemini => {
                let path = "/v1beta/models/any:streamGenerateContent?alt=sse";
                (path, "x-goog-api-key", "")
            }
            Self::Responses => ("/responses", "authorization", "Bearer "),
        };
        let has = |name: &str, value: &str| headers.get_all(name).iter().eq([value]);
        if uri != path {
            return Err(404);
        }
        if !has(header, &format!("{scheme}{KEY}")) {
            return Err(401);
        }
        let lacks_version = self == Self::Anthropic && !has("anthropic-version", "2023-06-01");
        if lacks_version || !has("content-type", "application/json") {
            return Err(400);
        }
        Ok(())
    }
}

/// What a model is to say.
struct Reply<'a> {
    words: Vec<&'a str>,
    calls: &'a [(String, Value)],
    /// Differs between the replies of one conversation.
    number: usize,
    seal: &'a str,
}

#[derive(Default)]
struct State {
    script: VecDeque<Say>,
    seal: String,
    most_bytes: Option<usize>,
    accepted: Vec<Value>,
    refusals: Vec<String>,
}

/// A server on loopback. Once its script has run out, it says "ok". Each reply costs 100 tokens of
/// input, 60 of them cached, and 30 of output, 20 of them reasoning.
pub struct NativeStandIn {
    pub url: String,
    api: Api,
    state: Arc<Mutex<State>>,
}

impl NativeStandIn {
    pub async fn start(api: Api, script: impl IntoIterator<Item = Say>) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
            let canned = match api.admit(&uri, &headers) {
                Ok(()) => {
                    let request = serde_json::from_str(&body).unwrap();
                    shared.lock().unwrap().answer(api, request)
                }
                Err(status) => Canned::text(status, api.error(status, "not admitted")),
            };
            canned.into_response()
        };
        let router = axum::Router::new().fallback(answer);
        let url = super::host(router.layer(DefaultBodyLimit::disable())).await;
        let server = Self { url, api, state };
        server.change_seal();
        server.add(script);
        server
    }

    pub fn builder(&self) -> LlmBuilder {
        self.api.builder(&self.url)
    }

    pub fn llm(&self) -> Llm {
        self.builder().build().unwrap()
    }

    pub fn add(&self, script: impl IntoIterator<Item = Say>) {
        self.state.lock().unwrap().script.extend(script);
    }

    /// From now on, all that it has signed so far is refused.
    pub fn change_seal(&self) {
        self.state.lock().unwrap().seal = format!("{SEAL}-{}", super::uuid());
    }

    /// From now on, a conversation that is over this size as JSON is too long.
    pub fn limit_context(&self, bytes: usize) {
        self.state.lock().unwrap().most_bytes = Some(bytes);
    }

    /// Whether it would take this request.
    pub fn check(&self, request: &Value) -> Verdict {
        self.api.check(request, &self.state.lock().unwrap().seal)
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
    fn answer(&mut self, api: Api, request: Value) -> Canned {
        let bytes = request[api.conversation()].to_string().len();
        let mut verdict = api.check(&request, &self.seal);
        if self.most_bytes.is_some_and(|most| bytes > most) {
            verdict = Err(api.too_long().into());
        }
        if let Err(message) = verdict {
            self.refusals.push(message.clone());
            // OpenAI finds this out only after it has begun its stream.
            if api == Api::Responses && message == api.too_long() {
                return api.stream(&[responses::failed("context_length_exceeded", &message)]);
            }
            return Canned::text(400, api.error(400, &message));
        }
        let canned = match self.script.pop_front().unwrap_or(Say::text("ok")) {
            Say::Outage => Canned::text(503, api.error(503, "Overloaded")),
            say => api.stream(&api.events(&say, &request, &self.seal)),
        };
        self.accepted.push(request);
        canned
    }
}

fn demand(holds: bool, message: impl Into<String>) -> Verdict {
    if holds { Ok(()) } else { Err(message.into()) }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_identifier(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    (1..=64).contains(&name.len()) && name.chars().all(is_plain)
}

/// Demands an object with all fields of `required` and no others than those of `optional`. Both are
/// lists of names with spaces between them.
fn fields(object: &Value, required: &str, optional: &str) -> Verdict {
    let given = object.as_object().ok_or("Input should be an object")?;
    for name in required.split_whitespace() {
        demand(!object[name].is_null(), format!("{name}: Field required"))?;
    }
    for name in given.keys() {
        let mut known = required.split(' ').chain(optional.split(' '));
        let message = format!("{name}: Extra inputs are not permitted");
        demand(known.any(|known| known == name), message)?;
    }
    Ok(())
}
