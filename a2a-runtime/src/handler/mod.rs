//! Floor 3: what a handler holds.

pub(crate) mod caller;
pub(crate) mod file;
pub(crate) mod flow;
pub(crate) mod question;
pub(crate) mod reply;
pub(crate) mod run;
pub(crate) mod tape;
pub(crate) mod turn;
