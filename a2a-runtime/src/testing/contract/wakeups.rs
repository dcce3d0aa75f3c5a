//! The contract of [`WakeupStore`](crate::store::WakeupStore).
//!
//! A shared store claims what `due` returns, so no check asks for a task twice without a write to
//! it in between.

use std::time::Duration;

use futures_util::future::{try_join, try_join_all};

use super::subject::{
    Checked, HOUR, Subject, Task, asking, completed, expect, ids, note, released, resumed,
    suspended, taking_signal,
};
use crate::store::{Due, Signal, StoreError};

pub(super) async fn check_timers(it: Subject<'_>) -> Checked {
    let wakeups = it.store.wakeups();
    let start = it.store.now().plus(HOUR);
    let at = |second| start.plus(Duration::from_secs(second));
    let third = it.create("a", &[asking(), suspended(Some(at(3)))]).await?;
    let first = it.create("a", &[suspended(Some(at(1)))]).await?;
    let second = it.create("a", &[]).await?;
    it.append(&second, &[suspended(Some(at(2)))]).await?;
    it.append(&second, &[note("this keeps the timer")]).await?;
    for end in [resumed(), completed(), suspended(None)] {
        let task = it.create("a", &[suspended(Some(start))]).await?;
        it.append(&task, &[end]).await?;
    }

    let just_before = at(1).minus(Duration::from_micros(1));
    let due = wakeups.due(it.agent(), just_before, 10, &[]).await?;
    expect(
        "no task is due before its time",
        due,
        Due::new(Vec::new(), Some(at(1))),
    )?;
    let due = wakeups.due(&it.other_agent(), at(3), 10, &[]).await?;
    expect("no other agent's task is due", due, Due::default())?;

    let scoped = |task: &Task| (task.scope.clone(), task.id);
    let due = wakeups.due(it.agent(), at(3), 2, &[]).await?;
    expect(
        "the earliest are due first",
        due.tasks,
        vec![scoped(&first), scoped(&second)],
    )?;
    it.append(&first, &[resumed()]).await?;
    it.append(&second, &[resumed()]).await?;
    let due = wakeups.due(it.agent(), at(3), 10, &[]).await?;
    expect(
        "a task is due at its time, until it runs",
        due.tasks,
        vec![scoped(&third)],
    )?;

    it.append(&first, &[released()]).await?;
    expect(
        "a released task is due at once",
        it.due().await?,
        ids([&first]),
    )?;
    it.append(&first, &[released()]).await?;
    it.append(&second, &[suspended(Some(start))]).await?;
    it.signal(&second).await?;
    expect(
        "a signal goes before every timer",
        it.due().await?,
        ids([&second, &first]),
    )
}

pub(super) async fn check_skipped_owners(it: Subject<'_>) -> Checked {
    let create = async |owner: Option<&str>, record: String| {
        let mut task = it.describe("a");
        task.scope.owner = owner.map(Into::into);
        it.create_as(task, &[record]).await
    };
    let skipped = ["ann".into(), "cy \0'".into()];
    let due = async |limit| {
        let now = it.store.now();
        let due = it
            .store
            .wakeups()
            .due(it.agent(), now, limit, &skipped)
            .await?;
        let mut ids: Vec<_> = due.tasks.into_iter().map(|(_, id)| id).collect();
        ids.sort();
        Checked::Ok(ids)
    };

    let mut held_back = Vec::new();
    for owner in skipped.iter().cycle().take(6) {
        held_back.push(create(Some(owner), released()).await?);
    }
    it.signal(&held_back[0]).await?;
    let rule = "no task of a skipped owner is due";
    expect(rule, due(10).await?, Vec::new())?;

    let later = it.store.now().plus(HOUR);
    create(Some("bob"), suspended(Some(later))).await?;
    create(Some("dee"), suspended(Some(later))).await?;
    let signalled = create(Some("bob"), suspended(None)).await?;
    it.signal(&signalled).await?;
    let anonymous = create(None, released()).await?;
    let of_eve = create(Some("eve"), released()).await?;
    let mut others = [signalled, anonymous, of_eve];
    others.sort_by_key(|task| task.id);
    let rule = "skipped owners take up none of the limit";
    expect(rule, due(3).await?, ids(&others))?;

    // This ends the claims.
    for task in &others {
        it.append(task, &[note("x")]).await?;
    }
    expect(
        "the limit holds with skipped owners",
        due(2).await?.len(),
        2,
    )?;
    let all = it.due().await?;
    let are_due = held_back.iter().all(|task| all.contains(&task.id));
    expect("a task that was skipped stays due", are_due, true)
}

