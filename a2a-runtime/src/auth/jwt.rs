//! JSON Web Tokens, checked against an identity provider's published keys.

use axum::http::request::Parts;
use futures_util::future::BoxFuture;
use jsonwebtoken::crypto::{CryptoProvider, aws_lc};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation, dangerous};
use serde_json::{Value, json};

use super::jwks::{KeyCache, SigningKey, Verified};
use super::{Auth, Denial, Scheme, Secret, Way};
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
/// Where providers put what a caller may do. Entra has `roles`, and Auth0 `permissions`.
const SCOPE_CLAIMS: [&str; 4] = ["scope", "scp", "roles", "permissions"];
/// Google's tokens name either.
const GOOGLE: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];

impl Auth {
    /// Bearer JWTs that are signed by a key of this JWKS, for this audience, by this issuer, and
    /// not expired. The caller's id is `sub`, and its scopes are those in `scope`, `scp`, `roles`
    /// and `permissions`. For Cognito, the audience is the app client's id.
    ///
    /// ```
    /// let auth = a2a_runtime::Auth::jwt(
    ///     "https://login.example.com/.well-known/jwks.json",
    ///     "https://login.example.com/",
    ///     "support-agent",
    /// );
    /// ```
    pub fn jwt(jwks_url: &str, issuer: &str, audience: &str) -> Self {
        Self::jwt_with(jwks_url, issuer, audience, |_, caller| Some(caller))
    }

    /// As [`jwt`](Self::jwt), but your function says who the caller is. It gets the claims of a
    /// token that has passed every check, and the caller that `jwt` would make of them. `None`
    /// refuses the token. The answer is remembered for up to 5 minutes.
    ///
    /// ```
    /// use a2a_runtime::{Auth, Caller};
    ///
    /// let auth = Auth::jwt_with(
    ///     "https://login.example.com/.well-known/jwks.json",
    ///     "https://login.example.com/",
    ///     "support-agent",
    ///     |claims, caller| {
    ///         let team = claims["org_id"].as_str()?;
    ///         Some(Caller::new(team).with_scopes(caller.scopes()))
    ///     },
    /// );
    /// ```
    pub fn jwt_with(
        jwks_url: &str,
        issuer: &str,
        audience: &str,
        to_caller: impl Fn(&Value, Caller) -> Option<Caller> + Send + Sync + 'static,
    ) -> Self {
        // With two crypto providers compiled in and none chosen, jsonwebtoken would panic. If the
        // program has chosen one, this fails and that choice stands.
        let _ = CryptoProvider::try_get_default()
            .unwrap_or(&aws_lc::DEFAULT_PROVIDER)
            .install_default();
        let jwt = Jwt::new(
            jwks_url,
            issuer.trim(),
            audience.trim(),
            Box::new(to_caller),
        );
        Self::from_way(Scheme::Bearer, jwt)
    }
}

type ToCaller = Box<dyn Fn(&Value, Caller) -> Option<Caller> + Send + Sync>;

struct Jwt {
    issuer: String,
    audience: String,
    keys: KeyCache,
    to_caller: ToCaller,
}

impl Jwt {
    fn new(
        jwks_url: &str,
        issuer: &str,
        audience: &str,
        to_caller: ToCaller,
    ) -> Result<Self, String> {
        if issuer.is_empty() || audience.is_empty() {
            return Err("a JWT needs an issuer and an audience".into());
        }
        Ok(Self {
            issuer: issuer.into(),
            audience: audience.into(),
            keys: KeyCache::new(jwks_url)?,
            to_caller,
        })
    }

    async fn verify(&self, token: &str) -> Result<Caller, Denial> {
        let Ok(unverified) = dangerous::insecure_decode::<Value>(token) else {
            return Err(Denial::because("the token is not a signed JWT"));
        };
        let algorithm = unverified.header.alg;
        if !ALGORITHMS.contains(&algorithm) {
            let reason = format!("the token is signed with {algorithm:?}, not with a public key");
            return Err(Denial::because(reason));
        }
        // This comes first, so that a token of another provider waits for no fetch from this one.
        self.check_issuer(&unverified.claims)?;

        let key_id = unverified.header.kid.as_deref();
        let keys = self.keys.for_key(key_id).await;
        let keys = keys.map_err(Denial::Unavailable)?;
        let mut denial = Denial::because("the JWKS has no usable key with the token's `kid`");
        for key in keys.candidates(key_id) {
            match signed_claims(token, algorithm, key) {
                Ok(Some(claims)) => {
                    let verified = self.read_claims(&claims)?;
                    keys.remember(Secret(token.into()), verified.clone());
                    return Ok(verified.caller);
                }
                Ok(None) => denial = Denial::because("the token's signature does not fit the key"),
                Err(denial) => return Err(denial),
            }
        }
        Err(denial)
    }

