//! The agent's two cards, and who sees which.

use crate::agent::catalog::Catalog;
use crate::handler::caller::Caller;
use crate::protocol::card::{AgentCard, Interface};
use crate::protocol::error::{ErrorKind, ProtocolError};

/// Built once, at start-up. Only the interfaces are left out, because their URLs depend on the
/// address that a request came to.
#[derive(Clone, Default)]
pub(crate) struct Cards {
    public: AgentCard,
    /// With the private skills, if the agent has any.
    extended: Option<AgentCard>,
}

impl Cards {
    /// `declare_security` adds the credentials that the server asks for, which the engine does
    /// not know.
    pub(crate) fn new(
        catalog: &Catalog,
        offers_webhooks: bool,
        declare_security: impl Fn(&mut AgentCard),
    ) -> Self {
        let has_private_skills = catalog.skills.iter().any(|skill| skill.declared.private);
        let build = |with_private_skills| {
            let mut card = catalog.card(with_private_skills);
            card.capabilities.push_notifications = offers_webhooks;
            card.capabilities.extended_agent_card = has_private_skills;
            declare_security(&mut card);
            card
        };
        Self {
            public: build(false),
            extended: has_private_skills.then(|| build(true)),
        }
    }

    /// The card that anyone may read.
    pub(crate) fn public(&self, interfaces: Vec<Interface>) -> AgentCard {
        with_interfaces(&self.public, interfaces)
    }

    /// The card for callers who have signed in.
    pub(super) fn extended(
        &self,
        caller: &Caller,
        interfaces: Vec<Interface>,
    ) -> Result<AgentCard, ProtocolError> {
        let Some(card) = &self.extended else {
            let message = "the agent has no extended card";
            return Err(ErrorKind::UnsupportedOperation.with_message(message));
        };
        if caller.id().is_none() {
            let message = "the extended card needs a credential";
            return Err(ErrorKind::Unauthenticated.with_message(message));
        }
        Ok(with_interfaces(card, interfaces))
    }
}

fn with_interfaces(card: &AgentCard, interfaces: Vec<Interface>) -> AgentCard {
    let mut card = card.clone();
    card.supported_interfaces = interfaces;
    card
}
