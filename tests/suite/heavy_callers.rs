//! One caller asks for too much, and another is served all the same.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;

use crate::support::load::{Bystander, heavy, many, seed, server};
use crate::support::*;

on_every_database!(
    a_list_costs_what_it_returns,
    entries_that_are_not_shown_are_not_read,
);

async fn a_list_costs_what_it_returns(place: Place) {
    let files = heavy(50);
    seed(&place, files, |_| ("ann", "x".repeat(3_000_000))).await;
    let agent = server(&place, &[]);
    let ann = agent.bearer("of-ann");
    let bob = Bystander::beside(&agent);

    let list = |params| ann.call("ListTasks", params);
    for page in join_all([(); 8].map(|()| list(json!({ "historyLength": 0 })))).await {
        assert_eq!(items(&page["tasks"]).len(), files.min(50));
    }
    let pages = join_all([(); 8].map(|()| list(json!({})))).await;
    let mut page = pages[0].clone();
    let mut seen = std::collections::HashSet::new();
    loop {
        assert!(items(&page["tasks"]).len() <= 2, "a page is over 8 MiB");
        seen.extend(items(&page["tasks"]).iter().map(|it| it["id"].to_string()));
        if page["nextPageToken"] == "" {
            break;
        }
        page = list(json!({ "pageToken": page["nextPageToken"] })).await;
    }
    assert_eq!(seen.len(), files);
    bob.finish(Some(&agent)).await;
}

