//! The keys of the attributes, as constants that generated code fills in.
//!
//! It names every field, so a key that only one of the two crates knows does not compile.

#![expect(missing_docs, reason = "the attributes document their keys")]

use crate::agent::definition::Settings;
use crate::agent::doc_comment;
use crate::agent::skill::Declaration;
use crate::protocol::card::{AgentCard, Provider, SkillCard};

type Text = Option<&'static str>;
type List = &'static [&'static str];

/// The keys of `#[a2a_agent]` that stand on the card.
pub struct CardKeys {
    pub name: Text,
    pub description: Text,
    pub docs: List,
    pub version: Text,
    /// The name and the URL.
    pub provider: Option<(&'static str, &'static str)>,
    pub documentation_url: Text,
    pub icon_url: Text,
    pub input_modes: List,
    pub output_modes: List,
}

impl CardKeys {
    /// The card with nothing but these.
    pub fn to_card(&self) -> AgentCard {
        AgentCard {
            name: self.name.unwrap_or_default().into(),
            description: description(self.description, self.docs),
            version: self.version.unwrap_or_default().into(),
            provider: self.provider.map(|(organization, url)| Provider {
                organization: organization.into(),
                url: url.into(),
            }),
            documentation_url: self.documentation_url.map(String::from),
            icon_url: self.icon_url.map(String::from),
            default_input_modes: owned(self.input_modes),
            default_output_modes: owned(self.output_modes),
            ..AgentCard::default()
        }
    }
}

/// The keys of `#[a2a_agent]` that are settings.
pub struct SettingKeys {
    pub id: Text,
    pub mount_path: Text,
    pub public_url: Text,
    pub tape_mode: Text,
    pub tape_prefix: Text,
    pub tape_name: Text,
}

impl SettingKeys {
    /// The agent's own choices.
    pub fn to_settings(&self) -> Settings {
        Settings {
            id: self.id.map(String::from),
            mount_path: self.mount_path.map(String::from),
            public_url: self.public_url.map(String::from),
            tape_mode: self.tape_mode.map(String::from),
            tape_prefix: self.tape_prefix.map(String::from),
            tape_name: self.tape_name.map(String::from),
        }
    }
}

/// The keys of `#[skill]` or `#[tool]`, and what the macro has read from the method.
pub struct HandlerKeys {
    pub id: &'static str,
    pub name: Text,
    pub description: Text,
    pub docs: List,
    pub tags: List,
    pub examples: List,
    pub input_modes: List,
    pub output_modes: List,
    pub scopes: List,
    pub private: bool,
    pub confirm: bool,
    pub is_default: bool,
    pub is_flow: bool,
    pub is_tool: bool,
}

impl HandlerKeys {
    pub(super) fn to_declaration(&self) -> Declaration {
        let card = SkillCard {
            id: self.id.into(),
            name: self.name.unwrap_or_default().into(),
            description: description(self.description, self.docs),
            tags: owned(self.tags),
            examples: owned(self.examples),
            input_modes: owned(self.input_modes),
            output_modes: owned(self.output_modes),
            security_requirements: Vec::new(),
        };
        Declaration {
            card,
            scopes: owned(self.scopes),
            private: self.private,
            confirm: self.confirm,
            is_default: self.is_default,
            is_flow: self.is_flow,
            is_tool: self.is_tool,
        }
    }
}

fn description(given: Text, docs: List) -> String {
    match given {
        Some(text) => text.into(),
        None => doc_comment::to_prose(docs),
    }
}

fn owned(list: List) -> Vec<String> {
    list.iter().copied().map(String::from).collect()
}
