//! Dialogues that are replayed from the task's log.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::future::pending;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::question;
use super::reply::Rejected;
use super::turn::Turn;
use crate::agent::check::Checker;
use crate::agent::schema;
use crate::error::{Error, FailureKind, Result, describe};
use crate::log::entry::{LogEntry, Question, Record, Status, StepOutcome};
use crate::protocol::timestamp::id_text;

/// Lets a handler ask questions and go on with the answers, across restarts and replicas.
///
/// Each answer, and each restart, runs the handler again **from the top**. Recorded questions and
/// steps return at once; all other code runs again. Put whatever has an effect, or may give
/// another result next time, in a [`step`](Self::step).
pub struct Flow {
    turn: Turn,
    /// The recorded steps and questions that this run has not reached, by their place in the log.
    unreached: BTreeMap<usize, Mark>,
    places: HashMap<Name, usize>,
    occurrences: HashMap<(Kind, String), u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Step,
    Question,
}

type Name = (Kind, String, u32);

struct Mark {
    name: Name,
    entry: Arc<LogEntry>,
    answer: Option<Arc<LogEntry>>,
}

impl Flow {
    /// Asks the caller, and returns the answer once one fits `T`. While the task waits, this
    /// future is dropped, so it holds no memory.
    pub async fn ask<T: DeserializeOwned + JsonSchema>(
        &mut self,
        name: &str,
        question: impl Into<String>,
    ) -> Result<T, Error> {
        let (occurrence, recorded) = self.reach(Kind::Question, name).await;
        let question = Question {
            name: name.into(),
            occurrence,
            wording: question.into(),
            until: None,
        };
        let checker = Checker::new(schema::of_input::<T>())?;
        let asked_alike = |mark: &&Mark| matches!(&mark.entry.record, Record::Status(Status { question: Some(old), .. }) if **old == question);
        let answer = recorded
            .as_ref()
            .filter(asked_alike)
            .and_then(|mark| mark.answer.as_ref()?.record.received());
        let refusal =
            match answer.map(|answer| question::answer(&question, &checker, &answer.message)) {
                Some(Ok(value)) => return Ok(value),
                Some(Err(refusal)) => Some(refusal),
                None => None,
            };
        if let Some(step) = self
            .unreached
            .values()
            .find(|mark| mark.name.0 == Kind::Step)
        {
            let change = format!(
                "the question `{name}` has changed since the step `{}` acted on its answer",
                step.name.1
            );
            return self.mismatch(change, None).await;
        }
        self.turn.run().settle(
            Vec::new(),
            question::asking(question, checker.root, refusal),
        );
        // An error could be swallowed, and the handler would go on without its answer.
        pending().await
    }

