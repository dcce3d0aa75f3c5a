//! What a model can call.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::prompt::ToolSpec;
use super::wording::{LONGEST_NAME, is_plain};
use crate::agent::check::Checker;
use crate::agent::skill::Call;
use crate::error::{Error, FailureKind, Result};
use crate::handler::flow::{Flow, Replayed};
use crate::handler::reply::{Rejected, Reply};
use crate::handler::turn::Turn;
use crate::protocol::error::excerpt;

/// A source of tools for [`Chat::tools`](super::Chat::tools): the agent itself for its `#[tool]`
/// methods, a [`Tool`] or a `Vec` of them, `Remotes`, or a type of your own:
///
/// ```
/// use a2a_runtime::{Result, Tool, Tools, Turn};
/// use serde_json::json;
///
/// struct Lamps(Vec<String>);
///
/// impl Tools for Lamps {
///     async fn offer(&self, _turn: &Turn) -> Result<Vec<Tool>> {
///         let mut tools = Vec::new();
///         for room in self.0.clone() {
///             let name = format!("light_{room}");
///             let switch = async move |_arguments| Ok(format!("The {room} is lit."));
///             tools.push(Tool::new(name, "Switches a lamp on.", json!({}), switch));
///         }
///         Ok(tools)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no tools",
    label = "not a source of tools",
    note = "pass the agent (`self`), `&Remotes`, a `&Tool` or a `&Vec<Tool>`, or implement `Tools`"
)]
pub trait Tools: Sync {
    /// The tools that the caller of this turn may have a model use. A chat asks when it starts,
    /// and again when it is resumed.
    ///
    /// # Errors
    ///
    /// An error fails the chat. To let it go on without this source, return no tools.
    fn offer(&self, turn: &Turn) -> impl Future<Output = Result<Vec<Tool>>> + Send;
}

/// [`Tools`] as a trait object.
pub(super) trait DynTools: Sync {
    fn offer_boxed<'a>(&'a self, turn: &'a Turn) -> BoxFuture<'a, Result<Vec<Tool>>>;
}

impl<T: Tools> DynTools for T {
    fn offer_boxed<'a>(&'a self, turn: &'a Turn) -> BoxFuture<'a, Result<Vec<Tool>>> {
        Box::pin(self.offer(turn))
    }
}

#[diagnostic::do_not_recommend]
impl Tools for Tool {
    async fn offer(&self, _: &Turn) -> Result<Vec<Tool>> {
        Ok(vec![self.clone()])
    }
}

#[diagnostic::do_not_recommend]
impl Tools for Vec<Tool> {
    async fn offer(&self, _: &Turn) -> Result<Vec<Tool>> {
        Ok(self.clone())
    }
}

/// Decodes a call's arguments. That is apart from the call, so that nobody is asked to approve
/// arguments that would be refused.
type Prepare = dyn Fn(Value, &Turn) -> Result<Call, Rejected> + Send + Sync;

/// A tool that is made at run time. It is cheap to clone.
///
/// ```
/// use a2a_runtime::{Rejected, Tool};
/// use serde_json::{Value, json};
///
/// let schema = json!({ "properties": { "city": { "type": "string" } }, "required": ["city"] });
/// let weather = Tool::new("weather", "Today's weather.", schema, async |arguments: Value| {
///     match arguments["city"].as_str() {
///         Some("Oslo") => Ok("Snow."),
///         _ => Err(Rejected::new("there is no forecast for that city").into()),
///     }
/// });
/// ```
///
/// It returns text, a `Value`, a [`Json`](crate::Json), a [`File`](crate::File), or a [`Reply`] of
/// several. The model is shown the text and the data, and is given the images and PDFs. It is also
/// told the reason of a [`Rejected`]. Any other error is logged, and the model only learns that
/// the tool failed.
#[derive(Clone)]
pub struct Tool {
    pub(super) spec: Arc<ToolSpec>,
    pub(super) needs_confirmation: bool,
    /// Whether it may run again after a crash or a wait.
    pub(super) is_resumable: bool,
    /// Making a tool cannot fail, so an error waits here for a chat to report it.
    checker: Option<Arc<Result<Checker, Error>>>,
    prepare: Arc<Prepare>,
}

