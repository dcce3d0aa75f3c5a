//! Filling in what an agent and its skills left unsaid, above all their media types.

use super::catalog::{Catalog, Handler};
use super::skill::DEFAULT_SKILL;
use crate::protocol::card::AgentCard;
use crate::protocol::media;

const USUAL_MODES: [&str; 2] = [media::TEXT, media::JSON];

impl Catalog {
    /// Fills in the defaults. It is called once, after the last change to `about`.
    pub(crate) fn resolve(&mut self) {
        fill(&mut self.about.description, &self.about.name);
        fill(&mut self.about.version, "0.0.0");

        // The skills come first, because they ask whether the agent has chosen any modes.
        let mut public_output_modes = Vec::new();
        for skill in &mut self.skills {
            if !skill.declared.private {
                media::extend(&mut public_output_modes, skill.own_output_modes());
            }
            skill.resolve_input_modes(&self.id, &self.about);
            skill.resolve_output_modes(&self.id, &self.about);
            skill.resolve_texts(&self.about);
        }
        let about = &mut self.about;
        about.default_input_modes = first_chosen(&[&about.default_input_modes]);
        about.default_output_modes =
            first_chosen(&[&about.default_output_modes, &public_output_modes]);

        let extensions = self.card(true).capabilities.extensions;
        self.extensions = extensions
            .into_iter()
            .map(|extension| (extension.uri, extension.required))
            .collect();
    }
}

impl Handler {
    fn resolve_input_modes(&mut self, agent_id: &str, agent: &AgentCard) {
        let card = &mut self.declared.card;
        let is_chosen = !card.input_modes.is_empty() || !agent.default_input_modes.is_empty();
        self.modes = first_chosen(&[&card.input_modes, &agent.default_input_modes]);
        self.file_modes = self.modes.clone();
        if self.signature.takes_files() {
            if !is_chosen {
                self.file_modes = vec![media::ANY.into()];
            }
            // Narrowing the files must not shut out the other parameters.
            if self.signature.takes_data() {
                media::extend(&mut self.modes, USUAL_MODES);
            }
        }

        let takes_fields = self.signature.takes_data() && !self.signature.takes_all_text;
        if takes_fields || !self.declared.is_default {
            self.typed_input = Some(typed_mode(agent_id, &self.id, ""));
        }
        media::extend(&mut self.modes, &self.typed_input);

        card.input_modes = self.modes.clone();
        media::extend(&mut card.input_modes, &self.file_modes);
    }

    fn resolve_output_modes(&mut self, agent_id: &str, agent: &AgentCard) {
        if self.output.schema.is_some() {
            self.typed_output = Some(typed_mode(agent_id, &self.id, ".result"));
        }
        let mut modes = first_chosen(&[
            &self.declared.card.output_modes,
            &agent.default_output_modes,
            &self.own_output_modes(),
        ]);
        media::extend(&mut modes, &self.typed_output);
        self.declared.card.output_modes = modes;
    }

    /// The modes that it chose, else those that its return type tells.
    fn own_output_modes(&self) -> Vec<String> {
        let of_type = Vec::from_iter(self.output.media_type.map(String::from));
        first_chosen(&[&self.declared.card.output_modes, &of_type])
    }

    fn resolve_texts(&mut self, agent: &AgentCard) {
        let card = &mut self.declared.card;
        // People and models read these, and "run" would tell them nothing.
        let title = if card.id == DEFAULT_SKILL {
            &agent.name
        } else {
            &card.id
        };
        fill(&mut card.name, title);
        fill(&mut card.description, &agent.description);
        if card.tags.is_empty() {
            card.tags.push(title.clone());
        }
    }
}

fn fill(field: &mut String, default: &str) {
    if field.trim().is_empty() {
        default.clone_into(field);
    }
}

/// The first list that is not empty, in plain form, or else the usual modes.
fn first_chosen(lists: &[&[String]]) -> Vec<String> {
    let mut modes = Vec::new();
    match lists.iter().find(|list| !list.is_empty()) {
        Some(chosen) => media::extend(&mut modes, *chosen),
        None => media::extend(&mut modes, USUAL_MODES),
    }
    modes
}

/// The media type that stands for one of a skill's schemas.
fn typed_mode(agent_id: &str, skill_id: &str, suffix: &str) -> String {
    let agent = media_type_token(agent_id);
    let skill = media_type_token(skill_id);
    format!("application/vnd.{agent}.{skill}{suffix}.v1+json")
}

/// An id in the letters that a media type allows.
pub(super) fn media_type_token(id: &str) -> String {
    let mut token = String::new();
    for letter in id.chars() {
        if letter.is_ascii_alphanumeric() || letter == '_' || letter == '-' {
            token.push(letter.to_ascii_lowercase());
        } else {
            token += &format!("^{:x}", u32::from(letter));
        }
    }
    token
}
