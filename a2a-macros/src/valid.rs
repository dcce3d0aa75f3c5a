//! Finding mistakes. What is refused here is left out of the model, so that it causes no others.

use std::collections::{HashMap, HashSet};

use quote::ToTokens;
use syn::{GenericParam, ReceiverKind, Safety, Type};

use crate::ast::{BlockAttribute, Handler, Input, Param, Passing, Role};
use crate::mistakes::Mistakes;
use crate::types::{behind_shared_reference, is_named, mentions, ungrouped};
use crate::{attr, key};

impl Input {
    pub(crate) fn validate(&mut self, mistakes: &mut Mistakes) {
        self.check_tape_keys(mistakes);
        self.check_has_handler(mistakes);
        if self.is_generic() {
            self.refuse_what_needs_one_type(mistakes);
        }
        self.check_handlers(mistakes);
    }

    fn check_tape_keys(&self, mistakes: &mut Mistakes) {
        if let Some(name) = self.keys.get(key::TAPE_NAME)
            && let Some(mode) = self.keys.value(key::TAPE_MODE).and_then(attr::literal)
            && mode.eq_ignore_ascii_case("auto")
        {
            let message = "`tape_name` has no effect with `tape_mode = \"auto\"`; use \
                           `tape_mode = \"fixed\"`, or `tape_prefix`";
            mistakes.add(&name.original, message);
        }
    }

    fn check_has_handler(&self, mistakes: &mut Mistakes) {
        let has_handler = match self.attribute {
            BlockAttribute::Agent => self.handlers.iter().any(|it| it.role == Role::Skill),
            // A further block may have only tools.
            BlockAttribute::Skills => !self.handlers.is_empty(),
        };
        if has_handler || !self.needs_handler {
            return;
        }
        let mut message = String::from(
            "this impl block has no handler; add `async fn run(&self, input: String) -> String`, \
             or mark a method `#[skill]`",
        );
        if self.attribute == BlockAttribute::Agent {
            message += ". If all are in `#[a2a_skills]` blocks, put `#[a2a_agent]` on the struct";
        }
        mistakes.add(&self.ty, message);
    }

    fn refuse_what_needs_one_type(&mut self, mistakes: &mut Mistakes) {
        if self.attribute == BlockAttribute::Skills {
            let message = "`#[a2a_skills]` cannot collect the skills of a generic type; move them \
                           into its `#[a2a_agent]` impl block";
            mistakes.add(&self.generics, message);
        }
        if let Some(register) = self.keys.get(key::REGISTER) {
            let message =
                "a generic agent cannot be registered; pass it to `serve(..)` or `.and(..)`";
            mistakes.add(&register.original, message);
        }
        if let Some(client) = self.keys.get(key::CLIENT) {
            let message = "a generic agent cannot have a generated client; call it with `Client`";
            mistakes.add(&client.original, message);
        }
        self.keys.remove(key::REGISTER);
        self.keys.remove(key::CLIENT);
    }

    /// Keeps only the handlers that have no mistake.
    fn check_handlers(&mut self, mistakes: &mut Mistakes) {
        let has_client = self.keys.get(key::CLIENT).is_some();
        let mut ids = HashSet::new();
        // A method that is both a skill and a tool has its signature checked once, as a skill.
        let mut skill_is_valid = HashMap::new();
        for handler in std::mem::take(&mut self.handlers) {
            let before = mistakes.count();
            handler.check_description(mistakes);
            match handler.role {
                Role::Skill if has_client => handler.check_as_client_method(mistakes),
                Role::Skill => {}
                Role::Tool => handler.check_as_tool(mistakes),
            }
            // With `cfg`, only the compiler can tell whether two handlers exist at once.
            if handler.cfgs.is_empty() && !ids.insert((handler.role, handler.id())) {
                handler.refuse_repeated_id(mistakes);
            }

            let method = &handler.original.ident;
            let has_valid_signature = match skill_is_valid.remove(method) {
                Some(is_valid) if handler.role == Role::Tool => is_valid,
                _ => handler.check_signature(mistakes),
            };
            if handler.role == Role::Skill {
                skill_is_valid.insert(method.clone(), has_valid_signature);
            }
            if has_valid_signature && mistakes.count() == before {
                self.handlers.push(handler);
            }
        }
    }
}

impl Handler {
    fn check_description(&self, mistakes: &mut Mistakes) {
        let has_docs = !self.docs.iter().all(attr::is_blank);
        if has_docs || self.is_run() || self.keys.mentions(key::DESCRIPTION) {
            return;
        }
        let role = self.role.name();
        let reader_chooses = match self.role {
            Role::Skill => "callers choose",
            Role::Tool => "the model chooses",
        };
        let message = format!(
            "{reader_chooses} a {role} by its description; add a doc comment, or \
             `#[{role}(description = \"…\")]`"
        );
        mistakes.add(&self.original.ident, message);
    }

    fn check_as_client_method(&self, mistakes: &mut Mistakes) {
        if self.original.ident == "connect" {
            let message = "the generated client has its own `connect`; rename the method, and \
                           keep its id with `#[skill(id = \"connect\")]`";
            mistakes.add(&self.original.ident, message);
        }
    }

