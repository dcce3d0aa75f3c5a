//! The contract of the reads that may leave entries out.

use serde_json::json;

use super::subject::{
    Checked, Subject, asking, completed, expect, ids, ids_of_logs, message, note,
};
use crate::log::fold::{View, fold};
use crate::store::{ListQuery, TaskLog};

fn artifact(text: &str) -> String {
    json!({ "artifact": { "id": "a", "parts": [{ "text": text }] } }).to_string()
}

fn question(text: &str) -> String {
    let message = json!({ "messageId": text, "role": "ROLE_AGENT", "parts": [{ "text": text }] });
    json!({ "status": { "state": "TASK_STATE_INPUT_REQUIRED", "message": message } }).to_string()
}

fn query(it: &Subject<'_>, view: View) -> ListQuery {
    ListQuery {
        history: view.history,
        with_output: view.artifacts,
        ..it.list_query()
    }
}

pub(super) async fn check_parts(it: Subject<'_>) -> Checked {
    let task = it.create("a", &[artifact("early"), note("x")]).await?;
    for record in [
        question("one"),
        message(),
        question("two"),
        message(),
        completed(),
    ] {
        it.append(&task, &[record]).await?;
        let whole = it.store.read(&it.scope, task.id, 0).await?;
        for history in [0, 1, 2, 3, usize::MAX] {
            let shown = |log: Option<&TaskLog>, artifacts| {
                log.map(|log| fold(&log.info, &log.entries, View { history, artifacts }))
            };
            let part = it
                .store
                .queries()
                .read_part(&it.scope, task.id, history)
                .await?;
            let rule = "a part of a log shows what the whole would";
            expect(
                rule,
                shown(part.as_ref(), true),
                shown(whole.as_ref(), true),
            )?;
            for artifacts in [false, true] {
                let query = query(&it, View { history, artifacts });
                let page = it.store.queries().list(&query).await?;
                let rule = "a listed task shows what its whole log would";
                let wanted = shown(whole.as_ref(), artifacts);
                expect(rule, shown(page.logs.first(), artifacts), wanted)?;
            }
        }
    }
    for stranger in it.strangers() {
        let part = it.store.queries().read_part(&stranger, task.id, 0).await?;
        expect("no other scope reads a part of a log", part.is_none(), true)?;
    }
    Ok(())
}

pub(super) async fn check_page_bytes(it: Subject<'_>) -> Checked {
    let large = [artifact(&"x".repeat(100_000)), asking()];
    let mut tasks = Vec::new();
    for _ in 0..3 {
        tasks.insert(0, it.create("a", &large).await?);
    }
    for (rule, artifacts, max_bytes, limit, length) in [
        ("a page ends at its size in bytes", true, 250_000, 10, 2),
        ("a page has at least one task", true, 1, 10, 1),
        (
            "what a list does not need does not count",
            false,
            50_000,
            10,
            3,
        ),
        ("a full page says whether more follow", false, 50_000, 2, 2),
        ("a full page says whether more follow", false, 50_000, 3, 3),
    ] {
        let mut query = query(
            &it,
            View {
                history: 0,
                artifacts,
            },
        );
        query.max_bytes = max_bytes;
        query.limit = limit;
        let page = it.store.queries().list(&query).await?;
        let wanted = (ids(&tasks[..length]), length < tasks.len());
        expect(rule, (ids_of_logs(&page.logs), page.has_more), wanted)?;
    }
    Ok(())
}
