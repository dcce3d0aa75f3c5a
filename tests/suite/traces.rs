//! Spans that join across agents, and the metrics of model calls.

use std::sync::{Arc, Mutex};

use a2a_runtime::prelude::*;
use a2a_runtime::{
    Client, Completion, Llm, Model, Prompt, Remote, Remotes, Tokens, ToolCall, Usage,
};
use opentelemetry::trace::{SpanId, SpanKind, Status, TracerProvider};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::Dispatch;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";
const STATE: &str = "congo=t61rcWkgMzE,rojo=00f067aa";

#[derive(Clone, Debug, Default)]
struct Exported(Arc<Mutex<Vec<SpanData>>>);

impl SpanExporter for Exported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.0.lock().unwrap().extend(batch);
        Ok(())
    }
}

impl Exported {
    /// Exports the spans of this thread, which is all that a test's runtime has.
    fn install(&self) -> impl Sized + use<> {
        let provider = SdkTracerProvider::builder().with_simple_exporter(self.clone());
        let tracer = provider.build().tracer("test");
        let subscriber = tracing_subscriber::registry()
            .with(tracing_opentelemetry::layer().with_tracer(tracer))
            .with(Targets::new().with_target("a2a_runtime", LevelFilter::INFO));
        // With only one subscriber, tracing asks whichever thread first comes to a span whether
        // anyone wants it, and that may be the thread of another test.
        let second = Dispatch::new(tracing_subscriber::registry().with(LevelFilter::OFF));
        (second, tracing::subscriber::set_default(subscriber))
    }

    async fn when_turns_ended(&self, turns: usize) -> Vec<SpanData> {
        eventually("the turns' spans end", async || {
            let spans = self.0.lock().unwrap().clone();
            let ended = spans.iter().filter(|it| it.span_kind == SpanKind::Server);
            (ended.count() == turns).then_some(spans)
        })
        .await
    }
}

/// The descendants of a span, in the order of their starts.
fn tree(spans: &[SpanData], parent: SpanId, indent: &str) -> Vec<String> {
    let mut children: Vec<_> = spans
        .iter()
        .filter(|it| it.parent_span_id == parent)
        .collect();
    children.sort_by_key(|span| span.start_time);
    let mut lines = Vec::new();
    for span in children {
        lines.push(format!("{indent}{}", span.name));
        lines.extend(tree(
            spans,
            span.span_context.span_id(),
            &format!("{indent}  "),
        ));
    }
    lines
}

fn named<'a>(spans: &'a [SpanData], name: &str) -> &'a SpanData {
    spans.iter().find(|span| span.name == name).unwrap()
}

fn attribute(span: &SpanData, key: &str) -> opentelemetry::Value {
    let found = span.attributes.iter().find(|it| it.key.as_str() == key);
    found
        .unwrap_or_else(|| panic!("no {key} in {span:?}"))
        .value
        .clone()
}

fn traced(wire: &Wire, flags: &str) -> Wire {
    let wire = wire.header("traceparent", &format!("00-{TRACE}-{CALLER}-{flags}"));
    wire.header("tracestate", &STATE.replace(',', " , "))
}

struct Down;

impl Model for Down {
    fn name(&self) -> Option<&str> {
        Some("large")
    }

    async fn complete(&self, _: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        Err("it is down".into())
    }
}

/// Calls a tool, and then answers with the headers that it was to send.
struct Small;

impl Model for Small {
    fn name(&self) -> Option<&str> {
        Some("small")
    }

    async fn complete(&self, prompt: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        let last = prompt.messages.last().unwrap().text();
        let mut reply = if last == "classified request" {
            Completion::from_calls([ToolCall::new("call-1", "consult", "{}")])
        } else {
            let headers = [&prompt.traceparent, &prompt.tracestate];
            Completion::from_text(format!("{last} {headers:?}"))
        };
        reply.usage = Some(Usage::new(30, 4));
        Ok(reply)
    }
}

struct Front {
    llm: Llm,
    remotes: Remotes,
}

#[a2a_agent(name = "front", description = "Consults another agent")]
impl Front {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self.llm.chat(turn).tools(self).await?)
    }

    /// Asks the back office.
    #[tool]
    async fn consult(&self, turn: &Turn) -> Result<String> {
        let answer = self
            .remotes
            .call(turn, "office", "classified question")
            .await?;
        Ok(answer.text())
    }
}

struct Back;

#[a2a_agent(
    name = "back",
    description = "Takes steps, and is replayed between them"
)]
impl Back {
    async fn run(&self, flow: &mut Flow) -> Result<String> {
        flow.step("look", async |_| Ok("classified result".to_owned()))
            .await?;
        flow.sleep("rest", std::time::Duration::from_millis(300))
            .await?;
        let refused = flow.step("file", async |_| Err::<(), _>("classified cause".into()));
        assert!(refused.await.is_err());
        let turn: &Turn = flow.as_ref();
        Ok(format!(
            "back saw {:?} {:?}",
            turn.traceparent(),
            turn.tracestate()
        ))
    }
}

async fn two_agents() -> (Running, Running) {
    let back = start(in_memory(Back)).await;
    let front = Front {
        llm: Llm::new(Down).or(Small),
        remotes: Remotes::new([Remote::new("office", &back.base)])
            .await
            .unwrap(),
    };
    (start(in_memory(front)).await, back)
}

