//! Floor 3: what an agent is: its skills, their parameters and schemas, and its card.
//!
//! `definition` and `skill` are what a program declares, with `params` and `returns` for a
//! handler's types. `catalog` holds all that for serving: `defaults` completes it, `validate` looks
//! for mistakes, and `card` publishes it. For each call, `signature` fills `args` from the message,
//! and `check` decodes each of them by its schema.

pub(crate) mod args;
pub(crate) mod card;
pub(crate) mod catalog;
pub(crate) mod check;
mod defaults;
pub(crate) mod definition;
pub(crate) mod doc_comment;
pub(crate) mod params;
pub(crate) mod returns;
pub(crate) mod schema;
pub(crate) mod signature;
pub(crate) mod skill;
mod validate;
