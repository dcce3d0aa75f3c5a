//! A small model of what the user wrote.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, Expr, FnArg, Generics, Ident, ImplItem, ImplItemFn, Item, ItemImpl, Pat, PatType,
    ReturnType, Signature, Type,
};

use crate::attr::{self, Keys, Marker};
use crate::fallback::{self, Outline};
use crate::key::{self, Key};
use crate::mistakes::Mistakes;
use crate::types::{behind_shared_reference, is_named, type_arguments, ungrouped};

/// The attribute that is being expanded.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BlockAttribute {
    /// `#[a2a_agent]`
    Agent,
    /// `#[a2a_skills]`
    Skills,
}

/// The impl block, struct or enum that the attribute stands on.
pub(crate) struct Input {
    pub(crate) attribute: BlockAttribute,
    pub(crate) keys: Keys,
    pub(crate) docs: Vec<Expr>,
    pub(crate) ty: Type,
    pub(crate) generics: Generics,
    /// Whether it is an impl block whose methods could all be read, so that a handler is due.
    pub(crate) needs_handler: bool,
    pub(crate) handlers: Vec<Handler>,
}

/// Whom a method is offered to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// The agent's callers.
    Skill,
    /// The agent's model.
    Tool,
}

/// A method in one role. One that is both a skill and a tool makes two of these.
pub(crate) struct Handler {
    pub(crate) original: Signature,
    pub(crate) role: Role,
    pub(crate) keys: Keys,
    pub(crate) docs: Vec<Expr>,
    pub(crate) cfgs: Vec<Attribute>,
    pub(crate) params: Vec<Param>,
}

pub(crate) struct Param {
    pub(crate) original: PatType,
    pub(crate) passing: Passing,
}

/// How a parameter is passed. Syntax tells this much, and the runtime's traits tell the rest.
pub(crate) enum Passing {
    /// Data or files.
    ByValue,
    /// `&str`
    Str,
    /// `Option<&str>`
    OptionalStr,
    /// Any other `&T`, such as `&Turn`.
    Context(Box<Type>),
    /// `&mut T`, which compiles only for `Flow`.
    Mutable(Box<Type>),
}

impl BlockAttribute {
    fn name(self) -> &'static str {
        match self {
            Self::Agent => "a2a_agent",
            Self::Skills => "a2a_skills",
        }
    }

    pub(crate) fn keys(self) -> &'static [Key] {
        match self {
            Self::Agent => key::OF_AGENT,
            Self::Skills => key::OF_SKILLS_BLOCK,
        }
    }

    /// The error for an item that it cannot stand on.
    fn misplaced_on(self, item: &Item) -> syn::Error {
        let place = match self {
            Self::Agent => "an impl block or a struct",
            Self::Skills => "an impl block",
        };
        let mut message = format!("`#[{}]` goes on {place}", self.name());
        if let Item::Fn(_) = item {
            message += "; make this function its `run` method, with `&self`";
        }
        syn::Error::new(Span::call_site(), message)
    }
}

impl Input {
    /// `None` if there is no type to generate anything for.
    pub(crate) fn from_tokens(
        attribute: BlockAttribute,
        keys: Keys,
        item: TokenStream,
        mistakes: &mut Mistakes,
    ) -> Option<Self> {
        let Outline { item, is_complete } = fallback::outline(item, mistakes)?;
        let is_agent = attribute == BlockAttribute::Agent;
        let (attributes, ty, generics) = match &item {
            Item::Impl(block) => (&block.attrs, (*block.self_ty).clone(), &block.generics),
            Item::Struct(it) if is_agent => {
                (&it.attrs, type_of(&it.ident, &it.generics), &it.generics)
            }
            Item::Enum(it) if is_agent => {
                (&it.attrs, type_of(&it.ident, &it.generics), &it.generics)
            }
            other => {
                mistakes.add_error(attribute.misplaced_on(other));
                return None;
            }
        };
        let mut input = Self {
            attribute,
            keys,
            docs: attr::docs(attributes),
            ty,
            generics: generics.clone(),
            needs_handler: false,
            handlers: Vec::new(),
        };
        let Item::Impl(block) = &item else {
            return Some(input);
        };
        if let Some((trait_path, _)) = &block.trait_ {
            return input.refuse_trait_impl(trait_path, mistakes);
        }
        input.needs_handler = is_complete;
        input.read_handlers(block, mistakes);
        Some(input)
    }

    fn refuse_trait_impl(self, trait_path: &syn::Path, mistakes: &mut Mistakes) -> Option<Self> {
        let name = self.attribute.name();
        let ty = self.ty.to_token_stream();
        let message = format!(
            "`#[{name}]` goes on the type's own impl block, `impl {ty} {{ … }}`, not on the impl \
             of a trait"
        );
        mistakes.add(trait_path, message);
        // A stub `Agent` keeps the uses of the type quiet, but a second one is an error itself.
        let last = trait_path.segments.last()?;
        if last.ident == "Agent" {
            None
        } else {
            Some(self)
        }
    }

