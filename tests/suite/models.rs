//! What is done for every model: retries, fallbacks, `<think>`, `ask` and `parse`.

use std::error::Error as _;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use a2a_runtime::prelude::*;
use a2a_runtime::testing::{ScriptedModel, TestAgent};
use a2a_runtime::{
    Completion, Llm, Model, ModelError, ModelErrorKind, Prompt, PromptMessage, ProviderData,
    TaskState, Tokens, ToolCall, Usage,
};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::*;

pub async fn complete(llm: &Llm, prompt: &Prompt) -> Result<Completion, ModelError> {
    Ok(llm.complete(prompt, &mut Tokens::default()).await?)
}

pub async fn failure_kind(llm: &Llm, prompt: &Prompt) -> ModelErrorKind {
    complete(llm, prompt).await.unwrap_err().kind()
}

pub fn go() -> Prompt {
    Prompt::new([PromptMessage::user("go")])
}

struct Chatter(Llm);

#[a2a_agent]
impl Chatter {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self.0.chat(turn).await?)
    }
}

fn outage() -> ModelError {
    ModelError::new(ModelErrorKind::Retryable, "down").with_wait(Duration::ZERO)
}

fn failing(kind: ModelErrorKind) -> ScriptedModel {
    ScriptedModel::new().fails(ModelError::new(kind, format!("{kind:?}")))
}

/// Sends these pieces of text. The first `failures` times, it then fails.
struct Pieces {
    pieces: Vec<String>,
    failures: usize,
    tries: AtomicUsize,
}

fn pieces(pieces: &[&str], failures: usize) -> Llm {
    Llm::new(Pieces {
        pieces: pieces.iter().map(|piece| piece.to_string()).collect(),
        failures,
        tries: AtomicUsize::new(0),
    })
}

impl Model for Pieces {
    async fn complete(&self, _: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        for piece in &self.pieces {
            tokens.send(piece).await?;
        }
        if self.tries.fetch_add(1, Ordering::SeqCst) < self.failures {
            return Err(outage().into());
        }
        Ok(Completion::default())
    }
}

/// Adds a prefix to the reply of another model.
struct Prefixed(Llm);

impl Model for Prefixed {
    async fn complete(&self, prompt: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        tokens.send("Bot: ").await?;
        self.0.complete(prompt, tokens).await
    }
}

#[tokio::test]
async fn a_model_of_ones_own_is_retried_after_the_wait_that_it_names() {
    let wait = Duration::from_millis(700);
    let model = ScriptedModel::new().fails(outage().with_wait(wait));
    let llm = model.says("Back.").llm();
    let started = Instant::now();
    assert_eq!(llm.ask("go").text().await.unwrap(), "Back.");
    assert!(started.elapsed() >= wait);
}

#[tokio::test]
async fn other_failures_are_not_retried_and_keep_their_kind() {
    use ModelErrorKind::{FileRefused, Final, PromptTooLong};
    for kind in [PromptTooLong, FileRefused, Final] {
        let model = failing(kind).says("never");
        let error = Llm::new(model.llm()).ask("go").text().await.unwrap_err();
        let cause: &ModelError = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(cause.kind(), kind);
        assert_eq!(format!("{error:#}"), format!("the model failed: {kind:?}"));
        assert_eq!(model.prompts().len(), 1);
    }
}

#[tokio::test]
async fn the_retries_of_nested_models_do_not_multiply() {
    let model = (0..30).fold(ScriptedModel::new(), |model, _| model.fails(outage()));
    let llm = Llm::new(Llm::new(model.llm().retries(2)));
    assert_eq!(failure_kind(&llm, &go()).await, ModelErrorKind::Final);
    assert_eq!(model.prompts().len(), 3);
}

#[tokio::test]
async fn text_that_has_gone_out_is_followed_by_no_retry_and_no_fallback() {
    let fallback = ScriptedModel::new().says("never");
    let llm = pieces(&["half"], 1).or(fallback.llm());
    let mut agent = TestAgent::new(Chatter(llm)).await.unwrap();
    assert_eq!(agent.send("go").await.unwrap().state(), TaskState::Failed);
    assert_eq!(fallback.prompts(), []);
}

