//! Getting a value of a type from a model: asking for it, and reading the answer.

use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::plain::plain;
use super::prompt::{Prompt, PromptMessage};
use crate::agent::check::Checker;
use crate::agent::schema;
use crate::error::Error;
use crate::protocol::{json, sorted};

/// How many answers a model may give before one has to fit the type.
pub(super) const PARSE_TRIES: usize = 3;
/// Providers take only an object as the schema of an answer, so any other value goes in this field.
const WRAPPER: &str = "value";

pub(super) struct Parser<T> {
    /// Checks by the type's whole schema, which says more than the one that the model is shown.
    checker: Checker,
    shown: Value,
    is_wrapped: bool,
    output: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned + JsonSchema> Parser<T> {
    /// Fails if the type's schema has a rule that cannot be checked.
    pub(super) fn new() -> Result<Self, Error> {
        let whole = schema::of_input::<T>();
        let mut shown = plain(&whole);
        let is_wrapped = whole["type"] != "object";
        if is_wrapped {
            shown = json!({
                "type": "object",
                "properties": { WRAPPER: shown },
                "required": [WRAPPER],
            });
        }
        Ok(Self {
            checker: Checker::new(whole)?,
            shown: sorted::value(shown),
            is_wrapped,
            output: PhantomData,
        })
    }

    /// Makes the prompt ask for the value. The schema also stands in the system message, because
    /// some servers ignore it elsewhere, and others enforce it without showing it to the model.
    pub(super) fn request(&self, prompt: &mut Prompt) {
        let instruction = format!(
            "Give your answer as one JSON object and nothing else. It must fit this schema:\n{}",
            self.shown
        );
        if let Some(PromptMessage::System(system)) = prompt.messages.first_mut() {
            *system = format!("{system}\n\n{instruction}");
        } else {
            let system = PromptMessage::System(instruction);
            prompt.messages.insert(0, system);
        }
        prompt.schema = Some(self.shown.clone());
    }

    /// The value in an answer, or why there is none.
    pub(super) fn read(&self, answer: &str) -> Result<T, String> {
        let mut value = json_in(answer).map_err(|error| format!("it is not JSON: {error}"))?;
        let mut root = "$".to_owned();
        // A model that is not held to the schema may leave the wrapper out.
        if self.is_wrapped
            && let Some(fields) = value.as_object_mut()
            && fields.len() == 1
            && let Some(inner) = fields.remove(WRAPPER)
        {
            value = inner;
            root = format!("$.{WRAPPER}");
        }
        self.checker
            .decode(&self.checker.root, value)
            .map_err(|misfit| format!("`{}` {}", misfit.field(&root), misfit.reason))
    }
}

/// A [`Parser`] of any type.
pub(super) trait Format: Sync {
    fn request(&self, prompt: &mut Prompt);

    /// Why an answer holds no value, if it does not.
    fn misfit(&self, answer: &str) -> Option<String>;
}

impl<T: DeserializeOwned + JsonSchema> Format for Parser<T> {
    fn request(&self, prompt: &mut Prompt) {
        Parser::request(self, prompt);
    }

    fn misfit(&self, answer: &str) -> Option<String> {
        self.read(answer).err()
    }
}

pub(super) fn never_fitted(reason: &str) -> String {
    format!("its answer did not fit in {PARSE_TRIES} tries: {reason}")
}

/// The messages that ask again, after an answer that [`Parser::read`] refused for this reason.
pub(super) fn correction(mut answer: PromptMessage, reason: &str) -> [PromptMessage; 2] {
    // Providers refuse a message with nothing in it.
    if answer.text().trim().is_empty() {
        answer = PromptMessage::assistant("(no answer)");
    }
    let request = format!("That answer does not fit: {reason}. Send the corrected JSON alone.");
    [answer, PromptMessage::user(request)]
}

/// A model that is not held to the schema often puts a code fence or a sentence round the object.
fn json_in(answer: &str) -> Result<Value, serde_json::Error> {
    let whole = json::value_in(answer);
    if whole.is_err()
        && let Some(start) = answer.find(['{', '['])
        && let Some(end) = answer.rfind(['}', ']'])
        && start < end
    {
        return json::value_in(&answer[start..=end]);
    }
    whole
}
