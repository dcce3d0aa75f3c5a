//! Telling the operator of an error.

use std::io::Write;

use uuid::Uuid;

/// Logs an error, or prints it if nothing would take it.
pub(crate) fn report(agent: &str, task: Option<Uuid>, what: &str, cause: &str) {
    let task = task.map(|id| id.to_string()).unwrap_or_default();
    if tracing::event_enabled!(tracing::Level::ERROR) {
        tracing::error!(agent, task, cause, "{what}");
    } else {
        let _ = writeln!(
            std::io::stderr(),
            "error: {what} agent={agent:?} task={task:?} cause={cause:?}"
        );
    }
}
