//! Reading attributes: their keys, doc comments and `cfg`.

use proc_macro2::{TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, Ident, Lit, Meta, Token};

use crate::key::{self, Key, Shape};
use crate::mistakes::Mistakes;

/// A key as the user gave it.
#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) original: Ident,
    pub(crate) key: Key,
    /// Empty for a flag, and for a value that was refused.
    pub(crate) values: Vec<Expr>,
    is_valid: bool,
}

/// The keys of one attribute.
#[derive(Default)]
pub(crate) struct Keys(Vec<Entry>);

impl Keys {
    /// Reads what stands between an attribute's parentheses.
    pub(crate) fn from_tokens(tokens: TokenStream, known: &[Key], mistakes: &mut Mistakes) -> Self {
        let mut keys = Self::default();
        let tokens: Vec<_> = tokens.into_iter().collect();
        for entry in tokens.split(|token| is_punct(token, ',')) {
            keys.read_entry(entry, known, mistakes);
        }
        keys
    }

    pub(crate) fn from_meta(meta: &Meta, known: &[Key], mistakes: &mut Mistakes) -> Self {
        match meta {
            Meta::Path(_) => Self::default(),
            Meta::List(list) => Self::from_tokens(list.tokens.clone(), known, mistakes),
            Meta::NameValue(pair) => {
                let example = known[0].example();
                mistakes.add(pair, format!("keys go in parentheses, as in `({example})`"));
                Self::default()
            }
        }
    }

    fn read_entry(&mut self, tokens: &[TokenTree], known: &[Key], mistakes: &mut Mistakes) {
        let whole: TokenStream = tokens.iter().cloned().collect();
        let (original, after_key) = match tokens {
            [] => return,
            [TokenTree::Ident(original), rest @ ..] => (original, rest),
            _ => {
                let example = known[0].example();
                mistakes.add(whole, format!("expected a key, as in `{example}`"));
                return;
            }
        };
        let name = original.unraw().to_string();
        let Some(&key) = known.iter().find(|key| key.name == name) else {
            self.refuse_unknown(original, known, mistakes);
            return;
        };
        if self.0.iter().any(|entry| entry.original == *original) {
            mistakes.add(original, format!("`{name}` is given twice; remove one"));
            return;
        }
        match read_values(key, after_key) {
            Ok(values) => self.0.push(Entry {
                original: original.clone(),
                key,
                values,
                is_valid: true,
            }),
            Err(message) => {
                mistakes.add(whole, message);
                self.add_refused(original, key);
            }
        }
    }

    fn refuse_unknown(&mut self, original: &Ident, known: &[Key], mistakes: &mut Mistakes) {
        let written = original.unraw().to_string();
        let distance = |key: &Key| strsim::levenshtein(key.name, &written);
        let help = if let Some(nearest) = known.iter().copied().min_by_key(distance)
            && (distance(&nearest) <= 2 || nearest.name.starts_with(&written))
        {
            self.add_refused(original, nearest);
            format!("did you mean `{}`?", nearest.name)
        } else {
            let names: Vec<_> = known.iter().map(|key| format!("`{}`", key.name)).collect();
            format!("the keys are {}", names.join(", "))
        };
        mistakes.add(original, format!("unknown key `{written}`; {help}"));
    }

    /// Remembers that the user meant to give this key, so that its absence is no second error.
    fn add_refused(&mut self, original: &Ident, key: Key) {
        self.0.push(Entry {
            original: original.clone(),
            key,
            values: Vec::new(),
            is_valid: false,
        });
    }

    /// Whether the user tried to give this key, even wrongly.
    pub(crate) fn mentions(&self, key: Key) -> bool {
        self.0.iter().any(|entry| entry.key == key)
    }

    /// The entries that were not refused.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.0.iter().filter(|entry| entry.is_valid)
    }

    pub(crate) fn get(&self, key: Key) -> Option<&Entry> {
        self.entries().find(|entry| entry.key == key)
    }

    pub(crate) fn values(&self, key: Key) -> &[Expr] {
        self.get(key).map_or(&[], |entry| &entry.values)
    }

    pub(crate) fn value(&self, key: Key) -> Option<&Expr> {
        self.values(key).first()
    }

    pub(crate) fn copy_from(&mut self, other: &Self, key: Key) {
        self.0.extend(other.get(key).cloned());
    }

    pub(crate) fn remove(&mut self, key: Key) {
        self.0.retain(|entry| entry.key != key);
    }
}

