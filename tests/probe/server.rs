//! The probe agent as a process of its own, for tests to signal and to kill.

mod agent;
mod sleeper;

use std::time::Duration;

#[tokio::main]
async fn main() -> Result<(), a2a_runtime::Error> {
    let setting = |name: &str| {
        std::env::var(name)
            .ok()
            .and_then(|value| value.parse::<u64>().ok())
    };
    let server = if setting("PROBE_SLEEPER").is_some() {
        a2a_runtime::serve(sleeper::Sleeper)
    } else {
        a2a_runtime::serve(agent::Probe::default())
    };
    let server = server.limits(|limits| {
        limits.shutdown_grace =
            setting("PROBE_GRACE_MS").map_or(limits.shutdown_grace, Duration::from_millis);
        limits.memory_bytes =
            setting("PROBE_MEMORY_BYTES").map_or(limits.memory_bytes, |bytes| bytes as usize);
    });
    #[cfg(feature = "push")]
    let server = server.push(a2a_runtime::Push::new().allow_host("127.0.0.1"));
    server.await?;
    eprintln!("main has ended");
    Ok(())
}
