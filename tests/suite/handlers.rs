//! What handlers take and return.

use std::sync::Arc;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{AgentCard, Event, Message, Part, Skill, TaskState};
use anyhow::Context;
use futures_util::{Stream, stream};

use crate::probe::SECRET;
use crate::support::*;

#[derive(Default)]
struct Returns {
    kept: Mutex<Option<Turn>>,
    noticed_cancel: AtomicBool,
    words: Vec<String>,
}

#[a2a_agent]
impl Returns {
    async fn run(&self, input: &str, turn: &Turn) -> String {
        *self.kept.lock().unwrap() = Some(turn.clone());
        format!("{input} {}", json!(turn.metadata()))
    }

    #[skill(description = "-")]
    async fn nothing(&self) {}

    #[skill(description = "-")]
    async fn data(&self) -> axum::Json<Vec<u8>> {
        axum::Json(vec![1])
    }

    #[skill(description = "-")]
    async fn unencodable(&self) -> Reply {
        Reply::text("a").with(Json(std::collections::BTreeMap::from([((1, 2), 3)])))
    }

    #[skill(description = "-")]
    async fn unreadable(&self) -> Reply {
        Value::from_iter([("$serde_json::private::Number", "x")]).into()
    }

    #[skill(description = "-")]
    async fn file(&self) -> Result<File, std::io::Error> {
        Ok(File::new("a.txt", "text/plain", "abc"))
    }

    #[skill(description = "-")]
    async fn mixed(&self, turn: &Turn) -> Result<Reply> {
        turn.artifact("early").await?;
        Ok(Reply::text("text").with(Json(1)).with(File::from_url(
            "b",
            "image/png",
            "https://example.com/b",
        )))
    }

    #[skill(description = "-")]
    fn borrowed_stream(&self) -> impl Stream<Item = &str> {
        stream::iter(self.words.iter().map(String::as_str))
    }

    #[skill(description = "-")]
    async fn failing_stream(
        &self,
    ) -> anyhow::Result<stream::BoxStream<'static, anyhow::Result<String>>> {
        Ok(Box::pin(stream::iter([
            Ok("a".into()),
            Err(anyhow::anyhow!("broke")),
            Ok("never".into()),
        ])))
    }

    #[skill(description = "-")]
    async fn wrapped(&self) -> anyhow::Result<()> {
        Err(Rejected::new("no thanks"))
            .context("while deciding")
            .context("outer")
    }

    #[skill(description = "-")]
    async fn bare(&self) -> anyhow::Result<()> {
        Err(Rejected::new("no thanks").into())
    }

    #[skill(description = "-")]
    async fn late_message(&self, turn: &Turn) -> Result<Reply> {
        turn.progress("thinking").await?;
        Ok(Reply::message("done"))
    }

    #[skill(description = "-")]
    fn blocking(&self, turn: &Turn) -> Result<()> {
        tokio::runtime::Handle::current().block_on(turn.write("started"))?;
        block_until("the turn is canceled", || turn.is_canceled());
        self.noticed_cancel.store(true, Ordering::SeqCst);
        Ok(())
    }

    #[skill(description = "-")]
    fn blocking_panic(&self) {
        panic!("on the pool");
    }
}

#[tokio::test]
async fn each_return_type_becomes_its_parts() {
    let mut agent = TestAgent::new(Returns {
        words: vec!["a ".into(), "b".into()],
        ..Returns::default()
    })
    .await
    .unwrap();
    let mut artifacts = async |skill| {
        let answer = agent.call(skill, "").await.unwrap();
        assert_eq!(answer.state(), TaskState::Completed);
        answer
            .task()
            .artifacts
            .iter()
            .map(|artifact| json!(artifact.parts))
            .collect::<Value>()
    };
    assert_eq!(artifacts("nothing").await, json!([]));
    assert_eq!(
        artifacts("data").await,
        json!([[{ "data": [1], "mediaType": "application/vnd.returns.data.result.v1+json" }]])
    );
    assert_eq!(
        artifacts("file").await,
        json!([[{ "raw": "YWJj", "filename": "a.txt", "mediaType": "text/plain" }]])
    );
    let url = json!({ "url": "https://example.com/b", "filename": "b", "mediaType": "image/png" });
    assert_eq!(
        artifacts("mixed").await,
        json!([[{ "text": "early" }], [{ "text": "text" }, { "data": 1 }, url]])
    );
    assert_eq!(
        artifacts("borrowed_stream").await,
        json!([[{ "text": "a b" }]])
    );
}

