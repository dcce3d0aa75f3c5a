//! A handler, with what the card says about it.

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::params::{Args, Params, Signature};
use super::returns::{IntoReply, Kind, Output};
use crate::error::Result;
use crate::handler::reply::Reply;
use crate::handler::turn::Turn;
use crate::protocol::card::SkillCard;
use crate::protocol::error::ProtocolError;

/// A handler whose arguments have been decoded.
pub type Call = Box<dyn FnOnce(Turn) -> BoxFuture<'static, Result<Reply>> + Send>;

pub(crate) type Prepare<A> =
    Box<dyn Fn(Arc<A>, &mut Args<'_>) -> Result<Call, ProtocolError> + Send + Sync>;

/// The id of the handler that takes what no other skill is named for.
pub(crate) const DEFAULT_SKILL: &str = "run";

/// What the attributes say about a handler.
#[derive(Clone, Debug, Default)]
pub struct Declared {
    /// Its entry on the card. Empty fields get their defaults.
    pub card: SkillCard,
    /// What a caller needs to use it.
    pub scopes: Vec<String>,
    /// Whether anonymous callers are kept from it.
    pub private: bool,
    /// Whether it is `run`.
    pub is_default: bool,
    /// Whether it takes `&mut Flow`.
    pub is_flow: bool,
    /// Whether it is for the agent's model instead of its callers.
    pub is_tool: bool,
}

/// One handler of an agent of type `A`. The attributes make these; [`Skill::new`] is for an
/// [`Agent`](crate::Agent) that is implemented by hand.
pub struct Skill<A> {
    pub(crate) declared: Declared,
    pub(crate) signature: Signature,
    pub(crate) output: Output,
    pub(crate) prepare: Prepare<A>,
}

impl<A: Send + Sync + 'static> Skill<A> {
    /// A skill that reads its input from the turn. The id `run` makes it the default handler.
    pub fn new<F, K: Kind>(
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
        let declared = Declared {
            card,
            is_default: id == DEFAULT_SKILL,
            ..Declared::default()
        };
        let handler = Arc::new(handler);
        let prepare: Prepare<A> = Box::new(move |agent, _| {
            let handler = handler.clone();
            Ok(Box::new(move |turn| {
                Box::pin(async move {
                    let finish = handler(agent, turn.clone()).await.finish(&turn);
                    finish.await
                })
            }))
        });
        Self::assemble(declared, Params::new(true), K::output(), prepare)
    }

    pub(crate) fn assemble(
        declared: Declared,
        params: Params,
        output: Output,
        prepare: Prepare<A>,
    ) -> Self {
        Self {
            signature: params.finish(declared.is_default),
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
