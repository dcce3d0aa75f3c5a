//! Floor 3: what an agent is: its skills, their parameters and schemas, and its card.

pub(crate) mod catalog;
pub(crate) mod check;
pub(crate) mod definition;
pub(crate) mod doc_comment;
pub(crate) mod params;
pub(crate) mod returns;
pub(crate) mod schema;
pub(crate) mod skill;
