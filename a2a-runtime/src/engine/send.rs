//! Taking in a message: starting a task, continuing one, or joining the run of an earlier copy.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::follow::Accepted;
use super::{CallContext, Engine, Outcome, Tapes, history_length, retries, route};
use crate::handler::caller::Caller;
use crate::limits::MAX_KEY_BYTES;
use crate::log::entry::{LogEntry, Received, Record, TaskInfo};
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::message::{Message, Role};
use crate::protocol::request::SendRequest;
use crate::protocol::timestamp::{Timestamp, new_id};
use crate::store::{Scope, StoreError, TaskId, Webhook};
use crate::sync::lock;
use crate::task::handle::TaskHandle;

/// How often a send starts over when another replica wrote to its task first.
const ATTEMPTS: usize = 8;

/// A message in a log.
struct Placed {
    journal: Arc<TaskHandle>,
    entry: usize,
    /// Whether its handler is starting without waiting for its commit.
    ahead: bool,
    is_resend: bool,
}

impl Engine {
    /// With `waits`, the caller wants nothing before the turn's end, which may then be one commit.
    /// A webhook is committed together with the message, unless that is a resend.
    pub(crate) async fn send(
        self: &Arc<Self>,
        origin: &CallContext,
        request: Box<SendRequest>,
        waits: bool,
        webhook: Option<Arc<Webhook>>,
    ) -> Outcome<Accepted> {
        let history = history_length(request.configuration.history_length)?;
        let scope = self.scope(&origin.caller);
        let (mut received, task_id, context_id) = self.receive(&scope, &origin.caller, *request)?;
        for _ in 0..ATTEMPTS {
            let Placed {
                journal,
                entry,
                ahead,
                is_resend,
            } = match &task_id {
                Some(id) => {
                    Box::pin(self.carry_on(origin, id, context_id.as_deref(), received, &webhook))
                        .await?
                }
                None => {
                    self.start(origin, context_id.as_deref(), received, &webhook, waits)
                        .await?
                }
            };
            let committed = if ahead {
                Ok(())
            } else {
                journal
                    .until(|log| (log.committed > entry).then_some(()))
                    .await
            };
            let original = match committed {
                Ok(()) => {
                    return Ok(Accepted {
                        journal,
                        entry,
                        history,
                        is_resend,
                    });
                }
                Err(StoreError::Conflict) => None,
                Err(StoreError::Duplicate(id)) => {
                    Box::pin(self.tasks.open(&scope, id)).await.ok().flatten()
                }
                Err(error) => return Err(self.unavailable(&error)),
            };
            if let Some(journal) = original {
                return Ok(Accepted {
                    journal,
                    entry: 0,
                    history,
                    is_resend: true,
                });
            }
            let Some(again) = journal.log().entries[entry].record.received().cloned() else {
                break;
            };
            received = Box::new(again);
        }
        Err(self.unavailable(&StoreError::Conflict))
    }

    /// The message as the log keeps it, and the task and context that it names.
    fn receive(
        &self,
        scope: &Scope,
        caller: &Caller,
        request: SendRequest,
    ) -> Outcome<(Box<Received>, Option<String>, Option<String>)> {
        let mut message = request
            .message
            .ok_or_else(|| ProtocolError::field("message", "is missing"))?;
        self.check_message(&message)?;
        let retry_key = retries::key(scope, &message, &request.metadata);
        let (task_id, context_id) = (message.task_id.take(), message.context_id.take());
        let received = Received {
            message,
            request_metadata: request.metadata,
            scopes: caller.scopes().to_vec(),
            traceparent: None,
            retry_key,
        };
        Ok((Box::new(received), task_id, context_id))
    }

    fn check_message(&self, message: &Message) -> Outcome<()> {
        let most = self.config.limits.parts;
        let (field, fault) = match message {
            Message { message_id, .. } if message_id.is_empty() => {
                ("messageId", "is missing".into())
            }
            Message {
                role: Role::Unspecified | Role::Agent,
                ..
            } => ("role", "must be ROLE_USER".into()),
            Message { parts, .. } if parts.is_empty() => {
                ("parts", "must have at least one part".into())
            }
            Message { parts, .. } if parts.len() > most => {
                ("parts", format!("is over the limit of {most} (`parts`)"))
            }
            Message {
                context_id: Some(id),
                ..
            } if id.len() > MAX_KEY_BYTES => (
                "contextId",
                format!("is over the limit of {MAX_KEY_BYTES} bytes"),
            ),
            _ => return Ok(()),
        };
        Err(ProtocolError::field(format!("message.{field}"), fault))
    }

    pub(super) fn check_context(&self, caller: &Caller, field: &str, id: &str) -> Outcome<()> {
        let shortest = self.config.limits.min_context_id;
        if self.config.local || caller.id().is_some() || id.chars().count() >= shortest {
            return Ok(());
        }
        let fault = format!(
            "must have at least {shortest} characters: without authentication, strangers who chose the same id \
             would read each other's conversation. Use a UUID, or leave it out; the limit `min_context_id` allows shorter ones"
        );
        Err(ProtocolError::field(field, fault))
    }

