//! What genai drops from a stream, read from the raw frames that it shows us.

use std::collections::HashMap;
use std::mem;
use std::sync::Mutex;

use genai::chat::{ChatFrameSink, FrameCtx, RawFrameRef};
use reqwest::StatusCode;
use serde_json::Value;
use tokio::sync::Notify;

use super::Failure;
use super::order::Block;
use crate::llm::endpoint::REPLY_BYTES;
use crate::llm::refusal::{Refusal, final_error, retryable};
use crate::outbound::TooLarge;
use crate::protocol::json;
use crate::sync::lock;

/// Where the frames of the three APIs have a reply's content.
const CONTENT: &[&str] = &[
    "/delta",
    "/content_block",
    "/item",
    "/candidates/0/content/parts",
];

#[derive(Default)]
pub(super) struct Frames {
    seen: Mutex<Seen>,
    /// Rung by each frame. genai makes no event of many, and they too show that the server lives.
    pub(super) arrival: Notify,
}

#[derive(Default)]
pub(super) struct Seen {
    bytes: usize,
    failure: Option<Failure>,
    /// The words in which OpenAI's model declines to answer, or with which a block starts.
    text: String,
    /// The input with which each of Anthropic's calls starts, by its id. A gateway may send all of
    /// it there.
    pub(super) first_inputs: HashMap<String, String>,
    /// Why OpenAI calls a reply incomplete.
    pub(super) shortfall: Option<String>,
    /// OpenAI's encrypted reasoning. genai keeps it only if it may also ask for summaries.
    pub(super) reasoning: Vec<Value>,
    /// Anthropic's blocks.
    pub(super) blocks: Vec<Block>,
    /// Anthropic's count.
    pub(super) thinking_tokens: Option<u64>,
}

impl ChatFrameSink for Frames {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef<'_>) {
        let mut seen = lock(&self.seen);
        if seen.failure.is_none() && !frame.data.is_empty() {
            seen.failure = seen.add(frame.event, frame.data).err();
        }
        self.arrival.notify_one();
    }
}

impl Frames {
    /// The text since the last look that genai makes no event of. Fails if a frame ends the reply.
    pub(super) fn check(&self) -> Result<String, Failure> {
        let mut seen = lock(&self.seen);
        match seen.failure.take() {
            Some(failure) => Err(failure),
            None => Ok(mem::take(&mut seen.text)),
        }
    }

    pub(super) fn finish(&self) -> Seen {
        mem::take(&mut lock(&self.seen))
    }
}

impl Seen {
    fn add(&mut self, name: Option<&str>, data: &str) -> Result<(), Failure> {
        // A stream that is cut can end in half a frame, so another try may help.
        let frame = json::value_in(data)
            .map_err(|error| retryable(format!("its reply is not JSON: {error}")))?;
        for content in CONTENT.iter().filter_map(|place| frame.pointer(place)) {
            // A message of OpenAI repeats the text of its deltas, and is not kept.
            if content["type"] != "message" {
                self.bytes += json::to_vec(content).len();
            }
        }
        if self.bytes.max(data.len()) > REPLY_BYTES {
            return Err(final_error(TooLarge(REPLY_BYTES)).into());
        }
        if let Some(error) = error_in(&frame) {
            return Err(Failure::Refused(Refusal::in_reply(error, status_of(error))));
        }
        if let Some(reason) = frame["promptFeedback"]["blockReason"].as_str() {
            return Err(final_error(format!("its prompt was blocked: {reason}")).into());
        }

        let kind = frame["type"].as_str().unwrap_or_default();
        // genai skips such an event of Anthropic, and goes on. It also loses the name itself, if a
        // read ends between the CR and the LF after it.
        if kind.starts_with("content_block_") && name != Some(kind) {
            return Err(retryable("an event of its reply came without its name").into());
        }
        match kind {
            "content_block_start" => self.start_block(&frame["content_block"]),
            "content_block_delta" => {
                if let Some(Block::Text(text)) = self.blocks.last_mut() {
                    *text += frame["delta"]["text"].as_str().unwrap_or_default();
                }
            }
            "response.refusal.delta" => {
                self.text += frame["delta"].as_str().unwrap_or_default();
            }
            "response.incomplete" => {
                let reason = &frame["response"]["incomplete_details"]["reason"];
                self.shortfall = reason.as_str().map(String::from);
            }
            "response.output_item.done" if frame["item"]["type"] == "reasoning" => {
                let encrypted = frame["item"]["encrypted_content"].as_str();
                self.reasoning.extend(encrypted.map(Value::from));
            }
            "message_delta" => {
                let details = &frame["usage"]["output_tokens_details"];
                self.thinking_tokens = details["thinking_tokens"].as_u64();
            }
            _ => {}
        }
        Ok(())
    }

    fn start_block(&mut self, block: &Value) {
        let text = block["text"].as_str().unwrap_or_default();
        self.text += text;
        match block["type"].as_str().unwrap_or_default() {
            "thinking" | "redacted_thinking" => self.blocks.push(Block::Thinking),
            "text" => self.blocks.push(Block::Text(text.into())),
            "tool_use" => self.blocks.push(Block::Call),
            _ => {}
        }
        if let Some(id) = block["id"].as_str()
            && block["input"].is_object()
        {
            self.first_inputs
                .insert(id.into(), block["input"].to_string());
        }
    }
}

fn error_in(frame: &Value) -> Option<&Value> {
    let places = [&frame["error"], &frame["response"]["error"]];
    let inner = places.into_iter().find(|error| !error.is_null());
    // OpenAI documents an event that is itself the error.
    inner.or((frame["type"] == "error").then_some(frame))
}

/// The status that an error would have had, if the server had not sent its 200 already.
fn status_of(error: &Value) -> StatusCode {
    let code = error["code"].as_str().unwrap_or_default();
    let kind = error["type"].as_str().unwrap_or_default();
    match kind {
        "authentication_error" | "permission_error" | "billing_error" => StatusCode::FORBIDDEN,
        _ if code == "rate_limit_exceeded" => StatusCode::TOO_MANY_REQUESTS,
        "invalid_request_error" => StatusCode::BAD_REQUEST,
        _ if ["invalid", "image", "policy"]
            .iter()
            .any(|it| code.contains(it)) =>
        {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
