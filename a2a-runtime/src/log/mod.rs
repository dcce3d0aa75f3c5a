//! Floor 0: the entries of a task's log, and their views. No I/O.

pub(crate) mod chat;
pub(crate) mod entry;
pub(crate) mod events;
pub(crate) mod fold;
pub(crate) mod path;
pub(crate) mod record;
pub(crate) mod remote;
mod size;
pub(crate) mod streamed;
pub(crate) mod transcript;
