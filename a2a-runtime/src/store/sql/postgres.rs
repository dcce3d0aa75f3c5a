//! PostgreSQL, which any number of replicas may share.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use futures_util::future::BoxFuture;
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};

use super::postgres_link::Link;
use super::rows::{AppendRows, Cell, EntryRow, Row, cells, owner};
use super::{Database, SqlStore, TABLES, postgres_tls, too_new};
use crate::error::{BoxError, Error, FailureKind, describe};
use crate::store::{Pending, Store, StoreError, TaskId};

/// Each item takes the format one version up.
const MIGRATIONS: &[&[&str]] = &[&[TABLES, include_str!("postgres.sql")]];
const CONNECTIONS: usize = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);
const GROUP: usize = 512;
/// Keeps a group's one message far below the protocol's limit of 1 GB.
const GROUP_BYTES: usize = 32 << 20;
/// Plans are cached while the tables are small, so they must not depend on their size.
const SESSION: &str = "-c enable_seqscan=off -c enable_bitmapscan=off -c enable_mergejoin=off -c enable_sort=off -c jit=off";

type Job = (AppendRows, oneshot::Sender<Result<(), StoreError>>);

struct Postgres {
    description: String,
    pool: Pool,
    link: Arc<Link>,
    keeper: JoinHandle<()>,
    appends: mpsc::UnboundedSender<Job>,
}

pub(in crate::store) async fn open(address: &str) -> Result<Arc<dyn Store>, Error> {
    let (mut config, tls) = postgres_tls::configure(address).map_err(|error| {
        Error::caused(
            FailureKind::Setting,
            "the postgres:// URL of the store (`store`, A2A_STORE) is not valid",
            error,
        )
    })?;
    config.options(format!(
        "{SESSION} {}",
        config.get_options().unwrap_or_default()
    ));
    config.connect_timeout(
        config
            .get_connect_timeout()
            .copied()
            .unwrap_or(CONNECT_TIMEOUT),
    );
    let place = place(&config);
    let cannot_open = |error: BoxError| {
        Error::caused(
            FailureKind::Store,
            format!("cannot open the store {place}"),
            error,
        )
    };
    let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
        .max_size(CONNECTIONS)
        .build();
    let pool = pool.map_err(|error| cannot_open(error.into()))?;
    let link = Arc::new(Link::new());
    let prepared = timeout(STATEMENT_TIMEOUT, async {
        let mut client = pool.get().await?;
        Ok::<_, BoxError>(migrate(&mut client).await?)
    });
    let version = prepared
        .await
        .unwrap_or_else(|late| Err(late.into()))
        .map_err(cannot_open)?;
    if version > MIGRATIONS.len() as i64 {
        return Err(too_new(&place, version, MIGRATIONS.len()));
    }
    let (appends, queue) = mpsc::unbounded_channel();
    tokio::spawn(write_all(pool.clone(), link.clone(), queue));
    let keeper = tokio::spawn(link.clone().keep(config, tls));
    let description = format!(
        "PostgreSQL, {place}{}",
        if version == 0 { " (new)" } else { "" }
    );
    Ok(Arc::new(SqlStore(Postgres {
        description,
        pool,
        link,
        keeper,
        appends,
    })))
}

fn place(config: &Config) -> String {
    let host = match config.get_hosts().first() {
        Some(tokio_postgres::config::Host::Tcp(name)) => name,
        _ => "localhost",
    };
    let port = config.get_ports().first().unwrap_or(&5432);
    format!(
        "{host}:{port}/{}",
        config
            .get_dbname()
            .or(config.get_user())
            .unwrap_or_default()
    )
}

/// Returns the format version that it found. The lock lets replicas start together.
async fn migrate(client: &mut Client) -> Result<i64, tokio_postgres::Error> {
    let migration = client.transaction().await?;
    migration
        .batch_execute("SET LOCAL idle_in_transaction_session_timeout = '10s'; SELECT pg_advisory_xact_lock(4272705)")
        .await?;
    let exists =
        "SELECT 1 FROM pg_tables WHERE tablename = 'a2a_format' AND schemaname = current_schema()";
    if migration.query_opt(exists, &[]).await?.is_none() {
        migration
            .batch_execute("CREATE TABLE a2a_format AS SELECT 0::BIGINT AS version")
            .await?;
    }
    let version: i64 = migration
        .query_one("SELECT version FROM a2a_format", &[])
        .await?
        .try_get(0)?;
    for scripts in MIGRATIONS.iter().skip(version.unsigned_abs() as usize) {
        // Ids sort by their bytes, whatever the language of the database.
        let script = scripts
            .concat()
            .replace("TEXT NOT NULL", "TEXT COLLATE \"C\" NOT NULL");
        migration
            .batch_execute(&format!(
                "{script} UPDATE a2a_format SET version = version + 1"
            ))
            .await?;
    }
    migration.commit().await?;
    Ok(version)
}

