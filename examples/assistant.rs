//! A model-backed agent with a tool, which can ask the agents listed in `agents.toml`.
//!
//! ```sh
//! AI_API_KEY=… AI_MODEL=gpt-4o-mini cargo run --example assistant --features llm,client
//! ```

use std::path::Path;

use a2a_runtime::prelude::*;
use a2a_runtime::{Llm, Remotes};

struct Assistant {
    llm: Llm,
    remotes: Remotes,
}

#[a2a_agent(
    name = "assistant",
    description = "Answers questions and asks colleagues"
)]
impl Assistant {
    async fn run(&self, turn: &Turn) -> Result<()> {
        let chat = self.llm.chat(turn).system("Keep replies concise.");
        Ok(chat.tools(self).tools(&self.remotes).await?)
    }

    /// Lists the rooms that are free on a night.
    #[tool]
    fn free_rooms(
        &self,
        /** A day of the week. */
        night: String,
    ) -> String {
        let night = night.to_lowercase();
        if night.starts_with("fri") || night.starts_with("sat") {
            "Room 12".into()
        } else {
            "Rooms 4, 7 and 12".into()
        }
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    let file = Path::new("agents.toml");
    let remotes = if file.exists() {
        Remotes::from_file(file).await?
    } else {
        Remotes::default()
    };
    let llm = Llm::from_env()?;
    a2a_runtime::serve(Assistant { llm, remotes }).await
}
