//! An agent whose flows wake, and then end or hang.

use std::future::pending;
use std::time::Duration;

use a2a_runtime::Admin;
use a2a_runtime::prelude::*;
use axum::extract::Path;
use axum::routing::post;

pub struct Napper;

/// `POST /go/<task>` sends the signal.
pub fn routes(admin: Admin) -> axum::Router {
    let go = async move |Path(task): Path<String>| admin.signal(&task, "go", 1).await.unwrap();
    axum::Router::new().route("/go/{task}", post(go))
}

#[a2a_agent]
impl Napper {
    /// Takes `nap`, `signal` or `now`, and then optionally a name to print as it hangs. It does
    /// not hang if that name is the value of `PROBE_NAPPER`.
    async fn run(&self, flow: &mut Flow, turn: &Turn) -> Result<String> {
        let text = turn.text();
        let (wait, name) = text.split_once(' ').unwrap_or((&text, ""));
        if wait == "nap" {
            flow.sleep("nap", Duration::from_millis(300)).await?;
        } else if wait == "signal" {
            turn.progress("waiting").await?;
            flow.signal::<u8>("go").await?;
        }
        let is_spared = std::env::var("PROBE_NAPPER")? == name;
        if !name.is_empty() && !is_spared {
            let hang = async |_| {
                eprintln!("{name} hangs");
                pending::<Result<()>>().await
            };
            flow.step("hang", hang).await?;
        }
        Ok("done".into())
    }
}
