//! Lets an edge learn that a task has ended, so that it can stop what the task began elsewhere.

use std::sync::OnceLock;

use super::handle::TaskHandle;

/// An agent keeps its remotes in fields that no engine can see, so this is one for the process.
static WATCHER: OnceLock<fn(&TaskHandle)> = OnceLock::new();

/// `watcher` is called for each task whose end this process has committed, and has to be quick.
pub(crate) fn set(watcher: fn(&TaskHandle)) {
    WATCHER.get_or_init(|| watcher);
}

pub(super) fn tell(task: &TaskHandle) {
    if let Some(watcher) = WATCHER.get() {
        watcher(task);
    }
}
