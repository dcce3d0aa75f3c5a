//! A real server process, killed with SIGKILL.

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::shop::Shop;
use crate::support::*;

/// Keeps one client busy until the server dies, and returns each task with the output that it saw.
async fn load(wire: &Wire, kind: usize) -> Vec<(Value, String)> {
    let mut shown = Vec::new();
    for _ in 0..2000 {
        let (method, text) = [
            ("SendMessage", "hello"),
            ("SendMessage", "ask"),
            ("SendStreamingMessage", "count 300 1"),
            ("SendStreamingMessage", "count 20000"),
        ][kind % 4];
        let Ok(response) = wire
            .try_call(method, json!({ "message": says(text) }))
            .await
        else {
            break;
        };
        let events = match method {
            "SendMessage" => response
                .json::<Value>()
                .await
                .map(|reply| reply["result"].clone())
                .into_iter()
                .collect(),
            _ => Sse::new(response).rest().await,
        };
        let Some(first) = events.first() else { break };
        let status = events
            .iter()
            .rev()
            .find_map(|event| event.get("statusUpdate"))
            .unwrap_or(&first["task"]);
        shown.push((
            with(first["task"].clone(), "status", status["status"].clone()),
            assembled(&events),
        ));
    }
    shown
}

#[tokio::test(flavor = "multi_thread")]
async fn all_that_a_client_was_shown_survives_and_nothing_stays_working() {
    let (place, mut random) = (Place::sqlite(), StdRng::seed_from_u64(9));
    let mut agent = Process::probe(&place.name, &[]);
    let (mut tasks, mut interrupted) = (0, 0);
    for _ in 0..scaled(50) {
        let wire = agent.wire.clone();
        let kill = async {
            pause(random.random_range(20..500)).await;
            agent.kill();
        };
        let (shown, ()) = tokio::join!(join_all((0..12).map(|kind| load(&wire, kind))), kill);
        agent = Process::probe(&place.name, &[]);
        let working = rusqlite::Connection::open(&place.name).unwrap().query_row(
            "SELECT count(*) FROM a2a_tasks WHERE state = 'working'",
            [],
            |row| row.get(0),
        );
        assert_eq!(working, Ok(0));
        for (seen, text) in shown.iter().flatten() {
            let stored = agent.get(seen).await;
            assert!(
                output(&stored).starts_with(text),
                "{} lost output",
                seen["id"]
            );
            match (state(seen), state(&stored)) {
                ("WORKING", "FAILED") => {
                    interrupted += usize::from(status_text(&stored).contains("server stopped"))
                }
                ("WORKING", ending) => assert_eq!(ending, "COMPLETED"),
                _ => assert_eq!(stored["status"], seen["status"]),
            }
            tasks += 1;
        }
        if let Some((waiting, _)) = shown[1].last() {
            assert_eq!(
                output(&agent.send(answering(waiting, "Oslo")).await),
                "Weather in Oslo"
            );
        }
    }
    println!("{tasks} tasks checked, {interrupted} of them interrupted");
    assert!(interrupted > 0);
}

#[tokio::test]
async fn a_flow_resumes_from_its_last_step_and_replaces_half_streamed_output() {
    let place = Place::sqlite();
    let steps = place.folder.as_ref().unwrap().path().join("steps");
    let variables = [
        ("PROBE_STEPS", steps.to_str().unwrap()),
        ("A2A_BEARER_TOKEN", "hunter2"),
        ("PROBE_GRACE_MS", "1"),
    ];
    let mut agent = Process::probe(&place.name, &variables);
    let task = agent
        .bearer("hunter2")
        .send(for_skill("sum", json!({ "first": 20, "pause": 700 })))
        .await;
    agent.kill();

    for (signal, awaited) in [("KILL", "add,"), ("TERM", "inc,")] {
        agent = Process::probe(&place.name, &variables);
        let caller = agent.bearer("hunter2");
        if signal == "KILL" {
            caller.begin(answering(&task, "1")).await;
        }
        eventually(awaited, async || {
            output(&caller.get(&task).await)
                .ends_with(awaited)
                .then_some(())
        })
        .await;
        agent.signal(signal);
        agent.exit().await;
    }
    agent = Process::probe(&place.name, &variables);
    let done = agent.bearer("hunter2").settled(&task).await;
    assert_eq!(
        items(&done["artifacts"])
            .iter()
            .map(text_of)
            .collect::<Vec<_>>(),
        ["double,", "add,inc,", "42 for bearer"]
    );
    let transcript = output(
        &agent
            .bearer("hunter2")
            .send(following(&task, "transcript"))
            .await,
    );
    assert_eq!(
        transcript.matches("add,").count() + transcript.matches("inc,").count(),
        2,
        "{transcript}"
    );

    let runs = std::fs::read_to_string(&steps).unwrap();
    let runs: Vec<Vec<_>> = runs.lines().map(|line| line.split(' ').collect()).collect();
    assert_eq!(
        runs.iter().map(|run| run[1]).collect::<Vec<_>>(),
        ["double", "add", "add", "inc", "inc"]
    );
    assert!(
        runs[1][2] == runs[2][2] && runs[2][2] != runs[3][2],
        "the key is stable for one step"
    );
    agent.signal("TERM");
    agent.exit().await;
    assert_lacks(
        String::from_utf8_lossy(&std::fs::read(&place.name).unwrap()),
        "hunter2",
    );
}

