//! The places where other frameworks' servers put an answer. `tests/frameworks` runs the real ones.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Answer, Client, ClientError, Remote, Remotes, TaskState};

use crate::client::{agent_says, card, chunk, error, result, scripted, snapshot, status, task};
use crate::support::script::{Canned, Ending, Script};
use crate::support::*;

const SUNNY: &str = "It is sunny.";

struct Relay(Remotes);

#[a2a_agent]
impl Relay {
    async fn run(&self, input: &str, turn: &Turn) -> Result<Json<(String, String)>> {
        Ok(Json(summary(&self.0.call(turn, "other", input).await?)))
    }
}

fn summary(answer: &Answer) -> (String, String) {
    (answer.state().to_string(), answer.text())
}

async fn streamed(replies: impl IntoIterator<Item = Canned>) -> Result<Answer, ClientError> {
    let (client, _script) = scripted(replies).await;
    client.stream("go").await?.answer().await
}

/// Asserts the outcome of `send`, `stream` and `Remotes`, given the server's replies to each.
async fn all_ways_give(expected: (TaskState, &str), to_send: &[Canned], to_stream: &[Canned]) {
    let expected = (expected.0.to_string(), expected.1.to_owned());

    let (client, _script) = scripted(to_send.to_vec()).await;
    assert_eq!(summary(&client.send("go").await.unwrap()), expected);

    let answer = streamed(to_stream.to_vec()).await.unwrap();
    assert_eq!(summary(&answer), expected);

    let script = Script::start([card("/rpc")]).await;
    script.add(to_stream.to_vec());
    let remotes = Remotes::new([Remote::new("other", &script.url)]).await;
    let mut relay = TestAgent::new(Relay(remotes.unwrap())).await.unwrap();
    let relayed = relay.send("go").await.unwrap();
    assert_eq!(relayed.data::<(String, String)>().unwrap(), expected);
}

fn whole(task: &Value) -> Canned {
    Canned::json(result(json!({ "task": task })))
}

fn message(text: &str) -> Value {
    result(json!({ "message": agent_says(text) }))
}

fn artifact(parts: Value) -> Value {
    json!({ "artifactId": "a", "parts": parts })
}

fn appended(parts: Value) -> Value {
    let update = json!({ "taskId": "t", "append": true, "artifact": artifact(parts) });
    result(json!({ "artifactUpdate": update }))
}

/// Microsoft Agent Framework.
#[tokio::test]
async fn an_answer_that_streams_as_a_progress_note_is_fetched_from_the_history() {
    let history = json!([says("go"), agent_says("Let me look."), agent_says(SUNNY)]);
    let stored = with(task("COMPLETED", ""), "history", history);
    let stream = Canned::events([
        snapshot("SUBMITTED", ""),
        status("WORKING", Some("Let me look.")),
        status("WORKING", Some(SUNNY)),
        status("COMPLETED", None),
    ]);
    let fetched = Canned::json(result(stored.clone()));
    let expected = (TaskState::Completed, SUNNY);
    all_ways_give(expected, &[whole(&stored)], &[stream, fetched.clone()]).await;

    let without_history = [Canned::json(snapshot("COMPLETED", "")), fetched];
    all_ways_give(expected, &without_history, &without_history).await;
}

#[tokio::test]
async fn an_empty_answer_is_believed_after_a_second_look_but_not_during_an_outage() {
    let empty = Canned::json(snapshot("COMPLETED", ""));
    for second_look in [result(task("COMPLETED", "")), error(-32001)] {
        let (client, script) = scripted([empty.clone(), Canned::json(second_look)]).await;
        assert_eq!(client.send("go").await.unwrap().text(), "");
        assert_eq!(script.posts()[1]["method"], "GetTask");
        assert_eq!(script.posts().len(), 2);
    }
    let (client, script) = scripted([empty]).await;
    script.add(vec![Canned::text(503, "").header("retry-after", "0"); 4]);
    let error = client.send("go").await.unwrap_err();
    assert!(matches!(error, ClientError::Status { code: 503, .. }));
}

