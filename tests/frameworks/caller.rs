//! Holds one conversation with an agent in each of four ways, and prints the answers as JSON.
//!
//! Usage: `frameworks-caller URL MESSAGE...`

use std::convert::Infallible;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Answer, Client, Remote, Remotes, TaskState};
use serde_json::{Value, json};

struct Relay(Remotes);

#[a2a_agent]
impl Relay {
    async fn run(&self, input: &str, turn: &Turn) -> Json<Value> {
        Json(outcome(self.0.call(turn, "other", input).await))
    }
}

struct Delegator(Remotes);

#[a2a_agent]
impl Delegator {
    async fn run(&self, input: &str, flow: &mut Flow) -> Json<Value> {
        Json(outcome(self.0.delegate(flow, "other", input).await))
    }
}

fn outcome(answer: Result<Answer, impl std::error::Error>) -> Value {
    match answer {
        Ok(answer) => json!({ "state": answer.state().to_string(), "text": answer.text() }),
        Err(error) => json!({ "state": "error", "text": format!("{error:#}") }),
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let url = arguments.next().ok_or("the first argument is a URL")?;
    let client = Client::connect(&url).await?;
    let mut sending = client.conversation();
    let mut streaming = client.conversation();
    let remotes = Remotes::new([Remote::new("other", &url)]).await?;
    let mut relay = TestAgent::new(Relay(remotes.clone())).await?;
    let mut delegator = TestAgent::new(Delegator(remotes)).await?;

    let mut turns = Vec::new();
    for message in arguments {
        let message = message.as_str();
        let sent = sending.send(message).await;
        let streamed = async { streaming.stream(message).await?.answer().await }.await;
        let relayed: Value = relay.send(message).await?.data()?;
        let delegated = match delegator.send(message).await? {
            // The server's question has become the delegating task's own.
            asked if asked.state() == TaskState::InputRequired => {
                outcome(Ok::<_, Infallible>(asked))
            }
            ended => ended.data()?,
        };
        turns.push(json!({
            "send": outcome(sent),
            "stream": outcome(streamed),
            "call": relayed,
            "delegate": delegated,
        }));
    }
    println!("{}", json!(turns));
    Ok(())
}
