//! The tools of MCP servers.

mod children;
mod faults;
mod official;
#[path = "../../probe/relay.rs"]
mod relay;

use std::process::Command;
use std::time::Duration;

use a2a_runtime::Mcp;

use self::relay::Relay;
use crate::support::*;

const SECRET: &str = "t0ps3cret";
const UNCERTAIN: &str = "may or may not have had its effect";

async fn in_time<T>(test: impl Future<Output = T>) -> T {
    let limited = tokio::time::timeout(Duration::from_secs(240), test);
    limited.await.expect("the test hangs")
}

async fn agent_with(mcp: Mcp) -> Running {
    start(in_memory(Relay(mcp))).await
}

/// The agent as a process, with a URL or a command for its server.
fn agent_process(store: &Place, server: &[String]) -> Process {
    let variables = [
        ("A2A_STORE", store.name.as_str()),
        ("AI_API_KEY", "sk-of-the-model"),
        ("RUST_LOG", "debug"),
    ];
    Process::start(Command::new(example("mcp-probe")).args(server), &variables).unwrap()
}

/// An orphan that nothing reaps has ended too.
async fn ends(pid: &str) {
    eventually("the process ends", async || {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
        let runs = status.is_ok_and(|status| !status.contains(") Z "));
        (!runs).then_some(())
    })
    .await;
}
