//! Reads many paced streams at once: `stream-load ADDRESS STREAMS TOKENS`.
//!
//! Every token is checked, and so is the end of every stream. It prints the number of events with
//! tokens, and then the median and the longest delay in ms, of first tokens and of later ones. A
//! delay runs from the handler's write until this program has read the token.

use std::error::Error;
use std::time::Duration;

use contract::token;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Streams that began together would write together, and share their commits and wake-ups.
const BETWEEN_STARTS: Duration = Duration::from_millis(1);
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
struct Received {
    delays: Vec<Duration>,
    events: usize,
    is_completed: bool,
}

impl Received {
    fn add(&mut self, event: &[u8]) -> Result<()> {
        let event: Value = serde_json::from_slice(event)?;
        let Some(result) = event.get("result") else {
            return Err(format!("answered {event}").into());
        };
        self.is_completed = result["statusUpdate"]["status"]["state"] == "TASK_STATE_COMPLETED";
        let update = &result["artifactUpdate"];
        let Some(parts) = update["artifact"]["parts"].as_array() else {
            return Ok(());
        };
        // A closing event may repeat the whole text.
        if update["append"] != true && !self.delays.is_empty() {
            return Ok(());
        }
        self.events += 1;
        for part in parts {
            let text = part["text"].as_str().ok_or("a part without text")?;
            for token in text.as_bytes().chunks(token::BYTES) {
                let index = self.delays.len();
                let Some(delay) = token::age(token, index) else {
                    return Err(format!("token {index} is wrong in {event}").into());
                };
                self.delays.push(delay);
            }
        }
        Ok(())
    }
}

async fn open(address: &str, tokens: usize) -> Result<Incoming> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    let message = json!({
        "messageId": uuid::Uuid::new_v4().to_string(),
        "role": "ROLE_USER",
        "parts": [{ "text": format!("paced {tokens}") }],
    });
    let call = json!({
        "jsonrpc": "2.0",
        "id": 1,
        "method": "SendStreamingMessage",
        "params": { "message": message },
    });
    let request = hyper::Request::post(contract::PATH)
        .header("host", address)
        .header("content-type", "application/json")
        .header("a2a-version", "1.0")
        .body(call.to_string())?;
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("answered {}", response.status()).into());
    }
    Ok(response.into_body())
}

async fn read(address: String, tokens: usize) -> Result<Received> {
    let mut body = open(&address, tokens).await?;
    let mut received = Received::default();
    let mut unread = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref() {
            unread.extend_from_slice(data);
        }
        while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
            if let Some(event) = unread[..end].strip_prefix(b"data:") {
                received.add(event)?;
            }
            unread.drain(..=end);
        }
    }
    if received.delays.len() != tokens {
        return Err(format!("{} tokens came, of {tokens}", received.delays.len()).into());
    }
    if !received.is_completed {
        return Err("a stream did not complete".into());
    }
    Ok(received)
}

fn median_and_longest(mut delays: Vec<Duration>) -> String {
    delays.sort();
    let millis = |delay: Option<&Duration>| delay.map_or(0.0, Duration::as_secs_f64) * 1e3;
    let median = millis(delays.get(delays.len() / 2));
    format!("{median} {}", millis(delays.last()))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [address, streams, tokens] = &arguments[..] else {
        return Err("usage: stream-load ADDRESS STREAMS TOKENS".into());
    };
    let mut readers = JoinSet::new();
    let mut starts = tokio::time::interval(BETWEEN_STARTS);
    for _ in 0..streams.parse::<usize>()? {
        starts.tick().await;
        let reading = read(address.clone(), tokens.parse()?);
        readers.spawn(tokio::time::timeout(TIMEOUT, reading));
    }

    let mut events = 0;
    let mut first = Vec::new();
    let mut later = Vec::new();
    while let Some(finished) = readers.join_next().await {
        let received = finished???;
        events += received.events;
        first.extend(received.delays.first());
        later.extend(received.delays.iter().skip(1));
    }
    let first = median_and_longest(first);
    let later = median_and_longest(later);
    println!("{events} {first} {later}");
    Ok(())
}