pub(super) async fn check_inbox(it: Subject<'_>) -> Checked {
    let wakeups = it.store.wakeups();
    let task = it.create("a", &[]).await?;
    let inbox = || wakeups.signals(&task.scope, task.id);
    let sent = [
        Signal::new(
            "paid \0".into(),
            Some("id \0".into()),
            r#"{"sum": 1.50}"#.into(),
        ),
        Signal::new("paid".into(), None, "2".into()),
    ];
    let before = it.store.now();
    for signal in &sent {
        let taken = wakeups
            .put_signal(&task.scope, task.id, signal, usize::MAX)
            .await?;
        expect("an unfinished task takes a signal", taken, true)?;
    }
    for stranger in it.strangers() {
        let taken = wakeups
            .put_signal(&stranger, task.id, &sent[0], usize::MAX)
            .await?;
        expect("no other scope signals a task", taken, false)?;
        let seen = wakeups.signals(&stranger, task.id).await?;
        expect("no other scope reads an inbox", seen, Vec::new())?;
    }
    let limit = 2 * Signal::OVERHEAD_BYTES + sent[0].value.len() + sent[1].value.len();
    let refused = wakeups
        .put_signal(&task.scope, task.id, &sent[1], limit)
        .await;
    expect(
        "a full inbox takes no signal",
        refused,
        Err(StoreError::InboxFull),
    )?;
    let stored = inbox().await?;
    let signals: Vec<_> = stored.iter().map(|it| &it.signal).collect();
    expect(
        "an inbox has its signals in order",
        signals,
        sent.iter().collect(),
    )?;
    let is_stamped = before < stored[0].sent && stored[1].sent < it.store.now();
    expect(
        "a signal is stamped with the store's clock",
        is_stamped,
        true,
    )?;
    expect("a running task is not due", it.due().await?, Vec::new())?;

    let take = |place: usize| [taking_signal(stored[place].number), suspended(None)];
    let _refused = it.try_append(&task, Some(9), &take(1)).await?;
    let outcome = it.try_append(&task, Some(1), &take(0)).await?;
    expect("a signal makes no append conflict", outcome, Ok(()))?;
    expect(
        "an append takes the signals that it names",
        inbox().await?,
        stored[1..].to_vec(),
    )?;
    expect(
        "an idle task with a signal is due",
        it.due().await?,
        ids([&task]),
    )?;
    it.append(&task, &take(1)[..1]).await?;
    expect(
        "an idle task with an empty inbox is not due",
        it.due().await?,
        Vec::new(),
    )?;

    it.signal(&task).await?;
    let numbers = stored
        .iter()
        .chain(&inbox().await?)
        .map(|it| it.number)
        .collect::<Vec<_>>();
    let rise = numbers.len() == 3 && numbers.is_sorted_by(|one, next| one < next);
    expect("the numbers of signals only rise", rise, true)?;
    it.append(&task, &[completed()]).await?;
    expect(
        "a task that ends loses its inbox",
        inbox().await?,
        Vec::new(),
    )?;
    expect(
        "a finished task takes no signal",
        it.signal(&task).await?,
        false,
    )?;
    expect("a finished task is not due", it.due().await?, Vec::new())
}

pub(super) async fn check_racing_signals(it: Subject<'_>) -> Checked {
    const TASKS: usize = 100;

    let race = async |_| {
        let task = it.create("a", &[]).await?;
        try_join(it.append(&task, &[suspended(None)]), it.signal(&task)).await
    };
    try_join_all((0..TASKS).map(race)).await?;
    let rule = "a signal that races the suspension of its task wakes it";
    expect(rule, it.due().await?.len(), TASKS)
}
