//! From a server's result to what a tool returns.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use super::secrets::Secrets;
use crate::handler::file::File;
use crate::handler::reply::{Rejected, Reply};
use crate::protocol::part::{Part, from_base64, readable};

pub(super) fn reply_of(result: CallToolResult, secrets: &Secrets) -> Result<Reply, Rejected> {
    let mut parts: Vec<Part> = result.content.into_iter().map(part_of).collect();
    if let Some(data) = result.structured_content
        && !parts.iter().any(|part| repeats(part, &data))
    {
        parts.push(Part::data(data));
    }
    if result.is_error == Some(true) {
        let reason = readable(&parts).unwrap_or("the tool failed.".into());
        return Err(Rejected::new(secrets.hide(&reason)));
    }
    Ok(parts.into_iter().fold(Reply::default(), Reply::with))
}

/// Servers are told to repeat structured content as text, and the model need not read it twice.
fn repeats(part: &Part, data: &Value) -> bool {
    let Some(text) = part.as_text() else {
        return false;
    };
    // The Python SDK and the reference servers wrap plain text in these objects.
    *data == json!({ "result": text })
        || *data == json!({ "content": text })
        || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *data)
}

fn part_of(block: ContentBlock) -> Part {
    match block {
        ContentBlock::Text(text) => Part::text(text.text),
        ContentBlock::Image(image) => file("", &image.mime_type, &image.data),
        ContentBlock::Audio(audio) => file("", &audio.mime_type, &audio.data),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => {
                Part::text(format!("{uri}:\n{text}"))
            }
            ResourceContents::BlobResourceContents {
                uri,
                mime_type,
                blob,
                ..
            } => file(&uri, &mime_type.unwrap_or_default(), &blob),
            other => Part::data(json!(other)),
        },
        // A link stays data. As a file, its address would go to the model's provider to fetch.
        other => Part::data(json!(other)),
    }
}

fn file(name: &str, media_type: &str, base64: &str) -> Part {
    // Some encoders break their lines.
    let joined: String = base64.split_ascii_whitespace().collect();
    match from_base64(&joined) {
        Ok(bytes) => File::new(name, media_type, bytes).into(),
        Err(fault) => Part::text(format!("[left out: {fault}]")),
    }
}
