//! Chats of many steps, and long conversations.
//!
//! The model is in this process, so the times leave out the sending of each prompt.

use std::time::{Duration, Instant};

use a2a_runtime::prelude::*;
use a2a_runtime::{Client, Completion, Llm, Model, Prompt, PromptMessage, Tokens, ToolCall};
use serde_json::json;

use crate::serving::{answering, expect, on_server, to};
use crate::stores::{Database, Stores};
use crate::table::{Table, Work, repeat, time, time_once};

pub const DONE: &str = "That is all.";
/// Enough for two summaries.
const TIMED_TURNS: u32 = 60;

/// Calls `tool` until it has `calls` results, and then answers.
pub struct Calling {
    pub tool: String,
    pub calls: usize,
}

impl Model for Calling {
    async fn complete(&self, prompt: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        let mut made = 0;
        if let Some(PromptMessage::Tool { output, .. }) = prompt.messages.last() {
            made = output.trim_matches('"').parse()?;
        }
        if made == self.calls {
            return Ok(Completion::from_text(DONE));
        }
        let arguments = json!({ "number": made }).to_string();
        let call = ToolCall::new(format!("call_{made}"), &self.tool, arguments);
        Ok(Completion::from_calls([call]))
    }
}

struct Assistant(Llm);

#[a2a_agent]
impl Assistant {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        Ok(self.0.chat(flow).tools(self).max_steps(10_000).await?)
    }

    /// Chats, and then asks, so that the answer replays the chat.
    #[skill]
    async fn draft(&self, flow: &mut Flow) -> Result<String> {
        let chat = self.0.chat(flow).tools(self).max_steps(10_000);
        let draft = chat.text().await?;
        flow.ask::<bool>("send", "Send it?").await?;
        Ok(draft)
    }

    /// Gives the number after this one.
    #[tool]
    async fn next(&self, number: usize) -> usize {
        number + 1
    }
}

pub async fn rows(table: &Table, stores: &Stores) {
    // Each prompt holds all earlier calls, but the rest of a step should cost the same each time.
    let title = "Chat of n tool calls";
    let measure = async |calls| with_assistant(stores, calls, chat).await;
    table.row(title, 20, Work::Linear, measure).await;

    let title = "Replay a chat of n tool calls";
    let measure = async |calls| with_assistant(stores, calls, replay).await;
    table.row(title, 20, Work::Linear, measure).await;

    let title = "Chat turn after n others, summaries included";
    let measure = async |turns| {
        with_assistant(stores, 0, async |client| mean_turn(client, turns).await).await
    };
    table.row(title, 200, Work::Flat, measure).await;
}

async fn with_assistant(
    stores: &Stores,
    calls: usize,
    measure: impl AsyncFnOnce(&Client) -> Result<Duration>,
) -> Result<Duration> {
    let tool = "next".into();
    let agent = Assistant(Llm::new(Calling { tool, calls }));
    let serve = a2a_runtime::serve(agent).store(&stores.create(Database::Sqlite)?);
    on_server(serve, async |_, client| measure(client).await).await
}

pub async fn chat(client: &Client) -> Result<Duration> {
    time(async || expect(&client.send("Count.").await?, DONE)).await
}

async fn replay(client: &Client) -> Result<Duration> {
    repeat(async || {
        let asking = client.send(to("draft", "Count.")).await?;
        let answer = answering(&asking.task().id, "yes");
        time_once(async { expect(&client.send(answer).await?, DONE) }).await
    })
    .await
}

async fn mean_turn(client: &Client, earlier: usize) -> Result<Duration> {
    let mut conversation = client.conversation();
    let question = "A question of a usual length, with some detail. ".repeat(4);
    for _ in 0..earlier {
        expect(&conversation.send(&*question).await?, DONE)?;
    }
    let started = Instant::now();
    for _ in 0..TIMED_TURNS {
        expect(&conversation.send(&*question).await?, DONE)?;
    }
    Ok(started.elapsed() / TIMED_TURNS)
}
