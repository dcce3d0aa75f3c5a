//! Telling a turn that only waits for other agents from one that has work of its own.

use super::handle::TaskHandle;
use crate::log::record::Record;
use crate::log::remote::CallProgress;

impl TaskHandle {
    /// The ids of the remote tasks that the running turn waits for. `None` if there are none, or
    /// if it has anything else to do or to commit.
    pub(crate) fn awaited_remote_tasks(&self) -> Option<Vec<String>> {
        let now = self.tasks.now();
        self.look(|state| {
            let starts = state.running()?.awaited_calls(now)?;
            if starts.is_empty() || !state.log().is_committed() {
                return None;
            }
            let task_of = |start: usize| match &state.log().entries()[start].record {
                Record::RemoteCall(call) if call.progress == CallProgress::Joined => {
                    call.task_id.clone()
                }
                _ => None,
            };
            starts.into_iter().map(task_of).collect()
        })
    }

    #[cfg(feature = "testing")]
    pub(crate) fn committed_length(&self) -> usize {
        self.look(|state| state.log().committed().len())
    }

    /// Whether a flow runs here that loses nothing by being resumed elsewhere, since it only waits.
    pub(crate) fn is_flow_awaiting_remotes(&self) -> bool {
        let is_flow = self.look(|state| state.running().is_some_and(|turn| turn.is_flow));
        is_flow && self.awaited_remote_tasks().is_some()
    }
}
