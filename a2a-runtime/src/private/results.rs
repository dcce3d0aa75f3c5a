//! Turning what a method returned into a reply.
//!
//! Each function here has one bound, so that the compiler reports one mistake at a time.

use std::marker::PhantomData;

use serde::Serialize;

use crate::agent::returns::{
    HandlerError, IntoReply, OutputFormat, Replayable, ReplyFuture, ReturnKind,
};
use crate::error::{BoxError, Result};
use crate::handler::reply::{Json, Reply};
use crate::handler::turn::Turn;

/// Carries the inferred kind of a return type out of the future that calls the method. The type
/// itself may have no name, as with `impl Stream`.
pub struct Returns<K>(PhantomData<fn() -> K>);

impl<K> Clone for Returns<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Returns<K> {}

impl<K> Returns<K> {
    /// The kind is still to be inferred.
    pub const INFERRED: Self = Self(PhantomData);
}

/// Turns what a skill returned into its reply, and so infers the kind.
pub fn into_reply<'a, K: ReturnKind>(
    _: Returns<K>,
    value: impl IntoReply<K> + 'a,
    turn: &'a Turn,
) -> ReplyFuture<'a> {
    value.into_reply(turn)
}

/// What the inferred kind tells the card.
pub fn output_format<K: ReturnKind>(_: Returns<K>) -> OutputFormat {
    K::output_format()
}

/// A tool's result is not on the card.
pub fn no_output_format() -> OutputFormat {
    OutputFormat::default()
}

/// Compiles only for the kinds that a handler with a flow may return.
pub fn replayable(_: Returns<impl Replayable>) {}

/// Erases the type of a handler's error.
pub fn boxed(error: impl HandlerError) -> BoxError {
    error.boxed()
}

/// What a tool returned. A `Result` is `Serialize` too, so one trait cannot tell it from a value.
/// Method lookup can: it tries the inherent `reply` before that of [`PlainToolValue`].
pub struct ToolValue<T>(pub T);

impl<T, E> ToolValue<Result<T, E>> {
    /// The result for the model.
    pub fn reply(self) -> Result<Reply>
    where
        T: ToolOutput,
        E: HandlerError,
    {
        self.0.map(T::into_data).map_err(E::boxed)
    }
}

/// A tool's value that is no `Result`.
pub trait PlainToolValue<T> {
    /// The result for the model.
    fn reply(self) -> Result<Reply>
    where
        T: ToolOutput;
}

impl<T> PlainToolValue<T> for ToolValue<T> {
    fn reply(self) -> Result<Reply>
    where
        T: ToolOutput,
    {
        Ok(self.0.into_data())
    }
}

/// What a tool may return.
#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "not `serde::Serialize`",
    note = "a tool returns a value that is `Serialize`, or a `Result` of one"
)]
pub trait ToolOutput {
    /// A reply with one data part.
    fn into_data(self) -> Reply;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> ToolOutput for T {
    fn into_data(self) -> Reply {
        Json(self).into()
    }
}
