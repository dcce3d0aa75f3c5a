//! A large entry is not read again by each later turn of its conversation.

use a2a_runtime::prelude::*;
use a2a_runtime::{Remote, Remotes};

use crate::support::*;

const LARGE: usize = 2 << 20;

/// Answers with its context and its task, or asks a very long question.
struct Archive;

#[a2a_agent]
impl Archive {
    async fn run(&self, turn: &Turn, request: String) -> Reply {
        let ids = format!("{} {}", turn.context_id(), turn.task_id());
        if request == "ask" {
            return Reply::input_required(format!("{ids} {}", "x".repeat(LARGE)));
        }
        ids.into()
    }
}

/// Passes on the first word of each message, and gives the archive's context and task.
struct Front {
    remotes: Remotes,
    #[cfg(feature = "llm")]
    llm: a2a_runtime::Llm,
}

#[a2a_agent]
impl Front {
    async fn run(&self, turn: &Turn, request: String) -> Result<String> {
        let word = request.split(' ').next().unwrap_or_default();
        #[cfg(feature = "llm")]
        if word == "chat" {
            return Ok(self.llm.chat(turn).text().await?);
        }
        let answer = self.remotes.call(turn, "archive", word).await?.text();
        Ok(Vec::from_iter(answer.split(' ').take(2)).join(" "))
    }
}

async fn front(archive: &Running, place: &Place) -> Running {
    let remotes = Remotes::new([Remote::new("archive", &archive.base)]).await;
    #[cfg(feature = "llm")]
    let model = a2a_runtime::testing::ScriptedModel::new();
    let front = Front {
        remotes: remotes.unwrap(),
        #[cfg(feature = "llm")]
        llm: model.says("one").says("two").llm(),
    };
    start(a2a_runtime::serve(front).store(&place.name)).await
}

/// Whoever reads one of them after this finds its task damaged.
fn spoil_large_entries(place: &Place) {
    let large = format!("length(body) > {LARGE}");
    assert!(place.number(&format!("SELECT count(*) FROM a2a_entries WHERE {large}")) > 0);
    place.execute(&format!(
        "UPDATE a2a_entries SET body = '!' || body WHERE {large}"
    ));
}

fn remote_context(task: &Value) -> String {
    output(task).split_once(' ').unwrap().0.into()
}

on_every_database!(a_remote_call_does_not_read_an_earlier_upload);

async fn a_remote_call_does_not_read_an_earlier_upload(place: Place) {
    let archive = start(in_memory(Archive)).await;
    let front = front(&archive, &place).await;
    let upload = front.say(&format!("keep {}", "x".repeat(LARGE))).await;
    spoil_large_entries(&place);
    let later = front.send(following(&upload, "find")).await;
    assert_eq!(remote_context(&later), remote_context(&upload));
}

#[tokio::test]
async fn a_very_long_question_of_a_remote_is_still_answered() {
    let place = Place::sqlite();
    let archive = start(in_memory(Archive)).await;
    let front = front(&archive, &place).await;
    let asked = front.say("ask").await;
    let answered = front.send(following(&asked, "yes")).await;
    assert_eq!(output(&answered), output(&asked));
    assert_eq!(output(&asked).split(' ').count(), 2);
}

#[cfg(feature = "llm")]
#[tokio::test]
async fn a_chat_reads_a_large_answer_of_a_remote_only_once() {
    let place = Place::sqlite();
    let archive = start(in_memory(Archive)).await;
    let front = front(&archive, &place).await;
    let asked = front.say("ask").await;
    assert_eq!(output(&front.send(following(&asked, "chat")).await), "one");
    spoil_large_entries(&place);
    assert_eq!(output(&front.send(following(&asked, "chat")).await), "two");
}
