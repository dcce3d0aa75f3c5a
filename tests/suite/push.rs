//! Webhooks, against a receiver on loopback.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use a2a_runtime::{Auth, Push, Serve};
use axum::http::{HeaderMap, StatusCode, Uri};

use crate::support::*;

#[derive(Clone, Default)]
pub struct Receiver {
    pub url: String,
    delivered: Arc<Mutex<Vec<(HeaderMap, Value)>>>,
    /// How many more posts it refuses.
    failures: Arc<AtomicUsize>,
    posts: Arc<AtomicUsize>,
}

impl Receiver {
    pub async fn start(failures: usize) -> Self {
        let receiver = Self {
            failures: Arc::new(failures.into()),
            ..Self::default()
        };
        let own = receiver.clone();
        let take = async move |uri: Uri, headers: HeaderMap, body: String| {
            own.posts.fetch_add(1, Ordering::SeqCst);
            let status = if uri.path() == "/moved" {
                StatusCode::TEMPORARY_REDIRECT
            } else if own
                .failures
                .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| {
                    left.checked_sub(1)
                })
                .is_ok()
            {
                StatusCode::INTERNAL_SERVER_ERROR
            } else {
                own.delivered
                    .lock()
                    .unwrap()
                    .push((headers, serde_json::from_str(&body).unwrap()));
                StatusCode::OK
            };
            (status, [("location", "/")])
        };
        Self {
            url: host(axum::Router::new().fallback(take)).await,
            ..receiver
        }
    }

    pub fn bodies(&self) -> Vec<Value> {
        self.delivered
            .lock()
            .unwrap()
            .iter()
            .map(|(_, body)| body.clone())
            .collect()
    }

    /// What it has been told by the time that a task completes.
    pub async fn told(&self) -> Vec<String> {
        let word = |body: &Value| {
            body.get("statusUpdate").map_or_else(
                || assembled(std::slice::from_ref(body)),
                |update| state(update).into(),
            )
        };
        let all = || self.bodies().iter().map(word).collect::<Vec<_>>();
        eventually("the end is delivered", async || {
            Some(all()).filter(|all| all.last().is_some_and(|last| last == "COMPLETED"))
        })
        .await
    }

    async fn posted(&self, times: usize) {
        eventually("it is posted to", async || {
            (self.posts.load(Ordering::SeqCst) >= times).then_some(())
        })
        .await;
    }
}

fn pushing(server: Serve) -> Serve {
    server.push(Push::new().allow_host("127.0.0.1"))
}

pub fn watched(message: Value, config: Value) -> Value {
    json!({ "message": message, "configuration": { "returnImmediately": true, "taskPushNotificationConfig": config } })
}

fn secret_config(url: &str) -> Value {
    json!({ "url": url, "token": "hunter2-token", "authentication": { "scheme": "Bearer", "credentials": "hunter2-key" } })
}

on_every_store!(
    an_inline_webhook_is_told_in_order_despite_a_failure,
    webhooks_can_be_set_read_listed_and_deleted,
    an_answer_and_a_resend_bring_their_own_webhooks,
    retention_waits_for_a_receiver_that_is_down,
);

on_every_database!(
    a_message_and_its_webhook_are_stored_together_or_not_at_all,
    a_damaged_webhook_holds_up_no_other,
    a_failing_webhook_is_kept_until_an_hour_after_its_task,
);

async fn a_message_and_its_webhook_are_stored_together_or_not_at_all(place: Place) {
    let agent = place.probe_with(pushing).await;
    let receiver = Receiver::start(0).await;
    let waiting = agent.say("ask").await;
    let config = json!({ "url": receiver.url });
    let answer = watched(answering(&waiting, "Oslo"), config.clone());

    place.refuse_inserts("a2a_webhooks", "true");
    for request in [watched(says("hi"), config), answer.clone()] {
        assert_eq!(agent.code("SendMessage", request).await, -32603);
    }
    let messages = "SELECT count(*) FROM a2a_entries WHERE kind = 'message' AND agent <> ''";
    assert_eq!(place.number(messages), 1);
    assert_eq!(agent.calls(), 1);

    place.allow_inserts("a2a_webhooks");
    agent.call("SendMessage", answer).await;
    assert_eq!(
        receiver.told().await,
        ["WORKING", "Weather in Oslo", "COMPLETED"]
    );
}

