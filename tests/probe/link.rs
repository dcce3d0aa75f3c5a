//! One agent in a chain of processes, which a test can hold at any of its commits and kill there.
//!
//! | Variable | Says |
//! |---|---|
//! | `LINK_ROLE` | `delegate`, `chat` or `pay` |
//! | `LINK_NEXT` | the URL of the next agent |
//! | `LINK_LEDGER` | the file that gets the key of each payment |
//! | `LINK_HOLD_AT` | 0 is before the first commit, 1 after it, 2 before the second, and so on |

use std::env::var;
use std::fs::OpenOptions;
use std::future::pending;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use a2a_runtime::prelude::*;
use a2a_runtime::store::{
    self, Append, Pending, Scope, SharedStore, Store, TaskId, TaskLog, TaskQueries, WakeupStore,
    WebhookStore,
};
use a2a_runtime::{
    Completion, Limits, Llm, Model, Prompt, PromptMessage, Remote, Remotes, Timestamp, Tokens,
    ToolCall, serve,
};
use futures_util::future::BoxFuture;
use serde_json::json;

struct Delegating(Remotes);

#[a2a_agent]
impl Delegating {
    async fn run(&self, flow: &mut Flow, request: String) -> Result<String> {
        Ok(self.0.delegate(flow, "next", request).await?.text())
    }
}

struct Chatting(Llm, Remotes);

#[a2a_agent]
impl Chatting {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        Ok(self.0.chat(flow).tools(&self.1).await?)
    }
}

/// Passes the request to the next agent, and repeats what comes back.
struct Parrot;

impl Model for Parrot {
    async fn complete(&self, prompt: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        let last = prompt.messages.last().ok_or("the prompt is empty")?;
        if let PromptMessage::Tool { output, .. } = last {
            return Ok(Completion::from_text(output));
        }
        let arguments = json!({ "message": last.text() }).to_string();
        let call = ToolCall::new("call", "a2a_next", arguments);
        Ok(Completion::from_calls([call]))
    }
}

struct Paying;

#[a2a_agent]
impl Paying {
    async fn run(&self, flow: &mut Flow, amount: String) -> Result<String> {
        if !flow.ask("approve", format!("Pay {amount}?")).await? {
            return Ok("not paid".into());
        }
        let pay = async |key| {
            let ledger = OpenOptions::new().append(true).open(var("LINK_LEDGER")?);
            Ok(ledger?.write_all(format!("{key}\n").as_bytes())?)
        };
        flow.step("pay", pay).await?;
        Ok(format!("paid {amount}"))
    }
}

struct HoldingStore {
    inner: Arc<dyn Store>,
    points_passed: AtomicUsize,
    hold_at: Option<usize>,
}

impl HoldingStore {
    async fn pass_point(&self) {
        if Some(self.points_passed.fetch_add(1, Ordering::SeqCst)) == self.hold_at {
            eprintln!("held");
            pending::<()>().await;
        }
    }
}

impl Store for HoldingStore {
    fn append(&self, append: Append) -> Pending<'_, ()> {
        Box::pin(async move {
            self.pass_point().await;
            let outcome = self.inner.append(append).await;
            self.pass_point().await;
            outcome
        })
    }

    fn describe(&self) -> String {
        self.inner.describe()
    }

    fn now(&self) -> Timestamp {
        self.inner.now()
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        self.inner.read(scope, id, from)
    }

    fn is_durable(&self) -> bool {
        self.inner.is_durable()
    }

    fn is_full(&self) -> bool {
        self.inner.is_full()
    }

    fn check_writable(&self) -> Pending<'_, ()> {
        self.inner.check_writable()
    }

    fn queries(&self) -> &dyn TaskQueries {
        self.inner.queries()
    }

    fn wakeups(&self) -> &dyn WakeupStore {
        self.inner.wakeups()
    }

    fn webhooks(&self) -> Option<&dyn WebhookStore> {
        self.inner.webhooks()
    }

    fn replicas(&self) -> Option<&dyn SharedStore> {
        self.inner.replicas()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.inner.close()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let store = HoldingStore {
        inner: store::open(var("A2A_STORE")?, &Limits::default()).await?,
        points_passed: AtomicUsize::new(0),
        hold_at: var("LINK_HOLD_AT")?.parse().ok(),
    };
    let next = Remote::new("next", var("LINK_NEXT")?);
    let server = match &*var("LINK_ROLE")? {
        "delegate" => serve(Delegating(Remotes::new([next]).await?)),
        "chat" => serve(Chatting(Llm::new(Parrot), Remotes::new([next]).await?)),
        _ => serve(Paying),
    };
    Ok(server.store(Arc::new(store)).await?)
}
