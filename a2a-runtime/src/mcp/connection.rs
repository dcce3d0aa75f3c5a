//! One session with a server, or one run of a child: the handshake, and the list of tools.

use std::error::Error as StdError;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationCapability,
    FormElicitationCapability, Implementation, PaginatedRequestParams, ProtocolVersion, Tool,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, ClientServiceExt,
    RequestContext, RunningService,
};
use rmcp::{ClientHandler, ErrorData, Peer, RoleClient, ServiceError};

use super::MOST_BYTES;
use super::command::Lifeline;
use super::exchange::OpenCalls;
use super::http::HttpError;
use super::secrets::Secrets;
use super::server::Endpoint;
use crate::error::{chain, describe};
use crate::protocol::json;

const MOST_PAGES: usize = 1000;
/// A server can say that its list keeps for longer, but a change should not take a day to show.
const LONGEST_CACHING: Duration = Duration::from_secs(60);

pub(super) type ToolList = Arc<[Tool]>;

pub(super) struct Connection {
    service: RunningService<RoleClient, Handler>,
    _child: Option<Lifeline>,
    /// A request has failed in a way that may be the end of the session.
    is_suspect: AtomicBool,
}

/// What a server can ask of us.
struct Handler(Arc<OpenCalls>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        // Not by URL: what one caller signed in to there would serve all, who share our credential.
        let forms = ElicitationCapability::new().with_form(FormElicitationCapability::new());
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation = Some(forms);
        let us = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        ClientConfig::new(capabilities, us)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.0.ask(request, context).await
    }
}

impl Connection {
    /// Speaks the newest revision that the server does. An error may hold a secret.
    pub(super) async fn open(endpoint: &Endpoint, secrets: &Secrets) -> Result<Self, String> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let either = ClientLifecycleMode::Auto {
            preferred_versions: preferred_versions.clone(),
            legacy_version: None,
        };
        let error = match Self::shake_hands(endpoint, secrets, either).await {
            Ok(connection) => return Ok(connection),
            Err(error) => error,
        };
        let second_try = match error.downcast_ref() {
            None => return Err(cause_of(&*error)),
            Some(ClientInitializeError::LegacyFallbackFailed { fallback, .. }) => {
                return Err(cause_of(&**fallback));
            }
            // A new server that is slow to start is taken for an old one, and refuses that.
            Some(ClientInitializeError::JsonRpcError(_)) => {
                ClientLifecycleMode::Discover { preferred_versions }
            }
            // Some old servers end, or answer with a 500, when they get a method that they lack.
            Some(_) => ClientLifecycleMode::Initialize,
        };
        let connection = Self::shake_hands(endpoint, secrets, second_try).await;
        connection.map_err(|_| cause_of(&*error))
    }

    async fn shake_hands(
        endpoint: &Endpoint,
        secrets: &Secrets,
        mode: ClientLifecycleMode,
    ) -> crate::Result<Self> {
        let handler = Handler(Arc::default());
        let mut child = None;
        let service = match endpoint {
            Endpoint::Http(address) => handler.serve_with_lifecycle(address.open(), mode).await?,
            Endpoint::Command(program) => {
                let (streams, lifeline) = program.start(secrets)?;
                child = Some(lifeline);
                handler.serve_with_lifecycle(streams, mode).await?
            }
        };
        // A stale page would hide that the connection has failed.
        let caching = ClientCacheConfig::default()
            .with_max_ttl(LONGEST_CACHING)
            .with_serve_stale_on_error(false);
        service.set_response_cache_config(caching).await;
        Ok(Self {
            service,
            _child: child,
            is_suspect: AtomicBool::new(false),
        })
    }

    pub(super) fn peer(&self) -> &Peer<RoleClient> {
        self.service.peer()
    }

    pub(super) fn calls(&self) -> &Arc<OpenCalls> {
        &self.service.service().0
    }

    /// What the server calls itself.
    pub(super) fn server_name(&self) -> Option<String> {
        let info = self.peer().peer_info()?;
        Some(info.server_info.as_ref()?.name.clone())
    }

    pub(super) fn suspect(&self) {
        self.is_suspect.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_sound(&self) -> bool {
        !self.is_suspect.load(Ordering::Relaxed)
            && !self.peer().is_transport_closed()
            && !self.calls().is_spent()
    }

    /// All pages of the list. Getting them clears a suspicion. An error may hold a secret.
    pub(super) async fn list_tools(&self) -> Result<Vec<Tool>, String> {
        if !self.is_sound() {
            self.peer().clear_response_cache().await;
        }
        let mut tools = Vec::new();
        let mut bytes = 0;
        let mut cursor = None;
        for _ in 0..MOST_PAGES {
            let request = PaginatedRequestParams::default().with_cursor(cursor);
            let page = self.peer().list_tools(Some(request)).await;
            let page = page.map_err(|error| cause_of(&error))?;
            bytes += json::to_vec(&page).len();
            if bytes > MOST_BYTES {
                return Err(format!("its list of tools is over {MOST_BYTES} bytes"));
            }
            tools.extend(page.tools);
            cursor = page.next_cursor;
            if cursor.is_none() {
                self.is_suspect.store(false, Ordering::Relaxed);
                return Ok(tools);
            }
        }
        Err(format!("its list of tools has over {MOST_PAGES} pages"))
    }
}

/// The failure of HTTP behind an error of rmcp, if it is one.
pub(super) fn http_error<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a HttpError> {
    let mut error = error;
    if let Some(ClientInitializeError::TransportError { error: inner, .. }) = error.downcast_ref() {
        error = inner;
    }
    chain(error).find_map(|cause| cause.downcast_ref())
}

/// rmcp's own words name its types and hints for its own users, and leave out reqwest's causes.
pub(super) fn cause_of(error: &(dyn StdError + 'static)) -> String {
    match http_error(error) {
        Some(HttpError::Client(cause)) => return describe(cause),
        Some(other) => return describe(other),
        None => {}
    }
    if let Some(ServiceError::ResponseTooLarge { .. }) = error.downcast_ref() {
        return format!("its answer is over {MOST_BYTES} bytes");
    }
    match error.downcast_ref() {
        Some(
            ClientInitializeError::ConnectionClosed(_)
            | ClientInitializeError::TransportError { .. },
        ) => "it ended before it answered".into(),
        _ => describe(error),
    }
}
