//! From genai's stream to a completion.

use std::mem;
use std::sync::Arc;

use futures_util::StreamExt;
use genai::chat::{ChatOptions, ChatRequest, ChatStreamEvent, ContentPart, StreamEnd};
use serde_json::{Value, json};
use tokio::time::sleep;
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use super::frames::{Frames, Seen};
use super::{Failure, Native, order};
use crate::llm::endpoint::{Endpoint, MOST_CALLS};
use crate::llm::provider::Api;
use crate::llm::refusal::{Refusal, final_error, retryable};
use crate::llm::{
    Completion, ModelError, ModelErrorKind, Prompt, ProviderData, Tokens, ToolCall, Usage,
};

const CUT: &str = "its reply ended before it was complete";
/// How genai's ids start, for calls that came with none. They repeat in each reply.
const MADE_UP_ID: &str = "call#";

/// Sends one request. It is [refused](Failure::Refused) only if no text has come, so that it can be
/// sent again.
pub(super) async fn get(
    model: &Native,
    request: ChatRequest,
    options: ChatOptions,
    prompt: &Prompt,
    tokens: &mut Tokens<'_>,
) -> Result<Completion, Failure> {
    let frames = Arc::new(Frames::default());
    let options = options.with_raw_frame_sink_arc(frames.clone());
    let target = model.target(prompt);
    let starting = model
        .client
        .exec_chat_stream(target, request, Some(&options));
    let mut events = starting.await.map_err(final_error)?.stream;

    let idle = model.endpoint.idle_timeout;
    let mut has_text = false;
    loop {
        // genai logs a server's errors whole, and servers quote the key that they refuse.
        let next = events.next().with_subscriber(Dispatch::none());
        let event = tokio::select! {
            biased;
            event = next => Some(event),
            () = frames.arrival.notified() => None,
            () = sleep(idle) => return Err(retryable(format!("no data came for {idle:?}")).into()),
        };
        let mut text = match frames.check() {
            Err(Failure::Refused(refusal)) if has_text => {
                return Err(refusal.into_error(prompt).into());
            }
            checked => checked?,
        };
        let mut end = None;
        match event {
            Some(None) => return Err(retryable(CUT).into()),
            Some(Some(Err(error))) if is_about_no_candidates(&error) => {}
            Some(Some(Err(error))) => return Err(failure(error, &model.endpoint).await),
            Some(Some(Ok(ChatStreamEvent::Chunk(chunk)))) => text.push_str(&chunk.content),
            Some(Some(Ok(ChatStreamEvent::End(last)))) => end = Some(last),
            _ => {}
        }
        if !text.is_empty() {
            has_text = true;
            tokens.send(&text).await.map_err(final_error)?;
        }
        if let Some(end) = end {
            return Ok(completion(model, end, frames.finish())?);
        }
    }
}

/// An event of Gemini may have only counts. genai makes this error of it, and can go on.
fn is_about_no_candidates(error: &genai::Error) -> bool {
    matches!(error, genai::Error::ChatResponse { body, .. } if body.get("finishReason").is_some())
}

async fn failure(error: genai::Error, endpoint: &Endpoint) -> Failure {
    let cause = match error {
        genai::Error::WebStream { error, .. } => error,
        other => return retryable(format!("its reply cannot be read: {other}")).into(),
    };
    let cause = match cause.downcast::<reqwest::Error>() {
        // The address may hold a key.
        Ok(error) => return retryable(error.without_url()).into(),
        Err(other) => other,
    };
    match cause.downcast::<genai::Error>().map(|error| *error) {
        Ok(genai::Error::HttpError {
            status,
            body,
            headers,
            ..
        }) => {
            let mut response = hyper::Response::new(body);
            *response.status_mut() = status;
            *response.headers_mut() = *headers;
            Failure::Refused(Refusal::read(response.into(), endpoint).await)
        }
        Ok(other) => retryable(other).into(),
        Err(other) => retryable(other).into(),
    }
}

