//! Random flows, each crashed after every entry of its log.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::store::{self, *};
use a2a_runtime::{Limits, Timestamp};
use futures_util::future::{BoxFuture, try_join_all};
use futures_util::stream::FuturesUnordered;
use futures_util::{StreamExt, TryStreamExt, stream};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::wrapper::{Wrapped, Wrapper};
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);
const NEVER: Duration = Duration::from_secs(1000 * 365 * 86_400);

/// Who wins a race never hangs on how fast a step is, so each program has one right result.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
enum Op {
    Step,
    FailingStep,
    /// Fails so many times first.
    Retry(usize),
    Ask,
    ExpiringAsk,
    Sleep(u32),
    /// Its name is its own. An early one is sent before the flow waits for it.
    Signal {
        name: u32,
        is_early: bool,
    },
    ExpiringSignal,
    Join(Vec<Vec<Op>>),
    /// The second never ends, and is dropped wherever it is when the first does.
    Outlast(Vec<Op>, Vec<Op>),
    /// A step beside one that never ends.
    OutrunStep,
    /// Sleeps of these lengths, which fall due together. The shorter wins.
    RaceSleeps(u32, u32),
    /// The same, collected in the order in which they end.
    CollectSleeps(Vec<u32>),
}

fn any_ops(random: &mut StdRng, depth: u32) -> Vec<Op> {
    let any_op = |random: &mut StdRng| match random.random_range(0..if depth > 0 { 16 } else { 12 })
    {
        0 | 1 => Op::Step,
        2 => Op::FailingStep,
        3 => Op::Retry(random.random_range(0..4)),
        4 => Op::Ask,
        5 => Op::ExpiringAsk,
        6 => Op::Sleep(random.random_range(0..3)),
        7 => Op::Signal {
            name: random.random(),
            is_early: random.random(),
        },
        8 => Op::ExpiringSignal,
        9 => Op::OutrunStep,
        10 => Op::RaceSleeps(random.random_range(1..3) * 2, 3),
        11 => Op::CollectSleeps(vec![3, 1, random.random_range(1..3) * 2]),
        12 | 13 => Op::Join(
            (0..random.random_range(2..4))
                .map(|_| any_ops(random, depth - 1))
                .collect(),
        ),
        _ => Op::Outlast(any_ops(random, depth - 1), any_ops(random, depth - 1)),
    };
    (0..random.random_range(1..4))
        .map(|_| any_op(random))
        .collect()
}

fn early_signals(ops: &[Op], names: &mut Vec<String>) {
    for op in ops {
        match op {
            Op::Signal {
                name,
                is_early: true,
            } => names.push(name.to_string()),
            Op::Join(branches) => branches.iter().for_each(|ops| early_signals(ops, names)),
            Op::Outlast(winner, loser) => {
                early_signals(winner, names);
                early_signals(loser, names);
            }
            _ => {}
        }
    }
}

struct Interpreter {
    store: Arc<Wrapped<TimeTravel>>,
    /// What each step that has run recorded.
    ran: Mutex<Vec<String>>,
}

#[a2a_agent]
impl Interpreter {
    async fn run(&self, flow: &mut Flow, ops: Vec<Op>) -> Result<Json<Value>> {
        Ok(Json(self.run_ops(flow, &ops).await?))
    }

    /// Signals to this make the runtime look at the clock.
    #[skill]
    async fn idle(&self, flow: &mut Flow) -> Result<()> {
        Ok(flow.signal("never").await?)
    }
}

impl Interpreter {
    /// Fails as long as the log has fewer than `failures` tries with this key.
    async fn work(&self, turn: &Turn, key: String, failures: usize) -> Result<String> {
        let tries = self
            .store
            .as_text(turn.task_id())
            .await
            .matches(&format!("{key}#"))
            .count();
        let mark = format!("{key}#{tries}");
        self.ran.lock().unwrap().push(mark.clone());
        if tries < failures {
            Err(mark.into())
        } else {
            Ok(mark)
        }
    }

