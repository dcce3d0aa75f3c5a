//! What a handler may take by value, and how generated code declares it.

use schemars::{JsonSchema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::args::Args;
use super::check::Checker;
use super::signature::{Field, Signature};
use super::{doc_comment, schema};
use crate::handler::file::File;
use crate::protocol::error::ProtocolError;
use crate::protocol::sorted;

/// What a handler can take by value. `Source` is inferred, and keeps the impl for all data apart
/// from those for files.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a parameter of a handler",
    label = "needs `serde::Deserialize` and `schemars::JsonSchema`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to the type",
    note = "a parameter can also be a `File`, `Option<File>` or `Vec<File>`, or `&Turn`, `&Tape` or `&Caller`"
)]
pub trait Param<Source>: Sized {
    /// Enters it in a handler's list.
    fn declare(params: &mut Params, name: &'static str, docs: &[&str]) -> Extractor<Self>;
}

/// [`Param`] with another error message, for a type that is named like a context type but may be
/// the user's own.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `{Self}` by value",
    label = "write `&Turn`, `&Tape`, `&Caller` or `&mut Flow`",
    note = "a type of your own with this name needs `serde::Deserialize` and `schemars::JsonSchema`"
)]
pub trait ByValue<Source>: Sized {
    /// Enters it in a handler's list.
    fn declare(params: &mut Params, name: &'static str, docs: &[&str]) -> Extractor<Self>;
}

#[diagnostic::do_not_recommend]
impl<Source, T: Param<Source>> ByValue<Source> for T {
    fn declare(params: &mut Params, name: &'static str, docs: &[&str]) -> Extractor<Self> {
        <T as Param<Source>>::declare(params, name, docs)
    }
}

/// Marks a parameter that is decoded from JSON.
pub struct Data;
/// Marks a parameter that takes file parts.
pub struct Files;

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema> Param<Data> for T {
    fn declare(params: &mut Params, name: &'static str, docs: &[&str]) -> Extractor<Self> {
        let mut schema = params.generator.subschema_for::<T>();
        if !docs.is_empty() {
            schema.insert("description".into(), doc_comment::to_prose(docs).into());
        }
        params.fields.push(Field {
            name,
            is_required: false,
            takes_null: || T::deserialize(Value::Null).is_ok(),
            is_text: schema::is_for_text(schema.as_value()),
        });
        params.schemas.insert(name.into(), schema.to_value());
        Extractor {
            name,
            take: |args, name| args.decode(name),
        }
    }
}

#[diagnostic::do_not_recommend]
impl Param<Files> for File {
    fn declare(params: &mut Params, name: &'static str, _: &[&str]) -> Extractor<Self> {
        params.add_files(1);
        Extractor {
            name,
            take: |args, name| {
                let missing = || ProtocolError::field(name, "is missing: send a file part");
                args.files.pop_front().ok_or_else(missing)
            },
        }
    }
}

#[diagnostic::do_not_recommend]
impl Param<Files> for Option<File> {
    fn declare(params: &mut Params, name: &'static str, _: &[&str]) -> Extractor<Self> {
        params.add_files(1);
        Extractor {
            name,
            take: |args, _| Ok(args.files.pop_front()),
        }
    }
}

#[diagnostic::do_not_recommend]
impl Param<Files> for Vec<File> {
    fn declare(params: &mut Params, name: &'static str, _: &[&str]) -> Extractor<Self> {
        params.add_files(usize::MAX);
        Extractor {
            name,
            take: |args, _| Ok(std::mem::take(&mut args.files).into()),
        }
    }
}

/// Gets the value of one declared parameter from the arguments of a call.
pub struct Extractor<T> {
    name: &'static str,
    take: fn(&mut Args<'_>, &'static str) -> Result<T, ProtocolError>,
}

impl<T> Extractor<T> {
    /// Its value in this call.
    pub fn take(&self, args: &mut Args<'_>) -> Result<T, ProtocolError> {
        (self.take)(args, self.name)
    }
}

/// A handler's parameters while they are being declared.
pub struct Params {
    generator: SchemaGenerator,
    schemas: Map<String, Value>,
    fields: Vec<Field>,
    max_files: usize,
    sees_message: bool,
}

impl Default for Params {
    fn default() -> Self {
        Self {
            generator: schema::input_generator(),
            schemas: Map::new(),
            fields: Vec::new(),
            max_files: 0,
            sees_message: false,
        }
    }
}

impl Params {
    /// Enters a parameter such as `&Turn`.
    pub fn add_context(&mut self, shows_message: bool) {
        self.sees_message |= shows_message;
    }

    fn add_files(&mut self, count: usize) {
        self.max_files = self.max_files.saturating_add(count);
    }

    /// `is_default` is whether the handler is `run`.
    pub(super) fn into_signature(mut self, is_default: bool) -> Signature {
        let mut root = json_schema!({ "type": "object", "properties": self.schemas });
        if !self.fields.is_empty() {
            root.insert("additionalProperties".into(), false.into());
        }
        let mut schema = schema::finish(self.generator, root);
        let checker = Checker::new(schema.clone());
        // serde never ends on an untagged enum that wraps itself, which the checker refuses.
        if checker.is_ok() {
            for field in &mut self.fields {
                field.is_required = !(field.takes_null)();
            }
        }
        let required = self.fields.iter().filter(|field| field.is_required);
        let required: Vec<_> = required.map(|field| field.name).collect();
        if !required.is_empty() {
            schema["required"] = required.into();
        }
        Signature {
            checker,
            schema: sorted::value(schema),
            takes_all_text: is_default && matches!(&self.fields[..], [only] if only.is_text),
            fields: self.fields,
            max_files: self.max_files,
            sees_message: self.sees_message,
        }
    }
}
