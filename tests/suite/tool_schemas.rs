//! The schemas that a model is shown for its tools.
#![expect(dead_code, reason = "the types are here for their schemas")]

use std::collections::{BTreeMap, BTreeSet};

use a2a_runtime::prelude::*;
use a2a_runtime::testing::{ScriptedModel, TestAgent};
use a2a_runtime::{Llm, ToolSpec};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::support::providers::gemini_schema;
use crate::support::*;

/// What is served.
#[derive(Deserialize, JsonSchema)]
enum Board {
    /// Breakfast only.
    Breakfast,
    Full,
}

#[derive(Deserialize, JsonSchema)]
enum Filter {
    All,
    Named(String),
    Not(Box<Filter>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "method")]
enum Method {
    /// Pays by card.
    Card {
        number: String,
        holder: Option<String>,
    },
    Cash,
}

#[derive(Deserialize, JsonSchema)]
struct Payment {
    amount: u8,
    #[serde(flatten)]
    method: Method,
}

#[derive(Deserialize, JsonSchema)]
struct Booking {
    board: Option<Board>,
    #[schemars(extend("format" = "date"))]
    arrival: String,
    guests: BTreeMap<u32, u8>,
    filter: Filter,
    payment: Payment,
    extra: Value,
    room: (String, u8),
    tags: BTreeSet<String>,
    seats: Vec<Option<bool>>,
    nothing: (),
}

struct Hotel(Llm);

#[a2a_agent]
impl Hotel {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self.0.chat(turn).tools(self).await?)
    }

    /// Books a room.
    #[tool]
    fn book(&self, booking: Booking) -> u8 {
        booking.payment.amount
    }
}

/// The fields of a `Booking`, as the model is shown them.
async fn fields() -> Value {
    let model = ScriptedModel::new().says("ok");
    let mut agent = TestAgent::new(Hotel(model.llm())).await.unwrap();
    agent.send("go").await.unwrap();
    let schema = &model.prompts()[0].tools[0].parameters;
    assert_eq!(gemini_schema(schema), Ok(()));
    schema["properties"]["booking"]["properties"].clone()
}

fn shown(schema: Value) -> Value {
    ToolSpec::new("tool", "", &schema).parameters
}

#[tokio::test]
async fn what_providers_do_not_take_as_a_keyword_is_described() {
    let fields = fields().await;
    assert_eq!(fields["board"]["enum"], json!(["Full", "Breakfast"]));
    let notes = [
        ("board", "What is served.\n\"Breakfast\": Breakfast only."),
        ("arrival", "Format: date, as in 2030-12-31."),
        ("guests", "Its keys match `^\\d+$`."),
        ("extra", "Any JSON value."),
        ("nothing", "Always null."),
        ("room", "In this order: string, integer."),
        ("tags", "No item may be there twice."),
    ];
    for (field, note) in notes {
        assert_eq!(fields[field]["description"], note);
    }
    assert_eq!(fields["guests"]["additionalProperties"]["maximum"], 255);
    assert_eq!(fields["extra"].get("type"), None);
    assert_eq!(fields["seats"]["items"]["description"], "May be null.");
}

#[tokio::test]
async fn a_recursive_enum_keeps_all_its_variants_at_any_depth() {
    let schema = &fields().await["filter"];
    for leaf in [json!("All"), json!({ "Named": "x" })] {
        let mut filter = leaf;
        for _ in 0..5 {
            assert!(jsonschema::is_valid(schema, &filter), "{filter}");
            filter = json!({ "Not": filter });
        }
    }
    assert!(!jsonschema::is_valid(schema, &json!({ "Not": "Some" })));
    assert_has(schema, "Another `Filter`");
}

#[tokio::test]
async fn a_flattened_enum_becomes_fields_of_its_object() {
    let payment = &fields().await["payment"];
    assert_eq!(payment.get("anyOf"), None);
    assert_eq!(payment["required"], json!(["amount", "method"]));
    let fields = &payment["properties"];
    assert_eq!(fields["method"]["enum"], json!(["Card", "Cash"]));
    assert_eq!(fields["number"]["type"], "string");
    let description = payment["description"].as_str().unwrap();
    assert_has(description, "holder (optional)");
    assert_has(description, ": Pays by card.\n- method = \"Cash\"");
}

#[test]
fn a_schema_from_elsewhere_is_made_plain() {
    let object =
        |name: &str| json!({ "type": "object", "properties": { name: { "type": "string" } } });
    let schema = shown(json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "definitions": { "Level": { "type": "integer", "enum": [1, 2] } },
        "properties": {
            "level": { "allOf": [{ "$ref": "#/definitions/Level" }], "description": "How high." },
            "format": { "type": ["string", "array"], "items": { "type": "string" } },
        },
        "oneOf": [object("a"), object("b")],
    }));
    assert_eq!(gemini_schema(&schema), Ok(()));
    assert_eq!(schema.get("anyOf"), None);
    let fields = &schema["properties"];
    let level = json!({ "type": "integer", "description": "How high.\nOne of [1,2]." });
    assert_eq!(fields["level"], level);
    assert_eq!(fields["format"]["anyOf"][1]["items"]["type"], "string");
    assert_eq!(fields["b"]["type"], "string");
}

#[test]
fn references_cannot_blow_a_schema_up() {
    let mut definitions = json!({});
    for level in 0..2000 {
        let next = json!({ "$ref": format!("#/$defs/{}", level + 1) });
        definitions[level.to_string()] = json!({ "properties": { "a": next, "b": next } });
    }
    let schema = shown(json!({ "$ref": "#/$defs/0", "$defs": definitions }));
    assert!(schema.to_string().len() < 1 << 20);
    assert_has(schema, "\"a\"");
}

#[test]
fn nested_rules_for_keys_cannot_blow_a_schema_up() {
    let mut schema = json!({ "enum": ["a"] });
    assert_has(shown(json!({ "propertyNames": schema })), "keys are among");
    for _ in 0..20 {
        schema = json!({ "propertyNames": schema });
    }
    assert!(shown(schema).to_string().len() < 1000);
}

fn junk(random: &mut StdRng, depth: u32) -> Value {
    let keywords = "type properties items prefixItems anyOf oneOf allOf enum const $ref required \
        description additionalProperties patternProperties propertyNames format";
    let keywords: Vec<_> = keywords.split(' ').collect();
    let words = ["object", "array", "string", "null", "#", "#/items"];
    let width = random.random_range(0..4);
    match random.random_range(0..if depth == 0 { 2 } else { 6 }) {
        0 => json!(words.choose(random)),
        1 => json!(random.random_bool(0.5)),
        2 => (0..width).map(|_| junk(random, depth - 1)).collect(),
        _ => (0..=width)
            .map(|_| (*keywords.choose(random).unwrap(), junk(random, depth - 1)))
            .collect(),
    }
}

#[test]
fn any_json_as_a_schema_gives_an_object_with_no_choice() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..5000 {
        let junk = junk(&mut random, 4);
        let schema = shown(junk.clone());
        assert_eq!(schema["type"], "object", "{junk}");
        assert_eq!(schema.get("anyOf"), None, "{junk}");
    }
}
