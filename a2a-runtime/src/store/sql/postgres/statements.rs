//! Running a statement on a pooled connection, within a time limit.

use std::borrow::Cow;
use std::time::Duration;

use deadpool_postgres::{Object, Pool};
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::error::describe;
use crate::store::StoreError;
use crate::store::sql::rows::{Row, SqlValue};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a statement failed.
pub(super) struct Failure {
    pub(super) error: StoreError,
    /// Whether the database rolled it back for a reason that a part of it may not share. After any
    /// other failure it may even have been committed.
    pub(super) may_split: bool,
}

impl Failure {
    fn new(cause: &str) -> Self {
        Self {
            error: StoreError::Failed(format!("PostgreSQL: {cause}")),
            may_split: false,
        }
    }

    fn timed_out() -> Self {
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

pub(super) async fn with_connection<T>(
    pool: &Pool,
    work: impl AsyncFnOnce(&Object) -> Result<T, tokio_postgres::Error>,
) -> Result<T, Failure> {
    let client = match timeout(2 * CONNECT_TIMEOUT, pool.get()).await {
        Ok(Ok(client)) => client,
        Ok(Err(error)) => return Err(Failure::new(&describe(&error))),
        Err(_) => return Err(Failure::timed_out()),
    };
    let Ok(outcome) = timeout(STATEMENT_TIMEOUT, work(&client)).await else {
        // The connection is still busy with the statement, so it must not go back to the pool.
        drop(Object::take(client));
        return Err(Failure::timed_out());
    };
    Ok(outcome?)
}

pub(super) async fn query(
    client: &Object,
    sql: &str,
    values: &[SqlValue],
) -> Result<Vec<Row>, tokio_postgres::Error> {
    let (types, parameters): (Vec<_>, Vec<_>) = values.iter().map(to_parameter).unzip();
    let parameters: Vec<&(dyn ToSql + Sync)> = parameters.iter().map(|it| &**it as _).collect();
    let statement = client.prepare_typed_cached(sql, &types).await?;
    let rows = client.query(&statement, &parameters).await?;
    rows.iter().map(read_row).collect()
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
