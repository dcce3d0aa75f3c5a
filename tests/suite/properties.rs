//! Invariants, on seeded random input.

use a2a_runtime::prelude::*;
use a2a_runtime::{Artifact, Content, Message, Part, Role, Task, TaskState, TaskStatus, Timestamp};
use futures_util::future::join_all;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tokio::runtime::Runtime;

use crate::support::*;

pub fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::default()
    })
}

fn any_text() -> impl Strategy<Value = String> {
    prop::collection::vec(any::<char>(), 0..6).prop_map(String::from_iter)
}

pub fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        any_text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((any_text(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn any_message() -> impl Strategy<Value = Message> {
    let name = || prop::option::of(any_text().prop_map(|text| text + "x"));
    let metadata = || {
        prop::collection::vec((any_text(), any_json()), 0..2).prop_map(serde_json::Map::from_iter)
    };
    let content = prop_oneof![
        any_text().prop_map(Content::Text),
        any::<Vec<u8>>().prop_map(|bytes| Content::Raw(bytes.into())),
        any_text().prop_map(Content::Url),
        any_json().prop_map(Content::Data),
    ];
    let part = (content, name(), name(), metadata()).prop_map(
        |(content, media_type, filename, metadata)| {
            let mut part = Part::from(content);
            part.media_type = media_type;
            part.filename = filename;
            part.metadata = metadata;
            part
        },
    );
    let list = || prop::collection::vec(any_text(), 0..2);
    (
        any_text(),
        name(),
        name(),
        any::<bool>(),
        prop::collection::vec(part, 1..4),
        metadata(),
        list(),
        list(),
    )
        .prop_map(
            |(
                message_id,
                context_id,
                task_id,
                is_user,
                parts,
                metadata,
                extensions,
                reference_task_ids,
            )| {
                let role = if is_user { Role::User } else { Role::Agent };
                let mut message = Message::new(parts);
                message.message_id = message_id;
                message.context_id = context_id;
                message.task_id = task_id;
                message.role = role;
                message.metadata = metadata;
                message.extensions = extensions;
                message.reference_task_ids = reference_task_ids;
                message
            },
        )
}

#[test]
fn wire_types_survive_a_round_trip() {
    let states = [
        TaskState::Submitted,
        TaskState::Working,
        TaskState::Completed,
        TaskState::InputRequired,
        TaskState::Rejected,
        TaskState::AuthRequired,
    ];
    let inputs = (
        any_message(),
        any_message(),
        prop::sample::select(states.to_vec()),
        0..4_000_000_000_000i64,
    );
    let outcome = runner(400).run(&inputs, |(one, other, state, millis)| {
        let mut artifact = Artifact::default();
        artifact.artifact_id = one.message_id.clone();
        artifact.name = one.task_id.clone();
        artifact.parts = other.parts.clone();
        let mut status = TaskStatus::default();
        status.state = state;
        status.message = Some(one);
        status.timestamp = Some(Timestamp(millis * 1000));
        let mut task = Task::default();
        task.id = uuid();
        task.status = status;
        task.artifacts = vec![artifact];
        task.history = vec![other];
        let task = a2a_runtime::Event::Task(task);
        prop_assert_eq!(
            serde_json::from_str::<a2a_runtime::Event>(&serde_json::to_string(&task)?)?,
            task
        );
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn mutated_requests_always_get_a_well_formed_answer() {
    let runtime = Runtime::new().unwrap();
    let agent = runtime.block_on(probe());
    let task = runtime.block_on(agent.say("done"));
    let parts = json!([{ "text": "é" }, { "data": { "order": { "lines": [{ "quantity": 1, "cents": 2.0 }] } } }, { "raw": "AAEC", "mediaType": "text/csv" }]);
    let message = with(with_parts(parts), "metadata", json!({ "skillId": "total" }));
    let requests = [
        (
            "SendMessage",
            json!({ "message": message, "configuration": { "historyLength": 1 } }),
        ),
        (
            "message/send",
            json!({ "message": with_parts(json!([{ "kind": "file", "file": { "bytes": "AA==", "mimeType": "image/png" } }])) }),
        ),
        (
            "ListTasks",
            json!({ "contextId": task["contextId"], "pageSize": 5, "pageToken": "1.00000000000000000000000000000000", "statusTimestampAfter": "2020-01-01T00:00:00Z" }),
        ),
        ("GetTask", json!({ "id": task["id"], "historyLength": 2 })),
    ];
    let bodies = requests.map(|(method, params)| {
        json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
            .to_string()
            .into_bytes()
    });
    let pieces = [
        "",
        "\"",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "-",
        "9999999999999999999999",
        "1e999",
        "null",
        "\\u0000",
        "\\ud800",
        "\n",
        "é",
    ];
    let piece = prop_oneof![
        prop::sample::select(pieces.to_vec()).prop_map(|piece| piece.as_bytes().to_vec()),
        any::<u8>().prop_map(|byte| vec![byte])
    ];
    let edits = prop::collection::vec((any::<prop::sample::Index>(), 0..4usize, piece), 1..3);
    let outcome = runner(3000).run(
        &(prop::sample::select(bodies.to_vec()), edits),
        |(mut body, edits)| {
            for (place, length, piece) in edits {
                let start = place.index(body.len());
                body.splice(start..body.len().min(start + length), piece);
            }
            let reply = runtime.block_on(agent.post(body));
            prop_assert!(
                reply["jsonrpc"] == "2.0"
                    && reply.get("id").is_some()
                    && reply.as_object().unwrap().len() == 3,
                "{}",
                reply
            );
            let error = &reply["error"];
            prop_assert!(
                reply["result"].is_object()
                    || (error["code"].is_i64()
                        && error["code"] != -32603
                        && error["message"].is_string()),
                "{}",
                reply
            );
            Ok(())
        },
    );
    outcome.unwrap();
}

struct Scripted;

#[a2a_agent]
impl Scripted {
    async fn run(&self, actions: Vec<(u8, String)>, asks: bool, turn: &Turn) -> Result<Reply> {
        for (action, text) in actions {
            match action {
                0 => turn.progress(text).await?,
                1 => turn.artifact(text).await?,
                2 => turn.tape().note(text).await?,
                3 => pause(1).await,
                _ => turn.write(text).await?,
            }
        }
        Ok(if asks {
            Reply::input_required("more?")
        } else {
            Reply::default()
        })
    }
}

on_every_store!(
    a_task_is_the_fold_of_what_its_handler_did,
    racing_operations_have_one_winner
);

fn check<S: Strategy>(cases: u32, inputs: S, test: impl AsyncFn(S::Value)) {
    let runtime = tokio::runtime::Handle::current();
    let outcome = tokio::task::block_in_place(|| {
        runner(cases).run(&inputs, |input| {
            runtime.block_on(test(input));
            Ok(())
        })
    });
    outcome.unwrap();
}

/// Three views have to agree: a model of the handler, its streams, and the stored task.
async fn a_task_is_the_fold_of_what_its_handler_did(place: Place) {
    let agent = start(a2a_runtime::serve(Scripted).store(&place.name)).await;
    let turns = prop::collection::vec(prop::collection::vec((0..9u8, any_text()), 0..12), 1..4);
    check(60, turns, async |turns| {
        let (mut expected, mut events, mut id) = (Vec::<String>::new(), Vec::new(), Value::Null);
        for (number, actions) in turns.iter().enumerate() {
            let mut answer = None;
            for (action, text) in actions {
                match (action, answer) {
                    (1, _) => expected.push(text.clone()),
                    (4.., Some(place)) => expected[place] += &**text,
                    (4.., None) if !text.is_empty() => {
                        answer = Some(expected.len());
                        expected.push(text.clone());
                    }
                    _ => {}
                }
            }
            let message = with(
                for_skill(
                    "run",
                    json!({ "actions": actions, "asks": number + 1 < turns.len() }),
                ),
                "taskId",
                id,
            );
            events.extend(agent.stream(message).await.rest().await);
            id = events[0]["task"]["id"].clone();
        }
        let task = agent.get(&events[0]["task"]).await;
        assert_eq!(
            items(&task["artifacts"])
                .iter()
                .map(text_of)
                .collect::<Vec<_>>(),
            expected
        );
        assert_eq!(
            (&task["status"], items(&task["history"]).len()),
            (
                &events.last().unwrap()["statusUpdate"]["status"],
                turns.len() * 2 - 1
            )
        );
        for artifact in items(&task["artifacts"]) {
            let own = events.iter().filter(|event| {
                event["artifactUpdate"]["artifact"]["artifactId"] == artifact["artifactId"]
            });
            let own: Vec<_> = own.cloned().collect();
            assert_eq!(own.last().unwrap()["artifactUpdate"]["lastChunk"], true);
            assert_eq!(
                [assembled(&own), assembled(&own[..1.max(own.len() - 1)])],
                [text_of(artifact), text_of(artifact)]
            );
        }
    });
}

pub async fn race(wires: &[&Wire], operations: Vec<(u8, u64)>) {
    let task = wires[0].say("authorize").await;
    let mut subscription = wires[0].subscribe(&task).await;
    let operate = async |(place, (operation, delay)): (usize, &(u8, u64))| {
        pause(*delay).await;
        let (wire, text) = (
            wires[place % wires.len()],
            ["done", "sleep 2", "count 5 1"].get(usize::from(*operation)),
        );
        match text {
            Some(text) => (
                false,
                wire.rpc("SendMessage", json!({ "message": answering(&task, text) }))
                    .await,
            ),
            None => (true, wire.cancel(&task).await),
        }
    };
    let replies = join_all(operations.iter().enumerate().map(operate)).await;
    let end = wires[0].get(&task).await;
    let won = |is_cancel: bool| {
        replies
            .iter()
            .filter(|(kind, reply)| *kind == is_cancel && reply.get("result").is_some())
            .count()
    };
    assert!(
        won(false) <= 1 && won(true) <= 1 && won(false) + won(true) >= 1,
        "{replies:?}"
    );
    assert_eq!(
        state(&end),
        if won(true) == 1 {
            "CANCELED"
        } else {
            "COMPLETED"
        }
    );
    for (is_cancel, reply) in &replies {
        match reply.get("result") {
            Some(result) => assert_eq!(*result.get("task").unwrap_or(result), end),
            None => assert_eq!(
                reply["error"]["code"],
                if *is_cancel { -32002 } else { -32004 },
                "{reply}"
            ),
        }
    }
    let events = subscription.rest().await;
    assert_eq!(
        (
            &events.last().unwrap()["statusUpdate"]["status"],
            assembled(&events)
        ),
        (&end["status"], output(&end))
    );
}

pub fn check_races(wires: &[&Wire]) {
    check(
        80,
        prop::collection::vec((0..5u8, 0..4u64), 2..6),
        async |operations| race(wires, operations).await,
    );
}

async fn racing_operations_have_one_winner(place: Place) {
    check_races(&[&place.probe().await.wire]);
}
