//! How a model says what can be done about its failure.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use crate::error::{BoxError, chain};

/// A failure of a [`Model`](super::Model), with what can be done about it.
///
/// A model returns it as it does any error. Errors of other types count as
/// [`Final`](ModelErrorKind::Final).
#[derive(Debug)]
pub struct ModelError {
    kind: ModelErrorKind,
    wait: Option<Duration>,
    cause: BoxError,
    /// It is final only because its retries are used up, so the prompt is not to blame.
    is_outage: bool,
}

/// What can be done about a [`ModelError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// The same prompt may work later, as after an outage or a rate limit.
    Retryable,
    /// The prompt does not fit the model, and a shorter one may.
    PromptTooLong,
    /// The model does not take a file of the prompt, and may answer without it.
    FileRefused,
    /// Nothing helps.
    Final,
}

impl ModelError {
    /// `cause` is logged, so it must hold no key.
    pub fn new(kind: ModelErrorKind, cause: impl Into<BoxError>) -> Self {
        Self {
            kind,
            wait: None,
            cause: cause.into(),
            is_outage: kind == ModelErrorKind::Retryable,
        }
    }

    /// The pause that the provider wants before the next try.
    #[must_use]
    pub fn with_wait(mut self, wait: Duration) -> Self {
        self.wait = Some(wait);
        self
    }

    /// What can be done about it.
    pub fn kind(&self) -> ModelErrorKind {
        self.kind
    }

    /// The pause that the provider wants before the next try, if it named one.
    pub fn wait(&self) -> Option<Duration> {
        self.wait
    }

    pub(super) fn is_outage(&self) -> bool {
        self.is_outage
    }

    pub(super) fn with_outage(mut self, is_outage: bool) -> Self {
        self.is_outage = is_outage;
        self
    }

    pub(super) fn into_final(mut self) -> Self {
        self.kind = ModelErrorKind::Final;
        self
    }
}

/// Takes the kind and the wait from a `ModelError` among the error and its causes.
impl From<BoxError> for ModelError {
    fn from(cause: BoxError) -> Self {
        let inner = chain(&*cause).find_map(|error| error.downcast_ref::<Self>());
        Self {
            kind: inner.map_or(ModelErrorKind::Final, Self::kind),
            wait: inner.and_then(Self::wait),
            is_outage: inner.is_some_and(Self::is_outage),
            cause,
        }
    }
}

impl fmt::Display for ModelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl StdError for ModelError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.source()
    }
}
