//! The text of a reply, on its way from the model to the caller.

use std::borrow::Cow;
use std::mem;

use crate::error::Error;
use crate::handler::turn::Turn;
use crate::task::action::Action;

const THINK_START: &str = "<think>";
const THINK_END: &str = "</think>";

/// Takes the text of a reply as it comes, and leaves out a leading `<think>…</think>`.
///
/// `Tokens::default()` passes the text on to nobody. It serves to call a [`Llm`](super::Llm)
/// yourself, whose [`Completion`](super::Completion) has the whole text.
#[derive(Debug, Default)]
pub struct Tokens<'a> {
    /// `None` if the text is only collected.
    turn: Option<&'a Turn>,
    /// What goes before the first token, to part it from an earlier step's text.
    separator: &'static str,
    text: String,
    filter: ThinkFilter,
    /// The name of the model that was asked last, which may be a fallback.
    pub(super) last_model: Option<String>,
    /// The model call of a chat that the reply is for.
    pub(super) action: Option<&'a Action>,
}

impl<'a> Tokens<'a> {
    /// Streams the text to the caller of this turn.
    pub(super) fn streamed(turn: &'a Turn, separator: &'static str) -> Self {
        Self {
            turn: Some(turn),
            separator,
            ..Self::default()
        }
    }

    /// Passes on more text.
    ///
    /// # Errors
    ///
    /// Fails once the turn is over.
    pub async fn send(&mut self, text: &str) -> Result<(), Error> {
        let answer = self.filter.push(text);
        self.pass_on(&answer).await
    }

    async fn pass_on(&mut self, text: &str) -> Result<(), Error> {
        self.text.push_str(text);
        if let Some(turn) = self.turn
            && !text.is_empty()
        {
            let separator = mem::take(&mut self.separator);
            turn.write([separator, text].concat()).await?;
        }
        Ok(())
    }

    /// Begins a reply, and returns where it starts. A model that wraps another may have sent text
    /// of its own before.
    pub(super) fn begin(&mut self) -> usize {
        self.filter = ThinkFilter::default();
        self.text.len()
    }

    /// Whether the caller has seen a part of the reply that began at `start`.
    pub(super) fn has_gone_out(&self, start: usize) -> bool {
        self.turn.is_some() && self.text.len() > start
    }

    /// Whether the reply that began at `start` is untouched.
    pub(super) fn is_unused(&self, start: usize) -> bool {
        self.text.len() == start && self.filter == ThinkFilter::default()
    }

    pub(super) fn is_thinking(&self) -> bool {
        matches!(self.filter, ThinkFilter::Thinking(_))
    }

    /// Records why the last try failed, before the next one.
    pub(super) fn note_failed_try(&self, cause: &str) {
        let Some(action) = self.action else {
            return;
        };
        match &self.last_model {
            Some(model) => action.note_failure(&format!("{model}: {cause}")),
            None => action.note_failure(cause),
        }
    }

    /// Forgets a reply that failed before it went out.
    pub(super) fn discard(&mut self, start: usize) {
        self.text.truncate(start);
        self.filter = ThinkFilter::default();
    }

    /// Ends the reply that began at `start`, and returns its text.
    pub(super) async fn finish(&mut self, start: usize) -> Result<String, Error> {
        let held = self.filter.finish();
        self.pass_on(&held).await?;
        Ok(self.text[start..].to_owned())
    }
}

/// Removes a leading `<think>…</think>` from text that is cut into pieces anywhere.
#[derive(Debug, PartialEq)]
enum ThinkFilter {
    /// Holds back text that may still turn out to start the tag: white space, then a part of it.
    Undecided {
        space: String,
        tag: String,
    },
    /// Inside the tags, with the last few bytes, which may start the closing one.
    Thinking(String),
    /// In the white space after the closing tag.
    AfterThinking,
    Answering,
}

impl Default for ThinkFilter {
    fn default() -> Self {
        Self::Undecided {
            space: String::new(),
            tag: String::new(),
        }
    }
}

impl ThinkFilter {
    /// Returns the text that is now known to belong to the answer.
    fn push<'a>(&mut self, mut piece: &'a str) -> Cow<'a, str> {
        match self {
            Self::Undecided { space, tag } => {
                if tag.is_empty() {
                    let rest = piece.trim_start();
                    space.push_str(&piece[..piece.len() - rest.len()]);
                    piece = rest;
                }
                tag.push_str(piece);
                if let Some(thought) = tag.strip_prefix(THINK_START) {
                    *self = Self::Thinking(thought.to_owned());
                    self.push("")
                } else if THINK_START.starts_with(tag.as_str()) {
                    Cow::Borrowed("")
                } else {
                    Cow::Owned(self.finish())
                }
            }
            Self::Thinking(tail) => {
                tail.push_str(piece);
                if let Some((_, answer)) = tail.split_once(THINK_END) {
                    let answer = answer.to_owned();
                    *self = Self::AfterThinking;
                    return Cow::Owned(self.push(&answer).into_owned());
                }
                let surplus = tail.len().saturating_sub(THINK_END.len());
                tail.drain(..tail.floor_char_boundary(surplus));
                Cow::Borrowed("")
            }
            Self::AfterThinking => {
                let answer = piece.trim_start();
                if !answer.is_empty() {
                    *self = Self::Answering;
                }
                Cow::Borrowed(answer)
            }
            Self::Answering => Cow::Borrowed(piece),
        }
    }

    /// Stops looking for the tag, and returns the part of the answer that was held back.
    fn finish(&mut self) -> String {
        match mem::replace(self, Self::Answering) {
            Self::Undecided { space, tag } => space + &tag,
            _ => String::new(),
        }
    }
}
