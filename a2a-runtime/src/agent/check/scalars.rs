//! The keywords that judge a value as a whole, with no schema of their own.

use std::collections::HashSet;

use serde_json::Value;

use super::misfit::{Closeness, Misfit};
use super::numbers::{Numeric, is_for_wide_integers};
use super::{Checker, formats, one_or_many};
use crate::protocol::error::excerpt;
use crate::protocol::json::EXACT;

pub(super) fn check_type(schema: &Value, value: &Value) -> Result<(), Misfit> {
    let Some(wanted) = schema.get("type") else {
        return Ok(());
    };
    let wanted = one_or_many(wanted);
    if wanted.iter().any(|name| has_type(value, name)) {
        return Ok(());
    }
    let names: Vec<_> = wanted.iter().filter_map(Value::as_str).collect();
    let is_inexact = value.is_f64() && value.as_f64().is_some_and(|float| float.abs() >= EXACT);
    let reason = if is_inexact && is_for_wide_integers(schema) {
        "may have been rounded, as it is a float or beyond 64 bits; send it as a string of digits"
            .into()
    } else if is_inexact && names.contains(&"integer") {
        "may have been rounded, as it is a float of 2^53 or more, or beyond 64 bits; send a JSON \
         integer within its range"
            .into()
    } else {
        format!(
            "must be of type {}, not {}",
            names.join(" or "),
            describe(value)
        )
    };
    Err(Misfit::with_closeness(Closeness::WrongShape, reason))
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

/// Each wrong choice of an enum makes a misfit, so a large value must not be written out for it.
fn describe(value: &Value) -> String {
    match value {
        Value::Array(_) => "an array".into(),
        Value::Object(_) => "an object".into(),
        Value::String(text) => format!("{:?}", excerpt(text)),
        other => other.to_string(),
    }
}

/// `const` and `enum`.
pub(super) fn check_constant(keyword: &str, rule: &Value, value: &Value) -> Result<(), Misfit> {
    let equals = |constant: &Value| match (Numeric::of(constant), Numeric::of(value)) {
        (Some(constant), Some(number)) => number.compare(constant).is_eq(),
        _ => constant == value,
    };
    match keyword {
        "const" if !equals(rule) => Err(Misfit::with_closeness(
            Closeness::WrongConstant,
            format!("must be {rule}"),
        )),
        "enum" if !one_or_many(rule).iter().any(equals) => Err(Misfit::with_closeness(
            Closeness::WrongShape,
            format!("must be one of {rule}"),
        )),
        _ => Ok(()),
    }
}

pub(super) fn check_number(keyword: &str, rule: &Value, number: Numeric) -> Result<(), Misfit> {
    if keyword == "format" && rule == "float" && (number.as_f64() as f32).is_infinite() {
        return Err(Misfit::new("is too large for a 32-bit float"));
    }
    let Some(bound) = Numeric::of(rule) else {
        return Ok(());
    };
    match keyword {
        "minimum" => demand(number.compare(bound).is_ge(), "be at least", rule),
        "maximum" => demand(number.compare(bound).is_le(), "be at most", rule),
        "exclusiveMinimum" => demand(number.compare(bound).is_gt(), "be over", rule),
        "exclusiveMaximum" => demand(number.compare(bound).is_lt(), "be under", rule),
        "multipleOf" => demand(number.is_multiple_of(bound), "be a multiple of", rule),
        _ => Ok(()),
    }
}

impl Checker {
    /// The keywords for strings, and those for the size of an array or an object.
    pub(super) fn check_content(
        &self,
        keyword: &str,
        rule: &Value,
        value: &Value,
    ) -> Result<(), Misfit> {
        match (keyword, value) {
            ("minLength", Value::String(text)) => at_least(text.chars().count(), "a length", rule),
            ("maxLength", Value::String(text)) => at_most(text.chars().count(), "a length", rule),
            ("minItems", Value::Array(items)) => at_least(items.len(), "a length", rule),
            ("maxItems", Value::Array(items)) => at_most(items.len(), "a length", rule),
            ("minProperties", Value::Object(all)) => at_least(all.len(), "a field count", rule),
            ("maxProperties", Value::Object(all)) => at_most(all.len(), "a field count", rule),
            ("pattern", Value::String(text)) => {
                let pattern = rule.as_str().unwrap_or_default();
                demand(self.matches(pattern, text), "match", rule)
            }
            ("format", Value::String(text)) => {
                match formats::example_unless_met(rule.as_str().unwrap_or_default(), text) {
                    Some(example) => Err(Misfit::new(format!(
                        "must have the format {rule}, as in {example:?}"
                    ))),
                    None => Ok(()),
                }
            }
            ("uniqueItems", Value::Array(items)) if *rule == true && has_repeats(items) => {
                Err(Misfit::new("must not repeat an item"))
            }
            _ => Ok(()),
        }
    }
}

fn has_repeats(items: &[Value]) -> bool {
    items.iter().collect::<HashSet<_>>().len() < items.len()
}

pub(super) fn at_least(count: usize, what: &str, rule: &Value) -> Result<(), Misfit> {
    if rule.as_f64().is_some_and(|least| (count as f64) < least) {
        return Err(Misfit::new(format!("must have {what} of at least {rule}")));
    }
    Ok(())
}

pub(super) fn at_most(count: usize, what: &str, rule: &Value) -> Result<(), Misfit> {
    if rule.as_f64().is_some_and(|most| count as f64 > most) {
        return Err(Misfit::new(format!("must have {what} of at most {rule}")));
    }
    Ok(())
}

fn demand(is_met: bool, verb: &str, rule: &Value) -> Result<(), Misfit> {
    if is_met {
        Ok(())
    } else {
        Err(Misfit::new(format!("must {verb} {rule}")))
    }
}
