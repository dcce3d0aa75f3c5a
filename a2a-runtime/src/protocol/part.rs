//! The pieces of messages and artifacts.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use bytes::Bytes;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use super::json::{self, Metadata};
use super::{legacy, media, sorted};

/// What a [`Part`] holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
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
#[non_exhaustive]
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
        if let Content::Text(text) = &self.content {
            Some(text)
        } else {
            None
        }
    }

    /// The value of a data part.
    pub fn as_data(&self) -> Option<&Value> {
        if let Content::Data(value) = &self.content {
            Some(value)
        } else {
            None
        }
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
            Content::Data(value) => Some(Cow::Owned(sorted::text(value))),
            Content::Raw(bytes) if media::admits("text/*", self.mode()) => {
                Some(String::from_utf8_lossy(bytes))
            }
            _ => None,
        }
    }

    pub(crate) fn weight(&self) -> usize {
        let content = match &self.content {
            Content::Text(text) | Content::Url(text) => text.len(),
            Content::Raw(bytes) => bytes.len(),
            Content::Data(value) => json::weight(value),
        };
        let labels = self
            .media_type
            .iter()
            .chain(&self.filename)
            .map(String::len)
            .sum::<usize>();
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
        Self {
            content,
            media_type: None,
            filename: None,
            metadata: Metadata::new(),
        }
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

pub(crate) fn from_base64(text: &str) -> Result<Bytes, String> {
    use base64::alphabet::{STANDARD, URL_SAFE};
    let url_safe = memchr::memchr2(b'-', b'_', text.as_bytes()).is_some();
    let config =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let alphabet = if url_safe { &URL_SAFE } else { &STANDARD };
    GeneralPurpose::new(alphabet, config)
        .decode(text)
        .map(Bytes::from)
        .map_err(|error| format!("the file is not base64: {error}"))
}

impl Serialize for Part {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut part = serializer.serialize_struct("Part", 4)?;
        match &self.content {
            Content::Text(text) => part.serialize_field("text", &json::LongText(text)),
            Content::Raw(bytes) => part.serialize_field("raw", &json::LongText(&to_base64(bytes))),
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

/// A part as it is written, before it is known to have exactly one content.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WirePart {
    pub(super) text: Option<String>,
    pub(super) raw: Option<String>,
    pub(super) url: Option<String>,
    #[serde(deserialize_with = "json::present")]
    pub(super) data: Option<Value>,
    pub(super) file: Option<Box<legacy::FilePart>>,
    #[serde(alias = "media_type", deserialize_with = "json::non_empty")]
    pub(super) media_type: Option<String>,
    #[serde(deserialize_with = "json::non_empty")]
    pub(super) filename: Option<String>,
    #[serde(deserialize_with = "json::metadata")]
    pub(super) metadata: Metadata,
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
        Ok(Self {
            content,
            media_type: wire.media_type,
            filename: wire.filename,
            metadata: wire.metadata,
        })
    }
}
