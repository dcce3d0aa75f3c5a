//! Conversations as handlers read them.

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Auth, EntryKind};
use futures_util::future::join_all;

use crate::support::*;

on_every_store!(
    a_conversation_has_both_sides_in_order,
    a_long_conversation_is_read_whole,
    an_unfinished_turn_of_another_task_is_not_shown,
    concurrent_turns_on_a_fixed_tape_never_interleave,
    a_fixed_tape_is_one_for_each_caller,
    a_conversation_is_read_from_its_last_anchor,
    an_anchor_hides_no_turn_that_came_after_it,
);

async fn a_conversation_has_both_sides_in_order(place: Place) {
    let agent = place.probe().await;
    let first = agent.say("ask").await;
    agent.send(following(&first, "stream")).await;
    agent.send(answering(&first, "Oslo")).await;
    agent
        .call(
            "SendMessage",
            json!({ "message": following(&first, "direct") }),
        )
        .await;
    agent.send(following(&first, "fail")).await;
    agent.say("elsewhere").await;
    let params = json!({ "message": following(&first, "transcript"), "configuration": { "historyLength": 0 } });
    let task = &agent.call("SendMessage", params).await["task"];
    assert_eq!(
        output(task),
        "ask|Which city?|Oslo|Weather in Oslo|stream|one two three|direct|hello|fail|transcript"
    );
    assert!(task.get("history").is_none());
    let trimmed = agent
        .call("GetTask", json!({ "id": first["id"], "historyLength": 1 }))
        .await;
    assert_eq!(
        items(&trimmed["history"])
            .iter()
            .map(text_of)
            .collect::<Vec<_>>(),
        ["Oslo"]
    );
}

async fn a_long_conversation_is_read_whole(place: Place) {
    let agent = place.probe().await;
    let first = agent.say("0").await;
    for turn in 1..120 {
        agent.send(following(&first, &turn.to_string())).await;
    }
    assert_eq!(
        output(&agent.send(following(&first, "recall")).await).replace('|', ",") + ",",
        counted(120)
    );
}

async fn an_unfinished_turn_of_another_task_is_not_shown(place: Place) {
    let agent = place.probe().await;
    let first = agent.say("authorize").await;
    let mut unfinished = agent.stream(answering(&first, "half 3600000")).await;
    while unfinished
        .next()
        .await
        .unwrap()
        .get("artifactUpdate")
        .is_none()
    {}
    assert_eq!(
        output(&agent.send(following(&first, "transcript")).await),
        "authorize|Sign in first.|transcript"
    );
}

async fn concurrent_turns_on_a_fixed_tape_never_interleave(place: Place) {
    let agent = place.probe_with(|server| server.tape_mode("fixed")).await;
    join_all((1..=10).map(async |chunks| agent.say(&format!("count {chunks} 3")).await)).await;
    let transcript = output(&agent.say("transcript").await);
    let entries: Vec<_> = transcript.split('|').collect();
    assert_eq!(entries.len(), 21);
    for pair in entries.chunks_exact(2) {
        assert_eq!(
            pair[1],
            counted(pair[0].split(' ').nth(1).unwrap().parse().unwrap())
        );
    }
}

async fn a_fixed_tape_is_one_for_each_caller(place: Place) {
    let auth = Auth::bearer_tokens([("ann", "a"), ("bob", "b")]);
    let agent = place
        .probe_with(|server| {
            server
                .tape_mode("FIXED")
                .tape_name("../team notes.")
                .auth(auth)
        })
        .await;
    let (ann, bob) = (agent.bearer("a"), agent.bearer("b"));
    assert_eq!(output(&ann.say("note x").await), "team_notes");
    bob.say("mine").await;
    assert_eq!(
        (
            &*output(&ann.say("recall").await),
            &*output(&bob.say("recall").await)
        ),
        ("note x", "mine")
    );
}

async fn a_conversation_is_read_from_its_last_anchor(place: Place) {
    let agent = place.probe().await;
    let first = agent.say("old").await;
    for text in ["anchor first", "middle", "anchor so far", "note x", "new"] {
        agent.send(following(&first, text)).await;
    }
    let transcript = output(&agent.send(following(&first, "transcript")).await);
    assert!(
        transcript.starts_with("so far|anchored|note x|a2a_")
            && transcript.ends_with("|new|new|transcript"),
        "{transcript}"
    );
}

#[tokio::test]
async fn an_auto_tape_is_named_after_its_task() {
    let task = probe_with(|server| server.tape_prefix("my/bot"))
        .await
        .say("note x")
        .await;
    assert_eq!(
        output(&task),
        format!("my_bot_{}", task["id"].as_str().unwrap())
    );
}

struct Reader;

#[a2a_agent]
impl Reader {
    async fn run(&self, input: &str, tape: &Tape) -> Result<String> {
        if input == "summarize" {
            tape.note("before").await?;
            tape.anchor("summary").await?;
        }
        let texts = |entries: Vec<a2a_runtime::Entry>| {
            entries
                .iter()
                .filter_map(|entry| entry.text())
                .collect::<Vec<_>>()
                .join(",")
        };
        Ok(format!(
            "[{}] [{}]",
            texts(tape.entries().await?),
            texts(tape.conversation().last(2).await?)
        ))
    }
}

#[tokio::test]
async fn reads_can_be_bounded_and_keep_the_present_message_past_an_anchor() {
    let mut reader = TestAgent::new(Reader).await.unwrap();
    assert_eq!(reader.send("a").await.unwrap().text(), "[a] [a]");
    assert_eq!(reader.send("b").await.unwrap().text(), "[b] [[a] [a],b]");
    assert_eq!(
        reader.send("summarize").await.unwrap().text(),
        "[summarize,summary] [summary,summarize]"
    );
    let tape = reader.tape().await.unwrap();
    let note = tape
        .iter()
        .find(|entry| entry.kind() == EntryKind::Note)
        .unwrap();
    assert_eq!((note.data(), note.text()), (Some(&json!("before")), None));
}

#[tokio::test]
async fn a_person_can_read_a_tape_with_plain_sql() {
    let place = Place::sqlite();
    let agent = place.probe_with(|server| server.tape_mode("fixed")).await;
    agent.say("hello").await;
    let database = rusqlite::Connection::open(&place.name).unwrap();
    let mut query = database
        .prepare("SELECT kind || ': ' || text FROM tapes WHERE tape = 'default'")
        .unwrap();
    let rows: Vec<String> = query
        .query_map([], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    assert_eq!(
        rows,
        [
            "message: hello",
            "artifact: hello",
            "status: TASK_STATE_COMPLETED"
        ]
    );
}

async fn an_anchor_hides_no_turn_that_came_after_it(place: Place) {
    for mode in ["auto", "fixed"] {
        let agent = place.probe_with(|server| server.tape_mode(mode)).await;
        let older = agent.say("authorize").await;
        agent.send(following(&older, "covered")).await;
        agent.send(following(&older, "anchor so far")).await;
        agent.send(answering(&older, "stream")).await;
        let transcript = output(&agent.send(following(&older, "transcript")).await);
        assert_eq!(
            transcript,
            "so far|stream|one two three|anchored|transcript"
        );
        agent.server.shutdown().await;
    }
}
