//! [`WebhookStore`] in SQL.

use std::time::Duration;

use super::rows::{Row, owner, readable, to_json, values};
use super::{Database, SqlStore};
use crate::protocol::json;
use crate::protocol::request::PushConfig;
use crate::store::{Claim, Pending, Scope, StoreError, TaskId, Webhook, WebhookStore};

/// The columns of a webhook that its caller decides.
pub(super) struct WebhookRow {
    pub(super) id: String,
    /// The config without its token and credentials.
    pub(super) config: String,
    /// The whole config, which is kept until delivery ends.
    pub(super) secret: String,
    pub(super) legacy: bool,
}

impl WebhookRow {
    pub(super) fn new(webhook: &Webhook) -> Self {
        Self {
            id: webhook.id.clone(),
            config: to_json(&webhook.config.clone().without_secrets()),
            secret: to_json(&webhook.config),
            legacy: webhook.legacy,
        }
    }
}

fn read_config(row: &Row, column: usize) -> Result<PushConfig, StoreError> {
    // The parser's message could quote a secret.
    json::parse(row.text(column)?).map_err(|_| StoreError::damaged("a webhook cannot be read"))
}

fn read_claim(agent: &str, row: &Row) -> Result<Claim, StoreError> {
    Ok(Claim {
        scope: row.scope(agent, 0)?,
        task: row.id(1)?,
        webhook: Webhook {
            id: row.text(2)?.to_owned(),
            config: read_config(row, 3)?,
            legacy: row.int(4)? == 1,
        },
        cursor: row.count(5)?,
        failures: u32::try_from(row.int(6)?).map_err(StoreError::damaged)?,
        token: row.int(7)?,
    })
}

impl<D: Database> WebhookStore for SqlStore<D> {
    fn put<'a>(
        &'a self,
        scope: &'a Scope,
        task: TaskId,
        webhook: &'a Webhook,
        from: Option<u64>,
        limit: usize,
    ) -> Pending<'a, bool> {
        // A webhook that will never be told anything keeps no secret.
        let sql = format!(
            "INSERT INTO a2a_webhooks
                 (task_id, id, agent, owner, config, secret, legacy, cursor, target)
             SELECT id, $4, agent, owner, $5,
                 CASE WHEN state IN ('working', 'input-required', 'auth-required') OR $8 < length
                     THEN $6 END,
                 $7, coalesce($8, length), length
             FROM a2a_tasks WHERE id = $1 AND agent = $2 AND owner = $3
                 AND (SELECT count(*) FROM a2a_webhooks WHERE task_id = $1 AND id <> $4) < $9
             {for_update}
             ON CONFLICT (task_id, id) DO UPDATE SET config = $5, legacy = $7,
                 secret = CASE WHEN a2a_webhooks.secret IS NOT NULL THEN $6 END
             RETURNING id",
            for_update = D::FOR_UPDATE,
        );
        let row = WebhookRow::new(webhook);
        let mut values = values![task, &*scope.agent, owner(scope)];
        values.extend(values![row.id, row.config, row.secret, row.legacy]);
        values.extend(values![from, limit]);
        Box::pin(async move {
            let stored = self.database.write(sql.into(), values).await?;
            Ok(!stored.is_empty())
        })
    }

    fn list<'a>(&'a self, scope: &'a Scope, task: TaskId) -> Pending<'a, Vec<PushConfig>> {
        const LIST: &str = "
            SELECT coalesce(secret, config) FROM a2a_webhooks
            WHERE task_id = $1 AND agent = $2 AND owner = $3";
        Box::pin(async move {
            let values = values![task, &*scope.agent, owner(scope)];
            let rows = self.database.read(LIST.into(), values).await?;
            let mut configs = readable(rows, |row| read_config(&row, 0));
            configs.sort_by(|one, other| one.id.cmp(&other.id));
            Ok(configs)
        })
    }

    fn delete<'a>(&'a self, scope: &'a Scope, task: TaskId, id: &'a str) -> Pending<'a, ()> {
        const DELETE: &str =
            "DELETE FROM a2a_webhooks WHERE task_id = $1 AND id = $2 AND agent = $3 AND owner = $4";
        Box::pin(async move {
            let values = values![task, id, &*scope.agent, owner(scope)];
            self.database.write(DELETE.into(), values).await?;
            Ok(())
        })
    }

    fn claim<'a>(
        &'a self,
        agent: &'a str,
        limit: usize,
        lease: Duration,
    ) -> Pending<'a, Vec<Claim>> {
        let is_due = D::is_taken_by(
            "FROM a2a_webhooks WHERE agent = $1 AND cursor < target AND not_before <= $3
             ORDER BY not_before LIMIT $2",
        );
        let sql = format!(
            "UPDATE a2a_webhooks SET not_before = $4, claim = claim + 1 WHERE {is_due}
             RETURNING owner, task_id, id, coalesce(secret, config), legacy, cursor, failures, claim"
        );
        Box::pin(async move {
            let now = self.clock.now();
            let values = values![agent, limit, now, now.plus(lease)];
            let rows = self.database.write(sql.into(), values).await?;
            Ok(readable(rows, |row| read_claim(agent, &row)))
        })
    }

    fn save_claim<'a>(
        &'a self,
        claim: &'a Claim,
        hold: Duration,
        ended: bool,
    ) -> Pending<'a, bool> {
        let secret = if ended { "NULL" } else { "secret" };
        let sql = format!(
            "UPDATE a2a_webhooks
             SET cursor = $4, failures = $5, not_before = $6, secret = {secret}
             WHERE task_id = $1 AND id = $2 AND claim = $3 RETURNING id",
        );
        let mut values = values![claim.task, &*claim.webhook.id, claim.token];
        let not_before = self.clock.now().plus(hold);
        values.extend(values![claim.cursor, claim.failures, not_before]);
        Box::pin(async move {
            let saved = self.database.write(sql.into(), values).await?;
            Ok(!saved.is_empty())
        })
    }
}