impl Tool {
    /// A tool that is never run twice for one call. If a crash cuts it short, the model is told so.
    ///
    /// `name` has at most 64 ASCII letters, digits, `_` and `-`. `schema` is the JSON Schema of an
    /// object, and `work` gets only arguments that fit it.
    pub fn new<F, R>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        work: impl FnOnce(Value) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R>> + Send + 'static,
        R: Into<Reply>,
    {
        let work = move |_, arguments| work(arguments);
        Self {
            is_resumable: false,
            ..Self::with_flow(name, description, schema, work)
        }
    }

    /// As [`new`](Self::new), for a tool with a [`Flow`] of its own, in which it can ask the
    /// caller, wait and take steps. After a wait or a crash it runs again from the top.
    pub fn with_flow<F, R>(
        name: impl Into<String>,
        description: impl Into<String>,
        schema: Value,
        work: impl FnOnce(Flow, Value) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<R>> + Send + 'static,
        R: Into<Reply>,
    {
        let spec = ToolSpec::new(name, description, &schema);
        let mut tool = Self::prepared(spec, move |arguments, _| {
            let work = work.clone();
            Ok(Box::new(move |turn| {
                let working = work(Flow::begin(&turn), arguments);
                Box::pin(async { Ok(working.await?.into()) })
            }))
        });
        tool.is_resumable = true;
        tool.checker = Some(Arc::new(Checker::new(schema)));
        tool
    }

    pub(super) fn prepared(
        spec: ToolSpec,
        prepare: impl Fn(Value, &Turn) -> Result<Call, Rejected> + Send + Sync + 'static,
    ) -> Self {
        Self {
            spec: Arc::new(spec),
            needs_confirmation: false,
            is_resumable: false,
            checker: None,
            prepare: Arc::new(prepare),
        }
    }

    /// Asks the caller before each call, showing the tool's name and its exact arguments.
    #[must_use]
    pub fn confirm(mut self) -> Self {
        self.needs_confirmation = true;
        self
    }

    /// Passes on any object as the arguments, for a tool that checks them itself. Without this, a
    /// schema that cannot be enforced fails the chat.
    #[must_use]
    pub fn unchecked(mut self) -> Self {
        self.checker = None;
        self
    }

    /// The name that the model calls it by.
    pub fn name(&self) -> &str {
        &self.spec.name
    }

    /// Fails if no model could be offered it.
    pub(super) fn validate(&self) -> Result<(), Error> {
        let name = self.name();
        if name.is_empty() || name.len() > LONGEST_NAME || !name.chars().all(is_plain) {
            let allowed = "it must have 1 to 64 ASCII letters, digits, `_` and `-`";
            return Err(Error::setting("a tool's name", &excerpt(name), allowed));
        }
        if let Some(Err(error)) = self.checker.as_deref() {
            let fault = format!("cannot check the arguments of the tool `{name}`: {error}");
            return Err(Error::new(FailureKind::Setting, fault));
        }
        Ok(())
    }

    /// The call that is ready to run, or what to tell the model of its arguments.
    pub(super) fn prepare(&self, mut arguments: Value, turn: &Turn) -> Result<Call, Rejected> {
        if let Some(Ok(checker)) = self.checker.as_deref() {
            arguments = checker.decode(&checker.root, arguments).map_err(|misfit| {
                Rejected::new(format!("`{}` {}", misfit.field("$"), misfit.reason))
            })?;
        }
        (self.prepare)(arguments, turn)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.name()).finish()
    }
}

/// A tool's error that is not for the model. It ends the chat with this rejection.
#[derive(Debug)]
pub(super) struct EndsChat(pub(super) Rejected);

impl fmt::Display for EndsChat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tool ended the chat")
    }
}

impl std::error::Error for EndsChat {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}
