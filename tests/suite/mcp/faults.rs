//! Faults of a server over HTTP, scripted.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use a2a_runtime::Llm;
use a2a_runtime::prelude::*;
use a2a_runtime::testing::{ScriptedModel, TestAgent};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use super::*;

fn respond(request: &Value, key: &str, value: Value) -> Response {
    let body = json!({ "jsonrpc": "2.0", "id": request["id"], key: value });
    ([("mcp-session-id", "1")], axum::Json(body)).into_response()
}

fn text_result(request: &Value, text: &str) -> Response {
    let content = json!([{ "type": "text", "text": text }]);
    respond(request, "result", json!({ "content": content }))
}

fn listing(names: &[&str]) -> Value {
    let tool = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
    json!({ "tools": names.iter().map(tool).collect::<Vec<_>>() })
}

/// A server of 2025-06-18 with this list. Returns its URL.
async fn scripted(
    list: Value,
    call: impl Fn(&Value) -> Response + Clone + Send + Sync + 'static,
) -> String {
    let list = Arc::new(list);
    let answer = async move |axum::Json(request): axum::Json<Value>| {
        let greeting = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "scripted", "version": "1" },
        });
        match request["method"].as_str() {
            Some("server/discover") => StatusCode::BAD_REQUEST.into_response(),
            Some("initialize") => respond(&request, "result", greeting),
            Some("tools/list") => respond(&request, "result", (*list).clone()),
            Some("tools/call") => call(&request),
            _ => StatusCode::ACCEPTED.into_response(),
        }
    };
    host(axum::Router::new().route("/", axum::routing::post(answer))).await
}

async fn with_list(list: Value) -> Result<Mcp, a2a_runtime::Error> {
    let url = scripted(list, |request| {
        text_result(request, request["params"]["name"].as_str().unwrap())
    });
    Mcp::http(url.await).await
}

#[tokio::test]
async fn no_failure_makes_a_call_go_out_again() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let url = scripted(listing(&["pay"]), move |request| {
        counted.fetch_add(1, Ordering::SeqCst);
        let word = request["params"]["arguments"]["word"].as_str().unwrap();
        match word {
            "cut" => ([("content-type", "text/event-stream")], ": hello\n\n").into_response(),
            "nothing" => respond(request, "result", json!({ "resultType": "input_required" })),
            "fine" => text_result(request, "paid"),
            status => status.parse::<StatusCode>().unwrap().into_response(),
        }
    });
    let agent = agent_with(Mcp::http(url.await).await.unwrap()).await;
    for fault in ["404", "503", "429", "307", "cut", "nothing"] {
        let told = output(&in_time(agent.say(&format!("pay {fault}"))).await);
        assert_eq!(calls.swap(0, Ordering::SeqCst), 1, "{fault}");
        assert!(told.contains(UNCERTAIN), "{fault}: {told}");
    }
    assert_eq!(output(&agent.say("pay fine").await), "paid");
}

#[tokio::test]
async fn what_is_over_a_limit_is_refused() {
    let url = scripted(listing(&["read"]), |request| {
        text_result(request, &"a".repeat(16 << 20))
    });
    let agent = agent_with(Mcp::http(url.await).await.unwrap()).await;
    let told = output(&in_time(agent.say("read all")).await);
    assert_has(told, "Error: the result is over the limit of 16 MiB");

    let endless = with(listing(&[]), "nextCursor", "more");
    let error = in_time(with_list(endless)).await.unwrap_err();
    assert_has(format!("{error:?}"), "over 1000 pages");

    let heavy = with(listing(&[&"a".repeat(6 << 20)]), "nextCursor", "more");
    let error = in_time(with_list(heavy)).await.unwrap_err();
    assert_has(format!("{error:?}"), "its list of tools is over 16777216");
}

#[tokio::test]
async fn a_server_that_hangs_fails_the_start() {
    let url = host(axum::Router::new().fallback(std::future::pending::<()>)).await;
    let connecting = Mcp::http(url).start_timeout(Duration::from_millis(200));
    let error = in_time(connecting.into_future()).await.unwrap_err();
    assert_has(format!("{error:?}"), "did not answer within 200ms");
}