#[tokio::test]
async fn a_flow_that_crashes_its_process_is_given_up() {
    let (place, crashing) = (Place::sqlite(), [("PROBE_MAY_CRASH", "1")]);
    let message = with(for_skill("crash", json!({})), "contextId", "crash");
    let mut agent = Process::probe(&place.name, &crashing);
    assert!(
        agent
            .try_call("SendMessage", json!({ "message": message }))
            .await
            .is_err()
    );
    agent.exit().await;
    for _ in 0..5 {
        if let Ok(mut doomed) = Process::try_probe(&place.name, &crashing) {
            assert_eq!(doomed.exit().await.code(), Some(9));
        }
    }
    let agent = Process::probe(&place.name, &crashing);
    let task = &agent
        .call("ListTasks", json!({ "contextId": "crash" }))
        .await["tasks"][0];
    assert_eq!(state(task), "FAILED");
    assert_has(status_text(task), "after 5 attempts");
}

on_every_database!(
    clean_restarts_are_not_held_against_a_flow_and_keep_its_note_and_trace,
    timeout_and_retention_spare_a_sleeper,
);

async fn clean_restarts_are_not_held_against_a_flow_and_keep_its_note_and_trace(place: Place) {
    const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let shop = Shop::on(place);
    let mut agent = shop.start("new", &[]);
    let traced = agent.header("traceparent", TRACE);
    let task = traced.begin(for_skill("refund", json!({}))).await;
    shop.has_logged(&task, "status").await;
    let noted = agent.get(&task).await;
    assert_eq!(status_text(&noted), "checking");

    for run in 1..=7 {
        shop.has_begun("check", run).await;
        agent.terminate().await;
        agent = shop.start("new", &[]);
    }
    shop.has_begun("check", 8).await;
    assert_eq!(agent.get(&task).await, noted);
    shop.open_gate();
    assert_eq!(status_text(&agent.settled(&task).await), "Why?");

    let runs = shop.work("check");
    assert_eq!(runs.len(), 8);
    for run in &runs {
        assert_eq!((&*run.key, &*run.traceparent), (&*runs[0].key, TRACE));
    }
}

async fn timeout_and_retention_spare_a_sleeper(place: Place) {
    let shop = Shop::on(place);
    let brief = [("PROBE_TIMEOUT_MS", "3000"), ("PROBE_RETENTION_MS", "500")];
    let agent = shop.start("new", &brief);
    let request = for_skill("rest", json!({ "nap": 5000, "works": false }));
    let (rested, idle) = tokio::join!(agent.send(request), agent.say("hi"));
    assert_eq!((state(&rested), &*output(&rested)), ("COMPLETED", "rested"));
    let gone = agent.code("GetTask", json!({ "id": idle["id"] })).await;
    assert_eq!(gone, -32001);
}

#[tokio::test]
async fn the_time_after_a_crash_does_not_count_toward_the_timeout_when_a_timer_ended_in_it() {
    let shop = Shop::on(Place::sqlite());
    let brief = [("PROBE_TIMEOUT_MS", "3000")];
    let mut agent = shop.start("new", &brief);
    let request = for_skill("rest", json!({ "nap": 3000, "works": true }));
    let task = agent.begin(request).await;
    shop.has_logged(&task, "wait").await;
    agent.kill();

    pause(3200).await;
    shop.open_gate();
    let done = shop.start("new", &brief).settled(&task).await;
    assert_eq!(output(&done), "rested", "{done}");
}

#[tokio::test]
async fn a_damaged_signal_fails_only_its_own_task() {
    let shop = Shop::on(Place::sqlite());
    let mut agent = shop.start("new", &[]);
    let damaged = agent.begin(for_skill("refund", json!({}))).await;
    let sound = agent.begin(for_skill("refund", json!({}))).await;
    agent.kill();
    shop.place.execute(&format!(
        "INSERT INTO a2a_signals (task_id, sent, name, value) VALUES ('{}', 0, 'paid', '{{')",
        damaged["id"].as_str().unwrap()
    ));

    shop.open_gate();
    let agent = shop.start("new", &[]);
    assert_eq!(state(&agent.settled(&damaged).await), "FAILED");
    assert_eq!(status_text(&agent.settled(&sound).await), "Why?");
}
