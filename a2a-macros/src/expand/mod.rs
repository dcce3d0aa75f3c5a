//! Emitting calls into the runtime.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Ident, Type, parse_quote};

use crate::ast::{Form, Handler, Input, Kind, Param, arguments_of, mentions, name_of};
use crate::attr::{self, Keys, Shape};
use crate::client;

/// Generated code that errors should show at the user's tokens, and lints should leave alone.
pub(crate) fn at(tokens: impl Spanned) -> Span {
    Span::mixed_site().located_at(tokens.span())
}

pub(crate) fn local(name: &str) -> Ident {
    Ident::new(name, Span::mixed_site())
}

/// The path of the runtime crate.
pub(crate) struct Runtime<'a>(Option<&'a syn::Expr>);

impl Runtime<'_> {
    pub(crate) fn root(&self, span: Span) -> TokenStream {
        let relocate = |mut token: TokenTree| {
            token.set_span(token.span().located_at(span));
            token
        };
        self.0.map_or_else(
            || quote_spanned!(span=> ::a2a_runtime),
            |path| path.to_token_stream().into_iter().map(relocate).collect(),
        )
    }

    pub(crate) fn private(&self, span: Span) -> TokenStream {
        let root = self.root(span);
        quote_spanned!(span=> #root::__private)
    }
}

pub(crate) fn all(input: &Input) -> TokenStream {
    if input.form == Form::Skills && input.is_generic() {
        return TokenStream::new();
    }
    let runtime = Runtime(input.keys.value("crate"));
    let (root, private) = (
        runtime.root(Span::call_site()),
        runtime.private(Span::call_site()),
    );
    let (ty, skills) = (&input.ty, local("skills"));
    let generics = servable(input);
    let (parameters, _, bounds) = generics.split_for_impl();

    let makers = input
        .handlers
        .iter()
        .map(|handler| maker(handler, &runtime));
    let pushes = input.handlers.iter().map(|handler| {
        let (cfgs, maker) = (&handler.cfgs, maker_name(handler));
        let owner = if input.form == Form::Agent {
            quote!(Self)
        } else {
            quote!(<#ty>)
        };
        quote!(#(#cfgs)* #skills.push(#owner::#maker());)
    });
    let checks = input
        .handlers
        .iter()
        .map(|handler| checks(&handler.keys, &handler.cfgs, &runtime))
        .chain([checks(&input.keys, &[], &runtime)]);
    let entry = match input.form {
        Form::Skills => {
            let block = quote_spanned!(at(ty)=> #private::SkillBlock::new::<#ty>);
            quote! {
                #private::inventory::submit! {
                    #block(|| {
                        let mut #skills = #private::Vec::<#root::Skill<#ty>>::new();
                        #(#pushes)*
                        #private::Box::new(#skills)
                    })
                }
            }
        }
        Form::Agent => {
            let version = input.keys.get("version").is_none().then(|| {
                quote!((
                    "version",
                    &[match ::core::option_env!("CARGO_PKG_VERSION") {
                        ::core::option::Option::Some(version) => version,
                        _ => "",
                    }]
                ),)
            });
            let keys = forwarded(&input.keys, &input.docs, version);
            quote! {
                #[automatically_derived]
                impl #parameters #root::Agent for #ty #bounds {
                    fn card(&self) -> #root::AgentCard {
                        #private::card(self)
                    }

                    fn __declared_card(&self) -> #root::AgentCard {
                        #private::declared_card(#keys)
                    }

                    fn skills(&self) -> #private::Vec<#root::Skill<Self>> {
                        let mut #skills = #private::collected();
                        #(#pushes)*
                        #skills
                    }

                    fn settings(&self) -> #root::Settings {
                        #private::settings(#keys)
                    }
                }
            }
        }
    };
    let (registration, client) = (
        registration(input, &runtime),
        client::generate(input, &runtime),
    );
    quote! {
        impl #parameters #ty #bounds { #(#makers)* }
        #entry
        #(#checks)*
        #registration
        #client
    }
}

