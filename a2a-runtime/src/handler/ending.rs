//! Ending a turn with what its handler returned.

use super::reply::{Rejected, Reply};
use crate::error::{BoxError, Error, FailureKind, chain, describe};
use crate::log::record::Status;
use crate::protocol::task::TaskState;
use crate::task::run::Run;

/// Does nothing if something else has ended the turn first.
pub(crate) fn finish(run: &Run, outcome: Result<Reply, BoxError>) {
    let reply = match outcome {
        Ok(reply) => reply,
        Err(error) => return fail(run, error),
    };
    if let Some(difference) = run.early_ending() {
        return run.mismatch(difference, None);
    }
    if let Some(fault) = reply.fault {
        return fail(run, fault.into());
    }
    match reply.status {
        Some(state) => run.settle(Vec::new(), Status::new(state, reply.parts)),
        None => run.settle(reply.parts, Status::new(TaskState::Completed, Vec::new())),
    }
}

fn fail(run: &Run, error: BoxError) {
    // The log goes on after a step's failure that this code gives up on, so other code handled it.
    let mut causes = chain(&*error).filter_map(|cause| cause.downcast_ref::<Error>());
    if causes.any(|cause| cause.kind() == FailureKind::Step)
        && let Some(difference) = run.early_ending()
    {
        return run.mismatch(difference, Some(describe(&*error)));
    }
    if let Some(reason) = Rejected::reason_in(&*error) {
        let status = Status::new(TaskState::Rejected, vec![reason.into()]);
        return run.settle(Vec::new(), status);
    }
    let id = run.info().id;
    let shown = format!("The agent failed. Its log has the cause, under task {id}.");
    run.fail(shown, Some(describe(&*error)));
}
