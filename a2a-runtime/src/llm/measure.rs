//! The span and the metrics of a model call.

use std::time::Instant;

use tracing::Instrument;
use tracing::field::Empty;

use super::{Completion, Llm, Model, ModelError, ModelErrorKind, Prompt, Tokens};
use crate::trace::{SPANS, TraceContext, record_failure};

const UNNAMED: &str = "unnamed";

impl Llm {
    /// Gets a [reply](Self::reply) as one measured call, however many tries, fallbacks and wrapped
    /// models that takes.
    pub(super) async fn call(
        &self,
        prompt: &mut Prompt,
        tokens: &mut Tokens<'_>,
        trace: &TraceContext,
    ) -> Result<Completion, ModelError> {
        let first_choice = self.name().unwrap_or(UNNAMED);
        let span = tracing::info_span!(
            target: SPANS,
            "chat",
            otel.name = format!("chat {first_choice}"),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.request.model = first_choice,
            gen_ai.response.model = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            "error.type" = Empty,
        );
        let trace = trace.within(&span);
        prompt.traceparent = trace.parent().map(String::from);
        prompt.tracestate = trace.state().map(String::from);

        let started = Instant::now();
        let outcome = self.reply(prompt, tokens).instrument(span.clone()).await;
        let model = tokens.last_model.as_deref().unwrap_or(first_choice);
        count(model, started, &outcome);
        match &outcome {
            Ok(reply) => {
                span.record("gen_ai.response.model", model);
                if let Some(usage) = reply.usage {
                    // OpenTelemetry has no unsigned numbers, and would export these as text.
                    let signed = |tokens: u64| i64::try_from(tokens).unwrap_or(i64::MAX);
                    span.record("gen_ai.usage.input_tokens", signed(usage.input_tokens));
                    span.record("gen_ai.usage.output_tokens", signed(usage.output_tokens));
                }
            }
            Err(error) => record_failure(&span, kind_of(error)),
        }
        outcome
    }
}

fn kind_of(error: &ModelError) -> &'static str {
    match error.kind() {
        ModelErrorKind::PromptTooLong => "prompt_too_long",
        ModelErrorKind::FileRefused => "file_refused",
        ModelErrorKind::Retryable | ModelErrorKind::Final => "failed",
    }
}

#[cfg(not(feature = "metrics"))]
fn count(_: &str, _: Instant, _: &Result<Completion, ModelError>) {}

#[cfg(feature = "metrics")]
fn count(model: &str, started: Instant, outcome: &Result<Completion, ModelError>) {
    let ending = outcome.as_ref().map_or_else(kind_of, |_| "ok");
    metrics::histogram!("a2a_model_seconds", "model" => model.to_owned(), "outcome" => ending)
        .record(started.elapsed());
    let Ok(Completion {
        usage: Some(usage), ..
    }) = outcome
    else {
        return;
    };
    for (kind, tokens) in [
        ("input", usage.input_tokens),
        ("output", usage.output_tokens),
    ] {
        metrics::counter!("a2a_model_tokens_total", "model" => model.to_owned(), "kind" => kind)
            .increment(tokens);
    }
}
