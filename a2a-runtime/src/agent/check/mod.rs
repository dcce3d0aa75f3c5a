//! Decoding a value by the schema that was published for it.
//!
//! serde alone takes more than a schema allows: an array for a struct, repeats in a set, anything
//! outside `#[schemars(range(..))]`. So the value is first checked as JSON Schema 2020-12 says.
//! This file has the keywords that apply further schemas, and `scalars` has the others.

mod audit;
mod formats;
mod misfit;
mod numbers;
mod pattern;
mod scalars;

use std::borrow::Cow;
use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use self::audit::Prepared;
use self::misfit::Closeness;
pub(crate) use self::misfit::Misfit;
use self::numbers::Numeric;
use crate::error::{Error, FailureKind};
use crate::protocol::json::{has_whole_float, restore_integers};

/// A schema whose every keyword can be enforced.
pub(crate) struct Checker {
    pub(crate) root: Value,
    prepared: Prepared,
}

/// What a check has learned about a value that fits.
#[derive(Default)]
struct Findings<'v> {
    /// The value's own fields that some schema has judged. Only `unevaluatedProperties` needs them.
    evaluated: Vec<&'v str>,
    /// The strings, at any depth, that stand for integers of 128 bits.
    wide_integers: Vec<&'v Value>,
}

impl Findings<'_> {
    /// Adds what another schema found for the same value.
    fn merge(&mut self, other: Self) {
        self.evaluated.extend(other.evaluated);
        self.wide_integers.extend(other.wide_integers);
    }
}

impl Checker {
    /// Fails if the schema promises something that would not be checked.
    pub(crate) fn new(root: Value) -> Result<Self, Error> {
        match audit::prepare(&root) {
            Ok(prepared) => Ok(Self { root, prepared }),
            Err(reason) => Err(Error::new(
                FailureKind::Setting,
                format!("the schema cannot be enforced: {reason}"),
            )),
        }
    }