    fn run_ops<'a>(&'a self, flow: &'a mut Flow, ops: &'a [Op]) -> BoxFuture<'a, Result<Value>> {
        Box::pin(async move {
            let mut results = Vec::new();
            for op in ops {
                results.push(self.run_op(flow, op).await?);
            }
            Ok(results.into())
        })
    }

    async fn run_branch(&self, mut branch: Flow, ops: &[Op]) -> Result<Value> {
        self.run_ops(&mut branch, ops).await
    }

    async fn run_op(&self, flow: &mut Flow, op: &Op) -> Result<Value> {
        let turn = flow.as_ref().clone();
        let nap = async |mut branch: Flow, hours: u32| {
            branch.sleep("nap", HOUR * hours).await.map(|()| hours)
        };
        Ok(match op {
            Op::Step | Op::FailingStep => {
                let failures = usize::from(matches!(op, Op::FailingStep));
                let step = flow.step("work", async |key| self.work(&turn, key, failures).await);
                json!(step.await.map_err(|error| error.to_string()))
            }
            Op::Retry(failures) => {
                let retry = flow.retry("work", 3, async |key| {
                    self.work(&turn, key, *failures).await
                });
                json!(retry.await.map_err(|error| error.to_string()))
            }
            Op::Ask => json!(flow.ask::<u8>("number", "Answer").await?),
            Op::ExpiringAsk => json!(flow.ask::<u8>("number", "Ignore").within(HOUR).await?),
            Op::Sleep(hours) => json!(flow.sleep("nap", HOUR * *hours).await?),
            Op::Signal { name, .. } => json!(flow.signal::<String>(&name.to_string()).await?),
            Op::ExpiringSignal => json!(flow.signal::<u8>("absent").within(HOUR).await?),
            Op::Join(branches) => {
                let all: Vec<_> = branches
                    .iter()
                    .map(|ops| self.run_branch(flow.branch("joined"), ops))
                    .collect();
                try_join_all(all).await?.into()
            }
            Op::Outlast(winner, loser) => {
                let winner = self.run_branch(flow.branch("winner"), winner);
                let mut branch = flow.branch("loser");
                let loser = async {
                    self.run_ops(&mut branch, loser).await?;
                    Ok(json!(branch.sleep("for ever", NEVER).await?))
                };
                tokio::select! { won = winner => won, lost = loser => lost }?
            }
            Op::OutrunStep => {
                let winner = self.run_branch(flow.branch("winner"), &[Op::Step]);
                let loser = flow.step("hang", async |_| std::future::pending().await);
                tokio::select! { won = winner => won?, lost = loser => lost? }
            }
            Op::RaceSleeps(one, other) => {
                let one = nap(flow.branch("one"), *one);
                let other = nap(flow.branch("other"), *other);
                json!(tokio::select! { hours = one => hours, hours = other => hours }?)
            }
            Op::CollectSleeps(lengths) => {
                let naps = lengths.iter().map(|hours| nap(flow.branch("nap"), *hours));
                let naps: FuturesUnordered<_> = naps.collect();
                json!(naps.try_collect::<Vec<_>>().await?)
            }
        })
    }
}

/// The memory store, with a clock that the test moves.
struct TimeTravel {
    inner: Arc<dyn Store>,
    clock: Clock,
}

impl TimeTravel {
    async fn log(&self, id: &str) -> TaskLog {
        let scope = Scope {
            agent: "interpreter".into(),
            owner: None,
        };
        self.read(&scope, id.parse().unwrap(), 0)
            .await
            .unwrap()
            .unwrap()
    }

    async fn as_text(&self, id: &str) -> String {
        as_text(&self.log(id).await.entries)
    }
}

fn as_text(entries: &[Arc<LogEntry>]) -> String {
    let steps = entries.iter().filter(|entry| entry.record.kind() == "step");
    steps.map(|entry| json!(entry.record).to_string()).collect()
}

impl Wrapper for TimeTravel {
    fn inner(&self) -> &dyn Store {
        &*self.inner
    }

    fn now(&self) -> Timestamp {
        self.clock.now()
    }
}

