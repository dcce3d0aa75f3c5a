//! A support system as a user writes and tests it, with nothing but the public API: a desk with a
//! model, and a billing agent that asks for approval and then waits for a payment.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::testing::{ScriptedModel, TestAgent};
use a2a_runtime::{Admin, Answer, Auth, FailureKind, Llm, Remote, Remotes, TaskState, serve};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde_json::json;

const DAY: Duration = Duration::from_secs(86_400);

struct Billing {
    /// What a later version adds.
    sends_receipts: bool,
}

#[a2a_agent(name = "billing")]
impl Billing {
    /// Charges the customer for an order.
    #[skill(scopes = ["pay"])]
    async fn charge(&self, flow: &mut Flow, turn: &Turn, order: u64) -> Result<String> {
        let user = turn.caller().id().unwrap_or_default();
        let question = format!("Charge {user} for order {order}?");
        if !flow.ask::<bool>("approve", question).await? {
            return Ok("Not charged.".into());
        }
        turn.progress(format!("Pay at /pay/{}", turn.task_id()))
            .await?;
        let Some(cents) = flow.signal::<u64>("paid").within(3 * DAY).await? else {
            return Ok("The invoice has expired.".into());
        };
        if self.sends_receipts {
            let receipt = flow.step("receipt", async |_key| Ok(1)).await?;
            return Ok(format!("{user} paid {cents}, receipt {receipt}."));
        }
        Ok(format!("{user} paid {cents}."))
    }
}

/// The webhook that the payment service calls.
async fn paid(State(admin): State<Admin>, Path(task): Path<String>) -> StatusCode {
    match admin
        .signal(&task, "paid", 850)
        .await
        .map_err(|error| error.kind())
    {
        Ok(()) => StatusCode::NO_CONTENT,
        Err(FailureKind::NoSuchTask | FailureKind::TaskEnded) => StatusCode::GONE,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

struct Desk {
    llm: Llm,
    remotes: Remotes,
}

#[a2a_agent(name = "desk")]
impl Desk {
    async fn new(llm: Llm, billing: Remote) -> Result<Self> {
        let billing = billing.credential(async |caller: Caller| {
            let user = caller.id().ok_or_else(|| Rejected::new("Sign in first."))?;
            Ok(format!("token-of-{user}"))
        });
        let remotes = Remotes::new([billing]).await?;
        Ok(Self { llm, remotes })
    }

    async fn run(&self, flow: &mut Flow) -> Result<()> {
        Ok(self.llm.chat(flow).tools(self).tools(&self.remotes).await?)
    }

    /// Finds the caller's open order.
    #[tool]
    fn open_order(&self) -> u64 {
        7
    }
}

struct System {
    model: ScriptedModel,
    desk: TestAgent,
    billing: TestAgent,
}

impl System {
    async fn start(user: &str) -> Result<Self> {
        let ann = Caller::new("ann").with_scopes(["pay"]);
        let auth = Auth::bearer_tokens([(ann, "token-of-ann"), ("bob".into(), "token-of-bob")]);
        let billing = Billing {
            sends_receipts: false,
        };
        let billing = serve(billing).auth(auth).test().await?;
        let model = ScriptedModel::new()
            .calls("open_order", json!({}))
            .calls("a2a_billing_charge", json!({ "order": 7 }))
            .says("That is all.");
        let desk = Desk::new(model.llm(), billing.remote()).await?;
        let desk = TestAgent::new(desk).await?.as_caller(user);
        Ok(Self {
            model,
            desk,
            billing,
        })
    }

    /// Ann asks to pay, and approves. Returns billing's task, from the link that she is shown.
    async fn approve(&mut self) -> Result<String> {
        let question = self.desk.send("I want to pay").await?;
        assert_eq!(question.text(), "Charge ann for order 7?");
        Ok(task_in_link(&self.desk.send("yes").await?))
    }

    async fn deploy(&mut self, sends_receipts: bool) -> Result<Answer> {
        self.billing.deploy(Billing { sends_receipts }).await?;
        let desk = Desk::new(self.model.llm(), self.billing.remote()).await?;
        Ok(self.desk.deploy(desk).await?)
    }

    async fn pay(&self, task: String) -> StatusCode {
        paid(State(self.billing.admin()), Path(task)).await
    }

    /// What the model was told of billing, once the desk has answered.
    async fn outcome(&mut self) -> Result<String> {
        assert_eq!(self.desk.wait().await?.text(), "That is all.");
        Ok(self.model.prompts()[2].messages[4].text().to_string())
    }
}

fn task_in_link(answer: &Answer) -> String {
    assert_eq!(answer.state(), TaskState::Working);
    let note = answer.task().status.message.as_ref().unwrap().text();
    note.strip_prefix("Pay at /pay/").unwrap().to_owned()
}

/// Runs a test for this user, and fails it if it hangs.
async fn as_user(user: &str, test: impl AsyncFnOnce(&mut System) -> Result<()>) -> Result<()> {
    let mut system = System::start(user).await?;
    tokio::time::timeout(Duration::from_secs(60), test(&mut system)).await?
}

#[tokio::test]
async fn a_customer_approves_and_pays() -> Result<()> {
    as_user("ann", async |system| {
        let task = system.approve().await?;
        assert_eq!(system.pay(task).await, StatusCode::NO_CONTENT);
        assert_eq!(system.outcome().await?, "ann paid 850.");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_customer_without_the_scope_is_never_asked() -> Result<()> {
    as_user("bob", async |system| {
        system.desk.send("I want to pay").await?;
        assert!(system.outcome().await?.contains("not permitted"));
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_invoice_expires_after_three_days() -> Result<()> {
    as_user("ann", async |system| {
        let task = system.approve().await?;
        assert_eq!(task_in_link(&system.desk.advance(2 * DAY).await?), task);
        system.desk.advance(DAY).await?;
        assert_eq!(system.outcome().await?, "The invoice has expired.");
        assert_eq!(system.pay(task).await, StatusCode::GONE);
        Ok(())
    })
    .await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn either_agent_can_crash_while_the_payment_is_awaited() -> Result<()> {
    as_user("ann", async |system| {
        let task = system.approve().await?;
        assert_eq!(task_in_link(&system.desk.restart().await?), task);
        system.billing.restart().await?;
        system.billing.signal("paid", 900).await?;
        assert_eq!(system.outcome().await?, "ann paid 900.");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn both_can_be_deployed_at_the_question_and_before_the_payment() -> Result<()> {
    as_user("ann", async |system| {
        system.desk.send("I want to pay").await?;
        assert_eq!(
            system.deploy(false).await?.text(),
            "Charge ann for order 7?"
        );
        let (_, approved) = system.desk.stream("yes").await?;
        let task = task_in_link(&approved);
        assert_eq!(task_in_link(&system.deploy(true).await?), task);
        system.pay(task).await;
        assert_eq!(system.outcome().await?, "ann paid 850, receipt 1.");
        Ok(())
    })
    .await
}
