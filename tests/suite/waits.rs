//! Flows that wait for a time, a signal or an answer with a deadline, and that retry and branch.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Answer, FailureKind, Message, TaskState};
use futures_util::future::join_all;

use crate::support::*;

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Default)]
struct Waiter {
    /// The keys of the steps that have run.
    keys: Mutex<Vec<String>>,
}

impl Waiter {
    /// Returns how many steps have run, with this one.
    fn work(&self, key: String) -> usize {
        let mut keys = self.keys.lock().unwrap();
        keys.push(key);
        keys.len()
    }

    fn keys(&self) -> Vec<String> {
        self.keys.lock().unwrap().clone()
    }
}

/// Waits in every way.
#[a2a_agent]
impl Waiter {
    /// Sleeps so many times.
    #[skill]
    async fn sleep(&self, flow: &mut Flow, turn: &Turn, times: u32, millis: u64) -> Result<()> {
        for time in 0..times {
            turn.write(format!("{time},")).await?;
            turn.progress(format!("sleep {time}")).await?;
            flow.sleep("rest", Duration::from_millis(millis)).await?;
        }
        Ok(turn.write("awake").await?)
    }

    /// Collects signals until one does not come in time.
    #[skill]
    async fn collect(&self, flow: &mut Flow, count: usize, millis: u64) -> Result<String> {
        let mut values = Vec::new();
        while values.len() < count {
            let signal = flow
                .signal::<u32>("paid")
                .within(Duration::from_millis(millis));
            match signal.await {
                Ok(Some(value)) => values.push(value.to_string()),
                Ok(None) => break,
                Err(error) => values.push(error.to_string()),
            }
        }
        Ok(values.join(" "))
    }

    /// Asks first, and takes its signals later.
    #[skill]
    async fn later(&self, flow: &mut Flow) -> Result<String> {
        flow.ask::<String>("name", "Who?").await?;
        let first: u32 = flow.signal("paid").await?;
        let second: u32 = flow
            .signal("paid")
            .within(Duration::ZERO)
            .await?
            .unwrap_or(0);
        Ok(format!("{first} {second}"))
    }

    /// Asks for a small sum with a deadline, and then for a large one.
    #[skill]
    async fn approve(&self, flow: &mut Flow, millis: u64) -> Result<String> {
        let small = flow.ask::<bool>("small", "Pay 5?");
        let small = small.within(Duration::from_millis(millis)).await?;
        let large: bool = flow.ask("large", "Pay 5000?").await?;
        Ok(format!("{small:?} {large}"))
    }

    /// Fails until a try has this number.
    #[skill]
    async fn flaky(&self, flow: &mut Flow, works_at: usize, rejects: bool) -> Result<String> {
        let pay = async |key| match self.work(key) {
            tries if tries == works_at && rejects => Err(Rejected::new("no funds").into()),
            tries if tries == works_at => Ok(tries),
            tries => Err(format!("down {tries}").into()),
        };
        Ok(flow.retry("pay", 4, pay).await?.to_string())
    }

    /// Asks in two branches, and sleeps in a third.
    #[skill]
    async fn trip(&self, flow: &mut Flow) -> Result<String> {
        let book = async |mut branch: Flow, what: &str| -> Result<String> {
            branch.step("look", async |key| Ok(self.work(key))).await?;
            Ok(branch.ask("which", format!("Which {what}?")).await?)
        };
        let hotel = book(flow.branch("hotel"), "room");
        let flight = book(flow.branch("flight"), "seat");
        let mut reminder = flow.branch("reminder");
        let remind = async {
            reminder.sleep("wait", DAY).await?;
            reminder
                .step("remind", async |key| Ok(self.work(key)))
                .await?;
            Ok(())
        };
        let (room, seat, ()) = tokio::try_join!(hotel, flight, remind)?;
        Ok(format!("{room} {seat}"))
    }

