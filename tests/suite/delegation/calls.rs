//! `Remotes::call`, which is recorded.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Caller, Remote, Remotes, TaskState};

use super::{Bank, Broker, ServedBank};
use crate::client::{card, snapshot};
use crate::support::script::{Canned, Ending, Script};
use crate::support::*;

/// Calls in steps, and passes a question on by hand.
struct Clerk(Remotes);

#[a2a_agent]
impl Clerk {
    async fn run(&self, flow: &mut Flow, turn: &Turn, request: String) -> Result<String> {
        let call = async |message: String| -> Result<(bool, String)> {
            let answer = self.0.call(turn, "bank", message).await?;
            Ok((answer.state() == TaskState::InputRequired, answer.text()))
        };
        let (asks, text) = flow.step("order", async |_| call(request).await).await?;
        if !asks {
            return Ok(text);
        }
        let reply: String = flow.ask("relay", text).await?;
        Ok(flow.step("reply", async |_| call(reply).await).await?.1)
    }
}

/// Stops the clerk while the bank pays, after these messages, and starts it again. Returns its
/// final answer, and what the bank paid.
async fn restart_while_paying(first: &str, reply: Option<&str>) -> (String, Vec<u32>) {
    let bank = ServedBank::start(Bank::slow()).await;
    let place = Place::sqlite();
    let clerk = bank.serve(Clerk, &place).await;
    let task = match reply {
        None => clerk.begin(says(first)).await,
        Some(reply) => {
            let asking = clerk.send(says(first)).await;
            clerk.begin(answering(&asking, reply)).await
        }
    };
    bank.is_paying().await;
    clerk.server.shutdown().await;

    let clerk = bank.serve(Clerk, &place).await;
    bank.bank.finish.add_permits(1);
    (output(&clerk.settled(&task).await), bank.bank.amounts())
}

#[tokio::test]
async fn a_call_in_a_step_pays_once_across_a_restart() {
    let (answer, paid) = restart_while_paying("pay 50", None).await;
    assert_eq!((&*answer, paid), ("paid 50", vec![50]));
}

#[tokio::test]
async fn an_answer_that_was_on_its_way_down_gets_its_own_result() {
    let (answer, paid) = restart_while_paying("pay 5000", Some("yes")).await;
    assert_eq!((&*answer, paid), ("paid 5000", vec![5000]));
}

/// Tries a call three times.
struct Persistent(Remotes);

#[a2a_agent]
impl Persistent {
    async fn run(&self, flow: &mut Flow, turn: &Turn, request: String) -> Result<String> {
        let call = async move |_| Ok(self.0.call(turn, "bank", request).await?.text());
        Ok(flow.retry("order", 3, call).await?)
    }

    /// Gives each try half a second.
    #[skill]
    async fn hurried(&self, flow: &mut Flow, turn: &Turn) -> Result<String> {
        let call = async |_| {
            let call = self.0.call(turn, "bank", "pay 50");
            Ok(tokio::time::timeout(Duration::from_millis(500), call)
                .await??
                .text())
        };
        Ok(flow.retry("order", 100, call).await?)
    }
}

async fn scripted(replies: impl IntoIterator<Item = Canned>) -> (Script, Remotes) {
    let script = Script::start([card("/rpc")].into_iter().chain(replies)).await;
    let remotes = Remotes::new([Remote::new("bank", &script.url)]).await;
    (script, remotes.unwrap())
}

fn error(code: i32, message: &str) -> Canned {
    let error = json!({ "code": code, "message": message });
    Canned::json(json!({ "jsonrpc": "2.0", "id": 1, "error": error }))
}

fn message_ids(script: &Script) -> Vec<Value> {
    let posts = script.posts().into_iter();
    posts
        .map(|post| post["params"]["message"]["messageId"].clone())
        .collect()
}

#[tokio::test]
async fn a_retry_keeps_the_message_id_only_while_the_call_is_unsettled() {
    let paid = Canned::events([snapshot("COMPLETED", "paid")]);
    let (script, remotes) = scripted([Canned::text(502, ""), error(-32602, "no"), paid]).await;
    let mut agent = TestAgent::new(Persistent(remotes)).await.unwrap();
    agent.send("pay 50").await.unwrap();
    assert_eq!(script.posts().len(), 1, "this agent knows no resend");

    let answer = agent.advance(Duration::from_secs(60)).await.unwrap();
    assert_eq!(answer.text(), "paid");
    let ids = message_ids(&script);
    assert_eq!(ids[0], ids[1]);
    assert_ne!(ids[1], ids[2]);
}

#[tokio::test]
async fn a_retry_joins_the_task_of_a_try_that_timed_out() {
    let bank = ServedBank::start(Bank::slow()).await;
    let mut agent = TestAgent::new(Persistent(bank.remotes().await))
        .await
        .unwrap();
    let paused = agent.call("hurried", "").await.unwrap();
    assert_eq!(paused.state(), TaskState::Working);
    bank.is_paying().await;

    bank.bank.finish.add_permits(1);
    let answer = agent.advance(Duration::from_secs(3600)).await.unwrap();
    assert_eq!(
        (&*answer.text(), bank.bank.amounts()),
        ("paid 50", vec![50])
    );
}

#[tokio::test]
async fn a_message_whose_task_was_never_named_goes_again_unchanged() {
    let silent = Canned::sse("").then(Ending::Silent);
    let (script, remotes) =
        scripted([silent, Canned::events([snapshot("COMPLETED", "paid")])]).await;
    let mut agent = TestAgent::new(Broker(remotes)).await.unwrap();
    tokio::select! {
        answer = agent.send("pay 50") => panic!("nothing was answered, yet {answer:?}"),
        _ = eventually("it is sent", async || script.posts().pop()) => {}
    }
    assert_eq!(agent.restart().await.unwrap().text(), "paid");
    let posts = script.posts();
    assert_eq!(posts[0]["params"], posts[1]["params"]);
}

