//! A store that fails gives a clear error, and never a false success.

use std::process::Command;

use futures_util::future::join_all;
use rusqlite::Connection;

use crate::support::*;

fn on(path: impl Into<a2a_runtime::store::StoreChoice>) -> a2a_runtime::Serve {
    a2a_runtime::serve(Probe::default()).store(path)
}

#[tokio::test]
async fn a_file_that_is_not_ours_to_use_is_refused_untouched() {
    let place = Place::sqlite();
    let first = place.probe().await;
    assert_has(refusal(on(&place.name)).await, "another server is using it");
    assert_eq!(output(&first.say("hi").await), "hi");
    first.server.shutdown().await;

    let folder = place.folder.as_ref().unwrap().path();
    let (foreign, garbage) = (folder.join("foreign.db"), folder.join("garbage.db"));
    Connection::open(&place.name)
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    Connection::open(&foreign)
        .unwrap()
        .execute_batch("CREATE TABLE mine (x)")
        .unwrap();
    std::fs::write(&garbage, "not a database ".repeat(100)).unwrap();
    for (path, expected) in [
        (place.name.clone().into(), "format version 99"),
        (foreign, "some other program"),
        (garbage, "not a database"),
    ] {
        let before = std::fs::read(&path).unwrap();
        let message = refusal(on(&path)).await;
        assert_has(&message, expected);
        assert_has(&message, path.to_str().unwrap());
        assert!(std::fs::read(&path).unwrap() == before);
    }
    assert_has(refusal(on(folder)).await, "not a file");
    // Unwritable even for root.
    assert_has(
        refusal(on(folder.join("garbage.db/sub/store.db"))).await,
        "cannot open the store",
    );
}

