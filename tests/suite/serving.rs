//! The three endings, shutdown, and what "local" protects.

use std::process::Command;
use std::time::Duration;

use a2a_runtime::prelude::*;
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn};
use axum::routing::get;

use crate::support::*;

#[tokio::test]
async fn the_echo_example_runs_as_it_stands_and_keeps_its_store_private() {
    let folder = tempfile::tempdir().unwrap();
    let run = || {
        Process::start(
            Command::new(example("echo"))
                .current_dir(&folder)
                .env_remove("A2A_STORE"),
            &[],
        )
        .unwrap()
    };
    let mut echo = run();
    let task = echo.say("hello").await;
    for line in [
        &format!("invoke   {}", echo.invoke),
        "SQLite, .a2a/echo.db (new)",
        "A2A_ADDR=:",
    ] {
        echo.logs(line).await;
    }
    echo.signal("INT");
    assert!(echo.exit().await.success());

    let again = run();
    assert_lacks(again.log(), "(new)");
    assert_eq!(output(&again.get(&task).await), "hello");
    assert_eq!(
        std::fs::read_to_string(folder.path().join(".a2a/.gitignore")).unwrap(),
        "*\n"
    );
    for (name, mode) in [
        (".a2a", 0o700),
        (".a2a/echo.db", 0o600),
        (".a2a/echo.db-wal", 0o600),
    ] {
        let permissions = folder.path().join(name).metadata().unwrap().permissions();
        assert_eq!(
            std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777,
            mode,
            "{name}"
        );
    }
}

#[tokio::test]
async fn sigterm_lets_short_tasks_end_fails_the_rest_and_closes_streams() {
    let place = Place::sqlite();
    let mut agent = Process::probe(&place.name, &[("PROBE_GRACE_MS", "2500")]);
    let waiting = agent.say("ask").await;
    let mut short = agent.stream(says("sleep 700")).await;
    let mut long = agent.stream(says("hang")).await;
    let mut idle = agent.subscribe(&waiting).await;
    agent.signal("TERM");
    assert_eq!(last_state(&short.rest().await), "COMPLETED");
    let refusal = Wire::new(&agent.base).refused(says("late")).await;
    assert_has(&refusal["message"], "shutting down");
    let ended = long.rest().await;
    assert_eq!(last_state(&ended), "FAILED");
    assert_has(&idle.rest().await[1]["error"]["message"], "shutting down");
    assert!(agent.exit().await.success());

    let again = Process::probe(&place.name, &[]);
    assert_has(
        status_text(&again.get(&ended[0]["task"]).await),
        "server stopped",
    );
    assert_eq!(
        output(&again.send(answering(&waiting, "Oslo")).await),
        "Weather in Oslo"
    );
}

/// A process in the middle of a sync handler that takes 20 s, and the handler's task.
async fn sleeping(place: &Place, grace_ms: &str) -> (Process, Value) {
    let variables = [("PROBE_SLEEPER", "1"), ("PROBE_GRACE_MS", grace_ms)];
    let agent = Process::probe(&place.name, &variables);
    let params = json!({ "message": says("go"), "configuration": { "returnImmediately": true } });
    let sent = agent.call("SendMessage", params).await;
    agent.logs("the handler has started").await;
    (agent, sent["task"].clone())
}

async fn assert_exits_before_its_handler_ends(mut agent: Process, place: &Place, task: &Value) {
    assert!(agent.exit().await.success());
    agent.logs("main has ended").await;
    assert_lacks(agent.log(), "the handler has ended");
    let again = Process::probe(&place.name, &[("PROBE_SLEEPER", "1")]);
    assert_has(status_text(&again.get(task).await), "server stopped");
}

#[tokio::test]
async fn a_sync_handler_does_not_hold_the_process_past_the_grace() {
    let place = Place::sqlite();
    let (agent, task) = sleeping(&place, "300").await;
    agent.signal("TERM");
    assert_exits_before_its_handler_ends(agent, &place, &task).await;
}

#[tokio::test]
async fn a_second_signal_ends_the_process_although_a_sync_handler_runs() {
    let place = Place::sqlite();
    let (agent, task) = sleeping(&place, "60000").await;
    agent.signal("TERM");
    agent.logs("Shutting down").await;
    agent.signal("TERM");
    assert_exits_before_its_handler_ends(agent, &place, &task).await;
}

