//! A model at a server, whichever API the server speaks.

use std::time::Duration;

use reqwest::Url;
use reqwest::header::HeaderMap;
use serde_json::{Map, Value};

use super::ModelError;
use crate::error::describe;
use crate::protocol::error::excerpt_of;

pub(super) const REPLY_BYTES: usize = 16 << 20;
pub(super) const MOST_CALLS: usize = 1000;
const CAUSE_BYTES: usize = 1000;

pub(super) struct Endpoint {
    pub(super) http: reqwest::Client,
    pub(super) url: Url,
    /// Tells this model at this server from all others.
    pub(super) name: String,
    pub(super) headers: HeaderMap,
    /// What no error may quote.
    pub(super) secrets: Vec<String>,
    /// The user's fields for each request, `model` among them.
    pub(super) options: Map<String, Value>,
    pub(super) idle_timeout: Duration,
}

impl Endpoint {
    /// Servers quote the key that they refuse.
    pub(super) fn without_secrets(&self, error: &ModelError) -> ModelError {
        let mut cause = describe(error);
        for secret in &self.secrets {
            cause = cause.replace(secret, "[key]");
        }
        let clean = ModelError::new(error.kind(), excerpt_of(&cause, CAUSE_BYTES));
        match error.wait() {
            Some(wait) => clean.with_wait(wait),
            None => clean,
        }
    }
}
