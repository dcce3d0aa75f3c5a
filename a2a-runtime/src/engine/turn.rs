//! Running a handler, apart from the request that started it.

use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;
use tracing::Instrument;

use super::admission::Slot;
use super::{CallContext, Engine, measure};
use crate::agent::catalog::Handler;
use crate::agent::skill::Call;
use crate::error::Result;
use crate::handler::ending::finish;
use crate::handler::panic::panicked;
use crate::handler::reply::Reply;
use crate::handler::turn::{Turn, TurnData};
use crate::log::entry::{Activity, LogEntry, permitted_messages};
use crate::log::record::Record;
use crate::task::run::Run;
use crate::task::state::TurnOptions;

/// A handler with its arguments, which has been admitted.
pub(super) struct ReadyHandler<'a> {
    pub(super) skill: &'a Handler,
    pub(super) call: Call,
    pub(super) slot: Slot,
}

impl Engine {
    pub(super) fn turn_options(&self, skill: &Handler) -> TurnOptions {
        TurnOptions {
            is_flow: skill.declared.is_flow,
            output_limit: self.config.limits.output_bytes,
            opens_conversation: false,
        }
    }

    /// With `runs_ahead`, the handler starts before its message is committed.
    pub(super) fn spawn_turn(
        &self,
        run: Run,
        handler: ReadyHandler<'_>,
        context: &CallContext,
        runs_ahead: bool,
    ) {
        let ReadyHandler { skill, call, slot } = handler;
        let span = measure::span(&run, &context.trace);
        let is_traced = !span.is_disabled();
        let turn = Turn::new(TurnData {
            input: run.handle.read(|entries| input_of(skill, entries)),
            run: run.clone(),
            caller: context.caller.clone(),
            trace: context.trace.within(&span),
            catalog: self.catalog.clone(),
            addressed: OnceLock::new(),
        });
        let typed_output = skill.typed_output.clone();

        let work = async move {
            let engine = &slot.engine;
            if !runs_ahead && (run.handle.committed(run.turn).await.is_err() || run.is_over()) {
                return;
            }
            let _measured = measure::turn(&run);
            if let Some(outcome) = engine.run_handler(&run, call, turn, &slot).await {
                finish(&run, label_result(outcome, typed_output));
            }
            if let Some(mismatch) = run.found_mismatch() {
                Box::pin(engine.give_up_turn(&run, mismatch)).await;
            }
            if is_traced {
                measure::end_span(&run);
            }
        };
        self.tasks.runtime.spawn(work.instrument(span));
    }

    /// `None` if the turn was over first. The handler has been dropped either way.
    async fn run_handler(
        &self,
        run: &Run,
        call: Call,
        turn: Turn,
        slot: &Slot,
    ) -> Option<Result<Reply>> {
        let mut handler = pin!(AssertUnwindSafe(call(turn)).catch_unwind());
        let outcome = match run.poll_once(handler.as_mut()) {
            Some(outcome) => outcome,
            // Boxed, so that a handler which ends at once does not pay for the size of this.
            None => {
                Box::pin(async {
                    tokio::select! {
                        biased;
                        () = self.fail_at_timeout(run) => None,
                        outcome = run.drive(handler, || slot.may_linger()) => outcome.ok(),
                    }
                })
                .await?
            }
        };
        Some(outcome.unwrap_or_else(|panic| Err(panicked(panic))))
    }

    async fn fail_at_timeout(&self, run: &Run) {
        let Some(limit) = self.config.timeout else {
            return pending().await;
        };
        let allowed = limit.saturating_sub(run.handle.read(running_time));
        let started = Instant::now();
        let mut left = allowed;
        while !left.is_zero() {
            tokio::time::sleep(left).await;
            let spent = started.elapsed().saturating_sub(run.time_lingered());
            left = allowed.saturating_sub(spent);
        }
        let shown = format!("The task ran for longer than its limit of {limit:?} (`timeout`).");
        run.fail(shown, None);
    }
}

/// The entry with the message that a handler is given.
fn input_of(skill: &Handler, entries: &[Arc<LogEntry>]) -> Arc<LogEntry> {
    // A flow always sees its first message, or an answer could be taken for the request.
    if !skill.declared.is_flow
        && let Some((number, _)) = permitted_messages(entries).next_back()
    {
        return entries[number].clone();
    }
    entries[0].clone()
}

/// Gives a typed skill's result the media type that the card has for its schema.
fn label_result(mut outcome: Result<Reply>, media_type: Option<String>) -> Result<Reply> {
    if let Ok(reply) = &mut outcome
        && let [data] = &mut reply.parts[..]
        && media_type.is_some()
    {
        data.media_type = media_type;
    }
    outcome
}

/// Leaves out the time spent waiting, and the time between a crash and the restart.
fn running_time(entries: &[Arc<LogEntry>]) -> Duration {
    let mut total = Duration::ZERO;
    let mut is_running = false;
    // Whoever resumes a task first records the waits that have ended, so the time before such an
    // entry may be that of a crash.
    let mut doubtful = Duration::ZERO;
    for pair in entries.windows(2) {
        if let Some(activity) = pair[0].activity() {
            is_running = activity == Activity::Running;
        }
        if is_running {
            doubtful += pair[1].at.since(pair[0].at);
        }
        match &pair[1].record {
            Record::Signal(_) | Record::Woke { .. } => {}
            record if record.follows_crash() => doubtful = Duration::ZERO,
            _ => total += std::mem::take(&mut doubtful),
        }
    }
    total
}
