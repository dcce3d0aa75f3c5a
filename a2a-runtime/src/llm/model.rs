//! The trait of a model, and what is done for every model: retries, fallbacks and tidy replies.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rand::distr::{Alphanumeric, SampleString};
use tokio::time::sleep;

use super::completion::{Completion, ToolCall};
use super::error::{ModelError, ModelErrorKind};
use super::prompt::Prompt;
use super::tokens::Tokens;
use crate::error::{BoxError, Error, FailureKind, Result, describe};
use crate::outbound;

pub(super) const DEFAULT_RETRIES: usize = 4;
/// A provider may ask for any pause, but a caller is waiting.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// Mistral takes no id of a call but one of nine letters and digits, and the others take that too.
pub(super) const CALL_ID_LENGTH: usize = 9;

/// A language model. Implement it for another provider, or to wrap a [`Llm`]:
///
/// ```
/// use a2a_runtime::{Completion, Llm, Model, Prompt, Result, Tokens};
///
/// struct Greeter;
///
/// impl Model for Greeter {
///     async fn complete(&self, _: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
///         tokens.send("Hello.").await?;
///         Ok(Completion::default())
///     }
/// }
///
/// let llm = Llm::new(Greeter);
/// ```
pub trait Model: Send + Sync + 'static {
    /// Makes one try at a reply, and sends its text to `tokens` as it comes.
    ///
    /// # Errors
    ///
    /// `Ok` means that the reply is whole, so one that was cut off has to be an error. A
    /// [`ModelError`] says what can be done about the failure, such as trying again.
    fn complete(
        &self,
        prompt: &Prompt,
        tokens: &mut Tokens<'_>,
    ) -> impl Future<Output = Result<Completion>> + Send;

    /// What spans and metrics call it, such as `gpt-4o-mini`.
    fn name(&self) -> Option<&str> {
        None
    }
}

/// [`Model`] as a trait object.
trait DynModel: Send + Sync {
    fn model_name(&self) -> Option<&str>;

    fn complete_boxed<'a>(
        &'a self,
        prompt: &'a Prompt,
        tokens: &'a mut Tokens<'_>,
    ) -> BoxFuture<'a, Result<Completion>>;
}

impl<M: Model> DynModel for M {
    fn model_name(&self) -> Option<&str> {
        self.name()
    }

    fn complete_boxed<'a>(
        &'a self,
        prompt: &'a Prompt,
        tokens: &'a mut Tokens<'_>,
    ) -> BoxFuture<'a, Result<Completion>> {
        Box::pin(self.complete(prompt, tokens))
    }
}

/// A model to chat with, which is tried again when it fails for a while. It is cheap to clone.
///
/// It is itself a [`Model`], so a model of your own can wrap it.
#[derive(Clone)]
pub struct Llm {
    model: Arc<dyn DynModel>,
    retries: usize,
}

impl Llm {
    /// Uses a model of your own.
    pub fn new(model: impl Model) -> Self {
        Self {
            model: Arc::new(model),
            retries: DEFAULT_RETRIES,
        }
    }

    /// How often a [retryable](ModelErrorKind::Retryable) failure is tried again, as long as no
    /// text has gone to the caller: 4. Set it before [`or`](Self::or), for each model.
    #[must_use]
    pub fn retries(mut self, retries: usize) -> Self {
        self.retries = retries;
        self
    }

    /// Asks `fallback` whenever this model fails for good before any text has gone to the caller.
    #[must_use]
    pub fn or(self, fallback: impl Model) -> Self {
        Self::new(Fallback {
            primary: self,
            fallback: Self::new(fallback),
        })
    }

    /// A whole reply, with its text and with an id of its own for each call.
    ///
    /// The error is never retryable, so that the retries of nested models do not multiply. Once
    /// text has gone out it is final, because a second reply would double that text.
    pub(super) async fn reply(
        &self,
        prompt: &Prompt,
        tokens: &mut Tokens<'_>,
    ) -> Result<Completion, ModelError> {
        let start = tokens.begin();
        let mut pauses = outbound::backoff(self.retries);
        loop {
            let error = match self.try_once(prompt, tokens, start).await {
                Ok(completion) => return Ok(completion),
                Err(error) => ModelError::from(error),
            };
            if tokens.has_gone_out(start) {
                return Err(error.into_final());
            }
            tokens.discard(start);
            if error.kind() != ModelErrorKind::Retryable {
                return Err(error);
            }
            let Some(pause) = pauses.next() else {
                return Err(error.into_final());
            };
            let cause = describe(&error);
            tracing::debug!(cause, "the model will be asked again");
            tokens.note_failed_try(&cause);
            sleep(error.wait().unwrap_or(pause).min(LONGEST_WAIT)).await;
        }
    }

    async fn try_once(
        &self,
        prompt: &Prompt,
        tokens: &mut Tokens<'_>,
        start: usize,
    ) -> Result<Completion> {
        tokens.last_model = self.name().map(String::from);
        let mut completion = self.model.complete_boxed(prompt, tokens).await?;
        if tokens.is_unused(start) {
            tokens.send(&completion.text).await?;
        }
        // Some models call a tool without closing the tag first.
        if tokens.is_thinking() && completion.calls.is_empty() {
            return Err("its reply ended inside `<think>`".into());
        }
        completion.text = tokens.finish(start).await?;
        fill_in_ids(&mut completion.calls);
        Ok(completion)
    }
}

impl Model for Llm {
    fn name(&self) -> Option<&str> {
        self.model.model_name()
    }

    async fn complete(&self, prompt: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        Ok(self.reply(prompt, tokens).await?)
    }
}

impl fmt::Debug for Llm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Llm").finish_non_exhaustive()
    }
}

/// The error that a handler gets for a model's failure.
pub(super) fn model_failed(cause: impl Into<BoxError>) -> Error {
    Error::caused(FailureKind::Model, "the model failed", cause)
}

fn fill_in_ids(calls: &mut [ToolCall]) {
    let mut seen = HashSet::new();
    for call in calls {
        if call.id.is_empty() || !seen.insert(call.id.clone()) {
            call.id = Alphanumeric.sample_string(&mut rand::rng(), CALL_ID_LENGTH);
        }
    }
}

struct Fallback {
    primary: Llm,
    fallback: Llm,
}

impl Model for Fallback {
    fn name(&self) -> Option<&str> {
        self.primary.name()
    }

    async fn complete(&self, prompt: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        let start = tokens.begin();
        let first = match self.primary.reply(prompt, tokens).await {
            Ok(completion) => return Ok(completion),
            Err(error) if tokens.has_gone_out(start) => return Err(error.into()),
            Err(error) => error,
        };
        let first_cause = describe(&first);
        tracing::warn!(cause = ?first_cause, "the model failed, so its fallback is asked");
        tokens.note_failed_try(&first_cause);
        let second = match self.fallback.reply(prompt, tokens).await {
            Ok(completion) => return Ok(completion),
            Err(error) => error,
        };
        // A changed prompt is worth a try if it would help either of the two.
        let kind = match first.kind() {
            ModelErrorKind::Final => second.kind(),
            kind => kind,
        };
        let cause = format!("{first_cause}; and its fallback: {}", describe(&second));
        let is_outage = first.is_outage() && second.is_outage();
        Err(ModelError::new(kind, cause).with_outage(is_outage).into())
    }
}
