//! Times each feature at a usual size and at ten times that, and prints a Markdown table.
//!
//! Servers and callers share this process and talk over loopback, so a figure is the time of a
//! whole call with the caller's share. The arguments are a folder for SQLite files, the URL of a
//! PostgreSQL database, and optionally a word that the title of each case to run must have.

mod callers;
mod chats;
mod content;
mod delegation;
mod flows;
mod mcp;
mod operating;
mod serving;
mod stores;
mod streams;
mod table;

use a2a_runtime::Result;

use crate::stores::Stores;
use crate::table::Table;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, postgres, word @ ..] = &arguments[..] else {
        return Err("usage: width FOLDER POSTGRES_URL [WORD]".into());
    };
    let stores = Stores::new(folder, postgres)?;
    let table = Table::begin(word.join(" "));
    content::rows(&table).await;
    streams::rows(&table, &stores).await;
    flows::rows(&table, &stores).await;
    chats::rows(&table, &stores).await;
    mcp::rows(&table, &stores).await;
    delegation::rows(&table, &stores).await;
    callers::rows(&table, &stores).await;
    operating::rows(&table, &stores).await;
    table.end()
}
