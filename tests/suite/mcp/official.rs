//! A server on the official Python SDK, in both revisions and over both transports.

use std::process::Child;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::{ScriptedModel, TestAgent};
use a2a_runtime::{EntryKind, Llm, PromptMessage, TaskState};
use tempfile::TempDir;

use super::*;

const OLD: &str = ".venv-03";
const NEW: &str = ".venv";

#[derive(Clone, Copy, PartialEq)]
enum Transport {
    Stdio,
    Http,
}

/// `tests/interop/mcp_server.py`.
struct Hotel {
    is_old: bool,
    folder: TempDir,
    command: Vec<String>,
    /// Both only over HTTP.
    port: Option<u16>,
    process: Option<Child>,
}

impl Hotel {
    async fn new(venv: &str, transport: Transport) -> Self {
        let scripts = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");
        let folder = TempDir::new().unwrap();
        let mut hotel = Self {
            is_old: venv == OLD,
            command: vec![
                format!("{scripts}/{venv}/bin/python"),
                format!("{scripts}/mcp_server.py"),
                folder.path().display().to_string(),
            ],
            folder,
            port: (transport == Transport::Http).then_some(0),
            process: None,
        };
        hotel.listen().await;
        hotel
    }

    async fn listen(&mut self) {
        let Some(port) = self.port else {
            return;
        };
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).arg(port.to_string());
        command.env("OTEL_SDK_DISABLED", "true");
        self.process = Some(command.spawn().unwrap());
        let port = eventually("the server listens", async || {
            self.read("port").parse().ok()
        });
        self.port = Some(port.await);
        std::fs::remove_file(self.folder.path().join("port")).unwrap();
    }

    fn address(&self) -> Vec<String> {
        match self.port {
            Some(port) => vec![format!("http://127.0.0.1:{port}/mcp?key={SECRET}")],
            None => self.command.clone(),
        }
    }

    async fn connect(&self) -> Mcp {
        let address = self.address();
        let connected = if self.port.is_some() {
            Mcp::http(&address[0]).bearer(SECRET).await
        } else {
            let command = Mcp::command(&address[0], &address[1..]);
            command.env("OTEL_SDK_DISABLED", "true").await
        };
        connected.unwrap()
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(file)).unwrap_or_default()
    }

    fn count(&self, event: &str) -> usize {
        let events = self.read("events");
        events.lines().filter(|line| *line == event).count()
    }

    async fn sees(&self, event: &str) {
        eventually(event, async || (self.count(event) > 0).then_some(())).await;
    }

    fn kill(&mut self) {
        match self.process.take() {
            Some(mut process) => {
                process.kill().unwrap();
                process.wait().unwrap();
            }
            None => signal(self.read("pid"), "KILL"),
        }
    }
}

impl Drop for Hotel {
    fn drop(&mut self) {
        if self.process.is_some() {
            self.kill();
        }
    }
}

macro_rules! on_every_server {
    ($($test:ident),*) => {$(
        mod $test {
            on_every_server!(@ $test: old_stdio OLD Stdio, old_http OLD Http);
            on_every_server!(@ $test: new_stdio NEW Stdio, new_http NEW Http);
        }
    )*};
    (@ $test:ident: $($name:ident $venv:ident $transport:ident),*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        #[ignore = "needs the official SDKs"]
        async fn $name() {
            let hotel = super::Hotel::new(super::$venv, super::Transport::$transport).await;
            super::in_time(super::$test(hotel)).await;
        }
    )*};
}

on_every_server!(works, survives_kills);

/// These share a server, since starting Python is most of their time.
async fn works(hotel: Hotel) {
    let mcp = hotel.connect().await;
    results_arrive_whole(&mcp).await;
    let agent = agent_with(mcp.clone().confirm(["wipe"])).await;
    let too_large = output(&agent.say("big 17000000").await);
    assert_has(too_large, "over the limit of 16 MiB");
    the_caller_answers(&hotel, &agent).await;
    each_caller_gets_only_their_question(&hotel, &agent).await;
    cancels_reach_the_server(&hotel, &agent, &mcp).await;
    an_approval_cannot_be_lost(&hotel, &agent).await;
}

