//! The `Agent` trait.

use std::sync::Arc;

use super::skill::Skill;
use crate::protocol::card::AgentCard;

/// An agent. [`#[a2a_agent]`](crate::a2a_agent) implements this, and so can you:
///
/// ```
/// use a2a_runtime::{Agent, AgentCard, Skill, Turn};
///
/// struct Shout;
///
/// impl Agent for Shout {
///     fn card(&self) -> AgentCard {
///         AgentCard { name: "shout".into(), ..AgentCard::default() }
///     }
///
///     fn skills(&self) -> Vec<Skill<Self>> {
///         let shout = |_agent, turn: Turn| async move { turn.text().to_uppercase() };
///         vec![Skill::new("run", "Shouts back", shout)]
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an agent",
    label = "not an agent",
    note = "put `#[a2a_agent]` on the impl block that has its `run` or `#[skill]` methods"
)]
pub trait Agent: Send + Sync + Sized + 'static {
    /// What the agent says about itself. Serving fills in the skills, the interfaces, the
    /// capabilities and any empty field that has a default.
    fn card(&self) -> AgentCard;

    /// Its handlers.
    fn skills(&self) -> Vec<Skill<Self>>;

    /// Its own choices for settings. The environment and the builder win over them.
    fn settings(&self) -> Settings {
        Settings::default()
    }

    /// The card with nothing but the author's own choices. The attribute's `card` has the defaults
    /// filled in, where a choice that equals its default could not be told from none.
    #[doc(hidden)]
    fn __declared_card(&self) -> AgentCard {
        self.card()
    }
}

/// The settings that an agent can choose for itself, beside those on its card.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// Names the agent's stored rows, and its prefix among several agents.
    pub id: Option<String>,
    /// The path of the endpoint.
    pub mount_path: Option<String>,
    /// The address of the endpoint as callers reach it.
    pub public_url: Option<String>,
    /// `auto` or `fixed`.
    pub tape_mode: Option<String>,
    /// The start of the name of each `auto` tape.
    pub tape_prefix: Option<String>,
    /// The name of the `fixed` tape.
    pub tape_name: Option<String>,
}

/// An agent, or an `Arc` of one, which lets the rest of the program keep using it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an agent",
    label = "not an agent",
    note = "put `#[a2a_agent]` on the impl block that has its `run` or `#[skill]` methods"
)]
pub trait IntoAgent {
    /// The agent's type.
    type Agent: Agent;

    /// The agent, shared.
    fn into_agent(self) -> Arc<Self::Agent>;
}

#[diagnostic::do_not_recommend]
impl<A: Agent> IntoAgent for A {
    type Agent = A;

    fn into_agent(self) -> Arc<A> {
        Arc::new(self)
    }
}

#[diagnostic::do_not_recommend]
impl<A: Agent> IntoAgent for Arc<A> {
    type Agent = A;

    fn into_agent(self) -> Self {
        self
    }
}

/// The id that an agent chose, else its name as a slug, else that of its type.
pub(crate) fn id_of<A: Agent>(agent: &A, name: &str) -> String {
    let chosen = agent.settings().id;
    chosen
        .or_else(|| slug(name))
        .or_else(|| slug(type_name::<A>()))
        .unwrap_or_else(|| "agent".into())
}

/// As in `front-desk`. `None` if the text has no ASCII letter or digit.
fn slug(text: &str) -> Option<String> {
    let words: Vec<_> = text
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        return None;
    }
    let mut slug = words.join("-").to_ascii_lowercase();
    slug.truncate(100);
    Some(slug)
}

/// A type's name without its path and its generic arguments.
pub(crate) fn type_name<A>() -> &'static str {
    let full = std::any::type_name::<A>();
    let path = full.split('<').next().unwrap_or(full);
    path.rsplit("::").next().unwrap_or(path)
}
