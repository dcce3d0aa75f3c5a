//! A chat whose store halts at a chosen commit, so that a test can kill it exactly there.
//!
//! `HALT_AT=2n` halts before commit number n, and `2n+1` after it. Each model call and each effect
//! is a line of the file `EVENTS`.

mod halting;
mod wrapper;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Completion, Limits, Llm, Model, Prompt, PromptMessage, Tokens, ToolCall};

use self::halting::Halting;

fn note(event: &str) -> Result<()> {
    let path = std::env::var("EVENTS")?;
    let mut file = std::fs::File::options()
        .create(true)
        .append(true)
        .open(path)?;
    Ok(file.write_all(format!("{event}\n").as_bytes())?)
}

struct Support(Llm);

#[a2a_agent]
impl Support {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        Ok(self.0.chat(flow).tools(self).await?)
    }

    /// Refunds an order.
    #[tool]
    async fn refund(&self, flow: &mut Flow, order: u64, amount: u32) -> Result<String> {
        if amount > 100 && !flow.ask::<bool>("approve", "Refund?").await? {
            return Err(Rejected::new("The caller said no.").into());
        }
        let pay = async |key| note(&format!("pay-{order} {key}"));
        flow.step("pay", pay).await?;
        Ok(format!("paid {amount}"))
    }

    /// Sends a mail.
    #[tool]
    async fn mail(&self) -> Result<()> {
        note("mail once")
    }

    /// Closes the account.
    #[tool(confirm)]
    fn close(&self) -> Result<()> {
        note("close once")
    }
}

/// Words each reply differently in each process, as a real model would.
struct Clerk;

impl Model for Clerk {
    async fn complete(&self, prompt: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        let is_reply = |it: &&PromptMessage| matches!(it, PromptMessage::Assistant { .. });
        let step = prompt.messages.iter().filter(is_reply).count() + 1;
        note(&format!("model {step}"))?;
        tokens
            .send(&format!("<{step}:{}", std::process::id()))
            .await?;
        tokio::time::sleep(Duration::from_millis(5)).await;
        tokens.send(">").await?;
        let calls: &[_] = match step {
            1 => &[
                ("refund", r#"{"order":1,"amount":50}"#),
                ("refund", r#"{"order":2,"amount":500}"#),
                ("mail", "{}"),
            ],
            2 => &[("close", "{}")],
            _ => &[],
        };
        let call = |&(name, arguments): &(&str, &str)| ToolCall::new("", name, arguments);
        Ok(Completion::from_calls(calls.iter().map(call)))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let store = a2a_runtime::store::open(std::env::var("STORE")?, &Limits::default()).await?;
    let halt_at = std::env::var("HALT_AT").ok().and_then(|it| it.parse().ok());
    let store = Halting::new(store, halt_at.map_or(0..0, |first| first..usize::MAX));
    let server = a2a_runtime::serve(Support(Llm::new(Clerk)));
    Ok(server.store(Arc::new(store)).await?)
}