    fn check_issuer(&self, claims: &Value) -> Result<(), Denial> {
        let is_google = GOOGLE.contains(&&*self.issuer);
        let is_ours = |issuer| issuer == self.issuer || (is_google && GOOGLE.contains(&issuer));
        if strings_of(&claims["iss"]).any(is_ours) {
            return Ok(());
        }
        Err(mismatch(claims, "iss", &self.issuer))
    }

    fn check_audience(&self, claims: &Value) -> Result<(), Denial> {
        // Cognito's access tokens have an audience only if the client asked for one.
        let is_cognitos = claims["aud"].is_null() && claims["token_use"] == "access";
        let name = if is_cognitos { "client_id" } else { "aud" };
        if strings_of(&claims[name]).any(|audience| audience == self.audience) {
            return Ok(());
        }
        Err(mismatch(claims, name, &self.audience))
    }

    fn read_claims(&self, claims: &Value) -> Result<Verified, Denial> {
        self.check_audience(claims)?;
        let mut scopes = Vec::new();
        for name in SCOPE_CLAIMS {
            for scope in scopes_in(claims, name) {
                if !scopes.contains(&scope) {
                    scopes.push(scope);
                }
            }
        }
        let subject = claims["sub"].as_str().unwrap_or_default();
        let caller = (self.to_caller)(claims, Caller::new(subject).with_scopes(scopes));
        Ok(Verified {
            caller: caller.ok_or(Denial::because("the function of `jwt_with` gave `None`"))?,
            expiry: claims["exp"].as_f64().unwrap_or_default() as u64,
        })
    }
}

impl Way for Jwt {
    fn check<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Caller, Denial>> {
        Box::pin(async {
            let token = Scheme::Bearer.credential(request);
            let token = token.ok_or(Denial::NoCredential)?;
            if let Some(keys) = self.keys.fresh()
                && let Some(caller) = keys.recall(&Secret(token.into()))
            {
                return Ok(caller);
            }
            self.verify(token).await
        })
    }
}

/// The claims of a token that is valid now, or `None` if this key did not sign it.
fn signed_claims(
    token: &str,
    algorithm: Algorithm,
    key: &SigningKey,
) -> Result<Option<Value>, Denial> {
    // The two are of different types, which have only their JSON names in common.
    if let Some(of_key) = &key.jwk.common.key_algorithm
        && json!(of_key) != json!(algorithm)
    {
        return Ok(None);
    }
    let mut validation = Validation::new(algorithm);
    validation.set_required_spec_claims(&["exp", "sub"]);
    validation.validate_aud = false;
    validation.validate_nbf = true;
    validation.leeway = LEEWAY_SECONDS;
    let error = match jsonwebtoken::decode(token, &key.decoding, &validation) {
        Ok(decoded) => return Ok(Some(decoded.claims)),
        Err(error) => error,
    };
    Err(match error.kind() {
        ErrorKind::ExpiredSignature => Denial::because("the token has expired"),
        ErrorKind::ImmatureSignature => Denial::because("the token is not valid yet"),
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            Denial::because(format!("the token has no valid `{name}`"))
        }
        _ => return Ok(None),
    })
}

/// Anyone may have written the claim, so the log gets only its beginning, as JSON.
fn mismatch(claims: &Value, name: &str, expected: &str) -> Denial {
    let found = claims[name].to_string();
    Denial::because(format!(
        "the token's `{name}` is {found:.200}, not {expected:?}"
    ))
}

/// A claim may be one string, or a list.
fn strings_of(claim: &Value) -> impl Iterator<Item = &str> {
    let values = match claim {
        Value::Array(list) => list,
        single => std::slice::from_ref(single),
    };
    values.iter().filter_map(Value::as_str)
}

/// Spaces separate OAuth's scopes. A role such as "not admin" is one name.
fn scopes_in<'a>(claims: &'a Value, name: &str) -> Vec<&'a str> {
    let strings = strings_of(&claims[name]);
    match name {
        "scope" | "scp" => strings.flat_map(str::split_whitespace).collect(),
        _ => strings.collect(),
    }
}
