//! From the chunks of a response to a completion.

use serde_json::{Map, Value};

use crate::llm::endpoint::{MOST_CALLS, REPLY_BYTES};
use crate::llm::refusal::{final_error, retryable};
use crate::llm::{Completion, ModelError, ModelErrorKind, ProviderData, ToolCall, Usage};
use crate::outbound::TooLarge;

/// The endings that are known to be a success, in lower case. Beside OpenAI's own, gateways and
/// local servers pass on those of Anthropic, Cohere and Hugging Face.
const SUCCESSES: &[&str] = &[
    "stop",
    "tool_calls",
    "function_call",
    "end_turn",
    "stop_sequence",
    "tool_use",
    "tool_call",
    "complete",
    "eos",
    "eos_token",
];

/// What the names of the fields that providers want back have in them, as in `reasoning_content`
/// (DeepSeek), `reasoning_details` (OpenRouter) and `thinking_blocks` (LiteLLM).
const STATE_WORDS: &[&str] = &[
    "reasoning",
    "thinking",
    "thought",
    "signature",
    "encrypted",
    "extra_content",
    "provider_specific",
];

/// The fields of a piece of reasoning that come a few words at a time.
const STREAMED_FIELDS: &[&str] = &["text", "summary", "thinking"];

/// A reply as its chunks come in.
#[derive(Default)]
pub(super) struct Reply {
    calls: Vec<PartialCall>,
    /// What the provider wants back with the message.
    state: Map<String, Value>,
    usage: Option<Usage>,
    has_text: bool,
    has_finished: bool,
    bytes: usize,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    call: ToolCall,
    /// What the provider wants back with the call.
    state: Map<String, Value>,
}

impl Reply {
    /// Returns the chunk's part of the answer, which reasoning is not.
    pub(super) fn add(&mut self, chunk: &Value) -> Result<String, ModelError> {
        let choice = &chunk["choices"][0];
        // Moonshot and Groq have places of their own for the usage.
        let places = [chunk, choice, &chunk["x_groq"]];
        if let Some(usage) = places.iter().find_map(|place| usage(&place["usage"])) {
            self.usage = Some(usage);
        }
        let delta = match &choice["delta"] {
            Value::Null => &choice["message"],
            delta => delta,
        };
        for (name, value) in delta.as_object().into_iter().flatten() {
            if is_state(name, value) {
                self.add_state(name, value);
            }
        }
        for piece in delta["tool_calls"].as_array().into_iter().flatten() {
            self.add_to_call(piece)?;
        }
        let mut text = self.add_content(&delta["content"]);
        text.push_str(string(&delta["refusal"]));
        self.count_text(&text)?;
        Ok(text)
    }

    /// Takes note of a part of the answer.
    pub(super) fn count_text(&mut self, text: &str) -> Result<(), ModelError> {
        self.has_text |= !text.is_empty();
        self.bytes += text.len();
        if self.bytes > REPLY_BYTES {
            return Err(final_error(TooLarge(REPLY_BYTES)));
        }
        Ok(())
    }

    /// Mistral's content is a list of thinking and text pieces in some chunks.
    fn add_content(&mut self, content: &Value) -> String {
        let Value::Array(pieces) = content else {
            return string(content).to_owned();
        };
        let mut text = String::new();
        for piece in pieces {
            match string(&piece["type"]) {
                "text" | "output_text" => text.push_str(string(&piece["text"])),
                "refusal" => text.push_str(string(&piece["refusal"])),
                "thinking" => self.add_state("content", &Value::Array(vec![piece.clone()])),
                _ => text.push_str(string(piece)),
            }
        }
        text
    }

    fn add_state(&mut self, name: &str, more: &Value) {
        self.bytes += name.len() + more.to_string().len();
        append(self.state.entry(name).or_insert(Value::Null), more);
    }

    fn add_to_call(&mut self, piece: &Value) -> Result<(), ModelError> {
        let mut earlier = self.calls.iter();
        let place = earlier.rposition(|call| call.is_continued_by(piece));
        let place = place.unwrap_or(self.calls.len());
        if place == MOST_CALLS {
            let cause = format!("its reply has over {MOST_CALLS} tool calls");
            return Err(final_error(cause));
        }
        if place == self.calls.len() {
            self.calls.push(PartialCall {
                index: piece["index"].as_u64(),
                ..PartialCall::default()
            });
        }
        self.bytes += piece.to_string().len();
        self.calls[place].add(piece);
        Ok(())
    }

    /// Fails if the chunk ends the reply in a way that is not known to be a success.
    pub(super) fn check_ending(&mut self, chunk: &Value) -> Result<(), ModelError> {
        let reason = match &chunk["choices"][0]["finish_reason"] {
            Value::Null => return Ok(()),
            Value::String(reason) => reason.trim().to_lowercase(),
            other => other.to_string(),
        };
        let kind = match reason.as_str() {
            "" | "null" => return Ok(()),
            "tool_calls" | "function_call" if self.is_empty() => ModelErrorKind::Retryable,
            reason if SUCCESSES.contains(&reason) => {
                self.has_finished = true;
                return Ok(());
            }
            "length" | "max_tokens" => {
                return Err(final_error("its reply was cut off at the length limit"));
            }
            "model_length" | "model_context_window_exceeded" => ModelErrorKind::PromptTooLong,
            "insufficient_system_resource" | "network_error" => ModelErrorKind::Retryable,
            reason if reason.contains("malformed_function_call") => ModelErrorKind::Retryable,
            _ => ModelErrorKind::Final,
        };
        let cause = format!("its reply was stopped: {reason}");
        Err(ModelError::new(kind, cause))
    }

