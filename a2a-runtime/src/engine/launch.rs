//! Starting an engine and its background work.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::admission::Admission;
use super::read_limit::ReadLimit;
use super::resends::{self, Resends};
use super::streams::{self, OpenStreams};
use super::{Config, Engine, STOPPED, recovery, retention, wakeups};
use crate::agent::catalog::Catalog;
use crate::error::{Error, FailureKind};
use crate::handler::panic::note_locations;
use crate::store::{SharedStore, Store, StoreError};
use crate::task::open_tasks::OpenTasks;

impl Engine {
    pub(crate) async fn launch(
        catalog: impl Into<Arc<Catalog>>,
        store: Arc<dyn Store>,
        mut config: Config,
    ) -> Result<Arc<Self>, Error> {
        note_locations();
        let catalog = catalog.into();
        let unreadable = |error| {
            let message = format!("cannot recover from the store ({})", store.describe());
            Error::caused(FailureKind::Store, message, error)
        };
        if !store.is_durable() || config.limits.resend_window.is_zero() {
            config.cards.promise_no_resends();
        }
        let resends = recent_messages(&*store, &catalog.id, config.limits.resend_window)
            .await
            .map_err(unreadable)?;
        let engine = Arc::new(Self {
            catalog,
            tasks: OpenTasks::new(store.clone(), config.quotas.open_task_bytes.clone()),
            resends: Mutex::new(resends),
            admission: Admission::new(&config.limits),
            read_limit: ReadLimit::new(),
            streams: OpenStreams::default(),
            config,
        });
        match store.replicas() {
            Some(replicas) => join_replicas(&engine, replicas).await,
            // No other process can be running them, so all working tasks are ours to settle.
            None => engine.recover_all(true, STOPPED).await,
        }
        .map_err(unreadable)?;

        let weak = Arc::downgrade(&engine);
        tokio::spawn(recovery::keep_recovering(weak.clone()));
        tokio::spawn(recovery::keep_watching_commits(weak.clone()));
        tokio::spawn(streams::keep_checking(weak.clone()));
        tokio::spawn(wakeups::keep_waking(weak.clone()));
        tokio::spawn(retention::keep_checking_waiting_tasks(weak.clone()));
        if let Some(idle) = engine.config.retention {
            tokio::spawn(retention::keep_expiring(weak, idle));
        }
        Ok(engine)
    }
}

async fn recent_messages(
    store: &dyn Store,
    agent: &str,
    window: Duration,
) -> Result<Resends, StoreError> {
    let since = store.now().minus(window);
    let latest_first = store
        .queries()
        .resend_keys(agent, since, resends::CAPACITY)
        .await?;
    let mut resends = Resends::new(window);
    for (key, task) in latest_first.into_iter().rev() {
        resends.insert(key, task);
    }
    Ok(resends)
}

#[cfg(feature = "replicas")]
async fn join_replicas(engine: &Arc<Engine>, replicas: &dyn SharedStore) -> Result<(), StoreError> {
    super::replicas::join(engine, replicas).await
}

#[cfg(not(feature = "replicas"))]
async fn join_replicas(_: &Arc<Engine>, _: &dyn SharedStore) -> Result<(), StoreError> {
    let fault = "a store that replicas share needs the `replicas` feature of a2a-runtime";
    Err(StoreError::Failed(fault.into()))
}

/// Background work holds its engine weakly, and ends when that is dropped or begins to stop.
pub(super) fn while_serving(engine: &Weak<Engine>) -> Option<Arc<Engine>> {
    engine.upgrade().filter(|engine| !engine.is_stopping())
}
