//! Checking the agents and their settings, before any store is opened.

use std::time::Duration;

use super::builder::Serve;
use super::registry;
use super::settings::{self, Candidate, layered};
use crate::agent::catalog::Catalog;
use crate::agent::definition::Settings;
use crate::engine::Config;
use crate::engine::card::Cards;
use crate::error::{Error, FailureKind};
use crate::syntax;

/// One agent, with every setting decided.
pub(super) struct Plan {
    pub(super) catalog: Catalog,
    pub(super) config: Config,
    pub(super) prefix: String,
    pub(super) mount_path: String,
    pub(super) public_url: Option<String>,
}

impl Serve {
    pub(super) async fn plans(&mut self, on_loopback: bool) -> Result<Vec<Plan>, Error> {
        let mut agents = std::mem::take(&mut self.agents);
        if self.with_registered {
            agents.extend(registry::registered().await?);
        }
        agents.sort_by_key(|agent| agent.catalog.id.to_ascii_lowercase());
        check_ids(&agents)?;
        let has_several = self.with_registered || agents.len() > 1;
        self.check_shared_settings(has_several)?;

        let overrides = layered(&self.settings, &settings::from_environment()?);
        for agent in &mut agents {
            agent.settings = layered(&overrides, &agent.settings);
        }
        // A public URL means that a proxy brings strangers to the loopback address.
        let is_public = agents
            .iter()
            .any(|agent| agent.settings.public_url.is_some());
        let local = on_loopback && !is_public;

        let mut plans = Vec::new();
        for mut agent in agents {
            self.complete_catalog(&mut agent.catalog)?;
            self.check_sign_in(&agent.catalog)?;
            let prefix = if has_several {
                format!("/{}", agent.catalog.id)
            } else {
                String::new()
            };
            let mount_path = settings::mount_path(&agent.settings)?;
            plans.push(Plan {
                public_url: settings::public_url(&agent.settings, &prefix, &mount_path)?,
                config: self.engine_config(&agent.catalog, &agent.settings, local)?,
                catalog: agent.catalog,
                prefix,
                mount_path,
            });
        }
        Ok(plans)
    }

    /// What an engine needs to run an agent with no server around it, and no environment. A test
    /// chooses its callers itself, so it needs no `auth`.
    #[cfg(feature = "testing")]
    pub(crate) fn plan_for_test(&self, mut agent: Candidate) -> Result<(Catalog, Config), Error> {
        self.check_shared_settings(false)?;
        self.complete_catalog(&mut agent.catalog)?;
        let settings = layered(&self.settings, &agent.settings);
        let mut config = self.engine_config(&agent.catalog, &settings, true)?;
        config.flows_linger = false;
        Ok((agent.catalog, config))
    }

    fn check_shared_settings(&self, has_several: bool) -> Result<(), Error> {
        if let Some(auth) = &self.auth {
            auth.validate("`auth`")?;
        }
        if let Some(tenant) = &self.tenant {
            syntax::check("`tenant`", tenant, tenant_syntax)?;
        }
        #[cfg(feature = "grpc")]
        if has_several && self.offers_grpc && self.tenant.is_some() {
            let message = "over gRPC the `tenant` of each of several agents is its id, \
                so `.grpc()` and `.tenant(..)` do not go together here";
            return Err(Error::new(FailureKind::Setting, message));
        }
        if has_several && let Some(key) = self.single_agent_setting {
            let message = format!(
                "`.{key}(..)` fits only one agent; set `{key}` in each one's attribute instead"
            );
            return Err(Error::new(FailureKind::Setting, message));
        }
        for (name, duration) in [("`retention`", self.retention), ("`timeout`", self.timeout)] {
            if duration == Some(Duration::ZERO) {
                let allowed = "it must be longer; leave it unset for no limit";
                return Err(Error::setting(name, "0s", allowed));
            }
        }
        Ok(())
    }

    /// Applies the builder's changes to the card, fills in the defaults, and checks the result.
    fn complete_catalog(&self, catalog: &mut Catalog) -> Result<(), Error> {
        for edit in &self.card_edits {
            edit(&mut catalog.about);
        }
        catalog.resolve();
        catalog.validate()
    }

    fn check_sign_in(&self, catalog: &Catalog) -> Result<(), Error> {
        for skill in &catalog.skills {
            let needs_sign_in = skill.declared.private || !skill.declared.scopes.is_empty();
            if needs_sign_in && self.auth.is_none() {
                let message = format!(
                    "the skill `{}` is private or has scopes, but no caller can sign in; \
                     set `.auth(..)`",
                    skill.id
                );
                return Err(Error::new(FailureKind::Setting, message));
            }
        }
        Ok(())
    }

    fn engine_config(
        &self,
        catalog: &Catalog,
        settings: &Settings,
        local: bool,
    ) -> Result<Config, Error> {
        let mut config = settings::config(settings, self.limits.clone(), local)?;
        config.timeout = self.timeout;
        config.admit = self.admit.clone();
        config.retention = self.retention;
        config.answer_in_context = self.answer_in_context.unwrap_or(false);
        config.tenant = self.tenant.clone();
        config.cards = Cards::new(catalog, self.offers_webhooks(), |card| {
            if let Some(auth) = &self.auth {
                auth.declare(card, |id| scopes_of(catalog, id));
            }
        });
        #[cfg(feature = "signing")]
        {
            // Otherwise the card's URL comes from `Host`, and we would sign whatever a caller sent.
            if !self.signing_keys.is_empty() && settings.public_url.is_none() {
                let message = "`sign_card` needs the address that the card will name; \
                               set `public_url` or A2A_PUBLIC_INVOKE_URL";
                return Err(Error::new(FailureKind::Setting, message));
            }
            config.cards.keys = self.signing_keys.clone();
        }
        Ok(config)
    }

    fn offers_webhooks(&self) -> bool {
        #[cfg(feature = "push")]
        return self.push.is_some();
        #[cfg(not(feature = "push"))]
        false
    }
}

fn scopes_of<'a>(catalog: &'a Catalog, skill_id: &str) -> &'a [String] {
    match catalog.skill(skill_id) {
        Some(skill) => &skill.declared.scopes,
        None => &[],
    }
}

/// `agents` is sorted by id. An id names a file, and some file systems ignore case.
fn check_ids(agents: &[Candidate]) -> Result<(), Error> {
    if agents.is_empty() {
        let message = "there is no agent to serve; mark each one `#[a2a_agent(register)]`";
        return Err(Error::new(FailureKind::Setting, message));
    }
    for pair in agents.windows(2) {
        let id = &pair[0].catalog.id;
        if id.eq_ignore_ascii_case(&pair[1].catalog.id) {
            let advice = "give one its own with `#[a2a_agent(id = \"…\")]`";
            let message = format!("two agents have the id `{id}`; {advice}");
            return Err(Error::new(FailureKind::Setting, message));
        }
    }
    Ok(())
}

fn tenant_syntax(tenant: &str) -> Option<&'static str> {
    if tenant == "tasks" {
        return Some("that word already stands in the REST paths");
    }
    syntax::id(tenant)
}
