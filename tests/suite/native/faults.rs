//! Replies that are cut, stopped, refused or too large.

use std::time::{Duration, Instant};

use a2a_runtime::{Completion, Llm, Model, ModelError, ModelErrorKind, TaskState, Tokens};

use super::{events, hotel, prices, saying};
use crate::models::{complete, go};
use crate::support::native::Api;
use crate::support::providers::Say;
use crate::support::script::{Canned, Ending, Script};
use crate::support::*;

async fn scripted(api: Api, replies: impl IntoIterator<Item = Canned>) -> (Script, Llm) {
    let script = Script::start(replies).await;
    let llm = api.builder(&script.url).retries(1).build().unwrap();
    (script, llm)
}

/// What comes of this reply, if the next one says "again".
async fn outcome(api: Api, reply: Canned) -> Result<Completion, ModelError> {
    let (_script, llm) = scripted(api, [reply, saying(api, "again")]).await;
    complete(&llm, &go()).await
}

/// A reply that ends for this reason.
fn stopped(api: Api, reason: &str) -> Canned {
    let mut events = events(api, &Say::text("Half of"));
    let last = events.len() - 1;
    match api {
        Api::Anthropic => events[last - 1]["delta"]["stop_reason"] = reason.into(),
        Api::Gemini => events[last]["candidates"][0]["finishReason"] = reason.into(),
        Api::Responses => {
            events[last]["type"] = "response.incomplete".into();
            events[last]["response"]["status"] = "incomplete".into();
            events[last]["response"]["incomplete_details"] = json!({ "reason": reason });
        }
    }
    api.stream(&events)
}

