//! A handler's data parameters, and how a message fills them.

use std::borrow::Cow;
use std::collections::VecDeque;

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::check::Checker;
use super::schema;
use crate::handler::file::File;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::json;
use crate::protocol::message::Message;
use crate::protocol::part::{Part, join, readable};

/// What a handler can take by value. `Kind` is inferred, and keeps the two impls apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a handler",
    label = "needs `serde::Deserialize` and `schemars::JsonSchema`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to the type",
    note = "a parameter can also be a `File`, `Option<File>` or `Vec<File>`, or `&Turn`, `&Tape` or `&Caller`"
)]
pub trait Param<Kind>: Sized {
    /// Enters it in a handler's list.
    fn declare(params: &mut Params, name: &'static str, docs: &[&str]) -> Slot<Self>;
}

/// [`Param`] for a type that is named like a context type, but may be the user's own.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `{Self}` by value",
    label = "write `&Turn`, `&Tape`, `&Caller` or `&mut Flow`",
    note = "a type of your own with this name needs `serde::Deserialize` and `schemars::JsonSchema`"
)]
pub trait ByValue<Kind>: Sized {
    /// Enters it in a handler's list.
    fn declare(params: &mut Params, name: &'static str, docs: &[&str]) -> Slot<Self>;
}

#[diagnostic::do_not_recommend]
impl<Kind, T: Param<Kind>> ByValue<Kind> for T {
    fn declare(params: &mut Params, name: &'static str, docs: &[&str]) -> Slot<Self> {
        <T as Param<Kind>>::declare(params, name, docs)
    }
}

/// Marks a parameter that is decoded from JSON.
pub struct Data;
/// Marks a parameter that takes file parts.
pub struct Files;

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Param<Data> for T {
    fn declare(params: &mut Params, name: &'static str, docs: &[&str]) -> Slot<Self> {
        let mut schema = params.generator.subschema_for::<T>();
        if !docs.is_empty() {
            schema.insert(
                "description".into(),
                super::doc_comment::to_prose(docs).into(),
            );
        }
        let (required, is_text) = (
            T::deserialize(Value::Null).is_err(),
            schema::is_for_text(schema.as_value()),
        );
        params.schemas.insert(name.into(), schema.to_value());
        params.fields.push(Field {
            name,
            required,
            is_text,
        });
        Slot {
            name,
            take: |args, name| args.decode(name),
        }
    }
}

macro_rules! file_params {
    ($($type:ty, $most:expr, $take:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Param<Files> for $type {
            fn declare(params: &mut Params, name: &'static str, _: &[&str]) -> Slot<Self> {
                params.most_files = params.most_files.saturating_add($most);
                Slot { name, take: $take }
            }
        }
    )*};
}

file_params! {
    File, 1, |args, name| args.files.pop_front().ok_or_else(|| ProtocolError::field(name, "is missing: send a file part"));
    Option<File>, 1, |args, _| Ok(args.files.pop_front());
    Vec<File>, usize::MAX, |args, _| Ok(std::mem::take(&mut args.files).into());
}

/// A declared parameter.
pub struct Slot<T> {
    name: &'static str,
    take: fn(&mut Args<'_>, &'static str) -> Result<T, ProtocolError>,
}

impl<T> Slot<T> {
    /// Its value in this call.
    pub fn take(&self, args: &mut Args<'_>) -> Result<T, ProtocolError> {
        (self.take)(args, self.name)
    }
}

struct Field {
    name: &'static str,
    required: bool,
    is_text: bool,
}

/// A handler's parameters while they are being declared.
pub struct Params {
    generator: SchemaGenerator,
    schemas: Map<String, Value>,
    fields: Vec<Field>,
    most_files: usize,
    /// Whether the handler can look at the message itself.
    sees_turn: bool,
}

impl Params {
    /// None yet.
    pub fn new(sees_turn: bool) -> Self {
        Self {
            generator: schema::input_generator(),
            schemas: Map::new(),
            fields: Vec::new(),
            most_files: 0,
            sees_turn,
        }
    }

    /// Enters a parameter such as `&Turn`.
    pub fn add_context(&mut self, shows_message: bool) {
        self.sees_turn |= shows_message;
    }

    pub(crate) fn finish(self, is_default: bool) -> Signature {
        let Self {
            generator,
            schemas,
            fields,
            most_files,
            sees_turn,
        } = self;
        let mut root = json_schema!({ "type": "object", "properties": schemas });
        let required: Vec<_> = fields
            .iter()
            .filter(|field| field.required)
            .map(|field| field.name)
            .collect();
        if !required.is_empty() {
            root.insert("required".into(), required.into());
        }
        if !fields.is_empty() {
            root.insert("additionalProperties".into(), false.into());
        }
        let takes_all_text = is_default && matches!(&fields[..], [only] if only.is_text);
        let schema = schema::finish(generator, root);
        Signature {
            checker: Checker::new(schema.clone()),
            schema,
            fields,
            most_files,
            sees_turn,
            takes_all_text,
        }
    }
}

pub(crate) struct Signature {
    schema: Value,
    pub(super) checker: Result<Checker, crate::Error>,
    fields: Vec<Field>,
    most_files: usize,
    sees_turn: bool,
    /// `run` with a single string.
    pub(crate) takes_all_text: bool,
}

impl Signature {
    pub(crate) fn schema(&self) -> &Value {
        &self.schema
    }

