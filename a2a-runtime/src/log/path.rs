//! Where in its handler an entry was written.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A place in a handler: the branches, steps and calls that lead to it. The default is the root,
/// which is the handler itself.
///
/// A store keeps it as its JSON form, such as `[["branch","hotel",1],["step","book",1]]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(Option<Arc<[Segment]>>);

/// One action within the action around it. An action is anything that replay knows by its path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Segment {
    pub(crate) kind: ActionKind,
    pub(crate) name: Arc<str>,
    /// Counts the actions of this kind and name, from 1.
    pub(crate) occurrence: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ActionKind {
    Step,
    Question,
    Sleep,
    Signal,
    Retry,
    Branch,
    Chat,
    Model,
    Tool,
    Remote,
    /// Written by a newer runtime. No handler of ours reaches it.
    #[serde(other)]
    Unknown,
}

impl Path {
    /// Whether it is the handler itself.
    pub fn is_root(&self) -> bool {
        self.0.is_none()
    }

    pub(crate) fn segments(&self) -> &[Segment] {
        self.0.as_deref().unwrap_or_default()
    }

    pub(crate) fn join(&self, segment: Segment) -> Self {
        let outer = self.segments().iter().cloned();
        Self(Some(outer.chain([segment]).collect()))
    }
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let segments = self.segments().iter();
        serializer.collect_seq(segments.map(|it| (it.kind, &*it.name, it.occurrence)))
    }
}

impl<'de> Deserialize<'de> for Path {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let triples = Vec::<(ActionKind, String, u32)>::deserialize(deserializer)?;
        if triples.is_empty() {
            return Ok(Self::default());
        }
        let segments = triples.into_iter().map(|(kind, name, occurrence)| Segment {
            kind,
            name: name.into(),
            occurrence,
        });
        Ok(Self(Some(segments.collect())))
    }
}
