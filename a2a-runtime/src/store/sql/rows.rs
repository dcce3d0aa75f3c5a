//! The values that go into statements, and the rows that come out.

use crate::protocol::json;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::{Timestamp, id_text};
use crate::store::{Scope, StoreError, TaskId};

#[derive(Clone, Debug)]
pub(super) enum SqlValue {
    Null,
    Int(i64),
    Text(String),
}

macro_rules! convert {
    ($($from:ty: |$value:ident| $converted:expr;)*) => {$(
        impl From<$from> for SqlValue {
            fn from($value: $from) -> Self {
                $converted
            }
        }
    )*};
}

convert! {
    i64: |number| Self::Int(number);
    u32: |number| Self::Int(number.into());
    u64: |number| Self::Int(i64::try_from(number).unwrap_or(i64::MAX));
    usize: |number| (number as u64).into();
    bool: |flag| Self::Int(flag.into());
    Timestamp: |at| Self::Int(at.0);
    String: |text| Self::Text(text);
    &str: |text| Self::Text(text.to_owned());
    TaskId: |id| Self::Text(id_text(id));
}

impl<T: Into<SqlValue>> From<Option<T>> for SqlValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// The parameters of a statement, from `$1` on.
macro_rules! values {
    ($($value:expr),* $(,)?) => {
        vec![$($crate::store::sql::rows::SqlValue::from($value)),*]
    };
}
pub(super) use values;

/// The column `owner`, which is empty for an anonymous caller.
pub(super) fn owner(scope: &Scope) -> &str {
    scope.owner.as_deref().unwrap_or_default()
}

pub(super) fn to_json(value: &impl serde::Serialize) -> String {
    String::from_utf8(json::to_vec(value)).unwrap_or_default()
}

/// A column that does not hold what its reader expects is damage.
pub(super) struct Row(pub(super) Vec<SqlValue>);

impl Row {
    pub(super) fn int(&self, column: usize) -> Result<i64, StoreError> {
        match self.0.get(column) {
            Some(SqlValue::Int(number)) => Ok(*number),
            _ => Err(StoreError::damaged("a number is missing")),
        }
    }

    pub(super) fn count(&self, column: usize) -> Result<u64, StoreError> {
        u64::try_from(self.int(column)?).map_err(StoreError::damaged)
    }

    pub(super) fn timestamp(&self, column: usize) -> Result<Timestamp, StoreError> {
        self.int(column).map(Timestamp)
    }

    pub(super) fn text(&self, column: usize) -> Result<&str, StoreError> {
        match self.0.get(column) {
            Some(SqlValue::Text(text)) => Ok(text),
            _ => Err(StoreError::damaged("a text is missing")),
        }
    }

    pub(super) fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError> {
        match self.0.get(column) {
            Some(SqlValue::Null) => Ok(None),
            _ => self.text(column).map(Some),
        }
    }

    pub(super) fn id(&self, column: usize) -> Result<TaskId, StoreError> {
        self.text(column)?.parse().map_err(StoreError::damaged)
    }

    pub(super) fn state(&self, column: usize) -> Result<TaskState, StoreError> {
        serde_json::from_value(self.text(column)?.into()).map_err(StoreError::damaged)
    }

    pub(super) fn scope(&self, agent: &str, owner_column: usize) -> Result<Scope, StoreError> {
        let owner = self.text(owner_column)?;
        Ok(Scope {
            agent: agent.into(),
            owner: (!owner.is_empty()).then(|| owner.into()),
        })
    }
}

/// Reads the rows that can be read, so that one damaged row costs nothing but itself.
pub(super) fn readable<R, T>(
    rows: impl IntoIterator<Item = R>,
    read: impl Fn(R) -> Result<T, StoreError>,
) -> Vec<T> {
    let mut found = Vec::new();
    for row in rows {
        match read(row) {
            Ok(value) => found.push(value),
            Err(error) => tracing::warn!(cause = %error, "passed over a row of the store"),
        }
    }
    found
}
