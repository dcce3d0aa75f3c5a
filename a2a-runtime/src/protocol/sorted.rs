//! JSON with its keys in order.
//!
//! serde_json sorts keys only until some crate of the program, such as `genai`, turns on its
//! feature `preserve_order`. Text that is digested, compared or cached must be the same either way.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::json::Metadata;

/// Writes a value or a map with the keys of every object sorted.
pub(crate) struct Sorted<'a, T>(pub(crate) &'a T);

impl Serialize for Sorted<'_, Value> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(Sorted)),
            Value::Object(fields) => Sorted(fields).serialize(serializer),
            scalar => scalar.serialize(serializer),
        }
    }
}

impl Serialize for Sorted<'_, Metadata> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = self.0.iter().map(|(key, value)| (key, Sorted(value)));
        // A send passes through here, and without `preserve_order` it allocates nothing.
        if self.0.keys().is_sorted() {
            return serializer.collect_map(fields);
        }
        let mut fields: Vec<_> = fields.collect();
        fields.sort_unstable_by_key(|(key, _)| *key);
        serializer.collect_map(fields)
    }
}

/// A value's JSON text, with its keys sorted.
pub(crate) fn text(value: &Value) -> String {
    serde_json::to_string(&Sorted(value)).unwrap_or_default()
}

/// The same value, with its keys sorted.
pub(crate) fn value(mut value: Value) -> Value {
    value.sort_all_objects();
    value
}
