//! What a handler takes, and which parts of a message fill it.

use std::borrow::Cow;

use serde_json::Value;

use super::args::Args;
use super::check::Checker;
use crate::error::Error;
use crate::handler::file::File;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::message::Message;
use crate::protocol::part::{Part, join, readable};

/// A parameter that is filled from JSON.
pub(super) struct Field {
    pub(super) name: &'static str,
    /// Set from `takes_null`, once the schema has shown that it is safe to call.
    pub(super) is_required: bool,
    pub(super) takes_null: fn() -> bool,
    pub(super) is_text: bool,
}

pub(crate) struct Signature {
    pub(super) schema: Value,
    /// Declaring a skill cannot fail, so an error waits here for start-up to report it.
    pub(super) checker: Result<Checker, Error>,
    pub(super) fields: Vec<Field>,
    pub(super) max_files: usize,
    /// Whether the handler can look at the message itself, as through a `&Turn`.
    pub(super) sees_message: bool,
    /// Whether it is `run` with a single string.
    pub(crate) takes_all_text: bool,
}

impl Signature {
    pub(crate) fn schema(&self) -> &Value {
        &self.schema
    }

    pub(super) fn checker(&self) -> Result<&Checker, &Error> {
        self.checker.as_ref()
    }

    pub(crate) fn takes_files(&self) -> bool {
        self.max_files > 0
    }

    pub(crate) fn takes_data(&self) -> bool {
        !self.fields.is_empty()
    }

    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    /// The names of its fields, for an error message.
    pub(super) fn field_names(&self) -> String {
        let names = self.fields.iter().map(|field| format!("`{}`", field.name));
        names.collect::<Vec<_>>().join(", ")
    }

    /// The arguments that a message gives.
    pub(crate) fn bind<'a>(&'a self, message: &'a Message) -> Result<Args<'a>, ProtocolError> {
        let parts = &message.parts;
        let mut args = Args::new(self);
        if self.takes_files() {
            args.files = File::all_in(parts).collect();
            let count = args.files.len();
            if count > self.max_files {
                let fault = format!("has {count} files, but the skill takes {}", self.max_files);
                return Err(ProtocolError::field("message.parts", fault));
            }
        } else if !self.sees_message && parts.iter().any(is_opaque_file) {
            // The file would be accepted, and then ignored.
            return Err(ErrorKind::ContentTypeNotSupported
                .with_message("the skill takes a file only as inline text"));
        }

        if self.takes_all_text {
            args.fill_only_field(self.text_in(parts));
        } else if self.takes_data() {
            let mut has_data = false;
            for data in parts.iter().filter_map(Part::as_data) {
                has_data = true;
                args.fill_from_part(data)?;
            }
            if !has_data && let Some(text) = self.text_in(parts) {
                args.fill_from_text(text)?;
            }
        }
        Ok(args)
    }

    /// A text file counts as text, unless a parameter takes it as a file.
    fn text_in<'a>(&self, parts: &'a [Part]) -> Option<Cow<'a, str>> {
        if self.takes_files() {
            let others = parts.iter().filter(|part| !part.is_file());
            join(others.filter_map(Part::readable))
        } else {
            readable(parts)
        }
    }

    /// The arguments of a tool call. Its files are those of the caller's message.
    #[cfg(feature = "llm")]
    pub(crate) fn bind_object(
        &self,
        object: Value,
        parts: &[Part],
    ) -> Result<Args<'_>, ProtocolError> {
        let mut args = Args::new(self);
        args.files.extend(File::all_in(parts).take(self.max_files));
        if self.takes_data() {
            args.fill_from_data(object)?;
        }
        Ok(args)
    }
}

/// Whether a part is a file that cannot be read as text.
fn is_opaque_file(part: &Part) -> bool {
    part.is_file() && part.readable().is_none()
}
