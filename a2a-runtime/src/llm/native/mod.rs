//! The providers' own APIs, through the crate `genai`.
//!
//! genai encodes the messages of Gemini and OpenAI, sends the request and puts the reply together.
//! It is told the whole address and every header, so it looks for no key or endpoint of its own.

mod fields;
mod frames;
mod messages;
mod order;
mod reply;

use std::sync::atomic::{AtomicBool, Ordering};

use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatRequest};
use genai::resolver::{self, AuthData};
use genai::{Headers, ModelIden, ServiceTarget};
use serde_json::Value;

use super::endpoint::Endpoint;
use super::provider::Api;
use super::refusal::{ABOUT_RESPONSE_FORMAT, Refusal};
use super::{Completion, Model, ModelError, Prompt, Tokens};
use crate::error::{Error, FailureKind, Result};

const ANTHROPIC_VERSION: &str = "2023-06-01";
/// genai wants a base, though the address that it is given wins. With OpenAI's here it would turn
/// off the prompt cache of GPT-5.6.
const UNUSED_BASE: &str = "http://unused.invalid/";
const ABOUT_REASONING: &[&str] = &[
    "signature",         // Anthropic, Gemini
    "redacted_thinking", // Anthropic misses a block, or finds one changed.
    "contain `thinking`",
    "encrypted content", // OpenAI
];

pub(super) struct Native {
    api: Api,
    endpoint: Endpoint,
    client: genai::Client,
    /// Marks this model's provider data. One model at one server can have two APIs.
    sender: String,
    /// OpenAI refuses to be asked for the reasoning of a model that has none.
    has_no_reasoning: AtomicBool,
}

/// What a request leaves out, because the server has refused it.
#[derive(Clone, Copy, Debug, Default)]
struct Omissions {
    reasoning: OmittedReasoning,
    schema: bool,
    request_for_reasoning: bool,
}

/// Reasoning is signed for one key, and by Claude for the very prompt that came before it. So a new
/// key, a summary or a deploy can make a server refuse what it sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum OmittedReasoning {
    #[default]
    None,
    OfEarlierTurns,
    All,
}

enum Failure {
    Refused(Refusal),
    Other(ModelError),
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::Other(error)
    }
}

impl Model for Native {
    fn name(&self) -> Option<&str> {
        Some(&self.endpoint.name)
    }

    async fn complete(&self, prompt: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        let outcome = self.negotiate(prompt, tokens).await;
        Ok(outcome.map_err(|error| self.endpoint.without_secrets(&error))?)
    }
}

impl Native {
    /// Fails if an option cannot be honoured.
    pub(super) fn new(api: Api, mut endpoint: Endpoint) -> Result<Self, Error> {
        endpoint.options = fields::checked_options(api, endpoint.options)?;
        let client = genai::Client::builder().with_reqwest(endpoint.http.clone());
        let client = client.build().map_err(|error| {
            Error::caused(FailureKind::Io, "cannot set up the model's client", error)
        })?;
        let label = match api {
            Api::Anthropic => "anthropic",
            Api::Gemini => "gemini",
            Api::Responses => "openai-responses",
        };
        Ok(Self {
            api,
            sender: format!("{label}:{}", endpoint.name),
            endpoint,
            client,
            has_no_reasoning: AtomicBool::new(false),
        })
    }

    /// Sends the prompt, and again with less for as long as a refusal names something to leave out.
    async fn negotiate(
        &self,
        prompt: &Prompt,
        tokens: &mut Tokens<'_>,
    ) -> Result<Completion, ModelError> {
        let mut omissions = Omissions {
            request_for_reasoning: self.has_no_reasoning.load(Ordering::Relaxed),
            ..Omissions::default()
        };
        loop {
            let (request, options) = self.request(prompt, omissions);
            let refusal = match reply::get(self, request, options, prompt, tokens).await {
                Ok(completion) => {
                    if omissions.request_for_reasoning {
                        self.has_no_reasoning.store(true, Ordering::Relaxed);
                    }
                    return Ok(completion);
                }
                Err(Failure::Other(error)) => return Err(error),
                Err(Failure::Refused(refusal)) => refusal,
            };
            match omissions.after(&refusal, prompt) {
                Some(more) => omissions = more,
                None => return Err(refusal.into_error(prompt)),
            }
            tracing::debug!(?omissions, "the model's server wants a request with less");
        }
    }

