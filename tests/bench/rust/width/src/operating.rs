//! Migrating a large store, and then searching it with `Admin`.

use std::time::Duration;

use a2a_runtime::{Admin, FindTasks, Limits, Result, TaskState};

use crate::serving::{Echo, on_server};
use crate::stores::{Database, Stores, execute};
use crate::table::{Table, Work, time, time_once};

const SQLITE_OF_FORMAT_1: &[u8] = include_bytes!("../../../../fixtures/format-1.db");
const POSTGRES_OF_FORMAT_1: &str = include_str!("../../../../fixtures/format-1.sql");
const TASKS: usize = 10_000;
const CALLERS: usize = 10;
/// A caller's share, the callers and the tasks. The smallest store of a 100th is searched by the
/// caller's index, and the others by their ids.
const SHARES: [(&str, usize, usize); 3] = [
    ("tenth", CALLERS, TASKS),
    ("100th", 100, 5 * TASKS),
    ("100th", 100, 30 * TASKS),
];

pub async fn rows(table: &Table, stores: &Stores) {
    for database in Database::BOTH {
        let title = database.title("Migrate n tasks from format 1");
        let measure = async |tasks| {
            let store = old_store(stores, database, tasks, CALLERS)?;
            add_entries(&store)?;
            migrate(&store).await
        };
        table.row(&title, TASKS, Work::Linear, measure).await;

        for (share, callers, size) in SHARES {
            let title = format!("`Admin`: page through a caller's {share} of n tasks");
            let measure = async |tasks| {
                let search = |admin: &Admin| admin.tasks().owner("caller-0");
                let store = old_store(stores, database, tasks, callers)?;
                time_search(&store, search, tasks / callers).await
            };
            let title = database.title(&title);
            table.row(&title, size, Work::Linear, measure).await;
        }

        let title = database.title("`Admin`: search n tasks for a state that none has");
        let measure = async |tasks| {
            let search = |admin: &Admin| admin.tasks().state(TaskState::Failed);
            time_search(&old_store(stores, database, tasks, CALLERS)?, search, 0).await
        };
        table.row(&title, TASKS, Work::Linear, measure).await;
    }
}

/// A store of format 1, with this many finished tasks. A search reads no entry, so they have none.
fn old_store(stores: &Stores, database: Database, tasks: usize, callers: usize) -> Result<String> {
    let store = stores.create(database)?;
    match database {
        Database::Sqlite => std::fs::write(&store, SQLITE_OF_FORMAT_1)?,
        Database::Postgres => execute(&store, POSTGRES_OF_FORMAT_1)?,
    }
    let statements = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {tasks})
         INSERT INTO a2a_tasks
         SELECT '00000000-0000-7000-8000-' || (100000000000 + n), 'echo', 'caller-' || (n % {callers}),
                '00000000-0000-7000-9000-' || (100000000000 + n),
                'a2a_00000000-0000-7000-8000-' || (100000000000 + n),
                0, 'run', n, NULL, 'completed', n, 3, NULL
         FROM numbers;
         INSERT INTO a2a_counts
         SELECT '', owner, agent, count(*) FROM a2a_tasks WHERE agent = 'echo' GROUP BY owner, agent"
    );
    execute(&store, &statements)?;
    if database == Database::Postgres {
        // Autovacuum would have done so, long before a table is this large.
        execute(&store, "ANALYZE")?;
    }
    Ok(store)
}

fn add_entries(store: &str) -> Result<()> {
    let note = "x".repeat(150);
    let statement = format!(
        "INSERT INTO a2a_entries
         SELECT id, seq, agent, owner, created, 'note', '{{\"note\":\"{note}\"}}'
         FROM a2a_tasks CROSS JOIN (SELECT 0 AS seq UNION SELECT 1 UNION SELECT 2) s
         WHERE agent = 'echo' ORDER BY id, seq"
    );
    execute(store, &statement)
}

async fn migrate(store: &str) -> Result<Duration> {
    time_once(async {
        let store = a2a_runtime::store::open(store, &Limits::default()).await?;
        store.close().await;
        Ok(())
    })
    .await
}

async fn time_search(
    store: &str,
    search: impl Fn(&Admin) -> FindTasks,
    expected: usize,
) -> Result<Duration> {
    on_server(a2a_runtime::serve(Echo).store(store), async |server, _| {
        let search = search(&server.admin());
        time(async || read_all_pages(&search, expected).await).await
    })
    .await
}

async fn read_all_pages(search: &FindTasks, expected: usize) -> Result<()> {
    let mut page = search.clone().await?;
    let mut found = page.tasks.len();
    while let Some(next) = &page.next {
        page = search.clone().after(next).await?;
        found += page.tasks.len();
    }
    if found != expected {
        return Err(format!("found {found} tasks, of {expected}").into());
    }
    Ok(())
}
