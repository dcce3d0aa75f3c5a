//! The part of the card that comes from the agent itself: its skills and their schemas.

use serde_json::{Value, json};

use super::catalog::{Catalog, Handler};
use crate::handler::question::STRUCTURED_INPUT;
use crate::protocol::card::{AgentCard, Extension, KNOWS_RESENDS};

pub(crate) const SCHEMAS: &str = "https://a2a-protocol.org/extensions/media-type-schemas/v1";

impl Catalog {
    /// Only the extended card has the private skills.
    pub(crate) fn card(&self, extended: bool) -> AgentCard {
        let skills: Vec<_> = self.visible(extended).collect();
        let mut card = self.about.clone();
        card.skills = skills
            .iter()
            .map(|skill| skill.declared.card.clone())
            .collect();
        card.capabilities.streaming = true;

        let extensions = &mut card.capabilities.extensions;
        extensions.extend(schemas_extension(&skills));
        if skills.iter().any(|skill| skill.declared.is_flow) {
            extensions.push(extension(
                STRUCTURED_INPUT,
                "Questions carry the schema of their answer.",
                [("jsonschema_draft", "2020-12".into())],
            ));
            // Only a flow outlives the crash after which a caller would send its message again.
            extensions.push(extension(
                KNOWS_RESENDS,
                "A message that is sent again with its id runs once.",
                [],
            ));
        }
        card
    }
}

/// An agent may start from another's card. These extensions describe skills, so they are written
/// anew.
pub(super) fn remove_generated_extensions(card: &mut AgentCard) {
    let extensions = &mut card.capabilities.extensions;
    let generated = [SCHEMAS, STRUCTURED_INPUT, KNOWS_RESENDS];
    extensions.retain(|extension| !generated.contains(&extension.uri.as_str()));
}

fn schemas_extension(skills: &[&Handler]) -> Option<Extension> {
    let mut schemas = Vec::new();
    let mut typed_skills = Vec::new();
    for skill in skills {
        if let Some(input) = &skill.typed_input {
            schemas.push(json!({ "mediaType": input, "schema": skill.signature.schema() }));
            let mut entry = json!({ "skillId": &*skill.id, "canonicalInputMode": input });
            if let Some(output) = &skill.typed_output {
                entry["canonicalOutputMode"] = output.as_str().into();
            }
            typed_skills.push(entry);
        }
        if let Some(output) = &skill.typed_output {
            schemas.push(json!({ "mediaType": output, "schema": skill.output.schema }));
        }
    }
    if schemas.is_empty() {
        return None;
    }
    Some(extension(
        SCHEMAS,
        "The schemas of the skills' input and output.",
        [("schemas", schemas.into()), ("skills", typed_skills.into())],
    ))
}

fn extension<const N: usize>(
    uri: &str,
    description: &str,
    params: [(&str, Value); N],
) -> Extension {
    let mut extension = Extension::optional(uri);
    extension.description = description.into();
    for (name, value) in params {
        extension.params.insert(name.into(), value);
    }
    extension
}
