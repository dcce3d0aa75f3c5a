//! Comparing numbers exactly, and integers of 128 bits.
//!
//! A JSON number beyond 64 bits has become a float by the time that it gets here. So an `i128` or
//! a `u128` may also come as a string of digits, which is unquoted once it has been checked.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde::{Serialize, Serializer};
use serde_json::Value;

#[derive(Clone, Copy)]
pub(super) enum Numeric {
    Integer(i128),
    /// Above `i128::MAX`.
    Huge(u128),
    Float(f64),
}

impl Numeric {
    pub(super) fn of(value: &Value) -> Option<Self> {
        let number = value.as_number()?;
        match number.as_i128() {
            Some(integer) => Some(Self::Integer(integer)),
            None => number.as_f64().map(Self::Float),
        }
    }

    pub(super) fn from_digits(digits: &str) -> Option<Self> {
        match digits.parse() {
            Ok(integer) => Some(Self::Integer(integer)),
            Err(_) => digits.parse().ok().map(Self::Huge),
        }
    }

    pub(super) fn as_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Huge(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    pub(super) fn compare(self, other: Self) -> Ordering {
        if let (Self::Integer(one), Self::Integer(other)) = (self, other) {
            return one.cmp(&other);
        }
        // JSON has no NaN.
        let order = self.as_f64().partial_cmp(&other.as_f64());
        order.unwrap_or(Ordering::Equal)
    }

    /// `step` is above zero.
    pub(super) fn is_multiple_of(self, step: Self) -> bool {
        match (self, step) {
            (Self::Integer(integer), Self::Integer(step)) => integer % step == 0,
            (Self::Huge(integer), Self::Integer(step)) => {
                integer.is_multiple_of(step.unsigned_abs())
            }
            _ => {
                // 0.07 / 0.01 is not quite 7, because neither is exact in binary.
                let count = self.as_f64() / step.as_f64();
                (count - count.round()).abs() <= count.abs() * 2.0 * f64::EPSILON
            }
        }
    }
}

/// Whether a schema is that of `i128` or `u128`.
pub(super) fn is_for_wide_integers(schema: &Value) -> bool {
    matches!(schema["format"].as_str(), Some("int128" | "uint128"))
}

/// The JSON text of a value, in which these strings of it are written as numbers.
pub(super) fn unquote(value: &Value, strings: &[&Value]) -> serde_json::Result<String> {
    let addresses = strings.iter().map(|string| address_of(string)).collect();
    serde_json::to_string(&Unquoted {
        value,
        addresses: &addresses,
    })
}

/// Tells a string from an equal one at another place.
fn address_of(value: &Value) -> usize {
    std::ptr::from_ref(value).addr()
}

struct Unquoted<'a> {
    value: &'a Value,
    addresses: &'a HashSet<usize>,
}

impl Serialize for Unquoted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let inner = |value| Unquoted { value, ..*self };
        match self.value {
            Value::Array(items) => serializer.collect_seq(items.iter().map(inner)),
            Value::Object(fields) => {
                serializer.collect_map(fields.iter().map(|(name, value)| (name, inner(value))))
            }
            Value::String(digits) if self.addresses.contains(&address_of(self.value)) => {
                match Numeric::from_digits(digits) {
                    Some(Numeric::Integer(integer)) => serializer.serialize_i128(integer),
                    Some(Numeric::Huge(integer)) => serializer.serialize_u128(integer),
                    _ => serializer.serialize_str(digits),
                }
            }
            other => other.serialize(serializer),
        }
    }
}