    /// Races a signal against a day, until the signal wins.
    #[skill]
    async fn race(&self, flow: &mut Flow) -> Result<String> {
        let mut payment = flow.branch("payment");
        let mut clock = flow.branch("clock");
        flow.ask::<String>("ready", "Ready?").await?;
        for days in 0.. {
            tokio::select! {
                paid = payment.signal::<u32>("paid") => return Ok(format!("{} after {days}", paid?)),
                slept = clock.sleep("day", DAY) => slept?,
            }
        }
        Ok(String::new())
    }

    /// Asks beside a race that a signal and a timer both end meanwhile.
    #[skill]
    async fn crowded(&self, flow: &mut Flow) -> Result<String> {
        let mut payment = flow.branch("payment");
        let mut clock = flow.branch("clock");
        let race = async {
            tokio::select! {
                paid = payment.signal::<u32>("paid") => paid.map(|_| "signal"),
                slept = clock.sleep("day", DAY) => slept.map(|()| "timer"),
            }
        };
        let (winner, _) = tokio::try_join!(race, flow.ask::<String>("name", "Who?"))?;
        let paid = flow.signal::<u32>("paid").within(Duration::ZERO).await?;
        Ok(format!("{winner} {paid:?}"))
    }

    /// Gives up on a step with tokio's own timeout, and then asks.
    #[skill]
    async fn impatient(&self, flow: &mut Flow) -> Result<String> {
        let slow = flow.step("slow", async |key| {
            self.work(key);
            std::future::pending::<Result<()>>().await
        });
        let gave_up = tokio::time::timeout(Duration::from_millis(20), slow)
            .await
            .is_err();
        let name: String = flow.ask("name", "Who?").await?;
        Ok(format!("{gave_up} {name}"))
    }

    /// Works for ever in one branch, until a signal or a day ends it.
    #[skill]
    async fn busy(&self, flow: &mut Flow) -> Result<String> {
        let mut worker = flow.branch("worker");
        let work = worker.step("work", async |key| {
            self.work(key);
            std::future::pending::<Result<()>>().await
        });
        tokio::select! {
            _ = work => Ok("worked".into()),
            stop = flow.signal::<String>("stop").within(DAY) => Ok(format!("{:?}", stop?)),
        }
    }

    /// Has a second step that never ends the first time.
    #[skill]
    async fn stuck(&self, flow: &mut Flow) -> Result<String> {
        flow.step("first", async |key| Ok(self.work(key))).await?;
        let second = flow.step("second", async |key| match self.work(key) {
            2 => std::future::pending().await,
            count => Ok(count),
        });
        Ok(second.await?.to_string())
    }

    /// Uses a branch where it must not.
    #[skill]
    async fn misuse(&self, flow: &mut Flow) -> Result<String> {
        let mut inside = flow.branch("inside");
        let mut spawned = flow.branch("spawned");
        let in_step = flow.step("outer", async |_| Ok(inside.sleep("nap", DAY).await?));
        let in_step = in_step.await.unwrap_err();
        let on_task = tokio::spawn(async move { spawned.sleep("nap", DAY).await });
        Ok(format!("{in_step} {}", on_task.await?.unwrap_err()))
    }
}

async fn waiter() -> (TestAgent, Arc<Waiter>) {
    let waiter = Arc::new(Waiter::default());
    (TestAgent::new(waiter.clone()).await.unwrap(), waiter)
}

fn days(count: u64) -> u64 {
    count * DAY.as_millis() as u64
}

#[track_caller]
fn assert_completed(answer: Answer, text: &str) {
    assert_eq!(
        (answer.state(), &*answer.text()),
        (TaskState::Completed, text)
    );
}

on_every_store!(
    a_sleep_is_never_early_and_leaves_the_answer_open,
    signals_queue_and_a_resend_is_harmless,
    a_question_expires_and_a_late_yes_approves_nothing,
    a_signal_that_races_its_deadline_has_one_winner,
    a_sleeper_holds_no_slot_and_can_be_canceled,
    retries_and_branches_are_stored,
    a_signal_reaches_a_task_that_is_at_work,
);

