//! Processes of `tests/probe/shop.rs` on one store, and the work that they did.

use tempfile::TempDir;

use super::{Place, Process, Value, eventually};

pub struct Shop {
    pub place: Place,
    folder: TempDir,
}

/// One run of a step or a handler.
#[derive(Debug)]
pub struct Work {
    pub task: String,
    pub name: String,
    pub key: String,
    pub began: i64,
    pub traceparent: String,
}

impl Shop {
    pub fn on(place: Place) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("steps"), "").unwrap();
        Self { place, folder }
    }

    /// Starts the release `old` or `new`. Its requests have every scope.
    pub fn start(&self, release: &str, variables: &[(&str, &str)]) -> Process {
        let steps = self.folder.path().join("steps");
        let mut all = vec![
            ("PROBE_SHOP", release),
            ("PROBE_STEPS", steps.to_str().unwrap()),
            ("PROBE_GRACE_MS", "50"),
        ];
        all.extend(variables);
        let mut process = Process::probe(&self.place.name, &all);
        process.wire = process.bearer("full");
        process
    }

    /// Lets all work end that waits for it, now and later.
    pub fn open_gate(&self) {
        std::fs::write(self.folder.path().join("steps.gate"), "").unwrap();
    }

    pub fn all_work(&self) -> Vec<Work> {
        let trace = std::fs::read_to_string(self.folder.path().join("steps")).unwrap();
        let whole_lines = &trace[..trace.rfind('\n').unwrap_or(0)];
        let read = |line: &str| {
            let words: Vec<_> = line.split(' ').collect();
            Work {
                task: words[0].into(),
                name: words[1].into(),
                key: words[2].into(),
                began: words[3].parse().unwrap(),
                traceparent: words[4].into(),
            }
        };
        whole_lines.lines().map(read).collect()
    }

    pub fn work(&self, name: &str) -> Vec<Work> {
        let mut work = self.all_work();
        work.retain(|work| work.name == name);
        work
    }

    /// Waits until work of this name has begun this often.
    pub async fn has_begun(&self, name: &str, times: usize) {
        let look = async || (self.work(name).len() >= times).then_some(());
        eventually(&format!("`{name}` begins {times} times"), look).await;
    }

    /// Waits until a task's log has an entry of this kind.
    pub async fn has_logged(&self, task: &Value, kind: &str) {
        let id = task["id"].as_str().unwrap();
        let entries = format!("a2a_entries WHERE task_id = '{id}' AND kind = '{kind}'");
        self.counts(&entries, 1).await;
    }

    /// Waits until there are at least this many of these rows.
    pub async fn counts(&self, rows: &str, least: i64) {
        let query = format!("SELECT count(*) FROM {rows}");
        let look = async || {
            let is_reached = self.place.number(&query) >= least;
            if !is_reached {
                super::pause(100).await;
            }
            is_reached.then_some(())
        };
        eventually(&query, look).await;
    }
}

impl Process {
    /// Shuts it down in good order.
    pub async fn terminate(&mut self) {
        self.signal("TERM");
        assert!(self.exit().await.success());
    }
}
