//! Floor 0: a request's place in a trace, and what all our spans have in common.
//!
//! Spans follow OpenTelemetry's conventions for GenAI. They hold names and counts, never content.

#[cfg(feature = "otel")]
mod otel;

use std::sync::Arc;

use tracing::Span;

/// The target of every span, which the built-in subscriber leaves out unless it is asked.
pub(crate) const SPANS: &str = "a2a_runtime::task";

/// The two headers of W3C Trace Context. Most requests have neither, so it is one pointer.
#[derive(Clone, Debug, Default)]
pub(crate) struct TraceContext(Option<Arc<Headers>>);

#[derive(Debug)]
struct Headers {
    parent: String,
    state: Option<String>,
}

impl TraceContext {
    /// A `tracestate` means nothing without its `traceparent`.
    pub(crate) fn new(parent: Option<String>, state: Option<String>) -> Self {
        Self(parent.map(|parent| Arc::new(Headers { parent, state })))
    }

    pub(crate) fn parent(&self) -> Option<&str> {
        Some(&self.0.as_ref()?.parent)
    }

    pub(crate) fn state(&self) -> Option<&str> {
        self.0.as_ref()?.state.as_deref()
    }
}

#[cfg(not(feature = "otel"))]
impl TraceContext {
    pub(crate) fn adopt(&self, _: &Span) {}

    pub(crate) fn within(&self, _: &Span) -> Self {
        self.clone()
    }
}

/// Marks a span as failed. `kind` is one of a few fixed words, since a cause may quote content.
pub(crate) fn record_failure(span: &Span, kind: &'static str) {
    span.record("error.type", kind);
    span.record("otel.status_code", "error");
}
