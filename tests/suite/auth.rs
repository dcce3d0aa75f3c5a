//! Signing in, and keeping callers apart.

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Auth, Authenticator, ErrorKind};
use axum::http::request::Parts;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

async fn status(wire: &Wire) -> u16 {
    wire.try_call("SendMessage", json!({ "message": says("hi") }))
        .await
        .unwrap()
        .status()
        .as_u16()
}

#[tokio::test]
async fn a_request_without_the_right_credential_is_challenged_before_its_body() {
    let agent = probe_with(|server| server.auth(Auth::bearer("right"))).await;
    for wrong in [
        agent.wire.clone(),
        agent.bearer("righ"),
        agent.bearer("right2"),
        agent.header("authorization", "Basic right"),
    ] {
        assert_eq!(
            (
                status(&wrong).await,
                wrong.fetch("/invoke/tasks").await.status().as_u16()
            ),
            (401, 401)
        );
    }
    assert_eq!(
        output(
            &agent
                .header("authorization", "bearer  right")
                .say("whoami")
                .await
        ),
        "Some(\"bearer\") []"
    );
    assert_eq!(
        agent.card().await["securitySchemes"],
        json!({ "bearer": { "httpAuthSecurityScheme": { "scheme": "bearer" } } })
    );

    let (mut socket, mut reply) = (
        tokio::net::TcpStream::connect(agent.server.addr())
            .await
            .unwrap(),
        [0; 400],
    );
    socket
        .write_all(b"POST /invoke HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n")
        .await
        .unwrap();
    let length = socket.read(&mut reply).await.unwrap();
    assert_has(
        String::from_utf8_lossy(&reply[..length]),
        "401 Unauthorized",
    );
    assert_has(
        String::from_utf8_lossy(&reply[..length]),
        "www-authenticate: Bearer",
    );
}

#[tokio::test]
async fn keys_name_their_callers_and_are_checked_at_start_up() {
    let auth = Auth::api_keys(
        "X-API-Key",
        [(Caller::new("ann").with_scopes(["read"]), "hunter2")],
    );
    assert_lacks(
        format!(
            "{auth:?} {:?}",
            in_memory(Probe::default()).auth(auth.clone())
        ),
        "hunter2",
    );
    let agent = probe_with(|server| server.auth(auth)).await;
    assert_eq!(
        output(&agent.header("x-api-key", "hunter2").say("whoami").await),
        "Some(\"ann\") [\"read\"]"
    );
    assert_eq!(status(&agent.bearer("hunter2")).await, 401);

    let unsound = [
        (Auth::bearer(""), "not empty"),
        (
            Auth::bearer_tokens([("ann", "same"), ("bob", "same")]),
            "also that of another",
        ),
        (Auth::bearer_tokens([("", "t")]), "a caller's id"),
        (Auth::api_keys("X Key", [("ann", "k")]), "a header's name"),
    ];
    for (auth, expected) in unsound {
        assert_has(
            refusal(in_memory(Probe::default()).auth(auth)).await,
            expected,
        );
    }
}

on_every_store!(another_callers_task_looks_like_a_missing_one);

