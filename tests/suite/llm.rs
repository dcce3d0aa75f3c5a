//! The model loop, against a scripted OpenAI-compatible server.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{EntryKind, Llm, Message, TaskState};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Barrier;

use crate::support::script::{Canned, Ending, Script};
use crate::support::*;

const KEY: &str = "sk-hunter2";

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code)]
struct Stay {
    nights: u32,
    board: Option<Board>,
    next: Option<Box<Stay>>,
}

#[derive(Deserialize, JsonSchema)]
enum Board {
    /// Breakfast only.
    Breakfast,
    Full,
}

struct Assistant {
    llm: Llm,
    together: Barrier,
}

#[a2a_agent(input_modes = ["text/plain", "image/*"])]
impl Assistant {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self
            .llm
            .chat(turn)
            .system("Be brief.")
            .history(2, 5000)
            .max_steps(3)
            .tools(self)
            .await?)
    }

    /// Summarizes, and starts afresh.
    #[skill]
    async fn compact(&self, turn: &Turn) -> Result<()> {
        let summary = self.llm.chat(turn).prompt("Summarize.").text().await?;
        Ok(turn.tape().anchor(summary).await?)
    }

    /// Chats in a step, and then asks.
    #[skill]
    async fn stepped(&self, flow: &mut Flow, turn: &Turn) -> Result<()> {
        flow.step("chat", async |_| {
            Ok(self.llm.chat(turn).tools(self).await?)
        })
        .await?;
        flow.ask::<bool>("good", "Good?").await?;
        Ok(())
    }

    /// Returns only once two calls are running.
    #[tool]
    async fn meet(&self, name: String) -> String {
        self.together.wait().await;
        pause(if name == "first" { 50 } else { 0 }).await;
        format!("met \"{name}\"")
    }

    /// Prices a stay.
    #[tool]
    fn price(
        &self,
        stay: Stay,
        /** A voucher. */
        code: Option<&str>,
    ) -> Result<Vec<u32>> {
        match code {
            Some("secret") => Err(crate::probe::SECRET.into()),
            Some(_) => Err(Rejected::new("no such voucher").into()),
            None => Ok(vec![stay.nights * 80]),
        }
    }

    /// Moves money.
    #[skill(scopes = ["pay"])]
    #[tool(name = "x-refund")]
    async fn refund(&self) -> &'static str {
        "refunded"
    }

    /// Never returns.
    #[tool(name = "wait-for-ever")]
    async fn hang(&self) {
        std::future::pending().await
    }
}

fn delta(delta: Value, finish: Option<&str>) -> String {
    json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] }).to_string()
}

fn content(text: &str) -> String {
    delta(json!({ "content": text }), None)
}

pub fn reply(text: &str) -> Canned {
    Canned::events(
        text.split_inclusive(' ')
            .map(content)
            .chain([delta(json!({}), Some("stop")), "[DONE]".into()]),
    )
}

pub fn calls(calls: &[(&str, &str)]) -> Canned {
    let call = |(index, (name, arguments))| json!({ "index": index, "id": format!("c{index}"), "function": { "name": name, "arguments": arguments } });
    Canned::events([
        delta(
            json!({ "tool_calls": calls.iter().copied().enumerate().map(call).collect::<Value>() }),
            Some("tool_calls"),
        ),
        "[DONE]".into(),
    ])
}

fn assistant(script: &Script) -> Assistant {
    let llm = Llm::builder("tiny")
        .api_key(KEY)
        .api_base(format!("{}/v1/", script.url))
        .idle_timeout(Duration::from_secs(1))
        .retries(2);
    assert_lacks(format!("{llm:?}"), KEY);
    Assistant {
        llm: llm.option("temperature", 0).build().unwrap(),
        together: Barrier::new(2),
    }
}

fn signed_in(script: &Script, store: &str) -> a2a_runtime::Serve {
    a2a_runtime::serve(assistant(script))
        .store(store)
        .auth(a2a_runtime::Auth::bearer("t"))
}

