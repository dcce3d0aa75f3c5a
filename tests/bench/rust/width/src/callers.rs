//! Many callers who sign in, and many who want webhooks.

use std::sync::Arc;
use std::time::Duration;

use a2a_runtime::{Auth, Message, Push, Result};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use axum::Router;
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use serde_json::json;
use tokio::sync::Semaphore;

use crate::serving::{Echo, host, many, on_server, post, send_body};
use crate::stores::{Database, Stores};
use crate::table::{Table, Work, time};

const EVENTS_OF_A_TASK: usize = 3;

pub async fn rows(table: &Table, stores: &Stores) {
    let title = "Send from one of n callers with a JWT, memory";
    table.row(title, 1_000, Work::Flat, signed_in).await;

    let title = "Deliver the webhooks of n tasks";
    let measure = async |tasks| webhooks(stores, tasks).await;
    table.row(title, 100, Work::Linear, measure).await;
}

async fn signed_in(callers: usize) -> Result<Duration> {
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?;
    let key = EncodingKey::from_ec_der(pair.to_pkcs8v1()?.as_ref());
    let keys = json!({ "keys": [Jwk::from_encoding_key(&key, Algorithm::ES256)?] });
    let provider = host(Router::new().fallback(async || axum::Json(keys))).await?;
    let header = Header::new(Algorithm::ES256);
    let mut tokens = Vec::new();
    for caller in 0..callers {
        let claims = json!({ "iss": "i", "aud": "a", "sub": caller.to_string(), "exp": u32::MAX });
        tokens.push(jsonwebtoken::encode(&header, &claims, &key)?);
    }

    let http = reqwest::Client::new();
    let serve = a2a_runtime::serve(Echo).store("memory");
    on_server(
        serve.auth(Auth::jwt(&provider, "i", "a")),
        async |server, _| {
            let url = format!("{}/invoke", server.url());
            let send = async |caller: usize| {
                let request = http.post(&url).bearer_auth(&tokens[caller % callers]);
                let body = send_body(json!({ "message": Message::from("hello") }));
                post(request, body).await.map(drop)
            };
            many(callers, send).await?;
            let mut caller = 0;
            time(async || {
                caller += 1;
                send(caller).await
            })
            .await
        },
    )
    .await
}

async fn webhooks(stores: &Stores, tasks: usize) -> Result<Duration> {
    let delivered = Arc::new(Semaphore::new(0));
    let counter = delivered.clone();
    let receiver = Router::new().fallback(async move |_: String| counter.add_permits(1));
    let configuration = json!({ "taskPushNotificationConfig": { "url": host(receiver).await? } });

    let http = reqwest::Client::new();
    let serve = a2a_runtime::serve(Echo).store(&stores.create(Database::Sqlite)?);
    on_server(
        serve.push(Push::new().allow_host("127.0.0.1")),
        async |server, _| {
            let url = format!("{}/invoke", server.url());
            let send = async |_| {
                let message = Message::from("hello");
                let body = send_body(json!({ "message": message, "configuration": configuration }));
                post(http.post(&url), body).await.map(drop)
            };
            time(async || {
                many(tasks, send).await?;
                let events = (EVENTS_OF_A_TASK * tasks) as u32;
                delivered.acquire_many(events).await?.forget();
                Ok(())
            })
            .await
        },
    )
    .await
}
