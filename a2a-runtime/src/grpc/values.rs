//! JSON as protobuf's `Struct` and `Value`, in which every number is a double.

use prost_types::value::Kind;
use prost_types::{ListValue, NullValue, Struct};
use serde_json::{Number, Value};

use crate::protocol::json::{self, Metadata};

/// Why a protobuf value is no JSON that we can keep.
pub(super) type Fault = String;

pub(super) fn decode_metadata(metadata: Option<Struct>) -> Result<Metadata, Fault> {
    let mut fields = Metadata::new();
    for (key, value) in metadata.unwrap_or_default().fields {
        if key.starts_with(json::RESERVED) {
            return Err(format!("the key {key:?} is reserved"));
        }
        fields.insert(key, decode(value)?);
    }
    Ok(fields)
}

pub(super) fn decode(value: prost_types::Value) -> Result<Value, Fault> {
    Ok(match value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => Value::Bool(flag),
        Some(Kind::StringValue(text)) => Value::String(text),
        Some(Kind::NumberValue(double)) => {
            let Some(number) = Number::from_f64(double) else {
                return Err(format!("JSON has no number {double}"));
            };
            let mut number = Value::Number(number);
            json::restore_integers(&mut number);
            number
        }
        Some(Kind::StructValue(fields)) => Value::Object(decode_metadata(Some(fields))?),
        Some(Kind::ListValue(list)) => {
            let items = list.values.into_iter().map(decode);
            Value::Array(items.collect::<Result<_, _>>()?)
        }
    })
}

/// Empty metadata is left out, as in JSON.
pub(super) fn encode_metadata(metadata: Metadata) -> Option<Struct> {
    (!metadata.is_empty()).then(|| encode_object(metadata))
}

fn encode_object(object: Metadata) -> Struct {
    let fields = object.into_iter().map(|(key, value)| (key, encode(value)));
    Struct {
        fields: fields.collect(),
    }
}

pub(super) fn encode(value: Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(NullValue::NullValue.into()),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::String(text) => Kind::StringValue(text),
        Value::Number(number) => encode_number(&number),
        Value::Object(object) => Kind::StructValue(encode_object(object)),
        Value::Array(items) => Kind::ListValue(ListValue {
            values: items.into_iter().map(encode).collect(),
        }),
    };
    prost_types::Value { kind: Some(kind) }
}

/// An integer that a double might round goes as its digits, as ProtoJSON sends an `int64`.
fn encode_number(number: &Number) -> Kind {
    match number.as_f64() {
        Some(double) if number.is_f64() || double.abs() < json::EXACT => Kind::NumberValue(double),
        _ => Kind::StringValue(number.to_string()),
    }
}
