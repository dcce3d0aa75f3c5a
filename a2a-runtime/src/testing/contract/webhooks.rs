//! The contract of [`WebhookStore`].

use std::sync::Arc;
use std::time::Duration;

use super::subject::{Checked, HOUR, Subject, asking, completed, expect, message, note};
use crate::protocol::request::PushConfig;
use crate::store::{Claim, TaskId, Webhook, WebhookStore};

fn webhook(id: &str, url: &str) -> Webhook {
    let mut config = PushConfig::new(url);
    config.id = Some(id.into());
    config.token = Some("secret".into());
    Webhook::new(config, true)
}

pub(super) async fn check_registration(it: Subject<'_>, webhooks: &dyn WebhookStore) -> Checked {
    let task = it.create("a", &[]).await?;
    let scope = &task.scope;
    let [a, b, moved, extra] = [("a", "one"), ("b", "two"), ("b", "three"), ("c", "four")]
        .map(|(id, path)| webhook(id, &format!("https://receiver.invalid/{path}")));
    for allowed in [&b, &a, &moved] {
        let taken = webhooks.put(scope, task.id, allowed, None, 2).await?;
        expect(
            "a webhook is added or replaced within the limit",
            taken,
            true,
        )?;
    }
    let taken = webhooks.put(scope, task.id, &extra, None, 2).await?;
    expect("no webhook is added past the limit", taken, false)?;
    for stranger in it.strangers() {
        let taken = webhooks.put(&stranger, task.id, &extra, None, 9).await?;
        expect("no other scope adds a webhook", taken, false)?;
        let seen = webhooks.list(&stranger, task.id).await?;
        expect("no other scope lists a webhook", seen, Vec::new())?;
        webhooks.delete(&stranger, task.id, "a").await?;
    }
    let mut refused = it.append_of(&task, Some(9), &[message()])?;
    refused.webhook = Some(Arc::new(extra));
    let _conflict = it.store.append(refused).await;

    let listed = webhooks.list(scope, task.id).await?;
    let rule = "a task has the webhooks that it took, ordered by id";
    expect(rule, listed, vec![a.config, moved.config.clone()])?;
    webhooks.delete(scope, task.id, "a").await?;
    let listed = webhooks.list(scope, task.id).await?;
    expect("a deleted webhook is gone", listed, vec![moved.config])
}

pub(super) async fn check_claims(it: Subject<'_>, webhooks: &dyn WebhookStore) -> Checked {
    let claim = |lease| webhooks.claim(it.agent(), 10, lease);
    let cursors = |claims: &[Claim]| claims.iter().map(|it| it.cursor).collect::<Vec<_>>();
    let task = it.create("a", &[asking()]).await?;
    let webhook = webhook("a", "https://receiver.invalid/");
    let mut answer = it.append_of(&task, Some(2), &[message()])?;
    answer.webhook = Some(Arc::new(webhook.clone()));
    it.store.append(answer).await?;

    let lapsed = claim(Duration::ZERO).await?;
    expect(
        "an append's webhook is due from its first entry",
        cursors(&lapsed),
        vec![2],
    )?;
    let mut held = claim(HOUR).await?;
    expect(
        "a webhook whose lease has lapsed is due again",
        cursors(&held),
        vec![2],
    )?;
    expect(
        "a claim has the whole config",
        &held[0].webhook.config,
        &webhook.config,
    )?;
    expect(
        "a claimed webhook is not due",
        cursors(&claim(HOUR).await?),
        Vec::new(),
    )?;
    let saved = webhooks
        .save_claim(&lapsed[0], Duration::ZERO, false)
        .await?;
    expect("a claim that was lost cannot be saved", saved, false)?;

    held[0].cursor = 3;
    held[0].failures = 1;
    webhooks.save_claim(&held[0], Duration::ZERO, false).await?;
    it.append(&task, &[note("x")]).await?;
    expect(
        "a webhook that has no news is not due",
        cursors(&claim(HOUR).await?),
        Vec::new(),
    )?;
    it.append(&task, &[completed()]).await?;
    let mut last = claim(HOUR).await?;
    expect("a webhook goes on from its cursor", cursors(&last), vec![3])?;
    expect("a webhook keeps its count of failures", last[0].failures, 1)?;

    last[0].cursor = 5;
    webhooks.save_claim(&last[0], Duration::ZERO, true).await?;
    let listed = webhooks.list(&task.scope, task.id).await?;
    let tokens: Vec<_> = listed.into_iter().map(|config| config.token).collect();
    expect(
        "a webhook that has ended keeps no secret",
        tokens,
        vec![None],
    )
}

pub(super) async fn check_owed(it: Subject<'_>, webhooks: &dyn WebhookStore) -> Checked {
    let owed = it.create("a", &[completed()]).await?;
    let told = it.create("b", &[completed()]).await?;
    let webhook = webhook("a", "https://receiver.invalid/");
    webhooks
        .put(&it.scope, owed.id, &webhook, Some(0), 1)
        .await?;
    webhooks.put(&it.scope, told.id, &webhook, None, 1).await?;

    for (hours, rule, wanted) in [
        (
            1,
            "only a task that owes a webhook is spared",
            [Some(2), None],
        ),
        (25, "a webhook spares its task for only a day", [None, None]),
    ] {
        let cutoff = it.store.now().plus(hours * HOUR);
        let mut next = Some(TaskId::nil());
        while let Some(from) = next {
            next = it.store.queries().expire(it.agent(), cutoff, from).await?;
        }
        expect(
            rule,
            [it.length(&owed).await?, it.length(&told).await?],
            wanted,
        )?;
    }
    Ok(())
}