    fn read_handlers(&mut self, block: &ItemImpl, mistakes: &mut Mistakes) {
        for item in &block.items {
            let ImplItem::Fn(method) = item else {
                continue;
            };
            let mut skill = Handler::if_marked(method, Role::Skill, &self.keys, mistakes);
            let mut tool = Handler::if_marked(method, Role::Tool, &self.keys, mistakes);
            if skill.is_none() && tool.is_none() && method.sig.ident.unraw() == "run" {
                skill = Some(Handler::new(method, Role::Skill));
            }
            // The model must not do for a caller what the skill would refuse that caller.
            if let (Some(skill), Some(tool)) = (&skill, &mut tool) {
                tool.keys.copy_from(&skill.keys, key::SCOPES);
                tool.keys.copy_from(&skill.keys, key::PRIVATE);
            }
            self.handlers.extend(skill);
            self.handlers.extend(tool);
        }
    }

    pub(crate) fn is_generic(&self) -> bool {
        !self.generics.params.is_empty()
    }
}

/// The type that a struct or an enum defines.
fn type_of(name: &Ident, generics: &Generics) -> Type {
    let (_, arguments, _) = generics.split_for_impl();
    Type::Verbatim(quote!(#name #arguments))
}

impl Role {
    /// The name of its attribute.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Skill => "skill",
            Self::Tool => "tool",
        }
    }

    fn keys(self) -> &'static [Key] {
        match self {
            Self::Skill => key::OF_SKILL,
            Self::Tool => key::OF_TOOL,
        }
    }

    /// The key that tells a handler from the others in this role.
    pub(crate) fn id_key(self) -> Key {
        match self {
            Self::Skill => key::SKILL_ID,
            Self::Tool => key::TOOL_NAME,
        }
    }
}

impl Handler {
    fn new(method: &ImplItemFn, role: Role) -> Self {
        let mut params = Vec::new();
        for input in &method.sig.inputs {
            if let FnArg::Typed(typed) = input {
                params.push(Param::from_syn(typed));
            }
        }
        Self {
            original: method.sig.clone(),
            role,
            keys: Keys::default(),
            docs: attr::docs(&method.attrs),
            cfgs: attr::cfgs(&method.attrs),
            params,
        }
    }

    /// The method in this role, if it has the role's attribute.
    fn if_marked(
        method: &ImplItemFn,
        role: Role,
        block_keys: &Keys,
        mistakes: &mut Mistakes,
    ) -> Option<Self> {
        let name = role.name();
        let attributes = method.attrs.iter();
        let mut markers = attributes.filter_map(|it| Marker::from_meta(&it.meta, name, block_keys));
        let marker = markers.next()?;
        let mut handler = Self::new(method, role);
        handler.keys = Keys::from_meta(&marker.meta, role.keys(), mistakes);
        handler.cfgs.extend(marker.cfg);
        for again in markers {
            let message = format!("`#[{name}]` is given twice; put all keys in one");
            mistakes.add(again.meta, message);
        }
        Some(handler)
    }

    /// Whether it is the default handler.
    pub(crate) fn is_run(&self) -> bool {
        self.role == Role::Skill && self.original.ident.unraw() == "run"
    }

    /// A skill's id, or a tool's name.
    pub(crate) fn id(&self) -> String {
        let given = self.keys.value(self.role.id_key()).and_then(attr::literal);
        given.unwrap_or_else(|| self.original.ident.unraw().to_string())
    }

    /// Where an error about its id belongs.
    pub(crate) fn id_tokens(&self) -> TokenStream {
        match self.keys.value(self.role.id_key()) {
            Some(given) => given.to_token_stream(),
            None => self.original.ident.to_token_stream(),
        }
    }

    pub(crate) fn return_type(&self) -> Option<&Type> {
        match &self.original.output {
            ReturnType::Type(_, ty) => Some(ty),
            ReturnType::Default => None,
        }
    }

    pub(crate) fn takes_context(&self) -> bool {
        let is_context = |param: &Param| matches!(param.passing, Passing::Context(_));
        self.params.iter().any(is_context)
    }

    pub(crate) fn takes_flow(&self) -> bool {
        let is_flow = |param: &Param| matches!(param.passing, Passing::Mutable(_));
        self.params.iter().any(is_flow)
    }
}

impl Param {
    fn from_syn(original: &PatType) -> Self {
        let passing = match ungrouped(&original.ty) {
            ty if is_str(ty) => Passing::Str,
            ty if is_optional_str(ty) => Passing::OptionalStr,
            Type::Reference(it) if it.mutability.is_some() => Passing::Mutable(it.elem.clone()),
            Type::Reference(it) => Passing::Context(it.elem.clone()),
            _ => Passing::ByValue,
        };
        Self {
            original: original.clone(),
            passing,
        }
    }

    /// Whether the caller gives its value.
    pub(crate) fn is_from_caller(&self) -> bool {
        matches!(
            self.passing,
            Passing::ByValue | Passing::Str | Passing::OptionalStr
        )
    }

    /// `None` for a pattern.
    pub(crate) fn ident(&self) -> Option<&Ident> {
        match &*self.original.pat {
            Pat::Ident(pattern) => Some(&pattern.ident),
            _ => None,
        }
    }

    /// The field's name. A leading underscore only speaks to the compiler.
    pub(crate) fn name(&self) -> String {
        let Some(ident) = self.ident() else {
            return String::new();
        };
        let name = ident.unraw().to_string();
        name.strip_prefix('_').unwrap_or(&name).into()
    }
}

fn is_str(ty: &Type) -> bool {
    behind_shared_reference(ty).is_some_and(|inner| is_named(inner, "str"))
}

fn is_optional_str(ty: &Type) -> bool {
    is_named(ty, "Option") && type_arguments(ty).first().copied().is_some_and(is_str)
}