    async fn start(
        self: &Arc<Self>,
        origin: &CallContext,
        context_id: Option<&str>,
        received: Box<Received>,
        webhook: &Option<Arc<Webhook>>,
        waits: bool,
    ) -> Outcome<Placed> {
        let (tasks, caller) = (&self.tasks, &origin.caller);
        context_id.map_or(Ok(()), |id| {
            self.check_context(caller, "message.contextId", id)
        })?;
        // A shared store knows a retry itself.
        let key = received.retry_key.filter(|_| !tasks.shared);
        loop {
            let created = Timestamp::now();
            let earlier = key.and_then(|key| lock(&self.retries).find(key, created));
            if let Some(id) = earlier {
                if lock(&tasks.unsaved).contains_key(&id) {
                    return Err(self.unavailable(&StoreError::Closed));
                }
                let found = Box::pin(tasks.open(&self.scope(caller), id)).await;
                if let Some(journal) = found.map_err(|error| self.unavailable(&error))? {
                    return Ok(Placed {
                        journal,
                        entry: 0,
                        ahead: false,
                        is_resend: true,
                    });
                }
            }

            let skill = route::choose(&self.catalog, caller, &received)?;
            route::permit(skill, caller, &received.message, false)?;
            let call = (skill.prepare)(&mut skill.signature.bind(&received.message)?)?;
            if tasks.store.is_full() {
                return Err(self.unavailable(&StoreError::Full));
            }
            let slot = self.admit()?;

            let (id, mut text) = (new_id(created), TaskId::encode_buffer());
            let (tape, fixed_tape) = match &self.config.tapes {
                Tapes::Auto { prefix } => (
                    [prefix, "_", &*id.hyphenated().encode_lower(&mut text)].concat(),
                    false,
                ),
                Tapes::Fixed { name } => (name.clone(), true),
            };
            let context_id = context_id.map_or_else(
                || (&*new_id(created).hyphenated().encode_lower(&mut text)).into(),
                Into::into,
            );
            let info = TaskInfo {
                id,
                scope: self.scope(caller),
                context_id,
                tape,
                fixed_tape,
                skill: skill.id.clone(),
                created,
            };
            // The journal comes first, so that a copy which finds the key also finds the task.
            let journal = tasks.create(Arc::new(info), Vec::new());
            if key.is_some_and(|key| !lock(&self.retries).claim(key, created, earlier, id)) {
                continue;
            }
            let ahead = waits
                && !skill.declared.is_flow
                && !tasks.shared
                && !tasks.failing.load(Ordering::Relaxed);
            let run = journal.change(|log| {
                log.ran_ahead = ahead;
                log.webhook = webhook.clone();
                self.begin(&journal, log, Record::Message(received), skill, origin)
            });
            self.drive(run, skill, call, slot, ahead);
            return Ok(Placed {
                journal,
                entry: 0,
                ahead,
                is_resend: false,
            });
        }
    }

    async fn carry_on(
        self: &Arc<Self>,
        origin: &CallContext,
        id: &str,
        context_id: Option<&str>,
        received: Box<Received>,
        webhook: &Option<Arc<Webhook>>,
    ) -> Outcome<Placed> {
        let mut received = Some(received);
        while let Some(answer) = &received {
            let journal = self.open(&origin.caller, id).await?;
            if context_id.is_some_and(|given| *given != *journal.info.context_id) {
                return Err(ProtocolError::field(
                    "message.contextId",
                    "is not the context of that task",
                ));
            }
            let (messages, state, length) = {
                let log = journal.log();
                let messages = log
                    .entries
                    .iter()
                    .cloned()
                    .enumerate()
                    .filter(|(_, entry)| entry.record.received().is_some());
                (
                    messages.collect::<Vec<(usize, Arc<LogEntry>)>>(),
                    log.state,
                    log.entries.len(),
                )
            };
            // Before the state, so that a resent "yes" never answers the next question.
            let is_copy = |entry: &LogEntry| {
                answer.retry_key.is_some() && entry.record.retry_key() == answer.retry_key
            };
            if let Some((entry, _)) = messages.iter().find(|(_, entry)| is_copy(entry)) {
                return Ok(Placed {
                    entry: *entry,
                    journal,
                    ahead: false,
                    is_resend: true,
                });
            }
            let refuse = |why: String| {
                Err(ErrorKind::UnsupportedOperation.with_message(format!("task {id} {why}")))
            };
            let skill = match self.catalog.skill(&journal.info.skill) {
                _ if state.is_finished() => {
                    return refuse(format!(
                        "is {state}; send the message with only its contextId"
                    ));
                }
                _ if !state.is_waiting() => {
                    return refuse("is still working, and takes no message now".into());
                }
                None => return refuse("belongs to a skill that the agent no longer has".into()),
                Some(skill) => skill,
            };
            route::permit(skill, &origin.caller, &answer.message, true)?;

            let earlier = messages
                .iter()
                .filter_map(|(_, entry)| entry.record.received());
            let mut all = earlier.chain([&**answer]).map(|received| &received.message);
            let declared = &skill.declared;
            let first = if declared.is_default && !declared.is_flow {
                all.by_ref().last()
            } else {
                all.next()
            };
            let mut args = skill.signature.bind(first.unwrap_or(&answer.message))?;
            all.filter(|_| !declared.is_flow)
                .for_each(|later| args.amend(later));
            let (call, slot) = ((skill.prepare)(&mut args)?, self.admit()?);

            let run = journal.change(|log| {
                let unchanged = log.entries.len() == length && log.fault.is_none();
                let message = received.take_if(|_| unchanged)?;
                log.webhook = webhook.clone();
                Some(self.begin(&journal, log, Record::Message(message), skill, origin))
            });
            if let Some(run) = run {
                self.drive(run, skill, call, slot, false);
                return Ok(Placed {
                    journal,
                    entry: length,
                    ahead: false,
                    is_resend: false,
                });
            }
        }
        Err(self.unavailable(&StoreError::Conflict))
    }
}
