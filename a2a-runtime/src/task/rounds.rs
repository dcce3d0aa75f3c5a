//! Committing the streamed chunks of all tasks together, in rounds.
//!
//! A commit costs as much as dozens of tokens, so busy streams share one. The pause after a round
//! grows with the number of tasks in it, and a chunk that comes when no pause is on goes at once.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep_until};

use super::handle::TaskHandle;
use crate::sync::lock;

const PAUSE_FOR_EACH_TASK: Duration = Duration::from_millis(1);
/// With the commit and the sending that follow, a chunk has to get out within 25 ms. At twice this,
/// the slowest in the benchmark of tokens did not.
const LONGEST_PAUSE: Duration = Duration::from_millis(6);

#[derive(Clone, Default)]
pub(super) struct Rounds(Arc<Mutex<NextRound>>);

#[derive(Default)]
struct NextRound {
    tasks: Vec<Weak<TaskHandle>>,
    is_scheduled: bool,
}

impl Rounds {
    /// Has the task committed in the next round.
    pub(super) fn join(&self, task: &Arc<TaskHandle>, runtime: &Handle) {
        let mut next = lock(&self.0);
        next.tasks.push(Arc::downgrade(task));
        let was_scheduled = std::mem::replace(&mut next.is_scheduled, true);
        drop(next);
        if !was_scheduled {
            runtime.spawn(self.clone().run());
        }
    }

    /// Ends at the first round that has no task.
    async fn run(self) {
        while let Some(tasks) = self.take_round() {
            let pause = PAUSE_FOR_EACH_TASK * tasks.len() as u32;
            let next_round = Instant::now() + pause.min(LONGEST_PAUSE);
            let open = tasks.iter().filter_map(Weak::upgrade);
            let commits: FuturesUnordered<_> = open.filter_map(TaskHandle::commit_round).collect();
            // Apart from this loop, so that a slow commit holds up no other task's next round.
            tokio::spawn(commits.collect::<()>());
            sleep_until(next_round).await;
        }
    }

    fn take_round(&self) -> Option<Vec<Weak<TaskHandle>>> {
        let mut next = lock(&self.0);
        next.is_scheduled = !next.tasks.is_empty();
        next.is_scheduled.then(|| std::mem::take(&mut next.tasks))
    }
}