#[tokio::test]
async fn errors_fail_or_reject_the_task() {
    let mut agent = TestAgent::new(Returns::default()).await.unwrap();
    for skill in ["wrapped", "bare"] {
        let answer = agent.call(skill, "").await.unwrap();
        assert_eq!(
            (answer.state(), &*answer.text()),
            (TaskState::Rejected, "no thanks")
        );
    }
    for (skill, cause) in [
        ("failing_stream", "broke"),
        ("unencodable", "cannot encode"),
        ("unreadable", "is reserved"),
        ("blocking_panic", "panicked: on the pool"),
    ] {
        let answer = agent.call(skill, "").await.unwrap();
        assert_eq!(answer.state(), TaskState::Failed);
        assert_lacks(json!(answer.task()), "never");
        assert_has(agent.failure().await.unwrap().unwrap(), cause);
    }
}

#[tokio::test]
async fn a_failure_shows_its_cause_only_in_the_log() {
    let agent = Process::probe("memory", &[]);
    for text in ["fail", "panic"] {
        let blocking = agent.say(text).await;
        let streamed = agent.stream(says(text)).await.rest().await;
        let later = agent.settled(&agent.begin(says(text)).await).await;
        assert_eq!(
            [state(&blocking), last_state(&streamed), state(&later)],
            ["FAILED"; 3]
        );
        let id = blocking["id"].as_str().unwrap();
        assert_has(status_text(&blocking), id);
        let recalled = agent.send(following(&blocking, "transcript")).await;
        assert_lacks(json!([blocking, streamed, later, recalled]), "hunter2");
        agent.logs(id).await;
        assert!(
            agent
                .log()
                .lines()
                .any(|line| line.contains(id) && line.contains(SECRET))
        );
    }
}

#[tokio::test]
async fn a_message_is_direct_only_when_no_task_can_have_been_seen() {
    let agent = probe().await;
    let direct = agent
        .call("SendMessage", json!({ "message": says("direct") }))
        .await["message"]
        .take();
    assert_eq!(
        (&*text_of(&direct), &direct["role"], direct.get("taskId")),
        ("hello", &json!("ROLE_AGENT"), None)
    );
    assert_eq!(
        output(&agent.send(following(&direct, "transcript")).await),
        "direct|hello|transcript"
    );
    let streamed = agent.stream(says("direct")).await.rest().await;
    assert_eq!(
        (
            last_state(&streamed),
            &*status_text(&streamed[1]["statusUpdate"])
        ),
        ("COMPLETED", "hello")
    );
    assert_eq!(
        status_text(
            &agent
                .send(answering(&agent.say("authorize").await, "direct"))
                .await
        ),
        "hello"
    );
    assert_eq!(
        status_text(
            &start(in_memory(Returns::default()))
                .await
                .send(for_skill("late_message", json!({})))
                .await
        ),
        "done"
    );
}

#[tokio::test]
async fn a_turn_joins_the_text_and_refuses_writes_once_it_is_over() {
    let returns = Arc::new(Returns::default());
    let agent = start(in_memory(returns.clone())).await;
    let parts = json!([{ "text": "a" }, { "data": { "b": 1 } }, { "raw": "Yw==", "mediaType": "text/csv" }]);
    let params = json!({ "message": with(with_parts(parts), "metadata", json!({ "x": 1 })), "metadata": { "x": 0, "y": 2 } });
    let task = &agent.call("SendMessage", params).await["task"];
    assert_eq!(output(task), "a\n{\"b\":1}\nc {\"x\":1,\"y\":2}");

    let turn = returns.kept.lock().unwrap().take().unwrap();
    assert_eq!(
        (
            json!(turn.task_id()),
            json!(turn.context_id()),
            json!(turn.message())
        ),
        (
            task["id"].clone(),
            task["contextId"].clone(),
            task["history"][0].clone()
        )
    );
    assert_has(turn.write("late").await.unwrap_err(), "the turn is over");
    assert!(turn.progress("late").await.is_err() && turn.tape().note(1).await.is_err());
    assert_eq!(agent.get(task).await, *task);
}

