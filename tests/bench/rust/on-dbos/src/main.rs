//! The flow of ten steps on DBOS, behind a bare axum handler.

use std::error::Error;

use axum::http::StatusCode;
use axum::routing::post;
use axum::serve::ListenerExt;
use dbos::{Config, DBOS};

/// One for each caller, so that PostgreSQL can sync their commits together. The default is 10.
const CONNECTIONS: u32 = 64;

async fn steps(_input: String) -> dbos::Result<String> {
    let mut total = 0;
    for number in 1..=contract::STEPS {
        total = dbos::step("add", move || async move { Ok(total + number) }).await?;
    }
    Ok(contract::flow_answer(total))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let dbos = DBOS::new(Config {
        app_version: Some("1".into()),
        max_connections: CONNECTIONS,
        ..Config::new("bench", contract::store())
    });
    let workflow = dbos.register_workflow("steps", steps)?;
    dbos.launch().await?;

    let run = async move |input: String| {
        let answer = workflow.run(input).await;
        answer.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let app = axum::Router::new().route("/steps", post(run));
    let listener = tokio::net::TcpListener::bind(contract::addr()).await?;
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, app).await?)
}