fn completion(model: &Native, end: StreamEnd, mut seen: Seen) -> Result<Completion, ModelError> {
    let data = |value: Value| ProviderData::new(&model.sender, value);
    let mut reasoning = mem::take(&mut seen.reasoning);
    let mut calls = Vec::new();
    for part in end.captured_content.into_iter().flatten() {
        match part {
            ContentPart::ThoughtSignature(signature) => reasoning.push(signature.into()),
            // Anthropic's thinking follows the signature that it belongs to.
            ContentPart::ReasoningContent(thinking) => {
                let signature = reasoning.pop();
                let block = json!({
                    "type": "thinking",
                    "thinking": thinking,
                    "signature": signature,
                });
                reasoning.push(block);
            }
            ContentPart::Custom(redacted) => reasoning.push(redacted.data),
            ContentPart::ToolCall(given) => {
                if calls.len() == MOST_CALLS {
                    let cause = format!("its reply has over {MOST_CALLS} tool calls");
                    return Err(final_error(cause));
                }
                let mut signature = given.thought_signatures.iter().flatten().next().cloned();
                // For Anthropic, genai copies the reply's signatures to its first call.
                if model.api != Api::Gemini {
                    signature = None;
                }
                reasoning.retain(|piece| signature.as_ref().is_none_or(|own| piece != own));
                let mut call = tool_call(given);
                if call.arguments == "{}"
                    && let Some(input) = seen.first_inputs.remove(&call.id)
                {
                    call.arguments = input;
                }
                call.provider_data = signature.map(|signature| data(signature.into()));
                calls.push(call);
            }
            _ => {}
        }
    }

    // genai ends a stream that was cut as it does a whole one, but with no reason.
    let reason = end.captured_stop_reason.ok_or_else(|| retryable(CUT))?;
    let reason = seen.shortfall.as_deref().unwrap_or(reason.raw());
    check_ending(reason, !calls.is_empty())?;
    let mut completion = Completion::from_calls(calls);
    completion.usage = end.captured_usage.and_then(|counts| usage(counts, &seen));
    let reasoning = order::record(reasoning, seen.blocks);
    completion.provider_data = (!reasoning.is_empty()).then(|| data(reasoning.into()));
    Ok(completion)
}

fn tool_call(mut given: genai::chat::ToolCall) -> ToolCall {
    if given.call_id.starts_with(MADE_UP_ID) {
        given.call_id.clear();
    }
    let arguments = match given.fn_arguments {
        // What is not JSON stays as it came, and the model is told so.
        Value::String(broken) => broken,
        Value::Null => "{}".into(),
        parsed => parsed.to_string(),
    };
    ToolCall::new(given.call_id, given.fn_name, arguments)
}

/// Fails unless the reason is known to be a success.
fn check_ending(reason: &str, has_calls: bool) -> Result<(), ModelError> {
    let kind = match reason {
        "tool_use" if !has_calls => ModelErrorKind::Retryable,
        "end_turn" | "stop_sequence" | "tool_use" | "STOP" | "completed" => return Ok(()),
        "max_tokens" | "MAX_TOKENS" | "max_output_tokens" => {
            return Err(final_error("its reply was cut off at the length limit"));
        }
        "model_context_window_exceeded" => ModelErrorKind::PromptTooLong,
        "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" => ModelErrorKind::Retryable,
        _ => ModelErrorKind::Final,
    };
    let cause = format!("its reply was stopped: {reason}");
    Err(ModelError::new(kind, cause))
}

fn usage(counts: genai::chat::Usage, seen: &Seen) -> Option<Usage> {
    let count = |tokens: Option<i32>| u64::try_from(tokens?).ok();
    let details = counts.completion_tokens_details.unwrap_or_default();
    let reasoning = seen.thinking_tokens.or(count(details.reasoning_tokens));
    // genai gives no output for a reply of Gemini that is all thought.
    let output = count(counts.completion_tokens).or(reasoning);
    let mut usage = Usage::new(count(counts.prompt_tokens)?, output.unwrap_or_default());
    let details = counts.prompt_tokens_details.unwrap_or_default();
    usage.cached_tokens = count(details.cached_tokens).unwrap_or_default();
    usage.reasoning_tokens = reasoning.unwrap_or_default();
    Some(usage)
}
