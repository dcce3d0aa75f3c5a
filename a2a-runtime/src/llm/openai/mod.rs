//! OpenAI's chat completions, as the many servers that offer them really speak them.

mod messages;
mod quirks;
mod reply;
mod request;
mod text_chunk;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use reqwest::Response;
use tokio::time::timeout;

use self::quirks::Quirk;
use self::reply::Reply;
use self::text_chunk::TextChunks;
use super::endpoint::{Endpoint, REPLY_BYTES};
use super::refusal::{Refusal, final_error, retryable};
use super::{Completion, Model, ModelError, Prompt, Tokens};
use crate::error::Result;
use crate::outbound;
use crate::protocol::json;
use crate::sync::lock;

const DONE: &str = "[DONE]";

pub(super) struct OpenAi {
    endpoint: Endpoint,
    /// What the server's refusals have taught so far.
    quirks: Mutex<BTreeSet<Quirk>>,
}

impl Model for OpenAi {
    fn name(&self) -> Option<&str> {
        Some(&self.endpoint.name)
    }

    async fn complete(&self, prompt: &Prompt, tokens: &mut Tokens<'_>) -> Result<Completion> {
        let outcome = match self.negotiate(prompt).await {
            Ok(response) => self.read(response, prompt, tokens).await,
            Err(error) => Err(error),
        };
        Ok(outcome.map_err(|error| self.endpoint.without_secrets(&error))?)
    }
}

impl OpenAi {
    pub(super) fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            quirks: Mutex::default(),
        }
    }

    /// Sends the prompt, and again in another form for as long as a refusal shows a new quirk.
    async fn negotiate(&self, prompt: &Prompt) -> Result<Response, ModelError> {
        let Endpoint { name, options, .. } = &self.endpoint;
        let mut quirks = lock(&self.quirks).clone();
        loop {
            let request = Bytes::from(request::build(prompt, name, options, &quirks));
            let response = self.post(request.clone(), prompt).await?;
            if response.status().is_success() {
                // A refusal can be misread, so a quirk is kept only once it has helped.
                lock(&self.quirks).append(&mut quirks);
                return Ok(response);
            }
            let refusal = Refusal::read(response, &self.endpoint).await;
            let Some(quirk) = quirks::diagnose(&refusal, &request, &quirks) else {
                return Err(refusal.into_error(prompt));
            };
            tracing::debug!(?quirk, "the model's server wants another form of request");
            quirks.insert(quirk);
        }
    }

    async fn post(&self, body: Bytes, prompt: &Prompt) -> Result<Response, ModelError> {
        let mut request = self.endpoint.http.post(self.endpoint.url.clone());
        request = request.headers(self.endpoint.headers.clone());
        if let Some(traceparent) = &prompt.traceparent {
            request = request.header("traceparent", traceparent);
        }
        if let Some(tracestate) = &prompt.tracestate {
            request = request.header("tracestate", tracestate);
        }
        let sending = request.body(body).send();
        let idle = self.endpoint.idle_timeout;
        match timeout(idle, sending).await {
            Ok(sent) => sent.map_err(|error| retryable(error.without_url())),
            Err(_) => Err(retryable(format!("no answer came for {idle:?}"))),
        }
    }

    async fn read(
        &self,
        response: Response,
        prompt: &Prompt,
        tokens: &mut Tokens<'_>,
    ) -> Result<Completion, ModelError> {
        let mut chunks = self.chunks(response).await?;
        let mut reply = Reply::default();
        let mut text_chunks = TextChunks::default();
        while let Some(chunk) = chunks.next().await {
            let chunk = match chunk {
                Ok(chunk) => chunk,
                // Only the usage can still be missing.
                Err(_) if reply.has_finished() => break,
                Err(error) => return Err(retryable(error)),
            };
            if chunk.trim() == DONE {
                // A connection can be used again only if its body was read to the end.
                tokio::spawn(timeout(Duration::from_secs(1), chunks.take(1).count()));
                reply.mark_done();
                break;
            }
            if let Some(text) = text_chunks.read(&chunk) {
                reply.count_text(&text)?;
                tokens.send(&text).await.map_err(final_error)?;
                continue;
            }
            let chunk = json::value_in(&chunk)
                .map_err(|error| final_error(format!("its reply is not JSON: {error}")))?;
            if let Some(refusal) = Refusal::in_chunk(&chunk) {
                return Err(refusal.into_error(prompt));
            }
            let text = reply.add(&chunk)?;
            tokens.send(&text).await.map_err(final_error)?;
            reply.check_ending(&chunk)?;
        }
        reply.into_completion(&self.endpoint.name)
    }

    /// The answer of a server that does not stream is one chunk.
    async fn chunks(
        &self,
        response: Response,
    ) -> Result<BoxStream<'static, Result<String>>, ModelError> {
        if outbound::is_event_stream(&response) {
            return Ok(outbound::events(
                response,
                REPLY_BYTES,
                self.endpoint.idle_timeout,
            ));
        }
        let body = outbound::read_body(response, REPLY_BYTES, self.endpoint.idle_timeout).await;
        let body = String::from_utf8_lossy(&body.map_err(retryable)?).into_owned();
        Ok(stream::iter([Ok(body), Ok(DONE.into())]).boxed())
    }
}