/// Why a statement failed, and whether the database is known to have rolled it back.
struct Failure {
    error: StoreError,
    rolled_back: bool,
}

async fn connected<T>(
    pool: &Pool,
    work: impl AsyncFnOnce(&Object) -> Result<T, tokio_postgres::Error>,
) -> Result<T, Failure> {
    let failure = |cause: String, rolled_back| Failure {
        error: StoreError::Failed(format!("PostgreSQL: {cause}")),
        rolled_back,
    };
    let late = || failure("no answer in time".into(), false);
    let client = timeout(2 * CONNECT_TIMEOUT, pool.get())
        .await
        .map_err(|_| late())?;
    let client = client.map_err(|error: PoolError| failure(describe(&error), false))?;
    match timeout(STATEMENT_TIMEOUT, work(&client)).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(error)) => Err(match error.as_db_error() {
            // Its details may quote a row, and with it a webhook's secret.
            Some(refusal) => {
                let by_data = ["22", "23", "54"]
                    .iter()
                    .any(|class| refusal.code().code().starts_with(class));
                failure(
                    refusal.message().into(),
                    by_data || *refusal.code() == SqlState::T_R_DEADLOCK_DETECTED,
                )
            }
            None => failure(describe(&error), false),
        }),
        Err(_) => {
            drop(Object::take(client));
            Err(late())
        }
    }
}

async fn write_all(pool: Pool, link: Arc<Link>, mut queue: mpsc::UnboundedReceiver<Job>) {
    while let Some(first) = queue.recv().await {
        // Lets the requests that are ready join this group.
        tokio::task::yield_now().await;
        let (mut group, mut replies, mut bytes, mut next) =
            (Vec::new(), Vec::new(), 0, Some(first));
        while let Some((rows, reply)) = next {
            bytes += rows
                .entries
                .iter()
                .map(|entry| entry.body.len())
                .sum::<usize>();
            group.push(rows);
            replies.push(reply);
            next = if group.len() < GROUP && bytes < GROUP_BYTES {
                queue.try_recv().ok()
            } else {
                None
            };
        }
        let outcomes = match commit(&pool, &link, &group).await {
            Ok(outcomes) => outcomes,
            // One append, or a deadlock between two groups, must not fail the others.
            Err(Failure {
                rolled_back: true, ..
            }) => {
                let mut outcomes = Vec::new();
                for alone in group.chunks(1) {
                    outcomes.extend(
                        commit(&pool, &link, alone)
                            .await
                            .unwrap_or_else(|it| vec![Err(it.error)]),
                    );
                }
                outcomes
            }
            Err(failure) => vec![Err(failure.error); group.len()],
        };
        replies
            .into_iter()
            .zip(outcomes)
            .for_each(|(reply, outcome)| drop(reply.send(outcome)));
    }
}

async fn commit(
    pool: &Pool,
    link: &Link,
    group: &[AppendRows],
) -> Result<Vec<Result<(), StoreError>>, Failure> {
    const APPEND: &str = "SELECT * FROM a2a_append(
        $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20)";
    let text = |field: fn(&AppendRows) -> Option<&str>| -> Vec<_> {
        group.iter().map(|it| field(it).map(escape)).collect()
    };
    let int =
        |field: fn(&AppendRows) -> Option<i64>| -> Vec<_> { group.iter().map(field).collect() };
    let entries: Vec<(i64, i64, &EntryRow)> = (1..)
        .zip(group)
        .flat_map(|(n, rows)| {
            (0..)
                .zip(&rows.entries)
                .map(move |(place, entry)| (n, place, entry))
        })
        .collect();
    let columns: [&(dyn ToSql + Sync); 20] = [
        &link.replica,
        &text(|it| Some(&it.id)),
        &text(|it| Some(&it.task.scope.agent)),
        &text(|it| Some(owner(&it.task.scope))),
        &text(|it| Some(&it.task.context_id)),
        &text(|it| Some(&it.task.tape)),
        &int(|it| Some(it.task.fixed_tape.into())),
        &text(|it| Some(&it.task.skill)),
        &int(|it| Some(it.task.created.0)),
        &text(|it| it.retry_key.as_deref()),
        &text(|it| it.state),
        &int(|it| it.updated),
        &int(|it| Some(it.entries.len() as i64)),
        &int(|it| it.first),
        &int(|it| Some(it.pushed.into())),
        &entries.iter().map(|it| it.0).collect::<Vec<_>>(),
        &entries.iter().map(|it| it.1).collect::<Vec<_>>(),
        &entries.iter().map(|it| it.2.at).collect::<Vec<_>>(),
        &entries.iter().map(|it| it.2.kind).collect::<Vec<_>>(),
        &entries
            .iter()
            .map(|it| escape(&it.2.body))
            .collect::<Vec<_>>(),
    ];
    connected(pool, async |client: &Object| {
        // Or else the others would take a task that starts now for an abandoned one.
        if !link.holds_lease() {
            link.renew(client).await?;
        }
        let mut outcomes = vec![Ok(()); group.len()];
        for refused in client
            .query(&client.prepare_cached(APPEND).await?, &columns)
            .await?
        {
            let original = refused
                .try_get::<_, Option<&str>>(1)?
                .and_then(|id| id.parse().ok());
            if let Some(outcome) = outcomes.get_mut((refused.try_get::<_, i64>(0)? - 1) as usize) {
                *outcome = Err(original.map_or(StoreError::Conflict, StoreError::Duplicate));
            }
        }
        Ok(outcomes)
    })
    .await
}

