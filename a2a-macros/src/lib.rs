//! The attributes of [a2a-runtime](https://docs.rs/a2a-runtime), which re-exports them.
//!
//! They only read, validate and forward: `attr` reads the keys that `key` lists, `ast` builds a
//! model, `valid` finds the mistakes, `expand` emits calls into the runtime, and `fallback` keeps
//! the user's code standing whatever went wrong.

#![warn(missing_docs)]

mod ast;
mod attr;
mod expand;
mod fallback;
mod key;
mod mistakes;
mod types;
mod valid;

use proc_macro::TokenStream;
use proc_macro2::Span;

use crate::ast::{BlockAttribute, Input};
use crate::attr::Keys;
use crate::mistakes::Mistakes;

/// Makes a type an agent. It goes on the impl block that has the handlers, or on a struct whose
/// handlers are in [`a2a_skills`](macro@a2a_skills) blocks.
///
/// `run` is the default handler, and [`skill`](macro@skill) marks the others. A handler takes
/// `&self` and any of:
///
/// - data, by value: any type that is `Deserialize + JsonSchema`, also `&str` and `Option<&str>`;
/// - files: `File`, `Option<File>` and `Vec<File>`;
/// - context: `&Turn`, `&Tape`, `&Caller` and `&mut Flow`.
///
/// It returns `String`, `&str`, `()`, `Json<T>`, `serde_json::Value`, `File`, `Vec<File>`, `Part`,
/// `Reply`, a `Stream` of text, or a `Result` of one of these. If it is not `async`, it runs on
/// tokio's blocking pool.
///
/// | Key | Default |
/// |---|---|
/// | `name = "…"` | the type's name |
/// | `description = "…"` | the doc comment, else the name |
/// | `id = "…"` | the name as an ASCII slug; it names stored rows, so set it before you rename |
/// | `version = "…"` | your crate's version |
/// | `provider = ("Name", "https://…")`, `documentation_url = "…"`, `icon_url = "…"` | none |
/// | `input_modes = ["…"]` | `text/plain` and `application/json` |
/// | `output_modes = ["…"]` | what the handlers return |
/// | `mount_path = "…"`, `public_url = "…"` | `/invoke`; from each request |
/// | `tape_mode`, `tape_prefix`, `tape_name` | `"auto"`, `"a2a"`, `"default"` |
/// | `register`, `register = function` | not in `serve_all()` |
/// | `client = TypeName` | no typed client |
/// | `crate = path` | `::a2a_runtime` |
#[proc_macro_attribute]
pub fn a2a_agent(keys: TokenStream, item: TokenStream) -> TokenStream {
    generate(BlockAttribute::Agent, keys, item)
}

/// Adds the handlers of another impl block, in any module, to an agent that is not generic.
///
/// Its one key is `crate = path`.
#[proc_macro_attribute]
pub fn a2a_skills(keys: TokenStream, item: TokenStream) -> TokenStream {
    generate(BlockAttribute::Skills, keys, item)
}

/// Marks a method as a skill. Its doc comment describes it, and those on its parameters them.
///
/// | Key | Default |
/// |---|---|
/// | `id = "…"`, `name = "…"` | the method's name; the id, or for `run` the agent's name |
/// | `description = "…"` | the doc comment |
/// | `tags = ["…"]`, `examples = ["…"]` | the id, or for `run` the agent's name; none |
/// | `input_modes = ["…"]`, `output_modes = ["…"]` | the agent's; what the method returns |
/// | `scopes = ["…"]` | any caller may use it |
/// | `private` | it stands on the public card |
#[proc_macro_attribute]
pub fn skill(_: TokenStream, item: TokenStream) -> TokenStream {
    misplaced("skill", item)
}

/// Offers a method to the agent's own model. It never stands on the card.
///
/// It takes parameters as a skill does, and returns anything that is `Serialize`, or a `Result` of
/// that. Its keys are `name = "…"` and `description = "…"`. If it is also a skill, it is offered
/// only for the callers that the skill's `scopes` and `private` let in.
///
/// With the key `confirm`, the caller is shown each call and asked first. A tool that takes
/// `&mut Flow` can ask questions of its own, and is resumed after a crash. Any other is never run
/// twice.
#[proc_macro_attribute]
pub fn tool(_: TokenStream, item: TokenStream) -> TokenStream {
    misplaced("tool", item)
}

fn generate(attribute: BlockAttribute, keys: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    let mut mistakes = Mistakes::default();
    let keys = Keys::from_tokens(keys.into(), attribute.keys(), &mut mistakes);
    let mut output = fallback::without_our_attributes(item.clone(), &keys);
    if let Some(mut input) = Input::from_tokens(attribute, keys, item, &mut mistakes) {
        input.validate(&mut mistakes);
        output.extend(expand::all(&input));
    }
    output.extend(mistakes.into_compile_errors());
    output.into()
}

/// An annotated impl block removes these attributes, so one that runs is outside of any.
fn misplaced(name: &str, item: TokenStream) -> TokenStream {
    let message = format!(
        "`#[{name}]` belongs on a method in an impl block that has `#[a2a_agent]` or \
         `#[a2a_skills]`"
    );
    let mut output = fallback::without_parameter_docs(item.into());
    output.extend(syn::Error::new(Span::call_site(), message).into_compile_error());
    output.into()
}
