//! The life of a task, on every store.

use std::sync::atomic::Ordering;
use std::time::Duration;

use a2a_runtime::Auth;
use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    a_send_returns_the_finished_task_and_stores_it,
    any_content_is_stored_exactly,
    a_question_is_answered_with_only_its_task_id,
    a_caller_that_hangs_up_stops_nothing,
    cancel_stops_a_working_or_waiting_task_and_refuses_a_finished_one,
    of_two_answers_at_once_one_wins,
    an_answer_is_taken_as_soon_as_its_question_is_visible,
    a_resent_message_runs_once,
    a_resent_answer_never_answers_the_next_question,
    only_the_same_uuid_caller_and_content_make_a_resend,
    listing_pages_filters_and_counts,
    a_signed_in_caller_lists_all_its_own_tasks,
    a_timeout_counts_only_running_time,
    a_timeout_adds_up_the_turns_of_a_task,
    retention_deletes_idle_conversations_whole,
    retention_trims_a_fixed_tape_task_by_task,
);

async fn a_send_returns_the_finished_task_and_stores_it(place: Place) {
    let agent = place.probe().await;
    let task = agent.say("hello").await;
    assert_eq!((state(&task), &*output(&task)), ("COMPLETED", "hello"));
    assert_eq!(text_of(&task["history"][0]), "hello");
    assert_eq!(task["history"][0]["taskId"], task["id"]);
    assert_eq!(agent.get(&task).await, task);
    assert_eq!(
        uuid::Uuid::parse_str(task["id"].as_str().unwrap())
            .unwrap()
            .get_version_num(),
        7
    );
}

async fn any_content_is_stored_exactly(place: Place) {
    let agent = place.probe().await;
    let odd = "nul \0 \u{ffff}0 '; DROP TABLE a2a_tasks; -- \\u0000 $1 你好🙂 \u{2028}";
    let data =
        json!({ odd: [9007199254740993u64, i64::MIN, 0.1 + 0.2, 2.638344616030823e-256, null] });
    let parts = json!([{ "text": odd }, { "data": data }, { "data": null }, { "raw": "AP8Q", "mediaType": "image/png", "filename": odd }]);
    let task = agent
        .send(with(
            with(with_parts(parts.clone()), "contextId", odd),
            "metadata",
            data.clone(),
        ))
        .await;
    let stored = agent.get(&task).await;
    assert_eq!(
        (
            &stored["history"][0]["parts"],
            &stored["history"][0]["metadata"]
        ),
        (&parts, &data)
    );
    assert_eq!(stored["contextId"], odd);
    assert_eq!(
        agent.call("ListTasks", json!({ "contextId": odd })).await["totalSize"],
        1
    );
}

async fn a_question_is_answered_with_only_its_task_id(place: Place) {
    let agent = place.probe().await;
    let task = agent.say("ask").await;
    assert_eq!(
        (state(&task), &*status_text(&task)),
        ("INPUT_REQUIRED", "Which city?")
    );
    assert_eq!(
        agent
            .refused(with(answering(&task, "Oslo"), "contextId", "another"))
            .await["code"],
        -32602
    );
    assert_eq!(
        agent.refused(with(says("Oslo"), "taskId", uuid())).await["code"],
        -32001
    );

    let done = agent.send(answering(&task, "Oslo")).await;
    assert_eq!(
        (&done["id"], &done["contextId"], &*output(&done)),
        (&task["id"], &task["contextId"], "Weather in Oslo")
    );
    assert_eq!(
        items(&done["history"])
            .iter()
            .map(text_of)
            .collect::<Vec<_>>(),
        ["ask", "Which city?", "Oslo"]
    );
    assert_eq!(
        agent.refused(answering(&task, "Rome")).await["code"],
        -32004
    );

    let working = agent.begin(says("hang")).await;
    assert_eq!(
        agent.refused(answering(&working, "hurry")).await["code"],
        -32004
    );
}

async fn a_caller_that_hangs_up_stops_nothing(place: Place) {
    let agent = place.probe().await;
    let context = uuid();
    tokio::select! {
        task = agent.send(with(says("sleep 1500"), "contextId", &*context)) => panic!("too soon: {task}"),
        () = eventually("it starts", async || (agent.calls() == 1).then_some(())) => {}
    }
    let task = eventually("it is stored", async || {
        agent
            .call("ListTasks", json!({ "contextId": context }))
            .await["tasks"]
            .get(0)
            .cloned()
    })
    .await;
    assert_eq!(output(&agent.settled(&task).await), "finally");
}

