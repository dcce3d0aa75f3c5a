//! One task with many subscribers, or with many chunks.

use std::time::Duration;

use a2a_runtime::Client;
use a2a_runtime::prelude::*;
use futures_util::future::try_join_all;
use serde_json::json;

use crate::serving::{answering, expect, on_server, start, to};
use crate::stores::{Database, Stores};
use crate::table::{Table, Work, time};

const CHUNK: &str = "word ";
/// So few chunks get a note between them, which keeps them from being joined. Otherwise the number
/// of events, and so each subscriber's work, would depend on how busy the server is.
const MOST_UNJOINED: usize = 100;

struct Writer;

#[a2a_agent]
impl Writer {
    /// Waits to be told to go on, and then writes, with a yield before each chunk.
    #[skill]
    async fn write(&self, chunks: usize, turn: &Turn) -> Result<Reply> {
        if turn.text() != "go" {
            return Ok(Reply::input_required("Ready?"));
        }
        for _ in 0..chunks {
            tokio::task::yield_now().await;
            turn.write(CHUNK).await?;
            if chunks <= MOST_UNJOINED {
                turn.tape().note(()).await?;
            }
        }
        Ok(Reply::default())
    }
}

pub async fn rows(table: &Table, stores: &Stores) {
    let title = "Stream 100 chunks to n subscribers";
    let measure = async |count| on_one_server(stores, 100, count).await;
    table.row(title, 100, Work::Linear, measure).await;

    let title = "Stream n chunks to our client";
    let measure = async |chunks| on_one_server(stores, chunks, 1).await;
    table.row(title, 10_000, Work::Linear, measure).await;

    let title = "Stream n chunks through another replica, PostgreSQL";
    let measure = async |chunks| across_replicas(stores, chunks).await;
    table.row(title, 10_000, Work::Linear, measure).await;
}

async fn on_one_server(stores: &Stores, chunks: usize, subscribers: usize) -> Result<Duration> {
    let store = stores.create(Database::Sqlite)?;
    on_server(
        a2a_runtime::serve(Writer).store(&store),
        async |_, client| time(async || follow(client, client, chunks, subscribers).await).await,
    )
    .await
}

async fn across_replicas(stores: &Stores, chunks: usize) -> Result<Duration> {
    let store = stores.create(Database::Postgres)?;
    let other = start(a2a_runtime::serve(Writer).store(&store)).await?;
    let reader = Client::connect(other.url()).await?;
    let time = on_server(
        a2a_runtime::serve(Writer).store(&store),
        async |_, writer| time(async || follow(writer, &reader, chunks, 1).await).await,
    );
    let time = time.await;
    other.shutdown().await;
    time
}

async fn follow(writer: &Client, reader: &Client, chunks: usize, subscribers: usize) -> Result<()> {
    let ready = writer
        .send(to("write", json!({ "chunks": chunks })))
        .await?;
    let task_id = &ready.task().id;
    let streams = try_join_all((0..subscribers).map(|_| reader.subscribe(task_id))).await?;
    let answers = try_join_all(streams.into_iter().map(|events| events.answer()));
    let (_, answers) = tokio::try_join!(writer.start(answering(task_id, "go")), answers)?;
    let text = CHUNK.repeat(chunks);
    answers.iter().try_for_each(|answer| expect(answer, &text))
}
