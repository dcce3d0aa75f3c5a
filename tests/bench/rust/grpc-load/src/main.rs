//! Does for gRPC what wrk does for JSON-RPC: `grpc-load ADDRESS CONNECTIONS SECONDS TEXT`.
//!
//! Each connection has one `SendMessage` open at a time, with a new UUID, and every reply is
//! checked. It prints the number of replies, the seconds that they took, and their p99 in ms.

use std::error::Error;
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use tokio::net::TcpStream;
use tokio::task::JoinSet;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// `Message.role`, as `ROLE_USER`.
const FROM_USER: [u8; 2] = [4 << 3, 1];
/// `TaskStatus.state`, as `TASK_STATE_COMPLETED`, and the key of the timestamp after it.
const COMPLETED: [u8; 3] = [1 << 3, 3, 3 << 3 | 2];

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
    let socket = TcpStream::connect(&address).await?;
    socket.set_nodelay(true)?;
    let (sender, connection) = h2::client::handshake(socket).await?;
    tokio::spawn(connection);
    let url: http::Uri = format!("http://{address}/lf.a2a.v1.A2AService/SendMessage").parse()?;
    let part = field(1, text.as_bytes());
    let artifact_parts = field(4, &part);

    let mut latencies = Vec::new();
    while Instant::now() < end {
        let started = Instant::now();
        let reply = call(sender.clone(), &url, request(&part)).await?;
        latencies.push(started.elapsed());
        if !contains(&reply, &COMPLETED) || !contains(&reply, &artifact_parts) {
            return Err(format!("wrong reply: {}", reply.escape_ascii()).into());
        }
    }
    Ok(latencies)
}

async fn call(sender: SendRequest<Bytes>, url: &http::Uri, body: Bytes) -> Result<Vec<u8>> {
    let head = http::Request::post(url)
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("a2a-version", "1.0")
        .body(())?;
    let (response, mut upload) = sender.ready().await?.send_request(head, false)?;
    upload.send_data(body, true)?;
    let (head, mut download) = response.await?.into_parts();
    let mut reply = Vec::new();
    while let Some(data) = download.data().await {
        let data = data?;
        download.flow_control().release_capacity(data.len())?;
        reply.extend_from_slice(&data);
    }
    let trailers = download.trailers().await?.unwrap_or(head.headers);
    if trailers.get("grpc-status").is_none_or(|code| code != "0") {
        return Err(format!("refused: {trailers:?}").into());
    }
    Ok(reply)
}

/// A framed `SendMessageRequest`.
fn request(part: &[u8]) -> Bytes {
    let id = uuid::Uuid::new_v4().to_string();
    let message = [&field(1, id.as_bytes())[..], &FROM_USER, &field(5, part)].concat();
    let request = field(2, &message);
    let length = (request.len() as u32).to_be_bytes();
    [&[0], &length[..], &request].concat().into()
}

/// A length-delimited protobuf field.
fn field(number: u8, content: &[u8]) -> Vec<u8> {
    let mut bytes = vec![number << 3 | 2];
    let mut length = content.len();
    while length >= 0x80 {
        bytes.push(length as u8 | 0x80);
        length >>= 7;
    }
    bytes.push(length as u8);
    bytes.extend_from_slice(content);
    bytes
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}
