//! Reading the chunks that bring nothing but text, as nearly all do.
//!
//! Decoding each of them as a `Value` is the largest cost of a model turn in the benchmark.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// A field that `Reply` or `Refusal` would act on. Only `null` reads as this.
type Null = ();

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: [Choice<'a>; 1],
    #[serde(default)]
    object: &'a str,
    #[serde(default, rename = "error")]
    _error: Null,
    #[serde(default, rename = "usage")]
    _usage: Null,
    #[serde(default, rename = "x_groq")]
    _x_groq: Null,
}

#[derive(Deserialize)]
struct Choice<'a> {
    #[serde(borrow)]
    delta: Delta<'a>,
    #[serde(default, rename = "error")]
    _error: Null,
    #[serde(default, rename = "finish_reason")]
    _finish_reason: Null,
    #[serde(default, rename = "object")]
    _object: Null,
    #[serde(default, rename = "usage")]
    _usage: Null,
}

/// Any other field may be state that the provider wants back.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Delta<'a> {
    #[serde(borrow)]
    content: &'a RawValue,
    #[serde(default, rename = "role")]
    _role: IgnoredAny,
}

/// Borrows text that has no escape.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// The slice of a chunk that is its content, or `None` if the chunk may say more than that.
fn content_of(chunk: &str) -> Option<&str> {
    let chunk: Chunk<'_> = serde_json::from_str(chunk).ok()?;
    let [choice] = chunk.choices;
    (chunk.object != "error").then_some(choice.delta.content.get())
}

/// `None` unless the JSON is one string.
fn decode(json: &str) -> Option<Cow<'_, str>> {
    let Text(text) = serde_json::from_str(json).ok()?;
    Some(text)
}

/// Reads the chunks of one reply. Most servers send the same JSON around each text, and a chunk
/// that differs from a known one only in that string need not be parsed again.
#[derive(Default)]
pub(super) struct TextChunks {
    /// What stood around the string of an earlier chunk. Both are empty until there is one.
    before: String,
    after: String,
}

impl TextChunks {
    /// The text of a chunk, or `None` if the chunk may say more than that.
    pub(super) fn read<'a>(&mut self, chunk: &'a str) -> Option<Cow<'a, str>> {
        if let Some(text) = self.read_as_known(chunk) {
            return Some(text);
        }
        let content = content_of(chunk)?;
        let text = decode(content)?;
        let start = content.as_ptr().addr().checked_sub(chunk.as_ptr().addr())?;
        let (before, rest) = chunk.split_at_checked(start)?;
        before.clone_into(&mut self.before);
        rest.get(content.len()..)?.clone_into(&mut self.after);
        Some(text)
    }

    fn read_as_known<'a>(&self, chunk: &'a str) -> Option<Cow<'a, str>> {
        if self.before.is_empty() {
            return None;
        }
        let rest = chunk.strip_prefix(&self.before)?;
        decode(rest.strip_suffix(&self.after)?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn parse(chunk: &str) -> Option<Cow<'_, str>> {
        TextChunks::default().read(chunk)
    }

    fn token() -> Value {
        let choice = json!({ "index": 0, "delta": { "content": "a\n" }, "finish_reason": null });
        json!({ "id": "1", "object": "chat.completion.chunk", "choices": [choice], "usage": null })
    }

    #[test]
    fn a_token_is_read() {
        assert_eq!(parse(&token().to_string()).as_deref(), Some("a\n"));
    }

    #[test]
    fn a_chunk_reads_the_same_whatever_came_before_it() {
        let around = |text| format!(r#"{{"id":"a","choices":[{{"delta":{{"content":{text}}}}}]}}"#);
        let strings = [
            r#""a""#,
            r#""""#,
            r#" "é" "#,
            r#""\n""#,
            r#""\u00e9""#,
            r#""\ud800""#,
            r#""a\""#,
            r#""a","tool_calls":"b""#,
            r#""a"},"finish_reason":"length","b":{"c":"d""#,
            "null",
            "",
        ];
        let mut chunks = Vec::from(strings.map(around));
        chunks.extend([token().to_string(), r#""a""#.into()]);
        for earlier in &chunks {
            for chunk in &chunks {
                let mut reader = TextChunks::default();
                assert_eq!(reader.read(earlier), parse(earlier), "{earlier}");
                assert_eq!(reader.read(chunk), parse(chunk), "{earlier} {chunk}");
            }
        }
    }

    #[test]
    fn a_chunk_that_says_more_is_left_to_the_full_reader() {
        let of_any = ["error", "object", "usage"];
        let places = [
            ("", &of_any[..]),
            ("", &["x_groq"]),
            ("/choices/0", &of_any),
            ("/choices/0", &["finish_reason"]),
            ("/choices/0/delta", &["refusal", "reasoning", "tool_calls"]),
        ];
        for (place, fields) in places {
            for field in fields {
                let mut chunk = token();
                chunk.pointer_mut(place).unwrap()[field] = "error".into();
                assert_eq!(parse(&chunk.to_string()), None, "{chunk}");
            }
        }
    }
}
