//! Testing an agent in process, with no port and no file.
//!
//! ```
//! use a2a_runtime::prelude::*;
//! use a2a_runtime::testing::TestAgent;
//!
//! struct Echo;
//!
//! #[a2a_agent]
//! impl Echo {
//!     async fn run(&self, input: String) -> String {
//!         input
//!     }
//! }
//!
//! # #[tokio::main] async fn main() -> Result<()> {
//! let mut echo = TestAgent::new(Echo).await?;
//! let answer = echo.send("hello").await?;
//! assert_eq!(answer.text(), "hello");
//! # Ok(()) }
//! ```

mod agent;
mod calls;
mod contract;
#[cfg(feature = "client")]
mod local;
#[cfg(feature = "llm")]
mod model;
mod server;

pub use self::agent::TestAgent;
pub use self::contract::check_store;
#[cfg(feature = "llm")]
pub use self::model::ScriptedModel;