async fn cancel_stops_a_working_or_waiting_task_and_refuses_a_finished_one(place: Place) {
    let agent = place.probe().await;
    let mut stream = agent.stream(says("hang")).await;
    let working = stream.next().await.unwrap()["task"].take();
    assert_eq!(
        status_text(&stream.next().await.unwrap()["statusUpdate"]),
        "waiting"
    );
    assert_eq!(state(&agent.cancel(&working).await["result"]), "CANCELED");
    assert_eq!(last_state(&stream.rest().await), "CANCELED");
    eventually("its handler is dropped", async || {
        (agent.probe.dropped.load(Ordering::SeqCst) == 1).then_some(())
    })
    .await;
    assert_eq!(agent.cancel(&working).await["error"]["code"], -32002);

    let waiting = agent.say("ask").await;
    assert_eq!(state(&agent.cancel(&waiting).await["result"]), "CANCELED");
    assert_eq!(
        agent.refused(answering(&waiting, "Oslo")).await["code"],
        -32004
    );
    assert_eq!(
        agent.cancel(&agent.say("done").await).await["error"]["code"],
        -32002
    );
}

async fn of_two_answers_at_once_one_wins(place: Place) {
    let agent = place.probe().await;
    for _ in 0..20 {
        let task = agent.say("ask").await;
        let replies =
            join_all(["Oslo", "Rome"].map(|city| {
                agent.rpc("SendMessage", json!({ "message": answering(&task, city) }))
            }))
            .await;
        let (won, lost): (Vec<_>, Vec<_>) = replies
            .iter()
            .partition(|reply| reply.get("result").is_some());
        assert_eq!((won.len(), &lost[0]["error"]["code"]), (1, &json!(-32004)));
        assert_eq!(agent.get(&task).await, won[0]["result"]["task"]);
    }
}

async fn an_answer_is_taken_as_soon_as_its_question_is_visible(place: Place) {
    let agent = place.probe().await;
    for _ in 0..30 {
        let task = agent.begin(says("ask")).await;
        // With no pause, so that the answer follows the question as closely as it can.
        let deadline = std::time::Instant::now() + Duration::from_secs(60);
        while state(&agent.get(&task).await) != "INPUT_REQUIRED" {
            assert!(std::time::Instant::now() < deadline, "it never asked");
        }
        assert_eq!(
            output(&agent.send(answering(&task, "Oslo")).await),
            "Weather in Oslo"
        );
    }
}

async fn a_resent_message_runs_once(place: Place) {
    let agent = place.probe().await;
    let message = says("sleep 100");
    let tasks = join_all([(); 8].map(|()| agent.send(message.clone()))).await;
    assert!(
        tasks
            .iter()
            .all(|task| *task == tasks[0] && output(task) == "finally")
    );
    assert_eq!(agent.send(message.clone()).await, tasks[0]);
    assert_eq!(
        assembled(&agent.stream(message.clone()).await.rest().await),
        "finally"
    );
    assert_eq!(agent.calls(), 1);

    if place.name != "memory" {
        agent.server.shutdown().await;
        let again = place.probe().await;
        assert_eq!(
            (again.send(message).await, again.calls()),
            (tasks[0].clone(), 0)
        );
    }
}

async fn a_resent_answer_never_answers_the_next_question(place: Place) {
    let agent = place.probe().await;
    let task = agent.say("authorize").await;
    assert_eq!(state(&task), "AUTH_REQUIRED");
    let answer = answering(&task, "ask");
    let asked = agent.send(answer.clone()).await;
    assert_eq!(agent.send(answer.clone()).await, asked);
    assert_eq!(
        (state(&agent.get(&task).await), agent.calls()),
        ("INPUT_REQUIRED", 2)
    );
    agent.send(answering(&task, "Oslo")).await;
    assert_eq!(agent.send(answer).await, asked);
}

fn two_callers() -> Auth {
    Auth::bearer_tokens([("ann", "a"), ("bob", "b")])
}

async fn only_the_same_uuid_caller_and_content_make_a_resend(place: Place) {
    let agent = place.probe_with(|server| server.auth(two_callers())).await;
    let (ann, message) = (agent.bearer("a"), says("hi"));
    let typed = with(says("hi"), "messageId", "1");
    let others = [
        message.clone(),
        with(
            message.clone(),
            "parts",
            json!([{ "text": "h" }, { "text": "i" }]),
        ),
        with(message.clone(), "metadata", json!({ "a": 1 })),
        with(message.clone(), "contextId", "other"),
        typed.clone(),
        typed,
    ];
    for other in others {
        ann.send(other).await;
    }
    agent.bearer("b").send(message).await;
    assert_eq!(agent.calls(), 7);
}

