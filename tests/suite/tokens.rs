//! Tokens in the forms that identity services issue, several ways to sign in, and the log of
//! refusals.

use a2a_runtime::{Auth, Authenticator, Caller};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use axum::http::request::Parts;
use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE, URL_SAFE_NO_PAD};

use crate::support::*;

const ISSUER: &str = "https://issuer.example";

/// An identity service with one RSA key.
struct Service {
    key: KeyPair,
    jwks_url: String,
}

impl Service {
    async fn new() -> Self {
        Self::publishing(|modulus| URL_SAFE_NO_PAD.encode(modulus)).await
    }

    async fn publishing(encode: fn(&[u8]) -> String) -> Self {
        let key = KeyPair::generate(KeySize::Rsa2048).unwrap();
        let public = PublicKeyComponents::<Vec<u8>>::from(key.public_key());
        // Entra's keys name no algorithm.
        let jwk = json!({ "kty": "RSA", "kid": "one", "n": encode(&public.n), "e": "AQAB" });
        let jwks = axum::Json(json!({ "keys": [jwk] }));
        let jwks_url = host(axum::Router::new().fallback(async || jwks)).await;
        Self { key, jwks_url }
    }

    /// A token of Ann's for our agent, but for these claims. A null leaves one out.
    fn issue(&self, changes: Value) -> String {
        let expiry = jsonwebtoken::get_current_timestamp() + 600;
        let mut claims = json!({ "iss": ISSUER, "aud": "agent", "sub": "ann", "exp": expiry });
        let fields = claims.as_object_mut().unwrap();
        fields.extend(changes.as_object().unwrap().clone());
        fields.retain(|_, value| !value.is_null());

        let header = json!({ "alg": "RS256", "kid": "one" });
        let parts = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = parts.join(".");
        let mut signature = [0; 256];
        let random = SystemRandom::new();
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &random,
                signed.as_bytes(),
                &mut signature,
            )
            .unwrap();
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }

    fn auth(&self, issuer: &str) -> Auth {
        Auth::jwt(&self.jwks_url, issuer, "agent")
    }
}

async fn guarded_by(auth: Auth) -> Running {
    probe_with(|server| server.auth(auth)).await
}

/// The caller and its scopes, or the status of the refusal.
async fn who(wire: &Wire) -> String {
    let send = wire.try_call("SendMessage", json!({ "message": says("whoami") }));
    let response = send.await.unwrap();
    if !response.status().is_success() {
        return response.status().as_u16().to_string();
    }
    let reply: Value = response.json().await.unwrap();
    output(&reply["result"]["task"]).replace('"', "")
}

#[tokio::test]
async fn the_tokens_of_cognito_entra_and_auth0_sign_in_with_scopes() {
    let service = Service::new().await;
    let agent = guarded_by(service.auth(ISSUER)).await;
    let cognito =
        json!({ "aud": null, "token_use": "access", "client_id": "agent", "scope": "a/pay" });
    let auth0 = json!({ "aud": ["agent", "userinfo"], "scope": "openid pay", "permissions": ["pay", "read"] });
    for (claims, expected) in [
        (cognito.clone(), "Some(ann) [a/pay]"),
        (with(cognito.clone(), "client_id", "other"), "401"),
        (with(cognito.clone(), "aud", "other"), "401"),
        (with(cognito, "token_use", Value::Null), "401"),
        (json!({ "roles": ["Pay.All"] }), "Some(ann) [Pay.All]"),
        (
            json!({ "scp": "a b", "roles": ["not c"] }),
            "Some(ann) [a, b, not c]",
        ),
        (auth0, "Some(ann) [openid, pay, read]"),
    ] {
        let token = service.issue(claims.clone());
        assert_eq!(who(&agent.bearer(&token)).await, expected, "{claims}");
    }
}

#[tokio::test]
async fn only_google_has_two_issuers() {
    let service = Service::new().await;
    let google = guarded_by(service.auth("https://accounts.google.com")).await;
    let other = guarded_by(service.auth(ISSUER)).await;
    for (agent, issuer, expected) in [
        (&google, "https://accounts.google.com", "Some(ann) []"),
        (&google, "accounts.google.com", "Some(ann) []"),
        (&other, "accounts.google.com", "401"),
        (&other, "issuer.example", "401"),
    ] {
        let token = service.issue(json!({ "iss": issuer }));
        assert_eq!(who(&agent.bearer(&token)).await, expected, "{issuer}");
    }
}

