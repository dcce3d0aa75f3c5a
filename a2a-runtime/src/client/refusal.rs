//! Reading why a server said no: an A2A error of either binding, or an HTTP error's reason.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::error::ClientError;
use crate::protocol::error::{CODES, ErrorKind, ProtocolError, excerpt_of};
use crate::protocol::json;

/// More of a failure's body than this is no explanation.
pub(super) const MAX_BODY_BYTES: usize = 64 << 10;
const LONGEST_MESSAGE: usize = 2000;
const A2A_DOMAIN: &str = "a2a-protocol.org";
/// Where platforms, gateways and web frameworks put the reason for an error.
const REASONS: [&str; 7] = [
    "/error/message",
    "/message",
    "/Message",
    "/detail",
    "/error_description",
    "/error",
    "/title",
];
/// A shorter credential is as likely to be an ordinary word of the reason.
const SHORTEST_SECRET: usize = 6;

/// The error of a call whose status is not a success. `sent` has the request's headers.
pub(super) fn of_response(status: StatusCode, body: &[u8], sent: &HeaderMap) -> ClientError {
    let written = json::value_in(&hide_secrets(body, sent)).unwrap_or_default();
    match a2a_error(&written) {
        Some(refusal) => ClientError::Refused(refusal),
        None => of_status(status, body, sent),
    }
}

/// An HTTP error, with the reason that its body gives.
pub(super) fn of_status(status: StatusCode, body: &[u8], sent: &HeaderMap) -> ClientError {
    let text = hide_secrets(body, sent);
    let written = json::value_in(&text).unwrap_or_default();
    let reason = one_line(reason_in(&written).unwrap_or(&text));
    // A gateway's error page says no more than its status.
    let is_telling = !reason.is_empty() && !reason.starts_with('<');
    ClientError::Status {
        code: status.as_u16(),
        reason: is_telling.then_some(reason),
    }
}

/// Gateways use the same shapes for their own errors, with other codes and domains.
fn a2a_error(body: &Value) -> Option<ProtocolError> {
    let error = body.get("error").unwrap_or(body);
    if error["code"].as_i64().is_some_and(i64::is_negative) {
        return of_json_rpc(error);
    }
    of_rest(error)
}

/// Reads the `error` of a JSON-RPC response, if it is one.
pub(super) fn of_json_rpc(error: &Value) -> Option<ProtocolError> {
    let code = error["code"].as_i64()?;
    let details = &error["data"];
    let reason = detail(details, "/reason");
    // Some kinds share a code, and then the reason tells them apart.
    let with_code = || CODES.iter().filter(|codes| codes.json_rpc == code);
    let with_reason = with_code().find(|codes| Some(codes.reason) == reason);
    let Some(codes) = with_reason.or_else(|| with_code().next()) else {
        let mut refusal = refusal(ErrorKind::Internal, error, details);
        refusal.message = format!("{} (its own code is {code})", refusal.message);
        return Some(refusal);
    };
    Some(refusal(codes.kind, error, details))
}

fn of_rest(error: &Value) -> Option<ProtocolError> {
    let details = &error["details"];
    if detail(details, "/domain") != Some(A2A_DOMAIN) {
        return None;
    }
    let reason = detail(details, "/reason")?;
    let codes = CODES.iter().find(|codes| codes.reason == reason)?;
    Some(refusal(codes.kind, error, details))
}

pub(super) fn in_rest_stream(event: &Value) -> ProtocolError {
    a2a_error(event).unwrap_or_else(|| {
        let reason = reason_in(event).unwrap_or("no message");
        ErrorKind::Internal.with_message(one_line(reason))
    })
}

fn refusal(kind: ErrorKind, error: &Value, details: &Value) -> ProtocolError {
    let message = error["message"].as_str().unwrap_or("no message");
    let mut refusal = kind.with_message(excerpt_of(message, LONGEST_MESSAGE));
    refusal.field = detail(details, "/fieldViolations/0/field").map(String::from);
    refusal.task_id = detail(details, "/metadata/taskId").map(String::from);
    refusal.retry_after = detail(details, "/retryDelay").and_then(duration);
    refusal
}

/// Reads protobuf's JSON form, such as `1.5s`.
fn duration(text: &str) -> Option<Duration> {
    let seconds = text.strip_suffix('s')?.parse().ok()?;
    Duration::try_from_secs_f64(seconds).ok()
}

fn detail<'a>(details: &'a Value, pointer: &str) -> Option<&'a str> {
    let mut details = details.as_array()?.iter();
    details.find_map(|detail| detail.pointer(pointer)?.as_str())
}

fn reason_in(body: &Value) -> Option<&str> {
    let mut places = REASONS.iter();
    places.find_map(|pointer| body.pointer(pointer)?.as_str())
}

/// A reason ends up in logs, where a line break could pass for the next entry.
fn one_line(text: &str) -> String {
    let printable = text.replace(char::is_control, " ");
    let words: Vec<_> = printable.split_whitespace().collect();
    excerpt_of(&words.join(" "), LONGEST_MESSAGE)
}

/// Some servers quote the credential that they refuse.
fn hide_secrets(body: &[u8], sent: &HeaderMap) -> String {
    let mut text = String::from_utf8_lossy(body).into_owned();
    for value in sent.values().filter(|value| value.is_sensitive()) {
        // The secret is what follows a scheme such as `Bearer`.
        let value = String::from_utf8_lossy(value.as_bytes());
        if let Some(secret) = value.split_whitespace().next_back() {
            text = hide_secret(&text, secret);
        }
    }
    text
}

pub(super) fn hide_secret(text: &str, secret: &str) -> String {
    if secret.len() < SHORTEST_SECRET {
        return text.to_owned();
    }
    text.replace(secret, "…")
}
