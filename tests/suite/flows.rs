//! Questions, steps and replay.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Message, Part, TaskState};

use crate::support::*;

const STRUCTURED: &str =
    "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";

/// `release` stands for a new version of the code.
#[derive(Default)]
struct Booking {
    release: AtomicUsize,
    quotes: AtomicUsize,
    sales: AtomicUsize,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Traveller {
    age: u8,
}

#[a2a_agent]
impl Booking {
    async fn run(&self, flow: &mut Flow, to: &str, turn: &Turn) -> Result<String> {
        let release = self.release.load(SeqCst);
        turn.progress("starting").await?;
        turn.artifact(format!("plan for {}", turn.text())).await?;
        let date: String = flow
            .ask("date", if release == 1 { "When?" } else { "Which date?" })
            .await?;
        if release == 3 {
            return Ok("early".into());
        }
        let price: u32 = flow
            .step(if release == 2 { "price" } else { "quote" }, async |_| {
                Ok(100 + self.quotes.fetch_add(1, SeqCst) as u32)
            })
            .await?;
        let fee = if release == 4 { 5 } else { 0 };
        if !flow
            .ask::<bool>("confirm", format!("Pay {}?", price + fee))
            .await
            .unwrap_or(true)
        {
            return Ok("Not booked.".into());
        }
        flow.step("buy", async |_| Ok(self.sales.fetch_add(1, SeqCst)))
            .await?;
        Ok(format!("{to} {date} {}", price + fee))
    }

    /// Asks in a loop.
    #[skill]
    async fn ages(&self, flow: &mut Flow) -> Result<Json<Vec<u8>>> {
        let mut ages = Vec::new();
        for _ in 0..flow.ask::<u8>("count", "How many?").await? {
            ages.push(flow.ask::<Traveller>("traveller", "Who?").await?.age);
        }
        Ok(Json(ages))
    }