/// Strands and LangGraph.
#[tokio::test]
async fn progress_notes_in_the_history_never_pass_for_an_answer_that_exists() {
    let history = json!([says("go"), agent_says("It "), agent_says("is ")]);
    let stored = with(task("COMPLETED", SUNNY), "history", history.clone());
    let stream = Canned::events([
        snapshot("SUBMITTED", ""),
        status("WORKING", Some("It ")),
        status("WORKING", Some("is ")),
        chunk(SUNNY),
        status("COMPLETED", None),
    ]);
    all_ways_give((TaskState::Completed, SUNNY), &[whole(&stored)], &[stream]).await;

    let file = artifact(json!([{ "raw": "AA==", "mediaType": "image/png" }]));
    let only_a_file = [whole(&with(stored, "artifacts", json!([file])))];
    all_ways_give((TaskState::Completed, ""), &only_a_file, &only_a_file).await;
}

#[tokio::test]
async fn a_message_for_each_chunk_adds_up() {
    let stream = Canned::events(["", "It ", "is ", "sunny.", ""].map(message));
    let sent = Canned::json(message(SUNNY));
    all_ways_give((TaskState::Completed, SUNNY), &[sent], &[stream]).await;
}

#[tokio::test]
async fn messages_that_are_cut_off_are_never_a_whole_answer() {
    let alone = Canned::events([message("It ")]).then(Ending::Broken);
    streamed([alone]).await.unwrap_err();

    let in_a_task = Canned::events([status("WORKING", None), message("It ")]).then(Ending::Broken);
    let stored = |text| Canned::json(result(task("COMPLETED", text)));
    streamed([in_a_task.clone(), stored("")]).await.unwrap_err();
    let answer = streamed([in_a_task, stored(SUNNY)]).await.unwrap();
    assert_eq!(answer.text(), SUNNY);
}

/// Agno.
#[tokio::test]
async fn messages_within_a_task_add_up_and_its_files_come_after_the_last_status() {
    let mark = json!({ "agno_content_category": "reasoning" });
    let reasoning = result(json!({ "message": with(agent_says("Hm."), "metadata", mark) }));
    let mut events = vec![status("WORKING", None), reasoning];
    events.extend(["It is ", "sunny."].map(message));
    events.push(status("COMPLETED", None));
    let answer = streamed([Canned::events(&events)]).await.unwrap();
    assert_eq!(summary(&answer), ("completed".into(), SUNNY.into()));

    let mut stored = with(task("COMPLETED", ""), "history", json!([agent_says(SUNNY)]));
    stored["artifacts"] = json!([artifact(json!([{ "url": "/map.png" }]))]);
    events.push(result(json!({ "task": stored })));
    let stream = [Canned::events(events)];
    all_ways_give((TaskState::Completed, SUNNY), &[whole(&stored)], &stream).await;
    assert_eq!(streamed(stream).await.unwrap().parts().count(), 2);
}

/// Agno.
#[tokio::test]
async fn a_send_goes_to_the_sibling_of_an_endpoint_that_only_streams() {
    let replies = [card("/a/v1/message:stream"), Canned::json(message(SUNNY))];
    let script = Script::start(replies).await;
    let client = Client::connect(&script.url).await.unwrap();
    assert_eq!(client.send("go").await.unwrap().text(), SUNNY);
    assert_eq!(script.requests()[1].path, "/a/v1/message:send");
}

