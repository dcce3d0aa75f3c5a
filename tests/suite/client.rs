//! Our client, against our server and against scripted ones.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Client, ClientError, ErrorKind, Event, ListTasks, Part, TaskState};
use futures_util::{Stream, TryStreamExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::script::{Canned, Ending, Script};
use crate::support::*;

pub fn card(url: &str) -> Canned {
    let interface = json!({ "url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0" });
    Canned::json(
        json!({ "name": "scripted", "capabilities": { "streaming": true }, "supportedInterfaces": [interface] }),
    )
}

pub async fn scripted(replies: impl IntoIterator<Item = Canned>) -> (Client, Script) {
    let script = Script::start([card("/rpc")].into_iter().chain(replies)).await;
    (Client::connect(&script.url).await.unwrap(), script)
}

fn methods(script: &Script) -> Vec<String> {
    script
        .posts()
        .iter()
        .map(|post| post["method"].as_str().unwrap().into())
        .collect()
}

pub fn result(result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "result": result, "error": null })
}

pub fn error(code: i64) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": code, "message": "no" } })
}

pub fn agent_says(text: &str) -> Value {
    with(says(text), "role", "ROLE_AGENT")
}

pub fn task(state: &str, text: &str) -> Value {
    let artifacts =
        (!text.is_empty()).then(|| json!([{ "artifactId": "a", "parts": [{ "text": text }] }]));
    json!({ "id": "t", "contextId": "c", "status": { "state": format!("TASK_STATE_{state}") }, "artifacts": artifacts })
}

pub fn snapshot(state: &str, text: &str) -> Value {
    result(json!({ "task": task(state, text) }))
}

pub fn chunk(text: &str) -> Value {
    result(
        json!({ "artifactUpdate": { "taskId": "t", "append": true, "artifact": { "artifactId": "a", "parts": [{ "text": text }] } } }),
    )
}

pub fn status(state: &str, text: Option<&str>) -> Value {
    result(
        json!({ "statusUpdate": { "taskId": "t", "status": { "state": format!("TASK_STATE_{state}"), "message": text.map(agent_says) } } }),
    )
}

/// What any agent with the probe's basic behaviour has to give our client.
pub async fn exercise(client: &Client) {
    assert_eq!(client.send("你好🙂").await.unwrap().text(), "你好🙂");
    assert_eq!(client.send("direct").await.unwrap().text(), "hello");
    assert_eq!(
        client
            .stream("stream")
            .await
            .unwrap()
            .answer()
            .await
            .unwrap()
            .text(),
        "one two three"
    );

    let mut conversation = client.conversation();
    let question = conversation.send("ask").await.unwrap();
    assert_eq!(
        (question.state(), &*question.text(), conversation.task_id()),
        (
            TaskState::InputRequired,
            "Which city?",
            Some(&*question.task().id)
        )
    );
    assert_eq!(
        conversation
            .stream("Oslo")
            .await
            .unwrap()
            .answer()
            .await
            .unwrap()
            .text(),
        "Weather in Oslo"
    );
    assert_eq!(conversation.task_id(), None);
    let next = conversation.send("more").await.unwrap();
    assert!(
        next.task().context_id == question.task().context_id
            && next.task().id != question.task().id
    );
    assert_eq!(
        client.get(&question.task().id).await.unwrap().status.state,
        TaskState::Completed
    );

    let id = client.start("hang").await.unwrap().task().id.clone();
    assert_eq!(
        client.cancel(&id).await.unwrap().status.state,
        TaskState::Canceled
    );
    assert!(
        matches!(client.get(&uuid()).await, Err(ClientError::Refused(error)) if error.kind == ErrorKind::TaskNotFound)
    );
}

