//! Limits, and staying up under load.

use std::time::Duration;

use base64::Engine;
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

#[tokio::test]
async fn a_large_image_is_served_and_a_larger_request_is_refused_by_name() {
    let place = Place::sqlite();
    let agent = place.probe().await;
    let image = |bytes: usize| json!([{ "raw": base64::prelude::BASE64_STANDARD.encode(vec![7; bytes]), "mediaType": "image/png" }]);
    let task = agent.send(with_parts(image(5_000_000))).await;
    assert!(agent.get(&task).await["artifacts"][0]["parts"] == image(5_000_000));
    assert_has(
        &agent.refused(with_parts(image(13 << 20))).await["message"],
        "limit of 16777216 bytes (`request_bytes`)",
    );
}

#[tokio::test]
async fn each_limit_is_adjustable_and_named() {
    let agent = probe_with(|server| {
        server.limits(|limits| {
            (
                limits.request_bytes,
                limits.parts,
                limits.json_depth,
                limits.output_bytes,
                limits.running_tasks,
            ) = (2000, 2, 10, 1000, 2)
        })
    })
    .await;
    let unsized_body = reqwest::Body::wrap_stream(stream::iter(
        (0..30).map(|_| Ok::<_, std::io::Error>(vec![b' '; 100])),
    ));
    assert_has(
        &agent.post(unsized_body).await["error"]["message"],
        "`request_bytes`",
    );
    assert_has(
        &agent
            .refused(with_parts(
                json!([{ "text": "a" }, { "text": "b" }, { "text": "c" }]),
            ))
            .await["message"],
        "limit of 2 (`parts`)",
    );
    assert_has(
        &agent
            .refused(with_parts(json!([{ "data": [[[[[[1]]]]]] }])))
            .await["message"],
        "`json_depth`",
    );
    assert_eq!(
        state(
            &agent
                .send(with_parts(
                    json!([{ "text": "\\\"[[[[[[[[[[[[" }, { "data": [[[[[1]]]]] }])
                ))
                .await
        ),
        "COMPLETED"
    );
    for text in ["big 1500", "count 1000"] {
        let task = agent.say(text).await;
        assert!(state(&task) == "FAILED" && output(&task).len() <= 1000);
        assert_has(status_text(&task), "`output_bytes`");
    }

    let running = [
        agent.begin(says("hang")).await,
        agent.begin(says("hang")).await,
    ];
    let response = agent
        .try_call("SendMessage", json!({ "message": says("hi") }))
        .await
        .unwrap();
    assert!(response.status() == 503 && response.headers().contains_key("retry-after"));
    assert_has(response.text().await.unwrap(), "`running_tasks`");
    agent.cancel(&running[0]).await;
    eventually("there is room", async || {
        agent
            .rpc("SendMessage", json!({ "message": says("hi") }))
            .await
            .get("result")
            .cloned()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_deepest_json_that_is_taken_can_be_stored_and_read() {
    let place = Place::sqlite();
    let agent = place
        .probe_with(|server| server.limits(|limits| limits.json_depth = 256))
        .await;
    let body = |depth: usize| {
        let message = with_parts(json!([{ "data": "DEEP" }]));
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": with(message, "contextId", "deep") } });
        request.to_string().replace(
            "\"DEEP\"",
            &format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth)),
        )
    };
    assert_has(
        agent
            .try_post(body(251))
            .await
            .unwrap()
            .text()
            .await
            .unwrap(),
        "TASK_STATE_COMPLETED",
    );
    let listed = agent
        .try_call("ListTasks", json!({ "contextId": "deep" }))
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_has(listed, &"{\"a\":".repeat(251));
    assert_has(
        &agent.post(body(1_000_000)).await["error"]["message"],
        "`json_depth`",
    );
}

#[tokio::test]
async fn headers_and_bodies_that_do_not_arrive_are_given_up() {
    let agent = probe_with(|server| {
        server.limits(|limits| limits.read_timeout = Duration::from_millis(300))
    })
    .await;
    let stall = async |start: &str| {
        let mut socket = TcpStream::connect(agent.server.addr()).await.unwrap();
        let mut reply = String::new();
        socket.write_all(start.as_bytes()).await.unwrap();
        socket.read_to_string(&mut reply).await.unwrap();
        reply
    };
    assert_eq!(stall("POST /invoke HTTP/1.1\r\nHo").await, "");
    assert_has(
        stall("POST /invoke HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n{").await,
        "`read_timeout`",
    );
    assert_eq!(output(&agent.say("sleep 700").await), "finally");
}

#[tokio::test]
async fn the_memory_store_evicts_finished_conversations_before_questions() {
    let agent = probe_with(|server| server.limits(|limits| limits.memory_bytes = 100_000)).await;
    let exists = async |task: &Value| {
        agent
            .rpc("GetTask", json!({ "id": task["id"] }))
            .await
            .get("result")
            .is_some()
    };
    let question = agent.say("ask").await;
    let old = agent.say("old").await;
    let revived = agent.say("revived").await;
    let mut fresh = Value::Null;
    while exists(&old).await {
        agent.send(following(&revived, "again")).await;
        fresh = agent.say(&"x".repeat(5000)).await;
    }
    assert!(exists(&question).await && exists(&revived).await && exists(&fresh).await);
    while exists(&question).await {
        agent.say("ask").await;
    }
    assert!(!exists(&fresh).await && !exists(&revived).await);

    let params = || json!({ "message": says("sleep 3600000"), "configuration": { "returnImmediately": true } });
    let mut running = Vec::new();
    let full = loop {
        match agent.try_call("SendMessage", params()).await.unwrap() {
            full if full.status() == 503 => break full,
            started => {
                running.push(started.json::<Value>().await.unwrap()["result"]["task"].take())
            }
        }
    };
    assert_has(full.text().await.unwrap(), "`memory_bytes`");
    for task in &running {
        assert_eq!(state(&agent.cancel(task).await["result"]), "CANCELED");
    }
    assert_eq!(output(&agent.say("room").await), "room");
}

#[tokio::test]
async fn one_endless_conversation_does_not_wedge_the_memory_store() {
    let agent = probe_with(|server| server.limits(|limits| limits.memory_bytes = 50_000)).await;
    let first = agent.say("first").await;
    for _ in 0..100 {
        assert_eq!(output(&agent.send(following(&first, "more")).await), "more");
    }
}

/// The second half of the tasks adds almost nothing to what the first half needed.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
async fn memory_stays_flat_as_tasks_questions_and_streams_are_abandoned() {
    for place in [Place::sqlite(), Place::memory()] {
        let agent = Process::probe(&place.name, &[("PROBE_MEMORY_BYTES", "4000000")]);
        let padding = "x".repeat(2000);
        let half = async || {
            let task = async |number: usize| match number % 10 {
                0 => drop(
                    agent
                        .stream(says(&format!("count 3 1 {padding}")))
                        .await
                        .next()
                        .await,
                ),
                1 => drop(
                    agent
                        .subscribe(&agent.say(&format!("ask {padding}")).await)
                        .await,
                ),
                2..5 => drop(agent.say(&format!("ask {padding}")).await),
                _ => drop(agent.say(&padding).await),
            };
            stream::iter(0..scaled(50_000))
                .for_each_concurrent(16, task)
                .await;
            agent.resident_mib()
        };
        let first = half().await;
        let second = half().await;
        println!("{}: {first} MiB, then {second} MiB", place.name);
        // Kept in memory, they would add 5 KiB each. The index of resends may add 0.1 KiB.
        assert!(
            second <= first + 4 + scaled(50_000) / 8000,
            "{first} MiB, then {second} MiB"
        );
    }
}

#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a limit of 4096 open files"]
async fn stalled_connections_and_oversize_bodies_leave_other_callers_served() {
    // With 1 GiB of heap, what these connections send and ask for cannot all be kept: it is 4 GiB.
    let script = "ulimit -d 1048576 && exec \"$0\"";
    let mut command = std::process::Command::new("sh");
    let agent = Process::start(
        command.args(["-c", script, env!("CARGO_BIN_EXE_probe")]),
        &[("A2A_STORE", "memory")],
    )
    .unwrap();
    let task = agent.begin(says("bigstream 8000000 3600000")).await;
    let subscribe =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "SubscribeToTask", "params": { "id": task["id"] } }).to_string();
    let head = |length: usize| {
        format!(
            "POST /invoke HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n"
        )
    };
    let upload = head(16_000_000) + &" ".repeat(4 << 20);
    let oversize = head(20_000_000) + &" ".repeat(20_000_000);
    let reader = head(subscribe.len()) + &subscribe;
    let nothing = String::from("POST /inv");
    let mut stalled = Vec::new();
    for number in 0..1000 {
        let mut socket = TcpStream::connect(agent.base.trim_start_matches("http://"))
            .await
            .unwrap();
        let bytes = if number % 100 == 99 {
            &oversize
        } else if number % 4 == 1 {
            &reader
        } else {
            [&upload, &nothing][number % 2]
        };
        socket.write_all(bytes.as_bytes()).await.unwrap();
        stalled.push(socket);
        if number % 50 == 0 {
            assert_eq!(output(&agent.say("still here").await), "still here");
        }
    }
    println!("{} MiB resident", agent.resident_mib());
    drop(stalled);
    let large = || json!({ "message": says(&"x".repeat(8 << 20)) });
    eventually("there is room for uploads again", async || {
        agent
            .rpc("SendMessage", large())
            .await
            .get("result")
            .map(drop)
    })
    .await;
}

