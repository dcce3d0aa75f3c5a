#![allow(dead_code, reason = "which helpers are used depends on the features")]

#[macro_use]
mod database;
pub mod http2;
pub mod load;
#[cfg(feature = "genai")]
pub mod native;
mod postgres;
mod process;
#[cfg(feature = "llm")]
pub mod providers;
pub mod script;
pub mod shop;
mod wire;
#[path = "../../probe/wrapper.rs"]
pub mod wrapper;

use std::sync::Arc;
use std::time::{Duration, Instant};

use a2a_runtime::{Serve, Server};
pub use postgres::{Postgres, certificate, openssl};
#[cfg(feature = "mcp")]
pub use process::signal;
pub use process::{Process, example, free_port};
pub use serde_json::{Value, json};
use tempfile::TempDir;
pub use wire::*;

pub use crate::probe::Probe;

/// Runs each of these functions as a test on each store.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::Place;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn memory() {
                super::$test(Place::memory()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() {
                super::$test(Place::sqlite()).await;
            }

            #[cfg(feature = "postgres")]
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                super::$test(Place::postgres()).await;
            }
        }
    )*};
}

/// A store that lasts as long as this value.
pub struct Place {
    pub name: String,
    pub folder: Option<TempDir>,
    pub database: Option<Postgres>,
}

impl Place {
    pub fn memory() -> Self {
        Self {
            name: "memory".into(),
            folder: None,
            database: None,
        }
    }

    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self {
            name: folder.path().join("store.db").display().to_string(),
            folder: Some(folder),
            database: None,
        }
    }

    pub fn postgres() -> Self {
        let database = Postgres::start();
        Self {
            name: database.url(),
            folder: None,
            database: Some(database),
        }
    }

    pub async fn probe(&self) -> Running {
        self.probe_with(|server| server).await
    }

    pub async fn probe_with(&self, configure: impl FnOnce(Serve) -> Serve) -> Running {
        let probe = Arc::new(Probe::default());
        Running {
            probe: probe.clone(),
            ..start(configure(a2a_runtime::serve(probe).store(&self.name))).await
        }
    }
}

pub struct Running {
    pub server: Server,
    pub wire: Wire,
    pub probe: Arc<Probe>,
}

impl std::ops::Deref for Running {
    type Target = Wire;

    fn deref(&self) -> &Wire {
        &self.wire
    }
}

impl Running {
    pub fn calls(&self) -> usize {
        self.probe.calls.load(std::sync::atomic::Ordering::SeqCst)
    }
}

pub async fn start(server: Serve) -> Running {
    let server = server.addr("127.0.0.1:0").bind().await.unwrap();
    Running {
        wire: Wire::new(&server.url()),
        server,
        probe: Arc::default(),
    }
}

pub async fn probe() -> Running {
    Place::memory().probe().await
}

pub async fn probe_with(configure: impl FnOnce(Serve) -> Serve) -> Running {
    Place::memory().probe_with(configure).await
}

pub fn in_memory(agent: impl a2a_runtime::IntoAgent) -> Serve {
    a2a_runtime::serve(agent).store("memory")
}

/// Why a server does not start.
pub async fn refusal(server: Serve) -> String {
    format!("{:?}", server.addr("127.0.0.1:0").bind().await.unwrap_err())
}

/// Serves a router of the test's own on loopback, and returns its base URL.
pub async fn host(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    url
}

pub fn id(task: &Value) -> &str {
    task["id"].as_str().unwrap()
}

pub async fn pause(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

const PATIENCE: Duration = Duration::from_secs(60);

/// Waits for something that is sure to happen.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        pause(15).await;
    }
}

/// As [`eventually`], on a blocking thread. A runtime waits for those when it is dropped, so one
/// with no deadline would turn a test's failure into a hang.
pub fn block_until(what: &str, has_happened: impl Fn() -> bool) {
    let started = Instant::now();
    while !has_happened() {
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Fault runs have their full size with `FULL_FAULT_RUNS=1`, and else a tenth of it.
pub fn scaled(full: usize) -> usize {
    if std::env::var_os("FULL_FAULT_RUNS").is_some() {
        full
    } else {
        full / 10
    }
}

#[track_caller]
pub fn assert_has(text: impl std::fmt::Display, part: &str) {
    assert!(
        text.to_string().contains(part),
        "expected {part:?} in: {text}"
    );
}

#[track_caller]
pub fn assert_lacks(text: impl std::fmt::Display, part: &str) {
    assert!(
        !text.to_string().contains(part),
        "did not expect {part:?} in: {text}"
    );
}