/// A generic type is an agent wherever it can be shared between threads.
fn servable(input: &Input) -> syn::Generics {
    let shared = quote!(::core::marker::Send + ::core::marker::Sync + 'static);
    let mut generics = input.generics.clone();
    let bounds = &mut generics.make_where_clause().predicates;
    if mentions(&input.ty, "'") {
        // The compiler cannot use `Self: Sync` inside a future if `Self` has a lifetime.
        bounds.push(parse_quote!(Self: 'static));
        input
            .generics
            .type_params()
            .for_each(|syn::TypeParam { ident, .. }| bounds.push(parse_quote!(#ident: #shared)));
    } else if input.is_generic() {
        bounds.push(parse_quote!(Self: #shared));
    }
    generics
}

/// The keys that the runtime reads, as a constant list.
fn forwarded(keys: &Keys, docs: &[syn::Expr], more: impl ToTokens) -> TokenStream {
    let is_for_runtime = |key: &&attr::Key| {
        key.is_sound && !matches!(key.shape, Shape::Path | Shape::Name | Shape::FlagOrPath)
    };
    let entries = keys
        .0
        .iter()
        .filter(is_for_runtime)
        .map(|attr::Key { name, values, .. }| quote!((#name, &[#(#values),*])));
    quote!(const { &[#(#entries,)* ("doc", &[#(#docs),*]), #more] })
}

/// The runtime knows what a value may be, and says so while the constant is evaluated.
fn checks(keys: &Keys, cfgs: &[syn::Attribute], runtime: &Runtime<'_>) -> TokenStream {
    let checked = keys.0.iter().flat_map(|key| match key.shape {
        Shape::Text(Some(check)) | Shape::List(Some(check)) => {
            key.values.iter().map(|value| (check, value)).collect()
        }
        Shape::Provider => key
            .values
            .iter()
            .skip(1)
            .map(|value| ("url", value))
            .collect(),
        _ => Vec::new(),
    });
    let check = |(check, value): (&str, &syn::Expr)| {
        let span = at(value);
        let (private, check) = (runtime.private(span), Ident::new(check, span));
        quote_spanned! {span=>
            #(#cfgs)*
            const _: () = if let ::core::option::Option::Some(allowed) = #private::#check(#value) {
                ::core::panic!("{}", allowed)
            };
        }
    };
    checked.map(check).collect()
}

fn registration(input: &Input, runtime: &Runtime<'_>) -> Option<TokenStream> {
    let (key, ty) = (input.keys.get("register")?, &input.ty);
    let span = at(key
        .values
        .first()
        .map_or(key.original.span(), Spanned::span));
    let private = runtime.private(span);
    let make = match key.values.first() {
        Some(function) => replace(function.to_token_stream(), &|_, ident| {
            (ident == "Self").then(|| quote!(<#ty>))
        }),
        None => quote_spanned!(span=> <#ty as ::core::default::Default>::default),
    };
    Some(quote_spanned! {span=>
        #private::inventory::submit! {
            #private::Registration { name: ::core::stringify!(#ty), build: || #private::candidate::<#ty, _>(#make()) }
        }
    })
}

fn maker_name(handler: &Handler) -> Ident {
    let kind = if handler.is_tool { "tool" } else { "skill" };
    format_ident!(
        "__a2a_{kind}_{}",
        handler.original.ident.unraw(),
        span = Span::call_site()
    )
}

/// A function of its own for each handler keeps the compile time linear in their number.
fn maker(handler: &Handler, runtime: &Runtime<'_>) -> TokenStream {
    let (root, private) = (
        runtime.root(Span::call_site()),
        runtime.private(Span::call_site()),
    );
    let [params, returns, agent, args, turn] =
        ["params", "returns", "agent", "args", "turn"].map(local);
    let (mut declarations, mut takes) = (Vec::new(), Vec::new());
    for (index, param) in handler
        .params
        .iter()
        .enumerate()
        .filter(|(_, param)| param.is_data())
    {
        let (slot, value) = (
            local(&format!("slot{index}")),
            local(&format!("value{index}")),
        );
        let declare = declaration(handler, param, runtime);
        let (name, docs) = (param.name(), attr::docs(&param.original.attrs));
        declarations.push(quote!(let #slot = #declare(&mut #params, #name, &[#(#docs),*]);));
        takes.push(quote!(let #value = #slot.take(#args)?;));
    }

    for param in &handler.params {
        if let Kind::Context(ty) = &param.kind {
            let private = runtime.private(at(ty));
            let shows = quote_spanned!(at(ty)=> <#ty as #private::Context>::SHOWS_MESSAGE);
            declarations.push(quote!(#params.add_context(#shows);));
        }
    }

    let has_flow = handler
        .params
        .iter()
        .any(|param| matches!(param.kind, Kind::Exclusive(_)));
    let flags = [
        ("run", handler.is_run()),
        ("flow", has_flow),
        ("tool", handler.is_tool),
    ];
    let flags = flags
        .iter()
        .filter(|(_, is_set)| *is_set)
        .map(|(flag, _)| flag);
    let (id, id_tokens) = handler.id();
    let keys = forwarded(
        &handler.keys,
        &handler.docs,
        quote!(("id", &[#id]), #((#flags, &[])),*),
    );
    let (inferred, output) = match handler.is_tool {
        true => (None, quote!(#private::no_output())),
        false => (
            Some(quote!(let #returns = #private::Returns::INFERRED;)),
            quote!(#private::output(#returns)),
        ),
    };

    // Two blocks that use one id define this twice, which the compiler reports on both.
    let letters = id.chars().map(|it| {
        if it.is_ascii_alphanumeric() || it == '_' {
            it.into()
        } else {
            format!("_{:x}_", u32::from(it))
        }
    });
    let kind = if handler.is_tool {
        "tool_name"
    } else {
        "skill_id"
    };
    let unique = format_ident!(
        "_{kind}_{}_must_be_unique",
        letters.collect::<String>(),
        span = at(&id_tokens)
    );
    let unique = quote_spanned!(at(&id_tokens)=> const #unique: () = (););

    let (cfgs, name, future) = (&handler.cfgs, maker_name(handler), future(handler, runtime));
    quote! {
        #(#cfgs)*
        #[doc(hidden)]
        #unique

        #(#cfgs)*
        #[doc(hidden)]
        fn #name() -> #root::Skill<Self> {
            let mut #params = #private::Params::new(false);
            #(#declarations)*
            #inferred
            #private::skill(#keys, #params, #output, move |#agent: #private::Arc<Self>, #args| {
                #(#takes)*
                #private::call(move |#turn| #future)
            })
        }
    }
}

fn declaration(handler: &Handler, param: &Param, runtime: &Runtime<'_>) -> TokenStream {
    let (ty, span) = (&param.original.ty, at(&param.original.ty));
    let private = runtime.private(span);
    let owned = match param.kind {
        Kind::Str => quote!(#private::String),
        Kind::OptionalStr => quote!(::core::option::Option<#private::String>),
        _ => owned_lifetimes(handler, ty),
    };
    // The same bound under another name, whose message fits better.
    let bound = if ["Turn", "Tape", "Caller", "Flow"].contains(&&*name_of(ty)) {
        "ByValue"
    } else {
        "Param"
    };
    let bound = Ident::new(bound, span);
    quote_spanned!(span=> <#owned as #private::#bound<_>>::declare)
}

/// The method's own lifetimes mean nothing outside it.
pub(crate) fn owned_lifetimes(handler: &Handler, ty: &Type) -> TokenStream {
    let is_own = |ident: &Ident| {
        ident == "_"
            || handler
                .original
                .generics
                .lifetimes()
                .any(|own| own.lifetime.ident == *ident)
    };
    replace(ty.to_token_stream(), &|is_lifetime, ident| {
        (is_lifetime && is_own(ident)).then(|| quote_spanned!(ident.span()=> static))
    })
}

/// Replaces names, telling `with` whether each is that of a lifetime.
pub(crate) fn replace(
    tokens: TokenStream,
    with: &dyn Fn(bool, &Ident) -> Option<TokenStream>,
) -> TokenStream {
    let mut is_lifetime = false;
    let map = |tree: TokenTree| {
        let new = match &tree {
            TokenTree::Ident(ident) => with(is_lifetime, ident),
            TokenTree::Group(group) => {
                let mut new = Group::new(group.delimiter(), replace(group.stream(), with));
                new.set_span(group.span());
                Some(new.into_token_stream())
            }
            _ => None,
        };
        is_lifetime = matches!(&tree, TokenTree::Punct(mark) if mark.as_char() == '\'');
        new.unwrap_or_else(|| tree.into())
    };
    tokens.into_iter().flat_map(map).collect()
}

/// A variable as an expression that an error underlines as these tokens.
fn shown_as(variable: &Ident, tokens: impl ToTokens) -> TokenStream {
    let spans: Vec<_> = tokens.into_token_stream().into_iter().map(at).collect();
    let (first, last) = (
        spans.first().copied().unwrap_or(variable.span()),
        spans.last().copied().unwrap_or(variable.span()),
    );
    let (start, end) = (
        quote_spanned!(first=> ::core::convert::identity),
        quote_spanned!(last=> (#variable)),
    );
    quote!(#start #end)
}

/// Calls the method concretely, so that `Send` is inferred and any error lands on its name.
fn future(handler: &Handler, runtime: &Runtime<'_>) -> TokenStream {
    let (method, span) = (&handler.original.ident, at(&handler.original.ident));
    let private = runtime.private(span);
    let [returns, agent, turn, flow, result, error] =
        ["returns", "agent", "turn", "flow", "result", "error"].map(local);
    let mut begin_flow = None;
    let arguments = handler.params.iter().enumerate().map(|(index, param)| {
        let (value, private) = (local(&format!("value{index}")), runtime.private(at(&param.original.ty)));
        match &param.kind {
            Kind::Value => quote!(#value),
            Kind::Str => quote!(&#value),
            Kind::OptionalStr => quote!(#value.as_deref()),
            Kind::Context(ty) => quote_spanned!(at(ty)=> <#ty as #private::Context>::of(&#turn)),
            Kind::Exclusive(ty) => {
                begin_flow = Some(quote_spanned!(at(ty)=> let mut #flow = <#ty as #private::Replayed>::begin(&#turn);));
                quote!(&mut #flow)
            }
        }
    });
    let arguments: Vec<_> = arguments.collect();
    let is_async = handler.original.asyncness.is_some();
    let awaited = is_async.then(|| quote_spanned!(span=> .await));
    let mut body = quote_spanned!(span=> #begin_flow let #result = Self::#method(&#agent, #(#arguments),*) #awaited;);

    let mut returned = handler.return_type();
    if let Some(both) = returned.filter(|ty| name_of(ty) == "Result") {
        // Each half by itself, so that an error names the one that is wrong.
        let halves = arguments_of(both);
        let shown = shown_as(&error, halves.get(1).unwrap_or(&both));
        returned = halves.first().copied().or(returned);
        body.extend(quote_spanned! {span=>
            let #result = match #result {
                ::core::result::Result::Ok(#result) => #result,
                ::core::result::Result::Err(#error) => return ::core::result::Result::Err(#private::boxed(#shown)),
            };
        });
    }
    let shown = shown_as(&result, returned);
    let finish = quote_spanned!(span=> #private::finish(#returns, #shown, &#turn));
    let kind = shown_as(&returns, returned);
    body.extend(match (handler.is_tool, is_async) {
        (true, _) => {
            let span = returned.map_or(span, at);
            quote_spanned!(span=> use #private::PlainToolValue as _; #private::ToolValue(#result).reply())
        }
        (false, true) if begin_flow.is_some() => {
            quote_spanned!(span=> #private::replayable(#kind); #finish.await)
        }
        (false, true) => quote_spanned!(span=> #finish.await),
        (false, false) => quote_spanned!(span=> #private::block_on(&#turn, #finish)),
    });
    match is_async {
        true => quote_spanned!(span=> #private::Box::pin(async move { #body })),
        false => quote_spanned!(span=> #private::blocking(#turn, move |#turn| { #body })),
    }
}
