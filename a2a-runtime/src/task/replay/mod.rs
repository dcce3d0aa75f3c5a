//! What a handler's actions do when it runs again: return a record, run, wait, or find a mismatch.
//!
//! The actions of a handler form a tree, and the log's entries hang in it by their paths. Entries
//! that are written live go through the same code as those that are read back, and all results are
//! handed out one at a time in the order of the log. That is what makes a replay see what the first
//! run saw.

mod records;
mod schedule;

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

pub(super) use self::schedule::Next;
use self::schedule::{Progress, Tally};
use crate::log::path::{ActionKind, Path, Segment};

/// An action's place in the tree of one turn.
pub(crate) type ActionId = usize;

/// The handler itself.
pub(crate) const ROOT: ActionId = 0;

/// What an action that the handler has reached is to do.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Decision {
    /// The log has its result.
    Recorded,
    /// The log has no result. It has to work, or to begin its wait.
    Run,
    /// It has nothing to do: its wait is open, or an earlier run dropped it.
    Wait,
    /// The code does not match the log, in this way.
    Mismatch(String),
}

pub(super) struct Replay {
    actions: Vec<Action>,
    /// Each action by its parent and its last segment.
    children: HashMap<(ActionId, Segment), ActionId>,
    /// How many actions of a kind and a name this run has counted within a parent.
    occurrences: HashMap<(ActionId, ActionKind, Arc<str>), u32>,
    is_flow: bool,
    /// The results that have not been handed out, by the numbers of their entries.
    results: BTreeMap<usize, ActionId>,
    /// Whether a result waits for earlier ones whose actions the handler has not reached.
    keeps_order: bool,
    tally: Tally,
    /// The questions that were asked, in that order.
    questions: Vec<ActionId>,
    open_question: Option<ActionId>,
    /// The last question expired or was dropped, so its answer may still be on its way.
    expects_late_answer: bool,
}

/// Numbers are those of entries.
#[derive(Default)]
struct Action {
    path: Path,
    parent: ActionId,
    /// The nearest action around it that is not a mere branch.
    owner: ActionId,

    /// The first record of it or of anything inside it.
    first: Option<usize>,
    start: Option<usize>,
    result: Option<usize>,
    is_abandoned: bool,
    /// For a question: only an answer that names it counts.
    needs_id: bool,

    progress: Progress,
    live_children: usize,
    /// The children that have records and that this run has not reached, by their first records.
    unreached: BTreeMap<usize, ActionId>,
    /// The first record of the latest child that this run has reached.
    reached_up_to: usize,
    /// The same for the children that come one after another. No earlier child can follow.
    passed: usize,
    /// The latest result that a child has been handed.
    delivered: usize,
    /// Its output is known to be in the log, under no path that would tell.
    is_silent: bool,
    /// It could not be run again after a wait inside it.
    forbids_waits: bool,
}

impl ActionKind {
    /// Whether it only holds other actions, and has no work or result of its own.
    fn is_branch(self) -> bool {
        matches!(self, Self::Branch | Self::Retry)
    }

    /// Whether it borrows its flow, so that the flow's records say exactly when it comes. A chat or
    /// a remote call needs only a turn, and format 1 did not record them.
    fn is_in_sequence(self) -> bool {
        !matches!(self, Self::Branch | Self::Chat | Self::Remote)
    }
}

impl Action {
    fn kind(&self) -> Option<ActionKind> {
        self.path.segments().last().map(|last| last.kind)
    }

    fn name(&self) -> &str {
        self.path.segments().last().map_or("", |last| &last.name)
    }

    fn is_branch(&self) -> bool {
        self.kind().is_some_and(ActionKind::is_branch)
    }

    /// What to call it in a message.
    fn label(&self) -> &str {
        match self.kind() {
            Some(ActionKind::Chat) => "a chat",
            _ => self.name(),
        }
    }
}

