//! JSON Web Tokens, checked against an identity provider's published keys.

use axum::http::request::Parts;
use jsonwebtoken::crypto::{CryptoProvider, aws_lc};
use jsonwebtoken::{Algorithm, Validation};
use serde::Deserialize;
use serde_json::{Value, json};

use super::jwks::{KeyCache, SigningKey, Verified};
use super::{Auth, Authenticator, Scheme, Secret};
use crate::error::Result;
use crate::handler::caller::Caller;

/// None with a shared secret, or else anyone could sign a token with the public key as the secret.
const ALGORITHMS: [Algorithm; 9] = [
    Algorithm::RS256,
    Algorithm::RS384,
    Algorithm::RS512,
    Algorithm::PS256,
    Algorithm::PS384,
    Algorithm::PS512,
    Algorithm::ES256,
    Algorithm::ES384,
    Algorithm::EdDSA,
];
/// How far our clock may be from the provider's.
const LEEWAY_SECONDS: u64 = 30;

impl Auth {
    /// Bearer JWTs that are signed by a key of this JWKS, for this audience, by this issuer, and
    /// not expired. The caller's id is `sub`, and its scopes are `scope` or `scp`.
    ///
    /// ```
    /// let auth = a2a_runtime::Auth::jwt(
    ///     "https://login.example.com/.well-known/jwks.json",
    ///     "https://login.example.com/",
    ///     "support-agent",
    /// );
    /// ```
    pub fn jwt(jwks_url: &str, issuer: &str, audience: &str) -> Self {
        // With two crypto providers compiled in and none chosen, jsonwebtoken would panic. If the
        // program has chosen one, this fails and that choice stands.
        let _ = CryptoProvider::try_get_default()
            .unwrap_or(&aws_lc::DEFAULT_PROVIDER)
            .install_default();
        Self::from_result(Jwt::new(jwks_url, issuer.trim(), audience.trim()))
    }
}

struct Jwt {
    issuer: String,
    audience: String,
    keys: KeyCache,
}

#[derive(Deserialize)]
struct Claims {
    sub: String,
    exp: f64,
    #[serde(default)]
    scope: Value,
    #[serde(default)]
    scp: Value,
}

impl Jwt {
    fn new(jwks_url: &str, issuer: &str, audience: &str) -> Result<Self, String> {
        if issuer.is_empty() || audience.is_empty() {
            return Err("a JWT needs an issuer and an audience".into());
        }
        Ok(Self {
            issuer: issuer.into(),
            audience: audience.into(),
            keys: KeyCache::new(jwks_url)?,
        })
    }

    fn verify(&self, token: &str, algorithm: Algorithm, key: &SigningKey) -> Option<Verified> {
        // The two are of different types, which have only their JSON names in common.
        if let Some(of_key) = &key.jwk.common.key_algorithm
            && json!(of_key) != json!(algorithm)
        {
            return None;
        }
        let mut validation = Validation::new(algorithm);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(&[&self.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.validate_nbf = true;
        validation.leeway = LEEWAY_SECONDS;
        let decoded = jsonwebtoken::decode::<Claims>(token, &key.decoding, &validation).ok()?;

        let claims = decoded.claims;
        let scopes = words_of(&claims.scope).chain(words_of(&claims.scp));
        Some(Verified {
            caller: Caller::new(&claims.sub).with_scopes(scopes),
            expiry: claims.exp as u64,
        })
    }
}

/// Providers give scopes as a list, or as one string with spaces.
fn words_of(claim: &Value) -> impl Iterator<Item = &str> {
    let values = match claim {
        Value::Array(list) => list,
        single => std::slice::from_ref(single),
    };
    let strings = values.iter().filter_map(Value::as_str);
    strings.flat_map(str::split_whitespace)
}

impl Authenticator for Jwt {
    async fn authenticate(&self, request: &Parts) -> Result<Option<Caller>> {
        let Some(token) = Scheme::Bearer.credential(request) else {
            return Ok(None);
        };
        let secret = Secret(token.into());
        if let Some(keys) = self.keys.fresh()
            && let Some(caller) = keys.recall(&secret)
        {
            return Ok(Some(caller));
        }

        let header = match jsonwebtoken::decode_header(token) {
            Ok(header) if ALGORITHMS.contains(&header.alg) => header,
            _ => return Ok(None),
        };
        let key_id = header.kid.as_deref();
        let keys = self.keys.for_key(key_id).await?;
        for key in keys.candidates(key_id) {
            if let Some(verified) = self.verify(token, header.alg, key) {
                keys.remember(secret, verified.clone());
                return Ok(Some(verified.caller));
            }
        }
        Ok(None)
    }
}
