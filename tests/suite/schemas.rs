//! Published schemas against a real JSON Schema validator.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use proptest::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::properties::{any_json, runner};
use crate::support::*;

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tree {
    value: i32,
    #[serde(default)]
    children: Vec<Tree>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
enum Shape {
    Circle { radius: f64 },
    Group { members: Vec<Shape> },
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Choice {
    /// Described, which changes the form of the schema.
    Plain,
    Other,
    Pair(u8, bool),
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Bounded {
    #[schemars(range(min = 1, max = 9))]
    small_count: u32,
    #[schemars(length(min = 1, max = 3), regex(pattern = "^[a-zé]+$"))]
    code: String,
    letter: Option<char>,
    tags: BTreeSet<String>,
    by_name: BTreeMap<String, [i8; 2]>,
}

struct Typed;

#[a2a_agent]
impl Typed {
    #[skill(description = "-")]
    async fn numbers(
        &self,
        a: u32,
        b: Option<i64>,
        c: Vec<u8>,
        d: f64,
        e: std::num::NonZeroU16,
    ) -> Json<(u32, Option<i64>, Vec<u8>, f64, u16)> {
        Json((a, b, c, d, e.get()))
    }

    #[skill(description = "-")]
    async fn trees(&self, tree: Tree, shape: Option<Shape>) -> Json<(Tree, Option<Shape>)> {
        Json((tree, shape))
    }

    #[skill(description = "-")]
    async fn structs(
        &self,
        choices: Vec<Choice>,
        bounded: Bounded,
        anything: Value,
    ) -> Json<(Vec<Choice>, Bounded, Value)> {
        Json((choices, bounded, anything))
    }
}

fn samples() -> [(&'static str, Value); 3] {
    let shape = json!({ "kind": "group", "members": [{ "kind": "circle", "radius": 1.5 }] });
    let bounded = json!({ "smallCount": 3, "code": "ab", "letter": "é", "tags": ["a", "b"], "byName": { "x": [1, -1] } });
    [
        (
            "numbers",
            json!({ "a": 1, "b": -2, "c": [1, 255], "d": 0.5, "e": 1 }),
        ),
        (
            "trees",
            json!({ "tree": { "value": 1, "children": [{ "value": 2 }] }, "shape": shape }),
        ),
        (
            "structs",
            json!({ "choices": ["Plain", "Other", { "Pair": [1, true] }], "bounded": bounded, "anything": 1 }),
        ),
    ]
}

fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| pointers(value, format!("{at}/{key}"), all)),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, value)| pointers(value, format!("{at}/{index}"), all)),
        _ => {}
    }
    all.push(at);
}

#[test]
fn each_schema_is_valid_and_agrees_with_the_decoder() {
    let card = json!(Typed.card());
    let validator = |skill: &str, suffix: &str| {
        let published = items(&card["capabilities"]["extensions"][0]["params"]["schemas"]);
        let schema = &published
            .iter()
            .find(|entry| {
                entry["mediaType"] == format!("application/vnd.typed.{skill}{suffix}.v1+json")
            })
            .unwrap()["schema"];
        assert!(jsonschema::draft202012::meta::is_valid(schema), "{schema}");
        jsonschema::draft202012::new(schema).unwrap()
    };
    let edges = json!([0, -1, 2.0, 9, 10, 256, 4294967295u32, 4294967296u64, u64::MAX, i64::MIN, 1.5, "", "a", "abcd", "A", "Plain", "circle", null, [1], ["a", "a"], [1, []], { "Plain": null }, {}]);
    let values =
        prop_oneof![4 => prop::sample::select(items(&edges).to_vec()), 1 => any_json()].boxed();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let agent = runtime.block_on(TestAgent::new(Typed)).unwrap();

    for (skill, sample) in samples() {
        let (input, output, accepted) = (
            validator(skill, ""),
            validator(skill, ".result"),
            Cell::new(0),
        );
        let mut places = Vec::new();
        pointers(&sample, String::new(), &mut places);
        let outcome = runner(1500).run(
            &(prop::sample::select(places), values.clone(), 0..6u8),
            |(place, value, change)| {
                let mut data = sample.clone();
                match (data.pointer_mut(&place).unwrap(), change) {
                    (Value::Object(fields), 0) => drop(fields.insert("extra".into(), value)),
                    (Value::Object(fields), 1) => {
                        drop(fields.remove(&fields.keys().next().unwrap().clone()))
                    }
                    (Value::Array(items), 0) => items.push(value),
                    (old, _) => *old = value,
                }
                let answer = runtime.block_on(agent.as_caller("any").call(skill, data.clone()));
                // The one stated difference: JSON Schema takes any whole float for an integer.
                if !answer
                    .as_ref()
                    .is_err_and(|error| error.message.contains("may have been rounded"))
                {
                    prop_assert_eq!(
                        answer.is_ok(),
                        input.is_valid(&data),
                        "{} gave {:?}",
                        data,
                        answer
                    );
                }
                if let Ok(answer) = answer {
                    accepted.set(accepted.get() + 1);
                    prop_assert!(output.is_valid(&answer.data().unwrap()));
                }
                Ok(())
            },
        );
        outcome.unwrap();
        assert!(
            (100..1400).contains(&accepted.get()),
            "{skill} took {}",
            accepted.get()
        );
    }
}