    pub(crate) fn takes_files(&self) -> bool {
        self.most_files > 0
    }

    pub(crate) fn takes_data(&self) -> bool {
        !self.fields.is_empty()
    }

    fn place(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    fn no_args(&self) -> Args<'_> {
        Args {
            signature: self,
            values: vec![None; self.fields.len()],
            files: VecDeque::new(),
        }
    }

    /// The arguments that a message gives.
    pub(crate) fn bind(&self, message: &Message) -> Result<Args<'_>, ProtocolError> {
        let parts = &message.parts;
        let mut args = self.no_args();
        if self.takes_files() {
            args.files = File::all_in(parts).collect();
            if args.files.len() > self.most_files {
                let fault = format!(
                    "has {} files, but the skill takes {}",
                    args.files.len(),
                    self.most_files
                );
                return Err(ProtocolError::field("message.parts", fault));
            }
        } else if !self.sees_turn
            && parts
                .iter()
                .any(|part| part.is_file() && part.readable().is_none())
        {
            return Err(ErrorKind::ContentTypeNotSupported
                .with_message("the skill takes a file only as inline text"));
        }
        let text = || match self.takes_files() {
            true => join(
                parts
                    .iter()
                    .filter(|part| !part.is_file())
                    .filter_map(Part::readable),
            ),
            false => readable(parts),
        };
        if self.takes_all_text {
            args.values[0] = text()
                .map(Value::from)
                .or(self.fields[0].required.then(|| "".into()));
        } else if self.takes_data() {
            if parts.iter().any(|part| part.as_data().is_some()) {
                parts
                    .iter()
                    .filter_map(Part::as_data)
                    .try_for_each(|data| args.fill(data.clone()))?;
            } else if let Some(text) = text() {
                args.fill_from_text(text)?;
            }
        }
        Ok(args)
    }

    /// The arguments of a tool call.
    #[cfg(feature = "llm")]
    pub(crate) fn bind_object(
        &self,
        object: Value,
        parts: &[Part],
    ) -> Result<Args<'_>, ProtocolError> {
        let mut args = self.no_args();
        args.files.extend(File::all_in(parts).take(self.most_files));
        if self.takes_data() {
            args.fill(object)?;
        }
        Ok(args)
    }
}

/// The arguments of one call, not yet decoded.
pub struct Args<'a> {
    signature: &'a Signature,
    values: Vec<Option<Value>>,
    files: VecDeque<File>,
}

impl Args<'_> {
    fn names(&self) -> String {
        self.signature
            .fields
            .iter()
            .map(|field| format!("`{}`", field.name))
            .collect::<Vec<_>>()
            .join(", ")
    }

    fn fill(&mut self, data: Value) -> Result<(), ProtocolError> {
        let Value::Object(fields) = data else {
            return Err(ProtocolError::field(
                "data",
                format!("must be an object with the fields {}", self.names()),
            ));
        };
        for (name, value) in fields {
            let Some(place) = self.signature.place(&name) else {
                return Err(ProtocolError::field(
                    name,
                    format!("is not known; the fields are {}", self.names()),
                ));
            };
            if self.values[place].replace(value).is_some() {
                return Err(ProtocolError::field(name, "is given twice"));
            }
        }
        Ok(())
    }

    fn fill_from_text(&mut self, text: Cow<'_, str>) -> Result<(), ProtocolError> {
        let signature = self.signature;
        let mut strings = (0..)
            .zip(&signature.fields)
            .filter(|(_, field)| field.required && field.is_text);
        let only_string = strings.next().filter(|_| strings.next().is_none());
        match (json::value_in(&text), only_string) {
            (Ok(Value::Object(fields)), _)
                if only_string.is_none()
                    || fields.keys().all(|name| signature.place(name).is_some()) =>
            {
                return self.fill(Value::Object(fields));
            }
            (_, Some((place, _))) => self.values[place] = Some(text.into()),
            (Err(error), None) if text.trim_start().starts_with('{') => {
                return Err(ProtocolError::field(
                    "text",
                    format!("is not a valid JSON object: {error}"),
                ));
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes the named data fields of a later message. The rest of it is the answer to a question.
    pub(crate) fn amend(&mut self, later: &Message) {
        for (name, value) in later
            .parts
            .iter()
            .filter_map(|part| part.as_data()?.as_object())
            .flatten()
        {
            if let Some(place) = self.signature.place(name) {
                self.values[place] = Some(value.clone());
            }
        }
    }

    fn decode<T: DeserializeOwned>(&mut self, name: &'static str) -> Result<T, ProtocolError> {
        let checker = self
            .signature
            .checker
            .as_ref()
            .map_err(|error| ProtocolError::field(name, error.to_string()))?;
        match self
            .signature
            .place(name)
            .and_then(|place| self.values[place].take())
        {
            Some(value) => checker
                .decode(&checker.root["properties"][name], value)
                .map_err(|misfit| ProtocolError::field(misfit.field(name), misfit.reason)),
            None => T::deserialize(Value::Null).map_err(|_| {
                let how = "send a data part, or a JSON object as text, with the fields";
                ProtocolError::field(name, format!("is missing; {how} {}", self.names()))
            }),
        }
    }
}
