//! Other agents as tools: one for each agent, and one for each skill whose schema it publishes.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::tools::{EndsChat, Tool, Tools};
use crate::agent::card::SCHEMAS;
use crate::client::remotes::{Purpose, is_circle};
use crate::client::{ClientError, Remote, Remotes};
use crate::error::{BoxError, Error, Result, chain};
use crate::handler::file::File;
use crate::handler::flow::Flow;
use crate::handler::reply::{Rejected, Reply};
use crate::handler::turn::Turn;
use crate::log::record::Record;
use crate::protocol::answer::Answer;
use crate::protocol::card::{AgentCard, SkillCard};
use crate::protocol::error::{ErrorKind, excerpt_of};
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;

/// OpenAI's limit for some of its models.
const LONGEST_DESCRIPTION: usize = 1000;
/// OpenAI takes 128 tools, and what other agents publish must not crowd out our own.
const MOST_SKILL_TOOLS: usize = 64;

#[diagnostic::do_not_recommend]
impl Tools for Remotes {
    async fn offer(&self, turn: &Turn) -> Result<Vec<Tool>> {
        let mut tools: Vec<_> = self.0.iter().map(|it| agent_tool(self, it)).collect();
        let mut names: HashSet<_> = tools.iter().map(|tool| tool.name().to_owned()).collect();
        let most = tools.len() + MOST_SKILL_TOOLS;
        for remote in self.0.iter() {
            // After a restart, a call that is under way can go on only if its tool is there.
            if remote.card().is_none() && has_called_a_skill(turn, remote) {
                remote.await_card(turn).await;
            }
            for skill in remote.card().map(typed_skills).unwrap_or_default() {
                let tool = skill_tool(self, remote, &skill);
                // A card that we do not control must not fail the chat.
                if tools.len() < most && tool.validate().is_ok() && names.insert(tool.name().into())
                {
                    tools.push(tool);
                }
            }
        }
        Ok(tools)
    }
}

fn has_called_a_skill(turn: &Turn, remote: &Remote) -> bool {
    let prefix = format!("a2a_{}_", remote.name);
    turn.run().handle.read(|entries| {
        entries.iter().any(|entry| match &entry.record {
            Record::ToolCall { name, .. } => name.starts_with(&prefix),
            _ => false,
        })
    })
}

fn agent_tool(remotes: &Remotes, remote: &Remote) -> Tool {
    let about = "What to say to the agent. It remembers your earlier messages.";
    let message = json!({ "type": "string", "description": about });
    let schema = json!({ "properties": { "message": message }, "required": ["message"] });
    let target = Target::new(remotes, remote, Purpose::Call);
    let work = async move |flow: Flow, arguments: Value| {
        let text = arguments["message"].as_str().unwrap_or_default();
        target.send(&flow, text.into()).await
    };
    let name = format!("a2a_{}", remote.name);
    Tool::with_flow(name, description(remote), schema, work)
}

fn description(remote: &Remote) -> String {
    let Some(card) = remote.card() else {
        return format!("Sends a message to the agent {}.", remote.name);
    };
    let mut text = format!(
        "Sends a message to the agent {}: {}",
        card.name, card.description
    );
    for skill in &card.skills {
        if skill.description != card.description {
            text.push_str(&format!("\n- {}: {}", skill.name, skill.description));
        }
    }
    excerpt_of(&text, LONGEST_DESCRIPTION)
}

/// A skill whose input the card describes, as the extension for media type schemas has it.
struct TypedSkill<'a> {
    card: &'a SkillCard,
    media_type: &'a str,
    schema: &'a Value,
}

