//! Settings from the attribute, the environment and the builder.

use std::time::Duration;

use a2a_runtime::prelude::*;

use crate::support::*;

#[tokio::test]
async fn the_environment_is_read_as_people_type_it() {
    let variables = [
        ("A2A_TAPE_MODE", " Fixed\r"),
        ("A2A_TAPE_NAME", "team"),
        ("A2A_PUBLIC_INVOKE_URL", ""),
        ("A2A_BEARER_TOKEN", " "),
    ];
    let fixed = Process::probe(" MEMORY ", &variables);
    assert_eq!(output(&fixed.say("note x").await), "team");
    fixed
        .logs("anonymous callers of `probe` share the fixed tape `team`")
        .await;

    let variables = [
        ("A2A_TAPE_PREFIX", "bot"),
        ("A2A_BEARER_TOKEN", "s3cret\n"),
        ("A2A_PUBLIC_INVOKE_URL", "https://agent.example/a/invoke"),
    ];
    let auto = Process::probe(":memory:", &variables);
    assert!(output(&auto.bearer("s3cret").say("note x").await).starts_with("bot_"));
    assert_eq!(
        auto.try_call("GetTask", json!({})).await.unwrap().status(),
        401
    );
    assert_eq!(
        auto.card().await["supportedInterfaces"][0]["url"],
        "https://agent.example/a/invoke"
    );
    assert_lacks(auto.log(), "s3cret");
}

#[tokio::test]
async fn a_server_on_all_interfaces_gives_each_caller_its_own_address() {
    let agent = Process::probe(
        "memory",
        &[("A2A_ADDR", ":0"), ("A2A_BEARER_TOKEN", &uuid())],
    );
    assert_has(agent.log(), "listening on 0.0.0.0:");
    assert_eq!(
        agent.card().await["supportedInterfaces"][0]["url"],
        agent.invoke
    );
    assert_eq!(
        agent.header("host", "box.lan:8080").card().await["supportedInterfaces"][0]["url"],
        "http://box.lan:8080/invoke"
    );
}

#[test]
fn a_bad_variable_stops_start_up_with_its_name_value_and_what_is_allowed() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let cases = [
        (
            "A2A_TAPE_MODE",
            "fxied",
            "\"fxied\", but a tape mode is \"auto\" or \"fixed\"",
        ),
        ("A2A_ADDR", "8080", "\"8080\", but an address is like"),
        (
            "A2A_ADDR",
            &taken.local_addr().unwrap().to_string(),
            "in use",
        ),
        (
            "A2A_PUBLIC_INVOKE_URL",
            "agent.example/invoke",
            "\"agent.example/invoke\", but a public URL is like",
        ),
        (
            "A2A_PUBLIC_INVOKE_URL",
            "https://me:hunter2@agent.example/",
            "password",
        ),
        (
            "A2A_STORE",
            "mysql://me:hunter2@db/x",
            "\"mysql://…\", but a store is",
        ),
        ("A2A_STORE", "host=db password=hunter2", "a store is"),
        ("A2A_STORE", "\"memory\"", "a store is"),
        (
            "A2A_PUBLIC_INVOKE_URL",
            "https://agent.example/",
            "it needs a path",
        ),
        ("A2A_STORE", "~/agent.db", "`~` is not expanded"),
        ("A2A_STORE", "sqlite", "a store is"),
        ("A2A_BEARER_TOKEN", "Bearer hunter2", "no space"),
    ];
    for (name, value, expected) in cases {
        let printed = Process::try_probe("memory", &[(name, value)])
            .err()
            .unwrap();
        assert!(
            printed.starts_with("Error: ") && printed.lines().count() == 1,
            "{printed}"
        );
        assert_has(&printed, name);
        assert_has(&printed, expected);
        assert_lacks(&printed, "hunter2");
    }
}

#[tokio::test]
async fn a_bad_builder_value_stops_start_up_too() {
    let server = || in_memory(Probe::default());
    let cases = [
        (server().mount_path("/a/{b}"), "`mount_path` is \"/a/{b}\""),
        (server().input_modes(["png"]), "\"png\", but a media type"),
        (server().icon_url("icon.png"), "`icon_url`"),
        (server().tenant("a/b"), "`tenant`"),
        (server().cors(["https://app.example/page"]), "`cors`"),
        (server().retention(Duration::ZERO), "`retention`"),
        (
            server().limits(|limits| limits.json_depth = 10_000),
            "`json_depth`",
        ),
    ];
    for (server, expected) in cases {
        assert_has(refusal(server).await, expected);
    }
}

struct Layered;

#[a2a_agent(
    tape_mode = "fixed",
    tape_name = "attribute",
    public_url = "https://attribute.example/invoke",
    mount_path = "/attribute"
)]
impl Layered {
    async fn run(&self, tape: &Tape) -> String {
        tape.name().into()
    }
}

#[tokio::test]
async fn the_builder_wins_over_the_environment_and_that_over_the_attribute() {
    // The environment belongs to a process, so the test runs itself in one of its own.
    if std::env::var_os("A2A_TAPE_NAME").is_none() {
        let mut own = std::process::Command::new(std::env::current_exe().unwrap());
        own.arg("the_builder_wins_over_the_environment").envs([
            ("A2A_TAPE_NAME", "environment"),
            (
                "A2A_PUBLIC_INVOKE_URL",
                "https://environment.example/invoke",
            ),
        ]);
        return assert_has(
            String::from_utf8_lossy(&own.output().unwrap().stdout),
            "1 passed",
        );
    }
    let mut agent = start(in_memory(Layered).public_url("https://builder.example/invoke")).await;
    agent.wire.invoke = format!("{}/attribute", agent.base);
    assert_eq!(output(&agent.say("hi").await), "environment");
    assert_eq!(
        agent.card().await["supportedInterfaces"][0]["url"],
        "https://builder.example/invoke"
    );
}

#[tokio::test]
async fn a_mistake_in_the_builders_auth_names_no_variable() {
    let auth = a2a_runtime::Auth::api_keys("X-API-Key", [("ann", "")]);
    let error = in_memory(Probe::default())
        .auth(auth)
        .mount()
        .await
        .unwrap_err();
    assert_has(&error, "in `auth`, ");
    assert_lacks(&error, "A2A_BEARER_TOKEN");
}
