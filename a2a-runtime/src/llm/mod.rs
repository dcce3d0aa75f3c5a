//! Floor 5: answering with a language model.
//!
//! A [`Model`] makes one try at one reply. [`Llm`] adds what every model needs, such as retries,
//! and a [`Chat`] is the loop of replies and tool calls on top of that.

mod ask;
mod chat;
mod completion;
mod endpoint;
mod error;
mod measure;
mod method_tools;
mod model;
#[cfg(feature = "genai")]
mod native;
mod openai;
mod parse;
mod plain;
mod prompt;
mod provider;
mod refusal;
#[cfg(feature = "client")]
mod remote_tools;
mod settings;
mod tokens;
mod tools;
mod wording;

pub use self::ask::Ask;
pub use self::chat::Chat;
pub use self::completion::{Completion, ProviderData, ToolCall, Usage};
pub use self::error::{ModelError, ModelErrorKind};
pub use self::model::{Llm, Model};
pub use self::prompt::{Prompt, PromptMessage, ToolSpec};
pub use self::settings::LlmBuilder;
pub use self::tokens::Tokens;
pub use self::tools::{Tool, Tools};
