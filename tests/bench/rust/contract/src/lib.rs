//! What every benchmarked server agrees on.
//!
//! A server listens on [`addr`], keeps tasks in [`store`], answers A2A 1.0 JSON-RPC at [`PATH`], serves its card
//! at the well-known path, and treats the text of a message as a [`Command`].

pub mod token;
pub mod turn;

use std::env;

/// Where JSON-RPC is served.
pub const PATH: &str = "/invoke";

/// What the text of a message asks for.
#[derive(Clone, Copy)]
pub enum Command {
    /// Stream this many [`chunk`]s into one artifact, yielding before each, then complete.
    Stream(usize),
    /// The same with [`token`]s, and a [`token::PAUSE`] before each.
    Paced(usize),
    /// Go WORKING and stay so.
    Idle,
    /// Complete with the text as an artifact.
    Echo,
}

impl Command {
    /// Reads `stream N`, `paced N` and `idle`; any other text is to be echoed.
    pub fn parse(text: &str) -> Self {
        if let Some(Ok(count)) = text.strip_prefix("stream ").map(str::parse) {
            Self::Stream(count)
        } else if let Some(Ok(count)) = text.strip_prefix("paced ").map(str::parse) {
            Self::Paced(count)
        } else if text == "idle" {
            Self::Idle
        } else {
            Self::Echo
        }
    }
}

/// The text of one chunk of a stream, counted from zero.
pub fn chunk(index: usize) -> String {
    format!("{index} ")
}

/// The steps of a flow. Each adds its number, from one, to the result of the step before.
pub const STEPS: u64 = 10;

/// What a flow answers, given the result of its last step.
pub fn flow_answer(total: u64) -> String {
    format!("The total is {total}.")
}

/// The address to listen on.
pub fn addr() -> String {
    env::var("A2A_ADDR").unwrap_or_else(|_| "127.0.0.1:8080".into())
}

/// The URL that the card names.
pub fn url() -> String {
    format!("http://{}{PATH}", addr())
}

/// `memory`, the path of a SQLite file, or a `postgres://` URL.
pub fn store() -> String {
    env::var("A2A_STORE").unwrap_or_else(|_| "memory".into())
}

/// How many finished tasks a memory store is to hold, if the job says.
pub fn task_capacity() -> Option<usize> {
    number("BENCH_TASK_CAPACITY")
}

/// How many chunks the job streams, for servers whose default limits are lower.
pub fn stream_chunks() -> Option<usize> {
    number("BENCH_STREAM_CHUNKS")
}

/// How many streams the job holds open, for servers whose default limits are lower.
pub fn open_streams() -> Option<usize> {
    number("BENCH_OPEN_STREAMS")
}

fn number(name: &str) -> Option<usize> {
    let value = env::var(name).ok()?;
    Some(
        value
            .parse()
            .unwrap_or_else(|_| panic!("{name} must be a number, not {value:?}")),
    )
}
