//! The error of the crate's own calls.

use std::error::Error as StdError;
use std::fmt;

/// Any error. Handlers may fail with whatever converts into this.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// The result of a handler.
pub type Result<T, E = BoxError> = std::result::Result<T, E>;

/// Why start-up, or a call into the runtime, failed.
///
/// `{}` says what failed, and [`source`](StdError::source) why. `{:#}` prints both on one line,
/// and so does `{:?}`, because that is what `main` shows.
pub struct Error {
    kind: FailureKind,
    message: String,
    source: Option<BoxError>,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// A setting, or the definition of an agent or a tool, is wrong.
    Setting,
    /// The operating system refused something, such as a port.
    Io,
    /// The store cannot be opened, read or written.
    Store,
    /// The turn is over: its task has ended, is waiting, or was canceled.
    TurnOver,
    /// A value cannot be encoded or decoded, or is over a limit.
    Data,
    /// There is no such task.
    NoSuchTask,
    /// The task has already ended.
    TaskEnded,
    /// A step of a flow failed.
    Step,
    /// A model failed.
    Model,
    /// Another agent failed, or cannot be reached.
    Remote,
}

impl Error {
    /// What it is about.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    pub(crate) fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            source: None,
        }
    }

    pub(crate) fn caused(
        kind: FailureKind,
        message: impl Into<String>,
        source: impl Into<BoxError>,
    ) -> Self {
        Self {
            source: Some(source.into()),
            ..Self::new(kind, message)
        }
    }

    pub(crate) fn setting(name: &str, value: &str, allowed: &str) -> Self {
        let message = format!("{name} is {value:?}, but {allowed}");
        Self::new(FailureKind::Setting, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            f.write_str(&describe(self))
        } else {
            f.write_str(&self.message)
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&describe(self))
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// An error and each of its causes.
pub(crate) fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// An error and its causes on one line.
pub(crate) fn describe(error: &(dyn StdError + 'static)) -> String {
    let mut line = error.to_string();
    for cause in chain(error).skip(1) {
        let cause = cause.to_string();
        let ending = format!(": {cause}");
        // Many libraries print their source and also return it.
        if line != cause && !line.ends_with(&ending) {
            line.push_str(&ending);
        }
    }
    line
}
