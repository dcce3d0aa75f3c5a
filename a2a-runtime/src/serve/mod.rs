//! Floor 6: from agents and settings to a running server.
//!
//! [`builder`] collects the settings, [`plan`] checks them, [`start`] opens the stores and starts
//! the engines, and [`run`] puts those behind a [`listener`] or hands them out as [`mounted`].

mod address;
pub(crate) mod builder;
mod connection;
mod cors;
mod fallback;
mod listener;
pub(crate) mod mounted;
mod plan;
#[allow(
    clippy::exhaustive_structs,
    reason = "the macros build its types as literals"
)]
pub(crate) mod registry;
pub(crate) mod run;
pub(crate) mod settings;
mod signals;
mod start;
mod terminal;
