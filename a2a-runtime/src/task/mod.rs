//! Floor 2: the only writer of a task's log.

pub(crate) mod handle;
mod weak_map;
