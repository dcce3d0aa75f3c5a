//! One agent in a chain of processes, which a test can hold at any of its commits and kill there.
//!
//! | Variable | Says |
//! |---|---|
//! | `LINK_ROLE` | `delegate`, `chat` or `pay` |
//! | `LINK_NEXT` | the URL of the next agent |
//! | `LINK_LEDGER` | the file that gets the key of each payment |
//! | `LINK_HOLD_AT` | 0 is before the first commit, 1 after it, 2 before the second, and so on |

mod halting;
mod wrapper;

use std::env::var;
use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;

use a2a_runtime::prelude::*;
use a2a_runtime::{
    Completion, Limits, Llm, Model, Prompt, PromptMessage, Remote, Remotes, Tokens, ToolCall,
    serve, store,
};
use serde_json::json;

use self::halting::Halting;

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

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let store = store::open(var("A2A_STORE")?, &Limits::default()).await?;
    let hold_at = var("LINK_HOLD_AT")?.parse().ok();
    let store = Halting::new(store, hold_at.map_or(0..0, |point| point..point + 1));
    let next = Remote::new("next", var("LINK_NEXT")?);
    let server = match &*var("LINK_ROLE")? {
        "delegate" => serve(Delegating(Remotes::new([next]).await?)),
        "chat" => serve(Chatting(Llm::new(Parrot), Remotes::new([next]).await?)),
        _ => serve(Paying),
    };
    Ok(server.store(Arc::new(store)).await?)
}
