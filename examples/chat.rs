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
        let yours = conversation
            .iter()
            .filter(|entry| entry.kind() == EntryKind::Caller);
        let mut said: Vec<&str> = yours.filter_map(|entry| entry.text()).collect();
        // The last is the message that is being answered.
        said.pop();
        Ok(if said.is_empty() {
            "Go on.".into()
        } else {
            format!("Before that you said: {}", said.join(" / "))
        })
    }
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    a2a_runtime::serve(Diary).await
}
