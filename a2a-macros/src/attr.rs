//! Reading the keys of an attribute.

use proc_macro2::{TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Ident, Lit, Meta, Token};

use crate::Mistakes;

/// What a key takes. `Text` and `List` name the runtime's check of their strings, if it has one.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Text(Option<&'static str>),
    List(Option<&'static str>),
    /// A string that the macro itself has to read.
    Literal,
    Provider,
    Flag,
    Path,
    Name,
    FlagOrPath,
}

pub(crate) type Table = &'static [(&'static str, Shape)];

const TEXT: Shape = Shape::Text(None);
const LIST: Shape = Shape::List(None);
const MODES: Shape = Shape::List(Some("media_type"));

pub(crate) const AGENT: Table = &[
    ("name", TEXT),
    ("description", TEXT),
    ("id", Shape::Text(Some("id"))),
    ("version", TEXT),
    ("provider", Shape::Provider),
    ("documentation_url", Shape::Text(Some("url"))),
    ("icon_url", Shape::Text(Some("url"))),
    ("input_modes", MODES),
    ("output_modes", MODES),
    ("mount_path", Shape::Text(Some("mount_path"))),
    ("public_url", Shape::Text(Some("public_url"))),
    ("tape_mode", Shape::Text(Some("tape_mode"))),
    ("tape_prefix", TEXT),
    ("tape_name", TEXT),
    ("register", Shape::FlagOrPath),
    ("client", Shape::Name),
    ("crate", Shape::Path),
];

pub(crate) const SKILLS: Table = &[("crate", Shape::Path)];

pub(crate) const SKILL: Table = &[
    ("id", Shape::Literal),
    ("name", TEXT),
    ("description", TEXT),
    ("tags", LIST),
    ("examples", LIST),
    ("input_modes", MODES),
    ("output_modes", MODES),
    ("scopes", LIST),
    ("private", Shape::Flag),
];

pub(crate) const TOOL: Table = &[("name", Shape::Literal), ("description", TEXT)];

#[derive(Clone)]
pub(crate) struct Key {
    pub(crate) original: Ident,
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    /// Empty for a flag, and for a key whose value was refused.
    pub(crate) values: Vec<Expr>,
    pub(crate) is_sound: bool,
}

#[derive(Default)]
pub(crate) struct Keys(pub(crate) Vec<Key>);

impl Keys {
    pub(crate) fn read(tokens: TokenStream, table: Table, mistakes: &mut Mistakes) -> Self {
        let mut keys = Self::default();
        let tokens: Vec<_> = tokens.into_iter().collect();
        for entry in tokens.split(|token| is_punct(token, ',')) {
            let all: TokenStream = entry.iter().cloned().collect();
            let (original, value) = match entry {
                [] => continue,
                [TokenTree::Ident(key)] => (key, None),
                [TokenTree::Ident(key), equals, value @ ..] if is_punct(equals, '=') => {
                    (key, Some(value))
                }
                [TokenTree::Ident(key), ..] => (key, Some(&[][..])),
                _ => {
                    mistakes.add(
                        all,
                        format!("expected a key, as in `{}`", example(table[0])),
                    );
                    continue;
                }
            };
            let written = original.unraw().to_string();
            let Some(&(name, shape)) = table.iter().find(|(name, _)| *name == written) else {
                let names = || {
                    table
                        .iter()
                        .map(|(name, _)| format!("`{name}`"))
                        .collect::<Vec<_>>()
                        .join(", ")
                };
                let nearest = table
                    .iter()
                    .min_by_key(|(name, _)| distance(name, &written));
                let nearest = nearest.filter(|(name, _)| {
                    distance(name, &written) <= 2 || name.starts_with(&written)
                });
                let help = nearest.map_or_else(
                    || format!("the keys are {}", names()),
                    |(name, _)| format!("did you mean `{name}`?"),
                );
                mistakes.add(original, format!("unknown key `{written}`; {help}"));
                // Taken as meant, so that its absence causes no second error.
                keys.0.extend(nearest.map(|&(name, shape)| Key {
                    original: original.clone(),
                    name,
                    shape,
                    values: Vec::new(),
                    is_sound: false,
                }));
                continue;
            };
            if keys.0.iter().any(|key| key.original == *original) {
                mistakes.add(original, format!("`{name}` is given twice; remove one"));
                continue;
            }
            let mut values = values(shape, value.map(|value| value.iter().cloned().collect()));
            if values.is_none() {
                let has_no_value = if matches!(shape, Shape::Flag) {
                    "takes no value, and "
                } else {
                    ""
                };
                mistakes.add(
                    &all,
                    format!(
                        "`{name}` {has_no_value}is written as `{}`",
                        example((name, shape))
                    ),
                );
            } else if values
                .iter()
                .flatten()
                .any(|value| literal(value).is_some_and(|text| text.trim().is_empty()))
                || (matches!(shape, Shape::List(_)) && values.as_ref().is_some_and(Vec::is_empty))
            {
                mistakes.add(
                    &all,
                    format!("`{name}` must not be empty; leave it out to get the default"),
                );
                values = None;
            }
            keys.0.push(Key {
                original: original.clone(),
                name,
                shape,
                is_sound: values.is_some(),
                values: values.unwrap_or_default(),
            });
        }
        keys
    }

