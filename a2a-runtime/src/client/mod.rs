//! Floor 4: calling other agents.

mod connect;
mod conversation;
mod error;
mod events;
mod operations;
mod remotes;
mod remotes_file;
mod rpc;
pub(crate) mod typed;

pub use self::connect::ClientBuilder;
pub use self::conversation::Conversation;
pub use self::error::ClientError;
pub use self::events::Events;
pub use self::remotes::{Remote, Remotes};
pub use self::rpc::Client;
