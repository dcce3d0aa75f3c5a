//! Handlers that are replayed from their task's log.

mod step;
mod wait;
mod work;

use std::fmt;
use std::future::pending;
use std::sync::Arc;

pub use self::wait::Wait;
use super::turn::Turn;
use crate::error::{Error, FailureKind};
use crate::log::path::ActionKind;
use crate::task::action::Action;

/// Lets a handler wait for an answer, a time or a signal and go on, across restarts and replicas.
///
/// After each wait, and each restart, the handler runs again **from the top**. Recorded steps and
/// waits return at once; all other code runs again. Put whatever has an effect, or may give
/// another result next time, in a [`step`](Self::step).
pub struct Flow {
    turn: Turn,
    /// Kept by a branch and by the branches of that, so that replay knows when it is dropped.
    branches: Vec<Arc<Action>>,
    /// Made where no flow may be used. The first use reports it.
    is_misplaced: bool,
}

impl Flow {
    /// A flow of its own, for running steps and waits beside others.
    ///
    /// ```
    /// # use a2a_runtime::prelude::*;
    /// # async fn trip(flow: &mut Flow) -> Result<()> {
    /// let mut hotel = flow.branch("hotel");
    /// let mut flight = flow.branch("flight");
    /// let (room, seat) = tokio::try_join!(
    ///     hotel.step("book", async |_key| Ok(12)),
    ///     flight.step("book", async |_key| Ok(34)),
    /// )?;
    /// # Ok(()) }
    /// ```
    ///
    /// Join or race branches within the handler. They cannot be spawned, because the runtime has
    /// to see when all of the handler waits.
    pub fn branch(&mut self, name: &str) -> Flow {
        let mut branch = Flow {
            turn: self.turn.clone(),
            branches: self.branches.clone(),
            is_misplaced: true,
        };
        if let Ok(action) = self.next_action(ActionKind::Branch, name)
            && action.reach().is_ok()
        {
            branch.turn = self.turn.within(action.id());
            branch.branches.push(Arc::new(action));
            branch.is_misplaced = false;
        }
        branch
    }

    /// Counts this flow's next action of a kind and a name.
    fn next_action(&self, kind: ActionKind, name: &str) -> Result<Action, Error> {
        let run = self.turn.run();
        let own = self.turn.action();
        // Inside a step the task could not be suspended, and on another task it would be too soon.
        let is_in_place = run
            .current_action()
            .is_some_and(|current| run.is_within(own, current));
        if self.is_misplaced || !is_in_place {
            let fault = format!(
                "`{name}` cannot run here: a flow or a branch has to be awaited by its handler, \
                 and not inside a step or on a spawned task"
            );
            return Err(Error::new(FailureKind::Setting, fault));
        }
        run.action(own, kind, name)
    }

    /// A handler could swallow the error of a turn that is over and go on to further effects. So
    /// it gets none, and stays pending until it is dropped.
    async fn unless_over<T>(&self, error: Error) -> Result<T, Error> {
        let run = self.turn.run();
        if run.is_over() && run.current_action().is_some() {
            pending::<()>().await;
        }
        Err(error)
    }
}

/// So that a chat or a remote call takes a flow as it takes a turn.
impl AsRef<Turn> for Flow {
    fn as_ref(&self) -> &Turn {
        &self.turn
    }
}

/// What a handler can take as `&mut`.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `&mut {Self}`",
    label = "not `Flow`",
    note = "only `&mut Flow` is passed by mutable reference; take data by value"
)]
pub trait Replayed: Sized {
    /// The flow of the code that this turn is for.
    fn begin(turn: &Turn) -> Self;
}

impl Replayed for Flow {
    fn begin(turn: &Turn) -> Self {
        Self {
            turn: turn.clone(),
            branches: Vec::new(),
            is_misplaced: false,
        }
    }
}

impl fmt::Debug for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Flow").field(&self.turn).finish()
    }
}