#[tokio::test]
async fn a_stream_that_is_cut_after_any_event_is_a_failure() {
    for api in Api::ALL {
        let script = Script::start([]).await;
        let llm = api.builder(&script.url).build().unwrap();
        for say in [Say::text("Two words"), prices(&[1, 2])] {
            let events = events(api, &say);
            for count in 0..events.len() {
                script.add([api.stream(&events[..count])]);
                let error = complete(&llm, &go()).await.unwrap_err();
                assert_has(error, "ended before it was complete");
            }
            script.add([api.stream(&events)]);
            complete(&llm, &go()).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_cut_is_retried_until_text_has_gone_to_the_caller() {
    for api in Api::ALL {
        let events = events(api, &Say::text("Half of"));
        let cuts = [
            api.stream(&events[..1]),
            api.stream(&events[..1]).then(Ending::Broken),
            Canned::sse("data: {\"cand"),
        ];
        for cut in cuts {
            assert_eq!(outcome(api, cut).await.unwrap().text, "again", "{api:?}");
        }

        let late = api.stream(&events[..events.len() - 1]);
        let (script, llm) = scripted(api, [late, saying(api, "again")]).await;
        let answer = hotel(llm).await.send("go").await.unwrap();
        assert_eq!(answer.state(), TaskState::Failed);
        assert_eq!(script.posts().len(), 1);
    }
}

#[tokio::test]
async fn silence_is_a_failure() {
    for api in Api::ALL {
        let begun = api.stream(&events(api, &Say::text("ok"))[..1]);
        let script = Script::start([begun.then(Ending::Silent)]).await;
        let builder = api.builder(&script.url);
        let llm = builder.idle_timeout(Duration::from_millis(100)).build();
        let error = complete(&llm.unwrap(), &go()).await.unwrap_err();
        assert_has(error, "no data came");
    }
}

#[tokio::test]
async fn an_ending_that_is_not_known_to_be_a_success_is_a_failure() {
    let cases = [
        (Api::Anthropic, "max_tokens", "length limit"),
        (Api::Anthropic, "refusal", "refusal"),
        (Api::Anthropic, "pause_turn", "pause_turn"),
        (Api::Gemini, "MAX_TOKENS", "length limit"),
        (Api::Gemini, "SAFETY", "SAFETY"),
        (Api::Gemini, "SOMETHING_NEW", "SOMETHING_NEW"),
        (Api::Responses, "max_output_tokens", "length limit"),
        (Api::Responses, "content_filter", "content_filter"),
    ];
    for (api, reason, cause) in cases {
        assert_has(outcome(api, stopped(api, reason)).await.unwrap_err(), cause);
    }
    let full = stopped(Api::Anthropic, "model_context_window_exceeded");
    let error = outcome(Api::Anthropic, full).await.unwrap_err();
    assert_eq!(error.kind(), ModelErrorKind::PromptTooLong);
    let malformed = stopped(Api::Gemini, "MALFORMED_FUNCTION_CALL");
    assert_eq!(outcome(Api::Gemini, malformed).await.unwrap().text, "again");

    let blocked = json!({ "promptFeedback": { "blockReason": "BLOCKLIST" } });
    let error = outcome(Api::Gemini, Api::Gemini.stream(&[blocked])).await;
    assert_has(error.unwrap_err(), "blocked: BLOCKLIST");
}

#[tokio::test]
async fn the_words_in_which_openai_declines_are_the_answer() {
    let mut events = events(Api::Responses, &Say::text("I cannot."));
    for event in &mut events {
        if event["type"] == "response.output_text.delta" {
            event["type"] = "response.refusal.delta".into();
        }
    }
    let reply = outcome(Api::Responses, Api::Responses.stream(&events)).await;
    assert_eq!(reply.unwrap().text, "I cannot.");
}

#[tokio::test]
async fn an_outage_is_retried_also_in_mid_stream_and_a_used_up_quota_is_not() {
    for api in Api::ALL {
        let mut error = api.error(503, "Overloaded");
        let refused = Canned::text(529, &error);
        assert_eq!(outcome(api, refused).await.unwrap().text, "again");
        if api == Api::Responses {
            error = json!({ "type": "error", "code": "server_error", "message": "Sorry" });
        }
        let begun = events(api, &Say::text("ok")).remove(0);
        let broken = api.stream(&[begun, error]);
        assert_eq!(outcome(api, broken).await.unwrap().text, "again");
    }

    let spent = [
        (Api::Anthropic, 400, "Your credit balance is too low"),
        (
            Api::Anthropic,
            429,
            "You have reached your API usage limits",
        ),
        (Api::Gemini, 429, "GenerateRequestsPerDayPerProjectPerModel"),
        (Api::Responses, 429, "insufficient_quota"),
    ];
    for (api, status, message) in spent {
        let refused = Canned::text(status, api.error(status, message));
        assert_has(outcome(api, refused).await.unwrap_err(), message);
    }
    for code in ["insufficient_quota", "invalid_prompt"] {
        let error = json!({ "type": "error", "code": code, "message": "No." });
        let refused = Api::Responses.stream(&[error]);
        assert_has(outcome(Api::Responses, refused).await.unwrap_err(), "No.");
    }
}

#[tokio::test]
async fn the_pause_that_a_server_names_is_kept() {
    let named = async |api: Api| {
        let mut error = api.error(429, "Slow down");
        let limited = match api {
            Api::Anthropic => Canned::text(429, error).header("retry-after", "1"),
            Api::Responses => Canned::text(429, error).header("retry-after-ms", "1000"),
            Api::Gemini => {
                error["error"]["details"] = json!([{ "retryDelay": "1s" }]);
                Canned::text(429, error)
            }
        };
        let (_script, llm) = scripted(api, [limited, saying(api, "again")]).await;
        let started = Instant::now();
        llm.complete(&go(), &mut Tokens::default()).await.unwrap();
        assert!(started.elapsed() >= Duration::from_secs(1), "{api:?}");
    };
    futures_util::future::join_all(Api::ALL.map(named)).await;
}

#[tokio::test]
async fn a_model_with_no_reasoning_is_asked_for_it_once() {
    let api = Api::Responses;
    let error = api.error(400, "Encrypted content is not supported with this model.");
    let replies = [Canned::text(400, error), saying(api, "a"), saying(api, "b")];
    let (script, llm) = scripted(api, replies).await;
    complete(&llm, &go()).await.unwrap();
    complete(&llm, &go()).await.unwrap();
    let asks = |request: &Value| request.get("include").is_some();
    let asked: Vec<_> = script.posts().iter().map(asks).collect();
    assert_eq!(asked, [true, false, false]);
}

#[tokio::test]
async fn a_reply_that_is_too_large_or_has_too_many_calls_is_a_failure() {
    let many = Api::Gemini.stream(&events(Api::Gemini, &prices(&[1; 1001])));
    let error = outcome(Api::Gemini, many).await.unwrap_err();
    assert_has(error, "over 1000 tool calls");

    let word = format!("{} ", "a".repeat(64 << 10));
    let long = saying(Api::Anthropic, &word.repeat(257));
    let error = outcome(Api::Anthropic, long).await.unwrap_err();
    assert_has(error, "over the limit");
}

#[tokio::test]
async fn a_reply_is_not_asked_for_in_a_form_that_swells() {
    let (script, llm) = scripted(Api::Gemini, [saying(Api::Gemini, "ok")]).await;
    complete(&llm, &go()).await.unwrap();
    assert_eq!(script.requests()[0].headers.get("accept-encoding"), None);
}

#[tokio::test]
async fn every_field_of_a_call_counts_towards_the_size() {
    let item = json!({ "type": "function_call", "call_id": "a".repeat(64 << 10) });
    let kind = "response.output_item.added";
    let added = |index| json!({ "type": kind, "output_index": index, "item": item });
    let events: Vec<_> = (0..257).map(added).collect();
    let reply = outcome(Api::Responses, Api::Responses.stream(&events)).await;
    assert_has(reply.unwrap_err(), "over the limit");
}
