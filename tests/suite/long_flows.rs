//! A flow with a long log waits in memory at first, so that a loop of waits is not quadratic.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Limits, TaskState};

use crate::support::*;

on_every_store!(
    short_sleeps_cause_no_replay_and_are_no_running_time,
    separate_signals_cause_no_replay_until_they_stop,
);

#[derive(Default)]
struct Looper {
    runs: AtomicUsize,
    rounds: AtomicUsize,
}

impl Looper {
    async fn begin(&self, turn: &Turn, notes: usize) -> Result<()> {
        self.runs.fetch_add(1, Ordering::SeqCst);
        for number in 0..notes {
            turn.tape().note(number).await?;
        }
        Ok(())
    }

    async fn count_round(&self, flow: &mut Flow) -> Result<()> {
        let count = async |_| Ok(self.rounds.fetch_add(1, Ordering::SeqCst));
        flow.step("count", count).await?;
        Ok(())
    }

    async fn reaches(&self, rounds: usize) {
        let has_reached = async || (self.rounds.load(Ordering::SeqCst) >= rounds).then_some(());
        eventually("the flow goes round", has_reached).await;
    }

    fn runs(&self) -> usize {
        self.runs.load(Ordering::SeqCst)
    }
}

/// Waits in loops, after writing so many notes.
#[a2a_agent]
impl Looper {
    /// Sleeps for each of these milliseconds.
    #[skill]
    async fn sleep(
        &self,
        flow: &mut Flow,
        turn: &Turn,
        notes: usize,
        naps: Vec<u64>,
    ) -> Result<()> {
        self.begin(turn, notes).await?;
        for millis in naps {
            flow.sleep("nap", Duration::from_millis(millis)).await?;
            self.count_round(flow).await?;
        }
        Ok(())
    }

    /// Adds up signals until one is 0.
    #[skill]
    async fn add(&self, flow: &mut Flow, turn: &Turn, notes: usize) -> Result<String> {
        self.begin(turn, notes).await?;
        let mut sum = 0;
        loop {
            self.count_round(flow).await?;
            match flow.signal::<u32>("add").await? {
                0 => return Ok(sum.to_string()),
                number => sum += number,
            }
        }
    }

    /// Works for a little after each short sleep, without end.
    #[skill]
    async fn poll(&self, flow: &mut Flow, turn: &Turn) -> Result<()> {
        self.begin(turn, 1000).await?;
        loop {
            flow.sleep("nap", Duration::from_millis(40)).await?;
            self.count_round(flow).await?;
            let work = async |_| {
                pause(5).await;
                Ok(())
            };
            flow.step("work", work).await?;
        }
    }

    /// Waits for a signal, and writes notes meanwhile by a timer of its own.
    #[skill]
    async fn fidget(&self, flow: &mut Flow, turn: &Turn) -> Result<()> {
        self.begin(turn, 5000).await?;
        let fidget = async {
            while turn.tape().note("still here").await.is_ok() {
                pause(20).await;
            }
        };
        Ok(tokio::join!(flow.signal("go"), fidget).0?)
    }

    /// Never ends its work, which has short sleeps before it and beside it.
    #[skill]
    async fn hang(&self, flow: &mut Flow, turn: &Turn) -> Result<()> {
        self.begin(turn, 1000).await?;
        flow.sleep("nap", Duration::from_millis(20)).await?;
        let mut beside = flow.branch("beside");
        let tick = async { while beside.sleep("nap", Duration::from_millis(20)).await.is_ok() {} };
        let hang = flow.step::<()>("hang", async |_| std::future::pending().await);
        Ok(tokio::join!(hang, tick).0?)
    }
}

async fn suspension(agent: &Running, task: &Value) {
    eventually("the task is suspended", async || {
        let details = agent.server.admin().task(id(task)).await.unwrap();
        (details.log().last()?.record.kind() == "suspended").then_some(())
    })
    .await;
}

async fn short_sleeps_cause_no_replay_and_are_no_running_time(place: Place) {
    let looper = Arc::new(Looper::default());
    let serve = a2a_runtime::serve(looper.clone()).store(&place.name);
    let agent = start(serve.timeout(Duration::from_secs(5))).await;
    // So many entries stay for 0.6 s. After the longer sleep, the running time is read back.
    let naps = [vec![500; 11], vec![3000, 500]].concat();
    let task = agent.send(for_skill("sleep", json!({ "notes": 3000, "naps": naps })));
    assert_eq!(state(&task.await), "COMPLETED");
    assert_eq!(looper.runs(), 2);
}

async fn separate_signals_cause_no_replay_until_they_stop(place: Place) {
    let looper = Arc::new(Looper::default());
    let agent = start(a2a_runtime::serve(looper.clone()).store(&place.name)).await;
    let admin = agent.server.admin();
    let task = agent.begin(for_skill("add", json!({ "notes": 5000 })));
    let task = task.await;
    for round in 1..=20 {
        looper.reaches(round).await;
        pause(20).await;
        admin.signal(id(&task), "add", round).await.unwrap();
    }
    looper.reaches(21).await;
    // A machine that stalls for a second causes one.
    let runs = looper.runs();
    assert!(runs <= 3, "it ran {runs} times");

    suspension(&agent, &task).await;
    admin.signal(id(&task), "add", 0).await.unwrap();
    assert_eq!(output(&agent.settled(&task).await), "210");
    assert_eq!(looper.runs(), runs + 1);
}

