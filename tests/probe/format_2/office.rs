//! The agents that wrote the fixtures of format 2, and that go on from them.
//!
//! Their ids, and the names and the order of their steps and waits, are in those files.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{
    Completion, Llm, Model, Prompt, PromptMessage, ProviderData, Push, Remote, Remotes, Serve,
    Server, Tokens, ToolCall, Usage,
};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::support::{Value, Wire, answering, eventually, json, state};

const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
pub const NAP: Duration = Duration::from_secs(3);
pub const TOKEN: &str = "fixture";
pub const WORDS: [&str; 6] = ["one ", "二 ", "🙂 ", "four", ",", " five"];

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// Some work fails or never ends, so that its task stays open.
    Writing,
    Reading,
}

/// What the agents share with the code that drives them.
pub struct Office {
    phase: Phase,
    /// Handlers wait for it, so that a task can be read as it was stored.
    is_open: watch::Sender<bool>,
    /// By the id of its task, the name and the key of each piece of work that has run.
    work: Mutex<BTreeMap<String, Vec<(String, String)>>>,
}

impl Office {
    pub fn new(phase: Phase) -> Arc<Self> {
        Arc::new(Self {
            phase,
            is_open: watch::Sender::new(false),
            work: Mutex::default(),
        })
    }

    pub fn open(&self) {
        self.is_open.send_replace(true);
    }

    /// The desk calls the bank on this same server, so the bank's tasks are in the fixture too.
    pub async fn serve(self: &Arc<Self>, store: &str, port: u16) -> Serve {
        let bank = Remote::new("bank", format!("http://127.0.0.1:{port}/bank"));
        let bank = bank.credential(async |_| Ok(TOKEN.into()));
        let desk = Desk {
            office: self.clone(),
            llm: Llm::new(Clerk(self.phase)),
            remotes: Remotes::new([bank]).await.unwrap(),
        };
        let agents = a2a_runtime::serve(desk)
            .and(Bank)
            .and(Narrator(self.clone()));
        agents
            .store(store)
            .addr(format!("127.0.0.1:{port}"))
            .auth(a2a_runtime::Auth::bearer(TOKEN))
            .push(Push::new().allow_host("127.0.0.1"))
            .limits(|limits| limits.shutdown_grace = Duration::from_millis(1))
    }

    /// The work that has run for a task, sorted by name.
    pub fn work_of(&self, task: &Value) -> Vec<(String, String)> {
        let all = self.work.lock().unwrap();
        let mut work = all.get(id(task)).cloned().unwrap_or_default();
        work.sort();
        work
    }

    async fn opened(&self) -> Result<()> {
        self.is_open.subscribe().wait_for(|it| *it).await?;
        Ok(())
    }

    /// Returns how much work the task has done now.
    fn note(&self, turn: &Turn, name: &str, key: String) -> usize {
        let mut all = self.work.lock().unwrap();
        let work = all.entry(turn.task_id().into()).or_default();
        work.push((name.into(), key));
        work.len()
    }

    async fn step(&self, flow: &mut Flow, name: &str) -> Result<()> {
        let turn = flow.as_ref().clone();
        let work = async |key| {
            self.note(&turn, name, key);
            Ok(())
        };
        Ok(flow.step(name, work).await?)
    }

    async fn hang_while_writing(&self) {
        if self.phase == Phase::Writing {
            pending::<()>().await;
        }
    }
}

pub fn id(task: &Value) -> &str {
    task["id"].as_str().unwrap()
}

pub fn wire(server: &Server, agent: &str) -> Wire {
    Wire::new(&format!("{}/{agent}", server.url())).bearer(TOKEN)
}

/// Gives each of the desk's open tasks what it waits for, but for the sleep of a century.
pub async fn end_waits(server: &Server, tasks: &Value) {
    let desk = wire(server, "desk");
    for name in ["question", "confirmation", "remote question"] {
        desk.begin(answering(&tasks[name], "yes")).await;
    }
    let admin = server.admin().agent("desk");
    for (name, signal, value) in [
        ("signal", "paid", 5),
        ("waiting branches", "left", 1),
        ("waiting branches", "right", 2),
    ] {
        admin.signal(id(&tasks[name]), signal, value).await.unwrap();
    }
}

pub async fn ended(agent: &Wire, task: &Value) -> Value {
    eventually(&format!("this task ends: {task}"), async || {
        let task = agent.get(task).await;
        let is_open = matches!(state(&task), "WORKING" | "INPUT_REQUIRED");
        (!is_open).then_some(task)
    })
    .await
}

struct Desk {
    office: Arc<Office>,
    llm: Llm,
    remotes: Remotes,
}

#[a2a_agent(name = "desk")]
impl Desk {
    /// Does the errand that follows `do `, and else chats.
    async fn run(&self, flow: &mut Flow, turn: &Turn, request: String) -> Result<String> {
        self.office.opened().await?;
        let Some(errand) = request.strip_prefix("do ") else {
            let chat = self.llm.chat(flow).history(2, 64 << 10).tools(self);
            return Ok(chat.text().await?);
        };
        self.office.step(flow, "first").await?;
        let result = self.errand(flow, turn, errand).await?;
        self.office.step(flow, "last").await?;
        Ok(result)
    }

    /// Prices a stay.
    #[tool]
    fn price(&self, nights: u32) -> u32 {
        nights * 80
    }

    /// Lists the free rooms.
    #[tool]
    fn rooms(&self) -> Result<String> {
        Err("the register is down".into())
    }

    /// Closes the account.
    #[tool(confirm)]
    async fn close(&self, flow: &mut Flow) -> Result<String> {
        self.office.step(flow, "close").await?;
        Ok("closed".into())
    }
}

