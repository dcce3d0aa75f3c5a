//! A turn's span, and its counters and histograms, which cost nothing without the `metrics` feature.

use std::sync::Arc;

use tracing::Span;
use tracing::field::Empty;

use crate::log::entry::LogEntry;
use crate::log::record::Record;
use crate::task::run::Run;
use crate::trace::{SPANS, TraceContext, record_failure};

pub(super) fn span(run: &Run, caller: &TraceContext) -> Span {
    let info = run.info();
    let agent = &*info.scope.agent;
    let span = tracing::info_span!(
        target: SPANS,
        "task",
        agent,
        skill = &*info.skill,
        task_id = %info.id,
        context_id = &*info.context_id,
        traceparent = caller.parent(),
        otel.name = format!("invoke_agent {agent}"),
        otel.kind = "server",
        otel.status_code = Empty,
        gen_ai.operation.name = "invoke_agent",
        gen_ai.agent.name = agent,
        gen_ai.conversation.id = &*info.context_id,
        a2a.task.id = %info.id,
        "error.type" = Empty,
    );
    caller.adopt(&span);
    span
}

/// Call this within the turn's span.
pub(super) fn end_span(run: &Run) {
    if let kind @ ("failed" | "rejected") = ending(run) {
        record_failure(&Span::current(), kind);
    }
}

/// A wait that passed in memory is a suspension with its resumption right after it. A real one
/// has what ended it in between.
fn marks_lingering(entries: &[Arc<LogEntry>], number: usize) -> bool {
    let record_at = |number: usize| entries.get(number).map(|entry| &entry.record);
    [number - 1, number].into_iter().any(|first| {
        matches!(
            (record_at(first), record_at(first + 1)),
            (Some(Record::Suspended { .. }), Some(Record::Resumed {}))
        )
    })
}

/// How a turn has ended, in a word.
fn ending(run: &Run) -> &'static str {
    run.handle.read(|entries| {
        let mut later = run.turn + 1..entries.len();
        let last = later.find(|&number| {
            entries[number].activity().is_some() && !marks_lingering(entries, number)
        });
        match last.map(|number| &entries[number].record) {
            Some(Record::Status(status)) => status.state.word(),
            Some(Record::Suspended { .. }) => "suspended",
            _ => "interrupted",
        }
    })
}

#[cfg(not(feature = "metrics"))]
pub(super) fn turn(_: &Run) -> impl Sized {}

/// Measures a turn until the result is dropped.
#[cfg(feature = "metrics")]
pub(super) fn turn(run: &Run) -> impl Sized {
    let running = metrics::gauge!("a2a_running_tasks", "agent" => run.info().scope.agent.clone());
    running.increment(1);
    MeasuredTurn {
        run,
        started: std::time::Instant::now(),
        running,
    }
}

#[cfg(feature = "metrics")]
struct MeasuredTurn<'a> {
    run: &'a Run,
    started: std::time::Instant,
    running: metrics::Gauge,
}

#[cfg(feature = "metrics")]
impl Drop for MeasuredTurn<'_> {
    fn drop(&mut self) {
        self.running.decrement(1);
        let state = ending(self.run);
        let agent = &self.run.info().scope.agent;
        let skill = &self.run.info().skill;
        let labels = [("agent", agent.clone()), ("skill", skill.clone())];
        metrics::histogram!("a2a_turn_seconds", &labels).record(self.started.elapsed());
        let [agent, skill] = labels;
        metrics::counter!("a2a_turns_total", &[agent, skill, ("state", state.into())]).increment(1);
    }
}
