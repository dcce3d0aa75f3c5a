//! JWTs against a JWKS that the test serves.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use a2a_runtime::Auth;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};

use crate::support::*;

struct Key(&'static str, EncodingKey);

impl Key {
    fn new(id: &'static str) -> Self {
        Self(
            id,
            EncodingKey::from_ec_der(
                EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)
                    .unwrap()
                    .to_pkcs8v1()
                    .unwrap()
                    .as_ref(),
            ),
        )
    }

    fn public(&self) -> Value {
        with(
            json!(Jwk::from_encoding_key(&self.1, Algorithm::ES256).unwrap()),
            "kid",
            self.0,
        )
    }

    fn sign(&self, claims: Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(self.0.into());
        jsonwebtoken::encode(&header, &claims, &self.1).unwrap()
    }
}

fn claims() -> Value {
    json!({ "iss": "https://issuer.example", "aud": "agent", "sub": "ann", "scope": "read write", "exp": jsonwebtoken::get_current_timestamp() + 600 })
}

async fn status(agent: &Wire, token: &str) -> u16 {
    agent
        .bearer(token)
        .try_call("ListTasks", json!({}))
        .await
        .unwrap()
        .status()
        .as_u16()
}

#[tokio::test]
async fn a_token_needs_the_right_key_issuer_audience_and_time_and_keys_rotate() {
    let (key, next) = (Key::new("one"), Key::new("two"));
    let (published, fetches) = (
        Arc::new(Mutex::new(json!([{ "kty": "unknown" }, key.public()]))),
        Arc::new(AtomicUsize::new(0)),
    );
    let (keys, count) = (published.clone(), fetches.clone());
    let provider = host(axum::Router::new().fallback(async move || {
        count.fetch_add(1, Ordering::SeqCst);
        axum::Json(json!({ "keys": *keys.lock().unwrap() }))
    }))
    .await;
    let agent =
        probe_with(|server| server.auth(Auth::jwt(&provider, "https://issuer.example", "agent")))
            .await;
    let good = key.sign(claims());
    assert_eq!(
        output(&agent.bearer(&good).say("whoami").await),
        "Some(\"ann\") [\"read\", \"write\"]"
    );

    let now = jsonwebtoken::get_current_timestamp();
    let changes = [
        ("iss", json!("other")),
        ("aud", json!(["other"])),
        ("exp", json!(now - 100)),
        ("nbf", json!(now + 100)),
        ("sub", json!("")),
    ];
    let mut bad: Vec<_> = changes
        .into_iter()
        .map(|(claim, value)| key.sign(with(claims(), claim, value)))
        .collect();
    bad.extend(["iss", "aud", "exp", "sub"].map(|claim| {
        let mut claims = claims();
        claims.as_object_mut().unwrap().remove(claim);
        key.sign(claims)
    }));
    let shared_secret = jsonwebtoken::encode(
        &Header::new(Algorithm::HS256),
        &claims(),
        &EncodingKey::from_secret(key.public().to_string().as_bytes()).unwrap(),
    );
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", good.split('.').nth(1).unwrap());
    bad.extend([
        Key::new("one").sign(claims()),
        shared_secret.unwrap(),
        unsigned,
        "nonsense".into(),
    ]);
    for token in &bad {
        assert_eq!(status(&agent, token).await, 401, "{token}");
    }
    assert_eq!(fetches.load(Ordering::SeqCst), 1);

    *published.lock().unwrap() = json!([next.public()]);
    let (rotated, mut tries) = (next.sign(claims()), 0);
    eventually("the new key is taken", async || {
        tries += 1;
        (status(&agent, &rotated).await == 200).then_some(())
    })
    .await;
    assert_eq!(
        (status(&agent, &good).await, fetches.load(Ordering::SeqCst)),
        (401, 2),
        "after {tries} tries"
    );
}

#[tokio::test]
async fn a_provider_that_is_down_lets_nobody_in() {
    let provider = host(axum::Router::new()).await;
    let agent =
        probe_with(|server| server.auth(Auth::jwt(&provider, "https://issuer.example", "agent")))
            .await;
    assert_eq!(status(&agent, &Key::new("one").sign(claims())).await, 503);
    assert_has(
        refusal(in_memory(Probe::default()).auth(Auth::jwt(
            "http://issuer.example/jwks",
            "i",
            "a",
        )))
        .await,
        "must be https",
    );
}

#[tokio::test]
async fn a_caller_that_hangs_up_does_not_end_the_fetch_of_the_keys() {
    let key = Key::new("one");
    let (published, fetches) = (
        json!({ "keys": [key.public()] }),
        Arc::new(AtomicUsize::new(0)),
    );
    let (answer, may_answer) = tokio::sync::watch::channel(false);
    let count = fetches.clone();
    let provider = host(axum::Router::new().fallback(async move || {
        count.fetch_add(1, Ordering::SeqCst);
        may_answer.clone().wait_for(|may| *may).await.unwrap();
        axum::Json(published)
    }))
    .await;
    let agent =
        probe_with(|server| server.auth(Auth::jwt(&provider, "https://issuer.example", "agent")))
            .await;
    let token = key.sign(claims());
    let asked = eventually("the provider is asked", async || {
        (fetches.load(Ordering::SeqCst) == 1).then_some(())
    });
    tokio::select! {
        status = status(&agent, &token) => panic!("answered {status} with no keys"),
        () = asked => {}
    }
    pause(200).await;
    answer.send(true).unwrap();
    assert_eq!(
        (status(&agent, &token).await, fetches.load(Ordering::SeqCst)),
        (200, 1)
    );
}
