//! Other agents that ours delegates to.
//!
//! An `exchange` is one recorded message to a `remote`, with the outcome of its turn. A call is one
//! exchange, and a delegation is as many as the remote has questions. `follow` waits for that
//! outcome, `history` reads earlier ones from the log, and `cancel` stops the remote tasks that
//! nobody waits for any more.

mod cancel;
mod exchange;
mod file;
mod follow;
mod history;
mod remote;

use std::sync::Arc;

use futures_util::future::try_join_all;

use self::exchange::Exchange;
pub(crate) use self::exchange::Purpose;
#[cfg(feature = "llm")]
pub(crate) use self::exchange::is_circle;
pub use self::remote::Remote;
use crate::error::{Error, FailureKind};
use crate::handler::question;
use crate::handler::turn::Turn;
use crate::log::path::ActionKind;
use crate::protocol::answer::Answer;
use crate::protocol::message::Message;
use crate::task::action::Action;

/// The agents that ours can delegate to. Pass them to a chat's `tools`, or
/// [`delegate`](Self::delegate) to one yourself. The default is none.
#[derive(Clone, Debug, Default)]
pub struct Remotes(pub(crate) Arc<[Arc<Remote>]>);

impl Remotes {
    /// Checks the agents and fetches their cards. One that is down is tried again in the
    /// background, and whenever it is called.
    ///
    /// # Errors
    ///
    /// If a name, an address or a credential cannot be used.
    pub async fn new(remotes: impl IntoIterator<Item = Remote>) -> Result<Self, Error> {
        let remotes: Vec<Remote> = remotes.into_iter().collect();
        for (place, remote) in remotes.iter().enumerate() {
            remote.check(&remotes[..place])?;
        }
        let remotes: Arc<[_]> = remotes.into_iter().map(Arc::new).collect();
        try_join_all(remotes.iter().map(Remote::first_contact)).await?;
        cancel::register(&remotes);
        Ok(Self(remotes))
    }

    /// Has the agent with this name do a task, and returns how that ended. Each of its questions
    /// goes to our caller, and the answer straight back.
    ///
    /// In a flow it runs once, whatever restarts meanwhile.
    ///
    /// # Errors
    ///
    /// As [`call`](Self::call), and if the remote task is gone when its question is answered.
    pub fn delegate<T: AsRef<Turn>, M: Into<Message>>(
        &self,
        flow: &T,
        name: &str,
        message: M,
    ) -> impl Future<Output = Result<Answer, Error>> + Send + use<T, M> {
        let turn = flow.as_ref().clone();
        let message = message.into();
        // Counted now, because `select!` polls in another order in each run.
        let begun = self.find(name).and_then(|remote| {
            let writer = turn.tape().writer();
            let branch = turn.run().action(writer, ActionKind::Branch, name)?;
            branch.reach()?;
            Ok((remote, branch))
        });
        async move {
            let (remote, branch) = begun?;
            relay_to_the_end(&turn, &remote, &branch, message).await
        }
    }

    /// Sends a message to the agent with this name, and waits for the end of its turn, which may be
    /// a question for you to deal with.
    ///
    /// The remote conversation is that of this turn's conversation: the message answers the remote
    /// task that an earlier `call` left waiting, and else goes to its context. Canceling the turn
    /// cancels the task.
    ///
    /// # Errors
    ///
    /// If there is no such agent, or it refuses the message or stays out of reach. Agents that
    /// delegate in a circle give a [`Rejected`](crate::Rejected). A remote task that fails is an
    /// `Ok`, so look at the answer's state.
    pub fn call<T: AsRef<Turn>, M: Into<Message>>(
        &self,
        turn: &T,
        name: &str,
        message: M,
    ) -> impl Future<Output = Result<Answer, Error>> + Send + use<T, M> {
        let message = message.into();
        let exchange = self.exchange(turn.as_ref(), name, Purpose::Call);
        async move { exchange?.run(message).await }
    }

    pub(crate) fn exchange(
        &self,
        turn: &Turn,
        name: &str,
        purpose: Purpose,
    ) -> Result<Exchange, Error> {
        Exchange::new(turn, turn.tape().writer(), self.find(name)?, purpose)
    }

    fn find(&self, name: &str) -> Result<Arc<Remote>, Error> {
        let found = self.0.iter().find(|remote| remote.name == name);
        found.cloned().ok_or_else(|| {
            let fault = format!("there is no remote agent {name:?}");
            Error::new(FailureKind::Setting, fault)
        })
    }
}

async fn relay_to_the_end(
    turn: &Turn,
    remote: &Arc<Remote>,
    branch: &Action,
    mut message: Message,
) -> Result<Answer, Error> {
    let mut purpose = Purpose::Delegate;
    loop {
        let exchange = Exchange::new(turn, branch.id(), remote.clone(), purpose)?;
        let answer = exchange.run(message).await?;
        if !answer.state().is_waiting() {
            return Ok(answer);
        }
        let asking = turn
            .run()
            .action(branch.id(), ActionKind::Question, &remote.name)?;
        message = question::relay(asking, &answer).await?;
        purpose = Purpose::Relay;
    }
}
