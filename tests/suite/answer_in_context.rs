//! Answers from chat front ends, which name a context and never a task.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use a2a_runtime::Auth;
use a2a_runtime::prelude::*;
use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    a_message_with_only_a_context_answers_the_task_that_waits,
    a_resend_runs_once_and_never_answers_the_next_question,
    copies_that_arrive_together_run_once,
);

/// Asks twice.
#[derive(Default)]
struct Interview {
    runs: AtomicUsize,
}

#[a2a_agent]
impl Interview {
    async fn run(&self, flow: &mut Flow) -> Result<String> {
        let count = async |_key| Ok(self.runs.fetch_add(1, Ordering::SeqCst));
        flow.step("count", count).await?;
        let city: String = flow.ask("city", "Which city?").await?;
        let day: String = flow.ask("day", "Which day?").await?;
        Ok(format!("{city} on {day}"))
    }
}

async fn interviewer(place: &Place, interview: &Arc<Interview>) -> Running {
    let server = a2a_runtime::serve(interview.clone()).store(&place.name);
    start(server.answer_in_context(true)).await
}

fn in_context(context: &str, text: &str) -> Value {
    with(says(text), "contextId", context)
}

async fn a_message_with_only_a_context_answers_the_task_that_waits(place: Place) {
    let agent = interviewer(&place, &Arc::default()).await;
    let context = uuid();
    let asked = agent.send(in_context(&context, "hello")).await;
    let elsewhere = agent.send(in_context(&uuid(), "hello")).await;
    assert_ne!(elsewhere["id"], asked["id"]);

    let asked_again = agent.send(in_context(&context, "Oslo")).await;
    assert_eq!(asked_again["id"], asked["id"]);
    assert_eq!(status_text(&asked_again), "Which day?");
    let events = agent
        .stream(in_context(&context, "Friday"))
        .await
        .rest()
        .await;
    assert_eq!(assembled(&events), "Oslo on Friday");

    let next = agent.send(in_context(&context, "hello")).await;
    assert_ne!(next["id"], asked["id"]);
    assert_eq!(status_text(&next), "Which city?");
}

async fn a_resend_runs_once_and_never_answers_the_next_question(place: Place) {
    let interview = Arc::default();
    let mut agent = interviewer(&place, &interview).await;
    let context = uuid();
    let messages = ["hello", "Oslo", "Friday", "again"].map(|text| in_context(&context, text));
    let mut results = Vec::new();
    for message in &messages {
        results.push(agent.send(message.clone()).await);
        if place.name != "memory" {
            agent.server.shutdown().await;
            agent = interviewer(&place, &interview).await;
        }
        for (earlier, result) in messages.iter().zip(&results) {
            assert_eq!(&agent.send(earlier.clone()).await, result);
        }
    }
    assert_eq!(output(&results[2]), "Oslo on Friday");
    assert_eq!(status_text(&agent.get(&results[3]).await), "Which city?");
    assert_eq!(interview.runs.load(Ordering::SeqCst), 2);
}

async fn copies_that_arrive_together_run_once(place: Place) {
    let interview = Arc::default();
    let mut replicas = vec![interviewer(&place, &interview).await];
    if place.database.is_some() {
        replicas.push(interviewer(&place, &interview).await);
    }
    let rounds = 10;
    for _ in 0..rounds {
        let context = uuid();
        for (text, expected) in [
            ("hello", "Which city?"),
            ("Oslo", "Which day?"),
            ("Friday", "Oslo on Friday"),
        ] {
            let message = in_context(&context, text);
            let senders = replicas.iter().cycle().take(6);
            for task in join_all(senders.map(|replica| replica.send(message.clone()))).await {
                assert_eq!(status_text(&task) + &output(&task), expected);
            }
        }
    }
    assert_eq!(interview.runs.load(Ordering::SeqCst), rounds);
}

#[tokio::test]
async fn another_caller_or_another_skill_starts_a_task_of_its_own() {
    let tokens = Auth::bearer_tokens([("ann", "a"), ("bob", "b")]);
    let agent = probe_with(|server| server.auth(tokens).answer_in_context(true)).await;
    let ann = agent.bearer("a");
    let asked = ann.say("ask").await;

    let by_bob = agent.bearer("b").send(following(&asked, "Oslo")).await;
    assert_eq!(output(&by_bob), "Oslo");
    let order = for_skill("total", json!({ "order": { "lines": [] } }));
    let order = with(order, "contextId", asked["contextId"].clone());
    assert_ne!(ann.send(order).await["id"], asked["id"]);
    assert_eq!(state(&ann.get(&asked).await), "INPUT_REQUIRED");
}

#[tokio::test]
async fn it_is_off_unless_the_environment_turns_it_on() {
    for (value, expected) in [
        ("", "Oslo"),
        ("False", "Oslo"),
        ("0", "Oslo"),
        (" TRUE\r", "Weather in Oslo"),
        ("1", "Weather in Oslo"),
        ("yes", "Weather in Oslo"),
    ] {
        let agent = Process::probe("memory", &[("A2A_ANSWER_IN_CONTEXT", value)]);
        let asked = agent.say("ask").await;
        let answered = agent.send(following(&asked, "Oslo")).await;
        assert_eq!(output(&answered), expected, "{value:?}");
    }
    let misspelt = Process::try_probe("memory", &[("A2A_ANSWER_IN_CONTEXT", "ture")]);
    let expected = "A2A_ANSWER_IN_CONTEXT is \"ture\", but a switch is";
    assert_has(misspelt.err().unwrap(), expected);
}
