//! `check_store` passes our stores, and catches wrong ones.

use std::sync::Arc;

use a2a_runtime::store::{
    self, Append, Due, Pending, Scope, Signal, Store, StoreError, StoredSignal, TaskId, TaskLog,
    WakeupStore, WebhookStore,
};
use a2a_runtime::testing::check_store;
use a2a_runtime::{Limits, Timestamp};

use crate::support::wrapper::{Wrapped, Wrapper};
use crate::support::*;

on_every_store!(our_store_keeps_the_contract);

async fn our_store_keeps_the_contract(place: Place) {
    let open = async || store::open(&place.name, &Limits::default()).await;
    if let Err(error) = check_store(open).await {
        panic!("{error:#}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mistake {
    None,
    FreezesTime,
    DropsPaths,
    IgnoresLength,
    HidesConflicts,
    IgnoresOwner,
    #[cfg_attr(not(feature = "push"), expect(dead_code))]
    DropsTheWebhook,
    WakesEarly,
    SkipsNoOwner,
    LosesSignalIds,
    KeepsNoWebhooks,
}

/// The memory store, with one mistake.
struct Mistaken {
    inner: Arc<dyn Store>,
    mistake: Mistake,
}

async fn wrapped(mistake: Mistake) -> a2a_runtime::Result<Arc<dyn Store>, a2a_runtime::Error> {
    let inner = store::open("memory", &Limits::default()).await?;
    Ok(Arc::new(Wrapped(Mistaken { inner, mistake })))
}

impl Wrapper for Mistaken {
    fn inner(&self) -> &dyn Store {
        &*self.inner
    }

    fn now(&self) -> Timestamp {
        match self.mistake {
            Mistake::FreezesTime => Timestamp(1),
            _ => self.inner.now(),
        }
    }

    fn append(&self, mut append: Append) -> Pending<'_, ()> {
        match self.mistake {
            Mistake::DropsPaths => {
                for entry in &mut append.entries {
                    Arc::make_mut(entry).path = store::Path::default();
                }
            }
            Mistake::IgnoresLength if append.first > Some(0) => append.first = None,
            Mistake::DropsTheWebhook => append.webhook = None,
            _ => {}
        }
        Box::pin(async move {
            match self.inner.append(append).await {
                Err(StoreError::Conflict) if self.mistake == Mistake::HidesConflicts => Ok(()),
                outcome => outcome,
            }
        })
    }

    fn read<'a>(&'a self, scope: &'a Scope, id: TaskId, from: u64) -> Pending<'a, Option<TaskLog>> {
        Box::pin(async move {
            if self.mistake == Mistake::IgnoresOwner
                && let Some(scope) = self.inner.queries().scope_of(&scope.agent, id).await?
            {
                return self.inner.read(&scope, id, from).await;
            }
            self.inner.read(scope, id, from).await
        })
    }

    fn wakeups(&self) -> &dyn WakeupStore {
        self
    }

    fn webhooks(&self) -> Option<&dyn WebhookStore> {
        match self.mistake {
            Mistake::KeepsNoWebhooks => None,
            _ => self.inner.webhooks(),
        }
    }
}

impl WakeupStore for Mistaken {
    fn due<'a>(
        &'a self,
        agent: &'a str,
        now: Timestamp,
        limit: usize,
        skipped: &'a [Arc<str>],
    ) -> Pending<'a, Due> {
        let early = i64::from(self.mistake == Mistake::WakesEarly);
        let skipped = match self.mistake {
            Mistake::SkipsNoOwner => &[],
            _ => skipped,
        };
        self.inner
            .wakeups()
            .due(agent, Timestamp(now.0 + early), limit, skipped)
    }

    fn put_signal<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        signal: &'a Signal,
        limit: usize,
    ) -> Pending<'a, bool> {
        let mut signal = signal.clone();
        if self.mistake == Mistake::LosesSignalIds {
            signal.id = None;
        }
        Box::pin(async move {
            self.inner
                .wakeups()
                .put_signal(scope, task, &signal, limit)
                .await
        })
    }

    fn signals<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<StoredSignal>> {
        self.inner.wakeups().signals(scope, task)
    }
}

#[tokio::test]
async fn a_wrong_store_is_told_which_rule_it_broke() {
    for sound in [Mistake::None, Mistake::KeepsNoWebhooks] {
        check_store(async || wrapped(sound).await).await.unwrap();
    }
    for (mistake, rule) in [
        (Mistake::FreezesTime, "each reading of the clock"),
        (Mistake::DropsPaths, "as they were written"),
        (Mistake::IgnoresLength, "at the wrong length"),
        (Mistake::HidesConflicts, "no other scope appends"),
        (Mistake::IgnoresOwner, "no other scope reads"),
        #[cfg(feature = "push")]
        (Mistake::DropsTheWebhook, "an append's webhook"),
        (Mistake::WakesEarly, "before its time"),
        (Mistake::SkipsNoOwner, "a skipped owner"),
        (Mistake::LosesSignalIds, "its signals in order"),
    ] {
        let error = check_store(async || wrapped(mistake).await)
            .await
            .unwrap_err();
        assert_has(format!("{error:#}"), rule);
    }
}

#[tokio::test]
async fn a_store_without_webhooks_serves_all_but_push() {
    let store = wrapped(Mistake::KeepsNoWebhooks).await.unwrap();
    let server = || a2a_runtime::serve(Probe::default()).store(store.clone());
    #[cfg(feature = "push")]
    assert_has(
        refusal(server().push(a2a_runtime::Push::new())).await,
        "`push` needs a store that keeps webhooks",
    );
    assert_eq!(output(&start(server()).await.say("hi").await), "hi");
}
