//! Running the handlers that are not async.

use std::panic::{AssertUnwindSafe, catch_unwind};

use futures_util::future::BoxFuture;

use crate::blocking_pool::RunningHandler;
use crate::error::Result;
use crate::handler::panic::panicked;
use crate::handler::reply::Reply;
use crate::handler::turn::Turn;

/// Runs a handler that is not async on the blocking pool.
pub fn blocking(
    turn: Turn,
    handler: impl FnOnce(Turn) -> Result<Reply> + Send + 'static,
) -> BoxFuture<'static, Result<Reply>> {
    Box::pin(async {
        let span = tracing::Span::current();
        let work = move || {
            let _running = RunningHandler::new();
            // When the pool is full a job waits in its queue, where a cancel cannot drop it.
            if turn.is_canceled() {
                return Ok(Reply::default());
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| span.in_scope(|| handler(turn))));
            outcome.unwrap_or_else(|panic| Err(panicked(panic)))
        };
        tokio::task::spawn_blocking(work).await?
    })
}

/// Finishes on the handler's own thread, since a stream that it returned may borrow from there.
pub fn block_on(turn: &Turn, finish: impl Future<Output = Result<Reply>>) -> Result<Reply> {
    turn.run().handle.tasks.runtime.block_on(async {
        tokio::select! {
            biased;
            reply = finish => reply,
            () = turn.run().over() => Ok(Reply::default()),
        }
    })
}
