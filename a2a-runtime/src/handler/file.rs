//! Files in messages and results.

use bytes::Bytes;

use crate::protocol::part::{Content, Part};

/// A file that a caller sent or a handler returns: either its bytes or its address.
#[derive(Clone, Debug, PartialEq)]
pub struct File(Part);

impl File {
    /// A file with its content.
    pub fn new(
        name: impl Into<String>,
        media_type: impl Into<String>,
        bytes: impl Into<Bytes>,
    ) -> Self {
        Self::labelled(name.into(), media_type.into(), Content::Raw(bytes.into()))
    }

    /// A file that lies elsewhere.
    pub fn from_url(
        name: impl Into<String>,
        media_type: impl Into<String>,
        url: impl Into<String>,
    ) -> Self {
        Self::labelled(name.into(), media_type.into(), Content::Url(url.into()))
    }

    fn labelled(name: String, media_type: String, content: Content) -> Self {
        let given = |text: String| (!text.is_empty()).then_some(text);
        Self(Part {
            filename: given(name),
            media_type: given(media_type),
            ..content.into()
        })
    }

    pub(crate) fn all_in(parts: &[Part]) -> impl Iterator<Item = Self> {
        parts
            .iter()
            .filter(|part| part.is_file())
            .cloned()
            .map(Self)
    }

    /// The name as the sender wrote it. It is not safe to use as a path.
    pub fn name(&self) -> Option<&str> {
        self.0.filename.as_deref()
    }

    /// The media type without parameters; `application/octet-stream` if none was given.
    pub fn media_type(&self) -> &str {
        self.0.mode()
    }

    /// The content, unless the file came as an address.
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Content::Raw(bytes) = &self.0.content {
            Some(bytes)
        } else {
            None
        }
    }

    /// The address, unless the file came with its content. The runtime never fetches it.
    pub fn url(&self) -> Option<&str> {
        if let Content::Url(url) = &self.0.content {
            Some(url)
        } else {
            None
        }
    }
}

impl From<File> for Part {
    fn from(file: File) -> Self {
        file.0
    }
}
