//! The gRPC binding: with the official Python client, and with bytes that no client would send.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Auth, Extension, Limits, Serve};
use axum::http::request;
use base64::prelude::*;

use crate::support::http2::{Http2, Whole, post, read_whole};
use crate::support::*;

const OK: &str = "0";
const INVALID_ARGUMENT: &str = "3";
const DEADLINE_EXCEEDED: &str = "4";
const PERMISSION_DENIED: &str = "7";
const RESOURCE_EXHAUSTED: &str = "8";
const FAILED_PRECONDITION: &str = "9";
const UNIMPLEMENTED: &str = "12";
const INTERNAL: &str = "13";
const UNAUTHENTICATED: &str = "16";

struct Vault;

/// Keeps things.
#[a2a_agent(name = "vault", documentation_url = "https://docs.invalid/vault")]
impl Vault {
    async fn run(&self, turn: &Turn) -> String {
        format!("vault, traced as {:?}", turn.traceparent())
    }

    /// Gives two ids, of which a double holds only the first.
    #[skill]
    async fn ids(&self) -> Json<[u64; 2]> {
        Json([(1 << 53) - 1, (1 << 53) + 1])
    }
}

struct Safe;

/// Has a skill that only its extended card shows.
#[a2a_agent(name = "safe", icon_url = "https://docs.invalid/safe.png")]
impl Safe {
    async fn run(&self, input: String) -> String {
        input
    }

    /// Opens the safe.
    #[skill(private, scopes = ["open"], examples = ["1234"])]
    async fn open(&self, code: u32) -> String {
        code.to_string()
    }
}

fn two_callers() -> Auth {
    let callers = [("ann", "of-ann"), ("bob", "of-bob")];
    Auth::bearer_tokens(callers.map(|(id, token)| (Caller::new(id), token)))
}

/// A length-delimited protobuf field.
fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    let mut length = content.as_ref().len();
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend_from_slice(content.as_ref());
    bytes
}

/// A `SendMessageRequest` whose message has these fields besides its id and role.
fn send_of(fields: &[u8]) -> Vec<u8> {
    const ROLE_USER: &[u8] = &[4 << 3, 1];
    field(2, [&field(1, uuid()), ROLE_USER, fields].concat())
}

fn text(text: &str) -> Vec<u8> {
    send_of(&field(5, field(1, text)))
}

/// `value` is an encoded `google.protobuf.Value`.
fn data(value: &[u8]) -> Vec<u8> {
    send_of(&field(5, field(4, value)))
}

fn entry(key: &str, value: &[u8]) -> Vec<u8> {
    field(1, [field(1, key), field(2, value)].concat())
}

fn number(double: f64) -> Vec<u8> {
    [&[2 << 3 | 1], &double.to_le_bytes()[..]].concat()
}

