//! Where a value does not fit its schema, and why.

use std::fmt::Write;

/// One level down into a JSON value.
#[derive(Debug)]
enum Segment {
    Field(String),
    Item(usize),
}

/// How far off a value is. Among the choices of an enum, the sender most likely meant the one that
/// is greatest by this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Closeness {
    /// It is not the one constant that belongs here, such as an enum's tag.
    WrongConstant,
    /// It is of another type or variant altogether.
    WrongShape,
    /// It has the right shape, and breaks a rule such as a range.
    RightShape,
}

/// Where a value does not fit, and why.
#[derive(Debug)]
pub(crate) struct Misfit {
    /// Innermost first, since it grows while the check returns.
    path: Vec<Segment>,
    /// The rest of a sentence that starts with the field, as in "must be at most 9".
    pub(crate) reason: String,
    closeness: Closeness,
}

impl Misfit {
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self::with_closeness(Closeness::RightShape, reason)
    }

    pub(super) fn with_closeness(closeness: Closeness, reason: impl Into<String>) -> Self {
        Self {
            path: Vec::new(),
            reason: reason.into(),
            closeness,
        }
    }

    pub(super) fn in_field(mut self, name: &str) -> Self {
        self.path.push(Segment::Field(name.into()));
        self
    }

    pub(super) fn in_item(mut self, index: usize) -> Self {
        self.path.push(Segment::Item(index));
        self
    }

    /// Of the misfits of an enum's choices, the one of the choice that was most likely meant.
    pub(super) fn likeliest(mut misfits: Vec<Self>) -> Self {
        misfits.sort_by_key(|misfit| {
            let depth = misfit.path.len();
            let has_other_tag = depth == 1 && misfit.closeness == Closeness::WrongConstant;
            let has_right_shape = misfit.closeness == Closeness::RightShape;
            (depth, !has_other_tag, has_right_shape)
        });
        let Some(mut likeliest) = misfits.pop() else {
            return Self::new("is not allowed");
        };
        if likeliest.closeness == Closeness::RightShape {
            return likeliest;
        }
        // No choice came close, so name all that could stand at this place.
        likeliest.closeness = Closeness::WrongShape;
        let place = likeliest.pointer();
        for other in misfits.iter().rev() {
            if other.closeness != Closeness::RightShape
                && other.pointer() == place
                && !likeliest.reason.contains(&other.reason)
            {
                likeliest.reason = format!("{}, or {}", other.reason, likeliest.reason);
            }
        }
        likeliest
    }

    /// As in `order.lines[0].quantity`, where `root` is `order`.
    pub(crate) fn field(&self, root: &str) -> String {
        let mut field = root.to_owned();
        for segment in self.path.iter().rev() {
            let _ = match segment {
                Segment::Field(name) => write!(field, ".{name}"),
                Segment::Item(index) => write!(field, "[{index}]"),
            };
        }
        field
    }

    /// As in `/lines/0/quantity`.
    pub(crate) fn pointer(&self) -> String {
        let mut pointer = String::new();
        for segment in self.path.iter().rev() {
            let _ = match segment {
                Segment::Field(name) => write!(pointer, "/{}", escape_for_pointer(name)),
                Segment::Item(index) => write!(pointer, "/{index}"),
            };
        }
        pointer
    }
}

impl From<serde_path_to_error::Error<serde_json::Error>> for Misfit {
    fn from(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let mut misfit = Self::new(format!("is not valid: {}", error.inner()));
        for segment in error.path().iter().rev() {
            misfit = match segment {
                serde_path_to_error::Segment::Seq { index } => misfit.in_item(*index),
                named => misfit.in_field(&named.to_string()),
            };
        }
        misfit
    }
}

pub(super) fn escape_for_pointer(name: &str) -> String {
    name.replace('~', "~0").replace('/', "~1")
}
