//! Finding mistakes. What is refused here is left out of the model, so that it causes no others.

use quote::ToTokens;
use syn::{GenericParam, ReceiverKind, Safety, Type};

use crate::Mistakes;
use crate::ast::{Form, Handler, Input, Kind, Param, mentions, name_of, ungrouped};
use crate::attr;

impl Input {
    pub(crate) fn validate(&mut self, mistakes: &mut Mistakes) {
        let mode = self.keys.value("tape_mode").and_then(attr::literal);
        if let Some(name) = self
            .keys
            .get("tape_name")
            .filter(|_| mode.is_some_and(|mode| mode.eq_ignore_ascii_case("auto")))
        {
            mistakes.add(
                &name.original,
                "`tape_name` has no effect with `tape_mode = \"auto\"`; use `tape_mode = \"fixed\"`, or `tape_prefix`",
            );
        }
        let has_skill = self.handlers.iter().any(|handler| !handler.is_tool);
        if self.needs_handler
            && !has_skill
            && (self.form == Form::Agent || self.handlers.is_empty())
        {
            let elsewhere = if self.form == Form::Agent {
                ". If all are in `#[a2a_skills]` blocks, put `#[a2a_agent]` on the struct"
            } else {
                ""
            };
            mistakes.add(&self.ty, format!("this impl block has no handler; add `async fn run(&self, input: String) -> String`, or mark a method `#[skill]`{elsewhere}"));
        }
        if self.is_generic() {
            self.refuse_what_needs_one_type(mistakes);
        }

        let (mut ids, mut checked) = (Vec::new(), None);
        let has_client = self.keys.get("client").is_some();
        self.handlers.retain(|handler| {
            let before = mistakes.0.len();
            handler.check_role(has_client, mistakes);
            let (id, tokens) = handler.id();
            // With `cfg`, only the compiler can tell.
            if handler.cfgs.is_empty() && ids.contains(&(id.clone(), handler.is_tool)) {
                let (kind, key) = if handler.is_tool { ("tool", "name") } else { ("skill", "id") };
                mistakes.add(tokens, format!("another {kind} already has the {key} `{id}`; give this one its own with `#[{kind}({key} = \"…\")]`"));
            }
            ids.extend(handler.cfgs.is_empty().then_some((id, handler.is_tool)));
            // A method that is both a skill and a tool has its signature checked once.
            let (_, is_sound) = checked.take_if(|(method, _)| handler.is_tool && *method == handler.original.ident).unwrap_or_else(|| {
                let before = mistakes.0.len();
                handler.check_signature(mistakes);
                (handler.original.ident.clone(), mistakes.0.len() == before)
            });
            checked = Some((handler.original.ident.clone(), is_sound));
            is_sound && mistakes.0.len() == before
        });
    }

    fn refuse_what_needs_one_type(&mut self, mistakes: &mut Mistakes) {
        if self.form == Form::Skills {
            mistakes.add(&self.generics, "`#[a2a_skills]` cannot collect the skills of a generic type; move them into its `#[a2a_agent]` impl block");
        }
        let needs = [
            (
                "register",
                "a generic agent cannot be registered; pass it to `serve(..)` or `.and(..)`",
            ),
            (
                "client",
                "a generic agent cannot have a generated client; call it with `Client`",
            ),
        ];
        for (name, message) in needs {
            self.keys
                .get(name)
                .into_iter()
                .for_each(|key| mistakes.add(&key.original, message));
            self.keys.remove(name);
        }
    }
}

impl Handler {
    fn check_role(&self, has_client: bool, mistakes: &mut Mistakes) {
        let (method, kind) = (
            &self.original.ident,
            if self.is_tool { "tool" } else { "skill" },
        );
        let is_blank = self
            .docs
            .iter()
            .all(|line| attr::literal(line).is_some_and(|line| line.trim().is_empty()));
        if is_blank && !self.is_run() && !self.keys.mentions("description") {
            let reader = if self.is_tool {
                "the model chooses"
            } else {
                "callers choose"
            };
            mistakes.add(
                method,
                format!("{reader} a {kind} by its description; add a doc comment, or `#[{kind}(description = \"…\")]`"),
            );
        }
        if has_client && !self.is_tool && method == "connect" {
            mistakes.add(method, "the generated client has its own `connect`; rename the method, and keep its id with `#[skill(id = \"connect\")]`");
        }
        if !self.is_tool {
            return;
        }
        let (name, tokens) = self.id();
        if name.len() > 64
            || !name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        {
            mistakes.add(
                tokens,
                "a tool's name has at most 64 ASCII letters, digits, `_` and `-`; set one with `#[tool(name = \"…\")]`",
            );
        }
        for flow in self.flows() {
            mistakes.add(&flow.original.ty, "a tool cannot take a flow, because a model's calls cannot be replayed; make the whole chat a step of the handler's flow");
        }
    }

