//! The benchmark's agent on a2a-runtime, with every setting as shipped.

#[cfg(feature = "llm")]
mod assistant;

use std::time::Duration;

use a2a_runtime::prelude::*;
use contract::{Command, chunk, token};

struct Echo;

#[a2a_agent(name = "echo", description = "Repeats what it hears")]
impl Echo {
    async fn run(&self, input: String, turn: &Turn) -> Result<Reply> {
        match Command::parse(&input) {
            Command::Echo => return Ok(input.into()),
            Command::Idle => std::future::pending().await,
            Command::Stream(chunks) => {
                for index in 0..chunks {
                    tokio::task::yield_now().await;
                    turn.write(chunk(index)).await?;
                }
            }
            Command::Paced(tokens) => {
                for index in 0..tokens {
                    tokio::time::sleep(token::PAUSE).await;
                    turn.write(token::new(index)).await?;
                }
            }
        }
        Ok(Reply::default())
    }

    /// Repeats a text a number of times.
    #[skill]
    async fn repeat(&self, text: &str, times: Option<u8>) -> String {
        text.repeat(times.unwrap_or(1).into())
    }

    /// Records ten steps.
    #[skill]
    async fn steps(&self, flow: &mut Flow) -> Result<String> {
        let mut total = 0;
        for number in 1..=contract::STEPS {
            total = flow.step("add", async |_key| Ok(total + number)).await?;
        }
        Ok(contract::flow_answer(total))
    }

    /// Waits for an answer.
    #[skill]
    async fn confirm(&self, flow: &mut Flow) -> Result<Json<bool>> {
        Ok(Json(flow.ask("sure", "Sure?").await?))
    }

    /// Sleeps for a week.
    #[skill]
    async fn remind(&self, flow: &mut Flow) -> Result<&'static str> {
        flow.sleep("week", Duration::from_secs(7 * 86_400)).await?;
        Ok("It is time.")
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    #[cfg(feature = "llm")]
    if let Some(url) = contract::turn::model_url() {
        return a2a_runtime::serve(assistant::Assistant::new(&url)?).await;
    }
    let server = a2a_runtime::serve(Echo);
    #[cfg(feature = "grpc")]
    if std::env::var_os("BENCH_GRPC").is_some() {
        return server.grpc().await;
    }
    server.await
}
