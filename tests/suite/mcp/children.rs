//! Children that misbehave, as shell scripts.
#![cfg(target_os = "linux")]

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
