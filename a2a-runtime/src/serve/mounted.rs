//! Running agents as axum routers.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use axum::routing::get;
use futures_util::future::join_all;
use tower_http::cors::CorsLayer;

use crate::admin::Admin;
use crate::http::{Endpoint, directory};
use crate::store::Store;

/// Running agents, for your own axum app to serve.
///
/// Merge the routers before you add your layers, so that your middleware covers the agent. The
/// `Host` check and the header timeout are then your listener's to do.
#[derive(Clone)]
pub struct Mounted(pub(crate) Arc<Served>);

pub(crate) struct Served {
    pub(crate) endpoints: Vec<Arc<Endpoint>>,
    pub(super) stores: Vec<Arc<dyn Store>>,
    pub(super) cors: Option<CorsLayer>,
    /// The program's own, from [`Serve::routes`](crate::Serve::routes).
    pub(super) routes: Router,
}

impl Mounted {
    /// The card and the endpoint together. It can be merged or nested, with any state.
    ///
    /// # Panics
    ///
    /// As axum's `merge` does, if [`Serve::routes`](crate::Serve::routes) has one of our paths.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let router = self.card_router().merge(self.invoke_router());
        #[cfg(feature = "grpc")]
        let router = router.merge(self.grpc_router());
        router
    }

    /// Only the gRPC service, which is empty without [`Serve::grpc`](crate::Serve::grpc). gRPC
    /// clients call fixed paths, so merge this at your app's root if you nest the rest.
    #[cfg(feature = "grpc")]
    pub fn grpc_router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        crate::grpc::router(self.endpoints())
    }

    /// Only the card, and the list of several agents. Unless `public_url` is set, the card takes
    /// the endpoint to be nested where the card itself is.
    pub fn card_router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let mut router = Router::new();
        for endpoint in self.endpoints() {
            router = router.merge(endpoint.card_router());
        }
        let has_several = self
            .endpoints()
            .iter()
            .any(|endpoint| !endpoint.prefix.is_empty());
        if has_several {
            let mounted = self.clone();
            let list_agents =
                |request: Parts| async move { directory(mounted.endpoints(), &request) };
            router = router.route("/", get(list_agents));
        }
        self.with_cors(router)
    }

    /// Only the endpoint: JSON-RPC at the mount path, REST and `health` below it, and the routes
    /// of [`Serve::routes`](crate::Serve::routes).
    ///
    /// # Panics
    ///
    /// As [`router`](Self::router).
    pub fn invoke_router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let mut router = Router::new();
        for endpoint in self.endpoints() {
            router = router.merge(endpoint.invoke_router());
        }
        let own_routes = self.0.routes.clone().with_state(());
        self.with_cors(router).merge(own_routes)
    }

    /// For your own code to signal, cancel and inspect tasks.
    pub fn admin(&self) -> Admin {
        admin_of(self.endpoints())
    }

    fn with_cors<S: Clone + Send + Sync + 'static>(&self, router: Router<S>) -> Router<S> {
        match &self.0.cors {
            Some(cors) => router.route_layer(cors.clone()),
            None => router,
        }
    }

    pub(crate) fn endpoints(&self) -> &[Arc<Endpoint>] {
        &self.0.endpoints
    }

    /// Takes no more messages, gives running tasks their grace, settles the rest, closes the
    /// streams and then the store. An open stream would hang axum's graceful shutdown without it.
    pub async fn shutdown(&self) {
        let endpoints = self.endpoints().iter();
        join_all(endpoints.map(|endpoint| endpoint.engine.stop())).await;
        join_all(self.0.stores.iter().map(|store| store.close())).await;
    }
}

pub(super) fn admin_of(endpoints: &[Arc<Endpoint>]) -> Admin {
    Admin::new(endpoints.iter().map(|endpoint| endpoint.engine.clone()))
}

impl fmt::Debug for Mounted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints = self.endpoints().iter();
        let ids = endpoints.map(|endpoint| &endpoint.engine.catalog.id);
        f.debug_list().entries(ids).finish()
    }
}
