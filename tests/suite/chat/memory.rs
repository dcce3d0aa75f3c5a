//! Long conversations: what the model still knows, and what a turn costs.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use a2a_runtime::prelude::*;
use a2a_runtime::testing::{ScriptedModel, TestAgent};
use a2a_runtime::{
    Completion, EntryKind, Llm, Model, ModelError, ModelErrorKind, Prompt, PromptMessage, Tokens,
};
use base64::Engine;
use tokio::sync::Semaphore;

use super::{calling, last_prompt};
use crate::support::*;

on_every_store!(
    an_upload_does_not_slow_later_turns,
    a_turn_that_ends_after_a_summary_is_not_lost,
);

/// Knows the words of its prompt that start with `#`. It lists them as a summary or when asked,
/// and else says "ok".
#[derive(Clone, Default)]
struct Rememberer {
    most_bytes: Option<usize>,
    /// Of each prompt: its size, and whether it asked for a summary.
    prompts: Arc<Mutex<Vec<(usize, bool)>>>,
}

impl Model for Rememberer {
    async fn complete(&self, prompt: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        let texts = || prompt.messages.iter().map(PromptMessage::text);
        let bytes = texts().map(str::len).sum();
        if self.most_bytes.is_some_and(|most| bytes > most) {
            return Err(ModelError::new(ModelErrorKind::PromptTooLong, "too long").into());
        }
        let is_summary = prompt.tools.is_empty();
        self.prompts.lock().unwrap().push((bytes, is_summary));
        let last = texts().next_back().unwrap();
        if !is_summary && let Some(bytes) = last.strip_prefix("fetch ") {
            let bytes: usize = bytes.parse()?;
            return Ok(calling(&[("fetch", json!({ "bytes": bytes }))]));
        }
        if !is_summary && !last.ends_with("facts?") {
            return Ok(Completion::from_text("ok"));
        }
        let words = texts().flat_map(str::split_whitespace);
        let facts: BTreeSet<_> = words.filter(|word| word.starts_with('#')).collect();
        let facts = Vec::from_iter(facts).join(" ");
        Ok(Completion::from_text(format!("Facts: {facts}")))
    }
}

impl Rememberer {
    fn llm(&self) -> Llm {
        Llm::new(self.clone())
    }

    fn summaries(&self) -> usize {
        self.prompts
            .lock()
            .unwrap()
            .iter()
            .filter(|it| it.1)
            .count()
    }

    fn largest_prompt(&self) -> usize {
        self.prompts
            .lock()
            .unwrap()
            .drain(..)
            .map(|it| it.0)
            .max()
            .unwrap()
    }
}

static MAY_CHAT: Semaphore = Semaphore::const_new(0);

struct Companion(Llm);

#[a2a_agent(input_modes = ["text/plain", "image/*", "application/pdf"])]
impl Companion {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self.0.chat(turn).tools(self).await?)
    }

    /// Keeps the whole conversation in one task.
    #[skill]
    async fn endless(&self, turn: &Turn) -> Result<Reply> {
        self.0.chat(turn).history(4, 9999).tools(self).await?;
        Ok(Reply::input_required("And?"))
    }

    /// Takes a message with no chat.
    #[skill]
    async fn file(&self, turn: &Turn) -> Reply {
        if turn.text() == "later" {
            return Reply::input_required("What?");
        }
        Reply::text("filed")
    }

    /// Chats with no history.
    #[skill]
    async fn forgetful(&self, turn: &Turn) -> Result<()> {
        Ok(self.0.chat(turn).history(0, 0).tools(self).await?)
    }

    /// Chats once it is told to.
    #[skill]
    async fn patient(&self, flow: &mut Flow) -> Result<()> {
        // Within a step, a pause does not suspend the flow, so its first turn goes on.
        let pause = async |_| {
            MAY_CHAT.acquire().await?.forget();
            Ok(())
        };
        flow.step("pause", pause).await?;
        Ok(self.0.chat(flow).tools(self).await?)
    }

    /// Chats in a branch.
    #[skill]
    async fn branched(&self, flow: &mut Flow) -> Result<()> {
        Ok(self.0.chat(&flow.branch("aside")).history(1, 9999).await?)
    }

    /// Returns so many bytes.
    #[tool]
    fn fetch(&self, bytes: usize) -> String {
        "x".repeat(bytes)
    }
}

async fn companion(llm: Llm, place: &Place) -> Running {
    start(a2a_runtime::serve(Companion(llm)).store(&place.name)).await
}

fn to_skill(skill: &str, message: Value) -> Value {
    with(message, "metadata", json!({ "skillId": skill }))
}

