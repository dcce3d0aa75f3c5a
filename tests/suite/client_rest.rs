//! Our client, with a card that offers only REST.

use a2a_runtime::{
    Auth, Client, ClientBuilder, ClientError, ErrorKind, File, ListTasks, Message, Part,
    PushConfig, TaskState,
};

use crate::client::{exercise, task};
use crate::support::script::{Canned, Script};
use crate::support::*;

/// A client that knows only the agent's REST interface.
pub async fn over_rest(builder: ClientBuilder, url: &str) -> Client {
    let mut card = builder.clone().connect(url).await.unwrap().card().clone();
    card.supported_interfaces
        .retain(|interface| interface.protocol_binding == "HTTP+JSON");
    builder.with_card(card).unwrap()
}

async fn scripted(version: &str, replies: impl IntoIterator<Item = Canned>) -> (Client, Script) {
    let script = Script::start(replies).await;
    let url = format!("{}/rest/", script.url);
    let card = json!({
        "capabilities": { "streaming": true },
        "supportedInterfaces": [{ "url": url, "protocolBinding": "HTTP+JSON", "protocolVersion": version }],
    });
    (Client::builder().with_card(card).unwrap(), script)
}

fn refusal_kind<T: std::fmt::Debug>(outcome: Result<T, ClientError>) -> ErrorKind {
    match outcome {
        Err(ClientError::Refused(refusal)) => refusal.kind,
        other => panic!("expected a refusal: {other:?}"),
    }
}

#[tokio::test]
async fn every_operation_works() {
    let agent = probe_with(|server| {
        #[cfg(feature = "push")]
        let server = server.push(a2a_runtime::Push::new().allow_host("127.0.0.1"));
        server.tenant("acme").auth(Auth::bearer("hunter2"))
    })
    .await;
    let client = over_rest(Client::builder().bearer("hunter2"), &agent.base).await;
    exercise(&client).await;

    let mut message = Message::from("ask");
    message.context_id = Some("a&b=c+d e".into());
    let waiting = client.send(message).await.unwrap().task().clone();
    let mut query = ListTasks::default();
    query.context_id = Some(waiting.context_id.clone());
    query.status = Some(TaskState::InputRequired);
    query.page_size = Some(7);
    let page = client.list(&query).await.unwrap();
    assert_eq!((page.total_size, page.page_size), (1, 7));

    #[cfg(feature = "push")]
    {
        let mut config = PushConfig::new(host(axum::Router::new()).await);
        config.id = Some("a/b?c".into());
        let set = client.set_webhook(&waiting.id, config).await.unwrap();
        assert_eq!(client.webhook(&waiting.id, "a/b?c").await.unwrap(), set);
        assert_eq!(client.webhooks(&waiting.id).await.unwrap(), [set]);
        client.delete_webhook(&waiting.id, "a/b?c").await.unwrap();
        assert_eq!(client.webhooks(&waiting.id).await.unwrap(), []);
    }

    let subscription = client.subscribe(&waiting.id).await.unwrap();
    client.cancel(&waiting.id).await.unwrap();
    let answer = subscription.answer().await.unwrap();
    assert_eq!(answer.state(), TaskState::Canceled);
    let subscribed_late = client.subscribe(&waiting.id).await;
    assert_eq!(
        refusal_kind(subscribed_late),
        ErrorKind::UnsupportedOperation
    );

    let stranger = Client::builder().with_card(client.card()).unwrap();
    let refused = stranger.send("hi").await;
    assert_eq!(refusal_kind(refused), ErrorKind::Unauthenticated);
}

#[tokio::test]
async fn the_extended_card_has_a_route_in_each_version() {
    for (version, path) in [("1.0", "/rest/extendedAgentCard"), ("0.3", "/rest/v1/card")] {
        let (client, script) = scripted(version, [Canned::json(json!({ "name": "more" }))]).await;
        assert_eq!(client.extended_card().await.unwrap().name, "more");
        assert_eq!(script.requests()[0].path, path);
    }
}

#[tokio::test]
async fn an_id_stays_one_segment_of_the_path() {
    let (client, script) = scripted("1.0", [Canned::json(task("WORKING", ""))]).await;
    client.get("../a b:cancel?{id}#").await.unwrap();
    let expected = "/rest/tasks/..%2Fa%20b%3Acancel%3F%7Bid%7D%23";
    assert_eq!(script.requests()[0].path, expected);
    for id in ["", ".", ".."] {
        let refused = client.delete_webhook("t", id).await;
        assert!(matches!(refused, Err(ClientError::Invalid(_))));
    }
}

#[tokio::test]
async fn an_error_in_a_stream_is_an_error() {
    let details = json!([{ "reason": "INVALID_AGENT_RESPONSE", "domain": "a2a-protocol.org" }]);
    let stream = Canned::events([
        json!({ "task": task("WORKING", "") }),
        json!({ "error": { "code": 500, "message": "no", "details": details } }),
    ]);
    let (client, _script) = scripted("1.0", [stream]).await;
    let outcome = client.stream("go").await.unwrap().answer().await;
    assert_eq!(refusal_kind(outcome), ErrorKind::InvalidAgentResponse);
}

#[tokio::test]
async fn the_old_version_has_its_own_form_of_a_message() {
    let data = json!({ "content": 1, "data": 2, "state": "TASK_STATE_CANCELLED" });
    let content = json!([
        { "text": "hi" },
        { "data": { "data": data } },
        { "file": { "fileWithBytes": "eA==", "name": "a", "mimeType": "image/png" } },
    ]);
    let reply = json!({ "message": { "role": "ROLE_AGENT", "content": content } });
    let (client, script) = scripted("0.3", [Canned::json(reply)]).await;
    let file = File::new("a", "image/png", "x");
    let parts = [Part::text("hi"), Part::data(data), file.into()];

    let answer = client.send(Message::new(parts.clone())).await.unwrap();
    assert_eq!(Vec::from_iter(answer.parts().cloned()), parts);
    let request = &script.requests()[0];
    assert_eq!(request.path, "/rest/v1/message:send");
    assert_eq!(request.body["message"]["content"], content);
    assert_eq!(request.body["configuration"]["blocking"], true);
}

#[tokio::test]
async fn the_old_version_has_its_own_states_errors_and_webhooks() {
    let url = host(axum::Router::new()).await;
    let fields = json!({ "id": "w", "url": url });
    let webhook =
        json!({ "name": "tasks/t/pushNotificationConfigs/w", "pushNotificationConfig": fields });
    let replies = [
        Canned::json(task("CANCELLED", "")),
        Canned::text(404, json!({ "message": "Task not found" })),
        Canned::json(webhook.clone()),
        Canned::json(json!({ "configs": [webhook] })),
        Canned::text(204, ""),
    ];
    let (client, script) = scripted("0.3", replies).await;
    let canceled = client.cancel("t").await.unwrap();
    assert_eq!(canceled.status.state, TaskState::Canceled);
    assert_eq!(refusal_kind(client.get("u").await), ErrorKind::TaskNotFound);

    let set = client
        .set_webhook("t", PushConfig::new(&url))
        .await
        .unwrap();
    assert_eq!(set.task_id.as_deref(), Some("t"));
    assert_eq!(set.id.as_deref(), Some("w"));
    let sent = &script.requests()[2].body;
    assert_eq!(sent["config"]["pushNotificationConfig"]["url"], url);
    assert_eq!(client.webhooks("t").await.unwrap(), [set]);
    client.delete_webhook("t", "w").await.unwrap();
}
