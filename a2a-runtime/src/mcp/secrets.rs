//! Keeping credentials out of errors and logs, where a server may repeat them.

use std::cmp::Reverse;

/// Shorter values are words such as `true`, and hiding them would only garble the text.
const SHORTEST_SECRET: usize = 6;

/// All values that a server is given and that may be secret, longest first.
#[derive(Clone, Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn add(&mut self, value: &str) {
        // A scheme such as `Bearer` is not repeated with its token, and logs go line by line.
        let last_word = value.split_whitespace().next_back();
        for secret in value.lines().chain(last_word) {
            if secret.len() >= SHORTEST_SECRET {
                self.0.push(secret.into());
            }
        }
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    pub(super) fn hide(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &self.0 {
            text = text.replace(secret, "…");
        }
        text
    }
}
