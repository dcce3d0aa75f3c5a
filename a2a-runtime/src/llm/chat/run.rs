//! A chat as an action: beginning it or taking it up, its loop, and its ending.

use std::collections::HashSet;
use std::future::{pending, poll_fn};
use std::task::Poll;

use super::call::run_calls;
use super::decide::{self, Next};
use super::reply::Asker;
use super::steps::Progress;
use super::{Chat, Options};
use crate::error::{Error, FailureKind, describe};
use crate::handler::reply::Rejected;
use crate::handler::turn::Turn;
use crate::llm::tools::DynTools;
use crate::llm::{Llm, Tool};
use crate::log::chat::ChatFailure;
use crate::log::entry::permitted_messages;
use crate::log::path::ActionKind;
use crate::log::record::Record;
use crate::task::action::Action;
use crate::task::replay::Decision;
use crate::task::run::turn_is_over;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    ToCaller,
    Returned,
}

/// What is fixed while a chat runs.
pub(super) struct Context<'a> {
    pub(super) llm: &'a Llm,
    /// Within the chat, and with the message that the chat began on.
    pub(super) turn: Turn,
    pub(super) action: &'a Action,
    /// The number of its first entry.
    pub(super) start: usize,
    pub(super) options: &'a Options<'a>,
    pub(super) tools: Vec<Tool>,
    /// It is in no branch and no tool, so nothing else speaks for the conversation.
    pub(super) is_root: bool,
    pub(super) streams: bool,
}

/// Counts a chat when it is made, since the order in which futures are polled can change.
pub(super) fn count(turn: &Turn) -> Result<Action, Error> {
    let run = turn.run();
    // On a spawned task a flow's chat cannot tell which step it is in. It must not take up the
    // records of another step's chat, so each run has a name of its own.
    let name = if run.current_action().is_none() && run.is_flow()? {
        format!("spawned-{}", run.turn)
    } else {
        String::new()
    };
    run.action(turn.tape().writer(), ActionKind::Chat, &name)
}

pub(super) async fn run(chat: Chat<'_>, delivery: Delivery) -> Result<String, Error> {
    let run = chat.turn.run();
    let is_in_handler = run.current_action().is_some();
    let mut answering = Box::pin(answer(chat, delivery));
    // A tool's flow stays pending once the turn is over, and a spawned chat is never dropped.
    let outcome = poll_fn(|context| match answering.as_mut().poll(context) {
        Poll::Pending if !is_in_handler && run.is_over() => Poll::Ready(Err(turn_is_over())),
        poll => poll,
    })
    .await;
    // A handler could swallow the error of a turn that is over, and go on to further effects.
    if outcome.is_err() && is_in_handler && run.is_over() {
        pending::<()>().await;
    }
    outcome
}

async fn answer(chat: Chat<'_>, delivery: Delivery) -> Result<String, Error> {
    let run = chat.turn.run();
    let mut action = chat.action?;
    // It was made outside the step that awaits it, and is skipped when that step is.
    if run.current_action().is_some() && !run.is_within(action.id(), chat.turn.tape().writer()) {
        action = count(chat.turn)?;
    }

    if action.reach()? == Decision::Run {
        let start = match action.start_number()? {
            Some(start) => start,
            None => action.record(Record::Chat {})?,
        };
        let mut kinds = action.path().segments().iter().map(|it| it.kind);
        let is_root = !kinds.any(|kind| matches!(kind, ActionKind::Branch | ActionKind::Tool));
        let context = Context {
            llm: chat.llm,
            turn: turn_at(chat.turn, start)?.within(action.id()),
            action: &action,
            start,
            options: &chat.options,
            tools: Vec::new(),
            is_root,
            streams: is_root && delivery == Delivery::ToCaller,
        };
        let work = || converse(context, &chat.sources, delivery);
        let failure = action
            .work(work)
            .await?
            .unwrap_or_else(|error| Some(failure_of(&error)));
        action.record(Record::ChatEnd { failure })?;
    }

    // The first run also reads the records back, so that it sees what a replay will.
    if let Record::ChatEnd {
        failure: Some(failure),
    } = &action.result().await?.record
    {
        return Err(error_of(failure));
    }
    let start = action.start_number()?.unwrap_or_default();
    let mut progress = Progress::new(action.path(), start);
    progress.catch_up(run);
    let answer = progress.steps.pop().unwrap_or_default().text;
    if let Some(reason) = chat.options.format.and_then(|it| it.misfit(&answer)) {
        let difference = "the answer of a chat has changed its type".into();
        return Err(action.mismatch(difference, Some(reason)));
    }
    Ok(answer)
}

