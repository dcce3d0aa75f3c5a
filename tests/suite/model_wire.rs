//! The OpenAI-compatible client, against raw replies and errors as servers send them.

use std::process::Command;
use std::time::{Duration, Instant};

use a2a_runtime::{
    Completion, File, Llm, LlmBuilder, Model, ModelErrorKind, Prompt, PromptMessage, ProviderData,
    ToolCall,
};

use crate::llm::reply;
use crate::models::{complete, go};
use crate::support::script::{Canned, Script};
use crate::support::*;

fn builder(script: &Script) -> LlmBuilder {
    Llm::builder("tiny").api_base(&script.url).retries(1)
}

async fn scripted(replies: impl IntoIterator<Item = Canned>) -> (Llm, Script) {
    let script = Script::start(replies).await;
    (builder(&script).build().unwrap(), script)
}

fn stream(deltas: impl IntoIterator<Item = Value>, ending: &str) -> Canned {
    let chunks = deltas.into_iter().map(|delta| json!({ "delta": delta }));
    let chunks = chunks.chain([json!({ "delta": {}, "finish_reason": ending })]);
    let chunks = chunks.map(|choice| json!({ "choices": [choice] }).to_string());
    Canned::events(chunks.chain(["[DONE]".into()]))
}

fn error(status: u16, error: Value) -> Canned {
    Canned::text(status, json!({ "error": error }))
}

fn message(status: u16, text: &str) -> Canned {
    error(status, json!({ "message": text }))
}

async fn completion(canned: Canned) -> Completion {
    let (llm, _script) = scripted([canned]).await;
    complete(&llm, &go()).await.unwrap()
}

/// A prompt in which the model has given this reply.
fn after(reply: Completion) -> Prompt {
    let mut prompt = go();
    prompt.messages.push(reply.into());
    prompt.messages.push(PromptMessage::user("more"));
    prompt
}

#[tokio::test]
async fn an_ending_that_is_not_known_to_be_a_success_is_a_failure() {
    let half = || [json!({ "content": "half" })];
    let endings = [
        "model_length",
        "insufficient_system_resource",
        "content_filter: prohibited_content",
        "function_call_filter: malformed_function_call",
        "something_new",
    ];
    for ending in endings {
        let (llm, _script) = scripted(vec![stream(half(), ending); 2]).await;
        assert_has(complete(&llm, &go()).await.unwrap_err(), ending);
    }
    for ending in ["stop", "STOP", "end_turn", "eos_token", ""] {
        assert_eq!(completion(stream(half(), ending)).await.text, "half");
    }
    for (ending, cause) in [("", "before it was complete"), ("tool_calls", "stopped")] {
        let (llm, _script) = scripted(vec![stream([], ending); 2]).await;
        assert_has(complete(&llm, &go()).await.unwrap_err(), cause);
    }
}

#[tokio::test]
async fn content_can_be_a_list_of_pieces() {
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] });
    let deltas = [
        json!({ "content": [thinking, { "type": "text", "text": "3" }] }),
        json!({ "content": "91 rooms" }),
    ];
    assert_eq!(completion(stream(deltas, "stop")).await.text, "391 rooms");
}

#[tokio::test]
async fn the_pieces_of_calls_are_joined_however_a_server_marks_them() {
    let start = |name: &str| json!({ "name": name, "arguments": "{\"n\":" });
    let rest = json!({ "arguments": "1}" });
    let markings = [
        [(0, "a"), (0, ""), (1, "b"), (1, "")],
        [(0, "a"), (0, "a"), (0, "b"), (0, "b")],
        [(0, "a"), (0, "x"), (1, "b"), (1, "y")],
        [(0, "a"), (0, ""), (1, "a"), (1, "")],
    ];
    for marking in markings {
        let functions = [start("one"), rest.clone(), start("two"), rest.clone()];
        let deltas = marking.iter().zip(functions).map(|((index, id), function)| {
            json!({ "tool_calls": [{ "index": index, "id": id, "function": function }] })
        });
        let calls = completion(stream(deltas, "tool_calls")).await.calls;
        let calls: Vec<_> = calls.iter().map(|it| [&it.name, &it.arguments]).collect();
        assert_eq!(calls, [["one", "{\"n\":1}"], ["two", "{\"n\":1}"]]);
    }
}

#[tokio::test]
async fn blocks_of_reasoning_go_back_whole_and_other_fields_do_not() {
    let text = |text: &str| json!({ "type": "reasoning.text", "index": 0, "text": text });
    let signature = json!({ "type": "reasoning.text", "index": 0, "signature": "s" });
    let encrypted = |data: &str| json!({ "type": "reasoning.encrypted", "data": data });
    let deltas = [
        json!({ "reasoning": "a", "reasoning_details": [text("a")], "token_id": 5 }),
        json!({ "reasoning": "b", "reasoning_details": [text("b"), signature] }),
        json!({ "reasoning_details": [text("c"), encrypted("x"), encrypted("y")] }),
        json!({ "content": "Hi.", "reasoning": null, "reasoning_content": null }),
    ];
    let (llm, script) = scripted([stream(deltas, "stop"), reply("ok")]).await;
    let first = complete(&llm, &go()).await.unwrap();
    complete(&llm, &after(first)).await.unwrap();
    let signed = json!({ "type": "reasoning.text", "index": 0, "text": "ab", "signature": "s" });
    let expected = json!({
        "role": "assistant",
        "content": "Hi.",
        "reasoning": "ab",
        "reasoning_details": [signed, text("c"), encrypted("x"), encrypted("y")],
    });
    assert_eq!(script.posts()[1]["messages"][1], expected);
}

