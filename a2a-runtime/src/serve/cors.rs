//! Letting the pages of other origins call the agent.

use std::time::Duration;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use crate::error::Error;
use crate::http::{EXTENSIONS, LEGACY_EXTENSIONS};
use crate::syntax;

/// `None` if no origin is listed.
pub(super) fn layer(listed: &[String]) -> Result<Option<CorsLayer>, Error> {
    if listed.is_empty() {
        return Ok(None);
    }
    let mut origins = Vec::new();
    for given in listed {
        origins.push(parse_origin(given)?);
    }
    let allowed = if origins.iter().any(|origin| origin == "*") {
        AllowOrigin::any()
    } else {
        AllowOrigin::list(origins)
    };
    let layer = CorsLayer::new()
        .allow_origin(allowed)
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([EXTENSIONS, LEGACY_EXTENSIONS, RETRY_AFTER, WWW_AUTHENTICATE])
        .max_age(Duration::from_secs(3600));
    Ok(Some(layer))
}

/// The origin as a browser sends it: in lower case, and with no trailing slash.
fn parse_origin(given: &str) -> Result<HeaderValue, Error> {
    let origin = given.trim().trim_end_matches('/').to_ascii_lowercase();
    let is_url = syntax::public_url(&origin).is_none() && !origin.contains('*');
    let has_path = origin.matches('/').count() > 2;
    if (origin == "*" || (is_url && !has_path))
        && let Ok(value) = HeaderValue::try_from(origin)
    {
        return Ok(value);
    }
    let allowed = "an origin is like \"https://app.example.com\", with no path, or \"*\"";
    Err(Error::setting("one of `cors`", given, allowed))
}
