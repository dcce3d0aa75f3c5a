//! Schemas in the small part of JSON Schema that every provider takes.
//!
//! Providers refuse `$ref`, `oneOf`, most formats and more. What such a keyword says is put into
//! the description, which the model reads. Arguments are still checked by the whole schema.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::protocol::json::EXACT;
use crate::protocol::sorted;

type Schema = Map<String, Value>;

/// References can make a small schema expand to any size, so past these limits they are left shut.
const MOST_EXPANDED_BYTES: usize = 256 << 10;
const DEEPEST_EXPANSION: usize = 32;

/// The keywords that all providers take as they are.
const KEPT: &[&str] = &[
    "description",
    "default",
    "required",
    "pattern",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// The keywords that go into the description, each with the words before its value.
const DESCRIBED: &[(&str, &str)] = &[
    ("exclusiveMinimum", "Greater than"),
    ("exclusiveMaximum", "Less than"),
    ("multipleOf", "A multiple of"),
    ("contentEncoding", "Encoded as"),
    ("examples", "Examples:"),
];

/// Its keys are sorted, so that a prompt stays cached in whatever order the schema comes.
pub(super) fn plain(schema: &Value) -> Value {
    let schema = &sorted::value(schema.clone());
    let mut simplifier = Simplifier {
        root: schema,
        open: Vec::new(),
        depth: 0,
        expanded_bytes: 0,
    };
    sorted::value(simplifier.simplify(schema).into())
}

/// As [`plain`], for a tool's arguments, which providers take only as one object.
pub(super) fn plain_object(schema: &Value) -> Value {
    let mut object = Schema::new();
    object.insert("type".into(), "object".into());
    object.insert("properties".into(), json!({}));
    if schema.as_object().is_some_and(|it| !it.is_empty())
        && let Value::Object(plain) = plain(schema)
    {
        merge(&mut object, plain);
    }
    sorted::value(object.into())
}

/// Moves the schema of each map's values into its description, in a plain schema.
pub(super) fn describe_maps(schema: &mut Value) {
    let Some(plain) = schema.as_object_mut() else {
        return;
    };
    if let Some(values) = plain.remove("additionalProperties") {
        describe(plain, &format!("It is a map whose values fit {values}."));
        plain.sort_keys();
    }
    for (keyword, inner) in plain {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(describe_maps),
            ("anyOf", Value::Array(choices)) => choices.iter_mut().for_each(describe_maps),
            ("items", items) => describe_maps(items),
            _ => {}
        }
    }
}

struct Simplifier<'a> {
    root: &'a Value,
    /// The references that are being expanded, outermost first.
    open: Vec<&'a str>,
    depth: usize,
    expanded_bytes: usize,
}

impl<'a> Simplifier<'a> {
    fn simplify(&mut self, schema: &'a Value) -> Schema {
        self.depth += 1;
        let mut plain = own_keywords(schema);
        self.add_fields(&mut plain, schema);
        self.add_items(&mut plain, schema);
        if let Some(reference) = schema["$ref"].as_str() {
            merge(&mut plain, self.expand(reference));
        }
        for part in list(&schema["allOf"]) {
            merge(&mut plain, self.simplify(part));
        }
        for keyword in ["oneOf", "anyOf"] {
            let choices = list(&schema[keyword]).iter();
            let choices = choices.filter(|choice| choice["type"] != "null");
            let choices = choices.map(|choice| self.simplify(choice)).collect();
            merge(&mut plain, any_of(choices));
        }
        self.depth -= 1;
        plain
    }

    /// The schema of a field or an item. Null is left out of schemas, since a model leaves out an
    /// optional field; where it cannot, the description says that null is allowed.
    fn member(&mut self, schema: &'a Value, is_required: bool) -> Schema {
        let mut plain = self.simplify(schema);
        let lists_values = schema.get("enum").is_some() || schema.get("const").is_some();
        if schema["type"] == "null" {
            describe(&mut plain, "Always null.");
        } else if !plain.contains_key("type") && !plain.contains_key("anyOf") && !lists_values {
            describe(&mut plain, "Any JSON value.");
        } else if is_required && allows_null(schema) {
            describe(&mut plain, "May be null.");
        }
        plain
    }

    fn add_fields(&mut self, plain: &mut Schema, schema: &'a Value) {
        if let Some(properties) = schema["properties"].as_object() {
            let required = list(&schema["required"]);
            let mut fields = Map::new();
            for (name, field) in properties {
                let is_required = required.iter().any(|it| it == name);
                fields.insert(name.clone(), self.member(field, is_required).into());
            }
            plain.entry("type").or_insert("object".into());
            plain.insert("properties".into(), fields.into());
        }

        // A map has one schema for its values, and perhaps a rule for its keys.
        let mut values = Vec::new();
        if schema["additionalProperties"].is_object() {
            values.push(self.member(&schema["additionalProperties"], true));
        } else if schema["additionalProperties"] == true {
            describe(plain, "It may have any keys, with any JSON values.");
        }
        let patterns = schema["patternProperties"].as_object();
        for (pattern, value) in patterns.into_iter().flatten() {
            describe(plain, &format!("Its keys match `{pattern}`."));
            values.push(self.member(value, true));
        }
        if let Some(keys) = schema.get("propertyNames") {
            let keys = self.simplify(keys);
            for (keyword, words) in [("enum", "are among"), ("pattern", "match")] {
                if let Some(rule) = keys.get(keyword) {
                    describe(plain, &format!("Its keys {words} {rule}."));
                }
            }
        }
        if !values.is_empty() {
            plain.insert("additionalProperties".into(), any_of(values).into());
        }
    }

