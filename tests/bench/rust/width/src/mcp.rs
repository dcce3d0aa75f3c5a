//! Chats whose tools come from an MCP server, here a stand-in over HTTP.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Llm, Mcp};
use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde_json::{Value, json};

use crate::chats::{Calling, chat};
use crate::serving::{host, on_server};
use crate::stores::{Database, Stores};
use crate::table::{Table, Work};

struct Assistant {
    llm: Llm,
    tools: Mcp,
}

#[a2a_agent]
impl Assistant {
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        let chat = self.llm.chat(flow).tools(&self.tools);
        Ok(chat.max_steps(10_000).await?)
    }
}

pub async fn rows(table: &Table, stores: &Stores) {
    let title = "Chat of n calls to an MCP tool";
    let measure = async |calls| time_chat(stores, 5, calls).await;
    table.row(title, 10, Work::Linear, measure).await;

    let title = "Chat of three calls among n MCP tools";
    let measure = async |tools| time_chat(stores, tools, 3).await;
    table.row(title, 50, Work::Linear, measure).await;
}

async fn time_chat(stores: &Stores, tools: usize, calls: usize) -> Result<Duration> {
    let answer = async move |axum::Json(request)| respond(&request, tools);
    let url = host(Router::new().route("/mcp", post(answer))).await?;
    let tool = "next_0".into();
    let agent = Assistant {
        llm: Llm::new(Calling { tool, calls }),
        tools: Mcp::http(format!("{url}/mcp")).await?,
    };
    let serve = a2a_runtime::serve(agent).store(&stores.create(Database::Sqlite)?);
    on_server(serve, async |_, client| chat(client).await).await
}

fn respond(request: &Value, tools: usize) -> Response {
    let Some(id) = request.get("id") else {
        return StatusCode::ACCEPTED.into_response();
    };
    let params = &request["params"];
    let result = match request["method"].as_str() {
        Some("initialize") => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "stand-in", "version": "1" },
        }),
        Some("tools/list") => json!({ "tools": Vec::from_iter((0..tools).map(tool)) }),
        Some("tools/call") => {
            let next = params["arguments"]["number"].as_u64().unwrap_or_default() + 1;
            json!({ "content": [{ "type": "text", "text": next.to_string() }] })
        }
        _ => {
            let error = json!({ "code": -32601, "message": "no such method" });
            let reply = json!({ "jsonrpc": "2.0", "id": id, "error": error });
            return axum::Json(reply).into_response();
        }
    };
    axum::Json(json!({ "jsonrpc": "2.0", "id": id, "result": result })).into_response()
}

fn tool(index: usize) -> Value {
    json!({
        "name": format!("next_{index}"),
        "description": "Gives the number after this one.",
        "inputSchema": {
            "type": "object",
            "properties": { "number": { "type": "integer", "minimum": 0 } },
            "required": ["number"],
        },
    })
}
