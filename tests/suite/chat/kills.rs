//! Real processes, killed in the middle of a chat.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const REQUEST_ID: &str = "0b9f6c1e-5d0a-4c57-9a53-7e2f4b8d1c60";

fn start_probe(place: &Place, events: &Path, halt_at: Option<usize>) -> Process {
    let mut command = Command::new(example("chat-probe"));
    command.env("STORE", &place.name).env("EVENTS", events);
    command.envs(halt_at.map(|point| ("HALT_AT", point.to_string())));
    Process::start(&mut command, &[]).unwrap()
}

/// Says yes to all. Its messages have fixed ids, so holding it again sends none twice.
async fn dialogue(agent: &Wire) -> Value {
    let mut task = agent.begin(with(says("go"), "messageId", REQUEST_ID)).await;
    for _ in 0..100 {
        task = agent.settled(&task).await;
        if state(&task) != "INPUT_REQUIRED" {
            return task;
        }
        let id = task["status"]["message"]["messageId"].clone();
        agent
            .begin(with(answering(&task, "yes"), "messageId", id))
            .await;
    }
    panic!("it keeps asking: {task}");
}

fn count(place: &Place, condition: &str) -> usize {
    let database = rusqlite::Connection::open(&place.name).unwrap();
    let sql = format!("SELECT count(*) FROM a2a_entries WHERE {condition}");
    database
        .query_row(&sql, [], |row| row.get::<_, u32>(0))
        .unwrap() as usize
}

/// What follows `name` in each of its events.
fn details<'a>(events: &'a str, name: &str) -> Vec<&'a str> {
    let split = events.lines().filter_map(|line| line.split_once(' '));
    split.filter(|it| it.0 == name).map(|it| it.1).collect()
}

/// Returns false if the chat had ended before this point.
async fn survives_a_kill_at(point: usize) -> bool {
    let place = Place::sqlite();
    let file = place.folder.as_ref().unwrap().path().join("events");
    let mut first = start_probe(&place, &file, Some(point));
    tokio::select! {
        _ = dialogue(&first) => return false,
        () = first.logs("halted") => {}
    }
    first.kill();
    let recorded_replies = count(&place, "kind = 'reply'");
    let before = std::fs::read_to_string(&file).unwrap_or_default();

    let second = start_probe(&place, &file, None);
    let task = dialogue(&second).await;
    let events = std::fs::read_to_string(&file).unwrap();
    let context = format!("killed at point {point}:\n{events}\n{task}");
    assert_eq!(state(&task), "COMPLETED", "{context}");

    let asked_again = details(&events[before.len()..], "model");
    assert_eq!(
        asked_again,
        ["1", "2", "3"][recorded_replies..],
        "{context}"
    );

    let keys = ["pay-1", "pay-2"].map(|name| HashSet::<_>::from_iter(details(&events, name)));
    assert!(keys.iter().all(|keys| keys.len() == 1), "{context}");
    assert_ne!(keys[0], keys[1], "{context}");

    let once = [
        details(&events, "mail").len(),
        details(&events, "close").len(),
    ];
    let interrupted = count(&place, "kind = 'tool_result' AND body LIKE '%interrupted%'");
    assert!(once.iter().all(|runs| *runs <= 1), "{context}");
    assert!(once[0] + once[1] + interrupted >= 2, "{context}");

    let questions = count(&place, "kind = 'status' AND body LIKE '%INPUT_REQUIRED%'");
    assert_eq!(questions, 2, "{context}");

    let text = output(&task);
    let replies: Vec<_> = text.split_terminator('>').map(str::trim).collect();
    assert_eq!(replies.len(), 3, "{context}");
    for (reply, step) in replies.iter().zip(1..) {
        let process = reply.strip_prefix(&format!("<{step}:"));
        assert!(
            process.is_some_and(|it| it.parse::<u32>().is_ok()),
            "{context}"
        );
    }
    true
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_chat_outlives_a_kill_before_and_after_each_of_its_commits() {
    let mut point = 0;
    while survives_a_kill_at(point).await {
        point += 1;
    }
    println!("killed at {point} points");
    assert!(point >= 30, "only {point} points");
}

#[cfg(feature = "client")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_example_runs_with_no_key_and_uses_a_real_model_with_one() {
    use crate::support::providers::{Provider, Say, StandIn};

    let place = Place::sqlite();
    let start = |variables: &[(&str, &str)]| {
        let mut command = Command::new(example("support"));
        command
            .env("A2A_STORE", &place.name)
            .env_remove("AI_API_KEY");
        Process::start(&mut command, variables).unwrap()
    };
    let mut first = start(&[]);
    let task = first.say("Refund 250 for order 7").await;
    assert_eq!(status_text(&task), "Refund 250?");
    first.kill();
    let mut second = start(&[]);
    let task = second.send(answering(&task, "yes")).await;
    assert_eq!(output(&task), r#"The result: {"order":7,"refunded":250}"#);
    second.logs("bank: paid 250 for order 7").await;
    second.kill();

    let script = [
        Say::call("refund", json!({ "order": 8, "amount": 5 })),
        Say::text("Done."),
    ];
    let provider = StandIn::start(Provider::Gemini3, script).await;
    let third = start(&[
        ("AI_API_KEY", "k"),
        ("AI_MODEL", "any"),
        ("AI_API_BASE", &provider.url),
    ]);
    assert_eq!(output(&third.say("Refund my order.").await), "Done.");
    third.logs("bank: paid 5 for order 8").await;
}
