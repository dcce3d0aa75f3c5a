//! Joining our spans to those of other processes.

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceId};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::TraceContext;

impl TraceContext {
    /// Makes a span that has not yet been entered a child of the sender's.
    pub(crate) fn adopt(&self, span: &Span) {
        if !span.is_disabled()
            && let Some(sender) = self.sender()
        {
            // This fails only if the program exports no traces.
            let _ = span.set_parent(Context::new().with_remote_span_context(sender));
        }
    }

    /// What to send with a call that is made in this span. A span that is not exported would leave
    /// a hole in the trace, so the call then has the parent that we had.
    pub(crate) fn within(&self, span: &Span) -> Self {
        if span.is_disabled() {
            return self.clone();
        }
        let context = span.context();
        let exported = context.span();
        let own = exported.span_context();
        if !own.is_valid() {
            return self.clone();
        }
        let flags = own.trace_flags() & TraceFlags::SAMPLED;
        let parent = format!("00-{}-{}-{flags:02x}", own.trace_id(), own.span_id());
        let state = match own.trace_state().header() {
            // One that OpenTelemetry cannot read may still mean something further on.
            header if header.is_empty() => self.state().map(String::from),
            header => Some(header),
        };
        Self::new(Some(parent), state)
    }

    fn sender(&self) -> Option<SpanContext> {
        let mut fields = self.parent()?.split('-').skip(1);
        let trace = TraceId::from_hex(fields.next()?).ok()?;
        let span = SpanId::from_hex(fields.next()?).ok()?;
        let flags = TraceFlags::new(u8::from_str_radix(fields.next()?, 16).ok()?);
        let state = self.state().and_then(|state| state.parse().ok());
        let is_remote = true;
        let sender = SpanContext::new(trace, span, flags, is_remote, state.unwrap_or_default());
        Some(sender)
    }
}
