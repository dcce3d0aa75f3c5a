//! The agent's two cards, and who sees which.

#[cfg(feature = "signing")]
use std::sync::OnceLock;

use crate::agent::catalog::Catalog;
use crate::handler::caller::Caller;
use crate::protocol::card::{AgentCard, Interface, KNOWS_RESENDS};
use crate::protocol::error::{ErrorKind, ProtocolError};
#[cfg(feature = "signing")]
use crate::signing::sign::{SigningKey, signatures};

/// Built once, at start-up. Only the interfaces are left out, because their URLs depend on the
/// address that a request came to.
#[derive(Clone, Default)]
pub(crate) struct Cards {
    public: Card,
    /// With the private skills, if the agent has any.
    extended: Option<Card>,
    /// With any key, the interfaces must be the same for every request.
    #[cfg(feature = "signing")]
    pub(crate) keys: Vec<SigningKey>,
}

#[derive(Clone, Default)]
struct Card {
    plain: AgentCard,
    /// Signed when it is first asked for, so that reading a card costs no signature.
    #[cfg(feature = "signing")]
    signed: OnceLock<Result<AgentCard, ProtocolError>>,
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
            Card {
                plain: card,
                #[cfg(feature = "signing")]
                signed: OnceLock::new(),
            }
        };
        Self {
            public: build(false),
            extended: has_private_skills.then(|| build(true)),
            #[cfg(feature = "signing")]
            keys: Vec::new(),
        }
    }

    /// For an agent that forgets. A caller resends after our crash, which would run its message twice.
    pub(super) fn promise_no_resends(&mut self) {
        for card in std::iter::once(&mut self.public).chain(&mut self.extended) {
            let extensions = &mut card.plain.capabilities.extensions;
            extensions.retain(|extension| extension.uri != KNOWS_RESENDS);
        }
    }

    /// The card that anyone may read.
    pub(crate) fn public(&self, interfaces: Vec<Interface>) -> Result<AgentCard, ProtocolError> {
        self.complete(&self.public, interfaces)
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
        self.complete(card, interfaces)
    }

    fn complete(
        &self,
        card: &Card,
        interfaces: Vec<Interface>,
    ) -> Result<AgentCard, ProtocolError> {
        let mut complete = card.plain.clone();
        complete.supported_interfaces = interfaces;
        #[cfg(feature = "signing")]
        if !self.keys.is_empty() {
            return card.signed.get_or_init(|| self.sign(complete)).clone();
        }
        Ok(complete)
    }

    #[cfg(feature = "signing")]
    fn sign(&self, mut card: AgentCard) -> Result<AgentCard, ProtocolError> {
        card.signatures = signatures(&card, &self.keys).map_err(|error| {
            ErrorKind::Internal.with_message(format!("cannot sign the card: {error}"))
        })?;
        Ok(card)
    }
}
