//! The builder's three endings: `.await`, `bind` and `mount`.

use std::future::{IntoFuture, pending};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use futures_util::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::builder::{Serve, serve};
use super::listener;
use super::mounted::Mounted;
use crate::agent::definition::IntoAgent;
use crate::engine::Tapes;
use crate::environment::variable;
use crate::error::{Error, FailureKind};
use crate::protocol::card::WELL_KNOWN_AGENT_CARD_PATH;

/// A server that runs in the background, until [`shutdown`](Self::shutdown) or the end of the
/// tokio runtime.
#[derive(Debug)]
pub struct Server {
    addr: SocketAddr,
    stop: oneshot::Sender<()>,
    stopped: JoinHandle<()>,
}

impl Server {
    /// The base URL, such as `http://127.0.0.1:8080`, which is what a client connects to.
    pub fn url(&self) -> String {
        base_url(self.addr)
    }

    /// The address that it listens on.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }

    /// Stops accepting, gives running tasks their grace, settles the rest and closes the streams.
    pub async fn shutdown(self) {
        let _ = self.stop.send(());
        let _ = self.stopped.await;
    }

    fn spawn((listener, addr): (TcpListener, SocketAddr), mounted: Mounted, extra: Router) -> Self {
        let (stop, told) = oneshot::channel();
        let stop_signal = async {
            if told.await.is_err() {
                pending::<()>().await;
            }
        };
        Self {
            addr,
            stop,
            stopped: tokio::spawn(listener::run(listener, mounted, extra, stop_signal)),
        }
    }
}

fn base_url(mut addr: SocketAddr) -> String {
    if addr.ip().is_unspecified() {
        addr.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{addr}")
}

impl Serve {
    /// Starts listening, and returns the running server.
    pub async fn bind(self) -> Result<Server, Error> {
        let (listener, mounted) = self.listen().await?;
        warn_of_shared_tapes(&mounted);
        Ok(Server::spawn(listener, mounted, Router::new()))
    }

    /// Starts the agents without a listener, for your own axum app.
    pub async fn mount(self) -> Result<Mounted, Error> {
        self.start(false).await.inspect(warn_of_shared_tapes)
    }

    async fn listen(self) -> Result<((TcpListener, SocketAddr), Mounted), Error> {
        let addr = self
            .addr
            .clone()
            .map_or_else(|| variable("A2A_ADDR"), |addr| Ok(Some(addr)))?;
        let listener = listener::bind(addr.as_deref().unwrap_or("127.0.0.1:8080")).await?;
        let addr = listener
            .local_addr()
            .map_err(|error| Error::caused(FailureKind::Io, "cannot listen", error))?;
        Ok((
            (listener, addr),
            self.start(addr.ip().to_canonical().is_loopback()).await?,
        ))
    }

    async fn until_signal(self) -> Result<(), Error> {
        install_subscriber()?;
        let mut signals = Signals::new()
            .map_err(|error| Error::caused(FailureKind::Io, "cannot listen for signals", error))?;
        let (listener, mounted) = tokio::select! {
            started = self.listen() => started?,
            () = signals.next() => return Ok(()),
        };
        let (console, console_line) = console(&mounted, listener.1);
        say(&(banner(&mounted, listener.1) + &console_line));
        warn_of_shared_tapes(&mounted);
        let server = Server::spawn(listener, mounted, console);
        signals.next().await;
        say(
            "Shutting down once the running tasks have ended. Press Ctrl-C again to stop at once.\n",
        );
        tokio::select! {
            () = server.shutdown() => {}
            () = signals.next() => {}
        }
        Ok(())
    }
}

impl IntoFuture for Serve {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.until_signal())
    }
}

/// `agent.mount()`, the short form of `serve(agent).mount()`.
pub trait Mount: IntoAgent + Sized {
    /// Starts the agent without a listener, for your own axum app.
    fn mount(self) -> BoxFuture<'static, Result<Mounted, Error>> {
        Box::pin(serve(self).mount())
    }
}

impl<A: IntoAgent> Mount for A {}

/// The console shows every caller's tapes, so it exists only on a developer's own machine.
#[cfg_attr(not(feature = "console"), expect(unused_variables))]
fn console(mounted: &Mounted, addr: SocketAddr) -> (Router, String) {
    #[cfg(feature = "console")]
    if cfg!(debug_assertions)
        && mounted
            .0
            .endpoints
            .iter()
            .all(|endpoint| endpoint.engine.config.local)
    {
        let (router, path) = crate::console::router(mounted.0.endpoints.clone());
        return (router, format!("  console  {}{path}\n", base_url(addr)));
    }
    Default::default()
}

fn banner(mounted: &Mounted, addr: SocketAddr) -> String {
    let base = base_url(addr);
    let agents = mounted.0.endpoints.iter().map(|endpoint| {
        let invoke = endpoint.public_url.clone().unwrap_or_else(|| format!("{base}{}", endpoint.path()));
        format!(
            "{} is listening on {addr}\n  card     {base}{}{WELL_KNOWN_AGENT_CARD_PATH}\n  invoke   {invoke}\n  store    {}\n",
            endpoint.engine.catalog.about.name,
            endpoint.prefix,
            endpoint.engine.tasks.store.describe(),
        )
    });
    let reach = format!(
        "  reach    this machine only; set A2A_ADDR=:{} to listen on all interfaces\n",
        addr.port()
    );
    agents
        .chain(addr.ip().is_loopback().then_some(reach))
        .collect()
}

fn warn_of_shared_tapes(mounted: &Mounted) {
    for endpoint in mounted
        .0
        .endpoints
        .iter()
        .filter(|endpoint| endpoint.auth.is_none())
    {
        if let Tapes::Fixed { name } = &endpoint.engine.config.tapes {
            let agent = &endpoint.engine.catalog.id;
            say(&format!(
                "Note: all anonymous callers of `{agent}` share the fixed tape `{name}`, and so one conversation.\n"
            ));
        }
    }
}

/// Unlike `eprint!`, this does not panic when stderr is closed.
fn say(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn install_subscriber() -> Result<(), Error> {
    if tracing::dispatcher::has_been_set() {
        return Ok(());
    }
    // The span of each task costs a tenth of a small send, so it has to be asked for.
    let usual = Targets::new()
        .with_default(LevelFilter::INFO)
        .with_target("a2a_runtime::task", LevelFilter::WARN);
    let read = |given: String| {
        given.parse().map_err(|_| {
            Error::setting(
                "RUST_LOG",
                &given,
                "a filter is like \"info,a2a_runtime=debug\"",
            )
        })
    };
    let filter = variable("RUST_LOG")?.map_or(Ok(usual), read)?;
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr);
    let _ = tracing::subscriber::set_global_default(
        tracing_subscriber::registry().with(lines).with(filter),
    );
    Ok(())
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
        ]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
