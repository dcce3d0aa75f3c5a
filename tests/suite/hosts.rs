//! What frameworks and hosting platforms expect of a server, beyond the protocol.

use a2a_runtime::WELL_KNOWN_AGENT_CARD_PATH;
use a2a_runtime::prelude::*;
use axum::Router;
use axum::routing::{any, get, post};
use reqwest::Method;

use crate::support::*;

struct Other;

#[a2a_agent]
impl Other {
    async fn run(&self, _input: String) -> &'static str {
        "other"
    }
}

/// The same agent, with JSON-RPC sent to another path.
fn at(wire: &Wire, path: &str) -> Wire {
    let mut moved = wire.clone();
    moved.invoke = format!("{}{path}", wire.base);
    moved
}

async fn status_and_text(wire: &Wire, method: Method, path: &str) -> (u16, String) {
    let response = wire.request(method, path).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_post_to_the_base_url_is_answered_as_one_to_the_endpoint() {
    let agent = probe_with(|server| server.auth(a2a_runtime::Auth::bearer("t0ken"))).await;
    let base = at(&agent, "/");
    assert_eq!(output(&base.bearer("t0ken").say("hi").await), "hi");
    let stranger = base.try_call("GetTask", json!({})).await.unwrap();
    assert_eq!(stranger.status(), 401);

    let several = start(in_memory(Probe::default()).and(Other)).await;
    assert_eq!(output(&at(&several, "/probe").say("hi").await), "hi");
    assert_eq!(output(&at(&several, "/other/").say("hi").await), "other");
    let (status, text) = status_and_text(&several, Method::POST, "/").await;
    assert_eq!(status, 405);
    assert_has(&text, &format!("{}/probe/invoke", several.base));
    assert_has(&text, &format!("{}/other/invoke", several.base));
}

#[tokio::test]
async fn a_page_of_an_allowed_origin_may_post_to_the_base_url() {
    let origin = "https://app.example";
    let agent = probe_with(|server| server.cors([origin])).await;
    let page = agent.header("origin", origin);
    for method in [Method::OPTIONS, Method::POST] {
        let response = page.request(method, "/").send().await.unwrap();
        assert_eq!(response.status(), 200);
        assert_eq!(response.headers()["access-control-allow-origin"], origin);
    }
    let root = page.fetch("/").await;
    assert!(!root.headers().contains_key("access-control-allow-origin"));
}

#[tokio::test]
async fn the_card_is_also_below_the_endpoint() {
    let own = probe().await;
    let mounted = in_memory(Other).mount().await.unwrap();
    let app = host(Router::new().nest("/team", mounted.router())).await;
    for wire in [own.wire.clone(), Wire::new(&format!("{app}/team"))] {
        for path in [WELL_KNOWN_AGENT_CARD_PATH, "/.well-known/agent.json"] {
            let response = wire.fetch(&format!("/invoke{path}")).await;
            assert_eq!(response.json::<Value>().await.unwrap()["url"], wire.invoke);
        }
    }
}

#[tokio::test]
async fn a_wrong_path_or_method_is_told_where_the_card_and_the_endpoint_are() {
    let agent = probe().await;
    let card = format!("{}{WELL_KNOWN_AGENT_CARD_PATH}", agent.base);
    for (method, path, expected) in [
        (Method::GET, "/", 404),
        (Method::POST, "/a2a", 404),
        (Method::POST, "/invoke/v1/message:send", 404),
        (Method::GET, "/invoke/message:send", 404),
        (Method::GET, "/invoke", 405),
        (Method::POST, "/health", 405),
        (Method::POST, "/invoke/health", 405),
        (Method::POST, WELL_KNOWN_AGENT_CARD_PATH, 405),
    ] {
        let (status, text) = status_and_text(&agent, method, path).await;
        assert_eq!(status, expected, "{path}");
        assert_has(&text, &card);
        assert_has(&text, &agent.invoke);
    }
    assert_eq!(agent.fetch("/invoke").await.headers()["allow"], "POST");
}

#[tokio::test]
async fn a_mounted_agent_leaves_the_app_its_root_and_its_fallback() {
    let mounted = in_memory(Other).mount().await.unwrap();
    let app = Router::new().fallback(async || "app");
    let wire = Wire::new(&host(app.merge(mounted.router())).await);
    for path in ["/", "/elsewhere", "/invoke/elsewhere"] {
        let answer = status_and_text(&wire, Method::POST, path).await;
        assert_eq!(answer, (200, "app".into()));
    }
    let (status, text) = status_and_text(&wire, Method::GET, "/invoke").await;
    assert_eq!(status, 405);
    assert_has(text, WELL_KNOWN_AGENT_CARD_PATH);

    let at_root = in_memory(Other).mount_path("/").mount().await.unwrap();
    let app = Router::new().route("/", any(async || "app"));
    let wire = Wire::new(&host(app.merge(at_root.router())).await);
    assert_eq!(status_and_text(&wire, Method::GET, "/").await.1, "app");
    assert_eq!(output(&at(&wire, "/").say("hi").await), "other");
}

#[tokio::test]
async fn a_compressed_body_is_refused_by_the_name_of_its_encoding() {
    let agent = probe().await;
    let gzip_header = &b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"[..];
    for encoding in ["gzip", "GZIP", "br", "identity, zstd"] {
        let compressing = agent.header("content-encoding", encoding);
        for path in ["/invoke", "/invoke/message:send"] {
            let reply = at(&compressing, path).post(gzip_header).await;
            let message = reply["error"]["message"].as_str().unwrap();
            assert_has(message, "Content-Encoding");
            assert_has(message, encoding.trim_start_matches("identity, "));
        }
    }
    // Some clients put the character set there.
    for harmless in ["identity", "UTF-8"] {
        let plain = agent.header("content-encoding", harmless);
        assert_eq!(output(&plain.say("hi").await), "hi");
    }
}

#[tokio::test]
async fn each_generation_has_its_own_error_for_a_missing_extended_card() {
    let agent = probe().await;
    let old_method = "agent/getAuthenticatedExtendedCard";
    assert_eq!(agent.code(old_method, json!({})).await, -32007);
    assert_eq!(agent.code("GetExtendedAgentCard", json!({})).await, -32004);
}

#[tokio::test]
async fn an_address_with_no_port_takes_the_platforms() {
    let token = uuid();
    for (addr, host) in [
        ("127.0.0.1", "127.0.0.1"),
        (" localhost\n", "127.0.0.1"),
        ("127.0.0.1:", "127.0.0.1"),
        ("0.0.0.0", "0.0.0.0"),
        (":", "0.0.0.0"),
    ] {
        let port = free_port();
        let variables = [
            ("A2A_ADDR", addr),
            ("PORT", &format!(" {port}\r")),
            ("A2A_BEARER_TOKEN", &token),
        ];
        let agent = Process::probe("memory", &variables);
        assert_has(agent.log(), &format!("listening on {host}:{port}\n"));
        assert_eq!(output(&agent.bearer(&token).say("hi").await), "hi");
    }
}

#[test]
fn port_counts_only_for_an_address_that_has_none() {
    Process::probe("memory", &[("PORT", "not ours")]);

    // Whether or not another program has the default address, the output names it.
    let port = free_port().to_string();
    let printed = match Process::try_probe("memory", &[("A2A_ADDR", ""), ("PORT", &port)]) {
        Ok(agent) => agent.log(),
        Err(printed) => printed,
    };
    assert_has(printed, " on 127.0.0.1:8080");
}

#[test]
fn a_bad_port_or_mount_path_stops_start_up() {
    let cases = [
        (("PORT", "80800"), "PORT is \"80800\", but a port is"),
        (("A2A_ADDR", "127.0.0.1:$PORT"), "takes PORT"),
        (("A2A_ADDR", "http://127.0.0.1"), "an address is like"),
        (("A2A_MOUNT_PATH", "https://a.example/b"), "A2A_MOUNT_PATH"),
    ];
    for (variable, expected) in cases {
        let variables = [("A2A_ADDR", "127.0.0.1"), ("PORT", "0"), variable];
        let printed = Process::try_probe("memory", &variables).err().unwrap();
        assert_has(printed, expected);
    }
}

#[tokio::test]
async fn the_mount_path_comes_from_the_environment() {
    for (given, path) in [("/", ""), ("a2a", "/a2a"), (" /v1/a2a/\r", "/v1/a2a")] {
        let agent = Process::probe("memory", &[("A2A_MOUNT_PATH", given)]);
        let moved = at(&agent, path);
        let card = agent.card().await;
        assert_eq!(card["supportedInterfaces"][0]["url"], moved.invoke);
        assert_eq!(output(&moved.say("hi").await), "hi");
        assert_eq!(agent.fetch("/health").await.status(), 200);
    }
}

/// Frameworks that speak 0.3 show every chunk, whatever its `append` says.
#[tokio::test]
async fn the_chunks_of_an_old_stream_add_up_to_the_answer() {
    let agent = probe().await;
    for (said, answer) in [("stream", "one two three"), ("whole", "whole")] {
        let parts = json!([{ "kind": "text", "text": said }]);
        let message = json!({ "messageId": uuid(), "role": "user", "parts": parts });
        let response = agent.try_call("message/stream", json!({ "message": message }));
        let mut updates = Sse::new(response.await.unwrap()).rest().await;
        updates.retain(|event| event["kind"] == "artifact-update");

        let chunks = updates.iter().map(|update| text_of(&update["artifact"]));
        assert_eq!(chunks.collect::<String>(), answer);
        for (number, update) in updates.iter().enumerate() {
            assert_eq!(update["append"], number > 0);
            assert_eq!(update["lastChunk"], number == updates.len() - 1);
        }
    }
}

#[tokio::test]
async fn the_programs_own_routes_win_over_the_base_url_and_the_directions() {
    let home = || Router::new().route("/", get(async || "home"));
    let with_page =
        probe_with(|server| server.routes(move |_| home().fallback(async || "own"))).await;
    assert_eq!(
        status_and_text(&with_page, Method::GET, "/").await.1,
        "home"
    );
    assert_eq!(
        status_and_text(&with_page, Method::GET, "/x").await.1,
        "own"
    );
    assert_eq!(output(&at(&with_page, "/").say("hi").await), "hi");

    let form = Router::new().route("/", post(async || "posted"));
    let with_form = probe_with(|server| server.routes(|_| form)).await;
    assert_eq!(
        status_and_text(&with_form, Method::POST, "/").await.1,
        "posted"
    );
    assert_eq!(output(&with_form.say("hi").await), "hi");
}

/// What the recipes for Cloud Run and Kubernetes in docs/hosting.md need.
#[tokio::test]
async fn a_container_serves_its_platforms_probe_and_names_its_public_url() {
    let port = free_port().to_string();
    let token = uuid();
    let public_url = "https://weather.example.com/invoke";
    let variables = [
        ("A2A_ADDR", "0.0.0.0"),
        ("PORT", &port),
        ("A2A_BEARER_TOKEN", &token),
        ("A2A_PUBLIC_INVOKE_URL", public_url),
    ];
    let mut agent = Process::probe("memory", &variables);
    let prober = agent.header("host", &format!("pod.example:{port}"));
    assert_eq!(prober.fetch("/health").await.status(), 200);

    let caller = agent.header("host", "weather.example.com").bearer(&token);
    assert_eq!(
        caller.card().await["supportedInterfaces"][0]["url"],
        public_url
    );
    let mut running = caller.stream(says("sleep 300")).await;
    agent.signal("TERM");
    assert_eq!(assembled(&running.rest().await), "finally");
    assert!(agent.exit().await.success());
}

/// What the recipe for AgentCore in docs/hosting.md needs.
#[tokio::test]
async fn agentcore_finds_its_ping_the_card_and_json_rpc_at_the_root() {
    let public_url =
        "https://agentcore.example/runtimes/arn%3Aaws%3Aruntime%2Fweather/invocations/";
    let ping = get(async || axum::Json(json!({ "status": "Healthy" })));
    let server = in_memory(Other).mount_path("/").public_url(public_url);
    let agent = start(server.routes(|_| Router::new().route("/ping", ping))).await;
    let platform = agent.header("host", "agentcore.example");

    let pong = status_and_text(&platform, Method::GET, "/ping").await;
    assert_eq!(pong, (200, r#"{"status":"Healthy"}"#.into()));
    let card = platform.fetch(WELL_KNOWN_AGENT_CARD_PATH).await;
    assert_eq!(card.json::<Value>().await.unwrap()["url"], public_url);
    assert_eq!(output(&at(&platform, "/").say("hi").await), "other");
}

#[tokio::test]
async fn the_program_may_have_a_health_route_of_its_own() {
    let own = Router::new().route("/health", get(async || "mine"));
    let agent = probe_with(|server| server.routes(|_| own)).await;
    assert_eq!(
        status_and_text(&agent, Method::GET, "/health").await.1,
        "mine"
    );
    assert_eq!(
        status_and_text(&agent, Method::GET, "/invoke/health")
            .await
            .1,
        "ok"
    );
}

/// The mount path may come from the environment, so an overlap is not always the program's fault.
#[tokio::test]
async fn a_route_that_takes_one_of_our_paths_stops_start_up() {
    for (path, route) in [
        ("/invoke", post(async || "mine")),
        (WELL_KNOWN_AGENT_CARD_PATH, get(async || "mine")),
    ] {
        let own = Router::new().route(path, route);
        let refusal = refusal(in_memory(Other).routes(|_| own)).await;
        assert_has(&refusal, "`routes`");
        assert_has(&refusal, path);
    }
}
