//! The agent card.

use a2a_runtime::WELL_KNOWN_AGENT_CARD_PATH;
use a2a_runtime::prelude::*;

use crate::support::*;

struct WeatherDesk;

/// Forecasts for
/// any city.
///
/// - today
/// - tomorrow
#[a2a_agent]
impl WeatherDesk {
    async fn run(&self, input: String) -> String {
        input
    }
}

struct Full;

#[a2a_agent(
    name = "天気",
    description = "All keys",
    version = concat!("2", ".0"),
    provider = ("Example Ltd", "https://example.com"),
    documentation_url = "https://example.com/docs",
    icon_url = "https://example.com/icon.png",
    input_modes = ["text", "Image/*"],
    output_modes = ["text/markdown"],
    mount_path = "a2a/rpc/",
    public_url = "https://example.com/agents/rpc"
)]
impl Full {
    async fn run(&self, _turn: &Turn) -> &'static str {
        "ok"
    }
}

#[tokio::test]
async fn the_card_has_defaults_for_everything() {
    let agent = start(in_memory(WeatherDesk)).await;
    let description = "Forecasts for any city.\n\n- today\n- tomorrow";
    let url = &agent.invoke;
    let interface = |binding, version| json!({ "url": url, "protocolBinding": binding, "protocolVersion": version });
    let modes = ["text/plain", "application/json"];
    let expected = json!({
        "name": "WeatherDesk",
        "description": description,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [interface("JSONRPC", "1.0"), interface("HTTP+JSON", "1.0"), interface("JSONRPC", "0.3")],
        "capabilities": { "streaming": true, "pushNotifications": false },
        "defaultInputModes": modes,
        "defaultOutputModes": ["text/plain"],
        "skills": [{ "id": "run", "name": "WeatherDesk", "description": description, "tags": ["WeatherDesk"], "inputModes": modes, "outputModes": ["text/plain"] }],
    });
    assert_eq!(agent.card().await, expected);
    assert_eq!(
        json!(WeatherDesk.card()),
        with(expected, "supportedInterfaces", json!([]))
    );
}

#[tokio::test]
async fn every_key_reaches_the_card_and_the_builder_wins() {
    let mut agent = start(in_memory(Full)).await;
    let card = agent.card().await;
    assert_eq!(
        (&card["name"], &card["version"]),
        (&json!("天気"), &json!("2.0"))
    );
    assert_eq!(
        card["provider"],
        json!({ "organization": "Example Ltd", "url": "https://example.com" })
    );
    assert_eq!(
        (&card["documentationUrl"], &card["iconUrl"]),
        (
            &json!("https://example.com/docs"),
            &json!("https://example.com/icon.png")
        )
    );
    assert_eq!(
        (
            &card["skills"][0]["inputModes"],
            &card["skills"][0]["outputModes"]
        ),
        (&json!(["text/plain", "image/*"]), &json!(["text/markdown"]))
    );
    assert_eq!(
        card["supportedInterfaces"][0]["url"],
        "https://example.com/agents/rpc"
    );
    agent.wire.invoke = format!("{}/a2a/rpc", agent.base);
    assert_eq!(output(&agent.say("hi").await), "ok");

    let server = in_memory(Full)
        .name("n")
        .description("d")
        .version("3")
        .input_modes(["*/*"])
        .output_modes(["text/html"])
        .public_url("http://a.example/b");
    let card = start(
        server
            .provider("p", "http://p.example")
            .icon_url("http://i.example")
            .documentation_url("http://d.example"),
    )
    .await
    .card()
    .await;
    let changed = [
        "/name",
        "/description",
        "/version",
        "/skills/0/inputModes/0",
        "/defaultOutputModes/0",
        "/supportedInterfaces/0/url",
        "/provider/url",
        "/iconUrl",
        "/documentationUrl",
    ];
    assert_eq!(
        changed.map(|field| card.pointer(field).unwrap().as_str().unwrap()),
        [
            "n",
            "d",
            "3",
            "*/*",
            "text/html",
            "http://a.example/b",
            "http://p.example",
            "http://i.example",
            "http://d.example"
        ]
    );
}

#[tokio::test]
async fn the_card_is_cached_by_its_etag_for_each_generation() {
    let agent = probe().await;
    let old = agent.fetch(WELL_KNOWN_AGENT_CARD_PATH).await;
    let current_reader = agent.header("a2a-version", "1.0");
    let new = current_reader.fetch(WELL_KNOWN_AGENT_CARD_PATH).await;
    assert_has(old.headers()["cache-control"].to_str().unwrap(), "max-age");
    assert!(old.headers().contains_key("last-modified") && old.headers()["vary"] == "A2A-Version");
    let tag = old.headers()["etag"].to_str().unwrap();
    assert_ne!(new.headers()["etag"], tag);
    let holding = agent.header("if-none-match", &format!("\"other\", W/{tag}"));
    assert_eq!(
        holding.fetch(WELL_KNOWN_AGENT_CARD_PATH).await.status(),
        304
    );
    assert_eq!(
        holding
            .header("a2a-version", "1.0")
            .fetch(WELL_KNOWN_AGENT_CARD_PATH)
            .await
            .status(),
        200
    );
}

#[tokio::test]
async fn a_reader_that_states_no_version_gets_a_card_for_both_generations() {
    let agent =
        probe_with(|server| server.auth(a2a_runtime::Auth::api_keys("X-Key", [("ann", "k")])))
            .await;
    for path in [WELL_KNOWN_AGENT_CARD_PATH, "/.well-known/agent.json"] {
        let card: Value = agent.fetch(path).await.json().await.unwrap();
        assert_eq!(
            (
                &card["url"],
                &card["preferredTransport"],
                &card["protocolVersion"]
            ),
            (&json!(agent.invoke), &json!("JSONRPC"), &json!("0.3.0"))
        );
        let both = json!({ "type": "apiKey", "in": "header", "name": "X-Key", "apiKeySecurityScheme": { "location": "header", "name": "X-Key" } });
        assert_eq!(
            (&card["securitySchemes"]["apiKey"], &card["security"]),
            (&both, &json!([{ "apiKey": [] }]))
        );
        assert!(card.get("securityRequirements").is_none());
    }
    assert_eq!(
        agent.card().await["securityRequirements"],
        json!([{ "schemes": { "apiKey": { "list": [] } } }])
    );
}

#[tokio::test]
async fn the_url_is_the_one_that_the_caller_came_by() {
    let mounted = in_memory(WeatherDesk).mount().await.unwrap();
    let base = host(axum::Router::new().nest("/teams/{team}", mounted.router())).await;
    let wire = Wire::new(&format!("{base}/teams/blue"));
    assert_eq!(
        wire.card().await["supportedInterfaces"][0]["url"],
        wire.invoke
    );
    assert_eq!(output(&wire.say("hi").await), "hi");
    let outside = wire
        .header("host", "agents.example:8443")
        .header("x-forwarded-host", "evil.example")
        .header("x-forwarded-proto", "https");
    assert_eq!(
        outside.card().await["supportedInterfaces"][0]["url"],
        "http://agents.example:8443/teams/blue/invoke"
    );
}
