//! A small model of what the user wrote.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, Expr, FnArg, GenericArgument, Generics, ImplItem, ImplItemFn, Item, Pat, PatType,
    PathArguments, ReturnType, Signature, Type,
};

use crate::attr::{self, Keys};
use crate::{Mistakes, fallback};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// `#[a2a_agent]`
    Agent,
    /// `#[a2a_skills]`
    Skills,
}

pub(crate) struct Input {
    pub(crate) form: Form,
    pub(crate) keys: Keys,
    pub(crate) docs: Vec<Expr>,
    pub(crate) ty: Type,
    pub(crate) generics: Generics,
    /// Whether the handlers were to be found here.
    pub(crate) needs_handler: bool,
    pub(crate) handlers: Vec<Handler>,
}

pub(crate) struct Handler {
    pub(crate) original: Signature,
    pub(crate) is_tool: bool,
    pub(crate) keys: Keys,
    pub(crate) docs: Vec<Expr>,
    pub(crate) cfgs: Vec<Attribute>,
    pub(crate) params: Vec<Param>,
}

pub(crate) struct Param {
    pub(crate) original: PatType,
    pub(crate) kind: Kind,
}

/// Told by syntax that an alias cannot hide. The runtime's traits tell the rest.
pub(crate) enum Kind {
    Value,
    Str,
    OptionalStr,
    Context(Box<Type>),
    Exclusive(Box<Type>),
}

