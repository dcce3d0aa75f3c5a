//! Three replicas go from old code to new and are killed meanwhile, under flows of every wait.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::{Method, Response};
use tokio::sync::watch;
use tokio::task::block_in_place;
use tokio::time::timeout;

use crate::support::shop::Shop;
use crate::support::*;

#[derive(Clone, Copy)]
enum Fault {
    Kill(usize),
    Upgrade(usize),
}

/// Each meets a wave of flows that has just begun, and the earlier waves further on.
const FAULTS: [Fault; 12] = [
    Fault::Kill(0),
    Fault::Kill(1),
    Fault::Upgrade(0),
    Fault::Kill(2),
    Fault::Kill(0),
    Fault::Kill(1),
    Fault::Upgrade(1),
    Fault::Kill(1),
    Fault::Kill(2),
    Fault::Kill(0),
    Fault::Upgrade(2),
    Fault::Kill(2),
];

/// A caller behind a load balancer, who tries again until a replica has answered.
struct Customer<'a> {
    replicas: &'a Mutex<Vec<Wire>>,
    random: StdRng,
}

impl Customer<'_> {
    async fn insist<T>(&mut self, attempt: impl AsyncFn(Wire) -> Option<T>) -> T {
        for _ in 0..200 {
            let wire = self.replicas.lock().unwrap()[self.random.random_range(0..3)].clone();
            if let Ok(Some(outcome)) = timeout(Duration::from_secs(20), attempt(wire)).await {
                return outcome;
            }
            pause(200).await;
        }
        panic!("no replica answered");
    }

    async fn send(&mut self, message: Value, at_once: bool) -> Value {
        let params =
            json!({ "message": message, "configuration": { "returnImmediately": at_once } });
        let attempt = async |wire: Wire| {
            let response = wire.try_call("SendMessage", params.clone()).await.ok()?;
            let reply: Value = response.json().await.ok()?;
            reply.pointer("/result/task").cloned()
        };
        self.insist(attempt).await
    }

    async fn pay(&mut self, task: &Value, amount: u64) {
        let path = format!("/paid/{}/{amount}", task["id"].as_str().unwrap());
        let attempt = async |wire: Wire| {
            let response = wire.request(Method::POST, &path).send().await;
            response.and_then(Response::error_for_status).ok()
        };
        self.insist(attempt).await;
    }

    /// One signal comes early, and twice. The other comes while the flow works or sleeps.
    async fn travel(&mut self, number: u64) -> Value {
        let request = for_skill("journey", json!({ "nap": nap_millis(number) }));
        let task = self.send(request, false).await;
        assert_eq!(status_text(&task), "How many?", "{task}");
        self.pay(&task, number).await;
        self.send(answering(&task, &number.to_string()), true).await;
        self.pay(&task, number).await;
        pause(self.random.random_range(0..2000)).await;
        self.pay(&task, number + 1).await;
        task
    }
}