#[tokio::test]
async fn provider_data_reaches_a_new_client_of_the_same_model_and_no_other_model() {
    let deltas = [json!({ "reasoning_content": "hm", "content": "Hi." })];
    let (llm, script) = scripted([stream(deltas, "stop"), reply("ok"), reply("ok")]).await;
    let prompt = after(complete(&llm, &go()).await.unwrap());
    let same = builder(&script).build().unwrap();
    let other = builder(&script).option("model", "other").build().unwrap();
    complete(&same, &prompt).await.unwrap();
    complete(&other, &prompt).await.unwrap();
    assert_has(&script.posts()[1], "reasoning_content");
    assert_lacks(&script.posts()[2], "reasoning_content");
}

#[tokio::test]
async fn provider_data_cannot_replace_the_standard_fields() {
    let (llm, script) = scripted([reply("ok")]).await;
    let data = |fields| Some(ProviderData::new(llm.name().unwrap(), fields));
    let mut call = ToolCall::new("c1", "look", "{}");
    let function = json!({ "name": "other", "arguments": "[]", "signature": "f" });
    call.provider_data = data(json!({ "id": "c2", "type": "other", "function": function }));
    let mut earlier = Completion::from_calls([call]);
    earlier.provider_data = data(json!({ "role": "user", "tool_calls": [], "reasoning": "r" }));
    complete(&llm, &after(earlier)).await.unwrap();

    let function = json!({ "name": "look", "arguments": "{}", "signature": "f" });
    let call = json!({ "id": "c1", "type": "function", "function": function });
    let expected = json!({
        "role": "assistant",
        "content": null,
        "tool_calls": [call],
        "reasoning": "r",
    });
    assert_eq!(script.posts()[0]["messages"][1], expected);
}

#[tokio::test]
async fn a_field_that_its_own_sender_refuses_is_left_out_from_then_on() {
    let deltas = [json!({ "reasoning": "hm", "thought_id": "t", "content": "Hi." })];
    let refusal = message(400, "'messages.1' : property 'reasoning' is unsupported");
    let replies = [stream(deltas, "stop"), refusal, reply("ok"), reply("ok")];
    let (llm, script) = scripted(replies).await;
    let prompt = after(complete(&llm, &go()).await.unwrap());
    complete(&llm, &prompt).await.unwrap();
    complete(&llm, &prompt).await.unwrap();
    let expected = json!({ "role": "assistant", "content": "Hi.", "thought_id": "t" });
    assert_eq!(script.posts()[3]["messages"][1], expected);
}

#[tokio::test]
async fn pieces_of_thinking_that_their_sender_refuses_are_left_out() {
    let thinking = json!({ "type": "thinking", "thinking": [] });
    let deltas = [
        json!({ "content": [thinking] }),
        json!({ "content": "Hi." }),
    ];
    let refusal = message(400, "Reasoning input is not enabled for this model");
    let (llm, script) = scripted([stream(deltas, "stop"), refusal, reply("ok")]).await;
    let prompt = after(complete(&llm, &go()).await.unwrap());
    complete(&llm, &prompt).await.unwrap();
    assert_eq!(script.posts()[2]["messages"][1]["content"], "Hi.");
}

#[tokio::test]
async fn a_server_that_takes_no_response_format_still_parses() {
    let refusal = || message(400, "response_format is not supported");
    let (llm, script) = scripted([refusal(), refusal(), reply("{\"value\":7}")]).await;
    assert_eq!(llm.ask("go").parse::<u8>().await.unwrap(), 7);
    assert_eq!(script.posts()[2].get("response_format"), None);
}

#[tokio::test]
async fn a_change_of_form_that_did_not_help_is_forgotten() {
    let refusal = || message(400, "something about stream_options");
    let (llm, script) = scripted([refusal(), refusal(), reply("ok")]).await;
    complete(&llm, &go()).await.unwrap_err();
    complete(&llm, &go()).await.unwrap();
    assert_has(&script.posts()[2], "stream_options");
}

#[tokio::test]
async fn usage_has_cached_and_reasoning_tokens_as_each_provider_counts_them() {
    let counts = [
        json!({
            "prompt_tokens": 10,
            "completion_tokens": 8,
            "total_tokens": 18,
            "prompt_tokens_details": { "cached_tokens": 4 },
            "completion_tokens_details": { "reasoning_tokens": 5 },
        }),
        json!({
            "prompt_tokens": 10,
            "completion_tokens": 3,
            "total_tokens": 18,
            "prompt_cache_hit_tokens": 4,
        }),
    ];
    for usage in counts {
        let choice = json!({ "message": { "content": "ok" }, "finish_reason": "stop" });
        let body = json!({ "choices": [choice], "usage": usage });
        let usage = completion(Canned::json(body)).await.usage.unwrap();
        assert_eq!([usage.input_tokens, usage.cached_tokens], [10, 4]);
        assert_eq!([usage.output_tokens, usage.reasoning_tokens], [8, 5]);
    }
}

