//! The probe agent as a process of its own, for tests to signal and to kill.

mod agent;
mod napper;
mod shop;
mod sleeper;

use std::time::Duration;

use a2a_runtime::{Admin, Auth};
use axum::routing::post;

fn number(name: &str) -> Option<usize> {
    std::env::var(name).ok()?.parse().ok()
}

fn millis(name: &str) -> Option<Duration> {
    Some(Duration::from_millis(number(name)? as u64))
}

fn erasure(admin: Admin) -> axum::Router {
    let erase = async move || match admin.erase("ann").await {
        Ok(count) => count.to_string(),
        Err(error) => format!("{error:#}"),
    };
    axum::Router::new().route("/erase-ann", post(erase))
}

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    let server = if let Ok(release) = std::env::var("PROBE_SHOP") {
        shop::serve(&release)
    } else if std::env::var_os("PROBE_NAPPER").is_some() {
        a2a_runtime::serve(napper::Napper).routes(napper::routes)
    } else if number("PROBE_SLEEPER").is_some() {
        a2a_runtime::serve(sleeper::Sleeper)
    } else {
        a2a_runtime::serve(agent::Probe::default())
    };
    let mut server = server.limits(|limits| {
        limits.shutdown_grace = millis("PROBE_GRACE_MS").unwrap_or(limits.shutdown_grace);
        limits.deploy_grace = millis("PROBE_DEPLOY_GRACE_MS").unwrap_or(limits.deploy_grace);
        limits.memory_bytes = number("PROBE_MEMORY_BYTES").unwrap_or(limits.memory_bytes);
        limits.running_tasks = number("PROBE_RUNNING_TASKS").unwrap_or(limits.running_tasks);
        limits.resend_window = millis("PROBE_RETENTION_MS").unwrap_or(limits.resend_window);
        if let Some(bytes) = number("PROBE_SHARED_BYTES") {
            limits.download_bytes = bytes;
            limits.open_task_bytes = bytes;
            limits.answer_bytes = bytes / 4;
        }
        limits.open_task_bytes = number("PROBE_OPEN_TASK_BYTES").unwrap_or(limits.open_task_bytes);
    });
    if number("PROBE_CALLERS").is_some() {
        let callers = ["ann", "bob", "cy"].map(|id| (id, format!("of-{id}")));
        server = server.auth(Auth::bearer_tokens(callers)).routes(erasure);
    }
    if let Some(limit) = millis("PROBE_TIMEOUT_MS") {
        server = server.timeout(limit);
    }
    if let Some(idle) = millis("PROBE_RETENTION_MS") {
        server = server.retention(idle);
    }
    #[cfg(feature = "jwt")]
    if let Ok(url) = std::env::var("PROBE_JWKS") {
        server = server.auth(a2a_runtime::Auth::jwt(
            &url,
            "https://issuer.example",
            "agent",
        ));
    }
    #[cfg(feature = "push")]
    let server = server.push(a2a_runtime::Push::new().allow_host("127.0.0.1"));
    server.await?;
    eprintln!("main has ended");
    Ok(())
}
