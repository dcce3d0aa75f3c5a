//! Floor 4: finding out who is calling.

#[cfg(feature = "jwt")]
pub(crate) mod jwt;

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use crate::error::{Error, FailureKind, Result, describe};
use crate::handler::caller::Caller;
use crate::limits::MAX_KEY_BYTES;
use crate::protocol::card::AgentCard;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::report::report;

/// Your own way to tell who is calling. It runs before the body is read.
///
/// ```
/// use a2a_runtime::{Authenticator, Caller, Result};
/// use axum::http::request::Parts;
///
/// /// Put into the request by the app's own middleware.
/// #[derive(Clone)]
/// struct Session(String);
///
/// struct FromSession;
///
/// impl Authenticator for FromSession {
///     async fn authenticate(&self, request: &Parts) -> Result<Option<Caller>> {
///         Ok(request.extensions.get::<Session>().map(|session| Caller::new(&session.0)))
///     }
/// }
/// ```
pub trait Authenticator: Send + Sync + 'static {
    /// `None` refuses the request with 401, and `Caller::default()` lets it in as anonymous. An
    /// error means that nobody can be checked just now: it is logged, and answered with 503.
    fn authenticate(&self, request: &Parts) -> impl Future<Output = Result<Option<Caller>>> + Send;

    /// The kind of credential that the card asks for.
    fn scheme(&self) -> Scheme {
        Scheme::Bearer
    }
}

/// Where a request carries its credential.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheme {
    /// In `Authorization: Bearer …`.
    Bearer,
    /// In the header with this name.
    ApiKey(String),
}

impl Scheme {
    /// The credential of a request, unless it has none or several.
    pub fn credential<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        let mut values = match self {
            Self::Bearer => request.headers.get_all(AUTHORIZATION),
            Self::ApiKey(header) => request.headers.get_all(header),
        }
        .into_iter();
        let value = values
            .next()
            .filter(|_| values.next().is_none())?
            .to_str()
            .ok()?;
        match self {
            Self::Bearer => value
                .split_once(' ')
                .filter(|(word, _)| word.eq_ignore_ascii_case("bearer"))
                .map(|it| it.1.trim()),
            Self::ApiKey(_) => Some(value),
        }
    }
}

trait AnyAuthenticator: Send + Sync {
    fn check<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Option<Caller>>>;
}

impl<A: Authenticator> AnyAuthenticator for A {
    fn check<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Option<Caller>>> {
        Box::pin(self.authenticate(request))
    }
}

/// How callers sign in. Any [`Authenticator`] converts into this.
#[derive(Clone)]
pub struct Auth {
    authenticator: Arc<dyn AnyAuthenticator>,
    scheme: Scheme,
    /// A mistake in the settings, which stops start-up.
    fault: Option<String>,
}

impl<A: Authenticator> From<A> for Auth {
    fn from(authenticator: A) -> Self {
        Self {
            scheme: authenticator.scheme(),
            authenticator: Arc::new(authenticator),
            fault: None,
        }
    }
}

impl Auth {
    /// One bearer token. All who have it are the same caller, with the id `bearer`.
    pub fn bearer(token: impl Into<String>) -> Self {
        Self::bearer_tokens([("bearer", token)])
    }

    /// A bearer token for each caller, which is an id or a [`Caller`] with scopes.
    pub fn bearer_tokens(
        tokens: impl IntoIterator<Item = (impl Into<Caller>, impl Into<String>)>,
    ) -> Self {
        Self::secrets(Scheme::Bearer, tokens)
    }

    /// A key for each caller, sent in the header with this name, such as `X-API-Key`.
    pub fn api_keys(
        header: &str,
        keys: impl IntoIterator<Item = (impl Into<Caller>, impl Into<String>)>,
    ) -> Self {
        Self::secrets(Scheme::ApiKey(header.into()), keys)
    }

