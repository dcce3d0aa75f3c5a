//! `serve_all`. Registrations hold for a whole program, so this is a program of its own.

use std::sync::atomic::{AtomicBool, Ordering};

use a2a_runtime::prelude::*;
use serde_json::{Value, json};

static BROKEN: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
#[a2a_agent(register)]
struct Zebra;

#[a2a_skills]
impl Zebra {
    async fn run(&self) -> &'static str {
        "stripes"
    }
}

struct Support(&'static str);

#[a2a_agent(name = "Help Desk!", register = Self::connect)]
impl Support {
    async fn connect() -> anyhow::Result<Self> {
        anyhow::ensure!(!BROKEN.load(Ordering::SeqCst), "no database");
        Ok(Self("connected"))
    }

    async fn run(&self) -> &'static str {
        self.0
    }
}

#[a2a_skills]
impl Support {
    /// Adds to the impl form.
    #[skill]
    async fn hours(&self) {}
}

struct Unasked;

#[a2a_agent]
impl Unasked {
    async fn run(&self) {}
}

#[tokio::test]
async fn registered_agents_are_served_in_order_and_no_others() {
    let all = || a2a_runtime::serve_all().store("memory").addr("127.0.0.1:0");
    let (url, http) = (
        all().bind().await.unwrap().url(),
        reqwest::Client::builder().no_proxy().build().unwrap(),
    );
    let get = async |url: &str| {
        http.get(url)
            .send()
            .await
            .unwrap()
            .json::<Value>()
            .await
            .unwrap()
    };
    let mut served = Vec::new();
    for agent in get(&url).await["agents"].as_array().unwrap() {
        let card = get(agent["cardUrl"].as_str().unwrap()).await;
        let message = json!({ "message": { "messageId": "1", "role": "ROLE_USER", "parts": [{ "text": "hi" }] } });
        let reply = http
            .post(format!("{}/message:send", card["url"].as_str().unwrap()))
            .json(&message)
            .send()
            .await
            .unwrap();
        let text =
            reply.json::<Value>().await.unwrap()["task"]["artifacts"][0]["parts"][0]["text"].take();
        served.push(json!([
            agent["id"],
            card["skills"].as_array().unwrap().len(),
            text
        ]));
    }
    assert_eq!(
        served,
        [
            json!(["help-desk", 2, "connected"]),
            json!(["zebra", 1, "stripes"])
        ]
    );

    assert!(all().and(Unasked).bind().await.is_ok());
    assert!(
        all()
            .and(Zebra)
            .bind()
            .await
            .unwrap_err()
            .to_string()
            .contains("two agents have the id `zebra`")
    );
    BROKEN.store(true, Ordering::SeqCst);
    assert_eq!(
        format!("{:#}", all().bind().await.unwrap_err()),
        "cannot create the agent `Support`: no database"
    );
}
