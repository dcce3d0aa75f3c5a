//! A2A 0.3 on the wire. The types of 1.0 read most of it as they are, and this folder holds all
//! that differs.

mod card;
#[cfg(feature = "client")]
pub(crate) mod client;
mod names;
mod read;
mod write;

pub(crate) use self::card::merged_card;
pub(crate) use self::names::{CARD_PATH, EXTENSIONS_HEADER};
pub(super) use self::names::{method_name, role_named, state_name, state_named};
pub(super) use self::read::{AnyAuthentication, AnySendOptions, FilePart, upgrade_part};
pub(crate) use self::read::{NestedPushConfig, PAYLOAD_FORMAT, WebhookParams};
pub(crate) use self::write::{Legacy, LegacyEvent, error_object};