/// LangGraph.
#[tokio::test]
async fn a_question_in_an_artifact_is_the_question() {
    let parts = json!([{ "data": { "value": "Which date?" } }]);
    let mut stored = task("INPUT_REQUIRED", "");
    stored["artifacts"] = json!([artifact(parts.clone())]);
    stored["history"] = json!([says("go"), agent_says("Let me ask.")]);
    let stream = Canned::events([
        snapshot("SUBMITTED", ""),
        appended(parts),
        status("INPUT_REQUIRED", None),
    ]);
    let expected = (TaskState::InputRequired, r#"{"value":"Which date?"}"#);
    all_ways_give(expected, &[whole(&stored)], &[stream]).await;
}

/// Google ADK and fasta2a.
#[tokio::test]
async fn thoughts_are_no_part_of_the_answer() {
    for mark in [
        json!({ "adk_thought": true }),
        json!({ "type": "thinking" }),
    ] {
        let thought = json!({ "text": "Let me think.", "metadata": mark });
        let artifacts = json!([artifact(json!([thought, { "text": SUNNY }]))]);
        let stored = with(task("COMPLETED", ""), "artifacts", artifacts);
        let stream = Canned::events([
            appended(json!([thought])),
            chunk("It is "),
            appended(json!([thought])),
            chunk("sunny."),
            status("COMPLETED", None),
        ]);
        all_ways_give((TaskState::Completed, SUNNY), &[whole(&stored)], &[stream]).await;
    }
}

/// fasta2a.
#[tokio::test]
async fn chunks_from_before_a_subscription_are_fetched_at_its_end() {
    let joined_late = [
        Canned::events([
            snapshot("WORKING", ""),
            chunk("sunny."),
            status("COMPLETED", None),
        ]),
        Canned::json(result(task("COMPLETED", SUNNY))),
    ];
    let mut replies = vec![
        Canned::json(snapshot("SUBMITTED", "")),
        Canned::json(result(task("WORKING", ""))),
    ];
    replies.extend(joined_late.clone());
    all_ways_give((TaskState::Completed, SUNNY), &replies, &replies).await;

    let (client, _script) = scripted(joined_late).await;
    let events = client.subscribe("t").await.unwrap();
    assert_eq!(events.answer().await.unwrap().text(), SUNNY);
}

/// fasta2a.
#[tokio::test]
async fn a_task_that_ends_as_its_subscription_begins_is_not_waited_for() {
    let (client, _script) = scripted([
        Canned::json(snapshot("SUBMITTED", "")),
        Canned::json(result(task("WORKING", ""))),
        Canned::events([snapshot("WORKING", "")]).then(Ending::Silent),
        Canned::json(result(task("COMPLETED", SUNNY))),
    ])
    .await;
    let answer = tokio::time::timeout(Duration::from_secs(60), client.send("go")).await;
    assert_eq!(answer.unwrap().unwrap().text(), SUNNY);
}

/// fasta2a.
#[tokio::test]
async fn an_old_server_gets_the_output_modes_that_it_requires() {
    let done = with(task("COMPLETED", SUNNY), "kind", "task");
    let replies = [json!({ "url": "/rpc" }), result(done)];
    let script = Script::start(replies.map(Canned::json)).await;
    let client = Client::connect(&script.url).await.unwrap();
    assert_eq!(client.send("go").await.unwrap().text(), SUNNY);
    let configuration = &script.posts()[0]["params"]["configuration"];
    assert_eq!(configuration["acceptedOutputModes"], json!([]));
}

#[tokio::test]
async fn an_http_errors_reason_is_passed_on() {
    let bodies = [
        json!({ "message": "Too slow." }).to_string(),
        json!({ "detail": "Too slow." }).to_string(),
        json!({ "error": "Too slow." }).to_string(),
        json!({ "error": { "code": 424, "message": "Too slow." } }).to_string(),
        "Too\r\n\u{1b}slow.\n".into(),
    ];
    for body in bodies {
        let (client, _script) = scripted(vec![Canned::text(424, body); 2]).await;
        let sent = client.send("go").await.unwrap_err();
        let streamed = client.stream("go").await.unwrap_err();
        for error in [sent, streamed] {
            let expected = "the agent answered with HTTP status 424: Too slow.";
            assert_eq!(error.to_string(), expected);
            assert!(matches!(error, ClientError::Status { code: 424, .. }));
        }
    }
    let (client, _script) = scripted([Canned::text(424, "<html>…</html>")]).await;
    let error = client.send("go").await.unwrap_err();
    assert!(matches!(
        error,
        ClientError::Status {
            code: 424,
            reason: None,
            ..
        }
    ));
}

#[tokio::test]
async fn a_reason_never_repeats_the_credential() {
    let refused = Canned::text(401, "hunter2 has expired");
    let script = Script::start([card("/rpc"), refused.clone(), refused]).await;
    let builder = Client::builder().bearer("hunter2");
    let client = builder.clone().connect(&script.url).await.unwrap();
    let of_a_call = client.send("go").await.unwrap_err();
    let of_a_card = builder.connect(&script.url).await.unwrap_err();
    for error in [of_a_call, of_a_card] {
        assert_has(&error, "401: … has expired");
    }
}
