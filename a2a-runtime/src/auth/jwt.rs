//! JSON Web Tokens, checked against an identity provider's published keys.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::request::Parts;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use super::{Auth, Authenticator, Scheme, Secret};
use crate::error::{Result, describe};
use crate::handler::caller::Caller;
use crate::outbound;
use crate::sync::lock;

/// Never a shared secret: a public key must not be usable as one.
const ALGORITHMS: [Algorithm; 9] = {
    use Algorithm::*;
    [
        RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA,
    ]
};
const KEYS_FRESH: Duration = Duration::from_secs(300);
/// While the provider is down, the old keys serve for this long.
const KEYS_USABLE: Duration = Duration::from_secs(3600);
/// Tokens with made-up key ids cannot make us fetch more often than this.
const FETCH_PAUSE: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(4);
const LEEWAY_SECONDS: u64 = 30;
const REMEMBERED_TOKENS: usize = 4096;

impl Auth {
    /// Bearer JWTs that are signed by a key of this JWKS, for this audience, by this issuer, and
    /// not expired. The caller's id is `sub`, and its scopes are `scope` or `scp`.
    pub fn jwt(jwks_url: &str, issuer: &str, audience: &str) -> Self {
        // Fails if the program has chosen a provider, which then stands. With two compiled in and
        // none chosen, jsonwebtoken would panic.
        let _ = jsonwebtoken::crypto::CryptoProvider::try_get_default()
            .unwrap_or(&jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER)
            .install_default();
        let url = outbound::parse_url("the JWKS URL", jwks_url).map_err(|error| error.to_string());
        let url =
            url.and_then(
                |url| match url.scheme() == "https" || outbound::is_loopback(&url) {
                    _ if issuer.trim().is_empty() || audience.trim().is_empty() => {
                        Err("a JWT needs an issuer and an audience".into())
                    }
                    true => Ok(url),
                    false => Err("the JWKS URL must be https, unless it is on this machine".into()),
                },
            );
        let source = url.and_then(|url| {
            Ok((
                outbound::client(&url).map_err(|error| error.to_string())?,
                url,
            ))
        });
        let jwt = Jwt {
            issuer: issuer.trim().into(),
            audience: audience.trim().into(),
            source,
            keys: Arc::default(),
            fetched: Arc::default(),
        };
        Self {
            fault: jwt.source.as_ref().err().cloned(),
            ..jwt.into()
        }
    }
}

type Source = (reqwest::Client, reqwest::Url);
/// When the last fetch ended, and why it failed.
type Fetched = (Instant, Option<String>);

struct Jwt {
    issuer: String,
    audience: String,
    source: Result<Source, String>,
    keys: Arc<Mutex<Option<Arc<Keys>>>>,
    /// Held during a fetch, so there is one at a time.
    fetched: Arc<tokio::sync::Mutex<Option<Fetched>>>,
}

struct Keys {
    all: Vec<(Jwk, DecodingKey)>,
    at: Instant,
    /// Tokens that these keys have verified, with their expiry. A signature costs more than a send.
    verified: Mutex<HashMap<Secret, (Caller, u64)>>,
}

impl Keys {
    async fn fetch((client, url): Source) -> Result<Self> {
        let response = client
            .get(url)
            .timeout(FETCH_TIMEOUT)
            .send()
            .await?
            .error_for_status()?;
        let set: Value =
            serde_json::from_slice(&outbound::read_body(response, 1 << 20, FETCH_TIMEOUT).await?)?;
        // A key of a kind that we do not know must not spoil the others.
        let keys = set["keys"]
            .as_array()
            .ok_or("it has no `keys`")?
            .iter()
            .filter_map(|key| Jwk::deserialize(key).ok());
        let signing =
            keys.filter(|key| key.common.public_key_use != Some(PublicKeyUse::Encryption));
        let all = signing
            .filter_map(|key| {
                DecodingKey::from_jwk(&key)
                    .ok()
                    .map(|decoding| (key, decoding))
            })
            .collect();
        Ok(Self {
            all,
            at: Instant::now(),
            verified: Mutex::default(),
        })
    }