async fn listing_pages_filters_and_counts(place: Place) {
    let agent = place.probe().await;
    let asked = agent.say("ask").await;
    let mut tasks = Vec::new();
    for text in ["a", "b", "c", "d", "reject"] {
        tasks.push(agent.send(following(&asked, text)).await);
        pause(2).await;
    }
    tasks.push(agent.send(answering(&asked, "Oslo")).await);
    agent.say("elsewhere").await;
    let list = async |query: Value| {
        agent
            .call(
                "ListTasks",
                with(query, "contextId", asked["contextId"].clone()),
            )
            .await
    };

    let (mut listed, mut token) = (Vec::new(), json!(""));
    for _ in 0..3 {
        let page =
            list(json!({ "pageSize": 2, "pageToken": token, "includeArtifacts": true })).await;
        assert_eq!(
            (&page["totalSize"], &page["pageSize"]),
            (&json!(6), &json!(2))
        );
        listed.extend_from_slice(items(&page["tasks"]));
        token = page["nextPageToken"].clone();
    }
    listed.reverse();
    assert_eq!((&listed, token), (&tasks, json!("")));

    let bare = list(json!({ "historyLength": 0 })).await;
    assert!(
        items(&bare["tasks"])
            .iter()
            .all(|task| task.get("artifacts").is_none() && task.get("history").is_none())
    );
    let rejected = list(json!({ "status": "TASK_STATE_REJECTED" })).await;
    assert_eq!(
        (&rejected["totalSize"], &rejected["tasks"][0]["id"]),
        (&json!(1), &tasks[4]["id"])
    );
    let recent = list(json!({ "statusTimestampAfter": tasks[3]["status"]["timestamp"] })).await;
    assert_eq!(
        (&recent["totalSize"], items(&recent["tasks"]).len()),
        (&json!(3), 3)
    );
    assert_eq!(
        agent.call("ListTasks", json!({})).await,
        json!({ "tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0 })
    );
}

async fn a_signed_in_caller_lists_all_its_own_tasks(place: Place) {
    let agent = place.probe_with(|server| server.auth(two_callers())).await;
    for (token, text) in [("a", "one"), ("b", "other"), ("a", "two")] {
        agent.bearer(token).say(text).await;
    }
    let page = agent
        .bearer("a")
        .call("ListTasks", json!({ "includeArtifacts": true }))
        .await;
    assert_eq!(
        items(&page["tasks"]).iter().map(output).collect::<Vec<_>>(),
        ["two", "one"]
    );
    assert_eq!(page["totalSize"], 2);
}

async fn a_timeout_counts_only_running_time(place: Place) {
    let agent = place
        .probe_with(|server| server.timeout(Duration::from_millis(1500)))
        .await;
    let waiting = agent.say("authorize").await;
    let late = agent.say("hang").await;
    assert_eq!(state(&late), "FAILED");
    assert_has(status_text(&late), "`timeout`");
    assert_eq!(
        state(&agent.send(answering(&waiting, "sleep 10")).await),
        "COMPLETED"
    );
}

struct Slow;

#[a2a_runtime::a2a_agent]
impl Slow {
    async fn run(&self) -> a2a_runtime::Reply {
        pause(600).await;
        a2a_runtime::Reply::input_required("More?")
    }
}

async fn a_timeout_adds_up_the_turns_of_a_task(place: Place) {
    let server = a2a_runtime::serve(Slow).store(&place.name);
    let agent = start(server.timeout(Duration::from_millis(1500))).await;
    let mut task = agent.say("go").await;
    for _ in 0..2 {
        if state(&task) == "INPUT_REQUIRED" {
            task = agent.send(answering(&task, "yes")).await;
        }
    }
    assert_has(status_text(&task), "`timeout`");
}

async fn is_gone(agent: &Wire, task: &Value) -> Option<()> {
    (agent.code("GetTask", json!({ "id": task["id"] })).await == -32001).then_some(())
}

fn keeping_for(server: a2a_runtime::Serve, seconds: u64) -> a2a_runtime::Serve {
    let idle = Duration::from_secs(seconds);
    server
        .retention(idle)
        .limits(|limits| limits.resend_window = idle)
}

async fn retention_deletes_idle_conversations_whole(place: Place) {
    let agent = place.probe_with(|server| keeping_for(server, 2)).await;
    let (active, working) = (agent.say("active").await, agent.begin(says("hang")).await);
    let beside_working = agent.send(following(&working, "beside")).await;
    let idle = join_all((0..250).map(|_| async {
        agent.send(following(&active, "busy")).await;
        agent.say("idle").await
    }))
    .await;
    let abandoned = agent.say("ask").await;
    for task in idle.iter().rev().take(1).chain([&abandoned]).chain(&idle) {
        eventually("it expires", async || {
            agent.send(following(&active, "still here")).await;
            is_gone(&agent, task).await
        })
        .await;
    }
    for kept in [&active, &working, &beside_working] {
        assert_eq!(agent.get(kept).await["id"], kept["id"]);
    }
    assert_eq!(
        agent
            .call("ListTasks", json!({ "contextId": abandoned["contextId"] }))
            .await["totalSize"],
        0
    );
}

async fn retention_trims_a_fixed_tape_task_by_task(place: Place) {
    let agent = place
        .probe_with(|server| keeping_for(server.tape_mode("fixed"), 1))
        .await;
    let old = agent.say("old").await;
    eventually("it expires", async || {
        agent.send(following(&old, "new")).await;
        is_gone(&agent, &old).await
    })
    .await;
    let remembered = output(&agent.say("recall").await);
    assert!(remembered.starts_with("new|"), "{remembered}");
}
