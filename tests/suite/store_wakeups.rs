//! What sleeping tasks cost a store, and what its replicas can count on.

use std::sync::Arc;
use std::time::{Duration, Instant};

use a2a_runtime::store::{self, Scope, Signal, Store};
use a2a_runtime::{Limits, Timestamp};

use crate::support::*;

async fn open(place: &Place) -> Arc<dyn Store> {
    store::open(&place.name, &Limits::default()).await.unwrap()
}

/// Adds tasks that sleep until their number, each in a context of its own.
fn add_sleepers(place: &Place, owner: &str, numbers: std::ops::RangeInclusive<usize>) {
    let (first, last) = numbers.into_inner();
    place.execute(&format!(
        "WITH RECURSIVE numbers(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last})
         INSERT INTO a2a_tasks (id, agent, owner, context_id, tape, fixed_tape, skill, created,
                                state, updated, length, wake_at, due_at)
         SELECT '00000000-0000-7000-8000-' || (100000000000 + n), 'bulk', '{owner}', 'c' || n, '', 0,
                'run', 0, 'working', 0, 0, n, n
         FROM numbers"
    ));
}

/// The least time that the queries of one round of waking and recovery take.
async fn time_a_round(store: &dyn Store) -> Duration {
    let mut least = Duration::MAX;
    for _ in 0..20 {
        let started = Instant::now();
        let due = store
            .wakeups()
            .due("bulk", store.now(), 10, &[])
            .await
            .unwrap();
        let abandoned = store.queries().abandoned("bulk", true).await.unwrap();
        if let Some(shared) = store.replicas() {
            assert_eq!(shared.declined_by_all("bulk").await.unwrap(), []);
        }
        least = least.min(started.elapsed());
        assert_eq!([due.tasks.len(), abandoned.len()], [10, 0]);
    }
    least
}

on_every_database!(
    waking_costs_what_it_returns_however_many_tasks_are_due,
    the_due_tasks_of_a_skipped_owner_cost_nothing,
);

async fn the_due_tasks_of_a_skipped_owner_cost_nothing(place: Place) {
    let store = open(&place).await;
    let time_a_look = async || {
        let mut least = Duration::MAX;
        for _ in 0..10 {
            // This ends the claim of the look before.
            place.execute("UPDATE a2a_tasks SET due_at = wake_at WHERE context_id = 'c9000000'");
            let skipped = ["ann".into()];
            let started = Instant::now();
            let due = store.wakeups().due("bulk", store.now(), 10, &skipped).await;
            least = least.min(started.elapsed());
            assert_eq!(due.unwrap().tasks.len(), 1);
        }
        least
    };
    add_sleepers(&place, "bob", 9_000_000..=9_000_000);
    add_sleepers(&place, "ann", 1..=300);
    let most = time_a_look().await * 5 + Duration::from_millis(2);

    add_sleepers(&place, "ann", 301..=scaled(1_000_000));
    let among_many = time_a_look().await;
    place.execute("ANALYZE");
    let analyzed = time_a_look().await;
    println!("a look takes {among_many:?}, and with statistics {analyzed:?}");
    assert!(among_many < most && analyzed < most, "{most:?}");
}

async fn waking_costs_what_it_returns_however_many_tasks_are_due(place: Place) {
    let many = scaled(1_000_000);
    let store = open(&place).await;
    add_sleepers(&place, "", 1..=300);
    let among_few = time_a_round(&*store).await;
    add_sleepers(&place, "", 301..=many);
    let among_many = time_a_round(&*store).await;
    assert!(
        among_many < among_few * 5 + Duration::from_millis(2),
        "{among_few:?}, {among_many:?}"
    );
    // With statistics, the database may choose other plans.
    place.execute("ANALYZE");
    let analyzed = time_a_round(&*store).await;
    assert!(
        analyzed < among_few * 5 + Duration::from_millis(2),
        "{among_few:?}, {analyzed:?}"
    );
    store.close().await;

    let started = Instant::now();
    let store = open(&place).await;
    let opening = started.elapsed();
    println!(
        "{many} sleepers: open in {opening:?}, a round in {among_many:?} ({among_few:?} for 300)"
    );

    let last = format!("00000000-0000-7000-8000-{}", 100_000_000_000 + many);
    let last = last.parse().unwrap();
    let scope: Scope = store
        .queries()
        .scope_of("bulk", last)
        .await
        .unwrap()
        .unwrap();
    let signal = Signal::new("paid".into(), None, "1".into());
    assert!(
        store
            .wakeups()
            .put_signal(&scope, last, &signal, usize::MAX)
            .await
            .unwrap()
    );
    let due = store
        .wakeups()
        .due("bulk", Timestamp(many as i64), 1, &[])
        .await;
    assert_eq!(due.unwrap().tasks, [(scope, last)]);

    place.execute(&format!("DELETE FROM a2a_tasks WHERE id = '{last}'"));
    assert_eq!(place.number("SELECT count(*) FROM a2a_signals"), 0);
}

#[cfg(feature = "postgres")]
mod postgres {
    use super::*;

    /// The test has one thread, so its executor stands still while it sleeps.
    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn the_lease_is_renewed_while_the_executor_is_blocked_and_released_at_close() {
        let place = Place::postgres();
        let store = open(&place).await;
        let expiry = || place.number("SELECT expires FROM a2a_replicas");
        let goal = expiry() + 3_000_000;
        let started = Instant::now();
        while expiry() < goal {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "it is not renewed"
            );
            std::thread::sleep(Duration::from_millis(200));
        }
        store.close().await;
        assert_eq!(place.number("SELECT count(*) FROM a2a_replicas"), 0);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_dead_replica_loses_its_claims_and_its_say() {
        let place = Place::postgres();
        let dead = open(&place).await;
        let live = open(&place).await;
        let shared = live.replicas().unwrap();
        dead.replicas().unwrap().join("bulk").await.unwrap();
        shared.join("bulk").await.unwrap();
        add_sleepers(&place, "", 1..=1);
        let claimed = dead
            .wakeups()
            .due("bulk", dead.now(), 1, &[])
            .await
            .unwrap()
            .tasks;
        // Without `close` it releases nothing, as after a kill.
        drop(dead);

        let (scope, id) = eventually("the claim lapses", async || {
            live.wakeups()
                .due("bulk", live.now(), 1, &[])
                .await
                .unwrap()
                .tasks
                .pop()
        })
        .await;
        assert_eq!(id, claimed[0].1);
        shared.decline(&scope, id, "too old").await.unwrap();
        eventually("the lease lapses", async || {
            shared.declined_by_all("bulk").await.unwrap().pop()
        })
        .await;
        live.close().await;
        assert_eq!(place.number("SELECT count(*) FROM a2a_declines"), 0);
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL"]
    async fn a_replica_goes_by_the_others_if_the_clock_of_the_database_has_stepped_back() {
        let place = Place::postgres();
        let first = open(&place).await;
        let ahead = first.now().0 + 3_600_000_000;
        place.execute(&format!(
            "INSERT INTO a2a_replicas VALUES ('other', a2a_now(), '{{}}', {ahead})"
        ));
        assert!(open(&place).await.now().0 >= ahead);
    }
}
