//! The keys that each attribute has.

/// A key, such as `name` in `#[a2a_agent(name = "echo")]`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Key {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    /// The `const fn` of the runtime that checks each of its strings.
    pub(crate) check: Option<&'static str>,
}

/// What a key takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// A constant expression that gives a string.
    Text,
    List,
    /// A string that the macro itself has to read.
    Literal,
    /// A name and a URL.
    Provider,
    Flag,
    Path,
    Ident,
    FlagOrPath,
}

pub(crate) const NAME: Key = Key::new("name", Shape::Text);
pub(crate) const DESCRIPTION: Key = Key::new("description", Shape::Text);
pub(crate) const AGENT_ID: Key = Key::new("id", Shape::Text).checked_by("id");
pub(crate) const VERSION: Key = Key::new("version", Shape::Text);
pub(crate) const PROVIDER: Key = Key::new("provider", Shape::Provider).checked_by("url");
pub(crate) const DOCUMENTATION_URL: Key =
    Key::new("documentation_url", Shape::Text).checked_by("url");
pub(crate) const ICON_URL: Key = Key::new("icon_url", Shape::Text).checked_by("url");
pub(crate) const INPUT_MODES: Key = Key::new("input_modes", Shape::List).checked_by("media_type");
pub(crate) const OUTPUT_MODES: Key = Key::new("output_modes", Shape::List).checked_by("media_type");
pub(crate) const MOUNT_PATH: Key = Key::new("mount_path", Shape::Text).checked_by("mount_path");
pub(crate) const PUBLIC_URL: Key = Key::new("public_url", Shape::Text).checked_by("public_url");
pub(crate) const TAPE_MODE: Key = Key::new("tape_mode", Shape::Text).checked_by("tape_mode");
pub(crate) const TAPE_PREFIX: Key = Key::new("tape_prefix", Shape::Text);
pub(crate) const TAPE_NAME: Key = Key::new("tape_name", Shape::Text);
pub(crate) const REGISTER: Key = Key::new("register", Shape::FlagOrPath);
pub(crate) const CLIENT: Key = Key::new("client", Shape::Ident);
pub(crate) const CRATE: Key = Key::new("crate", Shape::Path);
pub(crate) const SKILL_ID: Key = Key::new("id", Shape::Literal);
pub(crate) const TAGS: Key = Key::new("tags", Shape::List);
pub(crate) const EXAMPLES: Key = Key::new("examples", Shape::List);
pub(crate) const SCOPES: Key = Key::new("scopes", Shape::List);
pub(crate) const PRIVATE: Key = Key::new("private", Shape::Flag);
pub(crate) const CONFIRM: Key = Key::new("confirm", Shape::Flag);
pub(crate) const TOOL_NAME: Key = Key::new("name", Shape::Literal);

pub(crate) const OF_AGENT: &[Key] = &[
    NAME,
    DESCRIPTION,
    AGENT_ID,
    VERSION,
    PROVIDER,
    DOCUMENTATION_URL,
    ICON_URL,
    INPUT_MODES,
    OUTPUT_MODES,
    MOUNT_PATH,
    PUBLIC_URL,
    TAPE_MODE,
    TAPE_PREFIX,
    TAPE_NAME,
    REGISTER,
    CLIENT,
    CRATE,
];

pub(crate) const OF_SKILLS_BLOCK: &[Key] = &[CRATE];

pub(crate) const OF_SKILL: &[Key] = &[
    SKILL_ID,
    NAME,
    DESCRIPTION,
    TAGS,
    EXAMPLES,
    INPUT_MODES,
    OUTPUT_MODES,
    SCOPES,
    PRIVATE,
];

pub(crate) const OF_TOOL: &[Key] = &[TOOL_NAME, DESCRIPTION, CONFIRM];

impl Key {
    const fn new(name: &'static str, shape: Shape) -> Self {
        Self {
            name,
            shape,
            check: None,
        }
    }

    const fn checked_by(mut self, function: &'static str) -> Self {
        self.check = Some(function);
        self
    }

    /// How it is written, for an error message that puts this between backticks.
    pub(crate) fn example(self) -> String {
        let name = self.name;
        match self.shape {
            Shape::Text | Shape::Literal => format!("{name} = \"…\""),
            Shape::List => format!("{name} = [\"…\", \"…\"]"),
            Shape::Provider => format!("{name} = (\"Example Ltd\", \"https://example.com\")"),
            Shape::Flag => name.into(),
            Shape::Path => format!("{name} = path::to::a2a_runtime"),
            Shape::Ident => format!("{name} = MyClient"),
            Shape::FlagOrPath => format!("{name}` or `{name} = MyAgent::new"),
        }
    }
}
