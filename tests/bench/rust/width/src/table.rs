//! Taking times, and printing them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use a2a_runtime::Result;

const TIMEOUT: Duration = Duration::from_secs(90);
const FEWEST_RUNS: usize = 3;
const TIME_FOR_RUNS: Duration = Duration::from_millis(500);

/// How the work that a case asks for grows with its size.
#[derive(Clone, Copy)]
pub enum Work {
    Flat,
    Linear,
}

pub struct Table {
    word: String,
    failures: Cell<usize>,
}

impl Table {
    /// It will have only the rows whose title has `word`.
    pub fn begin(word: String) -> Self {
        println!("| Case | n | Time, ms | At 10 n, ms | Growth | Of the work |");
        println!("|---|--:|--:|--:|--:|--:|");
        Self {
            word,
            failures: Cell::new(0),
        }
    }

    pub async fn row(
        &self,
        title: &str,
        size: usize,
        work: Work,
        mut measure: impl AsyncFnMut(usize) -> Result<Duration>,
    ) {
        if !title.contains(&self.word) {
            return;
        }
        let both = async { Result::<_>::Ok((measure(size).await?, measure(10 * size).await?)) };
        let measured = tokio::time::timeout(TIMEOUT, both).await;
        let expected = match work {
            Work::Flat => 1,
            Work::Linear => 10,
        };
        match measured.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok((usual, large)) => {
                let growth = large.div_duration_f64(usual);
                let times = format!("{} | {}", millis(usual), millis(large));
                println!("| {title} | {size} | {times} | {growth:.1}x | {expected}x |");
            }
            Err(error) => {
                self.failures.update(|count| count + 1);
                eprintln!("{title}: {error:?}");
            }
        }
    }

    pub fn end(self) -> Result<()> {
        match self.failures.get() {
            0 => Ok(()),
            count => Err(format!("{count} cases failed").into()),
        }
    }
}

fn millis(time: Duration) -> String {
    let millis = time.as_secs_f64() * 1e3;
    let decimals = match millis {
        ..1.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{millis:.decimals$}")
}

pub fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times.get(times.len() / 2).copied().unwrap_or_default()
}

pub async fn time_once(work: impl Future<Output = Result<()>>) -> Result<Duration> {
    let started = Instant::now();
    work.await?;
    Ok(started.elapsed())
}

/// The median of several runs, each of which times the part of itself that counts.
pub async fn repeat(mut run: impl AsyncFnMut() -> Result<Duration>) -> Result<Duration> {
    let started = Instant::now();
    let mut times = Vec::new();
    while times.len() < FEWEST_RUNS || started.elapsed() < TIME_FOR_RUNS {
        times.push(run().await?);
    }
    Ok(median(times))
}

/// The median time of several runs.
pub async fn time(mut run: impl AsyncFnMut() -> Result<()>) -> Result<Duration> {
    repeat(async || time_once(run()).await).await
}
