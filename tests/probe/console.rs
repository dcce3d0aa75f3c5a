//! The agent that the console's tests look at. The first word of a message picks what its model
//! does, and `DESK_NEXT` is the URL of an agent to delegate to. With `DESK_KEY` it is another
//! agent, which asks for that API key.

use std::collections::BTreeMap;
use std::env::var;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{
    Auth, Completion, Llm, Model, ModelError, ModelErrorKind, Prompt, PromptMessage, Remote,
    Remotes, Tokens, ToolCall, Usage,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::sleep;

const REFUNDED: &str = "Done. Order **7** is refunded:

| Item | Amount | Goes to |
|---|--:|---|
| Kettle, arrived broken | 250 | Visa `4242` |

You will see it within three days.";

#[derive(Serialize, Deserialize, JsonSchema)]
struct Parcel {
    /// <b id="planted">Stays text.</b>
    label: String,
    note: Option<String>,
    size: Size,
    gift: bool,
    #[schemars(extend("format" = "date"))]
    day: String,
    #[schemars(extend("format" = "date-time"))]
    pickup: Option<String>,
    place: (f64, f64),
    extras: BTreeMap<String, u32>,
    pay: Payment,
    route: Route,
    tree: Node,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Size {
    Small,
    Large,
}

#[derive(Serialize, Deserialize, JsonSchema)]
enum Payment {
    Cash,
    Voucher(String),
    Card { number: String },
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "by")]
enum Route {
    Road,
    Air { airport: String },
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Node {
    next: Option<Box<Node>>,
}

struct Desk {
    llm: Llm,
    remotes: Remotes,
}

#[a2a_agent(name = "support", description = "Helps with orders and parcels.")]
impl Desk {
    /// Answers questions, and refunds orders.
    async fn run(&self, flow: &mut Flow) -> Result<()> {
        let chat = self.llm.chat(flow).history(2, 64 << 10);
        Ok(chat.tools(self).await?)
    }

    /// Sends a parcel.
    #[skill]
    async fn ship(&self, parcel: Parcel) -> Json<Parcel> {
        Json(parcel)
    }

    /// Books a trip, and waits for its payment.
    #[skill]
    async fn trip(&self, flow: &mut Flow) -> Result<String> {
        sleep(Duration::from_secs(1)).await;
        flow.step("quote", async |_| Ok(120)).await?;
        let mut hotel = flow.branch("hotel");
        let mut flight = flow.branch("flight");
        let rest = hotel.sleep("cool-off", Duration::from_millis(50));
        let book = flight.step("book", async |_| Ok("seat 7A".to_owned()));
        tokio::try_join!(rest, book)?;
        let paid: u64 = flow.signal("paid").await?;
        Ok(format!("Paid {paid}."))
    }

    /// Asks a colleague.
    #[skill]
    async fn relay(&self, flow: &mut Flow, request: String) -> Result<String> {
        Ok(self.remotes.delegate(flow, "next", request).await?.text())
    }

    /// Saves a link.
    #[skill]
    async fn link(&self, url: String) -> File {
        File::from_url("page", "text/html", url)
    }

    /// Today's weather.
    #[tool]
    async fn weather(&self, city: String) -> String {
        if city == "Oslo" {
            sleep(Duration::from_millis(200)).await;
            return "snow".into();
        }
        "sun".into()
    }

    /// Finds an order.
    #[tool]
    async fn find_order(&self, order: u64) -> Result<Value> {
        match order {
            0 => Err("cannot connect to the warehouse".into()),
            1 => panic!("the index is out of range"),
            2 => Ok((0..3000).map(|row| json!({ "row": row })).collect()),
            _ => Ok(json!({ "item": "Kettle", "paid": 250 })),
        }
    }

    /// Refunds an order.
    #[tool(confirm)]
    async fn refund(&self, order: u64, amount: u32, reason: String) -> String {
        format!("refunded {amount} for order {order}: {reason}")
    }
}

struct Office;

#[a2a_agent]
impl Office {
    async fn run(&self) {}

    /// For staff.
    #[skill(private)]
    async fn audit(&self) {}
}

#[derive(Default)]
struct Scripted {
    has_failed: AtomicBool,
}

impl Model for Scripted {
    async fn complete(&self, prompt: &Prompt, _: &mut Tokens<'_>) -> Result<Completion> {
        if prompt.tools.is_empty() {
            return Ok(Completion::from_text("They said hello."));
        }
        let messages = &prompt.messages;
        let is_request = |message: &PromptMessage| matches!(message, PromptMessage::User { .. });
        let place = messages.iter().rposition(is_request).ok_or("no request")?;
        let request = messages[place].text();
        let later = &messages[place + 1..];
        let (command, rest) = request.split_once(' ').unwrap_or((request, ""));
        let order = |order: u64| ("find_order", json!({ "order": order }));
        let weather = |city: &str| ("weather", json!({ "city": city }));
        let refund = |reason: &str| {
            (
                "refund",
                json!({ "order": 7, "amount": 250, "reason": reason }),
            )
        };

        let mut reply = match (command, later.len()) {
            ("weather", 0) => calling("Let me look.", [weather("Oslo"), weather("Rome")]),
            ("faults", 0) => calling("", [order(0), order(1)]),
            ("rows", 0) => calling("", [order(2)]),
            ("twice", 0) => calling("", [refund(rest), refund("again")]),
            ("My", 0) => calling("Sorry to hear that. I will look it up.", [order(7)]),
            ("My", 2) => calling("", [refund("arrived broken")]),
            ("My", _)
                if later
                    .last()
                    .is_some_and(|it| it.text().starts_with("refunded")) =>
            {
                Completion::from_text(REFUNDED)
            }
            ("hang", _) => std::future::pending().await,
            ("down", _) => return Err("401: the key is wrong".into()),
            ("flaky", _) if !self.has_failed.swap(true, Ordering::SeqCst) => {
                let error = ModelError::new(ModelErrorKind::Retryable, "503: overloaded");
                return Err(error.with_wait(Duration::from_millis(10)).into());
            }
            ("say", _) => Completion::from_text(rest),
            _ => Completion::from_text("That is all."),
        };
        sleep(Duration::from_millis(20)).await;
        reply.usage = Some(Usage::new(400 + 30 * later.len() as u64, 25));
        Ok(reply)
    }
}

fn calling<const N: usize>(text: &str, calls: [(&str, Value); N]) -> Completion {
    let calls = calls.map(|(name, arguments)| ToolCall::new("", name, arguments.to_string()));
    let mut reply = Completion::from_calls(calls);
    reply.text = text.into();
    reply
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Ok(key) = var("DESK_KEY") {
        let auth = Auth::api_keys("X-Key", [("ann", key)]);
        return Ok(a2a_runtime::serve(Office).auth(auth).await?);
    }
    let next = var("DESK_NEXT").map(|url| Remote::new("next", url));
    let desk = Desk {
        llm: Llm::new(Scripted::default()),
        remotes: Remotes::new(next).await?,
    };
    Ok(a2a_runtime::serve(desk).await?)
}