    pub(crate) fn of(meta: &Meta, table: Table, mistakes: &mut Mistakes) -> Self {
        match meta {
            Meta::Path(_) => Self::default(),
            Meta::List(list) => Self::read(list.tokens.clone(), table, mistakes),
            Meta::NameValue(pair) => {
                mistakes.add(
                    pair,
                    format!("keys go in parentheses, as in `({})`", example(table[0])),
                );
                Self::default()
            }
        }
    }

    pub(crate) fn mentions(&self, name: &str) -> bool {
        self.0.iter().any(|key| key.name == name)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Key> {
        self.0.iter().find(|key| key.name == name && key.is_sound)
    }

    pub(crate) fn value(&self, name: &str) -> Option<&Expr> {
        self.get(name)?.values.first()
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.retain(|key| key.name != name);
    }
}

fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

fn values(shape: Shape, tokens: Option<TokenStream>) -> Option<Vec<Expr>> {
    let Some(tokens) = tokens else {
        return matches!(shape, Shape::Flag | Shape::FlagOrPath).then(Vec::new);
    };
    let value = ungrouped(&syn::parse2(tokens).ok()?).clone();
    let values = match (shape, value) {
        (Shape::Path | Shape::FlagOrPath, value @ Expr::Path(_)) => return Some(vec![value]),
        (Shape::Name, Expr::Path(name)) if name.path.get_ident().is_some() => {
            return Some(vec![Expr::Path(name)]);
        }
        (Shape::Literal, value) if literal(&value).is_some() => vec![value],
        (Shape::Text(_), value) => vec![value],
        (Shape::List(_), Expr::Array(list)) => list.elems.into_iter().collect(),
        (Shape::Provider, Expr::Tuple(pair)) if pair.elems.len() == 2 => {
            pair.elems.into_iter().collect()
        }
        _ => return None,
    };
    values.iter().all(may_be_text).then_some(values)
}

/// A literal, a macro such as `env!`, or a constant. A lower-case name has lost its quotes.
fn may_be_text(value: &Expr) -> bool {
    match ungrouped(value) {
        Expr::Macro(_) => true,
        Expr::Path(name) => name
            .path
            .segments
            .last()
            .is_some_and(|last| !last.ident.to_string().contains(char::is_lowercase)),
        other => literal(other).is_some(),
    }
}

fn ungrouped(value: &Expr) -> &Expr {
    if let Expr::Group(group) = value {
        ungrouped(&group.expr)
    } else {
        value
    }
}

pub(crate) fn literal(value: &Expr) -> Option<String> {
    if let Expr::Lit(ExprLit {
        lit: Lit::Str(text),
        ..
    }) = ungrouped(value)
    {
        Some(text.value())
    } else {
        None
    }
}

fn example((name, shape): (&str, Shape)) -> String {
    match shape {
        Shape::Text(_) | Shape::Literal => format!("{name} = \"…\""),
        Shape::List(_) => format!("{name} = [\"…\", \"…\"]"),
        Shape::Provider => format!("{name} = (\"Example Ltd\", \"https://example.com\")"),
        Shape::Flag => name.into(),
        Shape::Path => format!("{name} = path::to::a2a_runtime"),
        Shape::Name => format!("{name} = MyClient"),
        Shape::FlagOrPath => format!("{name}` or `{name} = MyAgent::new"),
    }
}

/// The number of letters to add, drop or change.
fn distance(one: &str, other: &str) -> usize {
    let mut row: Vec<usize> = (0..=other.len()).collect();
    for (index, letter) in one.bytes().enumerate() {
        let mut diagonal = std::mem::replace(&mut row[0], index + 1);
        for (column, theirs) in other.bytes().enumerate() {
            let best = (diagonal + usize::from(letter != theirs))
                .min(row[column].min(row[column + 1]) + 1);
            diagonal = std::mem::replace(&mut row[column + 1], best);
        }
    }
    row[other.len()]
}

/// The text of each doc comment, which may be an `include_str!`.
pub(crate) fn docs(attributes: &[Attribute]) -> Vec<Expr> {
    let doc = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => Some(pair.value.clone()),
        _ => None,
    };
    attributes.iter().filter_map(doc).collect()
}

pub(crate) fn cfgs(attributes: &[Attribute]) -> Vec<Attribute> {
    attributes
        .iter()
        .filter(|attribute| attribute.path().is_ident("cfg"))
        .cloned()
        .collect()
}

/// Our attribute with this name, if `meta` is one, and the `cfg` under which it applies.
pub(crate) fn mark(meta: &Meta, name: &str, keys: &Keys) -> Option<(Meta, Option<Attribute>)> {
    if let Meta::List(list) = meta
        && list.path.is_ident("cfg_attr")
    {
        let parts = list
            .parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)
            .ok()?;
        let [condition, only] = &parts.into_iter().collect::<Vec<_>>()[..] else {
            return None;
        };
        return Some((
            mark(only, name, keys)?.0,
            Some(syn::parse_quote!(#[cfg(#condition)])),
        ));
    }
    // Any other path may be another crate's attribute, such as an MCP server's `tool`.
    let names = |path: &syn::Path| {
        path.segments
            .iter()
            .map(|it| it.ident.to_string())
            .collect::<Vec<_>>()
    };
    let runtime = if let Some(Expr::Path(given)) = keys.value("crate") {
        names(&given.path)
    } else {
        vec!["a2a_runtime".into()]
    };
    let path = names(meta.path());
    let (last, prefix) = path.split_last()?;
    (last == name && (prefix.is_empty() || prefix == runtime)).then(|| (meta.clone(), None))
}
