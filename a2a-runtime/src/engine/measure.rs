//! Counters and histograms, which cost nothing without the `metrics` feature.

use crate::task::run::Run;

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
        use crate::log::record::Record;

        self.running.decrement(1);
        let state = self.run.handle.read(|entries| {
            let mut later = entries.iter().skip(self.run.turn + 1);
            match later
                .find(|it| it.activity().is_some())
                .map(|it| &it.record)
            {
                Some(Record::Status(status)) => status.state.word(),
                Some(Record::Suspended { .. }) => "suspended",
                _ => "interrupted",
            }
        });
        let agent = &self.run.info().scope.agent;
        let skill = &self.run.info().skill;
        let labels = [("agent", agent.clone()), ("skill", skill.clone())];
        metrics::histogram!("a2a_turn_seconds", &labels).record(self.started.elapsed());
        let [agent, skill] = labels;
        metrics::counter!("a2a_turns_total", &[agent, skill, ("state", state.into())]).increment(1);
    }
}
