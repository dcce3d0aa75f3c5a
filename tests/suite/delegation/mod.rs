//! Delegation that runs once, and whose questions reach the person.

mod bank;
mod calls;
mod cancels;
#[cfg(feature = "llm")]
mod chain;
#[cfg(feature = "llm")]
mod chats;
mod large;
mod long_calls;
mod questions;

use std::sync::Arc;
use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Auth, IntoAgent, Remote, Remotes};

use self::bank::Bank;
use crate::support::*;

/// Passes each request on to the remote `bank`, whose name it also has.
struct Broker(Remotes);

#[a2a_agent(name = "bank")]
impl Broker {
    async fn run(&self, flow: &mut Flow, request: String) -> Result<String> {
        let answer = self.0.delegate(flow, "bank", request).await?;
        Ok(answer.text())
    }
}

/// A bank on a socket of its own.
struct ServedBank {
    bank: Arc<Bank>,
    running: Running,
}

impl ServedBank {
    async fn start(bank: Bank) -> Self {
        let bank = Arc::new(bank);
        let running = start(in_memory(bank.clone()).auth(Auth::bearer("ann-token"))).await;
        Self { bank, running }
    }

    fn remote(&self) -> Remote {
        Remote::new("bank", &self.running.base).credential(async |_| Ok("ann-token".into()))
    }

    async fn remotes(&self) -> Remotes {
        Remotes::new([self.remote()]).await.unwrap()
    }

    /// Serves an agent that has this bank as its remote, and that stops with no grace.
    async fn serve<A: IntoAgent>(&self, agent: fn(Remotes) -> A, place: &Place) -> Running {
        let server = a2a_runtime::serve(agent(self.remotes().await)).store(&place.name);
        start(server.limits(|limits| limits.shutdown_grace = Duration::from_millis(1))).await
    }

    /// Waits until the bank's tasks are in these states.
    async fn reaches(&self, states: &[&str]) {
        eventually(&format!("the bank's tasks are {states:?}"), async || {
            let page = self
                .running
                .bearer("ann-token")
                .call("ListTasks", json!({}))
                .await;
            let found: Vec<_> = items(&page["tasks"]).iter().map(state).collect();
            (found == states).then_some(())
        })
        .await;
    }

    async fn is_paying(&self) {
        eventually("the bank pays", async || self.bank.amounts().pop()).await;
    }
}
