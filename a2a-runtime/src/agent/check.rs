//! Decoding a value by the schema that was published for it.
//!
//! serde alone takes more than a schema allows: an array for a struct, repeats in a set, anything
//! outside `#[schemars(range(..))]`. So the keywords that schemars writes are checked first.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use regex_lite::Regex;
use serde::de::DeserializeOwned;
use serde_json::{Number, Value};

use crate::protocol::error::excerpt;
use crate::protocol::json::{EXACT, restore_integers};

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Field(String),
    Item(usize),
}

/// Where a value does not fit, and why.
#[derive(Debug)]
pub(crate) struct Misfit {
    /// Innermost step first.
    path: Vec<Step>,
    pub(crate) reason: String,
    /// The value is of another type or variant altogether.
    wrong_kind: bool,
    /// The value is not the one constant that belongs here, such as an enum's tag.
    wrong_tag: bool,
}

impl Misfit {
    fn new(reason: impl Into<String>) -> Self {
        Self {
            path: Vec::new(),
            reason: reason.into(),
            wrong_kind: false,
            wrong_tag: false,
        }
    }

    fn of_kind(reason: String) -> Self {
        Self {
            wrong_kind: true,
            ..Self::new(reason)
        }
    }

    fn within(mut self, step: Step) -> Self {
        self.path.push(step);
        self
    }

    /// As in `order.lines[0].quantity`.
    pub(crate) fn field(&self, root: &str) -> String {
        self.path
            .iter()
            .rev()
            .fold(root.to_owned(), |path, step| match step {
                Step::Field(name) => format!("{path}.{name}"),
                Step::Item(index) => format!("{path}[{index}]"),
            })
    }

    /// As in `/lines/0/quantity`.
    pub(crate) fn pointer(&self) -> String {
        self.path
            .iter()
            .rev()
            .fold(String::new(), |path, step| match step {
                Step::Field(name) => {
                    format!("{path}/{}", name.replace('~', "~0").replace('/', "~1"))
                }
                Step::Item(index) => format!("{path}/{index}"),
            })
    }
}

pub(crate) struct Checker {
    pub(crate) root: Value,
    patterns: HashMap<String, Regex>,
}

impl Checker {
    pub(crate) fn new(root: Value) -> Self {
        let mut patterns = HashMap::new();
        let mut rest = vec![&root];
        while let Some(value) = rest.pop() {
            let keys = value["patternProperties"]
                .as_object()
                .into_iter()
                .flat_map(|all| all.keys());
            for pattern in value["pattern"]
                .as_str()
                .into_iter()
                .chain(keys.map(String::as_str))
            {
                patterns.extend(
                    Regex::new(pattern)
                        .ok()
                        .map(|regex| (pattern.to_owned(), regex)),
                );
            }
            rest.extend(value.as_array().into_iter().flatten());
            rest.extend(
                value
                    .as_object()
                    .into_iter()
                    .flat_map(|fields| fields.values()),
            );
        }
        Self { root, patterns }
    }

