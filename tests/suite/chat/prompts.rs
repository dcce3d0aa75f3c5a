//! Whatever has happened, the next prompt is one that every provider takes.

use a2a_runtime::prelude::*;
use a2a_runtime::testing::{ScriptedModel, TestAgent};
use a2a_runtime::{Llm, Message, ModelError, ModelErrorKind, Part, TaskState};
use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::last_prompt;
use crate::support::providers::{Provider, Say, StandIn, THOUGHT, well_formed};
use crate::support::*;

struct Varied(Llm);

#[a2a_agent(input_modes = ["text/plain", "application/json", "image/*", "application/pdf", "application/zip"])]
impl Varied {
    async fn run(&self, flow: &mut Flow, turn: &Turn) -> Result<()> {
        let text = turn.text();
        if text.contains("+write") {
            turn.write("Looking. ").await?;
        }
        if text.contains("+ask") {
            flow.ask::<bool>("sure", "Sure?").await?;
        }
        if text.contains("+anchor") {
            turn.tape().anchor("So far.").await?;
        }
        if text.contains("+aside") {
            self.0
                .chat(flow)
                .prompt("Think.")
                .tools(self)
                .text()
                .await?;
        }
        let mut chat = self.0.chat(flow).history(6, 20_000).tools(self);
        if text.contains("+prompt") {
            chat = chat.prompt("Be kind.");
        }
        chat.await?;
        if text.contains("+file") {
            turn.artifact(File::new("a.bin", "application/zip", vec![1]))
                .await?;
        }
        if text.contains("+late-anchor") {
            turn.tape().anchor("So far.").await?;
            turn.write("Noted.").await?;
        }
        if text.contains("+fail") {
            return Err("it broke".into());
        }
        Ok(())
    }

    /// Chats with no flow and no tools.
    #[skill]
    async fn plain(&self, turn: &Turn) -> Result<Reply> {
        self.0.chat(turn).system("Be brief.").await?;
        Ok(Reply::input_required("More?"))
    }

    /// Returns so many bytes.
    #[tool]
    fn fetch(&self, bytes: usize) -> String {
        "x".repeat(bytes)
    }

    /// Needs a yes.
    #[tool(confirm)]
    fn wipe(&self) {}

    /// Waits until it is canceled.
    #[tool]
    async fn hang(&self, flow: &mut Flow) -> Result<()> {
        Ok(flow.signal("never").await?)
    }

    /// Holds a chat of its own.
    #[tool]
    async fn consult(&self, flow: &mut Flow) -> Result<String> {
        Ok(self.0.chat(flow).tools(self).text().await?)
    }
}

fn random_message(random: &mut StdRng) -> Message {
    let moves = [
        "+write",
        "+ask",
        "+anchor",
        "+aside",
        "+prompt",
        "+file",
        "+late-anchor",
        "+fail",
    ];
    let chosen = moves.into_iter().filter(|_| random.random_bool(0.15));
    let mut parts = vec![Part::text(chosen.collect::<Vec<_>>().join(" "))];
    let types = [
        "image/png",
        "image/heic",
        "application/pdf",
        "application/zip",
        "text/plain",
    ];
    if random.random_bool(0.3) {
        parts.push(File::new("f", *types.choose(random).unwrap(), b"abc".to_vec()).into());
    }
    if random.random_bool(0.1) {
        parts.push(Part::data(json!({ "n": 1 })));
    }
    Message::new(parts)
}

fn random_reply(random: &mut StdRng) -> Say {
    let calls = [
        ("fetch", json!({ "bytes": 0 })),
        ("fetch", json!({ "bytes": 9000 })),
        ("fetch", json!({ "bytes": "some" })),
        ("wipe", json!({})),
        ("hang", json!({})),
        ("consult", json!({})),
        ("made up!", json!({})),
    ];
    match random.random_range(0..8) {
        0 => Say::Outage,
        1 => Say::text(" "),
        2..5 => Say::text("Fine."),
        count => {
            let chosen = (4..count).map(|_| calls.choose(random).unwrap().clone());
            Say::Calls(
                chosen
                    .map(|(name, arguments)| (name.into(), arguments))
                    .collect(),
            )
        }
    }
}

