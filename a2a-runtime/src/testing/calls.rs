//! The calls between agents under test.
//!
//! A task that waits for a remote one counts as running, so a test would wait for it for ever. It
//! is *parked* once it has heard all from remote tasks that themselves wait for a time or a signal.
//! An agent hides its `Remotes` in its own fields, so the calls are listed for the whole process.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::server::TestServer;
use crate::engine::follow::Follower;
use crate::protocol::error::ProtocolError;
use crate::protocol::task::Event;
use crate::protocol::timestamp::id_text;
use crate::sync::lock;
use crate::task::handle::TaskHandle;

static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());

/// One stream that an agent has opened on another's task.
#[derive(Clone)]
struct Call {
    task_id: String,
    server: Weak<TestServer>,
    /// It is gone once the stream is closed.
    reader: Weak<Reader>,
}

struct Reader {
    task: Arc<TaskHandle>,
    /// How many entries the calling agent had dealt with when it last asked for more.
    entries_read: AtomicUsize,
}

/// The events for a calling agent, with a record of how far it has read.
#[cfg_attr(not(feature = "client"), expect(dead_code))]
pub(super) fn listen(
    server: &Arc<TestServer>,
    follower: Follower,
) -> BoxStream<'static, Result<Event, ProtocolError>> {
    let reader = Arc::new(Reader {
        task: follower.followed(),
        entries_read: AtomicUsize::new(0),
    });
    let mut calls = lock(&CALLS);
    calls.retain(|call| call.server.strong_count() > 0);
    calls.push(Call {
        task_id: id_text(reader.task.info.id),
        server: Arc::downgrade(server),
        reader: Arc::downgrade(&reader),
    });
    drop(calls);

    let events = stream::unfold(follower, |mut follower| async {
        let event = follower.next().await?;
        Some((event, follower))
    });
    let mut events = events.boxed();
    let counted = stream::poll_fn(move |context| {
        let length = reader.task.committed_length();
        let poll = events.poll_next_unpin(context);
        if poll.is_pending() {
            reader.entries_read.store(length, Ordering::SeqCst);
            // The poll may have read past `length`, and then nothing else would bring us back.
            if reader.task.committed_length() != length {
                context.waker().wake_by_ref();
            }
        }
        poll
    });
    counted.boxed()
}

fn latest_call(is_wanted: impl Fn(&Call) -> bool) -> Option<Call> {
    lock(&CALLS).iter().rfind(|call| is_wanted(call)).cloned()
}

/// The agent that has this task, if another agent under test started it.
pub(super) fn server_of(task_id: &str) -> Option<Arc<TestServer>> {
    latest_call(|call| call.task_id == task_id)?
        .server
        .upgrade()
}

/// The task of this agent that another has last called.
pub(super) fn latest_task_of(server: &Arc<TestServer>) -> Option<String> {
    let call = latest_call(|call| call.server.as_ptr() == Arc::as_ptr(server))?;
    Some(call.task_id)
}

pub(super) fn is_parked(task: &TaskHandle) -> bool {
    let awaited = task.awaited_remote_tasks();
    awaited.is_some_and(|ids| ids.iter().all(|id| has_no_news(id)))
}

/// Whether this task waits, and its caller has dealt with all that it has said.
fn has_no_news(task_id: &str) -> bool {
    let is_open = |call: &Call| call.task_id == task_id && call.reader.strong_count() > 0;
    let Some(call) = latest_call(is_open) else {
        return false;
    };
    let (Some(server), Some(reader)) = (call.server.upgrade(), call.reader.upgrade()) else {
        return false;
    };
    let task = &reader.task;
    // After a restart, the caller has yet to learn that its stream is broken.
    if !Arc::ptr_eq(&task.tasks, &server.engine().tasks) {
        return false;
    }
    let is_suspended = task.read(|entries| {
        let latest = entries.iter().rfind(|entry| entry.activity().is_some());
        latest.is_some_and(|entry| entry.record.suspends())
    });
    let waits = is_suspended || is_parked(task);
    waits && reader.entries_read.load(Ordering::SeqCst) == task.read(<[_]>::len)
}

/// Returns once this task is parked.
pub(super) async fn parked(task: &TaskHandle) {
    let started = Instant::now();
    while !is_parked(task) {
        sleep(Duration::from_millis(1) + started.elapsed() / 8).await;
    }
}
