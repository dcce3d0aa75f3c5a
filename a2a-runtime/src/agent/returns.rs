//! What a handler may return.

use std::future::{Ready, ready};
use std::marker::PhantomData;
use std::pin::pin;

use futures_util::future::{BoxFuture, Either};
use futures_util::{Stream, StreamExt};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::schema;
use crate::error::{BoxError, Result};
use crate::handler::file::File;
use crate::handler::reply::{Json, Reply};
use crate::handler::turn::Turn;
use crate::protocol::media;

/// A reply, at once or when a stream has been drained.
pub type Finish<'a> = Either<Ready<Result<Reply>>, BoxFuture<'a, Result<Reply>>>;

/// What a handler may return: `String`, `&str`, `()`, [`Json`], [`File`], `Vec<File>`, [`Reply`],
/// a `Stream` of text or of results of text, or a `Result` of any of these.
///
/// `Kind` is inferred. It keeps the impl for streams apart from the others, and tells the card
/// what a handler returns without calling it.
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    label = "unsupported return type",
    note = "to return data, wrap it in `Json<T>`, where `T` derives `serde::Serialize` and `schemars::JsonSchema`",
    note = "a handler can also return `String`, `()`, `File`, `Vec<File>`, `Reply`, a `Stream` of text that is `Send`, or a `Result` of these"
)]
pub trait IntoReply<Kind> {
    #[doc(hidden)]
    fn finish<'a>(self, turn: &'a Turn) -> Finish<'a>
    where
        Self: 'a;
}

/// What a return type tells about a handler's output.
#[derive(Clone, Default)]
pub struct Output {
    /// `None` where the type does not tell.
    pub(crate) mode: Option<&'static str>,
    pub(crate) schema: Option<Value>,
}

/// Marks the kinds of return type.
pub trait Kind {
    /// What it tells about the output.
    fn output() -> Output;
}

macro_rules! kinds {
    ($($kind:ident, $mode:expr, [$($type:ty),*];)*) => {$(
        #[doc(hidden)]
        pub struct $kind;

        impl Kind for $kind {
            fn output() -> Output {
                Output { mode: $mode, schema: None }
            }
        }

        $(#[diagnostic::do_not_recommend]
        impl IntoReply<$kind> for $type {
            fn finish<'a>(self, _: &'a Turn) -> Finish<'a>
            where
                Self: 'a,
            {
                now(Ok(self.into()))
            }
        })*
    )*};
}

kinds! {
    AsText, Some(media::TEXT), [String, &str];
    AsStream, Some(media::TEXT), [];
    AsFiles, Some(media::ANY), [File, Vec<File>];
    AsAnything, None, [(), Reply];
}

#[doc(hidden)]
pub struct AsData<T>(PhantomData<T>);

impl<T: JsonSchema> Kind for AsData<T> {
    fn output() -> Output {
        Output {
            mode: Some(media::JSON),
            schema: Some(schema::of_output::<T>()),
        }
    }
}

#[doc(hidden)]
pub struct AsResult<K>(PhantomData<K>);

impl<K: Kind> Kind for AsResult<K> {
    fn output() -> Output {
        K::output()
    }
}

fn now<'a>(outcome: Result<Reply>) -> Finish<'a> {
    Either::Left(ready(outcome))
}

macro_rules! json_replies {
    ($($json:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Serialize + JsonSchema> IntoReply<AsData<T>> for $json {
            fn finish<'a>(self, _: &'a Turn) -> Finish<'a>
            where
                Self: 'a,
            {
                now(Ok(self.into()))
            }
        }
    )*};
}

json_replies!(Json<T>, axum::Json<T>);

#[diagnostic::do_not_recommend]
impl<K, T: IntoReply<K>, E: HandlerError> IntoReply<AsResult<K>> for Result<T, E> {
    fn finish<'a>(self, turn: &'a Turn) -> Finish<'a>
    where
        Self: 'a,
    {
        self.map_or_else(|error| now(Err(error.boxed())), |value| value.finish(turn))
    }
}

#[diagnostic::do_not_recommend]
impl<S: Stream<Item: Chunk> + Send> IntoReply<AsStream> for S {
    fn finish<'a>(self, turn: &'a Turn) -> Finish<'a>
    where
        Self: 'a,
    {
        Either::Right(Box::pin(async move {
            let mut chunks = pin!(self.map(Chunk::text));
            while let Some(chunk) = chunks.next().await {
                turn.write(chunk?).await?;
            }
            Ok(Reply::default())
        }))
    }
}

#[doc(hidden)]
pub trait Chunk {
    fn text(self) -> Result<String>;
}

impl Chunk for String {
    fn text(self) -> Result<String> {
        Ok(self)
    }
}

impl Chunk for &str {
    fn text(self) -> Result<String> {
        Ok(self.to_owned())
    }
}

impl<T: Chunk, E: HandlerError> Chunk for Result<T, E> {
    fn text(self) -> Result<String> {
        self.map_err(E::boxed)?.text()
    }
}

/// What a handler may fail with.
#[diagnostic::on_unimplemented(
    message = "a handler cannot fail with `{Self}`",
    label = "not an error that is `Send + Sync`",
    note = "use `Result<T>` from `a2a_runtime::prelude`, `anyhow::Result<T>`, or any error type that is `Send + Sync + 'static`"
)]
pub trait HandlerError {
    /// Erases its type.
    fn boxed(self) -> BoxError;
}

#[diagnostic::do_not_recommend]
impl<E: Into<BoxError>> HandlerError for E {
    fn boxed(self) -> BoxError {
        self.into()
    }
}

/// Carries the inferred kind of a return type out of the future that calls the method.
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

/// Turns what a handler returned into its reply.
pub fn finish<'a, K>(_: Returns<K>, value: impl IntoReply<K> + 'a, turn: &'a Turn) -> Finish<'a> {
    value.finish(turn)
}

/// Erases the type of a handler's error.
pub fn boxed(error: impl HandlerError) -> BoxError {
    error.boxed()
}

/// The kinds of return type that a handler with a flow may have.
#[diagnostic::on_unimplemented(
    message = "a handler with a flow cannot return a stream",
    label = "a stream cannot be replayed",
    note = "stream with `turn.write(..)` inside a step instead"
)]
pub trait Replayable {}

/// Compiles only for those kinds.
pub fn replayable(_: Returns<impl Replayable>) {}

#[diagnostic::do_not_recommend]
impl Replayable for AsText {}
#[diagnostic::do_not_recommend]
impl Replayable for AsFiles {}
#[diagnostic::do_not_recommend]
impl Replayable for AsAnything {}
#[diagnostic::do_not_recommend]
impl<T> Replayable for AsData<T> {}
#[diagnostic::do_not_recommend]
impl<K: Replayable> Replayable for AsResult<K> {}
