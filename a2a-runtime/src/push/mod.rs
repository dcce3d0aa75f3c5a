//! Floor 4: delivering a task's events to its webhooks, in order and at least once.

mod guard;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use futures_util::future::BoxFuture;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use self::guard::{Guard, NOT_PUBLIC};
use crate::engine::Engine;
use crate::engine::webhook_policy::WebhookPolicy;
use crate::error::{BoxError, Error, FailureKind, describe};
use crate::limits::MAX_KEY_BYTES;
use crate::log::entry::{LogEntry, Record, TaskLog, state_of};
use crate::log::events::{events, streamed_text};
use crate::log::fold::{View, fold};
use crate::outbound;
use crate::protocol::error::ProtocolError;
use crate::protocol::json;
use crate::protocol::legacy::Legacy;
use crate::protocol::media;
use crate::protocol::request::PushConfig;
use crate::report::report;
use crate::store::{Claim, StoreError};
use crate::sync::lock;
use crate::task::handle::OpenTasks;

const DELIVERY_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than a delivery, so that a webhook has one sender at a time.
const LEASE: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(250);
/// Webhooks that are claimed at once, those that are being posted to, and those of one origin.
const CLAIMS: usize = 2048;
const POSTS: usize = 256;
const POSTS_TO_ONE: usize = 32;
/// A claim that gets no turn in this time is put back for as long. With a delivery it fits a lease.
const TURN_WAIT: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// With these pauses, a little over an hour.
const TRIES: u32 = 24;
const LONGEST_FIELD: usize = 8192;

/// Turns on push notifications. Targets that are not on the public internet are refused.
#[derive(Clone, Debug, Default)]
pub struct Push {
    allowed_hosts: Vec<String>,
}

impl Push {
    /// Allows public targets only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Allows one private or loopback host, on any port, by the name or address that URLs give it.
    #[must_use]
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.allowed_hosts.push(host.into());
        self
    }
}

pub(crate) struct Sender {
    guard: Guard,
    client: reqwest::Client,
    posts: Semaphore,
    origins: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl WebhookPolicy for Sender {
    fn check<'a>(&'a self, config: &'a PushConfig) -> BoxFuture<'a, Result<(), ProtocolError>> {
        Box::pin(self.check_webhook(config))
    }
}

impl Sender {
    pub(crate) fn new(push: &Push) -> Result<Arc<Self>, Error> {
        let host = |given: &String| {
            let given = given.trim();
            let bracketed = given
                .parse::<std::net::Ipv6Addr>()
                .map_or(given.into(), |address| format!("[{address}]"));
            // With a port of our own, a host that has one does not parse.
            let url = Url::parse(&format!("http://{bracketed}:1"))
                .ok()
                .filter(|url| url.port() == Some(1) && !given.contains(['@', '*', '/']));
            let allowed =
                "a host is like \"hooks.internal\" or \"10.0.0.5\", with no port, path or wildcard";
            url.and_then(|url| url.host_str().map(String::from))
                .ok_or_else(|| Error::setting("`allow_host`", given, allowed))
        };
        let guard = Guard::new(
            push.allowed_hosts
                .iter()
                .map(host)
                .collect::<Result<_, _>>()?,
        );
        // A proxy would do the resolving, out of the guard's sight.
        let client = outbound::builder()
            .no_proxy()
            .dns_resolver(guard.clone())
            .timeout(DELIVERY_TIMEOUT)
            .build();
        let client = client
            .map_err(|error| Error::caused(FailureKind::Io, "cannot set up `push`", error))?;
        Ok(Arc::new(Self {
            guard,
            client,
            posts: Semaphore::new(POSTS),
            origins: Mutex::default(),
        }))
    }

    async fn check_webhook(&self, config: &PushConfig) -> Result<(), ProtocolError> {
        if config
            .id
            .as_ref()
            .is_some_and(|id| id.len() > MAX_KEY_BYTES)
        {
            return Err(ProtocolError::field(
                "id",
                format!("is over the limit of {MAX_KEY_BYTES} bytes"),
            ));
        }
        let (url, _) = self.target(config)?;
        let Some(name) = url.domain() else {
            return Ok(());
        };
        // A name that does not resolve now is checked when it does.
        match timeout(Duration::from_secs(2), self.guard.look_up(name)).await {
            Ok(Ok(None)) => Err(ProtocolError::field("url", NOT_PUBLIC)),
            _ => Ok(()),
        }
    }

