//! Migrating a store of format 1 is safe, whatever happens meanwhile.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use a2a_runtime::{Limits, store};

use crate::formats::{format_1, opens_whole};
use crate::support::*;

/// Adds finished tasks of three entries each to a store of format 1, under another agent.
fn add_tasks(place: &Place, count: usize) {
    place.execute(&format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})
         INSERT INTO a2a_tasks
         SELECT '00000000-0000-7000-8000-' || (100000000000 + n), 'bulk', '',
                '00000000-0000-7000-9000-' || (100000000000 + n),
                'a2a_00000000-0000-7000-8000-' || (100000000000 + n),
                0, 'run', n, NULL, 'completed', n, 3, NULL
         FROM numbers;
         INSERT INTO a2a_entries
         SELECT id, seq, agent, owner, created, 'note', '{{\"note\":\"{text}\"}}'
         FROM a2a_tasks CROSS JOIN (SELECT 0 AS seq UNION SELECT 1 UNION SELECT 2) s
         WHERE agent = 'bulk' ORDER BY id, seq",
        text = "x".repeat(150),
    ));
}

fn format_of(place: &Place) -> i64 {
    if place.database.is_some() {
        place.number("SELECT version FROM a2a_format")
    } else {
        place.number("PRAGMA user_version")
    }
}

/// Starts a server, and sends it SIGKILL when it reports the second of its three indexes.
fn kill_while_migrating(place: &Place) {
    let mut probe = Command::new(env!("CARGO_BIN_EXE_probe"))
        .env("A2A_STORE", &place.name)
        .env("A2A_ADDR", "127.0.0.1:0")
        .env_remove("RUST_LOG")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(probe.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let seen = lines.find(|line| line.contains("indexing the timers") || line.contains("  store "));
    probe.kill().unwrap();
    probe.wait().unwrap();
    assert_has(seen.unwrap(), "from format 1 to 2");
}

on_every_database!(a_migration_that_is_killed_halfway_loses_nothing);

async fn a_migration_that_is_killed_halfway_loses_nothing(mut place: Place) {
    const TASKS: usize = 50_000;
    // On a busy machine the kill may come only after the commit. Then the test starts over.
    for attempt in 1.. {
        format_1(&place);
        add_tasks(&place, TASKS);
        kill_while_migrating(&place);
        if format_of(&place) == 1 {
            break;
        }
        assert!(attempt < 5, "no kill came in time");
        place = match place.database {
            Some(_) => Place::postgres(),
            None => Place::sqlite(),
        };
    }

    opens_whole(&place).await;
    assert_eq!(format_of(&place), 2);
    let entries = place.number("SELECT count(*) FROM a2a_entries WHERE agent = 'bulk'");
    assert_eq!(entries, 3 * TASKS as i64);
}

/// Prints the figures of docs/performance.md with `FULL_FAULT_RUNS=1` and `--nocapture`.
mod timed {
    use super::*;

    async fn migrate(place: Place) {
        let tasks = scaled(1_000_000);
        format_1(&place);
        add_tasks(&place, tasks);
        let started = Instant::now();
        let store = store::open(&place.name, &Limits::default()).await.unwrap();
        println!(
            "{}: {tasks} tasks in {:?}",
            store.describe(),
            started.elapsed()
        );
        let mut filter = store::TaskFilter::default();
        filter.agent = "bulk".into();
        filter.limit = 1;
        assert_eq!(store.queries().search(&filter).await.unwrap().len(), 1);
        store.close().await;
    }

    #[tokio::test]
    #[ignore = "is a measurement"]
    async fn sqlite() {
        migrate(Place::sqlite()).await;
    }

    #[cfg(feature = "postgres")]
    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn postgres() {
        migrate(Place::postgres()).await;
    }
}

#[tokio::test]
async fn what_format_1_deleted_is_cleared_from_the_file() {
    let place = Place::sqlite();
    format_1(&place);
    place.execute(&format!(
        "PRAGMA secure_delete = FAST;
         INSERT INTO a2a_entries VALUES ('gone', 0, '', '', 0, 'note', '{}');
         DELETE FROM a2a_entries WHERE task_id = 'gone'",
        "erase-me ".repeat(1_000_000),
    ));
    let file = || String::from_utf8_lossy(&std::fs::read(&place.name).unwrap()).into_owned();
    let columns = "SELECT count(*) FROM pragma_table_info('tapes')";
    let columns_before = place.number(columns);
    assert!(file().contains("erase-me"));

    let _server = place.probe().await;
    assert!(!file().contains("erase-me"));
    assert_eq!(place.number(columns), columns_before);
    assert!(place.number("SELECT count(*) FROM tapes WHERE text = 'ask'") > 0);
}

#[cfg(feature = "postgres")]
mod postgres {
    use futures_util::future::{join, join_all};

    use super::*;

    /// Does what a replica of format 1 does to renew its lease.
    fn renew_old_lease(place: &Place, seconds: u32) {
        place.execute(&format!(
            "INSERT INTO a2a_replicas VALUES ('old', a2a_now() + {seconds} * 1000000)
             ON CONFLICT (id) DO UPDATE SET expires = excluded.expires"
        ));
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs PostgreSQL"]
    async fn a_live_replica_of_format_1_is_not_migrated_under_and_a_dead_one_is_waited_for() {
        let place = Place::postgres();
        format_1(&place);
        renew_old_lease(&place, 10);
        let mut starting = tokio::spawn(refusal(
            a2a_runtime::serve(Probe::default()).store(&place.name),
        ));
        eventually("it is refused", async || {
            renew_old_lease(&place, 10);
            starting.is_finished().then_some(())
        })
        .await;
        assert_has((&mut starting).await.unwrap(), "stop all of those");
        assert_eq!(format_of(&place), 1);

        renew_old_lease(&place, 2);
        opens_whole(&place).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs PostgreSQL"]
    async fn replicas_that_start_together_wait_for_the_one_that_migrates() {
        let place = Place::postgres();
        format_1(&place);
        // A publication refuses updates to a table with no key, and a hosted database may limit
        // each statement. A lease that has yet to lapse makes the migration outlast that limit.
        place.execute("CREATE PUBLICATION everything FOR ALL TABLES");
        place.execute("ALTER DATABASE postgres SET statement_timeout = '3s'");
        renew_old_lease(&place, 6);
        let replicas = join_all([(); 3].map(|()| place.probe())).await;
        let (one, other) = join(replicas[0].say("one"), replicas[2].say("other")).await;
        assert_eq!([output(&one), output(&other)], ["one", "other"]);
    }
}
