//! Fetching the card at or below a URL.

use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{Response, StatusCode, Url};
use serde_json::Value;

use super::builder::{Credentials, VERSION_HEADER};
use super::error::ClientError;
use super::{card, refusal};
use crate::outbound;
use crate::protocol::card::WELL_KNOWN_AGENT_CARD_PATH;
use crate::protocol::operation::Version;
use crate::protocol::{json, legacy};

const MAX_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 4;

/// The card, and the address that it came from.
pub(super) async fn fetch_card(
    http: &reqwest::Client,
    given: &Url,
    credentials: &Credentials,
) -> Result<(Url, Value), ClientError> {
    // For a path that they do not know, gateways answer anything from 400 to a web page. So only
    // an outage ends the search, and the first other failure is reported if nothing is found.
    let mut first_failure = None;
    for url in places(given) {
        let is_guess = url == *given && !is_json_file(given);
        match fetch_json(http, url, credentials).await {
            Ok((url, written)) if !is_guess || looks_like_a_card(&written) => {
                return Ok((url, written));
            }
            Ok(_) => {}
            Err(error) if error.is_retryable() && !is_guess => return Err(error),
            Err(error) => {
                let is_telling = match error {
                    ClientError::Status {
                        code: 401 | 403, ..
                    } => true,
                    ClientError::Status { code: 404, .. } => false,
                    _ => !is_guess,
                };
                if is_telling {
                    first_failure.get_or_insert(error);
                }
            }
        }
    }
    Err(first_failure.unwrap_or_else(|| {
        let places = format!("at that URL, nor below it at {WELL_KNOWN_AGENT_CARD_PATH}");
        ClientError::BadResponse(format!("there is no card {places}"))
    }))
}

/// Where the card may be, most likely first.
fn places(given: &Url) -> Vec<Url> {
    if is_json_file(given) {
        return vec![given.clone()];
    }
    let below = |path: &str| {
        let mut url = given.clone();
        url.set_path(&format!("{}{path}", given.path().trim_end_matches('/')));
        url
    };
    vec![
        below(WELL_KNOWN_AGENT_CARD_PATH),
        below(legacy::CARD_PATH),
        given.clone(),
    ]
}

fn is_json_file(url: &Url) -> bool {
    url.path().ends_with(".json")
}

/// A base URL may answer with JSON of another kind, such as its health.
fn looks_like_a_card(written: &Value) -> bool {
    let keys = ["supportedInterfaces", "supported_interfaces", "url"];
    keys.iter().any(|key| written.get(key).is_some())
}

async fn fetch_json(
    http: &reqwest::Client,
    url: Url,
    credentials: &Credentials,
) -> Result<(Url, Value), ClientError> {
    let response = get(http, url, credentials).await?;
    let url = response.url().clone();
    let status = response.status();
    if status != StatusCode::OK {
        let body = outbound::read_body(response, refusal::MAX_BODY_BYTES, TIMEOUT).await;
        let sent = credentials.headers_for(&url);
        return Err(refusal::of_status(status, &body.unwrap_or_default(), &sent));
    }
    let body = outbound::read_body(response, MAX_BYTES, TIMEOUT)
        .await
        .map_err(ClientError::transport)?;
    let written = json::value_in(&String::from_utf8_lossy(&body)).map_err(card::invalid)?;
    Ok((url, written))
}

/// Follows redirects by hand, so that each origin gets only the credentials that it may see.
async fn get(
    http: &reqwest::Client,
    mut url: Url,
    credentials: &Credentials,
) -> Result<Response, ClientError> {
    for _ in 0..=MAX_REDIRECTS {
        let response = http
            .get(url.clone())
            .headers(credentials.headers_for(&url))
            .header(VERSION_HEADER, Version::Current.as_str())
            .timeout(TIMEOUT)
            .send()
            .await
            .map_err(|error| ClientError::transport(error.without_url()))?;
        match redirect_target(&response) {
            Some(target) => url = target,
            None => return Ok(response),
        }
    }
    Err(ClientError::bad_response("its card redirects too often"))
}

fn redirect_target(response: &Response) -> Option<Url> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(LOCATION)?.to_str().ok()?;
    response.url().join(location).ok()
}
