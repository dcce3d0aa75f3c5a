//! Running the calls of one reply, each as an action of its own.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use super::compose::is_for_model;
use super::decide::{may_run, needs_approval};
use super::exchange::text_of;
use super::run::Context;
use super::steps::{CONFIRMATION, INTERRUPTED, RecordedCall, Step};
use crate::error::{Error, FailureKind, Result, chain, describe};
use crate::handler::file::File;
use crate::handler::panic::panicked;
use crate::handler::question;
use crate::handler::reply::{Rejected, Reply};
use crate::llm::tools::EndsChat;
use crate::llm::{Tool, ToolCall};
use crate::log::path::ActionKind;
use crate::log::record::Record;
use crate::protocol::error::excerpt;
use crate::protocol::part::Part;
use crate::protocol::{json, sorted};
use crate::report::report;
use crate::task::action::Action;
use crate::task::replay::Decision;
use crate::trace::{SPANS, record_failure};

const DECLINED: &str = "The user did not approve this call, so it was not run.";
const UNKNOWN_OUTCOME: &str =
    "the tool failed. The agent that it called may or may not have acted.";

/// What the model is told of a call.
#[derive(Default)]
struct Outcome {
    output: String,
    files: Vec<Part>,
    is_error: bool,
}

impl Outcome {
    fn text(output: &str) -> Self {
        Self {
            output: output.into(),
            ..Self::default()
        }
    }

    fn error(reason: &str) -> Self {
        Self {
            output: format!("Error: {reason}"),
            files: Vec::new(),
            is_error: true,
        }
    }

    fn of_reply(mut reply: Reply) -> Self {
        // A method's string is encoded as data, and its quotes would only be in the way.
        for part in &mut reply.parts {
            if let Some(Value::String(text)) = part.as_data() {
                *part = Part::text(text);
            }
        }
        let files = File::all_in(&reply.parts).filter(is_for_model);
        Self {
            files: files.map(Part::from).collect(),
            output: text_of(&reply.parts, is_for_model),
            is_error: false,
        }
    }
}

/// Runs the calls that have no result yet, all at once. Returns once all results are committed.
pub(super) async fn run_calls(chat: &Context<'_>, step: &Step) -> Result<(), Error> {
    let name = step.name_of_calls();
    let mut running = Vec::new();
    for call in &step.calls {
        // Each is counted, so that the open ones keep their places.
        let action = chat
            .turn
            .run()
            .action(chat.action.id(), ActionKind::Tool, &name)?;
        if call.result.is_none() {
            running.push(run_call(chat, action, call));
        }
    }
    try_join_all(running).await.map(drop)
}

async fn run_call(
    chat: &Context<'_>,
    action: Action,
    recorded: &RecordedCall,
) -> Result<(), Error> {
    let call = &recorded.call;
    if action.reach()? == Decision::Run {
        let outcome = outcome_of(chat, &action, recorded).await?;
        tracing::debug!(
            tool = ?call.name,
            arguments = ?excerpt(&call.arguments),
            output = ?excerpt(&outcome.output),
            "a tool ran"
        );
        action.record_all(vec![Record::ToolResult {
            id: call.id.clone(),
            output: outcome.output,
            files: outcome.files,
            is_error: outcome.is_error,
        }])?;
    }
    action.result().await.map(drop)
}

async fn outcome_of(
    chat: &Context<'_>,
    action: &Action,
    recorded: &RecordedCall,
) -> Result<Outcome, Error> {
    let call = &recorded.call;
    let tool = chat.tools.iter().find(|tool| tool.name() == call.name);
    if !may_run(recorded, tool) {
        return Ok(Outcome::text(INTERRUPTED));
    }
    let Some(tool) = tool else {
        let names: Vec<_> = chat.tools.iter().map(Tool::name).collect();
        let name = excerpt(&call.name);
        let reason = format!(
            "there is no tool {name:?}. The tools are: {}",
            names.join(", ")
        );
        return Ok(Outcome::error(&reason));
    };

    let turn = chat.turn.within(action.id());
    let prepared = arguments_of(call)
        .and_then(|arguments| Ok((tool.prepare(arguments.clone(), &turn)?, arguments)));
    let (work, arguments) = match prepared {
        Ok(prepared) => prepared,
        // New code refuses what the old code began to act on.
        Err(_) if recorded.start.is_some() => return Ok(Outcome::text(INTERRUPTED)),
        Err(refusal) => return Ok(Outcome::error(&refusal.to_string())),
    };
    if needs_approval(recorded, tool) {
        match is_approved(chat, action, tool, arguments).await {
            Ok(true) => {}
            Ok(false) => return Ok(Outcome::text(DECLINED)),
            Err(error) => return Ok(failure(chat, action, tool, &error)),
        }
    }

    if recorded.start.is_none() {
        let resumable = tool.is_resumable;
        let number = action.record(Record::ToolStart { resumable })?;
        turn.run().committed(number).await?;
    }
    if !tool.is_resumable {
        action.forbid_waits()?;
    }
    let work = || AssertUnwindSafe(async { work(turn).await }).catch_unwind();
    let span = tool_span(tool, call);
    let returned = action.work(work).instrument(span.clone()).await?;
    let returned = returned.unwrap_or_else(|panic| Err(panicked(panic)));
    let returned = returned.and_then(check_reply);
    if let Err(error) = &returned {
        let is_rejected = Rejected::reason_in(&**error).is_some();
        record_failure(&span, if is_rejected { "rejected" } else { "failed" });
    }
    Ok(match returned {
        Ok(reply) => Outcome::of_reply(reply),
        Err(error) if error.is::<EndsChat>() => {
            return Err(Error::caused(FailureKind::Remote, "a tool failed", error));
        }
        Err(error) => failure(chat, action, tool, &*error),
    })
}

