//! An order that waits for its payment, or expires. Restart the server at any point.
//!
//! ```sh
//! PAYMENT_SECRET=change-me cargo run --example order
//! curl localhost:8080/invoke/message:send -H 'Content-Type: application/json' -d '{
//!   "message": {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "sencha"}]},
//!   "configuration": {"returnImmediately": true}}'
//! curl localhost:8080/paid/$TASK -H 'Authorization: Bearer change-me' \
//!   -H 'Content-Type: application/json' -d '{"event": "1", "cents": 850}'
//! curl localhost:8080/invoke/tasks/$TASK
//! ```

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Admin, FailureKind, Scheme};
use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::routing::post;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

const TIME_TO_PAY: Duration = Duration::from_secs(15 * 60);

#[derive(Serialize, Deserialize)]
struct Payment {
    /// The payment service's id for this notice, which it may send more than once.
    event: String,
    cents: u64,
}

struct Shop;

/// Takes orders, and ships them once they are paid.
#[a2a_agent]
impl Shop {
    async fn run(&self, flow: &mut Flow, turn: &Turn, item: &str) -> Result<String> {
        let order = turn.task_id();
        turn.progress(format!("Waiting for the payment of order {order}."))
            .await?;
        let payment: Option<Payment> = flow.signal("paid").within(TIME_TO_PAY).await?;
        let Some(payment) = payment else {
            return Err(Rejected::new("The order has expired.").into());
        };
        flow.retry("ship", 5, async |key| ship(&key, item).await)
            .await?;
        Ok(format!("Shipped {item} for {} cents.", payment.cents))
    }
}

/// A real warehouse would ship once for each key, however often it is asked.
async fn ship(key: &str, item: &str) -> Result<()> {
    println!("Shipping {item:?} with the key {key}");
    Ok(())
}

/// What the payment service calls.
async fn paid(
    State((admin, secret)): State<(Admin, String)>,
    Path(task): Path<String>,
    request: Parts,
    axum::Json(payment): axum::Json<Payment>,
) -> StatusCode {
    // Routes of your own are outside the agent's sign-in, so this one checks its sender itself.
    let given = Scheme::Bearer.credential(&request).unwrap_or_default();
    if given.is_empty() || !bool::from(given.as_bytes().ct_eq(secret.as_bytes())) {
        return StatusCode::UNAUTHORIZED;
    }
    let signal = admin.signal(&task, "paid", &payment).id(&payment.event);
    match signal.await.map_err(|error| error.kind()) {
        Ok(()) => StatusCode::NO_CONTENT,
        Err(FailureKind::NoSuchTask) => StatusCode::NOT_FOUND,
        Err(FailureKind::TaskEnded) => StatusCode::GONE,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let secret = std::env::var("PAYMENT_SECRET").map_err(|_| "set PAYMENT_SECRET")?;
    let routes = |admin| {
        let router = Router::new().route("/paid/{task}", post(paid));
        router.with_state((admin, secret))
    };
    Ok(a2a_runtime::serve(Shop).routes(routes).await?)
}
