//! Children that misbehave, as shell scripts.
#![cfg(target_os = "linux")]

use std::path::Path;

use tempfile::TempDir;

use super::*;

/// An old server that ends on a method that it lacks. Once its list is out it ignores both its
/// input and SIGTERM, as does a child of its own. It writes both ids into the file `$0`.
const STUBBORN: &str = r#"
answer() {
  id=${request#*'"id":'}
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$1"
}
read -r request
case $request in *server/discover*) exit 1 ;; esac
echo "my key is $GIVEN" >&2
answer '{"protocolVersion":"2024-11-05","capabilities":{},"serverInfo":{"name":"s","version":"1"}}'
read -r request
read -r request
trap '' TERM
sleep 200 &
echo $$ $! >"$0"
answer '{"tools":[]}'
wait
"#;

fn stubborn(folder: &TempDir) -> Vec<String> {
    let ids = folder.path().join("ids").display().to_string();
    vec!["sh".into(), "-c".into(), STUBBORN.into(), ids]
}

async fn both_end(folder: &TempDir) {
    let ids = std::fs::read_to_string(folder.path().join("ids")).unwrap();
    let (child, grandchild) = ids.split_once(' ').unwrap();
    ends(child).await;
    ends(grandchild).await;
}

#[tokio::test]
async fn a_child_and_its_own_end_when_we_are_killed() {
    let folder = TempDir::new().unwrap();
    let mut agent = agent_process(&Place::memory(), &stubborn(&folder));
    agent.logs("my key is …").await;
    assert_lacks(agent.log(), SECRET);
    agent.kill();
    both_end(&folder).await;
}

#[tokio::test]
async fn a_child_and_its_own_end_with_the_last_clone() {
    let folder = TempDir::new().unwrap();
    let mcp = Mcp::command("sh", &stubborn(&folder)[1..]).await.unwrap();
    drop(mcp);
    both_end(&folder).await;
}

#[tokio::test]
async fn a_child_that_cannot_serve_fails_the_start() {
    let missing = Mcp::command("/no/such/server", [SECRET]).await.unwrap_err();
    assert_has(format!("{missing:?}"), "`/no/such/server`: No such file");
    assert_lacks(format!("{missing:?}"), SECRET);

    let ended = Mcp::command("sh", ["-c", "exit 3"]).await.unwrap_err();
    assert_has(format!("{ended:?}"), "it ended before it answered");

    let hung = Mcp::command("sleep", ["200"]).start_timeout(Duration::from_millis(200));
    let hung = in_time(hung.into_future()).await.unwrap_err();
    assert_has(format!("{hung:?}"), "did not answer within 200ms");
}

/// An old server that asks for a form of no fields in each call but `ask hang`. It notes in the
/// file `$0` that this one has begun or is canceled, and never says that it has ended.
const INQUISITIVE: &str = r#"
answer() {
  id=${1#*'"id":'}
  printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$2"
}
greeting='{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}'
form='{"message":"Sure?","requestedSchema":{"type":"object","properties":{}}}'
while read -r line; do
  case $line in
    *server/discover*) exit 1 ;;
    *'"initialize"'*) answer "$line" "$greeting" ;;
    *tools/list*) answer "$line" '{"tools":[{"name":"ask","inputSchema":{"type":"object"}}]}' ;;
    *'"hang"'*) printf begun >"$0" ;;
    *notifications/cancelled*) printf canceled >"$0" ;;
    *tools/call*)
      call=$line
      printf '{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":%s}\n' "$form" ;;
    *'"accept"'*) answer "$call" '{"content":[{"type":"text","text":"accepted"}]}' ;;
    *'"id":"q"'*) answer "$call" '{"content":[{"type":"text","text":"refused"}]}' ;;
  esac
done
"#;

async fn inquisitive(notes: &Path) -> Running {
    let arguments = ["-c", INQUISITIVE, notes.to_str().unwrap()];
    agent_with(Mcp::command("sh", arguments).await.unwrap()).await
}

async fn cancel_a_call(agent: &Wire, notes: &Path) {
    let noted = async |word| {
        let is_noted = || std::fs::read_to_string(notes).is_ok_and(|note| note == word);
        eventually(word, async || is_noted().then_some(())).await;
    };
    let task = agent.begin(says("ask hang")).await;
    noted("begun").await;
    agent.cancel(&task).await;
    noted("canceled").await;
}

#[tokio::test]
async fn a_question_that_may_be_of_a_canceled_call_reaches_nobody() {
    let folder = TempDir::new().unwrap();
    let notes = folder.path().join("notes");
    let agent = inquisitive(&notes).await;
    cancel_a_call(&agent, &notes).await;
    assert_eq!(output(&in_time(agent.say("ask me")).await), "refused");

    let task = in_time(agent.say("ask again")).await;
    assert_has(status_text(&task), "Sure?");
    let task = in_time(agent.send(answering(&task, "yes"))).await;
    assert_eq!(output(&task), "accepted");

    // Now the child is known to ask, and is replaced before it has to be refused.
    cancel_a_call(&agent, &notes).await;
    assert_has(status_text(&in_time(agent.say("ask me")).await), "Sure?");
}

#[tokio::test]
async fn a_field_that_the_form_lacks_is_not_taken_for_a_yes() {
    let folder = TempDir::new().unwrap();
    let agent = inquisitive(&folder.path().join("notes")).await;
    let task = in_time(agent.say("ask me")).await;
    let task = in_time(agent.send(answering(&task, r#"{"sure":false}"#))).await;
    assert_eq!(state(&task), "INPUT_REQUIRED");
    let task = in_time(agent.send(answering(&task, "no"))).await;
    assert_eq!(output(&task), "refused");
}