async fn served(place: &Place) -> (Running, Arc<Waiter>) {
    let waiter = Arc::new(Waiter::default());
    let server = a2a_runtime::serve(waiter.clone()).store(&place.name);
    (start(server).await, waiter)
}

async fn a_sleep_is_never_early_and_leaves_the_answer_open(place: Place) {
    let (agent, _) = served(&place).await;
    let started = Instant::now();
    let message = for_skill("sleep", json!({ "times": 3, "millis": 150 }));
    let events = agent.stream(message).await.rest().await;
    assert!(started.elapsed() >= Duration::from_millis(450));
    let updates = events
        .iter()
        .filter_map(|event| event.get("artifactUpdate"));
    let texts: Vec<_> = updates.map(|update| text_of(&update["artifact"])).collect();
    assert_eq!(texts, ["0,", "1,", "2,", "awake", "0,1,2,awake"]);
    let updates = events.iter().filter_map(|event| event.get("statusUpdate"));
    let notes: Vec<_> = updates.map(status_text).collect();
    assert_eq!(notes, ["sleep 0", "sleep 1", "sleep 2", ""]);
}

async fn signals_queue_and_a_resend_is_harmless(place: Place) {
    let (agent, _) = served(&place).await;
    let admin = agent.server.admin();
    let task = agent.send(for_skill("later", json!({}))).await;
    for (value, event) in [(1, "a"), (9, "a"), (2, "b"), (3, "c")] {
        admin
            .signal(id(&task), "paid", value)
            .id(event)
            .await
            .unwrap();
    }
    admin.signal(id(&task), "other", 7).await.unwrap();
    assert_eq!(output(&agent.send(answering(&task, "Ann")).await), "1 2");

    admin.signal(id(&task), "paid", 1).id("a").await.unwrap();
    let late = admin
        .signal(id(&task), "paid", 4)
        .id("d")
        .await
        .unwrap_err();
    assert_eq!(late.kind(), FailureKind::TaskEnded);
    for unknown in [&*uuid(), "nonsense"] {
        let error = admin.signal(unknown, "paid", 1).await.unwrap_err();
        assert_eq!(error.kind(), FailureKind::NoSuchTask);
    }
}

async fn a_question_expires_and_a_late_yes_approves_nothing(place: Place) {
    let (agent, _) = served(&place).await;
    let task = agent
        .send(for_skill("approve", json!({ "millis": 200 })))
        .await;
    assert_eq!(status_text(&task), "Pay 5?");
    let is_asked = async || (status_text(&agent.get(&task).await) == "Pay 5000?").then_some(());
    eventually("the next question", is_asked).await;

    let repeated = agent.send(answering(&task, "yes")).await;
    assert!(
        status_text(&repeated).ends_with("again. Pay 5000?"),
        "{repeated}"
    );
    assert_eq!(
        output(&agent.send(answering(&task, "no")).await),
        "None false"
    );
}

async fn a_signal_that_races_its_deadline_has_one_winner(place: Place) {
    let (agent, _) = served(&place).await;
    let admin = agent.server.admin();
    let race = async |delay: u64| {
        let task = agent
            .begin(for_skill("collect", json!({ "count": 1, "millis": 100 })))
            .await;
        pause(delay).await;
        let sent = admin.signal(id(&task), "paid", 7).await;
        let won = output(&agent.settled(&task).await) == "7";
        let details = admin.task(id(&task)).await.unwrap();
        let endings: Vec<_> = details
            .log()
            .filter(|it| it.record.kind() == "woke")
            .collect();
        assert_eq!(endings.len(), 1);
        assert_eq!(json!(endings[0].record)["woke"]["signal"].is_number(), won);
        assert!(sent.is_ok() || !won);
    };
    join_all((0..40).map(|nth| race(nth * 5))).await;
}

