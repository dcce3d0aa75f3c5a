//! The OpenAI-compatible client, against a strict stand-in for each provider.

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Llm, ModelErrorKind, Prompt, PromptMessage, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::models::{complete, failure_kind};
use crate::support::providers::{Provider, Say, StandIn, THOUGHT, well_formed};
use crate::support::*;

struct Hotel(Llm);

#[a2a_agent]
impl Hotel {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self.0.chat(turn).system("Be brief.").tools(self).await?)
    }

    /// Prices a stay.
    #[tool]
    fn price(&self, nights: u32) -> u32 {
        nights * 80
    }
}

fn price(nights: u32) -> Say {
    Say::call("price", json!({ "nights": nights }))
}

fn two_prices() -> Say {
    let call = |nights| ("price".into(), json!({ "nights": nights }));
    Say::Calls(vec![call(1), call(2)])
}

fn prompt_with_tool() -> Prompt {
    let mut prompt = Prompt::new([PromptMessage::user("go")]);
    prompt.tools = vec![ToolSpec::new("price", "Prices a stay.", &json!({}))];
    prompt
}

async fn assert_answers(agent: &mut TestAgent, expected: &str) {
    let answer = agent.send("go").await.unwrap();
    assert_eq!(agent.failure().await.unwrap(), None);
    assert_eq!(answer.text(), expected);
}

#[tokio::test]
async fn a_dialogue_of_several_steps_and_turns_works_on_each_provider() {
    for provider in Provider::ALL {
        println!("{provider:?}");
        let script = [two_prices(), price(3), Say::text("391 rooms")];
        let server = StandIn::start(provider, script.clone()).await;
        let mut agent = TestAgent::new(Hotel(server.llm())).await.unwrap();
        assert_answers(&mut agent, "391 rooms").await;
        server.add(script.clone());
        assert_answers(&mut agent, "391 rooms").await;
        assert_lacks(format!("{:?}", agent.tape().await.unwrap()), "ponder");

        // Each quirk is learned once.
        let refusals = server.refusals();
        server.add(script);
        assert_answers(&mut agent, "391 rooms").await;
        assert_eq!(server.refusals(), refusals);
        for request in server.accepted() {
            assert_eq!(well_formed(&request), Ok(()));
            assert_has(&request["messages"][0], "Be brief.");
        }
    }
}

#[tokio::test]
async fn a_made_up_name_of_a_tool_spoils_no_later_request() {
    for provider in Provider::ALL {
        let script = ["", "price<|channel|>json"].map(|name| Say::call(name, json!({})));
        let server = StandIn::start(provider, script).await;
        let mut agent = TestAgent::new(Hotel(server.llm())).await.unwrap();
        assert_answers(&mut agent, "ok").await;
        assert_answers(&mut agent, "ok").await;
    }
}

