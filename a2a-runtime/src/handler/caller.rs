//! Who is calling.

use std::sync::Arc;

/// The identity behind a request. It never holds the credential.
///
/// A caller sees only its own tasks and tapes. The default is the anonymous caller.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Caller {
    pub(crate) id: Option<Arc<str>>,
    scopes: Option<Arc<[String]>>,
}

impl Caller {
    /// A signed-in caller. The id owns stored rows, so it has to stay the same over time.
    pub fn new(id: impl AsRef<str>) -> Self {
        Self {
            id: Some(id.as_ref().into()),
            scopes: None,
        }
    }

    /// Sets what the caller may do.
    #[must_use]
    pub fn with_scopes(self, scopes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let scopes: Arc<[String]> = scopes.into_iter().map(Into::into).collect();
        Self {
            scopes: (!scopes.is_empty()).then_some(scopes),
            ..self
        }
    }

    /// `None` for an anonymous caller.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// What the caller may do.
    pub fn scopes(&self) -> &[String] {
        self.scopes.as_deref().unwrap_or_default()
    }

    pub(crate) fn restored(id: Option<Arc<str>>, scopes: &[String]) -> Self {
        Self { id, scopes: None }.with_scopes(scopes)
    }
}

impl From<&str> for Caller {
    fn from(id: &str) -> Self {
        Self::new(id)
    }
}

impl From<String> for Caller {
    fn from(id: String) -> Self {
        Self::new(id)
    }
}
