//! The typed client of `client = Name`.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};

use super::tokens::{Runtime, at, local, replace_self, with_static_lifetimes};
use crate::ast::{Handler, Input, Role};
use crate::key;
use crate::types::{mentions, without_result};

pub(super) fn generate(input: &Input, runtime: &Runtime<'_>) -> Option<TokenStream> {
    let name = input.keys.value(key::CLIENT)?;
    let root = runtime.root();
    let agent = input.ty.to_token_stream();
    let doc = format!("Calls a `{agent}` agent, with one method for each skill.");
    let skills = input.handlers.iter().filter(|it| it.role == Role::Skill);
    let methods = skills.map(|skill| method(input, skill, runtime));
    let client = quote! {
        #[doc = #doc]
        #[derive(::core::clone::Clone, ::core::fmt::Debug)]
        pub struct #name(#root::Client);

        #[automatically_derived]
        impl ::core::convert::From<#root::Client> for #name {
            fn from(client: #root::Client) -> Self {
                Self(client)
            }
        }

        impl #name {
            /// Connects to the agent at this base URL. For credentials, convert a `Client`.
            ///
            /// # Errors
            ///
            /// If the agent's card cannot be fetched, or offers no interface that the client speaks.
            pub async fn connect(
                url: impl ::core::convert::AsRef<str>,
            ) -> ::core::result::Result<Self, #root::ClientError> {
                #root::Client::connect(url).await.map(Self)
            }

            #(#methods)*
        }
    };
    let root = runtime.root_at(at(name));
    Some(quote_spanned!(at(name)=> #root::__with_client! { #client }))
}

fn method(input: &Input, skill: &Handler, runtime: &Runtime<'_>) -> TokenStream {
    let root = runtime.root();
    let private = runtime.private();
    let arguments = local("arguments");

    let mut params = Vec::new();
    let mut additions = TokenStream::new();
    for param in skill.params.iter().filter(|param| param.is_from_caller()) {
        let ident = param.ident();
        let name = param.name();
        let ty = replace_self(&param.original.ty, &input.ty);
        let span = at(&param.original.ty);
        let private = runtime.private_at(span);
        params.push(quote!(#ident: #ty));
        additions.extend(quote_spanned! {span=>
            <#ty as #private::Argument<_>>::add(#ident, #name, &mut #arguments)?;
        });
    }
    // A skill with nothing but context reads the message itself.
    if params.is_empty() && skill.takes_context() {
        let message = local("message");
        params.push(quote!(#message: impl ::core::convert::Into<#root::Message>));
        additions.extend(quote!(#arguments.message(#message);));
    }

    let generics = &skill.original.generics;
    let returned = match skill.return_type().map(without_result) {
        None => quote!(()),
        // A stream, whose type has no name.
        Some(ty) if mentions(ty, "impl") => quote!(#private::String),
        Some(ty) => replace_self(with_static_lifetimes(ty, generics), &input.ty),
    };
    let Handler { cfgs, docs, .. } = skill;
    let name = &skill.original.ident;
    let id = skill.id();
    let is_run = skill.is_run();
    let summary = format!("Calls the skill `{id}`.\n");
    quote! {
        #(#cfgs)*
        #[doc = #summary]
        #(#[doc = #docs])*
        pub async fn #name #generics(&self, #(#params),*)
            -> ::core::result::Result<<#returned as #private::Returned>::Value, #root::ClientError>
        {
            let mut #arguments = #private::Arguments::new(#id, #is_run);
            #additions
            #arguments.call::<#returned>(&self.0).await
        }
    }
}