fn is_punct(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// Fails with the message for the user.
fn read_values(key: Key, after_key: &[TokenTree]) -> Result<Vec<Expr>, String> {
    let name = key.name;
    let values = match after_key {
        [] if matches!(key.shape, Shape::Flag | Shape::FlagOrPath) => Some(Vec::new()),
        [equals, value @ ..] if is_punct(equals, '=') => parse_values(key.shape, value),
        _ => None,
    };
    let Some(values) = values else {
        let example = key.example();
        return Err(match key.shape {
            Shape::Flag => format!("`{name}` takes no value, and is written as `{example}`"),
            _ => format!("`{name}` is written as `{example}`"),
        });
    };
    if values.iter().any(is_blank) || (key.shape == Shape::List && values.is_empty()) {
        return Err(format!(
            "`{name}` must not be empty; leave it out to get the default"
        ));
    }
    Ok(values)
}

fn parse_values(shape: Shape, tokens: &[TokenTree]) -> Option<Vec<Expr>> {
    let parsed = syn::parse2(tokens.iter().cloned().collect()).ok()?;
    let value = ungrouped(&parsed);
    let texts = match (shape, value) {
        (Shape::Path | Shape::FlagOrPath, Expr::Path(_)) => return Some(vec![value.clone()]),
        (Shape::Ident, Expr::Path(name)) if name.path.get_ident().is_some() => {
            return Some(vec![value.clone()]);
        }
        (Shape::Literal, _) if literal(value).is_some() => vec![value.clone()],
        (Shape::Text, _) => vec![value.clone()],
        (Shape::List, Expr::Array(list)) => list.elems.iter().cloned().collect(),
        (Shape::Provider, Expr::Tuple(pair)) if pair.elems.len() == 2 => {
            pair.elems.iter().cloned().collect()
        }
        _ => return None,
    };
    texts.iter().all(may_be_text).then_some(texts)
}

/// A literal, a macro such as `env!`, or a constant. A lower-case name has lost its quotes.
fn may_be_text(value: &Expr) -> bool {
    match ungrouped(value) {
        Expr::Macro(_) => true,
        Expr::Path(constant) => {
            let last = constant.path.segments.last();
            last.is_some_and(|last| !last.ident.to_string().contains(char::is_lowercase))
        }
        other => literal(other).is_some(),
    }
}

/// Looks through the invisible group that `macro_rules!` wraps a fragment in.
fn ungrouped(value: &Expr) -> &Expr {
    match value {
        Expr::Group(group) => ungrouped(&group.expr),
        other => other,
    }
}

/// The text of a string literal.
pub(crate) fn literal(value: &Expr) -> Option<String> {
    if let Expr::Lit(literal) = ungrouped(value)
        && let Lit::Str(text) = &literal.lit
    {
        return Some(text.value());
    }
    None
}

/// Whether it is a string literal with nothing but white space.
pub(crate) fn is_blank(value: &Expr) -> bool {
    literal(value).is_some_and(|text| text.trim().is_empty())
}

/// The text of each doc comment, which may be an `include_str!`.
pub(crate) fn docs(attributes: &[Attribute]) -> Vec<Expr> {
    let mut docs = Vec::new();
    for attribute in attributes {
        if let Meta::NameValue(pair) = &attribute.meta
            && pair.path.is_ident("doc")
        {
            docs.push(pair.value.clone());
        }
    }
    docs
}

pub(crate) fn cfgs(attributes: &[Attribute]) -> Vec<Attribute> {
    let is_cfg = |attribute: &&Attribute| attribute.path().is_ident("cfg");
    attributes.iter().filter(is_cfg).cloned().collect()
}

/// A `#[skill]` or a `#[tool]` on a method.
pub(crate) struct Marker {
    pub(crate) meta: Meta,
    /// The condition of the `cfg_attr` that it stands in, as a `#[cfg(..)]`.
    pub(crate) cfg: Option<Attribute>,
}

impl Marker {
    /// Our attribute with this name, if `meta` is one. `block_keys` tell the runtime's path.
    pub(crate) fn from_meta(meta: &Meta, name: &str, block_keys: &Keys) -> Option<Self> {
        if let Meta::List(list) = meta
            && list.path.is_ident("cfg_attr")
        {
            let parser = Punctuated::<Meta, Token![,]>::parse_terminated;
            let parts = Vec::from_iter(list.parse_args_with(parser).ok()?);
            let [condition, only] = &parts[..] else {
                return None;
            };
            let mut marker = Self::from_meta(only, name, block_keys)?;
            marker.cfg = Some(syn::parse_quote!(#[cfg(#condition)]));
            return Some(marker);
        }
        let runtime = match block_keys.value(key::CRATE) {
            Some(Expr::Path(given)) => segments(&given.path),
            _ => vec!["a2a_runtime".into()],
        };
        let path = segments(meta.path());
        let (last, prefix) = path.split_last()?;
        // With any other prefix it may be another crate's attribute, such as an MCP server's `tool`.
        if last != name || !(prefix.is_empty() || prefix == runtime) {
            return None;
        }
        Some(Self {
            meta: meta.clone(),
            cfg: None,
        })
    }
}

fn segments(path: &syn::Path) -> Vec<String> {
    let segments = path.segments.iter();
    segments.map(|segment| segment.ident.to_string()).collect()
}