#[tokio::test]
async fn a_modulus_may_be_padded_at_either_end() {
    let service = Service::publishing(|modulus| URL_SAFE.encode([&[0], modulus].concat())).await;
    let agent = guarded_by(service.auth(ISSUER)).await;
    let token = service.issue(json!({}));
    assert_eq!(who(&agent.bearer(&token)).await, "Some(ann) []");
}

#[tokio::test]
async fn a_function_maps_the_claims_of_a_valid_token() {
    let service = Service::new().await;
    let auth = Auth::jwt_with(&service.jwks_url, ISSUER, "agent", |claims, caller| {
        Some(Caller::new(claims["org"].as_str()?).with_scopes(caller.scopes()))
    });
    let agent = guarded_by(auth).await;
    for (claims, expected) in [
        (json!({ "org": "acme", "scope": "pay" }), "Some(acme) [pay]"),
        (json!({ "org": "acme", "aud": "other" }), "401"),
        (json!({ "org": "" }), "401"),
        (json!({}), "401"),
    ] {
        let wire = agent.bearer(&service.issue(claims));
        // The second answer is remembered.
        assert_eq!([who(&wire).await, who(&wire).await], [expected; 2]);
    }
}

#[tokio::test]
async fn any_of_several_ways_signs_in_and_the_card_offers_each() {
    let service = Service::new().await;
    let down = host(axum::Router::new()).await;
    let auth = Auth::jwt(&down, "https://down.example", "agent")
        .or(service.auth(ISSUER))
        .or(Auth::bearer("service-token"))
        .or(Auth::api_keys("X-One", [("bob", "key-1")]))
        .or(Auth::api_keys("X-Two", [("eve", "key-2")]));
    let agent = guarded_by(auth).await;
    let unchecked = service.issue(json!({ "iss": "https://down.example" }));
    for (wire, expected) in [
        (agent.bearer(&service.issue(json!({}))), "Some(ann) []"),
        (agent.bearer("service-token"), "Some(bearer) []"),
        (agent.header("x-two", "key-2"), "Some(eve) []"),
        (agent.header("x-two", "key-1"), "401"),
        (agent.bearer(&unchecked), "503"),
    ] {
        assert_eq!(who(&wire).await, expected);
    }

    let card = agent.card().await;
    let needs = |name: &str| json!({ "schemes": { name: { "list": [] } } });
    let ways = ["bearer", "apiKey", "apiKey2"].map(needs);
    assert_eq!(card["securityRequirements"], json!(ways));
    let second = &card["securitySchemes"]["apiKey2"]["apiKeySecurityScheme"];
    assert_eq!(second["name"], "X-Two");

    let mistaken = Auth::bearer("fine").or(Auth::bearer(""));
    let server = in_memory(Probe::default()).auth(mistaken);
    assert_has(refusal(server).await, "not empty");
}

#[tokio::test]
async fn a_token_that_cannot_be_checked_is_not_let_in_as_a_stranger() {
    struct Anyone;

    impl Authenticator for Anyone {
        async fn authenticate(&self, _: &Parts) -> a2a_runtime::Result<Option<Caller>> {
            Ok(Some(Caller::default()))
        }
    }

    let down = host(axum::Router::new()).await;
    let agent = guarded_by(Auth::jwt(&down, ISSUER, "agent").or(Anyone)).await;
    assert_eq!(who(&agent).await, "None []");
    let token = Service::new().await.issue(json!({}));
    assert_eq!(who(&agent.bearer(&token)).await, "503");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_refusal_logs_its_reason_and_never_the_token() {
    let service = Service::new().await;
    let agent = Process::probe("memory", &[("PROBE_JWKS", &service.jwks_url)]);
    let forged = Service::new().await.issue(json!({}));
    for (token, reason) in [
        (service.issue(json!({ "exp": 1000 })), "has expired"),
        (service.issue(json!({ "nbf": 1u64 << 40 })), "not valid yet"),
        (service.issue(json!({ "sub": null })), "no valid `sub`"),
        (service.issue(json!({ "sub": "" })), "id is empty"),
        (service.issue(json!({ "aud": "shop" })), "`aud` is \\\"shop"),
        (
            service.issue(json!({ "iss": "a\nforged line" })),
            "`iss` is",
        ),
        (forged, "signature does not fit"),
        ("opaque-secret".into(), "not a signed JWT"),
    ] {
        assert_eq!(who(&agent.bearer(&token)).await, "401");
        agent.logs(reason).await;
        for part in token.split('.') {
            assert_lacks(agent.log(), part);
        }
    }
    assert_eq!(who(&agent).await, "401");
    agent.logs("it has no token").await;
    assert_lacks(agent.log(), "\nforged line");
}
