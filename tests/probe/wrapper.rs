//! A store that differs from another in a few methods.

use std::ops::Deref;

use a2a_runtime::store::{
    Append, Pending, Scope, SharedStore, TaskId, TaskLog, TaskQueries, WakeupStore, WebhookStore,
};
use a2a_runtime::{Store, Timestamp};
use futures_util::future::BoxFuture;

/// The methods of [`Store`] that some test changes. Each forwards to `inner` by default.
pub trait Wrapper: Send + Sync + 'static {
    fn inner(&self) -> &dyn Store;

    fn now(&self) -> Timestamp {
        self.inner().now()
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        self.inner().append(append)
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        self.inner().read(scope, id, from)
    }

    fn wakeups(&self) -> &dyn WakeupStore {
        self.inner().wakeups()
    }

    fn webhooks(&self) -> Option<&dyn WebhookStore> {
        self.inner().webhooks()
    }
}

/// Makes a store of a [`Wrapper`].
pub struct Wrapped<W>(pub W);

impl<W> Deref for Wrapped<W> {
    type Target = W;

    fn deref(&self) -> &W {
        &self.0
    }
}

impl<W: Wrapper> Store for Wrapped<W> {
    fn now(&self) -> Timestamp {
        self.0.now()
    }

    fn append(&self, append: Append) -> Pending<'_, ()> {
        self.0.append(append)
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        self.0.read(scope, id, from)
    }

    fn wakeups(&self) -> &dyn WakeupStore {
        self.0.wakeups()
    }

    fn webhooks(&self) -> Option<&dyn WebhookStore> {
        self.0.webhooks()
    }

    fn describe(&self) -> String {
        self.inner().describe()
    }

    fn is_durable(&self) -> bool {
        self.inner().is_durable()
    }

    fn is_full(&self) -> bool {
        self.inner().is_full()
    }

    fn check_writable(&self) -> Pending<'_, ()> {
        self.inner().check_writable()
    }

    fn queries(&self) -> &dyn TaskQueries {
        self.inner().queries()
    }

    fn replicas(&self) -> Option<&dyn SharedStore> {
        self.inner().replicas()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.inner().close()
    }
}
