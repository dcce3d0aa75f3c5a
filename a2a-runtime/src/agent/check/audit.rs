//! Reading a whole schema once, to make sure that each of its keywords can be enforced.

use std::collections::{HashMap, HashSet};

use regex_lite::Regex;
use serde_json::Value;

use super::misfit::escape_for_pointer;
use super::{one_or_many, pattern};

/// What the checks need to know of a schema beforehand.
#[derive(Default)]
pub(super) struct Prepared {
    pub(super) patterns: HashMap<String, Regex>,
    /// The JSON pointer for each `$ref`, which is written as the fragment of a URL.
    pub(super) pointers: HashMap<String, String>,
    pub(super) has_unevaluated_properties: bool,
}

/// Fails with the place of a keyword that cannot be enforced, and the reason.
pub(super) fn prepare(root: &Value) -> Result<Prepared, String> {
    let mut audit = Audit {
        root,
        prepared: Prepared::default(),
        pending: vec![(String::new(), root)],
    };
    let mut visited = HashSet::new();
    while let Some((place, schema)) = audit.pending.pop() {
        if !visited.insert(place.clone()) || schema.is_boolean() {
            continue;
        }
        let Some(keywords) = schema.as_object() else {
            return Err(format!("`{place}` is not a schema"));
        };
        for (keyword, rule) in keywords {
            let place = format!("{place}/{}", escape_for_pointer(keyword));
            audit
                .read_keyword(keyword, rule, &place)
                .map_err(|reason| format!("at `{place}`, {reason}"))?;
        }
    }
    for pointer in audit.prepared.pointers.values() {
        if audit.leads_back(pointer) {
            return Err(format!(
                "`#{pointer}` leads back to itself with no field or item between"
            ));
        }
    }
    Ok(audit.prepared)
}

struct Audit<'a> {
    root: &'a Value,
    prepared: Prepared,
    /// The schemas that are still to be read, each with its JSON pointer.
    pending: Vec<(String, &'a Value)>,
}

impl<'a> Audit<'a> {
    fn read_keyword(&mut self, keyword: &str, rule: &'a Value, place: &str) -> Result<(), String> {
        let expect = |is_met: bool, what: &str| {
            if is_met {
                Ok(())
            } else {
                Err(format!("the value must be {what}"))
            }
        };
        match keyword {
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "minLength"
            | "maxLength" | "minItems" | "maxItems" | "minContains" | "maxContains"
            | "minProperties" | "maxProperties" => expect(rule.is_number(), "a number")?,
            "multipleOf" => expect(rule.as_f64() > Some(0.0), "a number above 0")?,
            "uniqueItems" => expect(rule.is_boolean(), "true or false")?,
            "enum" | "required" => expect(rule.is_array(), "a list")?,
            "dependentRequired" => expect(rule.is_object(), "an object")?,
            "pattern" => self.add_pattern(rule.as_str().ok_or("the value must be a string")?)?,
            "$ref" => self.add_reference(rule.as_str().ok_or("the value must be a string")?)?,
            "not"
            | "if"
            | "then"
            | "else"
            | "items"
            | "contains"
            | "propertyNames"
            | "additionalProperties" => self.pending.push((place.into(), rule)),
            "unevaluatedProperties" => {
                self.prepared.has_unevaluated_properties = true;
                self.pending.push((place.into(), rule));
            }
            "allOf" | "anyOf" | "oneOf" | "prefixItems" => {
                let schemas = rule.as_array().ok_or("the value must be a list")?;
                for (index, schema) in schemas.iter().enumerate() {
                    self.pending.push((format!("{place}/{index}"), schema));
                }
            }
            "properties" | "patternProperties" | "dependentSchemas" => {
                for (name, schema) in rule.as_object().ok_or("the value must be an object")? {
                    if keyword == "patternProperties" {
                        self.add_pattern(name)?;
                    }
                    let place = format!("{place}/{}", escape_for_pointer(name));
                    self.pending.push((place, schema));
                }
            }
            "unevaluatedItems" | "$dynamicRef" | "$recursiveRef" | "additionalItems"
            | "dependencies" => return Err("the keyword is not supported".into()),
            // The others take any value, or only describe.
            _ => {}
        }
        Ok(())
    }

    fn add_pattern(&mut self, pattern: &str) -> Result<(), String> {
        let regex = pattern::compile(pattern)
            .map_err(|reason| format!("the pattern {pattern:?} cannot be read: {reason}"))?;
        self.prepared.patterns.insert(pattern.into(), regex);
        Ok(())
    }

    fn add_reference(&mut self, reference: &str) -> Result<(), String> {
        let outside = || format!("{reference:?} names no part of this schema");
        let fragment = reference.strip_prefix('#').ok_or_else(outside)?;
        let pointer = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        let target = self.root.pointer(&pointer).ok_or_else(outside)?;
        self.pending.push((pointer.to_string(), target));
        self.prepared
            .pointers
            .insert(reference.into(), pointer.into_owned());
        Ok(())
    }

    /// Whether a schema applies itself to the very same value, so that a check would never end.
    fn leads_back(&self, start: &str) -> bool {
        let mut followed = HashSet::new();
        let mut pending = Vec::from_iter(self.root.pointer(start));
        while let Some(schema) = pending.pop() {
            for keyword in ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"] {
                if let Some(rule) = schema.get(keyword) {
                    pending.extend(one_or_many(rule));
                }
            }
            if let Some(dependents) = schema["dependentSchemas"].as_object() {
                pending.extend(dependents.values());
            }
            if let Some(reference) = schema["$ref"].as_str()
                && let Some(pointer) = self.prepared.pointers.get(reference)
                && followed.insert(pointer.as_str())
            {
                pending.extend(self.root.pointer(pointer));
            }
        }
        followed.contains(start)
    }
}