    fn request(&self, prompt: &Prompt, omissions: Omissions) -> (ChatRequest, ChatOptions) {
        let mut fields = fields::build(self.api, prompt, &self.endpoint.options, omissions);
        let mut request = ChatRequest::default();
        let messages = messages::encode(self.api, prompt, &self.sender, omissions.reasoning);
        if self.api == Api::Anthropic {
            fields.insert("messages".into(), order::write(messages));
        } else {
            request.messages = messages;
        }
        let options = ChatOptions {
            capture_usage: Some(true),
            capture_tool_calls: Some(true),
            // For the other two, this would also ask for summaries, which not all models give.
            capture_reasoning_content: Some(self.api == Api::Anthropic),
            extra_body: Some(fields.into()),
            ..ChatOptions::default()
        };
        (request, options)
    }

    fn target(&self, prompt: &Prompt) -> ServiceTarget {
        let adapter = match self.api {
            Api::Anthropic => AdapterKind::Anthropic,
            Api::Gemini => AdapterKind::Gemini,
            Api::Responses => AdapterKind::OpenAIResp,
        };
        // genai picks Claude's `max_tokens` by this name. The dash keeps it from reading an ending
        // such as `-max` as an effort. The server is sent the name among the fields.
        let model = self.endpoint.options.get("model").and_then(Value::as_str);
        let model = format!("{}-", model.unwrap_or_default());
        ServiceTarget {
            endpoint: resolver::Endpoint::from_static(UNUSED_BASE),
            auth: AuthData::RequestOverride {
                url: self.endpoint.url.to_string(),
                headers: self.headers(prompt),
            },
            model: ModelIden::new(adapter, model),
        }
    }

    fn headers(&self, prompt: &Prompt) -> Headers {
        let mut headers = Headers::default();
        if self.api == Api::Anthropic {
            headers.merge(("anthropic-version", ANTHROPIC_VERSION));
        }
        for (name, value) in &self.endpoint.headers {
            headers.merge((name.as_str(), String::from_utf8_lossy(value.as_bytes())));
        }
        if let Some(traceparent) = &prompt.traceparent {
            headers.merge(("traceparent", traceparent));
        }
        if let Some(tracestate) = &prompt.tracestate {
            headers.merge(("tracestate", tracestate));
        }
        headers
    }
}

impl Omissions {
    /// With one more, if that could help. Each is added once, so the tries come to an end.
    fn after(mut self, refusal: &Refusal, prompt: &Prompt) -> Option<Self> {
        if !refusal.may_be_about_form() {
            return None;
        }
        if refusal.mentions("encrypted content is not supported") && !self.request_for_reasoning {
            self.request_for_reasoning = true;
        } else if refusal.mentions_any(ABOUT_REASONING) {
            self.reasoning = match self.reasoning {
                OmittedReasoning::None => OmittedReasoning::OfEarlierTurns,
                OmittedReasoning::OfEarlierTurns => OmittedReasoning::All,
                OmittedReasoning::All => return None,
            };
        } else if is_about_schema(refusal) && prompt.schema.is_some() && !self.schema {
            self.schema = true;
        } else {
            return None;
        }
        Some(self)
    }
}

fn is_about_schema(refusal: &Refusal) -> bool {
    refusal.mentions_any(ABOUT_RESPONSE_FORMAT)
        || refusal.mentions_any(&["schema", "output_config", "output format", "grammar"])
}