/// Has no flow, unlike `Relay`.
struct Plain(Llm, Mcp);

#[a2a_agent]
impl Plain {
    async fn run(&self, turn: &Turn) -> Result<()> {
        Ok(self.0.chat(turn).tools(&self.1).await?)
    }
}

async fn results_arrive_whole(mcp: &Mcp) {
    let model = ScriptedModel::new()
        .calls("report", json!({}))
        .calls("fail", json!({}))
        .calls("files_read", json!({ "word": "a" }))
        .calls("big", json!({ "word": "300000" }))
        .calls("book", json!({ "word": "Zoe" }))
        .says("Done.");
    let agent = TestAgent::new(Plain(model.llm(), mcp.clone()));
    let mut agent = agent.await.unwrap();
    let asked = agent.send("Go.").await.unwrap();
    assert_eq!(asked.state(), TaskState::InputRequired);
    assert_eq!(agent.send("decline").await.unwrap().text(), "Done.");

    let prompt = model.prompts().pop().unwrap();
    assert_eq!(prompt.tools.len(), 9, "three pages");
    let report = &prompt.messages[2];
    let lines: Vec<_> = report.text().lines().collect();
    assert_eq!(lines[0], "Grüße");
    assert_has(lines[1], "file:///a.png");
    let data: Value = serde_json::from_str(lines[2]).unwrap();
    assert_eq!(data, json!({ "total": 0.1, "rows": [1, null] }));
    assert_eq!(report.files().len(), 1);
    assert_eq!(report.files()[0].media_type(), "image/png");
    assert_eq!(report.files()[0].bytes().unwrap(), b"\x89PNG\r\n\x1a\n");

    let failed = &prompt.messages[4];
    assert!(matches!(failed, PromptMessage::Tool { is_error: true, .. }));
    assert_eq!(failed.text(), "Error: no such order");
    assert_eq!(prompt.messages[6].text(), "files.read a");
    assert_eq!(prompt.messages[10].text(), "decline");
    assert_lacks(format!("{prompt:?}"), "Which city");

    let mut tape = agent.tape().await.unwrap();
    tape.retain(|entry| entry.kind() == EntryKind::ToolResult);
    assert!(
        tape[3]
            .data()
            .unwrap()
            .to_string()
            .contains(&"a".repeat(300_000))
    );
}

async fn finish_booking(agent: &Wire, task: &Value, city: &str) -> String {
    let task = agent.send(answering(task, city)).await;
    assert_has(status_text(&task), "Which stay");
    let stay = r#"{"nights": 2, "pets": false}"#;
    output(&agent.send(answering(&task, stay)).await)
}

