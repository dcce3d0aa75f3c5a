//! The cases that need no model.

use std::sync::Arc;
use std::time::{Duration, Instant};

use a2a_runtime::{Auth, Client, Event, File, Message, Push, Result, Serve, TaskState};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::agent::{EPOCH, Wide};
use crate::{host, median, row, start, time};

fn wide(store: &str) -> Serve {
    a2a_runtime::serve(Wide).store(store)
}

fn to(skill: &str, input: impl Into<Message>) -> Message {
    input.into().for_skill(skill)
}

/// Text in which a third of the characters are escaped or not ASCII.
fn awkward(bytes: usize) -> String {
    let (mut random, mut text) = (StdRng::seed_from_u64(7), String::new());
    while text.len() < bytes {
        text += [
            "plain ", "words ", "\"", "\\", "\n", "\t", "é", "你好", "🙂", "\u{1}",
        ][random.random_range(0..10)];
    }
    text
}

async fn post(request: reqwest::RequestBuilder, body: String, expected: &str) -> Result<()> {
    let reply = request
        .header("content-type", "application/json")
        .body(body)
        .send()
        .await?
        .bytes()
        .await?;
    let start = String::from_utf8_lossy(&reply[..reply.len().min(400)]);
    if start.to_lowercase().contains(expected) {
        Ok(())
    } else {
        Err(start.into())
    }
}

fn call(method: &str, params: Value) -> String {
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

pub async fn content() -> Result<()> {
    let ((server, client), http) = (start(wide("memory")).await?, reqwest::Client::new());
    let rows =
        |count| json!({ "rows": vec![json!({ "größe": [1, 2, 3], "weight": [40000, 5] }); count] });
    type Input<'a> = (&'a str, usize, &'a dyn Fn(usize) -> Message);
    let inputs: [Input; 3] = [
        ("Escaped and non-ASCII text, bytes", 100_000, &|bytes| {
            awkward(bytes).into()
        }),
        ("Typed skill with nested data, rows", 1_000, &|count| {
            to("rows", rows(count))
        }),
        ("File, bytes", 500_000, &|bytes| {
            to("copy", File::new("a", "image/png", awkward(bytes)))
        }),
    ];
    for (title, size, input) in inputs {
        // The 1.0 form of a message is also read under the methods of 0.3.
        for (binding, path, method) in [
            ("JSON-RPC", "", "SendMessage"),
            ("REST", "/message:send", ""),
            ("0.3", "", "message/send"),
        ] {
            let url = format!("{}/invoke{path}", server.url());
            row(
                &format!("{title}, {binding}"),
                [size, size * 10],
                async |size| {
                    let mut message = input(size);
                    message.message_id = "1".into();
                    let params = json!({ "message": message });
                    let body = if method.is_empty() {
                        params.to_string()
                    } else {
                        call(method, params)
                    };
                    time(async || post(http.post(&url), body.clone(), "completed").await).await
                },
            )
            .await?;
        }
        row(
            &format!("{title}, our client"),
            [size, size * 10],
            async |size| {
                let mut message = input(size);
                message.message_id = "1".into();
                time(async || send(&client, message.clone()).await).await
            },
        )
        .await?;
    }
    Ok(())
}

async fn send(client: &Client, message: Message) -> Result<()> {
    let answer = client.send(message).await?;
    if answer.state() == TaskState::Completed {
        Ok(())
    } else {
        Err(answer.text().into())
    }
}

pub async fn authentication() -> Result<()> {
    let key = EncodingKey::from_ec_der(
        EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?
            .to_pkcs8v1()?
            .as_ref(),
    );
    let keys = json!({ "keys": [Jwk::from_encoding_key(&key, Algorithm::ES256)?] });
    let provider = host(axum::Router::new().fallback(async || axum::Json(keys))).await?;
    let http = reqwest::Client::new();
    for kind in ["none", "bearer tokens", "API keys", "JWT"] {
        row(&format!("Send with authentication: {kind}, callers"), [1_000, 10_000], async |callers| {
            let secret = |caller: usize| {
                let claims = json!({ "iss": "i", "aud": "a", "sub": caller.to_string(), "exp": u32::MAX });
                match kind {
                    "JWT" => jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key).unwrap_or_default(),
                    _ => format!("{caller:040}"),
                }
            };
            let secrets: Vec<_> = (0..callers).map(|caller| (caller.to_string(), secret(caller))).collect();
            let (server, _) = start(match kind {
                "none" => wide("memory"),
                "bearer tokens" => wide("memory").auth(Auth::bearer_tokens(secrets.clone())),
                "API keys" => wide("memory").auth(Auth::api_keys("x-key", secrets.clone())),
                _ => wide("memory").auth(Auth::jwt(&provider, "i", "a")),
            })
            .await?;
            let (url, mut turn) = (format!("{}/invoke", server.url()), secrets.iter().cycle());
            time(async || {
                let (_, secret) = turn.next().ok_or("no callers")?;
                let request = http.post(&url).bearer_auth(secret).header("x-key", secret);
                post(request, call("SendMessage", json!({ "message": Message::from("hello") })), "completed").await
            })
            .await
        })
        .await?;
    }
    Ok(())
}