#[tokio::test]
async fn every_operation_works_in_both_generations() {
    let agent = probe_with(|server| {
        #[cfg(feature = "push")]
        let server = server.push(a2a_runtime::Push::new().allow_host("127.0.0.1"));
        server.tenant("acme")
    })
    .await;
    let old_card = Script::start([Canned::json(
        json!({ "url": agent.invoke, "capabilities": { "streaming": true } }),
    )])
    .await;
    for url in [
        format!("{}/", agent.base),
        format!("{}/card.json", old_card.url),
    ] {
        let client = Client::connect(&url).await.unwrap();
        exercise(&client).await;
        let waiting = client.send("ask").await.unwrap().task().clone();
        #[cfg(feature = "push")]
        {
            let config = a2a_runtime::PushConfig::new(host(axum::Router::new()).await);
            let set = client.set_webhook(&waiting.id, config).await.unwrap();
            assert_eq!(
                client
                    .webhook(&waiting.id, set.id.as_ref().unwrap())
                    .await
                    .unwrap(),
                set
            );
            assert_eq!(
                client.webhooks(&waiting.id).await.unwrap(),
                std::slice::from_ref(&set)
            );
            client
                .delete_webhook(&waiting.id, &set.id.unwrap())
                .await
                .unwrap();
            assert_eq!(client.webhooks(&waiting.id).await.unwrap(), []);
        }
        let subscription = client.subscribe(&waiting.id).await.unwrap();
        client.cancel(&waiting.id).await.unwrap();
        let events: Vec<_> = subscription.into_stream().try_collect().await.unwrap();
        assert!(
            matches!(&events[..], [Event::Task(_), Event::StatusUpdate(update)] if update.status.state == TaskState::Canceled)
        );
        let mut query = ListTasks::default();
        query.context_id = Some(waiting.context_id);
        let listed = client.list(&query).await;
        assert_eq!(
            listed.ok().map(|page| page.total_size),
            (!url.ends_with("json")).then_some(1)
        );
        let Err(ClientError::Refused(error)) = client.extended_card().await else {
            panic!("{url} has an extended card");
        };
        let expected = if url.ends_with("json") {
            ErrorKind::ExtendedCardNotConfigured
        } else {
            ErrorKind::UnsupportedOperation
        };
        assert_eq!(error.kind, expected);
    }
}

#[tokio::test]
async fn cards_are_read_leniently() {
    let snake = json!({
        "name": "s", "description": null, "skills": null, "new": 1, "security_requirements": [{ "schemes": { "a": ["x"] } }],
        "supported_interfaces": [
            { "url": "host:1", "protocol_binding": "GRPC", "protocol_version": "1.0" },
            { "url": "/old", "protocol_binding": "JSONRPC", "protocol_version": "0.3.0" },
            { "url": "/new", "protocol_binding": "JSONRPC", "protocol_version": "1.0.1", "tenant": "t1" },
        ],
    });
    let old = json!({
        "url": "host:1", "preferredTransport": "GRPC", "additionalInterfaces": [{ "url": "/old", "transport": "JSONRPC" }],
        "securitySchemes": { "a": { "type": "http", "scheme": "bearer" } }, "security": [{ "a": [] }], "skills": [{ "id": "x" }],
    });
    for (card, path, method, tenant) in [
        (snake, "/new", "GetTask", json!("t1")),
        (old, "/old", "tasks/get", json!(null)),
    ] {
        let script = Script::start([
            Canned::text(404, ""),
            Canned::json(card),
            Canned::json(result(task("WORKING", ""))),
        ])
        .await;
        Client::connect(format!("{}/sub", script.url))
            .await
            .unwrap()
            .get("t")
            .await
            .unwrap();
        let seen = script.requests();
        assert_eq!(
            seen.iter().map(|it| &*it.path).collect::<Vec<_>>(),
            [
                "/sub/.well-known/agent-card.json",
                "/sub/.well-known/agent.json",
                path
            ]
        );
        assert_eq!(
            (&seen[2].body["method"], &seen[2].body["params"]["tenant"]),
            (&json!(method), &tenant)
        );
    }
    let useless = Script::start([
        Canned::json(json!({ "name": "none" })),
        Canned::text(200, "<html>"),
    ])
    .await;
    assert_has(
        Client::connect(&useless.url).await.unwrap_err(),
        "no JSON-RPC interface",
    );
    assert_has(
        Client::connect(&useless.url).await.unwrap_err(),
        "not valid",
    );
}

#[tokio::test]
async fn a_stream_that_ends_early_or_breaks_is_picked_up() {
    for ending in [Ending::Clean, Ending::Broken, Ending::Silent] {
        let script = Script::start([
            card("/rpc"),
            Canned::events([snapshot("WORKING", ""), chunk("a")]).then(ending),
            Canned::text(502, "restarting"),
            Canned::json(result(task("WORKING", "ab"))),
            // With no snapshot, and after a chunk that we never see.
            Canned::events([chunk("d"), status("COMPLETED", None)]),
            Canned::json(result(task("COMPLETED", "abcd"))),
        ])
        .await;
        let client = Client::builder()
            .idle_timeout(Duration::from_secs(1))
            .connect(&script.url)
            .await
            .unwrap();
        assert_eq!(
            client
                .stream("go")
                .await
                .unwrap()
                .answer()
                .await
                .unwrap()
                .text(),
            "abcd"
        );
        assert_eq!(
            methods(&script),
            [
                "SendStreamingMessage",
                "GetTask",
                "GetTask",
                "SubscribeToTask",
                "GetTask"
            ]
        );
    }
}

#[tokio::test]
async fn a_blocking_send_that_returns_early_is_followed_to_its_end() {
    let replies = [
        snapshot("SUBMITTED", ""),
        result(task("WORKING", "")),
        error(-32004),
        result(task("COMPLETED", "done")),
    ];
    let (client, _script) = scripted(replies.map(Canned::json)).await;
    assert_eq!(client.send("go").await.unwrap().text(), "done");
}