#[tokio::test]
async fn text_that_nobody_has_seen_is_dropped_for_the_next_try() {
    let text = pieces(&["Once."], 2).ask("go").text().await;
    assert_eq!(text.unwrap(), "Once.");

    let fallback = ScriptedModel::new().says("Instead.");
    let llm = pieces(&["<think>hm"], 9).or(fallback.llm());
    let mut agent = TestAgent::new(Chatter(llm)).await.unwrap();
    assert_eq!(agent.send("go").await.unwrap().text(), "Instead.");
}

#[tokio::test]
async fn when_the_fallback_fails_too_both_causes_are_told_with_the_kind_that_can_be_mended() {
    use ModelErrorKind::{Final, PromptTooLong};
    for (first, second) in [(Final, PromptTooLong), (PromptTooLong, Final)] {
        let llm = failing(first).llm().or(failing(second));
        let error = complete(&llm, &go()).await.unwrap_err();
        assert_eq!(error.kind(), PromptTooLong);
        assert_has(error, &format!("{first:?}; and its fallback: {second:?}"));
    }
}

#[tokio::test]
async fn a_wrapped_model_is_still_retried_and_filtered() {
    let model = ScriptedModel::new().fails(outage());
    let llm = Llm::new(Prefixed(model.says("<think>hm</think> Hi.").llm()));
    let mut agent = TestAgent::new(Chatter(llm)).await.unwrap();
    assert_eq!(agent.send("go").await.unwrap().text(), "Bot: Hi.");
}

#[tokio::test]
async fn leading_thoughts_are_left_out_wherever_the_stream_is_cut() {
    let cases = [
        ("<think>é < </thin é</think>\n\nHé there", "Hé there"),
        (" \n<think></think>Hi", "Hi"),
        ("<think>a</think><think>b</think>", "<think>b</think>"),
        ("Use <think>a</think>", "Use <think>a</think>"),
        ("  <thinker>", "  <thinker>"),
        ("< think>", "< think>"),
        ("<thi", "<thi"),
        (" ", " "),
    ];
    let mut random = StdRng::seed_from_u64(1);
    for (text, answer) in cases {
        for _ in 0..100 {
            let cut = text.split_inclusive(|_| random.random_bool(0.3));
            let cut: Vec<_> = cut.collect();
            let got = pieces(&cut, 0).ask("go").text().await.unwrap();
            assert_eq!(got, answer, "{cut:?}");
        }
    }
    let unclosed = pieces(&["<think>hm"], 0).ask("go").text().await;
    assert_has(format!("{:#}", unclosed.unwrap_err()), "inside `<think>`");
}

#[tokio::test]
async fn a_model_that_does_not_stream_can_return_its_text() {
    struct Whole;

    impl Model for Whole {
        async fn complete(&self, _: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
            Ok(Completion::from_text("<think>hm</think>All of it."))
        }
    }

    let llm = Llm::new(Llm::new(Whole));
    let mut agent = TestAgent::new(Chatter(llm)).await.unwrap();
    assert_eq!(agent.send("go").await.unwrap().text(), "All of it.");
}

#[tokio::test]
async fn each_call_of_a_reply_gets_an_id_of_its_own() {
    let calls = ["a", "a", ""].map(|id| ToolCall::new(id, "price", "{}"));
    let model = ScriptedModel::new().replies(Completion::from_calls(calls));
    let calls = complete(&model.llm(), &go()).await.unwrap().calls;
    assert_eq!(calls[0].id, "a");
    assert_eq!([calls[1].id.len(), calls[2].id.len()], [9, 9]);
    assert_ne!(calls[1].id, calls[2].id);
}