async fn scripted(replies: impl IntoIterator<Item = Canned>) -> (TestAgent, Script) {
    let script = Script::start(replies).await;
    (TestAgent::new(assistant(&script)).await.unwrap(), script)
}

/// The last prompt, as `role: content`.
pub fn prompt(script: &Script) -> Vec<String> {
    let line = |message: &Value| {
        format!(
            "{}: {}",
            message["role"].as_str().unwrap(),
            message["content"].as_str().unwrap_or("-")
        )
    };
    items(&script.posts().last().unwrap()["messages"])
        .iter()
        .map(line)
        .collect()
}

#[tokio::test]
async fn tokens_are_streamed_as_they_come_with_the_callers_trace() {
    let script = Script::start([Canned::events([content("Hel")]).then(Ending::Silent)]).await;
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let mut stream = start(signed_in(&script, "memory"))
        .await
        .bearer("t")
        .header("traceparent", traceparent)
        .header("tracestate", "congo=t61rcWkgMzE")
        .stream(says("hi"))
        .await;
    stream.next().await;
    assert_eq!(assembled(&[stream.next().await.unwrap()]), "Hel");
    let request = &script.requests()[0];
    assert_eq!(
        (
            &*request.path,
            &request.body["model"],
            &request.body["temperature"]
        ),
        ("/v1/chat/completions", &json!("tiny"), &json!(0))
    );
    assert!(
        request.headers["authorization"] == format!("Bearer {KEY}")
            && request.headers["traceparent"] == traceparent
            && request.headers["tracestate"] == "congo=t61rcWkgMzE"
    );
}

