//! Checking all settings, then opening the stores and starting the engines.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method};
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::builder::Serve;
use super::mounted::{Mounted, Served};
use super::registry;
use super::settings::{self, Candidate, checked, layered};
use crate::agent::catalog::Catalog;
use crate::auth::Auth;
use crate::engine::card::Cards;
use crate::engine::{Config, Engine};
use crate::environment::variable;
use crate::error::{Error, FailureKind};
use crate::http::{ByteBudget, EXTENSIONS, Endpoint, LEGACY_EXTENSIONS};
use crate::store::{self, Store, StoreChoice};
use crate::syntax;

/// One agent with all its settings settled.
struct Plan {
    catalog: Catalog,
    config: Config,
    prefix: String,
    mount_path: String,
    public_url: Option<String>,
}

impl Serve {
    /// `on_loopback` is whether we listen ourselves, and only on this machine.
    pub(super) async fn start(mut self, on_loopback: bool) -> Result<Mounted, Error> {
        if self.auth.is_none() {
            self.auth = variable("A2A_BEARER_TOKEN")?.map(Auth::bearer);
        }
        if self.store.is_none() {
            self.store = variable("A2A_STORE")?.map(StoreChoice::from);
        }
        self.auth.as_ref().map_or(Ok(()), Auth::validate)?;
        self.tenant
            .as_deref()
            .map(|tenant| checked("`tenant`", tenant, tenant_syntax))
            .transpose()?;
        let cors = cors(&self.cors)?;
        #[cfg(feature = "push")]
        let push = self
            .push
            .as_ref()
            .map(crate::push::Sender::new)
            .transpose()?;
        let plans = self.plans(on_loopback).await?;

        let (mut stores, mut endpoints): (Vec<Arc<dyn Store>>, Vec<Arc<Endpoint>>) =
            Default::default();
        let started = HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now()));
        let started = started
            .map_err(|error| Error::caused(FailureKind::Io, "cannot read the clock", error))?;
        let (uploads, downloads) = (
            ByteBudget::new(self.limits.upload_bytes),
            ByteBudget::new(self.limits.download_bytes),
        );
        for Plan {
            catalog,
            mut config,
            prefix,
            mount_path,
            public_url,
        } in plans
        {
            let store = match (&self.store, stores.first()) {
                (Some(_), Some(shared)) => shared.clone(),
                (choice, _) => {
                    let own = || PathBuf::from(format!(".a2a/{}.db", catalog.id)).into();
                    stores
                        .push_mut(
                            store::open(choice.clone().unwrap_or_else(own), &self.limits).await?,
                        )
                        .clone()
                }
            };
            #[cfg(feature = "push")]
            if let Some(sender) = &push {
                config.webhook_policy = Some(sender.clone());
            }
            config.tenant = self.tenant.clone();
            config.cards = Cards::new(&catalog, config.webhook_policy.is_some(), |card| {
                if let Some(auth) = &self.auth {
                    auth.declare(card, |id| {
                        catalog
                            .skill(id)
                            .map_or(&[], |skill| &skill.declared.scopes)
                    });
                }
            });
            let engine = Engine::launch(catalog, store, config).await?;
            #[cfg(feature = "push")]
            push.iter()
                .for_each(|sender| drop(tokio::spawn(sender.clone().run(Arc::downgrade(&engine)))));
            endpoints.push(Arc::new(Endpoint {
                engine,
                auth: self.auth.clone(),
                prefix,
                mount_path,
                public_url,
                started: started.clone(),
                uploads: uploads.clone(),
                downloads: downloads.clone(),
            }));
        }
        Ok(Mounted(Arc::new(Served {
            endpoints,
            stores,
            cors,
        })))
    }

    async fn plans(&mut self, on_loopback: bool) -> Result<Vec<Plan>, Error> {
        let mut agents = std::mem::take(&mut self.agents);
        if self.with_registered {
            agents.extend(registry::registered().await?);
        }
        agents.sort_by_key(|agent| agent.catalog.id.to_ascii_lowercase());
        let several = self.with_registered || agents.len() > 1;
        if agents.is_empty() {
            return Err(Error::new(
                FailureKind::Setting,
                "there is no agent to serve; mark each one `#[a2a_agent(register)]`",
            ));
        }
        if let Some(pair) = agents
            .windows(2)
            .find(|pair| pair[0].catalog.id.eq_ignore_ascii_case(&pair[1].catalog.id))
        {
            let id = &pair[0].catalog.id;
            return Err(Error::new(
                FailureKind::Setting,
                format!(
                    "two agents have the id `{id}`; give one its own with `#[a2a_agent(id = \"…\")]`"
                ),
            ));
        }
        if let Some(key) = self.for_one_agent.filter(|_| several) {
            return Err(Error::new(
                FailureKind::Setting,
                format!(
                    "`.{key}(..)` fits only one agent; set `{key}` in each one's attribute instead"
                ),
            ));
        }
        if let Some((key, _)) = [("`retention`", self.retention), ("`timeout`", self.timeout)]
            .iter()
            .find(|(_, span)| *span == Some(Duration::ZERO))
        {
            return Err(Error::setting(
                key,
                "0s",
                "it must be longer; leave it unset for no limit",
            ));
        }
        let chosen = layered(&self.settings, &settings::from_environment()?);
        let local = on_loopback
            && agents
                .iter()
                .all(|agent| layered(&chosen, &agent.settings).public_url.is_none());
        let plan = |Candidate {
                        mut catalog,
                        settings,
                    }| {
            self.card_edits
                .iter()
                .for_each(|edit| edit(&mut catalog.about));
            catalog.resolve();
            catalog.validate()?;
            if self.auth.is_none()
                && let Some(skill) = catalog
                    .skills
                    .iter()
                    .find(|it| it.declared.private || !it.declared.scopes.is_empty())
            {
                let id = &skill.id;
                return Err(Error::new(
                    FailureKind::Setting,
                    format!(
                        "the skill `{id}` is private or has scopes, but no caller can sign in; set `.auth(..)`"
                    ),
                ));
            }
            let settings = layered(&chosen, &settings);
            let prefix = if several {
                format!("/{}", catalog.id)
            } else {
                String::new()
            };
            let mount_path = settings::mount_path(&settings)?;
            let public_url = settings::public_url(&settings, &prefix, &mount_path)?;
            let config = Config {
                timeout: self.timeout,
                retention: self.retention,
                ..settings::config(&settings, self.limits.clone(), local)?
            };
            Ok(Plan {
                catalog,
                config,
                prefix,
                mount_path,
                public_url,
            })
        };
        agents.into_iter().map(plan).collect()
    }
}