fn booking(word: &str, city: &str) -> String {
    format!(r#"{{"city": "{city}", "for": "{word}", "nights": 2, "pets": false}}"#)
}

async fn the_caller_answers(hotel: &Hotel, agent: &Wire) {
    let task = agent.say("book Ann").await;
    assert_eq!(state(&task), "INPUT_REQUIRED");
    let question = "The tool book of hotel asks: Which city for Ann?";
    assert_has(status_text(&task), question);
    let schema = &task["status"]["message"]["parts"][1]["data"];
    assert_eq!(schema["required"], json!(["city"]));

    let task = agent.send(answering(&task, r#"{"city": 7}"#)).await;
    assert_has(status_text(&task), "`city` must be");
    let booked = finish_booking(agent, &task, "Oslo").await;
    assert_eq!(booked, booking("Ann", "Oslo"));
    assert_eq!(hotel.count("book Ann"), 1);
    assert_eq!(hotel.count("booked Ann"), 1);
}

async fn each_caller_gets_only_their_question(hotel: &Hotel, agent: &Wire) {
    let first = agent.say("book Bo").await;
    let second = agent.say("book Cy").await;
    if hotel.is_old && hotel.port.is_none() {
        assert_has(output(&second), "cannot be asked while other calls");
    } else {
        assert_has(status_text(&second), "for Cy?");
        let booked = finish_booking(agent, &second, "Rome").await;
        assert_eq!(booked, booking("Cy", "Rome"));
    }
    let booked = finish_booking(agent, &first, "Bern").await;
    assert_eq!(booked, booking("Bo", "Bern"));
}

async fn cancels_reach_the_server(hotel: &Hotel, agent: &Wire, mcp: &Mcp) {
    let waiting = agent.say("book Di").await;
    assert_eq!(state(&waiting), "INPUT_REQUIRED");
    agent.cancel(&waiting).await;
    // In the new revision, nothing is open at the server meanwhile.
    if hotel.is_old {
        hotel.sees("dropped Di").await;
    }

    let working = agent.begin(says("hang canceled")).await;
    hotel.sees("hang canceled").await;
    agent.cancel(&working).await;
    hotel.sees("dropped canceled").await;

    let hasty = agent_with(mcp.clone().timeout(Duration::from_millis(300))).await;
    let late = output(&hasty.say("hang late").await);
    assert_has(&late, "canceled after 300ms");
    assert_has(&late, UNCERTAIN);
}

async fn an_approval_cannot_be_lost(hotel: &Hotel, agent: &Wire) {
    let task = agent.say("wipe disk").await;
    assert_has(status_text(&task), r#"Run wipe with {"word":"disk"}?"#);
    assert_eq!(hotel.count("wipe disk"), 0);
    let task = agent.send(answering(&task, "yes")).await;
    assert_eq!(output(&task), "wipe disk");

    std::fs::write(hotel.folder.path().join("renamed"), "").unwrap();
    assert_eq!(state(&agent.say("erase disk").await), "FAILED");
    assert_eq!(hotel.count("erase disk"), 0);
}

async fn survives_kills(mut hotel: Hotel) {
    let store = Place::sqlite();
    let mut agent = agent_process(&store, &hotel.address());
    if hotel.port.is_none() {
        let variables = output(&agent.say("variables please").await);
        assert_has(&variables, "GIVEN");
        assert_has(&variables, "PATH");
        assert_lacks(&variables, "AI_API_KEY");
        assert_lacks(&variables, "A2A_STORE");
    }

    // The server dies in mid-call.
    let task = agent.begin(says("hang first")).await;
    hotel.sees("hang first").await;
    hotel.kill();
    assert_has(output(&agent.settled(&task).await), UNCERTAIN);
    if hotel.port.is_some() {
        assert_has(output(&agent.say("echo lost").await), "was not run");
    }
    hotel.listen().await;
    assert_eq!(output(&agent.say("echo back").await), "echo back");

    // We die in mid-call, while another task waits for an answer.
    let waiting = agent.say("book Ed").await;
    let task = agent.begin(says("hang second")).await;
    hotel.sees("hang second").await;
    assert_lacks(agent.log(), SECRET);
    agent.kill();
    if hotel.port.is_none() {
        ends(&hotel.read("pid")).await;
    }

    let agent = agent_process(&store, &hotel.address());
    let interrupted = output(&agent.settled(&task).await);
    assert_has(&interrupted, "interrupted");
    assert_has(&interrupted, UNCERTAIN);
    if hotel.is_old {
        let lapsed = agent.send(answering(&waiting, "Oslo")).await;
        assert_has(output(&lapsed), "never got the user's answer");
    } else {
        let booked = finish_booking(&agent, &waiting, "Oslo").await;
        assert_eq!(booked, booking("Ed", "Oslo"));
    }
    for call in ["hang first", "hang second", "book Ed"] {
        assert_eq!(hotel.count(call), 1, "{call}");
    }
}

/// rmcp takes a server that is silent for 10 s for an old one, as while `uvx` downloads it.
#[tokio::test]
#[ignore = "needs the official SDKs"]
async fn a_new_server_may_be_slow_to_start() {
    let mut hotel = Hotel::new(NEW, Transport::Stdio).await;
    let slow_at_first = r#"[ -e "$3/pid" ] || sleep 10.5; exec "$@""#;
    let shell = ["sh", "-c", slow_at_first, "sh"].map(String::from);
    hotel.command.splice(..0, shell);
    let agent = agent_with(hotel.connect().await).await;
    assert_eq!(output(&in_time(agent.say("echo late")).await), "echo late");
}
