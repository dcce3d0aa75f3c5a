//! A server with the heavy caller `ann`, and the ordinary caller `bob` beside her.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use a2a_runtime::Limits;
use a2a_runtime::store::{self, Append, LogEntry, Record, Scope, TaskInfo};
use futures_util::future::join;
use futures_util::{StreamExt, stream};
use tokio::runtime::Builder;
use tokio::task::JoinHandle;

use super::*;

/// As [`scaled`], and ten times the full size with `FULL_FAULT_RUNS=10`.
pub fn heavy(full: usize) -> usize {
    let times = std::env::var("FULL_FAULT_RUNS").unwrap_or_default();
    scaled(full) * times.parse().unwrap_or(1)
}

/// The probe, with its shared limits scaled as the load is.
pub fn server(place: &Place, variables: &[(&str, &str)]) -> Process {
    let bytes = scaled(256 << 20).to_string();
    let tasks = scaled(20_000).to_string();
    let usual = [
        ("PROBE_CALLERS", "1"),
        ("PROBE_SHARED_BYTES", &bytes),
        ("PROBE_RUNNING_TASKS", &tasks),
    ];
    Process::probe(&place.name, &[&usual, variables].concat())
}

/// Bob, who keeps sending and keeps a task running. Every one of them has to complete.
pub struct Bystander {
    is_done: Arc<AtomicBool>,
    times: JoinHandle<Vec<Duration>>,
}

impl Bystander {
    pub fn beside(agent: &Wire) -> Self {
        let is_done = Arc::new(AtomicBool::new(false));
        let bob = Wire::new(&agent.base).bearer("of-bob");
        let stop = is_done.clone();
        // He has a thread of his own, so that his times are not those of the heavy caller's client.
        let times = tokio::task::spawn_blocking(move || {
            let runtime = Builder::new_current_thread().enable_all().build().unwrap();
            let (times, ()) =
                runtime.block_on(join(keep_sending(&bob, &stop), keep_running(&bob, &stop)));
            times
        });
        Self { is_done, times }
    }

    /// Prints the figures of docs/performance.md, which depend on the machine.
    pub async fn finish(self, agent: Option<&Process>) {
        self.is_done.store(true, Ordering::SeqCst);
        let mut times = self.times.await.unwrap();
        times.sort();
        let median = times[times.len() / 2];
        let slowest = times[times.len() - 1];
        let peak = agent.and_then(Process::peak_mib);
        println!(
            "bob: {} sends, median {median:.0?}, slowest {slowest:.0?}; peak MiB: {peak:?}",
            times.len()
        );
    }
}

async fn keep_sending(bob: &Wire, is_done: &AtomicBool) -> Vec<Duration> {
    let mut times = Vec::new();
    while times.is_empty() || !is_done.load(Ordering::SeqCst) {
        let started = Instant::now();
        assert_eq!(output(&bob.say("hi").await), "hi");
        times.push(started.elapsed());
        pause(10).await;
    }
    times
}

async fn keep_running(bob: &Wire, is_done: &AtomicBool) {
    loop {
        let task = bob.say("count 5 20").await;
        assert_eq!((state(&task), output(&task)), ("COMPLETED", counted(5)));
        if is_done.load(Ordering::SeqCst) {
            return;
        }
    }
}

/// Stores finished tasks of the probe. `task` gives the owner and the text of each.
pub async fn seed(place: &Place, count: usize, task: impl Fn(usize) -> (&'static str, String)) {
    let store = store::open(&place.name, &Limits::default()).await.unwrap();
    let appends = (0..count).map(|number| {
        let (owner, text) = task(number);
        let created = store.now();
        let random = uuid::Uuid::new_v4().as_u128() >> 48;
        let info = TaskInfo {
            id: uuid::Uuid::from_u128((created.0 as u128 / 1000) << 80 | random),
            scope: Scope {
                agent: "probe".into(),
                owner: Some(owner.into()),
            },
            context_id: uuid().into(),
            tape: "tape".into(),
            fixed_tape: false,
            skill: "probe".into(),
            created,
        };
        let records = [
            json!({ "message": { "message": says(&text) } }),
            json!({ "artifact": { "id": "a", "parts": [{ "text": text }] } }),
            json!({ "status": { "state": "TASK_STATE_COMPLETED" } }),
        ];
        let entries = records.map(|record| {
            let record = Record::from_json(&record.to_string()).unwrap();
            Arc::new(LogEntry::new(store.now(), Default::default(), record))
        });
        store.append(Append::new(Arc::new(info), Some(0), entries.into()))
    });
    let outcomes = stream::iter(appends).buffer_unordered(512);
    outcomes.for_each(async |outcome| outcome.unwrap()).await;
    store.close().await;
}

/// Makes `count` calls, 32 at a time.
pub async fn many<T>(count: usize, call: impl AsyncFn() -> T) -> Vec<T> {
    let calls = stream::iter(0..count).map(|_| call());
    calls.buffer_unordered(32).collect().await
}
