//! Opening the stores and starting the engines.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use axum::http::HeaderValue;

use super::builder::Serve;
use super::cors;
use super::mounted::{Mounted, Served, admin_of};
use crate::auth::Auth;
use crate::engine::{Engine, ServerQuotas};
use crate::environment::{switch, variable};
use crate::error::{Error, FailureKind};
use crate::http::Endpoint;
use crate::quota::Quota;
use crate::store::{self, Store, StoreChoice};

impl Serve {
    /// `on_loopback` is whether we listen ourselves, and only on this machine.
    pub(super) async fn start(mut self, on_loopback: bool) -> Result<Mounted, Error> {
        if self.auth.is_none()
            && let Some(token) = variable("A2A_BEARER_TOKEN")?
        {
            let auth = Auth::bearer(token);
            auth.validate("A2A_BEARER_TOKEN")?;
            self.auth = Some(auth);
        }
        if self.store.is_none() {
            self.store = variable("A2A_STORE")?.map(StoreChoice::from);
        }
        if self.answer_in_context.is_none() {
            self.answer_in_context = switch("A2A_ANSWER_IN_CONTEXT")?;
        }
        let cors = cors::layer(&self.cors)?;
        #[cfg(feature = "push")]
        let sender = self
            .push
            .as_ref()
            .map(crate::push::Sender::new)
            .transpose()?;
        let plans = self.plans(on_loopback).await?;

        let started = HeaderValue::try_from(httpdate::fmt_http_date(SystemTime::now()))
            .map_err(|error| Error::caused(FailureKind::Io, "cannot read the clock", error))?;
        let uploads = Quota::new(self.limits.upload_bytes);
        let downloads = Quota::new(self.limits.download_bytes);
        let quotas = ServerQuotas::new(&self.limits);
        let mut stores = Vec::new();
        let mut endpoints = Vec::new();
        for plan in plans {
            let store = self.store_for(&plan.catalog.id, &mut stores).await?;
            let mut config = plan.config;
            config.quotas = quotas.clone();
            #[cfg(feature = "push")]
            if let Some(sender) = &sender {
                crate::push::Sender::check_store(&*store)?;
                config.webhook_policy = Some(sender.clone());
            }
            let engine = Engine::launch(plan.catalog, store, config).await?;
            #[cfg(feature = "push")]
            if let Some(sender) = &sender {
                tokio::spawn(sender.clone().run(Arc::downgrade(&engine)));
            }
            endpoints.push(Arc::new(Endpoint {
                engine,
                auth: self.auth.clone(),
                prefix: plan.prefix,
                mount_path: plan.mount_path,
                public_url: plan.public_url,
                #[cfg(feature = "grpc")]
                offers_grpc: self.offers_grpc,
                started: started.clone(),
                uploads: uploads.clone(),
                downloads: downloads.clone(),
            }));
        }
        let mut routes = axum::Router::new();
        for make in self.routes {
            routes = routes.merge(make(admin_of(&endpoints)));
        }
        Ok(Mounted(Arc::new(Served {
            routes,
            endpoints,
            stores,
            cors,
        })))
    }

    /// All agents share a store that was chosen. By default each has a file of its own.
    async fn store_for(
        &self,
        agent_id: &str,
        opened: &mut Vec<Arc<dyn Store>>,
    ) -> Result<Arc<dyn Store>, Error> {
        let choice = match (&self.store, opened.first()) {
            (Some(_), Some(shared)) => return Ok(shared.clone()),
            (Some(choice), None) => choice.clone(),
            (None, _) => PathBuf::from(format!(".a2a/{agent_id}.db")).into(),
        };
        let store = store::open(choice, &self.limits).await?;
        opened.push(store.clone());
        Ok(store)
    }
}