fn typed_skills(card: &AgentCard) -> Vec<TypedSkill<'_>> {
    let mut extensions = card.capabilities.extensions.iter();
    let Some(extension) = extensions.find(|extension| extension.uri == SCHEMAS) else {
        return Vec::new();
    };
    let list = |key: &str| {
        let items = extension.params.get(key).and_then(Value::as_array);
        items.map_or(&[][..], Vec::as_slice)
    };
    let typed = |entry: &'_ Value| {
        let mut schemas = list("schemas").iter();
        let published = schemas.find(|it| it["mediaType"] == entry["canonicalInputMode"])?;
        let skill = TypedSkill {
            card: card.skills.iter().find(|it| entry["skillId"] == it.id)?,
            media_type: published["mediaType"].as_str()?,
            schema: &published["schema"],
        };
        // A tool's arguments are always an object.
        (skill.schema["type"] == "object").then_some(skill)
    };
    let entries = list("skills").iter().take(MOST_SKILL_TOOLS);
    entries.filter_map(typed).collect()
}

fn skill_tool(remotes: &Remotes, remote: &Remote, skill: &TypedSkill<'_>) -> Tool {
    let name = format!("a2a_{}_{}", remote.name, skill.card.id);
    let about = format!(
        "A skill of the agent {}: {}",
        remote.name, skill.card.description
    );
    let target = Target::new(remotes, remote, Purpose::Start);
    let id = skill.card.id.clone();
    let media_type = skill.media_type.to_owned();
    let work = async move |flow: Flow, arguments: Value| {
        let mut data = Part::data(arguments);
        data.media_type = Some(media_type);
        target.send(&flow, Message::from(data).for_skill(&id)).await
    };
    let about = excerpt_of(&about, LONGEST_DESCRIPTION);
    // The agent checks its own schema, which may have rules that we cannot enforce.
    Tool::with_flow(name, about, skill.schema.clone(), work).unchecked()
}

/// Where a tool's message goes.
#[derive(Clone)]
struct Target {
    remotes: Remotes,
    name: String,
    /// How it is sent if the model may answer the agent's questions.
    call: Option<Purpose>,
}

impl Target {
    fn new(remotes: &Remotes, remote: &Remote, purpose: Purpose) -> Self {
        Self {
            remotes: remotes.clone(),
            name: remote.name.clone(),
            call: remote.model_may_answer.then_some(purpose),
        }
    }

    async fn send(&self, flow: &Flow, message: Message) -> Result<Reply> {
        let name = &self.name;
        let answer = match self.call {
            Some(purpose) => {
                let exchange = self.remotes.exchange(flow.as_ref(), name, purpose)?;
                exchange.run(message).await
            }
            None => self.remotes.delegate(flow, name, message).await,
        };
        let answer = answer.map_err(for_model)?;
        let text = answer.text();
        match answer.state() {
            TaskState::Completed => Ok(Reply::text(text).with(unread_files(&answer))),
            state if state.is_waiting() => Ok(Reply::text(format!(
                "The agent is waiting for an answer; call a2a_{name} with one. It asks: {text}"
            ))),
            state => Err(Rejected::new(format!("the agent's task is {state}. {text}")).into()),
        }
    }
}

/// The files that are not already in the answer's text.
fn unread_files(answer: &Answer) -> Vec<File> {
    let unread = answer.parts().filter(|part| part.readable().is_none());
    File::all_in(&unread.cloned().collect::<Vec<_>>()).collect()
}

fn for_model(error: Error) -> BoxError {
    // A model that tried again would multiply the calls at each agent of the circle.
    if let Some(reason) = Rejected::reason_in(&error)
        && is_circle(reason)
    {
        return EndsChat(Rejected::new(reason)).into();
    }
    // The model can mend an argument that the agent names, and tell the caller of a missing scope.
    let reason = chain(&error).find_map(|cause| match cause.downcast_ref() {
        Some(ClientError::Refused(refusal)) if refusal.field.is_some() => {
            Some(refusal.message.as_str())
        }
        Some(ClientError::Refused(refusal)) if refusal.kind == ErrorKind::Forbidden => {
            Some("the caller is not permitted to do this")
        }
        _ => None,
    });
    match reason {
        Some(message) => Rejected::new(message).into(),
        None => error.into(),
    }
}
