//! Tool schemas in the small part of JSON Schema that every provider takes.

use schemars::Schema;
use schemars::transform::transform_subschemas;
use serde_json::{Value, json};

use crate::protocol::json::EXACT;

pub(super) fn plain(schema: &Value) -> Value {
    let mut schema = Schema::try_from(schema.clone()).unwrap_or_default();
    schema.remove("$defs");
    simplify(&mut schema);
    schema.to_value()
}

fn simplify(schema: &mut Schema) {
    let fields = schema.ensure_object();
    // Only a recursive type is left as a reference.
    if fields.remove("$ref").is_some() {
        fields.insert("type".into(), "object".into());
    }
    fields.retain(|keyword, value| match &**keyword {
        "title" | "format" | "patternProperties" | "uniqueItems" => false,
        "additionalProperties" => value.is_object(),
        "minimum" | "maximum" => value.as_f64().is_some_and(|bound| bound.abs() < EXACT),
        _ => keyword == "const" || !value.is_null(),
    });
    if let Some(only) = fields.remove("const") {
        fields.insert("enum".into(), json!([only]));
    }
    // An optional field is simply one that is not required.
    if let Some(Value::Array(types)) = fields.get("type").cloned() {
        fields.extend(
            types
                .into_iter()
                .find(|name| name != "null")
                .map(|name| ("type".into(), name)),
        );
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::Array(items)) = fields.remove("prefixItems") {
        fields.insert("items".into(), json!({ "anyOf": items }));
    }
    if let Some(choices) = fields.remove("oneOf") {
        fields.insert("anyOf".into(), choices);
    }
    transform_subschemas(&mut simplify, schema);

    let Some(Value::Array(mut choices)) = schema.remove("anyOf") else {
        return;
    };
    choices.retain(|choice| choice["type"] != "null");
    choices.dedup();
    let words = choices.iter().map(|choice| {
        choice["enum"]
            .as_array()
            .filter(|_| choice["type"] == "string")
            .cloned()
    });
    let merged = match (words.collect::<Option<Vec<_>>>(), &choices[..]) {
        (_, [only]) => only.clone(),
        (Some(words), _) => json!({ "type": "string", "enum": words.concat() }),
        (None, _) => json!({ "anyOf": choices }),
    };
    for (keyword, value) in merged.as_object().into_iter().flatten() {
        schema
            .ensure_object()
            .entry(keyword)
            .or_insert_with(|| value.clone());
    }
}

pub(super) fn plain_object(schema: &Value) -> Value {
    plain(schema)
}
