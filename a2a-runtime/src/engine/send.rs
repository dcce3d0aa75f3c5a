//! Taking in a message: starting a task, or joining the run of an earlier copy. An answer to a
//! waiting task goes on in `answer.rs`.

use std::sync::Arc;

use super::admission::{Purpose, no_memory, not_admitted};
use super::follow::Accepted;
use super::read_limit::Read;
use super::turn::ReadyHandler;
use super::{CallContext, Engine, Outcome, Tapes, history_length, resends, route};
use crate::agent::catalog::Handler;
use crate::handler::caller::Caller;
use crate::limits::MAX_KEY_BYTES;
use crate::log::entry::TaskInfo;
use crate::log::record::Received;
use crate::protocol::error::{ErrorKind, ProtocolError};
use crate::protocol::message::{Message, Role};
use crate::protocol::request::SendRequest;
use crate::protocol::timestamp::{Timestamp, new_id};
use crate::quota::FREE_BYTES;
use crate::store::{StoreError, TaskId, Webhook};
use crate::sync::lock;
use crate::task::handle::{Incoming, TaskHandle};

/// How often a send starts over when another replica wrote to its task first.
const ATTEMPTS: usize = 8;

/// Where a message stands in a log.
pub(super) struct Placed {
    pub(super) handle: Arc<TaskHandle>,
    pub(super) entry: usize,
    pub(super) how: Placement,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    /// Its handler starts once it is committed.
    Appended,
    /// Its handler starts without waiting for that.
    RunsAhead,
    /// The log had it already.
    Resend,
}

/// The task and the context that a message names.
pub(super) struct Address {
    pub(super) task_id: Option<String>,
    pub(super) context_id: Option<String>,
}

impl Engine {
    /// A blocking send wants nothing before the turn's end, so all of it may be one commit.
    /// A webhook is committed together with the message, unless that is a resend.
    pub(crate) async fn send(
        self: &Arc<Self>,
        context: &CallContext,
        request: Box<SendRequest>,
        is_blocking: bool,
        webhook: Option<Arc<Webhook>>,
    ) -> Outcome<Accepted> {
        let history = history_length(request.configuration.history_length)?;
        let (mut received, address) = self.receive(context, *request)?;
        let resend_key = received.resend_key;
        for _ in 0..ATTEMPTS {
            let mut found = None;
            if self.config.answer_in_context && address.task_id.is_none() {
                let finding = self.task_in_context(&context.caller, &address, &received);
                found = Box::pin(finding).await?;
            }
            let message = Incoming {
                received,
                webhook: webhook.clone(),
            };
            let placed = match address.task_id.as_ref().or(found.as_ref()) {
                Some(id) => Box::pin(self.answer(context, id, &address, message)).await?,
                None => match self.start(context, &address, message, is_blocking).await {
                    Ok(placed) => placed,
                    Err(refusal) => {
                        Box::pin(self.unless_resend(&context.caller, resend_key, refusal)).await?
                    }
                },
            };
            if placed.how == Placement::RunsAhead {
                return Ok(Accepted::new(placed, history));
            }
            match placed.handle.committed(placed.entry).await {
                Ok(()) => return Ok(Accepted::new(placed, history)),
                Err(StoreError::Conflict) => {}
                Err(StoreError::Duplicate(id)) => {
                    if let Some(original) = Box::pin(self.first_copy(&context.caller, id)).await? {
                        return Ok(Accepted::new(original, history));
                    }
                }
                Err(error) => return Err(self.unavailable(&error)),
            }
            // The message was moved into the log that has lost, and is copied only now.
            let lost = placed
                .handle
                .read(|entries| entries[placed.entry].record.received().cloned());
            received = Box::new(lost.unwrap_or_default());
        }
        Err(self.unavailable(&StoreError::Conflict))
    }

    /// The message as the log keeps it, and what it is addressed to.
    fn receive(
        &self,
        context: &CallContext,
        request: SendRequest,
    ) -> Outcome<(Box<Received>, Address)> {
        let Some(mut message) = request.message else {
            return Err(ProtocolError::field("message", "is missing"));
        };
        self.check_message(&message)?;
        let resend_key = resends::key(&self.scope(&context.caller), &message, &request.metadata);
        let address = Address {
            task_id: message.task_id.take(),
            context_id: message.context_id.take(),
        };
        let received = Received {
            message,
            request_metadata: request.metadata,
            scopes: context.caller.scopes().to_vec(),
            resend_key,
            traceparent: context.trace.parent().map(String::from),
            tracestate: context.trace.state().map(String::from),
        };
        Ok((Box::new(received), address))
    }

    fn check_message(&self, message: &Message) -> Outcome<()> {
        let refuse = |field: &str, fault: &str| Err(ProtocolError::field(field, fault));
        let most_parts = self.config.limits.parts;
        if message.message_id.is_empty() {
            return refuse("message.messageId", "is missing");
        }
        if message.role != Role::User {
            return refuse("message.role", "must be ROLE_USER");
        }
        if message.parts.is_empty() {
            return refuse("message.parts", "must have at least one part");
        }
        if message.parts.len() > most_parts {
            let fault = format!("is over the limit of {most_parts} (`parts`)");
            return refuse("message.parts", &fault);
        }
        if message
            .context_id
            .as_ref()
            .is_some_and(|id| id.len() > MAX_KEY_BYTES)
        {
            let fault = format!("is over the limit of {MAX_KEY_BYTES} bytes");
            return refuse("message.contextId", &fault);
        }
        Ok(())
    }