#[tokio::test]
async fn the_context_is_whole_turns_within_the_budget() {
    let (mut agent, script) = scripted([
        reply("1"),
        calls(&[("price", r#"{"stay":{"nights":1}}"#)]),
        reply("2"),
        reply("3"),
        reply("Of a and b."),
        reply("4"),
        reply("Of a to d."),
        reply("5"),
    ])
    .await;
    for text in ["a", "b", "c"] {
        agent.send(text).await.unwrap();
    }
    assert_eq!(
        prompt(&script),
        [
            "system: Be brief.",
            "user: a",
            "assistant: 1",
            "user: b",
            "assistant: -",
            "tool: [80]",
            "assistant: 2",
            "user: c",
        ]
    );
    agent.send("d").await.unwrap();
    assert!(prompt(&script)[0].ends_with("\nOf a and b."));
    assert_eq!(prompt(&script)[1..], ["user: c", "assistant: 3", "user: d"]);
    agent.send("x".repeat(6000)).await.unwrap();
    assert_eq!(prompt(&script).len(), 2);

    script.add([reply("In short."), reply("6")]);
    assert_eq!(agent.call("compact", "now").await.unwrap().text(), "");
    assert_eq!(prompt(&script).last().unwrap(), "user: now\n\nSummarize.");
    agent
        .send(Message::new([
            "look".into(),
            File::new("a.png", "image/png", vec![1]).into(),
        ]))
        .await
        .unwrap();
    assert!(prompt(&script).len() == 2 && prompt(&script)[0].ends_with("\nIn short."));
    let image =
        json!({ "type": "image_url", "image_url": { "url": "data:image/png;base64,AQ==" } });
    assert_eq!(
        script.posts().last().unwrap()["messages"][1]["content"],
        json!([{ "type": "text", "text": "look" }, image])
    );
}

#[tokio::test]
async fn tools_run_at_once_and_their_results_go_back_in_call_order() {
    let step = [
        ("meet", r#"{"name":"first"}"#),
        ("meet", r#"{"name":"second"}"#),
        ("price", r#"{"stay":{"nights":2.0}}"#),
        ("price", r#"{"stay":{"nights":"two"}}"#),
        ("price", r#"{"stay":{"nights":1},"code":"x"}"#),
        ("price", r#"{"stay":{"nights":1},"code":"secret"}"#),
        ("price", "{oops"),
        ("nope", ""),
    ];
    let (mut agent, script) = scripted([calls(&step), reply("Done now."), reply("Again.")]).await;
    assert_eq!(agent.send("go").await.unwrap().text(), "Done now.");
    let first = prompt(&script);
    let expected = [
        "tool: met \"first\"",
        "tool: met \"second\"",
        "tool: [160]",
        "`stay.nights` must be",
        "no such voucher",
        "tool: Error: the tool failed.",
        "not valid JSON",
        "no tool \"nope\"",
    ];
    assert_eq!(first.len(), 3 + expected.len());
    first[3..]
        .iter()
        .zip(expected)
        .for_each(|(line, part)| assert_has(line, part));

    agent.send("more").await.unwrap();
    assert_eq!(
        items(&script.posts()[2]["messages"])[..first.len()],
        *items(&script.posts()[1]["messages"])
    );
    let kinds: Vec<_> = agent
        .tape()
        .await
        .unwrap()
        .iter()
        .map(|entry| entry.kind())
        .collect();
    assert_eq!(
        kinds[1..17],
        [[EntryKind::ToolCall; 8], [EntryKind::ToolResult; 8]].concat()
    );
}

#[tokio::test]
async fn tool_schemas_are_plain_and_stay_off_the_card() {
    let (mut agent, script) = scripted([reply("ok")]).await;
    agent.send("hi").await.unwrap();
    let tools = &script.posts()[0]["tools"];
    let stay = &tools[1]["function"]["parameters"]["properties"]["stay"];
    assert_eq!(
        stay["properties"]["nights"],
        json!({ "type": "integer", "minimum": 0, "maximum": u32::MAX })
    );
    assert_eq!(
        stay["properties"]["board"],
        json!({
            "type": "string",
            "enum": ["Full", "Breakfast"],
            "description": "\"Breakfast\": Breakfast only.",
        })
    );
    assert_eq!(
        tools[1]["function"]["parameters"]["properties"]["code"],
        json!({ "type": "string", "description": "A voucher." })
    );
    assert_eq!(
        tools[2]["function"],
        json!({ "name": "wait-for-ever", "description": "Never returns.", "parameters": { "type": "object", "properties": {} } })
    );
    [
        "$ref",
        "$defs",
        "null",
        "anyOf",
        "oneOf",
        "format",
        "additionalProperties",
    ]
    .iter()
    .for_each(|word| assert_lacks(tools, word));
    assert_lacks(json!(assistant(&script).card()), "price");
}

#[tokio::test]
async fn the_known_deviations_of_servers_are_understood() {
    let piece = |piece: Value| delta(json!({ "tool_calls": [piece] }), Some(""));
    let quirky = [
        delta(json!({ "reasoning_content": "hm", "content": null }), None),
        delta(json!({ "reasoning": "hm", "content": "Checking." }), Some("")),
        piece(json!({ "id": "x", "function": { "name": "price", "arguments": "{\"stay\":" } })),
        piece(json!({ "function": { "arguments": "{\"nights\":1}}" } })),
        piece(json!({ "function": { "name": "price", "arguments": { "stay": { "nights": 2 } } } })),
        json!({ "choices": [{ "delta": {}, "finish_reason": "stop" }], "usage": {}, "error": null }).to_string(),
        json!({ "choices": [], "usage": { "prompt_tokens": 7, "completion_tokens": 3 } }).to_string(),
    ];
    let unstreamed = Canned::json(
        json!({ "choices": [{ "message": { "content": "Both." }, "finish_reason": "stop" }] }),
    );
    let (mut agent, script) = scripted([Canned::events(quirky).in_pieces(3), unstreamed]).await;
    assert_eq!(agent.send("go").await.unwrap().text(), "Checking.\n\nBoth.");
    assert_eq!(
        prompt(&script)[2..],
        ["assistant: Checking.", "tool: [80]", "tool: [160]"]
    );
    let tape = agent.tape().await.unwrap();
    assert_eq!(
        tape.iter()
            .find(|entry| entry.kind() == EntryKind::Usage)
            .unwrap()
            .data(),
        Some(&json!({ "input_tokens": 7, "output_tokens": 3 }))
    );
}

#[tokio::test]
async fn passing_faults_are_retried_before_any_token() {
    let faults = [
        Canned::text(429, "<html>slow down").header("retry-after", "0"),
        Canned::text(503, ""),
        Canned::events([json!({ "error": { "message": "overloaded" } })]),
        Canned::sse("").then(Ending::Silent),
    ];
    for fault in faults {
        let (mut agent, _script) = scripted([fault, reply("ok")]).await;
        assert_eq!(agent.send("go").await.unwrap().text(), "ok");
    }
    let (mut agent, script) = scripted(vec![Canned::text(500, "down"); 9]).await;
    assert_eq!(
        (
            agent.send("go").await.unwrap().state(),
            script.posts().len()
        ),
        (TaskState::Failed, 3)
    );
}

#[tokio::test]
async fn a_reply_that_is_not_whole_fails_the_task_and_is_not_retried() {
    let half = || Canned::events([content("half")]);
    let cases = [
        (half(), "before it was complete"),
        (half().then(Ending::Broken), "broke"),
        (half().then(Ending::Silent), "no data came"),
        (
            Canned::events([
                content("half"),
                json!({ "error": "boom" }).to_string(),
                "[DONE]".into(),
            ]),
            "boom",
        ),
        (
            Canned::events([
                delta(json!({ "content": "half" }), Some("length")),
                "[DONE]".into(),
            ]),
            "length limit",
        ),
        (
            Canned::text(
                401,
                json!({ "error": { "message": format!("Incorrect key {KEY}") } }),
            ),
            "401 Unauthorized: Incorrect key [key]",
        ),
    ];
    for (canned, cause) in cases {
        let (mut agent, script) = scripted([canned, reply("never")]).await;
        assert_eq!(
            (
                agent.send("go").await.unwrap().state(),
                script.posts().len()
            ),
            (TaskState::Failed, 1)
        );
        assert_has(agent.failure().await.unwrap().unwrap(), cause);
    }
    let (mut agent, script) = scripted(vec![calls(&[("nope", "")]); 9]).await;
    assert_eq!(
        (
            agent.send("go").await.unwrap().state(),
            script.posts().len()
        ),
        (TaskState::Failed, 3)
    );
}

#[tokio::test]
async fn a_call_that_a_cancel_cut_short_is_reported_as_interrupted() {
    let script = Script::start([calls(&[("wait-for-ever", ""), ("nope", "")]), reply("ok")]).await;
    let place = Place::sqlite();
    let agent = start(signed_in(&script, &place.name)).await.bearer("t");
    let task = agent.begin(says("go")).await;
    let results = || {
        rusqlite::Connection::open(&place.name).unwrap().query_row(
            "SELECT count(*) FROM tapes WHERE kind = 'tool_result'",
            [],
            |row| row.get(0),
        )
    };
    eventually("the calls have begun", async || {
        (results() == Ok(1)).then_some(())
    })
    .await;
    agent.cancel(&task).await;
    agent.send(following(&task, "and now?")).await;
    let prompt = prompt(&script);
    assert_has(&prompt[3], "tool: The call was interrupted");
    assert!(prompt[4].contains("no tool") && prompt[6] == "user: and now?");
}

#[tokio::test]
async fn a_chat_in_a_step_is_not_held_again() {
    let (mut agent, script) = scripted([reply("Once only.")]).await;
    agent.call("stepped", "go").await.unwrap();
    assert_eq!(
        (
            &*agent.send("yes").await.unwrap().text(),
            script.posts().len()
        ),
        ("Once only.", 1)
    );
}

#[tokio::test]
async fn a_model_is_no_way_round_the_scopes_of_a_skill() {
    let (agent, script) = scripted([]).await;
    for (scopes, result) in [(None, "there is no tool"), (Some("pay"), "tool: refunded")] {
        script.add([calls(&[("x-refund", "")]), reply("ok")]);
        agent
            .as_caller(Caller::new("bob").with_scopes(scopes))
            .send("refund me")
            .await
            .unwrap();
        assert_has(prompt(&script).last().unwrap(), result);
    }
}