#[tokio::test]
async fn a_sync_handler_leaves_the_runtime_free_and_sees_its_cancel() {
    let returns = Arc::new(Returns::default());
    // This test's runtime has one thread.
    let agent = start(in_memory(returns.clone())).await;
    let mut stream = agent.stream(for_skill("blocking", json!({}))).await;
    let task = stream.next().await.unwrap()["task"].take();
    assert_eq!(assembled(&[stream.next().await.unwrap()]), "started");
    agent.cancel(&task).await;
    eventually("it stops", async || {
        returns.noticed_cancel.load(Ordering::SeqCst).then_some(())
    })
    .await;
    assert_eq!(state(&agent.get(&task).await), "CANCELED");
}

struct ByHand;

impl Agent for ByHand {
    fn card(&self) -> AgentCard {
        AgentCard::default()
    }

    fn skills(&self) -> Vec<Skill<Self>> {
        vec![Skill::new(
            "run",
            "Counts parts",
            |_, turn: Turn| async move { stream::iter([turn.message().parts.len().to_string()]) },
        )]
    }
}

#[tokio::test]
async fn an_agent_can_be_written_by_hand() {
    let (events, answer) = TestAgent::new(ByHand)
        .await
        .unwrap()
        .stream(Message::new([Part::text("a"), Part::text("b")]))
        .await
        .unwrap();
    assert!(matches!(
        events[..],
        [
            Event::Task(_),
            Event::ArtifactUpdate(_),
            Event::ArtifactUpdate(_),
            Event::StatusUpdate(_)
        ]
    ));
    assert_eq!(answer.text(), "2");
    assert_eq!(
        start(in_memory(ByHand)).await.card().await["name"],
        "ByHand"
    );
}

/// Holds its thread until the gate opens.
#[derive(Default)]
struct Gated {
    is_open: AtomicBool,
    started: Mutex<Vec<String>>,
}

#[a2a_agent]
impl Gated {
    fn run(&self, name: String) {
        self.started.lock().unwrap().push(name);
        block_until("the gate opens", || self.is_open.load(Ordering::SeqCst));
    }
}

#[test]
fn a_sync_handler_that_ends_while_it_waits_for_a_thread_never_starts() {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(1)
        .enable_all()
        .build()
        .unwrap();
    runtime.block_on(async {
        let gated = Arc::new(Gated::default());
        let agent =
            start(in_memory(gated.clone()).timeout(std::time::Duration::from_secs(2))).await;
        agent.begin(says("first")).await;
        eventually("the pool is full", async || {
            gated.started.lock().unwrap().first().cloned()
        })
        .await;
        let canceled = agent.begin(says("canceled")).await;
        assert_eq!(state(&agent.cancel(&canceled).await["result"]), "CANCELED");
        assert_eq!(state(&agent.say("timed out").await), "FAILED");

        gated.is_open.store(true, Ordering::SeqCst);
        assert_eq!(state(&agent.say("last").await), "COMPLETED");
        assert_eq!(*gated.started.lock().unwrap(), ["first", "last"]);
    });
}

#[tokio::test]
async fn a_handler_can_write_from_a_runtime_of_its_own() {
    struct OwnRuntime;

    #[a2a_agent]
    impl OwnRuntime {
        fn run(&self, turn: &Turn) -> Result<String> {
            let runtime = tokio::runtime::Builder::new_current_thread().build()?;
            runtime.block_on(turn.progress("thinking"))?;
            Ok("done".into())
        }
    }

    let place = Place::sqlite();
    let agent = start(a2a_runtime::serve(OwnRuntime).store(&place.name)).await;
    // The handler's runtime races with the commit, and nearly always ends first.
    for _ in 0..10 {
        let task = agent.settled(&agent.begin(says("hi")).await).await;
        assert_eq!(state(&task), "COMPLETED", "{task}");
        assert_eq!(output(&task), "done");
    }
}

#[tokio::test]
async fn a_handler_can_return_a_json_value_or_a_part() {
    struct Untyped;

    #[a2a_runtime::a2a_agent]
    impl Untyped {
        async fn run(&self) -> serde_json::Value {
            serde_json::json!({ "rooms": 2 })
        }

        /// Returns one part.
        #[skill]
        async fn part(&self) -> a2a_runtime::Result<a2a_runtime::Part> {
            Ok(a2a_runtime::Part::text("one"))
        }
    }

    let mut agent = a2a_runtime::testing::TestAgent::new(Untyped).await.unwrap();
    let answer = agent.send("hi").await.unwrap();
    let data = answer.parts().next().unwrap().as_data().unwrap();
    assert_eq!(data["rooms"], 2);
    assert_eq!(agent.call("part", "hi").await.unwrap().text(), "one");
}
