//! The contract of [`SharedStore`], between two replicas.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{try_join, try_join_all};
use tokio::time::timeout;

use super::subject::{
    Checked, Subject, completed, expect, ids, message_with_key, note, released, resumed,
};
use crate::store::{SharedStore, Store, StoreError};

struct Replica<'a> {
    it: Subject<'a>,
    shared: &'a dyn SharedStore,
}

pub(super) async fn check(one: &dyn Store, other: &dyn Store) -> Checked {
    let [one, other] = [one, other].map(|store| (store, store.replicas()));
    let ((one, Some(one_shared)), (other, Some(other_shared))) = (one, other) else {
        return Err("each replica of a shared store says that it is shared".into());
    };
    let fresh = || {
        let first = Subject::new(one);
        let second = Subject {
            store: other,
            scope: first.scope.clone(),
        };
        [(first, one_shared), (second, other_shared)].map(|(it, shared)| Replica { it, shared })
    };
    check_following(fresh()).await?;
    check_claims(fresh()).await?;
    check_declines(fresh()).await
}

async fn check_following([one, other]: [Replica<'_>; 2]) -> Checked {
    let key = rand::random();
    let opening = [message_with_key(Some(key))];
    let found = other.shared.task_with_resend_key(key).await?;
    expect("no task has a new resend key", found, None)?;
    let task = Arc::new(one.it.describe("a"));
    one.it.try_append(&task, Some(0), &opening).await??;
    let copy = Arc::new(other.it.describe("a"));
    let outcome = other.it.try_append(&copy, Some(0), &opening).await?;
    expect(
        "a resend is known on any replica",
        outcome,
        Err(StoreError::Duplicate(task.id)),
    )?;
    let found = other.shared.task_with_resend_key(key).await?;
    expect("any replica finds a resend key", found, Some(task.id))?;
    let lengths = other.shared.lengths(&[task.id, copy.id]).await?;
    expect(
        "a replica sees the length of another's log",
        lengths,
        vec![(task.id, 1)],
    )?;
    let abandoned = other
        .it
        .store
        .queries()
        .abandoned(other.it.agent(), true)
        .await?;
    expect(
        "a live replica's task is not abandoned",
        abandoned,
        Vec::new(),
    )?;

    // Some changes may be missed, but not all.
    let mut changes = other.shared.changes();
    for _ in 0..100 {
        one.it.append(&task, &[note("x")]).await?;
        if timeout(Duration::from_millis(200), changes.recv()).await == Ok(Ok(task.id)) {
            return Ok(());
        }
    }
    Err("a replica hears of another's appends: it heard of none".into())
}

async fn check_claims([one, other]: [Replica<'_>; 2]) -> Checked {
    let log = [released()];
    let tasks = try_join_all((0..50).map(|_| one.it.create("a", &log))).await?;
    // Replicas agree on the time only to within a round trip.
    let created = one.it.store.now();
    wait_for_clock(&other, created).await?;
    let (mine, theirs) = try_join(one.it.due(), other.it.due()).await?;
    let mut claimed = [mine, theirs].concat();
    claimed.sort();
    let mut wanted = ids(&tasks);
    wanted.sort();
    expect("each due task is given to one replica", claimed, wanted)?;

    other.it.append(&tasks[0], &[note("x")]).await?;
    let due = other.it.due().await?;
    expect("an append ends a claim", due.contains(&tasks[0].id), true)?;
    other.shared.leave(other.it.agent()).await?;
    let due = one.it.due().await?;
    expect(
        "a replica that leaves ends its claims",
        due.contains(&tasks[0].id),
        true,
    )
}

async fn check_declines([one, other]: [Replica<'_>; 2]) -> Checked {
    let agent = one.it.agent();
    one.shared.join(agent).await?;
    other.shared.join(agent).await?;
    let task = one.it.create("a", &[released()]).await?;
    wait_for_clock(&other, one.it.store.now()).await?;
    let declined = || one.shared.declined_by_all(agent);
    let by_all = vec![(task.scope.clone(), task.id, "too old".to_owned())];

    one.it.due().await?;
    one.shared.decline(&task.scope, task.id, "too old").await?;
    expect(
        "a replica is not given what it declined",
        one.it.due().await?,
        Vec::new(),
    )?;
    expect("one replica is not all", declined().await?, Vec::new())?;
    other.shared.leave(agent).await?;
    expect(
        "a replica that has left does not count",
        &declined().await?,
        &by_all,
    )?;
    other.shared.join(agent).await?;
    expect(
        "a declined task goes to another replica at once",
        other.it.due().await?,
        ids([&task]),
    )?;
    other
        .shared
        .decline(&task.scope, task.id, "too new")
        .await?;
    expect(
        "a task that all have declined is found",
        &declined().await?,
        &by_all,
    )?;

    for record in [resumed(), completed()] {
        other.it.append(&task, &[record]).await?;
        expect(
            "only a due task counts as declined",
            declined().await?,
            Vec::new(),
        )?;
    }
    Ok(())
}

async fn wait_for_clock(replica: &Replica<'_>, time: crate::Timestamp) -> Checked {
    for _ in 0..1000 {
        if replica.it.store.now() > time {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Err("replicas agree on the time: one is over a second behind".into())
}
