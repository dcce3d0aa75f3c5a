//! How much a caller or a handler may ask of the server.

use std::time::Duration;

use crate::error::Error;

const MIB: usize = 1 << 20;

/// The limits of a server, each with its default. Change them with
/// [`Serve::limits`](crate::Serve::limits).
///
/// Of a limit that callers share, one that is signed in gets at most four fifths of what the
/// others leave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The size of a request body: 16 MiB.
    pub request_bytes: usize,
    /// The memory that a request's JSON may take once decoded, at 640 bytes an object and 32 a
    /// value (72 with serde_json's `preserve_order`, which `genai` turns on): 128 MiB.
    pub decoded_bytes: usize,
    /// All request bodies over 128 KiB that are still arriving, together: 256 MiB.
    pub upload_bytes: usize,
    /// All answers and events over 128 KiB that are still being sent, together: 256 MiB.
    pub download_bytes: usize,
    /// All tasks over 128 KiB that are in memory for a caller, because they run its message or
    /// it follows them, together: 256 MiB.
    pub open_task_bytes: usize,
    /// The memory of all answers to one task's questions, together: 64 MiB.
    pub answer_bytes: usize,
    /// The signals that wait in one task's inbox, at 1 KiB each beside their values: 16 MiB.
    pub inbox_bytes: usize,
    /// The nesting of a request's JSON: 128. At most 256.
    pub json_depth: usize,
    /// The parts of one message: 10,000.
    pub parts: usize,
    /// What the handlers of one task may write: 256 MiB.
    pub output_bytes: usize,
    /// The new tasks that one agent runs at once: 20,000. Tasks that were answered have as many
    /// places of their own, and so have those that wake or are recovered.
    pub running_tasks: usize,
    /// The streams, subscriptions and blocking sends that are open at once. Each needs a
    /// connection, so the default is 15/16 of the process's limit on open files.
    pub waiting_requests: usize,
    /// The connections to our own listener. Past it, those that have been idle longest are closed.
    /// One is idle while the server only waits for its caller. The default is 7/8 of the process's
    /// limit on open files.
    pub connections: usize,
    /// How long a message that is sent again is known by its id, and so does not run again:
    /// 10 minutes. Its task is kept for that long, whatever `retention` says.
    pub resend_window: Duration,
    /// The time to send the headers, and again to send the body: 30 s.
    pub read_timeout: Duration,
    /// How long our own listener waits for a caller that reads nothing: 2 minutes.
    pub write_timeout: Duration,
    /// How long our own listener keeps a connection that has no request: 620 s, which outlasts
    /// the load balancers of AWS and Google.
    pub idle_timeout: Duration,
    /// The requests that one HTTP/2 connection to our own listener may have open: 256.
    pub connection_streams: u32,
    /// The time that running tasks get to end at shutdown: 25 s.
    pub shutdown_grace: Duration,
    /// How long a task that no live replica's code can run waits for one that can: 5 minutes.
    pub deploy_grace: Duration,
    /// The size of the `memory` store: 256 MiB.
    pub memory_bytes: usize,
    /// The shortest `contextId` that an anonymous caller may choose, unless the server is
    /// local: 20.
    pub min_context_id: usize,
    /// The webhooks of one task: 10.
    pub webhooks: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_bytes: 16 * MIB,
            decoded_bytes: crate::protocol::json::DECODED_BYTES,
            upload_bytes: 256 * MIB,
            download_bytes: 256 * MIB,
            open_task_bytes: 256 * MIB,
            answer_bytes: 64 * MIB,
            inbox_bytes: 16 * MIB,
            json_depth: 128,
            parts: 10_000,
            output_bytes: 256 * MIB,
            running_tasks: 20_000,
            waiting_requests: open_files_but_one_in(16),
            connections: open_files_but_one_in(8),
            resend_window: Duration::from_secs(600),
            read_timeout: Duration::from_secs(30),
            write_timeout: Duration::from_secs(120),
            idle_timeout: Duration::from_secs(620),
            connection_streams: 256,
            shutdown_grace: Duration::from_secs(25),
            deploy_grace: Duration::from_secs(300),
            memory_bytes: 256 * MIB,
            min_context_id: 20,
            webhooks: 10,
        }
    }
}

impl Limits {
    pub(crate) fn validate(&self) -> Result<(), Error> {
        if !(8..=MAX_JSON_DEPTH).contains(&self.json_depth) {
            let given = self.json_depth.to_string();
            let allowed = format!("it must be from 8 to {MAX_JSON_DEPTH}");
            return Err(Error::setting("the limit `json_depth`", &given, &allowed));
        }
        let must_not_be_zero = [
            ("request_bytes", self.request_bytes == 0),
            ("parts", self.parts == 0),
            ("running_tasks", self.running_tasks == 0),
            ("waiting_requests", self.waiting_requests == 0),
            ("connections", self.connections == 0),
            ("memory_bytes", self.memory_bytes == 0),
            ("read_timeout", self.read_timeout.is_zero()),
            ("write_timeout", self.write_timeout.is_zero()),
            ("idle_timeout", self.idle_timeout.is_zero()),
            ("connection_streams", self.connection_streams == 0),
        ];
        for (name, is_zero) in must_not_be_zero {
            if is_zero {
                let name = format!("the limit `{name}`");
                let allowed = "nothing could be served with that";
                return Err(Error::setting(&name, "0", allowed));
            }
        }
        Ok(())
    }
}

/// The rest of the process's files is for its store, its own calls, and requests that are quick.
fn open_files_but_one_in(parts: u64) -> usize {
    let files = cfg_select! {
        unix => rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX),
        _ => u64::MAX,
    };
    usize::try_from(files - files / parts).unwrap_or(usize::MAX)
}

/// Deeper JSON could overflow the stack of a debug build.
const MAX_JSON_DEPTH: usize = 256;

/// Context, caller and webhook ids are index keys, which databases bound.
pub(crate) const MAX_KEY_BYTES: usize = 1024;