/// The time of each of so many turns.
async fn chatter(agent: &Wire, task: &Value, turns: usize) -> Vec<Duration> {
    let mut times = Vec::new();
    for _ in 0..turns {
        let began = Instant::now();
        let answer = agent.send(following(task, "Some small talk.")).await;
        times.push(began.elapsed());
        assert_eq!(output(&answer), "ok");
    }
    times
}

/// Load on the machine only adds time, so the quick turns tell the cost best.
fn lower_quartile(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 4]
}

async fn two_thousand_turns(place: Place) {
    let model = Rememberer::default();
    let agent = companion(model.llm(), &place).await;
    let long = agent.say("I am #Ada").await;
    chatter(&agent, &long, 1900).await;
    let short = agent.say("I am #Bob").await;
    chatter(&agent, &short, 100).await;
    let summaries = model.summaries();
    assert!((70..80).contains(&summaries), "{summaries} summaries");

    // In turns, so that both meet the same load.
    let mut early = Vec::new();
    let mut late = Vec::new();
    for _ in 0..104 {
        early.extend(chatter(&agent, &short, 1).await);
        late.extend(chatter(&agent, &long, 1).await);
    }
    let early = lower_quartile(early);
    let late = lower_quartile(late);
    println!("a turn from 100 on: {early:?}; up to 2,000: {late:?}");
    assert!(late < early * 2, "{early:?} has become {late:?}");
    assert!(model.largest_prompt() < 2000);
    assert_eq!(
        output(&agent.send(following(&long, "facts?")).await),
        "Facts: #Ada"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn two_thousand_turns_keep_their_first_fact_and_their_cost() {
    two_thousand_turns(Place::memory()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes a minute"]
async fn two_thousand_turns_on_sqlite() {
    two_thousand_turns(Place::sqlite()).await;
}

async fn an_upload_does_not_slow_later_turns(place: Place) {
    let agent = companion(Rememberer::default().llm(), &place).await;
    let raw = base64::engine::general_purpose::STANDARD.encode(vec![7; 11 << 20]);
    let file = json!({ "raw": raw, "mediaType": "application/pdf", "filename": "big.pdf" });
    let upload = with_parts(json!([{ "text": "See #contract" }, file]));
    let heavy = agent.send(to_skill("file", upload)).await;
    let light = agent.say("See #note").await;

    let mut without = Vec::new();
    let mut after = Vec::new();
    for _ in 0..16 {
        without.extend(chatter(&agent, &light, 1).await);
        after.extend(chatter(&agent, &heavy, 1).await);
    }
    let without = lower_quartile(without);
    let after = lower_quartile(after);
    println!("a turn with no upload: {without:?}; after one: {after:?}");
    assert!(after < without * 3, "{without:?} has become {after:?}");
    assert_eq!(
        output(&agent.send(following(&heavy, "facts?")).await),
        "Facts: #contract"
    );
}

#[tokio::test]
async fn a_photo_is_still_seen_in_later_turns_and_a_larger_file_is_named() {
    let model = ScriptedModel::new().says("Nice.").says("Red.");
    let place = Place::sqlite();
    let agent = companion(model.llm(), &place).await;
    let image = |name, bytes: usize| {
        let raw = base64::engine::general_purpose::STANDARD.encode(vec![7; bytes]);
        json!({ "raw": raw, "mediaType": "image/png", "filename": name })
    };
    let parts = json!([image("photo", 2 << 20), image("scan", 6 << 20)]);
    let task = agent.send(with_parts(parts)).await;
    assert_eq!(last_prompt(&model), ["user: <photo><scan>"]);
    agent.send(following(&task, "Colour?")).await;
    assert_eq!(
        last_prompt(&model)[0],
        "user: [attached: scan (image/png)]<photo>"
    );
}

async fn a_turn_that_ends_after_a_summary_is_not_lost(place: Place) {
    let model = Rememberer::default();
    let agent = companion(model.llm(), &place).await;
    let waiting = agent.send(to_skill("file", says("later"))).await;
    chatter(&agent, &waiting, 55).await;
    assert_eq!(model.summaries(), 1);
    agent.send(answering(&waiting, "#late")).await;
    chatter(&agent, &waiting, 30).await;
    assert_eq!(model.summaries(), 2);
    assert_eq!(
        output(&agent.send(following(&waiting, "facts?")).await),
        "Facts: #late"
    );
}

#[tokio::test]
async fn the_turns_of_one_task_are_summarised_too_and_the_tape_stays_whole() {
    let model = Rememberer::default();
    let mut agent = TestAgent::new(Companion(model.llm())).await.unwrap();
    agent.call("endless", "#a").await.unwrap();
    for fact in 'b'..='m' {
        agent.send(format!("#{fact}")).await.unwrap();
    }
    assert_eq!(model.summaries(), 3);
    let answer = agent.call("run", "facts?").await.unwrap();
    assert_eq!(
        answer.text(),
        "Facts: #a #b #c #d #e #f #g #h #i #j #k #l #m"
    );
    let tape = agent.tape().await.unwrap();
    assert!(tape.iter().all(|entry| entry.kind() != EntryKind::Anchor));
    assert_eq!(
        tape.iter()
            .filter(|it| it.kind() == EntryKind::Caller)
            .count(),
        14
    );
}

#[tokio::test]
async fn a_long_conversation_with_no_summary_yet_is_summarised_in_parts() {
    let model = Rememberer::default();
    let mut agent = TestAgent::new(Companion(model.llm())).await.unwrap();
    for fact in 0..8 {
        agent
            .call("file", format!("#{fact} {}", "x".repeat(30_000)))
            .await
            .unwrap();
    }
    let answer = agent.call("run", "facts?").await.unwrap();
    assert_eq!(answer.text(), "Facts: #0 #1 #2 #3 #4 #5 #6 #7");
    assert!(model.largest_prompt() < 70_000);
}

#[tokio::test]
async fn a_large_result_is_cut_in_the_prompt_and_costs_no_history() {
    let model = Rememberer::default();
    let mut agent = TestAgent::new(Companion(model.llm())).await.unwrap();
    for text in ["I am #Ada", "fetch 70000", "fetch 2000000"] {
        agent.send(text).await.unwrap();
    }
    assert_eq!(agent.send("facts?").await.unwrap().text(), "Facts: #Ada");
    assert_eq!(model.summaries(), 0);
    assert!(model.largest_prompt() < 34_000);
    let tape = agent.tape().await.unwrap();
    let result = tape
        .iter()
        .rfind(|it| it.kind() == EntryKind::ToolResult)
        .unwrap();
    assert_eq!(
        result.data().unwrap()["output"].as_str().unwrap().len(),
        2_000_000
    );
}

#[tokio::test]
async fn a_prompt_that_is_too_long_for_the_model_is_summarised_or_cut() {
    let model = Rememberer {
        most_bytes: Some(4000),
        ..Rememberer::default()
    };
    let mut agent = TestAgent::new(Companion(model.llm())).await.unwrap();
    for fact in 0..8 {
        let answer = agent
            .send(format!("#{fact} {}", "x".repeat(900)))
            .await
            .unwrap();
        assert_eq!(answer.text(), "ok");
    }
    assert_eq!(agent.send("fetch 15000").await.unwrap().text(), "ok");
    agent
        .send(format!("#8 {}", "x".repeat(9000)))
        .await
        .unwrap();
    assert_has(agent.failure().await.unwrap().unwrap(), "too long");
    let answer = agent.send("facts?").await.unwrap();
    assert_eq!(answer.text(), "Facts: #0 #1 #2 #3 #4 #5 #6 #7 #8");
}

#[tokio::test]
async fn a_chat_that_cannot_summarise_says_that_turns_are_missing() {
    let notice = "system: Some earlier messages of the conversation are left out.";
    let model = ScriptedModel::new().says("ok");
    let mut agent = TestAgent::new(Companion(model.llm())).await.unwrap();
    for _ in 0..6 {
        agent.call("file", "old").await.unwrap();
    }
    agent.call("branched", "now").await.unwrap();
    assert_eq!(
        last_prompt(&model),
        [notice, "user: old", "assistant: filed", "user: now"]
    );

    let model = model.calls("fetch", json!({ "bytes": 5000 })).says("ok");
    agent.call("forgetful", "now").await.unwrap();
    assert_eq!(last_prompt(&model)[0], "user: now");
    assert_eq!(last_prompt(&model)[2].len(), "tool: ".len() + 5000);

    let model = model
        .fails(ModelError::new(ModelErrorKind::Final, "no"))
        .says("ok");
    assert_eq!(agent.call("endless", "now").await.unwrap().text(), "And?");
    assert_eq!(last_prompt(&model)[0], notice);
}

#[tokio::test]
async fn the_first_task_of_a_conversation_knows_the_turns_that_overtook_it() {
    let agent = companion(Rememberer::default().llm(), &Place::memory()).await;
    let first = agent.begin(to_skill("patient", says("Any facts?"))).await;
    agent.send(following(&first, "Note #later")).await;
    MAY_CHAT.add_permits(1);
    assert_eq!(output(&agent.settled(&first).await), "Facts: #later");
}

#[tokio::test]
async fn a_new_context_on_a_fixed_tape_knows_the_earlier_turns() {
    let server = in_memory(Companion(Rememberer::default().llm()));
    let agent = start(server.tape_mode("fixed").tape_name("one")).await;
    agent.say("Note #earlier").await;
    assert_eq!(output(&agent.say("Any facts?").await), "Facts: #earlier");
}
