//! A store that halts at chosen commits, so that a test can kill its process exactly there.

use std::future::pending;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use a2a_runtime::store::{
    Append, Pending, Scope, SharedStore, TaskId, TaskLog, TaskQueries, WakeupStore, WebhookStore,
};
use a2a_runtime::{Store, Timestamp};
use futures_util::future::BoxFuture;

pub struct Halting {
    store: Arc<dyn Store>,
    points: AtomicUsize,
    halts_at: Range<usize>,
}

impl Halting {
    /// Point `2n` is before commit number n, and `2n+1` after it.
    pub fn new(store: Arc<dyn Store>, halts_at: Range<usize>) -> Self {
        Self {
            store,
            points: AtomicUsize::new(0),
            halts_at,
        }
    }

    async fn pass_point(&self) {
        let point = self.points.fetch_add(1, Ordering::SeqCst);
        if self.halts_at.contains(&point) {
            eprintln!("halted");
            pending::<()>().await;
        }
    }
}

impl Store for Halting {
    fn append(&self, append: Append) -> Pending<'_, ()> {
        Box::pin(async {
            self.pass_point().await;
            let outcome = self.store.append(append).await;
            self.pass_point().await;
            outcome
        })
    }

    fn describe(&self) -> String {
        self.store.describe()
    }

    fn now(&self) -> Timestamp {
        self.store.now()
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        self.store.read(scope, id, from)
    }

    fn is_durable(&self) -> bool {
        self.store.is_durable()
    }

    fn is_full(&self) -> bool {
        self.store.is_full()
    }

    fn check_writable(&self) -> Pending<'_, ()> {
        self.store.check_writable()
    }

    fn queries(&self) -> &dyn TaskQueries {
        self.store.queries()
    }

    fn wakeups(&self) -> &dyn WakeupStore {
        self.store.wakeups()
    }

    fn webhooks(&self) -> Option<&dyn WebhookStore> {
        self.store.webhooks()
    }

    fn replicas(&self) -> Option<&dyn SharedStore> {
        self.store.replicas()
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        self.store.close()
    }
}