#[tokio::test]
async fn work_among_short_sleeps_still_runs_out_of_time() {
    let agent = start(in_memory(Looper::default()).timeout(Duration::from_millis(500))).await;
    for skill in ["hang", "poll"] {
        let task = agent.begin(for_skill(skill, json!({}))).await;
        assert_has(status_text(&agent.settled(&task).await), "`timeout`");
    }
}

#[tokio::test]
async fn a_handler_that_keeps_stirring_is_suspended_all_the_same() {
    let agent = start(in_memory(Looper::default())).await;
    let task = agent.begin(for_skill("fidget", json!({}))).await;
    suspension(&agent, &task).await;
}

#[tokio::test]
async fn loops_give_up_their_places_when_those_are_scarce() {
    let looper = Arc::new(Looper::default());
    let agent = start(in_memory(looper.clone()).limits(|limits| limits.running_tasks = 1)).await;
    agent.begin(for_skill("poll", json!({}))).await;
    looper.reaches(3).await;
    let other = for_skill("sleep", json!({ "notes": 0, "naps": [1] }));
    let other = agent.begin(other).await;
    assert_eq!(state(&agent.settled(&other).await), "COMPLETED");
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn a_turn_is_counted_by_its_end_and_not_by_a_wait_in_memory() {
    let recorder = metrics_util::debugging::DebuggingRecorder::new();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let agent = start(in_memory(Looper::default())).await;
    let input = json!({ "notes": 1000, "naps": [5, 5] });
    agent.send(for_skill("sleep", input)).await;
    let counted = eventually("the turn is counted", async || {
        let mut all = recorder.snapshotter().snapshot().into_vec().into_iter();
        all.find(|(key, ..)| key.key().name() == "a2a_turns_total")
    });
    assert_has(format!("{:?}", counted.await.0), "completed");
}

#[tokio::test]
async fn a_shutdown_does_not_wait_for_a_flow_that_waits_in_memory() {
    let place = Place::sqlite();
    let looper = Arc::new(Looper::default());
    let patient = |limits: &mut Limits| limits.shutdown_grace = Duration::from_secs(3600);
    let serve = || a2a_runtime::serve(looper.clone()).store(&place.name);
    let agent = start(serve().limits(patient)).await;
    let naps = vec![500; 500];
    let task = agent.begin(for_skill("sleep", json!({ "notes": 5000, "naps": naps })));
    let task = task.await;
    looper.reaches(1).await;
    let stopped = tokio::time::timeout(Duration::from_secs(60), agent.server.shutdown());
    stopped.await.unwrap();

    let rounds = looper.rounds.load(Ordering::SeqCst);
    let agent = start(serve()).await;
    looper.reaches(rounds + 1).await;
    assert_eq!(state(&agent.cancel(&task).await["result"]), "CANCELED");
}

#[tokio::test]
async fn under_test_only_the_test_moves_the_clock() {
    let looper = Arc::new(Looper::default());
    let mut agent = TestAgent::new(looper.clone()).await.unwrap();
    let input = json!({ "notes": 5000, "naps": [900, 900] });
    let sleeping = agent.call("sleep", input).await.unwrap();
    assert_eq!(sleeping.state(), TaskState::Working);
    assert_eq!(looper.rounds.load(Ordering::SeqCst), 0);
    let ended = agent.advance(Duration::from_secs(2)).await.unwrap();
    assert_eq!(ended.state(), TaskState::Completed);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_crash_during_a_wait_in_memory_loses_no_signal() {
    let place = Place::sqlite();
    let looper = Arc::new(Looper::default());
    let agent = start(a2a_runtime::serve(looper.clone()).store(&place.name)).await;
    let task = agent.begin(for_skill("add", json!({ "notes": 5000 })));
    let task = task.await;
    for round in 1..=3 {
        looper.reaches(round).await;
        pause(20).await;
        let admin = agent.server.admin();
        admin.signal(id(&task), "add", round).await.unwrap();
    }
    looper.reaches(4).await;
    pause(20).await;
    let image = place.crash_image();

    let recovered = start(a2a_runtime::serve(Looper::default()).store(&image.name)).await;
    let admin = recovered.server.admin();
    admin.signal(id(&task), "add", 0).await.unwrap();
    assert_eq!(output(&recovered.settled(&task).await), "6");
}

#[cfg(feature = "postgres")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn signals_through_another_replica_reach_a_flow_that_waits_in_memory() {
    let place = Place::postgres();
    let looper = Arc::new(Looper::default());
    let serve = || a2a_runtime::serve(looper.clone()).store(&place.name);
    let (agent, other) = (start(serve()).await, start(serve()).await);
    let admin = other.server.admin();
    let task = agent.begin(for_skill("add", json!({ "notes": 5000 })));
    let task = task.await;
    for (round, number) in (1..).zip([1, 2, 3, 4, 5, 0]) {
        looper.reaches(round).await;
        pause(20).await;
        admin.signal(id(&task), "add", number).await.unwrap();
    }
    assert_eq!(output(&other.settled(&task).await), "15");
    assert!(looper.runs() <= 3, "it ran {} times", looper.runs());
}
