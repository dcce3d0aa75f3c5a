//! Large messages, which an agent in memory sends back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use a2a_runtime::prelude::*;
use a2a_runtime::{Message, Serve};
use grpc_load::{Connection, field};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::serving::{on_server, post, send_body, to};
use crate::table::{Table, Work, time};

const TIME_TO_FILL: Duration = Duration::from_secs(2);

type Rows = Vec<BTreeMap<String, Vec<u32>>>;

struct Mirror;

#[a2a_agent]
impl Mirror {
    async fn run(&self, input: String) -> String {
        input
    }

    /// Returns nested rows.
    #[skill]
    async fn rows(&self, rows: Rows) -> Json<Rows> {
        Json(rows)
    }

    /// Returns a file.
    #[skill]
    async fn copy(&self, file: File) -> File {
        file
    }
}

fn mirror() -> Serve {
    a2a_runtime::serve(Mirror).store("memory").grpc()
}

pub async fn rows(table: &Table) {
    let title = "Echo n bytes of escaped and non-ASCII text";
    let measure = async |bytes| over_json_rpc(awkward(bytes).into()).await;
    table.row(title, 100_000, Work::Linear, measure).await;

    let title = "Echo a file of n bytes";
    let file = |bytes| File::new("a", "image/png", awkward(bytes));
    let measure = async |bytes| over_json_rpc(to("copy", file(bytes))).await;
    table.row(title, 500_000, Work::Linear, measure).await;

    let title = "Echo n rows of nested typed data";
    let measure = async |count| over_json_rpc(to("rows", nested(count))).await;
    table.row(title, 1_000, Work::Linear, measure).await;

    // A thousand decoded rows fit in the processor's cache, and these do not.
    table.row(title, 8_000, Work::Linear, measure).await;

    let title = "Echo n rows of nested typed data, gRPC";
    table.row(title, 1_000, Work::Linear, over_grpc).await;
}

/// Text in which a third of the characters are escaped or not ASCII.
fn awkward(bytes: usize) -> String {
    const PIECES: [&str; 10] = [
        "plain ", "words ", "\"", "\\", "\n", "\t", "é", "你好", "🙂", "\u{1}",
    ];
    let mut random = StdRng::seed_from_u64(7);
    let mut text = String::new();
    while text.len() < bytes {
        text += PIECES[random.random_range(0..PIECES.len())];
    }
    text
}

fn nested(count: usize) -> Value {
    let row = |index| json!({ "größe": [1, 2, index], "weight": [40_000, index % 7] });
    json!({ "rows": Vec::from_iter((0..count).map(row)) })
}

async fn over_json_rpc(mut message: Message) -> Result<Duration> {
    // Only a UUID marks a resend, so each send of this runs.
    message.message_id = "1".into();
    let body = send_body(json!({ "message": message }));
    let http = reqwest::Client::new();
    on_server(mirror(), async |server, _| {
        let url = format!("{}/invoke", server.url());
        time_when_full(async || check_echo(body.len(), post(http.post(&url), body.clone()).await?))
            .await
    })
    .await
}

async fn over_grpc(count: usize) -> Result<Duration> {
    const DATA: u8 = 4;
    const METADATA: u8 = 6;
    let part = field(DATA, &proto_value(&nested(count)));
    let metadata = field(METADATA, &proto_struct(&json!({ "skillId": "rows" })));
    on_server(mirror(), async |server, _| {
        let connection = Connection::open(&server.addr().to_string()).await?;
        time_when_full(async || {
            check_echo(part.len(), connection.send(&part, &metadata).await?.len())
        })
        .await
    })
    .await
}

/// Until the store is full, each call also pays for memory that the process has never touched.
async fn time_when_full(mut call: impl AsyncFnMut() -> Result<()>) -> Result<Duration> {
    let started = Instant::now();
    while started.elapsed() < TIME_TO_FILL {
        call().await?;
    }
    time(call).await
}

/// A reply has the input twice: in its history and as its artifact.
fn check_echo(sent: usize, received: usize) -> Result<()> {
    if received < sent * 19 / 10 {
        return Err(format!("{received} bytes came back for {sent}").into());
    }
    Ok(())
}

/// A `google.protobuf.Value`, of the kinds that these cases send.
fn proto_value(value: &Value) -> Vec<u8> {
    const NUMBER_KEY: u8 = 2 << 3 | 1;
    match value {
        Value::String(text) => field(3, text.as_bytes()),
        Value::Object(_) => field(5, &proto_struct(value)),
        Value::Array(items) => {
            let items = items.iter().flat_map(|item| field(1, &proto_value(item)));
            field(6, &Vec::from_iter(items))
        }
        number => {
            let bytes = number.as_f64().unwrap_or_default().to_le_bytes();
            [&[NUMBER_KEY], &bytes[..]].concat()
        }
    }
}

fn proto_struct(object: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        let entry = [field(1, key.as_bytes()), field(2, &proto_value(value))];
        bytes.extend(field(1, &entry.concat()));
    }
    bytes
}
