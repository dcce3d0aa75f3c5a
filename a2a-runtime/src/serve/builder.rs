//! The builder and its settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;

use super::settings::Candidate;
use crate::admin::Admin;
use crate::agent::definition::{IntoAgent, Settings};
use crate::auth::Auth;
use crate::engine::AdmitHook;
use crate::handler::caller::Caller;
use crate::limits::Limits;
use crate::protocol::card::{AgentCard, Extension, Provider};
use crate::store::StoreChoice;

/// Serves an agent, or an `Arc` of one. End the builder with `.await`, [`bind`](Serve::bind) or
/// [`mount`](Serve::mount).
pub fn serve(agent: impl IntoAgent) -> Serve {
    Serve {
        agents: vec![Candidate::new(&agent.into_agent())],
        ..Serve::empty()
    }
}

/// Serves every agent that is marked `#[a2a_agent(register)]`, each under `/<id>/`, and lists
/// them at `/`.
pub fn serve_all() -> Serve {
    Serve {
        with_registered: true,
        ..Serve::empty()
    }
}

type CardEdit = Box<dyn Fn(&mut AgentCard) + Send + Sync>;
type MakeRoutes = Box<dyn FnOnce(Admin) -> Router + Send + Sync>;

/// The settings of a server. They win over the environment, which wins over the attribute.
///
/// Awaiting it listens until Ctrl-C or SIGTERM, prints the addresses, and installs a log
/// subscriber if the program has none.
#[must_use = "nothing is served until this is awaited, bound or mounted"]
pub struct Serve {
    pub(crate) agents: Vec<Candidate>,
    pub(super) with_registered: bool,
    pub(super) card_edits: Vec<CardEdit>,
    /// A setting that was used and fits only one agent.
    pub(super) single_agent_setting: Option<&'static str>,
    pub(super) settings: Settings,
    pub(super) addr: Option<String>,
    pub(super) store: Option<StoreChoice>,
    pub(crate) auth: Option<Auth>,
    pub(super) admit: Option<AdmitHook>,
    #[cfg(feature = "push")]
    pub(super) push: Option<crate::push::Push>,
    #[cfg(feature = "grpc")]
    pub(super) offers_grpc: bool,
    #[cfg(feature = "signing")]
    pub(super) signing_keys: Vec<crate::signing::sign::SigningKey>,
    pub(super) retention: Option<Duration>,
    pub(super) timeout: Option<Duration>,
    pub(super) answer_in_context: Option<bool>,
    pub(super) tenant: Option<String>,
    pub(super) cors: Vec<String>,
    pub(super) routes: Vec<MakeRoutes>,
    pub(super) limits: Limits,
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

impl Serve {
    fn empty() -> Self {
        Self {
            agents: Vec::new(),
            with_registered: false,
            card_edits: Vec::new(),
            single_agent_setting: None,
            settings: Settings::default(),
            addr: None,
            store: None,
            auth: None,
            admit: None,
            #[cfg(feature = "push")]
            push: None,
            #[cfg(feature = "grpc")]
            offers_grpc: false,
            #[cfg(feature = "signing")]
            signing_keys: Vec::new(),
            retention: None,
            timeout: None,
            answer_in_context: None,
            tenant: None,
            cors: Vec::new(),
            routes: Vec::new(),
            limits: Limits::default(),
        }
    }

    fn set_on_card<T: Clone + Send + Sync + 'static>(
        mut self,
        key: &'static str,
        value: T,
        field: fn(&mut AgentCard) -> &mut T,
    ) -> Self {
        self.single_agent_setting = Some(key);
        self.card_edits
            .push(Box::new(move |card| field(card).clone_from(&value)));
        self
    }

    /// Adds an agent. Each is then served under `/<id>/`, with its own card and data.
    pub fn and(mut self, other: impl IntoAgent) -> Self {
        self.agents.push(Candidate::new(&other.into_agent()));
        self
    }

