//! The request headers that A2A and W3C Trace Context define.

use std::borrow::Cow;

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};

use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::legacy;
use crate::protocol::operation::Version;
use crate::trace::TraceContext;

const VERSION: HeaderName = HeaderName::from_static("a2a-version");
pub(crate) const EXTENSIONS: HeaderName = HeaderName::from_static("a2a-extensions");
pub(crate) const LEGACY_EXTENSIONS: HeaderName = HeaderName::from_static(legacy::EXTENSIONS_HEADER);
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");
/// It is stored with the message. Trace Context asks that at least 512 bytes are passed on.
const TRACESTATE_BYTES: usize = 1024;

/// The items of a header that is a comma-separated list, and may be repeated.
pub(super) fn list_items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let values = headers.get_all(name).into_iter();
    values
        .filter_map(|value| value.to_str().ok())
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .filter(|item| !item.is_empty())
}

pub(super) fn requested_extensions(headers: &HeaderMap) -> Vec<String> {
    list_items(headers, EXTENSIONS)
        .chain(list_items(headers, LEGACY_EXTENSIONS))
        .map(String::from)
        .collect()
}

/// The version that a request states, in its header or else in its query.
pub(crate) fn stated_version(parts: &Parts) -> Result<Option<Version>, ProtocolError> {
    let stated = match parts.headers.get(VERSION) {
        Some(value) => String::from_utf8_lossy(value.as_bytes()),
        None => version_in_query(parts).unwrap_or_default(),
    };
    if stated.trim().is_empty() {
        return Ok(None);
    }
    match Version::parse(&stated) {
        Some(version) => Ok(Some(version)),
        None => {
            let message = format!("A2A {:?} is not served; 1.0 and 0.3 are", excerpt(&stated));
            Err(ErrorKind::VersionNotSupported.with_message(message))
        }
    }
}

fn version_in_query(parts: &Parts) -> Option<Cow<'_, str>> {
    let mut pairs = form_urlencoded::parse(parts.uri.query()?.as_bytes());
    let (_, value) = pairs.find(|(name, _)| name.eq_ignore_ascii_case(VERSION.as_str()))?;
    Some(value)
}

/// A malformed header is ignored, as Trace Context asks.
pub(super) fn trace_context(headers: &HeaderMap) -> TraceContext {
    match headers.get(TRACEPARENT).map(|value| value.to_str()) {
        Some(Ok(parent)) if is_traceparent(parent) => {
            TraceContext::new(Some(parent.into()), tracestate(headers))
        }
        _ => TraceContext::default(),
    }
}

/// Members that do not fit are left out whole. The newest come first.
fn tracestate(headers: &HeaderMap) -> Option<String> {
    let mut members = Vec::new();
    let mut room = TRACESTATE_BYTES;
    for member in list_items(headers, TRACESTATE) {
        if member.len() < room {
            room -= member.len() + 1;
            members.push(member);
        }
    }
    (!members.is_empty()).then(|| members.join(","))
}

fn is_traceparent(value: &str) -> bool {
    let fields: Vec<_> = value.splitn(5, '-').collect();
    let [version, trace_id, parent_id, flags] = fields[..] else {
        return false;
    };
    let is_id = |id: &str, digits| is_hex(id, digits) && id.bytes().any(|digit| digit != b'0');
    is_hex(version, 2)
        && version != "ff"
        && is_id(trace_id, 32)
        && is_id(parent_id, 16)
        && is_hex(flags, 2)
}

fn is_hex(field: &str, digits: usize) -> bool {
    let is_digit = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    field.len() == digits && field.bytes().all(is_digit)
}
