//! The agent that the official A2A compatibility kits expect. The start of a message's id picks
//! its behaviour.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Extension, Push};
use serde_json::json;

struct Kit;

/// Behaves as the compatibility kits ask.
#[a2a_agent(name = "tck", input_modes = ["*/*"])]
impl Kit {
    async fn run(&self, turn: &Turn) -> Result<Reply> {
        let is = |prefix: &str| turn.message().message_id.starts_with(prefix);
        let reply = if is("tck-complete-task") {
            // With progress first, the message becomes the status of a task.
            turn.progress("Working").await?;
            Reply::message("Hello from TCK")
        } else if is("tck-message-response") {
            Reply::message("Direct message response")
        } else if is("tck-artifact-file-url") {
            File::from_url("output.txt", "text/plain", "https://example.com/output.txt").into()
        } else if is("tck-artifact-file") {
            File::new("output.txt", "text/plain", "Generated file content").into()
        } else if is("tck-artifact-data") {
            Json(json!({ "key": "value", "count": 42 })).into()
        } else if is("test-resubscribe-message-id") {
            tokio::time::sleep(Duration::from_secs(4)).await;
            Reply::text("Done")
        } else if is("tck-") && !is("tck-input-required") {
            turn.progress("Working").await?;
            Reply::text("Generated text content")
        } else {
            Reply::input_required("Go on.")
        };
        Ok(reply)
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    let mut server = a2a_runtime::serve(Kit)
        .store("memory")
        .grpc()
        .push(Push::new().allow_host("localhost").allow_host("127.0.0.1"));
    if std::env::var_os("TCK_REQUIRED_EXTENSION").is_some() {
        server = server.extension(Extension::required("urn:a2a:tck:required-extension"));
    }
    server.await
}