async fn an_answer_and_a_resend_bring_their_own_webhooks(place: Place) {
    let agent = place.probe_with(pushing).await;
    let first = Receiver::start(0).await;
    let moved = Receiver::start(0).await;
    let late = Receiver::start(0).await;
    let request = watched(says("ask"), json!({ "id": "a", "url": first.url }));
    let task = agent.call("SendMessage", request).await["task"].take();
    first.posted(2).await;

    let answer = answering(&task, "Oslo");
    let request = watched(answer.clone(), json!({ "id": "a", "url": moved.url }));
    agent.call("SendMessage", request).await;
    agent
        .call("SendMessage", watched(answer, json!({ "url": late.url })))
        .await;
    assert_eq!(
        late.told().await,
        ["WORKING", "Weather in Oslo", "COMPLETED"]
    );
    assert_eq!(moved.told().await, late.told().await);
    assert_eq!(first.bodies().len(), 2);
}

async fn a_damaged_webhook_holds_up_no_other(place: Place) {
    let agent = place.probe_with(pushing).await;
    let receiver = Receiver::start(0).await;
    let task = agent.say("ask").await;
    for id in ["damaged", "whole"] {
        let config = json!({ "taskId": task["id"], "id": id, "url": receiver.url });
        agent.call("CreateTaskPushNotificationConfig", config).await;
    }
    place.execute("UPDATE a2a_webhooks SET secret = '{' WHERE id = 'damaged'");
    agent.send(answering(&task, "Oslo")).await;
    assert_eq!(
        receiver.told().await,
        ["WORKING", "Weather in Oslo", "COMPLETED"]
    );
}

async fn an_inline_webhook_is_told_in_order_despite_a_failure(place: Place) {
    let (agent, receiver) = (
        place
            .probe_with(|server| pushing(server).auth(Auth::bearer("t")))
            .await,
        Receiver::start(usize::MAX).await,
    );
    let caller = agent.bearer("t");
    let task = &caller
        .call(
            "SendMessage",
            watched(says("stream 5 5"), secret_config(&receiver.url)),
        )
        .await["task"];
    assert_eq!(state(&caller.settled(task).await), "COMPLETED");
    receiver.posted(1).await;
    receiver.failures.store(0, Ordering::SeqCst);
    assert_eq!(
        receiver.told().await,
        ["WORKING", "one two three", "COMPLETED"]
    );
    for (headers, _) in receiver.delivered.lock().unwrap().iter() {
        let sent = [
            "authorization",
            "x-a2a-notification-token",
            "a2a-notification-token",
            "content-type",
        ]
        .map(|name| headers[name].to_str().unwrap());
        assert_eq!(
            sent,
            [
                "Bearer hunter2-key",
                "hunter2-token",
                "hunter2-token",
                "application/a2a+json"
            ]
        );
    }
    let configs = async || {
        caller
            .call(
                "ListTaskPushNotificationConfigs",
                json!({ "taskId": task["id"] }),
            )
            .await
            .to_string()
    };
    eventually("the secrets are erased", async || {
        (!configs().await.contains("hunter2")).then_some(())
    })
    .await;
    if place.folder.is_some() {
        agent.server.shutdown().await;
        assert_lacks(
            String::from_utf8_lossy(&std::fs::read(&place.name).unwrap()),
            "hunter2",
        );
    }
}

