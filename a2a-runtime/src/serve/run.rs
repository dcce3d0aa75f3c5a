//! The three ways to run a builder: `.await`, `bind` and `mount`.

use std::future::IntoFuture;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use axum::Router;
use futures_util::future::BoxFuture;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::builder::{Serve, serve};
use super::listener::{App, Listener, base_url};
use super::mounted::Mounted;
use super::signals::Signals;
use super::{address, terminal};
use crate::admin::Admin;
use crate::agent::definition::IntoAgent;
use crate::blocking_pool::exit_if_handlers_outlive_runtime;
use crate::error::{Error, FailureKind};

/// A server that runs in the background, until [`shutdown`](Self::shutdown) or the end of the
/// tokio runtime.
#[derive(Debug)]
pub struct Server {
    addr: SocketAddr,
    admin: Admin,
    stop: Arc<Notify>,
    serving: JoinHandle<()>,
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

    /// For your own code to signal, cancel and inspect tasks.
    pub fn admin(&self) -> Admin {
        self.admin.clone()
    }

    /// Takes no more messages, gives running tasks their grace, settles the rest and closes the
    /// streams.
    pub async fn shutdown(self) {
        self.stop.notify_one();
        let _ = self.serving.await;
    }

    async fn spawn(
        listener: Listener,
        mounted: Mounted,
        extra_routes: Router,
    ) -> Result<Self, Error> {
        let app = match build_app(&mounted, extra_routes) {
            Ok(app) => app,
            Err(error) => {
                mounted.shutdown().await;
                return Err(error);
            }
        };
        let addr = listener.addr;
        let admin = mounted.admin();
        let stop = Arc::new(Notify::new());
        let stopped = stop.clone().notified_owned();
        let serving = tokio::spawn(listener.serve(mounted, app, stopped));
        Ok(Self {
            addr,
            admin,
            stop,
            serving,
        })
    }
}

/// axum cannot list a router's paths, and reports an overlap only by a panic, which names the path.
fn build_app(mounted: &Mounted, extra_routes: Router) -> Result<Option<App>, Error> {
    catch_unwind(AssertUnwindSafe(|| App::new(mounted, extra_routes))).map_err(|panic| {
        let reason = panic.downcast::<String>().unwrap_or_default();
        let message = format!(
            "a path of `routes` is also the agent's; change it or the mount path. {reason}"
        );
        Error::new(FailureKind::Setting, message)
    })
}

impl Serve {
    /// Starts listening, and returns the running server.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, the address cannot be listened on, or the store cannot be opened.
    pub async fn bind(self) -> Result<Server, Error> {
        let (listener, mounted) = self.listen().await?;
        terminal::warn_of_shared_tapes(&mounted);
        Server::spawn(listener, mounted, Router::new()).await
    }

    /// Starts the agents without a listener, for your own axum app.
    ///
    /// # Errors
    ///
    /// If a setting is wrong, or the store cannot be opened.
    pub async fn mount(self) -> Result<Mounted, Error> {
        let mounted = self.start(false).await?;
        terminal::warn_of_shared_tapes(&mounted);
        Ok(mounted)
    }

    async fn listen(mut self) -> Result<(Listener, Mounted), Error> {
        let listener = Listener::bind(address::resolve(self.addr.take()).await?)?;
        let on_loopback = listener.addr.ip().to_canonical().is_loopback();
        Ok((listener, self.start(on_loopback).await?))
    }

    async fn run_until_signal(self) -> Result<(), Error> {
        terminal::install_log_subscriber()?;
        let mut signals = Signals::new()
            .map_err(|error| Error::caused(FailureKind::Io, "cannot listen for signals", error))?;
        let (listener, mounted) = tokio::select! {
            started = self.listen() => started?,
            () = signals.next() => return Ok(()),
        };
        let (console_routes, console_path) = console(&mounted, listener.addr).unzip();
        let console_routes = console_routes.unwrap_or_default();
        let server = Server::spawn(listener, mounted.clone(), console_routes).await?;
        terminal::print_banner(&mounted, server.addr, console_path.as_deref());
        terminal::warn_of_shared_tapes(&mounted);
        drop(mounted);

        signals.next().await;
        terminal::print(
            "Shutting down once the running tasks have ended. Press Ctrl-C again to stop at once.\n",
        );
        tokio::select! {
            () = server.shutdown() => {}
            () = signals.next() => {}
        }
        exit_if_handlers_outlive_runtime();
        Ok(())
    }
}

impl IntoFuture for Serve {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run_until_signal())
    }
}

/// `agent.mount()`, the short form of `serve(agent).mount()`.
pub trait Mount: IntoAgent + Sized {
    /// Starts the agent without a listener, for your own axum app.
    ///
    /// # Errors
    ///
    /// As [`Serve::mount`].
    fn mount(self) -> BoxFuture<'static, Result<Mounted, Error>> {
        Box::pin(serve(self).mount())
    }
}

impl<A: IntoAgent> Mount for A {}

/// The console's routes, and the path to open. It shows every caller's tapes, so it exists only
/// on a developer's own machine.
#[cfg(feature = "console")]
fn console(mounted: &Mounted, addr: SocketAddr) -> Option<(Router, String)> {
    let endpoints = mounted.endpoints();
    let is_local = endpoints
        .iter()
        .all(|endpoint| endpoint.engine.config.local);
    if cfg!(debug_assertions) && is_local {
        Some(crate::console::router(mounted.admin(), endpoints, addr))
    } else {
        None
    }
}

#[cfg(not(feature = "console"))]
fn console(_: &Mounted, _: SocketAddr) -> Option<(Router, String)> {
    None
}
