//! The future that calls a handler's method and turns its result into a reply.
//!
//! It calls the method concretely, not through a generic function, so that `Send` is inferred and
//! any error lands on the method's name.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::Ident;

use super::tokens::{Runtime, at, local, shown_as};
use crate::ast::{Handler, Passing, Role};
use crate::types::{is_named, type_arguments, without_result};

/// What the code around the future defines for it.
pub(super) struct Variables {
    /// An `Arc<Self>`.
    pub(super) agent: Ident,
    pub(super) turn: Ident,
    /// The `Returns` of a skill.
    pub(super) returns: Ident,
}

impl Variables {
    pub(super) fn new() -> Self {
        Self {
            agent: local("agent"),
            turn: local("turn"),
            returns: local("returns"),
        }
    }

    /// The decoded value of the parameter at this index.
    pub(super) fn argument(index: usize) -> Ident {
        local(&format!("argument{index}"))
    }
}

pub(super) fn future(
    handler: &Handler,
    variables: &Variables,
    runtime: &Runtime<'_>,
) -> TokenStream {
    let span = at(&handler.original.ident);
    let call = MethodCall {
        handler,
        variables,
        runtime,
        span,
        private: runtime.private_at(span),
        result: local("result"),
    };
    let mut body = call.call_method();
    body.extend(call.return_on_error());
    body.extend(match handler.role {
        Role::Skill => call.reply_of_skill(),
        Role::Tool => call.reply_of_tool(),
    });

    let private = &call.private;
    let turn = &variables.turn;
    if handler.original.asyncness.is_some() {
        quote_spanned!(span=> #private::Box::pin(async move { #body }))
    } else {
        quote_spanned!(span=> #private::blocking(#turn, move |#turn| { #body }))
    }
}

struct MethodCall<'a> {
    handler: &'a Handler,
    variables: &'a Variables,
    runtime: &'a Runtime<'a>,
    /// That of the method's name.
    span: Span,
    private: TokenStream,
    /// The variable for what the method returned.
    result: Ident,
}

impl MethodCall<'_> {
    fn call_method(&self) -> TokenStream {
        let Variables { agent, turn, .. } = self.variables;
        let flow = local("flow");
        let mut begin_flow = None;
        let mut arguments = Vec::new();
        for (index, param) in self.handler.params.iter().enumerate() {
            let argument = Variables::argument(index);
            arguments.push(match &param.passing {
                Passing::ByValue => quote!(#argument),
                Passing::Str => quote!(&#argument),
                Passing::OptionalStr => quote!(#argument.as_deref()),
                Passing::Context(ty) => {
                    let private = self.runtime.private_at(at(ty));
                    quote_spanned!(at(ty)=> <#ty as #private::Context>::of(&#turn))
                }
                Passing::Mutable(ty) => {
                    let private = self.runtime.private_at(at(ty));
                    begin_flow = Some(quote_spanned! {at(ty)=>
                        let mut #flow = <#ty as #private::Replayed>::begin(&#turn);
                    });
                    quote!(&mut #flow)
                }
            });
        }

        let result = &self.result;
        let method = &self.handler.original.ident;
        let mut call = quote_spanned!(self.span=> Self::#method(&#agent, #(#arguments),*));
        if self.handler.original.asyncness.is_some() {
            call.extend(quote_spanned!(self.span=> .await));
        }
        quote_spanned!(self.span=> #begin_flow let #result = #call;)
    }

    /// The runtime takes a whole `Result` too. With each half by itself, a compiler error names the
    /// one that is wrong.
    fn return_on_error(&self) -> Option<TokenStream> {
        let whole = self.handler.return_type()?;
        if !is_named(whole, "Result") {
            return None;
        }
        let Self {
            private, result, ..
        } = self;
        let error = local("error");
        let error_type = type_arguments(whole).get(1).copied().unwrap_or(whole);
        let shown_error = shown_as(&error, error_type);
        Some(quote_spanned! {self.span=>
            let #result = match #result {
                ::core::result::Result::Ok(#result) => #result,
                ::core::result::Result::Err(#error) => {
                    return ::core::result::Result::Err(#private::boxed(#shown_error));
                }
            };
        })
    }

    fn reply_of_skill(&self) -> TokenStream {
        let Variables { turn, returns, .. } = self.variables;
        let private = &self.private;
        let value_type = self.handler.return_type().map(without_result);
        let value = shown_as(&self.result, value_type);
        let reply = quote_spanned!(self.span=> #private::into_reply(#returns, #value, &#turn));
        if self.handler.original.asyncness.is_none() {
            quote_spanned!(self.span=> #private::block_on(&#turn, #reply))
        } else if self.handler.takes_flow() {
            let kind = shown_as(returns, value_type);
            quote_spanned!(self.span=> #private::replayable(#kind); #reply.await)
        } else {
            quote_spanned!(self.span=> #reply.await)
        }
    }

    fn reply_of_tool(&self) -> TokenStream {
        let Self {
            private, result, ..
        } = self;
        let value_type = self.handler.return_type().map(without_result);
        quote_spanned! {value_type.map_or(self.span, at)=>
            use #private::PlainToolValue as _;
            #private::ToolValue(#result).reply()
        }
    }
}
