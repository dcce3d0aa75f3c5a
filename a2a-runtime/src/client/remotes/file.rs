//! Reading remote agents from dmr's configuration file.

use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Remote, Remotes};
use crate::client::Client;
use crate::environment::variable;
use crate::error::{Error, FailureKind};

const AGENT_KEYS: [&str; 5] = [
    "name",
    "base_url",
    "token_env",
    "enabled",
    "model_may_answer",
];
const MISPLACED: &str = "each agent goes under a `[[plugins.config.agents]]` of its own";

/// A value, with its place in the file.
type Node<'a> = Spanned<DeValue<'a>>;

struct Mistake {
    offset: usize,
    message: String,
}

impl Mistake {
    fn at(node: &Node<'_>, message: impl ToString) -> Self {
        Self {
            offset: node.span().start,
            message: message.to_string(),
        }
    }

    fn line_in(&self, text: &str) -> usize {
        let before = text.bytes().take(self.offset);
        1 + before.filter(|byte| *byte == b'\n').count()
    }
}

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
    ///
    /// # Errors
    ///
    /// If the file cannot be read or has a mistake, whose line is named, and as [`Self::new`].
    pub async fn from_file(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::from_file_with(path, |_, remote| remote).await
    }

    /// As [`from_file`](Self::from_file), but `complete` gets each remote with its name, and adds
    /// what a file cannot hold, such as a [`credential`](Remote::credential).
    ///
    /// # Errors
    ///
    /// As [`from_file`](Self::from_file).
    pub async fn from_file_with(
        path: impl AsRef<Path>,
        mut complete: impl FnMut(&str, Remote) -> Remote,
    ) -> Result<Self, Error> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(|error| {
            Error::caused(FailureKind::Setting, format!("cannot read {path:?}"), error)
        })?;
        let remotes = read_file(&text).map_err(|mistake| {
            let line = mistake.line_in(&text);
            let message = format!("{}, line {line}: {}", path.display(), mistake.message);
            Error::new(FailureKind::Setting, message)
        })?;
        let mut completed = Vec::new();
        for remote in remotes {
            let name = remote.name.clone();
            completed.push(complete(&name, remote));
        }
        Self::new(completed).await
    }
}

fn read_file(text: &str) -> Result<Vec<Remote>, Mistake> {
    // The parser's full message would quote the line, which may hold another plugin's secret.
    let root = DeTable::parse(text).map_err(|error| Mistake {
        offset: error.span().map_or(0, |span| span.start),
        message: error.message().to_owned(),
    })?;
    let plugins = tables(root.get_ref().get("plugins"), "plugins")?;
    if !plugins.iter().any(is_a2a_plugin) {
        return Err(Mistake {
            offset: 0,
            message: "there is no `[[plugins]]` with `name = \"a2a\"`".into(),
        });
    }
    let mut remotes = Vec::new();
    for plugin in plugins.iter().filter(|plugin| is_a2a_plugin(plugin)) {
        for agent in agents_of(plugin)? {
            refuse_near_misses(agent, &AGENT_KEYS)?;
            if is_enabled(agent)? {
                let remote = read_agent(agent)?;
                let checked = remote.check(&remotes);
                checked.map_err(|error| Mistake::at(agent, error))?;
                remotes.push(remote);
            }
        }
    }
    Ok(remotes)
}

fn is_a2a_plugin(plugin: &Node<'_>) -> bool {
    let name = field(plugin, "name").and_then(|name| name.get_ref().as_str());
    name.is_some_and(|name| name.trim().eq_ignore_ascii_case("a2a"))
}

