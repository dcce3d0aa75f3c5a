//! OpenAI's chat completions, as the many servers that offer them really speak them.

use std::fmt;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::Url;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::{Map, Value, json};
use tokio::time::{sleep, timeout};

use super::model::{Completion, Llm, Model, Prompt, PromptMessage, Tokens, ToolCall};
use crate::environment::variable;
use crate::error::{BoxError, Error, FailureKind, Result, describe};
use crate::handler::file::File;
use crate::outbound;
use crate::protocol::error::excerpt_of;
use crate::protocol::json;
use crate::protocol::media;
use crate::protocol::part::to_base64;

const OPENAI: &str = "https://api.openai.com/v1";
const REPLY_BYTES: usize = 16 << 20;

impl Llm {
    /// An OpenAI-compatible model from `AI_API_KEY`, `AI_MODEL` and, if it is set, `AI_API_BASE`.
    pub fn from_env() -> Result<Self, Error> {
        let (key, model) = (variable("AI_API_KEY")?, variable("AI_MODEL")?);
        let missing: Vec<_> = [("AI_API_KEY", &key), ("AI_MODEL", &model)]
            .iter()
            .filter(|(_, value)| value.is_none())
            .map(|(name, _)| *name)
            .collect();
        let (Some(key), Some(model)) = (key, model) else {
            return Err(Error::new(
                FailureKind::Setting,
                format!(
                    "the model needs {} to be set; AI_API_BASE is optional",
                    missing.join(" and ")
                ),
            ));
        };
        Self::builder(model)
            .api_key(key)
            .api_base(variable("AI_API_BASE")?.unwrap_or_else(|| OPENAI.into()))
            .build()
    }

    /// An OpenAI-compatible model with this name.
    pub fn builder(model: impl Into<String>) -> LlmBuilder {
        let options = Map::from_iter([("model".into(), model.into().into())]);
        LlmBuilder {
            api_key: String::new(),
            api_base: OPENAI.into(),
            options,
            idle_timeout: Duration::from_secs(120),
            retries: 4,
        }
    }
}

/// The settings of an OpenAI-compatible model.
#[derive(Clone)]
#[must_use = "nothing happens until `build`"]
pub struct LlmBuilder {
    api_key: String,
    api_base: String,
    options: Map<String, Value>,
    idle_timeout: Duration,
    retries: usize,
}

impl LlmBuilder {
    /// The bearer token. By default none is sent.
    pub fn api_key(self, key: impl AsRef<str>) -> Self {
        Self {
            api_key: key.as_ref().trim().into(),
            ..self
        }
    }

    /// What stands before `/chat/completions`: OpenAI's by default.
    pub fn api_base(self, url: impl Into<String>) -> Self {
        Self {
            api_base: url.into(),
            ..self
        }
    }

    /// Any other field of the request, such as `temperature`. A null removes a field.
    pub fn option(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// How long the server may be silent: 2 minutes.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self {
            idle_timeout,
            ..self
        }
    }

    /// How often a request is tried again, as long as no text has come: 4.
    pub fn retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    /// Checks the settings. It does not call the model.
    pub fn build(self) -> Result<Llm, Error> {
        let mut url =
            outbound::parse_url("the API base (`api_base`, AI_API_BASE)", &self.api_base)?;
        let base = url
            .path()
            .trim_end_matches('/')
            .trim_end_matches("/chat/completions");
        url.set_path(&format!("{base}/chat/completions"));
        if HeaderValue::try_from(&self.api_key).is_err() {
            return Err(Error::new(
                FailureKind::Setting,
                "the API key (`api_key`, AI_API_KEY) has a character that a header cannot hold",
            ));
        }
        Ok(Llm::new(OpenAi {
            http: outbound::client(&url)?,
            url,
            settings: self,
        }))
    }
}

impl fmt::Debug for LlmBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LlmBuilder")
            .field("model", &self.options.get("model"))
            .finish_non_exhaustive()
    }
}

struct OpenAi {
    http: reqwest::Client,
    url: Url,
    settings: LlmBuilder,
}

struct Failure {
    cause: String,
    is_retryable: bool,
    wait: Option<Duration>,
}

fn passing(cause: impl Into<BoxError>) -> Failure {
    Failure {
        cause: describe(&*cause.into()),
        is_retryable: true,
        wait: None,
    }
}

fn lasting(cause: impl Into<BoxError>) -> Failure {
    Failure {
        is_retryable: false,
        ..passing(cause)
    }
}

