//! Floor 5: finding out who is calling.

#[cfg(feature = "jwt")]
mod jwks;
#[cfg(feature = "jwt")]
mod jwt;
mod secrets;

use std::fmt;
use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue};
use futures_util::future::BoxFuture;
use serde_json::json;

#[cfg(any(feature = "console", feature = "jwt"))]
pub(crate) use self::secrets::Secret;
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
///         let session = request.extensions.get::<Session>();
///         Ok(session.map(|session| Caller::new(&session.0)))
///     }
/// }
/// ```
pub trait Authenticator: Send + Sync + 'static {
    /// Who sent this request. `None` refuses it with 401, and `Caller::default()` lets it in as
    /// anonymous.
    ///
    /// # Errors
    ///
    /// Return an error when nobody can be checked just now, as when the identity service is down.
    /// It is logged, and the request is answered with 503.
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
    ///
    /// ```
    /// use a2a_runtime::Scheme;
    /// use axum::http::Request;
    ///
    /// let request = Request::get("/").header("Authorization", "Bearer s3cret").body(())?;
    /// let (request, _body) = request.into_parts();
    /// assert_eq!(Scheme::Bearer.credential(&request), Some("s3cret"));
    /// # Ok::<(), axum::http::Error>(())
    /// ```
    pub fn credential<'a>(&self, request: &'a Parts) -> Option<&'a str> {
        match self {
            Self::ApiKey(header) => only_value(request, header),
            Self::Bearer => {
                let (word, token) = only_value(request, AUTHORIZATION)?.split_once(' ')?;
                word.eq_ignore_ascii_case("bearer").then(|| token.trim())
            }
        }
    }
}

/// With two values, a proxy in front might have checked the other one.
fn only_value(request: &Parts, header: impl axum::http::header::AsHeaderName) -> Option<&str> {
    let mut values = request.headers.get_all(header).into_iter();
    match (values.next(), values.next()) {
        (Some(only), None) => only.to_str().ok(),
        _ => None,
    }
}

/// [`Authenticator`] in a form that can stand behind `dyn`.
trait DynAuthenticator: Send + Sync {
    fn check<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Option<Caller>>>;
}

impl<A: Authenticator> DynAuthenticator for A {
    fn check<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Option<Caller>>> {
        Box::pin(self.authenticate(request))
    }
}

/// How callers sign in. Any [`Authenticator`] converts into this.
///
/// Its constructors cannot fail. A mistake in their arguments, such as an empty token, stops
/// start-up with an error that names it.
///
/// ```
/// use a2a_runtime::{Auth, Caller};
///
/// let ann = Caller::new("ann").with_scopes(["refund"]);
/// let bob = Caller::new("bob");
/// let auth = Auth::bearer_tokens([(ann, "token-of-ann"), (bob, "token-of-bob")]);
/// ```
#[derive(Clone)]
pub struct Auth {
    authenticator: Arc<dyn DynAuthenticator>,
    scheme: Scheme,
    /// What is wrong with the arguments that it was made from.
    mistake: Option<String>,
}

impl<A: Authenticator> From<A> for Auth {
    fn from(authenticator: A) -> Self {
        Self {
            scheme: authenticator.scheme(),
            authenticator: Arc::new(authenticator),
            mistake: None,
        }
    }
}

/// Stands in for an authenticator that could not be made.
struct RefuseAll;

impl Authenticator for RefuseAll {
    async fn authenticate(&self, _: &Parts) -> Result<Option<Caller>> {
        Ok(None)
    }
}

impl Auth {
    /// Keeps a mistake for `validate` to report.
    fn from_result(made: Result<impl Authenticator, String>) -> Self {
        match made {
            Ok(authenticator) => authenticator.into(),
            Err(mistake) => Self {
                mistake: Some(mistake),
                ..RefuseAll.into()
            },
        }
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        if let Scheme::ApiKey(header) = &self.scheme
            && HeaderName::try_from(header).is_err()
        {
            let advice = "a header's name is like \"X-API-Key\"";
            return Err(Error::setting("the header of `auth`", header, advice));
        }
        if let Some(mistake) = &self.mistake {
            let message = format!("in `auth` (A2A_BEARER_TOKEN), {mistake}");
            return Err(Error::new(FailureKind::Setting, message));
        }
        Ok(())
    }

    pub(crate) async fn identify(
        &self,
        agent: &str,
        request: &Parts,
    ) -> Result<Caller, ProtocolError> {
        match self.authenticator.check(request).await {
            Ok(Some(caller)) if has_valid_id(&caller) => Ok(caller),
            Ok(_) => Err(self.refusal()),
            Err(error) => {
                report(agent, None, "cannot check a credential", &describe(&*error));
                let message = "credentials cannot be checked now; try again later";
                Err(ErrorKind::Unavailable.with_message(message))
            }
        }
    }

    fn refusal(&self) -> ProtocolError {
        let needed = match &self.scheme {
            Scheme::Bearer => "token in `Authorization: Bearer …`".into(),
            Scheme::ApiKey(header) => format!("key in `{header}`"),
        };
        ErrorKind::Unauthenticated.with_message(format!("the request needs a valid {needed}"))
    }

    /// The value of `WWW-Authenticate`.
    pub(crate) fn challenge(&self) -> HeaderValue {
        HeaderValue::from_static(match self.scheme {
            Scheme::Bearer => "Bearer realm=\"a2a\"",
            Scheme::ApiKey(_) => "ApiKey realm=\"a2a\"",
        })
    }

    /// Writes the scheme on a card, and the scopes that each of its skills needs.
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
        let requiring =
            |scopes: &[String]| vec![json!({ "schemes": { name: { "list": scopes } } })];
        card.security_schemes.insert(name.into(), scheme);
        card.security_requirements = requiring(&[]);
        for skill in &mut card.skills {
            let scopes = scopes_of(&skill.id);
            if !scopes.is_empty() {
                skill.security_requirements = requiring(scopes);
            }
        }
    }
}

impl fmt::Debug for Auth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Auth")
            .field("scheme", &self.scheme)
            .finish_non_exhaustive()
    }
}

/// The stores write an anonymous owner as the empty id, so no caller may have that id.
fn has_valid_id(caller: &Caller) -> bool {
    match caller.id() {
        Some(id) => (1..=MAX_KEY_BYTES).contains(&id.len()),
        None => true,
    }
}
