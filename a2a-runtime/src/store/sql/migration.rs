//! What the migrations of both databases share.

use std::fmt;
use std::io::Write;
use std::time::Instant;

use crate::error::{Error, FailureKind};

/// The format that this program writes.
pub(super) const FORMAT: usize = 2;

/// For each format, the script that both databases run before their own. A format that has been
/// released never changes.
const SHARED_SCRIPTS: [&str; FORMAT] = [include_str!("format-1.sql"), include_str!("format-2.sql")];

/// A part of a script. In the script it begins with the line `-- Step: <what>`.
pub(super) struct Step {
    pub(super) what: &'static str,
    pub(super) sql: &'static str,
}

/// The steps from format `from` to the present one. `own` has a database's script for each format.
pub(super) fn steps(from: usize, own: [&'static str; FORMAT]) -> Vec<Step> {
    let mut steps = Vec::new();
    for (shared, own) in SHARED_SCRIPTS.into_iter().zip(own).skip(from) {
        for script in [shared, own] {
            let mut parts = script.split("-- Step: ");
            if let Some(sql) = parts.next() {
                steps.push(Step { what: "", sql });
            }
            for (what, sql) in parts.filter_map(|part| part.split_once('\n')) {
                steps.push(Step { what, sql });
            }
        }
    }
    steps
}

/// Tells the operator why start-up takes longer than usual.
pub(super) struct Progress<'a> {
    place: &'a str,
    from: usize,
    started: Instant,
}

impl<'a> Progress<'a> {
    pub(super) fn new(place: &'a str, from: usize) -> Self {
        Self {
            place,
            from,
            started: Instant::now(),
        }
    }

    pub(super) fn note(&self, what: &str) {
        // Making a new store is no news.
        if self.from == 0 || what.is_empty() {
            return;
        }
        let Self { place, from, .. } = self;
        let seconds = self.started.elapsed().as_secs_f64();
        announce(format_args!(
            "migrating {place} from format {from} to {FORMAT}, at {seconds:.1} s: {what}"
        ));
    }
}

/// Logs a line, or prints it if nothing would take it.
pub(super) fn announce(line: fmt::Arguments<'_>) {
    if tracing::event_enabled!(tracing::Level::INFO) {
        tracing::info!("{line}");
    } else {
        let _ = writeln!(std::io::stderr(), "{line}");
    }
}

/// Refuses a format that only a newer program knows.
pub(super) fn known_format(place: &str, found: i64) -> Result<usize, Error> {
    if let Ok(format @ ..=FORMAT) = usize::try_from(found) {
        return Ok(format);
    }
    let message = format!(
        "the store {place} has format version {found}, and this program reads up to {FORMAT}; \
         use a newer a2a-runtime. Nothing was changed"
    );
    Err(Error::new(FailureKind::Store, message))
}