    pub(super) fn check_context(&self, caller: &Caller, field: &str, id: &str) -> Outcome<()> {
        let shortest = self.config.limits.min_context_id;
        if self.config.local || caller.id().is_some() || id.chars().count() >= shortest {
            return Ok(());
        }
        let fault = format!(
            "must have at least {shortest} characters: without authentication, strangers who \
             chose the same id would read each other's conversation. Use a UUID, or leave it \
             out; the limit `min_context_id` allows shorter ones"
        );
        Err(ProtocolError::field(field, fault))
    }

    /// The first message of the task that an earlier copy started, unless that task is gone.
    async fn first_copy(&self, caller: &Caller, id: TaskId) -> Outcome<Option<Placed>> {
        if self.tasks.is_unsaved(id) {
            return Err(self.unavailable(&StoreError::Closed));
        }
        let opened = self.tasks.open(&self.scope(caller), id).await;
        let handle = opened.map_err(|error| self.unavailable(&error))?;
        Ok(handle.map(|handle| Placed {
            handle,
            entry: 0,
            how: Placement::Resend,
        }))
    }

    /// Asks a shared store for an earlier copy. Otherwise only the commit would find it.
    async fn shared_copy(&self, caller: &Caller, key: Option<u128>) -> Outcome<Option<Placed>> {
        let Some((replicas, key)) = self.tasks.store.replicas().zip(key) else {
            return Ok(None);
        };
        self.check_store_answers()?;
        self.check_serving()?;
        let _turn = self
            .read_limit
            .enter(caller, &key.to_string(), Read::Task)
            .await;
        match replicas.task_with_resend_key(key).await {
            Ok(Some(id)) => self.first_copy(caller, id).await,
            Ok(None) => Ok(None),
            Err(error) => Err(self.unavailable(&error)),
        }
    }

    /// A resend starts nothing, so a lack of room is no reason to refuse it.
    async fn unless_resend(
        &self,
        caller: &Caller,
        key: Option<u128>,
        refusal: ProtocolError,
    ) -> Outcome<Placed> {
        if !matches!(
            refusal.kind,
            ErrorKind::RateLimited | ErrorKind::Unavailable
        ) {
            return Err(refusal);
        }
        self.shared_copy(caller, key).await?.ok_or(refusal)
    }

    async fn start(
        self: &Arc<Self>,
        context: &CallContext,
        address: &Address,
        message: Incoming,
        is_blocking: bool,
    ) -> Outcome<Placed> {
        let caller = &context.caller;
        let context_id = address.context_id.as_deref();
        if let Some(id) = context_id {
            self.check_context(caller, "message.contextId", id)?;
        }
        // A shared store knows a resend itself.
        let key = if self.tasks.is_shared {
            None
        } else {
            message.received.resend_key
        };
        let mut own_check = self.config.admit.as_ref();
        loop {
            let now = self.tasks.now();
            let earlier = key.and_then(|key| lock(&self.resends).find(key, now));
            if let Some(id) = earlier
                && let Some(original) = Box::pin(self.first_copy(caller, id)).await?
            {
                return Ok(original);
            }

            let skill = route::choose(&self.catalog, caller, &message.received)?;
            route::permit(skill, caller, &message.received.message, false)?;
            if let Some(check) = own_check.take() {
                let finding = self.shared_copy(caller, message.received.resend_key);
                if let Some(original) = Box::pin(finding).await? {
                    return Ok(original);
                }
                let checking = check(caller.clone(), skill.id.to_string());
                checking.await.map_err(not_admitted)?;
                // A copy of the message may have come meanwhile.
                continue;
            }
            let call = (skill.prepare)(&mut skill.signature.bind(&message.received.message)?)?;
            let slot = self.admit(Purpose::NewTask, caller.id())?;

            // The handle comes first, so that a copy which finds the key also finds the task.
            let info = self.describe_task(caller, skill, context_id, now);
            let handle = self.tasks.create(Arc::new(info), Vec::new());
            let weight = message.received.weight();
            if weight > FREE_BYTES {
                handle.reserve_memory(weight).map_err(no_memory)?;
            }
            if let Some(key) = key
                && !lock(&self.resends).claim(key, now, earlier, handle.info.id)
            {
                continue;
            }

            // Nobody can see the task before its end, and it is not resumed after a crash anyway.
            let runs_ahead = is_blocking
                && !skill.declared.is_flow
                && !self.tasks.is_shared
                && !self.tasks.is_failing();
            let mut options = self.turn_options(skill);
            options.opens_conversation = context_id.is_none() && !handle.info.fixed_tape;
            let run = handle.start(message, options, runs_ahead);
            self.spawn_turn(run, ReadyHandler { skill, call, slot }, context, runs_ahead);
            let how = if runs_ahead {
                Placement::RunsAhead
            } else {
                Placement::Appended
            };
            return Ok(Placed {
                handle,
                entry: 0,
                how,
            });
        }
    }

    fn describe_task(
        &self,
        caller: &Caller,
        skill: &Handler,
        context_id: Option<&str>,
        created: Timestamp,
    ) -> TaskInfo {
        let id = new_id(created);
        let mut buffer = TaskId::encode_buffer();
        let tape = match &self.config.tapes {
            Tapes::Auto { prefix } => {
                [prefix, "_", id.hyphenated().encode_lower(&mut buffer)].concat()
            }
            Tapes::Fixed { name } => name.clone(),
        };
        let context_id = match context_id {
            Some(given) => given,
            None => new_id(created).hyphenated().encode_lower(&mut buffer),
        };
        TaskInfo {
            id,
            scope: self.scope(caller),
            context_id: context_id.into(),
            tape,
            fixed_tape: matches!(self.config.tapes, Tapes::Fixed { .. }),
            skill: skill.id.clone(),
            created,
        }
    }
}
