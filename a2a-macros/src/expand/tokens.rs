//! Paths, spans and rewrites that all generated code needs.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Generics, Ident, Type};

/// The span for generated code that errors should show at these tokens, and lints leave alone.
pub(super) fn at(tokens: impl Spanned) -> Span {
    Span::mixed_site().located_at(tokens.span())
}

/// A variable that cannot collide with a name of the user's.
pub(super) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// The path of the runtime crate, which the key `crate` can change.
pub(super) struct Runtime<'a>(pub(super) Option<&'a Expr>);

impl Runtime<'_> {
    pub(super) fn root(&self) -> TokenStream {
        self.root_at(Span::call_site())
    }

    /// Its module for generated code.
    pub(super) fn private(&self) -> TokenStream {
        self.private_at(Span::call_site())
    }

    /// An error underlines a whole path, so each of its tokens needs the span.
    pub(super) fn root_at(&self, span: Span) -> TokenStream {
        let Some(path) = self.0 else {
            return quote_spanned!(span=> ::a2a_runtime);
        };
        let relocate = |mut token: TokenTree| {
            token.set_span(token.span().located_at(span));
            token
        };
        path.to_token_stream().into_iter().map(relocate).collect()
    }

    pub(super) fn private_at(&self, span: Span) -> TokenStream {
        let root = self.root_at(span);
        quote_spanned!(span=> #root::__private)
    }
}

/// A variable as an expression that an error underlines as these tokens.
pub(super) fn shown_as(variable: &Ident, tokens: impl ToTokens) -> TokenStream {
    // Stable Rust cannot join spans, but underlines an expression from its first token to its last.
    let spans: Vec<_> = tokens.into_token_stream().into_iter().map(at).collect();
    let first = spans.first().copied().unwrap_or(variable.span());
    let last = spans.last().copied().unwrap_or(variable.span());
    let start = quote_spanned!(first=> ::core::convert::identity);
    let end = quote_spanned!(last=> (#variable));
    quote!(#start #end)
}

/// A type for use outside its method, where the method's own lifetimes mean nothing.
pub(super) fn with_static_lifetimes(ty: &Type, method: &Generics) -> TokenStream {
    replace_idents(ty.to_token_stream(), &|ident, is_lifetime| {
        let is_own = ident == "_" || method.lifetimes().any(|own| own.lifetime.ident == *ident);
        (is_lifetime && is_own).then(|| quote_spanned!(ident.span()=> static))
    })
}

/// Tokens for use outside their impl block.
pub(super) fn replace_self(tokens: impl ToTokens, with: &impl ToTokens) -> TokenStream {
    replace_idents(tokens.into_token_stream(), &|ident, _| {
        (ident == "Self").then(|| with.to_token_stream())
    })
}

/// `replacement` is told whether a name is that of a lifetime.
fn replace_idents(
    tokens: TokenStream,
    replacement: &dyn Fn(&Ident, bool) -> Option<TokenStream>,
) -> TokenStream {
    let mut output = TokenStream::new();
    let mut follows_apostrophe = false;
    for tree in tokens {
        let replaced = match &tree {
            TokenTree::Ident(ident) => replacement(ident, follows_apostrophe),
            TokenTree::Group(group) => {
                let inside = replace_idents(group.stream(), replacement);
                let mut new = Group::new(group.delimiter(), inside);
                new.set_span(group.span());
                Some(new.into_token_stream())
            }
            _ => None,
        };
        follows_apostrophe = matches!(&tree, TokenTree::Punct(mark) if mark.as_char() == '\'');
        output.extend(replaced.unwrap_or_else(|| tree.into()));
    }
    output
}
