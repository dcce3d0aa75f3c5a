//! `Remotes::delegate`, whose questions go to the caller.

use std::sync::Arc;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Answer, IntoAgent, Message, Part, Remote, Remotes, TaskState};

use super::{Bank, Broker, ServedBank};
use crate::client::{card, snapshot};
use crate::support::script::{Canned, Script};
use crate::support::*;

const STRUCTURED_INPUT: &str =
    "https://github.com/a2aproject/experimental-ext-structured-input/tree/main/v1";

async fn local(agent: impl IntoAgent) -> Remotes {
    Remotes::new([Remote::local(agent)]).await.unwrap()
}

/// Three brokers in a row, with the bank below them.
async fn chain() -> (TestAgent, Arc<Bank>) {
    let bank = Arc::new(Bank::quick());
    let mut broker = Broker(local(bank.clone()).await);
    for _ in 0..2 {
        broker = Broker(local(broker).await);
    }
    (TestAgent::new(broker).await.unwrap(), bank)
}

fn schema_part(question: &Answer) -> &Part {
    question
        .parts()
        .find(|part| part.as_data().is_some())
        .unwrap()
}

/// An answer as a form sends it.
fn marked(value: Value, id: &Value) -> Message {
    let mut part = Part::data(value);
    let tag = json!({ "type": "structured_input", "id": id });
    part.metadata.insert(STRUCTURED_INPUT.into(), tag);
    Message::new([part])
}

#[tokio::test]
async fn a_question_climbs_with_its_schema_and_its_answer_goes_down_by_its_id() {
    let (mut top, bank) = chain().await;
    let question = top.send("pay 5000").await.unwrap();
    assert_eq!(question.state(), TaskState::InputRequired);
    assert_eq!(question.text(), "Approve 5000?");
    let schema = schema_part(&question);
    assert_eq!(schema.as_data().unwrap()["type"], "boolean");
    let id = &schema.metadata[STRUCTURED_INPUT]["id"];
    let asked = question.task().status.message.as_ref().unwrap();
    assert_eq!(&asked.metadata["questionId"], id);

    let other = top
        .send(marked(json!(true), &json!("other")))
        .await
        .unwrap();
    assert_eq!(
        other.text(),
        "That answers another question.\nApprove 5000?"
    );
    assert_eq!(
        top.restart().await.unwrap().state(),
        TaskState::InputRequired
    );
    assert_eq!(bank.amounts(), [0; 0]);

    let answer = top.send(marked(json!(true), id)).await.unwrap();
    assert_eq!((&*answer.text(), bank.amounts()), ("paid 5000", vec![5000]));
}

#[tokio::test]
async fn the_agent_that_asks_judges_the_answer() {
    let (mut top, bank) = chain().await;
    top.send("pay 5000").await.unwrap();
    let again = top.send("maybe").await.unwrap();
    assert_eq!(again.text(), "Please answer yes or no. Approve 5000?");
    assert_eq!(top.send("no").await.unwrap().text(), "not paid");
    assert_eq!(bank.amounts(), [0; 0]);
}

struct Accountant(Remotes);

#[a2a_agent]
impl Accountant {
    async fn run(&self, turn: &Turn, request: String) -> Result<String> {
        Ok(self.0.call(turn, "bank", request).await?.text())
    }

    /// Delegates without a flow.
    #[skill]
    async fn plain(&self, turn: &Turn, request: String) -> Result<String> {
        Ok(self.0.delegate(turn, "bank", request).await?.text())
    }

    /// Pays two bills at once.
    #[skill]
    async fn both(&self, flow: &mut Flow) -> Result<String> {
        let (rent, car) = tokio::try_join!(
            self.0.delegate(flow, "bank", "pay 900"),
            self.0.delegate(flow, "bank", "pay 300"),
        )?;
        Ok(format!("{}, {}", rent.text(), car.text()))
    }
}

async fn accountant() -> (TestAgent, Arc<Bank>) {
    let bank = Arc::new(Bank::quick());
    let agent = TestAgent::new(Accountant(local(bank.clone()).await));
    (agent.await.unwrap(), bank)
}

#[tokio::test]
async fn two_delegations_ask_one_at_a_time_and_keep_their_answers_apart() {
    let (mut agent, bank) = accountant().await;
    let mut answer = agent.call("both", "").await.unwrap();
    for _ in 0..2 {
        let reply = if answer.text() == "Approve 900?" {
            "yes"
        } else {
            "no"
        };
        answer = agent.send(reply).await.unwrap();
    }
    assert_eq!(
        (&*answer.text(), bank.amounts()),
        ("paid 900, not paid", vec![900])
    );
}

#[tokio::test]
async fn a_delegation_and_a_call_never_answer_each_others_questions() {
    let (mut agent, bank) = accountant().await;
    assert_eq!(
        agent.send("pay 5000").await.unwrap().text(),
        "Approve 5000?"
    );
    let delegated = agent.call("plain", "yes").await.unwrap();
    assert_eq!(delegated.text(), "`yes` is no payment");

    let question = agent.call("plain", "pay 700").await.unwrap();
    assert_eq!(question.text(), "Approve 700?");
    let called = agent.call("run", "yes").await.unwrap();
    assert_eq!(called.text(), "`yes` is no payment");
    assert_eq!(bank.amounts(), [0; 0]);

    let mut approval = Message::from("yes");
    approval.task_id = Some(question.task().id.clone());
    assert_eq!(agent.send(approval).await.unwrap().text(), "paid 700");
}

#[tokio::test]
async fn a_call_answers_the_question_of_an_earlier_task() {
    let (mut agent, _) = accountant().await;
    agent.send("pay 5000").await.unwrap();
    assert_eq!(agent.send("yes").await.unwrap().text(), "paid 5000");
}

#[tokio::test]
async fn an_answer_for_a_task_that_is_gone_starts_nothing() {
    let gone = json!({ "jsonrpc": "2.0", "id": 1, "error": { "code": -32001, "message": "gone" } });
    let asks = Canned::events([snapshot("INPUT_REQUIRED", "Sure?")]);
    let script = Script::start([card("/rpc"), asks, Canned::json(gone)]).await;
    let remotes = Remotes::new([Remote::new("bank", &script.url)])
        .await
        .unwrap();
    let mut agent = TestAgent::new(Broker(remotes)).await.unwrap();
    assert_eq!(agent.send("pay").await.unwrap().text(), "Sure?");

    assert_eq!(agent.send("yes").await.unwrap().state(), TaskState::Failed);
    assert_has(agent.failure().await.unwrap().unwrap(), "gone");
    let mut sends = script.posts();
    sends.retain(|post| post["method"] == "SendStreamingMessage");
    assert_eq!(sends.len(), 2);
}

#[tokio::test]
async fn an_answer_that_comes_after_the_remote_task_has_ended_gets_that_ending() {
    let bank = ServedBank::start(Bank::quick()).await;
    let mut agent = TestAgent::new(Broker(bank.remotes().await)).await.unwrap();
    agent.send("pay 5000").await.unwrap();
    let direct = bank.running.bearer("ann-token");
    let waiting = &direct.call("ListTasks", json!({})).await["tasks"][0];
    direct.send(answering(waiting, "no")).await;

    assert_eq!(agent.send("yes").await.unwrap().text(), "not paid");
    bank.reaches(&["COMPLETED"]).await;
}