impl Input {
    pub(crate) fn from_tokens(
        form: Form,
        keys: Keys,
        item: TokenStream,
        mistakes: &mut Mistakes,
    ) -> Option<Self> {
        let name = if form == Form::Agent {
            "a2a_agent"
        } else {
            "a2a_skills"
        };
        let input = |attributes: &[Attribute], ty, generics| Self {
            form,
            keys,
            docs: attr::docs(attributes),
            ty,
            generics,
            needs_handler: false,
            handlers: Vec::new(),
        };
        let (attributes, ident, generics) = match fallback::outline(item, mistakes)? {
            (Item::Impl(block), is_whole) => {
                let mut input = input(&block.attrs, *block.self_ty, block.generics);
                if let Some((path, _)) = &block.trait_ {
                    let ty = input.ty.to_token_stream();
                    mistakes.add(path, format!("`#[{name}]` goes on the type's own impl block, `impl {ty} {{ … }}`, not on the impl of a trait"));
                    // A second `impl Agent` would be an error of its own.
                    return Some(input).filter(|_| {
                        path.segments
                            .last()
                            .is_none_or(|last| last.ident != "Agent")
                    });
                }
                input.needs_handler = is_whole;
                for item in block.items {
                    if let ImplItem::Fn(method) = item {
                        input
                            .handlers
                            .extend(Handler::all_of(&method, &input.keys, mistakes));
                    }
                }
                return Some(input);
            }
            (Item::Struct(item), _) if form == Form::Agent => {
                (item.attrs, item.ident, item.generics)
            }
            (Item::Enum(item), _) if form == Form::Agent => (item.attrs, item.ident, item.generics),
            (other, _) => {
                let place = if form == Form::Agent {
                    "an impl block or a struct"
                } else {
                    "an impl block"
                };
                let help = if matches!(other, Item::Fn(_)) {
                    "; make this function its `run` method, with `&self`"
                } else {
                    ""
                };
                mistakes.0.push(syn::Error::new(
                    Span::call_site(),
                    format!("`#[{name}]` goes on {place}{help}"),
                ));
                return None;
            }
        };
        let arguments = generics.split_for_impl().1;
        Some(input(
            &attributes,
            Type::Verbatim(quote!(#ident #arguments)),
            generics.clone(),
        ))
    }

    pub(crate) fn is_generic(&self) -> bool {
        !self.generics.params.is_empty()
    }
}

impl Handler {
    /// A method can be both a skill and a tool.
    fn all_of(method: &ImplItemFn, agent: &Keys, mistakes: &mut Mistakes) -> Vec<Self> {
        let mut marked = |name, table| {
            let mut marks = method
                .attrs
                .iter()
                .filter_map(|attribute| attr::mark(&attribute.meta, name, agent));
            let first = marks
                .next()
                .map(|(meta, cfg)| (Keys::of(&meta, table, mistakes), cfg));
            marks.for_each(|(again, _)| {
                mistakes.add(
                    again,
                    format!("`#[{name}]` is given twice; put all keys in one"),
                )
            });
            first
        };
        let (mut skill, mut tool) = (marked("skill", attr::SKILL), marked("tool", attr::TOOL));
        match (&skill, &mut tool) {
            (None, None) if method.sig.ident.unraw() == "run" => skill = Some(Default::default()),
            (Some((skill, _)), Some((tool, _))) => tool.0.extend(
                ["scopes", "private"]
                    .iter()
                    .filter_map(|key| skill.get(key).cloned()),
            ),
            _ => {}
        }
        let typed = |input: &FnArg| {
            if let FnArg::Typed(typed) = input {
                Some(Param::from_syn(typed))
            } else {
                None
            }
        };
        let handler = |(mark, is_tool): (Option<(Keys, Option<Attribute>)>, bool)| {
            let (keys, cfg) = mark?;
            let (docs, cfgs) = (
                attr::docs(&method.attrs),
                attr::cfgs(&method.attrs).into_iter().chain(cfg).collect(),
            );
            let params = method.sig.inputs.iter().filter_map(typed).collect();
            Some(Self {
                original: method.sig.clone(),
                is_tool,
                keys,
                docs,
                cfgs,
                params,
            })
        };
        [(skill, false), (tool, true)]
            .into_iter()
            .filter_map(handler)
            .collect()
    }

    pub(crate) fn is_run(&self) -> bool {
        !self.is_tool && self.original.ident.unraw() == "run"
    }

    /// The id, and the tokens that give it.
    pub(crate) fn id(&self) -> (String, TokenStream) {
        let key = self.keys.value(if self.is_tool { "name" } else { "id" });
        let given = key.and_then(|value| Some((attr::literal(value)?, value.to_token_stream())));
        given.unwrap_or_else(|| {
            (
                self.original.ident.unraw().to_string(),
                self.original.ident.to_token_stream(),
            )
        })
    }

    pub(crate) fn return_type(&self) -> Option<&Type> {
        if let ReturnType::Type(_, ty) = &self.original.output {
            Some(ty)
        } else {
            None
        }
    }

    pub(crate) fn sees_turn(&self) -> bool {
        self.params
            .iter()
            .any(|param| matches!(param.kind, Kind::Context(_)))
    }
}

impl Param {
    fn from_syn(original: &PatType) -> Self {
        let is_str = |ty: &Type| matches!(ungrouped(ty), Type::Reference(it) if it.mutability.is_none() && name_of(&it.elem) == "str");
        let kind = match ungrouped(&original.ty) {
            ty if is_str(ty) => Kind::Str,
            Type::Reference(reference) if reference.mutability.is_some() => {
                Kind::Exclusive(reference.elem.clone())
            }
            Type::Reference(reference) => Kind::Context(reference.elem.clone()),
            ty if name_of(ty) == "Option"
                && arguments_of(ty).first().is_some_and(|inner| is_str(inner)) =>
            {
                Kind::OptionalStr
            }
            _ => Kind::Value,
        };
        Self {
            original: original.clone(),
            kind,
        }
    }

    pub(crate) fn is_data(&self) -> bool {
        matches!(self.kind, Kind::Value | Kind::Str | Kind::OptionalStr)
    }

    pub(crate) fn ident(&self) -> Option<&syn::Ident> {
        if let Pat::Ident(pattern) = &*self.original.pat {
            Some(&pattern.ident)
        } else {
            None
        }
    }

    /// The field's name. A leading underscore only speaks to the compiler.
    pub(crate) fn name(&self) -> String {
        let name = self
            .ident()
            .map(|ident| ident.unraw().to_string())
            .unwrap_or_default();
        name.strip_prefix('_').unwrap_or(&name).into()
    }
}

pub(crate) fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        _ => ty,
    }
}

fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    if let Type::Path(path) = ungrouped(ty) {
        path.path.segments.last()
    } else {
        None
    }
}

/// The last name in a type's path, or nothing.
pub(crate) fn name_of(ty: &Type) -> String {
    last_segment(ty)
        .map(|last| last.ident.to_string())
        .unwrap_or_default()
}

pub(crate) fn arguments_of(ty: &Type) -> Vec<&Type> {
    let Some(PathArguments::AngleBracketed(list)) = last_segment(ty).map(|last| &last.arguments)
    else {
        return Vec::new();
    };
    list.args
        .iter()
        .filter_map(|argument| {
            if let GenericArgument::Type(ty) = argument {
                Some(ty)
            } else {
                None
            }
        })
        .collect()
}

/// Whether this token stands anywhere in a type.
pub(crate) fn mentions(ty: impl ToTokens, token: &str) -> bool {
    ty.into_token_stream().into_iter().any(|tree| match tree {
        proc_macro2::TokenTree::Group(group) => mentions(group.stream(), token),
        other => other.to_string() == token,
    })
}
