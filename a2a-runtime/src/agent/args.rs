//! The arguments of one call, from the message's JSON to the handler's types.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::signature::Signature;
use crate::handler::file::File;
use crate::protocol::error::ProtocolError;
use crate::protocol::json;
use crate::protocol::message::Message;

/// The arguments of one call, not yet decoded.
pub struct Args<'a> {
    signature: &'a Signature,
    /// One for each field of the signature. Data is borrowed from its message, because a copy
    /// takes an allocation for each object and list in it.
    values: Vec<Option<Cow<'a, Value>>>,
    pub(super) files: VecDeque<File>,
}

impl<'a> Args<'a> {
    pub(super) fn new(signature: &'a Signature) -> Self {
        Self {
            signature,
            values: vec![None; signature.fields.len()],
            files: VecDeque::new(),
        }
    }

    /// For `run` with a single string, which is empty if the message has no text.
    pub(super) fn fill_only_field(&mut self, text: Option<Cow<'_, str>>) {
        self.values[0] = match text {
            Some(text) => Some(Cow::Owned(text.into())),
            None if self.signature.fields[0].is_required => Some(Cow::Owned("".into())),
            None => None,
        };
    }

    pub(super) fn fill_from_data(&mut self, data: Value) -> Result<(), ProtocolError> {
        let Value::Object(fields) = data else {
            return Err(self.not_an_object());
        };
        for (name, value) in fields {
            self.fill(&name, Cow::Owned(value))?;
        }
        Ok(())
    }

    pub(super) fn fill_from_part(&mut self, data: &'a Value) -> Result<(), ProtocolError> {
        let fields = data.as_object().ok_or_else(|| self.not_an_object())?;
        for (name, value) in fields {
            self.fill(name, Cow::Borrowed(value))?;
        }
        Ok(())
    }

    fn fill(&mut self, name: &str, value: Cow<'a, Value>) -> Result<(), ProtocolError> {
        let signature = self.signature;
        let Some(position) = signature.position(name) else {
            let fault = format!("is not known; the fields are {}", signature.field_names());
            return Err(ProtocolError::field(name, fault));
        };
        if self.values[position].replace(value).is_some() {
            return Err(ProtocolError::field(name, "is given twice"));
        }
        Ok(())
    }

    fn not_an_object(&self) -> ProtocolError {
        let names = self.signature.field_names();
        ProtocolError::field("data", format!("must be an object with the fields {names}"))
    }

    /// The text is either a JSON object with the fields, or the value of the one required string.
    pub(super) fn fill_from_text(&mut self, text: Cow<'_, str>) -> Result<(), ProtocolError> {
        let parsed = json::value_in(&text);
        let Some(position) = self.only_required_string() else {
            return match parsed {
                Ok(object @ Value::Object(_)) => self.fill_from_data(object),
                Err(error) if text.trim_start().starts_with('{') => {
                    let fault = format!("is not a valid JSON object: {error}");
                    Err(ProtocolError::field("text", fault))
                }
                _ => Ok(()),
            };
        };
        let is_field = |name: &String| self.signature.position(name).is_some();
        if let Ok(Value::Object(fields)) = parsed
            && fields.keys().all(is_field)
        {
            return self.fill_from_data(Value::Object(fields));
        }
        self.values[position] = Some(Cow::Owned(text.into()));
        Ok(())
    }

    fn only_required_string(&self) -> Option<usize> {
        let fields = self.signature.fields.iter().enumerate();
        let mut strings = fields.filter(|(_, field)| field.is_required && field.is_text);
        match (strings.next(), strings.next()) {
            (Some((position, _)), None) => Some(position),
            _ => None,
        }
    }

    /// Takes the named data fields of a later message. The rest of it is the answer to a question.
    pub(crate) fn amend(&mut self, later: &'a Message) {
        for part in &later.parts {
            let Some(Value::Object(fields)) = part.as_data() else {
                continue;
            };
            for (name, value) in fields {
                if let Some(position) = self.signature.position(name) {
                    self.values[position] = Some(Cow::Borrowed(value));
                }
            }
        }
    }

    pub(super) fn decode<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, ProtocolError> {
        let signature = self.signature;
        let checker = signature
            .checker()
            .map_err(|error| ProtocolError::field(name, format!("cannot be checked: {error}")))?;
        let position = signature.position(name);
        let Some(value) = position.and_then(|position| self.values[position].take()) else {
            return T::deserialize(Value::Null).map_err(|_| self.missing(name));
        };
        checker
            .decode_cow(&checker.root["properties"][name], value)
            .map_err(|misfit| ProtocolError::field(misfit.field(name), misfit.reason))
    }

    fn missing(&self, name: &str) -> ProtocolError {
        let names = self.signature.field_names();
        let how = "send a data part, or a JSON object as text";
        ProtocolError::field(name, format!("is missing; {how}, with the fields {names}"))
    }
}