#[tokio::test]
async fn damage_is_an_error_and_not_a_missing_task() {
    let place = Place::sqlite();
    let agent = place.probe().await;
    let task = agent.say("hi").await;
    Connection::open(&place.name)
        .unwrap()
        .execute("UPDATE a2a_entries SET body = '{' WHERE seq = 1", [])
        .unwrap();
    assert_eq!(
        agent.code("GetTask", json!({ "id": task["id"] })).await,
        -32603
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn while_commits_fail_nothing_is_shown_and_afterwards_the_tasks_are_failed() {
    let place = Place::sqlite();
    let agent = place.probe().await;
    let waiting = agent.say("ask").await;
    let mut stream = agent.stream(says("count 100000 20")).await;
    let streaming = stream.next().await.unwrap()["task"].take();
    let other_program = Connection::open(&place.name).unwrap();
    other_program.execute_batch("BEGIN IMMEDIATE").unwrap();

    let message = says("hello");
    let error = agent.refused(message.clone()).await;
    assert_eq!(error["code"], -32603);
    let unsaved = json!({ "id": error["data"][0]["metadata"]["taskId"] });
    let events = stream.rest().await;
    assert_eq!(
        events.last().unwrap()["error"]["data"][0]["metadata"]["taskId"],
        streaming["id"]
    );
    assert_eq!(agent.fetch("/health").await.status(), 503);
    // Now that the store is known to fail, no handler runs ahead of its commit.
    let calls = agent.calls();
    for refused in [says("again"), answering(&waiting, "Oslo")] {
        assert_eq!(
            agent
                .try_call("SendMessage", json!({ "message": refused }))
                .await
                .unwrap()
                .status(),
            503
        );
    }
    assert_eq!(agent.calls(), calls);

    other_program.execute_batch("ROLLBACK").unwrap();
    let failed = agent.settled(&streaming).await;
    assert_eq!(
        (state(&failed), output(&failed)),
        ("FAILED", assembled(&events))
    );
    assert_eq!(state(&once_stored(&agent, &unsaved).await), "FAILED");
    assert_eq!(agent.send(message).await["id"], unsaved["id"]);
    assert_eq!(
        output(&agent.send(answering(&waiting, "Oslo")).await),
        "Weather in Oslo"
    );
    assert_eq!(agent.fetch("/health").await.status(), 200);
}

/// Repairs come in no fixed order, so a task that ran unsaved may be missing for a while.
async fn once_stored(agent: &Wire, task: &Value) -> Value {
    eventually("it is stored", async || {
        let reply = agent.rpc("GetTask", task.clone()).await;
        reply.get("result").cloned()
    })
    .await
}

/// A server whose files cannot grow past 1 MiB.
fn with_little_room(place: &Place) -> Process {
    let script = "trap '' XFSZ; ulimit -f 2048 && exec \"$0\"";
    Process::start(
        Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_probe")]),
        &[("A2A_STORE", &place.name)],
    )
    .unwrap()
}

#[tokio::test]
async fn a_full_disk_loses_nothing_that_was_acknowledged() {
    let place = Place::sqlite();
    let mut full = with_little_room(&place);
    let (mut acknowledged, mut refused) = (Vec::new(), 0);
    for _ in 0..60 {
        match full
            .rpc(
                "SendMessage",
                json!({ "message": says(&"x".repeat(30_000)) }),
            )
            .await
        {
            reply if reply["error"]["code"] == -32603 => refused += 1,
            reply => acknowledged.push(reply["result"]["task"].clone()),
        }
    }
    assert!(refused > 0 && !acknowledged.is_empty());
    full.logs("a commit failed").await;
    full.kill();
    let roomy = Process::probe(&place.name, &[]);
    for task in acknowledged {
        assert!(roomy.get(&task).await == task);
    }
}

#[tokio::test]
async fn a_message_too_large_for_the_disk_does_not_block_the_repair_of_others() {
    let place = Place::sqlite();
    let agent = with_little_room(&place);
    let unsaved = json!({ "id": agent.refused(says(&"x".repeat(3_000_000))).await["data"][0]["metadata"]["taskId"] });
    let stored = once_stored(&agent, &unsaved).await;
    assert_eq!(state(&stored), "FAILED");
    assert_eq!(
        state(
            &agent
                .settled(&agent.begin(says("bigstream 3000000")).await)
                .await
        ),
        "FAILED"
    );
}

#[tokio::test]
async fn one_unreadable_task_does_not_keep_the_server_from_starting() {
    let place = Place::sqlite();
    let mut agent = Process::probe(&place.name, &[]);
    agent.begin(says("hang")).await;
    agent.kill();
    let database = Connection::open(&place.name).unwrap();
    database
        .execute("UPDATE a2a_entries SET body = '{' WHERE seq = 0", [])
        .unwrap();
    assert_has(
        Process::probe(&place.name, &[]).log(),
        "cannot recover a task",
    );
    assert_eq!(
        database.query_row("SELECT state FROM a2a_tasks", [], |row| row.get(0)),
        Ok("failed".to_owned())
    );
}

#[tokio::test]
async fn health_stays_bad_for_as_long_as_the_disk_is_full() {
    let place = Place::sqlite();
    let agent = with_little_room(&place);
    eventually("the disk is full", async || {
        let reply = agent
            .rpc("SendMessage", json!({ "message": says("hi") }))
            .await;
        reply.get("error").cloned()
    })
    .await;
    eventually("the server has tried to write again", async || {
        assert_eq!(agent.fetch("/health").await.status(), 503);
        let tries = agent.log().matches("the store failed").count();
        (tries >= 3).then_some(())
    })
    .await;
}

on_every_database!(
    health_returns_only_once_a_write_succeeds,
    one_append_that_fails_fails_alone,
    a_damaged_entry_harms_only_its_own_task,
    an_entry_of_a_newer_kind_is_not_damage,
);

async fn health_returns_only_once_a_write_succeeds(place: Place) {
    let agent = Process::probe(&place.name, &[]);
    place.refuse_inserts("a2a_entries", "true");
    // Its handler waits for the commit, so no task is left whose repair would also fail.
    agent.refused(for_skill("sum", json!({ "first": 1 }))).await;
    eventually("the server has tried to write again", async || {
        assert_eq!(agent.fetch("/health").await.status(), 503);
        let tries = agent.log().matches("the store failed").count();
        (tries >= 3).then_some(())
    })
    .await;

    place.allow_inserts("a2a_entries");
    eventually("health returns", async || {
        (agent.fetch("/health").await.status() == 200).then_some(())
    })
    .await;
    assert_eq!(place.number("SELECT count(*) FROM a2a_tasks"), 0);
    assert_eq!(place.number("SELECT count(*) FROM a2a_entries"), 0);
}

async fn one_append_that_fails_fails_alone(place: Place) {
    let agent = place.probe().await;
    place.refuse_inserts("a2a_entries", "new.body LIKE '%poison%'");
    let send = async |number: usize| {
        let text = if number % 10 == 5 { "poison" } else { "hi" };
        let reply = agent
            .rpc("SendMessage", json!({ "message": says(text) }))
            .await;
        assert_eq!(reply.get("error").is_some(), text == "poison", "{reply}");
    };
    join_all((0..200).map(send)).await;
    let completed = "SELECT count(*) FROM a2a_tasks WHERE state = 'completed' AND agent <> ''";
    assert_eq!(place.number(completed), 180);
}

/// Lists a conversation one task at a time, so that each task also ends a page.
async fn page_through(agent: &Wire, task: &Value) -> Vec<Value> {
    let mut request =
        json!({ "contextId": task["contextId"], "pageSize": 1, "includeArtifacts": true });
    let mut tasks = Vec::new();
    loop {
        let page = agent.call("ListTasks", request.clone()).await;
        tasks.extend_from_slice(items(&page["tasks"]));
        if page["nextPageToken"] == "" {
            return tasks;
        }
        request["pageToken"] = page["nextPageToken"].clone();
    }
}

async fn a_damaged_entry_harms_only_its_own_task(place: Place) {
    let agent = place.probe().await;
    let mut damages = vec![
        "UPDATE a2a_entries SET body = '{' WHERE seq = 0",
        "UPDATE a2a_entries SET body = '{\"artifact\":{}}' WHERE seq = 1",
        "UPDATE a2a_entries SET body = '{\"status\":7}' WHERE seq = 2",
        "UPDATE a2a_entries SET path = '[' WHERE seq = 1",
        "DELETE FROM a2a_entries WHERE seq = 1",
        "DELETE FROM a2a_entries WHERE seq = 2",
        "DELETE FROM a2a_entries WHERE seq >= 0",
    ];
    if place.folder.is_some() {
        damages.push("UPDATE a2a_entries SET body = CAST(x'ff' AS TEXT) WHERE seq = 1");
        damages.push("UPDATE a2a_entries SET at = 'noon' WHERE seq = 1");
    }
    for damage in damages {
        let first = agent.say("one").await;
        let damaged = agent.send(following(&first, "two")).await;
        let last = agent.send(following(&first, "three")).await;
        let id = damaged["id"].as_str().unwrap();
        place.execute(&format!("{damage} AND task_id = '{id}'"));

        for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
            let response = agent.try_call(method, json!({ "id": id })).await.unwrap();
            assert_ne!(response.status(), 503, "{damage}");
            assert!(!response.headers().contains_key("retry-after"));
            assert_has(response.text().await.unwrap(), "damaged");
        }
        let listed = page_through(&agent, &first).await;
        assert_eq!(listed.len(), 3, "{damage}");
        assert_eq!([&listed[0], &listed[2]], [&last, &first]);
        assert_eq!(listed[1]["id"], id);
        assert_eq!(state(&listed[1]), "COMPLETED");
        assert_has(status_text(&listed[1]), "damaged");
        let recalled = agent.send(following(&first, "recall")).await;
        assert_eq!(output(&recalled), "one|three", "{damage}");
        assert_eq!(agent.fetch("/health").await.status(), 200);
    }
}

async fn an_entry_of_a_newer_kind_is_not_damage(place: Place) {
    let agent = place.probe().await;
    let task = agent.say("note x").await;
    place.execute(
        "UPDATE a2a_entries SET kind = 'hologram', body = '{\"hologram\":{}}' WHERE kind = 'note'",
    );
    assert_eq!(
        place.number("SELECT count(*) FROM a2a_entries WHERE kind = 'hologram'"),
        1
    );
    assert_eq!(agent.get(&task).await, task);
    assert_eq!(
        page_through(&agent, &task).await,
        std::slice::from_ref(&task)
    );
    assert_eq!(
        output(&agent.send(following(&task, "recall")).await),
        "note x"
    );
}

#[tokio::test]
async fn a_server_without_push_keeps_what_a_webhook_is_owed() {
    let place = Place::sqlite();
    let agent = place.probe().await;
    let task = agent.say("ask").await;
    place.execute(
        "INSERT INTO a2a_webhooks (task_id, id, agent, owner, config, secret, legacy, cursor, target)
         SELECT id, 'hook', agent, owner, '{}', '{}', 0, length, length FROM a2a_tasks",
    );
    agent.send(answering(&task, "Oslo")).await;
    let owed = "SELECT target - cursor FROM a2a_webhooks WHERE secret IS NOT NULL";
    assert_eq!(place.number(owed), 3);
}