#[tokio::test]
async fn a_mounted_agent_is_covered_by_the_apps_layers_and_lets_it_shut_down() {
    let agent = in_memory(Probe::default())
        .limits(|limits| limits.shutdown_grace = Duration::from_millis(50))
        .mount()
        .await
        .unwrap();
    let stamp = async |request: Request, next: Next| ([("x-app", "yes")], next.run(request).await);
    let app = Router::new().route("/own", get(async |State(text): State<&'static str>| text));
    let app = app
        .merge(agent.card_router())
        .merge(agent.invoke_router())
        .layer(from_fn(stamp))
        .with_state("mine");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let wire = Wire::new(&format!("http://{}", listener.local_addr().unwrap()));
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let shutdown = async move {
        stopped.await.unwrap();
        agent.shutdown().await;
    };
    let serving = tokio::spawn(
        axum::serve(listener, app)
            .with_graceful_shutdown(shutdown)
            .into_future(),
    );

    assert_eq!(wire.fetch("/own").await.text().await.unwrap(), "mine");
    assert_eq!(
        wire.try_call("GetTask", json!({})).await.unwrap().headers()["x-app"],
        "yes"
    );
    let mut open = wire.subscribe(&wire.say("ask").await).await;
    stop.send(()).unwrap();
    open.rest().await;
    serving.await.unwrap().unwrap();
}

struct Short;

#[a2a_agent(mount_path = "/")]
impl Short {
    async fn run(&self) -> &'static str {
        "ok"
    }
}

#[tokio::test]
async fn an_agent_can_be_mounted_at_the_root() {
    let mut agent = start(in_memory(Short)).await;
    agent.wire.invoke = agent.card().await["supportedInterfaces"][0]["url"]
        .as_str()
        .unwrap()
        .into();
    assert_eq!(output(&agent.say("hi").await), "ok");
    assert_eq!(agent.fetch("/health").await.status(), 200);
}

#[tokio::test]
async fn a_local_server_answers_only_to_its_own_names() {
    let local = probe().await;
    for host in [
        "localhost",
        "LOCALHOST:1",
        "127.0.0.1:80",
        "127.9.9.9",
        "[::1]:8080",
        "[::1]",
    ] {
        assert_eq!(output(&local.header("host", host).say("hi").await), "hi");
    }
    for host in [
        "evil.example",
        "localhost.evil.example:8080",
        "127.0.0.1.evil.example",
        "localhost:80@evil.example",
    ] {
        let rebound = local.header("host", host);
        for response in [
            rebound.try_call("GetTask", json!({})).await.unwrap(),
            rebound.fetch("/.well-known/agent-card.json").await,
        ] {
            assert_eq!(response.status(), 403);
            assert_has(response.text().await.unwrap(), "A2A_PUBLIC_INVOKE_URL");
        }
    }
    let public = probe_with(|server| server.public_url("https://agent.example/invoke")).await;
    assert_eq!(
        output(&public.header("host", "agent.example").say("hi").await),
        "hi"
    );
}

#[tokio::test]
async fn strangers_cannot_meet_in_a_short_context() {
    let short = || with(says("hi"), "contextId", "chat-1");
    let public = |server: a2a_runtime::Serve| server.public_url("https://agent.example/invoke");
    let mounted =
        Wire::new(&host(in_memory(Probe::default()).mount().await.unwrap().router()).await);
    for open in [&probe_with(public).await.wire, &mounted] {
        let error = open.refused(short()).await;
        assert_eq!(error["code"], -32602);
        assert_has(&error["message"], "`min_context_id`");
    }
    probe().await.send(short()).await;
    probe_with(|server| public(server).limits(|limits| limits.min_context_id = 1))
        .await
        .send(short())
        .await;
    probe_with(|server| public(server).auth(a2a_runtime::Auth::bearer("t")))
        .await
        .bearer("t")
        .send(short())
        .await;
}

async fn console_path(agent: &Process) -> String {
    agent.logs("console  ").await;
    agent
        .log()
        .split_once("/_console/")
        .map(|(_, rest)| format!("/_console/{}", rest.lines().next().unwrap()))
        .unwrap()
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs root or sudo, and curl"]
async fn the_console_refuses_another_user_who_has_its_key() {
    use std::os::unix::fs::MetadataExt;

    let agent = Process::probe("memory", &[]);
    let is_root = std::fs::metadata("/proc/self").unwrap().uid() == 0;
    let fetch_as_nobody = |path: &str| {
        let output = std::process::Command::new(if is_root { "runuser" } else { "sudo" })
            .args(["-u", "nobody", "--", "curl", "-sSi", "--noproxy", "*"])
            .arg(format!("{}{path}", agent.base))
            .output()
            .unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    let page = console_path(&agent).await;
    for path in [&page, &format!("{page}agents"), "/_console/hello/1"] {
        assert_eq!(agent.fetch(path).await.status(), 200);
        assert_has(fetch_as_nobody(path), "HTTP/1.1 403");
    }
    assert_has(fetch_as_nobody("/health"), "HTTP/1.1 200");
}

#[tokio::test]
async fn the_console_exists_only_on_a_local_server_and_below_its_token() {
    let local = Process::probe("memory", &[]);
    let path = console_path(&local).await;
    let task = local.say("fail").await;
    let page = local.fetch(&path).await;
    assert_has(
        page.headers()["content-security-policy"].to_str().unwrap(),
        "default-src 'none'",
    );
    assert_has(
        local
            .fetch(&format!(
                "{path}agents/probe/tasks/{}",
                task["id"].as_str().unwrap()
            ))
            .await
            .text()
            .await
            .unwrap(),
        "hunter2",
    );
    for guess in [
        "/_console/",
        "/_console/0/",
        "/_console/0/agents/probe/tasks",
    ] {
        assert_eq!(local.fetch(guess).await.status(), 404);
    }
    assert_eq!(
        local
            .header("host", "evil.example")
            .fetch(&path)
            .await
            .status(),
        403
    );

    let mut public = Process::probe(
        "memory",
        &[("A2A_PUBLIC_INVOKE_URL", "https://agent.example/invoke")],
    );
    assert_eq!(public.fetch(&path).await.status(), 404);
    public.signal("TERM");
    public.exit().await;
    public.logs("Shutting down").await;
    assert_lacks(public.log(), "console");
}