/// A handler without a flow is called with the answer, but its tools need the request's files.
fn turn_at(turn: &Turn, start: usize) -> Result<Turn, Error> {
    let run = turn.run();
    if start > run.turn || run.is_flow()? {
        return Ok(turn.clone());
    }
    let input = run.handle.read(|entries| {
        let (number, _) = permitted_messages(&entries[..start]).next_back()?;
        Some(entries[number].clone())
    });
    Ok(input.map_or_else(|| turn.clone(), |input| turn.with_input(input)))
}

/// The loop. Returns why it has no answer, if it has none.
async fn converse(
    mut chat: Context<'_>,
    sources: &[&dyn DynTools],
    delivery: Delivery,
) -> Result<Option<ChatFailure>, Error> {
    chat.tools = gather_tools(sources, &chat.turn).await?;
    let mut asker = Asker::new(&chat);
    let mut progress = Progress::new(chat.action.path(), chat.start);
    loop {
        progress.catch_up(chat.turn.run());
        match decide::next(&progress, chat.options) {
            Next::AskModel { forbids_calls } => asker.ask(&progress.steps, forbids_calls).await?,
            Next::RunCalls(step) => run_calls(&chat, step).await?,
            Next::Fail(failure) => return Ok(Some(failure)),
            Next::Answer(text) => {
                // Chats that run side by side would mix their words, so each says its answer whole.
                if delivery == Delivery::ToCaller && !chat.streams && !text.is_empty() {
                    chat.turn.artifact(text).await?;
                }
                return Ok(None);
            }
        }
    }
}

async fn gather_tools(sources: &[&dyn DynTools], turn: &Turn) -> Result<Vec<Tool>, Error> {
    let mut tools = Vec::new();
    for source in sources {
        let offered = source.offer_boxed(turn).await;
        let unlisted = |error| Error::caused(FailureKind::Setting, "cannot list the tools", error);
        tools.extend(offered.map_err(unlisted)?);
    }
    let mut names = HashSet::new();
    for tool in &tools {
        tool.validate()?;
        if !names.insert(tool.name()) {
            let fault = format!("two tools have the name `{}`", tool.name());
            return Err(Error::new(FailureKind::Setting, fault));
        }
    }
    Ok(tools)
}

fn failure_of(error: &Error) -> ChatFailure {
    if let Some(reason) = Rejected::reason_in(error) {
        return ChatFailure::Rejected(reason.into());
    }
    let cause = describe(error);
    match error.kind() {
        FailureKind::Setting => ChatFailure::Setting(cause),
        FailureKind::Store => ChatFailure::Store(cause),
        _ => ChatFailure::Model(cause),
    }
}

fn error_of(failure: &ChatFailure) -> Error {
    match failure {
        ChatFailure::Model(cause) => Error::new(FailureKind::Model, cause),
        ChatFailure::Setting(cause) => Error::new(FailureKind::Setting, cause),
        ChatFailure::Store(cause) => Error::new(FailureKind::Store, cause),
        ChatFailure::Rejected(reason) => Error::caused(
            FailureKind::Model,
            "the chat was stopped",
            Rejected::new(reason),
        ),
    }
}
