//! Streams and subscriptions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    a_streamed_answer_is_one_artifact_closed_with_its_whole_text,
    a_subscriber_gets_a_snapshot_and_then_no_gap_and_no_repeat,
    all_subscribers_see_the_same_events,
    a_burst_loses_nothing_and_leaves_no_token_in_the_history,
    a_subscription_to_a_waiting_task_stays_open_to_the_end,
    chunks_that_wait_for_a_round_get_out_with_nothing_after_them,
);

async fn a_streamed_answer_is_one_artifact_closed_with_its_whole_text(place: Place) {
    let agent = place.probe().await;
    let events = agent.stream(says("stream 300 300")).await.rest().await;
    assert_eq!(state(&events[0]["task"]), "WORKING");
    let updates: Vec<_> = events
        .iter()
        .filter_map(|event| event.get("artifactUpdate"))
        .collect();
    let [first, appended @ .., close] = &updates[..] else {
        panic!("{events:?}")
    };
    assert_eq!(
        (&first["append"], &first["lastChunk"]),
        (&json!(false), &json!(false))
    );
    assert!(
        appended
            .iter()
            .all(|update| update["append"] == true && update["lastChunk"] == false)
    );
    assert_eq!(assembled(&events[..events.len() - 2]), "one two three");
    assert_eq!(
        (
            &close["append"],
            &close["lastChunk"],
            &*text_of(&close["artifact"])
        ),
        (&json!(false), &json!(true), "one two three")
    );
    assert!(
        updates
            .iter()
            .all(|update| update["artifact"]["artifactId"] == first["artifact"]["artifactId"])
    );
    assert_eq!(last_state(&events), "COMPLETED");
}

/// Counts to 1,000, and gets further by twelfths as subscribers join.
#[derive(Default)]
struct Counter {
    subscribers: AtomicUsize,
}

#[a2a_runtime::a2a_agent]
impl Counter {
    async fn run(&self, turn: &a2a_runtime::Turn) -> a2a_runtime::Result<()> {
        for number in 0..1000 {
            while self.subscribers.load(SeqCst) * 90 + 9 <= number {
                pause(1).await;
            }
            turn.write(format!("{number},")).await?;
            pause(1).await;
        }
        Ok(())
    }
}

async fn a_subscriber_gets_a_snapshot_and_then_no_gap_and_no_repeat(place: Place) {
    let counter = Arc::new(Counter::default());
    let agent = start(a2a_runtime::serve(counter.clone()).store(&place.name)).await;
    let task = agent.begin(says("count")).await;
    let mut streams = Vec::new();
    for _ in 0..12 {
        streams.push(agent.subscribe(&task).await);
        counter.subscribers.fetch_add(1, SeqCst);
        // So that the next one joins while chunks are being written.
        pause(100).await;
    }
    for mut stream in streams {
        let mut events = stream.rest().await;
        assert_eq!(state(&events[0]["task"]), "WORKING");
        assert_eq!(last_state(&events), "COMPLETED");
        events.retain(|event| event["artifactUpdate"]["lastChunk"] != true);
        assert_eq!(assembled(&events), counted(1000));
    }
    assert_eq!(
        agent
            .code("SubscribeToTask", json!({ "id": task["id"] }))
            .await,
        -32004
    );
}

/// Streams a few chunks, and then never ends.
struct Stalling;

#[a2a_runtime::a2a_agent]
impl Stalling {
    async fn run(&self, turn: &a2a_runtime::Turn) -> a2a_runtime::Result<()> {
        for number in 0..10 {
            turn.write(format!("{number},")).await?;
            pause(3).await;
        }
        std::future::pending().await
    }
}

async fn chunks_that_wait_for_a_round_get_out_with_nothing_after_them(place: Place) {
    let agent = start(a2a_runtime::serve(Stalling).store(&place.name)).await;
    let read_all = async || {
        let mut stream = agent.stream(says("count")).await;
        let mut events = Vec::new();
        while assembled(&events) != counted(10) {
            events.push(stream.next().await.unwrap());
        }
        let task = &events[0]["task"];
        agent.cancel(task).await;
        assert_eq!(output(&agent.get(task).await), counted(10));
    };
    let all = join_all((0..30).map(|_| read_all()));
    let deadline = std::time::Duration::from_secs(60);
    tokio::time::timeout(deadline, all).await.unwrap();
}

async fn all_subscribers_see_the_same_events(place: Place) {
    let agent = place.probe().await;
    let task = agent.say("authorize").await;
    let mut streams = join_all([(); 5].map(|()| agent.subscribe(&task))).await;
    agent.send(answering(&task, "count 20000")).await;
    let first = streams[0].rest().await;
    assert_eq!(assembled(&first), counted(20000));
    for slow in &mut streams[1..] {
        assert_eq!(slow.rest().await, first);
    }
}

