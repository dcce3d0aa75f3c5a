//! Reading JSON as ProtoJSON allows it, and within a depth limit.

use std::fmt;

use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

pub(crate) use super::encode::{LongText, id, optional_id, to_vec, write};
pub(crate) use super::json_size::{DECODED_BYTES, Excess, excess, map_weight, weight};

/// The `metadata` object of a protocol type.
pub type Metadata = Map<String, Value>;

/// The start of the keys that serde_json gives a meaning of its own.
pub(crate) const RESERVED: &str = "$serde_json::private::";

/// A decoding failure, with the path of the field where it happened.
pub(crate) type Mismatch = serde_path_to_error::Error<serde_json::Error>;

/// Parses text whose depth is already known to be safe.
pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, serde_json::Error> {
    let mut reader = serde_json::Deserializer::from_str(text);
    reader.disable_recursion_limit();
    let value = T::deserialize(&mut reader)?;
    reader.end()?;
    Ok(value)
}

/// As [`parse`], naming the field. Paths cost time, so they are tracked only on a second try.
pub(crate) fn parse_naming<T: DeserializeOwned>(
    text: &str,
) -> Result<T, (String, serde_json::Error)> {
    parse(text).map_err(|plain| {
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.disable_recursion_limit();
        let traced: Result<T, Mismatch> = serde_path_to_error::deserialize(&mut reader);
        let path = traced.err().map(|error| error.path().to_string());
        (path.unwrap_or_default(), plain)
    })
}

/// As [`parse_naming`], from a value.
pub(crate) fn convert_naming<T: DeserializeOwned>(
    value: Value,
) -> Result<T, (String, serde_json::Error)> {
    serde_path_to_error::deserialize(value)
        .map_err(|error| (error.path().to_string(), error.into_inner()))
}

/// The JSON value that a caller's or a model's text holds, if it is one.
pub(crate) fn value_in(text: &str) -> Result<Value, serde_json::Error> {
    value_within(text, DECODED_BYTES)
}

pub(crate) fn value_within(text: &str, max_weight: usize) -> Result<Value, serde_json::Error> {
    if let Some(Excess::Weight) = excess(text.as_bytes(), 128, max_weight) {
        return Err(de::Error::custom(format!(
            "it would take over {max_weight} bytes once decoded"
        )));
    }
    serde_json::from_str::<Untrusted>(text.trim_start_matches('\u{feff}')).map(|value| value.0)
}

/// Whether a value has a key that [`Untrusted`] would not read back.
pub(crate) fn has_reserved_key(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_reserved_key),
        Value::Object(fields) => map_has_reserved_key(fields),
        _ => false,
    }
}

pub(crate) fn map_has_reserved_key(fields: &Metadata) -> bool {
    fields
        .iter()
        .any(|(key, value)| key.starts_with(RESERVED) || has_reserved_key(value))
}

/// From this size on a float cannot hold every integer, so it may have been rounded on its way.
pub(crate) const EXACT: f64 = (1u64 << 53) as f64;

/// Clients built on protobuf send `3` as `3.0`.
pub(crate) fn restore_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(fields) => fields.values_mut().for_each(restore_integers),
        other => {
            if let Some(whole) = as_whole_float(other) {
                *other = whole.into();
            }
        }
    }
}

/// Whether [`restore_integers`] would change it.
pub(crate) fn has_whole_float(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_whole_float),
        Value::Object(fields) => fields.values().any(has_whole_float),
        other => as_whole_float(other).is_some(),
    }
}

fn as_whole_float(value: &Value) -> Option<i64> {
    if !value.is_f64() {
        return None;
    }
    let float = value.as_f64()?;
    (float.fract() == 0.0 && float.abs() < EXACT).then_some(float as i64)
}

pub(crate) fn is_false(flag: &bool) -> bool {
    !flag
}

/// `null` is the same as a missing field.
pub(crate) fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// As [`or_default`], for a list that is kept for long and mostly has one item.
pub(crate) fn short_list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    struct Items<T>(Vec<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_unit<E>(self) -> Result<Vec<T>, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut access: A) -> Result<Vec<T>, A::Error> {
            while let Some(item) = access.next_element()? {
                self.0.push(item);
            }
            Ok(self.0)
        }
    }

    from.deserialize_any(Items(Vec::with_capacity(1)))
}

/// An empty string is the same as a missing field.
pub(crate) fn non_empty<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.filter(|text| !text.is_empty()))
}

/// An integer, which may come in quotes or as a whole float.
pub(crate) fn integer<'de, D: Deserializer<'de>>(from: D) -> Result<Option<i32>, D::Error> {
    let Untrusted(value) = Untrusted::deserialize(from)?;
    let number = match &value {
        Value::Null => return Ok(None),
        Value::String(text) => text.parse().ok(),
        other => other.as_f64(),
    };
    match number {
        Some(number) if f64::from(number as i32) == number => Ok(Some(number as i32)),
        _ => Err(de::Error::custom("expected an integer")),
    }
}

/// A value where `null` counts as present.
pub(crate) fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Untrusted::deserialize(from).map(|value| Some(value.0))
}

pub(crate) fn metadata<'de, D: Deserializer<'de>>(from: D) -> Result<Metadata, D::Error> {
    match Untrusted::deserialize(from)?.0 {
        Value::Object(fields) => Ok(fields),
        Value::Null => Ok(Map::new()),
        _ => Err(de::Error::custom("expected an object")),
    }
}

/// Reads an enum by its name, by its number, which is its place in `names`, or by another name
/// that `alias` knows.
pub(crate) fn variant<'de, D: Deserializer<'de>, T: Copy>(
    from: D,
    names: &[(T, &str)],
    alias: fn(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let numbered = |number: usize| names.get(number).map(|(variant, _)| *variant);
    let found = match Untrusted::deserialize(from)?.0 {
        Value::Null => numbered(0),
        Value::String(given) => match names.iter().find(|(_, name)| *name == given) {
            Some((variant, _)) => Some(*variant),
            None => alias(&given),
        },
        other => other
            .as_u64()
            .and_then(|number| numbered(usize::try_from(number).ok()?)),
    };
    found.ok_or_else(|| {
        // The first variant only stands for an unstated value.
        let allowed: Vec<_> = names.iter().skip(1).map(|(_, name)| *name).collect();
        de::Error::custom(format!("expected one of {}", allowed.join(", ")))
    })
}

/// A `Value` from outside. `Value`'s own reader parses the string under one private key as more
/// JSON, which would change the data and get around the depth limit.
struct Untrusted(Value);

impl<'de> Deserialize<'de> for Untrusted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UntrustedVisitor).map(Self)
    }
}

struct UntrustedVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for UntrustedVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Untrusted(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some((key, Untrusted(value))) = access.next_entry::<String, _>()? {
            match (key.strip_prefix(RESERVED), &value) {
                (None, _) => {
                    fields.insert(key, value);
                }
                // How numbers arrive when the program turns on `arbitrary_precision`.
                (Some("Number"), Value::String(digits)) => {
                    return digits.parse().map(Value::Number).map_err(de::Error::custom);
                }
                _ => return Err(de::Error::custom(format!("the key {key:?} is reserved"))),
            }
        }
        Ok(Value::Object(fields))
    }
}
