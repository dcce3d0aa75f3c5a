//! An identity provider's published keys: fetching them, and keeping them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use serde::Deserialize;
use serde_json::Value;

use super::Secret;
use crate::error::{Result, describe};
use crate::handler::caller::Caller;
use crate::outbound;
use crate::sync::lock;

const FRESH_FOR: Duration = Duration::from_secs(300);
/// While the provider is down, the old keys serve for this long.
const USABLE_FOR: Duration = Duration::from_secs(3600);
/// Tokens with made-up key ids cannot make us fetch more often than this.
const FETCH_PAUSE: Duration = Duration::from_secs(2);
const FETCH_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_REMEMBERED_TOKENS: usize = 4096;

pub(super) struct SigningKey {
    pub(super) jwk: Jwk,
    pub(super) decoding: DecodingKey,
}

/// What a valid token says.
#[derive(Clone)]
pub(super) struct Verified {
    pub(super) caller: Caller,
    /// In seconds since 1970.
    pub(super) expiry: u64,
}

/// The keys of one fetch.
pub(super) struct KeySet {
    keys: Vec<SigningKey>,
    fetched_at: Instant,
    /// Checking a signature costs more than a send, so a token is checked once. The result goes
    /// with these keys, since the provider may withdraw one.
    verified: Mutex<HashMap<Secret, Verified>>,
}

impl KeySet {
    async fn fetch(client: reqwest::Client, url: reqwest::Url) -> Result<Self> {
        let response = client.get(url).timeout(FETCH_TIMEOUT).send().await?;
        let response = response.error_for_status()?;
        let body = outbound::read_body(response, MAX_BODY_BYTES, FETCH_TIMEOUT).await?;
        let document: Value = serde_json::from_slice(&body)?;
        let mut keys = Vec::new();
        for key in document["keys"].as_array().ok_or("it has no `keys`")? {
            // A key of a kind that we do not know must not spoil the others.
            if let Ok(jwk) = Jwk::deserialize(without_padding(key.clone()))
                && jwk.common.public_key_use != Some(PublicKeyUse::Encryption)
                && let Ok(decoding) = DecodingKey::from_jwk(&jwk)
            {
                keys.push(SigningKey { jwk, decoding });
            }
        }
        Ok(Self {
            keys,
            fetched_at: Instant::now(),
            verified: Mutex::default(),
        })
    }

    /// The keys with this id. A token that names none may be signed by any.
    pub(super) fn candidates(&self, id: Option<&str>) -> impl Iterator<Item = &SigningKey> {
        let keys = self.keys.iter();
        keys.filter(move |key| id.is_none() || key.jwk.common.key_id.as_deref() == id)
    }

    /// The caller of a token that was verified before, and has not expired since.
    pub(super) fn recall(&self, token: &Secret) -> Option<Caller> {
        let verified = lock(&self.verified).get(token)?.clone();
        let is_current = verified.expiry > jsonwebtoken::get_current_timestamp();
        is_current.then_some(verified.caller)
    }

    pub(super) fn remember(&self, token: Secret, verified: Verified) {
        let mut tokens = lock(&self.verified);
        if tokens.len() >= MAX_REMEMBERED_TOKENS {
            tokens.clear();
        }
        tokens.insert(token, verified);
    }
}

/// RFC 7518 forbids both, but some providers end a key's numbers with `=`, and Java's `BigInteger`
/// puts a zero byte before the modulus.
fn without_padding(mut key: Value) -> Value {
    for name in ["n", "e", "x", "y"] {
        if let Some(Value::String(number)) = key.get_mut(name) {
            number.truncate(number.trim_end_matches('=').len());
        }
    }
    if let Some(Value::String(modulus)) = key.get_mut("n")
        && let Ok(bytes) = URL_SAFE_NO_PAD.decode(&*modulus)
        && let Some(digits) = bytes.strip_prefix(&[0])
    {
        *modulus = URL_SAFE_NO_PAD.encode(digits);
    }
    key
}

#[derive(Default)]
struct LastFetch {
    ended_at: Option<Instant>,
    failure: Option<String>,
}

/// The latest keys of one provider.
pub(super) struct KeyCache {
    client: reqwest::Client,
    url: reqwest::Url,
    latest: Arc<Mutex<Option<Arc<KeySet>>>>,
    /// Held during a fetch, so there is one at a time.
    last_fetch: Arc<tokio::sync::Mutex<LastFetch>>,
}

impl KeyCache {
    pub(super) fn new(url: &str) -> Result<Self, String> {
        let url = outbound::parse_url("the JWKS URL", url).map_err(|error| error.to_string())?;
        if url.scheme() != "https" && !outbound::is_loopback(&url) {
            return Err("the JWKS URL must be https, unless it is on this machine".into());
        }
        Ok(Self {
            client: outbound::client(&url).map_err(|error| error.to_string())?,
            url,
            latest: Arc::default(),
            last_fetch: Arc::default(),
        })
    }

    pub(super) fn fresh(&self) -> Option<Arc<KeySet>> {
        self.younger_than(FRESH_FOR)
    }

    /// The keys to check a token with. They are fetched if they are old or lack the token's key.
    pub(super) async fn for_key(&self, id: Option<&str>) -> Result<Arc<KeySet>> {
        // While one request fetches, the others go on with the old keys.
        let is_being_fetched = self.last_fetch.try_lock().is_err();
        let max_age = if is_being_fetched {
            USABLE_FOR
        } else {
            FRESH_FOR
        };
        if let Some(keys) = self.younger_than(max_age)
            && keys.candidates(id).next().is_some()
        {
            return Ok(keys);
        }
        self.refresh().await
    }

    fn younger_than(&self, age: Duration) -> Option<Arc<KeySet>> {
        let latest = lock(&self.latest).clone();
        latest.filter(|keys| keys.fetched_at.elapsed() < age)
    }

    async fn refresh(&self) -> Result<Arc<KeySet>> {
        let mut last_fetch = self.last_fetch.clone().lock_owned().await;
        let ended_at = last_fetch.ended_at;
        if ended_at.is_none_or(|at| at.elapsed() >= FETCH_PAUSE) {
            let fetch = KeySet::fetch(self.client.clone(), self.url.clone());
            let latest = self.latest.clone();
            // In a task of its own, so that a caller who hangs up does not end it for everyone.
            let task = tokio::spawn(async move {
                last_fetch.failure = None;
                match fetch.await {
                    Ok(keys) => *lock(&latest) = Some(Arc::new(keys)),
                    Err(error) => last_fetch.failure = Some(describe(&*error)),
                }
                last_fetch.ended_at = Some(Instant::now());
                last_fetch
            });
            last_fetch = task.await?;
        }
        self.younger_than(USABLE_FOR).ok_or_else(|| {
            let cause = last_fetch.failure.as_deref().unwrap_or_default();
            format!("cannot fetch the JWKS: {cause}").into()
        })
    }
}
