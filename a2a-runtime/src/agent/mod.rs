//! Floor 2: what an agent is, what its handlers see, and the writer of a running task's log.

pub(crate) mod caller;
pub(crate) mod catalog;
pub(crate) mod check;
pub(crate) mod definition;
pub(crate) mod file;
pub(crate) mod flow;
pub(crate) mod journal;
pub(crate) mod params;
pub(crate) mod question;
pub(crate) mod reply;
pub(crate) mod returns;
pub(crate) mod run;
pub(crate) mod schema;
pub(crate) mod skill;
pub(crate) mod tape;
pub(crate) mod turn;
mod weak_map;
