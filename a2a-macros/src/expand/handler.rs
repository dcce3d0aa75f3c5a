//! The function that builds one handler's `Skill`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Ident;
use syn::ext::IdentExt;

use super::call::{self, Variables};
use super::keys;
use super::tokens::{Runtime, at, local, with_static_lifetimes};
use crate::ast::{Handler, Param, Passing, Role};
use crate::attr;
use crate::types::is_named;

pub(super) fn constructor_name(handler: &Handler) -> Ident {
    let role = handler.role.name();
    let method = handler.original.ident.unraw();
    format_ident!("__a2a_{role}_{}", method, span = Span::call_site())
}

/// A function of its own for each handler keeps the compile time linear in their number.
pub(super) fn constructor(handler: &Handler, runtime: &Runtime<'_>) -> TokenStream {
    let root = runtime.root();
    let private = runtime.private();
    let params = local("params");
    let args = local("args");
    let variables = Variables::new();
    let Variables {
        agent,
        turn,
        returns,
    } = &variables;

    let mut declarations = TokenStream::new();
    let mut extractions = TokenStream::new();
    for (index, param) in handler.params.iter().enumerate() {
        if let Passing::Context(ty) = &param.passing {
            let private = runtime.private_at(at(ty));
            let shows_message = quote_spanned!(at(ty)=> <#ty as #private::Context>::SHOWS_MESSAGE);
            declarations.extend(quote!(#params.add_context(#shows_message);));
        } else if let Passing::Mutable(_) = &param.passing {
            // A flow gives its turn to whoever asks, as a chat does.
            declarations.extend(quote!(#params.add_context(true);));
        } else if param.is_from_caller() {
            let extractor = local(&format!("extractor{index}"));
            let declare = declare_function(handler, param, runtime);
            let name = param.name();
            let docs = attr::docs(&param.original.attrs);
            declarations.extend(quote! {
                let #extractor = #declare(&mut #params, #name, &[#(#docs),*]);
            });
            let argument = Variables::argument(index);
            extractions.extend(quote!(let #argument = #extractor.take(#args)?;));
        }
    }
    let output_format = match handler.role {
        Role::Skill => {
            declarations.extend(quote!(let #returns = #private::Returns::INFERRED;));
            quote!(#private::output_format(#returns))
        }
        Role::Tool => quote!(#private::no_output_format()),
    };

    let cfgs = &handler.cfgs;
    let claim = claim_on_id(handler);
    let name = constructor_name(handler);
    let keys = keys::of_handler(handler, runtime);
    let future = call::future(handler, &variables, runtime);
    quote! {
        #(#cfgs)*
        #[doc(hidden)]
        #claim

        #(#cfgs)*
        #[doc(hidden)]
        fn #name() -> #root::Skill<Self> {
            let mut #params = <#private::Params as ::core::default::Default>::default();
            #declarations
            #private::skill(#keys, #params, #output_format, move |#agent: #private::Arc<Self>, #args| {
                #extractions
                #private::call(move |#turn| #future)
            })
        }
    }
}

/// The `Param::declare` of the type that a parameter is decoded into.
fn declare_function(handler: &Handler, param: &Param, runtime: &Runtime<'_>) -> TokenStream {
    let ty = &param.original.ty;
    let span = at(ty);
    let private = runtime.private_at(span);
    let owned = match param.passing {
        Passing::Str => quote!(#private::String),
        Passing::OptionalStr => quote!(::core::option::Option<#private::String>),
        _ => with_static_lifetimes(ty, &handler.original.generics),
    };
    let context_types = ["Turn", "Tape", "Caller", "Flow"];
    if context_types.iter().any(|name| is_named(ty, name)) {
        // The same bound under another name, whose error says that a `&` is missing.
        quote_spanned!(span=> <#owned as #private::ByValue<_>>::declare)
    } else {
        quote_spanned!(span=> <#owned as #private::Param<_>>::declare)
    }
}

/// A constant that is named after the id. A macro sees only its own block, but if two blocks use
/// one id, the compiler reports the constant on both.
fn claim_on_id(handler: &Handler) -> TokenStream {
    let mut id = String::new();
    for letter in handler.id().chars() {
        if letter.is_ascii_alphanumeric() || letter == '_' {
            id.push(letter);
        } else {
            id += &format!("_{:x}_", u32::from(letter));
        }
    }
    let role = handler.role.name();
    let key = handler.role.id_key().name;
    let span = at(handler.id_tokens());
    let name = format_ident!("_{role}_{key}_{id}_must_be_unique", span = span);
    quote_spanned! {span=> const #name: () = (); }
}
