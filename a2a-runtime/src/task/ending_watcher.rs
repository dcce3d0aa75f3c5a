//! Lets an edge learn that a task has ended, so that it can stop what the task began elsewhere.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use tokio::sync::watch;

use super::handle::TaskHandle;
use crate::store::TaskId;
use crate::sync::lock;

/// An agent keeps its remotes in fields that no engine can see, so this is one for the process.
static WATCHER: OnceLock<fn(&TaskHandle)> = OnceLock::new();

/// A task's end drops its sender. Until the first wait this is unset, and an end takes no lock.
static AWAITED: OnceLock<Mutex<HashMap<TaskId, watch::Sender<()>>>> = OnceLock::new();

/// `watcher` is called for each task whose end this process has committed, and has to be quick.
#[cfg(feature = "client")]
pub(crate) fn set(watcher: fn(&TaskHandle)) {
    WATCHER.get_or_init(|| watcher);
}

/// Resolves once this process has ended the task. It does not keep the task in memory.
pub(crate) fn ended(task: &TaskHandle) -> impl Future<Output = ()> + Send + use<> {
    let id = task.info.id;
    let awaited = AWAITED.get_or_init(Mutex::default);
    let end = lock(awaited).entry(id).or_default().subscribe();
    let mut waiter = Waiter { id, end: Some(end) };
    let has_ended = task.state().is_finished();
    async move {
        if !has_ended {
            waiter.wait().await;
        }
    }
}

pub(super) fn tell(task: &TaskHandle) {
    if let Some(watcher) = WATCHER.get() {
        watcher(task);
    }
    if let Some(awaited) = AWAITED.get() {
        lock(awaited).remove(&task.info.id);
    }
}

/// The last one of a task takes its entry along, since the task may never end here.
struct Waiter {
    id: TaskId,
    end: Option<watch::Receiver<()>>,
}

impl Waiter {
    async fn wait(&mut self) {
        if let Some(end) = &mut self.end {
            let _ = end.changed().await;
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.end = None;
        let mut awaited = lock(AWAITED.get_or_init(Mutex::default));
        if awaited.get(&self.id).is_some_and(watch::Sender::is_closed) {
            awaited.remove(&self.id);
        }
    }
}
