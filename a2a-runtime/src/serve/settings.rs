//! Deciding each setting: the builder wins over the environment, and that over the attribute.

use std::sync::Arc;

use crate::agent::catalog::Catalog;
use crate::agent::definition::{Agent, Settings};
use crate::engine::card::Cards;
use crate::engine::{Config, ServerQuotas, Tapes};
use crate::environment::variable;
use crate::error::Error;
use crate::limits::Limits;
use crate::syntax;

/// An agent that is to be served.
pub struct Candidate {
    pub(crate) catalog: Catalog,
    pub(crate) settings: Settings,
}

impl Candidate {
    pub(crate) fn new<A: Agent>(agent: &Arc<A>) -> Self {
        Self {
            catalog: Catalog::new(agent),
            settings: agent.settings(),
        }
    }
}

pub(super) fn from_environment() -> Result<Settings, Error> {
    Ok(Settings {
        mount_path: variable("A2A_MOUNT_PATH")?,
        public_url: variable("A2A_PUBLIC_INVOKE_URL")?,
        tape_mode: variable("A2A_TAPE_MODE")?,
        tape_prefix: variable("A2A_TAPE_PREFIX")?,
        tape_name: variable("A2A_TAPE_NAME")?,
        ..Settings::default()
    })
}

/// `upper`, with its gaps filled from `lower`. A blank value is a gap.
pub(super) fn layered(upper: &Settings, lower: &Settings) -> Settings {
    let pick = |upper: &Option<String>, lower: &Option<String>| {
        let mut values = upper.iter().chain(lower).map(|value| value.trim());
        values.find(|value| !value.is_empty()).map(String::from)
    };
    Settings {
        id: pick(&upper.id, &lower.id),
        mount_path: pick(&upper.mount_path, &lower.mount_path),
        public_url: pick(&upper.public_url, &lower.public_url),
        tape_mode: pick(&upper.tape_mode, &lower.tape_mode),
        tape_prefix: pick(&upper.tape_prefix, &lower.tape_prefix),
        tape_name: pick(&upper.tape_name, &lower.tape_name),
    }
}

/// With a leading slash and no trailing one, so the root is empty.
pub(super) fn mount_path(settings: &Settings) -> Result<String, Error> {
    let given = settings.mount_path.as_deref().unwrap_or("/invoke");
    syntax::check("A2A_MOUNT_PATH or `mount_path`", given, syntax::mount_path)?;
    Ok(match given.trim_matches('/') {
        "" => String::new(),
        path => format!("/{path}"),
    })
}

/// Among several agents, `prefix` goes ahead of the mount path here too.
pub(super) fn public_url(
    settings: &Settings,
    prefix: &str,
    mount_path: &str,
) -> Result<Option<String>, Error> {
    const NAME: &str = "the public URL (`public_url`, A2A_PUBLIC_INVOKE_URL)";
    let Some(url) = &settings.public_url else {
        return Ok(None);
    };
    syntax::check(NAME, url, syntax::public_url)?;
    let trimmed = url.trim_end_matches('/');
    let has_path = trimmed.matches('/').count() > 2;
    if !has_path && !mount_path.is_empty() {
        let allowed = format!(
            "it is the whole address of the endpoint, so it needs a path, such as {mount_path:?}"
        );
        return Err(Error::setting(NAME, url, &allowed));
    }
    if prefix.is_empty() {
        return Ok(Some(url.clone()));
    }
    match trimmed.strip_suffix(mount_path) {
        Some(base) if !base.ends_with('/') => Ok(Some(format!("{base}{prefix}{mount_path}"))),
        _ => {
            let allowed = format!(
                "for several agents it must end in the mount path {mount_path:?}, \
                 so that each one's id can go before that"
            );
            Err(Error::setting(NAME, url, &allowed))
        }
    }
}

/// An engine's settings, with the defaults for all that only a server's builder can set.
pub(super) fn config(settings: &Settings, limits: Limits, local: bool) -> Result<Config, Error> {
    let tapes = tapes(settings)?;
    limits.validate()?;
    Ok(Config {
        tapes,
        quotas: ServerQuotas::new(&limits),
        limits,
        admit: None,
        timeout: None,
        retention: None,
        flows_linger: true,
        local,
        answer_in_context: false,
        tenant: None,
        cards: Cards::default(),
        webhook_policy: None,
    })
}

fn tapes(settings: &Settings) -> Result<Tapes, Error> {
    const NAME: &str = "the tape mode (`tape_mode`, A2A_TAPE_MODE)";
    let mode = settings.tape_mode.as_deref().unwrap_or("auto");
    syntax::check(NAME, mode, syntax::tape_mode)?;
    if mode.eq_ignore_ascii_case("auto") {
        let prefix = tape_segment(settings.tape_prefix.as_deref().unwrap_or("a2a"));
        Ok(Tapes::Auto { prefix })
    } else {
        let name = tape_segment(settings.tape_name.as_deref().unwrap_or("default"));
        Ok(Tapes::Fixed { name })
    }
}

/// One flat, safe segment, as dmr-devkit names its tapes.
fn tape_segment(name: &str) -> String {
    const MARKS: [char; 3] = ['_', '-', '.'];
    let mut safe = String::new();
    for character in name.chars().take(200) {
        let is_safe = character.is_ascii_alphanumeric() || MARKS.contains(&character);
        safe.push(if is_safe { character } else { '_' });
    }
    match safe.trim_matches(MARKS) {
        "" => "tape".into(),
        segment => segment.into(),
    }
}