    /// The name on the card. It does not change the agent's id.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.set_on_card("name", name.into(), |card| &mut card.name)
    }

    /// The description on the card.
    pub fn description(self, description: impl Into<String>) -> Self {
        self.set_on_card("description", description.into(), |card| {
            &mut card.description
        })
    }

    /// The version on the card.
    pub fn version(self, version: impl Into<String>) -> Self {
        self.set_on_card("version", version.into(), |card| &mut card.version)
    }

    /// The address of the agent's documentation.
    pub fn documentation_url(self, url: impl Into<String>) -> Self {
        self.set_on_card("documentation_url", Some(url.into()), |card| {
            &mut card.documentation_url
        })
    }

    /// The address of the agent's icon.
    pub fn icon_url(self, url: impl Into<String>) -> Self {
        self.set_on_card("icon_url", Some(url.into()), |card| &mut card.icon_url)
    }

    /// The media types that the agent takes. `image/*` and `*/*` work.
    pub fn input_modes(self, modes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set_on_card("input_modes", strings(modes), |card| {
            &mut card.default_input_modes
        })
    }

    /// The media types that the agent returns.
    pub fn output_modes(self, modes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.set_on_card("output_modes", strings(modes), |card| {
            &mut card.default_output_modes
        })
    }

    /// Who runs the agent.
    pub fn provider(mut self, organization: impl Into<String>, url: impl Into<String>) -> Self {
        let provider = Provider::new(organization, url);
        self.card_edits
            .push(Box::new(move |card| card.provider = Some(provider.clone())));
        self
    }

    /// Declares a protocol extension. A required one is demanded of every request.
    pub fn extension(mut self, extension: Extension) -> Self {
        self.card_edits.push(Box::new(move |card| {
            card.capabilities.extensions.push(extension.clone())
        }));
        self
    }

    /// The path of the endpoint (`A2A_MOUNT_PATH`): `/invoke`.
    pub fn mount_path(mut self, path: impl Into<String>) -> Self {
        self.settings.mount_path = Some(path.into());
        self
    }

    /// The endpoint's address as callers reach it (`A2A_PUBLIC_INVOKE_URL`). By default it comes
    /// from each request's `Host`.
    pub fn public_url(mut self, url: impl Into<String>) -> Self {
        self.settings.public_url = Some(url.into());
        self
    }

    /// `auto`, a tape for each task, or `fixed`, one for each caller (`A2A_TAPE_MODE`).
    pub fn tape_mode(mut self, mode: impl Into<String>) -> Self {
        self.settings.tape_mode = Some(mode.into());
        self
    }

    /// The start of each `auto` tape's name (`A2A_TAPE_PREFIX`): `a2a`.
    pub fn tape_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.settings.tape_prefix = Some(prefix.into());
        self
    }

    /// The name of the `fixed` tape (`A2A_TAPE_NAME`): `default`.
    pub fn tape_name(mut self, name: impl Into<String>) -> Self {
        self.settings.tape_name = Some(name.into());
        self
    }

    /// Where to listen (`A2A_ADDR`): `127.0.0.1:8080`. `:8080` means all interfaces, and port 0
    /// any free one. An address with no port, such as `0.0.0.0`, takes `PORT`, or else 8080.
    pub fn addr(mut self, addr: impl ToString) -> Self {
        self.addr = Some(addr.to_string());
        self
    }

    /// Where tasks are kept (`A2A_STORE`): `"memory"`, a SQLite path or a `postgres://` URL. The
    /// default is `.a2a/<id>.db`.
    pub fn store(mut self, store: impl Into<StoreChoice>) -> Self {
        self.store = Some(store.into());
        self
    }

    /// How callers sign in (`A2A_BEARER_TOKEN` for a single token). By default they do not.
    pub fn auth(mut self, auth: impl Into<Auth>) -> Self {
        self.auth = Some(auth.into());
        self
    }

    /// Asks `check` before each new task, with its caller and the id of its skill. `Err(pause)`
    /// refuses the message with status 429, and tells the caller to wait that long.
    ///
    /// `check` is cloned for each call, so keep its state in an `Arc`.
    pub fn admit<F, Check>(mut self, check: F) -> Self
    where
        F: FnOnce(Caller, String) -> Check + Clone + Send + Sync + 'static,
        Check: Future<Output = Result<(), Duration>> + Send + 'static,
    {
        self.admit = Some(Arc::new(move |caller, skill| {
            Box::pin(check.clone()(caller, skill))
        }));
        self
    }

    /// Offers push notifications.
    #[cfg(feature = "push")]
    pub fn push(mut self, push: crate::push::Push) -> Self {
        self.push = Some(push);
        self
    }

    /// Also serves gRPC, on the same port, and lists it on the card. Google ADK's client refuses
    /// such a card.
    #[cfg(feature = "grpc")]
    pub fn grpc(mut self) -> Self {
        self.offers_grpc = true;
        self
    }

    /// Signs the card, so that clients can tell that it is yours and unchanged. To rotate keys,
    /// call this for each one. It needs a [`public_url`](Self::public_url).
    #[cfg(feature = "signing")]
    pub fn sign_card(mut self, key: crate::signing::sign::SigningKey) -> Self {
        self.signing_keys.push(key);
        self
    }

    /// Deletes conversations that have been idle for this long. By default all are kept.
    pub fn retention(mut self, idle: Duration) -> Self {
        self.retention = Some(idle);
        self
    }

    /// Fails a task whose handlers have run for this long in all. Waiting does not count.
    pub fn timeout(mut self, running: Duration) -> Self {
        self.timeout = Some(running);
        self
    }

    /// Lets chat front ends, which send a `contextId` and never a `taskId`, answer questions
    /// (`A2A_ANSWER_IN_CONTEXT`). Such a message then answers its context's latest task if that
    /// waits. By default it starts a new task, as the spec says.
    pub fn answer_in_context(mut self, is_on: bool) -> Self {
        self.answer_in_context = Some(is_on);
        self
    }

    /// A value for the card's interfaces that clients repeat in each request, for a gateway to
    /// route by. It proves nothing.
    pub fn tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Lets pages from these origins, such as `https://app.example.com` or `*`, call the agent.
    pub fn cors(mut self, origins: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cors = strings(origins);
        self
    }

    /// Serves routes of your own beside the agent's, such as a webhook that signals a flow.
    ///
    /// They are outside [`auth`](Self::auth), so each has to verify its sender itself.
    pub fn routes(mut self, make: impl FnOnce(Admin) -> Router + Send + Sync + 'static) -> Self {
        self.routes.push(Box::new(make));
        self
    }

    /// Changes limits: `.limits(|limits| limits.request_bytes = 64 << 20)`.
    pub fn limits(mut self, change: impl FnOnce(&mut Limits)) -> Self {
        change(&mut self.limits);
        self
    }
}

impl fmt::Debug for Serve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agents: Vec<_> = self.agents.iter().map(|agent| &agent.catalog.id).collect();
        f.debug_struct("Serve")
            .field("agents", &agents)
            .finish_non_exhaustive()
    }
}
