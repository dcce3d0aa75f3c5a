//! An agent's handlers with their type erased, and the card that describes them.

use std::any::TypeId;
use std::sync::Arc;

use serde_json::{Value, json};

use super::definition::{Agent, id_of, type_name};
use super::params::{Args, Signature};
use super::returns::Output;
use super::skill::{Call, DEFAULT_SKILL, Declared, Skill};
use crate::error::{Error, FailureKind};
use crate::handler::question::STRUCTURED_INPUT;
use crate::protocol::card::{AgentCard, Extension, SkillCard};
use crate::protocol::error::ProtocolError;
use crate::protocol::media;
use crate::syntax;

const SCHEMAS: &str = "https://a2a-protocol.org/extensions/media-type-schemas/v1";
const USUAL_MODES: [&str; 2] = [media::TEXT, media::JSON];

type Prepare = Box<dyn Fn(&mut Args<'_>) -> Result<Call, ProtocolError> + Send + Sync>;

pub(crate) struct Handler {
    pub(crate) id: Arc<str>,
    pub(crate) declared: Declared,
    pub(crate) signature: Signature,
    pub(crate) prepare: Prepare,
    output: Output,
    /// The media types that it takes files in, and those for its other parts.
    pub(crate) file_modes: Vec<String>,
    pub(crate) modes: Vec<String>,
    /// The media types that stand for its schemas.
    pub(crate) typed_input: Option<String>,
    pub(crate) typed_output: Option<String>,
}

pub(crate) struct Catalog {
    pub(crate) id: Arc<str>,
    /// What the agent says of itself, without its skills.
    pub(crate) about: AgentCard,
    /// Sorted by id.
    pub(crate) skills: Vec<Handler>,
    pub(crate) tools: Vec<Handler>,
    /// The URIs of the extensions on its cards, each with whether it is required.
    pub(crate) extensions: Vec<(String, bool)>,
    /// The agent's type and address.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    identity: (TypeId, usize),
}

impl Catalog {
    pub(crate) fn new<A: Agent>(agent: &Arc<A>) -> Self {
        let held = agent.clone();
        Self::assemble(&**agent, agent.__declared_card(), |prepare| {
            let agent = held.clone();
            Box::new(move |args| prepare(agent.clone(), args))
        })
    }

    /// The card of an agent that is not being served.
    pub(crate) fn card_of<A: Agent>(agent: &A) -> AgentCard {
        let mut catalog = Self::assemble(agent, agent.__declared_card(), |_| {
            Box::new(|_| Err(ProtocolError::no_task("")))
        });
        catalog.resolve();
        catalog.card(false)
    }

    fn assemble<A: Agent>(
        agent: &A,
        mut about: AgentCard,
        erase: impl Fn(super::skill::Prepare<A>) -> Prepare,
    ) -> Self {
        if about.name.trim().is_empty() {
            about.name = type_name::<A>().into();
        }
        let handler = |Skill {
                           declared,
                           signature,
                           output,
                           prepare,
                       }| Handler {
            id: declared.card.id.as_str().into(),
            declared,
            signature,
            prepare: erase(prepare),
            output,
            file_modes: Vec::new(),
            modes: Vec::new(),
            typed_input: None,
            typed_output: None,
        };
        let mut handlers: Vec<_> = agent.skills().into_iter().map(handler).collect();
        handlers.sort_by(|one, other| one.id.cmp(&other.id));
        let (tools, skills) = handlers
            .into_iter()
            .partition(|handler| handler.declared.is_tool);
        // These are written anew for each card.
        about
            .capabilities
            .extensions
            .retain(|extension| ![SCHEMAS, STRUCTURED_INPUT].contains(&&*extension.uri));
        Self {
            id: id_of(agent, &about.name).into(),
            about,
            skills,
            tools,
            extensions: Vec::new(),
            identity: identity(agent),
        }
    }

    /// Fills in the defaults. It follows the last change to `about`.
    pub(crate) fn resolve(&mut self) {
        let about = &mut self.about;
        for (field, default) in [
            (&mut about.description, &*about.name),
            (&mut about.version, "0.0.0"),
        ] {
            if field.trim().is_empty() {
                default.clone_into(field);
            }
        }
        let told = |skill: &Handler| match skill.output.mode {
            _ if !skill.declared.card.output_modes.is_empty() => {
                modes(&skill.declared.card.output_modes, [""; 0])
            }
            mode => modes(mode.as_slice(), USUAL_MODES),
        };
        let public = self.skills.iter().filter(|skill| !skill.declared.private);
        let all_told = modes(&public.flat_map(told).collect::<Vec<_>>(), USUAL_MODES);
        let inputs_chosen = !about.default_input_modes.is_empty();
        let outputs_chosen = !about.default_output_modes.is_empty();
        about.default_input_modes = modes(&about.default_input_modes, USUAL_MODES);
        about.default_output_modes = modes(&about.default_output_modes, &all_told);

        for skill in &mut self.skills {
            let told = told(skill);
            let Handler {
                declared: Declared {
                    card, is_default, ..
                },
                signature,
                ..
            } = skill;
            skill.modes = modes(&card.input_modes, &about.default_input_modes);
            skill.file_modes = skill.modes.clone();
            if signature.takes_files() {
                if card.input_modes.is_empty() && !inputs_chosen {
                    skill.file_modes = vec![media::ANY.into()];
                }
                // Narrowing the files must not shut out the other parameters.
                media::extend(
                    &mut skill.modes,
                    USUAL_MODES.iter().filter(|_| signature.takes_data()),
                );
            }
            let typed = |suffix| {
                format!(
                    "application/vnd.{}.{}{suffix}.v1+json",
                    token(&self.id),
                    token(&card.id)
                )
            };
            let plain = *is_default && (signature.takes_all_text || !signature.takes_data());
            skill.typed_input = (!plain).then(|| typed(""));
            skill.typed_output = skill.output.schema.as_ref().map(|_| typed(".result"));
            media::extend(&mut skill.modes, &skill.typed_input);

            card.input_modes = modes(&[&*skill.modes, &*skill.file_modes].concat(), [""; 0]);
            card.output_modes = modes(
                &card.output_modes,
                if outputs_chosen {
                    &about.default_output_modes
                } else {
                    &told
                },
            );
            media::extend(&mut card.output_modes, &skill.typed_output);
            let title = if card.id == DEFAULT_SKILL {
                &about.name
            } else {
                &card.id
            };
            for (field, default) in [
                (&mut card.name, title),
                (&mut card.description, &about.description),
            ] {
                if field.is_empty() {
                    field.clone_from(default);
                }
            }
            if card.tags.is_empty() {
                card.tags.push(title.clone());
            }
        }
        self.extensions = self
            .card(true)
            .capabilities
            .extensions
            .into_iter()
            .map(|it| (it.uri, it.required))
            .collect();
    }

    /// Finds what the compiler could not.
    pub(crate) fn validate(&self) -> Result<(), Error> {
        let (about, id) = (&self.about, &self.id);
        if self.skills.is_empty() {
            return Err(Error::new(
                FailureKind::Setting,
                format!(
                    "the agent `{id}` has no handler; give it a `run` or `#[skill]` method, in its `#[a2a_agent]` impl block or in an `#[a2a_skills]` one"
                ),
            ));
        }
        for handlers in [&self.skills, &self.tools] {
            let mut seen = std::collections::HashSet::new();
            if let Some(twice) = handlers
                .iter()
                .find(|handler| !seen.insert(token(&handler.id)))
            {
                return Err(Error::new(
                    FailureKind::Setting,
                    format!(
                        "the agent `{id}` has two handlers with the id `{}`",
                        twice.id
                    ),
                ));
            }
        }
        for handler in self.skills.iter().chain(&self.tools) {
            if let Err(error) = &handler.signature.checker {
                let message = format!("in `{}` of the agent `{id}`, {error}", handler.id);
                return Err(Error::new(FailureKind::Setting, message));
            }
        }
        let cards = self.skills.iter().map(|skill| &skill.declared.card);
        let modes = cards.flat_map(|card| card.input_modes.iter().chain(&card.output_modes));
        let modes = about
            .default_input_modes
            .iter()
            .chain(&about.default_output_modes)
            .chain(modes);
        let urls = [
            ("`documentation_url`", about.documentation_url.as_ref()),
            ("`icon_url`", about.icon_url.as_ref()),
            (
                "the URL of `provider`",
                about.provider.as_ref().map(|provider| &provider.url),
            ),
        ];
        let mut faults = [("`id`", &**id, syntax::id(id))]
            .into_iter()
            .chain(modes.map(|mode| {
                (
                    "one of `input_modes` and `output_modes`",
                    &**mode,
                    syntax::media_type(mode),
                )
            }))
            .chain(
                urls.into_iter()
                    .filter_map(|(name, url)| Some((name, &**url?, syntax::url(url?)))),
            );
        faults.try_for_each(|(name, value, fault)| {
            fault.map_or(Ok(()), |allowed| Err(Error::setting(name, value, allowed)))
        })
    }

    #[cfg(feature = "llm")]
    pub(crate) fn is_of<A: Agent>(&self, agent: &A) -> bool {
        self.identity == identity(agent)
    }

    pub(crate) fn skill(&self, id: &str) -> Option<&Handler> {
        self.skills.get(
            self.skills
                .binary_search_by(|skill| (*skill.id).cmp(id))
                .ok()?,
        )
    }

    pub(crate) fn visible(&self, signed_in: bool) -> impl Iterator<Item = &Handler> + Clone {
        self.skills
            .iter()
            .filter(move |skill| signed_in || !skill.declared.private)
    }

    pub(crate) fn card(&self, extended: bool) -> AgentCard {
        let visible = self.visible(extended);
        let skills: Vec<SkillCard> = visible
            .clone()
            .map(|skill| skill.declared.card.clone())
            .collect();
        let mut card = AgentCard {
            skills,
            ..self.about.clone()
        };
        card.capabilities.streaming = true;

        let (mut schemas, mut typed_skills) = (Vec::new(), Vec::new());
        for skill in visible.clone() {
            let published = [
                (&skill.typed_input, Some(skill.signature.schema())),
                (&skill.typed_output, skill.output.schema.as_ref()),
            ];
            schemas.extend(published.iter().filter_map(|(mode, schema)| {
                Some(json!({ "mediaType": mode.as_ref()?, "schema": schema }))
            }));
            if let Some(input) = &skill.typed_input {
                let mut entry = json!({ "skillId": &*skill.id, "canonicalInputMode": input });
                if let Some(output) = &skill.typed_output {
                    entry["canonicalOutputMode"] = output.as_str().into();
                }
                typed_skills.push(entry);
            }
        }
        let mut declare = |uri: &str, description: &str, params: Value| {
            let params = if let Value::Object(params) = params {
                params
            } else {
                Default::default()
            };
            card.capabilities.extensions.push(Extension {
                description: description.into(),
                params,
                ..Extension::optional(uri)
            });
        };
        if !schemas.is_empty() {
            declare(
                SCHEMAS,
                "The schemas of the skills' input and output.",
                json!({ "schemas": schemas, "skills": typed_skills }),
            );
        }
        if visible.clone().any(|skill| skill.declared.is_flow) {
            declare(
                STRUCTURED_INPUT,
                "Questions carry the schema of their answer.",
                json!({ "jsonschema_draft": "2020-12" }),
            );
        }
        card
    }
}

fn identity<A: Agent>(agent: &A) -> (TypeId, usize) {
    (TypeId::of::<A>(), std::ptr::from_ref(agent).addr())
}

/// The chosen modes in their plain form, or else the default.
fn modes(
    chosen: &[impl AsRef<str>],
    default: impl IntoIterator<Item = impl AsRef<str>>,
) -> Vec<String> {
    let mut modes = Vec::new();
    media::extend(&mut modes, chosen);
    if modes.is_empty() {
        media::extend(&mut modes, default);
    }
    modes
}

/// An id in the letters that a media type allows.
fn token(id: &str) -> String {
    let letter = |letter: char| match letter {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '-' => letter.to_ascii_lowercase().to_string(),
        other => format!("^{:x}", u32::from(other)),
    };
    id.chars().map(letter).collect()
}
