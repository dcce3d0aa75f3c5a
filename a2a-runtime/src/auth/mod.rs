//! Floor 5: finding out who is calling.

#[cfg(feature = "jwt")]
mod jwks;
#[cfg(feature = "jwt")]
mod jwt;
mod secrets;

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

#[cfg(any(feature = "console", feature = "jwt"))]
pub(crate) use self::secrets::Secret;
use crate::error::{BoxError, Error, FailureKind, Result, describe};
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

    /// What a refused caller is told to send.
    fn wanted(&self) -> String {
        match self {
            Self::Bearer => "token in `Authorization: Bearer …`".into(),
            Self::ApiKey(header) => format!("key in `{header}`"),
        }
    }

    fn challenge(&self) -> &'static str {
        match self {
            Self::Bearer => "Bearer realm=\"a2a\"",
            Self::ApiKey(_) => "ApiKey realm=\"a2a\"",
        }
    }

    /// Its name and its form on a card.
    fn declaration(&self) -> (&'static str, Value) {
        match self {
            Self::Bearer => (
                "bearer",
                json!({ "httpAuthSecurityScheme": { "scheme": "bearer" } }),
            ),
            Self::ApiKey(header) => (
                "apiKey",
                json!({ "apiKeySecurityScheme": { "location": "header", "name": header } }),
            ),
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

/// Why a request is not signed in.
enum Denial {
    /// It has no credential where this way looks for one, or several.
    NoCredential,
    /// The reason is for the log, and never holds the credential.
    Refused(Cow<'static, str>),
    /// Nobody can be checked just now.
    Unavailable(BoxError),
}

impl Denial {
    fn because(reason: impl Into<Cow<'static, str>>) -> Self {
        Self::Refused(reason.into())
    }
}

/// One way to sign in. Unlike an [`Authenticator`], it can stand behind `dyn`, and gives reasons.
trait Way: Send + Sync + 'static {
    fn check<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Caller, Denial>>;
}

impl<A: Authenticator> Way for A {
    fn check<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<Caller, Denial>> {
        Box::pin(async {
            let caller = self.authenticate(request).await;
            let caller = caller.map_err(Denial::Unavailable)?;
            caller.ok_or(Denial::because("the authenticator found no caller"))
        })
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
    ways: Vec<Arc<dyn Way>>,
    /// Those of the ways, each once.
    schemes: Vec<Scheme>,
    /// What is wrong with the arguments that it was made from.
    mistake: Option<String>,
}

impl<A: Authenticator> From<A> for Auth {
    fn from(authenticator: A) -> Self {
        Self::from_way(authenticator.scheme(), Ok(authenticator))
    }
}

impl Auth {
    /// Keeps a mistake for `validate` to report.
    fn from_way(scheme: Scheme, made: Result<impl Way, String>) -> Self {
        let mut auth = Self {
            ways: Vec::new(),
            schemes: vec![scheme],
            mistake: None,
        };
        match made {
            Ok(way) => auth.ways.push(Arc::new(way)),
            Err(mistake) => auth.mistake = Some(mistake),
        }
        auth
    }

    /// Also lets in those whom `other` lets in. The ways are tried in order, and the card offers
    /// each. Callers with the same id are one caller, whichever way they came.
    ///
    /// ```
    /// use a2a_runtime::Auth;
    ///
    /// let people = Auth::bearer_tokens([("ann", "token-of-ann")]);
    /// let auth = people.or(Auth::api_keys("X-API-Key", [("billing", "key-of-billing")]));
    /// ```
    #[must_use]
    pub fn or(mut self, other: impl Into<Self>) -> Self {
        let other = other.into();
        self.ways.extend(other.ways);
        for scheme in other.schemes {
            if !self.schemes.contains(&scheme) {
                self.schemes.push(scheme);
            }
        }
        self.mistake = self.mistake.or(other.mistake);
        self
    }

    /// `setting` is where it came from.
    pub(crate) fn validate(&self, setting: &str) -> Result<(), Error> {
        for scheme in &self.schemes {
            if let Scheme::ApiKey(header) = scheme
                && HeaderName::try_from(header).is_err()
            {
                let advice = "a header's name is like \"X-API-Key\"";
                return Err(Error::setting("the header of `auth`", header, advice));
            }
        }
        if let Some(mistake) = &self.mistake {
            let message = format!("in {setting}, {mistake}");
            return Err(Error::new(FailureKind::Setting, message));
        }
        Ok(())
    }

    pub(crate) async fn identify(
        &self,
        agent: &str,
        request: &Parts,
    ) -> Result<Caller, ProtocolError> {
        let mut reasons = Vec::new();
        let mut failure = None;
        for way in &self.ways {
            match way.check(request).await {
                // One whose token could not be checked must not go on as a stranger.
                Ok(caller) if caller.id().is_none() && failure.is_some() => break,
                Ok(caller) if has_valid_id(&caller) => return Ok(caller),
                Ok(_) => reasons.push("the caller's id is empty or too long".into()),
                Err(Denial::NoCredential) => {}
                Err(Denial::Refused(reason)) => reasons.push(reason),
                Err(Denial::Unavailable(error)) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            report(agent, None, "cannot check a credential", &describe(&*error));
            let message = "credentials cannot be checked now; try again later";
            return Err(ErrorKind::Unavailable.with_message(message));
        }
        Err(self.refuse(agent, reasons))
    }

    /// Only the log has the reasons, which would help a stranger to guess.
    fn refuse(&self, agent: &str, mut reasons: Vec<Cow<'_, str>>) -> ProtocolError {
        let wanted: Vec<_> = self.schemes.iter().map(Scheme::wanted).collect();
        let wanted = wanted.join(" or ");
        if reasons.is_empty() {
            reasons.push(format!("it has no {wanted}, or several").into());
        }
        tracing::info!(agent, reason = reasons.join("; "), "refused a request");
        ErrorKind::Unauthenticated.with_message(format!("the request needs a valid {wanted}"))
    }

    /// The values of `WWW-Authenticate`.
    pub(crate) fn challenges(&self) -> impl Iterator<Item = HeaderValue> {
        let challenges = self.schemes.iter().map(Scheme::challenge);
        challenges.map(HeaderValue::from_static)
    }

    /// Writes the schemes on a card, and the scopes that each of its skills needs.
    pub(crate) fn declare<'a>(
        &self,
        card: &mut AgentCard,
        scopes_of: impl Fn(&str) -> &'a [String],
    ) {
        let mut names: Vec<String> = Vec::new();
        for scheme in &self.schemes {
            let (kind, declaration) = scheme.declaration();
            let name = match names.iter().filter(|name| name.starts_with(kind)).count() {
                0 => kind.to_owned(),
                earlier => format!("{kind}{}", earlier + 1),
            };
            card.security_schemes.insert(name.clone(), declaration);
            names.push(name);
        }
        // A caller has to meet any one requirement of a list.
        let requiring = |scopes: &[String]| {
            let requirement = |name: &String| json!({ "schemes": { name: { "list": scopes } } });
            names.iter().map(requirement).collect()
        };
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
            .field("schemes", &self.schemes)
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
