//! The contract of [`TaskQueries`](crate::store::TaskQueries).

use std::time::Duration;

use super::subject::{
    Checked, HOUR, Subject, asking, completed, expect, ids, ids_of_logs, message, message_with_key,
    note, released, resumed, suspended,
};
use crate::log::entry::last_status;
use crate::protocol::task::TaskState;
use crate::store::{ListQuery, TaskId};

pub(super) async fn check_totals(it: Subject<'_>) -> Checked {
    let query = ListQuery {
        context_id: Some("a".into()),
        ..it.list_query()
    };
    for tasks in 0..4 {
        let total = it.store.queries().list(&query).await?.total;
        expect("a context's total follows its tasks", total, tasks)?;
        it.create("a", &[completed()]).await?;
    }
    Ok(())
}

pub(super) async fn check_lists(it: Subject<'_>) -> Checked {
    let queries = it.store.queries();
    let answered = it.create("a", &[asking()]).await?;
    let done = it.create("a", &[completed()]).await?;
    let between = it.store.now();
    let sleeping = it
        .create("b", &[suspended(Some(between.plus(HOUR)))])
        .await?;
    it.append(&answered, &[message(), completed()]).await?;

    let all = it.list_query();
    let list = async |query: ListQuery| {
        let found = queries.list(&query).await;
        found.map(|page| (ids_of_logs(&page.logs), page.total))
    };
    let found = list(all.clone()).await?;
    expect(
        "a list is latest status first",
        found,
        (ids([&answered, &sleeping, &done]), 3),
    )?;
    let found = list(ListQuery {
        context_id: Some("a".into()),
        ..all.clone()
    })
    .await?;
    expect(
        "a list keeps to its context",
        found,
        (ids([&answered, &done]), 2),
    )?;
    let found = list(ListQuery {
        state: Some(TaskState::Working),
        ..all.clone()
    })
    .await?;
    expect(
        "a task that sleeps is listed as working",
        found,
        (ids([&sleeping]), 1),
    )?;
    let found = list(ListQuery {
        since: Some(between),
        ..all.clone()
    })
    .await?;
    expect(
        "a list keeps to its time",
        found,
        (ids([&answered, &sleeping]), 2),
    )?;
    let found = list(ListQuery {
        limit: 1,
        ..all.clone()
    })
    .await?;
    expect(
        "a page has its size, and the total of all pages",
        found,
        (ids([&answered]), 3),
    )?;

    let page = queries.list(&all).await?.logs;
    let end = page.first().and_then(|log| last_status(&log.entries));
    let before = end.map(|(_, at)| (at, answered.id));
    let found = list(ListQuery {
        before,
        ..all.clone()
    })
    .await?;
    expect(
        "a page starts where the last ended",
        found,
        (ids([&sleeping, &done]), 3),
    )?;
    for stranger in it.strangers() {
        let found = list(ListQuery {
            scope: stranger,
            context_id: Some("a".into()),
            ..all.clone()
        });
        expect("no other scope lists a task", found.await?, (Vec::new(), 0))?;
    }

    let scope = queries.scope_of(it.agent(), done.id).await?;
    expect(
        "a task's scope is found by its id",
        scope.as_ref(),
        Some(&it.scope),
    )?;
    let scope = queries.scope_of(&it.other_agent(), done.id).await?;
    expect("no other agent finds a task's scope", scope, None)
}

