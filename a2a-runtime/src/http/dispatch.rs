//! From an operation and its parameters to the engine, for every binding and version.

use axum::http::request::Parts;
use serde::de::DeserializeOwned;

use super::Endpoint;
use crate::engine::CallContext;
use crate::engine::follow::{Accepted, Follower};
use crate::protocol::card::AgentCard;
use crate::protocol::error::{ErrorKind, ProtocolError, excerpt};
use crate::protocol::json;
use crate::protocol::legacy::NestedPushConfig;
use crate::protocol::request::{
    ListTasks, Operation, PushConfig, PushPage, SendRequest, Target, TaskPage, Version,
};
use crate::protocol::task::{Event, Task};

/// The parameters of an operation.
pub(super) enum Params<'a> {
    Text(&'a str),
    Send(Box<SendRequest>),
}

/// The result of an operation, in no version yet.
pub(super) enum Answer {
    Now(Box<Payload>),
    /// When the turn of this message ends.
    Later(Accepted),
    Stream(Follower),
}

pub(super) enum Payload {
    /// With whether it ends a stream.
    Event(Event, bool),
    Task(Task),
    Page(TaskPage),
    Webhook(PushConfig),
    Webhooks(PushPage),
    Card(AgentCard),
    Nothing,
}

impl From<Payload> for Answer {
    fn from(payload: Payload) -> Self {
        Self::Now(Box::new(payload))
    }
}

pub(super) fn decode<T: DeserializeOwned>(params: &str) -> Result<T, ProtocolError> {
    if !params.trim_start().starts_with('{') {
        return Err(ProtocolError::field(
            "params",
            "must be a JSON object; over REST it is the body",
        ));
    }
    json::parse_naming(params).map_err(|(path, error)| {
        // Only a REST body can get here without being JSON.
        if !error.is_data() {
            return ErrorKind::Parse.with_message(format!("the body is not JSON: {error}"));
        }
        let field = if path.is_empty() || path == "." {
            "params".into()
        } else {
            path
        };
        // The position would be one within the parameters, not within the body.
        let error = error.to_string();
        ProtocolError::field(
            field,
            format!(
                "is not valid: {}",
                error.split(" at line ").next().unwrap_or_default()
            ),
        )
    })
}

fn needed(name: &str, value: Option<String>) -> Result<String, ProtocolError> {
    value.ok_or_else(|| ProtocolError::field(name, "is missing"))
}

impl Endpoint {
    pub(super) async fn dispatch(
        &self,
        (operation, version): (Operation, Version),
        params: Params<'_>,
        origin: CallContext,
        request: &Parts,
    ) -> Result<Answer, ProtocolError> {
        let send = match (params, operation) {
            (Params::Send(send), _) => send,
            (Params::Text(params), Operation::Send | Operation::Stream) => decode(params)?,
            (Params::Text(params), Operation::Get) => {
                let Target {
                    id, history_length, ..
                } = self.target(params)?;
                return Ok(Payload::Task(
                    self.engine
                        .get(&origin.caller, &needed("id", id)?, history_length)
                        .await?,
                )
                .into());
            }
            // Boxed, so that the usual calls do not pay for the size of these.
            (Params::Text(params), _) => {
                return Box::pin(self.dispatch_rare(operation, version, params, &origin, request))
                    .await;
            }
        };
        self.send(send, operation.streams(), version, origin).await
    }

    async fn send(
        &self,
        mut send: Box<SendRequest>,
        streams: bool,
        version: Version,
        origin: CallContext,
    ) -> Result<Answer, ProtocolError> {
        self.check_tenant(&send.tenant)?;
        let options = &mut send.configuration;
        let waits = !streams && !options.return_immediately && options.blocking != Some(false);
        let accepted = match options.task_push_notification_config.take() {
            Some(config) => {
                let watched = async {
                    self.vet(Some(&config)).await?;
                    self.engine
                        .send_watched(origin, send, *config, version)
                        .await
                };
                Box::pin(watched).await?
            }
            None => self.engine.send(&origin, send, waits).await?,
        };
        Ok(match (streams, waits) {
            (true, _) => Answer::Stream(accepted.follow()),
            (_, true) => Answer::Later(accepted),
            _ => Payload::Event(accepted.now(), false).into(),
        })
    }

    async fn dispatch_rare(
        &self,
        operation: Operation,
        version: Version,
        params: &str,
        origin: &CallContext,
        request: &Parts,
    ) -> Result<Answer, ProtocolError> {
        let (engine, caller) = (&self.engine, &origin.caller);
        let target = self.target(params)?;
        let payload = match operation {
            Operation::Subscribe => {
                return Ok(Answer::Stream(
                    engine.subscribe(caller, &needed("id", target.id)?).await?,
                ));
            }
            Operation::Cancel => {
                Payload::Task(engine.cancel(caller, &needed("id", target.id)?).await?)
            }
            Operation::List => {
                Payload::Page(engine.list(caller, decode::<ListTasks>(params)?).await?)
            }
            Operation::ExtendedCard => {
                let interfaces = self.interfaces(request).ok_or_else(|| {
                    ErrorKind::InvalidRequest.with_message("the request has no valid Host header")
                })?;
                Payload::Card(engine.config.cards.extended(caller, interfaces)?)
            }
            Operation::SetPush => {
                self.vet(None).await?;
                let config = match version {
                    Version::Current => decode(params)?,
                    Version::Legacy => decode::<NestedPushConfig>(params)?.into(),
                };
                self.vet(Some(&config)).await?;
                Payload::Webhook(engine.set_webhook(caller, config, version).await?)
            }
            _ => {
                self.vet(None).await?;
                let (task, id) = match version {
                    Version::Current => (needed("taskId", target.task_id)?, target.id),
                    Version::Legacy => {
                        (needed("id", target.id)?, target.push_notification_config_id)
                    }
                };
                match operation {
                    Operation::ListPush => Payload::Webhooks(
                        engine
                            .webhooks(caller, &task, target.page_size, target.page_token)
                            .await?,
                    ),
                    Operation::GetPush if version == Version::Legacy => {
                        Payload::Webhook(engine.webhook(caller, &task, id.as_deref()).await?)
                    }
                    Operation::GetPush => Payload::Webhook(
                        engine
                            .webhook(caller, &task, Some(&needed("id", id)?))
                            .await?,
                    ),
                    _ => engine
                        .delete_webhook(caller, &task, &needed("id", id)?)
                        .await
                        .map(|()| Payload::Nothing)?,
                }
            }
        };
        Ok(payload.into())
    }

    fn target(&self, params: &str) -> Result<Target, ProtocolError> {
        let target: Target = decode(params)?;
        self.check_tenant(&target.tenant).map(|()| target)
    }

    /// A tenant only routes, so one that names another agent has come to the wrong place.
    fn check_tenant(&self, given: &Option<String>) -> Result<(), ProtocolError> {
        match (given, &self.engine.config.tenant) {
            (Some(given), Some(own)) if given != own => Err(ProtocolError::field(
                "tenant",
                format!("is {:?}, but this interface serves {own:?}", excerpt(given)),
            )),
            _ => Ok(()),
        }
    }

    /// Whether webhooks are offered, and this one is allowed.
    async fn vet(&self, config: Option<&PushConfig>) -> Result<(), ProtocolError> {
        let policy = self.engine.webhook_policy()?;
        match config {
            Some(config) => policy.check(config).await,
            None => Ok(()),
        }
    }
}