    fn check_as_tool(&self, mistakes: &mut Mistakes) {
        let name = self.id();
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-';
        if name.len() > 64 || !name.bytes().all(is_allowed) {
            let message = "a tool's name has at most 64 ASCII letters, digits, `_` and `-`; set \
                           one with `#[tool(name = \"…\")]`";
            mistakes.add(self.id_tokens(), message);
        }
    }

    fn refuse_repeated_id(&self, mistakes: &mut Mistakes) {
        let role = self.role.name();
        let key = self.role.id_key().name;
        let id = self.id();
        let message = format!(
            "another {role} already has the {key} `{id}`; give this one its own with \
             `#[{role}({key} = \"…\")]`"
        );
        mistakes.add(self.id_tokens(), message);
    }

    /// Any other `&mut` gets its error from the runtime's trait.
    fn params_named_flow(&self) -> impl Iterator<Item = &Param> {
        self.params.iter().filter(|param| match &param.passing {
            Passing::Mutable(ty) => is_named(ty, "Flow"),
            _ => false,
        })
    }

    /// Returns whether it found no mistake.
    fn check_signature(&self, mistakes: &mut Mistakes) -> bool {
        let before = mistakes.count();
        self.check_receiver(mistakes);
        if let Safety::Unsafe(keyword) = &self.original.safety {
            let message = "anyone can call a handler, so it cannot be `unsafe`";
            mistakes.add(keyword, message);
        }
        for generic in &self.original.generics.params {
            if !matches!(generic, GenericParam::Lifetime(_)) {
                let message = "a handler cannot be generic, because its schema is fixed; use a \
                               concrete type, or make the agent generic";
                mistakes.add(generic, message);
            }
        }
        for param in &self.params {
            param.check(mistakes);
        }
        self.check_flow(mistakes);
        mistakes.count() == before
    }

    fn check_receiver(&self, mistakes: &mut Mistakes) {
        let Some(receiver) = self.original.receiver() else {
            let message = "a handler is a method; add `&self` as its first parameter";
            mistakes.add(&self.original.ident, message);
            return;
        };
        let message = match &receiver.kind {
            ReceiverKind::Reference(_, _, None) => return,
            ReceiverKind::Typed(_, ty) if behind_shared_reference(ty).is_some() => return,
            ReceiverKind::Reference(..) => {
                "handlers run concurrently, so they take `&self`; keep what changes in a `Mutex` \
                 or an atomic"
            }
            _ => "the agent serves many calls, so a handler borrows it; write `&self`",
        };
        mistakes.add(receiver, message);
    }

    fn check_flow(&self, mistakes: &mut Mistakes) {
        let mut flows = self.params_named_flow();
        if flows.next().is_some() && self.original.asyncness.is_none() {
            let message = match self.role {
                Role::Skill => "a handler with a flow has to await it; make it `async fn`",
                Role::Tool => "a tool with a flow has to await it; make it `async fn`",
            };
            mistakes.add(&self.original.ident, message);
        }
        for further in flows {
            let message = "a handler has one flow; remove this parameter";
            mistakes.add(&further.original, message);
        }
    }
}

impl Param {
    fn check(&self, mistakes: &mut Mistakes) {
        for cfg in attr::cfgs(&self.original.attrs) {
            let message =
                "`cfg` does not work on a handler's parameter; put it on the whole method";
            mistakes.add(cfg, message);
        }
        for attribute in &self.original.attrs {
            if attribute.path().is_ident("serde") || attribute.path().is_ident("schemars") {
                let message = "this works only inside a type; take a struct of your own, and put \
                               it on a field";
                mistakes.add(attribute, message);
            }
        }
        if self.is_from_caller() && self.ident().is_none() {
            let message = "callers fill a parameter by its name, so it cannot be a pattern; name \
                           it, and take it apart in the body";
            mistakes.add(&self.original.pat, message);
        }
        if let Some(advice) = self.advice_on_type() {
            mistakes.add(&self.original.ty, advice);
        }
    }

    /// For the wrong types that deserve a better message than the runtime's traits would give.
    fn advice_on_type(&self) -> Option<String> {
        let ty = &self.original.ty;
        let advice = match &self.passing {
            _ if mentions(ty, "impl") => {
                "a handler cannot take `impl Trait`, because its schema is fixed; use a concrete \
                 type"
            }
            Passing::Context(inner) if is_named(inner, "String") => "write `&str` or `String`",
            Passing::Context(inner) if is_named(inner, "Flow") => {
                "a flow records each question and step in order; write `&mut Flow`"
            }
            Passing::Context(inner) => {
                let Type::Slice(slice) = ungrouped(inner) else {
                    return None;
                };
                let item = slice.elem.to_token_stream();
                return Some(format!("a handler owns its data; write `Vec<{item}>`"));
            }
            Passing::Str | Passing::OptionalStr if mentions(ty, "static") => {
                "a caller's text does not live for ever; write `&str` or `String`"
            }
            Passing::ByValue if mentions(ty, "&") => {
                "only `&str` and `Option<&str>` can be borrowed; use an owned type here"
            }
            _ => return None,
        };
        Some(advice.into())
    }
}
