//! Typed skills: routing, arguments and files.

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{ErrorKind, Message, Part, ProtocolError, TaskState};

use crate::support::*;

struct Weather;

/// Weather forecasts.
#[a2a_agent(name = "weather")]
impl Weather {
    /// Forecast for a city.
    #[skill(tags = ["weather"], examples = ["Oslo"], name = "Forecast")]
    async fn forecast(
        &self,
        city: &str,
        /** Defaults to 3. */
        days: Option<u8>,
        unit: Option<&str>,
    ) -> String {
        format!("{city} {days:?} {unit:?}")
    }

    /// Asks before it subscribes.
    #[skill(id = "alerts.subscribe")]
    async fn subscribe(&self, city: String, turn: &Turn) -> Reply {
        if turn.text() == "yes" {
            format!("subscribed to {city}").into()
        } else {
            Reply::input_required(format!("{city}?"))
        }
    }

    /// Repeats a number.
    #[skill]
    async fn exact(&self, r#in: u64, nested: Option<Vec<(i32, f64)>>) -> Json<Value> {
        Json(json!([r#in, nested]))
    }

    /// Describes a picture of the sky.
    #[skill(input_modes = ["image/*"])]
    async fn sky(&self, picture: File, caption: Option<String>) -> String {
        format!(
            "{:?} {} {:?} {:?} {caption:?}",
            picture.name(),
            picture.media_type(),
            picture.bytes(),
            picture.url()
        )
    }
}

#[a2a_agent(name = "archive")]
struct Archive;

mod elsewhere {
    use super::*;

    #[a2a_skills]
    impl Archive {
        /// Counts files.
        #[skill]
        fn store(&self, label: String, files: Vec<File>) -> String {
            format!("{label}: {}", files.len())
        }
    }
}

fn png() -> File {
    File::new("sky.png", "image/png", vec![1, 2])
}

async fn weather(message: impl Into<Message>) -> Result<String, ProtocolError> {
    TestAgent::new(Weather)
        .await
        .unwrap()
        .send(message)
        .await
        .map(|answer| answer.text())
}

fn to(skill: &str, input: impl Into<Message>) -> Message {
    input.into().for_skill(skill)
}

#[tokio::test]
async fn parameters_come_from_data_or_json_text_or_plain_text() {
    let cases: [(Message, &str); 6] = [
        (
            json!({ "city": "Oslo", "days": 2, "unit": "C" }).into(),
            "Oslo Some(2) Some(\"C\")",
        ),
        (
            Message::new([
                Part::text("please"),
                json!({ "city": "Oslo", "days": null }).into(),
            ]),
            "Oslo None None",
        ),
        (
            " {\"city\": \"Oslo\", \"days\": 2.0}\r\n".into(),
            "Oslo Some(2) None",
        ),
        ("Oslo".into(), "Oslo None None"),
        (
            r#"{"town": "Oslo"}"#.into(),
            r#"{"town": "Oslo"} None None"#,
        ),
        (
            File::new("city.txt", "text/plain", "Oslo").into(),
            "Oslo None None",
        ),
    ];
    for (message, expected) in cases {
        assert_eq!(weather(to("forecast", message)).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn bad_input_names_its_field_and_starts_no_task() {
    let cases = [
        (to("forecast", json!({})), "city", "is missing"),
        (
            to("forecast", json!({ "city": "Oslo", "dais": 2 })),
            "dais",
            "is not known",
        ),
        (
            to("forecast", json!({ "city": 5 })),
            "city",
            "must be of type string",
        ),
        (
            to("forecast", json!({ "city": "Oslo", "days": 300 })),
            "days",
            "at most 255",
        ),
        (
            to("forecast", json!({ "city": "Oslo", "days": 2.5 })),
            "days",
            "integer",
        ),
        (to("forecast", json!(["Oslo"])), "data", "must be an object"),
        (
            to("exact", json!({ "in": 1, "nested": [[1, 2], ["x", 2]] })),
            "nested[1][0]",
            "integer",
        ),
        (to("exact", "seven"), "in", "JSON object as text"),
        (
            to("exact", "{\"in\": 7,}"),
            "text",
            "not a valid JSON object",
        ),
        (to("sky", "no picture"), "picture", "file part"),
        (
            to("sky", Message::new([png().into(), png().into()])),
            "message.parts",
            "takes 1",
        ),
    ];
    let mut agent = TestAgent::new(Weather).await.unwrap();
    for (message, field, reason) in cases {
        let error = agent.send(message).await.unwrap_err();
        assert_eq!(
            (error.kind, error.field.as_deref()),
            (ErrorKind::InvalidParams, Some(field)),
            "{error}"
        );
        assert_has(error, reason);
    }
    assert_eq!(agent.tape().await.unwrap(), []);
}

#[tokio::test]
async fn a_whole_float_is_an_integer_unless_it_may_have_been_rounded() {
    let agent = start(in_memory(Weather)).await;
    let result = async |data| {
        agent.send(for_skill("exact", data)).await["artifacts"][0]["parts"][0]["data"].take()
    };
    assert_eq!(
        result(json!({ "in": 3.0, "nested": [[-4.0, 5.0]] })).await,
        json!([3, [[-4, 5.0]]])
    );
    assert_eq!(
        result(json!({ "in": 9007199254740993u64 })).await,
        json!([9007199254740993u64, null])
    );
    assert_has(
        &agent
            .refused(for_skill("exact", json!({ "in": 9007199254740992.0 })))
            .await["message"],
        "may have been rounded",
    );
}

#[tokio::test]
async fn a_skill_is_found_by_metadata_then_media_type() {
    let agent = start(in_memory(Weather)).await;
    let on_request = json!({ "message": says("Oslo"), "metadata": { "skillId": "forecast" } });
    assert_eq!(
        output(&agent.call("SendMessage", on_request).await["task"]),
        "Oslo None None"
    );
    let typed = with_parts(
        json!([{ "data": { "city": "Oslo" }, "mediaType": "application/vnd.weather.forecast.v1+json" }]),
    );
    assert_eq!(output(&agent.send(typed.clone()).await), "Oslo None None");
    assert_eq!(
        agent
            .refused(with(typed, "metadata", json!({ "skillId": "exact" })))
            .await["code"],
        -32005
    );
    assert_eq!(
        weather(png()).await.unwrap(),
        "Some(\"sky.png\") image/png Some([1, 2]) None None"
    );
    for lost in [says("Oslo"), for_skill("nope", json!({}))] {
        let error = agent.refused(lost).await;
        assert_eq!(error["code"], -32602);
        assert_has(
            &error["message"],
            "`alerts.subscribe`, `exact`, `forecast`, `sky`",
        );
    }
}

#[tokio::test]
async fn the_only_skill_needs_no_name_and_takes_files_of_any_type() {
    let mut archive = TestAgent::new(Archive).await.unwrap();
    let message = Message::new([
        "taxes".into(),
        png().into(),
        File::new("a", "text/plain", "not the label").into(),
    ]);
    assert_eq!(archive.send(message).await.unwrap().text(), "taxes: 2");
}

#[tokio::test]
async fn a_part_that_a_skill_cannot_take_is_refused_and_never_dropped() {
    let linked = File::from_url("sky.png", "image/png", "https://example.com/sky.png");
    let described = weather(to(
        "sky",
        Message::new([linked.into(), json!({ "caption": "dusk" }).into()]),
    ))
    .await
    .unwrap();
    assert_eq!(
        described,
        "Some(\"sky.png\") image/png None Some(\"https://example.com/sky.png\") Some(\"dusk\")"
    );
    let refused = [
        to("sky", File::new("a.txt", "text/plain", "x")),
        to("forecast", Message::new(["Oslo".into(), png().into()])),
        to(
            "forecast",
            Message::new([
                "Oslo".into(),
                File::from_url("a.txt", "text/plain", "https://example.com/a").into(),
            ]),
        ),
    ];
    for message in refused {
        assert_eq!(
            weather(message).await.unwrap_err().kind,
            ErrorKind::ContentTypeNotSupported
        );
    }
}

#[tokio::test]
async fn a_waiting_skill_keeps_its_arguments_unless_they_are_named_again() {
    let mut agent = TestAgent::new(Weather).await.unwrap();
    assert_eq!(
        agent
            .call("alerts.subscribe", "Oslo")
            .await
            .unwrap()
            .state(),
        TaskState::InputRequired
    );
    assert_eq!(
        agent.send(to("forecast", "maybe")).await.unwrap().text(),
        "Oslo?"
    );
    assert_eq!(
        agent
            .send(json!({ "city": 5 }))
            .await
            .unwrap_err()
            .field
            .unwrap(),
        "city"
    );
    assert_eq!(
        agent
            .send(json!({ "city": "Rome", "other": true }))
            .await
            .unwrap()
            .text(),
        "Rome?"
    );
    assert_eq!(
        agent.send("yes").await.unwrap().text(),
        "subscribed to Rome"
    );
    agent.call("alerts.subscribe", "Oslo").await.unwrap();
    assert_eq!(
        agent.call("forecast", "Bern").await.unwrap().text(),
        "Bern None None"
    );
}

#[test]
fn skills_stand_on_the_card_with_their_schemas() {
    let card = json!(Weather.card());
    let mode = "application/vnd.weather.forecast.v1+json";
    let skill = json!({
        "id": "forecast", "name": "Forecast", "description": "Forecast for a city.", "tags": ["weather"], "examples": ["Oslo"],
        "inputModes": ["text/plain", "application/json", mode], "outputModes": ["text/plain"],
    });
    assert_eq!(card["skills"][2], skill);
    let published = &card["capabilities"]["extensions"][0]["params"];
    assert_eq!(
        published["skills"][2],
        json!({ "skillId": "forecast", "canonicalInputMode": mode })
    );
    assert_eq!(
        published["skills"][1]["canonicalOutputMode"],
        "application/vnd.weather.exact.result.v1+json"
    );
    let properties = json!({
        "city": { "type": "string" },
        "days": { "type": ["integer", "null"], "minimum": 0, "maximum": 255, "description": "Defaults to 3." },
        "unit": { "type": ["string", "null"] },
    });
    let schema = &items(&published["schemas"])
        .iter()
        .find(|entry| entry["mediaType"] == mode)
        .unwrap()["schema"];
    assert_eq!(
        *schema,
        json!({ "type": "object", "properties": properties, "required": ["city"], "additionalProperties": false })
    );
}

#[a2a_agent]
struct Forgotten;

#[tokio::test]
async fn a_server_with_nothing_in_it_does_not_start() {
    assert_has(
        refusal(in_memory(Forgotten)).await,
        "`forgotten` has no handler",
    );
    assert_has(
        refusal(a2a_runtime::serve_all().store("memory")).await,
        "no agent to serve",
    );
}

on_every_store!(agents_on_one_port_have_their_own_cards_and_data);

async fn agents_on_one_port_have_their_own_cards_and_data(place: Place) {
    let server = place.probe_with(|server| server.and(Weather)).await;
    let [probe, weather] =
        ["probe", "weather"].map(|id| Wire::new(&format!("{}/{id}", server.base)));
    let listed: Value = server.fetch("/").await.json().await.unwrap();
    assert_eq!(
        listed["agents"][1]["cardUrl"],
        format!("{}/.well-known/agent-card.json", weather.base)
    );
    assert_eq!(
        weather.card().await["supportedInterfaces"][0]["url"],
        weather.invoke
    );
    let task = weather
        .send(for_skill("forecast", json!({ "city": "Oslo" })))
        .await;
    assert_eq!(
        probe.code("GetTask", json!({ "id": task["id"] })).await,
        -32001
    );
    assert_eq!(output(&probe.send(following(&task, "recall")).await), "");
}

#[tokio::test]
async fn settings_for_several_agents_have_to_fit_all() {
    let both = || in_memory(Weather).and(Archive);
    assert_has(
        refusal(both().name("x")).await,
        "`.name(..)` fits only one agent",
    );
    assert_has(
        refusal(both().and(Weather)).await,
        "two agents have the id `weather`",
    );
    assert_has(
        refusal(both().public_url("https://example.com/rpc")).await,
        "must end in the mount path",
    );
    let server = start(both().public_url("https://example.com/a2a/invoke")).await;
    let card = Wire::new(&format!("{}/archive", server.base)).card().await;
    assert_eq!(
        card["supportedInterfaces"][0]["url"],
        "https://example.com/a2a/archive/invoke"
    );
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[expect(dead_code)]
enum Payout {
    Bank { iban: String },
    Card { last4: u16 },
    Cash,
}

struct Claims;

#[a2a_agent]
impl Claims {
    async fn run(&self, _input: String) -> &'static str {
        "run"
    }

    /// Pays.
    #[skill]
    async fn pay(&self, _payout: Payout) {}

    /// Imports.
    #[skill(input_modes = ["text/csv"])]
    async fn import(&self, _file: File) -> &'static str {
        "import"
    }
}

#[tokio::test]
async fn a_misfit_is_explained_by_the_variant_that_was_meant() {
    let mut claims = TestAgent::new(Claims).await.unwrap();
    let cases = [
        (json!({ "type": "bank" }), "`payout.iban` is missing"),
        (
            json!({ "type": "card", "last4": "1234" }),
            "`payout.last4` must be of type integer, not \"1234\"",
        ),
        (
            json!({ "type": "gold" }),
            "`payout.type` must be \"bank\", or must be \"card\", or must be \"cash\"",
        ),
        (json!({}), "`payout.type` is missing"),
    ];
    for (payout, message) in cases {
        assert_eq!(
            claims
                .call("pay", json!({ "payout": payout }))
                .await
                .unwrap_err()
                .message,
            message
        );
    }
}

#[tokio::test]
async fn a_file_goes_to_the_skill_that_names_its_type_before_run() {
    let mut claims = TestAgent::new(Claims).await.unwrap();
    assert_eq!(
        claims
            .send(File::new("a.csv", "text/csv", "x"))
            .await
            .unwrap()
            .text(),
        "import"
    );
    assert_eq!(
        claims
            .send(File::new("a.md", "text/markdown", "x"))
            .await
            .unwrap()
            .text(),
        "run"
    );
}

struct Shell;

#[a2a_agent]
impl Shell {
    /// Runs a command.
    #[tool]
    fn run(&self, _command: String) {}

    /// Says hello.
    #[skill]
    async fn hello(&self) {}
}

#[test]
fn a_tool_named_run_is_no_skill() {
    assert_eq!(
        Shell
            .card()
            .skills
            .iter()
            .map(|skill| &skill.id)
            .collect::<Vec<_>>(),
        ["hello"]
    );
}

#[tokio::test]
async fn modes_that_equal_the_default_are_still_a_choice() {
    struct Reader;

    #[a2a_agent(
        input_modes = ["text/plain", "application/json"],
        output_modes = ["text/plain", "application/json"]
    )]
    impl Reader {
        async fn run(&self, _file: File) -> &'static str {
            "read"
        }

        /// Returns data.
        #[skill]
        async fn size(&self) -> Json<u8> {
            Json(0)
        }
    }

    let usual = ["text/plain", "application/json"];
    assert_eq!(Reader.card().skills[0].input_modes, usual);
    assert_eq!(Reader.card().skills[0].output_modes, usual);
    let mut agent = TestAgent::new(Reader).await.unwrap();
    let error = agent.call("run", png()).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::ContentTypeNotSupported);

    let card = start(in_memory(Archive).input_modes(usual))
        .await
        .card()
        .await;
    assert_lacks(&card["skills"][0]["inputModes"], "*/*");
}

#[tokio::test]
async fn a_binary_file_is_refused_by_a_skill_that_could_not_see_it() {
    type Who = Caller;
    type Whole = Turn;
    struct Desk;

    #[a2a_agent(input_modes = ["*/*"])]
    impl Desk {
        async fn run(&self, _caller: &Who) {}

        /// Looks at the message.
        #[skill]
        async fn look(&self, _caller: &Who, turn: &Whole) -> String {
            turn.files().len().to_string()
        }
    }

    let mut agent = TestAgent::new(Desk).await.unwrap();
    let error = agent.call("run", png()).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::ContentTypeNotSupported);
    assert_eq!(agent.call("look", png()).await.unwrap().text(), "1");
}
