//! Choosing a provider, and what its requests are sent with.

use std::process::Command;

use a2a_runtime::Llm;

use super::saying;
use crate::models::{complete, go};
use crate::support::native::{Api, KEY, NativeStandIn};
use crate::support::script::{Canned, Script};
use crate::support::*;

/// The example, with only these settings for its model.
fn assistant(variables: &[(&str, &str)]) -> Result<Process, String> {
    let mut command = Command::new(example("assistant"));
    command.env("A2A_STORE", "memory").env_remove("AI_OPTIONS");
    command.env("AI_API_KEY", KEY).env("AI_MODEL", "any");
    Process::start(&mut command, variables)
}

#[tokio::test]
async fn the_environment_chooses_the_provider_and_no_other_key_is_read() {
    let names = [" Anthropic\r", "\"GEMINI\"", "OpenAI_Responses"];
    for (api, name) in Api::ALL.into_iter().zip(names) {
        let server = NativeStandIn::start(api, []).await;
        let variables = [
            ("AI_PROVIDER", name),
            ("AI_API_BASE", &server.url),
            ("AI_OPTIONS", r#"{"temperature": 0.5, "top_p": 1}"#),
            ("ANTHROPIC_API_KEY", "other"),
            ("GEMINI_API_KEY", "other"),
            ("OPENAI_API_KEY", "other"),
        ];
        let agent = assistant(&variables).unwrap();
        assert_eq!(output(&agent.say("go").await), "ok");
        assert_has(&server.accepted()[0], r#""temperature":0.5"#);
    }
}

#[tokio::test]
async fn a_key_that_a_server_quotes_is_in_no_log() {
    for api in Api::ALL {
        let mut error = api.error(401, &format!("Incorrect key: {KEY}"));
        let refused = Canned::text(401, &error);
        error["type"] = "error".into();
        let replies = [refused, api.stream(&[error]), saying(api, "ok")];
        let script = Script::start(replies).await;
        let variables = [
            ("AI_PROVIDER", api.name()),
            ("AI_API_BASE", &script.url),
            ("RUST_LOG", "trace"),
        ];
        let agent = assistant(&variables).unwrap();
        for _ in 0..2 {
            assert_eq!(state(&agent.say("go").await), "FAILED");
        }
        agent
            .logs("its server answered 401 Unauthorized: Incorrect key: [key]")
            .await;
        agent
            .logs("its server reported: Incorrect key: [key]")
            .await;
        assert_lacks(agent.log(), "hunter2");
    }
}

#[tokio::test]
async fn a_base_is_taken_as_people_give_it() {
    let gemini = "/v1beta/models/tiny-max:streamGenerateContent?alt=sse";
    let cases = [
        (Api::Anthropic, "/", "/v1/messages"),
        (Api::Anthropic, "/v1/", "/v1/messages"),
        (Api::Anthropic, "/v1/messages", "/v1/messages"),
        (Api::Anthropic, "/anthropic", "/anthropic/v1/messages"),
        (Api::Gemini, "", gemini),
        (Api::Gemini, "/v1beta/models", gemini),
        (Api::Gemini, "/v1beta/openai/", gemini),
        (Api::Responses, "/v1/chat/completions", "/v1/responses"),
        (
            Api::Responses,
            "/responses?version=1",
            "/responses?version=1",
        ),
    ];
    let script = Script::start([]).await;
    for (api, base, path) in cases {
        script.add([saying(api, "ok")]);
        let is_gemini = api == Api::Gemini;
        let model = if is_gemini {
            "models/tiny-max"
        } else {
            "tiny-max"
        };
        let builder = Llm::builder(model).provider(api.name());
        let llm = builder.api_base(format!("{}{base}", script.url)).build();
        complete(&llm.unwrap(), &go()).await.unwrap();

        let request = script.requests().pop().unwrap();
        assert_eq!(request.path, path);
        assert!(is_gemini || request.body["model"] == model);
        // The end of the name is no effort, and with no key none is sent.
        for field in ["thinking", "reasoning", "generationConfig"] {
            assert_eq!(request.body.get(field), None);
        }
        for header in ["authorization", "x-api-key", "x-goog-api-key"] {
            assert_eq!(request.headers.get(header), None);
        }
    }
}

#[tokio::test]
async fn headers_and_the_trace_go_along_and_a_redirect_is_not_followed() {
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    for api in Api::ALL {
        let moved = Canned::text(307, "").header("location", "/elsewhere");
        let script = Script::start([moved, saying(api, "ok")]).await;
        let builder = api.builder(&script.url).header("X-Team", "rooms");
        let llm = builder.header("Anthropic-Version", "2030-01-01").build();
        let mut prompt = go();
        prompt.traceparent = Some(traceparent.into());
        prompt.tracestate = Some("a=1".into());
        assert_has(complete(&llm.unwrap(), &prompt).await.unwrap_err(), "307");

        let headers = &script.requests()[0].headers;
        assert_eq!(headers["x-team"], "rooms");
        assert_eq!(headers["traceparent"], traceparent);
        assert_eq!(headers["tracestate"], "a=1");
        let versions = headers.get_all("anthropic-version");
        assert_eq!(Vec::from_iter(versions), ["2030-01-01"]);
    }
}

#[test]
fn an_option_that_cannot_be_honoured_is_refused_at_once() {
    let cases = [
        (Api::Anthropic, "stream", json!(false)),
        (Api::Anthropic, "max_tokens", Value::Null),
        (Api::Gemini, "system_instruction", json!("Be brief.")),
        (Api::Responses, "tools", json!([{ "type": "web_search" }])),
    ];
    for (api, name, value) in cases {
        let builder = api.builder("http://127.0.0.1:1").option(name, value);
        assert_has(builder.build().unwrap_err(), "AI_OPTIONS) cannot be");
    }
}
