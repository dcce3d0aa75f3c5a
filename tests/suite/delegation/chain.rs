//! Three processes in a chain, killed with SIGKILL before and after each of their commits.
//!
//! The top one delegates, the middle one has a model do so, and the bottom one asks and then pays.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

const ROLES: [&str; 3] = ["delegate", "chat", "pay"];
const TOP: usize = 0;
const MIDDLE: usize = 1;
const BOTTOM: usize = 2;

struct Chain {
    folder: TempDir,
    addresses: [String; 3],
    processes: [Option<Process>; 3],
}

impl Chain {
    /// `hold` is a link, and the point at which it stands still.
    fn start(hold: Option<(usize, usize)>) -> Self {
        let mut chain = Self {
            folder: TempDir::new().unwrap(),
            addresses: [(); 3].map(|()| format!("127.0.0.1:{}", free_port())),
            processes: [None, None, None],
        };
        std::fs::write(chain.file("ledger"), "").unwrap();
        for link in [BOTTOM, MIDDLE, TOP] {
            match hold {
                Some((held, point)) if held == link => chain.launch(link, &point.to_string()),
                _ => chain.launch(link, "never"),
            }
        }
        chain
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn launch(&mut self, link: usize, hold_at: &str) {
        let next = &self.addresses[BOTTOM.min(link + 1)];
        let mut command = Command::new(example("link"));
        command
            .env("A2A_STORE", self.file(&format!("{link}.db")))
            .env("LINK_ROLE", ROLES[link])
            .env("LINK_NEXT", format!("http://{next}"))
            .env("LINK_LEDGER", self.file("ledger"))
            .env("LINK_HOLD_AT", hold_at);
        let process = Process::start(&mut command, &[("A2A_ADDR", &self.addresses[link])]);
        self.processes[link] = Some(process.unwrap());
    }

    /// Kills these links, and starts them again in this order.
    fn crash(&mut self, links: &[usize]) {
        for link in links {
            self.processes[*link] = None;
        }
        for link in links {
            self.launch(*link, "never");
        }
    }

    fn process(&self, link: usize) -> &Process {
        self.processes[link].as_ref().unwrap()
    }

    fn payment_keys(&self) -> HashSet<String> {
        let ledger = std::fs::read_to_string(self.file("ledger")).unwrap();
        ledger.lines().map(String::from).collect()
    }

    fn column(&self, link: usize, query: &str) -> Vec<String> {
        let database = rusqlite::Connection::open(self.file(&format!("{link}.db"))).unwrap();
        let mut statement = database.prepare(query).unwrap();
        let rows = statement.query_map([], |row| row.get(0)).unwrap();
        rows.map(Result::unwrap).collect()
    }

    fn states(&self, link: usize) -> Vec<String> {
        self.column(link, "SELECT state FROM a2a_tasks")
    }
}

/// Sends the same message until the agent has been there for its whole turn.
async fn insist(wire: &Wire, message: Value) -> Value {
    loop {
        let sent = wire.try_call("SendMessage", json!({ "message": message }));
        if let Ok(response) = sent.await
            && let Ok(mut reply) = response.json::<Value>().await
        {
            assert!(reply.get("error").is_none(), "{reply}");
            return reply["result"]["task"].take();
        }
        pause(15).await;
    }
}

/// Orders a payment and approves whatever is asked. Returns the questions, and the last task.
async fn person(wire: Wire) -> (Vec<String>, Value) {
    let mut questions = Vec::new();
    let mut message = says("5000");
    loop {
        let task = insist(&wire, message).await;
        if state(&task) != "INPUT_REQUIRED" || questions.len() > 1 {
            return (questions, task);
        }
        questions.push(status_text(&task));
        message = answering(&task, "yes");
    }
}

/// Returns false if the payment went through before that link came to that point.
async fn pay_with_crash(link: usize, point: usize, victims: &[usize]) -> bool {
    let mut chain = Chain::start(Some((link, point)));
    let paying = tokio::spawn(person(chain.process(TOP).wire.clone()));
    let is_held = eventually("the point is reached or passed", async || {
        let is_held = chain.process(link).log().contains("halted");
        (is_held || paying.is_finished()).then_some(is_held)
    })
    .await;
    if is_held {
        chain.crash(victims);
    }
    eventually("the payment ends", async || {
        paying.is_finished().then_some(())
    })
    .await;
    let (questions, task) = paying.await.unwrap();

    let logs = [TOP, MIDDLE, BOTTOM].map(|link| chain.process(link).log());
    let case = format!("{victims:?} killed at point {point} of {link}: {task}\n{logs:#?}");
    assert_eq!(questions, ["Pay 5000?"], "{case}");
    assert_eq!(output(&task), "paid 5000", "{case}");
    assert_eq!(chain.payment_keys().len(), 1, "{case}");
    for link in [TOP, MIDDLE, BOTTOM] {
        assert_eq!(chain.states(link), ["completed"], "{case}");
    }
    is_held
}

/// `orders` are the sets of links to kill, each in the order in which they come back.
async fn crash_at_every_point(link: usize, orders: &[&[usize]]) {
    // A short run takes every fifth point, of which some are before a commit and some after.
    let stride = if scaled(10) == 10 { 1 } else { 5 };
    let mut point = 0;
    while pay_with_crash(link, point, orders[point % orders.len()]).await {
        point += stride;
    }
    println!("the link `{}` ends before point {point}", ROLES[link]);
    // Each link commits at least the request, the question, the answer and the end.
    assert!(point >= 8, "only {point} points were reached");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_link_is_killed_at_each_of_its_points() {
    for link in [TOP, MIDDLE, BOTTOM] {
        crash_at_every_point(link, &[&[link]]).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn all_links_are_killed_at_once_at_each_point_of_each() {
    let orders: [&[usize]; 3] = [
        &[TOP, MIDDLE, BOTTOM],
        &[BOTTOM, MIDDLE, TOP],
        &[MIDDLE, TOP, BOTTOM],
    ];
    for link in [TOP, MIDDLE, BOTTOM] {
        crash_at_every_point(link, &orders).await;
    }
}

async fn all_are_canceled(chain: &Chain) {
    for link in [TOP, MIDDLE, BOTTOM] {
        eventually("the cancel arrives", async || {
            (chain.states(link) == ["canceled"]).then_some(())
        })
        .await;
    }
    assert!(chain.payment_keys().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_reaches_the_bottom_while_all_wait_after_a_crash() {
    let mut chain = Chain::start(None);
    let task = chain.process(TOP).send(says("5000")).await;
    assert_eq!(state(&task), "INPUT_REQUIRED");
    chain.crash(&[TOP, MIDDLE, BOTTOM]);
    chain.process(TOP).cancel(&task).await;
    all_are_canceled(&chain).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_reaches_a_bottom_that_is_at_work_and_then_restarts() {
    // The bottom has named its task, and stands before the commit of its question.
    let mut chain = Chain::start(Some((BOTTOM, 2)));
    let task = chain.process(TOP).begin(says("5000")).await;
    eventually("the middle knows the bottom's task", async || {
        let query = "SELECT body FROM a2a_entries WHERE body LIKE '%\"joined\"%'";
        chain.column(MIDDLE, query).pop()
    })
    .await;
    chain.processes[BOTTOM] = None;
    chain.process(TOP).cancel(&task).await;
    chain.launch(BOTTOM, "never");
    all_are_canceled(&chain).await;
}
