//! An agent inside an existing axum app, with the app's own middleware and graceful shutdown.
//! Its card is at <http://127.0.0.1:8080/agent/.well-known/agent-card.json>.

use a2a_runtime::prelude::*;
use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use axum::routing::get;

struct Shout;

/// Shouts your message back.
#[a2a_agent]
impl Shout {
    async fn run(&self, input: &str) -> String {
        input.to_uppercase()
    }
}

async fn access_log(request: Request, next: Next) -> Response {
    let line = format!("{} {}", request.method(), request.uri().path());
    let response = next.run(request).await;
    println!("{line} {}", response.status());
    response
}

#[tokio::main]
async fn main() -> Result<()> {
    let agent = Shout.mount().await?;
    // The layer comes last, so that it covers the agent too.
    let app = Router::new()
        .route("/", get("The rest of the app"))
        .nest("/agent", agent.router())
        .layer(from_fn(access_log));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
    println!("Listening on http://{}", listener.local_addr()?);
    let stop = async move {
        let _ = tokio::signal::ctrl_c().await;
        // Closes the open streams, which axum would otherwise wait for.
        agent.shutdown().await;
    };
    let server = axum::serve(listener, app).with_graceful_shutdown(stop);
    Ok(server.await?)
}
