//! Writes a store for the fixtures of format 2, as `tests/fixtures/README.md` describes.
//!
//! `tasks STORE JSON` fills an empty store. `keys STORE JSON` goes on from it, which uses it up,
//! and adds the keys that its steps got.

mod office;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../../suite/support/wire.rs"]
mod wire;

/// What `office` and `wire` have from the suite when they are part of it.
mod support {
    pub use serde_json::{Value, json};

    pub use crate::eventually;
    pub use crate::wire::*;
}

use std::sync::Arc;
use std::time::Duration;

use a2a_runtime::store::{Scope, Signal};
use a2a_runtime::{Auth, Limits, Result, Server};
use axum::routing::post;
use tokio::time::{sleep, timeout};

use self::office::{NAP, Narrator, Office, Phase, TOKEN, WORDS, end_waits, ended, id, wire};
use self::support::*;

pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let found = timeout(Duration::from_secs(60), async {
        loop {
            if let Some(found) = look().await {
                return found;
            }
            sleep(Duration::from_millis(15)).await;
        }
    });
    found.await.expect(what)
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [command, store, file] = &arguments[..] else {
        return Err("give `tasks` or `keys`, a store and a JSON file".into());
    };
    let expected = match command.as_str() {
        "tasks" => write_tasks(store).await?,
        "keys" => add_keys(store, serde_json::from_slice(&std::fs::read(file)?)?).await?,
        _ => return Err(format!("`{command}` is no command").into()),
    };
    std::fs::write(file, format!("{expected}\n"))?;
    // Nothing is closed, so the store is left as after a kill.
    std::process::exit(0)
}

async fn start(office: &Arc<Office>, store: &str) -> Result<Server> {
    let port = std::net::TcpListener::bind("127.0.0.1:0")?
        .local_addr()?
        .port();
    let webhook = |_| axum::Router::new().route("/hook", post(async || ()));
    let server = office.serve(store, port).await.routes(webhook);
    Ok(server.bind().await?)
}

async fn write_tasks(store: &str) -> Result<Value> {
    let office = Office::new(Phase::Writing);
    office.open();
    let server = start(&office, store).await?;
    let mut desk = finished_tasks(&server).await?;
    add_open_tasks(&server, &office, &mut desk).await;
    let mut bank = json!({});
    let agent = wire(&server, "bank");
    for task in items(&agent.call("ListTasks", json!({})).await["tasks"]) {
        bank[text_of(&task["history"][0])] = agent.get(task).await;
    }
    server.shutdown().await;

    put_in_inbox(store, &desk["inbox"]).await?;
    sleep(NAP).await;
    let narrator = streams(office, store).await?;
    Ok(json!({ "tasks": { "desk": desk, "bank": bank, "narrator": narrator } }))
}

async fn finished_tasks(server: &Server) -> Result<Value> {
    let desk = wire(server, "desk");
    let mut tasks = json!({});

    let webhook = json!({ "id": "hook", "url": format!("{}/hook", server.url()) });
    let configuration = json!({ "taskPushNotificationConfig": webhook });
    let request = json!({ "message": says("do nothing"), "configuration": configuration });
    tasks["webhook"] = desk.call("SendMessage", request).await["task"].take();

    tasks["hoard"] = desk.say("do hoard").await;
    for text in ["hello", "again", "price"] {
        tasks[text] = desk.send(following(&tasks["hoard"], text)).await;
    }
    for errand in ["remote call", "race", "retry"] {
        tasks[errand] = desk.say(&format!("do {errand}")).await;
    }

    let branches = desk.begin(says("do branches")).await;
    let admin = server.admin().agent("desk");
    admin.signal(id(&branches), "right", 4).id("once").await?;
    admin.signal(id(&branches), "left", 3).await?;
    tasks["branches"] = ended(&desk, &branches).await;
    Ok(tasks)
}

async fn add_open_tasks(server: &Server, office: &Office, tasks: &mut Value) {
    let desk = wire(server, "desk");
    tasks["confirmation"] = desk.say("close").await;
    for errand in ["question", "remote question"] {
        tasks[errand] = desk.say(&format!("do {errand}")).await;
    }
    tasks["released"] = desk.begin(says("do released")).await;
    eventually("the long step begins", async || {
        (office.work_of(&tasks["released"]).len() == 2).then_some(())
    })
    .await;

    // The last two come last because the server has to stop before their time ends.
    let admin = server.admin().agent("desk");
    let errands = ["long sleep", "signal", "inbox", "waiting branches"];
    for errand in errands.into_iter().chain(["due sleep", "pause"]) {
        let task = desk.begin(says(&format!("do {errand}"))).await;
        eventually("the task is suspended", async || {
            let details = admin.task(id(&task)).await.ok()?;
            (details.log().last()?.record.kind() == "suspended").then_some(())
        })
        .await;
        tasks[errand] = task;
    }
    for task in tasks.as_object_mut().unwrap().values_mut() {
        *task = desk.get(task).await;
    }
}

/// A server would move the signal into the log at once, so it comes while none runs.
async fn put_in_inbox(store: &str, task: &Value) -> Result<()> {
    let store = a2a_runtime::store::open(store, &Limits::default()).await?;
    let scope = Scope {
        agent: "desk".into(),
        owner: Some("bearer".into()),
    };
    let signal = Signal::new("paid".into(), None, "7".into());
    let inbox = store.wakeups();
    let is_kept = inbox.put_signal(&scope, id(task).parse()?, &signal, 1 << 20);
    assert!(is_kept.await?);
    store.close().await;
    Ok(())
}

async fn streams(office: Arc<Office>, store: &str) -> Result<Value> {
    let server = a2a_runtime::serve(Narrator(office)).store(store);
    let server = server.auth(Auth::bearer(TOKEN)).addr("127.0.0.1:0");
    let server = server.bind().await?;
    let narrator = Wire::new(&server.url()).bearer(TOKEN);
    let closed = narrator.say("closed").await;
    let killed = narrator.begin(says("killed")).await;
    let killed = eventually("three words are stored", async || {
        let task = narrator.get(&killed).await;
        (output(&task) == WORDS[..3].concat()).then_some(task)
    })
    .await;
    Ok(json!({ "closed": narrator.get(&closed).await, "killed": killed }))
}

async fn add_keys(store: &str, mut expected: Value) -> Result<Value> {
    let office = Office::new(Phase::Reading);
    let server = start(&office, store).await?;
    office.open();
    end_waits(&server, &expected["tasks"]["desk"]).await;
    let mut keys = json!({});
    for agent in ["desk", "narrator"] {
        for (name, task) in expected["tasks"][agent].as_object().unwrap() {
            if name != "long sleep" && state(task) != "COMPLETED" {
                ended(&wire(&server, agent), task).await;
                keys[name] = json!(office.work_of(task));
            }
        }
    }
    expected["keys"] = keys;
    Ok(expected)
}
