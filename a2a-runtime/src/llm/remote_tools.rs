//! Other agents as tools.

use serde_json::{Value, json};

use super::tools::{Tool, Tools};
use crate::client::{ClientError, Remote, Remotes};
use crate::error::{BoxError, Result, chain};
use crate::handler::reply::Rejected;
use crate::handler::turn::Turn;
use crate::protocol::error::excerpt_of;
use crate::protocol::task::TaskState;

/// OpenAI's limit for some of its models.
const LONGEST_DESCRIPTION: usize = 1000;

impl Tools for Remotes {
    async fn offer(&self, turn: &Turn) -> Result<Vec<Tool>> {
        let about = "What to say to the agent. It remembers your earlier messages.";
        let message = json!({ "type": "string", "description": about });
        let schema = json!({ "properties": { "message": message }, "required": ["message"] });
        let mut tools = Vec::new();
        for remote in self.0.iter() {
            let remotes = self.clone();
            let turn = turn.clone();
            let name = remote.name.clone();
            tools.push(Tool::new(
                format!("a2a_{name}"),
                description(remote),
                schema.clone(),
                move |arguments| ask(remotes, turn, name, arguments),
            ));
        }
        Ok(tools)
    }
}

fn description(remote: &Remote) -> String {
    let Some(card) = remote.card() else {
        return format!("Sends a message to the agent {}.", remote.name);
    };
    let skills = card
        .skills
        .iter()
        .filter(|skill| skill.description != card.description);
    let skills: String = skills
        .map(|skill| format!("\n- {}: {}", skill.name, skill.description))
        .collect();
    excerpt_of(
        &format!(
            "Sends a message to the agent {}: {}{skills}",
            card.name, card.description
        ),
        LONGEST_DESCRIPTION,
    )
}

async fn ask(remotes: Remotes, turn: Turn, name: String, arguments: Value) -> Result<String> {
    let message = arguments["message"]
        .as_str()
        .ok_or_else(|| Rejected::new("`message` must be a string"))?;
    let answer = remotes
        .call(&turn, &name, message)
        .await
        .map_err(|error| -> BoxError {
            let refusal = chain(&error).find_map(|cause| match cause.downcast_ref() {
                Some(ClientError::Refused(refusal)) if refusal.field.is_some() => {
                    Some(Rejected::new(&refusal.message))
                }
                _ => None,
            });
            refusal.map_or_else(|| error.into(), Into::into)
        })?;
    match (answer.state(), answer.text()) {
        (TaskState::Completed, text) => Ok(text),
        (state, text) if state.is_waiting() => Ok(format!(
            "The agent is waiting for an answer; call it again with one. It asks: {text}"
        )),
        (state, text) => Err(Rejected::new(format!("the agent's task is {state}. {text}")).into()),
    }
}