async fn a_sleeper_holds_no_slot_and_can_be_canceled(place: Place) {
    let server = a2a_runtime::serve(Waiter::default()).store(&place.name);
    let agent = start(server.limits(|limits| limits.running_tasks = 2)).await;
    let admin = agent.server.admin();
    let mut tasks = Vec::new();
    for _ in 0..6 {
        let task = agent
            .begin(for_skill("sleep", json!({ "times": 1, "millis": days(7) })))
            .await;
        eventually("it is suspended", async || {
            let details = admin.task(id(&task)).await.unwrap();
            (details.log().last()?.record.kind() == "suspended").then_some(())
        })
        .await;
        tasks.push(task);
    }
    let asleep = agent.get(&tasks[0]).await;
    assert_eq!(
        (state(&asleep), &*status_text(&asleep)),
        ("WORKING", "sleep 0")
    );
    assert_eq!(
        agent.refused(answering(&asleep, "hurry")).await["code"],
        -32004
    );

    assert_eq!(state(&agent.cancel(&tasks[0]).await["result"]), "CANCELED");
    let canceled = admin.cancel(id(&tasks[1])).await.unwrap();
    assert_eq!(canceled.status.state, TaskState::Canceled);
    let again = admin.cancel(id(&tasks[1])).await.unwrap_err();
    assert_eq!(again.kind(), FailureKind::TaskEnded);
}

async fn retries_and_branches_are_stored(place: Place) {
    let (agent, waiter) = served(&place).await;
    let paid = agent
        .send(for_skill(
            "flaky",
            json!({ "works_at": 2, "rejects": false }),
        ))
        .await;
    assert_eq!(output(&paid), "2");
    let task = agent.send(for_skill("trip", json!({}))).await;
    assert_eq!(status_text(&task), "Which room?");
    assert_eq!(
        status_text(&agent.send(answering(&task, "12")).await),
        "Which seat?"
    );
    assert_eq!(waiter.keys().len(), 4);
}