    /// Runs `work` and records its result or its failure, which is what every replay returns.
    ///
    /// A crash before the record is committed runs it again, so `work` gets a key that stays the
    /// same, for the other side to recognize a repeat by.
    pub async fn step<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        work: impl AsyncFnOnce(String) -> Result<T>,
    ) -> Result<T, Error> {
        let (occurrence, recorded) = self.reach(Kind::Step, name).await;
        let replayed = recorded.is_some();
        let outcome = match recorded.as_ref().map(|mark| &mark.entry.record) {
            Some(Record::Step { outcome, .. }) => outcome.clone(),
            _ => {
                let encoded = work(self.key(name, occurrence))
                    .await
                    .and_then(|value| Ok(crate::log::record::JsonText::encode(&value)?));
                let outcome = encoded.map_or_else(
                    |error| match Rejected::reason_in(&*error) {
                        Some(reason) => StepOutcome::Rejected(reason.into()),
                        None => StepOutcome::Failed(describe(&*error)),
                    },
                    StepOutcome::Ok,
                );
                let step = Record::Step {
                    name: name.into(),
                    occurrence,
                    outcome: outcome.clone(),
                };
                if self.turn.run().record_durably(step).await.is_err() {
                    // The turn is over, and must not go on to further effects before it is dropped.
                    return pending().await;
                }
                outcome
            }
        };
        // The first run also reads the record back, so that it sees what a replay will.
        let failed = format!("the step `{name}` failed");
        let unreadable = match outcome {
            StepOutcome::Failed(cause) => {
                return Err(Error::new(FailureKind::Step, format!("{failed}: {cause}")));
            }
            StepOutcome::Rejected(reason) => {
                return Err(Error::caused(
                    FailureKind::Step,
                    failed,
                    Rejected::new(reason),
                ));
            }
            StepOutcome::Ok(value) => match crate::protocol::json::parse::<T>(value.as_str()) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            },
        };
        let what = if replayed {
            "has changed its type"
        } else {
            "does not read back from JSON"
        };
        self.mismatch(
            format!("the result of the step `{name}` {what}"),
            Some(unreadable.to_string()),
        )
        .await
    }

    /// The task's id is a secret, so the key does not show it.
    fn key(&self, name: &str, occurrence: u32) -> String {
        let identity = format!("{} {occurrence} {name}", self.turn.run().journal.info.id);
        let hash = xxhash_rust::xxh3::xxh3_128(identity.as_bytes());
        id_text(uuid::Builder::from_random_bytes(hash.to_be_bytes()).into_uuid())
    }

    /// Counts an occurrence, and takes its record if the log has one.
    async fn reach(&mut self, kind: Kind, name: &str) -> (u32, Option<Mark>) {
        let count = self.occurrences.entry((kind, name.to_owned())).or_default();
        *count += 1;
        let occurrence = *count;
        let place = self.places.get(&(kind, name.to_owned(), occurrence));
        let mark = place.and_then(|place| self.unreached.remove(place));
        if mark.is_none()
            && let Some(expected) = self.unreached.values().next()
        {
            return self
                .mismatch(
                    format!(
                        "it reached `{name}` where the log has `{}`",
                        expected.name.1
                    ),
                    None,
                )
                .await;
        }
        if self.turn.run().is_over() {
            return pending().await;
        }
        self.announce_next();
        (occurrence, mark)
    }

    fn announce_next(&self) {
        self.turn.run().replay_until(
            self.unreached
                .values()
                .next()
                .map(|mark| mark.name.1.clone()),
        );
    }

    /// The handler gets no error that it could swallow.
    async fn mismatch<T>(&self, change: String, cause: Option<String>) -> T {
        self.turn.run().mismatch(&change, cause);
        pending().await
    }
}

/// What a handler can take as `&mut`.
#[diagnostic::on_unimplemented(
    message = "a handler cannot take `&mut {Self}`",
    label = "not `Flow`",
    note = "only `&mut Flow` is passed by mutable reference; take data by value"
)]
pub trait Replayed: Sized {
    /// Reads what the log has recorded.
    fn begin(turn: &Turn) -> Self;
}

impl Replayed for Flow {
    fn begin(turn: &Turn) -> Self {
        let (mut unreached, mut places) = (BTreeMap::<usize, Mark>::new(), HashMap::new());
        let entries = turn.run().journal.log().entries.clone();
        for (place, entry) in entries.into_iter().enumerate() {
            let name = match &entry.record {
                Record::Step {
                    name, occurrence, ..
                } => (Kind::Step, name.clone(), *occurrence),
                Record::Status(Status {
                    question: Some(asked),
                    ..
                }) => (Kind::Question, asked.name.clone(), asked.occurrence),
                Record::Message(_) => {
                    unreached
                        .values_mut()
                        .next_back()
                        .into_iter()
                        .for_each(|last| _ = last.answer.get_or_insert(entry.clone()));
                    continue;
                }
                _ => continue,
            };
            // Asking a question again voids its old answer, and the questions that followed it.
            if let Some(earlier) = places
                .insert(name.clone(), place)
                .filter(|earlier| unreached.contains_key(earlier))
            {
                unreached.split_off(&earlier);
            }
            unreached.insert(
                place,
                Mark {
                    name,
                    entry,
                    answer: None,
                },
            );
        }
        let flow = Self {
            turn: turn.clone(),
            unreached,
            places,
            occurrences: HashMap::new(),
        };
        flow.announce_next();
        flow
    }
}

impl fmt::Debug for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Flow").field(&self.turn).finish()
    }
}
