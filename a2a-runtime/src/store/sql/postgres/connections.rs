//! The pool of connections, and giving up on those that no longer lead to the primary.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use deadpool_postgres::{Manager, Object, Pool};
use tokio::sync::{Semaphore, watch};
use tokio::time::timeout;
use tokio_postgres::Config;

use super::statements::{Failure, Session, is_read_only, planner_settings};
use super::url::Target;
use crate::error::{BoxError, describe};
use crate::store::sql::Sql;
use crate::store::sql::rows::{Row, SqlValue};

const CONNECTIONS: usize = 8;
/// How long a query may send no row. Waking, recovery and webhooks each wait for their query, so a
/// silent connection stops one of them for this long.
const QUERY_TIMEOUT: Duration = Duration::from_secs(8);
/// The same for a connection that is being replaced. Otherwise each of several silent connections
/// could add its whole timeout to an outage.
const DISTRUSTED_TIMEOUT: Duration = Duration::from_secs(3);
/// Time is counted in ticks, which leaves out the time in which this process was paused or its
/// executor blocked. The answer may have been waiting all along, and a timer would fire first.
const TICK: Duration = Duration::from_millis(500);

/// What is known of the way to the database.
#[derive(Clone, Copy)]
struct Route {
    /// A connection from before this moment may lead nowhere.
    trusted_since: Instant,
    /// Whether the database does not answer, so that no caller should wait for it.
    is_silent: bool,
}

#[derive(Clone)]
pub(super) struct Connections {
    pool: Pool,
    /// One fewer than the connections, so that slow queries cannot keep the writer waiting.
    query_places: Arc<Semaphore>,
    /// A change that is announced here ends every statement that is under way.
    route: Arc<watch::Sender<Route>>,
    connect_limit: Duration,
    is_behind_pooler: bool,
}

impl Connections {
    /// A pooler refuses or drops the settings that a session starts with. It may also share its
    /// sessions among programs, so behind one, nothing is kept in a session.
    pub(super) async fn open(target: &Target) -> Result<Self, BoxError> {
        let route = Route {
            trusted_since: Instant::now(),
            is_silent: false,
        };
        let mut pool = new_pool(with_planner_settings(&target.config), target)?;
        let is_behind_pooler = !has_planner_settings(&pool).await?;
        if is_behind_pooler {
            pool = new_pool(target.config.clone(), target)?;
        }
        Ok(Self {
            pool,
            query_places: Arc::new(Semaphore::new(CONNECTIONS - 1)),
            route: Arc::new(watch::Sender::new(route)),
            connect_limit: target.connect_limit(),
            is_behind_pooler,
        })
    }

    pub(super) fn is_behind_pooler(&self) -> bool {
        self.is_behind_pooler
    }

    pub(super) async fn get(&self) -> Result<Object, deadpool_postgres::PoolError> {
        loop {
            let client = self.pool.get().await?;
            if self.is_trusted(&client) {
                return Ok(client);
            }
            drop(Object::take(client));
        }
    }

    fn is_trusted(&self, client: &Object) -> bool {
        Object::metrics(client).created >= self.route.borrow().trusted_since
    }

    /// Whether no connection is open.
    pub(super) fn is_empty(&self) -> bool {
        self.pool.status().size == 0
    }

    /// Runs any statement but an append.
    pub(super) async fn query(&self, sql: Sql, values: Vec<SqlValue>) -> Result<Vec<Row>, Failure> {
        let place = within(
            self.connect_limit,
            self.query_places.clone().acquire_owned(),
        )
        .await;
        let place = place.ok_or_else(Failure::timed_out)?;
        let connections = self.clone();
        // It goes on if its caller hangs up. Otherwise a connection that is still busy, or silent,
        // would go back to the pool and hold up the next statement.
        let running = tokio::spawn(async move {
            let _place = place;
            let query = async |session: Session<'_>| session.rows(&sql, &values).await;
            connections.run(QUERY_TIMEOUT, query).await
        });
        running
            .await
            .map_err(|error| Failure::new(&error.to_string()))?
    }