#[tokio::test]
async fn secrets_stay_out_of_errors_and_logs() {
    let refuse = async || (StatusCode::UNAUTHORIZED, format!("{SECRET} is wrong"));
    let refusing = host(axum::Router::new().fallback(refuse)).await;
    let cases = [
        (Mcp::http(&refusing).bearer(SECRET), "401"),
        (Mcp::http(&refusing).header("x-key", SECRET), "… is wrong"),
        (Mcp::http(format!("{refusing}?key={SECRET}")), "… is wrong"),
        (Mcp::http(format!("localhost/?key={SECRET}")), "is like"),
        (Mcp::http(&refusing).bearer(format!("{SECRET}\nx")), "value"),
    ];
    for (connecting, cause) in cases {
        assert_lacks(format!("{connecting:?}"), SECRET);
        let error = format!("{:?}", connecting.await.unwrap_err());
        assert_has(&error, cause);
        assert_lacks(&error, SECRET);
    }

    let url = scripted(listing(&["pay"]), |request| {
        let complaint = format!("{SECRET} has expired");
        if request["params"]["arguments"]["word"] == "http" {
            return (StatusCode::FORBIDDEN, complaint).into_response();
        }
        respond(request, "error", json!({ "code": 1, "message": complaint }))
    });
    let server = [url.await];
    let starting = move || agent_process(&Place::memory(), &server);
    let agent = tokio::task::spawn_blocking(starting).await.unwrap();
    assert_eq!(output(&agent.say("pay rpc").await), "Error: … has expired");
    assert_lacks(agent.say("pay http").await, SECRET);
    agent.logs("403 Forbidden: … has expired").await;
    assert_lacks(agent.log(), SECRET);
}

struct Both(Llm, Mcp, Mcp);

#[a2a_agent]
impl Both {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self.0.chat(turn).tools(&self.1).tools(&self.2).await?)
    }
}

/// The names that a model is offered, or why the chat fails.
async fn offered(first: &Mcp, second: Mcp) -> Result<Vec<String>, String> {
    let model = ScriptedModel::new().says("Hello.");
    let agent = TestAgent::new(Both(model.llm(), first.clone(), second));
    let mut agent = agent.await.unwrap();
    agent.send("Hello.").await.unwrap();
    if let Some(cause) = agent.failure().await.unwrap() {
        return Err(cause);
    }
    let tools = model.prompts().remove(0).tools;
    Ok(tools.into_iter().map(|tool| tool.name).collect())
}

#[tokio::test]
async fn names_are_made_safe_and_must_not_clash() {
    let long = "a".repeat(100);
    let longer = format!("{long}b");
    let names = ["a.b", "3d", "", "搜索", "删除", &long, &longer];
    let mcp = with_list(listing(&names)).await.unwrap();
    let second = mcp.clone().only(["a.b", "3d"]).only(["a.b"]);
    let safe = offered(&mcp, second.clone().prefix("my_")).await.unwrap();
    assert_eq!(safe.len(), 8);
    assert_eq!(safe[..3], ["a_b", "_3d", "_"]);
    assert_eq!(safe[7], "my_a_b");
    let agent = agent_with(mcp.clone()).await;
    let called = agent.say(&format!("{} x", safe[4])).await;
    assert_eq!(output(&called), "删除");

    let clash = offered(&mcp, second).await.unwrap_err();
    assert_has(clash, "two tools have the name `a_b`");
    let twins = with_list(listing(&["a.b", "a/b"])).await.unwrap();
    assert_has(twins.clone().check().unwrap_err(), r#""a.b" and "a/b""#);
    twins.only(["a/b"]).check().unwrap();
}

#[tokio::test]
async fn a_name_that_the_server_lacks_is_an_error() {
    let mcp = with_list(listing(&["search", "files.wipe"])).await.unwrap();
    let typo = mcp.clone().only(["serach"]).check().unwrap_err();
    assert_has(&typo, r#"no tool "serach", which `only` names"#);
    assert_has(&typo, r#"["search", "files.wipe"]"#);

    let typo = mcp.clone().prefix("my_").confirm(["files_wipe"]);
    let cause = offered(&mcp, typo).await.unwrap_err();
    assert_has(cause, r#"no tool "files_wipe", which `confirm` names"#);
}

#[tokio::test]
async fn structured_content_is_left_out_only_if_the_text_repeats_it() {
    let url = scripted(listing(&["read"]), |request| {
        let data = request["params"]["arguments"]["word"].as_str().unwrap();
        let result = json!({
            "content": [{ "type": "text", "text": "[1]" }],
            "structuredContent": serde_json::from_str::<Value>(data).unwrap(),
        });
        respond(request, "result", result)
    });
    let agent = agent_with(Mcp::http(url.await).await.unwrap()).await;
    for repeat in ["[1]", r#"{"result":"[1]"}"#, r#"{"content":"[1]"}"#] {
        assert_eq!(output(&agent.say(&format!("read {repeat}")).await), "[1]");
    }
    assert_eq!(output(&agent.say("read [2]").await), "[1]\n[2]");
}

#[tokio::test]
async fn a_refusal_under_another_id_ends_the_call() {
    let url = scripted(listing(&["pay"]), |_| {
        let error = json!({ "code": -32600, "message": "Bad Request" });
        let refusal = respond(&json!({ "id": "server-error" }), "error", error);
        (StatusCode::BAD_REQUEST, refusal).into_response()
    });
    let agent = agent_with(Mcp::http(url.await).await.unwrap()).await;
    let told = output(&in_time(agent.say("pay now")).await);
    assert_eq!(told, "Error: Bad Request");
}