#[tokio::test]
async fn a_trace_across_two_agents_is_one_tree_with_no_content_and_no_repeats() {
    let exported = Exported::default();
    let _installed = exported.install();
    let (front, _back) = two_agents().await;
    let task = traced(&front, "01").say("classified request").await;
    let spans = exported.when_turns_ended(3).await;

    let expected = [
        "invoke_agent front",
        "  chat large",
        "  execute_tool consult",
        "    invoke_agent office",
        "      invoke_agent back",
        "        step look",
        "      invoke_agent back",
        "        step file",
        "  chat large",
    ];
    assert_eq!(
        tree(&spans, SpanId::from_hex(CALLER).unwrap(), ""),
        expected
    );
    assert_eq!(spans.len(), expected.len());
    for span in &spans {
        assert_eq!(span.span_context.trace_id().to_string(), TRACE);
        assert_eq!(span.span_context.trace_state().header(), STATE);
        assert_lacks(format!("{:?}", span.attributes), "classified");
        assert_eq!(span.status != Status::Unset, span.name == "step file");
    }

    let id = task["id"].as_str().unwrap().to_owned();
    let context = task["contextId"].as_str().unwrap().to_owned();
    for (name, key, value) in [
        ("invoke_agent front", "a2a.task.id", id.into()),
        (
            "invoke_agent front",
            "gen_ai.conversation.id",
            context.into(),
        ),
        ("chat large", "gen_ai.response.model", "small".into()),
        ("chat large", "gen_ai.usage.input_tokens", 30.into()),
        (
            "execute_tool consult",
            "gen_ai.tool.call.id",
            "call-1".into(),
        ),
        ("step file", "error.type", "failed".into()),
    ] {
        assert_eq!(attribute(named(&spans, name), key), value, "{key}");
    }
    let last_chat = spans.iter().rfind(|it| it.name == "chat large").unwrap();
    let parent = format!("00-{TRACE}-{}-01", last_chat.span_context.span_id());
    assert_has(
        output(&task),
        &format!("{:?}", [Some(&*parent), Some(STATE)]),
    );
}

#[tokio::test]
async fn a_trace_that_is_not_sampled_stays_so_and_a_failed_turn_is_marked() {
    let exported = Exported::default();
    let _installed = exported.install();
    let (front, _back) = two_agents().await;
    let task = traced(&front, "00").say("classified request").await;
    assert_eq!(output(&task).matches("-00\")").count(), 2, "{task}");

    let agent = probe().await;
    agent.say("fail").await;
    let spans = exported.when_turns_ended(1).await;
    assert_eq!(tree(&spans, SpanId::INVALID, ""), ["invoke_agent probe"]);
    assert_eq!(spans.len(), 1);
    assert_eq!(attribute(&spans[0], "error.type"), "failed".into());
}

#[tokio::test]
async fn a_client_sends_the_span_that_it_is_called_in_unless_it_is_given_a_trace() {
    use tracing::Instrument;

    let exported = Exported::default();
    let _installed = exported.install();
    let agent = probe().await;
    let client = Client::connect(&agent.base).await.unwrap();
    let given = client.traced(Some(&format!("00-{TRACE}-{CALLER}-01")));
    let calls = async {
        client.send("hi").await.unwrap();
        given.with_tracestate(Some(STATE)).send("hi").await.unwrap();
    };
    calls
        .instrument(tracing::info_span!(target: "a2a_runtime", "outer"))
        .await;

    let spans = exported.when_turns_ended(2).await;
    let turns: Vec<_> = spans.iter().filter(|it| it.name != "outer").collect();
    assert_ne!(turns[0].parent_span_id, SpanId::INVALID);
    assert_ne!(turns[0].span_context.trace_id().to_string(), TRACE);
    assert_eq!(turns[1].parent_span_id.to_string(), CALLER);
    assert_eq!(turns[1].span_context.trace_state().header(), STATE);
}

#[tokio::test]
async fn with_no_exporter_both_headers_go_on_as_they_came() {
    let (front, _back) = two_agents().await;
    let oversized = format!("big={},{STATE}", "x".repeat(2000));
    let wire = traced(&front, "01").header("tracestate", &oversized);
    let answer = output(&wire.say("classified request").await);

    let parent = format!("00-{TRACE}-{CALLER}-01");
    let headers = [Some(&*parent), Some(STATE)];
    let [parent, state] = headers;
    assert_eq!(answer, format!("back saw {parent:?} {state:?} {headers:?}"));
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn each_model_call_is_counted_once_for_the_model_that_answered() {
    let recorder = metrics_util::debugging::DebuggingRecorder::new();
    let snapshots = recorder.snapshotter();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let (front, _back) = two_agents().await;
    front.say("classified request").await;
    assert!(Llm::new(Down).ask("hi").text().await.is_err());

    let mut all = String::new();
    for (key, _, _, value) in snapshots.snapshot().into_vec() {
        let labels: Vec<_> = key.key().labels().map(|label| label.value()).collect();
        all += &format!("{} {} {value:?}\n", key.key().name(), labels.join(" "));
    }
    assert_has(&all, "a2a_model_tokens_total small input Counter(60)");
    assert_has(&all, "a2a_model_tokens_total small output Counter(8)");
    assert_has(&all, "a2a_model_seconds small ok Histogram([");
    assert_has(&all, "a2a_model_seconds large failed Histogram([");
}
