//! The contract of [`Store`] itself.

use std::sync::Arc;

use futures_util::future::try_join_all;

use super::subject::{Checked, Subject, asking, completed, expect, message, note};
use crate::store::{Store, StoreError};

pub(super) fn check_clock(store: &dyn Store) -> Checked {
    let readings: Vec<_> = (0..1000).map(|_| store.now()).collect();
    let rise = readings.is_sorted_by(|one, next| one < next);
    expect(
        "each reading of the clock is later than the last",
        rise,
        true,
    )
}

pub(super) async fn check_round_trip(it: Subject<'_>) -> Checked {
    const AWKWARD: &str = "nul \0, \u{ffff}0, 'é\" $1 %";

    it.store.check_writable().await?;
    expect("an empty store is not full", it.store.is_full(), false)?;

    let task = Arc::new(it.describe(AWKWARD));
    let mut append = it.append_of(&task, Some(0), &[message(), note(AWKWARD), asking()])?;
    let path = r#"[["branch","hotel",1],["step","book",2]]"#;
    Arc::make_mut(&mut append.entries[1]).path = serde_json::from_str(path)?;
    let entries = append.entries.clone();
    it.store.append(append).await?;

    for from in 0..=4 {
        let log = it.store.read(&task.scope, task.id, from as u64).await?;
        let rest = entries.get(from..).unwrap_or_default().to_vec();
        expect(
            "a read gives the task, and its entries from the given number on, as they were written",
            log.map(|log| (log.info, log.entries)),
            Some((task.clone(), rest)),
        )?;
    }
    for stranger in it.strangers() {
        let log = it.store.read(&stranger, task.id, 0).await?;
        expect("no other scope reads a task", log.is_some(), false)?;

        let mut forged = (*task).clone();
        forged.scope = stranger;
        let outcome = it.try_append(&Arc::new(forged), None, &[note("x")]).await?;
        expect(
            "no other scope appends to a task",
            outcome,
            Err(StoreError::Conflict),
        )?;
    }
    Ok(())
}

pub(super) async fn check_conflicts(it: Subject<'_>) -> Checked {
    let conflict = || Err(StoreError::Conflict);
    let missing = Arc::new(it.describe("a"));
    for first in [Some(1), None] {
        let outcome = it.try_append(&missing, first, &[message()]).await?;
        expect("only the number 0 creates a task", outcome, conflict())?;
    }
    expect(
        "a refused append creates nothing",
        it.length(&missing).await?,
        None,
    )?;

    let task = it.create("a", &[note("x")]).await?;
    for first in [0, 1, 3] {
        let outcome = it.try_append(&task, Some(first), &[message()]).await?;
        expect(
            "an append at the wrong length conflicts",
            outcome,
            conflict(),
        )?;
    }
    it.try_append(&task, Some(2), &[note("y")]).await??;
    it.try_append(&task, None, &[completed()]).await??;
    for first in [Some(4), None] {
        let outcome = it.try_append(&task, first, &[note("z")]).await?;
        expect("a finished log never grows", outcome, conflict())?;
    }
    expect(
        "a refused append adds nothing",
        it.length(&task).await?,
        Some(4),
    )
}

pub(super) async fn check_racing_appends(it: Subject<'_>) -> Checked {
    let task = it.create("a", &[]).await?;
    let records = [note("one"), note("two")];
    let racers = (0..8).map(|_| it.try_append(&task, Some(1), &records));
    let outcomes = try_join_all(racers).await?;
    let winners = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
    expect("of appends that race for a number, one wins", winners, 1)?;
    expect(
        "only the winner is stored",
        it.length(&task).await?,
        Some(3),
    )
}
