//! Reading a server's errors. No two providers agree on codes, so their words are read too.

use std::time::Duration;

use reqwest::{Response, StatusCode};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::{ModelError, ModelErrorKind, Prompt};
use crate::error::BoxError;
use crate::outbound;
use crate::protocol::json;

const ERROR_BYTES: usize = 1 << 20;

/// How providers say that a prompt does not fit, in lower case.
const TOO_LONG: &[&str] = &[
    "context_length_exceeded",       // OpenAI, Azure, Groq
    "context length",                // DeepSeek, Mistral, OpenRouter, vLLM, LM Studio, Ollama
    "context window",                // OpenAI, MiniMax
    "context size",                  // llama.cpp
    "prompt is too long",            // Anthropic
    "exceed context limit",          // Anthropic, counting `max_tokens` too
    "input is too long",             // Bedrock
    "input token count",             // Gemini
    "maximum prompt length",         // xAI
    "maximum allowed input length",  // OpenRouter
    "maximum model length",          // vLLM
    "exceeded model token limit",    // Moonshot
    "range of input length",         // Alibaba
    "reduce the length of the mess", // Groq, Cerebras
];

/// How providers say that the money or the day's quota is used up. Their plain rate limits speak of
/// a quota too, so that word alone tells nothing.
const OUT_OF_QUOTA: &[&str] = &[
    "insufficient_quota",           // OpenAI
    "api usage limits",             // Anthropic
    "exceeded_current_quota_error", // Moonshot
    "insufficient balance",         // Z.ai
    "generaterequestsperday",       // Gemini
];

/// What servers mention when they refuse a file, or any content that is not plain text.
const ABOUT_FILES: &[&str] = &[
    "image",
    "file",
    "pdf",
    "mime",
    "media type",
    "media_type",
    "multimodal",
    "multi-modal",
    "content must be a string",
    "invalid content type",
    "invalid part type",
    "unsupported content",
];

/// What servers mention when they cannot hold a model to a schema.
pub(super) const ABOUT_RESPONSE_FORMAT: &[&str] = &[
    "response_format",
    "response format",
    "response_schema",
    "response mime type",
    "json_schema",
    "json mode",
];

pub(super) fn retryable(cause: impl Into<BoxError>) -> ModelError {
    ModelError::new(ModelErrorKind::Retryable, cause)
}

pub(super) fn final_error(cause: impl Into<BoxError>) -> ModelError {
    ModelError::new(ModelErrorKind::Final, cause)
}

/// An error that a server sent in place of a reply, or in the middle of one.
pub(super) struct Refusal {
    status: StatusCode,
    /// For the log.
    cause: String,
    /// All of the error in lower case, with its codes.
    text: String,
    wait: Option<Duration>,
}

impl Refusal {
    pub(super) async fn read(response: Response, endpoint: &Endpoint) -> Self {
        let status = response.status();
        let wait = retry_after_ms(&response).or_else(|| outbound::retry_after(&response));
        let mut place = String::new();
        if status == StatusCode::NOT_FOUND {
            place = format!(" for {} (see AI_API_BASE)", endpoint.url.path());
        }
        // The status says enough if the body cannot be read.
        let body = outbound::read_body(response, ERROR_BYTES, endpoint.idle_timeout).await;
        let body = String::from_utf8_lossy(&body.unwrap_or_default()).into_owned();
        let parsed = json::value_in(&body).unwrap_or_default();
        let error = error_in(&parsed);
        let text = searchable(&body);
        let message = error.map_or(body, message_of);
        Self {
            status,
            cause: format!("its server answered {status}{place}: {message}"),
            text,
            wait: wait.or_else(|| retry_delay(error?)),
        }
    }

    pub(super) fn in_chunk(chunk: &Value) -> Option<Self> {
        let error = error_in(chunk).or_else(|| error_in(&chunk["choices"][0]))?;
        Some(Self::in_reply(error, StatusCode::INTERNAL_SERVER_ERROR))
    }