async fn webhooks_can_be_set_read_listed_and_deleted(place: Place) {
    let agent = place
        .probe_with(|server| pushing(server).limits(|limits| limits.webhooks = 3))
        .await;
    let (kept, deleted, old) = (
        Receiver::start(0).await,
        Receiver::start(0).await,
        Receiver::start(0).await,
    );
    let task = agent.say("ask").await;
    let named = |id: &str| json!({ "taskId": task["id"], "id": id });
    let create = async |id: &str, url: &str| {
        agent
            .rpc(
                "CreateTaskPushNotificationConfig",
                with(
                    with(secret_config(url), "id", id),
                    "taskId",
                    task["id"].clone(),
                ),
            )
            .await
    };
    create("a", &deleted.url).await;
    create("b", &deleted.url).await;
    let replaced = create("a", &kept.url).await["result"].take();
    assert_eq!(
        replaced,
        json!({ "id": "a", "taskId": task["id"], "url": kept.url, "token": "hunter2-token", "authentication": { "scheme": "Bearer" } })
    );
    assert_eq!(
        agent
            .call("GetTaskPushNotificationConfig", named("a"))
            .await,
        replaced
    );
    let nested = json!({ "taskId": task["id"], "pushNotificationConfig": { "id": "c", "url": old.url, "authentication": { "schemes": ["Basic"] } } });
    assert_eq!(
        agent
            .call("tasks/pushNotificationConfig/set", nested.clone())
            .await,
        nested
    );
    assert_eq!(
        agent
            .call(
                "tasks/pushNotificationConfig/list",
                json!({ "id": task["id"] })
            )
            .await[2],
        nested
    );
    assert_has(
        &create("d", &kept.url).await["error"]["message"],
        "limit of 3 webhooks",
    );

    let first = agent
        .call(
            "ListTaskPushNotificationConfigs",
            json!({ "taskId": task["id"], "pageSize": 2 }),
        )
        .await;
    let second = agent
        .call(
            "ListTaskPushNotificationConfigs",
            json!({ "taskId": task["id"], "pageToken": first["nextPageToken"] }),
        )
        .await;
    assert_eq!(
        (
            items(&first["configs"]).len(),
            &second["configs"][0]["id"],
            &second["nextPageToken"]
        ),
        (2, &json!("c"), &json!(""))
    );
    assert_eq!(
        agent
            .call("DeleteTaskPushNotificationConfig", named("b"))
            .await,
        json!({})
    );
    assert_eq!(
        agent
            .call(
                "tasks/pushNotificationConfig/delete",
                json!({ "id": task["id"], "pushNotificationConfigId": "b" })
            )
            .await,
        json!(null)
    );
    assert_eq!(
        agent
            .code("GetTaskPushNotificationConfig", named("b"))
            .await,
        -32001
    );

    agent.send(answering(&task, "Oslo")).await;
    assert_eq!(
        kept.told().await,
        ["WORKING", "Weather in Oslo", "COMPLETED"]
    );
    let whole = eventually("0.3 is told", async || old.bodies().get(2).cloned()).await;
    assert_eq!(
        whole,
        agent.call("tasks/get", json!({ "id": task["id"] })).await
    );
    assert_eq!(deleted.bodies(), [Value::Null; 0]);
}

#[tokio::test]
async fn delivery_goes_on_after_a_crash() {
    let (place, receiver) = (Place::sqlite(), Receiver::start(usize::MAX).await);
    let mut agent = Process::probe(&place.name, &[]);
    let task = &agent
        .call(
            "SendMessage",
            watched(says("hello"), secret_config(&receiver.url)),
        )
        .await["task"];
    agent.settled(task).await;
    agent.logs("a webhook failed").await;
    assert_lacks(agent.log(), "hunter2");
    agent.kill();
    receiver.failures.store(0, Ordering::SeqCst);
    let _again = Process::probe(&place.name, &[]);
    assert_eq!(receiver.told().await, ["WORKING", "hello", "COMPLETED"]);
}

#[tokio::test]
async fn a_loopback_target_and_a_broken_header_are_refused_when_registered() {
    let (strict, lenient, receiver) = (
        probe_with(|server| server.push(Push::new())).await,
        probe_with(pushing).await,
        Receiver::start(0).await,
    );
    let by_name = receiver.url.replace("127.0.0.1", "localhost");
    let cases = [
        (
            &strict,
            json!({ "url": receiver.url }),
            "not a public address",
        ),
        (
            &strict,
            json!({ "url": receiver.url.replace("127.0.0.1", "2130706433") }),
            "not a public address",
        ),
        (&lenient, json!({ "url": by_name }), "not a public address"),
        (
            &lenient,
            json!({ "url": "file:///nothing" }),
            "http or https",
        ),
        (
            &lenient,
            json!({ "url": receiver.url, "token": "a\r\nX-Evil: 1" }),
            "`token`",
        ),
        (
            &lenient,
            json!({ "url": receiver.url, "authentication": { "scheme": "Bearer", "credentials": "a\nb" } }),
            "credentials",
        ),
        (
            &lenient,
            json!({ "url": receiver.url, "authentication": { "scheme": "A\nB" } }),
            "scheme",
        ),
    ];
    for (agent, config, expected) in cases {
        assert_has(
            &agent.rpc("SendMessage", watched(says("hi"), config)).await["error"]["message"],
            expected,
        );
    }
    assert_eq!(
        (
            strict.calls(),
            lenient.calls(),
            receiver.posts.load(Ordering::SeqCst)
        ),
        (0, 0, 0)
    );
    assert_has(
        refusal(in_memory(Probe::default()).push(Push::new().allow_host("localhost:9000"))).await,
        "with no port",
    );
}

