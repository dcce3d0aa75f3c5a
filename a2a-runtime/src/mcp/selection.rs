//! Which of a server's tools a model is offered, and under which names.

use std::collections::{BTreeSet, HashMap, HashSet};

use rmcp::model::Tool;

use crate::protocol::error::{excerpt, excerpt_of};

const LONGEST_NAME: usize = 64;

/// All names here are the server's own.
#[derive(Clone, Default)]
pub(super) struct Selection {
    /// A tool has to be in each of these.
    pub(super) only: Vec<BTreeSet<String>>,
    pub(super) confirm: BTreeSet<String>,
    pub(super) prefix: String,
}

pub(super) struct Choice<'a> {
    pub(super) listed: &'a Tool,
    /// What the model calls it.
    pub(super) name: String,
    pub(super) needs_confirmation: bool,
}

impl Selection {
    /// Fails with the rest of a sentence about the server.
    pub(super) fn apply<'a>(&self, list: &'a [Tool]) -> Result<Vec<Choice<'a>>, String> {
        // A tool that the server has renamed would otherwise run with no approval.
        require(list, "confirm", &self.confirm)?;
        for names in &self.only {
            require(list, "only", names)?;
        }

        let mut choices = Vec::new();
        let mut taken = HashMap::new();
        for listed in list {
            let own = &*listed.name;
            if !self.only.iter().all(|names| names.contains(own)) {
                continue;
            }
            let name = safe_name(&format!("{}{own}", self.prefix));
            if let Some(other) = taken.insert(name.clone(), own) {
                let both = format!("{:?} and {:?}", excerpt(other), excerpt(own));
                return Err(format!(
                    "has the tools {both}, which a model would both know as `{name}`"
                ));
            }
            choices.push(Choice {
                listed,
                name,
                needs_confirmation: self.confirm.contains(own),
            });
        }
        Ok(choices)
    }
}

fn require(list: &[Tool], setting: &str, names: &BTreeSet<String>) -> Result<(), String> {
    let known: HashSet<&str> = list.iter().map(|tool| &*tool.name).collect();
    let Some(missing) = names.iter().find(|name| !known.contains(name.as_str())) else {
        return Ok(());
    };
    let all: Vec<&str> = list.iter().map(|tool| &*tool.name).collect();
    let all = excerpt_of(&format!("{all:?}"), 2000);
    Err(format!(
        "has no tool {missing:?}, which `{setting}` names. Its tools are {all}"
    ))
}

/// A name that all providers take. It depends on no other name, so it is the same after a restart.
fn safe_name(name: &str) -> String {
    let mut safe = String::new();
    // Gemini takes no name that starts with a digit or a dash.
    if name.is_empty() || name.starts_with(|first: char| first.is_ascii_digit() || first == '-') {
        safe.push('_');
    }
    for character in name.chars() {
        let is_allowed = character.is_ascii_alphanumeric() || character == '-';
        safe.push(if is_allowed { character } else { '_' });
    }
    // Long names often differ only at their ends, and those in other scripts not at all any more.
    if safe.len() > LONGEST_NAME || !name.is_ascii() {
        let digest = xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32;
        let ending = format!("_{digest:08x}");
        safe.truncate(LONGEST_NAME - ending.len());
        safe.push_str(&ending);
    }
    safe
}
