//! What the conversations with one agent under test share: its engine, its store and its clock.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::calls;
use crate::admin::{Admin, TaskDetails};
use crate::agent::catalog::Catalog;
use crate::engine::{Config, Engine};
use crate::error::{Error, FailureKind};
use crate::log::record::Record;
use crate::serve::builder::Serve;
use crate::serve::settings::Candidate;
use crate::store::{Clock, memory_with_clock};
use crate::sync::lock;

pub(super) struct TestServer {
    pub(super) settings: Serve,
    /// Stands for its URL.
    #[cfg(feature = "client")]
    pub(super) address: String,
    /// A restart replaces it.
    engine: Mutex<Arc<Engine>>,
    clock: Arc<Clock>,
}

impl TestServer {
    pub(super) async fn start(mut settings: Serve) -> Result<Arc<Self>, Error> {
        let Ok([agent]) = <[Candidate; 1]>::try_from(std::mem::take(&mut settings.agents)) else {
            let message = "`.test()` runs one agent; give each its own `serve(agent).test()`";
            return Err(Error::new(FailureKind::Setting, message));
        };
        let (catalog, config) = settings.plan_for_test(agent)?;
        let (store, clock) = memory_with_clock(&config.limits);
        let engine = Engine::launch(catalog, store, config).await?;
        Ok(Arc::new(Self {
            settings,
            #[cfg(feature = "client")]
            address: crate::protocol::timestamp::fresh_id(),
            engine: Mutex::new(engine),
            clock,
        }))
    }

    pub(super) fn engine(&self) -> Arc<Engine> {
        lock(&self.engine).clone()
    }

    pub(super) fn admin(&self) -> Admin {
        Admin::new([self.engine()])
    }

    /// Crashes, and starts this agent on the same store.
    pub(super) async fn restart(&self, catalog: Arc<Catalog>, config: Config) -> Result<(), Error> {
        let old = self.engine();
        old.crash();
        let new = Engine::launch(catalog, old.tasks.store.clone(), config).await?;
        *lock(&self.engine) = new;
        Ok(())
    }

    /// Moves its clock, and those of the agents that this task has called.
    pub(super) async fn jump(self: &Arc<Self>, task: &str, span: Duration) {
        let mut servers = self.callees(task).await;
        servers.push(self.clone());
        for server in servers {
            server.clock.advance(span);
            server.engine().nudge_all();
        }
    }

    /// Runs what is due here and at the agents that this task has called. Returns how long it is
    /// until more falls due. [`Engine::run_all_due`] says what work is not waited for.
    pub(super) async fn run_all_due(
        self: &Arc<Self>,
        task: &str,
        horizon: Duration,
    ) -> Result<Option<Duration>, Error> {
        // A callee's answer lets the task go on, and its next call may set a timer.
        for callee in self.callees(task).await {
            callee.run_own_due("", horizon).await?;
        }
        let mut next = self.run_own_due(task, horizon).await?;
        for callee in self.callees(task).await {
            let its_next = callee.run_own_due("", horizon).await?;
            next = next.into_iter().chain(its_next).min();
        }
        Ok(next)
    }

    async fn run_own_due(&self, task: &str, horizon: Duration) -> Result<Option<Duration>, Error> {
        let horizon = self.clock.now().plus(horizon);
        let engine = self.engine();
        let next = engine.run_all_due(task, horizon, calls::is_parked).await?;
        Ok(next.map(|next| next.since(self.clock.now())))
    }

    /// The other agents under test that this task has called, directly or through others.
    async fn callees(self: &Arc<Self>, task: &str) -> Vec<Arc<Self>> {
        let mut callees: Vec<Arc<Self>> = Vec::new();
        let mut unread = vec![(self.clone(), task.to_owned())];
        while let Some((server, task)) = unread.pop() {
            let is_known = callees.iter().any(|known| Arc::ptr_eq(known, &server));
            if !is_known && !Arc::ptr_eq(self, &server) {
                callees.push(server.clone());
            }
            for called in server.tasks_called_by(&task).await {
                if let Some(callee) = calls::server_of(&called) {
                    unread.push((callee, called));
                }
            }
        }
        callees
    }

    async fn tasks_called_by(&self, task: &str) -> Vec<String> {
        let Ok(TaskDetails(log)) = self.admin().task(task).await else {
            return Vec::new();
        };
        let mut called = Vec::new();
        for entry in &log.entries {
            if let Record::RemoteCall(call) = &entry.record {
                called.extend(call.task_id.clone());
            }
        }
        called.sort();
        called.dedup();
        called
    }
}
