//! An agent on an MCP server, for a test to kill. Its arguments are a URL, or a command.

mod relay;

use a2a_runtime::{Mcp, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let first = arguments.next().ok_or("name a server")?;
    let mcp = if first.starts_with("http://") {
        Mcp::http(first).bearer("t0ps3cret").await?
    } else {
        Mcp::command(first, arguments)
            .env("GIVEN", "t0ps3cret")
            .env("OTEL_SDK_DISABLED", "true")
            .await?
    };
    Ok(a2a_runtime::serve(relay::Relay(mcp)).await?)
}
