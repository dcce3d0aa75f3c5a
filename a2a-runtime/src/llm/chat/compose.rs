//! The one place where a chat's prompt is built.
//!
//! Whatever the history, it is one that every provider takes: one system message at most, then
//! roles that alternate from the user on, none empty, with the user or a tool last.

use std::borrow::Cow;

use super::Options;
use super::history::History;
use super::steps::Step;
use crate::handler::file::File;
use crate::llm::parse::correction;
use crate::llm::wording::{is_image, is_pdf, mention};
use crate::llm::{Prompt, PromptMessage};

/// Below this a tool's result would tell the model nothing.
pub(super) const SHORTEST_RESULT: usize = 1 << 10;

const SUMMARY_HEADING: &str = "A summary of the conversation before these messages:";
const GAP_NOTICE: &str = "Some earlier messages of the conversation are left out.";
// What stands in where a role has said nothing, and providers demand that it has.
const NO_ANSWER: &str = "(No answer was given.)";
const NO_TEXT: &str = "(The message is empty.)";
const RESUMING: &str = "(The conversation goes on.)";
const GO_ON: &str = "(Go on with your answer to the last request.)";

/// What is left out of a prompt, so that the model takes it.
#[derive(Clone, Copy)]
pub(super) struct Concessions {
    pub(super) result_bytes: usize,
    pub(super) files: FilesLeftOut,
    pub(super) failed_turns: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FilesLeftOut {
    None,
    /// Those of earlier turns.
    Earlier,
    All,
}

/// The prompt but for its tools. `steps` are the chat's own replies so far.
pub(super) fn compose(
    options: &Options<'_>,
    history: &History,
    steps: &[Step],
    concessions: Concessions,
) -> Prompt {
    let mut dialogue = Dialogue {
        messages: Vec::new(),
        result_bytes: concessions.result_bytes,
        has_files: concessions.files == FilesLeftOut::None,
    };
    let mut has_gap = history.has_gap;
    for exchange in &history.earlier {
        if exchange.has_failed && concessions.failed_turns {
            has_gap = true;
        } else {
            dialogue.extend(exchange.messages.iter().cloned());
        }
    }
    dialogue.has_files = concessions.files != FilesLeftOut::All;
    dialogue.extend(history.present.messages.iter().cloned());
    dialogue.extend(options.request.clone().map(PromptMessage::user));
    dialogue.give_the_word_to_the_model();

    for step in steps {
        let format = options.format.filter(|_| step.calls.is_empty());
        match format.and_then(|format| format.misfit(&step.text)) {
            Some(reason) => dialogue.extend(correction(step.to_message(), &reason)),
            None => dialogue.extend([step.to_message()].into_iter().chain(step.results())),
        }
    }

    let system = system_message(options, history, has_gap);
    let mut prompt = Prompt::new(system.into_iter().chain(dialogue.messages));
    if let Some(format) = options.format {
        format.request(&mut prompt);
    }
    prompt
}

fn system_message(
    options: &Options<'_>,
    history: &History,
    has_gap: bool,
) -> Option<PromptMessage> {
    let mut text = options.system.clone().unwrap_or_default();
    if let Some(cover) = &history.cover {
        add_paragraph(&mut text, &format!("{SUMMARY_HEADING}\n{}", cover.text));
    }
    if has_gap {
        add_paragraph(&mut text, GAP_NOTICE);
    }
    (!text.trim().is_empty()).then_some(PromptMessage::System(text))
}

/// Messages that stay well formed whatever is added.
struct Dialogue {
    messages: Vec<PromptMessage>,
    result_bytes: usize,
    has_files: bool,
}

impl Dialogue {
    fn extend(&mut self, messages: impl IntoIterator<Item = PromptMessage>) {
        for mut message in messages {
            if !self.has_files {
                name_refused_files(&mut message);
            }
            match &mut message {
                PromptMessage::User { text, files } if files.is_empty() && is_blank(text) => {
                    *text = NO_TEXT.into();
                }
                PromptMessage::User { text, .. } if is_blank(text) => text.clear(),
                PromptMessage::Assistant { text, .. } => *text = text.trim().to_owned(),
                PromptMessage::Tool { output, .. } if output.len() > self.result_bytes => {
                    *output = cut(output, self.result_bytes).into_owned();
                }
                _ => {}
            }
            self.add(message);
        }
    }

    fn add(&mut self, message: PromptMessage) {
        use PromptMessage::{Assistant, Tool, User};

        match (self.messages.last_mut(), message) {
            (
                Some(User { text, files }),
                User {
                    text: more,
                    files: others,
                },
            ) => {
                add_paragraph(text, &more);
                files.extend(others);
            }
            (Some(Tool { .. }), message @ User { .. }) => {
                self.messages.push(PromptMessage::assistant(NO_ANSWER));
                self.messages.push(message);
            }
            // The one before has no calls, or their results would stand between the two.
            (
                Some(Assistant {
                    text,
                    calls,
                    provider_data,
                }),
                Assistant {
                    text: more,
                    calls: new_calls,
                    provider_data: new_data,
                },
            ) => {
                add_paragraph(text, &more);
                *calls = new_calls;
                *provider_data = new_data.or(provider_data.take());
            }
            (_, Assistant { text, calls, .. }) if text.is_empty() && calls.is_empty() => {}
            (None, message @ Assistant { .. }) => {
                self.messages.push(PromptMessage::user(RESUMING));
                self.messages.push(message);
            }
            (_, message) => self.messages.push(message),
        }
    }

    /// A last message of the assistant would be refused, or taken for the start of the reply.
    fn give_the_word_to_the_model(&mut self) {
        if matches!(
            self.messages.last(),
            None | Some(PromptMessage::Assistant { .. })
        ) {
            self.messages.push(PromptMessage::user(GO_ON));
        }
    }
}

fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

fn add_paragraph(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        text.push_str("\n\n");
    }
    text.push_str(more);
}

/// The start of a text, with a notice if that is not all of it.
pub(super) fn cut(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let start = &text[..text.floor_char_boundary(limit)];
    let whole = text.len();
    format!(
        "{start}\n[cut: these are the first {} of {whole} bytes]",
        start.len()
    )
    .into()
}

/// Whether a model is given the file itself.
pub(super) fn is_for_model(file: &File) -> bool {
    is_image(file) || is_pdf(file)
}

/// Takes a message's files out, and tells the model so, which can tell the caller.
pub(super) fn name_refused_files(message: &mut PromptMessage) {
    if let PromptMessage::User { text, files }
    | PromptMessage::Tool {
        output: text,
        files,
        ..
    } = message
    {
        for file in files.drain(..) {
            add_paragraph(
                text,
                &format!("{} You cannot see this file.", mention(&file)),
            );
        }
    }
}
