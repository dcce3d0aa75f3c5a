//! PostgreSQL keeps a plan that it made for a small store, however large that becomes.

use std::time::Duration;

use a2a_runtime::Limits;
use a2a_runtime::store::{self, Store};

use crate::support::*;

const FILLER: i64 = 50_000;

async fn use_each_kind_of_statement(agent: &Wire, store: &dyn Store) {
    let asking = agent.send(for_skill("sum", json!({ "first": 1 }))).await;
    let task = agent.send(answering(&asking, "2")).await;
    assert_eq!(state(&agent.get(&task).await), "COMPLETED");
    let recalled = agent.send(following(&task, "recall")).await;
    assert_eq!(state(&recalled), "COMPLETED");
    let query = json!({ "contextId": task["contextId"], "includeArtifacts": true });
    assert_eq!(agent.call("ListTasks", query).await["totalSize"], 2);
    assert_eq!(output(&agent.say("count 12 2").await), counted(12));

    let due = store.wakeups().due("probe", store.now(), 10, &[]).await;
    assert!(due.unwrap().tasks.is_empty());
    if let Some(webhooks) = store.webhooks() {
        let claims = webhooks.claim("probe", 10, Duration::from_secs(1)).await;
        assert!(claims.unwrap().is_empty());
    }
}

fn fill(place: &Place) {
    place.execute(&format!(
        "INSERT INTO a2a_tasks (id, agent, owner, context_id, tape, fixed_tape, skill, created,
                                state, updated, length)
         SELECT '00000000-0000-7000-8000-' || (100000000000 + n), 'probe', '', 'c' || n, '', 0,
                'run', n, 'completed', n, 1
         FROM generate_series(1, {FILLER}) n;
         INSERT INTO a2a_entries
         SELECT '00000000-0000-7000-8000-' || (100000000000 + n), 0, 'probe', '', n, 'note', ''
         FROM generate_series(1, {FILLER}) n;
         INSERT INTO a2a_webhooks (task_id, id, agent, owner, config, legacy, cursor, target)
         SELECT '00000000-0000-7000-8000-' || (100000000000 + n), '', 'probe', '', '', 0, 1, 1
         FROM generate_series(1, {FILLER}) n"
    ));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_store_that_was_analyzed_when_small_is_never_read_whole() {
    const SESSIONS: &str = "SELECT count(*) FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()";
    const ROWS_READ: &str = "SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)
                                  + (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)";

    let place = Place::postgres();
    let agent = place.probe().await;
    let store = store::open(&place.name, &Limits::default()).await.unwrap();
    use_each_kind_of_statement(&agent, &*store).await;
    // New statistics would bring new plans.
    place.execute(
        "ALTER TABLE a2a_tasks SET (autovacuum_enabled = off);
         ALTER TABLE a2a_entries SET (autovacuum_enabled = off);
         ALTER TABLE a2a_webhooks SET (autovacuum_enabled = off);
         ANALYZE",
    );
    // A statement's plan is kept from its sixth run on.
    for _ in 0..12 {
        use_each_kind_of_statement(&agent, &*store).await;
    }
    fill(&place);
    for _ in 0..3 {
        use_each_kind_of_statement(&agent, &*store).await;
    }

    // A session reports what it has read when it ends, at the latest.
    agent.server.shutdown().await;
    store.close().await;
    let have_ended = async || (place.number(SESSIONS) == 0).then_some(());
    eventually("the sessions end", have_ended).await;
    let rows = place.number(ROWS_READ);
    assert!(0 < rows && rows < FILLER, "{rows} rows were read");
}