    /// Keeps its failures until after a question.
    #[skill]
    async fn failures(&self, flow: &mut Flow) -> anyhow::Result<()> {
        let fail = async |error: a2a_runtime::BoxError| {
            self.quotes.fetch_add(1, SeqCst);
            Err::<(), _>(error)
        };
        let failed = flow
            .step("failed", async |_| fail("timed out".into()).await)
            .await;
        let rejected = flow
            .step("rejected", async |_| {
                fail(Rejected::new("sold out").into()).await
            })
            .await;
        flow.ask::<String>("pause", failed.unwrap_err().to_string())
            .await?;
        Ok(rejected?)
    }
}

on_every_store!(a_dialogue_is_replayed_without_repeating_steps_or_output);

async fn a_dialogue_is_replayed_without_repeating_steps_or_output(place: Place) {
    let booking = Arc::new(Booking::default());
    let agent = start(a2a_runtime::serve(booking.clone()).store(&place.name)).await;
    let task = agent.say("Oslo").await;
    assert_eq!(status_text(&task), "Which date?");
    assert_eq!(
        status_text(&agent.send(answering(&task, "May 1")).await),
        "Pay 100?"
    );
    assert_eq!(booking.sales.load(SeqCst), 0);
    let events = agent.stream(answering(&task, "Yes!")).await.rest().await;
    assert_eq!(events.len(), 3, "{events:?}");
    assert_eq!(
        items(&agent.get(&task).await["artifacts"])
            .iter()
            .map(text_of)
            .collect::<Vec<_>>(),
        ["plan for Oslo", "Oslo May 1 100"]
    );
    assert_eq!(
        (booking.quotes.load(SeqCst), booking.sales.load(SeqCst)),
        (1, 1)
    );
    assert_eq!(
        agent.card().await["capabilities"]["extensions"][1]["uri"],
        STRUCTURED
    );
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_asked_for_again_with_the_reason() {
    let mut agent = TestAgent::new(Booking::default()).await.unwrap();
    let first = agent.call("ages", "").await.unwrap();
    let schema = json!(first.parts().nth(1));
    assert_eq!(
        (
            &schema["data"]["type"],
            &schema["metadata"][STRUCTURED]["type"]
        ),
        (&json!("integer"), &json!("input_schema"))
    );
    let tagged = |data: Value, id: &Value| -> Message {
        let mut part = Part::data(data);
        let tag = json!({ "type": "structured_input", "id": id });
        part.metadata.insert(STRUCTURED.into(), tag);
        part.into()
    };
    let id = &schema["metadata"][STRUCTURED]["id"];
    let misfits = [
        ("some".into(), "of type integer"),
        ("1,000".into(), "of type integer"),
        ("300".into(), "at most 255"),
        (" ".into(), "empty"),
        (tagged(json!(1), &json!("old")), "another question"),
    ];
    for (answer, reason) in misfits {
        let again = agent.send(answer).await.unwrap();
        assert!(again.state() == TaskState::InputRequired && again.text().ends_with("How many?"));
        assert_has(again.text(), reason);
    }
    assert_eq!(
        agent.send(tagged(json!(2.0), id)).await.unwrap().text(),
        "Who?"
    );
    let again = agent.send(json!({ "age": -1 })).await.unwrap();
    assert_eq!(
        json!(again.parts().nth(2))["data"]["errors"][0]["instanceLocation"],
        "/age"
    );
    agent.send(json!({ "age": 30 })).await.unwrap();
    assert_eq!(
        agent
            .send(r#"{"age": 4}"#)
            .await
            .unwrap()
            .data::<Vec<u8>>()
            .unwrap(),
        [30, 4]
    );
}

#[tokio::test]
async fn a_failure_is_recorded_and_a_rejection_stays_one() {
    let booking = Arc::new(Booking::default());
    let mut agent = TestAgent::new(booking.clone()).await.unwrap();
    assert_eq!(
        agent.call("failures", "").await.unwrap().text(),
        "the step `failed` failed: timed out"
    );
    let answer = agent.send("go on").await.unwrap();
    assert_eq!(
        (answer.state(), &*answer.text(), booking.quotes.load(SeqCst)),
        (TaskState::Rejected, "sold out", 2)
    );
}

async fn after_release(
    release: usize,
    earlier: &[&str],
) -> (TestAgent, a2a_runtime::Answer, Arc<Booking>) {
    let booking = Arc::new(Booking::default());
    let mut agent = TestAgent::new(booking.clone()).await.unwrap();
    for text in earlier {
        agent.send(*text).await.unwrap();
    }
    booking.release.store(release, SeqCst);
    let answer = agent.send("yes").await.unwrap();
    (agent, answer, booking)
}

#[tokio::test]
async fn code_that_no_longer_matches_the_log_fails_the_task_with_a_reason() {
    let reasons = [
        (1, "`date` has changed since the step `quote`"),
        (2, "reached `price` where the log has `quote`"),
        (3, "ended before it reached `quote`"),
    ];
    for (release, reason) in reasons {
        let (_, answer, booking) = after_release(release, &["Oslo", "May 1"]).await;
        assert_eq!(
            (
                answer.state(),
                booking.quotes.load(SeqCst),
                booking.sales.load(SeqCst)
            ),
            (TaskState::Failed, 1, 0)
        );
        assert_has(answer.text(), reason);
    }
}

#[tokio::test]
async fn a_question_in_new_words_is_asked_again_if_nothing_acted_on_it() {
    let (mut agent, answer, booking) = after_release(4, &["Oslo", "May 1"]).await;
    assert_eq!(
        (&*answer.text(), booking.sales.load(SeqCst)),
        ("Pay 105?", 0)
    );
    assert_has(agent.send("no").await.unwrap().text(), "Not booked.");
}

/// Writes more than the backlog of a commit holds, and then works until it is released.
#[derive(Default)]
struct Report {
    attempts: AtomicUsize,
}

#[a2a_agent]
impl Report {
    async fn run(&self, flow: &mut Flow, kind: &str, turn: &Turn) -> Result<String> {
        if kind == "artifact" {
            turn.artifact("x".repeat(1_100_000)).await?;
        } else {
            for note in 0..3000 {
                turn.progress(format!("note {note}")).await?;
            }
        }
        let work = async |_| {
            if self.attempts.fetch_add(1, SeqCst) == 0 {
                std::future::pending::<()>().await;
            }
            Ok(())
        };
        flow.step("send", work).await?;
        Ok("sent".into())
    }
}

#[tokio::test]
async fn a_flow_resumes_after_much_output_that_it_need_not_repeat() {
    for (kind, artifacts) in [("artifact", 2), ("notes", 1)] {
        let (place, report) = (Place::sqlite(), Arc::new(Report::default()));
        let server = || {
            let server = a2a_runtime::serve(report.clone()).store(&place.name);
            server.limits(|limits| limits.shutdown_grace = std::time::Duration::ZERO)
        };
        let first = start(server()).await;
        let task = first.begin(says(kind)).await;
        eventually("the step runs", async || {
            (report.attempts.load(SeqCst) == 1).then_some(())
        })
        .await;
        first.server.shutdown().await;
        let done = start(server()).await.settled(&task).await;
        assert_eq!(
            (state(&done), items(&done["artifacts"]).len()),
            ("COMPLETED", artifacts)
        );
    }
}

struct Bulky;

#[a2a_agent]
impl Bulky {
    async fn run(&self, flow: &mut Flow, turn: &Turn) -> Result<String> {
        let bytes = flow
            .step("bytes", async |_| Ok(vec![7u8; 9_000_000]))
            .await?;
        let make_rows = async |_| Ok(vec![json!({ "id": 1 }); 400_000]);
        let rows = flow.step("rows", make_rows).await?;
        turn.artifact(Json(&rows)).await?;
        turn.tape().note(&rows).await?;
        Ok(format!("{} and {}", bytes.len(), rows.len()))
    }
}

#[tokio::test]
async fn data_counts_against_the_output_limit_by_its_size_as_text() {
    let place = Place::sqlite();
    let agent = start(a2a_runtime::serve(Bulky).store(&place.name)).await;
    assert_eq!(output(&agent.say("go").await), "9000000 and 400000");
}

#[derive(Default)]
struct Average {
    runs: AtomicUsize,
}

#[a2a_agent]
impl Average {
    async fn run(&self, flow: &mut Flow) -> Result<String> {
        let of_nothing = async |_| {
            self.runs.fetch_add(1, SeqCst);
            Ok(f64::NAN)
        };
        let mean = flow.step("mean", of_nothing).await;
        flow.ask::<bool>("pause", "Go on?").await?;
        Ok(mean?.to_string())
    }
}

#[tokio::test]
async fn a_result_that_json_cannot_hold_fails_its_step_and_blames_no_new_code() {
    let average = Arc::new(Average::default());
    let mut agent = TestAgent::new(average.clone()).await.unwrap();
    let asked = agent.send("go").await.unwrap();
    assert_eq!(asked.state(), TaskState::InputRequired);
    assert_eq!(agent.send("yes").await.unwrap().state(), TaskState::Failed);
    let cause = agent.failure().await.unwrap().unwrap();
    assert_has(&cause, "the step `mean` failed: its work was done");
    assert_has(&cause, "NaN");
    assert_eq!(average.runs.load(SeqCst), 1);
}
