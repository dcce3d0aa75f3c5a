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

/// Adds the JSON pointer of the value, and of all that it holds.
fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    if let Value::Object(fields) = value {
        for (key, field) in fields {
            pointers(field, format!("{at}/{key}"), all);
        }
    } else if let Value::Array(items) = value {
        for (index, item) in items.iter().enumerate() {
            pointers(item, format!("{at}/{index}"), all);
        }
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
        let input = validator(skill, "");
        let output = validator(skill, ".result");
        let accepted = Cell::new(0);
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

/// An agent whose `run` takes a `value` of this type, and returns it as `Debug` shows it.
macro_rules! agent_taking {
    ($type:ty) => {{
        struct Taker;

        #[a2a_agent]
        impl Taker {
            async fn run(&self, value: $type, _unused: Option<u8>) -> String {
                format!("{value:?}")
            }
        }

        TestAgent::new(Taker).await
    }};
}

/// A type that takes any JSON, and publishes this schema.
macro_rules! with_schema {
    ($name:ident, $schema:tt) => {
        #[derive(Debug, Deserialize)]
        struct $name(#[allow(dead_code)] Value);

        impl JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

/// What the handler got, or why the value was refused.
async fn give(agent: &TestAgent, value: Value) -> Result<String, String> {
    let mut caller = agent.as_caller("any");
    match caller.call("run", json!({ "value": value })).await {
        Ok(answer) => Ok(answer.text()),
        Err(error) => Err(error.message),
    }
}

with_schema!(Keywords, { "properties": {
    "letters": { "pattern": r"^\p{L}+$" },
    "classes": { "pattern": r"^[\p{Lu}\d_]\P{L}[^\p{Script=Greek}]\\p$" },
    "step": { "multipleOf": 5 },
    "quarter": { "multipleOf": 0.25 },
    "not": { "not": { "const": 0 } },
    "one": { "oneOf": [{ "minimum": 5 }, { "maximum": 7 }] },
    "if": { "if": { "type": "string" }, "then": { "minLength": 2 }, "else": { "minimum": 5 } },
    "contains": { "contains": { "type": "string" }, "maxContains": 1 },
    "size": { "minProperties": 1, "maxProperties": 1 },
    "names": { "propertyNames": { "maxLength": 1 } },
    "needs": { "dependentRequired": { "a": ["b"] } },
    "implies": { "dependentSchemas": { "a": { "required": ["bb"] } } },
    "patterns": {
        "properties": { "a": { "minimum": 1 } },
        "patternProperties": { "^a": { "maximum": 6 }, "a$": { "multipleOf": 2 } },
    },
    "rest": {
        "anyOf": [{ "properties": { "a": { "maximum": 5 } } }, { "properties": { "b": true } }],
        "unevaluatedProperties": false,
    },
}});

#[tokio::test]
async fn each_keyword_is_enforced_as_a_validator_does() {
    let agent = agent_taking!(Keywords).unwrap();
    let schema = schemars::schema_for!(Keywords).to_value();
    let validator = jsonschema::draft202012::new(&schema).unwrap();
    let values = json!([
        0, 5, 6, 10, 0.75, 0.8, "", "a", "Köln", "../1;", r"É1a\p", r"É1α\p", r"é1a\p", null,
        [], ["a", 1], ["a", "b"], {}, { "a": 2 }, { "a": 3 }, { "a": 8 }, { "a": 2, "b": 1 },
        { "a": 2, "bb": 1 },
    ]);
    for field in schema["properties"].as_object().unwrap().keys() {
        let mut verdicts = BTreeSet::new();
        for value in items(&values) {
            let data = json!({ field: value });
            let outcome = give(&agent, data.clone()).await;
            assert_eq!(
                outcome.is_ok(),
                validator.is_valid(&data),
                "{data} gave {outcome:?}"
            );
            verdicts.insert(outcome.is_ok());
        }
        assert_eq!(verdicts.len(), 2, "{field} needs a good and a bad value");
    }
}

#[tokio::test]
async fn a_decimal_step_allows_for_binary_floats() {
    with_schema!(Price, { "multipleOf": 0.01 });
    let agent = agent_taking!(Price).unwrap();
    for price in [0.07, 19.99, 1234567.89] {
        give(&agent, json!(price)).await.unwrap();
    }
    assert_has(
        give(&agent, json!(0.075)).await.unwrap_err(),
        "multiple of 0.01",
    );
}

#[tokio::test]
async fn a_reference_to_a_name_beyond_ascii_is_followed() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[allow(dead_code)]
    struct Größe {
        #[schemars(range(max = 9))]
        size: u8,
        inner: Option<Box<Größe>>,
    }

    let agent = agent_taking!(Größe).unwrap();
    let nested = |size: u8| json!({ "size": 1, "inner": { "size": 1, "inner": { "size": size } } });
    give(&agent, nested(9)).await.unwrap();
    assert_has(
        give(&agent, nested(10)).await.unwrap_err(),
        "value.inner.inner.size",
    );
}

with_schema!(LookAhead, { "pattern": "^(?=a)" });

#[tokio::test]
async fn a_schema_that_cannot_be_enforced_stops_start_up() {
    with_schema!(Remote, { "items": { "$ref": "https://example.com/schema" } });
    with_schema!(Leftovers, { "unevaluatedItems": false });
    with_schema!(Mistyped, { "minimum": "3" });
    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(untagged)]
    #[allow(dead_code)]
    enum Endless {
        Leaf(Option<u8>),
        Wrapped(Box<Endless>),
    }
    // No variant takes null, so serde would overflow the stack on it.
    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(untagged)]
    #[allow(dead_code)]
    enum Bottomless {
        Leaf(u8),
        Wrapped(Box<Bottomless>),
    }

    let cases = [
        (agent_taking!(LookAhead), "/properties/value/pattern"),
        (agent_taking!(Remote), "/properties/value/items/$ref"),
        (agent_taking!(Leftovers), "unevaluatedItems"),
        (agent_taking!(Mistyped), "minimum"),
        (agent_taking!(Endless), "leads back to itself"),
        (agent_taking!(Bottomless), "Bottomless` leads back"),
    ];
    for (outcome, cause) in cases {
        let error = outcome.unwrap_err();
        assert_has(&error, "`run`");
        assert_has(&error, cause);
    }
}

#[tokio::test]
async fn a_question_whose_schema_cannot_be_enforced_fails_its_task() {
    struct Asker;

    #[a2a_agent]
    impl Asker {
        async fn run(&self, flow: &mut Flow) -> Result<()> {
            flow.ask::<LookAhead>("word", "Which word?").await?;
            Ok(())
        }
    }

    let mut agent = TestAgent::new(Asker).await.unwrap();
    let answer = agent.send("hi").await.unwrap();
    assert_eq!(answer.state(), a2a_runtime::TaskState::Failed);
    assert_has(agent.failure().await.unwrap().unwrap(), "/pattern");
}

#[tokio::test]
async fn a_float_must_fit_its_type() {
    let agent = agent_taking!(Vec<f32>).unwrap();
    assert_eq!(
        give(&agent, json!([3.4028235e38])).await.unwrap(),
        "[3.4028235e38]"
    );
    for float in [1e39, -1e39] {
        assert_has(
            give(&agent, json!([0, float])).await.unwrap_err(),
            "value[1]",
        );
    }
}

#[tokio::test]
async fn an_integer_beyond_64_bits_arrives_exactly_as_a_string_of_digits() {
    let agent = agent_taking!((u128, Option<i128>, String)).unwrap();
    let extremes = json!([u128::MAX.to_string(), i128::MIN.to_string(), "7"]);
    assert_eq!(
        give(&agent, extremes).await.unwrap(),
        format!("{:?}", (u128::MAX, Some(i128::MIN), "7"))
    );
    assert_eq!(
        give(&agent, json!([1, null, ""])).await.unwrap(),
        "(1, None, \"\")"
    );
    assert_has(
        give(&agent, json!([2e19, 0, ""])).await.unwrap_err(),
        "string of digits",
    );
    for wrong in ["-1", "1e3", "", "340282366920938463463374607431768211456"] {
        assert_has(
            give(&agent, json!([wrong, 0, ""])).await.unwrap_err(),
            "value[0]",
        );
    }

    #[derive(Debug, Deserialize, JsonSchema)]
    struct Capped(
        #[schemars(range(max = 9))]
        #[allow(dead_code)]
        u128,
    );
    let agent = agent_taking!(Capped).unwrap();
    assert_has(give(&agent, json!("10")).await.unwrap_err(), "at most 9");
}

#[tokio::test]
async fn a_string_must_have_its_format() {
    with_schema!(Formats, { "properties": {
        "date": { "format": "date" },
        "time": { "format": "time" },
        "date-time": { "format": "date-time" },
        "duration": { "format": "duration" },
        "uuid": { "format": "uuid" },
        "email": { "format": "email" },
        "hostname": { "format": "hostname" },
        "uri": { "format": "uri" },
        "ip": { "format": "ip" },
        "ipv4": { "format": "ipv4" },
        "ipv6": { "format": "ipv6" },
        "own": { "format": "textarea" },
    }});
    let agent = agent_taking!(Formats).unwrap();
    let cases: [(&str, &[&str], &[&str]); 12] = [
        (
            "date",
            &["2028-02-29"],
            &["03/05/2027", "2027-02-29", "20270305"],
        ),
        (
            "time",
            &["09:30:00Z", "23:59:60.5-08:00"],
            &["09:30:00", "24:00:00Z"],
        ),
        (
            "date-time",
            &["2027-03-05T09:30:00+01:00"],
            &["2027-03-05", "2027-13-05T09:30:00Z", "éééééé"],
        ),
        (
            "duration",
            &["P1DT2H", "PT0.5S", "P2W"],
            &["P", "P1DT", "2 hours"],
        ),
        (
            "uuid",
            &["67e55044-10b1-426f-9247-bb680e5fe0c8"],
            &["67e55044"],
        ),
        (
            "email",
            &["ann+a2a@example.com"],
            &["ann", "ann@", "a b@example.com", "a@b@c"],
        ),
        (
            "hostname",
            &["a-1.example.com"],
            &["-a.example", "a..b", "a/b"],
        ),
        (
            "uri",
            &["https://example.com/a%20b?c#d", "urn:a:b"],
            &["example.com", "http://a b"],
        ),
        ("ip", &["127.0.0.1", "::1"], &["localhost"]),
        ("ipv4", &["127.0.0.1"], &["::1", "256.0.0.1"]),
        ("ipv6", &["::1"], &["127.0.0.1"]),
        ("own", &["anything"], &[]),
    ];
    for (format, good, bad) in cases {
        for text in good {
            give(&agent, json!({ format: text })).await.unwrap();
        }
        for text in bad {
            let refusal = give(&agent, json!({ format: text })).await.expect_err(text);
            assert_has(refusal, &format!("value.{format}"));
        }
    }
}

#[tokio::test]
async fn a_flattened_enum_shares_its_object_with_the_other_fields() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[allow(dead_code)]
    enum Payment {
        Card(u8),
        Cash(bool),
    }

    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    #[allow(dead_code)]
    struct Order {
        id: u8,
        #[serde(flatten)]
        payment: Payment,
    }

    let agent = agent_taking!(Order).unwrap();
    give(&agent, json!({ "id": 1, "Card": 2 })).await.unwrap();
    let unknown = give(&agent, json!({ "id": 1, "Card": 2, "tip": 3 })).await;
    assert_has(unknown.unwrap_err(), "value.tip");
    let both = give(&agent, json!({ "id": 1, "Card": 2, "Cash": true })).await;
    assert_has(both.unwrap_err(), "more than one");
}
