//! An agent's handlers with the agent's type erased, so that the engine is compiled only once.

use std::any::TypeId;
use std::sync::Arc;

use super::args::Args;
use super::card;
use super::definition::{Agent, id_of, type_name};
use super::returns::OutputFormat;
use super::signature::Signature;
use super::skill::{Call, Declaration, Prepare, Skill};
use crate::protocol::card::AgentCard;
use crate::protocol::error::ProtocolError;

/// A [`Prepare`] that holds its agent.
type BoundPrepare = Box<dyn Fn(&mut Args<'_>) -> Result<Call, ProtocolError> + Send + Sync>;

/// A skill or a tool of an agent that is being served. [`Catalog::resolve`] fills in its media
/// types.
pub(crate) struct Handler {
    pub(crate) id: Arc<str>,
    pub(crate) declared: Declaration,
    pub(crate) signature: Signature,
    /// Decodes the arguments, and gives the call that is ready to run.
    pub(crate) prepare: BoundPrepare,
    pub(super) output: OutputFormat,
    /// The media types that it takes files in.
    pub(crate) file_modes: Vec<String>,
    /// The media types that it takes other parts in.
    pub(crate) modes: Vec<String>,
    /// The media type that stands for the schema of its parameters.
    pub(crate) typed_input: Option<String>,
    /// The media type that stands for the schema of its result.
    pub(crate) typed_output: Option<String>,
    /// The schema of a tool's parameters in the form that models take, once one was offered it.
    #[cfg(feature = "llm")]
    pub(crate) plain_schema: std::sync::OnceLock<serde_json::Value>,
}

pub(crate) struct Catalog {
    pub(crate) id: Arc<str>,
    /// What the agent says of itself, without its skills.
    pub(crate) about: AgentCard,
    /// Sorted by id.
    pub(crate) skills: Vec<Handler>,
    pub(crate) tools: Vec<Handler>,
    /// The URIs of the extensions on its cards, each with whether it is required.
    pub(crate) extensions: Vec<(String, bool)>,
    /// The agent's type and address.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    identity: (TypeId, usize),
}

impl Catalog {
    pub(crate) fn new<A: Agent>(agent: &Arc<A>) -> Self {
        Self::assemble(&**agent, |prepare| {
            let agent = agent.clone();
            Box::new(move |args| prepare(agent.clone(), args))
        })
    }

    /// The card of an agent that is not being served, so that no handler of it is ever called.
    pub(crate) fn card_of<A: Agent>(agent: &A) -> AgentCard {
        let mut catalog = Self::assemble(agent, |_| Box::new(|_| Err(ProtocolError::no_task(""))));
        catalog.resolve();
        catalog.card(false)
    }

    fn assemble<A: Agent>(agent: &A, bind: impl Fn(Prepare<A>) -> BoundPrepare) -> Self {
        let mut about = agent.__declared_card();
        if about.name.trim().is_empty() {
            about.name = type_name::<A>().into();
        }
        card::remove_generated_extensions(&mut about);

        let mut handlers = Vec::new();
        for skill in agent.skills() {
            handlers.push(Handler::new(skill, &bind));
        }
        handlers.sort_by(|one, other| one.id.cmp(&other.id));
        let (tools, skills) = handlers
            .into_iter()
            .partition(|handler| handler.declared.is_tool);
        Self {
            id: id_of(agent, &about.name).into(),
            about,
            skills,
            tools,
            extensions: Vec::new(),
            identity: identity(agent),
        }
    }

    /// Whether it was made from this very value.
    #[cfg(feature = "llm")]
    pub(crate) fn is_of<A: Agent>(&self, agent: &A) -> bool {
        self.identity == identity(agent)
    }

    pub(crate) fn skill(&self, id: &str) -> Option<&Handler> {
        let found = self.skills.binary_search_by(|skill| (*skill.id).cmp(id));
        self.skills.get(found.ok()?)
    }

    /// The skills that a caller may know of.
    pub(crate) fn visible(&self, signed_in: bool) -> impl Iterator<Item = &Handler> + Clone {
        self.skills
            .iter()
            .filter(move |skill| signed_in || !skill.declared.private)
    }
}

impl Handler {
    fn new<A>(skill: Skill<A>, bind: impl Fn(Prepare<A>) -> BoundPrepare) -> Self {
        Self {
            id: skill.declared.card.id.as_str().into(),
            declared: skill.declared,
            signature: skill.signature,
            prepare: bind(skill.prepare),
            output: skill.output,
            file_modes: Vec::new(),
            modes: Vec::new(),
            typed_input: None,
            typed_output: None,
            #[cfg(feature = "llm")]
            plain_schema: std::sync::OnceLock::new(),
        }
    }
}

fn identity<A: Agent>(agent: &A) -> (TypeId, usize) {
    (TypeId::of::<A>(), std::ptr::from_ref(agent).addr())
}