    fn named(&self, id: &Option<String>) -> impl Iterator<Item = &(Jwk, DecodingKey)> {
        self.all
            .iter()
            .filter(move |(key, _)| id.is_none() || key.common.key_id == *id)
    }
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
    fn cached(&self, age: Duration) -> Option<Arc<Keys>> {
        lock(&self.keys)
            .clone()
            .filter(|keys| keys.at.elapsed() < age)
    }

    async fn refreshed(&self) -> Result<Arc<Keys>> {
        let mut fetched = self.fetched.clone().lock_owned().await;
        if fetched
            .as_ref()
            .is_none_or(|(at, _)| at.elapsed() >= FETCH_PAUSE)
        {
            let (source, keys) = (self.source.clone()?, self.keys.clone());
            // In a task of its own, so that a caller who hangs up does not end it for everyone.
            let fetch = tokio::spawn(async move {
                let outcome = Keys::fetch(source)
                    .await
                    .map(|new| *lock(&keys) = Some(Arc::new(new)));
                *fetched = Some((Instant::now(), outcome.err().map(|error| describe(&*error))));
                fetched
            });
            fetched = fetch.await?;
        }
        let cause = fetched
            .as_ref()
            .and_then(|(_, cause)| cause.as_deref())
            .unwrap_or_default();
        Ok(self
            .cached(KEYS_USABLE)
            .ok_or_else(|| format!("cannot fetch the JWKS: {cause}"))?)
    }

    fn verify(
        &self,
        token: &str,
        algorithm: Algorithm,
        (jwk, key): &(Jwk, DecodingKey),
    ) -> Option<(Caller, u64)> {
        if jwk
            .common
            .key_algorithm
            .as_ref()
            .is_some_and(|own| serde_json::json!(own) != serde_json::json!(algorithm))
        {
            return None;
        }
        let mut rules = Validation::new(algorithm);
        rules.set_issuer(&[&self.issuer]);
        rules.set_audience(&[&self.audience]);
        rules.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        (rules.validate_nbf, rules.leeway) = (true, LEEWAY_SECONDS);
        let claims = jsonwebtoken::decode::<Claims>(token, key, &rules)
            .ok()?
            .claims;
        let lists = [&claims.scope, &claims.scp].into_iter().flat_map(|claim| {
            claim
                .as_array()
                .map_or(std::slice::from_ref(claim), |all| all)
        });
        let scopes = lists
            .filter_map(Value::as_str)
            .flat_map(str::split_whitespace);
        Some((
            Caller::new(&claims.sub).with_scopes(scopes),
            claims.exp as u64,
        ))
    }
}

impl Authenticator for Jwt {
    async fn authenticate(&self, request: &Parts) -> Result<Option<Caller>> {
        let Some(token) = Scheme::Bearer.credential(request) else {
            return Ok(None);
        };
        let (fresh, secret) = (self.cached(KEYS_FRESH), Secret(token.into()));
        if let Some((caller, expiry)) = fresh
            .as_ref()
            .and_then(|keys| lock(&keys.verified).get(&secret).cloned())
            && expiry > jsonwebtoken::get_current_timestamp()
        {
            return Ok(Some(caller));
        }
        let Some(header) = jsonwebtoken::decode_header(token)
            .ok()
            .filter(|header| ALGORITHMS.contains(&header.alg))
        else {
            return Ok(None);
        };
        let knows_key = |keys: &Arc<Keys>| keys.named(&header.kid).next().is_some();
        let is_being_fetched = || {
            self.cached(KEYS_USABLE)
                .filter(|_| self.fetched.try_lock().is_err())
        };
        let keys = match fresh.or_else(is_being_fetched).filter(knows_key) {
            Some(keys) => keys,
            None => self.refreshed().await?,
        };
        let Some((caller, expiry)) = keys
            .named(&header.kid)
            .find_map(|key| self.verify(token, header.alg, key))
        else {
            return Ok(None);
        };
        let mut verified = lock(&keys.verified);
        if verified.len() >= REMEMBERED_TOKENS {
            verified.clear();
        }
        verified.insert(secret, (caller.clone(), expiry));
        Ok(Some(caller))
    }
}
