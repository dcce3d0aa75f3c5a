//! A server that runs as our child, and is reached over its standard streams.

use std::ffi::OsString;
use std::fmt;
use std::future::IntoFuture;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::Duration;

use futures_util::future::BoxFuture;
use rmcp::RoleClient;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::oneshot;

use super::secrets::Secrets;
use super::server::{Endpoint, Server};
use super::{MOST_BYTES, Mcp, START_TIMEOUT};
use crate::error::Error;

/// What a program needs to run. A proxy's URL is not among them, since it can hold a password.
#[cfg(not(windows))]
const INHERITED: &[&str] = &[
    "HOME",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "PATH",
    "SHELL",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    "TMPDIR",
    "TZ",
    "USER",
];
#[cfg(windows)]
const INHERITED: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "USERNAME",
    "USERPROFILE",
];

const LONGEST_LOG_LINE: u64 = 64 << 10;
/// The time that a child with no watchdog gets to end by itself.
const GRACE: Duration = Duration::from_secs(5);

/// The settings of [`Mcp::command`].
///
/// Awaiting it starts the server and lists its tools. That fails if the program cannot be run,
/// ends, or does not answer in time.
#[must_use = "nothing is started until this is awaited"]
pub struct McpCommand {
    program: Program,
    start_timeout: Duration,
}

impl McpCommand {
    pub(super) fn new(path: OsString, arguments: Vec<OsString>) -> Self {
        Self {
            program: Program {
                path,
                arguments,
                variables: Vec::new(),
            },
            start_timeout: START_TIMEOUT,
        }
    }

    /// Gives the child a variable, whose value is kept out of errors and logs. Of our own it gets
    /// only what a program needs to run, such as `PATH` and `HOME`.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.program.variables.push((name.into(), value.into()));
        self
    }

    /// How long the server may take to start and list its tools: 60 s.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.start_timeout = timeout;
        self
    }
}

impl IntoFuture for McpCommand {
    type Output = Result<Mcp, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let mut secrets = Secrets::default();
        for (_, value) in &self.program.variables {
            secrets.add(&value.to_string_lossy());
        }
        // Its arguments may hold a key.
        let label = format!("`{}`", self.program.path.display());
        let endpoint = Endpoint::Command(self.program);
        let server = Server::new(endpoint, label, secrets, self.start_timeout);
        Box::pin(Mcp::start(server))
    }
}

impl fmt::Debug for McpCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("McpCommand")
            .field("program", &self.program.path)
            .finish_non_exhaustive()
    }
}

pub(super) struct Program {
    path: OsString,
    arguments: Vec<OsString>,
    variables: Vec<(OsString, OsString)>,
}

type Streams = AsyncRwTransport<RoleClient, ChildStdout, ChildStdin>;

/// The child runs until this is dropped.
pub(super) type Lifeline = oneshot::Receiver<()>;

impl Program {
    pub(super) fn start(&self, secrets: &Secrets) -> io::Result<(Streams, Lifeline)> {
        let mut command = bare_command(&self.path);
        command
            .args(&self.arguments)
            .envs(self.variables.iter().cloned())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let watchdog = watch_over(&mut command);
        let mut child = command.kill_on_drop(watchdog.is_none()).spawn()?;

        let no_pipe = || io::Error::other("the child has no pipe");
        let input = child.stdin.take().ok_or_else(no_pipe)?;
        let output = child.stdout.take().ok_or_else(no_pipe)?;
        let log = child.stderr.take().ok_or_else(no_pipe)?;
        let (held, lifeline) = oneshot::channel();
        tokio::spawn(pass_on_log(log, secrets.clone()));
        tokio::spawn(supervise(child, watchdog, held));
        let streams = AsyncRwTransport::new(output, input).with_max_line_length(MOST_BYTES);
        Ok((streams, lifeline))
    }
}

fn bare_command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().stdin(Stdio::piped());
    for name in INHERITED {
        if let Some(value) = std::env::var_os(name) {
            command.env(name, value);
        }
    }
    command
}

/// Starts a shell that ends the command and all that it starts, once the shell's input closes. The
/// system closes that however we end, so this also holds after a SIGKILL, when no code of ours runs.
///
/// The shell leads their process group, so the id that it signals cannot have gone to another.
#[cfg(unix)]
fn watch_over(command: &mut Command) -> Option<Child> {
    const SCRIPT: &str = "trap '' TERM; read _; sleep 1; kill -s TERM 0; sleep 2; kill -s KILL 0";
    let mut shell = bare_command("/bin/sh");
    shell
        .args(["-c", SCRIPT])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0);
    // A minimal image has no shell.
    let watchdog = shell.spawn().ok()?;
    command.process_group(watchdog.id()?.try_into().ok()?);
    Some(watchdog)
}

#[cfg(not(unix))]
fn watch_over(_: &mut Command) -> Option<Child> {
    None
}

async fn supervise(mut child: Child, watchdog: Option<Child>, mut held: oneshot::Sender<()>) {
    tokio::select! {
        _ = child.wait() => {}
        () = held.closed() => {}
    }
    // To wait for a process closes its input.
    if let Some(mut watchdog) = watchdog {
        let _ = watchdog.wait().await;
    } else {
        let _ = tokio::time::timeout(GRACE, child.wait()).await;
    }
    let _ = child.kill().await;
}

async fn pass_on_log(log: ChildStderr, secrets: Secrets) {
    let mut log = BufReader::new(log);
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut log).take(LONGEST_LOG_LINE);
        let Ok(1..) = limited.read_until(b'\n', &mut line).await else {
            return;
        };
        let line = secrets.hide(&String::from_utf8_lossy(&line));
        let _ = io::stderr().write_all(line.as_bytes());
    }
}
