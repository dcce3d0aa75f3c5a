//! Old and new code as replicas on one PostgreSQL, and replicas that are in trouble.

use std::time::{Duration, Instant};

use futures_util::future::join_all;

use crate::support::shop::Shop;
use crate::support::*;

const DECLINED: &str = "left a task to the other replicas";

fn shop() -> Shop {
    Shop::on(Place::postgres())
}

fn ask_for(skill: &str) -> Value {
    for_skill(skill, json!({}))
}

fn image_for(task: &Value) -> Value {
    let image = with_parts(json!([{ "raw": "AAAA", "mediaType": "image/png" }]));
    with(image, "taskId", task["id"].clone())
}

#[track_caller]
fn assert_asked_again(task: &Value, reason: &str, question: &str) {
    assert_eq!(state(task), "INPUT_REQUIRED", "{task}");
    let text = status_text(task);
    assert_has(&text, reason);
    assert_eq!(text.matches("was not taken").count(), 1, "{text}");
    assert!(text.ends_with(question), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_flow_with_a_new_step_takes_its_next_answer_on_an_old_replica() {
    let shop = shop();
    let old = shop.start("old", &[]);
    let task = old.send(ask_for("order")).await;
    let new = shop.start("new", &[]);

    let asked = new.send(answering(&task, "pens")).await;
    assert_eq!(status_text(&asked), "How many?");
    let done = old.send(answering(&task, "3")).await;
    assert_eq!((state(&done), &*output(&done)), ("COMPLETED", "3 pens"));
    assert_eq!(shop.work("stock").len(), 1);
    old.logs("it ended before it reached `stock`").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_answer_that_only_old_code_permitted_is_checked_by_the_code_that_runs_it() {
    let shop = shop();
    let old = [(); 2].map(|()| shop.start("old", &[]));
    let mut new = shop.start("new", &[]);
    let task = new.send(ask_for("order")).await;
    new.send(answering(&task, "pens")).await;
    new.terminate().await;

    // Both old replicas try it before the new one does.
    old[0].bearer("bare").begin(answering(&task, "9")).await;
    old[1].logs(DECLINED).await;
    let new = shop.start("new", &[]);
    let refused = new.settled(&task).await;
    assert_asked_again(&refused, "needs the scope `buy`", "How many?");
    assert_eq!(output(&old[1].send(answering(&task, "3")).await), "3 pens");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn flows_of_a_new_skill_outlast_a_shutdown_beside_an_old_replica() {
    let shop = shop();
    let old = shop.start("old", &[]);
    let mut leaving = shop.start("new", &[]);
    let tasks = join_all((0..20).map(|_| leaving.begin(ask_for("refund")))).await;
    shop.has_begun("check", 20).await;

    leaving.terminate().await;
    shop.counts("a2a_declines", 20).await;
    let _new = shop.start("new", &[]);
    shop.has_begun("check", 40).await;
    shop.open_gate();

    let finish = async |task: &Value| {
        assert_eq!(status_text(&old.settled(task).await), "Why?");
        let done = old.send(answering(task, "broken")).await;
        assert_eq!(output(&done), "refunded: broken");
    };
    join_all(tasks.iter().map(finish)).await;
    assert_eq!(shop.work("check").len(), 40);
    assert_eq!(shop.place.number("SELECT count(*) FROM a2a_declines"), 0);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn an_answer_that_an_old_replica_could_not_check_is_asked_for_again() {
    let shop = shop();
    let old = shop.start("old", &[]);
    let new = shop.start("new", &[]);
    shop.open_gate();

    for (skill, question) in [("refund", "Why?"), ("gift", "For whom?")] {
        let task = new.send(ask_for(skill)).await;
        let refused = old.bearer("bare").send(answering(&task, "Eve")).await;
        assert_asked_again(&refused, "needs the scope `buy`", question);
        let refused = old.send(image_for(&task)).await;
        assert_asked_again(&refused, "does not take \"image/png\"", question);

        let done = old.send(answering(&task, "Bob")).await;
        assert_eq!(state(&done), "COMPLETED");
        assert!(output(&done).ends_with("Bob"), "{done}");
        assert_lacks(output(&done), "Eve");
    }
    assert_eq!(shop.work("gift").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_plain_handler_that_was_left_an_answer_never_runs_twice() {
    let shop = shop();
    let old = shop.start("old", &[]);
    let mut tasks = Vec::new();
    for signal in ["TERM", "KILL"] {
        let mut new = shop.start("new", &[]);
        let task = new.send(ask_for("gift")).await;
        old.begin(answering(&task, "Bob")).await;
        tasks.push(task);
        shop.has_begun("gift", tasks.len()).await;
        new.signal(signal);
        new.exit().await;
    }
    // The old replica cannot know whether the dead one's task is a flow, and passes it on.
    let crashed = "a2a_entries WHERE kind = 'released' AND body LIKE '%crashed%'";
    shop.counts(crashed, 1).await;

    shop.open_gate();
    let _new = shop.start("new", &[]);
    for task in &tasks {
        let failed = old.settled(task).await;
        assert_eq!(state(&failed), "FAILED");
        assert_has(status_text(&failed), "The server stopped");
    }
    assert_eq!(shop.work("gift").len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_task_fails_once_every_live_replica_has_declined_it_for_the_grace() {
    let shop = shop();
    let brief = [("PROBE_DEPLOY_GRACE_MS", "1500")];
    let old = [(); 2].map(|()| shop.start("old", &brief));
    let mut new = shop.start("new", &[("PROBE_RUNNING_TASKS", "1")]);
    shop.open_gate();
    let unknown = new.send(ask_for("refund")).await;
    let changed = new.send(ask_for("order")).await;
    new.send(answering(&changed, "pens")).await;

    // A replica that has not declined keeps them alive, for as long as its lease lasts.
    new.signal("STOP");
    let paused = Instant::now();
    old[0].begin(answering(&unknown, "broken")).await;
    old[0].begin(answering(&changed, "3")).await;
    let reasons = [
        (&unknown, "a skill that the agent no longer has"),
        (&changed, "it ended before it reached `stock`"),
    ];
    for (task, reason) in reasons {
        let failed = old[1].settled(task).await;
        assert_eq!(state(&failed), "FAILED");
        assert_has(status_text(&failed), reason);
        // The lease of 10 s was renewed at most 2 s before the pause.
        assert!(paused.elapsed() > Duration::from_secs(9));
    }
    new.kill();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_task_with_an_entry_of_an_unknown_kind_is_served_and_left_to_others() {
    let shop = shop();
    let agent = shop.start("new", &[]);
    let task = agent.send(ask_for("order")).await;
    shop.place.execute(
        r#"INSERT INTO a2a_entries
           SELECT id, length, agent, owner, updated, 'omen', '{"omen":{"of":1}}' FROM a2a_tasks;
           UPDATE a2a_tasks SET length = length + 1"#,
    );
    assert_eq!(agent.get(&task).await, task);
    assert_eq!(agent.call("ListTasks", json!({})).await["totalSize"], 1);

    let mut stream = agent.stream(answering(&task, "pens")).await;
    agent.logs("written by a newer runtime").await;
    assert_eq!(state(&agent.get(&task).await), "WORKING");
    assert_eq!(state(&agent.cancel(&task).await["result"]), "CANCELED");
    assert_eq!(last_state(&stream.rest().await), "CANCELED");
    assert!(shop.work("stock").is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn one_damaged_task_does_not_keep_the_others_from_being_judged() {
    let shop = shop();
    let mut new = shop.start("new", &[]);
    let tasks = join_all((0..4).map(|_| new.begin(ask_for("refund")))).await;
    shop.has_begun("check", 4).await;
    new.terminate().await;

    let old = shop.start("old", &[("PROBE_DEPLOY_GRACE_MS", "3000")]);
    shop.counts("a2a_declines", 4).await;
    let damaged = tasks[0]["id"].as_str().unwrap();
    shop.place.execute(&format!(
        "UPDATE a2a_entries SET body = '{{' WHERE task_id = '{damaged}' AND seq = 0"
    ));
    shop.counts("a2a_tasks WHERE state = 'failed'", 4).await;
    assert_has(status_text(&old.get(&tasks[1]).await), "no longer has");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_survivor_at_its_limit_settles_the_tasks_of_a_dead_replica() {
    let shop = shop();
    let mut doomed = shop.start("new", &[]);
    let survivor = shop.start("new", &[("PROBE_RUNNING_TASKS", "2")]);
    // One signed-in caller cannot take both places, so the survivor has to be filled by two.
    survivor.begin(says("wait")).await;
    survivor.bearer("of-bob").begin(says("wait")).await;
    assert_has(survivor.refused(says("hi")).await, "running_tasks");
    let plain = doomed.begin(says("wait")).await;
    let flows = join_all((0..5).map(|_| doomed.begin(ask_for("refund")))).await;
    shop.has_begun("check", 5).await;

    doomed.kill();
    let killed = Instant::now();
    assert_eq!(state(&survivor.settled(&plain).await), "FAILED");
    // The flows are of one caller, which gets one of the two places.
    shop.has_begun("check", 6).await;
    let settled = killed.elapsed();
    assert!(settled < Duration::from_secs(15), "{settled:?}");

    // Those that there is no room for wait in the store, where they cost nothing.
    shop.counts("a2a_tasks WHERE due_at IS NOT NULL", 4).await;
    assert_eq!(shop.work("check").len(), 6);
    shop.open_gate();
    for flow in &flows {
        assert_eq!(status_text(&survivor.settled(flow).await), "Why?");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_replica_whose_executor_is_blocked_keeps_its_tasks() {
    let shop = shop();
    let blocked = shop.start("new", &[("TOKIO_WORKER_THREADS", "1")]);
    let other = shop.start("new", &[]);
    let mut tasks = join_all((0..20).map(|_| blocked.begin(says("wait")))).await;
    let flow = blocked.begin(ask_for("refund")).await;
    shop.has_begun("check", 1).await;

    let outlast_the_lease = async {
        shop.has_begun("block", 1).await;
        let expires = shop.place.number("SELECT max(expires) FROM a2a_replicas");
        let long_after = format!("a2a_replicas WHERE a2a_now() > {expires} + 8000000");
        shop.counts(&long_after, 1).await;
        shop.open_gate();
    };
    let (blocking, ()) = tokio::join!(blocked.say("block"), outlast_the_lease);
    tasks.push(blocking);
    for task in &tasks {
        assert_eq!(output(&other.settled(task).await), "done");
    }
    assert_eq!(status_text(&other.settled(&flow).await), "Why?");
    assert_eq!(shop.work("check").len(), 1);
}
