//! Agents that delegate to each other.

use std::path::Path;
use std::process::Command;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::TestAgent;
use a2a_runtime::{Remote, Remotes};

use crate::client::{card, snapshot};
use crate::llm::{calls, prompt, reply};
use crate::support::script::{Canned, Script};
use crate::support::*;

fn assistant(folder: &Path, variables: &[(&str, &str)]) -> Result<Process, String> {
    let mut command = Command::new(example("assistant"));
    Process::start(
        command
            .current_dir(folder)
            .env_remove("AI_API_KEY")
            .env_remove("AI_MODEL")
            .env_remove("A2A_STORE"),
        variables,
    )
}

fn config(agents: &str) -> String {
    format!("[[plugins]]\nname = \"a2a\"\nenabled = true\n[plugins.config]\n{agents}")
}

fn entry(name: &str, url: &str) -> String {
    format!("[[plugins.config.agents]]\nname = \"{name}\"\nbase_url = \"{url}\"\n")
}

#[tokio::test]
async fn one_instance_delegates_to_another_through_a_question_and_a_restart() {
    let (folder, remote_store, model) = (
        tempfile::tempdir().unwrap(),
        Place::sqlite(),
        Script::start([]).await,
    );
    let address = format!("127.0.0.1:{}", free_port());
    let remote = || {
        Process::probe(
            &remote_store.name,
            &[("A2A_ADDR", &address), ("A2A_BEARER_TOKEN", "hunter2")],
        )
    };
    std::fs::write(
        folder.path().join("agents.toml"),
        config(
            &(entry("devkit", &format!("http://{address}"))
                + "token_env = \"DEVKIT_TOKEN\"\nmodel_may_answer = true\n"),
        ),
    )
    .unwrap();
    let variables = [
        ("AI_API_KEY", "sk-hunter2"),
        ("AI_MODEL", "m"),
        ("AI_API_BASE", &model.url),
        ("DEVKIT_TOKEN", "hunter2"),
        ("RUST_LOG", "trace"),
    ];
    let delegate = async |local: &Process, message: Value, text: &str| {
        model.add([
            calls(&[("a2a_devkit", &json!({ "message": text }).to_string())]),
            reply("Told."),
        ]);
        (local.send(message).await, prompt(&model).pop().unwrap())
    };

    // The remote is down at start-up.
    let local = assistant(folder.path(), &variables).unwrap();
    let first_remote = remote();
    let (first, result) = delegate(&local, says("Weather?"), "ask").await;
    assert_has(result, "Which city?");
    local.logs("a tool ran").await;
    assert_lacks(local.log(), "hunter2");
    drop((local, first_remote));

    let (_remote, local) = (remote(), assistant(folder.path(), &variables).unwrap());
    assert_eq!(
        delegate(&local, says("Another chat"), "recall").await.1,
        "tool: "
    );
    assert_eq!(
        delegate(&local, following(&first, "Oslo"), "Oslo").await.1,
        "tool: Weather in Oslo"
    );
    assert_eq!(
        delegate(&local, following(&first, "And?"), "recall")
            .await
            .1,
        "tool: ask|Oslo"
    );
    let tool = &model.posts().pop().unwrap()["tools"][1]["function"];
    assert_has(&tool["description"], "Does what a test tells it.");
    assert_eq!(
        (&tool["name"], &tool["parameters"]["required"]),
        (&json!("a2a_devkit"), &json!(["message"]))
    );
}

#[test]
fn missing_model_settings_are_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_has(
        assistant(folder.path(), &[]).err().unwrap(),
        "needs AI_API_KEY and AI_MODEL",
    );
    assert_has(
        assistant(folder.path(), &[("AI_API_KEY", "k")])
            .err()
            .unwrap(),
        "needs AI_MODEL to be set",
    );
    assert_has(
        assistant(
            folder.path(),
            &[
                ("AI_API_KEY", "k"),
                ("AI_MODEL", "m"),
                ("AI_API_BASE", "localhost:1"),
            ],
        )
        .err()
        .unwrap(),
        "AI_API_BASE",
    );
}

