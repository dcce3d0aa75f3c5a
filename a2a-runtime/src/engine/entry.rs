//! The engine's one entry. A binding decodes a [`Request`], passes it to [`Engine::handle`], and
//! encodes the [`Response`].

use std::sync::Arc;

use super::follow::{Accepted, Follower};
use super::{CallContext, Engine};
use crate::protocol::error::{ProtocolError, excerpt};
use crate::protocol::operation::{OperationResult, Request};
use crate::protocol::request::SendRequest;

pub(crate) enum Response {
    /// Boxed, because a card is ten times the size of the other variants.
    Ready(Box<OperationResult>),
    /// The result comes when the message's turn ends. That can take hours, so the binding may
    /// have to keep its connection alive meanwhile.
    Pending(Accepted),
    Stream(Follower),
}

impl From<OperationResult> for Response {
    fn from(result: OperationResult) -> Self {
        Self::Ready(Box::new(result))
    }
}

impl Engine {
    /// Applies the agent's policy to a request, and carries it out.
    pub(crate) async fn handle(
        self: &Arc<Self>,
        context: &CallContext,
        request: Request,
    ) -> Result<Response, ProtocolError> {
        let response = self.dispatch(context, request).await;
        response.inspect_err(|error| self.count_error(error))
    }

    /// [`handle`](Self::handle) counts the errors that it returns. A binding reports here those
    /// that arise before or after it, such as a body that cannot be decoded.
    #[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
    pub(crate) fn count_error(&self, error: &ProtocolError) {
        #[cfg(feature = "metrics")]
        {
            let agent = self.catalog.id.clone();
            let reason = error.kind.codes().reason;
            metrics::counter!("a2a_errors_total", "agent" => agent, "reason" => reason)
                .increment(1);
        }
    }

    /// A future is as large as its largest branch. The rarer operations are boxed, so that a send
    /// does not pay for their size.
    async fn dispatch(
        self: &Arc<Self>,
        context: &CallContext,
        request: Request,
    ) -> Result<Response, ProtocolError> {
        self.check_required_extensions(context)?;
        self.check_tenant(request.tenant())?;
        let caller = &context.caller;
        let result = match request {
            Request::Send(send) => {
                let is_blocking = !send.configuration.return_immediately;
                let place = is_blocking
                    .then(|| self.admit_waiting_send(caller, &send))
                    .transpose()?;
                let mut accepted = self.accept_message(context, send, is_blocking).await?;
                accepted.place = place;
                if is_blocking {
                    return Ok(Response::Pending(accepted));
                }
                OperationResult::Event(accepted.now())
            }
            Request::Stream(send) => {
                let place = self.admit_waiting_send(caller, &send)?;
                let mut accepted = self.accept_message(context, send, false).await?;
                accepted.place = Some(place);
                return Ok(Response::Stream(accepted.follow()));
            }
            Request::Subscribe(task) => {
                let follower = Box::pin(self.subscribe(caller, task.id()?)).await?;
                return Ok(Response::Stream(follower));
            }
            Request::GetTask(task) => {
                OperationResult::Task(self.get(caller, task.id()?, task.history_length).await?)
            }
            Request::ListTasks(query) => {
                OperationResult::TaskPage(Box::pin(self.list(caller, *query)).await?)
            }
            Request::CancelTask(task) => {
                OperationResult::Task(Box::pin(self.cancel(caller, task.id()?)).await?)
            }
            Request::GetExtendedCard { interfaces, .. } => {
                OperationResult::Card(self.config.cards.extended(caller, interfaces)?)
            }
            Request::SetWebhook(..)
            | Request::GetWebhook(_)
            | Request::ListWebhooks(_)
            | Request::DeleteWebhook(_) => {
                cfg_select! {
                    feature = "push" => Box::pin(self.handle_webhook_request(caller, request)).await?,
                    _ => return Err(super::webhook_policy::not_offered()),
                }
            }
        };
        Ok(result.into())
    }

    async fn accept_message(
        self: &Arc<Self>,
        context: &CallContext,
        mut send: Box<SendRequest>,
        is_blocking: bool,
    ) -> Result<Accepted, ProtocolError> {
        match send.configuration.webhook.take() {
            #[cfg(not(feature = "push"))]
            Some(_) => Err(super::webhook_policy::not_offered()),
            #[cfg(feature = "push")]
            Some(webhook) => Box::pin(self.send_with_webhook(context, send, webhook)).await,
            None => self.send(context, send, is_blocking, None).await,
        }
    }

    /// A tenant only routes, so a request that names another one has come to the wrong place.
    fn check_tenant(&self, given: Option<&str>) -> Result<(), ProtocolError> {
        if let Some(given) = given
            && let Some(own) = &self.config.tenant
            && given != own
        {
            let fault = format!("is {:?}, but this interface serves {own:?}", excerpt(given));
            return Err(ProtocolError::field("tenant", fault));
        }
        Ok(())
    }
}
