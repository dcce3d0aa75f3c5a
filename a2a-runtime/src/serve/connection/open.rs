//! The open connections, of which the idle ones give way when there are too many.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::{AbortHandle, yield_now};

use super::App;
use super::activity::Activity;

pub(in crate::serve) struct OpenConnections {
    app: Arc<App>,
    /// Oldest first.
    all: Vec<OpenConnection>,
    /// A check looks at them all, so there is one only for this many new connections.
    check_every: usize,
    unchecked: usize,
}

struct OpenConnection {
    task: AbortHandle,
    activity: Activity,
    /// How many checks in a row have found no traffic.
    quiet_checks: u64,
}

impl OpenConnections {
    pub(in crate::serve) fn new(app: Arc<App>) -> Self {
        Self {
            check_every: (app.limits.connections / 64).clamp(1, 256),
            app,
            all: Vec::new(),
            unchecked: 0,
        }
    }

    /// Serves a new connection, which is closed gracefully once `closing` changes.
    pub(in crate::serve) async fn add(
        &mut self,
        stream: TcpStream,
        peer: SocketAddr,
        closing: watch::Receiver<()>,
    ) {
        let activity = Activity::default();
        activity.note_traffic();
        let serving = super::serve(self.app.clone(), stream, peer, activity.clone(), closing);
        self.all.push(OpenConnection {
            task: tokio::spawn(serving).abort_handle(),
            activity,
            quiet_checks: 0,
        });
        self.unchecked += 1;
        if self.unchecked >= self.check_every {
            self.check();
            let excess = self.all.len().saturating_sub(self.app.limits.connections);
            self.close_longest_idle(excess).await;
        }
    }

    /// For when the rest of the process has left fewer files than the limit counts on.
    pub(in crate::serve) async fn make_room(&mut self) {
        self.check();
        self.close_longest_idle(self.all.len().div_ceil(8)).await;
    }

    fn check(&mut self) {
        self.unchecked = 0;
        self.all.retain(|connection| !connection.task.is_finished());
        for connection in &mut self.all {
            if connection.activity.take_traffic() {
                connection.quiet_checks = 0;
            } else {
                connection.quiet_checks += 1;
            }
        }
    }

    async fn close_longest_idle(&mut self, count: usize) {
        if count == 0 {
            return;
        }
        let mut idle: Vec<_> = self.all.iter().filter(|it| it.activity.is_idle()).collect();
        idle.sort_by_key(|connection| Reverse(connection.quiet_checks));
        // If busy connections fill the limit, a new one still needs the time to send its request.
        let spared = 2 * self.check_every;
        idle.truncate(idle.len().saturating_sub(spared).min(count));
        for connection in idle {
            connection.task.abort();
        }
        // Their files are closed only once the executor has dropped them.
        yield_now().await;
    }
}
