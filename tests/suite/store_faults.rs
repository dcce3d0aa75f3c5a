//! A store that fails gives a clear error, and never a false success.

use std::process::Command;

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
    assert_eq!(state(&agent.get(&unsaved).await), "FAILED");
    assert_eq!(agent.send(message).await["id"], unsaved["id"]);
    assert_eq!(
        output(&agent.send(answering(&waiting, "Oslo")).await),
        "Weather in Oslo"
    );
    assert_eq!(agent.fetch("/health").await.status(), 200);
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
    let stored = eventually("it is stored", async || {
        agent
            .rpc("GetTask", unsaved.clone())
            .await
            .get("result")
            .cloned()
    })
    .await;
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
