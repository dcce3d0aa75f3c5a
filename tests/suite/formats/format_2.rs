//! A store of format 2 opens whole, and each of its open tasks goes on.

#[path = "../../probe/format_2/office.rs"]
mod office;

use a2a_runtime::Server;

use self::office::{Office, Phase, WORDS, end_waits, ended, id, wire};
use super::{expected_of, fill};
use crate::support::*;

/// Each task that can go on: its agent, its name, its result, and the work that it has left.
const OPEN_TASKS: [(&str, &str, &str, &[&str]); 10] = [
    ("desk", "due sleep", "awake", &["last"]),
    ("desk", "signal", "got 5", &["last"]),
    ("desk", "inbox", "got 7", &["last"]),
    ("desk", "question", "Some(true)", &["last"]),
    ("desk", "pause", "charged", &["charge", "last"]),
    (
        "desk",
        "waiting branches",
        "1 and 2",
        &["last", "left", "right"],
    ),
    ("desk", "confirmation", "heard closed", &["close"]),
    ("desk", "remote question", "paid 500", &["last"]),
    ("desk", "released", "taken up", &["last", "long"]),
    ("narrator", "killed", "one 二 🙂 four, five", &["last"]),
];

on_every_database!(opens_whole_and_goes_on);

async fn opens_whole_and_goes_on(place: Place) {
    fill(&place, "format-2");
    let expected = expected_of(&place, "format-2");
    let tasks = &expected["tasks"];
    assert_holds_what_a_start_would_change(&place);

    let office = Office::new(Phase::Reading);
    let server = office.serve(&place.name, free_port()).await;
    let server = server.bind().await.unwrap();
    assert_tasks_are_as_stored(&server, tasks).await;
    assert_eq!(chunks(&server, &tasks["narrator"]["closed"]).await, WORDS);
    let killed = &tasks["narrator"]["killed"];
    assert_eq!(chunks(&server, killed).await, WORDS[..3]);
    let desk = wire(&server, "desk");
    let webhook = json!({ "taskId": tasks["desk"]["webhook"]["id"] });
    let webhooks = desk.call("ListTaskPushNotificationConfigs", webhook).await;
    assert_eq!(webhooks["configs"][0]["id"], "hook");

    let mut stream = wire(&server, "narrator").subscribe(killed).await;
    office.open();
    end_waits(&server, &tasks["desk"]).await;
    for (agent, name, result, work_left) in OPEN_TASKS {
        let task = ended(&wire(&server, agent), &tasks[agent][name]).await;
        assert_eq!((state(&task), &*output(&task)), ("COMPLETED", result));
        let work = office.work_of(&task);
        let names: Vec<_> = work.iter().map(|(name, _)| name.as_str()).collect();
        assert_eq!(names, work_left, "{name}");
        assert_eq!(json!(work), expected["keys"][name], "{name}");
    }
    let events = stream.rest().await;
    assert_eq!(assembled(&events), WORDS.concat());
    assert_eq!(last_state(&events), "COMPLETED");

    // The answer went to the remote task that had asked.
    let asked = wire(&server, "bank").get(&tasks["bank"]["500"]).await;
    assert_eq!(output(&asked), "paid 500");

    assert_chat_is_remembered(&desk, &tasks["desk"]["price"]).await;

    let sleeper = &tasks["desk"]["long sleep"];
    assert_eq!(desk.get(sleeper).await, *sleeper);
    assert_eq!(state(&desk.cancel(sleeper).await["result"]), "CANCELED");
    server.shutdown().await;
}

fn assert_holds_what_a_start_would_change(place: &Place) {
    let count = |rows: &str| place.number(&format!("SELECT count(*) FROM {rows}"));
    assert_eq!(count("a2a_signals"), 1);
    assert_eq!(count("a2a_tasks WHERE running = 1"), 1);
    // A delivery would go to a port that is no longer ours.
    assert_eq!(count("a2a_webhooks WHERE cursor < target"), 0);
    assert_eq!(count("a2a_entries WHERE pieces IS NOT NULL"), 1);
    if place.database.is_none() {
        assert!(count("a2a_journal") > 0);
    }
}

async fn assert_tasks_are_as_stored(server: &Server, tasks: &Value) {
    for (agent, count) in [("desk", 19), ("bank", 2), ("narrator", 2)] {
        let stored = tasks[agent].as_object().unwrap();
        let agent = wire(server, agent);
        assert_eq!(stored.len(), count);
        assert_eq!(agent.call("ListTasks", json!({})).await["totalSize"], count);
        for (name, task) in stored {
            assert_eq!(agent.get(task).await, *task, "{name}");
            let shares_context = |other: &&Value| other["contextId"] == task["contextId"];
            let in_context = json!({ "contextId": task["contextId"] });
            let total = &agent.call("ListTasks", in_context).await["totalSize"];
            assert_eq!(total, stored.values().filter(shares_context).count());
        }
    }
}

/// The text of each chunk in a task's log.
async fn chunks(server: &Server, task: &Value) -> Vec<String> {
    let admin = server.admin().agent("narrator");
    let details = admin.task(id(task)).await.unwrap();
    let mut texts = Vec::new();
    for entry in details.log() {
        if let Some(text) = json!(entry.record)["chunk"]["text"].as_str() {
            texts.push(text.to_owned());
        }
    }
    texts
}

async fn assert_chat_is_remembered(desk: &Wire, latest: &Value) {
    let prompt = output(&desk.send(following(latest, "recall")).await);
    assert_has(&prompt, "The stored summary.");
    assert_lacks(&prompt, "heard hello");
    assert_has(&prompt, "reply heard again");
    assert_has(&prompt, r#"{"signature":"of a reply"}"#);
    assert_has(&prompt, r#"price {"nights":2} {"signature":"of a call"}"#);
    assert_has(&prompt, "call-1 failed=false 160");
    assert_has(&prompt, "call-2 failed=true");
    assert_lacks(&prompt, "the register is down");
}
