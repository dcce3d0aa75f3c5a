//! Which remote tasks are canceled, and which are left for a later run.

use a2a_runtime::Remotes;
use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;

use super::{Bank, Broker, ServedBank};
use crate::support::*;

async fn a_cancel_reaches_a_task_that_waits_even_after_a_restart(place: Place) {
    let bank = ServedBank::start(Bank::quick()).await;
    let mut broker = bank.serve(Broker, &place).await;
    let task = broker.send(says("pay 5000")).await;
    if place.name != "memory" {
        broker.server.shutdown().await;
        broker = bank.serve(Broker, &place).await;
    }
    bank.reaches(&["INPUT_REQUIRED"]).await;
    broker.cancel(&task).await;
    bank.reaches(&["CANCELED"]).await;
}

on_every_store!(a_cancel_reaches_a_task_that_waits_even_after_a_restart);

#[tokio::test]
async fn erasing_a_caller_cancels_what_its_waiting_task_has_delegated() {
    let bank = ServedBank::start(Bank::quick()).await;
    let place = Place::sqlite();
    let serve = async || {
        let server = a2a_runtime::serve(Broker(bank.remotes().await)).store(&place.name);
        start(server.auth(a2a_runtime::Auth::bearer_tokens([("ann", "secret")]))).await
    };
    let broker = serve().await;
    broker.bearer("secret").send(says("pay 5000")).await;
    broker.server.shutdown().await;

    let broker = serve().await;
    bank.reaches(&["INPUT_REQUIRED"]).await;
    assert_eq!(broker.server.admin().erase("ann").await.unwrap(), 1);
    bank.reaches(&["CANCELED"]).await;
}

#[tokio::test]
async fn a_shutdown_spares_the_remote_task_and_a_later_cancel_does_not() {
    let bank = ServedBank::start(Bank::slow()).await;
    let place = Place::sqlite();
    let broker = bank.serve(Broker, &place).await;
    let task = broker.begin(says("pay 50")).await;
    bank.is_paying().await;
    broker.server.shutdown().await;

    let broker = bank.serve(Broker, &place).await;
    bank.reaches(&["WORKING"]).await;
    eventually("the flow has joined its task again", async || {
        let database = rusqlite::Connection::open(&place.name).unwrap();
        let query = "SELECT count(*) FROM a2a_entries WHERE kind = 'remote_call' \
                     AND body LIKE '%\"joined\"%' \
                     AND seq > (SELECT max(seq) FROM a2a_entries WHERE kind = 'resumed')";
        (database.query_row(query, [], |row| row.get(0)) == Ok(1)).then_some(())
    })
    .await;
    broker.cancel(&task).await;
    bank.reaches(&["CANCELED"]).await;
}

/// Gives up on the bank at the signal `stop`.
struct Impatient(Remotes);

#[a2a_agent]
impl Impatient {
    async fn run(&self, flow: &mut Flow, request: String) -> Result<String> {
        let mut limit = flow.branch("limit");
        let outcome = tokio::select! {
            answer = self.0.delegate(flow, "bank", request) => answer?.text(),
            _ = limit.signal::<()>("stop") => "too slow".into(),
        };
        flow.ask::<bool>("seen", &outcome).await?;
        Ok(outcome)
    }
}

#[tokio::test]
async fn a_delegation_that_loses_a_race_is_canceled_and_stays_lost() {
    let bank = ServedBank::start(Bank::slow()).await;
    let mut agent = TestAgent::new(Impatient(bank.remotes().await))
        .await
        .unwrap();
    tokio::select! {
        answer = agent.send("pay 50") => panic!("it did not wait for the bank: {answer:?}"),
        () = bank.is_paying() => {}
    }
    assert_eq!(agent.signal("stop", ()).await.unwrap().text(), "too slow");
    bank.reaches(&["CANCELED"]).await;
    assert_eq!(agent.send("yes").await.unwrap().text(), "too slow");
    assert_eq!(bank.bank.amounts(), [50]);
}

#[tokio::test]
async fn a_question_that_loses_a_race_approves_nothing_and_ends_with_our_task() {
    let bank = ServedBank::start(Bank::quick()).await;
    let mut agent = TestAgent::new(Impatient(bank.remotes().await))
        .await
        .unwrap();
    assert_eq!(
        agent.send("pay 5000").await.unwrap().text(),
        "Approve 5000?"
    );
    agent.signal("stop", ()).await.unwrap();
    assert_eq!(agent.send("yes").await.unwrap().text(), "too slow");
    let repeated = agent.send("yes").await.unwrap();
    assert_has(repeated.text(), "no longer open");
    assert_eq!(agent.send("yes").await.unwrap().text(), "too slow");
    bank.reaches(&["CANCELED"]).await;
    assert_eq!(bank.bank.amounts(), [0; 0]);
}
