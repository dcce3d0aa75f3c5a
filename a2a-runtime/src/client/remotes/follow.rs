//! Following a remote task, which may wait for days, to the end of its turn.

use std::time::Duration;

use tokio::time::Instant;

use super::remote::Remote;
use crate::client::{Client, ClientError, Events};
use crate::error::BoxError;
use crate::handler::turn::Turn;
use crate::protocol::answer::Answer;
use crate::protocol::card::KNOWS_RESENDS;
use crate::protocol::error::ErrorKind;
use crate::protocol::part::readable;
use crate::protocol::task::{Task, TaskState};

/// How long an agent that keeps its tasks may be down. Giving up cancels a task that may have a
/// person's approval, and its payment on the way.
pub(super) const PATIENCE_FOR_KNOWN_TASK: Duration = Duration::from_secs(3600);

pub(super) struct Following<'a> {
    pub(super) turn: &'a Turn,
    pub(super) remote: &'a Remote,
    pub(super) client: Client,
    /// Whether the task's progress notes go to our caller.
    pub(super) relays_notes: bool,
    /// Whether the token was made for the next request, so that a newer one would fare no better.
    pub(super) is_token_fresh: bool,
}

impl Following<'_> {
    pub(super) async fn answer(mut self, mut events: Events<'static>) -> Result<Answer, BoxError> {
        let mut last_note = None;
        let mut failing_since = None;
        loop {
            let error = match events.next().await {
                Ok(None) => return Ok(events.answer().await?),
                Ok(Some(_)) => {
                    failing_since = None;
                    self.is_token_fresh = false;
                    if self.relays_notes
                        && let Some(note) = progress_note(events.task())
                        && last_note.as_ref() != Some(&note)
                    {
                        self.turn.progress(&note).await?;
                        last_note = Some(note);
                    }
                    continue;
                }
                Err(error) => error,
            };
            let task_id = events.task().id.clone();
            let since = *failing_since.get_or_insert_with(Instant::now);
            if task_id.is_empty() || !self.may_outlast(&error, since) {
                return Err(self.client.without_token(error).into());
            }
            self.is_token_fresh = refuses_token(&error);
            let renewed = self.remote.client_for(self.turn.caller(), since).await?;
            self.client = renewed.in_trace(self.client.headers.trace.clone());
            events = Events::polling(&self.client, &task_id);
        }
    }

    fn may_outlast(&self, error: &ClientError, failing_since: Instant) -> bool {
        if refuses_token(error) {
            // The token of a `credential` may have expired while the task waited.
            return self.client.headers.token().is_some() && !self.is_token_fresh;
        }
        error.is_retryable()
            && has_extension(&self.client, KNOWS_RESENDS)
            && failing_since.elapsed() < PATIENCE_FOR_KNOWN_TASK
    }
}

pub(super) fn has_extension(client: &Client, uri: &str) -> bool {
    let extensions = &client.card().capabilities.extensions;
    extensions.iter().any(|extension| extension.uri == uri)
}

fn refuses_token(error: &ClientError) -> bool {
    matches!(error, ClientError::Status { code: 401, .. })
        || error.refusal_kind() == Some(ErrorKind::Unauthenticated)
}

fn progress_note(task: &Task) -> Option<String> {
    if task.status.state != TaskState::Working {
        return None;
    }
    let message = task.status.message.as_ref()?;
    Some(readable(&message.parts)?.into_owned())
}