fn agents_of<'a, 'i>(plugin: &'a Node<'i>) -> Result<&'a [Node<'i>], Mistake> {
    refuse_near_misses(plugin, &["enabled", "config"])?;
    if let Some(misplaced) = field(plugin, "agents") {
        return Err(Mistake::at(misplaced, MISPLACED));
    }
    if !is_enabled(plugin)? {
        return Ok(&[]);
    }
    let mut agents: &[Node<'i>] = &[];
    if let Some(config) = field(plugin, "config") {
        refuse_near_misses(config, &["agents"])?;
        agents = tables(field(config, "agents"), "plugins.config.agents")?;
    }
    refuse_stray_agents(plugin, agents)?;
    Ok(agents)
}

/// A `base_url` anywhere but in the list of agents is an agent that would be ignored.
fn refuse_stray_agents(node: &Node<'_>, agents: &[Node<'_>]) -> Result<(), Mistake> {
    match node.get_ref() {
        DeValue::Table(table) => {
            for (key, value) in table {
                if stem(key.get_ref()) == stem("base_url") {
                    return Err(Mistake::at(value, MISPLACED));
                }
                refuse_stray_agents(value, agents)?;
            }
        }
        DeValue::Array(items) if !std::ptr::eq(&items[..], agents) => {
            for item in items.iter() {
                refuse_stray_agents(item, agents)?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn read_agent(agent: &Node<'_>) -> Result<Remote, Mistake> {
    if let Some(token) = field(agent, "token") {
        let keys = AGENT_KEYS.join(", ");
        let message = format!("a token does not belong in this file; the keys are {keys}");
        return Err(Mistake::at(token, message));
    }
    let name = required_text(agent, "name")?;
    let base_url = required_text(agent, "base_url")?;
    let mut remote = Remote::new(name, base_url);
    if flag(agent, "model_may_answer")? == Some(true) {
        remote = remote.model_may_answer();
    }
    match text(agent, "token_env")? {
        None | Some("") => Ok(remote),
        Some(token_env) => {
            let token = read_token(agent, token_env)?;
            Ok(remote.with(Client::builder().bearer(token)))
        }
    }
}

fn read_token(agent: &Node<'_>, token_env: &str) -> Result<String, Mistake> {
    if let Ok(Some(token)) = variable(token_env) {
        return Ok(token);
    }
    // People paste the token itself here, so only what looks like a variable's name is repeated.
    let is_name_character = |byte: u8| byte.is_ascii_uppercase() || byte == b'_';
    let message = if token_env.contains('_') && token_env.bytes().all(is_name_character) {
        format!("the variable {token_env} of this agent's `token_env` is not set")
    } else {
        "the variable of this agent's `token_env` is not set".to_owned()
    };
    Err(Mistake::at(agent, message))
}

/// Unknown keys may be another program's. One that is almost ours is a slip, and would be ignored.
fn refuse_near_misses(table: &Node<'_>, keys: &[&str]) -> Result<(), Mistake> {
    let Some(table) = table.get_ref().as_table() else {
        return Ok(());
    };
    for (written, value) in table {
        let written = written.get_ref();
        for key in keys {
            if key != written && stem(key) == stem(written) {
                let message = format!("`{written}` is not known; did you mean `{key}`?");
                return Err(Mistake::at(value, message));
            }
        }
    }
    Ok(())
}

/// What is left of a key without its case, its separators and its ending.
fn stem(key: &str) -> String {
    let letters = key.to_lowercase().replace(['-', '_'], "");
    letters.trim_end_matches(['s', 'd']).to_owned()
}

fn field<'a, 'i>(table: &'a Node<'i>, key: &str) -> Option<&'a Node<'i>> {
    table.get_ref().as_table()?.get(key)
}

fn text<'a>(table: &'a Node<'_>, key: &str) -> Result<Option<&'a str>, Mistake> {
    let Some(node) = field(table, key) else {
        return Ok(None);
    };
    match node.get_ref().as_str() {
        Some(text) => Ok(Some(text.trim())),
        None => Err(Mistake::at(node, format!("`{key}` must be in quotes"))),
    }
}

fn required_text<'a>(agent: &'a Node<'_>, key: &str) -> Result<&'a str, Mistake> {
    text(agent, key)?.ok_or_else(|| Mistake::at(agent, format!("this agent has no `{key}`")))
}

fn tables<'a, 'i>(node: Option<&'a Node<'i>>, name: &str) -> Result<&'a [Node<'i>], Mistake> {
    let Some(node) = node else {
        return Ok(&[]);
    };
    match node.get_ref().as_array() {
        Some(tables) => Ok(tables),
        None => Err(Mistake::at(
            node,
            format!("this is a list, written `[[{name}]]`"),
        )),
    }
}

fn is_enabled(table: &Node<'_>) -> Result<bool, Mistake> {
    Ok(flag(table, "enabled")?.unwrap_or(true))
}

fn flag(table: &Node<'_>, key: &str) -> Result<Option<bool>, Mistake> {
    let Some(node) = field(table, key) else {
        return Ok(None);
    };
    match node.get_ref().as_bool() {
        Some(value) => Ok(Some(value)),
        None => Err(Mistake::at(
            node,
            format!("`{key}` is true or false, with no quotes"),
        )),
    }
}
