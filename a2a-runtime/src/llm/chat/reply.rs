//! Getting one reply from the model, and recording it.

use std::mem;

use super::compose::{Concessions, FilesLeftOut, SHORTEST_RESULT, compose};
use super::decide::{Remedy, remedy};
use super::exchange::{Place, Reader, is_in_tool};
use super::history::{Budget, History};
use super::recall::{Extent, recall};
use super::run::Context;
use super::steps::Step;
use super::summary;
use crate::error::{Error, describe};
use crate::llm::model::model_failed;
use crate::llm::{
    Completion, ModelError, ModelErrorKind, Prompt, ProviderData, Tokens, ToolSpec, Usage,
};
use crate::log::chat::ModelReply;
use crate::log::path::ActionKind;
use crate::log::record::{JsonText, Record};
use crate::report::report;
use crate::task::action::Action;

/// For estimating the tokens of a provider that does not count them.
const BYTES_PER_TOKEN: usize = 4;

/// Asks the model for one chat. It holds only what can be read or learned again after a crash.
pub(super) struct Asker<'a> {
    chat: &'a Context<'a>,
    history: Option<History>,
    concessions: Concessions,
    /// Lent to each prompt in turn, because copying their schemas shows in the benchmark.
    tools: Vec<ToolSpec>,
}

impl<'a> Asker<'a> {
    pub(super) fn new(chat: &'a Context<'a>) -> Self {
        Self {
            chat,
            history: None,
            concessions: Concessions {
                result_bytes: chat.options.budget.result_bytes(),
                files: FilesLeftOut::None,
                failed_turns: false,
            },
            tools: chat.tools.iter().map(|it| (*it.spec).clone()).collect(),
        }
    }

    /// Records the reply that follows `steps`. It shares its commit with what the chat does about
    /// it: the start of a tool and the chat's end each wait for their own, later entry.
    pub(super) async fn ask(&mut self, steps: &[Step], forbids_calls: bool) -> Result<(), Error> {
        let chat = self.chat;
        // An answer that did not fit is followed by neither.
        if let Some(last) = steps.last() {
            chat.turn.run().committed(last.number).await?;
        }
        let name = (steps.len() + 1).to_string();
        let action = chat
            .turn
            .run()
            .action(chat.action.id(), ActionKind::Model, &name)?;
        action.reach()?;
        let replying = self.reply(&action, steps, forbids_calls);
        action.record_all(action.work(|| replying).await??)
    }

    async fn reply(
        &mut self,
        action: &Action,
        steps: &[Step],
        forbids_calls: bool,
    ) -> Result<Vec<Record>, Error> {
        let chat = self.chat;
        let mut history = match self.history.take() {
            Some(history) => history,
            None => self.read_history(action).await?,
        };
        if steps.iter().any(|step| step.without_files) {
            self.concessions.files = FilesLeftOut::All;
        }
        loop {
            let mut prompt = compose(chat.options, &history, steps, self.concessions);
            prompt.tools = mem::take(&mut self.tools);
            prompt.forbids_calls = forbids_calls && !prompt.tools.is_empty();
            let step = steps.len() + 1;
            tracing::debug!(step, messages = prompt.messages.len(), "asking the model");

            let mut tokens = self.tokens(steps);
            tokens.action = Some(action);
            let trace = chat.turn.trace();
            let outcome = chat.llm.call(&mut prompt, &mut tokens, trace).await;
            self.tools = mem::take(&mut prompt.tools);
            let error = match outcome {
                Ok(reply) => {
                    self.history = Some(history);
                    return Ok(self.records_of(reply, &prompt));
                }
                Err(error) if tokens.has_gone_out(0) => return Err(model_failed(error)),
                Err(error) => error,
            };
            match remedy(&error, &prompt, &history, self.concessions) {
                Some(Remedy::Concede(concessions)) => self.concessions = concessions,
                Some(Remedy::Shorten(bytes)) => {
                    let budget = Budget {
                        turns: history.earlier.len() - 1,
                        bytes,
                    };
                    self.shorten(action, &mut history, budget).await?;
                }
                None => return Err(model_failed(error)),
            }
            let cause = describe(&error);
            tracing::warn!(?cause, "the model is asked again, with less");
            tokens.note_failed_try(&cause);
        }
    }

