//! Finding an agent's card, reading it, and choosing the interface to call.

use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{Response, StatusCode, Url};
use serde::Deserialize;
use serde_json::Value;

use super::builder::{Credentials, VERSION_HEADER};
use super::error::ClientError;
use crate::outbound;
use crate::protocol::card::{AgentCard, Interface, JSON_RPC, WELL_KNOWN_AGENT_CARD_PATH};
use crate::protocol::operation::Version;
use crate::protocol::{json, legacy};

const MAX_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 4;

/// The card at or below a URL, and the address that it came from.
pub(super) async fn fetch(
    http: &reqwest::Client,
    given: &Url,
    credentials: &Credentials,
) -> Result<(Url, AgentCard), ClientError> {
    for url in places(given) {
        let response = get(http, url, credentials).await?;
        match response.status() {
            StatusCode::OK => return Ok((response.url().clone(), read_response(response).await?)),
            StatusCode::NOT_FOUND => {}
            status => return Err(ClientError::Status(status.as_u16())),
        }
    }
    Err(ClientError::BadResponse(format!(
        "there is no card; the base URL is what stands before {WELL_KNOWN_AGENT_CARD_PATH}"
    )))
}

/// Where the card may be, most likely first.
fn places(given: &Url) -> Vec<Url> {
    if given.path().ends_with(".json") {
        return vec![given.clone()];
    }
    let below = |path: &str| {
        let mut url = given.clone();
        url.set_path(&format!("{}{path}", given.path().trim_end_matches('/')));
        url
    };
    vec![below(WELL_KNOWN_AGENT_CARD_PATH), below(legacy::CARD_PATH)]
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
            .headers(credentials.optional_for(&url))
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

async fn read_response(response: Response) -> Result<AgentCard, ClientError> {
    let body = outbound::read_body(response, MAX_BYTES, TIMEOUT)
        .await
        .map_err(ClientError::transport)?;
    let card = json::value_in(&String::from_utf8_lossy(&body)).map_err(invalid_card)?;
    read(card)
}

/// Reads a card of either generation.
pub(super) fn read(mut card: Value) -> Result<AgentCard, ClientError> {
    legacy::client::upgrade_card(&mut card);
    let mut card = AgentCard::deserialize(card).map_err(invalid_card)?;
    for interface in &mut card.supported_interfaces {
        if interface.protocol_version.is_empty() {
            interface.protocol_version = Version::Current.as_str().into();
        }
    }
    Ok(card)
}

fn invalid_card(fault: impl std::fmt::Display) -> ClientError {
    ClientError::BadResponse(format!("its card is not valid: {fault}"))
}

pub(super) fn choose_interface(card: &AgentCard) -> Result<(Version, &Interface), ClientError> {
    for version in [Version::Current, Version::Legacy] {
        for interface in &card.supported_interfaces {
            if interface.protocol_binding.eq_ignore_ascii_case(JSON_RPC)
                && Version::parse(&interface.protocol_version) == Some(version)
            {
                return Ok((version, interface));
            }
        }
    }
    Err(ClientError::bad_response(
        "its card has no JSON-RPC interface for A2A 1.0 or 0.3",
    ))
}
