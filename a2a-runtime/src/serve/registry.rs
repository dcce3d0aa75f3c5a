//! What the attributes enter with `inventory`: skills from other modules, and registered agents.

use std::any::{Any, TypeId};
use std::future::ready;
use std::marker::PhantomData;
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
    let mut all = Vec::new();
    for block in inventory::iter::<SkillBlock>() {
        if block.agent == TypeId::of::<A>()
            && let Ok(skills) = (block.skills)().downcast::<Vec<Skill<A>>>()
        {
            all.extend(*skills);
        }
    }
    all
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
    // The linker decides the order of `inventory`, and start-up should be the same each time.
    all.sort_by_key(|registration| registration.name);
    let mut candidates = Vec::new();
    for Registration { name, build } in all {
        let candidate = build().await.map_err(|error| {
            let message = format!("cannot create the agent `{name}`");
            Error::caused(FailureKind::Setting, message, error)
        })?;
        candidates.push(candidate);
    }
    Ok(candidates)
}

/// What the function named by `register` may return. `Wrapping` is inferred, and keeps the impls
/// apart.
#[diagnostic::on_unimplemented(
    message = "this function does not make a `{A}`",
    label = "returns `{Self}`",
    note = "`register` takes a function with no parameters that returns `Self` or `Result<Self, E>`; it may be async"
)]
pub trait Makes<A, Wrapping> {
    /// The agent.
    fn made(self) -> BoxFuture<'static, Result<A>>;
}

/// Marks a function that returns the agent itself.
pub struct Bare;
/// Marks a function that returns a `Result`.
pub struct InResult;
/// Marks an async function, whose output is wrapped as `W` says.
pub struct InFuture<W>(PhantomData<W>);

#[diagnostic::do_not_recommend]
impl<A: Send + 'static> Makes<A, Bare> for A {
    fn made(self) -> BoxFuture<'static, Result<A>> {
        Box::pin(ready(Ok(self)))
    }
}

#[diagnostic::do_not_recommend]
impl<A: Send + 'static, E: Into<BoxError>> Makes<A, InResult> for Result<A, E> {
    fn made(self) -> BoxFuture<'static, Result<A>> {
        Box::pin(ready(self.map_err(Into::into)))
    }
}

#[diagnostic::do_not_recommend]
impl<A: 'static, W, F: Future<Output: Makes<A, W>> + Send + 'static> Makes<A, InFuture<W>> for F {
    fn made(self) -> BoxFuture<'static, Result<A>> {
        Box::pin(async {
            let made = self.await.made();
            made.await
        })
    }
}

/// Erases the type of a registered agent.
pub fn candidate<A: Agent, W>(making: impl Makes<A, W>) -> BoxFuture<'static, Result<Candidate>> {
    let made = making.made();
    Box::pin(async {
        let agent = Arc::new(made.await?);
        Ok(Candidate::new(&agent))
    })
}
