//! JSON Schemas from types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::protocol::sorted;

fn settings() -> SchemaSettings {
    let mut settings =
        SchemaSettings::draft2020_12().with_transform(RecursiveTransform(bound_integer));
    // Many readers of schemas, model providers above all, cannot follow a `$ref`.
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings
}

/// Makes the schemas of what callers send.
pub(crate) fn input_generator() -> SchemaGenerator {
    settings()
        .with_transform(RecursiveTransform(allow_digits))
        .into_generator()
}

pub(crate) fn of_input<T: JsonSchema>() -> Value {
    sorted::value(input_generator().into_root_schema_for::<T>().to_value())
}

pub(crate) fn of_output<T: JsonSchema>() -> Value {
    let generator = settings().for_serialize().into_generator();
    sorted::value(generator.into_root_schema_for::<T>().to_value())
}

/// Completes a schema whose parts came from this generator.
pub(crate) fn finish(mut generator: SchemaGenerator, mut root: Schema) -> Value {
    let definitions = generator.take_definitions(false);
    if !definitions.is_empty() {
        root.insert("$defs".into(), definitions.into());
    }
    for transform in generator.transforms_mut() {
        transform.transform(&mut root);
    }
    root.to_value()
}

/// schemars gives the range of a wider integer only as a `format` that no validator knows.
fn bound_integer(schema: &mut Schema) {
    let (minimum, maximum) = match schema.get("format").and_then(Value::as_str) {
        Some("int8") => (json!(i8::MIN), json!(i8::MAX)),
        Some("uint8") => (json!(0), json!(u8::MAX)),
        Some("int16") => (json!(i16::MIN), json!(i16::MAX)),
        Some("uint16") => (json!(0), json!(u16::MAX)),
        Some("int32") => (json!(i32::MIN), json!(i32::MAX)),
        Some("uint32") => (json!(0), json!(u32::MAX)),
        Some("int" | "int64") => (json!(i64::MIN), json!(i64::MAX)),
        Some("uint" | "uint64") => (json!(0), json!(u64::MAX)),
        _ => return,
    };
    let keywords = schema.ensure_object();
    keywords.remove("format");
    keywords.entry("minimum").or_insert(minimum);
    keywords.entry("maximum").or_insert(maximum);
}

/// JSON readers round a number beyond 64 bits, so an integer of 128 may come as a string.
fn allow_digits(schema: &mut Schema) {
    let digits = match schema.get("format").and_then(Value::as_str) {
        Some("int128") => "^-?[0-9]+$",
        Some("uint128") => "^[0-9]+$",
        _ => return,
    };
    match schema.get_mut("type") {
        Some(Value::Array(types)) => types.push("string".into()),
        Some(single) => *single = json!([single, "string"]),
        None => return,
    }
    schema.insert("pattern".into(), digits.into());
}

/// Whether a schema is for strings, or for strings and null.
pub(crate) fn is_for_text(schema: &Value) -> bool {
    match (&schema["type"], schema["oneOf"].as_array()) {
        (Value::Array(types), _) => *types == ["string", "null"],
        (Value::Null, Some(choices)) => choices.iter().all(is_for_text),
        (single, _) => single == "string",
    }
}
