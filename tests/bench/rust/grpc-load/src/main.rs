//! Does for gRPC what wrk does for JSON-RPC: `grpc-load ADDRESS CONNECTIONS SECONDS TEXT`.
//!
//! Each connection has one `SendMessage` open at a time, with a new UUID, and every reply is
//! checked. It prints the number of replies, the seconds that they took, and their p99 in ms.

use std::time::{Duration, Instant};

use grpc_load::{Connection, Result, contains, field};
use tokio::task::JoinSet;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [address, connections, seconds, text] = &arguments[..] else {
        return Err("usage: grpc-load ADDRESS CONNECTIONS SECONDS TEXT".into());
    };
    let started = Instant::now();
    let end = started + Duration::from_secs(seconds.parse()?);
    let mut callers = JoinSet::new();
    for _ in 0..connections.parse::<usize>()? {
        callers.spawn(call_until(end, address.clone(), text.clone()));
    }
    let mut latencies = Vec::new();
    while let Some(finished) = callers.join_next().await {
        latencies.extend(finished??);
    }
    let elapsed = started.elapsed().as_secs_f64();
    latencies.sort();
    let p99 = latencies
        .get(latencies.len() * 99 / 100)
        .ok_or("no reply")?;
    println!("{} {elapsed} {}", latencies.len(), p99.as_secs_f64() * 1e3);
    Ok(())
}

async fn call_until(end: Instant, address: String, text: String) -> Result<Vec<Duration>> {
    let connection = Connection::open(&address).await?;
    let part = field(1, text.as_bytes());
    let artifact_parts = field(4, &part);

    let mut latencies = Vec::new();
    while Instant::now() < end {
        let started = Instant::now();
        let reply = connection.send(&part, &[]).await?;
        latencies.push(started.elapsed());
        if !contains(&reply, &artifact_parts) {
            return Err(format!("wrong reply: {}", reply.escape_ascii()).into());
        }
    }
    Ok(latencies)
}