#[test]
fn a_reply_can_be_recorded_and_its_provider_data_is_for_its_sender_alone() {
    let data = ProviderData::new("m@host", json!({ "reasoning": "private" }));
    let mut reply = Completion::from_calls([ToolCall::new("1", "price", "{}")]);
    reply.text = "One moment.".into();
    reply.usage = Some(Usage::new(7, 3));
    reply.provider_data = Some(data.clone());
    reply.calls[0].provider_data = Some(data.clone());
    let read: Completion = serde_json::from_value(json!(reply)).unwrap();
    assert_eq!(read, reply);
    assert_eq!(data.for_model("m@host").unwrap()["reasoning"], "private");
    assert_eq!(data.for_model("m@other"), None);
    assert_lacks(format!("{reply:?}"), "private");
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Ticket {
    #[schemars(range(max = 5))]
    priority: u8,
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_asked_for_again_with_the_reason() {
    let model = ScriptedModel::new()
        .says("No idea.")
        .says(r#"{"priority": 9}"#)
        .says(r#"{"priority": 2.0}"#);
    let llm = model.llm();
    let ticket = llm.ask("Rate it.").system("Be fair.").parse::<Ticket>();
    assert_eq!(ticket.await.unwrap(), Ticket { priority: 2 });
    let last = model.prompts().pop().unwrap();
    assert_eq!(last.schema.unwrap()["required"], json!(["priority"]));
    assert!(last.messages[0].text().starts_with("Be fair.\n"));
    assert_has(last.messages[3].text(), "not JSON");
    assert_has(last.messages[5].text(), "`$.priority` must be");
}

#[tokio::test]
async fn parse_gives_up_after_three_answers() {
    let model = (0..9).fold(ScriptedModel::new(), |model, _| model.says("{}"));
    let error = model.llm().ask("go").parse::<Ticket>().await.unwrap_err();
    assert_has(format!("{error:#}"), "did not fit in 3 tries: `$.priority`");
    assert_eq!(model.prompts().len(), 3);
}

#[tokio::test]
async fn a_value_that_is_no_object_is_taken_with_or_without_its_wrapper() {
    let model = ScriptedModel::new()
        .says(r#"{"value": true}"#)
        .says("false");
    let llm = model.says(r#"{"value": null}"#).llm();
    assert!(llm.ask("go").parse::<bool>().await.unwrap());
    assert!(!llm.ask("go").parse::<bool>().await.unwrap());
    assert_eq!(llm.ask("go").parse::<Option<Ticket>>().await.unwrap(), None);
}

/// `tests/model/README.md` says how to start the server.
pub fn real_model() -> Llm {
    let base = std::env::var("LLAMA_URL").expect("LLAMA_URL is not set");
    let builder = Llm::builder("smol").api_base(format!("{base}/v1"));
    builder.api_key("test").build().unwrap()
}

#[tokio::test]
#[ignore = "needs llama.cpp serving a model at LLAMA_URL"]
async fn real_model_completes_a_parse() {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Person {
        name: String,
        age: u8,
    }

    let llm = real_model();
    let ask = llm.ask("Anna is 31 years old. Give her name and age.");
    let person: Person = ask.parse().await.unwrap();
    assert_eq!((person.name.as_str(), person.age), ("Anna", 31));
}

#[tokio::test]
#[ignore = "needs llama.cpp serving a model at LLAMA_URL"]
async fn real_model_is_held_to_a_schema_that_is_no_object() {
    #[derive(Debug, Deserialize, JsonSchema)]
    enum Colour {
        /// As blood.
        Red,
        Green,
    }

    let llm = real_model();
    let colour = llm.ask("Name a colour.").parse::<Colour>().await;
    assert!(colour.is_ok(), "{colour:?}");
}

#[tokio::test]
#[ignore = "needs llama.cpp serving a model at LLAMA_URL"]
async fn real_model_says_that_a_prompt_is_too_long_or_a_file_refused() {
    let long = Prompt::new([PromptMessage::user("word ".repeat(20_000))]);
    let kind = failure_kind(&real_model(), &long).await;
    assert_eq!(kind, ModelErrorKind::PromptTooLong);
    for media_type in ["image/png", "application/pdf"] {
        let file = File::new("a", media_type, vec![1]);
        let prompt = Prompt::new([PromptMessage::user("Look.").with_files([file])]);
        let error = complete(&real_model(), &prompt).await.unwrap_err();
        assert_eq!(error.kind(), ModelErrorKind::FileRefused, "{error}");
    }
}