/// Passes on its caller's very message.
struct Proxy(Remotes);

#[a2a_agent]
impl Proxy {
    async fn run(&self, flow: &mut Flow, turn: &Turn) -> Result<String> {
        let message = turn.message().clone();
        Ok(self.0.delegate(flow, "bank", message).await?.text())
    }
}

#[tokio::test]
async fn a_forwarded_message_gets_an_id_that_is_known_when_it_is_resent() {
    let (script, remotes) = scripted([Canned::events([snapshot("COMPLETED", "paid")])]).await;
    let mut agent = TestAgent::new(Proxy(remotes)).await.unwrap();
    let mut message = a2a_runtime::Message::from("pay 50");
    message.message_id = "1".into();
    assert_eq!(agent.send(message).await.unwrap().text(), "paid");
    assert_eq!(message_ids(&script)[0].as_str().unwrap().len(), 36);
}

#[tokio::test]
async fn only_an_agent_whose_store_outlives_it_invites_a_resend() {
    let forgetful = start(in_memory(Bank::quick())).await;
    assert_lacks(forgetful.card().await, "knows-resends");
    let place = Place::sqlite();
    let durable = start(a2a_runtime::serve(Bank::quick()).store(&place.name)).await;
    assert_has(durable.card().await, "knows-resends");
}

#[tokio::test]
async fn an_agent_with_no_resend_window_invites_no_resend() {
    let place = Place::sqlite();
    let server = a2a_runtime::serve(Bank::quick()).store(&place.name);
    let bank = start(server.limits(|limits| limits.resend_window = Duration::ZERO)).await;
    assert_lacks(bank.card().await, "knows-resends");
}

#[tokio::test]
async fn the_remote_knows_the_end_user_and_the_token_is_not_stored() {
    let refusal = error(-32602, "token-of-ann is not welcome");
    let paid = Canned::events([snapshot("COMPLETED", "paid")]);
    let script = Script::start([card("/rpc"), paid, refusal]).await;
    let token_for = async |caller: Caller| match caller.id() {
        Some("eve") => Err(Rejected::new("Link your account first.").into()),
        id => Ok(format!("token-of-{}", id.unwrap_or("ann"))),
    };
    let remote = Remote::new("bank", &script.url).credential(token_for);
    let remotes = Remotes::new([remote]).await.unwrap();

    let agent = TestAgent::new(Broker(remotes.clone())).await.unwrap();
    let paid = agent.as_caller("bob").send("pay 5").await.unwrap();
    assert_eq!(paid.text(), "paid");
    assert_eq!(
        script.requests()[1].headers["authorization"],
        "Bearer token-of-bob"
    );
    let refused = agent.as_caller("eve").send("pay 5").await.unwrap();
    assert_eq!(refused.state(), TaskState::Rejected);
    assert_eq!(refused.text(), "Link your account first.");

    let place = Place::sqlite();
    let served = start(a2a_runtime::serve(Broker(remotes)).store(&place.name)).await;
    assert_eq!(state(&served.send(says("pay 5")).await), "FAILED");
    let database = rusqlite::Connection::open(&place.name).unwrap();
    let query = "SELECT group_concat(body) FROM a2a_entries";
    let stored: String = database.query_row(query, [], |row| row.get(0)).unwrap();
    assert_has(&stored, "is not welcome");
    assert_lacks(&stored, "token-of");
}

#[tokio::test]
async fn agents_that_delegate_in_a_circle_end_with_a_clear_error() {
    let addresses = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let mut servers = Vec::new();
    for (own, other) in addresses.iter().zip(addresses.iter().rev()) {
        let remotes = Remotes::new([Remote::new("bank", format!("http://{other}"))]).await;
        let server = in_memory(Broker(remotes.unwrap())).addr(own);
        servers.push(server.bind().await.unwrap());
    }
    let task = Wire::new(&servers[0].url()).send(says("pay 5")).await;
    assert_eq!(state(&task), "REJECTED");
    assert_has(status_text(&task), "delegate in a circle");
}

#[tokio::test]
async fn a_remote_from_a_file_can_be_given_a_credential() {
    let bank = ServedBank::start(Bank::quick()).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let agent = format!("name = 'bank'\nbase_url = '{}'", bank.running.base);
    let text = format!("[[plugins]]\nname = 'a2a'\n[[plugins.config.agents]]\n{agent}");
    std::fs::write(&file, text).unwrap();
    let remotes = Remotes::from_file_with(&file, |name, remote| {
        assert_eq!(name, "bank");
        remote.credential(async |_| Ok("ann-token".into()))
    });
    let mut broker = TestAgent::new(Broker(remotes.await.unwrap()))
        .await
        .unwrap();
    assert_eq!(broker.send("pay 50").await.unwrap().text(), "paid 50");
}

#[tokio::test]
async fn a_flow_that_only_waits_for_a_remote_does_not_hold_up_a_shutdown() {
    let bank = ServedBank::start(Bank::slow()).await;
    let place = Place::sqlite();
    let server = a2a_runtime::serve(Broker(bank.remotes().await)).store(&place.name);
    let server = server.limits(|limits| limits.shutdown_grace = Duration::from_secs(3600));
    let server = server.addr("127.0.0.1:0").bind().await.unwrap();
    let client = a2a_runtime::Client::connect(server.url()).await.unwrap();
    client.start("pay 50").await.unwrap();
    bank.is_paying().await;
    let stopped = tokio::time::timeout(Duration::from_secs(60), server.shutdown());
    assert!(stopped.await.is_ok());
    bank.reaches(&["WORKING"]).await;
}
