//! Running a handler apart from the request that started it.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use tracing::Instrument;

use super::{CallContext, Engine, Outcome, measure};
use crate::agent::catalog::Handler;
use crate::agent::skill::Call;
use crate::handler::reply::panicked;
use crate::handler::run::{Run, Start};
use crate::handler::turn::Turn;
use crate::log::entry::{LogEntry, Record};
use crate::protocol::error::ErrorKind;
use crate::task::handle::{Log, TaskHandle};

/// A place among the running tasks.
pub(super) struct Slot(Arc<Engine>);

impl Drop for Slot {
    fn drop(&mut self) {
        if self.0.running.fetch_sub(1, Ordering::SeqCst) == 1
            && self.0.stopping.load(Ordering::SeqCst)
        {
            self.0.drained.notify_waiters();
        }
    }
}

impl Engine {
    pub(super) fn admit(self: &Arc<Self>) -> Outcome<Slot> {
        let (others, most) = (
            self.running.fetch_add(1, Ordering::SeqCst),
            self.config.limits.running_tasks,
        );
        let slot = Slot(self.clone());
        if self.stopping.load(Ordering::SeqCst) {
            return Err(ErrorKind::Unavailable.with_message("the server is shutting down"));
        }
        if others >= most {
            let message = format!(
                "the agent is at its limit of {most} running tasks (`running_tasks`); try again later"
            );
            return Err(ErrorKind::Unavailable.with_message(message));
        }
        Ok(slot)
    }

    pub(super) fn begin(
        &self,
        journal: &Arc<TaskHandle>,
        log: &mut Log,
        opening: Record,
        skill: &Handler,
        origin: &CallContext,
    ) -> Run {
        let CallContext {
            caller,
            traceparent,
            ..
        } = origin.clone();
        let start = Start {
            caller,
            traceparent,
            output_limit: self.config.limits.output_bytes,
            is_flow: skill.declared.is_flow,
        };
        Run::begin(journal, log, opening, start)
    }

    /// With `ahead`, the handler starts before its message is committed.
    pub(super) fn drive(&self, run: Run, skill: &Handler, call: Call, slot: Slot, ahead: bool) {
        let info = &run.journal.info;
        let span = tracing::info_span!(
            target: "a2a_runtime::task",
            "task",
            agent = &*info.scope.agent,
            skill = &*info.skill,
            task_id = %info.id,
            context_id = &*info.context_id,
            traceparent = run.traceparent.as_deref(),
        );
        let (run, typed_output) = (Arc::new(run), skill.typed_output.clone());
        let work = async move {
            let (engine, journal) = (&slot.0, &run.journal);
            if !ahead && (journal.committed(run.turn).await.is_err() || run.is_over()) {
                return;
            }
            let _measured = measure::turn(&run);
            let mut handler =
                AssertUnwindSafe(call(Turn::new(run.clone(), engine.catalog.clone())))
                    .catch_unwind();
            let outcome = match (&mut handler).now_or_never() {
                Some(outcome) => outcome,
                None => {
                    journal.commit();
                    let stopped = Box::pin(engine.stopped(&run));
                    tokio::select! {
                        biased;
                        () = stopped => return,
                        outcome = &mut handler => outcome,
                    }
                }
            };
            let mut outcome = outcome.unwrap_or_else(|panic| Err(panicked(panic)));
            if let (Ok(reply), Some(mode)) = (&mut outcome, typed_output)
                && let [data] = &mut reply.parts[..]
            {
                data.media_type = Some(mode);
            }
            run.finish(outcome);
        };
        self.tasks.runtime.spawn(work.instrument(span));
    }

    /// Ends when the turn is over or out of time.
    async fn stopped(&self, run: &Run) {
        let timed_out = async {
            let Some(limit) = self.config.timeout else {
                return pending().await;
            };
            let spent = running_time(&run.journal.log().entries);
            tokio::time::sleep(limit.saturating_sub(spent)).await;
            run.fail(
                format!("The task ran for longer than its limit of {limit:?} (`timeout`)."),
                None,
            );
        };
        tokio::select! {
            biased;
            () = run.over() => {}
            () = timed_out => {}
        }
    }
}

/// Leaves out the time spent waiting for an answer, or for a restart.
fn running_time(entries: &[Arc<LogEntry>]) -> Duration {
    let ran = |pair: &&[Arc<LogEntry>]| {
        !matches!(pair[1].record, Record::Message(_) | Record::Resumed {})
    };
    entries
        .windows(2)
        .filter(ran)
        .map(|pair| pair[1].at.since(pair[0].at))
        .sum()
}