struct Relay(Remotes);

#[a2a_agent]
impl Relay {
    async fn run(&self, input: &str, turn: &Turn) -> Result<String> {
        Ok(self.0.call(turn, "probe", input).await?.text())
    }

    /// Calls in a step, and then asks.
    #[skill]
    async fn stepped(&self, flow: &mut Flow, turn: &Turn) -> Result<String> {
        let text: String = flow
            .step("call", async |_| {
                Ok(self.0.call(turn, "probe", "once").await?.text())
            })
            .await?;
        flow.ask::<bool>("good", "Good?").await?;
        Ok(text)
    }
}

async fn relay(remote: &Wire) -> Relay {
    Relay(
        Remotes::new([Remote::new("probe", &remote.base)])
            .await
            .unwrap(),
    )
}

#[tokio::test]
async fn cancel_reaches_the_remote_task() {
    let remote = probe().await;
    let local = start(in_memory(relay(&remote).await)).await;
    let task = local.begin(says("hang")).await;
    eventually("the remote runs", async || {
        (remote.calls() == 1).then_some(())
    })
    .await;
    local.cancel(&task).await;
    eventually("the remote stops", async || {
        (remote
            .probe
            .dropped
            .load(std::sync::atomic::Ordering::SeqCst)
            == 1)
            .then_some(())
    })
    .await;
    assert_eq!(
        output(&local.send(following(&task, "recall")).await),
        "hang"
    );
}

#[tokio::test]
async fn a_remote_call_carries_the_callers_trace() {
    let remote = Script::start([
        card("/rpc"),
        Canned::events([snapshot("COMPLETED", "done")]),
    ])
    .await;
    let local = start(in_memory(Relay(
        Remotes::new([Remote::new("probe", &remote.url)])
            .await
            .unwrap(),
    )))
    .await;
    let traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    assert_eq!(
        output(
            &local
                .header("traceparent", traceparent)
                .send(says("hi"))
                .await
        ),
        "done"
    );
    assert_eq!(remote.requests()[1].headers["traceparent"], traceparent);
}

#[tokio::test]
async fn a_remote_call_can_be_a_step() {
    let remote = probe().await;
    let mut local = TestAgent::new(relay(&remote).await).await.unwrap();
    local.call("stepped", "").await.unwrap();
    assert_eq!(
        (&*local.send("yes").await.unwrap().text(), remote.calls()),
        ("once", 1)
    );
}

async fn from_text(text: &str) -> Result<Remotes, a2a_runtime::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    Remotes::from_file(&file).await
}