    /// `assumed` is the status if the error gives none.
    pub(super) fn in_reply(error: &Value, assumed: StatusCode) -> Self {
        // A gateway that has sent its own 200 gives the provider's status as the code.
        let status = serde_json::from_value(error["code"].clone())
            .ok()
            .filter(|code| (400..600).contains(code))
            .and_then(|code| StatusCode::from_u16(code).ok());
        Self {
            status: status.unwrap_or(assumed),
            cause: format!("its server reported: {}", message_of(error)),
            text: searchable(&error.to_string()),
            wait: retry_delay(error),
        }
    }

    /// Whether the form of the request may be at fault. llama.cpp says so with a 500.
    pub(super) fn may_be_about_form(&self) -> bool {
        matches!(self.status.as_u16(), 400 | 404 | 422 | 500) && !self.mentions_any(TOO_LONG)
    }

    /// Whether a word starts with `phrase`, which is in lower case: "profile" mentions no file.
    pub(super) fn mentions(&self, phrase: &str) -> bool {
        let mut places = self.text.match_indices(phrase);
        places.any(|(place, _)| !self.text[..place].ends_with(char::is_alphabetic))
    }

    pub(super) fn mentions_any(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.mentions(phrase))
    }

    /// Whether it has this name as a whole word: `reasoning_effort` does not name `reasoning`.
    pub(super) fn names_field(&self, name: &str) -> bool {
        let mut words = self.text.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.any(|word| word.eq_ignore_ascii_case(name))
    }

    pub(super) fn into_error(self, prompt: &Prompt) -> ModelError {
        let has_files = prompt.messages.iter().any(|it| !it.files().is_empty());
        let error = ModelError::new(self.kind(has_files), self.cause);
        match self.wait {
            Some(wait) => error.with_wait(wait),
            None => error,
        }
    }

    fn kind(&self, has_files: bool) -> ModelErrorKind {
        let blames_file = has_files && self.mentions_any(ABOUT_FILES);
        match self.status.as_u16() {
            401..=403 => ModelErrorKind::Final,
            _ if self.mentions_any(OUT_OF_QUOTA) => ModelErrorKind::Final,
            // The one prompt is over OpenAI's limit of tokens for a minute, so waiting is no use.
            429 if self.mentions("request too large") => ModelErrorKind::PromptTooLong,
            408 | 429 => ModelErrorKind::Retryable,
            _ if self.mentions_any(TOO_LONG) => ModelErrorKind::PromptTooLong,
            413 if has_files => ModelErrorKind::FileRefused,
            413 => ModelErrorKind::PromptTooLong,
            400 | 415 | 422 if blames_file => ModelErrorKind::FileRefused,
            // OpenRouter and llama.cpp, for a model that cannot see.
            404 | 500 if has_files && self.mentions("image input") => ModelErrorKind::FileRefused,
            500.. => ModelErrorKind::Retryable,
            _ => ModelErrorKind::Final,
        }
    }
}

/// An escaped line break would join its `n` to the next word.
fn searchable(json: &str) -> String {
    json.to_lowercase().replace("\\n", " ")
}

fn error_in(body: &Value) -> Option<&Value> {
    // Gemini puts its error in a list.
    let body = body.get(0).unwrap_or(body);
    // Mistral and older vLLM send the error as the body itself.
    if body["object"] == "error" {
        return Some(body);
    }
    body.get("error").filter(|error| !error.is_null())
}

fn message_of(error: &Value) -> String {
    let message = text_of(error.get("message").unwrap_or(error));
    // OpenRouter's own message is only "Provider returned error".
    match error.pointer("/metadata/raw") {
        Some(raw) => format!("{message}: {}", text_of(raw)),
        None => message,
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// OpenAI and Azure send this beside `Retry-After`, or in its place.
fn retry_after_ms(response: &Response) -> Option<Duration> {
    let value = response.headers().get("retry-after-ms")?.to_str().ok()?;
    let millis: f64 = value.trim().parse().ok()?;
    Duration::try_from_secs_f64(millis / 1000.0).ok()
}

/// Gemini gives the pause in the body, as in `"retryDelay": "20s"`.
fn retry_delay(error: &Value) -> Option<Duration> {
    let details = error["details"].as_array()?;
    let delay = details.iter().find_map(|it| it["retryDelay"].as_str())?;
    let seconds = delay.strip_suffix('s')?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}
