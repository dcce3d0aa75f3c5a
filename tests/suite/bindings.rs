//! REST and A2A 0.3, which are the same operations in other forms.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn rest_offers_every_operation() {
    let agent = probe().await;
    let post = async |path: &str, body: Value| {
        agent
            .request(Method::POST, &format!("/invoke{path}"))
            .json(&body)
            .send()
            .await
            .unwrap()
    };
    let get = async |path: &str| {
        agent
            .fetch(&format!("/invoke{path}"))
            .await
            .json::<Value>()
            .await
            .unwrap()
    };
    let task = post("/message:send", json!({ "message": says("ask") }))
        .await
        .json::<Value>()
        .await
        .unwrap()["task"]
        .take();
    let path = format!("/tasks/{}", task["id"].as_str().unwrap());
    let context = task["contextId"].as_str().unwrap();
    assert_eq!(get(&path).await, task);
    assert!(
        get(&format!("{path}?historyLength=0"))
            .await
            .get("history")
            .is_none()
    );
    let query = format!(
        "/tasks?contextId={context}&pageSize=1&status=TASK_STATE_INPUT_REQUIRED&includeArtifacts=True&statusTimestampAfter=2020-01-01T01:00:00+01:00"
    );
    assert_eq!(get(&query).await["tasks"], json!([task]));

    let subscribe = async |method| {
        Sse::new(
            agent
                .request(method, &format!("/invoke{path}:subscribe"))
                .send()
                .await
                .unwrap(),
        )
    };
    let subscriptions = [subscribe(Method::POST).await, subscribe(Method::GET).await];
    let canceled: Value = agent
        .request(Method::POST, &format!("/invoke{path}:cancel"))
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(state(&canceled), "CANCELED");
    for mut subscription in subscriptions {
        assert_eq!(last_state(&subscription.rest().await), "CANCELED");
    }
    assert_eq!(
        assembled(
            &Sse::new(post("/message:stream", json!({ "message": says("stream") })).await)
                .rest()
                .await
        ),
        "one two three"
    );

    let errors = [
        (
            post(&format!("{path}:cancel"), json!({})).await,
            400,
            "FAILED_PRECONDITION",
            "TASK_NOT_CANCELABLE",
        ),
        (
            agent
                .request(Method::POST, "/invoke/message:send")
                .header("content-type", "application/json")
                .body("{\"a\":1,}")
                .send()
                .await
                .unwrap(),
            400,
            "INVALID_ARGUMENT",
            "PARSE_ERROR",
        ),
        (
            agent.fetch("/invoke/tasks/nope").await,
            404,
            "NOT_FOUND",
            "TASK_NOT_FOUND",
        ),
        (
            post("/message:send", json!({})).await,
            400,
            "INVALID_ARGUMENT",
            "INVALID_PARAMS",
        ),
        (
            agent.fetch("/invoke/tasks?pageSize=many").await,
            400,
            "INVALID_ARGUMENT",
            "INVALID_PARAMS",
        ),
        (
            agent.fetch(&format!("/invoke{path}:cancel")).await,
            404,
            "NOT_FOUND",
            "METHOD_NOT_FOUND",
        ),
        (
            agent
                .header("a2a-version", "0.3")
                .fetch("/invoke/tasks")
                .await,
            400,
            "FAILED_PRECONDITION",
            "VERSION_NOT_SUPPORTED",
        ),
    ];
    for (response, code, status, reason) in errors {
        assert_eq!(response.status(), code);
        let error = &response.json::<Value>().await.unwrap()["error"];
        assert_eq!(
            (
                &error["code"],
                &error["status"],
                &error["details"][0]["reason"]
            ),
            (&json!(code), &json!(status), &json!(reason))
        );
    }
}

fn old(parts: Value) -> Value {
    json!({ "message": { "kind": "message", "messageId": uuid(), "role": "user", "parts": parts } })
}

#[tokio::test]
async fn a_task_is_the_same_in_both_generations() {
    let agent = probe().await;
    let parts = json!([
        { "kind": "text", "text": "hi" },
        { "kind": "file", "file": { "bytes": "AAE=", "name": "a.png", "mimeType": "image/png" } },
        { "kind": "file", "file": { "uri": "https://example.com/b.png", "mimeType": "image/png" } },
        { "kind": "data", "data": { "a": 1 } },
        { "kind": "data", "data": { "value": [1] }, "metadata": { "data_part_compat": true } },
    ]);
    let task = agent.call("message/send", old(parts.clone())).await;
    assert_eq!(
        (
            &task["kind"],
            &task["status"]["state"],
            &task["history"][0]["role"]
        ),
        (&json!("task"), &json!("completed"), &json!("user"))
    );
    assert_eq!(task["history"][0]["parts"], parts);
    assert_eq!(
        agent.call("tasks/get", json!({ "id": task["id"] })).await,
        task
    );
    let new = json!([
        { "text": "hi" },
        { "raw": "AAE=", "filename": "a.png", "mediaType": "image/png" },
        { "url": "https://example.com/b.png", "mediaType": "image/png" },
        { "data": { "a": 1 } },
        { "data": [1] },
    ]);
    assert_eq!(agent.get(&task).await["history"][0]["parts"], new);
}

#[tokio::test]
async fn the_old_generation_streams_waits_and_fails_in_its_own_forms() {
    let agent = probe().await;
    let text = |text| old(json!([{ "kind": "text", "text": text }]));
    let events = Sse::new(agent.try_call("message/stream", text("ask")).await.unwrap())
        .rest()
        .await;
    assert_eq!(
        (&events[0]["kind"], &events[1]["kind"], &events[1]["final"]),
        (&json!("task"), &json!("status-update"), &json!(true))
    );
    assert_eq!(
        (
            &events[1]["status"]["state"],
            &events[1]["status"]["message"]["role"]
        ),
        (&json!("input-required"), &json!("agent"))
    );

    let working = agent
        .call(
            "message/send",
            with(text("hang"), "configuration", json!({ "blocking": false })),
        )
        .await;
    assert_eq!(working["status"]["state"], "working");
    assert_eq!(
        agent
            .call("tasks/cancel", json!({ "id": working["id"] }))
            .await["status"]["state"],
        "canceled"
    );
    assert_eq!(
        agent.call("message/send", text("direct")).await["kind"],
        "message"
    );

    let refused = Sse::new(
        agent
            .try_call("tasks/resubscribe", json!({ "id": "nope" }))
            .await
            .unwrap(),
    )
    .rest()
    .await;
    assert_eq!(refused[0]["error"]["code"], -32001);
}