#[tokio::test]
async fn the_file_is_read_as_people_save_it() {
    let remote = probe().await;
    let clean = config(&entry("probe", &remote.base));
    let other_plugin =
        "model = \"größer\"\n[[plugins]]\nname = \"shell\"\nconfig = { agents = 3 }\n";
    let disabled = entry("off", "nonsense") + "enabled = false\n";
    let variants = [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        config(&entry(" probe ", &format!("{}/", remote.base))),
        format!("{other_plugin}{clean}note = \"naïve\" # 注\n{disabled}"),
        format!(
            "plugins = [{{ name = 'a2a', config.agents = [{{ name = 'probe', base_url = '{}' }}] }}]",
            remote.base
        ),
    ];
    for text in variants {
        let mut local = TestAgent::new(Relay(from_text(&text).await.unwrap()))
            .await
            .unwrap();
        assert_eq!(local.send("hi").await.unwrap().text(), "hi", "{text}");
    }
    assert_eq!(
        format!(
            "{:?}",
            from_text(&clean.replace("true", "false")).await.unwrap()
        ),
        "Remotes([])"
    );

    let mistakes = [
        (
            config(&entry("天気", &remote.base)),
            "line 5: a remote agent's `name` is \"天気\"",
        ),
        (
            clean.clone() + &entry("Probe", &remote.base),
            "line 8: two remote agents",
        ),
        (
            config(&entry("a", "your-server:8080")),
            "line 5: the `base_url` of \"a\"",
        ),
        (
            clean.replace("base_url", "url"),
            "line 5: this agent has no `base_url`",
        ),
        (clean.replace("true", "\"yes\""), "line 3: `enabled`"),
        (
            clean.clone() + "token = \"hunter2\"",
            "line 8: a token does not belong",
        ),
        (
            clean.clone() + "token_env = \"hunter2\"",
            "line 5: the variable",
        ),
        (clean.clone() + "secret = hunter2", "line 8: "),
        (
            clean.clone() + "token_env = \"NOT_SET_ANYWHERE\"",
            "the variable NOT_SET_ANYWHERE of",
        ),
        (
            clean.clone() + "enable = false",
            "line 8: `enable` is not known; did you mean `enabled`?",
        ),
        (
            clean.clone() + "token-env = \"X\"",
            "did you mean `token_env`?",
        ),
        (
            clean.replace("config.agents", "config.agent"),
            "did you mean `agents`?",
        ),
        (
            clean.clone() + "model_may_answer = 'no'",
            "line 8: `model_may_answer` is true or false",
        ),
        (
            clean.clone() + "modelMayAnswer = true",
            "did you mean `model_may_answer`?",
        ),
        ("x = 1".into(), "no `[[plugins]]`"),
    ];
    for (text, expected) in mistakes {
        let error = from_text(&text).await.unwrap_err();
        assert_has(&error, expected);
        assert_lacks(&error, "hunter2");
    }
}

/// `tests/model/README.md` says how to start the server.
#[tokio::test]
#[ignore = "needs llama.cpp serving a model at LLAMA_URL"]
async fn real_model_streams_remembers_and_calls_a_tool() {
    let (folder, base) = (
        tempfile::tempdir().unwrap(),
        std::env::var("LLAMA_URL").expect("LLAMA_URL is not set"),
    );
    let variables = [
        ("AI_API_KEY", "test"),
        ("AI_MODEL", "smol"),
        ("AI_API_BASE", &format!("{base}/v1")),
        ("RUST_LOG", "a2a_runtime=debug"),
    ];
    let agent = assistant(folder.path(), &variables).unwrap();
    let events = agent
        .stream(says("Which rooms are free on Friday night?"))
        .await
        .rest()
        .await;
    println!("{}\n{}", agent.log(), assembled(&events));
    assert_eq!(last_state(&events), "COMPLETED");
    assert!(
        events
            .iter()
            .filter(|event| event["artifactUpdate"]["append"] == true)
            .count()
            > 1
    );
    assert_eq!(
        state(
            &agent
                .send(following(
                    &events[0]["task"],
                    "Which rooms are free on Monday night?"
                ))
                .await
        ),
        "COMPLETED"
    );

    let database = rusqlite::Connection::open(folder.path().join(".a2a/assistant.db")).unwrap();
    let column = |sql: &str| -> Vec<String> {
        database
            .prepare(sql)
            .unwrap()
            .query_map([], |row| row.get(0))
            .unwrap()
            .map(Result::unwrap)
            .collect()
    };
    assert_has(
        &column("SELECT text FROM tapes WHERE kind = 'tool_result'")[0],
        "Room",
    );
    let prompts = column(
        "SELECT '' || (text ->> 'input_tokens'), min(seq) FROM tapes WHERE kind = 'usage'
         GROUP BY task_id ORDER BY task_id",
    );
    assert!(
        prompts[1].parse::<u32>().unwrap() > prompts[0].parse::<u32>().unwrap() + 20,
        "the second turn is sent the first: {prompts:?}"
    );
}
