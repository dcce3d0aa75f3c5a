//! Whole conversations with the stand-ins.

use std::collections::BTreeMap;

use a2a_runtime::prelude::*;
use a2a_runtime::{ModelErrorKind, Prompt, PromptMessage, Usage};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{assert_answers, hotel, prices, prompt_with_tool};
use crate::models::{complete, failure_kind, go};
use crate::support::native::{Api, NativeStandIn, SEAL};
use crate::support::providers::{Provider, Say, StandIn};
use crate::support::*;

const NONE: [&str; 0] = [];

/// How many replies of a request have their reasoning with them.
fn sealed_replies(api: Api, request: &Value) -> usize {
    let conversation = items(&request[api.conversation()]).iter();
    let sealed = conversation.filter(|item| item.to_string().contains(SEAL));
    sealed.count()
}

#[tokio::test]
async fn a_dialogue_of_several_steps_and_turns_carries_all_reasoning_and_shows_none() {
    for api in Api::ALL {
        let search = Say::call("web_search", json!({}));
        let script = [prices(&[1, 2]), search, Say::text("391 rooms")];
        let server = NativeStandIn::start(api, script.clone()).await;
        let mut agent = hotel(server.llm()).await;
        assert_answers(&mut agent, "go", "391 rooms").await;
        server.add(script);
        assert_answers(&mut agent, "go", "391 rooms").await;

        assert_eq!(server.refusals(), NONE, "{api:?}");
        let requests = server.accepted();
        for (replies, request) in requests.iter().enumerate() {
            assert_eq!(sealed_replies(api, request), replies, "{request}");
            assert_has(request, "Be brief.");
            assert_has(&request["tools"], "a tool of their own");
        }
        assert_has(&requests[1], "160");
        let tape = format!("{:?}", agent.tape().await.unwrap());
        assert_lacks(&tape, "ponder");
        assert_lacks(&tape, SEAL);
    }
}

