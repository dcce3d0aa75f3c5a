//! Questions whose schema is known only at run time, and work that outlives a turn.

use std::sync::Mutex;
use std::time::Duration;

use a2a_runtime::TaskState;
use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use tokio::task::JoinHandle;

use crate::support::*;

struct Clerk;

#[a2a_agent]
impl Clerk {
    async fn run(&self, flow: &mut Flow, fields: String) -> Result<String> {
        let fields: Value = serde_json::from_str(&fields)?;
        let required: Vec<_> = fields.as_object().unwrap().keys().collect();
        let schema = json!({ "type": "object", "properties": fields, "required": required });
        Ok(json!(flow.ask_form("form", "Well?", schema).await?).to_string())
    }
}

#[tokio::test]
async fn a_form_takes_what_a_person_would_type() {
    let none = json!({});
    let city = json!({ "city": { "type": "string" } });
    let sure = json!({ "sure": { "type": "boolean" } });
    let both = json!({ "a": { "type": "integer" }, "b": { "type": "integer" } });
    let cases = [
        (&none, "maybe", "Yes", json!({})),
        (&none, "7", "no", Value::Null),
        (&city, r#"{"town":1}"#, " Oslo", json!({ "city": "Oslo" })),
        (&city, "{}", r#"{"city":"Rom"}"#, json!({ "city": "Rom" })),
        (&city, " ", "Decline.", Value::Null),
        (&sure, "perhaps", "no", json!({ "sure": false })),
        (&both, "1", r#"{"a":1,"b":2}"#, json!({ "a": 1, "b": 2 })),
        (&both, r#"{"a":1}"#, "\"decline\"", Value::Null),
    ];
    for (fields, misfit, answer, expected) in cases {
        let mut clerk = TestAgent::new(Clerk).await.unwrap();
        clerk.send(fields.to_string()).await.unwrap();
        let again = clerk.send(misfit).await.unwrap();
        assert_eq!(again.state(), TaskState::InputRequired, "{misfit}");
        let filled = clerk.send(answer).await.unwrap().text();
        assert_eq!(serde_json::from_str::<Value>(&filled).unwrap(), expected);
    }
}

static WATCH: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);

struct Watcher;

#[a2a_agent]
impl Watcher {
    async fn run(&self, turn: &Turn) -> Reply {
        // One that is given up must not end the other.
        let given_up = turn.task_ended();
        *WATCH.lock().unwrap() = Some(tokio::spawn(turn.task_ended()));
        drop(given_up);
        Reply::input_required("Well?")
    }
}

#[tokio::test]
async fn the_end_of_a_waiting_task_can_be_awaited() {
    let mut agent = TestAgent::new(Watcher).await.unwrap();
    agent.send("hello").await.unwrap();
    let watch = WATCH.lock().unwrap().take().unwrap();
    tokio::task::yield_now().await;
    assert!(!watch.is_finished());
    agent.cancel().await.unwrap();
    let ended = tokio::time::timeout(Duration::from_secs(60), watch).await;
    ended.unwrap().unwrap();
}
