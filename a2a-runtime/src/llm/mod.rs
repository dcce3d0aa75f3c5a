//! Floor 4: answering with a language model.

mod chat;
mod context;
mod model;
mod openai;
mod plain;
#[cfg(feature = "client")]
mod remote_tools;
mod tools;

pub use self::chat::Chat;
pub use self::model::{Completion, Llm, Model, Prompt, PromptMessage, Tokens, ToolCall, ToolSpec};
pub use self::openai::LlmBuilder;
pub use self::tools::Tools;