async fn another_callers_task_looks_like_a_missing_one(place: Place) {
    let agent = place
        .probe_with(|server| {
            #[cfg(feature = "push")]
            let server = server.push(a2a_runtime::Push::new().allow_host("127.0.0.1"));
            server.auth(Auth::bearer_tokens([("ann", "a"), ("bob", "b")]))
        })
        .await;
    let (ann, bob, hook) = (
        agent.bearer("a"),
        agent.bearer("b"),
        host(axum::Router::new()).await,
    );
    let waiting = ann.say("ask").await;
    let tasks = [
        ann.send(following(&waiting, "secret")).await,
        ann.begin(following(&waiting, "hang")).await,
        waiting,
    ];
    let attempts = async |id: &str| {
        let (message, config) = (
            json!({ "message": with(says("Oslo"), "taskId", id) }),
            json!({ "taskId": id, "id": id, "url": hook }),
        );
        let mut methods = vec![
            "GetTask",
            "CancelTask",
            "SubscribeToTask",
            "tasks/get",
            "tasks/cancel",
            "tasks/resubscribe",
        ];
        let mut paths = vec![
            (Method::GET, ""),
            (Method::POST, ":cancel"),
            (Method::POST, ":subscribe"),
        ];
        let mut calls = Vec::new();
        if cfg!(feature = "push") {
            methods.extend([
                "CreateTaskPushNotificationConfig",
                "GetTaskPushNotificationConfig",
                "ListTaskPushNotificationConfigs",
                "DeleteTaskPushNotificationConfig",
            ]);
            let old = json!({ "id": id, "pushNotificationConfigId": "x", "taskId": id, "pushNotificationConfig": { "url": hook } });
            calls.extend(
                ["set", "get", "list", "delete"]
                    .map(|verb| (format!("tasks/pushNotificationConfig/{verb}"), old.clone())),
            );
            paths.extend(
                [Method::POST, Method::GET].map(|method| (method, "/pushNotificationConfigs")),
            );
            paths.extend(
                [Method::GET, Method::DELETE].map(|method| (method, "/pushNotificationConfigs/x")),
            );
        }
        calls.extend(
            methods
                .into_iter()
                .map(|method| (method.into(), config.clone())),
        );
        calls.extend(
            [
                "SendMessage",
                "SendStreamingMessage",
                "message/send",
                "message/stream",
            ]
            .map(|method| (method.into(), message.clone())),
        );
        let mut responses = Vec::new();
        for (method, params) in calls {
            responses.push(bob.try_call(&method, params).await);
        }
        for (method, path) in paths {
            responses.push(
                bob.request(method, &format!("/invoke/tasks/{id}{path}"))
                    .json(&json!({ "url": hook }))
                    .send()
                    .await,
            );
        }
        for path in ["/invoke/message:send", "/invoke/message:stream"] {
            responses.push(bob.request(Method::POST, path).json(&message).send().await);
        }
        let mut replies = Vec::new();
        for response in responses.into_iter().map(Result::unwrap) {
            replies.push((
                response.status(),
                response.text().await.unwrap().replace(id, "ID"),
            ));
        }
        replies
    };
    let missing = attempts(&uuid()).await;
    missing
        .iter()
        .for_each(|(_, reply)| assert_has(reply, "was not found"));
    for task in &tasks {
        assert_eq!(attempts(task["id"].as_str().unwrap()).await, missing);
        assert_eq!(state(&ann.get(task).await), state(task));
    }
    let context = tasks[0]["contextId"].as_str().unwrap();
    assert_eq!(
        bob.call("ListTasks", json!({ "contextId": context })).await["totalSize"],
        0
    );
    assert_eq!(
        bob.fetch(&format!("/invoke/tasks?contextId={context}"))
            .await
            .json::<Value>()
            .await
            .unwrap()["tasks"],
        json!([])
    );
    assert_eq!(
        output(&bob.send(following(&tasks[0], "transcript")).await),
        "transcript"
    );
}

struct Bank;

#[a2a_agent]
impl Bank {
    /// Open to all.
    #[skill]
    async fn rates(&self) -> &'static str {
        "rates"
    }

    /// Needs a scope.
    #[skill(scopes = ["pay"])]
    async fn pay(&self) -> Reply {
        Reply::input_required("Sure?")
    }

    /// For staff.
    #[skill(private)]
    async fn audit(&self, caller: &Caller, year: u16) -> String {
        format!("{year} by {}", caller.id().unwrap())
    }
}

#[derive(Clone)]
struct Session(String);

/// Takes the identity that the app's middleware found, and lets guests in.
struct FromSession;

impl Authenticator for FromSession {
    async fn authenticate(&self, request: &Parts) -> Result<Option<Caller>> {
        match request
            .extensions
            .get::<Session>()
            .map(|session| session.0.split_once(' ').unwrap_or((&session.0, "")))
        {
            Some(("outage", _)) => Err("the directory at hunter2 is down".into()),
            Some((id, scopes)) => Ok(Some(Caller::new(id).with_scopes(scopes.split_whitespace()))),
            None => Ok(Some(Caller::default())),
        }
    }
}

