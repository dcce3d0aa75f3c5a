//! The contract for streamed chunks, which a store may keep more compactly than other entries.

use std::sync::Arc;

use serde_json::json;

use super::subject::{Checked, Subject, Task, completed, expect};
use crate::log::fold::{View, fold};
use crate::store::{LogEntry, StoreError, TaskLog};

const TEXTS: [&str; 6] = ["one ", "\"é\0", "", "🦀\n", "five ", "six"];

fn chunk(text: &str, append: bool) -> String {
    json!({ "chunk": { "artifact": "answer-1", "text": text, "append": append } }).to_string()
}

pub(super) async fn check_chunks(it: Subject<'_>) -> Checked {
    let task = it.create("a", &[chunk("zero ", false)]).await?;
    let stored = it.store.read(&it.scope, task.id, 0).await?;
    let mut written = stored.map(|log| log.entries).unwrap_or_default();
    for (place, text) in TEXTS.into_iter().enumerate() {
        let length = written.len() as u64;
        let mut append = it.append_of(&task, Some(length), &[chunk(text, true)])?;
        if place >= 4 {
            Arc::make_mut(&mut append.entries[0]).path =
                serde_json::from_str(r#"[["step","a",1]]"#)?;
        }
        written.extend(append.entries.clone());
        it.store.append(append).await?;
        check_reads(&it, &task, &written).await?;
    }

    let length = written.len() as u64;
    let found = it.store.queries().abandoned(it.agent(), true).await?;
    let wanted = vec![(it.scope.clone(), task.id, length)];
    expect(
        "the length of a running task counts its chunks",
        found,
        wanted,
    )?;
    check_conflicts(&it, &task, length).await?;

    let ending = it.append_of(&task, None, &[completed()])?;
    written.extend(ending.entries.clone());
    it.store.append(ending).await?;
    check_reads(&it, &task, &written).await?;
    let late = it
        .try_append(&task, Some(length + 1), &[chunk("x", true)])
        .await?;
    expect(
        "a finished log takes no chunk",
        late,
        Err(StoreError::Conflict),
    )
}

async fn check_conflicts(it: &Subject<'_>, task: &Task, length: u64) -> Checked {
    let records = [chunk("x", true)];
    for first in [length - 1, length + 1] {
        let outcome = it.try_append(task, Some(first), &records).await?;
        expect(
            "a chunk at the wrong length conflicts",
            outcome,
            Err(StoreError::Conflict),
        )?;
    }
    for stranger in it.strangers() {
        let mut forged = (**task).clone();
        forged.scope = stranger;
        let outcome = it
            .try_append(&Arc::new(forged), Some(length), &records)
            .await?;
        expect(
            "no other scope appends a chunk",
            outcome,
            Err(StoreError::Conflict),
        )?;
    }
    Ok(())
}

async fn check_reads(it: &Subject<'_>, task: &Task, written: &[Arc<LogEntry>]) -> Checked {
    let untimed = |entries: &[Arc<LogEntry>]| -> Vec<_> {
        let parts = entries
            .iter()
            .map(|it| (it.path.clone(), it.record.clone()));
        parts.collect()
    };
    for from in 0..=written.len() {
        let log = it.store.read(&it.scope, task.id, from as u64).await?;
        let entries = log.map(|log| log.entries).unwrap_or_default();
        let rule = "a stream is read from any point, in the chunks that were written";
        expect(rule, untimed(&entries), untimed(&written[from..]))?;
        let rule = "the last entry keeps its time";
        expect(rule, entries.last(), written[from..].last())?;
    }

    let queries = it.store.queries();
    let query = it.list_query();
    // Each entry is smaller than this.
    let largest = Some(120);
    for log in [
        queries.read_part(&it.scope, task.id, usize::MAX).await?,
        queries.list(&query).await?.logs.pop(),
        queries
            .conversation(task, None, None, 10, largest)
            .await?
            .pop(),
    ] {
        let shown = log.map(|log: TaskLog| fold(task, &log.entries, View::WHOLE));
        let wanted = fold(task, written, View::WHOLE);
        expect("a query shows every committed chunk", shown, Some(wanted))?;
    }
    Ok(())
}
