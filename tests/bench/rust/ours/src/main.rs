//! The benchmark's agent on a2a-runtime, with every setting as shipped.

use std::time::Duration;

use a2a_runtime::prelude::*;
use contract::{Command, chunk};

struct Echo;

#[a2a_agent(name = "echo", description = "Repeats what it hears")]
impl Echo {
    async fn run(&self, input: String, turn: &Turn) -> Result<Reply> {
        match Command::parse(&input) {
            Command::Echo => return Ok(input.into()),
            Command::Idle => std::future::pending().await,
            Command::Stream(chunks) => {
                for index in 0..chunks {
                    turn.write(chunk(index)).await?;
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
    let server = a2a_runtime::serve(Echo);
    #[cfg(feature = "grpc")]
    if std::env::var_os("BENCH_GRPC").is_some() {
        return server.grpc().await;
    }
    server.await
}
