//! Settling each setting: the builder wins over the environment, and that over the attribute.

use std::sync::Arc;

use crate::agent::catalog::Catalog;
use crate::agent::definition::{Agent, Settings};
use crate::engine::card::Cards;
use crate::engine::{Config, Tapes};
use crate::environment::variable;
use crate::error::Error;
use crate::limits::{Limits, MAX_JSON_DEPTH};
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

pub(crate) fn from_environment() -> Result<Settings, Error> {
    Ok(Settings {
        public_url: variable("A2A_PUBLIC_INVOKE_URL")?,
        tape_mode: variable("A2A_TAPE_MODE")?,
        tape_prefix: variable("A2A_TAPE_PREFIX")?,
        tape_name: variable("A2A_TAPE_NAME")?,
        ..Settings::default()
    })
}

/// `upper`, with its gaps filled from `lower`.
pub(crate) fn layered(upper: &Settings, lower: &Settings) -> Settings {
    let pick = |field: fn(&Settings) -> &Option<String>| {
        [upper, lower]
            .into_iter()
            .filter_map(|layer| field(layer).as_deref())
            .map(str::trim)
            .find(|it| !it.is_empty())
            .map(Into::into)
    };
    Settings {
        id: pick(|it| &it.id),
        mount_path: pick(|it| &it.mount_path),
        public_url: pick(|it| &it.public_url),
        tape_mode: pick(|it| &it.tape_mode),
        tape_prefix: pick(|it| &it.tape_prefix),
        tape_name: pick(|it| &it.tape_name),
    }
}

pub(crate) fn checked<'a>(
    name: &str,
    value: &'a str,
    check: fn(&str) -> Option<&'static str>,
) -> Result<&'a str, Error> {
    // What stands before an `@` may be a password.
    let shown = value
        .rsplit_once('@')
        .map_or(value.into(), |(_, rest)| format!("…@{rest}"));
    check(value).map_or(Ok(value), |allowed| {
        Err(Error::setting(name, &shown, allowed))
    })
}

/// With a leading slash and no trailing one, so the root is empty.
pub(super) fn mount_path(settings: &Settings) -> Result<String, Error> {
    let path = checked(
        "`mount_path`",
        settings.mount_path.as_deref().unwrap_or("/invoke"),
        syntax::mount_path,
    )?;
    Ok(format!("/{}", path.trim_matches('/'))
        .trim_end_matches('/')
        .into())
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
    checked(NAME, url, syntax::public_url)?;
    if url.trim_end_matches('/').matches('/').count() == 2 && !mount_path.is_empty() {
        let allowed = format!(
            "it is the whole address of the endpoint, so it needs a path, such as {mount_path:?}"
        );
        return Err(Error::setting(NAME, url, &allowed));
    }
    if prefix.is_empty() {
        return Ok(Some(url.clone()));
    }
    let allowed = format!(
        "for several agents it must end in the mount path {mount_path:?}, so that each one's id can go before that"
    );
    let base = url
        .trim_end_matches('/')
        .strip_suffix(mount_path)
        .filter(|base| !base.ends_with('/'));
    Ok(Some(format!(
        "{}{prefix}{mount_path}",
        base.ok_or_else(|| Error::setting(NAME, url, &allowed))?
    )))
}

pub(crate) fn config(settings: &Settings, limits: Limits, local: bool) -> Result<Config, Error> {
    let mode = settings.tape_mode.as_deref().unwrap_or("auto");
    let tapes = match checked(
        "the tape mode (`tape_mode`, A2A_TAPE_MODE)",
        mode,
        syntax::tape_mode,
    )?
    .eq_ignore_ascii_case("auto")
    {
        true => Tapes::Auto {
            prefix: tape_segment(settings.tape_prefix.as_deref().unwrap_or("a2a")),
        },
        false => Tapes::Fixed {
            name: tape_segment(settings.tape_name.as_deref().unwrap_or("default")),
        },
    };
    if !(8..=MAX_JSON_DEPTH).contains(&limits.json_depth) {
        let allowed = format!("it must be from 8 to {MAX_JSON_DEPTH}");
        return Err(Error::setting(
            "the limit `json_depth`",
            &limits.json_depth.to_string(),
            &allowed,
        ));
    }
    let amounts = [
        ("request_bytes", limits.request_bytes == 0),
        ("parts", limits.parts == 0),
        ("running_tasks", limits.running_tasks == 0),
        ("memory_bytes", limits.memory_bytes == 0),
        ("read_timeout", limits.read_timeout.is_zero()),
        ("write_timeout", limits.write_timeout.is_zero()),
    ];
    if let Some((name, _)) = amounts.iter().find(|(_, is_zero)| *is_zero) {
        return Err(Error::setting(
            &format!("the limit `{name}`"),
            "0",
            "nothing could be served with that",
        ));
    }
    Ok(Config {
        tapes,
        limits,
        timeout: None,
        retention: None,
        local,
        tenant: None,
        cards: Cards::default(),
        webhook_policy: None,
    })
}

/// One flat, safe segment, as dmr-devkit names its tapes.
fn tape_segment(name: &str) -> String {
    const MARKS: [char; 3] = ['_', '-', '.'];
    let safe: String = name
        .chars()
        .take(200)
        .map(|it| {
            if it.is_ascii_alphanumeric() || MARKS.contains(&it) {
                it
            } else {
                '_'
            }
        })
        .collect();
    Some(safe.trim_matches(MARKS))
        .filter(|name| !name.is_empty())
        .unwrap_or("tape")
        .into()
}