#[tokio::test]
async fn the_wait_that_a_rate_limit_names_is_kept() {
    let gemini = json!([{ "error": {
        "message": "You exceeded your current quota, please check your plan and billing details.",
        "details": [{ "quotaId": "RequestsPerMinute" }, { "retryDelay": "0.8s" }],
    }}]);
    let openai = message(429, "slow down").header("retry-after", "0");
    let limits = [
        openai.header("retry-after-ms", "800"),
        Canned::text(429, gemini),
    ];
    for limit in limits {
        let (llm, _script) = scripted([limit, reply("ok")]).await;
        let started = Instant::now();
        complete(&llm, &go()).await.unwrap();
        assert!(started.elapsed() >= Duration::from_millis(800));
    }
}

#[tokio::test]
async fn errors_that_waiting_cannot_mend_are_told_apart_and_not_retried() {
    use ModelErrorKind::{FileRefused, Final, PromptTooLong};
    let quota = json!({ "message": "Pay up.", "code": "insufficient_quota" });
    let raw = json!({ "raw": "{\"message\":\"prompt is too long\"}" });
    let relayed = json!({ "message": "Provider returned error", "metadata": raw });
    let in_stream = json!({ "error": { "code": 400, "message": "Bad tool." } });
    let per_day = json!({ "details": [{ "quotaId": "GenerateRequestsPerDayPerProject" }] });
    let cases = [
        (error(429, per_day), Final, "429"),
        (error(429, quota), Final, "Pay up."),
        (error(400, relayed), PromptTooLong, "prompt is too long"),
        (message(429, "Request too large"), PromptTooLong, "large"),
        (message(500, "over the context size"), PromptTooLong, "size"),
        (Canned::text(413, "<html>"), FileRefused, "413"),
        (message(404, "no image input"), FileRefused, "image"),
        (message(401, "See your profile."), Final, "401"),
        (message(400, "Update your profile."), Final, "400"),
        (Canned::events([&in_stream]), Final, "Bad tool."),
        (Canned::events([json!([in_stream])]), Final, "Bad tool."),
    ];
    let photo = File::new("a.png", "image/png", vec![1]);
    let prompt = Prompt::new([PromptMessage::user("look").with_files([photo])]);
    for (canned, kind, cause) in cases {
        let (llm, script) = scripted([canned, reply("never")]).await;
        let error = complete(&llm, &prompt).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert_has(error, cause);
        assert_eq!(script.posts().len(), 1);
    }
}

#[tokio::test]
async fn a_header_is_sent_and_stays_out_of_errors() {
    let script = Script::start([message(401, "Bad key hunter2-hunter2")]).await;
    let llm = builder(&script).api_key("replaced");
    let llm = llm.header("Authorization", " Token hunter2-hunter2\n");
    assert_lacks(format!("{llm:?}"), "hunter2");
    let error = complete(&llm.build().unwrap(), &go()).await.unwrap_err();
    assert_has(error, "Bad key [key]");
    let headers = &script.requests()[0].headers;
    let sent: Vec<_> = headers.get_all("authorization").iter().collect();
    assert_eq!(sent, ["Token hunter2-hunter2"]);

    for (name, value) in [("api-key: hunter2", ""), ("api-key", "hunter2\r\nx: y")] {
        let error = builder(&script).header(name, value).build().unwrap_err();
        assert_has(&error, "header");
        assert_lacks(format!("{error:#}"), "hunter2");
    }
}

#[cfg(feature = "client")]
#[tokio::test(flavor = "multi_thread")]
async fn options_come_from_the_environment() {
    let script = Script::start([reply("ok")]).await;
    let folder = tempfile::tempdir().unwrap();
    let start = |options: &str| {
        let variables = [
            ("A2A_STORE", "memory"),
            ("AI_API_KEY", "key"),
            ("AI_MODEL", "tiny"),
            ("AI_API_BASE", &script.url),
            ("AI_OPTIONS", options),
        ];
        let mut command = Command::new(example("assistant"));
        Process::start(command.current_dir(folder.path()), &variables)
    };
    let agent = start(" '{\"temperature\": 0.5,\r\n\"stream_options\": null}' ").unwrap();
    assert_eq!(state(&agent.send(says("go")).await), "COMPLETED");
    assert_eq!(script.posts()[0]["temperature"], 0.5);
    assert_eq!(script.posts()[0].get("stream_options"), None);

    for wrong in ["{user: hunter2}", "user=hunter2", "[\"hunter2\"]"] {
        let printed = start(wrong).err().unwrap();
        assert_has(&printed, "AI_OPTIONS must be a JSON object");
        assert_lacks(printed, "hunter2");
    }
}
