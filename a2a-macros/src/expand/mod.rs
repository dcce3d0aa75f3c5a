//! Emitting calls into the runtime.
//!
//! Each handler gets a function that builds its `Skill` (`handler`), around a future that calls the
//! method (`call`). This file lists those functions in an `impl Agent`, or submits them to
//! `inventory` for the agent to collect.

mod call;
mod client;
mod handler;
mod keys;
mod tokens;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Generics, Ident, parse_quote};

use self::tokens::{Runtime, at, local, replace_self};
use crate::ast::{BlockAttribute, Input};
use crate::key;
use crate::types::mentions;

pub(crate) fn all(input: &Input) -> TokenStream {
    if input.attribute == BlockAttribute::Skills && input.is_generic() {
        // Validation has refused it, and no code for it would compile.
        return TokenStream::new();
    }
    let runtime = Runtime(input.keys.value(key::CRATE));
    let ty = &input.ty;
    let generics = servable_generics(input);
    let (parameters, _, bounds) = generics.split_for_impl();

    let mut constructors = TokenStream::new();
    let mut checks = TokenStream::new();
    for handler in &input.handlers {
        constructors.extend(handler::constructor(handler, &runtime));
        checks.extend(keys::checks(&handler.keys, &handler.cfgs, &runtime));
    }
    checks.extend(keys::checks(&input.keys, &[], &runtime));
    let listing = match input.attribute {
        BlockAttribute::Agent => impl_agent(input, &generics, &runtime),
        BlockAttribute::Skills => submit_skills(input, &runtime),
    };
    let registration = registration(input, &runtime);
    let client = client::generate(input, &runtime);
    quote! {
        impl #parameters #ty #bounds { #constructors }
        #listing
        #checks
        #registration
        #client
    }
}

/// A generic type is an agent wherever it can be shared between threads.
fn servable_generics(input: &Input) -> Generics {
    let shared = quote!(::core::marker::Send + ::core::marker::Sync + 'static);
    let mut generics = input.generics.clone();
    let bounds = &mut generics.make_where_clause().predicates;
    if mentions(&input.ty, "'") {
        // The compiler cannot use `Self: Sync` inside a future if `Self` has a lifetime.
        bounds.push(parse_quote!(Self: 'static));
        for parameter in input.generics.type_params() {
            let name = &parameter.ident;
            bounds.push(parse_quote!(#name: #shared));
        }
    } else if input.is_generic() {
        bounds.push(parse_quote!(Self: #shared));
    }
    generics
}

fn impl_agent(input: &Input, generics: &Generics, runtime: &Runtime<'_>) -> TokenStream {
    let root = runtime.root();
    let private = runtime.private();
    let ty = &input.ty;
    let (parameters, _, bounds) = generics.split_for_impl();
    let card_keys = keys::of_card(input, runtime);
    let setting_keys = keys::of_settings(input, runtime);
    let skills = local("skills");
    let pushes = push_skills(input, &quote!(Self), &skills);
    quote! {
        #[automatically_derived]
        impl #parameters #root::Agent for #ty #bounds {
            fn card(&self) -> #root::AgentCard {
                #private::card(self)
            }

            fn __declared_card(&self) -> #root::AgentCard {
                #private::CardKeys::to_card(#card_keys)
            }

            fn skills(&self) -> #private::Vec<#root::Skill<Self>> {
                let mut #skills = #private::collected();
                #pushes
                #skills
            }

            fn settings(&self) -> #root::Settings {
                #private::SettingKeys::to_settings(#setting_keys)
            }
        }
    }
}

fn submit_skills(input: &Input, runtime: &Runtime<'_>) -> TokenStream {
    let root = runtime.root();
    let private = runtime.private();
    let ty = &input.ty;
    let skills = local("skills");
    let pushes = push_skills(input, &quote!(<#ty>), &skills);
    let new_block = quote_spanned!(at(ty)=> #private::SkillBlock::new::<#ty>);
    quote! {
        #private::inventory::submit! {
            #new_block(|| {
                let mut #skills = #private::Vec::<#root::Skill<#ty>>::new();
                #pushes
                #private::Box::new(#skills)
            })
        }
    }
}

/// Statements that add each handler of this block to the vector `skills`.
fn push_skills(input: &Input, agent: &TokenStream, skills: &Ident) -> TokenStream {
    let mut pushes = TokenStream::new();
    for handler in &input.handlers {
        let cfgs = &handler.cfgs;
        let constructor = handler::constructor_name(handler);
        pushes.extend(quote!(#(#cfgs)* #skills.push(#agent::#constructor());));
    }
    pushes
}

/// Enters the agent for `serve_all`, if it has the key `register`.
fn registration(input: &Input, runtime: &Runtime<'_>) -> Option<TokenStream> {
    let register = input.keys.get(key::REGISTER)?;
    let ty = &input.ty;
    let function = register.values.first();
    let span = at(function.map_or(register.original.span(), Spanned::span));
    let private = runtime.private_at(span);
    let create = match function {
        Some(function) => replace_self(function, &quote!(<#ty>)),
        None => quote_spanned!(span=> <#ty as ::core::default::Default>::default),
    };
    Some(quote_spanned! {span=>
        #private::inventory::submit! {
            #private::Registration {
                name: ::core::stringify!(#ty),
                build: || #private::candidate::<#ty, _>(#create()),
            }
        }
    })
}
