//! Running a statement on a connection.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};

use deadpool_postgres::Object;
use futures_util::TryStreamExt;
use futures_util::future::join3;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, RowStream};

use crate::error::describe;
use crate::store::StoreError;
use crate::store::sql::rows::{Row, SqlValue};

pub(super) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// Plans are cached while the tables are small, so they must not depend on the tables' size.
pub(super) fn planner_settings(command: &str, separator: &str) -> String {
    const TURNED_OFF: [&str; 7] = [
        "enable_seqscan",
        "enable_bitmapscan",
        "enable_mergejoin",
        "enable_hashjoin",
        "enable_material",
        "enable_sort",
        "jit",
    ];
    let settings = TURNED_OFF.map(|name| format!("{command} {name}=off"));
    settings.join(separator)
}

/// Whether the connection leads to a standby.
pub(super) fn is_read_only(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION)
}

/// Why a statement failed.
pub(super) struct Failure {
    pub(super) error: StoreError,
    /// Whether the database rolled it back for a reason that a part of it may not share. After any
    /// other failure it may even have been committed.
    pub(super) may_split: bool,
}

impl Failure {
    pub(super) fn new(cause: &str) -> Self {
        Self {
            error: StoreError::Failed(format!("PostgreSQL: {cause}")),
            may_split: false,
        }
    }

    pub(super) fn timed_out() -> Self {
        Self::new("no answer in time")
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        /// The classes of SQLSTATE that one row can cause: bad data, a constraint, a policy or
        /// privilege, a limit, and a trigger's own error.
        const CAUSED_BY_A_ROW: [&str; 5] = ["22", "23", "42501", "54", "P0"];

        let Some(refusal) = error.as_db_error() else {
            return Self::new(&describe(&error));
        };
        let state = refusal.code();
        let by_a_row = CAUSED_BY_A_ROW
            .iter()
            .any(|class| state.code().starts_with(class));
        let by_the_group = [SqlState::T_R_DEADLOCK_DETECTED, SqlState::DISK_FULL].contains(state);
        Self {
            may_split: by_a_row || by_the_group,
            // The error's details may quote a row, and with it a webhook's secret.
            ..Self::new(refusal.message())
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Session<'a> {
    pub(super) client: &'a Object,
    /// A pooler may give each transaction another session. Without one, a session has the planner's
    /// settings, and keeps prepared statements.
    pub(super) is_shared: bool,
    /// Set with each row, so that a long answer does not pass for silence.
    pub(super) has_answered: &'a AtomicBool,
}

impl<'a> Session<'a> {
    pub(super) fn client(self) -> &'a Client {
        self.client
    }

    pub(super) async fn query(
        self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<tokio_postgres::Row>, tokio_postgres::Error> {
        if self.is_shared {
            return Box::pin(self.query_with_settings(sql, parameters)).await;
        }
        let (values, types): (Vec<_>, Vec<_>) = parameters.iter().cloned().unzip();
        let statement = self.client.prepare_typed_cached(sql, &types).await?;
        let rows = self.client.query_raw(&statement, values).await?;
        self.collect(rows).await
    }

    /// The three requests are all queued at the first poll. So they take one round trip, and a
    /// caller that hangs up leaves no transaction open.
    async fn query_with_settings(
        self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<tokio_postgres::Row>, tokio_postgres::Error> {
        // A replica that is paused before it sends the last must not keep its locks.
        const BEGIN: &str = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '5s'";

        let begin = format!("{BEGIN}; {}", planner_settings("SET LOCAL", "; "));
        let query = async {
            let rows = self
                .client
                .query_typed_raw(sql, parameters.to_vec())
                .await?;
            self.collect(rows).await
        };
        let (begun, rows, committed) = join3(
            self.client.batch_execute(&begin),
            query,
            self.client.batch_execute("COMMIT"),
        )
        .await;
        begun?;
        let rows = rows?;
        committed?;
        Ok(rows)
    }

    async fn collect(
        self,
        rows: RowStream,
    ) -> Result<Vec<tokio_postgres::Row>, tokio_postgres::Error> {
        let rows = rows.inspect_ok(|_| self.has_answered.store(true, Ordering::Relaxed));
        rows.try_collect().await
    }

    pub(super) async fn rows(
        self,
        sql: &str,
        values: &[SqlValue],
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let values: Vec<_> = values.iter().map(to_parameter).collect();
        let mut parameters: Vec<Parameter<'_>> = Vec::with_capacity(values.len());
        for (kind, value) in &values {
            parameters.push((&**value, kind.clone()));
        }
        let rows = self.query(sql, &parameters).await?;
        rows.iter().map(read_row).collect()
    }
}

fn to_parameter(value: &SqlValue) -> (Type, Box<dyn ToSql + Send + Sync + '_>) {
    match value {
        SqlValue::Text(text) => (Type::TEXT, Box::new(escape(text))),
        SqlValue::Int(number) => (Type::INT8, Box::new(*number)),
        // A statement casts a parameter that may be null and is not a number.
        SqlValue::Null => (Type::INT8, Box::new(None::<i64>)),
    }
}

fn read_row(row: &tokio_postgres::Row) -> Result<Row, tokio_postgres::Error> {
    let mut values = Vec::with_capacity(row.len());
    for (place, column) in row.columns().iter().enumerate() {
        if *column.type_() == Type::INT8 {
            let number: Option<i64> = row.try_get(place)?;
            values.push(number.into());
        } else {
            let text: Option<String> = row.try_get(place)?;
            values.push(text.map(unescape).into());
        }
    }
    Ok(Row(values))
}

/// PostgreSQL's text cannot hold NUL, so it is written with a noncharacter as the escape.
pub(super) fn escape(text: &str) -> Cow<'_, str> {
    if !text.contains('\0') && !text.contains('\u{ffff}') {
        return text.into();
    }
    let text = text.replace('\u{ffff}', "\u{ffff}1");
    text.replace('\0', "\u{ffff}0").into()
}

fn unescape(text: String) -> String {
    if !text.contains('\u{ffff}') {
        return text;
    }
    let text = text.replace("\u{ffff}0", "\0");
    text.replace("\u{ffff}1", "\u{ffff}")
}
