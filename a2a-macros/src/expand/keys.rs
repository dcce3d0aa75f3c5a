//! Passing the keys to the runtime, as constants of its own types.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{Attribute, Ident};

use super::tokens::{Runtime, at};
use crate::ast::{Handler, Input, Role};
use crate::attr::Keys;
use crate::key::{self, Key, Shape};

/// A `CardKeys`.
pub(super) fn of_card(input: &Input, runtime: &Runtime<'_>) -> TokenStream {
    let private = runtime.private();
    let docs = &input.docs;
    let fields = fields(
        &input.keys,
        &[
            key::NAME,
            key::DESCRIPTION,
            key::PROVIDER,
            key::DOCUMENTATION_URL,
            key::ICON_URL,
            key::INPUT_MODES,
            key::OUTPUT_MODES,
        ],
    );
    let version = match input.keys.value(key::VERSION) {
        Some(given) => quote!(::core::option::Option::Some(#given)),
        None => quote!(::core::option_env!("CARGO_PKG_VERSION")),
    };
    quote!(const { &#private::CardKeys { #fields version: #version, docs: &[#(#docs),*] } })
}

/// A `SettingKeys`.
pub(super) fn of_settings(input: &Input, runtime: &Runtime<'_>) -> TokenStream {
    let private = runtime.private();
    let fields = fields(
        &input.keys,
        &[
            key::AGENT_ID,
            key::MOUNT_PATH,
            key::PUBLIC_URL,
            key::TAPE_MODE,
            key::TAPE_PREFIX,
            key::TAPE_NAME,
        ],
    );
    quote!(const { &#private::SettingKeys { #fields } })
}

/// A `HandlerKeys`.
pub(super) fn of_handler(handler: &Handler, runtime: &Runtime<'_>) -> TokenStream {
    let private = runtime.private();
    let fields = fields(
        &handler.keys,
        &[
            key::NAME,
            key::DESCRIPTION,
            key::TAGS,
            key::EXAMPLES,
            key::INPUT_MODES,
            key::OUTPUT_MODES,
            key::SCOPES,
            key::PRIVATE,
            key::CONFIRM,
        ],
    );
    let id = handler.id();
    let docs = &handler.docs;
    let is_default = handler.is_run();
    let is_flow = handler.takes_flow();
    let is_tool = handler.role == Role::Tool;
    quote! {
        const {
            &#private::HandlerKeys {
                #fields
                id: #id,
                docs: &[#(#docs),*],
                is_default: #is_default,
                is_flow: #is_flow,
                is_tool: #is_tool,
            }
        }
    }
}

/// A `name: value,` for each of these keys, whether it is given or not.
fn fields(given: &Keys, wanted: &[Key]) -> TokenStream {
    let mut fields = TokenStream::new();
    for &key in wanted {
        let name = Ident::new(key.name, Span::call_site());
        let value = match (key.shape, given.values(key)) {
            (Shape::Flag, _) => {
                let is_set = given.get(key).is_some();
                quote!(#is_set)
            }
            (Shape::List, items) => quote!(&[#(#items),*]),
            (_, []) => quote!(::core::option::Option::None),
            (_, [text]) => quote!(::core::option::Option::Some(#text)),
            (_, tuple) => quote!(::core::option::Option::Some((#(#tuple),*))),
        };
        fields.extend(quote!(#name: #value,));
    }
    fields
}

/// A constant for each value that the runtime has a check for. A value may be a macro or another
/// constant, so only the compiler can evaluate it.
pub(super) fn checks(keys: &Keys, cfgs: &[Attribute], runtime: &Runtime<'_>) -> TokenStream {
    let mut checks = TokenStream::new();
    for entry in keys.entries() {
        let Some(function) = entry.key.check else {
            continue;
        };
        let values = match entry.key.shape {
            // The name before the URL can be anything.
            Shape::Provider => &entry.values[1..],
            _ => &entry.values[..],
        };
        for value in values {
            let span = at(value);
            let private = runtime.private_at(span);
            let function = Ident::new(function, span);
            checks.extend(quote_spanned! {span=>
                #(#cfgs)*
                const _: () = if let ::core::option::Option::Some(advice) = #private::#function(#value) {
                    ::core::panic!("{}", advice)
                };
            });
        }
    }
    checks
}
