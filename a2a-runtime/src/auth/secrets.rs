//! Tokens and keys that the program lists itself.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use axum::http::request::Parts;
use futures_util::future::BoxFuture;
use subtle::ConstantTimeEq;

use super::{Auth, Denial, Scheme, Way, has_valid_id};
use crate::error::Result;
use crate::handler::caller::Caller;
use crate::limits::MAX_KEY_BYTES;

impl Auth {
    /// One bearer token. All who have it are the same caller, with the id `bearer`.
    pub fn bearer(token: impl Into<String>) -> Self {
        Self::bearer_tokens([("bearer", token)])
    }

    /// A bearer token for each caller, which is an id or a [`Caller`] with scopes.
    pub fn bearer_tokens(
        tokens: impl IntoIterator<Item = (impl Into<Caller>, impl Into<String>)>,
    ) -> Self {
        Self::from_way(Scheme::Bearer, SecretTable::new(Scheme::Bearer, tokens))
    }

    /// A key for each caller, sent in the header with this name.
    ///
    /// ```
    /// let auth = a2a_runtime::Auth::api_keys("X-API-Key", [("ann", "key-of-ann")]);
    /// ```
    pub fn api_keys(
        header: &str,
        keys: impl IntoIterator<Item = (impl Into<Caller>, impl Into<String>)>,
    ) -> Self {
        let scheme = Scheme::ApiKey(header.into());
        Self::from_way(scheme.clone(), SecretTable::new(scheme, keys))
    }
}

/// Compared in constant time. A table finds it by a keyed hash, which tells a guesser nothing.
pub(crate) struct Secret(pub(crate) String);

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl Eq for Secret {}

impl Hash for Secret {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

struct SecretTable {
    scheme: Scheme,
    callers: HashMap<Secret, Caller>,
}

impl SecretTable {
    fn new(
        scheme: Scheme,
        secrets: impl IntoIterator<Item = (impl Into<Caller>, impl Into<String>)>,
    ) -> Result<Self, String> {
        let mut table = Self {
            scheme,
            callers: HashMap::new(),
        };
        for (caller, secret) in secrets {
            table.add(caller.into(), secret.into().trim())?;
        }
        if table.callers.is_empty() {
            return Err("the list of callers is empty".into());
        }
        Ok(table)
    }

    fn add(&mut self, caller: Caller, secret: &str) -> Result<(), String> {
        let id = caller.id().unwrap_or_default();
        // A quote has most likely come along from an environment file.
        let is_allowed = |byte: u8| byte.is_ascii_graphic() && byte != b'"' && byte != b'\'';
        if secret.is_empty() || !secret.bytes().all(is_allowed) {
            return Err(format!(
                "the secret of the caller {id:?} must be visible ASCII with no space or quote, \
                 and not empty"
            ));
        }
        if !has_valid_id(&caller) {
            return Err(format!("a caller's id has 1 to {MAX_KEY_BYTES} bytes"));
        }
        let earlier = self.callers.insert(Secret(secret.into()), caller.clone());
        if earlier.is_some_and(|earlier| earlier != caller) {
            return Err(format!(
                "the secret of the caller {id:?} is also that of another"
            ));
        }
        Ok(())
    }
}

impl Way for SecretTable {
    fn check<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Caller, Denial>> {
        Box::pin(async {
            let given = self.scheme.credential(request);
            let given = given.ok_or(Denial::NoCredential)?;
            let caller = self.callers.get(&Secret(given.into())).cloned();
            caller.ok_or(Denial::because("the secret is not among those listed"))
        })
    }
}