impl Replay {
    pub(super) fn new(is_flow: bool) -> Self {
        let root = Action {
            progress: Progress::Open,
            ..Action::default()
        };
        Self {
            actions: vec![root],
            children: HashMap::default(),
            occurrences: HashMap::default(),
            is_flow,
            results: BTreeMap::new(),
            keeps_order: is_flow,
            tally: Tally::default(),
            questions: Vec::new(),
            open_question: None,
            expects_late_answer: false,
        }
    }

    pub(super) fn path(&self, id: ActionId) -> &Path {
        &self.actions[id].path
    }

    pub(super) fn parent(&self, id: ActionId) -> ActionId {
        self.actions[id].parent
    }

    /// The action at this path, which is added if it is new.
    pub(super) fn action_at(&mut self, path: &Path) -> ActionId {
        let mut id = ROOT;
        for segment in path.segments() {
            id = self.child(id, segment.clone());
        }
        id
    }

    fn child(&mut self, parent: ActionId, segment: Segment) -> ActionId {
        let vacant = match self.children.entry((parent, segment)) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(vacant) => vacant,
        };
        let around = &self.actions[parent];
        let action = Action {
            path: around.path.join(vacant.key().1.clone()),
            parent,
            owner: if around.is_branch() {
                around.owner
            } else {
                parent
            },
            ..Action::default()
        };
        let id = *vacant.insert(self.actions.len());
        self.actions.push(action);
        id
    }

    /// Counts the next action of this kind and name within another.
    pub(super) fn next_child(
        &mut self,
        parent: ActionId,
        kind: ActionKind,
        name: &str,
    ) -> ActionId {
        let name: Arc<str> = name.into();
        let key = (parent, kind, name.clone());
        let count = self.occurrences.entry(key).or_default();
        *count += 1;
        let segment = Segment {
            kind,
            name,
            occurrence: *count,
        };
        self.child(parent, segment)
    }

    /// Whether the code directly in this action is a flow, which has to do the same in every run.
    /// The code in a step or a chat need not, and its records only spare it work.
    pub(super) fn is_replayed(&self, id: ActionId) -> bool {
        match self.actions[id].kind() {
            None => self.is_flow,
            Some(kind) => kind.is_branch() || kind == ActionKind::Tool,
        }
    }

    pub(super) fn is_within(&self, mut id: ActionId, outer: ActionId) -> bool {
        while id != outer && id != ROOT {
            id = self.actions[id].parent;
        }
        id == outer
    }

    #[cfg(feature = "llm")]
    pub(super) fn forbid_waits(&mut self, id: ActionId) {
        self.actions[id].forbids_waits = true;
    }

    pub(super) fn may_wait(&self, mut id: ActionId) -> bool {
        while id != ROOT && !self.actions[id].forbids_waits {
            id = self.actions[id].parent;
        }
        id == ROOT
    }

    /// A call that a step made on a spawned task is recorded beside the step and not in it. The
    /// flow does not come to it again once it has come to a later record.
    fn pass_calls_before(&mut self, parent: ActionId, first: usize) {
        let mut passed = Vec::new();
        for (number, child) in self.actions[parent].unreached.range(..first) {
            let kind = self.actions[*child].kind();
            if matches!(kind, Some(ActionKind::Chat | ActionKind::Remote)) {
                passed.push(*number);
            }
        }
        for number in passed {
            self.actions[parent].unreached.remove(&number);
        }
    }

    /// The handler has come to this action.
    pub(super) fn reach(&mut self, id: ActionId) -> Decision {
        let parent = self.actions[id].parent;
        let is_in_sequence = self.actions[id]
            .kind()
            .is_some_and(ActionKind::is_in_sequence);
        self.actions[id].is_silent = self.actions[parent].is_silent;

        if let Some(first) = self.actions[id].first {
            let around = &mut self.actions[parent];
            around.unreached.remove(&first);
            around.reached_up_to = around.reached_up_to.max(first);
            if is_in_sequence {
                around.passed = around.passed.max(first);
                self.pass_calls_before(parent, first);
            }
        } else if let Some(expected) = self.expected_child(parent) {
            if is_in_sequence {
                return Decision::Mismatch(format!(
                    "it reached `{}` where the log has `{}`",
                    self.actions[id].label(),
                    self.actions[expected].label(),
                ));
            }
            // An earlier run got past here, in format 1, and what this writes was written then.
            self.actions[id].is_silent |= !self.actions[id].is_branch();
        }

        let action = &self.actions[id];
        let is_wait = matches!(action.kind(), Some(ActionKind::Sleep | ActionKind::Signal));
        let (progress, decision) = if action.is_branch() {
            (Progress::Open, Decision::Run)
        } else if action.is_abandoned {
            (Progress::Stalled, Decision::Wait)
        } else if let Some(result) = action.result {
            self.results.insert(result, id);
            (Progress::Queued, Decision::Recorded)
        } else if is_wait && action.start.is_some() {
            (Progress::Waiting, Decision::Wait)
        } else {
            (Progress::Working, Decision::Run)
        };
        self.set_progress(id, progress);
        decision
    }

    /// The recorded child that a flow has to come to before it does anything new.
    fn expected_child(&self, parent: ActionId) -> Option<ActionId> {
        if !self.is_replayed(parent) {
            return None;
        }
        let mut unreached = self.actions[parent].unreached.values().copied();
        unreached.find(|child| {
            let kind = self.actions[*child].kind();
            !matches!(kind, Some(ActionKind::Chat | ActionKind::Remote))
        })
    }

    /// Why a flow may not end here.
    pub(super) fn early_ending(&self) -> Option<String> {
        let skipped = self.actions[ROOT].unreached.values().next()?;
        let label = self.actions[*skipped].label();
        self.is_flow
            .then(|| format!("it ended before it reached `{label}`"))
    }

    /// Whether the log has no record of it, nor of anything inside it.
    pub(super) fn is_new(&self, id: ActionId) -> bool {
        self.actions[id].first.is_none()
    }

    /// The entry that started this action, in this run or an earlier one.
    pub(super) fn start_of(&self, id: ActionId) -> Option<usize> {
        self.actions[id].start
    }

    pub(super) fn needs_id(&self, question: ActionId) -> bool {
        self.actions[question].needs_id
    }

    /// The name of a record that was made after this question had its answer, and that this run
    /// has not reached. With `outside`, the flows around the question's own count too.
    pub(super) fn acted_on(&self, question: ActionId, outside: bool) -> Option<&str> {
        let answered = self.actions[question].result?;
        let mut scope = self.actions[question].parent;
        loop {
            for (_, later) in self.actions[scope].unreached.range(answered..) {
                if self.actions[*later].kind() != Some(ActionKind::Question) {
                    return Some(self.actions[*later].label());
                }
            }
            if !outside || scope == ROOT {
                return None;
            }
            scope = self.actions[scope].parent;
        }
    }

    /// How far this run has come within an action, for telling which output it repeats.
    pub(super) fn position_in(&self, id: ActionId) -> Position {
        let action = &self.actions[id];
        let next_record = action.unreached.keys().next().copied();
        Position {
            delivered: action.delivered,
            reached_up_to: action.reached_up_to,
            next_record: next_record.filter(|_| self.is_replayed(id)),
            is_silent: action.is_silent,
        }
    }
}

/// Where a run stands within one action. Numbers are those of entries.
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    /// Output before this result was written before the run could come here.
    pub(super) delivered: usize,
    /// Output before this record stands, whatever this run writes.
    pub(super) reached_up_to: usize,
    /// A record that is still ahead, which proves that an earlier run wrote all up to it.
    pub(super) next_record: Option<usize>,
    pub(super) is_silent: bool,
}
