//! The memory that JSON takes once decoded, which can be a hundred times its length as text.

use memchr::{memchr2, memchr2_iter};
use serde_json::Value;

use super::json::Metadata;

/// The default of the limit `decoded_bytes`.
pub(crate) const DECODED_BYTES: usize = 128 << 20;

pub(crate) const VALUE_BYTES: usize = size_of::<Value>();
/// An object is a B-tree, which allocates a node for eleven fields at a time. With serde_json's
/// `preserve_order` it is a table that starts smaller, and `VALUE_BYTES` grows to cover the rest.
pub(crate) const NODE_BYTES: usize = 640;
/// Nodes are not full, so this many fields are reckoned for each.
const FIELDS_PER_NODE: usize = 8;

/// The limit that a JSON text is over.
pub(crate) enum Excess {
    Depth,
    Weight,
}

/// Measures a JSON text without decoding it.
pub(crate) fn excess(text: &[u8], max_depth: usize, max_weight: usize) -> Option<Excess> {
    if is_surely_within(text, max_depth, max_weight) {
        return None;
    }
    let mut depth = 0usize;
    let mut weight = 0;
    let mut position = 0;
    while let Some(byte) = text.get(position) {
        position += 1;
        match byte {
            b'"' => position = end_of_string(text, position)?,
            b'{' => {
                depth += 1;
                weight += NODE_BYTES;
            }
            b'[' => {
                depth += 1;
                weight += 4 * VALUE_BYTES;
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' | b':' => weight += VALUE_BYTES,
            _ => continue,
        }
        if depth > max_depth {
            return Some(Excess::Depth);
        }
        if weight > max_weight {
            return Some(Excess::Weight);
        }
    }
    None
}

/// Most texts are within the limits even if every bracket in their strings were a real one, and
/// every second byte a value. Those need no scan.
fn is_surely_within(text: &[u8], max_depth: usize, max_weight: usize) -> bool {
    let has_few_brackets =
        text.len() <= max_depth || memchr2_iter(b'{', b'[', text).nth(max_depth).is_none();
    has_few_brackets && max_depth * NODE_BYTES + text.len() * VALUE_BYTES / 2 <= max_weight
}

/// The position after the closing quote. `None` if there is none, which the parser will report.
fn end_of_string(text: &[u8], mut position: usize) -> Option<usize> {
    loop {
        position += memchr2(b'"', b'\\', text.get(position..)?)?;
        if text[position] == b'"' {
            return Some(position + 1);
        }
        // A backslash, and the byte that it escapes.
        position += 2;
    }
}

/// Roughly the memory that a value holds.
pub(crate) fn weight(value: &Value) -> usize {
    let content = match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => map_weight(fields),
        _ => 0,
    };
    VALUE_BYTES + content
}

pub(crate) fn map_weight(fields: &Metadata) -> usize {
    let nodes = fields.len().div_ceil(FIELDS_PER_NODE) * NODE_BYTES;
    let content: usize = fields
        .iter()
        .map(|(key, value)| key.len() + weight(value))
        .sum();
    nodes + content
}