#[tokio::test]
async fn the_guard_holds_when_connecting_and_redirects_are_not_followed() {
    let (place, receiver) = (Place::sqlite(), Receiver::start(0).await);
    let trusting = place
        .probe_with(|server| {
            server.push(Push::new().allow_host("localhost").allow_host("127.0.0.1"))
        })
        .await;
    let task = trusting.say("ask").await;
    for url in [
        receiver.url.replace("127.0.0.1", "localhost"),
        receiver.url.clone(),
    ] {
        trusting
            .call(
                "CreateTaskPushNotificationConfig",
                json!({ "taskId": task["id"], "url": url }),
            )
            .await;
    }
    trusting.server.shutdown().await;
    place
        .probe_with(|server| server.push(Push::new()))
        .await
        .send(answering(&task, "Oslo"))
        .await;
    let failed = || {
        rusqlite::Connection::open(&place.name).unwrap().query_row(
            "SELECT min(failures) FROM a2a_webhooks",
            [],
            |row| row.get::<_, i64>(0),
        )
    };
    eventually("both have been tried", async || {
        (failed().unwrap() > 0).then_some(())
    })
    .await;
    assert_eq!(receiver.posts.load(Ordering::SeqCst), 0);

    let agent = probe_with(pushing).await;
    agent
        .call(
            "SendMessage",
            watched(
                says("hi"),
                json!({ "url": format!("{}/moved", receiver.url) }),
            ),
        )
        .await;
    receiver.posted(2).await;
    assert_eq!(receiver.bodies(), [Value::Null; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_receiver_holds_up_no_other() {
    let (agent, healthy, held) = (
        probe_with(pushing).await,
        Receiver::start(0).await,
        Arc::new(AtomicUsize::new(0)),
    );
    let count = held.clone();
    let silent = host(axum::Router::new().fallback(async move || {
        count.fetch_add(1, Ordering::SeqCst);
        std::future::pending::<()>().await
    }))
    .await;
    for _ in 0..300 {
        agent
            .call("SendMessage", watched(says("hi"), json!({ "url": silent })))
            .await;
    }
    agent
        .call(
            "SendMessage",
            watched(says("hi"), json!({ "url": healthy.url })),
        )
        .await;
    assert_eq!(healthy.told().await, ["WORKING", "hi", "COMPLETED"]);
    assert!(
        held.load(Ordering::SeqCst) <= 64,
        "it was given the connections of all"
    );
}

async fn retention_waits_for_a_receiver_that_is_down(place: Place) {
    let brief = |server: Serve| {
        let idle = std::time::Duration::from_millis(100);
        let server = pushing(server).retention(idle);
        server.limits(|limits| limits.resend_window = idle)
    };
    let agent = place.probe_with(brief).await;
    let expiry = async |task: &Value| {
        let code = async || agent.code("GetTask", json!({ "id": task["id"] })).await;
        eventually("it expires", async || {
            (code().await == -32001).then_some(())
        })
        .await;
    };
    let receiver = Receiver::start(usize::MAX).await;
    let params = watched(says("hi"), json!({ "url": receiver.url }));
    let owed = agent.call("SendMessage", params).await["task"].take();
    agent.settled(&owed).await;

    expiry(&agent.say("later").await).await;
    receiver.failures.store(0, Ordering::SeqCst);
    assert_eq!(receiver.told().await, ["WORKING", "hi", "COMPLETED"]);
    expiry(&owed).await;
}

async fn a_failing_webhook_is_kept_until_an_hour_after_its_task(place: Place) {
    let agent = place.probe_with(pushing).await;
    let receiver = Receiver::start(usize::MAX).await;
    let params = watched(says("ask"), json!({ "url": receiver.url }));
    let task = agent.call("SendMessage", params).await["task"].take();
    let kept = || place.number("SELECT count(*) FROM a2a_webhooks");
    // Skips the pause, and returns whether the try after many failures has been dealt with.
    let has_failed_again = async || {
        if place.number("SELECT count(*) FROM a2a_webhooks WHERE failures <= 100") == 0 {
            return Some(());
        }
        place.execute(
            "UPDATE a2a_webhooks SET failures = 100, not_before = 0, claim = claim + 1
             WHERE failures < 100",
        );
        None
    };
    let fail_again = async || {
        place.execute("UPDATE a2a_webhooks SET failures = 0, claim = claim + 1");
        eventually("it is tried", &has_failed_again).await;
    };

    fail_again().await;
    assert_eq!(kept(), 1);
    agent.cancel(&task).await;
    fail_again().await;
    assert_eq!(kept(), 1);
    place.execute("UPDATE a2a_entries SET at = at - 3600000000");
    fail_again().await;
    assert_eq!(kept(), 0);
}
