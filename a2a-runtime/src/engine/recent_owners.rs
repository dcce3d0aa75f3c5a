//! Choosing whose due tasks to pass over, so that one caller's backlog holds up nobody else.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::store::{Scope, TaskId};
use crate::task::open_tasks::AT_ONCE;

/// An owner with this many tasks in one batch probably has many more.
const BACKLOG: usize = AT_ONCE / 4;
/// A look that skips owners costs the store more, so a backlog makes way only this often.
const MAKE_WAY_EVERY: Duration = Duration::from_millis(200);

/// The signed-in owners that the last look for due tasks found or skipped.
#[derive(Default)]
pub(super) struct RecentOwners {
    tasks_found: HashMap<Arc<str>, usize>,
    last_made_way: Option<Instant>,
}

/// What to ask the store for.
pub(super) struct Look {
    pub(super) limit: usize,
    pub(super) skipped: Vec<Arc<str>>,
    /// Whether it skips an owner that has room, whose turn is next.
    pub(super) makes_way: bool,
}

impl RecentOwners {
    /// `room` tells how many more tasks may run: of one owner, or of all.
    pub(super) fn next_look(&self, room: impl Fn(Option<&str>) -> usize) -> Look {
        let is_time = self
            .last_made_way
            .is_none_or(|last| last.elapsed() >= MAKE_WAY_EVERY);
        // A task that is found and then has no room was read and claimed in vain. Half of what is
        // free is within the share of an owner that runs nothing yet.
        let mut look = Look {
            limit: room(None).div_ceil(2).min(AT_ONCE),
            skipped: Vec::new(),
            makes_way: false,
        };
        for (owner, found) in &self.tasks_found {
            let own_room = room(Some(owner));
            if own_room == 0 {
                look.skipped.push(owner.clone());
            } else if is_time && *found >= BACKLOG {
                look.skipped.push(owner.clone());
                look.makes_way = true;
            } else {
                look.limit = look.limit.min(own_room);
            }
        }
        look
    }

    pub(super) fn note(&mut self, look: &Look, found: &[(Scope, TaskId)]) {
        if look.makes_way {
            self.last_made_way = Some(Instant::now());
        }
        self.tasks_found.clear();
        for owner in &look.skipped {
            self.tasks_found.insert(owner.clone(), 0);
        }
        for (scope, _) in found {
            if let Some(owner) = &scope.owner {
                *self.tasks_found.entry(owner.clone()).or_default() += 1;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_makes_way_for_one_look_although_its_owner_has_room() {
        let ann = Scope {
            agent: "agent".into(),
            owner: Some("ann".into()),
        };
        let mut owners = RecentOwners::default();
        let first = owners.next_look(|_| 1000);
        owners.note(&first, &vec![(ann, TaskId::nil()); first.limit]);

        let second = owners.next_look(|_| 1000);
        assert_eq!(second.skipped, ["ann".into()]);
        assert!(second.makes_way);
        owners.note(&second, &[]);

        let third = owners.next_look(|owner| if owner.is_some() { 3 } else { 1000 });
        assert!(third.skipped.is_empty());
        assert_eq!(third.limit, 3);
    }
}