async fn a_signal_reaches_a_task_that_is_at_work(place: Place) {
    let (agent, waiter) = served(&place).await;
    let task = agent.begin(for_skill("busy", json!({}))).await;
    eventually("it works", async || waiter.keys().pop()).await;
    agent
        .server
        .admin()
        .signal(id(&task), "stop", "now")
        .await
        .unwrap();
    assert_eq!(output(&agent.settled(&task).await), r#"Some("now")"#);
}

#[tokio::test]
async fn a_week_of_sleeps_passes_at_once_and_through_a_restart() {
    let (mut agent, _) = waiter().await;
    let asleep = agent
        .call("sleep", json!({ "times": 7, "millis": days(1) }))
        .await
        .unwrap();
    assert_eq!(asleep.state(), TaskState::Working);
    assert_eq!(
        agent.advance(DAY * 6).await.unwrap().state(),
        TaskState::Working
    );
    assert_eq!(agent.restart().await.unwrap().state(), TaskState::Working);
    assert_completed(agent.advance(DAY).await.unwrap(), "0,1,2,3,4,5,6,awake");

    let message = Message::from(json!({ "times": 1, "millis": u64::MAX })).for_skill("sleep");
    assert_eq!(
        agent.stream(message).await.unwrap().1.state(),
        TaskState::Working
    );
    assert_eq!(agent.cancel().await.unwrap().state(), TaskState::Canceled);
}

#[tokio::test]
async fn a_signal_of_the_wrong_type_is_an_error_in_the_flow() {
    let (mut agent, _) = waiter().await;
    agent
        .call("collect", json!({ "count": 3, "millis": days(1) }))
        .await
        .unwrap();
    agent.signal("paid", "a lot").await.unwrap();
    assert_eq!(
        agent.signal("paid", 5).await.unwrap().state(),
        TaskState::Working
    );
    let expired = agent.advance(DAY).await.unwrap();
    assert_completed(expired, "the signal `paid` does not fit its type 5");
}

#[tokio::test]
async fn an_answer_that_names_the_new_question_is_taken_at_once() {
    let (mut agent, _) = waiter().await;
    let question_id = |answer: &Answer| {
        answer.task().status.message.as_ref().unwrap().metadata["questionId"].clone()
    };
    let naming = |id: Value| {
        let mut message = Message::from("yes");
        message.metadata.insert("questionId".into(), id);
        message
    };
    let small = agent
        .call("approve", json!({ "millis": days(1) }))
        .await
        .unwrap();
    let large = agent.advance(DAY).await.unwrap();
    assert_completed(
        agent.send(naming(question_id(&large))).await.unwrap(),
        "None true",
    );

    agent
        .call("approve", json!({ "millis": days(1) }))
        .await
        .unwrap();
    agent.advance(DAY).await.unwrap();
    for _ in 0..2 {
        let refused = agent.send(naming(question_id(&small))).await.unwrap();
        assert_eq!(refused.text(), "That answers another question. Pay 5000?");
    }
}

#[tokio::test]
async fn an_unclear_answer_is_asked_for_in_plain_words_and_gains_no_time() {
    let (mut agent, _) = waiter().await;
    agent
        .call("approve", json!({ "millis": days(2) }))
        .await
        .unwrap();
    agent.advance(DAY).await.unwrap();
    let again = agent.send("Yes please").await.unwrap();
    assert_eq!(again.text(), "Please answer yes or no. Pay 5?");
    assert_eq!(agent.advance(DAY).await.unwrap().text(), "Pay 5000?");

    let for_text = agent.call("later", "").await.unwrap();
    assert_eq!(
        json!(for_text.parts().collect::<Vec<_>>()),
        json!([{ "text": "Who?" }])
    );
}

#[tokio::test]
async fn a_retry_keeps_its_key_and_its_pauses_grow() {
    let (mut agent, waiter) = waiter().await;
    agent
        .call("flaky", json!({ "works_at": 4, "rejects": false }))
        .await
        .unwrap();
    agent.advance(Duration::from_secs(3)).await.unwrap();
    assert_eq!(waiter.keys().len(), 3);
    assert_completed(agent.advance(Duration::from_secs(4)).await.unwrap(), "4");
    assert!(waiter.keys().iter().all(|key| *key == waiter.keys()[0]));

    agent
        .call("flaky", json!({ "works_at": 0, "rejects": false }))
        .await
        .unwrap();
    assert_eq!(agent.advance(DAY).await.unwrap().state(), TaskState::Failed);
    assert_eq!(
        agent.failure().await.unwrap().unwrap(),
        "the step `pay` failed: down 8"
    );

    agent
        .call("flaky", json!({ "works_at": 10, "rejects": true }))
        .await
        .unwrap();
    let rejected = agent.advance(DAY).await.unwrap();
    assert_eq!(
        (rejected.state(), waiter.keys().len()),
        (TaskState::Rejected, 10)
    );
}

#[tokio::test]
async fn questions_go_out_one_at_a_time_and_hold_back_timers() {
    let (mut agent, waiter) = waiter().await;
    assert_eq!(agent.call("trip", "").await.unwrap().text(), "Which room?");
    assert_eq!(agent.advance(DAY * 2).await.unwrap().text(), "Which room?");
    let looked = waiter.keys();
    assert!(looked.len() == 2 && looked[0] != looked[1]);
    assert_eq!(agent.send("12").await.unwrap().text(), "Which seat?");
    assert_eq!(waiter.keys().len(), 3);
    assert_completed(agent.send("3A").await.unwrap(), "12 3A");
}

#[tokio::test]
async fn a_race_has_the_same_winners_in_every_replay() {
    let (mut agent, _) = waiter().await;
    agent.call("race", "").await.unwrap();
    agent.send("yes").await.unwrap();
    agent.advance(DAY * 20).await.unwrap();
    assert_completed(agent.signal("paid", 5).await.unwrap(), "5 after 20");
}

#[tokio::test]
async fn a_signal_whose_wait_lost_a_race_is_kept_for_the_next() {
    let (mut agent, _) = waiter().await;
    agent.call("crowded", "").await.unwrap();
    agent.advance(DAY).await.unwrap();
    agent.signal("paid", 5).await.unwrap();
    assert_completed(agent.send("Ann").await.unwrap(), "timer Some(5)");

    agent.call("crowded", "").await.unwrap();
    agent.signal("paid", 5).await.unwrap();
    agent.advance(DAY).await.unwrap();
    assert_completed(agent.send("Ann").await.unwrap(), "signal None");
}

#[tokio::test]
async fn a_step_that_was_dropped_never_runs_again() {
    let (mut agent, waiter) = waiter().await;
    assert_eq!(agent.call("impatient", "").await.unwrap().text(), "Who?");
    assert_completed(agent.send("Ann").await.unwrap(), "true Ann");
    assert_eq!(waiter.keys().len(), 1);
}

#[tokio::test]
async fn a_deadline_passes_while_another_branch_works() {
    let (mut agent, waiter) = waiter().await;
    agent
        .start(Message::from("").for_skill("busy"))
        .await
        .unwrap();
    eventually("it works", async || waiter.keys().pop()).await;
    assert_completed(agent.advance(DAY).await.unwrap(), "None");
}

#[tokio::test]
async fn a_restart_within_a_step_runs_only_that_step_again_with_its_key() {
    let (mut agent, waiter) = waiter().await;
    let started = agent.start(Message::from("").for_skill("stuck")).await;
    assert_eq!(started.unwrap().state(), TaskState::Working);
    eventually("it is stuck", async || waiter.keys().get(1).cloned()).await;
    assert_completed(agent.restart().await.unwrap(), "3");
    let keys = waiter.keys();
    assert!(keys[0] != keys[1] && keys[1] == keys[2]);
}

#[tokio::test]
async fn a_branch_inside_a_step_or_on_another_task_is_an_error() {
    let (mut agent, _) = waiter().await;
    let errors = agent.call("misuse", "").await.unwrap().text();
    assert_eq!(
        errors.matches("`nap` cannot run here").count(),
        2,
        "{errors}"
    );
}

#[tokio::test]
async fn an_admin_works_across_callers_and_agents() {
    let server = in_memory(Waiter::default()).and(Probe::default());
    let running = start(server.auth(a2a_runtime::Auth::bearer_tokens([("ann", "a")]))).await;
    let probe = Wire::new(&format!("{}/probe", running.base)).bearer("a");
    let task = probe.say("fail").await;
    let admin = running.server.admin();

    let details = admin.task(id(&task)).await.unwrap();
    assert_eq!((details.owner(), details.skill()), (Some("ann"), "run"));
    assert_eq!(json!(details.task()), task);
    assert_has(details.failure().unwrap(), crate::probe::SECRET);
    assert_eq!(
        admin
            .agent("probe")
            .task(id(&task))
            .await
            .unwrap()
            .log()
            .len(),
        2
    );
    let elsewhere = admin.agent("waiter").task(id(&task)).await.unwrap_err();
    assert_eq!(elsewhere.kind(), FailureKind::NoSuchTask);
    let unknown = admin.agent("nobody").task(id(&task)).await.unwrap_err();
    assert_has(unknown, "the agents are probe, waiter");
}

#[tokio::test]
async fn a_payment_webhook_wakes_the_example_after_a_kill() {
    let place = Place::sqlite();
    let variables = [("A2A_STORE", &*place.name), ("PAYMENT_SECRET", "secret")];
    let launch = || Process::start(&mut Command::new(example("order")), &variables).unwrap();
    let mut shop = launch();
    let task = shop.begin(says("sencha")).await;
    shop.kill();

    let shop = launch();
    let pay = async |secret: &str, event: &str| {
        let request = shop
            .bearer(secret)
            .request(reqwest::Method::POST, &format!("/paid/{}", id(&task)));
        let response = request
            .json(&json!({ "event": event, "cents": 850 }))
            .send()
            .await;
        response.unwrap().status().as_u16()
    };
    assert_eq!(pay("wrong", "1").await, 401);
    assert_eq!(pay("secret", "1").await, 204);
    assert_eq!(
        output(&shop.settled(&task).await),
        "Shipped sencha for 850 cents."
    );
    assert_eq!(
        (pay("secret", "1").await, pay("secret", "2").await),
        (204, 410)
    );
}