#[tokio::test]
async fn reasoning_and_signatures_go_back_as_they_came() {
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": THOUGHT }] });
    let cases = [
        (Provider::DeepSeek, "/reasoning_content", json!(THOUGHT)),
        (Provider::Mistral, "/content", json!([thinking])),
        (
            Provider::Gemini3,
            "/tool_calls/0/extra_content/google/thought_signature",
            json!(r#"signed:{"nights":1}"#),
        ),
    ];
    for (provider, place, expected) in cases {
        let server = StandIn::start(provider, [two_prices()]).await;
        let mut agent = TestAgent::new(Hotel(server.llm())).await.unwrap();
        assert_answers(&mut agent, "ok").await;
        let reply = &server.accepted()[1]["messages"][2];
        assert_eq!(reply.pointer(place), Some(&expected));
    }
}

#[tokio::test]
async fn any_provider_takes_over_from_any_other_between_two_steps() {
    for first in Provider::ALL {
        let primary = StandIn::start(first, []).await;
        let primary_llm = primary.llm();
        for second in Provider::ALL {
            println!("{first:?}, then {second:?}");
            primary.add([two_prices(), price(3), Say::Outage, Say::Outage]);
            let fallback = StandIn::start(second, [price(4), Say::text("Done.")]).await;
            let llm = primary_llm.clone().or(fallback.llm());
            let mut agent = TestAgent::new(Hotel(llm)).await.unwrap();
            assert_answers(&mut agent, "Done.").await;

            let taken_over = &fallback.accepted()[0];
            assert_has(taken_over, "240");
            assert_lacks(taken_over, "ponder");
            assert_lacks(taken_over, "signed:");
            assert_lacks(fallback.refusals().join("\n"), "permitted: reasoning");
            assert_lacks(fallback.refusals().join("\n"), "permitted: extra");
        }
    }
}

#[tokio::test]
async fn reasoning_is_turned_off_only_beside_tools_and_only_if_the_user_chose_no_effort() {
    let server = StandIn::start(Provider::Gpt56, []).await;
    let llm = server.llm();
    complete(&llm, &prompt_with_tool()).await.unwrap();
    llm.ask("go").text().await.unwrap();
    assert_eq!(server.accepted()[0]["reasoning_effort"], "none");
    assert_eq!(server.accepted()[1].get("reasoning_effort"), None);

    let chosen = Llm::builder("any").api_base(&server.url);
    let chosen = chosen.option("reasoning_effort", "high").build().unwrap();
    let error = complete(&chosen, &prompt_with_tool()).await.unwrap_err();
    assert_has(error, "set reasoning_effort to 'none'");
}

#[tokio::test]
async fn calls_can_be_forbidden_on_each_provider_whatever_the_options_say() {
    for provider in Provider::ALL {
        let server = StandIn::start(provider, [price(1)]).await;
        let builder = Llm::builder("any").api_base(&server.url);
        let builder = builder.option("parallel_tool_calls", false);
        let llm = builder.option("tool_choice", "auto").build().unwrap();
        let mut prompt = prompt_with_tool();
        let reply = complete(&llm, &prompt).await.unwrap();
        let result = PromptMessage::tool_error(&reply.calls[0].id, "sold out");
        prompt.messages.extend([reply.into(), result]);
        prompt.forbids_calls = true;
        complete(&llm, &prompt).await.unwrap();

        let request = &server.accepted()[1];
        assert_eq!(request["messages"][2]["content"], "Error: sold out");
        if provider == Provider::DeepSeek {
            assert_eq!(request.get("tools"), None);
        } else {
            assert_eq!(request["tool_choice"], "none");
            assert_eq!(items(&request["tools"]).len(), 1);
        }
    }
}

#[tokio::test]
async fn a_map_is_described_to_a_provider_that_refuses_its_schema() {
    let server = StandIn::start(Provider::Gemini3, []).await;
    let map = json!({ "type": "object", "additionalProperties": { "type": "boolean" } });
    let schema = json!({ "properties": { "rows": { "type": "array", "items": map } } });
    let mut prompt = prompt_with_tool();
    prompt.tools.push(ToolSpec::new("fill", "Fills.", &schema));
    complete(&server.llm(), &prompt).await.unwrap();
    let fields = &server.accepted()[0]["tools"][1]["function"]["parameters"]["properties"];
    assert_has(&fields["rows"]["items"]["description"], "boolean");
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Ticket {
    topic: String,
}

#[tokio::test]
async fn parse_works_on_each_provider() {
    for provider in Provider::ALL {
        let script = [
            Say::text(""),
            Say::text("Sure:\n```json\n{\"topic\": \"rooms\"}\n```"),
            Say::text(r#"{"value": [1, 2]}"#),
        ];
        let server = StandIn::start(provider, script).await;
        let llm = server.llm();
        let ticket: Ticket = llm.ask("go").parse().await.unwrap();
        assert_eq!(ticket.topic, "rooms");
        assert_eq!(llm.ask("go").parse::<Vec<u8>>().await.unwrap(), [1, 2]);

        let request = &server.accepted()[0];
        assert_has(&request["messages"][0]["content"], "topic");
        let format = match provider {
            Provider::DeepSeek => "json_object",
            _ => "json_schema",
        };
        assert_eq!(request["response_format"]["type"], format);
    }
}

#[tokio::test]
async fn a_prompt_that_is_too_long_and_a_refused_file_are_known_on_each_provider() {
    for provider in Provider::ALL {
        let server = StandIn::start(provider, []).await;
        let photo = File::new("a.heic", "image/heic", vec![1]);
        let prompt = Prompt::new([PromptMessage::user("look").with_files([photo])]);
        let kind = failure_kind(&server.llm(), &prompt).await;
        assert_eq!(kind, ModelErrorKind::FileRefused, "{provider:?}");
        server.limit_context(10);
        let kind = failure_kind(&server.llm(), &prompt).await;
        assert_eq!(kind, ModelErrorKind::PromptTooLong, "{provider:?}");
    }
}

#[tokio::test]
async fn a_tools_image_reaches_each_provider_that_can_see() {
    for provider in Provider::ALL {
        let server = StandIn::start(provider, [two_prices()]).await;
        let llm = server.llm();
        let mut prompt = prompt_with_tool();
        let reply = complete(&llm, &prompt).await.unwrap();
        let chart = File::new("chart.png", "image/png", vec![1]);
        let first = PromptMessage::tool(&reply.calls[0].id, "80").with_files([chart]);
        let second = PromptMessage::tool(&reply.calls[1].id, "160");
        prompt.messages.extend([reply.into(), first, second]);
        if provider == Provider::DeepSeek {
            let kind = failure_kind(&llm, &prompt).await;
            assert_eq!(kind, ModelErrorKind::FileRefused);
        } else {
            complete(&llm, &prompt).await.unwrap();
            assert_has(&server.accepted()[1], "data:image/png;base64,AQ==");
        }
    }
}

#[tokio::test]
async fn a_pdf_is_sent_a_text_file_is_quoted_and_any_other_is_named() {
    let server = StandIn::start(Provider::OpenAi, []).await;
    let llm = server.llm();
    let ask = llm.ask("Read.");
    let ask = ask.file(File::new("a.pdf", "application/pdf", vec![1]));
    let ask = ask.file(File::new("b.csv", "text/csv", "x,y"));
    let ask = ask.file(File::new("c.zip", "application/zip", vec![1]));
    ask.text().await.unwrap();
    let lines = [
        "Read.",
        "[attached: a.pdf (application/pdf)]",
        "[attached: b.csv (text/csv)]\nx,y",
        "[attached: c.zip (application/zip)]",
    ];
    let pdf = json!({ "filename": "a.pdf", "file_data": "data:application/pdf;base64,AQ==" });
    assert_eq!(
        server.accepted()[0]["messages"][0]["content"],
        json!([{ "type": "text", "text": lines.join("\n") }, { "type": "file", "file": pdf }])
    );
}

#[test]
fn the_stand_ins_refuse_conversations_that_are_not_well_formed() {
    let function = json!({ "name": "price", "arguments": "{}" });
    let message = |role: &str| match role {
        "call" => json!({
            "role": "assistant",
            "tool_calls": [{ "id": "123456789", "function": function }],
        }),
        "tool" => json!({ "role": "tool", "tool_call_id": "123456789", "content": "1" }),
        _ => json!({ "role": role, "content": "hi" }),
    };
    let request =
        |roles: &str| json!({ "messages": roles.split(' ').map(message).collect::<Value>() });
    let broken = [
        "user user",
        "user call tool user",
        "user assistant",
        "assistant user",
        "user call user",
        "user tool",
    ];
    for provider in [Provider::Gemma, Provider::Mistral, Provider::Claude] {
        assert_eq!(provider.check(&request("user call tool")), Ok(()));
        for roles in broken {
            assert!(provider.check(&request(roles)).is_err(), "{roles}");
            assert!(well_formed(&request(roles)).is_err(), "{roles}");
        }
    }
    let unsigned = Provider::Gemini3.check(&request("user call tool"));
    assert_has(unsigned.unwrap_err(), "thought_signature");
}

#[test]
fn a_provider_that_is_unknown_or_not_compiled_in_says_so() {
    let build = |name: &str| Llm::builder("any").provider(name).build();
    let error = build("antropic").unwrap_err();
    assert_has(&error, r#"AI_PROVIDER) is "antropic""#);
    assert_has(&error, "`anthropic`, `gemini`, `openai-responses`");
    assert!(build("OpenAI").is_ok());
    for name in ["anthropic", "gemini", "openai-responses"] {
        if cfg!(feature = "genai") {
            build(name).unwrap();
        } else {
            assert_has(build(name).unwrap_err(), "needs the feature `genai`");
        }
    }
}
