//! Working on raw tokens, so that the user's code comes out as it went in, even half-typed.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use syn::{Item, Meta};

use crate::attr::{Keys, Marker};
use crate::mistakes::Mistakes;

/// The same delimiters and span around other tokens.
fn regroup(group: &Group, inside: TokenStream) -> TokenTree {
    let mut new = Group::new(group.delimiter(), inside);
    new.set_span(group.span());
    new.into()
}

/// Rewrites the inside of each group with this delimiter, at the top level only.
fn map_groups(
    tokens: TokenStream,
    delimiter: Delimiter,
    rewrite: &dyn Fn(TokenStream) -> TokenStream,
) -> TokenStream {
    let map = |tree| match tree {
        TokenTree::Group(group) if group.delimiter() == delimiter => {
            regroup(&group, rewrite(group.stream()))
        }
        // What `macro_rules!` wraps a fragment in.
        TokenTree::Group(group) if group.delimiter() == Delimiter::None => {
            regroup(&group, map_groups(group.stream(), delimiter, rewrite))
        }
        other => other,
    };
    tokens.into_iter().map(map).collect()
}

fn without_attributes(tokens: TokenStream, unwanted: &dyn Fn(&Meta) -> bool) -> TokenStream {
    let mut kept = Vec::new();
    for tree in tokens {
        match (&tree, kept.last()) {
            (TokenTree::Group(group), Some(TokenTree::Punct(pound)))
                if pound.as_char() == '#'
                    && syn::parse2(group.stream()).is_ok_and(|meta| unwanted(&meta)) =>
            {
                kept.pop();
            }
            (TokenTree::Group(group), _) if group.delimiter() == Delimiter::None => {
                kept.push(regroup(group, without_attributes(group.stream(), unwanted)));
            }
            _ => kept.push(tree),
        }
    }
    kept.into_iter().collect()
}

/// The compiler allows no `doc`, `serde` or `schemars` on a parameter. We read the first, and have
/// a better error for the others.
pub(crate) fn without_parameter_docs(methods: TokenStream) -> TokenStream {
    let is_ours = |meta: &Meta| {
        ["doc", "serde", "schemars"]
            .iter()
            .any(|name| meta.path().is_ident(name))
    };
    map_groups(methods, Delimiter::Parenthesis, &|params| {
        without_attributes(params, &is_ours)
    })
}

pub(crate) fn without_our_attributes(item: TokenStream, keys: &Keys) -> TokenStream {
    if !is_impl(&item) {
        return item;
    }
    let is_ours = |meta: &Meta| {
        ["skill", "tool"]
            .iter()
            .any(|name| Marker::from_meta(meta, name, keys).is_some())
    };
    map_groups(item, Delimiter::Brace, &|methods| {
        without_parameter_docs(without_attributes(methods, &is_ours))
    })
}

fn without_body(item: TokenStream) -> TokenStream {
    map_groups(item, Delimiter::Brace, &|_| TokenStream::new())
}

fn is_impl(item: &TokenStream) -> bool {
    syn::parse2::<syn::ItemImpl>(without_body(item.clone())).is_ok()
}

/// An item without the bodies of its methods, which are no concern of ours and may not parse.
pub(crate) struct Outline {
    pub(crate) item: Item,
    /// If not, only its header could be read. That is enough to give the type a stub `Agent`.
    pub(crate) is_complete: bool,
}

pub(crate) fn outline(item: TokenStream, mistakes: &mut Mistakes) -> Option<Outline> {
    let with_signatures = map_groups(item.clone(), Delimiter::Brace, &without_body);
    match syn::parse2(with_signatures) {
        Ok(item) => Some(Outline {
            item,
            is_complete: true,
        }),
        Err(error) => {
            mistakes.add_error(error);
            Some(Outline {
                item: syn::parse2(without_body(item)).ok()?,
                is_complete: false,
            })
        }
    }
}