    /// `schema` is the root or a part of it.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        schema: &Value,
        mut value: Value,
    ) -> Result<T, Misfit> {
        restore_integers(&mut value);
        self.check(schema, &value)?;
        if !value.is_array() && !value.is_object() {
            return T::deserialize(value)
                .map_err(|error| Misfit::new(format!("is not valid: {error}")));
        }
        T::deserialize(&value).map_err(|error| {
            let traced = serde_path_to_error::deserialize::<_, T>(&value).err();
            let step = |segment: &serde_path_to_error::Segment| match segment {
                serde_path_to_error::Segment::Seq { index } => Step::Item(*index),
                named => Step::Field(named.to_string()),
            };
            let path = traced
                .iter()
                .flat_map(|traced| traced.path().iter().rev().map(step))
                .collect();
            Misfit {
                path,
                ..Misfit::new(format!("is not valid: {error}"))
            }
        })
    }

    fn check(&self, schema: &Value, value: &Value) -> Result<(), Misfit> {
        let Value::Object(keywords) = schema else {
            return if *schema == false {
                Err(Misfit::new("is not allowed"))
            } else {
                Ok(())
            };
        };
        if let Some(wanted) = keywords.get("type")
            && !one_or_many(wanted).iter().any(|name| has_type(value, name))
        {
            let names: Vec<_> = one_or_many(wanted)
                .iter()
                .filter_map(Value::as_str)
                .collect();
            return Err(Misfit::of_kind(match value.as_f64() {
                Some(number) if number.abs() >= EXACT && names.contains(&"integer") => {
                    "came as a float of 2^53 or more, which may have been rounded; send it as a JSON integer".into()
                }
                _ => format!("must be of type {}, not {}", names.join(" or "), excerpt(&value.to_string())),
            }));
        }
        for (keyword, rule) in keywords {
            self.check_keyword(keyword, rule, value)?;
        }
        match value {
            Value::Object(fields) => self.check_fields(schema, fields),
            Value::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| {
                let schema = schema["prefixItems"].get(index).unwrap_or(&schema["items"]);
                self.check(schema, item)
                    .map_err(|misfit| misfit.within(Step::Item(index)))
            }),
            _ => Ok(()),
        }
    }

    fn check_keyword(&self, keyword: &str, rule: &Value, value: &Value) -> Result<(), Misfit> {
        let size = |size: usize| compare(&size.into(), rule);
        let (fits, demand) = match (keyword, value) {
            ("$ref", _) => {
                let target = rule
                    .as_str()
                    .and_then(|path| self.root.pointer(path.strip_prefix('#')?));
                return target.map_or(Ok(()), |target| self.check(target, value));
            }
            ("allOf", _) => {
                return one_or_many(rule)
                    .iter()
                    .try_for_each(|schema| self.check(schema, value));
            }
            ("anyOf" | "oneOf", _) => return self.check_choices(one_or_many(rule), value),
            ("const", _) if rule != value => {
                return Err(Misfit {
                    wrong_tag: true,
                    ..Misfit::of_kind(format!("must be {rule}"))
                });
            }
            ("enum", _) if !one_or_many(rule).contains(value) => {
                return Err(Misfit::of_kind(format!("must be one of {rule}")));
            }
            ("minimum", Value::Number(number)) => {
                (compare(number, rule).is_ge(), "must be at least")
            }
            ("maximum", Value::Number(number)) => {
                (compare(number, rule).is_le(), "must be at most")
            }
            ("exclusiveMinimum", Value::Number(number)) => {
                (compare(number, rule).is_gt(), "must be over")
            }
            ("exclusiveMaximum", Value::Number(number)) => {
                (compare(number, rule).is_lt(), "must be under")
            }
            ("minLength", Value::String(text)) => (
                size(text.chars().count()).is_ge(),
                "must have a length of at least",
            ),
            ("maxLength", Value::String(text)) => (
                size(text.chars().count()).is_le(),
                "must have a length of at most",
            ),
            ("minItems", Value::Array(items)) => {
                (size(items.len()).is_ge(), "must have a length of at least")
            }
            ("maxItems", Value::Array(items)) => {
                (size(items.len()).is_le(), "must have a length of at most")
            }
            ("pattern", Value::String(text)) => (
                self.matches(rule.as_str().unwrap_or_default(), text),
                "must match",
            ),
            ("uniqueItems", Value::Array(items)) if *rule == true => {
                let distinct = items.iter().collect::<HashSet<_>>().len() == items.len();
                return if distinct {
                    Ok(())
                } else {
                    Err(Misfit::new("must not repeat an item"))
                };
            }
            _ => return Ok(()),
        };
        if fits {
            Ok(())
        } else {
            Err(Misfit::new(format!("{demand} {rule}")))
        }
    }

    /// A pattern beyond regex-lite's syntax is left to the type to enforce.
    fn matches(&self, pattern: &str, text: &str) -> bool {
        self.patterns
            .get(pattern)
            .is_none_or(|regex| regex.is_match(text))
    }

    /// Reports the misfit of the choice that the sender most likely meant.
    fn check_choices(&self, choices: &[Value], value: &Value) -> Result<(), Misfit> {
        let mut misfits = Vec::new();
        for choice in choices {
            match self.check(choice, value) {
                Ok(()) => return Ok(()),
                Err(misfit) => misfits.push(misfit),
            }
        }
        let nearness = |misfit: &Misfit| {
            let is_other_variant = misfit.wrong_tag && misfit.path.len() == 1;
            (misfit.path.len(), !is_other_variant, !misfit.wrong_kind)
        };
        misfits.sort_by_key(nearness);
        let Some(mut nearest) = misfits.pop() else {
            return Ok(());
        };
        nearest.wrong_tag = false;
        let place = nearest.pointer();
        for other in misfits
            .iter()
            .rev()
            .filter(|other| other.wrong_kind && other.pointer() == place)
        {
            if nearest.wrong_kind && !nearest.reason.contains(&other.reason) {
                nearest.reason = format!("{}, or {}", other.reason, nearest.reason);
            }
        }
        Err(nearest)
    }

    fn check_fields(
        &self,
        schema: &Value,
        fields: &serde_json::Map<String, Value>,
    ) -> Result<(), Misfit> {
        let known = &schema["properties"];
        let check = |name: &String, schema, value| {
            self.check(schema, value)
                .map_err(|misfit| misfit.within(Step::Field(name.clone())))
        };
        // Tags first, or else each wrong variant of a recursive enum would be searched to its leaves.
        for (name, value) in fields
            .iter()
            .filter(|(name, _)| known[name].get("const").is_some())
        {
            check(name, &known[name], value)?;
        }
        let mut required = schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        if let Some(missing) = required.find(|name| !fields.contains_key(*name)) {
            return Err(Misfit::of_kind("is missing".into()).within(Step::Field(missing.into())));
        }
        fields.iter().try_for_each(|(name, value)| {
            let by_pattern = || {
                let mut patterns = schema["patternProperties"].as_object()?.iter();
                patterns.find_map(|(pattern, schema)| self.matches(pattern, name).then_some(schema))
            };
            check(
                name,
                known
                    .get(name)
                    .or_else(by_pattern)
                    .unwrap_or(&schema["additionalProperties"]),
                value,
            )
        })
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn has_type(value: &Value, name: &Value) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => name == "number" || (name == "integer" && !number.is_f64()),
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

fn compare(number: &Number, bound: &Value) -> Ordering {
    match (
        number.as_i128(),
        bound.as_number().and_then(Number::as_i128),
    ) {
        (Some(number), Some(bound)) => number.cmp(&bound),
        _ => number
            .as_f64()
            .partial_cmp(&bound.as_f64())
            .unwrap_or(Ordering::Equal),
    }
}
