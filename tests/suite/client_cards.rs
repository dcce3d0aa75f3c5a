//! How our client finds and reads a card.

use a2a_runtime::{Client, ClientError};

use crate::client::{card, exercise, snapshot};
use crate::support::script::{Canned, Script};
use crate::support::*;

fn interface(url: &str, binding: &str, version: &str) -> Value {
    json!({ "url": url, "protocolBinding": binding, "protocolVersion": version })
}

async fn connect(card: Value) -> (Result<Client, ClientError>, Script) {
    let replies = [card, snapshot("COMPLETED", "done")];
    let script = Script::start(replies.map(Canned::json)).await;
    (Client::connect(&script.url).await, script)
}

#[tokio::test]
async fn a_card_is_found_at_any_url_whatever_the_paths_below_it_answer() {
    for status in [404, 403, 400, 200] {
        let unknown = Canned::text(status, "<html>");
        let done = Canned::json(snapshot("COMPLETED", "done"));
        let script = Script::start([unknown.clone(), unknown, card("/rpc"), done]).await;
        let url = format!("{}/agentCard/v1.0?api-version=1", script.url);
        let client = Client::builder().bearer("t").connect(url).await.unwrap();
        assert_eq!(client.send("go").await.unwrap().text(), "done");

        let request = &script.requests()[2];
        assert_eq!(request.path, "/agentCard/v1.0?api-version=1");
        assert_eq!(request.headers["authorization"], "Bearer t");
    }
}

#[tokio::test]
async fn a_missing_card_is_told_from_a_refused_one() {
    let cases = [
        (Canned::json(json!({ "status": "ok" })), "there is no card"),
        (Canned::text(405, "POST only"), "there is no card"),
        (Canned::text(401, "Sign in."), "401: Sign in."),
    ];
    for (at_the_url, expected) in cases {
        let missing = Canned::text(404, "Not Found");
        let script = Script::start([missing.clone(), missing, at_the_url]).await;
        assert_has(Client::connect(&script.url).await.unwrap_err(), expected);
    }
}

#[tokio::test]
async fn a_card_can_be_a_value_of_either_generation() {
    let agent = probe_with(|server| server.auth(a2a_runtime::Auth::bearer("hunter2"))).await;
    let builder = Client::builder().bearer("hunter2");
    let fetched = builder.clone().connect(&agent.base).await.unwrap();
    exercise(&builder.clone().with_card(fetched.card()).unwrap()).await;

    let old = json!({ "url": agent.invoke, "capabilities": { "streaming": true } });
    exercise(&builder.clone().with_card(old).unwrap()).await;

    let relative = builder.with_card(json!({ "url": "/invoke" }));
    assert_has(relative.unwrap_err(), "`url`");
}

#[tokio::test]
async fn what_the_python_sdk_passes_over_is_passed_over() {
    let usable = interface("/rpc", "JSONRPC", "1.0");
    let oddities = [
        json!({ "provider": "Acme" }),
        json!({ "capabilities": ["streaming"] }),
        json!({ "capabilities": { "extensions": ["a", { "uri": null }] } }),
        json!({ "skills": [{ "id": null, "inputModes": [], "input_modes": [] }] }),
        json!({ "defaultInputModes": ["text"], "default_input_modes": ["text"] }),
        json!({ "supportedInterfaces": ["x", { "url": null }, usable] }),
        json!({ "supportedInterfaces": [with(usable.clone(), "transport", "JSONRPC")] }),
        json!({ "url": 1 }),
    ];
    for mut card in oddities {
        if card["supportedInterfaces"].is_null() {
            card["supportedInterfaces"] = json!([usable]);
        }
        let (client, _script) = connect(card).await;
        assert_eq!(client.unwrap().send("go").await.unwrap().text(), "done");
    }
}

#[tokio::test]
async fn a_wrong_card_is_refused_by_the_name_of_its_field() {
    let grpc = interface("host:1", "GRPC", "1.0");
    let ftp = interface("ftp://127.0.0.1", "JSONRPC", "1.0");
    let cases = [
        (json!({ "version": 1 }), "`version`"),
        (json!({ "url": 1 }), "`url`"),
        (
            json!({ "skills": [{}, { "tags": "a" }] }),
            "`skills[1].tags`",
        ),
        (
            json!({ "capabilities": { "streaming": "yes" } }),
            "`capabilities.streaming`",
        ),
        (
            json!({ "additionalInterfaces": [{ "url": 1 }] }),
            "`additionalInterfaces[0].url`",
        ),
        (json!({ "name": "n" }), "`supportedInterfaces`"),
        (
            json!({ "supportedInterfaces": [grpc] }),
            "`protocolBinding` \"GRPC\"",
        ),
        (json!({ "supportedInterfaces": [ftp] }), "`url`"),
        (json!([]), "not a JSON object"),
    ];
    for (card, expected) in cases {
        assert_has(connect(card).await.0.unwrap_err(), expected);
    }
}

#[tokio::test]
async fn an_interface_of_a_later_version_is_skipped() {
    let later = interface("/later", "JSONRPC", "1.1");
    let both = json!({ "supportedInterfaces": [later, interface("/rpc", "JSONRPC", "1.0")] });
    let (client, script) = connect(both).await;
    client.unwrap().send("go").await.unwrap();
    assert_eq!(script.requests()[1].path, "/rpc");

    let (client, _script) = connect(json!({ "supportedInterfaces": [later] })).await;
    assert_has(client.unwrap_err(), "`protocolVersion` \"1.1\"");
}