    fn secrets(
        scheme: Scheme,
        secrets: impl IntoIterator<Item = (impl Into<Caller>, impl Into<String>)>,
    ) -> Self {
        let (mut callers, mut fault) = (HashMap::new(), None);
        for (caller, secret) in secrets {
            let (caller, secret): (Caller, String) = (caller.into(), secret.into().trim().into());
            let whose = format!(
                "the secret of the caller {:?}",
                caller.id().unwrap_or_default()
            );
            if secret.is_empty()
                || !secret
                    .bytes()
                    .all(|byte| byte.is_ascii_graphic() && byte != b'"' && byte != b'\'')
            {
                fault = Some(format!(
                    "{whose} must be visible ASCII with no space or quote, and not empty"
                ));
            } else if !has_sound_id(&caller) {
                fault = Some(format!("a caller's id has 1 to {MAX_KEY_BYTES} bytes"));
            } else if callers
                .insert(Secret(secret), caller.clone())
                .is_some_and(|other| other != caller)
            {
                fault = Some(format!("{whose} is also that of another"));
            }
        }
        let fault = fault.or_else(|| {
            callers
                .is_empty()
                .then(|| "the list of callers is empty".into())
        });
        Self {
            fault,
            ..Secrets { scheme, callers }.into()
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        if let Scheme::ApiKey(header) = &self.scheme
            && HeaderName::try_from(header).is_err()
        {
            return Err(Error::setting(
                "the header of `auth`",
                header,
                "a header's name is like \"X-API-Key\"",
            ));
        }
        self.fault.as_ref().map_or(Ok(()), |fault| {
            Err(Error::new(
                FailureKind::Setting,
                format!("in `auth` (A2A_BEARER_TOKEN), {fault}"),
            ))
        })
    }

    pub(crate) async fn identify(
        &self,
        agent: &str,
        request: &Parts,
    ) -> Result<Caller, ProtocolError> {
        let cause = match self.authenticator.check(request).await {
            Ok(Some(caller)) if has_sound_id(&caller) => return Ok(caller),
            Ok(Some(_)) | Ok(None) => {
                return Err(ErrorKind::Unauthenticated.with_message(match &self.scheme {
                    Scheme::Bearer => {
                        "the request needs a valid token in `Authorization: Bearer …`".into()
                    }
                    Scheme::ApiKey(header) => {
                        format!("the request needs a valid key in `{header}`")
                    }
                }));
            }
            Err(error) => describe(&*error),
        };
        report(agent, None, "cannot check a credential", &cause);
        Err(ErrorKind::Unavailable
            .with_message("credentials cannot be checked now; try again later"))
    }

    pub(crate) fn challenge(&self) -> HeaderValue {
        HeaderValue::from_static(if self.scheme == Scheme::Bearer {
            "Bearer realm=\"a2a\""
        } else {
            "ApiKey realm=\"a2a\""
        })
    }

    pub(crate) fn declare<'a>(
        &self,
        card: &mut AgentCard,
        scopes_of: impl Fn(&str) -> &'a [String],
    ) {
        let (name, scheme) = match &self.scheme {
            Scheme::Bearer => (
                "bearer",
                json!({ "httpAuthSecurityScheme": { "scheme": "bearer" } }),
            ),
            Scheme::ApiKey(header) => (
                "apiKey",
                json!({ "apiKeySecurityScheme": { "location": "header", "name": header } }),
            ),
        };
        let requirement = |scopes: &[String]| -> Vec<Value> {
            vec![json!({ "schemes": { name: { "list": scopes } } })]
        };
        card.security_schemes.insert(name.into(), scheme);
        card.security_requirements = requirement(&[]);
        for skill in card
            .skills
            .iter_mut()
            .filter(|skill| !scopes_of(&skill.id).is_empty())
        {
            skill.security_requirements = requirement(scopes_of(&skill.id));
        }
    }
}

/// The stores write an anonymous owner as the empty id.
fn has_sound_id(caller: &Caller) -> bool {
    caller
        .id()
        .is_none_or(|id| (1..=MAX_KEY_BYTES).contains(&id.len()))
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth")
            .field("scheme", &self.scheme)
            .finish_non_exhaustive()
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

struct Secrets {
    scheme: Scheme,
    callers: HashMap<Secret, Caller>,
}

impl Authenticator for Secrets {
    async fn authenticate(&self, request: &Parts) -> Result<Option<Caller>> {
        Ok(self
            .scheme
            .credential(request)
            .and_then(|given| self.callers.get(&Secret(given.into())).cloned()))
    }

    fn scheme(&self) -> Scheme {
        self.scheme.clone()
    }
}
