//! Messages, artifacts and their parts.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::json::{self, Metadata};
use super::{legacy, media, stamp};

/// Who sent a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Not stated.
    #[default]
    Unspecified,
    /// The caller.
    User,
    /// The agent.
    Agent,
}

impl Role {
    pub(crate) const NAMES: [(Self, &str, &str); 3] = [
        (Self::Unspecified, "ROLE_UNSPECIFIED", ""),
        (Self::User, "ROLE_USER", "user"),
        (Self::Agent, "ROLE_AGENT", "agent"),
    ];
}

impl Serialize for Role {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(Self::NAMES[*self as usize].1)
    }
}

impl<'de> Deserialize<'de> for Role {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        json::variant(deserializer, &Self::NAMES)
    }
}

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// Text.
    Text(String),
    /// The bytes of a file.
    Raw(Bytes),
    /// The address of a file. The runtime never fetches it.
    Url(String),
    /// Any JSON value.
    Data(Value),
}

/// One piece of a message or an artifact.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "WirePart")]
pub struct Part {
    /// The text, file or data.
    pub content: Content,
    /// The media type, where the sender gave one.
    pub media_type: Option<String>,
    /// The name of the file.
    pub filename: Option<String>,
    /// Free-form fields.
    pub metadata: Metadata,
}

impl Part {
    /// A text part.
    pub fn text(text: impl Into<String>) -> Self {
        Content::Text(text.into()).into()
    }

    /// A data part.
    pub fn data(value: Value) -> Self {
        Content::Data(value).into()
    }

    /// The text of a text part.
    pub fn as_text(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    /// The value of a data part.
    pub fn as_data(&self) -> Option<&Value> {
        if let Content::Data(value) = &self.content { Some(value) } else { None }
    }

    pub(crate) fn is_file(&self) -> bool {
        matches!(self.content, Content::Raw(_) | Content::Url(_))
    }

    /// The stated media type without its parameters, else the one that the content implies.
    pub(crate) fn mode(&self) -> &str {
        match (&self.media_type, &self.content) {
            (Some(stated), _) => media::essence(stated),
            (None, Content::Text(_)) => media::TEXT,
            (None, Content::Data(_)) => media::JSON,
            (None, _) => media::BINARY,
        }
    }

    /// Text, data as JSON, or an inline text file.
    pub(crate) fn readable(&self) -> Option<Cow<'_, str>> {
        match &self.content {
            Content::Text(text) => Some(Cow::Borrowed(text)),
            Content::Data(value) => Some(Cow::Owned(value.to_string())),
            Content::Raw(bytes) if media::admits("text/*", self.mode()) => Some(String::from_utf8_lossy(bytes)),
            _ => None,
        }
    }

    pub(crate) fn weight(&self) -> usize {
        let content = match &self.content {
            Content::Text(text) | Content::Url(text) => text.len(),
            Content::Raw(bytes) => bytes.len(),
            Content::Data(value) => json::weight(value),
        };
        let labels = self.media_type.iter().chain(&self.filename).map(String::len).sum::<usize>();
        size_of::<Self>() + content + labels + json::map_weight(&self.metadata)
    }
}

/// Joins pieces of text with newlines. `None` if there are none.
pub(crate) fn join<'a>(pieces: impl Iterator<Item = Cow<'a, str>>) -> Option<Cow<'a, str>> {
    pieces.reduce(|mut all, piece| {
        all.to_mut().push('\n');
        all.to_mut().push_str(&piece);
        all
    })
}

/// All that can be read as text in these parts.
pub(crate) fn readable(parts: &[Part]) -> Option<Cow<'_, str>> {
    join(parts.iter().filter_map(Part::readable))
}