    fn target(&self, config: &PushConfig) -> Result<(Url, HeaderMap), ProtocolError> {
        let url = outbound::parse_url("url", &config.url)
            .ok()
            .filter(|_| config.url.len() <= LONGEST_FIELD);
        let url = url.ok_or_else(|| {
            ProtocolError::field(
                "url",
                "must be an http or https URL with no password, of at most 8192 bytes",
            )
        })?;
        if self.guard.refuses_literal(&url) {
            return Err(ProtocolError::field("url", NOT_PUBLIC));
        }
        let secret = |field, text: &str| {
            let value = HeaderValue::try_from(text)
                .ok()
                .filter(|_| text.len() <= LONGEST_FIELD);
            let mut value = value.ok_or_else(|| {
                ProtocolError::field(
                    field,
                    "must fit in a header: no line break, at most 8192 bytes",
                )
            })?;
            value.set_sensitive(true);
            Ok(value)
        };
        let mut headers = HeaderMap::new();
        if let Some(token) = &config.token {
            // Python and JS look for the first name, Go for the second.
            headers.insert("x-a2a-notification-token", secret("token", token)?);
            headers.insert("a2a-notification-token", secret("token", token)?);
        }
        if let Some(authentication) = &config.authentication {
            if reqwest::header::HeaderName::try_from(&authentication.scheme).is_err() {
                return Err(ProtocolError::field(
                    "authentication.scheme",
                    "must be one word, such as Bearer",
                ));
            }
            if let Some(credentials) = &authentication.credentials {
                headers.insert(
                    AUTHORIZATION,
                    secret(
                        "authentication.credentials",
                        &format!("{} {credentials}", authentication.scheme),
                    )?,
                );
            }
        }
        Ok((url, headers))
    }

    /// The store is the queue, so a waiting task costs nothing and a restart loses nothing.
    pub(crate) async fn run(self: Arc<Self>, engine: Weak<Engine>) {
        let senders = Arc::new(Semaphore::new(CLAIMS));
        while let Some(engine) = engine.upgrade().filter(|engine| !engine.tasks.is_closed()) {
            let (tasks, agent) = (engine.tasks.clone(), engine.catalog.id.clone());
            drop(engine);
            match tasks
                .store
                .claim_webhooks(&agent, senders.available_permits(), LEASE)
                .await
            {
                Ok(claims) => {
                    for claim in claims {
                        let (sender, tasks, permit) = (
                            self.clone(),
                            tasks.clone(),
                            senders.clone().try_acquire_owned(),
                        );
                        tokio::spawn(async move {
                            // If the store fails, the lease lapses and the claim is made again.
                            let _ = sender.deliver_in_turn(&tasks, claim).await;
                            drop(permit);
                            tasks.pushed.notify_one();
                        });
                    }
                }
                Err(StoreError::Closed) => return,
                Err(error) => {
                    tasks.report_fault(&agent, "cannot look for webhooks", &error.to_string())
                }
            }
            let _ = timeout(POLL, tasks.pushed.notified()).await;
        }
    }

    /// Each origin has its own share of the connections, so a silent one holds up only itself.
    async fn deliver_in_turn(&self, tasks: &OpenTasks, claim: Claim) -> Result<(), StoreError> {
        let share = {
            let origin = Url::parse(claim.webhook.config.url.trim())
                .map(|url| url.origin().ascii_serialization());
            let mut origins = lock(&self.origins);
            if origins.len() > 2 * CLAIMS {
                origins.retain(|_, share| share.strong_count() > 0);
            }
            let known = origins.entry(origin.unwrap_or_default()).or_default();
            let share = known
                .upgrade()
                .unwrap_or_else(|| Arc::new(Semaphore::new(POSTS_TO_ONE)));
            *known = Arc::downgrade(&share);
            share
        };
        match timeout(TURN_WAIT, async {
            (share.acquire().await, self.posts.acquire().await)
        })
        .await
        {
            Ok(_turn) => self.deliver(tasks, claim).await,
            Err(_) => tasks
                .store
                .save_claim(&claim, TURN_WAIT, false)
                .await
                .map(drop),
        }
    }