async fn a_burst_loses_nothing_and_leaves_no_token_in_the_history(place: Place) {
    let agent = place.probe().await;
    let events = agent.stream(says("count 5000")).await.rest().await;
    assert_eq!(assembled(&events[..events.len() - 2]), counted(5000));
    let task = agent.get(&events[0]["task"]).await;
    assert_eq!(
        task["artifacts"],
        json!([{ "artifactId": "answer-1", "parts": [{ "text": counted(5000) }] }])
    );
    assert_eq!(items(&task["history"]).len(), 1);
}

async fn a_subscription_to_a_waiting_task_stays_open_to_the_end(place: Place) {
    let agent = place.probe().await;
    let events = agent.stream(says("authorize")).await.rest().await;
    assert_eq!(last_state(&events), "AUTH_REQUIRED");
    let task = &events[0]["task"];
    let mut stream = agent.subscribe(task).await;
    agent.send(answering(task, "ask")).await;
    agent.send(answering(task, "Oslo")).await;
    let events = stream.rest().await;
    let states: Vec<_> = events
        .iter()
        .filter_map(|event| event.get("statusUpdate").or(event.get("task")))
        .map(state)
        .collect();
    assert_eq!(
        states,
        [
            "AUTH_REQUIRED",
            "WORKING",
            "INPUT_REQUIRED",
            "WORKING",
            "COMPLETED"
        ]
    );
}

#[tokio::test]
async fn a_lone_chunk_is_not_held_back_for_the_next() {
    let place = Place::sqlite();
    let agent = place.probe().await;
    let mut stream = agent.stream(says("half 3600000")).await;
    stream.next().await;
    assert_eq!(assembled(&[stream.next().await.unwrap()]), "half");
}

#[tokio::test]
async fn failed_or_canceled_output_is_never_closed() {
    let agent = probe().await;
    let failed = agent.stream(says("half")).await.rest().await;
    let mut stream = agent.stream(says("half 3600000")).await;
    let task = stream.next().await.unwrap()["task"].take();
    let mut canceled = vec![stream.next().await.unwrap()];
    agent.cancel(&task).await;
    canceled.extend(stream.rest().await);
    for (events, ending) in [(failed, "FAILED"), (canceled, "CANCELED")] {
        assert_eq!(
            (&*assembled(&events), last_state(&events)),
            ("half", ending)
        );
        assert!(
            events
                .iter()
                .all(|event| event["artifactUpdate"]["lastChunk"] != true)
        );
    }
}

#[tokio::test]
async fn silence_is_filled_for_streams_and_blocking_sends() {
    let agent = probe().await;
    let streamed = async {
        let mut stream = agent.stream(says("sleep 4500")).await;
        assert_eq!(assembled(&stream.rest().await), "finally");
        assert!(stream.comments >= 1);
    };
    let blocking = async {
        let response = agent
            .try_call("SendMessage", json!({ "message": says("sleep 4500") }))
            .await
            .unwrap();
        assert_eq!(response.headers()["content-type"], "application/json");
        let body = response.text().await.unwrap();
        assert!(body.starts_with('\n'), "{body}");
        assert_eq!(
            output(&serde_json::from_str::<Value>(&body).unwrap()["result"]["task"]),
            "finally"
        );
    };
    tokio::join!(streamed, blocking);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_event_reaches_three_mebibytes_where_text_can_be_split() {
    let agent = probe().await;
    let text = |bytes: usize| "é\n".repeat(bytes / 3);
    for (message, expected) in [
        ("big 1000000", text(1000000)),
        ("big 4000000", text(4000000)),
        ("bigstream 4000000", text(4000000)),
    ] {
        let mut stream = agent.stream(says(message)).await;
        let events = stream.rest().await;
        assert!(
            assembled(&events) == expected && stream.largest < 3 << 20,
            "{message}"
        );
        assert_eq!(
            events[events.len() - 2]["artifactUpdate"]["lastChunk"],
            true
        );
    }

    // A snapshot leaves out a large history, and sends large output after itself.
    let long = format!("bigstream 4000000 1500 {}", "x".repeat(4 << 20));
    let task = agent.begin(says(&long)).await;
    eventually("the output is stored", async || {
        (!output(&agent.get(&task).await).is_empty()).then_some(())
    })
    .await;
    let mut stream = agent
        .stream(with(
            says(&long),
            "messageId",
            task["history"][0]["messageId"].clone(),
        ))
        .await;
    assert!(assembled(&stream.rest().await) == text(4000000) && stream.largest < 3 << 20);

    let mut early = agent.stream(says("bigstream 4000000 3600000")).await;
    let task = early.next().await.unwrap()["task"].take();
    early.next().await;
    let mut late = agent.subscribe(&task).await;
    agent.cancel(&task).await;
    assert!(assembled(&late.rest().await) == text(4000000) && late.largest < 3 << 20);
}