impl From<Content> for Part {
    fn from(content: Content) -> Self {
        Self { content, media_type: None, filename: None, metadata: Metadata::new() }
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<Value> for Part {
    fn from(value: Value) -> Self {
        Self::data(value)
    }
}

pub(crate) fn to_base64(bytes: &[u8]) -> String {
    base64::engine::general_purpose::STANDARD.encode(bytes)
}

fn from_base64(text: &str) -> Result<Bytes, String> {
    use base64::alphabet::{STANDARD, URL_SAFE};
    let url_safe = memchr::memchr2(b'-', b'_', text.as_bytes()).is_some();
    let config = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    GeneralPurpose::new(if url_safe { &URL_SAFE } else { &STANDARD }, config)
        .decode(text)
        .map(Bytes::from)
        .map_err(|error| format!("the file is not base64: {error}"))
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut part = serializer.serialize_struct("Part", 4)?;
        match &self.content {
            Content::Text(text) => part.serialize_field("text", &json::Prose(text)),
            Content::Raw(bytes) => part.serialize_field("raw", &json::Prose(&to_base64(bytes))),
            Content::Url(url) => part.serialize_field("url", url),
            Content::Data(value) => part.serialize_field("data", value),
        }?;
        if let Some(media_type) = &self.media_type {
            part.serialize_field("mediaType", media_type)?;
        }
        if let Some(filename) = &self.filename {
            part.serialize_field("filename", filename)?;
        }
        if !self.metadata.is_empty() {
            part.serialize_field("metadata", &self.metadata)?;
        }
        part.end()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct WirePart {
    pub(crate) text: Option<String>,
    pub(crate) raw: Option<String>,
    pub(crate) url: Option<String>,
    #[serde(deserialize_with = "json::present")]
    pub(crate) data: Option<Value>,
    pub(crate) file: Option<Box<legacy::WireFile>>,
    #[serde(alias = "media_type", deserialize_with = "json::non_empty")]
    pub(crate) media_type: Option<String>,
    #[serde(deserialize_with = "json::non_empty")]
    pub(crate) filename: Option<String>,
    #[serde(deserialize_with = "json::metadata")]
    pub(crate) metadata: Metadata,
}

impl TryFrom<WirePart> for Part {
    type Error = String;

    fn try_from(mut wire: WirePart) -> Result<Self, String> {
        legacy::upgrade_part(&mut wire);
        let content = match (wire.text, wire.raw, wire.url, wire.data) {
            (None, None, None, Some(data)) => Content::Data(data),
            (Some(text), None, None, None | Some(Value::Null)) => Content::Text(text),
            (None, Some(raw), None, None | Some(Value::Null)) => Content::Raw(from_base64(&raw)?),
            (None, None, Some(url), None | Some(Value::Null)) => Content::Url(url),
            _ => return Err("a part needs exactly one of `text`, `raw`, `url` and `data`".into()),
        };
        Ok(Self { content, media_type: wire.media_type, filename: wire.filename, metadata: wire.metadata })
    }
}

/// One message of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Message {
    /// Chosen by the sender. A UUID makes a resend run only once.
    #[serde(alias = "message_id", deserialize_with = "json::or_default")]
    pub message_id: String,
    /// The conversation.
    #[serde(alias = "context_id", deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<String>,
    /// The task that this message continues or belongs to.
    #[serde(alias = "task_id", deserialize_with = "json::non_empty")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    /// Who sent it.
    pub role: Role,
    /// Its content.
    #[serde(deserialize_with = "json::short_list")]
    pub parts: Vec<Part>,
    /// Free-form fields. `skillId` picks a skill.
    #[serde(deserialize_with = "json::metadata", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The URIs of the extensions that it uses.
    #[serde(deserialize_with = "json::or_default", skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
    /// Other tasks that it refers to.
    #[serde(alias = "reference_task_ids", deserialize_with = "json::or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_task_ids: Vec<String>,
}

impl Message {
    /// A caller's message with a fresh id.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        let parts = parts.into_iter().collect();
        Self { message_id: stamp::fresh_id(), role: Role::User, parts, ..Self::default() }
    }

    /// Addresses the message to one skill.
    #[must_use]
    pub fn for_skill(mut self, id: &str) -> Self {
        self.metadata.insert(SKILL_KEY.into(), id.into());
        self
    }

    /// The text parts, data parts as JSON and inline text files, joined with newlines.
    pub fn text(&self) -> String {
        readable(&self.parts).unwrap_or_default().into_owned()
    }

    pub(crate) fn from_agent(parts: Vec<Part>) -> Self {
        Self { role: Role::Agent, ..Self::new(parts) }
    }

    pub(crate) fn weight(&self) -> usize {
        let lists = self.extensions.iter().chain(&self.reference_task_ids);
        self.message_id.len()
            + self.parts.iter().map(Part::weight).sum::<usize>()
            + json::map_weight(&self.metadata)
            + lists.map(|item| size_of::<String>() + item.len()).sum::<usize>()
    }
}

/// The metadata key that names a skill.
pub(crate) const SKILL_KEY: &str = "skillId";

impl<P: Into<Part>> From<P> for Message {
    fn from(part: P) -> Self {
        Self::new([part.into()])
    }
}

/// A result of a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Artifact {
    /// Unique within its task.
    #[serde(alias = "artifact_id", deserialize_with = "json::or_default")]
    pub artifact_id: String,
    /// A name for people.
    #[serde(deserialize_with = "json::non_empty", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A description for people.
    #[serde(deserialize_with = "json::non_empty", skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its content.
    #[serde(deserialize_with = "json::or_default")]
    pub parts: Vec<Part>,
    /// Free-form fields.
    #[serde(deserialize_with = "json::metadata", skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// The URIs of the extensions that it uses.
    #[serde(deserialize_with = "json::or_default", skip_serializing_if = "Vec::is_empty")]
    pub extensions: Vec<String>,
}

impl Artifact {
    pub(crate) fn new(artifact_id: String, parts: Vec<Part>) -> Self {
        Self { artifact_id, parts, ..Self::default() }
    }

    /// Adds a part to the end, joining it to a plain text part before it.
    #[cfg(any(feature = "client", feature = "testing"))]
    pub(crate) fn append(&mut self, part: &Part) {
        let plain = part.filename.is_none() && part.metadata.is_empty();
        match (self.parts.last_mut(), part.as_text()) {
            (Some(Part { content: Content::Text(all), media_type, .. }), Some(more))
                if plain && *media_type == part.media_type =>
            {
                all.push_str(more);
            }
            _ => self.parts.push(part.clone()),
        }
    }
}