/// A read of a damaged entry would show.
async fn entries_that_are_not_shown_are_not_read(place: Place) {
    let agent = place.probe().await;
    let task = agent.say("note hidden").await;
    let flow = agent.send(for_skill("sum", json!({ "first": 1 }))).await;
    let shown = "'message', 'status', 'chunk', 'close', 'artifact'";
    place.execute(&format!(
        "UPDATE a2a_entries SET body = '{{' WHERE kind NOT IN ({shown})"
    ));
    assert_eq!(agent.get(&task).await, task);
    assert_eq!(agent.get(&flow).await, flow);

    place.execute("UPDATE a2a_entries SET body = '{' WHERE kind IN ('message', 'note')");

    let wanted = json!({ "id": task["id"], "historyLength": 0 });
    assert_eq!(output(&agent.call("GetTask", wanted).await), output(&task));
    place.execute("UPDATE a2a_entries SET body = '{' WHERE kind = 'artifact'");
    let wanted = json!({ "contextId": task["contextId"], "historyLength": 0 });
    let page = agent.call("ListTasks", wanted).await;
    assert_eq!(page["tasks"][0]["status"], task["status"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn streams_that_stall_keep_only_so_much_in_memory() {
    let place = Place::sqlite();
    let agent = server(&place, &[]);
    let ann = agent.bearer("of-ann");
    let bob = Bystander::beside(&agent);

    let mut stalled = Vec::new();
    for _ in 0..heavy(100) {
        let mut stream = ann.stream(says("fill 10000000")).await;
        // After the task, an event comes only once the answer is stored.
        stream.next().await.unwrap();
        let second = stream.next().await.unwrap();
        if second.get("error").is_some() {
            assert_has(&second["error"], "`open_task_bytes`");
        } else {
            stalled.push(stream);
        }
    }
    // The system's buffers may have taken all of some answers, which are then in memory no more.
    assert!(!stalled.is_empty() && stalled.len() < heavy(100));
    let events = agent
        .bearer("of-bob")
        .stream(says("fill 900000"))
        .await
        .rest()
        .await;
    assert_eq!(last_state(&events), "COMPLETED");
    bob.finish(Some(&agent)).await;
    assert_eq!(last_state(&stalled[0].rest().await), "COMPLETED");
}

/// HTTP/2 lets a stream stall after 64 KiB, whatever the system's buffers would take.
#[cfg(feature = "http2")]
#[tokio::test(flavor = "multi_thread")]
async fn streams_that_stall_while_their_tasks_run_are_counted_too() {
    use crate::support::http2::{Http2, post, read_whole};

    // A caller's share of this holds three of the logs.
    let agent = server(&Place::memory(), &[("PROBE_OPEN_TASK_BYTES", "4000000")]);
    let ann = agent.bearer("of-ann");
    let address = agent.base.trim_start_matches("http://").parse().unwrap();
    let client = Http2::connect(address).await;

    let mut stalled = Vec::new();
    for _ in 0..4 {
        let head = post("/invoke/message:stream", "application/json");
        let head = head.header("authorization", "Bearer of-ann");
        let request = json!({ "message": says("bigstream 1000000 600000") });
        let mut response = client.begin(head, request.to_string().into()).await;
        let mut start = Vec::new();
        while start.len() < 30_000 {
            start.extend(response.body_mut().data().await.unwrap().unwrap());
        }
        let working = json!({ "status": "TASK_STATE_WORKING" });
        let page = ann.call("ListTasks", working).await;
        ann.cancel(&page["tasks"][0]).await;
        stalled.push(response);
    }
    agent.logs("ended stalled streams").await;

    let mut endings = Vec::new();
    for response in stalled.into_iter().rev() {
        let rest = read_whole(response).await.unwrap().body;
        endings.push(String::from_utf8_lossy(&rest[rest.len() - 600..]).into_owned());
    }
    assert_has(&endings[0], "`open_task_bytes`");
    assert_has(&endings[0], "taskId");
    for ending in &endings[1..] {
        assert_has(ending, "TASK_STATE_CANCELED");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_caller_cannot_take_all_the_room_for_downloads() {
    let place = Place::sqlite();
    let agent = server(&place, &[]);
    let ann = agent.bearer("of-ann");
    let task = ann.say("fill 10000000").await;
    let bob = Bystander::beside(&agent);

    let get = async || {
        ann.try_call("GetTask", json!({ "id": task["id"] }))
            .await
            .unwrap()
    };
    let unread = many(heavy(100), get).await;
    assert!(unread.iter().any(|response| response.status() == 200));
    assert!(unread.iter().any(|response| response.status() == 503));
    let large = agent.bearer("of-bob").say("fill 3000000").await;
    assert_eq!(output(&large).len(), 3_000_000);
    bob.finish(Some(&agent)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn wrong_answers_do_not_pile_up() {
    let place = Place::sqlite();
    let agent = server(&place, &[]);
    let ann = agent.bearer("of-ann");
    let bob = Bystander::beside(&agent);
    let task = ann.send(for_skill("sum", json!({ "first": 1 }))).await;

    let wrong = "x".repeat(scaled(10_000_000));
    let mut taken = 0;
    for _ in 0..heavy(40).max(10) {
        let configuration = json!({ "historyLength": 0 });
        let params = json!({ "message": answering(&task, &wrong), "configuration": configuration });
        match ann.rpc("SendMessage", params).await.get("error") {
            Some(error) => assert_has(error, "`answer_bytes`"),
            None => taken += 1,
        }
    }
    assert_eq!(taken, 6);
    assert_has(output(&ann.send(answering(&task, "2")).await), "5 for ann");
    bob.finish(Some(&agent)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn one_caller_cannot_take_all_the_running_places() {
    let place = Place::sqlite();
    let agent = server(&place, &[]);
    let ann = agent.bearer("of-ann");
    let waiting = ann.say("ask").await;
    let bob = Bystander::beside(&agent);

    let start = async || {
        let configuration = json!({ "returnImmediately": true });
        let params = json!({ "message": says("hang"), "configuration": configuration });
        ann.try_call("SendMessage", params).await.unwrap().status()
    };
    // Each refusal closes its connection, and the machine has only so many ports.
    let statuses = many(heavy(20_000).min(30_000), start).await;
    let running = statuses.iter().filter(|status| **status == 200).count();
    let share = scaled(16_000);
    assert!((share - 50..=share).contains(&running), "{running}");
    assert!(
        statuses
            .iter()
            .all(|status| *status == 200 || *status == 429)
    );

    let answered = ann.send(answering(&waiting, "Oslo")).await;
    assert_eq!(output(&answered), "Weather in Oslo");
    bob.finish(Some(&agent)).await;
}

#[cfg(unix)]
fn with_open_files(files: usize) -> Process {
    let mut command = std::process::Command::new("sh");
    command.args(["-c", "ulimit -n \"$1\" && exec \"$0\""]);
    command.args([env!("CARGO_BIN_EXE_probe"), &files.to_string()]);
    let variables = [("A2A_STORE", "memory"), ("PROBE_CALLERS", "1")];
    Process::start(&mut command, &variables).unwrap()
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn idle_connections_cannot_take_all_the_open_files() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let agent = with_open_files(scaled(1024).max(256));
    let address = agent.base.trim_start_matches("http://");
    let mut idle = Vec::new();
    let open_all = async {
        for _ in 0..heavy(1100).max(300) {
            let mut socket = tokio::net::TcpStream::connect(address).await.unwrap();
            let request = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n";
            socket.write_all(request).await.unwrap();
            socket.read_u8().await.unwrap();
            idle.push(socket);
        }
    };
    let limit = std::time::Duration::from_secs(60);
    tokio::time::timeout(limit, open_all).await.unwrap();
    Bystander::beside(&agent).finish(Some(&agent)).await;
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn one_caller_cannot_take_all_the_open_files() {
    let files = scaled(1024).max(256);
    let agent = with_open_files(files);
    let ann = agent.bearer("of-ann");
    let task = ann.say("ask").await;
    let second = ann.say("ask").await;
    let bob = Bystander::beside(&agent);

    let mut held = Vec::new();
    for _ in 0..heavy(1100).max(300) {
        let subscribe = ann.try_call("SubscribeToTask", json!({ "id": task["id"] }));
        held.push(subscribe.await.unwrap());
    }
    let open = held.iter().filter(|it| it.status() == 200).count();
    assert!((files / 2..=files * 3 / 4).contains(&open), "{open}");
    assert_has(
        held.pop().unwrap().text().await.unwrap(),
        "`waiting_requests`",
    );

    let cy = Wire::new(&agent.base).bearer("of-cy");
    assert_eq!(
        last_state(&cy.stream(says("hi")).await.rest().await),
        "COMPLETED"
    );
    let answered = ann.send(answering(&second, "Oslo")).await;
    assert_eq!(output(&answered), "Weather in Oslo");
    assert_eq!(state(&ann.cancel(&task).await["result"]), "CANCELED");
    bob.finish(Some(&agent)).await;
}

#[cfg(feature = "push")]
#[tokio::test(flavor = "multi_thread")]
async fn one_caller_cannot_take_all_the_webhook_senders() {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;

    use crate::push::{Receiver, watched};

    let place = Place::sqlite();
    let agent = server(&place, &[]);
    let posts = Arc::new(AtomicUsize::new(0));
    let mut silent = Vec::new();
    for _ in 0..10 {
        let posts = posts.clone();
        let hang = async move || {
            posts.fetch_add(1, Ordering::SeqCst);
            std::future::pending::<()>().await
        };
        silent.push(host(axum::Router::new().fallback(hang)).await);
    }
    let bob = Bystander::beside(&agent);
    let ann = agent.bearer("of-ann");
    let started = std::time::Instant::now();
    for url in &silent {
        let send = async || {
            ann.call("SendMessage", watched(says("hi"), json!({ "url": url })))
                .await
        };
        many(heavy(300), send).await;
    }

    let healthy = Receiver::start(0).await;
    let params = watched(says("hi"), json!({ "url": healthy.url }));
    let sent = std::time::Instant::now();
    agent.bearer("of-cy").call("SendMessage", params).await;
    assert_eq!(healthy.told().await, ["WORKING", "hi", "COMPLETED"]);
    println!("another caller's webhook took {:.0?}", sent.elapsed());
    // A connection serves the next post only after the 10 s that one may take.
    let posted = posts.load(Ordering::SeqCst);
    let rounds = 1 + started.elapsed().as_secs() as usize / 10;
    assert!(posted <= 192 * rounds, "{posted} in {rounds} rounds");
    bob.finish(Some(&agent)).await;
}

#[cfg(feature = "push")]
#[tokio::test(flavor = "multi_thread")]
async fn webhooks_to_a_silent_receiver_hold_only_so_many_large_logs() {
    use std::collections::HashSet;
    use std::sync::{Arc, Mutex};

    use axum::http::{StatusCode, Uri};

    use crate::push::{Receiver, watched};

    /// Logs of 10 MB in a caller's share of 128 MiB.
    const FITTING: usize = 10;
    const TASKS: usize = 14;

    let agent = server(&Place::memory(), &[]);
    let reached = Arc::new(Mutex::new(HashSet::new()));
    let (is_silent, silence) = tokio::sync::watch::channel(true);
    let paths = reached.clone();
    let receive = async move |uri: Uri, body: String| {
        if body.len() < 100_000 {
            return StatusCode::OK;
        }
        paths.lock().unwrap().insert(uri.path().to_owned());
        let _ = silence.clone().wait_for(|is_silent| !is_silent).await;
        StatusCode::INTERNAL_SERVER_ERROR
    };
    let url = host(axum::Router::new().fallback(receive)).await;
    let count = || reached.lock().unwrap().len();

    let started = std::time::Instant::now();
    for number in 0..TASKS {
        let webhook = json!({ "url": format!("{url}/{number}") });
        let params = watched(says("fill 10000000"), webhook);
        agent.bearer("of-ann").call("SendMessage", params).await;
    }
    eventually("her share is full", async || {
        (count() >= FITTING).then_some(())
    })
    .await;
    let healthy = Receiver::start(0).await;
    let params = watched(says("fill 900000"), json!({ "url": healthy.url }));
    agent.bearer("of-cy").call("SendMessage", params).await;
    assert_eq!(healthy.told().await[1].len(), 900_000);
    // A log is let go after the 10 s that a post may take.
    let held = count();
    let rounds = 1 + started.elapsed().as_secs() as usize / 10;
    assert!(held <= FITTING * rounds, "{held} in {rounds} rounds");

    is_silent.send_replace(false);
    eventually("the rest are posted", async || {
        (count() == TASKS).then_some(())
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn lists_that_never_pause_leave_the_wal_small() {
    let place = Place::sqlite();
    let owners = ["ann", "cy"];
    seed(&place, scaled(200_000), |number| {
        (owners[number % 2], "hi".into())
    })
    .await;
    let agent = server(&place, &[]);
    let ann = agent.bearer("of-ann");
    let bob = Bystander::beside(&agent);

    let is_done = AtomicBool::new(false);
    let list = async |token| {
        while !is_done.load(Ordering::SeqCst) {
            let wanted = json!({ "status": "TASK_STATE_FAILED" });
            agent.bearer(token).call("ListTasks", wanted).await;
        }
    };
    let text = "x".repeat(20_000);
    let send = async || {
        assert_eq!(state(&ann.say(&text).await), "COMPLETED");
        std::fs::metadata(format!("{}-wal", place.name))
            .unwrap()
            .len()
    };
    let sends = async {
        let sizes = many(scaled(20_000), send).await;
        is_done.store(true, Ordering::SeqCst);
        sizes.into_iter().max().unwrap() >> 20
    };
    let lists = join_all(["of-ann", "of-cy", "of-ann", "of-cy"].map(list));
    let (largest, _) = tokio::join!(sends, lists);
    println!("the WAL had at most {largest} MiB");
    assert!(largest < 64, "{largest} MiB");
    bob.finish(Some(&agent)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wal_that_has_grown_is_cut_back_and_holds_up_no_write() {
    let place = Place::sqlite();
    let agent = place.probe().await;
    let wal_mib = || {
        std::fs::metadata(format!("{}-wal", place.name))
            .unwrap()
            .len()
            >> 20
    };
    let reader = rusqlite::Connection::open(&place.name).unwrap();
    reader
        .execute_batch("BEGIN; SELECT count(*) FROM a2a_entries")
        .unwrap();
    while wal_mib() < 20 {
        assert_eq!(state(&agent.say("fill 2000000").await), "COMPLETED");
    }
    drop(reader);
    eventually("it is cut back", async || (wal_mib() == 0).then_some(())).await;
}
