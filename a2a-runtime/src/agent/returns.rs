//! What a handler may return, and what its return type tells the card.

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
use crate::protocol::part::Part;

/// A reply, at once or when a stream has been drained.
pub type ReplyFuture<'a> = Either<Ready<Result<Reply>>, BoxFuture<'a, Result<Reply>>>;

/// What a handler may return: `String`, `&str`, `()`, [`Json`], `serde_json::Value`, [`File`],
/// `Vec<File>`, [`Part`], [`Reply`], a `Stream` of text or of results of text, or a `Result` of any
/// of these.
///
/// `Kind` is inferred. It keeps the impl for streams apart from the others, and tells the card
/// what a handler returns without calling it.
///
/// This trait is sealed: an impl has to name one of the kinds, which are private. To return a type
/// of your own, wrap it in [`Json`] or convert it to a [`Reply`]:
///
/// ```
/// use a2a_runtime::prelude::*;
///
/// struct Celsius(i8);
///
/// impl From<Celsius> for Reply {
///     fn from(Celsius(degrees): Celsius) -> Self {
///         Reply::text(format!("{degrees} °C"))
///     }
/// }
///
/// struct Thermometer;
///
/// #[a2a_agent]
/// impl Thermometer {
///     async fn run(&self) -> Reply {
///         Celsius(12).into()
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "a handler cannot return `{Self}`",
    label = "unsupported return type",
    note = "to return data, wrap it in `Json<T>`, where `T` derives `serde::Serialize` and `schemars::JsonSchema`",
    note = "a handler can also return `String`, `()`, `File`, `Vec<File>`, `Reply`, a `Stream` of text that is `Send`, or a `Result` of these"
)]
pub trait IntoReply<Kind: ReturnKind> {
    #[doc(hidden)]
    fn into_reply<'a>(self, turn: &'a Turn) -> ReplyFuture<'a>
    where
        Self: 'a;
}

/// What a return type tells about a handler's output. Each is `None` where it does not tell.
#[derive(Clone, Default)]
pub struct OutputFormat {
    pub(super) media_type: Option<&'static str>,
    pub(super) schema: Option<Value>,
}

impl OutputFormat {
    fn of(media_type: &'static str) -> Self {
        Self {
            media_type: Some(media_type),
            schema: None,
        }
    }
}

/// Marks a group of return types that the card describes alike.
pub trait ReturnKind {
    /// What it tells about the output.
    fn output_format() -> OutputFormat;
}

/// `String` and `&str`.
pub struct AsText;
/// A stream of text.
pub struct AsStream;
/// `File` and `Vec<File>`.
pub struct AsFiles;
/// `()`, `Part` and `Reply`.
pub struct AsAnything;
/// `Json<T>` and `Value`.
pub struct AsData<T>(PhantomData<T>);
/// A `Result` whose value is of the kind `K`.
pub struct AsResult<K>(PhantomData<K>);

impl ReturnKind for AsText {
    fn output_format() -> OutputFormat {
        OutputFormat::of(media::TEXT)
    }
}

impl ReturnKind for AsStream {
    fn output_format() -> OutputFormat {
        OutputFormat::of(media::TEXT)
    }
}

impl ReturnKind for AsFiles {
    fn output_format() -> OutputFormat {
        OutputFormat::of(media::ANY)
    }
}

impl ReturnKind for AsAnything {
    fn output_format() -> OutputFormat {
        OutputFormat::default()
    }
}

impl<T: JsonSchema> ReturnKind for AsData<T> {
    fn output_format() -> OutputFormat {
        OutputFormat {
            media_type: Some(media::JSON),
            schema: Some(schema::of_output::<T>()),
        }
    }
}

impl<K: ReturnKind> ReturnKind for AsResult<K> {
    fn output_format() -> OutputFormat {
        K::output_format()
    }
}

fn at_once<'a>(outcome: Result<Reply>) -> ReplyFuture<'a> {
    Either::Left(ready(outcome))
}

/// For a type that is `Into<Reply>`. A blanket impl could not tell its kind.
macro_rules! converts_into_reply {
    ($type:ty, $kind:ty $(, where $($generics:tt)+)?) => {
        #[diagnostic::do_not_recommend]
        impl<$($($generics)+)?> IntoReply<$kind> for $type {
            fn into_reply<'a>(self, _: &'a Turn) -> ReplyFuture<'a>
            where
                Self: 'a,
            {
                at_once(Ok(self.into()))
            }
        }
    };
}

converts_into_reply!(String, AsText);
converts_into_reply!(&str, AsText);
converts_into_reply!(File, AsFiles);
converts_into_reply!(Vec<File>, AsFiles);
converts_into_reply!((), AsAnything);
converts_into_reply!(Reply, AsAnything);
converts_into_reply!(Part, AsAnything);
converts_into_reply!(Value, AsData<Value>);
converts_into_reply!(Json<T>, AsData<T>, where T: Serialize + JsonSchema);
converts_into_reply!(axum::Json<T>, AsData<T>, where T: Serialize + JsonSchema);

#[diagnostic::do_not_recommend]
impl<K: ReturnKind, T: IntoReply<K>, E: HandlerError> IntoReply<AsResult<K>> for Result<T, E> {
    fn into_reply<'a>(self, turn: &'a Turn) -> ReplyFuture<'a>
    where
        Self: 'a,
    {
        match self {
            Ok(value) => value.into_reply(turn),
            Err(error) => at_once(Err(error.boxed())),
        }
    }
}

#[diagnostic::do_not_recommend]
impl<S: Stream<Item: TextChunk> + Send> IntoReply<AsStream> for S {
    fn into_reply<'a>(self, turn: &'a Turn) -> ReplyFuture<'a>
    where
        Self: 'a,
    {
        Either::Right(Box::pin(async move {
            let mut chunks = pin!(self.map(TextChunk::into_text));
            while let Some(chunk) = chunks.next().await {
                turn.write(chunk?).await?;
            }
            Ok(Reply::default())
        }))
    }
}

/// An item of a stream that a handler returns.
pub trait TextChunk {
    /// The text to write, or the error that ends the turn.
    fn into_text(self) -> Result<String>;
}

impl TextChunk for String {
    fn into_text(self) -> Result<String> {
        Ok(self)
    }
}

impl TextChunk for &str {
    fn into_text(self) -> Result<String> {
        Ok(self.to_owned())
    }
}

impl<T: TextChunk, E: HandlerError> TextChunk for Result<T, E> {
    fn into_text(self) -> Result<String> {
        self.map_err(E::boxed)?.into_text()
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

/// The kinds of return type that a handler with a flow may have.
#[diagnostic::on_unimplemented(
    message = "a handler with a flow cannot return a stream",
    label = "a stream cannot be replayed",
    note = "stream with `turn.write(..)` inside a step instead"
)]
pub trait Replayable {}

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