    async fn deliver(&self, tasks: &OpenTasks, mut claim: Claim) -> Result<(), StoreError> {
        let (store, webhook) = (&tasks.store, claim.webhook.clone());
        let cursor = webhook.cursor.unwrap_or_default();
        let Some(mut log) = store.read(&webhook.scope, webhook.task, cursor).await? else {
            return Ok(());
        };
        let mut first = cursor;
        // Earlier entries are read only where an event repeats them.
        if cursor > 0
            && (webhook.legacy
                || log
                    .entries
                    .iter()
                    .any(|entry| matches!(entry.record, Record::Close { .. })))
        {
            (log, first) = (
                store
                    .read(&webhook.scope, webhook.task, 0)
                    .await?
                    .unwrap_or(log),
                0,
            );
        }
        let pushed: Vec<_> = ((cursor - first) as usize..log.entries.len())
            .filter(|place| log.entries[*place].record.is_pushed())
            .collect();
        let mut holds = false;
        for place in pushed {
            for body in bodies(&log, place, webhook.legacy) {
                // Also stops us once the webhook is deleted.
                if std::mem::replace(&mut holds, true)
                    && !store.save_claim(&claim, LEASE, false).await?
                {
                    return Ok(());
                }
                if let Err(error) = self.post(&webhook.config, webhook.legacy, body).await {
                    claim.failures += 1;
                    if claim.failures >= TRIES {
                        report(
                            &webhook.scope.agent,
                            Some(webhook.task),
                            "gave up on a webhook",
                            &describe(&*error),
                        );
                        return store
                            .delete_webhook(&webhook.scope, webhook.task, &webhook.id)
                            .await;
                    }
                    tracing::warn!(task = %webhook.task, cause = describe(&*error), "a webhook failed, and will be tried again");
                    let pause = FIRST_PAUSE
                        .saturating_mul(1 << (claim.failures - 1))
                        .min(LONGEST_PAUSE);
                    return store.save_claim(&claim, pause, false).await.map(drop);
                }
            }
            (claim.webhook.cursor, claim.failures) = (Some(first + place as u64 + 1), 0);
        }
        claim.webhook.cursor = Some(first + log.entries.len() as u64);
        store
            .save_claim(&claim, Duration::ZERO, state_of(&log.entries).is_finished())
            .await
            .map(drop)
    }

    async fn post(&self, config: &PushConfig, legacy: bool, body: Vec<u8>) -> Result<(), BoxError> {
        let (url, headers) = self.target(config)?;
        let request = self.client.post(url).headers(headers).header(
            CONTENT_TYPE,
            if legacy { media::JSON } else { media::A2A_JSON },
        );
        // The address may itself be a secret.
        let response = request
            .body(body)
            .send()
            .await
            .map_err(reqwest::Error::without_url)?;
        let status = response.status();
        // Read, so that the connection can be used again.
        let _ = outbound::read_body(response, 16 << 10, DELIVERY_TIMEOUT).await;
        if status.is_success() {
            Ok(())
        } else {
            Err(format!("the receiver answered {status}").into())
        }
    }
}

/// What is posted for one entry. 0.3 receivers expect the whole task each time.
fn bodies(log: &TaskLog, place: usize, legacy: bool) -> Box<dyn Iterator<Item = Vec<u8>> + Send> {
    let entries = &log.entries[..=place];
    let events = match &log.entries[place].record {
        _ if legacy => {
            return Box::new(
                [json::to_vec(&Legacy(&fold(
                    &log.info,
                    entries,
                    View::WHOLE,
                )))]
                .into_iter(),
            );
        }
        // The receiver has seen no chunk, so it gets the answer as a whole artifact.
        Record::Close { artifact } => {
            let text = streamed_text(entries, artifact, usize::MAX).unwrap_or_default();
            events(
                &log.info,
                &[LogEntry::now(Record::Artifact {
                    id: artifact.clone(),
                    parts: vec![text.into()],
                })],
            )
        }
        _ => events(&log.info, entries),
    };
    Box::new(events.map(|event| json::to_vec(&event)))
}
