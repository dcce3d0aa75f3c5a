//! The error of the crate's own calls.

use std::error::Error as StdError;
use std::fmt;

/// Any error. Handlers may fail with whatever converts into this.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// The result of a handler.
pub type Result<T, E = BoxError> = std::result::Result<T, E>;

/// Why start-up, or a call into the runtime, failed. `Debug` prints the same sentence as
/// `Display`, because that is what `main` shows.
pub struct Error {
    message: String,
    source: Option<BoxError>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            source: None,
        }
    }

    /// `source` stays in the chain, so that a `Rejected` is still found there.
    pub(crate) fn caused(doing: impl fmt::Display, source: impl Into<BoxError>) -> Self {
        let source = source.into();
        Self {
            message: format!("{doing}: {}", describe(&*source)),
            source: Some(source),
        }
    }

    pub(crate) fn setting(name: &str, value: &str, allowed: &str) -> Self {
        Self::new(format!("{name} is {value:?}, but {allowed}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

pub(crate) fn chain<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// An error and its causes on one line, without repeating a cause that its error already names.
pub(crate) fn describe(error: &(dyn StdError + 'static)) -> String {
    let texts = chain(error).map(ToString::to_string);
    let joined = texts.reduce(|all, next| {
        if all.contains(&next) {
            all
        } else {
            format!("{all}: {next}")
        }
    });
    joined.unwrap_or_default()
}