async fn clock(client: &Client, chunks: usize, pause_ms: u64) -> Result<(String, Message)> {
    let task = client
        .send(to(
            "clock",
            json!({ "chunks": chunks, "pause_ms": pause_ms }),
        ))
        .await?
        .task()
        .id
        .clone();
    let mut go = Message::from("go");
    go.task_id = Some(task.clone());
    Ok((task, go))
}

pub async fn streams() -> Result<()> {
    let (_server, client) = start(wide("memory")).await?;
    row(
        "Subscribers on one task of 100 chunks",
        [100, 1_000],
        async |subscribers| {
            time(async || {
                let (task, go) = clock(&client, 100, 0).await?;
                let streams =
                    try_join_all((0..subscribers).map(|_| client.subscribe(&task))).await?;
                let (_, answers) = tokio::try_join!(
                    client.send(go),
                    try_join_all(streams.into_iter().map(|it| it.answer()))
                )?;
                if answers
                    .iter()
                    .all(|answer| answer.text().split(' ').count() == 101)
                {
                    Ok(())
                } else {
                    Err("lost chunks".into())
                }
            })
            .await
        },
    )
    .await?;
    row(
        "Stream to our client, chunks with a yield between them",
        [10_000, 100_000],
        async |chunks| {
            time(async || {
                Ok(client
                    .stream(clock(&client, chunks, 0).await?.1)
                    .await?
                    .answer()
                    .await
                    .map(drop)?)
            })
            .await
        },
    )
    .await
}

async fn fill(client: &Client, context: &Message, turns: usize) -> Result<()> {
    let turn = |_| {
        let mut message = Message::from("an earlier turn");
        message.context_id = context.context_id.clone();
        send(client, message)
    };
    stream::iter(0..turns)
        .map(turn)
        .buffer_unordered(64)
        .try_collect()
        .await
}

pub async fn stored(label: &str, store: &str) -> Result<()> {
    for (title, mode) in [
        ("Follow-up that reads 20 entries", "auto"),
        ("The same on a fixed tape", "fixed"),
    ] {
        row(
            &format!("{title}, {label}, earlier turns"),
            [1_000, 10_000],
            async |turns| {
                let (server, client) =
                    start(wide(store).tape_mode(mode).tape_name(turns.to_string())).await?;
                let mut recall = to("recall", "");
                recall.message_id = "1".into();
                recall.context_id = Some(format!("{mode}{turns}"));
                fill(&client, &recall, turns).await?;
                let mut times = Vec::new();
                // Few, so that they add little to the turns.
                for _ in 0..100 {
                    let started = Instant::now();
                    send(&client, recall.clone()).await?;
                    times.push(started.elapsed());
                }
                server.shutdown().await;
                Ok(median(times))
            },
        )
        .await?;
    }

    let delivered = Arc::new(Semaphore::new(0));
    let counter = delivered.clone();
    let receiver =
        host(axum::Router::new().fallback(async move |_: String| counter.add_permits(1))).await?;
    let (server, client) = start(wide(store).push(Push::new().allow_host("127.0.0.1"))).await?;
    row(
        &format!("Flow replay, {label}, recorded steps"),
        [100, 1_000],
        async |steps| {
            let mut times = Vec::new();
            for _ in 0..5 {
                let mut dialogue = client.conversation();
                dialogue
                    .send(to("steps", json!({ "steps": steps })))
                    .await?;
                let mut answer = Message::from("1");
                answer.task_id = dialogue.task_id().map(Into::into);
                let started = Instant::now();
                send(&client, answer).await?;
                times.push(started.elapsed());
            }
            Ok(median(times))
        },
    )
    .await?;

    let (http, url) = (reqwest::Client::new(), format!("{}/invoke", server.url()));
    row(&format!("Webhooks of 3 events, {label}, tasks"), [100, 1_000], async |tasks| {
        let params = || json!({ "message": Message::from("hello"), "configuration": { "taskPushNotificationConfig": { "url": receiver } } });
        time(async || {
            let sends = stream::iter(0..tasks).map(|_| post(http.post(&url), call("SendMessage", params()), "completed"));
            sends.buffer_unordered(64).try_collect::<()>().await?;
            delivered.acquire_many(3 * tasks as u32).await?.forget();
            Ok(())
        })
        .await
    })
    .await?;
    server.shutdown().await;
    Ok(())
}

pub async fn replicas(store: &str) -> Result<()> {
    let ((_one, writer), (_other, reader)) = (start(wide(store)).await?, start(wide(store)).await?);
    for (place, reader) in [("the same", &writer), ("another", &reader)] {
        row(
            &format!("Delay of a chunk to a subscriber on {place} replica, chunks"),
            [30, 300],
            async |chunks| {
                let (task, go) = clock(&writer, chunks, 10).await?;
                let (mut events, mut delays) = (reader.subscribe(&task).await?, Vec::new());
                writer.start(go).await?;
                while let Some(event) = events.next().await? {
                    if let Event::ArtifactUpdate(update) = event
                        && update.append
                    {
                        let written = update
                            .artifact
                            .parts
                            .iter()
                            .filter_map(|part| part.as_text()?.split(' ').next()?.parse().ok());
                        delays.extend(
                            written.map(|micros| EPOCH.elapsed() - Duration::from_micros(micros)),
                        );
                    }
                }
                Ok(median(delays))
            },
        )
        .await?;
    }
    Ok(())
}
