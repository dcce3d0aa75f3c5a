//! One agent in two releases, for tests of deploys. The new one adds steps, skills and a scope.

use std::fs::{File, exists};
use std::time::{Duration, UNIX_EPOCH};

use a2a_runtime::prelude::*;
use a2a_runtime::{Admin, Auth, Caller, Serve};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::agent::trace;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, PartialEq)]
enum Release {
    Old,
    New,
}

/// The caller `ann` has the scope `buy` with the token `full`, and none with `bare`.
pub fn serve(release: &str) -> Serve {
    let server = match release {
        "old" => a2a_runtime::serve(OldShop),
        _ => a2a_runtime::serve(NewShop),
    };
    let tokens = [
        (Caller::new("ann").with_scopes(["buy"]), "full"),
        (Caller::new("ann"), "bare"),
        (Caller::new("bob"), "of-bob"),
    ];
    server.auth(Auth::bearer_tokens(tokens)).routes(|admin| {
        axum::Router::new()
            .route("/paid/{task}/{amount}", post(paid))
            .with_state(admin)
    })
}

async fn paid(State(admin): State<Admin>, Path((task, amount)): Path<(String, u64)>) -> StatusCode {
    let signal = admin.signal(&task, "paid", amount).id(amount.to_string());
    match signal.await {
        Ok(()) => StatusCode::OK,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

struct OldShop;

#[a2a_agent(name = "shop", input_modes = ["text/plain", "application/json"])]
impl OldShop {
    async fn run(&self, turn: &Turn) -> Result<String> {
        chore(turn).await
    }

    /// Asks twice.
    #[skill]
    async fn order(&self, flow: &mut Flow, turn: &Turn) -> Result<String> {
        order(flow, turn, Release::Old).await
    }

    /// Waits in every way.
    #[skill]
    async fn journey(&self, flow: &mut Flow, turn: &Turn, nap: u64) -> Result<Json<Value>> {
        journey(flow, turn, nap, Release::Old).await
    }
}

struct NewShop;

#[a2a_agent(name = "shop", input_modes = ["text/plain", "application/json"])]
impl NewShop {
    async fn run(&self, turn: &Turn) -> Result<String> {
        chore(turn).await
    }

    /// Asks twice, with a step between.
    #[skill(scopes = ["buy"])]
    async fn order(&self, flow: &mut Flow, turn: &Turn) -> Result<String> {
        order(flow, turn, Release::New).await
    }

    /// Waits in every way, and once more.
    #[skill]
    async fn journey(&self, flow: &mut Flow, turn: &Turn, nap: u64) -> Result<Json<Value>> {
        journey(flow, turn, nap, Release::New).await
    }

    /// Works until the gate opens, and then asks.
    #[skill(scopes = ["buy"])]
    async fn refund(&self, flow: &mut Flow, turn: &Turn) -> Result<String> {
        turn.progress("checking").await?;
        flow.step("check", async |key| gated(turn, "check", &key).await)
            .await?;
        let reason: String = flow.ask("reason", "Why?").await?;
        Ok(format!("refunded: {reason}"))
    }

    /// Asks without a flow, and with the answer works until the gate opens.
    #[skill(scopes = ["buy"])]
    async fn gift(&self, turn: &Turn, tape: &Tape) -> Result<Reply> {
        if turn.message().parts[0].as_text().is_none() {
            return Ok(Reply::input_required("For whom?"));
        }
        gated(turn, "gift", &turn.text()).await?;
        let entries = tape.conversation().await?;
        let said: Vec<_> = entries.iter().filter_map(|entry| entry.text()).collect();
        Ok(said.join("|").into())
    }

    /// Sleeps for `nap` milliseconds, and with `works` works beside that until the gate opens.
    #[skill]
    async fn rest(&self, flow: &mut Flow, turn: &Turn, nap: u64, works: bool) -> Result<String> {
        let mut beside = flow.branch("beside");
        let work = async {
            if !works {
                return Ok(());
            }
            beside
                .step("work", async |key| gated(turn, "work", &key).await)
                .await
        };
        tokio::try_join!(flow.sleep("nap", Duration::from_millis(nap)), work)?;
        flow.step("rise", async |key| work_briefly(turn, "rise", &key).await)
            .await?;
        Ok("rested".into())
    }
}

/// A file of the test's folder, beside the trace.
fn file_named(ending: &str) -> Result<String> {
    Ok(format!("{}.{ending}", std::env::var("PROBE_STEPS")?))
}

fn micros_now() -> Result<u64> {
    Ok(UNIX_EPOCH.elapsed()?.as_micros().try_into()?)
}

fn trace_work(turn: &Turn, name: &str, key: &str) -> Result<u64> {
    let now = micros_now()?;
    let traceparent = turn.traceparent().unwrap_or("-");
    let task = turn.task_id();
    trace(format!("{task} {name} {key} {now} {traceparent}"));
    Ok(now)
}

/// Returns when it began.
async fn work_briefly(turn: &Turn, name: &str, key: &str) -> Result<u64> {
    let began = trace_work(turn, name, key)?;
    sleep(Duration::from_millis(400)).await;
    Ok(began)
}

/// Works until the test opens the gate.
async fn gated(turn: &Turn, name: &str, key: &str) -> Result<()> {
    trace_work(turn, name, key)?;
    while !exists(file_named("gate")?)? {
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

async fn chore(turn: &Turn) -> Result<String> {
    if turn.text() == "block" {
        trace_work(turn, "block", "-")?;
        while !exists(file_named("gate")?)? {
            std::thread::sleep(Duration::from_millis(20));
        }
    } else if turn.text() == "wait" {
        gated(turn, "wait", "-").await?;
    }
    Ok("done".into())
}

async fn order(flow: &mut Flow, turn: &Turn, release: Release) -> Result<String> {
    let item: String = flow.ask("item", "Which item?").await?;
    if release == Release::New {
        flow.step("stock", async |key| work_briefly(turn, "stock", &key).await)
            .await?;
    }
    let count: u32 = flow.ask("count", "How many?").await?;
    Ok(format!("{count} {item}"))
}

async fn journey(flow: &mut Flow, turn: &Turn, nap: u64, release: Release) -> Result<Json<Value>> {
    flow.step("quote", async |key| work_briefly(turn, "quote", &key).await)
        .await?;
    let answer: Option<u64> = flow.ask("count", "How many?").within(HOUR).await?;

    let mut timer = flow.branch("timer");
    let mut till = flow.branch("till");
    let (slept, payments) = tokio::try_join!(
        timed_sleep(&mut timer, turn, Duration::from_millis(nap)),
        two_payments(&mut till),
    )?;

    // The first try with each key fails.
    let charge = async |key: String| {
        work_briefly(turn, "charge", &key).await?;
        match File::create_new(file_named(&key)?) {
            Ok(_) => Err("the bank is busy".into()),
            Err(_) => Ok(()),
        }
    };
    flow.retry("charge", 3, charge).await?;

    let mut spare = flow.branch("spare");
    let mut deadline = flow.branch("deadline");
    let third_payment = tokio::select! {
        amount = spare.signal::<u64>("paid") => Some(amount?),
        slept = deadline.sleep("nap", Duration::from_millis(200)) => slept.map(|()| None)?,
    };

    if release == Release::New {
        flow.step("audit", async |key| work_briefly(turn, "audit", &key).await)
            .await?;
        flow.sleep("settle", Duration::from_millis(300)).await?;
    }
    Ok(Json(json!({
        "answer": answer,
        "slept": slept,
        "payments": [payments[0], payments[1], third_payment],
    })))
}

/// Returns the microseconds that passed on the system's clock.
async fn timed_sleep(flow: &mut Flow, turn: &Turn, span: Duration) -> Result<u64> {
    let before = flow.step("before", async |_| micros_now()).await?;
    flow.sleep("nap", span).await?;
    let after = flow
        .step("after", async |key| work_briefly(turn, "after", &key).await)
        .await?;
    Ok(after - before)
}

async fn two_payments(flow: &mut Flow) -> Result<[Option<u64>; 2]> {
    let first = flow.signal("paid").await?;
    let second = flow.signal("paid").within(HOUR).await?;
    Ok([Some(first), second])
}
