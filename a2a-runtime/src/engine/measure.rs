//! Counters and histograms, which cost nothing without the `metrics` feature.

use crate::handler::run::Run;

#[cfg(not(feature = "metrics"))]
pub(super) fn turn(_: &Run) -> impl Sized {}

/// Measures a turn until the result is dropped.
#[cfg(feature = "metrics")]
pub(super) fn turn(run: &Run) -> impl Sized {
    struct Measured<'a>(&'a Run, std::time::Instant, metrics::Gauge);

    impl Drop for Measured<'_> {
        fn drop(&mut self) {
            let Self(run, started, running) = self;
            running.decrement(1);
            let ended = run.journal.log().entries[run.turn..]
                .iter()
                .find(|entry| entry.record.settles())
                .cloned();
            let state = ended
                .and_then(|entry| entry.record.state())
                .map_or("interrupted", |state| state.word());
            let (agent, skill) = (&run.journal.info.scope.agent, &run.journal.info.skill);
            metrics::counter!("a2a_turns_total", "agent" => agent.clone(), "skill" => skill.clone(), "state" => state)
                .increment(1);
            metrics::histogram!("a2a_turn_seconds", "agent" => agent.clone(), "skill" => skill.clone())
                .record(started.elapsed());
        }
    }

    let running =
        metrics::gauge!("a2a_running_tasks", "agent" => run.journal.info.scope.agent.clone());
    running.increment(1);
    Measured(run, std::time::Instant::now(), running)
}