    /// Does some work on a connection, which may be silent for at most `limit`.
    pub(super) async fn run<T>(
        &self,
        limit: Duration,
        work: impl AsyncFnOnce(Session<'_>) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Failure> {
        let mut route = self.route.subscribe();
        if route.borrow().is_silent {
            return Err(Failure::timed_out());
        }
        tokio::select! {
            biased;
            outcome = self.run_to_its_end(limit, work) => outcome,
            _ = route.changed() => Err(Failure::new("the connection no longer leads to the primary")),
        }
    }

    async fn run_to_its_end<T>(
        &self,
        limit: Duration,
        work: impl AsyncFnOnce(Session<'_>) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Failure> {
        let client = match within(self.connect_limit, self.get()).await {
            Some(Ok(client)) => client,
            Some(Err(error)) => return Err(Failure::new(&describe(&error))),
            None => return Err(Failure::timed_out()),
        };
        let has_answered = AtomicBool::new(false);
        let mut work = pin!(work(Session {
            client: &client,
            is_shared: self.is_behind_pooler,
            has_answered: &has_answered,
        }));
        let mut silence = Duration::ZERO;
        let outcome = loop {
            if let Ok(outcome) = timeout(TICK, &mut work).await {
                break outcome;
            }
            if has_answered.swap(false, Ordering::Relaxed) {
                silence = Duration::ZERO;
            } else {
                silence += TICK;
            }
            if silence >= DISTRUSTED_TIMEOUT && !self.is_trusted(&client) {
                return Err(Failure::timed_out());
            }
            if silence >= limit {
                // This connection is still busy, and what silenced it may have silenced the others.
                self.replace_all();
                return Err(Failure::timed_out());
            }
        };
        if outcome.as_ref().is_err_and(is_read_only) {
            self.replace_all();
        }
        Ok(outcome?)
    }

    /// No connection that is open now is used again. Statements that are under way get a little longer.
    pub(super) fn replace_all(&self) {
        self.route.send_if_modified(|route| {
            route.trusted_since = Instant::now();
            false
        });
    }

    /// Fails all statements, those under way too, until [`end_silence`](Self::end_silence).
    pub(super) fn begin_silence(&self) {
        self.route.send_replace(Route {
            trusted_since: Instant::now(),
            is_silent: true,
        });
    }

    pub(super) fn end_silence(&self) {
        self.route.send_if_modified(|route| {
            route.is_silent = false;
            false
        });
    }

    pub(super) fn close(&self) {
        self.pool.close();
    }
}

/// A timeout that is counted in [ticks](TICK).
pub(super) async fn within<F: Future>(limit: Duration, work: F) -> Option<F::Output> {
    let mut work = pin!(work);
    for _ in 0..limit.as_millis() / TICK.as_millis() {
        if let Ok(output) = timeout(TICK, &mut work).await {
            return Some(output);
        }
    }
    None
}

fn new_pool(config: Config, target: &Target) -> Result<Pool, BoxError> {
    let manager = Manager::new(config, target.tls.clone());
    Ok(Pool::builder(manager).max_size(CONNECTIONS).build()?)
}

fn with_planner_settings(config: &Config) -> Config {
    let ours = planner_settings("-c", " ");
    let users = config.get_options().unwrap_or_default();
    let mut config = config.clone();
    config.options(format!("{ours} {users}"));
    config
}

async fn has_planner_settings(pool: &Pool) -> Result<bool, BoxError> {
    const IS_SET: &str = "SELECT current_setting('enable_mergejoin') = 'off'";

    let client = match pool.get().await {
        Ok(client) => client,
        // Poolers have no error code for this in common, but each names the parameter.
        Err(error) if describe(&error).contains("options") => return Ok(false),
        Err(error) => return Err(error.into()),
    };
    Ok(client.query_typed_one(IS_SET, &[]).await?.try_get(0)?)
}
