//! Remembers a conversation, across restarts too. Send the `contextId` of a reply with your next
//! message.

use a2a_runtime::EntryKind;
use a2a_runtime::prelude::*;

struct Diary;

/// Tells you what you said before.
#[a2a_agent]
impl Diary {
    async fn run(&self, tape: &Tape) -> Result<String> {
        let conversation = tape.conversation().last(21).await?;
        let mut said = Vec::new();
        for entry in &conversation {
            if entry.kind() == EntryKind::Caller {
                said.extend(entry.text());
            }
        }
        // The last is the message that is being answered.
        said.pop();
        if said.is_empty() {
            return Ok("Go on.".into());
        }
        Ok(format!("Before that you said: {}", said.join(" / ")))
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    a2a_runtime::serve(Diary).await
}
