//! Times each feature at a usual size and at ten times that, and prints a Markdown table.
//!
//! Servers and callers share this process and talk over loopback, so a figure is the time of a whole call with the
//! caller's share. The arguments are a folder for SQLite files and the URL of an empty PostgreSQL database.

mod agent;
mod cases;
mod model;

use std::time::{Duration, Instant};

use a2a_runtime::{Client, Result, Serve, Server};

async fn start(server: Serve) -> Result<(Server, Client)> {
    let server = server.addr("127.0.0.1:0").bind().await?;
    let client = Client::connect(server.url()).await?;
    Ok((server, client))
}

async fn host(router: axum::Router) -> Result<String> {
    use axum::serve::ListenerExt;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(
            listener.tap_io(|socket| drop(socket.set_nodelay(true))),
            router,
        )
        .into_future(),
    );
    Ok(url)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// The median of at least five runs, and of as many as fit in half a second.
async fn time(mut run: impl AsyncFnMut() -> Result<()>) -> Result<Duration> {
    let (begun, mut times) = (Instant::now(), Vec::new());
    while times.len() < 5 || begun.elapsed() < Duration::from_millis(500) {
        let started = Instant::now();
        run().await?;
        times.push(started.elapsed());
    }
    Ok(median(times))
}

fn millis(time: Duration) -> String {
    let millis = time.as_secs_f64() * 1e3;
    format!("{millis:.*}", if millis < 1.0 { 3 } else { 1 })
}

async fn row(
    title: &str,
    sizes: [usize; 2],
    mut measure: impl AsyncFnMut(usize) -> Result<Duration>,
) -> Result<()> {
    let (small, large) = (measure(sizes[0]).await?, measure(sizes[1]).await?);
    let growth = large.as_secs_f64() / small.as_secs_f64();
    println!(
        "| {title} | {} / {} | {} | {} | {growth:.1}x |",
        sizes[0],
        sizes[1],
        millis(small),
        millis(large)
    );
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let [_, folder, postgres] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: width FOLDER POSTGRES_URL".into());
    };
    println!("| Case | Sizes | Smaller, ms | Larger, ms | Growth |\n|---|---|--:|--:|--:|");
    cases::content().await?;
    cases::authentication().await?;
    cases::streams().await?;
    for store in ["memory", "SQLite", "PostgreSQL"] {
        let scratch = tempfile::tempdir_in(folder)?;
        let file = scratch.path().join("width.db").display().to_string();
        cases::stored(
            store,
            if store == "SQLite" {
                &file
            } else if store == "memory" {
                store
            } else {
                postgres
            },
        )
        .await?;
    }
    cases::replicas(postgres).await?;
    model::loop_cost().await
}