    fn add_items(&mut self, plain: &mut Schema, schema: &'a Value) {
        if !types(schema).contains(&"array") {
            return;
        }
        // Before draft 2020-12, a tuple was a list under `items`.
        let tuple = list(schema.get("prefixItems").unwrap_or(&schema["items"]));
        let items = if tuple.is_empty() {
            self.member(&schema["items"], true)
        } else {
            let items: Vec<_> = tuple.iter().map(|item| self.member(item, true)).collect();
            let kinds: Vec<_> = items.iter().map(kind).collect();
            describe(plain, &format!("In this order: {}.", kinds.join(", ")));
            any_of(items)
        };
        // With several types, `own_keywords` has made a choice of them.
        let choices = plain.get_mut("anyOf").and_then(Value::as_array_mut);
        let mut choices = choices.into_iter().flatten();
        match choices.find(|choice| choice["type"] == "array") {
            Some(array) => array["items"] = items.into(),
            None => drop(plain.insert("items".into(), items.into())),
        }
    }

    /// A type that holds itself is spelled out once more, and then only named.
    fn expand(&mut self, reference: &'a str) -> Schema {
        let pointer = reference.strip_prefix('#');
        let Some(target) = pointer.and_then(|pointer| self.root.pointer(pointer)) else {
            return Schema::new();
        };
        if self.expanded_bytes > MOST_EXPANDED_BYTES {
            return Schema::new();
        }
        self.expanded_bytes += target.to_string().len();
        let name = match reference.rsplit_once('/') {
            Some((_, name)) => name,
            None => target["title"].as_str().unwrap_or("root"),
        };
        if self.depth > DEEPEST_EXPANSION {
            return outline(target);
        }
        if self.open.contains(&reference) {
            let mut outline = outline(target);
            let note = format!("Another `{name}`, of the same shape as the one that holds it.");
            describe(&mut outline, &note);
            return outline;
        }
        self.open.push(reference);
        let plain = self.simplify(target);
        self.open.pop();
        plain
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The types that a schema names, but for null.
fn types(schema: &Value) -> Vec<&str> {
    let stated = &schema["type"];
    let names = list(stated).iter().chain([stated]);
    let names = names.filter_map(Value::as_str);
    names.filter(|name| *name != "null").collect()
}

fn allows_null(schema: &Value) -> bool {
    let mut choices = list(&schema["anyOf"]).iter().chain(list(&schema["oneOf"]));
    list(&schema["type"]).contains(&json!("null")) || choices.any(|it| it["type"] == "null")
}

/// A word for what a plain schema takes.
fn kind(plain: &Schema) -> &str {
    plain.get("type").and_then(Value::as_str).unwrap_or("value")
}

fn description(plain: &Schema) -> &str {
    let text = plain.get("description").and_then(Value::as_str);
    text.unwrap_or_default()
}

fn describe(plain: &mut Schema, note: &str) {
    let text = match description(plain) {
        "" => note.to_owned(),
        known => format!("{known}\n{note}"),
    };
    plain.insert("description".into(), text.into());
}

/// Only the types that a schema takes.
fn outline(schema: &Value) -> Schema {
    let choices = list(&schema["oneOf"]).iter().chain(list(&schema["anyOf"]));
    of_types(choices.chain([schema]).flat_map(types))
}

fn of_types<'a>(names: impl IntoIterator<Item = &'a str>) -> Schema {
    let mut choices = Vec::new();
    for name in names {
        let mut choice = Schema::new();
        choice.insert("type".into(), name.into());
        // OpenAI and Gemini refuse an array with no `items`.
        if name == "array" {
            choice.insert("items".into(), json!({}));
        }
        choices.push(choice);
    }
    any_of(choices)
}

/// The keywords that hold no other schema.
fn own_keywords(schema: &Value) -> Schema {
    let mut plain = of_types(types(schema));
    for &keyword in KEPT {
        if !schema[keyword].is_null() {
            plain.insert(keyword.into(), schema[keyword].clone());
        }
    }
    for keyword in ["minimum", "maximum"] {
        // A provider reads a bound as a float, and refuses one that it cannot hold.
        if schema[keyword].as_f64().is_some_and(|it| it.abs() < EXACT) {
            plain.insert(keyword.into(), schema[keyword].clone());
        }
    }
    for &(keyword, words) in DESCRIBED {
        if let Some(value) = schema.get(keyword) {
            describe(&mut plain, &format!("{words} {value}."));
        }
    }
    if schema["uniqueItems"] == true {
        describe(&mut plain, "No item may be there twice.");
    }
    if let Some(format) = schema["format"].as_str()
        && types(schema).contains(&"string")
    {
        describe(&mut plain, &format_note(format));
    }

    let values = list(&schema["enum"]).iter().chain(schema.get("const"));
    let values: Vec<Value> = values.filter(|it| !it.is_null()).cloned().collect();
    // Gemini takes an `enum` of strings only.
    if !values.iter().all(Value::is_string) {
        describe(&mut plain, &format!("One of {}.", Value::from(values)));
    } else if !values.is_empty() {
        plain.insert("type".into(), "string".into());
        plain.insert("enum".into(), values.into());
    }
    plain
}

fn format_note(format: &str) -> String {
    let example = match format {
        "date" => "2030-12-31",
        "date-time" => "2030-12-31T23:59:00Z",
        "partial-date-time" => "2030-12-31T23:59:00",
        "time" => "23:59:00Z",
        "partial-time" => "23:59:00",
        "duration" => "P1DT2H",
        _ => return format!("Format: {format}."),
    };
    format!("Format: {format}, as in {example}.")
}

/// A schema that takes what any of these does.
fn any_of(mut choices: Vec<Schema>) -> Schema {
    choices.dedup();
    if choices.len() <= 1 {
        return choices.pop().unwrap_or_default();
    }
    let mut plain = Schema::new();
    if !choices.iter().all(|choice| choice.contains_key("enum")) {
        plain.insert("anyOf".into(), choices.into());
        return plain;
    }
    // An enum whose variants have doc comments is a choice of single words.
    let mut words = Vec::new();
    let mut meanings = Vec::new();
    for choice in &choices {
        let own = list(&choice["enum"]);
        words.extend_from_slice(own);
        if !description(choice).is_empty() {
            let names: Vec<_> = own.iter().map(Value::to_string).collect();
            meanings.push(format!("{}: {}", names.join(", "), description(choice)));
        }
    }
    plain.insert("type".into(), "string".into());
    plain.insert("enum".into(), words.into());
    if !meanings.is_empty() {
        describe(&mut plain, &meanings.join("\n"));
    }
    plain
}

/// Makes `plain` also say what `other` does.
fn merge(plain: &mut Schema, mut other: Schema) {
    // Providers take no choice beside fields or beside another choice, which a flattened enum is.
    if kind(plain) == "object" || (plain.contains_key("anyOf") && other.contains_key("anyOf")) {
        flatten_choice(&mut other);
    }
    if kind(&other) == "object" {
        flatten_choice(plain);
    }
    for (keyword, value) in other {
        match (keyword.as_str(), plain.get_mut(&keyword), value) {
            ("description", _, Value::String(note)) => describe(plain, &note),
            ("properties", Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
            ("required", Some(Value::Array(known)), Value::Array(mut more)) => {
                more.retain(|name| !known.contains(name));
                known.extend(more);
            }
            (_, Some(_), _) => {}
            (_, None, value) => drop(plain.insert(keyword, value)),
        }
    }
}

/// Turns a choice of objects into one object with the fields of all, and says which go together.
fn flatten_choice(plain: &mut Schema) {
    let Some(choices) = plain.remove("anyOf") else {
        return;
    };
    let choices = list(&choices);
    let mut variants = Map::new();
    let mut lines = vec!["Give one of these sets of fields:".to_owned()];
    for choice in choices {
        for (name, field) in choice["properties"].as_object().into_iter().flatten() {
            if let Value::Array(known) = variants.entry(name).or_insert(json!([])) {
                known.push(field.clone());
            }
        }
        lines.push(set_of_fields(choice));
    }
    let mut fields = Map::new();
    for (name, schemas) in variants {
        let schemas = list(&schemas).iter().filter_map(Value::as_object);
        fields.insert(name, any_of(schemas.cloned().collect()).into());
    }
    let mut required = Vec::new();
    if let Some((first, rest)) = choices.split_first() {
        required.extend_from_slice(list(&first["required"]));
        required.retain(|name| rest.iter().all(|it| list(&it["required"]).contains(name)));
    }

    let mut object = Schema::new();
    object.insert("type".into(), "object".into());
    object.insert("properties".into(), fields.into());
    if !required.is_empty() {
        object.insert("required".into(), required.into());
    }
    describe(&mut object, &lines.join("\n"));
    merge(plain, object);
}

/// As in `- method = "card", number, holder (optional): Pays by card.`
fn set_of_fields(choice: &Value) -> String {
    let required = list(&choice["required"]);
    let mut names = Vec::new();
    match choice["properties"].as_object() {
        Some(fields) => {
            for (name, field) in BTreeMap::from_iter(fields) {
                names.push(match list(&field["enum"]) {
                    [tag] => format!("{name} = {tag}"),
                    _ if required.iter().any(|it| it == name) => name.clone(),
                    _ => format!("{name} (optional)"),
                });
            }
        }
        None => names.extend(required.iter().filter_map(Value::as_str).map(String::from)),
    }
    match choice["description"].as_str() {
        Some(meaning) => format!("- {}: {meaning}", names.join(", ")),
        None => format!("- {}", names.join(", ")),
    }
}
