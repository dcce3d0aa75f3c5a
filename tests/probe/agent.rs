//! The agent that most tests talk to. The first word of a message picks what `run` does.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use a2a_runtime::EntryKind;
use a2a_runtime::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

pub const SECRET: &str = "postgres://admin:hunter2@db.internal/prod";

#[derive(Default)]
pub struct Probe {
    pub calls: AtomicUsize,
    pub dropped: AtomicUsize,
}

struct CountsDrop<'a>(&'a AtomicUsize);

impl Drop for CountsDrop<'_> {
    fn drop(&mut self) {
        self.0.fetch_add(1, Ordering::SeqCst);
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Order {
    lines: Vec<Line>,
}

#[derive(Deserialize, JsonSchema)]
struct Line {
    quantity: u32,
    cents: u32,
}

#[derive(Serialize, JsonSchema)]
pub struct Total {
    cents: u64,
}

/// Appends a line to the file that `PROBE_STEPS` names, for a test to see which steps ran.
pub fn trace(line: String) {
    if let Some(path) = std::env::var_os("PROBE_STEPS") {
        let mut file = std::fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .unwrap();
        file.write_all((line + "\n").as_bytes()).unwrap();
    }
}

/// Does what a test tells it.
#[a2a_agent(name = "probe", input_modes = ["text/plain", "application/json", "image/*"])]
impl Probe {
    async fn run(&self, turn: &Turn, tape: &Tape) -> Result<Reply> {
        self.calls.fetch_add(1, Ordering::SeqCst);
        let text = turn.text();
        let mut words = text.split(' ');
        let command = words.next().unwrap_or_default();
        let mut number = || {
            words
                .next()
                .and_then(|word| word.parse::<u64>().ok())
                .unwrap_or(0)
        };
        let rest = text.split_once(' ').map_or("", |(_, rest)| rest);
        let own = tape.entries().last(2);
        if tape.name().contains(turn.task_id())
            && own
                .await?
                .first()
                .is_some_and(|entry| entry.text() == Some("Which city?"))
            && text != "ask"
        {
            return Ok(format!("Weather in {text}").into());
        }
        Ok(match command {
            "stream" => {
                for chunk in ["one ", "two ", "three"] {
                    turn.write(chunk).await?;
                    sleep(Duration::from_millis(number())).await;
                }
                Reply::default()
            }
            "count" => {
                let (chunks, pause) = (number(), Duration::from_millis(number()));
                for chunk in 0..chunks {
                    turn.write(format!("{chunk},")).await?;
                    if !pause.is_zero() {
                        sleep(pause).await;
                    }
                }
                Reply::default()
            }
            "ask" => Reply::input_required("Which city?"),
            "authorize" => Reply::auth_required("Sign in first."),
            "recall" | "transcript" => {
                let mut entries = tape.conversation().await?;
                if command == "recall" {
                    entries.pop();
                    entries.retain(|entry| entry.kind() == EntryKind::Caller);
                }
                entries
                    .iter()
                    .filter_map(|entry| entry.text())
                    .collect::<Vec<_>>()
                    .join("|")
                    .into()
            }
            "hang" => {
                let _counted = CountsDrop(&self.dropped);
                turn.progress("waiting").await?;
                std::future::pending().await
            }
            "half" => {
                turn.write("half").await?;
                sleep(Duration::from_millis(number())).await;
                return Err("stopped halfway".into());
            }
            "slow" | "sleep" => {
                sleep(Duration::from_millis(if command == "slow" {
                    7000
                } else {
                    number()
                }))
                .await;
                "finally".into()
            }
            "direct" => Reply::message("hello"),
            "fail" => return Err(format!("cannot connect to {SECRET}").into()),
            "panic" => panic!("cannot connect to {SECRET}"),
            "reject" => return Err(Rejected::new("not today").into()),
            "big" => "é\n".repeat(number() as usize / 3).into(),
            "fill" => "x".repeat(number() as usize).into(),
            "bigstream" => {
                turn.write("é\n".repeat(number() as usize / 3)).await?;
                sleep(Duration::from_millis(number())).await;
                Reply::default()
            }
            "anchor" => {
                tape.anchor(rest).await?;
                "anchored".into()
            }
            "note" => {
                tape.note(serde_json::json!({ "noted": rest })).await?;
                tape.name().into()
            }
            "whoami" => format!("{:?} {:?}", turn.caller().id(), turn.caller().scopes()).into(),
            _ if !turn.files().is_empty() => turn.files().into(),
            _ => text.into(),
        })
    }

    /// Adds up an order.
    #[skill]
    async fn total(&self, order: Order) -> Json<Total> {
        Json(Total {
            cents: order
                .lines
                .iter()
                .map(|line| u64::from(line.quantity) * u64::from(line.cents))
                .sum(),
        })
    }

    /// Asks for a number between steps, and works for `pause` milliseconds in each.
    #[skill]
    async fn sum(
        &self,
        flow: &mut Flow,
        turn: &Turn,
        first: u64,
        pause: Option<u64>,
    ) -> Result<String> {
        let work = async |step: &str, key: String, value: u64| {
            trace(format!(
                "{} {step} {key} {}",
                turn.task_id(),
                std::time::UNIX_EPOCH.elapsed()?.as_micros()
            ));
            turn.write(format!("{step},")).await?;
            sleep(Duration::from_millis(pause.unwrap_or(0))).await;
            Ok(value)
        };
        let doubled: u64 = flow
            .step("double", async |key| work("double", key, first * 2).await)
            .await?;
        let more: u64 = flow.ask("more", format!("{doubled} plus what?")).await?;
        let sum: u64 = flow
            .step("add", async |key| work("add", key, doubled + more).await)
            .await?;
        let last: u64 = flow
            .step("inc", async |key| work("inc", key, sum + 1).await)
            .await?;
        Ok(format!(
            "{last} for {}",
            turn.caller().id().unwrap_or("anyone")
        ))
    }

    /// Kills its process, again at each resumption.
    #[skill]
    async fn crash(&self, _flow: &mut Flow) {
        if std::env::var_os("PROBE_MAY_CRASH").is_some() {
            std::process::exit(9);
        }
    }
}