async fn hold_random_conversation(provider: Provider, seed: u64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let server = StandIn::start(provider, []).await;
    let mut agent = TestAgent::new(Varied(server.llm())).await.unwrap();
    for _ in 0..10 {
        server.replace_script((0..3).map(|_| random_reply(random)));
        let skill = if random.random_bool(0.2) {
            "plain"
        } else {
            "run"
        };
        let mut state = agent
            .call(skill, random_message(random))
            .await
            .unwrap()
            .state();
        while state == TaskState::InputRequired && random.random_bool(0.7) {
            let answer = *["yes", "no", "hm"].choose(random).unwrap();
            state = agent.send(answer).await.unwrap().state();
        }
        if matches!(state, TaskState::Working | TaskState::InputRequired) && random.random() {
            agent.cancel().await.unwrap();
        }
        assert_lacks(
            agent.failure().await.unwrap().unwrap_or_default(),
            "400 Bad",
        );
        if random.random_bool(0.4) {
            server.replace_script([]);
            let answer = agent.call("run", "And now?").await.unwrap();
            assert_eq!(
                answer.text(),
                "ok",
                "{provider:?} {seed}: {:?}",
                server.refusals()
            );
        }
    }
    for request in server.accepted() {
        assert_eq!(
            well_formed(&request),
            Ok(()),
            "{provider:?} {seed}: {request}"
        );
    }
    for refusal in server.refusals() {
        assert_lacks(&refusal, "Unexpected role");
        assert_lacks(&refusal, "alternate");
        assert_lacks(&refusal, "empty");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn after_any_history_each_provider_takes_the_next_prompt() {
    for seed in 0..scaled(100) as u64 {
        let numbered = Provider::ALL.into_iter().zip(0..);
        let hold = |(provider, number)| hold_random_conversation(provider, seed * 10 + number);
        join_all(numbered.map(hold)).await;
    }
}

async fn varied(model: &ScriptedModel) -> TestAgent {
    TestAgent::new(Varied(model.llm().retries(0)))
        .await
        .unwrap()
}

#[tokio::test]
async fn a_request_of_the_handler_stays_before_the_calls_when_its_chat_is_resumed() {
    let model = ScriptedModel::new().calls("wipe", json!({})).says("Done.");
    let mut agent = varied(&model).await;
    agent.send("+prompt").await.unwrap();
    agent.send("yes").await.unwrap();
    let expected = [
        "user: +prompt\n\nBe kind.",
        "assistant: [wipe]",
        "tool: null",
    ];
    assert_eq!(last_prompt(&model), expected);
}

#[tokio::test]
async fn a_question_of_the_flow_is_shown_without_its_schema() {
    let model = ScriptedModel::new().says("Done.");
    let mut agent = varied(&model).await;
    agent.send("+ask").await.unwrap();
    agent.send("yes").await.unwrap();
    assert_eq!(
        last_prompt(&model),
        ["user: +ask", "assistant: Sure?", "user: yes"]
    );
}

#[tokio::test]
async fn a_refused_image_is_named_and_never_sent_again() {
    let server = StandIn::start(Provider::OpenAi, []).await;
    let mut agent = TestAgent::new(Varied(server.llm())).await.unwrap();
    for file in [("good.png", "image/png"), ("bad.heic", "image/heic")] {
        let answer = agent
            .send(File::new(file.0, file.1, vec![1]))
            .await
            .unwrap();
        assert_eq!(answer.text(), "ok");
    }
    let refusals = server.refusals().len();
    assert_eq!(agent.send("And now?").await.unwrap().text(), "ok");
    assert_eq!(server.refusals().len(), refusals);
    let last = server.accepted().pop().unwrap();
    assert_has(&last, "data:image/png");
    assert_has(
        &last,
        "[attached: bad.heic (image/heic)] You cannot see this file.",
    );
}

#[tokio::test]
async fn a_failed_turn_is_kept_unless_it_makes_the_next_one_fail() {
    let failure = |kind| ModelError::new(kind, "no");
    let model = ScriptedModel::new().fails(failure(ModelErrorKind::Final));
    let model = model.fails(failure(ModelErrorKind::Retryable));
    let model = model.fails(failure(ModelErrorKind::Final)).says("Hello.");
    let mut agent = varied(&model).await;
    agent.send("poison").await.unwrap();
    assert_eq!(
        agent.send("again").await.unwrap().state(),
        TaskState::Failed
    );
    assert_eq!(last_prompt(&model), ["user: poison\n\nagain"]);
    assert_eq!(agent.send("hi").await.unwrap().text(), "Hello.");
    let notice = "system: Some earlier messages of the conversation are left out.";
    assert_eq!(last_prompt(&model), [notice, "user: hi"]);
}

#[tokio::test]
async fn provider_data_goes_back_on_later_turns_and_is_never_shown() {
    for (provider, sent) in [
        (Provider::DeepSeek, THOUGHT),
        (Provider::Gemini3, "signed:"),
    ] {
        let script = [Say::call("fetch", json!({ "bytes": 1 })), Say::text("One.")];
        let server = StandIn::start(provider, script).await;
        let place = Place::sqlite();
        let serve = || start(a2a_runtime::serve(Varied(server.llm())).store(&place.name));
        let first = serve().await;
        let task = first.say("go").await;
        assert_lacks(&task, sent);
        first.server.shutdown().await;

        serve().await.send(following(&task, "more")).await;
        let requests = server.accepted();
        let messages = items(&requests[2]["messages"]);
        assert_has(&messages[1], sent);
        assert_eq!(messages[..3], *items(&requests[1]["messages"]));
        if provider == Provider::DeepSeek {
            assert_eq!(messages[3]["reasoning_content"], THOUGHT);
        }
    }
}

/// The entries are those that 0.1 wrote for a chat with two steps, canceled in the second.
#[tokio::test]
async fn a_chat_that_was_stored_in_format_1_gives_a_good_prompt() {
    let model = ScriptedModel::new().says("-").says("Yes.");
    let place = Place::sqlite();
    let serve = || start(a2a_runtime::serve(Varied(model.llm())).store(&place.name));
    let first = serve().await;
    let task = first.say("go").await;
    first.server.shutdown().await;

    let call = |id| json!({ "tool_call": { "id": id, "name": "fetch", "arguments": "{}" } });
    let result = |id, output| json!({ "tool_result": { "id": id, "output": output } });
    let entries = [
        json!({ "chunk": { "artifact": "answer-1", "text": "Let me see.", "append": false } }),
        json!({ "usage": { "input_tokens": 7, "output_tokens": 3 } }),
        call("a"),
        call("b"),
        result("b", "two"),
        result("a", "one"),
        json!({ "chunk": { "artifact": "answer-1", "text": "\n\nMore.", "append": true } }),
        call("a"),
        json!({ "status": { "state": "TASK_STATE_CANCELED" } }),
    ];
    let database = rusqlite::Connection::open(&place.name).unwrap();
    database
        .execute("DELETE FROM a2a_entries WHERE seq > 0", [])
        .unwrap();
    let insert = "INSERT INTO a2a_entries (task_id, seq, agent, owner, at, kind, body)
        SELECT id, ?, agent, owner, updated, ?, ? FROM a2a_tasks";
    for (entry, number) in entries.iter().zip(1..) {
        let kind = entry.as_object().unwrap().keys().next();
        database
            .execute(insert, (number, kind, entry.to_string()))
            .unwrap();
    }
    database
        .execute("UPDATE a2a_tasks SET length = 10, state = 'canceled'", [])
        .unwrap();
    drop(database);

    serve().await.send(following(&task, "Still there?")).await;
    let expected = [
        "user: go",
        "assistant: Let me see.[fetch][fetch]",
        "tool: one",
        "tool: two",
        "assistant: More.[fetch]",
        "tool: The call was interrupted, and may or may not have had its effect.",
        "assistant: (No answer was given.)",
        "user: Still there?",
    ];
    assert_eq!(last_prompt(&model), expected);
}