    fn tokens(&self, steps: &[Step]) -> Tokens<'a> {
        let chat = self.chat;
        if !chat.streams {
            return Tokens::default();
        }
        // A question closes the streamed answer, and what follows it starts a new one.
        let spoken = steps.iter().rfind(|step| !step.text.is_empty());
        let goes_on = spoken.is_some_and(|step| {
            let handle = &chat.turn.run().handle;
            handle.read(|entries| !entries[step.number..].iter().any(|it| it.record.settles()))
        });
        Tokens::streamed(&chat.turn, if goes_on { "\n\n" } else { "" })
    }

    fn records_of(&self, reply: Completion, prompt: &Prompt) -> Vec<Record> {
        tracing::debug!(
            text_bytes = reply.text.len(),
            calls = reply.calls.len(),
            usage = ?reply.usage,
            "the model replied"
        );
        let mut records = vec![Record::Reply(Box::new(ModelReply {
            tokens: tokens_used(prompt, &reply),
            text: reply.text,
            provider_data: encode(reply.provider_data),
            without_files: self.concessions.files == FilesLeftOut::All,
        }))];
        records.extend(reply.usage.map(usage_record));
        for call in reply.calls {
            records.push(Record::ToolCall {
                id: call.id,
                name: call.name,
                arguments: call.arguments,
                provider_data: encode(call.provider_data),
            });
        }
        records
    }

    async fn read_history(&mut self, action: &Action) -> Result<History, Error> {
        let chat = self.chat;
        let run = chat.turn.run();
        let path = chat.action.path();
        let budget = chat.options.budget;
        let extent = Extent {
            reader: Reader {
                chat: path,
                answers_last_message: !run.is_flow()? && !is_in_tool(path),
            },
            start: chat.start,
            budget,
            summarises: chat.is_root,
        };
        let (mut history, outlines) = recall(run, extent).await?;
        action.record_all(outlines)?;
        if history.overflow(budget, budget.result_bytes()).is_some() {
            let kept = if chat.is_root { budget.half() } else { budget };
            self.shorten(action, &mut history, kept).await?;
        }
        Ok(history)
    }

    /// Makes the history fit a budget, by summaries if this chat may write them.
    async fn shorten(
        &mut self,
        action: &Action,
        history: &mut History,
        budget: Budget,
    ) -> Result<(), Error> {
        let Some(last) = history.overflow(budget, self.concessions.result_bytes) else {
            return Ok(());
        };
        while history.earlier.iter().any(|it| it.place <= last) {
            // A summary of what follows a gap would pass for one of all before it.
            if !self.chat.is_root || history.has_gap {
                history.leave_out(last);
                break;
            }
            match self.summarise_some(history, last).await {
                Ok(records) => action.record_all(records)?,
                // The caller still gets an answer, and the next turn tries again.
                Err(error) => {
                    let task = self.chat.turn.run().info();
                    let what = "a summary failed, so this turn lacks its oldest messages";
                    let cause = describe(&error);
                    report(&task.scope.agent, Some(task.id), what, &cause);
                    action.note_failure(&format!("{what}: {cause}"));
                    history.leave_out(last);
                }
            }
        }
        Ok(())
    }

    /// Summarises as many of the turns up to `last` as the model takes at once.
    async fn summarise_some(
        &self,
        history: &mut History,
        last: Place,
    ) -> Result<Vec<Record>, ModelError> {
        let chat = self.chat;
        let mut concessions = self.concessions;
        let mut most_bytes = chat.options.budget.bytes.max(SHORTEST_RESULT);
        loop {
            let (mut prompt, through) = summary::request(history, last, most_bytes, concessions);
            let mut tokens = Tokens::default();
            let error = match chat
                .llm
                .call(&mut prompt, &mut tokens, chat.turn.trace())
                .await
            {
                Ok(reply) if reply.text.trim().is_empty() => {
                    return Err(ModelError::new(ModelErrorKind::Final, "it is empty"));
                }
                Ok(reply) => {
                    let tokens = tokens_used(&prompt, &reply);
                    let summary = history.summarise(through, reply.text, tokens);
                    let mut records = vec![Record::Summary(Box::new(summary))];
                    records.extend(reply.usage.map(usage_record));
                    return Ok(records);
                }
                Err(error) => error,
            };
            if error.kind() == ModelErrorKind::PromptTooLong {
                most_bytes = most_bytes.min(bytes_of(&prompt)) / 2;
                if most_bytes < SHORTEST_RESULT / 4 {
                    return Err(error);
                }
            } else if let Some(Remedy::Concede(less)) =
                remedy(&error, &prompt, history, concessions)
            {
                concessions = less;
            } else {
                return Err(error);
            }
        }
    }
}

fn bytes_of(prompt: &Prompt) -> usize {
    prompt.messages.iter().map(|it| it.text().len()).sum()
}

fn tokens_used(prompt: &Prompt, reply: &Completion) -> u64 {
    if let Some(usage) = reply.usage {
        return usage.input_tokens.saturating_add(usage.output_tokens);
    }
    let arguments: usize = reply.calls.iter().map(|call| call.arguments.len()).sum();
    (bytes_of(prompt) + reply.text.len() + arguments).div_ceil(BYTES_PER_TOKEN) as u64
}

fn usage_record(usage: Usage) -> Record {
    Record::Usage {
        input_tokens: usage.input_tokens,
        output_tokens: usage.output_tokens,
        cached_tokens: usage.cached_tokens,
        reasoning_tokens: usage.reasoning_tokens,
    }
}

fn encode(data: Option<ProviderData>) -> Option<JsonText> {
    JsonText::encode(&data?).ok()
}