    /// `schema` is the root or a part of it.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        schema: &Value,
        value: Value,
    ) -> Result<T, Misfit> {
        self.decode_cow(schema, Cow::Owned(value))
    }

    /// As [`decode`](Self::decode), and copies a borrowed value only if it has to change.
    pub(crate) fn decode_cow<T: DeserializeOwned>(
        &self,
        schema: &Value,
        mut value: Cow<'_, Value>,
    ) -> Result<T, Misfit> {
        let invalid = |error: serde_json::Error| Misfit::new(format!("is not valid: {error}"));
        if has_whole_float(&value) {
            restore_integers(value.to_mut());
        }
        let wide_integers = self.check(schema, &value)?.wide_integers;
        if !wide_integers.is_empty() {
            let text = numbers::unquote(&value, &wide_integers).map_err(invalid)?;
            let mut reader = serde_json::Deserializer::from_str(&text);
            return Ok(serde_path_to_error::deserialize(&mut reader)?);
        }
        if !value.is_array() && !value.is_object() {
            // By value, so that a long text is not copied.
            return T::deserialize(value.into_owned()).map_err(invalid);
        }
        // Paths cost time, so they are tracked only on a second try.
        T::deserialize(&*value).or_else(|_| Ok(serde_path_to_error::deserialize(&*value)?))
    }

    fn check<'v>(&self, schema: &Value, value: &'v Value) -> Result<Findings<'v>, Misfit> {
        let mut findings = Findings::default();
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Bool(false) => return Err(Misfit::new("is not allowed")),
            _ => return Ok(findings),
        };
        scalars::check_type(schema, value)?;
        // Most schemas say no more than this, and the rest is a measurable part of a send.
        if keywords.len() == 1 && keywords.contains_key("type") {
            return Ok(findings);
        }

        let mut number = Numeric::of(value);
        if let Value::String(digits) = value
            && numbers::is_for_wide_integers(schema)
        {
            number = Numeric::from_digits(digits);
            if number.is_none() {
                return Err(Misfit::new("must be an integer of at most 128 bits"));
            }
            findings.wide_integers.push(value);
        }
        for (keyword, rule) in keywords {
            scalars::check_constant(keyword, rule, value)?;
            if let Some(number) = number {
                scalars::check_number(keyword, rule, number)?;
            }
            self.check_content(keyword, rule, value)?;
            findings.merge(self.check_subschemas(schema, keyword, rule, value)?);
        }
        match value {
            Value::Object(fields) => self.check_fields(schema, fields, &mut findings)?,
            Value::Array(items) => self.check_items(schema, items, &mut findings)?,
            _ => {}
        }
        Ok(findings)
    }

    /// The keywords that apply other schemas to the same value.
    fn check_subschemas<'v>(
        &self,
        schema: &Value,
        keyword: &str,
        rule: &Value,
        value: &'v Value,
    ) -> Result<Findings<'v>, Misfit> {
        let mut findings = Findings::default();
        match keyword {
            "$ref" => return self.check(self.target_of(rule), value),
            "anyOf" => return self.check_any_of(one_or_many(rule), value),
            "oneOf" => return self.check_one_of(one_or_many(rule), value),
            "allOf" => {
                for part in one_or_many(rule) {
                    findings.merge(self.check(part, value)?);
                }
            }
            "not" if self.check(rule, value).is_ok() => {
                return Err(Misfit::new(format!("must not fit {rule}")));
            }
            "if" => match self.check(rule, value) {
                Ok(found) => {
                    findings.merge(found);
                    findings.merge(self.check(&schema["then"], value)?);
                }
                Err(_) => return self.check(&schema["else"], value),
            },
            "dependentSchemas" => {
                for (name, dependent) in fields_of(rule) {
                    if value.get(name).is_some() {
                        findings.merge(self.check(dependent, value)?);
                    }
                }
            }
            _ => {}
        }
        Ok(findings)
    }

    fn check_any_of<'v>(
        &self,
        choices: &[Value],
        value: &'v Value,
    ) -> Result<Findings<'v>, Misfit> {
        let mut misfits = Vec::new();
        let mut first_fit: Option<Findings<'v>> = None;
        for choice in choices {
            match (self.check(choice, value), &mut first_fit) {
                // A later choice that fits too matters only for the fields that it judges.
                (Ok(found), _) if !self.prepared.has_unevaluated_properties => return Ok(found),
                (Ok(found), Some(first)) => first.evaluated.extend(found.evaluated),
                (Ok(found), None) => first_fit = Some(found),
                (Err(misfit), _) => misfits.push(misfit),
            }
        }
        first_fit.ok_or_else(|| Misfit::likeliest(misfits))
    }

    fn check_one_of<'v>(
        &self,
        choices: &[Value],
        value: &'v Value,
    ) -> Result<Findings<'v>, Misfit> {
        let mut misfits = Vec::new();
        let mut fit = None;
        for choice in choices {
            match self.check(choice, value) {
                Ok(_) if fit.is_some() => {
                    return Err(Misfit::new("fits more than one of its choices"));
                }
                Ok(found) => fit = Some(found),
                Err(misfit) => misfits.push(misfit),
            }
        }
        fit.ok_or_else(|| Misfit::likeliest(misfits))
    }

    fn check_items<'v>(
        &self,
        schema: &Value,
        items: &'v [Value],
        findings: &mut Findings<'v>,
    ) -> Result<(), Misfit> {
        let leading = &schema["prefixItems"];
        let others = &schema["items"];
        for (index, item) in items.iter().enumerate() {
            let found = self
                .check(leading.get(index).unwrap_or(others), item)
                .map_err(|misfit| misfit.in_item(index))?;
            findings.wide_integers.extend(found.wide_integers);
        }
        if let Some(wanted) = schema.get("contains") {
            let fitting = items.iter().filter(|item| self.check(wanted, item).is_ok());
            let count = fitting.count();
            let what = "a count of matching items";
            scalars::at_least(count, what, schema.get("minContains").unwrap_or(&1.into()))?;
            scalars::at_most(count, what, &schema["maxContains"])?;
        }
        Ok(())
    }

    fn check_fields<'v>(
        &self,
        schema: &Value,
        fields: &'v Map<String, Value>,
        findings: &mut Findings<'v>,
    ) -> Result<(), Misfit> {
        let properties = &schema["properties"];
        // Tags first, or else each wrong variant of a recursive enum would be searched to its leaves.
        for (name, tag) in fields {
            if let Some(property) = properties.get(name)
                && property.get("const").is_some()
            {
                self.check_field(property, name, tag, findings)?;
            }
        }
        require(&schema["required"], fields)?;
        for (name, needed) in fields_of(&schema["dependentRequired"]) {
            if fields.contains_key(name) {
                require(needed, fields)?;
            }
        }

        for (name, value) in fields {
            if let Some(rule) = schema.get("propertyNames")
                && let Err(misfit) = self.check(rule, &name.as_str().into())
            {
                let reason = format!("has a name that {}", misfit.reason);
                return Err(Misfit::new(reason).in_field(name));
            }
            let mut is_known = false;
            if let Some(property) = properties.get(name) {
                is_known = true;
                self.check_field(property, name, value, findings)?;
            }
            for (pattern, property) in fields_of(&schema["patternProperties"]) {
                if self.matches(pattern, name) {
                    is_known = true;
                    self.check_field(property, name, value, findings)?;
                }
            }
            if !is_known && let Some(others) = schema.get("additionalProperties") {
                self.check_field(others, name, value, findings)?;
            }
        }

        if let Some(others) = schema.get("unevaluatedProperties") {
            let evaluated: HashSet<&str> = findings.evaluated.iter().copied().collect();
            for (name, value) in fields {
                if !evaluated.contains(name.as_str()) {
                    self.check_field(others, name, value, findings)?;
                }
            }
        }
        Ok(())
    }

    /// `findings` are those of the object that has the field.
    fn check_field<'v>(
        &self,
        schema: &Value,
        name: &'v str,
        value: &'v Value,
        findings: &mut Findings<'v>,
    ) -> Result<(), Misfit> {
        let found = self
            .check(schema, value)
            .map_err(|misfit| misfit.in_field(name))?;
        findings.wide_integers.extend(found.wide_integers);
        if self.prepared.has_unevaluated_properties {
            findings.evaluated.push(name);
        }
        Ok(())
    }

    /// `new` has resolved each reference. Were one missing, nothing would fit it.
    fn target_of(&self, reference: &Value) -> &Value {
        reference
            .as_str()
            .and_then(|reference| self.prepared.pointers.get(reference))
            .and_then(|pointer| self.root.pointer(pointer))
            .unwrap_or(&Value::Bool(false))
    }

    fn matches(&self, pattern: &str, text: &str) -> bool {
        let regex = self.prepared.patterns.get(pattern);
        regex.is_some_and(|regex| regex.is_match(text))
    }
}

fn require(names: &Value, fields: &Map<String, Value>) -> Result<(), Misfit> {
    for name in one_or_many(names).iter().filter_map(Value::as_str) {
        if !fields.contains_key(name) {
            let misfit = Misfit::with_closeness(Closeness::WrongShape, "is missing");
            return Err(misfit.in_field(name));
        }
    }
    Ok(())
}

/// None, unless it is an object.
fn fields_of(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Array(many) => many,
        one => std::slice::from_ref(one),
    }
}
