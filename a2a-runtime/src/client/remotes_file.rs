//! Reading remote agents from dmr's configuration file.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::remotes::{Remote, Remotes};
use super::rpc::Client;
use crate::environment::variable;
use crate::error::{Error, FailureKind};

type Node<'a> = Spanned<DeValue<'a>>;
/// A mistake, with its offset in the file.
type Mistake = (usize, String);

const KEYS: [&str; 4] = ["name", "base_url", "token_env", "enabled"];

impl Remotes {
    /// Reads the agents of the `a2a` plugin from a TOML file, which may hold anything else too.
    ///
    /// ```toml
    /// [[plugins]]
    /// name = "a2a"
    /// enabled = true
    /// [[plugins.config.agents]]
    /// name = "devkit"
    /// base_url = "http://your-server:8080"
    /// token_env = "DEVKIT_TOKEN" # optional: the variable that holds its bearer token
    /// ```
    pub async fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|error| {
            Error::caused(FailureKind::Setting, format!("cannot read {path:?}"), error)
        })?;
        let remotes = read(&text).map_err(|(offset, fault)| {
            let line = 1 + text
                .bytes()
                .take(offset)
                .filter(|byte| *byte == b'\n')
                .count();
            Error::new(
                FailureKind::Setting,
                format!("{}, line {line}: {fault}", path.display()),
            )
        });
        Self::new(remotes?).await
    }
}

fn read(text: &str) -> Result<Vec<Remote>, Mistake> {
    // The parser's own message would quote the line, which may hold another plugin's secret.
    let root = DeTable::parse(text).map_err(|error| {
        (
            error.span().map_or(0, |span| span.start),
            error.message().to_owned(),
        )
    })?;
    let is_ours = |plugin: &&Node<'_>| {
        field(plugin, "name")
            .and_then(|name| name.get_ref().as_str())
            .is_some_and(|name| name.trim().eq_ignore_ascii_case("a2a"))
    };
    let plugins: Vec<_> = tables(root.get_ref().get("plugins"), "plugins")?
        .iter()
        .filter(is_ours)
        .collect();
    if plugins.is_empty() {
        return Err((0, "there is no `[[plugins]]` with `name = \"a2a\"`".into()));
    }
    let mut remotes = Vec::new();
    for plugin in plugins {
        refuse_near_misses(plugin, &["enabled", "config"])?;
        field(plugin, "config").map_or(Ok(()), |config| refuse_near_misses(config, &["agents"]))?;
        if let Some(misplaced) = field(plugin, "agents") {
            return Err(at(misplaced, "agents go under `[[plugins.config.agents]]`"));
        }
        let agents = field(plugin, "config").and_then(|config| field(config, "agents"));
        for agent in if is_enabled(plugin)? {
            tables(agents, "plugins.config.agents")?
        } else {
            &[]
        } {
            refuse_near_misses(agent, &KEYS)?;
            if is_enabled(agent)? {
                let remote = remote(agent)?;
                remote.check(&remotes).map_err(|error| at(agent, error))?;
                remotes.push(remote);
            }
        }
    }
    Ok(remotes)
}

fn remote(agent: &Node<'_>) -> Result<Remote, Mistake> {
    if let Some(token) = field(agent, "token") {
        return Err(at(
            token,
            format!(
                "a token does not belong in this file; the keys are {}",
                KEYS.join(", ")
            ),
        ));
    }
    let text = |key| {
        field(agent, key).map(|node| {
            node.get_ref()
                .as_str()
                .map(str::trim)
                .ok_or_else(|| at(node, format!("`{key}` must be in quotes")))
        })
    };
    let needed =
        |key| text(key).unwrap_or_else(|| Err(at(agent, format!("this agent has no `{key}`"))));
    let remote = Remote::new(needed("name")?, needed("base_url")?);
    let Some(name) = text("token_env")
        .transpose()?
        .filter(|name| !name.is_empty())
    else {
        return Ok(remote);
    };
    // People paste the token itself here, so only what looks like a variable's name is repeated.
    let shown = if name.contains('_')
        && name
            .bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    {
        name
    } else {
        ""
    };
    let unset = || {
        at(
            agent,
            format!("the variable {shown} of this agent's `token_env` is not set")
                .replace("  ", " "),
        )
    };
    let token = variable(name).ok().flatten().ok_or_else(unset)?;
    Ok(remote.with(Client::builder().bearer(token)))
}

/// Unknown keys may be another program's. One that is almost ours is a slip, and would be ignored.
fn refuse_near_misses(table: &Node<'_>, keys: &[&str]) -> Result<(), Mistake> {
    let stem = |key: &str| {
        key.to_lowercase()
            .replace(['-', '_'], "")
            .trim_end_matches(['s', 'd'])
            .to_owned()
    };
    for (written, value) in table.get_ref().as_table().into_iter().flatten() {
        let written = written.get_ref();
        if let Some(meant) = keys
            .iter()
            .find(|key| **key != written && stem(key) == stem(written))
        {
            return Err(at(
                value,
                format!("`{written}` is not known; did you mean `{meant}`?"),
            ));
        }
    }
    Ok(())
}

fn at(node: &Node<'_>, fault: impl ToString) -> Mistake {
    (node.span().start, fault.to_string())
}

fn field<'a, 'i>(table: &'a Node<'i>, key: &str) -> Option<&'a Node<'i>> {
    table.get_ref().as_table()?.get(key)
}

fn tables<'a, 'i>(node: Option<&'a Node<'i>>, name: &str) -> Result<&'a [Node<'i>], Mistake> {
    let Some(node) = node else { return Ok(&[]) };
    node.get_ref()
        .as_array()
        .map(|all| &all[..])
        .ok_or_else(|| at(node, format!("this is a list, written `[[{name}]]`")))
}

fn is_enabled(table: &Node<'_>) -> Result<bool, Mistake> {
    field(table, "enabled").map_or(Ok(true), |node| {
        node.get_ref()
            .as_bool()
            .ok_or_else(|| at(node, "`enabled` is true or false, with no quotes"))
    })
}
