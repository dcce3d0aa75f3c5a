//! An assistant with the tools of an MCP server: it reads the files in a folder, and asks you
//! before it writes one. The server needs Node.js.
//!
//! ```sh
//! AI_API_KEY=… AI_MODEL=gpt-4o-mini cargo run --example mcp --features mcp -- ./notes
//! ```

use a2a_runtime::prelude::*;
use a2a_runtime::{Llm, Mcp};

struct Librarian {
    llm: Llm,
    files: Mcp,
}

#[a2a_agent(name = "librarian", description = "Reads and writes notes")]
impl Librarian {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        let chat = self.llm.chat(flow).system("Answer from the files.");
        Ok(chat.tools(&self.files).await?)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let llm = Llm::from_env()?;
    let folder = std::env::args().nth(1).ok_or("name a folder")?;
    let server = "@modelcontextprotocol/server-filesystem";
    let files = Mcp::command("npx", ["-y", server, &folder])
        .await?
        .only([
            "list_allowed_directories",
            "list_directory",
            "read_text_file",
            "write_file",
        ])
        .confirm(["write_file"])
        .check()?;
    Ok(a2a_runtime::serve(Librarian { llm, files }).await?)
}
