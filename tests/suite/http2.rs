//! Cleartext HTTP/2 on our own listener has the limits of HTTP/1.

use std::sync::atomic::Ordering;
use std::time::Duration;

use a2a_runtime::Limits;
use axum::http::{Request, request};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::http2::{Http2, Whole, post, read_whole};
use crate::support::*;

const SHORT: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(60);

async fn connected(change: impl FnOnce(&mut Limits)) -> (Running, Http2) {
    let agent = probe_with(|server| server.limits(change)).await;
    let client = Http2::connect(agent.server.addr()).await;
    (agent, client)
}

fn invoke() -> request::Builder {
    post("/invoke", "application/json")
}

fn rpc(method: &str, text: &str) -> Vec<u8> {
    let params = json!({ "message": says(text) });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
    call.to_string().into()
}

fn json_of(reply: &Whole) -> Value {
    serde_json::from_slice(&reply.body).unwrap()
}

async fn say(client: &Http2, text: &str) -> String {
    let reply = client.call(invoke(), rpc("SendMessage", text)).await;
    output(&json_of(&reply)["result"]["task"])
}

#[tokio::test]
async fn sends_streams_and_the_card_share_a_port_with_http1() {
    let (agent, client) = connected(|_| {}).await;
    let large = "x".repeat(5 << 20);
    assert_eq!(say(&client, &large).await, large);
    assert_eq!(output(&agent.say("one").await), "one");

    let stream = rpc("SendStreamingMessage", "stream");
    let events = client.call(invoke(), stream).await;
    assert_has(String::from_utf8(events.body).unwrap(), "one two three");

    let url = "http://localhost:1234/.well-known/agent-card.json";
    let card = client.call(Request::get(url), Vec::new()).await;
    assert_eq!(json_of(&card)["url"], "http://localhost:1234/invoke");
    assert!(card.headers.contains_key("date"));
    let head = client.call(Request::head(url), Vec::new()).await;
    assert_eq!((head.status, head.body.len()), (200, 0));
}

#[tokio::test]
async fn a_local_server_refuses_a_foreign_authority() {
    let (agent, client) = connected(|_| {}).await;
    let head = invoke().uri("http://rebound.example/invoke");
    assert_eq!(client.call(head, rpc("SendMessage", "x")).await.status, 403);
    assert_eq!(agent.calls(), 0);
}

#[tokio::test]
async fn headers_and_bodies_are_bounded_in_size() {
    let (_agent, client) = connected(|limits| limits.request_bytes = 1000).await;
    let padded = |bytes| invoke().header("x-padding", "x".repeat(bytes));
    let fits = client.call(padded(100_000), rpc("SendMessage", "x")).await;
    assert_eq!(output(&json_of(&fits)["result"]["task"]), "x");

    let large = rpc("SendMessage", &"x".repeat(3 << 20));
    let refusal = json_of(&client.call(invoke(), large).await);
    assert_has(&refusal["error"]["message"], "`request_bytes`");

    let (response, _stream) = client.open(padded(140_000)).await;
    assert_eq!(response.await.unwrap().status(), 431);
}

#[tokio::test]
async fn a_body_that_does_not_arrive_is_given_up_and_the_connection_goes_on() {
    let (_agent, client) = connected(|limits| limits.read_timeout = SHORT).await;
    let (response, _stream) = client.open(invoke()).await;
    let reply = read_whole(response.await.unwrap()).await.unwrap();
    assert_has(&json_of(&reply)["error"]["message"], "`read_timeout`");
    pause(1000).await;
    assert_eq!(say(&client, "sleep 700").await, "finally");
}

#[tokio::test]
async fn headers_that_do_not_arrive_end_the_connection() {
    const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    const SETTINGS: &[u8] = &[0, 0, 0, 4, 0, 0, 0, 0, 0];
    const HALF_A_FRAME: &[u8] = &[0, 0, 2, 1, 4, 0, 0, 0, 1, 0x82];
    const TO_BE_CONTINUED: &[u8] = &[0, 0, 1, 1, 0, 0, 0, 0, 1, 0x82];
    let (agent, _client) = connected(|limits| limits.read_timeout = SHORT).await;
    for start in [
        PREFACE[..2].to_vec(),
        PREFACE[..10].to_vec(),
        [PREFACE, SETTINGS, &HALF_A_FRAME[..4]].concat(),
        [PREFACE, SETTINGS, HALF_A_FRAME].concat(),
        [PREFACE, SETTINGS, TO_BE_CONTINUED].concat(),
    ] {
        let mut socket = TcpStream::connect(agent.server.addr()).await.unwrap();
        socket.write_all(&start).await.unwrap();
        let mut reply = Vec::new();
        let closed = timeout(PATIENCE, socket.read_to_end(&mut reply)).await;
        assert!(closed.is_ok(), "still open after {start:?}");
    }
}

#[tokio::test]
async fn a_stream_that_nobody_reads_is_reset_and_frees_its_share() {
    let (_agent, client) = connected(|limits| {
        limits.write_timeout = Duration::from_secs(2);
        limits.download_bytes = 1;
    })
    .await;
    let stalled = rpc("SendMessage", "big 900000");
    let stalled = client.begin(invoke(), stalled).await;
    assert_eq!(say(&client, "beside it").await, "beside it");
    eventually("another large answer fits", async || {
        (say(&client, "big 300000").await.len() == 300_000).then_some(())
    })
    .await;
    let error = read_whole(stalled).await.err().unwrap();
    assert_eq!(error.reason(), Some(h2::Reason::CANCEL));
}

#[tokio::test]
async fn a_connection_has_a_bound_on_its_streams_and_a_reset_frees_one() {
    let (agent, client) = connected(|limits| limits.connection_streams = 2).await;
    let hang = async || {
        let stream = rpc("SendStreamingMessage", "hang");
        client.begin(invoke(), stream).await
    };
    let first = hang().await;
    let _second = hang().await;
    assert_eq!(client.sender.current_max_send_streams(), 2);
    drop(first);
    assert_eq!(say(&client, "third").await, "third");
    assert_eq!(agent.probe.dropped.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn only_a_connection_with_no_request_is_idle() {
    let (_agent, client) = connected(|limits| limits.idle_timeout = SHORT).await;
    assert_eq!(say(&client, "sleep 3000").await, "finally");
    let closed = timeout(PATIENCE, client.connection).await;
    closed.unwrap().unwrap().unwrap();
}

#[tokio::test]
async fn shutdown_lets_a_stream_end_and_then_closes_the_connection() {
    let (agent, client) = connected(|_| {}).await;
    let stream = rpc("SendStreamingMessage", "sleep 500");
    let stream = client.begin(invoke(), stream).await;
    let (events, ()) = tokio::join!(read_whole(stream), agent.server.shutdown());
    let events = String::from_utf8(events.unwrap().body).unwrap();
    assert_has(events, "TASK_STATE_COMPLETED");
    let closed = timeout(PATIENCE, client.connection).await;
    closed.unwrap().unwrap().unwrap();
}
