//! What the model loop adds to a scripted model on loopback.

use std::time::{Duration, Instant};

use a2a_runtime::prelude::*;
use a2a_runtime::{Client, Event, Llm, Message};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::{host, median, row, start};

const REPLY: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"A short reply.\"},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n";

struct Assistant(Llm);

#[a2a_agent]
impl Assistant {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self
            .0
            .chat(turn)
            .system("Keep replies concise.")
            .tools(self)
            .await?)
    }

    /// Lists the rooms that are free on a night.
    #[tool]
    async fn free_rooms(&self, night: String) -> String {
        night
    }
}

async fn first_token(client: &Client, context: usize) -> Result<Duration> {
    let started = Instant::now();
    let mut message = Message::from("A question of a usual length?");
    message.context_id = Some(context.to_string());
    let mut events = client.stream(message).await?;
    while !matches!(
        events.next().await?.ok_or("no token came")?,
        Event::ArtifactUpdate(_)
    ) {}
    let time = started.elapsed();
    events.answer().await?;
    Ok(time)
}

pub async fn loop_cost() -> Result<()> {
    let model = host(
        axum::Router::new()
            .fallback(async |_: String| ([("content-type", "text/event-stream")], REPLY)),
    )
    .await?;
    let agent = Assistant(Llm::builder("scripted").api_base(&model).build()?);
    let ((_server, client), http) = (
        start(a2a_runtime::serve(agent).store("memory")).await?,
        reqwest::Client::new(),
    );
    row(
        "Time added to a model's first token, earlier turns",
        [100, 10_000],
        async |turns| {
            let earlier: Vec<_> = stream::iter(0..turns)
                .map(|_| first_token(&client, turns))
                .buffer_unordered(8)
                .try_collect()
                .await?;
            assert_eq!(earlier.len(), turns);
            let (mut direct, mut through) = (Vec::new(), Vec::new());
            for _ in 0..100 {
                let started = Instant::now();
                let mut response = http
                    .post(&model)
                    .json(&json!({ "messages": [] }))
                    .send()
                    .await?;
                response.chunk().await?;
                direct.push(started.elapsed());
                through.push(first_token(&client, turns).await?);
            }
            Ok(median(through) - median(direct))
        },
    )
    .await
}