pub(super) async fn check_conversations(it: Subject<'_>) -> Checked {
    let queries = it.store.queries();
    let first = it.create("a", &[asking()]).await?;
    let second = it.create("a", &[note("x"), completed()]).await?;
    it.create("b", &[completed()]).await?;
    for stranger in it.strangers() {
        let mut task = it.describe("a");
        task.scope = stranger;
        it.create_as(task, &[completed()]).await?;
    }
    let between = it.store.now();
    it.append(&first, &[message()]).await?;

    let found = queries.conversation(&first, None, None, 10, None).await?;
    let rule = "a conversation is one scope's context, latest start first";
    expect(rule, ids_of_logs(&found), ids([&second, &first]))?;
    expect("a conversation has whole logs", found[0].entries.len(), 3)?;
    let found = queries.conversation(&first, None, None, 1, None).await?;
    expect(
        "a conversation keeps to its limit",
        ids_of_logs(&found),
        ids([&second]),
    )?;
    let before = Some((second.created, second.id));
    let found = queries.conversation(&first, before, None, 10, None).await?;
    expect(
        "a conversation goes on before a position",
        ids_of_logs(&found),
        ids([&first]),
    )?;
    let found = queries
        .conversation(&first, None, Some(between), 10, None)
        .await?;
    expect(
        "a conversation keeps to its time",
        ids_of_logs(&found),
        ids([&first]),
    )?;

    let mut on_tape = Vec::new();
    for context in ["c", "d"] {
        let mut task = it.describe(context);
        task.fixed_tape = true;
        on_tape.push(it.create_as(task, &[completed()]).await?);
    }
    let found = queries
        .conversation(&on_tape[0], None, None, 10, None)
        .await?;
    expect(
        "a fixed tape spans contexts",
        ids_of_logs(&found),
        ids(on_tape.iter().rev()),
    )
}

pub(super) async fn check_resend_keys(it: Subject<'_>) -> Checked {
    let since = it.store.now();
    let task = it.describe("a").into();
    let key = rand::random();
    it.try_append(&task, Some(0), &[message_with_key(Some(key))])
        .await??;
    it.create("a", &[]).await?;
    let keys = it
        .store
        .queries()
        .resend_keys(it.agent(), since, 10)
        .await?;
    // A store may have none to give, and only a restart could tell whether that is right.
    if keys.is_empty() {
        return Ok(());
    }
    expect(
        "resend keys are those of first messages",
        keys,
        vec![(key, task.id)],
    )
}

pub(super) async fn check_abandoned(it: Subject<'_>) -> Checked {
    let running = it.create("a", &[note("x")]).await?;
    let woken = it.create("a", &[asking()]).await?;
    it.append(&woken, &[resumed()]).await?;
    for idle in [completed(), asking(), suspended(None), released()] {
        it.create("a", std::slice::from_ref(&idle)).await?;
        let task = it.create("a", &[]).await?;
        it.append(&task, &[idle]).await?;
    }

    let queries = it.store.queries();
    let mut found = queries.abandoned(it.agent(), true).await?;
    found.sort_by_key(|(_, _, length)| *length);
    let wanted = vec![
        (it.scope.clone(), running.id, 2),
        (it.scope.clone(), woken.id, 3),
    ];
    expect("only running tasks can be abandoned", found, wanted)?;
    let found = queries.abandoned(it.agent(), false).await?;
    expect("a live process has abandoned nothing", found, Vec::new())
}

pub(super) async fn check_expiry(it: Subject<'_>) -> Checked {
    let later = Some(it.store.now().plus(HOUR));
    let mut spared = Vec::new();
    let busy_logs = [
        vec![note("running")],
        vec![suspended(None)],
        vec![suspended(later)],
        vec![asking(), suspended(later)],
    ];
    for (number, records) in busy_logs.iter().enumerate() {
        let context = format!("busy-{number}");
        spared.push(it.create(&context, &[completed()]).await?);
        spared.push(it.create(&context, records).await?);
    }
    spared.push(it.create("active", &[completed()]).await?);
    let expired = [
        it.create("old", &[completed()]).await?,
        it.create("old", &[asking()]).await?,
    ];

    // A store may tell a task's age from its id, which has only milliseconds.
    tokio::time::sleep(Duration::from_millis(5)).await;
    let cutoff = it.store.now();
    spared.push(it.create("active", &[completed()]).await?);
    let mut next = Some(TaskId::nil());
    while let Some(from) = next {
        next = it.store.queries().expire(it.agent(), cutoff, from).await?;
    }

    for task in &expired {
        expect(
            "an idle conversation expires whole",
            it.length(task).await?,
            None,
        )?;
    }
    for task in &spared {
        let rule = format!("a conversation that is {} does not expire", task.context_id);
        expect(&rule, it.length(task).await?.is_some(), true)?;
    }
    Ok(())
}