async fn bank() -> Wire {
    let sign_in = async |mut request: axum::extract::Request| {
        let session = request
            .headers()
            .get("x-session")
            .map(|value| Session(value.to_str().unwrap().into()));
        session.map(|session| request.extensions_mut().insert(session));
        request
    };
    Wire::new(
        &host(
            in_memory(Bank)
                .auth(FromSession)
                .mount()
                .await
                .unwrap()
                .router()
                .layer(axum::middleware::map_request(sign_in)),
        )
        .await,
    )
}

#[tokio::test]
async fn a_skills_scopes_are_needed_for_each_message() {
    let guest = bank().await;
    let (plain, payer) = (
        guest.header("x-session", "ann"),
        guest.header("x-session", "ann pay"),
    );
    let status = async |wire: &Wire, message| {
        wire.try_call("SendMessage", json!({ "message": message }))
            .await
            .unwrap()
            .status()
    };
    assert_eq!(status(&guest, for_skill("pay", json!({}))).await, 401);
    assert_eq!(status(&plain, for_skill("pay", json!({}))).await, 403);
    let task = payer.send(for_skill("pay", json!({}))).await;
    assert_eq!(status(&plain, answering(&task, "yes")).await, 403);
    assert_eq!(
        guest.card().await["skills"][0]["securityRequirements"],
        json!([{ "schemes": { "bearer": { "list": ["pay"] } } }])
    );

    let outage = guest
        .header("x-session", "outage")
        .try_call("GetTask", json!({}))
        .await
        .unwrap();
    assert_eq!(outage.status(), 503);
    assert_lacks(outage.text().await.unwrap(), "hunter2");
    assert_has(refusal(in_memory(Bank)).await, "no caller can sign in");
}

#[tokio::test]
async fn a_private_skill_is_never_named_to_an_anonymous_caller() {
    let guest = bank().await;
    let typed = with_parts(
        json!([{ "data": { "year": 1 }, "mediaType": "application/vnd.bank.audit.v1+json" }]),
    );
    let public = guest.card().await;
    assert_eq!(public["capabilities"]["extendedAgentCard"], true);
    let old = guest
        .fetch("/.well-known/agent.json")
        .await
        .text()
        .await
        .unwrap();
    assert_lacks(
        json!([
            public,
            old,
            guest.refused(says("hi")).await,
            guest.refused(typed.clone()).await
        ]),
        "audit",
    );
    let by_name = async |skill| {
        guest
            .refused(for_skill(skill, json!({})))
            .await
            .to_string()
            .replace(skill, "X")
    };
    assert_eq!(by_name("audit").await, by_name("absent").await);
    assert_eq!(guest.fetch("/invoke/extendedAgentCard").await.status(), 401);

    let staff = guest.header("x-session", "ann");
    assert_eq!(output(&staff.send(typed).await), "1 by ann");
    for method in ["GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard"] {
        assert_eq!(
            staff.call(method, json!({})).await["skills"][0]["id"],
            "audit"
        );
    }
}

struct Vault;

#[a2a_agent]
impl Vault {
    /// For staff.
    #[skill(private, id = "unlock")]
    async fn run(&self, combination: u16) -> a2a_runtime::Json<u16> {
        a2a_runtime::Json(combination)
    }
}

#[tokio::test]
async fn a_private_default_handler_leaves_no_trace_on_the_public_card() {
    let guest = start(in_memory(Vault).auth(FromSession)).await;
    let old = guest
        .fetch("/.well-known/agent.json")
        .await
        .text()
        .await
        .unwrap();
    let shown = json!([guest.card().await, old, guest.refused(says("1")).await]);
    ["unlock", "combination", "vnd."]
        .iter()
        .for_each(|secret| assert_lacks(&shown, secret));
}

#[tokio::test]
async fn a_test_can_act_as_a_caller() {
    let bank = TestAgent::new(Bank).await.unwrap();
    assert_eq!(
        bank.as_caller("ann")
            .call("audit", json!({ "year": 2 }))
            .await
            .unwrap()
            .text(),
        "2 by ann"
    );
    assert_eq!(
        bank.as_caller("ann")
            .call("pay", "")
            .await
            .unwrap_err()
            .kind,
        ErrorKind::Forbidden
    );
}
