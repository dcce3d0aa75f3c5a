//! What a handler ends its turn with.

use std::error::Error as StdError;
use std::fmt;
use std::ops::Deref;

use serde::Serialize;

use super::file::File;
use crate::error::chain;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;

/// A result of several parts, a question, or a direct message.
///
/// ```
/// # use a2a_runtime::prelude::*;
/// let report = Reply::text("Here it is.").with(File::new("a.csv", "text/csv", "x,y\n"));
/// let question = Reply::input_required("Which city?");
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reply {
    /// The state that the parts are said with. Without one they are an artifact.
    pub(crate) status: Option<TaskState>,
    pub(crate) parts: Vec<Part>,
    /// A `Json` that could not be encoded. The conversions cannot fail, so the turn does.
    pub(crate) fault: Option<String>,
}

impl Reply {
    /// Completes the task with this text as its artifact.
    pub fn text(text: impl Into<String>) -> Self {
        Part::text(text).into()
    }

    /// Asks a question. The caller's next message on the task calls the same handler.
    pub fn input_required(question: impl Into<String>) -> Self {
        Self {
            status: Some(TaskState::InputRequired),
            ..Self::text(question)
        }
    }

    /// Says what the caller has to authorize. Its next message on the task calls the same handler.
    pub fn auth_required(request: impl Into<String>) -> Self {
        Self {
            status: Some(TaskState::AuthRequired),
            ..Self::text(request)
        }
    }

    /// Answers with a bare message. A caller that has already seen the task sees it complete with
    /// this as its status.
    pub fn message(text: impl Into<String>) -> Self {
        Self {
            status: Some(TaskState::Completed),
            ..Self::text(text)
        }
    }

    /// Adds text, a `Json`, a `File` or a `Part`.
    #[must_use]
    pub fn with(mut self, more: impl Into<Reply>) -> Self {
        let more = more.into();
        self.parts.extend(more.parts);
        self.fault = self.fault.or(more.fault);
        self
    }
}

macro_rules! replies_from_parts {
    ($($part:ty),*) => {$(
        impl From<$part> for Reply {
            fn from(part: $part) -> Self {
                Self { parts: vec![part.into()], ..Self::default() }
            }
        }
    )*};
}

replies_from_parts!(String, &str, File, Part, serde_json::Value);

impl From<()> for Reply {
    fn from((): ()) -> Self {
        Self::default()
    }
}

impl From<Vec<File>> for Reply {
    fn from(files: Vec<File>) -> Self {
        Self {
            parts: files.into_iter().map(Part::from).collect(),
            ..Self::default()
        }
    }
}

impl<T: Serialize> From<Json<T>> for Reply {
    fn from(Json(value): Json<T>) -> Self {
        match serde_json::to_value(value) {
            Ok(value) => value.into(),
            Err(error) => Self {
                fault: Some(format!("cannot encode the result: {error}")),
                ..Self::default()
            },
        }
    }
}

impl<T: Serialize> From<axum::Json<T>> for Reply {
    fn from(axum::Json(value): axum::Json<T>) -> Self {
        Json(value).into()
    }
}

/// A result that is sent as a data part. As a return type, its schema stands on the card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
#[expect(clippy::exhaustive_structs, reason = "handlers write `Json(value)`")]
pub struct Json<T>(pub T);

impl<T> Deref for Json<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// The one error whose text the caller sees. It ends the task as REJECTED.
#[derive(Clone, Debug)]
pub struct Rejected(Reason);

/// Stands in the `source()` chain, where it is still found when anyhow has hidden the `Rejected`.
#[derive(Clone, Debug)]
struct Reason(String);

impl Rejected {
    /// A refusal, with the reason for the caller.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(Reason(reason.into()))
    }

    pub(crate) fn reason_in<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a str> {
        chain(error)
            .find_map(|error| error.downcast_ref::<Reason>())
            .map(|reason| reason.0.as_str())
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.0)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // `Rejected` prints the reason, and whoever prints the chain must not see it twice.
        f.write_str("the agent refused the request")
    }
}

impl StdError for Rejected {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&self.0)
    }
}

impl StdError for Reason {}