fn skill(id: &str) -> Vec<u8> {
    let metadata = field(6, entry("skillId", &field(3, id)));
    send_of(&[field(5, field(1, "1")), metadata].concat())
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

fn method(name: &str) -> request::Builder {
    post(&format!("/lf.a2a.v1.A2AService/{name}"), "application/grpc")
}

async fn send(client: &Http2, message: &[u8]) -> Whole {
    client.call(method("SendMessage"), framed(message)).await
}

#[track_caller]
fn assert_answer(reply: &Whole, part: &str) {
    assert_eq!(reply.headers["grpc-status"], OK, "{:?}", reply.headers);
    assert_has(String::from_utf8_lossy(&reply.body), part);
}

/// `part` is looked for in the details, which hold the message and the reason.
#[track_caller]
fn assert_status(reply: &Whole, code: &str, part: &str) {
    assert_eq!(reply.headers["grpc-status"], code, "{:?}", reply.headers);
    let details = BASE64_STANDARD_NO_PAD.decode(&reply.headers["grpc-status-details-bin"]);
    assert_has(String::from_utf8_lossy(&details.unwrap()), part);
}

async fn connected(server: Serve) -> (Running, Http2) {
    let agent = start(server.grpc()).await;
    let client = Http2::connect(agent.server.addr()).await;
    (agent, client)
}

async fn limited(change: impl FnOnce(&mut Limits)) -> (Running, Http2) {
    connected(in_memory(Probe::default()).limits(change)).await
}

fn grpc_interface(card: &Value) -> Option<&Value> {
    let mut interfaces = items(&card["supportedInterfaces"]).iter();
    interfaces.find(|interface| interface["protocolBinding"] == "GRPC")
}

#[tokio::test]
async fn it_is_served_and_on_the_card_only_when_asked_for() {
    let plain = probe().await;
    assert_eq!(grpc_interface(&plain.card().await), None);
    let client = Http2::connect(plain.server.addr()).await;
    assert_eq!(send(&client, &text("hello")).await.status, 404);

    let (agent, client) = limited(|_| {}).await;
    let url = agent.server.addr().to_string();
    let expected = json!({ "url": url, "protocolBinding": "GRPC", "protocolVersion": "1.0" });
    assert_eq!(grpc_interface(&agent.card().await), Some(&expected));
    assert_answer(&send(&client, &text("hello")).await, "hello");
}

#[tokio::test]
async fn the_address_and_the_tenant_follow_the_settings() {
    for (url, address) in [
        ("https://agent.example/a/invoke", "agent.example:443"),
        ("http://[::1]:81/invoke", "[::1]:81"),
    ] {
        let (agent, client) = connected(in_memory(Vault).public_url(url).tenant("acme")).await;
        let card = agent.card().await;
        let interface = grpc_interface(&card).unwrap();
        assert_eq!(interface["url"], address);
        assert_eq!(interface["tenant"], "acme");
        let other = [field(1, "other"), text("x")].concat();
        assert_status(&send(&client, &other).await, INVALID_ARGUMENT, "`tenant`");
    }
}

#[tokio::test]
async fn among_several_agents_the_tenant_picks_one() {
    let several = || in_memory(Probe::default()).and(Vault);
    let (_agents, client) = connected(several()).await;
    let to = async |tenant| send(&client, &[field(1, tenant), text("whoami")].concat()).await;
    assert_answer(&to("vault").await, "vault, traced");
    assert_answer(&to("probe").await, "None []");
    for unknown in ["", "safe"] {
        assert_status(&to(unknown).await, INVALID_ARGUMENT, "`tenant`");
    }
    assert_has(refusal(several().grpc().tenant("acme")).await, "`tenant`");
}

#[tokio::test]
async fn it_is_served_by_the_programs_own_app() {
    let agent = in_memory(Vault).grpc().mount().await.unwrap();
    let nested = axum::Router::new().nest("/agent", agent.router());
    for (app, prefix) in [
        (agent.router(), ""),
        (nested.merge(agent.grpc_router()), "/agent"),
    ] {
        let url = host(app).await;
        let card = Wire::new(&format!("{url}{prefix}")).card().await;
        let address = grpc_interface(&card).unwrap()["url"].as_str().unwrap();
        let client = Http2::connect(address.parse().unwrap()).await;
        assert_answer(&send(&client, &text("x")).await, "vault");
    }
}

#[tokio::test]
async fn credentials_and_scopes_are_checked() {
    let (_agent, client) = connected(in_memory(Safe).auth(two_callers())).await;
    assert_status(&send(&client, &text("x")).await, UNAUTHENTICATED, "token");
    let as_ann = || method("SendMessage").header("authorization", "Bearer of-ann");
    assert_answer(&client.call(as_ann(), framed(&text("hi"))).await, "hi");
    let scoped = client.call(as_ann(), framed(&skill("open"))).await;
    assert_status(&scoped, PERMISSION_DENIED, "open");
}

#[tokio::test]
async fn extensions_the_trace_and_the_version_come_as_metadata() {
    const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let server = in_memory(Vault).extension(Extension::required("urn:needed"));
    let (_agent, client) = connected(server).await;
    let reply = send(&client, &text("x")).await;
    assert_status(&reply, FAILED_PRECONDITION, "EXTENSION_SUPPORT_REQUIRED");

    let head = || method("SendMessage").header("a2a-extensions", "urn:other, urn:needed");
    let traced = head().header("traceparent", TRACE);
    let reply = client.call(traced, framed(&text("x"))).await;
    assert_answer(&reply, &TRACE[3..35]);
    assert_eq!(reply.headers["a2a-extensions"], "urn:needed");

    for version in ["0.3", "1.1"] {
        let stating = head().header("a2a-version", version);
        let reply = client.call(stating, framed(&text("x"))).await;
        assert_status(&reply, FAILED_PRECONDITION, "VERSION_NOT_SUPPORTED");
    }
}

#[tokio::test]
async fn what_is_no_call_is_refused_with_its_cause() {
    let (agent, client) = limited(|_| {}).await;
    let whole = framed(&text("x"));
    for body in [&[][..], &whole[..whole.len() - 1], &whole.repeat(2)] {
        let reply = client.call(method("SendMessage"), body.into()).await;
        assert_status(&reply, INVALID_ARGUMENT, "exactly one");
    }
    for (message, cause) in [
        (vec![0xff], "PARSE_ERROR"),
        (send_of(&field(5, field(1, [0xff]))), "UTF-8"),
        (send_of(&field(5, [])), "message.parts[0]"),
        (send_of(&[4 << 3, 9]), "message.role"),
        (data(&number(f64::NAN)), "NaN"),
        (
            data(&field(5, entry("$serde_json::private::RawValue", &[]))),
            "reserved",
        ),
        (Vec::new(), "`message` is missing"),
    ] {
        assert_status(&send(&client, &message).await, INVALID_ARGUMENT, cause);
    }
    let reply = client.call(method("Shout"), whole.clone()).await;
    assert_status(&reply, UNIMPLEMENTED, "Shout");

    let gzipped = method("SendMessage").header("grpc-encoding", "gzip");
    let reply = client.call(gzipped, [&[1], &whole[1..]].concat()).await;
    assert_status(&reply, UNIMPLEMENTED, "gzip");

    let path = "/lf.a2a.v1.A2AService/SendMessage";
    let form = client.call(post(path, "text/plain"), whole.clone()).await;
    assert_eq!(form.status, 415);
    let over_http1 = agent.header("content-type", "application/grpc");
    let over_http1 = over_http1.request(reqwest::Method::POST, path).body(whole);
    assert_eq!(over_http1.send().await.unwrap().status(), 415);
    let listed = agent.call("ListTasks", json!({})).await;
    assert_eq!(listed["totalSize"], 0);
}

#[tokio::test]
async fn a_request_is_held_to_the_limits() {
    let (_agent, client) = limited(|limits| {
        limits.request_bytes = 100_000;
        limits.decoded_bytes = 200_000;
        limits.json_depth = 10;
        limits.read_timeout = Duration::from_secs(2);
    })
    .await;
    let nested = |levels| (0..levels).fold(number(1.0), |inner, _| field(6, field(1, inner)));
    let list = |item: &[u8], count| field(6, field(1, item).repeat(count));
    assert_answer(&send(&client, &data(&nested(7))).await, "[[[[[[[1]]]]]]]");
    // serde_json's `preserve_order` makes a value larger.
    let fitting = 160_000 / size_of::<serde_json::Value>();
    assert_answer(
        &send(&client, &data(&list(&[], fitting))).await,
        "null,null",
    );
    for (message, limit) in [
        (text(&"x".repeat(3 << 20)), "`request_bytes`"),
        (data(&nested(8)), "`json_depth`"),
        (data(&nested(5000)), "`json_depth`"),
        (data(&list(&[], 2 * fitting)), "`decoded_bytes`"),
        (data(&list(&field(5, []), 400)), "`decoded_bytes`"),
        (send_of(&field(5, []).repeat(400)), "`decoded_bytes`"),
        (send_of(&field(7, []).repeat(10_000)), "`decoded_bytes`"),
        (field(4, entry("", &[]).repeat(10_000)), "`decoded_bytes`"),
    ] {
        assert_status(&send(&client, &message).await, RESOURCE_EXHAUSTED, limit);
    }
    let (response, _stream) = client.open(method("SendMessage")).await;
    let reply = read_whole(response.await.unwrap()).await.unwrap();
    assert_status(&reply, DEADLINE_EXCEEDED, "`read_timeout`");
}

#[tokio::test]
async fn data_past_protobufs_own_depth_is_refused_by_name() {
    let (_agent, client) = limited(|_| {}).await;
    let nested = (0..60).fold(number(1.0), |inner, _| field(6, field(1, inner)));
    let reply = send(&client, &data(&nested)).await;
    assert_status(&reply, INVALID_ARGUMENT, "recursion limit");
}

#[tokio::test]
async fn large_answers_share_the_download_budget() {
    let (_agent, client) = limited(|limits| limits.download_bytes = 1).await;
    let large = || framed(&text("big 900000"));
    let stalled = client.begin(method("SendMessage"), large()).await;
    let reply = client.call(method("SendMessage"), large()).await;
    assert_status(&reply, INTERNAL, "`download_bytes`");
    assert_status(&reply, INTERNAL, "taskId");
    let reply = client.call(method("SendStreamingMessage"), large()).await;
    assert_status(&reply, INTERNAL, "subscribe again");

    assert_answer(&read_whole(stalled).await.unwrap(), "é\n");
    assert_answer(&client.call(method("SendMessage"), large()).await, "é\n");
}

#[tokio::test]
async fn an_integer_that_a_double_would_round_goes_as_its_digits() {
    let (_agent, client) = connected(in_memory(Vault)).await;
    let reply = send(&client, &skill("ids")).await;
    let exact = field(1, number(9_007_199_254_740_991.0));
    let both = [exact, field(1, field(3, "9007199254740993"))].concat();
    assert!(reply.body.windows(both.len()).any(|bytes| bytes == both));
}

/// A signature covers each number as a double, and a schema's bound has to stay a number.
#[tokio::test]
async fn a_large_integer_on_the_card_stays_a_number() {
    let mut extension = Extension::optional("https://example.com/ext");
    extension.params = serde_json::from_value(json!({ "range": { "ends": [u64::MAX] } })).unwrap();
    let server = in_memory(Safe).auth(two_callers()).extension(extension);
    let (_agent, client) = connected(server).await;
    let as_ann = method("GetExtendedAgentCard").header("authorization", "Bearer of-ann");
    let reply = client.call(as_ann, framed(&[])).await;
    assert_answer(&reply, "https://example.com/ext");
    let ends = entry("ends", &field(6, field(1, number(u64::MAX as f64))));
    assert!(reply.body.windows(ends.len()).any(|bytes| bytes == ends));
}

#[tokio::test]
async fn a_shutdown_ends_a_subscription_with_a_status() {
    let (agent, client) = limited(|_| {}).await;
    let waiting = agent.say("ask").await;
    let params = framed(&field(2, waiting["id"].as_str().unwrap()));
    let subscription = client.begin(method("SubscribeToTask"), params).await;
    let (reply, ()) = tokio::join!(read_whole(subscription), agent.server.shutdown());
    let reply = reply.unwrap();
    assert_has(String::from_utf8_lossy(&reply.body), "Which city?");
    assert_status(&reply, INTERNAL, "shutting down");
}

#[cfg(feature = "client")]
#[tokio::test]
async fn our_client_passes_over_the_grpc_interface() {
    let (agent, _client) = limited(|_| {}).await;
    let client = a2a_runtime::Client::connect(&agent.base).await.unwrap();
    assert_eq!(client.send("hello").await.unwrap().text(), "hello");
}

#[cfg(all(feature = "client", feature = "push", feature = "signing"))]
mod official_python_client {
    use super::*;

    /// Runs tests/interop/python_grpc_client.py on the agents at these paths.
    async fn check(server: Serve, paths: &[&str]) -> String {
        let push = a2a_runtime::Push::new().allow_host("127.0.0.1");
        let server = server.grpc().auth(two_callers()).push(push);
        // A signed card needs its address before the server starts.
        let address = format!("127.0.0.1:{}", free_port());
        let server = server
            .provider("Acme", "https://acme.invalid")
            .public_url(format!("http://{address}/invoke"))
            .sign_card(crate::signed_cards::Key::new("key").signing());
        let agents = server.addr(address).bind().await.unwrap();
        let receiver = host(axum::Router::new().fallback(async || "")).await;

        let mut script = crate::interop::script(".venv", "python_grpc_client.py");
        script.args(paths.iter().map(|path| format!("{}{path}", agents.url())));
        script.env("A2A_WEBHOOK", receiver);
        let ran = tokio::process::Command::from(script)
            .output()
            .await
            .unwrap();
        let printed = String::from_utf8_lossy(&ran.stdout) + String::from_utf8_lossy(&ran.stderr);
        assert!(ran.status.success(), "{printed}");
        printed.into()
    }

    #[tokio::test]
    #[ignore = "needs the official SDKs"]
    async fn with_one_agent() {
        let printed = check(in_memory(Probe::default()), &[""]).await;
        assert_has(printed, "ok   another_caller");
    }

    #[tokio::test]
    #[ignore = "needs the official SDKs"]
    async fn with_several_agents() {
        let server = in_memory(Probe::default()).and(Safe);
        let printed = check(server, &["/probe", "/safe"]).await;
        assert_has(printed, "ok   extended_card");
    }
}

#[tokio::test]
async fn a_task_that_is_not_admitted_is_told_when_to_come_back() {
    let admit = async |_, _| Err(Duration::from_secs(7));
    let (_agent, client) = connected(in_memory(Probe::default()).admit(admit)).await;
    let reply = send(&client, &text("hello")).await;
    assert_status(&reply, RESOURCE_EXHAUSTED, "google.rpc.RetryInfo");
    assert_eq!(reply.headers["retry-after"], "7");
}
