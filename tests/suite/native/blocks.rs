//! Replies in the rarer forms that the providers' SDKs take.

use a2a_runtime::{Completion, ModelError};

use super::{assert_answers, events, hotel, saying};
use crate::models::{complete, go};
use crate::support::native::Api;
use crate::support::providers::Say;
use crate::support::script::{Canned, Script};
use crate::support::*;

async fn read(api: Api, reply: Canned) -> Result<Completion, ModelError> {
    let script = Script::start([reply]).await;
    complete(&api.builder(&script.url).build().unwrap(), &go()).await
}

/// A reply of Claude with calls, whose blocks are whole when they start.
fn whole_blocks(blocks: &[Value]) -> Canned {
    let mut events = vec![json!({ "type": "message_start", "message": {} })];
    for (index, block) in blocks.iter().enumerate() {
        let kind = "content_block_start";
        events.push(json!({ "type": kind, "index": index, "content_block": block }));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.push(json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" } }));
    events.push(json!({ "type": "message_stop" }));
    Api::Anthropic.stream(&events)
}

fn text_block(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn call_block(id: &str) -> Value {
    json!({ "type": "tool_use", "id": id, "name": "price", "input": { "nights": 2 } })
}

#[tokio::test]
async fn what_a_block_starts_with_is_kept() {
    let reply = whole_blocks(&[text_block("Let me see."), call_block("a")]);
    let reply = read(Api::Anthropic, reply).await.unwrap();
    assert_eq!(reply.text, "Let me see.");
    assert_eq!(reply.calls[0].arguments, r#"{"nights":2}"#);
}

#[tokio::test]
async fn a_word_whose_event_has_lost_its_name_is_not_skipped() {
    let mut body = String::new();
    for event in events(Api::Anthropic, &Say::text("Do not pay")) {
        if event["delta"]["text"] != "not " {
            body += &format!("event: {}\n", event["type"].as_str().unwrap());
        }
        body += &format!("data: {event}\n\n");
    }
    let reply = read(Api::Anthropic, Canned::sse(body)).await;
    assert_has(reply.unwrap_err(), "without its name");
}

#[tokio::test]
async fn an_event_of_gemini_may_have_only_counts() {
    let mut events = events(Api::Gemini, &Say::text("Two words"));
    events.insert(1, json!({ "usageMetadata": { "promptTokenCount": 100 } }));
    let reply = read(Api::Gemini, Api::Gemini.stream(&events)).await;
    assert_eq!(reply.unwrap().text, "Two words");
}

#[tokio::test]
async fn thinking_between_words_and_calls_goes_back_in_its_place() {
    let thinking = |seal| json!({ "type": "thinking", "thinking": "Hm.", "signature": seal });
    let blocks = [
        thinking("first"),
        text_block("\nOne stay. "),
        call_block("a"),
        json!({ "type": "redacted_thinking", "data": "second" }),
        text_block("And another."),
        thinking("third"),
        call_block("b"),
    ];
    let api = Api::Anthropic;
    let script = Script::start([whole_blocks(&blocks), saying(api, "ok")]).await;
    let mut agent = hotel(api.builder(&script.url).build().unwrap()).await;
    agent.send("go").await.unwrap();
    assert_eq!(script.posts()[1]["messages"][1]["content"], json!(blocks));

    script.add([saying(api, "ok")]);
    assert_answers(&mut agent, "go on", "ok").await;
    assert_eq!(script.posts()[2]["messages"][1]["content"], json!(blocks));
}
