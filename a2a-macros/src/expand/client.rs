//! Emitting the typed client of `client = Name`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};

use crate::ast::{Handler, Input, arguments_of, mentions, name_of};
use crate::expand::{Runtime, at, local, owned_lifetimes, replace};

pub(crate) fn generate(input: &Input, runtime: &Runtime<'_>) -> Option<TokenStream> {
    let name = input.keys.value("client")?;
    let root = runtime.root(Span::call_site());
    let doc = format!(
        "Calls a `{}` agent, with one method for each skill.",
        input.ty.to_token_stream()
    );
    let methods = input
        .handlers
        .iter()
        .filter(|handler| !handler.is_tool)
        .map(|handler| method(input, handler, runtime));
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
            pub async fn connect(url: impl ::core::convert::AsRef<str>) -> ::core::result::Result<Self, #root::ClientError> {
                #root::Client::connect(url).await.map(Self)
            }

            #(#methods)*
        }
    };
    let root = runtime.root(at(name));
    Some(quote_spanned!(at(name)=> #root::__with_client! { #client }))
}

fn method(input: &Input, handler: &Handler, runtime: &Runtime<'_>) -> TokenStream {
    let (root, private) = (
        runtime.root(Span::call_site()),
        runtime.private(Span::call_site()),
    );
    let outside = |ty: TokenStream| {
        replace(ty, &|_, ident| {
            (ident == "Self").then(|| input.ty.to_token_stream())
        })
    };
    let (arguments, message) = (local("arguments"), local("message"));
    let (mut params, mut additions): (Vec<_>, Vec<_>) = (handler.params.iter().filter(|param| param.is_data()))
        .map(|param| {
            let (ident, name, ty, span) =
                (param.ident(), param.name(), outside(param.original.ty.to_token_stream()), at(&param.original.ty));
            let private = runtime.private(span);
            (
                quote!(#ident: #ty),
                quote_spanned!(span=> <#ty as #private::Argument<_>>::add(#ident, #name, &mut #arguments)?;),
            )
        })
        .unzip();
    if params.is_empty() && handler.sees_turn() {
        params.push(quote!(#message: impl ::core::convert::Into<#root::Message>));
        additions.push(quote!(#arguments.message(#message);));
    }

    let returned = handler.return_type().map(|ty| {
        arguments_of(ty)
            .first()
            .copied()
            .filter(|_| name_of(ty) == "Result")
            .unwrap_or(ty)
    });
    let returned = match returned {
        None => quote!(()),
        // A stream, whose type has no name.
        Some(ty) if mentions(ty, "impl") => quote!(#private::String),
        Some(ty) => outside(owned_lifetimes(handler, ty)),
    };
    let (cfgs, docs, (id, _), is_run) =
        (&handler.cfgs, &handler.docs, handler.id(), handler.is_run());
    let (name, generics) = (&handler.original.ident, &handler.original.generics);
    let summary = format!("Calls the skill `{id}`.\n");
    quote! {
        #(#cfgs)*
        #[doc = #summary]
        #(#[doc = #docs])*
        pub async fn #name #generics(&self, #(#params),*)
            -> ::core::result::Result<<#returned as #private::Returned>::Value, #root::ClientError>
        {
            let mut #arguments = #private::Arguments::new(#id, #is_run);
            #(#additions)*
            #arguments.call::<#returned>(&self.0).await
        }
    }
}
