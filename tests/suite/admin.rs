//! Finding and erasing tasks with `Admin`, and the limit of an inbox.

use std::time::Duration;

use a2a_runtime::{Auth, FailureKind, FindTasks, Serve, TaskState};

use crate::support::*;

on_every_store!(
    tasks_are_found_across_callers,
    a_caller_is_found_whether_its_tasks_are_close_together_or_far_apart,
    erasure_stops_and_deletes_every_kind_of_task,
    an_inbox_has_a_limit,
);

on_every_database!(a_damaged_task_does_not_end_a_search);

fn two_callers(server: Serve) -> Serve {
    server.auth(Auth::bearer_tokens([("ann", "of-ann"), ("bob", "of-bob")]))
}

/// Pages through a search, two tasks at a time.
async fn all(search: FindTasks) -> Vec<String> {
    let search = search.page_size(2);
    let mut page = search.clone().await.unwrap();
    let mut ids = Vec::new();
    loop {
        ids.extend(page.tasks.iter().map(|task| task.id()));
        match &page.next {
            Some(next) => page = search.clone().after(next).await.unwrap(),
            None => return ids,
        }
    }
}

async fn tasks_are_found_across_callers(place: Place) {
    let agent = place.probe_with(two_callers).await;
    let admin = agent.server.admin();
    let mut tasks = Vec::new();
    for (token, message) in [
        ("of-ann", says("hi")),
        ("of-bob", says("fail")),
        ("of-ann", for_skill("sum", json!({ "first": 1 }))),
        ("of-bob", says("ask")),
        ("of-ann", says("fail")),
    ] {
        tasks.push(agent.bearer(token).send(message).await);
        // Ids have only milliseconds.
        pause(2).await;
    }

    let context = tasks[1]["contextId"].as_str().unwrap();
    for (search, wanted) in [
        (admin.tasks(), vec![4, 3, 2, 1, 0]),
        (admin.tasks().owner("ann"), vec![4, 2, 0]),
        (admin.tasks().state(TaskState::Failed), vec![4, 1]),
        (admin.tasks().state(TaskState::Failed).owner("bob"), vec![1]),
        (admin.tasks().context(context), vec![1]),
        (admin.tasks().skill("sum"), vec![2]),
        (
            admin.tasks().idle_for(Duration::from_millis(1)),
            vec![4, 3, 2, 1, 0],
        ),
        (admin.tasks().idle_for(Duration::from_secs(3600)), vec![]),
        (admin.tasks().idle_for(Duration::MAX), vec![]),
    ] {
        let wanted: Vec<_> = wanted
            .into_iter()
            .map(|place: usize| id(&tasks[place]))
            .collect();
        assert_eq!(all(search).await, wanted);
    }
    let search = || admin.tasks();
    for wrong in [
        search().page_size(0),
        search().after("x"),
        search().owner(""),
    ] {
        assert_eq!(wrong.await.unwrap_err().kind(), FailureKind::Data);
    }
}

async fn a_caller_is_found_whether_its_tasks_are_close_together_or_far_apart(place: Place) {
    let agent = place.probe_with(two_callers).await;
    let ann = agent.bearer("of-ann");
    let bob = agent.bearer("of-bob");
    let mut wanted = Vec::new();
    // So many of her own that the search looks among the next ids before it takes her index.
    for others in [&[0; 50][..], &[20, 0, 0, 0, 100, 0, 0, 0]].concat() {
        futures_util::future::join_all((0..others).map(|_| bob.say("hi"))).await;
        wanted.push(id(&ann.say("hi").await).to_owned());
    }
    wanted.sort();
    wanted.reverse();
    assert_eq!(all(agent.server.admin().tasks().owner("ann")).await, wanted);
}

async fn a_damaged_task_does_not_end_a_search(place: Place) {
    let agent = place.probe_with(two_callers).await;
    let ann = agent.bearer("of-ann");
    let mut wanted = Vec::new();
    for _ in 0..12 {
        wanted.push(id(&ann.say("hi").await).to_owned());
    }
    wanted.sort();
    wanted.reverse();
    for damaged in wanted.drain(1..6) {
        place.execute(&format!(
            "UPDATE a2a_tasks SET state = 'torn' WHERE id = '{damaged}'"
        ));
    }
    let admin = agent.server.admin();
    assert_eq!(all(admin.tasks()).await, wanted);
    assert_eq!(all(admin.tasks().owner("ann")).await, wanted);

    let first = ann.call("ListTasks", json!({ "pageSize": 6 })).await;
    let rest = json!({ "pageToken": first["nextPageToken"] });
    let rest = ann.call("ListTasks", rest).await;
    let count = |page: &Value| page["tasks"].as_array().unwrap().len();
    assert_eq!((count(&first), count(&rest)), (2, 5));
}

async fn erasure_stops_and_deletes_every_kind_of_task(place: Place) {
    let agent = place.probe_with(two_callers).await;
    let admin = agent.server.admin();
    let ann = agent.bearer("of-ann");
    let kept = agent.bearer("of-bob").say("ask").await;
    ann.say("hi").await;
    ann.say("ask").await;
    ann.send(for_skill("sum", json!({ "first": 1 }))).await;
    let mut running = ann.stream(says("hang")).await;
    running.next().await;
    running.next().await;

    assert_eq!(admin.erase("ann").await.unwrap(), 4);
    assert_eq!(last_state(&running.rest().await), "CANCELED");
    assert_eq!(all(admin.tasks()).await, [id(&kept)]);
    assert_eq!(
        state(&agent.bearer("of-bob").get(&kept).await),
        "INPUT_REQUIRED"
    );
    assert_eq!(admin.erase("ann").await.unwrap(), 0);
    assert_eq!(admin.erase("").await.unwrap_err().kind(), FailureKind::Data);
}

async fn an_inbox_has_a_limit(place: Place) {
    let small = |server: Serve| server.limits(|limits| limits.inbox_bytes = 10_000);
    let agent = place.probe_with(small).await;
    let admin = agent.server.admin();
    // A handler that waits for no signal leaves them all in the inbox.
    let task = agent.begin(says("hang")).await;
    for _ in 0..2 {
        admin
            .signal(id(&task), "news", "x".repeat(5000))
            .await
            .unwrap();
    }
    let refusal = admin.signal(id(&task), "news", 1).await.unwrap_err();
    assert_eq!(refusal.kind(), FailureKind::Data);
    assert_has(refusal, "10000 bytes of signals (`inbox_bytes`)");
}