fn tool_span(tool: &Tool, call: &ToolCall) -> Span {
    tracing::info_span!(
        target: SPANS,
        "tool",
        otel.name = format!("execute_tool {}", tool.name()),
        otel.status_code = Empty,
        gen_ai.operation.name = "execute_tool",
        gen_ai.tool.name = tool.name(),
        gen_ai.tool.call.id = call.id,
        "error.type" = Empty,
    )
}

fn arguments_of(call: &ToolCall) -> Result<Value, Rejected> {
    if call.arguments.trim().is_empty() {
        return Ok(json!({}));
    }
    match json::value_in(&call.arguments) {
        Ok(Value::Null) => Ok(json!({})),
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(Rejected::new("the arguments must be a JSON object")),
        Err(error) => Err(Rejected::new(format!(
            "the arguments are not valid JSON: {error}"
        ))),
    }
}

fn check_reply(reply: Reply) -> Result<Reply> {
    if let Some(fault) = reply.fault {
        return Err(fault.into());
    }
    if reply.status.is_some_and(|state| state.is_waiting()) {
        return Err("a tool cannot return a question; let it take a flow, and use `ask`".into());
    }
    Ok(reply)
}

fn failure(
    chat: &Context<'_>,
    action: &Action,
    tool: &Tool,
    error: &(dyn std::error::Error + 'static),
) -> Outcome {
    if let Some(reason) = Rejected::reason_in(error) {
        return Outcome::error(reason);
    }
    // The cause may hold a secret, and the model would repeat it to the caller.
    let run = chat.turn.run();
    if !run.is_over() {
        let task = run.info();
        let what = format!("the tool `{}` failed", tool.name());
        let cause = describe(error);
        report(&task.scope.agent, Some(task.id), &what, &cause);
        action.note_failure(&cause);
    }
    // A model that takes it for undone would call again, and the agent might pay twice.
    let is_remote = |error: &Error| error.kind() == FailureKind::Remote;
    if chain(error)
        .filter_map(|it| it.downcast_ref())
        .any(is_remote)
    {
        return Outcome::error(UNKNOWN_OUTCOME);
    }
    Outcome::error("the tool failed.")
}

async fn is_approved(
    chat: &Context<'_>,
    call: &Action,
    tool: &Tool,
    arguments: Value,
) -> Result<bool, Error> {
    let action = chat
        .turn
        .run()
        .action(call.id(), ActionKind::Question, CONFIRMATION)?;
    let name = tool.name();
    let wording = format!("Run {name} with {}?", visibly(&sorted::text(&arguments)));
    let subject = Part::data(json!({ "tool": name, "arguments": arguments }));
    question::confirm(action, wording, subject).await
}

/// Escapes the characters in JSON text that have no glyph or reorder their neighbours. With them a
/// model could make arguments read as something that they are not.
fn visibly(json: &str) -> String {
    let mut shown = String::new();
    for character in json.chars() {
        let is_hidden = matches!(
            character,
            '\u{7f}'..='\u{9f}'
                | '\u{ad}'
                | '\u{61c}'
                | '\u{200b}'..='\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
                | '\u{e0000}'..='\u{e007f}'
        );
        if !is_hidden {
            shown.push(character);
            continue;
        }
        for unit in character.encode_utf16(&mut [0; 2]) {
            shown.push_str(&format!("\\u{unit:04x}"));
        }
    }
    shown
}
