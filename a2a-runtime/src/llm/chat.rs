//! The loop: ask the model, run its tools, and ask again.

use std::fmt;
use std::future::IntoFuture;

use futures_util::future::{BoxFuture, try_join_all};
use serde_json::json;

use super::context::{Budget, recall};
use super::model::{Llm, model_failed};
use super::tools::{Tool, Tools};
use super::{Prompt, PromptMessage, Tokens, ToolCall};
use crate::error::{Error, FailureKind, describe};
use crate::handler::reply::Rejected;
use crate::handler::turn::Turn;
use crate::log::record::Record;
use crate::protocol::error::excerpt;
use crate::protocol::json;
use crate::report::report;

impl Llm {
    /// Answers this turn from its conversation. Await the chat to stream the answer to the caller.
    pub fn chat<'a>(&'a self, turn: &'a Turn) -> Chat<'a> {
        let budget = Budget {
            turns: 50,
            bytes: 64 << 10,
        };
        Chat {
            llm: self,
            turn,
            system: None,
            request: None,
            tools: Ok(Vec::new()),
            budget,
            max_steps: 10,
        }
    }
}

/// One answer of a model, with the tool calls on the way to it.
#[must_use = "the model is not asked until this is awaited"]
pub struct Chat<'a> {
    llm: &'a Llm,
    turn: &'a Turn,
    system: Option<String>,
    request: Option<String>,
    tools: Result<Vec<Tool>, Error>,
    budget: Budget,
    max_steps: usize,
}

impl Chat<'_> {
    /// The system prompt.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        Self {
            system: Some(prompt.into()),
            ..self
        }
    }

    /// Adds a request of the handler's own after the conversation. It is not put on the tape.
    pub fn prompt(self, request: impl Into<String>) -> Self {
        Self {
            request: Some(request.into()),
            ..self
        }
    }

    /// Offers tools: `self` for the agent's `#[tool]` methods, or `&Remotes`.
    pub fn tools(mut self, source: &impl Tools) -> Self {
        self.tools = self.tools.and_then(|mut all| {
            for tool in source.offer(self.turn)? {
                if all.iter().any(|other| other.spec.name == tool.spec.name) {
                    return Err(Error::new(
                        FailureKind::Setting,
                        format!("two tools have the name `{}`", tool.spec.name),
                    ));
                }
                all.push(tool);
            }
            Ok(all)
        });
        self
    }

    /// How much of the conversation the model sees: 50 earlier turns within 64 KiB of text. Turns
    /// are left out whole, oldest first, and the present one never.
    pub fn history(self, turns: usize, bytes: usize) -> Self {
        Self {
            budget: Budget { turns, bytes },
            ..self
        }
    }

    /// How often the model is asked before the chat fails: 10.
    pub fn max_steps(self, max_steps: usize) -> Self {
        Self { max_steps, ..self }
    }

    /// Returns the answer instead of sending it to the caller.
    pub async fn text(self) -> Result<String, Error> {
        self.run(false).await
    }

    async fn run(self, streams: bool) -> Result<String, Error> {
        let Self {
            llm,
            turn,
            system,
            request,
            tools,
            budget,
            max_steps,
        } = self;
        let tools = tools?;
        let (summary, mut messages) = recall(turn.tape(), budget).await?;
        let summary = summary.map(|summary| {
            format!("A summary of the conversation before these messages:\n{summary}")
        });
        // One system message, at the start: some servers take no other.
        let system = system
            .into_iter()
            .chain(summary)
            .reduce(|system, summary| format!("{system}\n\n{summary}"));
        messages.splice(..0, system.map(PromptMessage::System));
        messages.extend(request.map(PromptMessage::user));
        let specs = tools.iter().map(|tool| tool.spec.clone()).collect();
        let mut prompt = Prompt {
            messages,
            tools: specs,
            traceparent: turn.traceparent().map(Into::into),
            ..Prompt::default()
        };

        let mut separator = "";
        for step in 1..=max_steps {
            tracing::debug!(step, messages = prompt.messages.len(), "asking the model");
            let mut tokens = if streams {
                Tokens::streamed(turn, separator)
            } else {
                Tokens::default()
            };
            let reply = llm.reply(&prompt, &mut tokens).await;
            let reply = reply.map_err(model_failed)?;
            tracing::debug!(
                step,
                text_bytes = reply.text.len(),
                calls = reply.calls.len(),
                usage = ?reply.usage,
                "the model replied"
            );
            if let Some(usage) = reply.usage {
                turn.tape()
                    .emit(Record::Usage {
                        input_tokens: usage.input_tokens,
                        output_tokens: usage.output_tokens,
                    })
                    .await?;
            }
            if reply.calls.is_empty() {
                return Ok(reply.text);
            }
            // Calls whose results the model would never see are not run.
            if step == max_steps {
                break;
            }
            if !reply.text.is_empty() {
                separator = "\n\n";
            }
            let results = run_calls(turn, &tools, &reply.calls).await?;
            prompt.messages.push(reply.into());
            prompt.messages.extend(results);
        }
        Err(Error::new(
            FailureKind::Model,
            format!("the model was still calling tools after {max_steps} steps (`max_steps`)"),
        ))
    }
}

/// Runs one step's calls at once, and returns their results in call order.
async fn run_calls(
    turn: &Turn,
    tools: &[Tool],
    calls: &[ToolCall],
) -> Result<Vec<PromptMessage>, Error> {
    for call in calls {
        turn.tape()
            .emit(Record::ToolCall {
                id: call.id.clone(),
                name: call.name.clone(),
                arguments: call.arguments.clone(),
            })
            .await?;
    }
    let run = async |call: &ToolCall| {
        let output = run_call(turn, tools, call).await;
        tracing::debug!(tool = ?call.name, arguments = ?excerpt(&call.arguments), output = ?excerpt(&output), "a tool ran");
        turn.tape()
            .emit(Record::ToolResult {
                id: call.id.clone(),
                output: output.clone(),
            })
            .await?;
        Ok(PromptMessage::tool(&call.id, output))
    };
    let running: Vec<_> = calls.iter().map(run).collect();
    try_join_all(running).await
}

async fn run_call(turn: &Turn, tools: &[Tool], call: &ToolCall) -> String {
    let Some(tool) = tools.iter().find(|tool| tool.spec.name == call.name) else {
        let names: Vec<_> = tools.iter().map(|tool| &*tool.spec.name).collect();
        return format!(
            "Error: there is no tool {:?}. The tools are: {}",
            excerpt(&call.name),
            names.join(", ")
        );
    };
    let arguments = if call.arguments.trim().is_empty() {
        Ok(json!({}))
    } else {
        json::value_in(&call.arguments)
    };
    let outcome = match arguments {
        Ok(arguments) => (tool.call)(arguments).await,
        Err(error) => return format!("Error: the arguments are not valid JSON: {error}"),
    };
    outcome.unwrap_or_else(|error| match Rejected::reason_in(&*error) {
        Some(reason) => format!("Error: {reason}"),
        // The cause may hold a secret, and the model would repeat it to the caller.
        None => {
            let task = turn.run().info();
            report(
                &task.scope.agent,
                Some(task.id),
                &format!("the tool `{}` failed", tool.spec.name),
                &describe(&*error),
            );
            "Error: the tool failed.".into()
        }
    })
}

impl<'a> IntoFuture for Chat<'a> {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.run(true).await.map(drop) })
    }
}

impl fmt::Debug for Chat<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chat")
            .field("turn", self.turn)
            .finish_non_exhaustive()
    }
}