impl Desk {
    async fn errand(&self, flow: &mut Flow, turn: &Turn, errand: &str) -> Result<String> {
        let office = &self.office;
        Ok(match errand {
            "nothing" => "done".into(),
            "hoard" => {
                // Small as text, and large enough in memory to get an outline.
                let rows = vec![json!({ "n": 0 }); 1300];
                turn.tape().note(Value::from(rows)).await?;
                "hoarded".into()
            }
            "remote call" => self.remotes.delegate(flow, "bank", "50").await?.text(),
            "remote question" => self.remotes.delegate(flow, "bank", "500").await?.text(),
            "race" => {
                let mut till = flow.branch("till");
                let mut timer = flow.branch("timer");
                tokio::select! {
                    paid = till.signal::<u32>("paid") => paid?.to_string(),
                    slept = timer.sleep("nap", Duration::from_millis(50)) => {
                        slept?;
                        "too late".into()
                    }
                }
            }
            "branches" | "waiting branches" => {
                let mut left = flow.branch("left");
                let mut right = flow.branch("right");
                let (one, other) = tokio::try_join!(
                    self.collect(&mut left, "left"),
                    self.collect(&mut right, "right"),
                )?;
                format!("{one} and {other}")
            }
            "retry" | "pause" => {
                let charge = async |key: String| {
                    let is_first_try = office.note(turn, "charge", key) == 2;
                    if office.phase == Phase::Writing && (is_first_try || errand == "pause") {
                        return Err("the bank is busy".into());
                    }
                    Ok("charged".to_owned())
                };
                flow.retry("charge", 9, charge).await?
            }
            "due sleep" => {
                flow.sleep("nap", NAP).await?;
                "awake".into()
            }
            "long sleep" => {
                flow.sleep("nap", CENTURY).await?;
                "awake".into()
            }
            "signal" | "inbox" => format!("got {}", flow.signal::<u32>("paid").await?),
            "question" => {
                let answer = flow.ask::<bool>("sure", "Sure?").within(CENTURY).await?;
                format!("{answer:?}")
            }
            "released" => {
                let work = async |key| {
                    office.note(turn, "long", key);
                    office.hang_while_writing().await;
                    Ok("taken up".to_owned())
                };
                flow.step("long", work).await?
            }
            _ => return Err(format!("`{errand}` is no errand").into()),
        })
    }

    async fn collect(&self, branch: &mut Flow, name: &str) -> Result<u32> {
        let value = branch.signal(name).await?;
        self.office.step(branch, name).await?;
        Ok(value)
    }
}

struct Bank;

#[a2a_agent(name = "bank")]
impl Bank {
    async fn run(&self, flow: &mut Flow, amount: String) -> Result<String> {
        if amount == "500" && !flow.ask::<bool>("approve", "Pay 500?").await? {
            return Ok("not paid".into());
        }
        Ok(format!("paid {amount}"))
    }
}

/// An agent of its own, so that its process can be killed without taking up the desk's tasks.
pub struct Narrator(pub Arc<Office>);

#[a2a_agent(name = "narrator")]
impl Narrator {
    async fn run(&self, flow: &mut Flow, turn: &Turn, request: String) -> Result<()> {
        self.0.opened().await?;
        self.0.step(flow, "first").await?;
        for word in WORDS {
            if request == "killed" && word == "four" {
                self.0.hang_while_writing().await;
            }
            turn.write(word).await?;
            sleep(Duration::from_millis(50)).await;
        }
        self.0.step(flow, "last").await
    }
}

struct Clerk(Phase);

impl Model for Clerk {
    async fn complete(&self, prompt: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        // Only the request for a summary offers no tools.
        if prompt.tools.is_empty() {
            return Ok(Completion::from_text(match self.0 {
                Phase::Writing => "The stored summary.",
                Phase::Reading => "A later summary.",
            }));
        }
        let last = prompt.messages.last().ok_or("the prompt is empty")?;
        let mut reply = match last.text() {
            "price" => {
                let mut price = ToolCall::new("call-1", "price", r#"{"nights":2}"#);
                price.provider_data = Some(signed("of a call"));
                Completion::from_calls([price, ToolCall::new("call-2", "rooms", "{}")])
            }
            "close" => Completion::from_calls([ToolCall::new("call-3", "close", "{}")]),
            "recall" => Completion::from_text(recite(prompt)),
            other => Completion::from_text(format!("heard {other}")),
        };
        let mut usage = Usage::new(70, 30);
        usage.cached_tokens = 20;
        usage.reasoning_tokens = 10;
        reply.usage = Some(usage);
        reply.provider_data = Some(signed("of a reply"));
        Ok(reply)
    }
}

fn signed(signature: &str) -> ProviderData {
    ProviderData::new("clerk", json!({ "signature": signature }))
}

/// All that a prompt holds, as text.
fn recite(prompt: &Prompt) -> String {
    let signature = |data: &Option<ProviderData>| {
        let data = data.as_ref().and_then(|data| data.for_model("clerk"));
        data.map(Value::to_string).unwrap_or_default()
    };
    let mut lines = Vec::new();
    for message in &prompt.messages {
        match message {
            PromptMessage::Assistant {
                text,
                calls,
                provider_data,
                ..
            } => {
                lines.push(format!("reply {text} {}", signature(provider_data)));
                for call in calls {
                    let signature = signature(&call.provider_data);
                    lines.push(format!("{} {} {signature}", call.name, call.arguments));
                }
            }
            PromptMessage::Tool {
                call_id,
                output,
                is_error,
                ..
            } => lines.push(format!("{call_id} failed={is_error} {output}")),
            other => lines.push(other.text().into()),
        }
    }
    lines.join("\n")
}
