//! Flows that replay, sleep, take signals and branch.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use a2a_runtime::prelude::*;
use a2a_runtime::{Client, Message, Server};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::serving::{answering, expect, many, on_server, post, post_until, send_body, to};
use crate::stores::{Database, Stores};
use crate::table::{Table, Work, repeat, time, time_once};

const SHORT_SLEEP: Duration = Duration::from_millis(1);

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
/// Has a permit for each alarm that has rung.
static RUNG: Semaphore = Semaphore::const_new(0);
/// Has a permit for each signal that `relay` has taken.
static TAKEN: Semaphore = Semaphore::const_new(0);

struct Flows;

#[a2a_agent]
impl Flows {
    /// Takes `n` steps, and then asks, so that the answer replays them.
    #[skill]
    async fn steps(&self, flow: &mut Flow, n: usize) -> Result<String> {
        let mut count = 0;
        for _ in 0..n {
            count = flow.step("count", async |_| Ok(count + 1)).await?;
        }
        flow.ask::<bool>("go", "Go on?").await?;
        Ok(count.to_string())
    }

    /// Asks `n` times.
    #[skill]
    async fn questions(&self, flow: &mut Flow, n: usize) -> Result<String> {
        let mut count = 0;
        for _ in 0..n {
            count += usize::from(flow.ask::<bool>("go", "Go on?").await?);
        }
        Ok(count.to_string())
    }

    /// Sleeps `n` times.
    #[skill]
    async fn sleeps(&self, flow: &mut Flow, n: usize) -> Result<String> {
        for _ in 0..n {
            flow.sleep("nap", SHORT_SLEEP).await?;
        }
        Ok(n.to_string())
    }

    /// Sleeps until `n` milliseconds after the epoch.
    #[skill]
    async fn alarm(&self, flow: &mut Flow, n: u64) -> Result<()> {
        let left = Duration::from_millis(n).saturating_sub(EPOCH.elapsed());
        flow.sleep("alarm", left).await?;
        flow.step("ring", async |_| Ok(())).await?;
        RUNG.add_permits(1);
        Ok(())
    }

    /// Adds up `n` signals.
    #[skill]
    async fn signals(&self, flow: &mut Flow, n: usize) -> Result<String> {
        let mut sum = 0;
        for _ in 0..n {
            sum += flow.signal::<usize>("add").await?;
        }
        Ok(sum.to_string())
    }

    /// Takes `n` signals, and says when it has each.
    #[skill]
    async fn relay(&self, flow: &mut Flow, n: usize) -> Result<String> {
        for _ in 0..n {
            flow.signal::<usize>("add").await?;
            let take = async |_| {
                TAKEN.add_permits(1);
                Ok(())
            };
            flow.step("take", take).await?;
        }
        Ok(n.to_string())
    }

    /// Joins `n` branches, which each take a step and sleep.
    #[skill]
    async fn branches(&self, flow: &mut Flow, n: usize) -> Result<String> {
        let branches = (0..n).map(|_| step_and_sleep(flow.branch("item")));
        let results = try_join_all(Vec::from_iter(branches)).await?;
        Ok(results.iter().sum::<usize>().to_string())
    }
}

async fn step_and_sleep(mut branch: Flow) -> Result<usize> {
    let one = branch.step("work", async |_| Ok(1)).await?;
    branch.sleep("nap", SHORT_SLEEP).await?;
    Ok(one)
}

fn call(skill: &str, n: usize) -> Message {
    to(skill, json!({ "n": n }))
}