#[tokio::test]
async fn a_failure_is_a_typed_error_and_never_a_success() {
    let replies = [
        Canned::json(error(-32005)),
        Canned::events([snapshot("WORKING", ""), error(-32006)]),
        Canned::sse(""),
        Canned::events(["{}"]),
    ];
    let (client, _script) = scripted(replies).await;
    assert!(
        matches!(client.stream("go").await, Err(ClientError::Refused(error)) if error.kind == ErrorKind::ContentTypeNotSupported)
    );
    let outcome = async || {
        client
            .stream("go")
            .await
            .unwrap()
            .answer()
            .await
            .unwrap_err()
    };
    assert!(
        matches!(outcome().await, ClientError::Refused(error) if error.kind == ErrorKind::InvalidAgentResponse)
    );
    assert!(matches!(
        [outcome().await, outcome().await],
        [ClientError::BadResponse(_), ClientError::BadResponse(_)]
    ));
}

#[tokio::test]
async fn a_send_is_tried_again_only_where_it_cannot_have_run() {
    let (client, script) = scripted([
        Canned::text(429, "").header("retry-after", "0"),
        Canned::json(snapshot("COMPLETED", "ok")),
    ])
    .await;
    assert_eq!(client.send("go").await.unwrap().text(), "ok");
    assert_eq!(script.posts()[0], script.posts()[1]);
    for unsure in [
        Canned::text(503, "gateway"),
        Canned::text(200, "{").then(Ending::Broken),
        Canned::json(error(-32603)),
    ] {
        let (client, script) = scripted([unsure]).await;
        client.send("go").await.unwrap_err();
        assert_eq!(script.posts().len(), 1);
    }
}

#[tokio::test]
async fn the_answer_is_found_once_wherever_it_stands() {
    let in_history = with(
        task("COMPLETED", ""),
        "history",
        json!([says("go"), agent_says("answer")]),
    );
    let streams = [
        vec![result(json!({ "message": agent_says("answer") }))],
        vec![
            snapshot("WORKING", ""),
            status("WORKING", Some("thinking")),
            status("COMPLETED", Some("answer")),
        ],
        vec![
            snapshot("WORKING", ""),
            chunk("ans"),
            status("WORKING", Some("thinking")),
            chunk("wer"),
            status("COMPLETED", Some("answer")),
        ],
        vec![
            snapshot("INPUT_REQUIRED", ""),
            chunk("answer"),
            status("COMPLETED", Some("All done.")),
        ],
        vec![result(json!({ "task": in_history }))],
    ];
    for events in streams {
        let (client, _script) = scripted([Canned::events(events)]).await;
        assert_eq!(
            client
                .stream("go")
                .await
                .unwrap()
                .answer()
                .await
                .unwrap()
                .text(),
            "answer"
        );
    }
    let (client, _script) = scripted([Canned::events([
        snapshot("WORKING", ""),
        status("WORKING", Some("thinking")),
        status("COMPLETED", None),
    ])])
    .await;
    assert_eq!(
        client
            .stream("go")
            .await
            .unwrap()
            .answer()
            .await
            .unwrap()
            .text(),
        ""
    );
}

#[tokio::test]
async fn events_survive_any_way_of_cutting_the_bytes() {
    let pretty = serde_json::to_string_pretty(&chunk("\u{2028}!"))
        .unwrap()
        .replace('\n', "\r\ndata: ");
    let body = format!(
        "\u{feff}: hello\r\n\r\nevent: message\r\nid: 1\r\ndata: {}\r\n\r\ndata:{}\n\n: again\ndata: {pretty}\r\rdata: {}\n\n",
        snapshot("WORKING", ""),
        chunk("你好🙂"),
        status("COMPLETED", None)
    );
    for piece in [1, 7, usize::MAX] {
        let (client, _script) = scripted([Canned::sse(&body).in_pieces(piece)]).await;
        assert_eq!(
            client
                .stream("go")
                .await
                .unwrap()
                .answer()
                .await
                .unwrap()
                .text(),
            "你好🙂\u{2028}!"
        );
    }
}

