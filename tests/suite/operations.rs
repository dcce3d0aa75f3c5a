//! Tracing, metrics, health and CORS.

use std::time::Duration;

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn each_task_has_a_span_with_its_ids_and_the_callers_trace() {
    let agent = Process::probe("memory", &[("RUST_LOG", "info")]);
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let task = agent
        .header("traceparent", traceparent)
        .send(with(says("fail"), "contextId", "forged\nERROR line"))
        .await;
    agent.logs("a task failed").await;
    let id = task["id"].as_str().unwrap();
    assert_has(
        agent.log(),
        &format!(
            r#"task{{agent="probe" skill="run" task_id={id} context_id="forged\nERROR line" traceparent="{traceparent}" otel.name="invoke_agent probe""#
        ),
    );
}

#[tokio::test]
async fn health_reflects_shutdown() {
    let agent = in_memory(Probe::default())
        .limits(|limits| limits.shutdown_grace = Duration::from_secs(3600))
        .mount()
        .await
        .unwrap();
    let wire = Wire::new(&host(agent.router()).await);
    assert_eq!(
        wire.fetch("/invoke/health").await.text().await.unwrap(),
        "ok"
    );
    let running = wire.begin(says("hang")).await;
    let stopping = tokio::spawn(async move { agent.shutdown().await });
    eventually("it says so", async || {
        (wire.fetch("/invoke/health").await.status() == 503).then_some(())
    })
    .await;
    assert_has(&wire.refused(says("hi")).await["message"], "shutting down");
    wire.cancel(&running).await;
    stopping.await.unwrap();
}

#[tokio::test]
async fn only_listed_origins_may_call_from_a_browser() {
    let allowed = async |agent: &Wire, origin: &str| {
        let page = agent.header("origin", origin);
        let preflight = page
            .header("access-control-request-method", "POST")
            .request(Method::OPTIONS, "/invoke")
            .send()
            .await
            .unwrap();
        let responses = [
            preflight,
            page.try_call("GetTask", json!({})).await.unwrap(),
            page.fetch("/.well-known/agent-card.json").await,
        ];
        responses.map(|response| {
            response
                .headers()
                .get("access-control-allow-origin")
                .is_some_and(|value| value == origin)
        })
    };
    let open = probe_with(|server| {
        server
            .cors(["https://App.example/"])
            .auth(a2a_runtime::Auth::bearer("t"))
    })
    .await;
    assert_eq!(allowed(&open, "https://app.example").await, [true; 3]);
    assert_eq!(allowed(&open, "https://other.example").await, [false; 3]);
    assert_eq!(
        allowed(&*probe().await, "https://app.example").await,
        [false; 3]
    );
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn turns_and_errors_are_counted() {
    let recorder = metrics_util::debugging::DebuggingRecorder::new();
    let snapshots = recorder.snapshotter();
    // This test's runtime has one thread, so the recorder sees this server alone.
    let _guard = metrics::set_default_local_recorder(&recorder);
    let agent = probe().await;
    for text in ["a", "b", "fail"] {
        agent.say(text).await;
    }
    agent.code("GetTask", json!({ "id": "nope" })).await;
    // This one is refused by the binding, and never reaches the engine.
    agent.code("NoSuchMethod", json!({})).await;
    let all = snapshots
        .snapshot()
        .into_vec()
        .into_iter()
        .map(|(key, _, _, value)| {
            let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
            format!("{} {} {value:?}\n", key.key().name(), labels.join(" "))
        });
    let all: String = all.collect();
    let expected = [
        "a2a_turns_total probe run completed Counter(2)",
        "a2a_turns_total probe run failed Counter(1)",
        "a2a_errors_total probe TASK_NOT_FOUND Counter(1)",
        "a2a_errors_total probe METHOD_NOT_FOUND Counter(1)",
        "a2a_running_tasks probe Gauge(0.0)",
        "a2a_turn_seconds probe run Histogram([",
    ];
    for line in expected {
        assert_has(&all, line);
    }
}
