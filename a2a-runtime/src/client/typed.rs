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
        let media_type = typed_input_mode(client, self.skill);
        R::from_answer(client.send(self.into_message(media_type)).await?)
    }

    fn into_message(mut self, media_type: Option<String>) -> Message {
        // `run` with a single string has no schema, and takes the message's text.
        if self.is_run
            && media_type.is_none()
            && let Some(text) = self.only_text()
        {
            self.message.parts.insert(0, Part::text(text));
        } else if !self.fields.is_empty() || self.message.parts.is_empty() {
            let mut data = Part::data(self.fields.into());
            data.media_type = media_type;
            self.message.parts.insert(0, data);
        }
        self.message.for_skill(self.skill)
    }

    /// The value of the only field, if that is a string or an optional one.
    fn only_text(&self) -> Option<String> {
        let mut values = self.fields.values();
        match (values.next(), values.next()) {
            (Some(Value::String(text)), None) => Some(text.clone()),
            (Some(Value::Null), None) => Some(String::new()),
            _ => None,
        }
    }

    fn add_files(&mut self, files: impl IntoIterator<Item = File>) {
        self.message.parts.extend(files.into_iter().map(Part::from));
    }
}

/// The media type that the card gives for the schema of a skill's parameters.
fn typed_input_mode(client: &Client, skill: &str) -> Option<String> {
    let card = client.card().skills.iter().find(|card| card.id == skill)?;
    let is_typed =
        |mode: &&String| mode.starts_with("application/vnd.") && mode.ends_with(".v1+json");
    // It stands after those that the author chose, which may look alike.
    card.input_modes.iter().rfind(is_typed).cloned()
}

/// What a generated client can send. `Source` keeps the impl for all data apart from those for
/// files.
#[diagnostic::on_unimplemented(
    message = "the generated client cannot send `{Self}`",
    label = "needs `serde::Serialize`",
    note = "add `#[derive(serde::Serialize)]` to the type"
)]
pub trait Argument<Source> {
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

#[diagnostic::do_not_recommend]
impl Argument<Files> for File {
    fn add(self, _: &str, arguments: &mut Arguments) -> Result<(), ClientError> {
        arguments.add_files([self]);
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl Argument<Files> for Option<File> {
    fn add(self, _: &str, arguments: &mut Arguments) -> Result<(), ClientError> {
        arguments.add_files(self);
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl Argument<Files> for Vec<File> {
    fn add(self, _: &str, arguments: &mut Arguments) -> Result<(), ClientError> {
        arguments.add_files(self);
        Ok(())
    }
}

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
    match answer.task().artifacts.last() {
        Some(artifact) => &artifact.parts,
        None => &[],
    }
}

#[diagnostic::do_not_recommend]
impl Returned for Reply {
    type Value = Answer;

    fn from_answer(answer: Answer) -> Result<Answer, ClientError> {
        Ok(answer)
    }
}

#[diagnostic::do_not_recommend]
impl Returned for () {
    type Value = ();

    fn from_answer(answer: Answer) -> Result<(), ClientError> {
        completed(answer)?;
        Ok(())
    }
}

#[diagnostic::do_not_recommend]
impl Returned for String {
    type Value = String;

    fn from_answer(answer: Answer) -> Result<String, ClientError> {
        let answer = completed(answer)?;
        let texts = result_parts(&answer).iter().filter_map(Part::as_text);
        Ok(texts.collect())
    }
}

#[diagnostic::do_not_recommend]
impl Returned for &str {
    type Value = String;

    fn from_answer(answer: Answer) -> Result<String, ClientError> {
        String::from_answer(answer)
    }
}

/// A boxed stream.
#[diagnostic::do_not_recommend]
impl<S> Returned for std::pin::Pin<S> {
    type Value = String;

    fn from_answer(answer: Answer) -> Result<String, ClientError> {
        String::from_answer(answer)
    }
}

#[diagnostic::do_not_recommend]
impl Returned for Vec<File> {
    type Value = Vec<File>;

    fn from_answer(answer: Answer) -> Result<Vec<File>, ClientError> {
        let answer = completed(answer)?;
        Ok(File::all_in(result_parts(&answer)).collect())
    }
}

#[diagnostic::do_not_recommend]
impl Returned for File {
    type Value = File;

    fn from_answer(answer: Answer) -> Result<File, ClientError> {
        let last = Vec::<File>::from_answer(answer)?.pop();
        last.ok_or_else(|| ClientError::bad_response("it has no file"))
    }
}

#[diagnostic::do_not_recommend]
impl Returned for Part {
    type Value = Part;

    fn from_answer(answer: Answer) -> Result<Part, ClientError> {
        let last = result_parts(&completed(answer)?).last().cloned();
        last.ok_or_else(|| ClientError::bad_response("it has no part"))
    }
}

#[diagnostic::do_not_recommend]
impl Returned for Value {
    type Value = Value;

    fn from_answer(answer: Answer) -> Result<Value, ClientError> {
        Json::<Value>::from_answer(answer)
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> Returned for Json<T> {
    type Value = T;

    fn from_answer(answer: Answer) -> Result<T, ClientError> {
        completed(answer)?.data().map_err(ClientError::bad_response)
    }
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned> Returned for axum::Json<T> {
    type Value = T;

    fn from_answer(answer: Answer) -> Result<T, ClientError> {
        Json::<T>::from_answer(answer)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Returned, E> Returned for Result<T, E> {
    type Value = T::Value;

    fn from_answer(answer: Answer) -> Result<T::Value, ClientError> {
        T::from_answer(answer)
    }
}
