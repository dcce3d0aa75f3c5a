//! Floor 3: what a handler holds, and how what it returns ends its turn.

pub(crate) mod caller;
pub(crate) mod ending;
pub(crate) mod file;
pub(crate) mod flow;
pub(crate) mod panic;
pub(crate) mod question;
pub(crate) mod reply;
pub(crate) mod tape;
pub(crate) mod turn;
