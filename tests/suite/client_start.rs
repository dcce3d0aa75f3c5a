//! An agent with remotes starts, whatever is down or missing around it.

use std::process::Command;
use std::time::{Duration, Instant};

use a2a_runtime::Remotes;

use crate::llm::{calls, prompt, reply};
use crate::support::script::Script;
use crate::support::*;

const PLUGIN: &str = "[[plugins]]\nname = \"a2a\"\n";

/// The example `assistant`, with a scripted model and one remote.
struct Assistant {
    process: Process,
    model: Script,
    _folder: tempfile::TempDir,
}

impl Assistant {
    async fn start(remote_url: &str, variables: &[(&str, &str)]) -> Result<Self, String> {
        let folder = tempfile::tempdir().unwrap();
        let agent = format!("[[plugins.config.agents]]\nname = 'other'\nbase_url = '{remote_url}'");
        std::fs::write(folder.path().join("agents.toml"), [PLUGIN, &agent].concat()).unwrap();
        let model = Script::start([]).await;
        let mut command = Command::new(example("assistant"));
        command
            .current_dir(&folder)
            .env("A2A_STORE", "memory")
            .env("AI_API_KEY", "none")
            .env("AI_MODEL", "scripted")
            .env("AI_API_BASE", &model.url);
        Ok(Self {
            process: Process::start(&mut command, variables)?,
            model,
            _folder: folder,
        })
    }

    /// Has one chat, and returns the tools that the model was offered.
    async fn offered_tools(&self) -> String {
        self.model.add([reply("Hello.")]);
        assert_eq!(output(&self.process.send(says("Hi")).await), "Hello.");
        self.model.posts().pop().unwrap()["tools"].to_string()
    }
}

#[tokio::test]
async fn a_remote_that_starts_late_is_described_without_a_call() {
    let address = format!("127.0.0.1:{}", free_port());
    let url = format!("http://{address}");
    let assistant = Assistant::start(&url, &[]).await.unwrap();
    let description = "Does what a test tells it.";
    assert_lacks(assistant.offered_tools().await, description);

    let _remote = Process::probe("memory", &[("A2A_ADDR", &address)]);
    eventually("the remote is described", async || {
        let tools = assistant.offered_tools().await;
        tools.contains(description).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_remote_that_hangs_holds_up_no_chat() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let assistant = Assistant::start(&url, &[]).await.unwrap();
    let started = Instant::now();
    for _ in 0..10 {
        assert_has(assistant.offered_tools().await, "a2a_other");
    }
    assert!(started.elapsed() < Duration::from_secs(10));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn plain_http_needs_no_ca_certificates() {
    let empty_file = tempfile::NamedTempFile::new().unwrap();
    let empty_folder = tempfile::tempdir().unwrap();
    let no_certificates = [
        ("SSL_CERT_FILE", empty_file.path().to_str().unwrap()),
        ("SSL_CERT_DIR", empty_folder.path().to_str().unwrap()),
    ];
    let remote = Process::probe("memory", &[]);
    let assistant = Assistant::start(&remote.base, &no_certificates)
        .await
        .unwrap();
    let call = calls(&[("a2a_other", r#"{"message": "echoed"}"#)]);
    assistant.model.add([call, reply("Done.")]);
    assistant.process.send(says("Hi")).await;
    assert_eq!(prompt(&assistant.model).pop().unwrap(), "tool: echoed");

    let secure = remote.base.replace("http:", "https:");
    let refusal = Assistant::start(&secure, &no_certificates).await.err();
    assert_has(refusal.unwrap(), "No CA certificates");
}

#[tokio::test]
async fn an_agent_outside_the_list_is_a_mistake() {
    let headers = [
        "",
        "[plugins.config]",
        "[[plugins.config]]",
        "[plugins.config.devkit]",
        "[[plugins.config.remotes]]",
    ];
    for header in headers {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{PLUGIN}{header}\nbase_url = 'x'")).unwrap();
        let error = Remotes::from_file(&file).await.unwrap_err();
        assert_has(&error, "line 4: ");
        assert_has(&error, "`[[plugins.config.agents]]`");
    }
}
