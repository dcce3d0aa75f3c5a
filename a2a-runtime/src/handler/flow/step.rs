//! Work whose result is recorded, once or with several tries.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::Instrument;
use tracing::field::Empty;

use super::Flow;
use super::wait::sleep;
use super::work::StepWork;
use crate::error::{Error, FailureKind, Result, describe};
use crate::handler::reply::Rejected;
use crate::log::path::ActionKind;
use crate::log::record::{JsonText, Record, StepOutcome};
use crate::protocol::json;
use crate::task::action::Action;
use crate::task::replay::Decision;
use crate::trace::{SPANS, record_failure};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

impl Flow {
    /// Runs `work` and records its result or its failure, which is what every replay returns.
    ///
    /// `work` is an `async |key: String|` closure that returns a [`Result<T>`](crate::Result).
    /// A crash before the record is committed runs it again, so `work` gets a key that stays the
    /// same, for the other side to recognize a repeat by.
    ///
    /// # Errors
    ///
    /// If `work` failed, in this run or in the one that recorded it. A [`Rejected`] stays one.
    /// A result that does not read back from JSON, such as NaN, is a failure too.
    pub async fn step<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        work: impl StepWork<T>,
    ) -> Result<T, Error> {
        let error = match self.next_action(ActionKind::Step, name) {
            Ok(action) => match run_step(&action, name, &action, work).await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            },
            Err(error) => error,
        };
        self.unless_over(error).await
    }

    /// A [`step`](Self::step) that is tried up to `tries` times, all with one key.
    ///
    /// The pauses between tries start at a second and double up to five minutes. They are
    /// [sleeps](Self::sleep), so they outlast a restart.
    ///
    /// # Errors
    ///
    /// The failure of the last try, or a [`Rejected`], which is not tried again.
    pub async fn retry<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        tries: u32,
        work: impl StepWork<T> + Clone,
    ) -> Result<T, Error> {
        let error = match self.try_repeatedly(name, tries, work).await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        self.unless_over(error).await
    }

    async fn try_repeatedly<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        tries: u32,
        work: impl StepWork<T> + Clone,
    ) -> Result<T, Error> {
        if tries == 0 {
            let setting = format!("the number of tries of `{name}`");
            return Err(Error::setting(&setting, "0", "it must be at least 1"));
        }
        let run = self.turn.run();
        let retry = self.next_action(ActionKind::Retry, name)?;
        retry.reach()?;
        let mut pause = FIRST_PAUSE;
        loop {
            let attempt = run.action(retry.id(), ActionKind::Step, "try")?;
            let error = match run_step(&attempt, name, &retry, work.clone()).await {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            // Code that allowed more tries may have made them, and their results stand.
            let has_tries_left = attempt.occurrence() < tries || retry.has_records_ahead()?;
            let is_final =
                error.kind() != FailureKind::Step || Rejected::reason_in(&error).is_some();
            if is_final || !has_tries_left {
                return Err(error);
            }
            // Tasks that failed in one outage must not all come back at once.
            let spread = pause.mul_f64(rand::random_range(0.75..=1.0));
            sleep(run.action(retry.id(), ActionKind::Sleep, "pause")?, spread).await?;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

/// `work` gets the key of `keyed`, which is the step itself or the retry around it.
async fn run_step<T: Serialize + DeserializeOwned, W: StepWork<T>>(
    action: &Action,
    name: &str,
    keyed: &Action,
    work: W,
) -> Result<T, Error> {
    if action.reach()? == Decision::Run {
        let span = tracing::info_span!(
            target: SPANS,
            "step",
            otel.name = format!("step {name}"),
            otel.status_code = Empty,
            "error.type" = Empty,
        );
        let key = keyed.key();
        let started = Instant::now();
        let returned = action.work(|| work(key)).instrument(span.clone()).await?;
        let outcome = outcome_of(returned.map_err(W::boxed));
        match outcome {
            StepOutcome::Ok(_) => {}
            StepOutcome::Failed(_) => record_failure(&span, "failed"),
            StepOutcome::Rejected(_) => record_failure(&span, "rejected"),
        }
        action.record(Record::Step {
            name: action.name().into(),
            occurrence: action.occurrence(),
            outcome,
            took: started.elapsed().as_micros().try_into().ok(),
        })?;
    }

    // The first run also reads the record back, so that it sees what a replay will.
    let entry = action.result().await?;
    let failed = || format!("the step `{name}` failed");
    let Record::Step { outcome, .. } = &entry.record else {
        return Err(action.mismatch(format!("the log has no step `{name}`"), None));
    };
    let unreadable = match outcome {
        StepOutcome::Ok(value) => match json::parse(value.as_str()) {
            Ok(value) => return Ok(value),
            Err(error) => error.to_string(),
        },
        StepOutcome::Failed(cause) => {
            return Err(Error::new(
                FailureKind::Step,
                format!("{}: {cause}", failed()),
            ));
        }
        StepOutcome::Rejected(reason) => {
            return Err(Error::caused(
                FailureKind::Step,
                failed(),
                Rejected::new(reason),
            ));
        }
    };
    let difference = format!("the result of the step `{name}` has changed its type");
    Err(action.mismatch(difference, Some(unreadable)))
}

/// A result that no replay could read must not be recorded as a success.
fn encode<T: Serialize + DeserializeOwned>(value: T) -> Result<JsonText> {
    const UNREADABLE: &str = "its work was done, but its result does not read back from JSON, \
                              which has `null` for NaN and infinity";

    let text = JsonText::encode(&value)?;
    if let Err(error) = json::parse::<T>(text.as_str()) {
        return Err(Error::caused(FailureKind::Data, UNREADABLE, error).into());
    }
    Ok(text)
}

fn outcome_of<T: Serialize + DeserializeOwned>(result: Result<T>) -> StepOutcome {
    let error = match result.and_then(encode) {
        Ok(value) => return StepOutcome::Ok(value),
        Err(error) => error,
    };
    match Rejected::reason_in(&*error) {
        Some(reason) => StepOutcome::Rejected(reason.into()),
        None => StepOutcome::Failed(describe(&*error)),
    }
}
