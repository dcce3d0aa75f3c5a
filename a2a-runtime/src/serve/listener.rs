//! Our own listener. `axum::serve` has no header timeout, no `TCP_NODELAY` and no deadline.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::HOST;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tower_service::Service;

use super::mounted::Mounted;
use crate::error::{Error, FailureKind};
use crate::http::{health, serve_json_rpc};
use crate::limits::Limits;

const BACKLOG: u32 = 4096;
/// For the last answers to be written, once the engines have stopped.
const LAST_WRITES: Duration = Duration::from_secs(2);
/// Adding more to the clock could overflow it.
const FOR_EVER: Duration = Duration::from_secs(365 * 86_400);
/// Bounds the headers of a request, and what a stalled reader keeps buffered.
const BUFFER_BYTES: usize = 128 << 10;

pub(super) async fn bind(given: &str) -> Result<TcpListener, Error> {
    const NAME: &str = "the address (`addr`, A2A_ADDR)";
    let given = given.trim();
    let host_and_port = if given.starts_with(':') {
        format!("0.0.0.0{given}")
    } else {
        given.into()
    };
    let found = tokio::net::lookup_host(host_and_port)
        .await
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    let address = found.ok_or_else(|| {
        Error::setting(
            NAME,
            given,
            "an address is like \"127.0.0.1:8080\", or \":8080\" for all interfaces",
        )
    })?;
    let listen = || -> io::Result<TcpListener> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        // On Windows this would let two servers have one port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    listen().map_err(|error| {
        Error::caused(
            FailureKind::Io,
            format!("cannot listen on {address}, which is {NAME}"),
            error,
        )
    })
}

struct App {
    mounted: Mounted,
    router: Router,
    /// The JSON-RPC path of each endpoint, in their order.
    shortcuts: Vec<String>,
    local: bool,
    limits: Limits,
}

/// Serves until `stop`, and then shuts down.
pub(super) async fn run(
    listener: TcpListener,
    mounted: Mounted,
    extra: Router,
    stop: impl Future<Output = ()>,
) {
    let (served, Some(first)) = (mounted.0.clone(), mounted.0.endpoints.first()) else {
        return;
    };
    let (local, limits) = (
        first.engine.config.local,
        first.engine.config.limits.clone(),
    );
    let shortcuts = served
        .endpoints
        .iter()
        .filter(|_| served.cors.is_none())
        .map(|endpoint| endpoint.path())
        .collect();
    let mut router = mounted.router().merge(extra);
    if served
        .endpoints
        .iter()
        .all(|endpoint| !["", "/health"].contains(&&*endpoint.path()))
    {
        router = router.route(
            "/health",
            get(|| async move { health(&served.endpoints).await }),
        );
    }
    let app = Arc::new(App {
        mounted,
        router,
        shortcuts,
        local,
        limits,
    });

    let closing = watch::Sender::new(());
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(connection(
                    app.clone(),
                    stream,
                    closing.subscribe(),
                ))),
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Most likely out of file descriptors, which only time can mend.
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::select! {
        () = stop => drop(listener),
        () = accept => {}
    }
    app.mounted.shutdown().await;
    closing.send_replace(());
    let _ = timeout(LAST_WRITES, closing.closed()).await;
}

async fn connection(app: Arc<App>, stream: TcpStream, mut closing: watch::Receiver<()>) {
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(app.limits.write_timeout.min(FOR_EVER)));
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(app.limits.read_timeout.min(FOR_EVER))
        .max_buf_size(BUFFER_BYTES);
    let service = hyper::service::service_fn(|request: Request<_>| {
        app.answer(request.map(Body::new)).map(Ok::<_, Infallible>)
    });
    let mut connection = pin!(builder.serve_connection(TokioIo::new(Box::pin(stream)), service));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    let _ = timeout(LAST_WRITES, connection).await;
}

impl App {
    fn answer(&self, request: Request) -> BoxFuture<'static, Response> {
        if self.local
            && !request
                .headers()
                .get_all(HOST)
                .iter()
                .all(|host| host.to_str().is_ok_and(is_this_machine))
        {
            const REFUSAL: &str = "This server is local, and the request's Host is not. To serve it under another name, \
                                   such as behind a proxy, set A2A_PUBLIC_INVOKE_URL.\n";
            return Box::pin(async { (StatusCode::FORBIDDEN, REFUSAL).into_response() });
        }
        let endpoints = &self.mounted.0.endpoints;
        // Going round the router saves a tenth of what a small send costs.
        let shortcut = self
            .shortcuts
            .iter()
            .zip(endpoints)
            .find(|(path, _)| *path == request.uri().path());
        match shortcut.filter(|_| request.method() == Method::POST) {
            Some((_, endpoint)) => Box::pin(serve_json_rpc(endpoint.clone(), request)),
            None => Box::pin(
                self.router
                    .clone()
                    .call(request)
                    .map(IntoResponse::into_response),
            ),
        }
    }
}

/// A page that has rebound its own name to our address still sends that name.
fn is_this_machine(host: &str) -> bool {
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.bytes().all(|digit| digit.is_ascii_digit()))
        .map_or(host, |(name, _)| name);
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    address.map_or(name.eq_ignore_ascii_case("localhost"), |address| {
        address.to_canonical().is_loopback()
    })
}