    fn flows(&self) -> impl Iterator<Item = &Param> {
        self.params
            .iter()
            .filter(|param| matches!(&param.kind, Kind::Exclusive(ty) if name_of(ty) == "Flow"))
    }

    fn check_signature(&self, mistakes: &mut Mistakes) {
        let signature = &self.original;
        match signature
            .receiver()
            .map(|receiver| (receiver, &receiver.kind))
        {
            Some((_, ReceiverKind::Reference(_, _, None))) => {}
            Some((_, ReceiverKind::Typed(_, ty))) if matches!(ungrouped(ty), Type::Reference(it) if it.mutability.is_none()) =>
                {}
            Some((receiver, ReceiverKind::Reference(..))) => {
                mistakes.add(
                    receiver,
                    "handlers run concurrently, so they take `&self`; keep what changes in a `Mutex` or an atomic",
                );
            }
            Some((receiver, _)) => mistakes.add(
                receiver,
                "the agent serves many calls, so a handler borrows it; write `&self`",
            ),
            None => mistakes.add(
                &signature.ident,
                "a handler is a method; add `&self` as its first parameter",
            ),
        }
        if let Safety::Unsafe(keyword) = &signature.safety {
            mistakes.add(
                keyword,
                "anyone can call a handler, so it cannot be `unsafe`",
            );
        }
        for generic in signature
            .generics
            .params
            .iter()
            .filter(|generic| !matches!(generic, GenericParam::Lifetime(_)))
        {
            mistakes.add(generic, "a handler cannot be generic, because its schema is fixed; use a concrete type, or make the agent generic");
        }
        self.params.iter().for_each(|param| param.check(mistakes));
        for (index, flow) in self.flows().enumerate().filter(|_| !self.is_tool) {
            if index > 0 {
                mistakes.add(
                    &flow.original,
                    "a handler has one flow; remove this parameter",
                );
            } else if signature.asyncness.is_none() {
                mistakes.add(
                    &signature.ident,
                    "a handler with a flow has to await it; make it `async fn`",
                );
            }
        }
    }
}

impl Param {
    fn check(&self, mistakes: &mut Mistakes) {
        for cfg in attr::cfgs(&self.original.attrs) {
            mistakes.add(
                cfg,
                "`cfg` does not work on a handler's parameter; put it on the whole method",
            );
        }
        for derive in self
            .original
            .attrs
            .iter()
            .filter(|it| it.path().is_ident("serde") || it.path().is_ident("schemars"))
        {
            mistakes.add(
                derive,
                "this works only inside a type; take a struct of your own, and put it on a field",
            );
        }
        if self.is_data() && self.ident().is_none() {
            mistakes.add(&self.original.pat, "callers fill a parameter by its name, so it cannot be a pattern; name it, and take it apart in the body");
        }
        let ty = &self.original.ty;
        let advice = match &self.kind {
            _ if mentions(ty, "impl") => {
                "a handler cannot take `impl Trait`, because its schema is fixed; use a concrete type".into()
            }
            Kind::Context(inner) => match (ungrouped(inner), &*name_of(inner)) {
                (Type::Slice(slice), _) => {
                    format!("a handler owns its data; write `Vec<{}>`", slice.elem.to_token_stream())
                }
                (_, "String") => "write `&str` or `String`".into(),
                (_, "Flow") => "a flow records each question and step in order; write `&mut Flow`".into(),
                _ => return,
            },
            Kind::Str | Kind::OptionalStr if mentions(ty, "static") => {
                "a caller's text does not live for ever; write `&str` or `String`".into()
            }
            Kind::Value if mentions(ty, "&") => {
                "only `&str` and `Option<&str>` can be borrowed; use an owned type here".into()
            }
            _ => return,
        };
        mistakes.add(ty, advice);
    }
}