fn nap_millis(number: u64) -> u64 {
    200 + number * 37 % 1500
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn no_flow_timer_or_signal_suffers_from_kills_and_a_rolling_deploy() {
    let flows = scaled(1000);
    let shop = Shop::on(Place::postgres());
    let mut releases = ["old"; 3];
    let mut replicas = releases.map(|release| shop.start(release, &[]));
    let wires = Mutex::new(replicas.iter().map(|it| it.wire.clone()).collect());
    let wave = watch::Sender::new(0);

    let customers = (0..flows).map(async |number| {
        let mut waves = wave.subscribe();
        let own = number % FAULTS.len();
        waves.wait_for(|wave| *wave >= own).await.unwrap();
        let mut customer = Customer {
            replicas: &wires,
            random: StdRng::seed_from_u64(number as u64),
        };
        pause(customer.random.random_range(0..1500)).await;
        customer.travel(number as u64).await
    });
    let faults = async {
        for (round, fault) in FAULTS.into_iter().enumerate() {
            wave.send_replace(round);
            pause(1500).await;
            let (Fault::Kill(place) | Fault::Upgrade(place)) = fault;
            if let Fault::Upgrade(_) = fault {
                releases[place] = "new";
                // On a slow machine, no flow may have met both releases yet.
                if !releases.contains(&"old") {
                    let declined = "a2a_entries WHERE kind = 'released' AND body LIKE '%declined%'";
                    shop.counts(declined, 1).await;
                }
                replicas[place].terminate().await;
            }
            replicas[place].kill();
            replicas[place] = block_in_place(|| shop.start(releases[place], &[]));
            wires.lock().unwrap()[place] = replicas[place].wire.clone();
        }
    };
    let (tasks, ()) = tokio::join!(join_all(customers), faults);

    let ended = "a2a_tasks WHERE state NOT IN ('working', 'input-required')";
    shop.counts(ended, flows as i64).await;
    for (number, task) in (0..).zip(&tasks) {
        let task = replicas[0].get(task).await;
        assert_eq!(state(&task), "COMPLETED", "{task}");
        let result = &task["artifacts"][0]["parts"][0]["data"];
        assert_eq!(result["answer"], number);
        assert_eq!(result["payments"], json!([number, number + 1, null]));
        assert!(result["slept"].as_u64().unwrap() >= nap_millis(number) * 1000);
    }
    let count = |rows: &str| shop.place.number(&format!("SELECT count(*) FROM {rows}"));
    assert_eq!(count("a2a_tasks"), flows as i64);
    assert_eq!(count("a2a_signals") + count("a2a_declines"), 0);
    check_timers(&shop);
    let repeated = check_steps(&shop);

    let released = |reason: &str| {
        count(&format!(
            "a2a_entries WHERE kind = 'released' AND body LIKE '%{reason}%'"
        ))
    };
    let declined = released("declined");
    let stopped = released("stopped");
    let timers = count(r#"a2a_entries WHERE body = '{"woke":{}}'"#);
    println!(
        "{flows} flows, {timers} timers, {stopped} turns stopped by a shutdown, \
         {declined} declined, {repeated} unrecorded steps ran again"
    );
    assert!(timers >= 2 * flows as i64);
    assert!(repeated > 0, "the faults met no step");
}

/// No wait began or ended twice, and none ran out before its time.
fn check_timers(shop: &Shop) {
    let twice = "SELECT count(*) - count(DISTINCT (task_id, kind, path)) FROM a2a_entries
                 WHERE kind IN ('wait', 'woke')";
    assert_eq!(shop.place.number(twice), 0);
    let early = r#"SELECT count(*) FROM a2a_entries wait JOIN a2a_entries woke USING (task_id, path)
                   WHERE wait.kind = 'wait' AND woke.body = '{"woke":{}}'
                   AND (woke.at >= (wait.body::json #>> '{wait,until}')::BIGINT) IS NOT TRUE"#;
    assert_eq!(shop.place.number(early), 0);
}

/// Each step had one key, and did not run once it was recorded. Returns how many ran again before.
fn check_steps(shop: &Shop) -> usize {
    let recorded = shop.place.database.as_ref().unwrap().query(
        "SELECT task_id || ' ' || replace(body::json #>> '{step,name}', 'try', 'charge'), max(at)
         FROM a2a_entries WHERE kind = 'step' GROUP BY 1",
    );
    let mut recorded_at: HashMap<&str, i64> = HashMap::new();
    for line in recorded.lines() {
        let (step, at) = line.split_once('|').unwrap();
        recorded_at.insert(step, at.parse().unwrap());
    }
    let mut keys = HashMap::new();
    let mut repeated = 0;
    for work in shop.all_work() {
        let step = format!("{} {}", work.task, work.name);
        // Old code may have ended a task whose new step had begun and was not recorded.
        match recorded_at.get(&*step) {
            Some(at) => assert!(work.began <= *at, "{work:?} ran after it was recorded"),
            None => assert_eq!(work.name, "audit"),
        }
        if let Some(earlier) = keys.insert(step, work.key.clone()) {
            assert_eq!(earlier, work.key);
            repeated += usize::from(work.name != "charge");
        }
    }
    repeated
}
