//! Erasure, backup and retention, as the manual has them, while the server is in use.

use std::process::Command;
use std::time::{Duration, Instant};

use reqwest::Method;

use crate::support::load::{Bystander, heavy, many, seed, server};
use crate::support::*;

on_every_database!(
    erasure_leaves_nothing_of_one_caller_and_all_of_the_others,
    a_backup_ends_and_can_be_served,
    retention_keeps_up_with_sends,
    retention_comes_back_to_a_spared_task_while_sends_go_on,
);

const PRIVATE: &str = "private-words";

async fn erasure_leaves_nothing_of_one_caller_and_all_of_the_others(place: Place) {
    let count = heavy(200_000);
    // Rows of many sizes, mixed with another caller's, make SQLite move them between pages.
    seed(&place, count + count / 4, |number| match number % 5 {
        4 => ("cy", "kept ".repeat(number % 31)),
        _ if number % 1000 == 0 => ("ann", PRIVATE.repeat(1000)),
        _ => ("ann", PRIVATE.repeat(1 + number % 23)),
    })
    .await;
    let agent = server(&place, &[]);
    let ann = agent.bearer("of-ann");
    let running = ann.begin(says(&format!("hang {PRIVATE}"))).await;
    ann.say(&format!("ask {PRIVATE}")).await;
    let mut subscription = ann.subscribe(&running).await;
    let bob = Bystander::beside(&agent);

    let started = Instant::now();
    let erased = agent.request(Method::POST, "/erase-ann").send().await;
    assert_eq!(
        erased.unwrap().text().await.unwrap(),
        (count + 2).to_string()
    );
    println!("erased {count} tasks in {:.1?}", started.elapsed());
    bob.finish(Some(&agent)).await;

    assert_eq!(last_state(&subscription.rest().await), "CANCELED");
    let files = place
        .folder
        .iter()
        .flat_map(|folder| folder.path().read_dir().unwrap());
    for path in files.map(|file| file.unwrap().path()) {
        let bytes = std::fs::read(&path).unwrap();
        let left = String::from_utf8_lossy(&bytes).matches(PRIVATE).count();
        assert_eq!(left, 0, "in {path:?}");
    }
    for table in ["a2a_tasks", "a2a_entries", "a2a_counts"] {
        let left = place.number(&format!("SELECT count(*) FROM {table} WHERE owner = 'ann'"));
        assert_eq!(left, 0, "in {table}");
    }
    let kept = agent.bearer("of-cy").call("ListTasks", json!({})).await;
    assert_eq!(kept["totalSize"], count / 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn erasure_waits_for_another_program_that_reads_the_file() {
    let place = Place::sqlite();
    let agent = server(&place, &[]);
    agent.bearer("of-ann").say(PRIVATE).await;
    let reader = rusqlite::Connection::open(&place.name).unwrap();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM a2a_entries")
        .unwrap();

    let erasure = tokio::spawn(agent.request(Method::POST, "/erase-ann").send());
    let is_deleted = async || (place.number("SELECT count(*) FROM a2a_tasks") == 0).then_some(());
    eventually("the task is deleted", is_deleted).await;
    Bystander::beside(&agent).finish(None).await;
    assert!(!erasure.is_finished());
    drop(reader);
    assert_eq!(erasure.await.unwrap().unwrap().text().await.unwrap(), "1");
}

async fn a_backup_ends_and_can_be_served(place: Place) {
    let count = scaled(100_000);
    seed(&place, count, |_| ("ann", "hi".into())).await;
    let agent = server(&place, &[]);
    let bob = Bystander::beside(&agent);

    let copy = match place.database {
        Some(_) => Place::postgres(),
        None => Place::sqlite(),
    };
    let started = Instant::now();
    tokio::task::block_in_place(|| back_up(&place, &copy));
    println!("copied {count} tasks in {:.1?}", started.elapsed());
    bob.finish(Some(&agent)).await;

    let restored = server(&copy, &[]);
    let ann = restored.bearer("of-ann");
    assert_eq!(ann.call("ListTasks", json!({})).await["totalSize"], count);
    assert_eq!(output(&ann.say("again").await), "again");
}

fn back_up(place: &Place, copy: &Place) {
    let Some(database) = &copy.database else {
        return place.execute(&format!("VACUUM INTO '{}'", copy.name));
    };
    let dump = tempfile::NamedTempFile::new().unwrap();
    let path = dump.path().to_str().unwrap();
    let dumped = Command::new("pg_dump")
        .args(["--file", path, &place.name])
        .status();
    assert!(dumped.unwrap().success());
    database.psql(&["--file", path]);
}

async fn retention_keeps_up_with_sends(place: Place) {
    let agent = server(&place, &[("PROBE_RETENTION_MS", "1000")]);
    let ann = agent.bearer("of-ann");
    let bob = Bystander::beside(&agent);
    let stored = || place.number("SELECT count(*) FROM a2a_tasks WHERE owner = 'ann'");

    let count = heavy(20_000);
    let started = Instant::now();
    many(count, async || {
        assert_eq!(output(&ann.say("hi").await), "hi")
    })
    .await;
    println!(
        "{count} sends in {:.1?} left {} tasks",
        started.elapsed(),
        stored()
    );
    eventually("all expire", async || (stored() == 0).then_some(())).await;
    bob.finish(Some(&agent)).await;
    assert_eq!(ann.call("ListTasks", json!({})).await["totalSize"], 0);
}

async fn retention_comes_back_to_a_spared_task_while_sends_go_on(place: Place) {
    let agent = server(&place, &[("PROBE_RETENTION_MS", "200")]);
    let ann = agent.bearer("of-ann");
    let slow = ann.begin(says("sleep 1500")).await;
    let keep_sending = many(usize::MAX, async || drop(ann.say("hi").await));
    let is_gone = eventually("the slow task expires", async || {
        let reply = ann.rpc("GetTask", json!({ "id": slow["id"] })).await;
        (reply["error"]["code"] == -32001).then_some(())
    });
    tokio::select! {
        _ = keep_sending => unreachable!(),
        () = is_gone => {}
    }
}

#[tokio::test]
async fn a_resend_is_known_however_short_the_retention() {
    let agent = probe_with(|server| server.retention(Duration::from_millis(50))).await;
    let message = says("once");
    let first = agent.send(message.clone()).await;
    // Retention has had several rounds by then.
    pause(400).await;
    assert_eq!(agent.send(message).await["id"], first["id"]);
    assert_eq!(agent.calls(), 1);
}
