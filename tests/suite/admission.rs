//! Refusing work: by the program's own check, while the store stalls, and past a caller's reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use a2a_runtime::store::{self, Append, Pending, Scope, Store, TaskId, TaskLog};
use a2a_runtime::{Auth, Caller, Limits};
use futures_util::future::join_all;
use reqwest::Method;
use tokio::sync::RwLock;

use crate::support::load::heavy;
use crate::support::wrapper::{Wrapped, Wrapper};
use crate::support::*;

on_every_store!(
    the_program_can_refuse_new_tasks_and_nothing_else,
    a_resend_gets_its_task_when_there_is_no_room_for_another,
);

async fn a_resend_gets_its_task_when_there_is_no_room_for_another(place: Place) {
    let agent = place
        .probe_with(|server| server.limits(|limits| limits.running_tasks = 1))
        .await;
    let message = says("hang");
    let task = agent.begin(message.clone()).await;
    assert_has(agent.refused(says("hi")).await, "`running_tasks`");
    assert_eq!(agent.begin(message).await["id"], task["id"]);
}

async fn the_program_can_refuse_new_tasks_and_nothing_else(place: Place) {
    let seen = Arc::new(std::sync::Mutex::new(Vec::new()));
    let asked = seen.clone();
    let admit = async move |caller: Caller, skill: String| {
        let mut asked = asked.lock().unwrap();
        asked.push(format!("{} {skill}", caller.id().unwrap()));
        if asked.len() > 1 {
            return Err(Duration::from_millis(2500));
        }
        Ok(())
    };
    let agent = place
        .probe_with(|server| server.auth(Auth::bearer("token")).admit(admit))
        .await;
    let wire = agent.bearer("token");
    let first = says("ask");
    let task = wire.send(first.clone()).await;

    let params = json!({ "message": for_skill("sum", json!({ "first": 1 })) });
    let part = json!({ "kind": "text", "text": "hi" });
    let legacy = json!({ "message": { "messageId": uuid(), "role": "user", "parts": [part] } });
    let rest = wire
        .request(Method::POST, "/invoke/message:send")
        .json(&params);
    for response in [
        wire.try_call("SendMessage", params.clone()).await,
        wire.try_call("SendStreamingMessage", params.clone()).await,
        wire.try_call("message/stream", legacy).await,
        rest.send().await,
    ] {
        let response = response.unwrap();
        assert_eq!(response.status(), 429);
        assert_eq!(response.headers()["retry-after"], "3");
        assert_has(response.text().await.unwrap(), "takes no new task");
    }

    assert_eq!(wire.send(first).await["id"], task["id"]);
    let answered = wire.send(answering(&task, "Oslo")).await;
    assert_eq!(output(&answered), "Weather in Oslo");
    assert_eq!(wire.call("ListTasks", json!({})).await["totalSize"], 1);
    let seen = seen.lock().unwrap();
    assert_eq!((seen.len(), &*seen[1]), (5, "bearer sum"));
}

#[cfg(feature = "client")]
#[tokio::test]
async fn our_client_waits_as_it_is_told_unless_that_is_long() {
    use a2a_runtime::{Client, ClientError, ErrorKind};

    const HOUR: Duration = Duration::from_secs(3600);
    let tries = Arc::new(AtomicUsize::new(0));
    let counted = tries.clone();
    let admit = async move |_, _| match counted.fetch_add(1, Ordering::SeqCst) {
        0 => Err(Duration::from_secs(2)),
        1 => Ok(()),
        _ => Err(HOUR),
    };
    let agent = probe_with(|server| server.admit(admit)).await;
    let client = Client::connect(&agent.base).await.unwrap();

    let started = std::time::Instant::now();
    assert_eq!(client.send("hi").await.unwrap().text(), "hi");
    assert!(started.elapsed() >= Duration::from_secs(2));
    let Err(ClientError::Refused(refusal)) = client.send("hi").await else {
        panic!("it was not refused");
    };
    assert_eq!(
        (refusal.kind, refusal.retry_after),
        (ErrorKind::RateLimited, Some(HOUR))
    );
    assert_eq!(tries.load(Ordering::SeqCst), 3);
}

/// A store whose appends wait for as long as `disk` is locked.
struct Stalling {
    inner: Arc<dyn Store>,
    disk: RwLock<()>,
    appends: AtomicUsize,
}

