//! A handler, with what the card says about it.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::args::Args;
use super::params::Params;
use super::returns::{IntoReply, OutputFormat, ReturnKind};
use super::signature::Signature;
use crate::error::Result;
use crate::handler::reply::Reply;
use crate::handler::turn::Turn;
use crate::protocol::card::SkillCard;
use crate::protocol::error::ProtocolError;

/// A handler whose arguments have been decoded.
pub type Call = Box<dyn FnOnce(Turn) -> BoxFuture<'static, Result<Reply>> + Send>;

/// Decodes a handler's arguments. That is apart from the call, so that bad input starts no task.
pub(crate) type Prepare<A> =
    Box<dyn Fn(Arc<A>, &mut Args<'_>) -> Result<Call, ProtocolError> + Send + Sync>;

/// The id of the handler that takes what no other skill is named for.
pub(crate) const DEFAULT_SKILL: &str = "run";

/// What the attributes say about a handler.
#[derive(Clone, Debug, Default)]
pub(crate) struct Declaration {
    /// Its entry on the card. Empty fields get their defaults.
    pub(crate) card: SkillCard,
    /// What a caller needs to use it.
    pub(crate) scopes: Vec<String>,
    /// Whether anonymous callers are kept from it.
    pub(crate) private: bool,
    /// Whether it is `run`.
    pub(crate) is_default: bool,
    /// Whether it takes `&mut Flow`.
    pub(crate) is_flow: bool,
    /// Whether it is for the agent's model instead of its callers.
    pub(crate) is_tool: bool,
    /// Whether the caller has to approve each call of this tool.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(crate) confirm: bool,
}

/// One handler of an agent of type `A`. The attributes make these; [`Skill::new`] is for an
/// [`Agent`](crate::Agent) that is implemented by hand.
pub struct Skill<A> {
    pub(super) declared: Declaration,
    pub(super) signature: Signature,
    pub(super) output: OutputFormat,
    pub(super) prepare: Prepare<A>,
}

impl<A: Send + Sync + 'static> Skill<A> {
    /// A skill that reads its input from the turn, and returns any [`IntoReply`]. The id `run` makes
    /// it the default handler.
    ///
    /// ```
    /// use std::sync::Arc;
    ///
    /// use a2a_runtime::{Skill, Turn};
    ///
    /// struct Greeter {
    ///     greeting: String,
    /// }
    ///
    /// async fn greet(agent: Arc<Greeter>, turn: Turn) -> String {
    ///     format!("{}, {}!", agent.greeting, turn.text())
    /// }
    ///
    /// let skill = Skill::new("greet", "Greets someone by name", greet);
    /// ```
    pub fn new<F, K: ReturnKind>(
        id: &str,
        description: &str,
        handler: impl Fn(Arc<A>, Turn) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output: IntoReply<K>> + Send + 'static,
    {
        let card = SkillCard {
            id: id.into(),
            description: description.into(),
            ..SkillCard::default()
        };
        let declared = Declaration {
            card,
            is_default: id == DEFAULT_SKILL,
            ..Declaration::default()
        };
        let mut params = Params::default();
        params.add_context(true);

        let handler = Arc::new(handler);
        let prepare: Prepare<A> = Box::new(move |agent, _| {
            let handler = handler.clone();
            Ok(Box::new(move |turn| {
                Box::pin(async move {
                    // What it returned need not be `Send`, so it must be gone by the next await.
                    let reply = handler(agent, turn.clone()).await.into_reply(&turn);
                    reply.await
                })
            }))
        });
        Self::assemble(declared, params, K::output_format(), prepare)
    }

    pub(crate) fn assemble(
        declared: Declaration,
        params: Params,
        output: OutputFormat,
        prepare: Prepare<A>,
    ) -> Self {
        Self {
            signature: params.into_signature(declared.is_default),
            declared,
            output,
            prepare,
        }
    }
}

impl<A> fmt::Debug for Skill<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Skill")
            .field(&self.declared.card.id)
            .finish()
    }
}