pub async fn rows(table: &Table, stores: &Stores) {
    let row = async |case: &str, database: Database, size, measure: Case| {
        let on_new_store = async |n| {
            let serve = a2a_runtime::serve(Flows).store(&stores.create(database)?);
            on_server(serve, async |server, client| {
                measure.time(server, client, n).await
            })
            .await
        };
        let title = database.title(case);
        table.row(&title, size, Work::Linear, on_new_store).await;
    };
    let sqlite = Database::Sqlite;
    row("Replay n steps", sqlite, 1_000, Case::Replay).await;
    let case = "Answer n questions of one flow, with `historyLength` 0";
    row(case, sqlite, 50, Case::Answers).await;
    row("Join n branches", sqlite, 100, Case::Skill("branches")).await;
    row(
        "Loop over n sleeps of 1 ms",
        sqlite,
        50,
        Case::Skill("sleeps"),
    )
    .await;
    for database in Database::BOTH {
        row("Send n signals to one flow", database, 50, Case::Signals).await;
        let case = "Send n signals, each once the last is taken";
        row(case, database, 200, Case::SeparateSignals).await;
        row("Wake n flows that are due", database, 500, Case::WakeUps).await;
    }
}

#[derive(Clone, Copy)]
enum Case {
    /// One call of a skill that answers with its `n`.
    Skill(&'static str),
    Replay,
    Answers,
    Signals,
    SeparateSignals,
    WakeUps,
}

impl Case {
    async fn time(self, server: &Server, client: &Client, n: usize) -> Result<Duration> {
        match self {
            Self::Skill(skill) => {
                time(async || expect(&client.send(call(skill, n)).await?, &n.to_string())).await
            }
            Self::Replay => repeat(async || replay(client, n).await).await,
            Self::Answers => time(async || answer(server, client, n).await).await,
            Self::Signals => time(async || signal(server, client, n).await).await,
            Self::SeparateSignals => time(async || signal_apart(server, client, n).await).await,
            Self::WakeUps => wake(client, n).await,
        }
    }
}

async fn replay(client: &Client, steps: usize) -> Result<Duration> {
    let asking = client.send(call("steps", steps)).await?;
    let answer = answering(&asking.task().id, "yes");
    time_once(async { expect(&client.send(answer).await?, &steps.to_string()) }).await
}

/// By default each reply has all earlier messages, and would hide what the replay costs.
async fn answer(server: &Server, client: &Client, count: usize) -> Result<()> {
    let asking = client.send(call("questions", count)).await?;
    let http = reqwest::Client::new();
    let next_body = || {
        let message = answering(&asking.task().id, "yes");
        send_body(json!({ "message": message, "configuration": { "historyLength": 0 } }))
    };
    for _ in 1..count {
        let request = http.post(server.url());
        post_until(request, next_body(), "TASK_STATE_INPUT_REQUIRED").await?;
    }
    post(http.post(server.url()), next_body()).await.map(drop)
}

async fn signal(server: &Server, client: &Client, count: usize) -> Result<()> {
    let started = client.start(call("signals", count)).await?;
    let task_id = &started.task().id;
    let events = client.subscribe(task_id).await?;
    for _ in 0..count {
        server.admin().signal(task_id, "add", 1).await?;
    }
    expect(&events.answer().await?, &count.to_string())
}

/// The pause makes sure that the flow has nothing to do when a signal comes.
async fn signal_apart(server: &Server, client: &Client, count: usize) -> Result<()> {
    let started = client.start(call("relay", count)).await?;
    let task_id = &started.task().id;
    let events = client.subscribe(task_id).await?;
    for _ in 0..count {
        tokio::time::sleep(SHORT_SLEEP).await;
        server.admin().signal(task_id, "add", 1).await?;
        TAKEN.acquire().await?.forget();
    }
    expect(&events.answer().await?, &count.to_string())
}

/// The time from the moment that all fall due until the last has woken and recorded a step.
async fn wake(client: &Client, flows: usize) -> Result<Duration> {
    let due_ms = EPOCH.elapsed().as_millis() as usize + 1_000 + flows;
    let due = Duration::from_millis(due_ms as u64);
    many(flows, async |_| {
        client.start(call("alarm", due_ms)).await?;
        Ok(())
    })
    .await?;
    let was_in_time = EPOCH.elapsed() < due;
    RUNG.acquire_many(flows as u32).await?.forget();
    if !was_in_time {
        return Err("the flows were due before all had started".into());
    }
    Ok(EPOCH.elapsed().saturating_sub(due))
}