impl Wrapper for Stalling {
    fn inner(&self) -> &dyn Store {
        &*self.inner
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        self.appends.fetch_add(1, Ordering::SeqCst);
        Box::pin(async {
            drop(self.disk.read().await);
            self.inner.append(append).await
        })
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stalled_store_gives_503_and_bad_health_in_place_of_a_queue() {
    let place = Place::sqlite();
    let store = Arc::new(Wrapped(Stalling {
        inner: store::open(&place.name, &Limits::default()).await.unwrap(),
        disk: RwLock::new(()),
        appends: AtomicUsize::new(0),
    }));
    let room = scaled(100);
    let server = a2a_runtime::serve(Probe::default()).store(store.clone());
    let agent = start(server.limits(|limits| limits.open_task_bytes = room * 1_002_000)).await;
    let health =
        async |status: u16| (agent.fetch("/health").await.status() == status).then_some(());

    let stall = store.disk.write().await;
    let mut sends = Vec::new();
    for _ in 0..heavy(240) {
        let wire = agent.wire.clone();
        let configuration = json!({ "returnImmediately": true, "historyLength": 0 });
        let message = says(&format!("direct {}", "x".repeat(1_000_000)));
        let params = json!({ "message": message, "configuration": configuration });
        let queued = store.appends.load(Ordering::SeqCst);
        let send = tokio::spawn(async move { wire.rpc("SendMessage", params).await });
        let is_in = || send.is_finished() || store.appends.load(Ordering::SeqCst) > queued;
        eventually("it is queued or refused", async || is_in().then_some(())).await;
        sends.push(send);
    }
    let queued = store.appends.load(Ordering::SeqCst);
    assert!((1..=room).contains(&queued), "{queued}");
    eventually("health is bad", async || health(503).await).await;
    let small = agent.try_call("SendMessage", json!({ "message": says("hi") }));
    assert_eq!(small.await.unwrap().status(), 503);

    drop(stall);
    let mut taken = 0;
    for send in sends {
        match send.await.unwrap().get("error") {
            Some(error) => assert_has(error, "UNAVAILABLE"),
            None => taken += 1,
        }
    }
    assert_eq!(taken, queued);
    eventually("health is good", async || health(200).await).await;
    assert_eq!(output(&agent.say("hi").await), "hi");
}

/// A store whose reads take long enough to overlap.
struct SlowReads {
    inner: Arc<dyn Store>,
    under_way: AtomicUsize,
    most_at_once: AtomicUsize,
}

impl Wrapper for SlowReads {
    fn inner(&self) -> &dyn Store {
        &*self.inner
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        Box::pin(async move {
            let at_once = self.under_way.fetch_add(1, Ordering::SeqCst) + 1;
            self.most_at_once.fetch_max(at_once, Ordering::SeqCst);
            pause(50).await;
            self.under_way.fetch_sub(1, Ordering::SeqCst);
            self.inner.read(scope, id, from).await
        })
    }
}

#[tokio::test]
async fn cancels_and_answers_count_among_the_four_reads_of_a_caller() {
    let store = Arc::new(Wrapped(SlowReads {
        inner: store::open("memory", &Limits::default()).await.unwrap(),
        under_way: AtomicUsize::new(0),
        most_at_once: AtomicUsize::new(0),
    }));
    let server = a2a_runtime::serve(Probe::default()).store(store.clone());
    let agent = start(server.auth(Auth::bearer("token"))).await;
    let caller = agent.bearer("token");
    let ask = |_| caller.send(for_skill("sum", json!({ "first": 1 })));
    let tasks = join_all((0..24).map(ask)).await;
    let (to_cancel, to_answer) = tasks.split_at(12);

    let cancels = join_all(to_cancel.iter().map(|task| caller.cancel(task)));
    let answers = join_all(
        to_answer
            .iter()
            .map(|task| caller.send(answering(task, "2"))),
    );
    let (canceled, answered) = tokio::join!(cancels, answers);
    assert!(canceled.iter().all(|it| state(&it["result"]) == "CANCELED"));
    assert!(answered.iter().all(|task| state(task) == "COMPLETED"));
    let most = store.most_at_once.load(Ordering::SeqCst);
    assert!((1..=4).contains(&most), "{most}");
}