fn tenant_syntax(tenant: &str) -> Option<&'static str> {
    syntax::id(tenant)
        .or((tenant == "tasks").then_some("that word already stands in the REST paths"))
}

fn cors(origins: &[String]) -> Result<Option<CorsLayer>, Error> {
    let origin = |given: &String| {
        let origin = given.trim().trim_end_matches('/').to_ascii_lowercase();
        let sound = origin == "*"
            || (syntax::public_url(&origin).is_none()
                && origin.matches('/').count() == 2
                && !origin.contains('*'));
        let allowed = "an origin is like \"https://app.example.com\", with no path, or \"*\"";
        HeaderValue::try_from(origin)
            .ok()
            .filter(|_| sound)
            .ok_or_else(|| Error::setting("one of `cors`", given, allowed))
    };
    let origins = origins.iter().map(origin).collect::<Result<Vec<_>, _>>()?;
    Ok((!origins.is_empty()).then(|| {
        CorsLayer::new()
            .allow_origin(if origins.iter().any(|origin| origin == "*") {
                AllowOrigin::any()
            } else {
                AllowOrigin::list(origins)
            })
            .allow_methods([Method::GET, Method::POST, Method::DELETE])
            .allow_headers(AllowHeaders::mirror_request())
            .expose_headers([EXTENSIONS, LEGACY_EXTENSIONS, RETRY_AFTER, WWW_AUTHENTICATE])
            .max_age(Duration::from_secs(3600))
    }))
}
