//! An agent with one skill for each thing to time.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use a2a_runtime::prelude::*;

pub static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

pub struct Wide;

#[a2a_agent]
impl Wide {
    async fn run(&self, input: String) -> String {
        input
    }

    /// Returns nested rows.
    #[skill]
    async fn rows(
        &self,
        rows: Vec<BTreeMap<String, Vec<u32>>>,
    ) -> Json<Vec<BTreeMap<String, Vec<u32>>>> {
        Json(rows)
    }

    /// Returns a file.
    #[skill]
    async fn copy(&self, file: File) -> File {
        file
    }

    /// Reads the latest of its conversation.
    #[skill]
    async fn recall(&self, tape: &Tape) -> Result<String> {
        Ok(tape.conversation().last(20).await?.len().to_string())
    }

    /// Waits to be told to go on, and then writes the time, once for each pause.
    #[skill]
    async fn clock(&self, chunks: usize, pause_ms: u64, turn: &Turn) -> Result<Reply> {
        if turn.text() != "go" {
            return Ok(Reply::input_required("Ready?"));
        }
        for _ in 0..chunks {
            match pause_ms {
                0 => tokio::task::yield_now().await,
                _ => tokio::time::sleep(Duration::from_millis(pause_ms)).await,
            }
            turn.write(format!("{} ", EPOCH.elapsed().as_micros()))
                .await?;
        }
        Ok(Reply::default())
    }

    /// Takes some steps, and then asks for a number, which each other answer replays.
    #[skill]
    async fn steps(&self, flow: &mut Flow, steps: usize) -> Result<()> {
        for step in 0..steps {
            flow.step("step", async |_| Ok(step)).await?;
        }
        flow.ask::<u8>("number", "A number?").await?;
        Ok(())
    }
}
