//! One request to a model, with no turn and no conversation.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::completion::Completion;
use super::model::{Llm, model_failed};
use super::parse::{PARSE_TRIES, Parser, correction, never_fitted};
use super::prompt::{Prompt, PromptMessage};
use super::tokens::Tokens;
use crate::error::Error;
use crate::handler::file::File;
use crate::trace::TraceContext;

impl Llm {
    /// Asks one thing, outside any conversation. Nothing is streamed or put on a tape.
    ///
    /// ```
    /// # async fn sample(llm: a2a_runtime::Llm) -> a2a_runtime::Result<()> {
    /// let topic = llm.ask("Name the topic: my parcel is late").text().await?;
    /// let is_urgent: bool = llm.ask("Is it urgent? My parcel is late").parse().await?;
    /// # Ok(()) }
    /// ```
    pub fn ask(&self, request: impl Into<String>) -> Ask<'_> {
        Ask {
            llm: self,
            system: None,
            request: PromptMessage::user(request),
        }
    }
}

/// One request to a model, from [`Llm::ask`].
#[derive(Debug)]
#[must_use = "the model is not asked until `text` or `parse` is awaited"]
pub struct Ask<'a> {
    llm: &'a Llm,
    system: Option<String>,
    request: PromptMessage,
}

impl Ask<'_> {
    /// The system prompt.
    pub fn system(mut self, prompt: impl Into<String>) -> Self {
        self.system = Some(prompt.into());
        self
    }

    /// Adds a file to the request, such as an image or a PDF.
    pub fn file(mut self, file: File) -> Self {
        self.request = self.request.with_files([file]);
        self
    }

    /// Returns the answer.
    ///
    /// # Errors
    ///
    /// Fails if the model does. The error's source is then a [`ModelError`](super::ModelError).
    pub async fn text(self) -> Result<String, Error> {
        Ok(self.answer(&mut self.prompt()).await?.text)
    }

    /// Returns the answer as a value. An answer that does not fit the type is asked for again, with
    /// the reason.
    ///
    /// # Errors
    ///
    /// Fails if the model does, or if its third answer does not fit either.
    pub async fn parse<T: DeserializeOwned + JsonSchema>(self) -> Result<T, Error> {
        let parser = Parser::<T>::new()?;
        let mut prompt = self.prompt();
        parser.request(&mut prompt);
        let mut reason = String::new();
        for _ in 0..PARSE_TRIES {
            let answer = self.answer(&mut prompt).await?;
            reason = match parser.read(&answer.text) {
                Ok(value) => return Ok(value),
                Err(reason) => reason,
            };
            prompt.messages.extend(correction(answer.into(), &reason));
        }
        Err(model_failed(never_fitted(&reason)))
    }

    fn prompt(&self) -> Prompt {
        let system = self.system.clone().map(PromptMessage::System);
        Prompt::new(system.into_iter().chain([self.request.clone()]))
    }

    async fn answer(&self, prompt: &mut Prompt) -> Result<Completion, Error> {
        let trace = TraceContext::default();
        let reply = self.llm.call(prompt, &mut Tokens::default(), &trace).await;
        let reply = reply.map_err(model_failed)?;
        if !reply.calls.is_empty() {
            return Err(model_failed("it called a tool, but was offered none"));
        }
        Ok(reply)
    }
}
