//! The contract of the queries that [`Admin`](crate::Admin) stands on.

use std::cmp::Reverse;

use super::subject::{Checked, Subject, Task, asking, completed, expect, ids};
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::Timestamp;
use crate::store::TaskFilter;

pub(super) async fn check_search(it: Subject<'_>) -> Checked {
    let plain = it.create("a", &[completed()]).await?;
    let between = it.store.now();
    let waiting = it.create("b", &[asking()]).await?;
    let mut other = it.describe("a");
    other.scope.owner = None;
    other.skill = "other".into();
    let other = it.create_as(other, &[completed()]).await?;
    let mut foreign = it.describe("a");
    foreign.scope.agent = it.other_agent().into();
    it.create_as(foreign, &[completed()]).await?;
    let mut all = [&plain, &waiting, &other];
    all.sort_by_key(|task| Reverse(task.id));

    let check = async |rule, narrow: &(dyn Fn(&mut TaskFilter) + Sync), wanted: &[&Task]| {
        let mut filter = TaskFilter {
            agent: it.scope.agent.clone(),
            limit: 10,
            ..TaskFilter::default()
        };
        narrow(&mut filter);
        let found = it.store.queries().search(&filter).await?;
        let mut wanted = ids(wanted.iter().copied());
        wanted.sort_by_key(|id| Reverse(*id));
        expect(rule, ids(found.iter().map(|task| &task.info)), wanted)
    };
    check("a search spans owners", &|_| {}, &all).await?;
    check("a search keeps to its limit", &|by| by.limit = 2, &all[..2]).await?;
    let rule = "a search goes on below an id";
    check(rule, &|by| by.below = Some(all[0].id), &all[1..]).await?;
    let rule = "a search keeps to its owner";
    check(
        rule,
        &|by| by.owner = Some("ann".into()),
        &[&plain, &waiting],
    )
    .await?;
    let rule = "a search keeps to its context";
    check(
        rule,
        &|by| by.context_id = Some("a".into()),
        &[&plain, &other],
    )
    .await?;
    let rule = "a search keeps to its skill";
    check(rule, &|by| by.skill = Some("other".into()), &[&other]).await?;
    let rule = "a search keeps to its state";
    check(
        rule,
        &|by| by.state = Some(TaskState::InputRequired),
        &[&waiting],
    )
    .await?;
    let rule = "a search keeps to its time";
    check(rule, &|by| by.updated_before = Some(between), &[&plain]).await
}

pub(super) async fn check_erasure(it: Subject<'_>) -> Checked {
    let queries = it.store.queries();
    let earlier = it.create("a", &[completed()]).await?;
    let from = it.store.now();
    let done = it.create("a", &[completed()]).await?;
    let waiting = it.create("a", &[asking()]).await?;
    let mut spared = vec![earlier, waiting.clone()];
    for stranger in it.strangers() {
        let mut task = it.describe("a");
        task.scope = stranger;
        spared.push(it.create_as(task, &[completed()]).await?);
    }

    let batch = queries.erase(&it.scope, from).await?;
    expect("an erasure counts what it deletes", batch.deleted, 1)?;
    expect(
        "an erasure deletes what has ended",
        it.length(&done).await?,
        None,
    )?;
    expect(
        "an erasure names what has not ended",
        batch.unfinished,
        ids([&waiting]),
    )?;
    for task in &spared {
        expect(
            "an erasure deletes nothing else",
            it.length(task).await?,
            Some(2),
        )?;
    }

    it.append(&waiting, &[completed()]).await?;
    let last = queries
        .erase(&it.scope, batch.next.unwrap_or(Timestamp(i64::MAX)))
        .await?;
    expect("an erasure goes on where a batch ended", last.deleted, 1)?;
    let rest = queries.erase(&it.scope, from).await?;
    expect(
        "an erasure that finds nothing has no next batch",
        rest.next,
        None,
    )?;
    expect(
        "a store that nobody else reads is purged",
        queries.purge().await?,
        true,
    )
}