impl Model for OpenAi {
    async fn complete(&self, prompt: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        let body = bytes::Bytes::from(json::to_vec(&self.request(prompt)));
        let mut pauses = outbound::backoff(self.settings.retries);
        loop {
            let Failure {
                cause,
                is_retryable,
                wait,
            } = match self.attempt(body.clone(), prompt, tokens).await {
                Ok(completion) => return Ok(completion),
                Err(failure) => failure,
            };
            // Servers quote the key that they refuse.
            let key = &self.settings.api_key;
            let cause = excerpt_of(
                &if key.is_empty() {
                    cause
                } else {
                    cause.replace(key, "[key]")
                },
                1000,
            );
            let Some(pause) = pauses
                .next()
                .filter(|_| is_retryable && tokens.text.is_empty())
            else {
                return Err(cause.into());
            };
            tracing::debug!(cause, "the model will be asked again");
            sleep(wait.unwrap_or(pause)).await;
        }
    }
}

impl OpenAi {
    fn request(&self, prompt: &Prompt) -> Map<String, Value> {
        let tools = prompt.tools.iter().map(|tool| {
            json!({ "type": "function", "function": { "name": tool.name, "description": tool.description, "parameters": tool.parameters } })
        });
        let own = [
            ("messages", prompt.messages.iter().map(message).collect()),
            (
                "tools",
                if prompt.tools.is_empty() {
                    Value::Null
                } else {
                    tools.collect()
                },
            ),
            ("stream", true.into()),
            ("stream_options", json!({ "include_usage": true })),
        ];
        let mut request: Map<_, _> = own
            .into_iter()
            .map(|(name, value)| (name.into(), value))
            .chain(self.settings.options.clone())
            .collect();
        request.retain(|_, value| !value.is_null());
        request
    }

    async fn attempt(
        &self,
        body: bytes::Bytes,
        prompt: &Prompt,
        tokens: &mut Tokens<'_>,
    ) -> Result<Completion, Failure> {
        let LlmBuilder {
            api_key,
            idle_timeout: idle,
            ..
        } = &self.settings;
        let mut request = self
            .http
            .post(self.url.clone())
            .header(CONTENT_TYPE, media::JSON)
            .body(body);
        if !api_key.is_empty() {
            request = request.bearer_auth(api_key);
        }
        if let Some(traceparent) = &prompt.traceparent {
            request = request.header("traceparent", traceparent);
        }
        let response = timeout(*idle, request.send())
            .await
            .map_err(|_| passing(format!("no answer came for {idle:?}")))?;
        let response = response.map_err(|error| passing(error.without_url()))?;
        let (status, wait) = (response.status(), outbound::retry_after(&response));
        let mut chunks = if status.is_success() && outbound::is_event_stream(&response) {
            outbound::events(response, REPLY_BYTES, *idle)
        } else {
            let body = outbound::read_body(response, REPLY_BYTES, *idle)
                .await
                .map_err(passing)?;
            let body = String::from_utf8_lossy(&body).into_owned();
            if !status.is_success() {
                let said = json::value_in(&body)
                    .ok()
                    .and_then(|reply| error_in(&reply))
                    .unwrap_or(body);
                let place = if status == 404 {
                    format!(" for {} (see AI_API_BASE)", self.url.path())
                } else {
                    String::new()
                };
                let is_retryable = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
                return Err(Failure {
                    cause: format!("its server answered {status}{place}: {said}"),
                    is_retryable,
                    wait,
                });
            }
            // A server that does not stream.
            stream::iter([Ok(body), Ok("[DONE]".into())]).boxed()
        };

        let mut reply = Reply::default();
        while let Some(chunk) = chunks.next().await {
            let chunk = match chunk {
                Ok(done) if done.trim() == "[DONE]" => {
                    // Read to the end, so that the connection can be used again.
                    tokio::spawn(timeout(Duration::from_secs(1), chunks.take(1).count()));
                    return reply.finish(true);
                }
                Ok(chunk) => json::value_in(&chunk)
                    .map_err(|error| lasting(format!("its reply is not JSON: {error}")))?,
                Err(_) if reply.finished => break,
                Err(error) => return Err(passing(error)),
            };
            tokens.send(reply.add(&chunk)?).await.map_err(lasting)?;
            reply.check_ending(&chunk)?;
        }
        reply.finish(false)
    }
}

fn error_in(reply: &Value) -> Option<String> {
    let error = reply.get("error").filter(|error| !error.is_null())?;
    Some(
        error["message"]
            .as_str()
            .or(error.as_str())
            .map_or_else(|| error.to_string(), Into::into),
    )
}