/// Runs a program to its end, from its start or from what a crash has left of its log. Returns the
/// whole log, the result, and what the steps that ran recorded.
async fn run(ops: &[Op], left: Option<TaskLog>) -> (TaskLog, Value, Vec<String>) {
    let inner = store::open("memory", &Limits::default()).await.unwrap();
    let store = Arc::new(Wrapped(TimeTravel {
        inner,
        clock: Clock::system(),
    }));
    if let Some(left) = left.clone() {
        store.clock.observe(left.entries.last().unwrap().at);
        store
            .append(Append::new(left.info, Some(0), left.entries))
            .await
            .unwrap();
    }
    let interpreter = Arc::new(Interpreter {
        store: store.clone(),
        ran: Mutex::default(),
    });
    let agent = start(a2a_runtime::serve(interpreter.clone()).store(store.clone())).await;
    let admin = agent.server.admin();
    let idle = agent.begin(for_skill("idle", json!({}))).await;
    let task = match left {
        Some(left) => json!({ "id": left.info.id.to_string() }),
        None => agent.begin(for_skill("run", json!({ "ops": ops }))).await,
    };
    let id = task["id"].as_str().unwrap();

    // After a crash this sends some again. The task may also have ended without needing them.
    let signal = async |name: &str| drop(admin.signal(id, name, name).id(name).await);
    let mut early = Vec::new();
    early_signals(ops, &mut early);
    for name in early {
        signal(&name).await;
    }

    let mut handled = 0;
    let log = eventually("the program ends", async || {
        for _ in 0..200 {
            pause(1).await;
            let log = store.log(id).await;
            let entries = &log.entries;
            let activity = entries.iter().rev().find_map(|entry| entry.activity());
            let status = entries.iter().rfind(|entry| entry.record.state().is_some()).unwrap();
            let Some(Activity::Idle { until }) = activity else { continue };
            if status.record.state().unwrap().is_finished() {
                return Some(log);
            }
            if std::mem::replace(&mut handled, entries.len()) == entries.len() {
                continue;
            }
            let wording = json!(status.record)["status"]["question"]["wording"].clone();
            let soon = until.filter(|until| until.0 - store.now().0 < NEVER.as_micros() as i64 / 2);
            if wording == "Answer" {
                agent.rpc("SendMessage", json!({ "message": answering(&task, "7"), "configuration": { "returnImmediately": true } })).await;
            } else if let Some(until) = soon {
                // Past several timers at once, so that only the log tells their order.
                store.clock.observe(Timestamp(until.0 + 5 * HOUR.as_micros() as i64));
                admin.signal(idle["id"].as_str().unwrap(), "look", ()).await.unwrap();
            } else {
                for wait in entries.iter().filter(|entry| entry.record.kind() == "wait") {
                    let path = json!(wait.path);
                    let own = items(&path).last().unwrap();
                    if own[0] == "signal" && own[1] != "absent" {
                        signal(own[1].as_str().unwrap()).await;
                    }
                }
            }
        }
        None
    })
    .await;

    let task = agent.get(&task).await;
    assert_eq!(state(&task), "COMPLETED", "{ops:?}: {task}");
    agent.server.shutdown().await;
    let ran = interpreter.ran.lock().unwrap().clone();
    (log, task["artifacts"].clone(), ran)
}

/// Returns the number of crashes.
async fn crash_after_every_entry(seed: u64) -> usize {
    let ops = any_ops(&mut StdRng::seed_from_u64(seed), 2);
    let (whole, expected, _) = run(&ops, None).await;
    let mut crashes = 0;
    for length in 1..whole.entries.len() {
        let mut left = whole.clone();
        left.entries.truncate(length);
        if is_cut_within_a_write(&whole.entries[length - 1], &whole.entries[length]) {
            continue;
        }
        let recorded = as_text(&left.entries);
        let (_, result, ran) = run(&ops, Some(left)).await;
        assert_eq!(
            result, expected,
            "seed {seed}, after {length} entries of {ops:?}"
        );
        for mark in ran {
            assert_lacks(&recorded, &mark);
        }
        crashes += 1;
    }
    crashes
}

/// Entries that were pushed at one moment are committed together or not at all.
fn is_cut_within_a_write(last: &LogEntry, next: &LogEntry) -> bool {
    last.at == next.at
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_after_any_entry_changes_no_result_and_repeats_no_recorded_step() {
    let seeds = stream::iter(0..scaled(400) as u64);
    let runs = seeds.map(crash_after_every_entry);
    let crashes: Vec<usize> = runs.buffer_unordered(16).collect().await;
    let total: usize = crashes.iter().sum();
    println!("{} programs, {total} crashes", crashes.len());
    assert!(total > 10 * crashes.len());
}
