//! Servers as processes of their own.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, LazyLock, Mutex};

use super::Wire;

pub struct Process {
    child: Child,
    log: Arc<Mutex<String>>,
    pub wire: Wire,
}

/// `cargo test` builds the examples, unless it is told to build only some tests.
pub fn example(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_BIN_EXE_probe"))
        .with_file_name("examples")
        .join(name);
    assert!(
        path.exists(),
        "run `cargo build --workspace --examples --all-features` first"
    );
    path
}

/// A port that stays free until its test uses it, and while its server restarts. The system hands
/// out none below 32768, and this gives each to one test.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| rand::random_range(10_000..30_000).into());
    loop {
        let port = NEXT.fetch_add(1, Ordering::Relaxed);
        if std::net::TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

pub fn signal(pid: impl ToString, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", "kill -s \"$0\" \"$1\"", name, &pid.to_string()])
            .status()
            .unwrap()
            .success()
    );
}

impl Process {
    pub fn probe(store: &str, variables: &[(&str, &str)]) -> Self {
        Self::try_probe(store, variables).unwrap()
    }

    pub fn try_probe(store: &str, variables: &[(&str, &str)]) -> Result<Self, String> {
        Self::start(
            Command::new(env!("CARGO_BIN_EXE_probe")).env("A2A_STORE", store),
            variables,
        )
    }

    /// Fails with all that the process printed, if it ends without listening.
    pub fn start(command: &mut Command, variables: &[(&str, &str)]) -> Result<Self, String> {
        command
            .env("A2A_ADDR", "127.0.0.1:0")
            .env_remove("RUST_LOG")
            .envs(variables.iter().copied());
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut stderr, mut printed) =
            (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !printed.contains("  store ") {
            if stderr.read_line(&mut printed).unwrap() == 0 {
                assert!(!child.wait().unwrap().success());
                return Err(printed);
            }
        }
        let base = printed
            .split_once("  card     ")
            .unwrap()
            .1
            .split_once("/.well-known")
            .unwrap()
            .0;
        let (wire, log) = (Wire::new(base), Arc::new(Mutex::new(printed.clone())));
        let written = log.clone();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = stderr.read(&mut bytes) {
                written
                    .lock()
                    .unwrap()
                    .push_str(&String::from_utf8_lossy(&bytes[..length]));
            }
        });
        Ok(Self { child, log, wire })
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    pub async fn logs(&self, text: &str) {
        super::eventually(text, async || self.log().contains(text).then_some(())).await;
    }

    pub fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub async fn exit(&mut self) -> ExitStatus {
        super::eventually("the process ends", async || self.child.try_wait().unwrap()).await
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    #[cfg(target_os = "linux")]
    pub fn resident_mib(&self) -> usize {
        let pages = std::fs::read_to_string(format!("/proc/{}/statm", self.child.id())).unwrap();
        pages.split(' ').nth(1).unwrap().parse::<usize>().unwrap() / 256
    }

    /// The most memory that it has had, where the system tells.
    pub fn peak_mib(&self) -> Option<usize> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let line = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(line.split_whitespace().next()?.parse::<usize>().ok()? / 1024)
    }
}

impl std::ops::Deref for Process {
    type Target = Wire;

    fn deref(&self) -> &Wire {
        &self.wire
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
