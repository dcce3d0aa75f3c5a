//! JSON-RPC 1.0: what is read leniently, and what is refused with which error.

use a2a_runtime::Extension;
use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn requests_are_read_as_protojson_allows_and_written_strictly() {
    let agent = probe().await;
    let context = "a long context id that is no UUID, with ünïcode ".repeat(8);
    let message = json!({
        "message_id": "m1", "context_id": context, "task_id": "", "role": 1, "metadata": null, "extensions": null, "kind": "message", "new": {},
        "parts": [{ "text": "hi", "data": null, "url": null, "media_type": "" }, { "raw": "-_8", "media_type": "IMAGE/png; q=1" }],
    });
    let params = json!({ "message": message, "configuration": { "history_length": "5", "return_immediately": null, "acceptedOutputModes": [] }, "tenant": "" });
    let task = &agent.call("SendMessage", params).await["task"];
    let parts = json!([{ "text": "hi" }, { "raw": "+/8=", "mediaType": "IMAGE/png; q=1" }]);
    assert_eq!(
        task["history"],
        json!([{ "messageId": "m1", "contextId": context, "taskId": task["id"], "role": "ROLE_USER", "parts": parts }])
    );
    let mut fields: Vec<_> = task.as_object().unwrap().keys().collect();
    fields.sort();
    assert_eq!(
        fields,
        ["artifacts", "contextId", "history", "id", "status"]
    );
    let timestamp = task["status"]["timestamp"].as_str().unwrap();
    assert!(
        timestamp.len() == 24 && timestamp.ends_with('Z'),
        "{timestamp}"
    );

    let query = json!({ "context_id": context, "page_size": 1.0, "status": 3, "status_timestamp_after": "2020-01-01T01:00:00.123456789+01:00" });
    assert_eq!(agent.call("ListTasks", query).await["totalSize"], 1);
    let with_mark = format!(
        "\u{feff} {}\r\n",
        json!({ "params": { "id": task["id"] }, "method": "GetTask", "id": "x", "jsonrpc": "2.0" })
    );
    assert_eq!(agent.post(with_mark).await["result"], *task);
}

#[tokio::test]
async fn version_one_is_served_and_others_are_refused() {
    let agent = probe().await;
    for version in ["", "1.0", "1.0.1", " 1.0 ", "1"] {
        assert_eq!(
            output(&agent.header("a2a-version", version).say("hi").await),
            "hi"
        );
    }
    for version in ["99.0", "1.1", "0.2", "one"] {
        assert_eq!(
            agent
                .header("a2a-version", version)
                .refused(says("hi"))
                .await["code"],
            -32009
        );
    }
    let mut by_query = agent.clone();
    by_query.invoke += "/?A2A-Version=99.0";
    assert_eq!(by_query.refused(says("hi")).await["code"], -32009);
}

