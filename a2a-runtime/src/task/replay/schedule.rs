//! Whose turn it is while a handler is pending, and when it has nothing left to do but wait.

use super::{ActionId, ROOT, Replay};
use crate::log::path::ActionKind;

/// Where an action stands in this run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Progress {
    #[default]
    Unreached,
    /// A branch that the handler holds.
    Open,
    Working,
    /// For a time, a signal or an answer.
    Waiting,
    /// An earlier run dropped it, and this one is expected to do the same.
    Stalled,
    /// Its result waits for its commit, or for earlier results to be handed out.
    Queued,
    /// It may take its result.
    Ready,
    Done,
}

impl Progress {
    fn is_live(self) -> bool {
        !matches!(self, Self::Unreached | Self::Open | Self::Done)
    }
}

/// How many actions stand where.
#[derive(Default)]
pub(super) struct Tally {
    /// An action whose inner call is live is not at work itself.
    working: usize,
    waiting: usize,
    stalled: usize,
    queued: usize,
}

/// What follows once a handler is pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::task) enum Next {
    /// Something is at work or being committed, or the handler awaits something that is not ours.
    Continue,
    /// This action may take its result.
    Deliver(ActionId),
    /// All is held up by a result whose action the handler may or may not still come to.
    Blocked,
    /// All that is left is to wait.
    Suspend,
}

impl Replay {
    pub(super) fn set_progress(&mut self, id: ActionId, progress: Progress) {
        let owner = self.actions[id].owner;
        for counted in [id, owner] {
            if let Some(count) = self.count_of(counted) {
                *count -= 1;
            }
        }
        let before = std::mem::replace(&mut self.actions[id].progress, progress);
        let live_children = &mut self.actions[owner].live_children;
        *live_children += usize::from(progress.is_live());
        *live_children -= usize::from(before.is_live());
        for counted in [id, owner] {
            if let Some(count) = self.count_of(counted) {
                *count += 1;
            }
        }
    }

    fn count_of(&mut self, id: ActionId) -> Option<&mut usize> {
        let action = &self.actions[id];
        match action.progress {
            Progress::Working if action.live_children == 0 => Some(&mut self.tally.working),
            Progress::Waiting => Some(&mut self.tally.waiting),
            Progress::Stalled => Some(&mut self.tally.stalled),
            Progress::Queued => Some(&mut self.tally.queued),
            _ => None,
        }
    }

    pub(in crate::task) fn is_at_work(&self) -> bool {
        self.tally.working > 0
    }

    /// The entries that started the remote calls which are at work, unless anything else is.
    pub(in crate::task) fn only_calls_at_work(&self) -> Option<Vec<usize>> {
        let mut starts = Vec::new();
        for action in &self.actions {
            match action.progress {
                Progress::Working if action.live_children > 0 => {}
                Progress::Working if action.kind() == Some(ActionKind::Remote) => {
                    starts.push(action.start?);
                }
                Progress::Working | Progress::Queued | Progress::Ready => return None,
                _ => {}
            }
        }
        Some(starts)
    }

    pub(in crate::task) fn has_queued(&self) -> bool {
        self.tally.queued > 0
    }

    pub(in crate::task) fn is_waiting(&self, id: ActionId) -> bool {
        self.actions[id].progress == Progress::Waiting
    }

    /// The action has begun to wait. If it is a question that had an answer, it is asked again,
    /// and nothing that followed the answer can be reached in this run.
    pub(in crate::task) fn wait(&mut self, id: ActionId) {
        self.set_progress(id, Progress::Waiting);
        if self.actions[id].result.is_some() {
            let parent = self.actions[id].parent;
            self.actions[parent].passed = usize::MAX;
        }
    }

    /// `committed` is the number of entries that the store has.
    pub(in crate::task) fn next(&mut self, committed: usize) -> Next {
        let tally = &self.tally;
        let is_idle = tally.waiting > 0 && tally.working == 0 && tally.stalled == 0;
        let is_held_up = is_idle || (tally.queued > 0 && tally.stalled == 0);

        while let Some((&number, &id)) = self.results.first_key_value() {
            match self.actions[id].progress {
                Progress::Queued if number >= committed => return Next::Continue,
                Progress::Queued => {
                    self.results.pop_first();
                    self.set_progress(id, Progress::Ready);
                    let parent = self.actions[id].parent;
                    self.actions[parent].delivered = number;
                    return Next::Deliver(id);
                }
                Progress::Unreached if self.keeps_order && self.may_be_reached(id) => {
                    return if is_held_up {
                        Next::Blocked
                    } else {
                        Next::Continue
                    };
                }
                _ => self.results.pop_first(),
            };
        }
        if is_idle {
            Next::Suspend
        } else {
            Next::Continue
        }
    }

    /// Gives up on [`Next::Blocked`]: results go to the actions that the handler has reached.
    pub(in crate::task) fn stop_keeping_order(&mut self) {
        self.keeps_order = false;
    }

    fn may_be_reached(&self, mut id: ActionId) -> bool {
        if self.actions[id].is_abandoned {
            return false;
        }
        while id != ROOT {
            let action = &self.actions[id];
            let parent = &self.actions[action.parent];
            let is_passed = action.progress == Progress::Unreached
                && self.is_replayed(action.parent)
                && action.first.is_some_and(|first| first < parent.passed);
            let is_over =
                parent.result.is_some() || parent.is_abandoned || parent.progress == Progress::Done;
            if is_passed || is_over {
                return false;
            }
            id = action.parent;
        }
        true
    }

    /// The number of the action's result, once its turn has come.
    pub(in crate::task) fn take_result(&mut self, id: ActionId) -> Option<usize> {
        if self.actions[id].progress != Progress::Ready {
            return None;
        }
        self.set_progress(id, Progress::Done);
        self.actions[id].result
    }

    /// The handler has dropped this action. Returns whether the log has to say so.
    pub(in crate::task) fn drop_action(&mut self, id: ActionId) -> bool {
        let action = &self.actions[id];
        let had_no_result = action.progress.is_live() && !action.is_abandoned;
        // An open question has to be closed wherever it was asked.
        let matters =
            self.is_replayed(action.parent) || action.kind() == Some(ActionKind::Question);
        self.set_progress(id, Progress::Done);
        had_no_result && matters
    }
}
