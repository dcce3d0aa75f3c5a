//! JSON Schemas from types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

fn settings() -> SchemaSettings {
    let mut settings =
        SchemaSettings::draft2020_12().with_transform(RecursiveTransform(bound_integer));
    // Many readers of schemas, model providers above all, cannot follow a `$ref`.
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings
}

pub(crate) fn generator() -> SchemaGenerator {
    settings().into_generator()
}

pub(crate) fn of_input<T: JsonSchema>() -> Value {
    generator().into_root_schema_for::<T>().to_value()
}

pub(crate) fn of_output<T: JsonSchema>() -> Value {
    settings()
        .for_serialize()
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Completes a schema whose parts came from this generator.
pub(crate) fn finish(mut generator: SchemaGenerator, mut root: Schema) -> Value {
    let definitions = generator.take_definitions(false);
    if !definitions.is_empty() {
        root.insert("$defs".into(), definitions.into());
    }
    generator
        .transforms_mut()
        .for_each(|transform| transform.transform(&mut root));
    root.to_value()
}

/// schemars gives the range of a wider integer only as a `format` that no validator knows.
fn bound_integer(schema: &mut Schema) {
    let (minimum, maximum) = match schema.get("format").and_then(Value::as_str) {
        Some("int8" | "int16" | "uint8" | "uint16") => return drop(schema.remove("format")),
        Some("int32") => (json!(i32::MIN), json!(i32::MAX)),
        Some("uint32") => (json!(0), json!(u32::MAX)),
        Some("int" | "int64") => (json!(i64::MIN), json!(i64::MAX)),
        Some("uint" | "uint64") => (json!(0), json!(u64::MAX)),
        _ => return,
    };
    let fields = schema.ensure_object();
    fields.remove("format");
    fields.entry("minimum").or_insert(minimum);
    fields.entry("maximum").or_insert(maximum);
}

/// Whether a schema is for strings, or for strings and null.
pub(crate) fn is_for_text(schema: &Value) -> bool {
    match (&schema["type"], schema["oneOf"].as_array()) {
        (Value::Array(types), _) => *types == ["string", "null"],
        (Value::Null, Some(choices)) => choices.iter().all(is_for_text),
        (single, _) => single == "string",
    }
}

/// Joins the lines of each paragraph of a doc comment, as rustdoc would.
pub(crate) fn prose(lines: &[impl AsRef<str>]) -> String {
    let lines = lines
        .iter()
        .flat_map(|piece| piece.as_ref().split('\n'))
        .map(str::trim);
    let (mut text, mut gap, mut fenced) = (String::new(), "", false);
    for line in lines {
        let is_fence = line.starts_with("```");
        let is_item = line.starts_with(['-', '*', '#', '|'])
            || line
                .split_once(". ")
                .is_some_and(|(number, _)| number.parse::<u8>().is_ok());
        if line.is_empty() {
            gap = if text.is_empty() { "" } else { "\n\n" };
            continue;
        }
        text += if gap == " " && (is_item || is_fence || fenced) {
            "\n"
        } else {
            gap
        };
        text += line;
        (gap, fenced) = (" ", fenced != is_fence);
    }
    text
}
