//! What must not change when a crate such as `genai` makes serde_json keep the order of keys.

use a2a_runtime::prelude::*;

use crate::support::*;

#[tokio::test]
async fn a_resend_has_the_key_that_format_1_stored_in_any_order_of_keys() {
    let place = Place::sqlite();
    let agent = place.probe().await;
    let mut request = json!({
        "metadata": { "z": 1, "a": 2 },
        "message": {
            "messageId": "7b1d6c0e-5f0a-4c57-9d0b-2f6f0a3c9e11",
            "role": "ROLE_USER",
            "metadata": { "y": { "é": 1, "b": 2, "B": 3 }, "x": null },
            "parts": [
                { "text": "hi" },
                { "data": [{ "n": 1.5, "m": "\n" }], "metadata": { "q": true, "p": [] } },
            ],
        },
    });
    let first = agent.call("SendMessage", request.clone()).await;
    assert_eq!(output(&first["task"]), "hi\n[{\"m\":\"\\n\",\"n\":1.5}]");
    // Version 0.1.0 stored this key for the request.
    let stored = "FROM a2a_tasks WHERE retry_key = 'a3c8ec0a36a99f3e9b8f0264721d2d0a'";
    assert_eq!(place.number(&format!("SELECT count(*) {stored}")), 1);

    request.sort_all_objects();
    assert_eq!(agent.call("SendMessage", request).await, first);
    assert_eq!(agent.calls(), 1);
}

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Stay {
    nights: u32,
    city: String,
}

struct Hotel;

#[a2a_agent]
impl Hotel {
    /// Books a stay.
    #[skill]
    async fn book(&self, stay: Stay, guest: String) -> Json<Stay> {
        assert!(!guest.is_empty());
        Json(stay)
    }
}

#[tokio::test]
async fn the_schemas_on_the_card_are_sorted() {
    let agent = start(in_memory(Hotel)).await;
    let response = agent.fetch("/.well-known/agent-card.json").await;
    let card = response.text().await.unwrap();
    let place = |name: &str| card.find(&format!("\"{name}\":{{")).unwrap();
    assert!(place("guest") < place("stay"), "{card}");
    assert!(place("city") < place("nights"), "{card}");
}

#[cfg(feature = "llm")]
mod prompts {
    use a2a_runtime::prelude::*;
    use a2a_runtime::testing::{ScriptedModel, TestAgent};
    use a2a_runtime::{Llm, Tool, ToolSpec};

    use crate::support::*;

    #[test]
    fn a_tool_is_shown_in_the_same_words_in_any_order_of_keys() {
        let mut schema = json!({
            "type": "object",
            "properties": { "z": { "type": "string", "examples": [{ "b": 1, "a": 2 }] } },
            "oneOf": [
                { "properties": { "y": { "type": "string" }, "x": { "type": "integer" } } },
                { "properties": { "w": { "type": "string" } } },
            ],
        });
        let shown = ToolSpec::new("tool", "", &schema).parameters.to_string();
        schema.sort_all_objects();
        let mut sorted = ToolSpec::new("tool", "", &schema).parameters;
        sorted.sort_all_objects();
        assert_eq!(shown, sorted.to_string());
    }

    struct Desk(Llm, Tool);

    #[a2a_agent]
    impl Desk {
        async fn run(&self, turn: &Turn) -> Result<()> {
            Ok(self.0.chat(turn).tools(&self.1).await?)
        }
    }

    /// A question is known by its words, so a deploy that changed them would ask it again.
    #[tokio::test]
    async fn a_confirmation_and_a_result_are_worded_with_sorted_keys() {
        let model = ScriptedModel::new().calls("echo", json!({ "b": 1, "a": 2 }));
        let model = model.says("Done.");
        let echo = async |arguments: Value| Ok(arguments);
        let echo = Tool::new("echo", "Echoes.", json!({}), echo).confirm();
        let mut agent = TestAgent::new(Desk(model.llm(), echo)).await.unwrap();
        let question = agent.send("go").await.unwrap();
        assert_eq!(question.text(), r#"Run echo with {"a":2,"b":1}?"#);
        agent.send("yes").await.unwrap();
        assert_eq!(model.prompts()[1].messages[2].text(), r#"{"a":2,"b":1}"#);
    }
}