#[tokio::test]
async fn sizes_are_capped() {
    let replies = [
        Canned::json(snapshot("COMPLETED", &"x".repeat(2000))),
        Canned::sse(format!("data: {}", "x".repeat(5000)))
            .in_pieces(500)
            .then(Ending::Silent),
        Canned::events(vec![chunk(&"x".repeat(300)); 9])
            .in_pieces(400)
            .then(Ending::Silent),
    ];
    let script = Script::start([card("/rpc")].into_iter().chain(replies)).await;
    let client = Client::builder()
        .max_bytes(1000)
        .connect(&script.url)
        .await
        .unwrap();
    let streamed = async || client.stream("go").await.unwrap().answer().await;
    for outcome in [client.send("go").await, streamed().await, streamed().await] {
        assert!(
            matches!(outcome, Err(ClientError::TooLarge(1000))),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
async fn credentials_stay_with_their_origin() {
    let builder = Client::builder()
        .bearer("hunter2")
        .header("x-key", "hunter2");
    let other = Script::start([card("/rpc"), Canned::json(result(task("WORKING", "")))]).await;
    let moved = Canned::text(307, "").header("location", &format!("{}/card.json", other.url));
    let first = Script::start([
        moved.clone(),
        card(&other.url),
        card("/rpc"),
        moved,
        card(&other.url),
    ])
    .await;
    for _ in ["by a redirect", "by the card"] {
        assert_has(
            builder.clone().connect(&first.url).await.unwrap_err(),
            "allow_origin",
        );
    }
    let client = builder.clone().connect(&first.url).await.unwrap();
    assert!(matches!(
        client.send("go").await,
        Err(ClientError::Status { code: 307, .. })
    ));
    assert_eq!(other.requests().len(), 1);
    assert_lacks(
        format!("{:?} {client:?} {builder:?}", other.requests()[0].headers),
        "hunter2",
    );

    builder
        .allow_origin(&other.url)
        .connect(&first.url)
        .await
        .unwrap()
        .get("t")
        .await
        .unwrap();
    assert_eq!(
        other.requests()[1].headers["authorization"],
        "Bearer hunter2"
    );
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    city: String,
    days: u64,
}

struct Weather;

#[a2a_agent(client = WeatherClient)]
impl Weather {
    async fn run(&self, input: &str) -> impl Stream<Item = String> {
        futures_util::stream::iter([input.to_owned(), "!".into()])
    }

    /// Forecast for a city.
    #[skill]
    async fn forecast(&self, city: &str, days: Option<u64>, turn: &Turn) -> Result<Json<Forecast>> {
        turn.write("Looking…").await?;
        if days == Some(0) {
            return Err(Rejected::new("at least a day").into());
        }
        Ok(Json(Forecast {
            city: city.into(),
            days: days.unwrap_or(3),
        }))
    }

    /// Renames a file.
    #[skill(id = "files.rename")]
    fn rename(&self, file: File, to: String) -> File {
        File::new(to, file.media_type(), file.bytes().unwrap().to_vec())
    }

    /// Reads its turn.
    #[skill]
    async fn ask(&self, turn: &Turn) -> Reply {
        Reply::input_required(turn.text())
    }

    /// Does nothing.
    #[skill]
    async fn ping(&self) {}

    /// Returns any JSON.
    #[skill]
    async fn wind(&self) -> Value {
        json!({ "knots": 12 })
    }

    /// Returns a part.
    #[skill]
    async fn outlook(&self) -> Part {
        Part::text("fair")
    }
}

#[tokio::test]
async fn a_generated_client_has_a_typed_method_for_each_skill() {
    let agent = start(in_memory(Weather)).await;
    let client = WeatherClient::connect(&agent.base).await.unwrap();
    assert_eq!(client.run("hi").await.unwrap(), "hi!");
    assert_eq!(
        client.forecast("Oslo", Some(u64::MAX)).await.unwrap(),
        Forecast {
            city: "Oslo".into(),
            days: u64::MAX
        }
    );
    assert!(
        matches!(client.forecast("Oslo", Some(0)).await, Err(ClientError::NotCompleted(answer)) if answer.text() == "at least a day")
    );
    assert_eq!(
        client
            .rename(File::new("a", "image/png", "x"), "b".into())
            .await
            .unwrap(),
        File::new("b", "image/png", "x")
    );
    assert_eq!(client.ask("why?").await.unwrap().text(), "why?");
    client.ping().await.unwrap();
    assert_eq!(client.wind().await.unwrap(), json!({ "knots": 12 }));
    assert_eq!(client.outlook().await.unwrap(), Part::text("fair"));
}

#[tokio::test]
async fn a_question_that_is_asked_while_the_stream_is_down_ends_the_turn() {
    let (client, _script) = scripted([
        Canned::events([snapshot("WORKING", "")]),
        Canned::json(result(task("WORKING", ""))),
        Canned::events([snapshot("INPUT_REQUIRED", "")]).then(Ending::Silent),
        Canned::json(result(task("INPUT_REQUIRED", ""))),
    ])
    .await;
    assert_eq!(
        client
            .stream("go")
            .await
            .unwrap()
            .answer()
            .await
            .unwrap()
            .state(),
        TaskState::InputRequired
    );
}