/// A reply as its chunks come in.
#[derive(Default)]
struct Reply {
    /// Each call with the index that the server gave it.
    calls: Vec<(Option<u64>, ToolCall)>,
    usage: Option<(u64, u64)>,
    started: bool,
    finished: bool,
    bytes: usize,
}

impl Reply {
    /// Returns the chunk's text. Reasoning is not part of the answer, and is passed over.
    fn add<'a>(&mut self, chunk: &'a Value) -> Result<&'a str, Failure> {
        if let Some(error) = error_in(chunk) {
            return Err(passing(format!("its server reported: {error}")));
        }
        let usage = &chunk["usage"];
        self.usage = usage["prompt_tokens"]
            .as_u64()
            .zip(usage["completion_tokens"].as_u64())
            .or(self.usage);
        let choice = &chunk["choices"][0];
        self.started |= choice.is_object();
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        delta["tool_calls"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|piece| self.add_to_call(piece));
        let text = delta["content"]
            .as_str()
            .or(delta["refusal"].as_str())
            .unwrap_or_default();
        self.bytes += text.len();
        if self.bytes > REPLY_BYTES {
            Err(lasting(outbound::TooLarge(REPLY_BYTES)))
        } else {
            Ok(text)
        }
    }

    /// Without an index, a new id or name starts a new call.
    fn add_to_call(&mut self, piece: &Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (index, id, name) = (
            piece["index"].as_u64(),
            text(&piece["id"]),
            text(&piece["function"]["name"]),
        );
        let continues =
            |(own, call): &(Option<u64>, ToolCall)| match id.is_empty() || call.id.is_empty() {
                false => call.id == id && (index.is_none() || *own == index),
                true if index.is_some() => *own == index,
                true => name.is_empty(),
            };
        let place = self.calls.iter().rposition(continues).unwrap_or_else(|| {
            self.calls.push((index, ToolCall::default()));
            self.calls.len() - 1
        });
        let arguments = match &piece["function"]["arguments"] {
            object @ Value::Object(_) => object.to_string(),
            other => text(other),
        };
        self.bytes += 100 + arguments.len();
        let call = &mut self.calls[place].1;
        call.arguments += &arguments;
        for (known, given) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                *known = given;
            }
        }
    }

    fn check_ending(&mut self, chunk: &Value) -> Result<(), Failure> {
        match chunk["choices"][0]["finish_reason"]
            .as_str()
            .unwrap_or_default()
        {
            "length" => return Err(lasting("its reply was cut off at the length limit")),
            reason @ ("content_filter" | "error" | "abort") => {
                return Err(lasting(format!("its reply was stopped: {reason}")));
            }
            reason => self.finished |= !reason.is_empty(),
        }
        Ok(())
    }

    fn finish(self, saw_done: bool) -> Result<Completion, Failure> {
        let is_whole = self.finished || (saw_done && self.started);
        if !is_whole {
            return Err(passing("its reply ended before it was complete"));
        }
        Ok(Completion {
            calls: self.calls.into_iter().map(|(_, call)| call).collect(),
            usage: self.usage,
        })
    }
}

fn message(message: &PromptMessage) -> Value {
    match message {
        PromptMessage::System(text) => json!({ "role": "system", "content": text }),
        PromptMessage::User { text, images } if images.is_empty() => {
            json!({ "role": "user", "content": text })
        }
        PromptMessage::User { text, images } => {
            let text = (!text.is_empty()).then(|| json!({ "type": "text", "text": text }));
            json!({ "role": "user", "content": text.into_iter().chain(images.iter().map(image)).collect::<Value>() })
        }
        PromptMessage::Assistant { text, calls } if calls.is_empty() => {
            json!({ "role": "assistant", "content": text })
        }
        PromptMessage::Assistant { text, calls } => {
            let call = |call: &ToolCall| {
                // Some servers parse these again, and refuse the whole prompt if they cannot.
                let arguments = if json::value_in(&call.arguments).is_ok_and(|it| it.is_object()) {
                    &call.arguments
                } else {
                    "{}"
                };
                json!({ "id": call.id, "type": "function", "function": { "name": call.name, "arguments": arguments } })
            };
            json!({ "role": "assistant", "content": (!text.is_empty()).then_some(text), "tool_calls": calls.iter().map(call).collect::<Value>() })
        }
        PromptMessage::Tool { call_id, output } => {
            json!({ "role": "tool", "tool_call_id": call_id, "content": output })
        }
    }
}

fn image(file: &File) -> Value {
    let inline = file
        .bytes()
        .map(|bytes| format!("data:{};base64,{}", file.media_type(), to_base64(bytes)));
    json!({ "type": "image_url", "image_url": { "url": inline.as_deref().or(file.url()) } })
}
