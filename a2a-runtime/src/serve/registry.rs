//! What the attributes enter with `inventory`: skills from other modules, and registered agents.

use std::any::{Any, TypeId};
use std::future::ready;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::settings::Candidate;
use crate::agent::definition::Agent;
use crate::agent::skill::Skill;
use crate::error::{BoxError, Error, FailureKind, Result};

/// The skills of one `#[a2a_skills]` block.
pub struct SkillBlock {
    agent: TypeId,
    skills: fn() -> Box<dyn Any>,
}

impl SkillBlock {
    /// `skills` returns a boxed `Vec<Skill<A>>`.
    pub const fn new<A: Agent>(skills: fn() -> Box<dyn Any>) -> Self {
        Self {
            agent: TypeId::of::<A>(),
            skills,
        }
    }
}

inventory::collect!(SkillBlock);

/// The skills of all `#[a2a_skills]` blocks of a type, in no particular order.
pub fn collected<A: 'static>() -> Vec<Skill<A>> {
    let blocks = inventory::iter::<SkillBlock>().filter(|block| block.agent == TypeId::of::<A>());
    blocks
        .filter_map(|block| (block.skills)().downcast::<Vec<Skill<A>>>().ok())
        .flat_map(|skills| *skills)
        .collect()
}

/// An agent that asked to be in `serve_all`.
pub struct Registration {
    /// The name of its type.
    pub name: &'static str,
    /// Makes it.
    pub build: fn() -> BoxFuture<'static, Result<Candidate>>,
}

inventory::collect!(Registration);

pub(super) async fn registered() -> Result<Vec<Candidate>, Error> {
    let mut all: Vec<_> = inventory::iter::<Registration>().collect();
    all.sort_by_key(|registration| registration.name);
    let mut candidates = Vec::new();
    for Registration { name, build } in all {
        candidates.push(build().await.map_err(|error| {
            Error::caused(
                FailureKind::Setting,
                format!("cannot create the agent `{name}`"),
                error,
            )
        })?);
    }
    Ok(candidates)
}

/// What the function named by `register` may return.
#[diagnostic::on_unimplemented(
    message = "this function does not make a `{A}`",
    label = "returns `{Self}`",
    note = "`register` takes a function with no parameters that returns `Self` or `Result<Self, E>`; it may be async"
)]
pub trait Makes<A, Kind> {
    /// The agent.
    fn made(self) -> BoxFuture<'static, Result<A>>;
}

#[diagnostic::do_not_recommend]
impl<A: Send + 'static> Makes<A, ()> for A {
    fn made(self) -> BoxFuture<'static, Result<A>> {
        Box::pin(ready(Ok(self)))
    }
}

#[diagnostic::do_not_recommend]
impl<A: Send + 'static, E: Into<BoxError>> Makes<A, [(); 1]> for Result<A, E> {
    fn made(self) -> BoxFuture<'static, Result<A>> {
        Box::pin(ready(self.map_err(Into::into)))
    }
}

#[diagnostic::do_not_recommend]
impl<A: 'static, K, F: Future<Output: Makes<A, K>> + Send + 'static> Makes<A, (K,)> for F {
    fn made(self) -> BoxFuture<'static, Result<A>> {
        Box::pin(async {
            let made = self.await.made();
            made.await
        })
    }
}

/// Erases the type of a registered agent.
pub fn candidate<A: Agent, K>(making: impl Makes<A, K>) -> BoxFuture<'static, Result<Candidate>> {
    let made = making.made();
    Box::pin(async { Ok(Candidate::new(&Arc::new(made.await?))) })
}