#[tokio::test]
async fn a_bad_envelope_gets_its_own_error_and_its_id_back() {
    let agent = probe().await;
    let cases = [
        ("", -32700, json!(null)),
        (r#"{"jsonrpc": "#, -32700, json!(null)),
        (
            r#"[{"jsonrpc":"2.0","id":1,"method":"GetTask"}]"#,
            -32600,
            json!(null),
        ),
        (r#"["2.0",1,"GetTask",{}]"#, -32600, json!(null)),
        (
            r#"{"jsonrpc":"2.0","id":{},"method":"GetTask"}"#,
            -32600,
            json!(null),
        ),
        (
            r#"{"jsonrpc":"1.0","id":"a\n","method":"GetTask"}"#,
            -32600,
            json!("a\n"),
        ),
        (r#"{"jsonrpc":"2.0","id":2,"method":5}"#, -32600, json!(2)),
        (
            r#"{"jsonrpc":"2.0","id":9007199254740993,"method":"Nope"}"#,
            -32601,
            json!(9007199254740993u64),
        ),
        (
            r#"{"jsonrpc":"2.0","id":4,"method":"GetTask","params":["x"]}"#,
            -32602,
            json!(4),
        ),
        (
            r#"{"jsonrpc":"2.0","method":"GetTask"}"#,
            -32602,
            json!(null),
        ),
    ];
    for (body, code, id) in cases {
        let response = agent.try_post(body).await.unwrap();
        assert_eq!(response.status(), 200);
        let reply: Value = response.json().await.unwrap();
        assert_eq!(
            (&reply["error"]["code"], reply.get("id")),
            (&json!(code), Some(&id)),
            "{body}"
        );
    }
    assert_eq!(
        agent.post(vec![b'"', 0xff, b'"']).await["error"]["code"],
        -32700
    );
    assert_eq!(
        agent
            .header("content-type", "text/plain")
            .refused(says("hi"))
            .await["code"],
        -32005
    );
    assert_eq!(
        agent
            .request(Method::GET, "/invoke")
            .send()
            .await
            .unwrap()
            .status(),
        405
    );
}

#[tokio::test]
async fn a_bad_parameter_is_named() {
    let agent = probe().await;
    let send = |key: &str, value: Value| {
        (
            "SendMessage",
            json!({ "message": with(says("hi"), key, value) }),
        )
    };
    let cases = [
        (("SendMessage", json!({})), "message"),
        (send("messageId", json!("")), "message.messageId"),
        (send("role", json!("ROLE_AGENT")), "message.role"),
        (send("role", json!("boss")), "message.role"),
        (send("parts", json!([])), "message.parts"),
        (
            send("parts", json!([{ "text": "a", "url": "b" }])),
            "message.parts[0]",
        ),
        (
            send("parts", json!([{ "text": "a" }, { "raw": "!" }])),
            "message.parts[1]",
        ),
        (
            send("parts", json!([{ "text": 5 }])),
            "message.parts[0].text",
        ),
        (send("metadata", json!([])), "message.metadata"),
        (
            send("contextId", json!("c".repeat(1025))),
            "message.contextId",
        ),
        (
            ("GetTask", json!({ "id": uuid(), "historyLength": -1 })),
            "historyLength",
        ),
        (("ListTasks", json!({ "pageSize": 0 })), "pageSize"),
        (("ListTasks", json!({ "pageSize": 101 })), "pageSize"),
        (("ListTasks", json!({ "pageToken": "x" })), "pageToken"),
        (
            ("ListTasks", json!({ "statusTimestampAfter": "yesterday" })),
            "statusTimestampAfter",
        ),
        (("CancelTask", json!({})), "id"),
    ];
    for ((method, params), field) in cases {
        let error = &agent.rpc(method, params).await["error"];
        assert_eq!(
            (
                &error["code"],
                &error["data"][1]["fieldViolations"][0]["field"]
            ),
            (&json!(-32602), &json!(field)),
            "{error}"
        );
        assert_has(&error["message"], field);
    }
    // serde_json would parse the string under this key as more JSON.
    let reserved = json!({ "message": with_parts(json!([{ "data": { "$serde_json::private::RawValue": "1" } }])) });
    assert!(
        agent
            .rpc("SendMessage", reserved.clone())
            .await
            .get("error")
            .is_some()
    );
    let over_rest = agent
        .request(Method::POST, "/invoke/message:send")
        .json(&reserved)
        .send()
        .await
        .unwrap();
    assert_has(over_rest.text().await.unwrap(), "is reserved");
    assert_eq!(agent.calls(), 0);
}

#[tokio::test]
async fn what_is_not_offered_gets_its_own_error() {
    let agent = probe().await;
    for method in [
        "CreateTaskPushNotificationConfig",
        "GetTaskPushNotificationConfig",
        "ListTaskPushNotificationConfigs",
        "DeleteTaskPushNotificationConfig",
    ] {
        assert_eq!(agent.code(method, json!({})).await, -32003);
    }
    let inline = json!({ "message": says("hi"), "configuration": { "taskPushNotificationConfig": { "url": "http://127.0.0.1:1" } } });
    assert_eq!(agent.code("SendMessage", inline).await, -32003);
    assert_eq!(
        agent
            .post(r#"{"jsonrpc":"2.0","id":1,"method":"GetExtendedAgentCard"}"#)
            .await["error"]["code"],
        -32004
    );
    assert_eq!(
        agent
            .refused(with_parts(
                json!([{ "raw": "AA", "mediaType": "audio/wav" }])
            ))
            .await["code"],
        -32005
    );
    for method in ["GetTask", "CancelTask", "SubscribeToTask"] {
        let error = &agent.rpc(method, json!({ "id": "nope" })).await["error"];
        assert_eq!(
            (
                &error["code"],
                &error["data"][0]["reason"],
                &error["data"][0]["domain"]
            ),
            (
                &json!(-32001),
                &json!("TASK_NOT_FOUND"),
                &json!("a2a-protocol.org")
            )
        );
    }
}

#[tokio::test]
async fn a_required_extension_is_demanded_and_active_ones_are_echoed() {
    let agent = probe_with(|server| {
        server
            .extension(Extension::required("urn:must"))
            .extension(Extension::optional("urn:may"))
    })
    .await;
    assert_eq!(
        agent.card().await["capabilities"]["extensions"][0],
        json!({ "uri": "urn:must", "required": true })
    );
    assert_eq!(
        agent
            .header("a2a-extensions", "urn:may")
            .refused(says("hi"))
            .await["code"],
        -32008
    );
    let asking = agent.header("a2a-extensions", "urn:unknown, urn:may ,urn:must");
    let response = asking
        .try_call("SendMessage", json!({ "message": says("hi") }))
        .await
        .unwrap();
    assert_eq!(response.headers()["a2a-extensions"], "urn:must, urn:may");
    let old = agent
        .header("x-a2a-extensions", "urn:must")
        .try_call("message/send", json!({ "message": says("hi") }))
        .await
        .unwrap();
    assert_eq!(old.headers()["x-a2a-extensions"], "urn:must");
}

#[tokio::test]
async fn a_tenant_stands_on_the_card_and_another_is_refused() {
    let agent = probe_with(|server| server.tenant("acme")).await;
    assert_eq!(
        agent.card().await["supportedInterfaces"][1]["tenant"],
        "acme"
    );
    let task = &agent
        .call(
            "SendMessage",
            json!({ "tenant": "acme", "message": says("hi") }),
        )
        .await["task"];
    assert_eq!(
        agent
            .code("GetTask", json!({ "tenant": "other", "id": task["id"] }))
            .await,
        -32602
    );
    assert_eq!(
        agent
            .fetch(&format!(
                "/invoke/acme/tasks/{}",
                task["id"].as_str().unwrap()
            ))
            .await
            .json::<Value>()
            .await
            .unwrap(),
        *task
    );
}

#[test]
fn update_events_keep_their_metadata() {
    let metadata = json!({ "step": 3 });
    let status = json!({ "state": "TASK_STATE_WORKING" });
    let artifact = json!({ "artifactId": "a", "parts": [{ "text": "hi" }] });
    for (wrapper, key, value) in [
        ("statusUpdate", "status", status),
        ("artifactUpdate", "artifact", artifact),
    ] {
        let wire = json!({ wrapper: { "taskId": "t", key: value, "metadata": metadata } });
        let event: a2a_runtime::Event = serde_json::from_value(wire).unwrap();
        assert_eq!(json!(event)[wrapper]["metadata"], metadata);
    }
}

#[test]
fn a_timestamp_converts_to_and_from_system_time_on_both_sides_of_the_epoch() {
    use a2a_runtime::Timestamp;
    use std::time::{Duration, SystemTime, UNIX_EPOCH};

    let distance = Duration::from_micros(1_500_001);
    for (time, micros) in [
        (UNIX_EPOCH + distance, 1_500_001),
        (UNIX_EPOCH - distance, -1_500_001),
    ] {
        assert_eq!(Timestamp::from(time), Timestamp(micros));
        assert_eq!(SystemTime::from(Timestamp(micros)), time);
    }
    assert!(SystemTime::from(Timestamp(i64::MIN)) < SystemTime::from(Timestamp(i64::MAX)));
}
