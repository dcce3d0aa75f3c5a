//! Calls to a remote that waits for longer than a token or a process lasts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Authenticator, Remotes, Scheme, TaskState, serve};
use axum::http::request::Parts;
use tokio::time::timeout;

use super::Broker;

struct Till;

#[a2a_agent(name = "bank")]
impl Till {
    async fn run(&self, flow: &mut Flow) -> Result<String> {
        Ok(flow.signal::<String>("paid").await?)
    }
}

#[derive(Clone, Default)]
struct Gate {
    /// The one token that has not expired.
    token: Arc<AtomicUsize>,
    /// How many more requests get 503.
    outage: Arc<AtomicUsize>,
}

impl Authenticator for Gate {
    async fn authenticate(&self, request: &Parts) -> Result<Option<Caller>> {
        if self.outage.load(SeqCst) > 0 {
            self.outage.fetch_sub(1, SeqCst);
            return Err("the gate is down".into());
        }
        let valid = self.token.load(SeqCst).to_string();
        let is_valid = Scheme::Bearer.credential(request) == Some(valid.as_str());
        Ok(is_valid.then(|| Caller::new("ann")))
    }
}

/// What the broker answers if this happens while the till waits, and the till then restarts.
async fn outcome_after(trouble: fn(&Gate)) -> Result<String> {
    let gate = Gate::default();
    let mut till = serve(Till).auth(gate.clone()).test().await?;
    let token = gate.token.clone();
    let remote = till
        .remote()
        .credential(async move |_| Ok(token.load(SeqCst).to_string()));
    let mut broker = TestAgent::new(Broker(Remotes::new([remote]).await?)).await?;
    assert_eq!(broker.send("pay").await?.state(), TaskState::Working);
    trouble(&gate);
    till.restart().await?;
    till.signal("paid", "in full").await?;
    Ok(broker.wait().await?.text())
}

#[tokio::test]
async fn a_token_that_expires_during_a_call_is_renewed() -> Result<()> {
    let outcome = outcome_after(|gate| gate.token.store(1, SeqCst));
    assert_eq!(timeout(Duration::from_secs(60), outcome).await??, "in full");
    Ok(())
}

#[tokio::test]
async fn a_call_outlasts_more_failed_polls_than_a_client_does() -> Result<()> {
    let outcome = outcome_after(|gate| gate.outage.store(13, SeqCst));
    assert_eq!(
        timeout(Duration::from_secs(120), outcome).await??,
        "in full"
    );
    Ok(())
}

#[tokio::test]
async fn a_test_agent_has_the_builders_settings() -> Result<()> {
    let mut till = serve(Till).limits(|limits| limits.parts = 1).test().await?;
    let mut message = a2a_runtime::Message::from("one");
    message.parts.push(a2a_runtime::Part::text("two"));
    assert!(till.start(message).await.is_err());
    assert!(serve(Till).and(Till).test().await.is_err());
    Ok(())
}
