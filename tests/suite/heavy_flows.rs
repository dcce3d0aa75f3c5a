//! One caller has more due flows than may run, and another's are woken all the same.

use reqwest::Method;

use crate::support::*;

/// Of 10 places, one caller gets this many.
const SHARE: usize = 8;

on_every_store!(timers_and_signals_do_not_wait_for_another_callers_flows);
on_every_database!(recovery_does_not_wait_for_another_callers_flows);

fn napper(place: &Place, spared: &str) -> Process {
    let variables = [
        ("PROBE_NAPPER", spared),
        ("PROBE_CALLERS", "1"),
        ("PROBE_RUNNING_TASKS", "10"),
    ];
    Process::probe(&place.name, &variables)
}

async fn hanging(agent: &Process, name: &str, count: usize) {
    eventually("the flows hang", async || {
        let found = agent.log().matches(&format!("{name} hangs")).count();
        (found >= count).then_some(())
    })
    .await;
}

/// Begins a flow that waits for a signal, and returns once it holds no place.
async fn begin_waiting(caller: &Wire, text: &str) -> Value {
    let mut events = caller.stream(says(text)).await;
    let task = events.next().await.unwrap()["task"].take();
    // This status is committed just before the suspension.
    events.next().await.unwrap();
    task
}

async fn signal(agent: &Wire, task: &Value) {
    let path = format!("/go/{}", task["id"].as_str().unwrap());
    let sent = agent.request(Method::POST, &path).send().await;
    assert_eq!(sent.unwrap().status(), 200);
}

/// Leaves ann with her whole share, and with more that are due before anybody else's.
async fn overload(agent: &Process) -> Vec<Value> {
    let ann = agent.bearer("of-ann");
    let mut tasks = Vec::new();
    for _ in 0..30 {
        tasks.push(begin_waiting(&ann, "signal ann").await);
    }
    for task in &tasks {
        signal(agent, task).await;
    }
    hanging(agent, "ann", SHARE).await;
    tasks
}

async fn timers_and_signals_do_not_wait_for_another_callers_flows(place: Place) {
    let agent = napper(&place, "nobody");
    let of_ann = overload(&agent).await;

    let bob = agent.bearer("of-bob");
    let napping = bob.begin(says("nap")).await;
    assert_eq!(output(&bob.settled(&napping).await), "done");
    let waiting = begin_waiting(&bob, "signal").await;
    signal(&agent, &waiting).await;
    assert_eq!(output(&bob.settled(&waiting).await), "done");

    // Her other flows go on as she makes room.
    let (last, others) = of_ann.split_last().unwrap();
    let ann = agent.bearer("of-ann");
    let newest = ann.begin(says("nap")).await;
    for task in others {
        ann.cancel(task).await;
    }
    assert_eq!(output(&ann.settled(&newest).await), "done");
    assert_eq!(state(&ann.get(last).await), "WORKING");
}

async fn recovery_does_not_wait_for_another_callers_flows(place: Place) {
    let mut agent = napper(&place, "nobody");
    overload(&agent).await;
    // These run in the places of new tasks, so that more are recovered than there is room for.
    for _ in 0..4 {
        agent.bearer("of-ann").begin(says("now ann")).await;
    }
    let of_bob = agent.bearer("of-bob").begin(says("now bob")).await;
    hanging(&agent, "bob", 1).await;
    agent.kill();
    if place.database.is_some() {
        // This spares the wait for the lease to lapse.
        place.execute("DELETE FROM a2a_replicas");
    }

    let agent = napper(&place, "bob");
    let recovered = agent.bearer("of-bob").settled(&of_bob).await;
    assert_eq!(output(&recovered), "done");
    hanging(&agent, "ann", SHARE).await;
    assert_eq!(agent.log().matches("ann hangs").count(), SHARE);
}