    /// Some servers give no reason, and only say that they are done.
    pub(super) fn mark_done(&mut self) {
        self.has_finished |= !self.is_empty();
    }

    fn is_empty(&self) -> bool {
        !self.has_text && self.calls.is_empty()
    }

    pub(super) fn has_finished(&self) -> bool {
        self.has_finished
    }

    /// `model` is the name under which the provider data is kept.
    pub(super) fn into_completion(self, model: &str) -> Result<Completion, ModelError> {
        if !self.has_finished {
            return Err(retryable("its reply ended before it was complete"));
        }
        let provider_data = |state: Map<String, Value>| {
            (!state.is_empty()).then(|| ProviderData::new(model, state.into()))
        };
        let calls = self.calls.into_iter().map(|partial| ToolCall {
            provider_data: provider_data(partial.state),
            ..partial.call
        });
        Ok(Completion {
            text: String::new(),
            calls: calls.collect(),
            usage: self.usage,
            provider_data: provider_data(self.state),
        })
    }
}

impl PartialCall {
    /// Some servers give no index, or the same one to all calls. A new id or name then starts one.
    fn is_continued_by(&self, piece: &Value) -> bool {
        let index = piece["index"].as_u64();
        let id = string(&piece["id"]);
        let has_name = !string(&piece["function"]["name"]).is_empty();
        if index.is_some() && index != self.index {
            return false;
        }
        if !id.is_empty() && !self.call.id.is_empty() {
            // A few servers give each piece of one call an id of its own.
            return id == self.call.id || (index.is_some() && !has_name);
        }
        index.is_some() || !has_name
    }

    fn add(&mut self, piece: &Value) {
        let function = &piece["function"];
        if self.call.id.is_empty() {
            self.call.id = string(&piece["id"]).to_owned();
        }
        if self.call.name.is_empty() {
            self.call.name = string(&function["name"]).to_owned();
        }
        match &function["arguments"] {
            object @ Value::Object(_) => self.call.arguments.push_str(&object.to_string()),
            text => self.call.arguments.push_str(string(text)),
        }
        self.state.extend(state_in(piece));
        let inner = state_in(function);
        if !inner.is_empty() {
            self.state.insert("function".into(), inner.into());
        }
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_state(name: &str, value: &Value) -> bool {
    let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
    !is_empty && STATE_WORDS.iter().any(|word| name.contains(word))
}

fn state_in(object: &Value) -> Map<String, Value> {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(name, value)| is_state(name, value))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Adds what a chunk has of a field to what came before.
fn append(known: &mut Value, more: &Value) {
    match (known, more) {
        (Value::String(known), Value::String(more)) => known.push_str(more),
        (Value::Object(known), Value::Object(more)) => known.extend(more.clone()),
        (Value::Array(known), Value::Array(more)) => {
            for piece in more {
                append_piece(known, piece);
            }
        }
        (known, more) => known.clone_from(more),
    }
}

/// A signature is for a whole block of reasoning, so the pieces of a block are joined again.
fn append_piece(pieces: &mut Vec<Value>, piece: &Value) {
    if let Some(last) = pieces.last_mut()
        && continues_block(last, piece)
        && let Some(block) = last.as_object_mut()
        && let Some(fields) = piece.as_object()
    {
        for (name, value) in fields {
            let known = block.entry(name).or_insert(Value::Null);
            if value.is_null() {
                continue;
            }
            if STREAMED_FIELDS.contains(&name.as_str()) {
                append(known, value);
            } else {
                known.clone_from(value);
            }
        }
    } else {
        pieces.push(piece.clone());
    }
}

/// A block ends with its signature, and an encrypted one, which has `data`, comes whole.
fn continues_block(block: &Value, piece: &Value) -> bool {
    block["type"] == piece["type"]
        && block["index"] == piece["index"]
        && string(&block["signature"]).is_empty()
        && piece["data"].is_null()
}

fn usage(counts: &Value) -> Option<Usage> {
    let input_tokens = counts["prompt_tokens"].as_u64()?;
    let written = counts["completion_tokens"].as_u64()?;
    // Gemini and xAI count reasoning only in the total.
    let total = counts["total_tokens"].as_u64().unwrap_or_default();
    let output_tokens = written.max(total.saturating_sub(input_tokens));
    let places_of_cached = [
        &counts["prompt_tokens_details"]["cached_tokens"],
        &counts["prompt_cache_hit_tokens"],
        &counts["cached_tokens"],
    ];
    let cached_tokens = places_of_cached.into_iter().find_map(Value::as_u64);
    let reasoning_tokens = counts["completion_tokens_details"]["reasoning_tokens"].as_u64();
    Some(Usage {
        input_tokens,
        output_tokens,
        cached_tokens: cached_tokens.unwrap_or_default(),
        reasoning_tokens: reasoning_tokens.unwrap_or(output_tokens - written),
    })
}
