//! Floor 5: from agents and settings to a running server.

pub(crate) mod builder;
pub(crate) mod endings;
mod listener;
pub(crate) mod mounted;
pub(crate) mod registry;
pub(crate) mod settings;
mod start;
