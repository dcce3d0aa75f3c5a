//! Looking into a store's database, and scripting faults there.

use super::Place;

/// Runs each of these functions as a test on SQLite and on PostgreSQL.
macro_rules! on_every_database {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::Place;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn sqlite() {
                super::$test(Place::sqlite()).await;
            }

            #[cfg(feature = "postgres")]
            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs PostgreSQL"]
            async fn postgres() {
                super::$test(Place::postgres()).await;
            }
        }
    )*};
}

impl Place {
    fn connect(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(&self.name).unwrap()
    }

    pub fn execute(&self, sql: &str) {
        match &self.database {
            Some(postgres) => drop(postgres.query(sql)),
            None => self.connect().execute_batch(sql).unwrap(),
        }
    }

    /// What a crash at this moment would leave of a SQLite store.
    pub fn crash_image(&self) -> Self {
        let image = Self::sqlite();
        self.execute(&format!("VACUUM INTO '{}'", image.name));
        image
    }

    /// The one number that a query returns.
    pub fn number(&self, sql: &str) -> i64 {
        match &self.database {
            Some(postgres) => postgres.query(sql).parse().unwrap(),
            None => self.connect().query_row(sql, [], |row| row.get(0)).unwrap(),
        }
    }

    /// Fails each statement that inserts a row, called `new`, for which the condition holds.
    pub fn refuse_inserts(&self, table: &str, condition: &str) {
        let trigger = format!(
            "CREATE TRIGGER refuse BEFORE INSERT ON {table} FOR EACH ROW WHEN ({condition})"
        );
        if self.database.is_some() {
            self.execute(
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN RAISE 'refused'; END $$",
            );
            self.execute(&format!("{trigger} EXECUTE FUNCTION refuse()"));
        } else {
            self.execute(&format!(
                "{trigger} BEGIN SELECT RAISE(ABORT, 'refused'); END"
            ));
        }
    }

    pub fn allow_inserts(&self, table: &str) {
        if self.database.is_some() {
            self.execute(&format!("DROP TRIGGER refuse ON {table}"));
        } else {
            self.execute("DROP TRIGGER refuse");
        }
    }
}