#[tokio::test]
async fn usage_has_cached_and_reasoning_tokens() {
    let mut expected = Usage::new(100, 30);
    expected.cached_tokens = 60;
    expected.reasoning_tokens = 20;
    for api in Api::ALL {
        let server = NativeStandIn::start(api, []).await;
        let reply = complete(&server.llm(), &go()).await.unwrap();
        assert_eq!(reply.usage, Some(expected), "{api:?}");
    }
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_and_openai_to_store_nothing() {
    let server = NativeStandIn::start(Api::Anthropic, []).await;
    let for_an_hour = json!({ "type": "ephemeral", "ttl": "1h" });
    let cases = [
        (None, json!({ "type": "ephemeral" })),
        (Some(json!({ "ttl": "1h" })), for_an_hour),
        (Some(Value::Null), Value::Null),
    ];
    for (option, mark) in cases {
        let mut builder = server.builder();
        if let Some(option) = option {
            builder = builder.option("cache_control", option);
        }
        let llm = builder.build().unwrap();
        llm.ask("go").system("Be brief.").text().await.unwrap();
        let request = server.accepted().pop().unwrap();
        assert_eq!(request["cache_control"], mark);
        assert_eq!(request["system"][0]["cache_control"], mark);
    }

    let server = NativeStandIn::start(Api::Responses, []).await;
    complete(&server.llm(), &go()).await.unwrap();
    assert_eq!(server.accepted()[0]["store"], false);
}

#[tokio::test]
async fn a_new_server_goes_on_between_two_steps_with_the_stored_reasoning() {
    for api in Api::ALL {
        let script = [
            prices(&[3]),
            Say::call("book", json!({})),
            Say::text("Done."),
        ];
        let server = NativeStandIn::start(api, script).await;
        let place = Place::sqlite();
        let serve = || a2a_runtime::serve(super::Hotel(server.llm())).store(&place.name);
        let first = start(serve()).await;
        let asked = first.say("go").await;
        assert_eq!(state(&asked), "INPUT_REQUIRED");
        first.server.shutdown().await;

        let second = start(serve()).await;
        let task = second.send(answering(&asked, "yes")).await;
        assert_eq!(output(&task), "Done.");
        assert_lacks(task, SEAL);
        assert_eq!(server.refusals(), NONE, "{api:?}");
        let requests = server.accepted();
        assert_eq!(requests.len(), 3);
        assert_eq!(sealed_replies(api, &requests[2]), 2);
    }
}

#[tokio::test]
async fn reasoning_that_is_refused_is_left_out_and_that_of_the_present_turn_is_kept() {
    for api in Api::ALL {
        let server = NativeStandIn::start(api, [prices(&[1])]).await;
        let mut agent = hotel(server.llm()).await;
        assert_answers(&mut agent, "go", "ok").await;
        server.change_seal();
        server.add([prices(&[2])]);
        assert_answers(&mut agent, "go", "ok").await;
        assert_eq!(sealed_replies(api, &server.accepted()[3]), 1, "{api:?}");

        server.add([Say::call("book", json!({}))]);
        agent.send("go").await.unwrap();
        server.change_seal();
        assert_answers(&mut agent, "yes", "ok").await;
        assert_eq!(sealed_replies(api, &server.accepted()[5]), 0, "{api:?}");
    }
}

#[tokio::test]
async fn a_conversation_that_is_too_long_is_summarised() {
    for api in Api::ALL {
        let server = NativeStandIn::start(api, []).await;
        server.limit_context(6000);
        let mut agent = hotel(server.llm()).await;
        for _ in 0..7 {
            assert_answers(&mut agent, &"word ".repeat(200), "ok").await;
        }
        assert!(!server.refusals().is_empty());
        assert_has(server.accepted().pop().unwrap(), "A summary of the conv");
    }
}

/// The stand-ins of both kinds.
enum Any {
    Native(NativeStandIn),
    Compatible(StandIn),
}

impl Any {
    async fn all() -> Vec<Self> {
        let mut all = Vec::new();
        for api in Api::ALL {
            all.push(Self::Native(NativeStandIn::start(api, []).await));
        }
        for provider in Provider::ALL {
            all.push(Self::Compatible(StandIn::start(provider, []).await));
        }
        all
    }

    fn add(&self, script: Vec<Say>) {
        match self {
            Self::Native(server) => server.add(script),
            Self::Compatible(server) => server.add(script),
        }
    }

    fn llm(&self) -> a2a_runtime::Llm {
        match self {
            Self::Native(server) => server.llm(),
            Self::Compatible(server) => server.llm(),
        }
    }

    fn accepted(&self) -> Vec<Value> {
        match self {
            Self::Native(server) => server.accepted(),
            Self::Compatible(server) => server.accepted(),
        }
    }
}

#[tokio::test]
async fn any_provider_takes_over_from_any_other_and_hands_back() {
    let primaries = Any::all().await;
    let fallbacks = Any::all().await;
    let fallback_llms: Vec<_> = fallbacks.iter().map(Any::llm).collect();
    for (first, primary) in primaries.iter().enumerate() {
        let primary_llm = primary.llm();
        for (second, fallback) in fallbacks.iter().enumerate() {
            if let (Any::Compatible(_), Any::Compatible(_)) = (primary, fallback) {
                continue;
            }
            println!("stand-in {first}, then {second}");
            let made_up = Say::call("price<|channel|>json", json!({}));
            primary.add(vec![prices(&[1, 3]), made_up, Say::Outage, Say::Outage]);
            fallback.add(vec![prices(&[4]), Say::text("Done.")]);
            let before = fallback.accepted().len();
            let mut agent = hotel(primary_llm.clone().or(fallback_llms[second].clone())).await;
            assert_answers(&mut agent, "go", "Done.").await;
            let taken_over = &fallback.accepted()[before];
            assert_has(taken_over, "240");
            for private in ["ponder", "signed:", SEAL] {
                assert_lacks(taken_over, private);
            }
            primary.add(vec![Say::text("Back.")]);
            assert_answers(&mut agent, "go", "Back.").await;
        }
    }
    for server in primaries.iter().chain(&fallbacks) {
        if let Any::Native(server) = server {
            assert_eq!(server.refusals(), NONE);
        }
    }
}

#[tokio::test]
async fn claude_with_a_thinking_budget_takes_over_in_the_middle_of_a_turn() {
    let primary = StandIn::start(Provider::OpenAi, [prices(&[1]), Say::Outage]).await;
    let claude = NativeStandIn::start(Api::Anthropic, []).await;
    let thinking = json!({ "type": "enabled", "budget_tokens": 2000 });
    let llm = claude
        .builder()
        .option("thinking", thinking)
        .build()
        .unwrap();
    let mut agent = hotel(primary.llm().or(llm)).await;
    assert_answers(&mut agent, "go", "ok").await;
    assert_has(&claude.refusals()[0], "Expected `thinking`");
    assert_eq!(claude.accepted()[0].get("thinking"), None);
}

#[tokio::test]
async fn calls_can_be_forbidden_whatever_the_options_say() {
    let any = json!({ "functionCallingConfig": { "mode": "ANY" } });
    let none = json!({ "functionCallingConfig": { "mode": "NONE" } });
    let cases = [
        (
            "tool_choice",
            json!({ "type": "any" }),
            json!({ "type": "none" }),
        ),
        ("toolConfig", any, none),
        ("tool_choice", json!("required"), json!("none")),
    ];
    for (api, (field, chosen, forbidden)) in Api::ALL.into_iter().zip(cases) {
        let server = NativeStandIn::start(api, [prices(&[1])]).await;
        let llm = server.builder().option(field, chosen.clone());
        let llm = llm.build().unwrap();
        let mut prompt = prompt_with_tool();
        let reply = complete(&llm, &prompt).await.unwrap();
        let result = PromptMessage::tool_error(&reply.calls[0].id, "sold out");
        prompt.messages.extend([reply.into(), result]);
        prompt.forbids_calls = true;
        // Gemini refuses this beside tools.
        prompt.schema = Some(json!({ "type": "object", "properties": {} }));
        complete(&llm, &prompt).await.unwrap();
        complete(&llm, &go()).await.unwrap();

        let requests = server.accepted();
        assert_eq!(requests[0][field], chosen);
        assert_eq!(requests[1][field], forbidden);
        assert_has(&requests[1]["tools"], "price");
        assert_has(&requests[1], "Error: sold out");
        if api == Api::Anthropic {
            assert_eq!(requests[1]["messages"][2]["content"][0]["is_error"], true);
        }
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Ticket {
    topic: String,
    rooms: Vec<u8>,
    note: Option<String>,
}

#[tokio::test]
async fn parse_holds_the_model_to_the_schema_and_keeps_the_options_beside_it() {
    let cases = [
        (
            "output_config",
            json!({ "effort": "low" }),
            "/format/schema",
        ),
        (
            "generationConfig",
            json!({ "seed": 1 }),
            "/responseJsonSchema",
        ),
        ("text", json!({ "verbosity": "low" }), "/format/schema"),
    ];
    for (api, (field, option, place)) in Api::ALL.into_iter().zip(cases) {
        let answers = [
            r#"{"topic": "rooms", "rooms": [400]}"#,
            r#"{"topic": "rooms", "rooms": [4]}"#,
            r#"{"a": 1}"#,
            r#"{"value": [1, null]}"#,
        ];
        let server = NativeStandIn::start(api, answers.map(Say::text)).await;
        let llm = server.builder().option(field, option.clone());
        let llm = llm.build().unwrap();
        let ticket: Ticket = llm.ask("go").parse().await.unwrap();
        assert_eq!(ticket.rooms, [4]);
        let map: BTreeMap<String, u8> = llm.ask("go").parse().await.unwrap();
        assert_eq!(map["a"], 1);
        let gaps: Vec<Option<u8>> = llm.ask("go").parse().await.unwrap();
        assert_eq!(gaps, [Some(1), None]);

        assert_eq!(server.refusals(), NONE, "{api:?}");
        let requests = server.accepted();
        let schema = requests[0][field].pointer(place).unwrap();
        assert_eq!(schema["required"], json!(["topic", "rooms"]));
        for (name, value) in option.as_object().unwrap() {
            assert_eq!(&requests[0][field][name], value);
        }
        // Claude could be held to these two only by ruling out answers that fit.
        if api == Api::Anthropic {
            assert_eq!(requests[2][field], option);
            assert_eq!(requests[3][field], option);
        }
    }
}

#[tokio::test]
async fn images_and_pdfs_of_a_caller_and_of_a_tool_are_passed_on() {
    let files = [
        File::new("a.pdf", "application/pdf", "PDF"),
        File::new("b.png", "IMAGE/PNG", "PNG"),
        File::from_url("c.png", "image/png", "https://example.com/c.png"),
        File::new("d.csv", "text/csv", "x,y"),
        File::new("e.zip", "application/zip", "ZIP"),
    ];
    for api in Api::ALL {
        let server = NativeStandIn::start(api, [Say::text("ok"), prices(&[1, 2])]).await;
        let llm = server.llm();
        let shown = Prompt::new([PromptMessage::user("").with_files(files.clone())]);
        complete(&llm, &shown).await.unwrap();
        let mut prompt = prompt_with_tool();
        let reply = complete(&llm, &prompt).await.unwrap();
        let first = PromptMessage::tool(&reply.calls[0].id, "").with_files(files.clone());
        let second = PromptMessage::tool(&reply.calls[1].id, "");
        prompt.messages.extend([reply.into(), first, second]);
        complete(&llm, &prompt).await.unwrap();

        let requests = server.accepted();
        for request in [&requests[0], &requests[2]] {
            for piece in ["UERG", "UE5H", "example.com/c.png", "x,y", "e.zip"] {
                assert_has(request, piece);
            }
            assert_lacks(request, "WklQ");
        }
        let scan = File::new("f.tiff", "image/tiff", "TIFF");
        let prompt = Prompt::new([PromptMessage::user("look").with_files([scan])]);
        let kind = failure_kind(&llm, &prompt).await;
        assert_eq!(kind, ModelErrorKind::FileRefused, "{api:?}");
    }
}

#[tokio::test]
async fn the_stand_ins_refuse_a_request_that_has_lost_a_part() {
    let cases = [
        (
            Api::Anthropic,
            "/messages/1/content",
            1,
            "Invalid `signature`",
        ),
        (
            Api::Anthropic,
            "/messages/2/content",
            0,
            "without `tool_result`",
        ),
        (
            Api::Gemini,
            "/contents/1/parts",
            0,
            "missing a thought_signature",
        ),
        (
            Api::Gemini,
            "/contents/2/parts",
            0,
            "function response parts",
        ),
        (Api::Responses, "/input", 2, "No tool call found"),
        (Api::Responses, "/input", 5, "No tool output found"),
    ];
    for (api, list, place, refusal) in cases {
        let server = NativeStandIn::start(api, [prices(&[1, 2])]).await;
        assert_answers(&mut hotel(server.llm()).await, "go", "ok").await;
        let mut request = server.accepted().remove(1);
        assert_eq!(server.check(&request), Ok(()));
        let parts = request.pointer_mut(list).unwrap();
        parts.as_array_mut().unwrap().remove(place);
        assert_has(server.check(&request).unwrap_err(), refusal);
    }
}
