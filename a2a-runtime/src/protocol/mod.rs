//! Floor 0: A2A's types and their JSON forms. No I/O.

#[cfg(any(feature = "client", feature = "testing"))]
pub(crate) mod answer;
pub(crate) mod card;
mod encode;
pub(crate) mod error;
pub(crate) mod json;
pub(crate) mod json_size;
pub(crate) mod legacy;
pub(crate) mod media;
pub(crate) mod message;
pub(crate) mod operation;
pub(crate) mod part;
pub(crate) mod request;
pub(crate) mod sorted;
pub(crate) mod task;
pub(crate) mod timestamp;