#[tokio::test]
async fn json_that_would_swell_in_memory_is_refused_before_it_is_decoded() {
    let agent = probe().await;
    let swelling = format!("[{}0]", r#"{"":0},"#.repeat(250_000));
    let request = |data: &str| {
        json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": with_parts(json!([{ "data": "DATA" }])) } }).to_string().replace("\"DATA\"", data)
    };
    assert_has(
        &agent.post(request(&swelling)).await["error"]["message"],
        "`decoded_bytes`",
    );
    assert_eq!(state(&agent.say(&swelling).await), "COMPLETED");
    let as_text = with(
        says(&format!("{{\"order\": {swelling}}}")),
        "metadata",
        json!({ "skillId": "total" }),
    );
    assert_has(&agent.refused(as_text).await["message"], "once decoded");
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_that_do_not_read_hold_only_so_much_and_only_so_long() {
    let agent = probe_with(|server| {
        server.limits(|limits| {
            (
                limits.download_bytes,
                limits.write_timeout,
                limits.read_timeout,
            ) = (1, Duration::from_secs(3), Duration::MAX);
        })
    })
    .await;
    let task = agent.say("big 20000000").await;
    let mut stalled = TcpStream::connect(agent.server.addr()).await.unwrap();
    let request = format!(
        "GET /invoke/tasks/{} HTTP/1.1\r\nHost: localhost\r\n\r\n",
        task["id"].as_str().unwrap()
    );
    stalled.write_all(request.as_bytes()).await.unwrap();
    stalled.read_exact(&mut [0; 1]).await.unwrap();

    let refused = agent.refused(says("big 200000")).await;
    assert_has(&refused["message"], "`download_bytes`");
    assert_eq!(output(&agent.say("small").await), "small");
    let ran = json!({ "id": refused["data"][0]["metadata"]["taskId"] });
    eventually("the room is free again", async || {
        agent
            .rpc("GetTask", ran.clone())
            .await
            .get("result")
            .map(drop)
    })
    .await;
}

#[tokio::test]
async fn a_subscription_ends_when_its_task_is_evicted() {
    let agent = probe_with(|server| server.limits(|limits| limits.memory_bytes = 20_000)).await;
    let mut subscription = agent.subscribe(&agent.say("ask").await).await;
    for _ in 0..20 {
        agent.say("ask").await;
    }
    assert_eq!(subscription.rest().await[1]["error"]["code"], -32001);
}

#[tokio::test]
async fn flows_that_fill_the_memory_store_are_ended_and_free_it() {
    let agent = probe_with(|server| server.limits(|limits| limits.memory_bytes = 20_000)).await;
    let mut accepted = Vec::new();
    for _ in 0..20 {
        let message = for_skill("sum", json!({ "first": 1, "pause": 500 }));
        let reply = agent
            .rpc(
                "SendMessage",
                json!({ "message": message, "configuration": { "returnImmediately": true } }),
            )
            .await;
        accepted.extend(reply.pointer("/result/task/id").cloned());
    }
    assert!((1..20).contains(&accepted.len()));
    for id in accepted {
        eventually("it ends", async || {
            Some(agent.rpc("GetTask", json!({ "id": id })).await)
                .filter(|reply| reply["result"]["status"]["state"] != "TASK_STATE_WORKING")
        })
        .await;
    }
    assert_eq!(output(&agent.say("room").await), "room");
}