/// PostgreSQL's text cannot hold NUL, so it is written with a noncharacter as the escape.
fn escape(text: &str) -> Cow<'_, str> {
    match text.contains('\0') || text.contains('\u{ffff}') {
        true => text
            .replace('\u{ffff}', "\u{ffff}1")
            .replace('\0', "\u{ffff}0")
            .into(),
        false => text.into(),
    }
}

fn unescape(text: String) -> String {
    if text.contains('\u{ffff}') {
        text.replace("\u{ffff}0", "\0")
            .replace("\u{ffff}1", "\u{ffff}")
    } else {
        text
    }
}

async fn query(
    client: &Object,
    sql: &str,
    values: &[Cell],
) -> Result<Vec<Row>, tokio_postgres::Error> {
    // Only numbers are ever null.
    let (types, values): (Vec<_>, Vec<Box<dyn ToSql + Send + Sync>>) = values
        .iter()
        .map(|value| match value {
            Cell::Text(text) => (
                Type::TEXT,
                Box::new(escape(text)) as Box<dyn ToSql + Send + Sync>,
            ),
            Cell::Int(number) => (Type::INT8, Box::new(*number) as _),
            Cell::Null => (Type::INT8, Box::new(None::<i64>) as _),
        })
        .unzip();
    let values: Vec<&(dyn ToSql + Sync)> = values.iter().map(|value| &**value as _).collect();
    let rows = client
        .query(&client.prepare_typed_cached(sql, &types).await?, &values)
        .await?;
    let cells = |row: &tokio_postgres::Row| {
        let cell = |column: usize| match *row.columns()[column].type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(column).map(Cell::from),
            _ => row
                .try_get::<_, Option<String>>(column)
                .map(|text| text.map(unescape).into()),
        };
        (0..row.len()).map(cell).collect::<Result<_, _>>().map(Row)
    };
    rows.iter().map(cells).collect()
}

impl Database for Postgres {
    const NOW: &str = "a2a_now()";
    const LOCK: &str = "FOR UPDATE";
    const LOCK_FREE: &str = "FOR UPDATE SKIP LOCKED";

    fn describe(&self) -> String {
        self.description.clone()
    }

    fn read(&self, sql: Cow<'static, str>, values: Vec<Cell>) -> Pending<'_, Vec<Row>> {
        Box::pin(async move {
            let rows = connected(&self.pool, async |client: &Object| {
                query(client, &sql, &values).await
            });
            rows.await.map_err(|failure| failure.error)
        })
    }

    fn write(&self, sql: Cow<'static, str>, values: Vec<Cell>) -> Pending<'_, Vec<Row>> {
        self.read(sql, values)
    }

    fn append(&self, rows: AppendRows) -> Pending<'_, ()> {
        let (reply, outcome) = oneshot::channel();
        let _ = self.appends.send((rows, reply));
        Box::pin(async { outcome.await.unwrap_or(Err(StoreError::Closed)) })
    }

    fn abandoned(&self, own: bool) -> String {
        let (me, judge) = (&self.link.replica, self.link.may_judge_others());
        format!(
            "CASE WHEN runner = '{me}' THEN {own}
             ELSE {judge} AND runner NOT IN (SELECT id FROM a2a_replicas WHERE expires > a2a_now()) END"
        )
    }

    fn changes(&self) -> Option<broadcast::Receiver<TaskId>> {
        Some(self.link.changes.subscribe())
    }

    fn lengths(&self, ids: String) -> Pending<'_, Vec<Row>> {
        self.read(
            "SELECT id, length FROM a2a_tasks WHERE id = ANY (string_to_array($1, ' '))".into(),
            cells![ids],
        )
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.keeper.abort();
            // Lets the others resume our flows at once. If this fails, the lease lapses instead.
            let _ = self
                .write(
                    "DELETE FROM a2a_replicas WHERE id = $1".into(),
                    cells![&*self.link.replica],
                )
                .await;
            self.pool.close();
        })
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.keeper.abort();
    }
}
