//! Our own listener. `axum::serve` has no header timeout, no `TCP_NODELAY` and no deadline.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::header::HOST;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tower_service::Service;

use super::address::ADDR_SETTING;
use super::connection::{LAST_WRITES, OpenConnections};
use super::fallback;
use super::mounted::Mounted;
use crate::error::{Error, FailureKind};
use crate::http::{Endpoint, serve_json_rpc};
use crate::limits::Limits;

const BACKLOG: u32 = 4096;
const FOREIGN_HOST: &str = "This server is local, and the request's Host is not. To serve it \
    under another name, such as behind a proxy, set A2A_PUBLIC_INVOKE_URL.\n";

pub(super) struct Listener {
    socket: TcpListener,
    pub(super) addr: SocketAddr,
}

impl Listener {
    pub(super) fn bind(addr: SocketAddr) -> Result<Self, Error> {
        Self::open(addr).map_err(|error| {
            let message = format!("cannot listen on {addr}, which is {ADDR_SETTING}");
            Error::caused(FailureKind::Io, message, error)
        })
    }

    fn open(addr: SocketAddr) -> io::Result<Self> {
        let socket = match addr {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        // On Unix this lets a restart have its port at once. On Windows it would let two servers
        // have one port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(addr)?;
        let socket = socket.listen(BACKLOG)?;
        let addr = socket.local_addr()?;
        Ok(Self { socket, addr })
    }

    /// Serves until `stop`, and then shuts down.
    pub(super) async fn serve(
        self,
        mounted: Mounted,
        app: Option<App>,
        stop: impl Future<Output = ()>,
    ) {
        let Some(app) = app else {
            return;
        };
        // Each connection holds a receiver, so the channel closes when the last one has ended.
        let closing = watch::Sender::new(());
        // Connections are still accepted during the grace, so that a health check sees the 503.
        let run_and_stop = async {
            stop.await;
            mounted.shutdown().await;
        };
        tokio::select! {
            () = run_and_stop => {}
            () = self.accept_all(Arc::new(app), &closing) => {}
        }
        closing.send_replace(());
        let _ = timeout(LAST_WRITES, closing.closed()).await;
    }

    async fn accept_all(self, app: Arc<App>, closing: &watch::Sender<()>) {
        let mut connections = OpenConnections::new(app);
        loop {
            match self.socket.accept().await {
                Ok((stream, peer)) => connections.add(stream, peer, closing.subscribe()).await,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // The process is most likely out of file descriptors, so trying at once would spin.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    connections.make_room().await;
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

/// The URL under which this machine reaches an address that it listens on.
pub(super) fn base_url(mut addr: SocketAddr) -> String {
    if addr.ip().is_unspecified() {
        addr.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{addr}")
}

/// What every connection serves.
pub(super) struct App {
    router: Router,
    /// Each endpoint with its JSON-RPC path. Going round the router saves a tenth of what a small
    /// send costs.
    shortcuts: Vec<(String, Arc<Endpoint>)>,
    local: bool,
    pub(super) limits: Limits,
}

impl App {
    /// `None` if there is no agent.
    pub(super) fn new(mounted: &Mounted, extra_routes: Router) -> Option<Self> {
        let endpoints = mounted.endpoints();
        // All agents of a server have the same limits, and are local together.
        let config = &endpoints.first()?.engine.config;
        let router = mounted.router().merge(extra_routes);
        let mut shortcuts = Vec::new();
        // CORS is a layer of the router, so with it no request may go round.
        if mounted.0.cors.is_none() {
            for endpoint in endpoints {
                shortcuts.push((endpoint.path(), endpoint.clone()));
            }
        }
        Some(Self {
            router: fallback::add_to(router, mounted),
            shortcuts,
            local: config.local,
            limits: config.limits.clone(),
        })
    }

    #[cfg_attr(not(feature = "console"), expect(unused_variables))]
    pub(super) fn respond(
        &self,
        request: Request,
        peer: SocketAddr,
    ) -> BoxFuture<'static, Response> {
        if self.local && !is_addressed_to_this_machine(&request) {
            return Box::pin(async { (StatusCode::FORBIDDEN, FOREIGN_HOST).into_response() });
        }
        for (path, endpoint) in &self.shortcuts {
            if request.method() == Method::POST && request.uri().path() == path {
                return Box::pin(serve_json_rpc(endpoint.clone(), request));
            }
        }
        #[cfg(feature = "console")]
        let request = crate::console::with_peer(request, peer);
        let routed = self.router.clone().call(request);
        Box::pin(routed.map(IntoResponse::into_response))
    }
}

/// A web page can point its own DNS name at our loopback address, but its requests still carry
/// that name. HTTP/2 has it in the URI.
fn is_addressed_to_this_machine(request: &Request) -> bool {
    if let Some(authority) = request.uri().authority()
        && !is_loopback_host(authority.as_str())
    {
        return false;
    }
    let mut hosts = request.headers().get_all(HOST).into_iter();
    hosts.all(|host| host.to_str().is_ok_and(is_loopback_host))
}

fn is_loopback_host(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.bytes().all(|digit| digit.is_ascii_digit()) => name,
        _ => host,
    };
    match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => name.eq_ignore_ascii_case("localhost"),
    }
}
