//! Agents that call agents.

use std::time::Duration;

use a2a_runtime::prelude::*;
use a2a_runtime::{Client, Remote, Remotes, Server};

use crate::serving::{Echo, expect, on_server, start, to};
use crate::stores::{Database, Stores};
use crate::table::{Table, Work, median, time, time_once};

/// Fewer than a page of the conversation, so that the upload is still on it.
const CALLS_AFTER_UPLOAD: usize = 9;

struct Link(Remotes);

#[a2a_agent]
impl Link {
    async fn run(&self, flow: &mut Flow, request: String) -> Result<String> {
        Ok(self.0.delegate(flow, "next", request).await?.text())
    }

    /// Takes a file, and does nothing with it.
    #[skill]
    async fn upload(&self, _file: File) -> &'static str {
        "kept"
    }
}

async fn link_to(next: &Server, stores: &Stores) -> Result<a2a_runtime::Serve> {
    let remotes = Remotes::new([Remote::new("next", next.url())]).await?;
    let store = stores.create(Database::Sqlite)?;
    Ok(a2a_runtime::serve(Link(remotes)).store(&store))
}

pub async fn rows(table: &Table, stores: &Stores) {
    let title = "Chain of n agents that delegate";
    let measure = async |links| through_chain(stores, links, ask).await;
    table.row(title, 1, Work::Linear, measure).await;

    let title = "Remote call after an upload of n bytes";
    let measure = async |bytes| {
        through_chain(stores, 1, async |client| after_upload(client, bytes).await).await
    };
    table.row(title, 1_000_000, Work::Flat, measure).await;
}

async fn through_chain(
    stores: &Stores,
    links: usize,
    measure: impl AsyncFnOnce(&Client) -> Result<Duration>,
) -> Result<Duration> {
    let mut chain = vec![start(a2a_runtime::serve(Echo).store("memory")).await?];
    for last in 0..links - 1 {
        chain.push(start(link_to(&chain[last], stores).await?).await?);
    }
    let first = link_to(&chain[links - 1], stores).await?;
    let time = on_server(first, async |_, client| measure(client).await).await;
    for server in chain {
        server.shutdown().await;
    }
    time
}

async fn ask(client: &Client) -> Result<Duration> {
    time(async || expect(&client.send("hello").await?, "hello")).await
}

async fn after_upload(client: &Client, bytes: usize) -> Result<Duration> {
    let mut conversation = client.conversation();
    let file = File::new("scan.txt", "text/plain", vec![b'x'; bytes]);
    expect(&conversation.send(to("upload", file)).await?, "kept")?;
    let mut times = Vec::new();
    for _ in 0..CALLS_AFTER_UPLOAD {
        let call = async { expect(&conversation.send("hello").await?, "hello") };
        times.push(time_once(call).await?);
    }
    Ok(median(times))
}
