//! What a generated client calls.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::Client;
use super::error::ClientError;
use crate::agent::params::{Data, Files};
use crate::handler::file::File;
use crate::handler::reply::{Json, Reply};
use crate::protocol::answer::Answer;
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;

/// The arguments of one typed call.
pub struct Arguments {
    skill: &'static str,
    is_run: bool,
    fields: Map<String, Value>,
    message: Message,
}

impl Arguments {
    /// None yet.
    pub fn new(skill: &'static str, is_run: bool) -> Self {
        Self {
            skill,
            is_run,
            fields: Map::new(),
            message: Message::new([]),
        }
    }

    /// The whole message, for a skill that reads its turn.
    pub fn message(&mut self, message: impl Into<Message>) {
        self.message = message.into();
    }

    /// Sends them, and decodes the result.
    pub async fn call<R: Returned>(self, client: &Client) -> Result<R::Value, ClientError> {
        let Self {
            skill,
            is_run,
            fields,
            mut message,
        } = self;
        let only = fields
            .values()
            .next()
            .filter(|_| is_run && fields.len() == 1);
        let typed = client
            .card()
            .skills
            .iter()
            .filter(|card| card.id == skill)
            .flat_map(|card| &card.input_modes);
        let media_type = typed
            .rev()
            .find(|mode| mode.starts_with("application/vnd.") && mode.ends_with(".v1+json"))
            .cloned();
        match only {
            // `run` with a single string has no schema, and takes the message's text.
            Some(only @ (Value::String(_) | Value::Null)) if media_type.is_none() => message
                .parts
                .insert(0, Part::text(only.as_str().unwrap_or_default())),
            _ if fields.is_empty() && !message.parts.is_empty() => {}
            _ => message.parts.insert(
                0,
                Part {
                    media_type,
                    ..Part::data(fields.into())
                },
            ),
        }
        R::from_answer(client.send(message.for_skill(skill)).await?)
    }
}

/// What a generated client can send.
#[diagnostic::on_unimplemented(
    message = "the generated client cannot send `{Self}`",
    label = "needs `serde::Serialize`",
    note = "add `#[derive(serde::Serialize)]` to the type"
)]
pub trait Argument<Kind> {
    /// Adds it to a call.
    fn add(self, name: &str, arguments: &mut Arguments) -> Result<(), ClientError>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> Argument<Data> for T {
    fn add(self, name: &str, arguments: &mut Arguments) -> Result<(), ClientError> {
        let value = serde_json::to_value(self)
            .map_err(|error| ClientError::Invalid(format!("cannot encode `{name}`: {error}")))?;
        arguments.fields.insert(name.into(), value);
        Ok(())
    }
}

macro_rules! file_arguments {
    ($($type:ty: $files:expr),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Argument<Files> for $type {
            fn add(self, _: &str, arguments: &mut Arguments) -> Result<(), ClientError> {
                arguments.message.parts.extend($files(self).map(Part::from));
                Ok(())
            }
        }
    )*};
}

file_arguments!(File: std::iter::once, Option<File>: Option::into_iter, Vec<File>: Vec::into_iter);

/// What a generated client returns for a handler's return type.
#[diagnostic::on_unimplemented(
    message = "the generated client cannot decode `{Self}`",
    label = "not a type that a client can return",
    note = "in `Json<T>`, `T` needs `serde::Deserialize`"
)]
pub trait Returned {
    /// The client's type for it.
    type Value;

    /// Decodes it.
    fn from_answer(answer: Answer) -> Result<Self::Value, ClientError>;
}

fn completed(answer: Answer) -> Result<Answer, ClientError> {
    if answer.state() == TaskState::Completed {
        Ok(answer)
    } else {
        Err(ClientError::NotCompleted(Box::new(answer)))
    }
}

/// What the handler returned comes after all that it wrote while it worked.
fn result_parts(answer: &Answer) -> &[Part] {
    answer
        .task()
        .artifacts
        .last()
        .map_or(&[], |artifact| &artifact.parts)
}

macro_rules! returned {
    ($($type:ty => $value:ty, |$answer:ident| $decode:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Returned for $type {
            type Value = $value;

            fn from_answer($answer: Answer) -> Result<$value, ClientError> {
                $decode
            }
        }
    )*};
}

returned! {
    Reply => Answer, |answer| Ok(answer);
    () => (), |answer| completed(answer).map(drop);
    String => String, |answer| Ok(result_parts(&completed(answer)?).iter().filter_map(Part::as_text).collect());
    Vec<File> => Vec<File>, |answer| Ok(File::all_in(result_parts(&completed(answer)?)).collect());
    File => File, |answer| Vec::<File>::from_answer(answer)?.pop().ok_or_else(|| ClientError::bad_response("it has no file"));
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> Returned for Json<T> {
    type Value = T;

    fn from_answer(answer: Answer) -> Result<T, ClientError> {
        completed(answer)?.data().map_err(ClientError::bad_response)
    }
}

macro_rules! returned_as {
    ($([$($generics:tt)*] $type:ty => $same:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Returned for $type {
            type Value = <$same as Returned>::Value;

            fn from_answer(answer: Answer) -> Result<Self::Value, ClientError> {
                <$same>::from_answer(answer)
            }
        }
    )*};
}

returned_as! {
    [T: DeserializeOwned] axum::Json<T> => Json<T>;
    [T: Returned, E] Result<T, E> => T;
    [] &str => String;
    [S] std::pin::Pin<S> => String;
}
