//! One turn of a task: what its handler writes goes through here into the log.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::caller::Caller;
use super::reply::{Rejected, Reply};
use crate::error::{BoxError, Error, FailureKind, describe};
use crate::log::entry::{LogEntry, Received, Record, Status, turn_start};
use crate::log::events::streamed_text;
use crate::protocol::json::RESERVED;
use crate::protocol::message::Message;
use crate::protocol::part::Part;
use crate::protocol::task::TaskState;
use crate::protocol::timestamp::id_text;
use crate::report::report;
use crate::store::StoreError;
use crate::sync::lock;
use crate::task::handle::{Log, TaskHandle};

/// A handler waits for the store once this much of its output is uncommitted.
const BACKLOG_BYTES: usize = 1 << 20;
/// A handler that never waits is made to pause this often, so that its output gets out.
const PAUSE_EVERY: Duration = Duration::from_millis(1);

pub(crate) struct Run {
    pub(crate) journal: Arc<TaskHandle>,
    /// The entry that began this run.
    pub(crate) turn: usize,
    pub(crate) caller: Caller,
    pub(crate) traceparent: Option<String>,
    /// The entry with the message that the handler is given.
    input: Arc<LogEntry>,
    addressed: OnceLock<Box<(String, Message)>>,
    output: Mutex<Output>,
}

#[derive(Default)]
struct Output {
    /// Which turn of the task this is, from 1.
    turns: usize,
    artifacts: usize,
    /// The id of the streamed answer, once it has begun.
    answer: Option<String>,
    bytes: usize,
    limit: usize,
    /// The next recorded step or question of a flow. The log already has the output before it.
    replaying: Option<String>,
    /// What a run that died wrote after its last step, and a rerun need not write again.
    written_before: VecDeque<Arc<LogEntry>>,
    paused: Option<Instant>,
}

/// What a run needs beside its log.
pub(crate) struct Start {
    pub(crate) caller: Caller,
    pub(crate) traceparent: Option<String>,
    pub(crate) output_limit: usize,
    pub(crate) is_flow: bool,
}

impl Run {
    /// Appends `opening`, a message or a resumption, and begins the run that it stands for.
    pub(crate) fn begin(
        journal: &Arc<TaskHandle>,
        log: &mut Log,
        opening: Record,
        start: Start,
    ) -> Self {
        let turn = log.push(opening);
        log.turn = Some(turn);
        let message = turn_start(&log.entries);
        let is_step = |entry: &Arc<LogEntry>| matches!(entry.record, Record::Step { .. });
        let checkpoint = log
            .entries
            .iter()
            .rposition(is_step)
            .unwrap_or(0)
            .max(message);
        let (kept, redone) = log.entries.split_at(checkpoint + 1);

        let mut output = Output {
            limit: start.output_limit,
            ..Output::default()
        };
        for entry in kept {
            match &entry.record {
                Record::Message(_) => output.turns += 1,
                record => output.bytes += record.output_size(),
            }
            if matches!(&entry.record, Record::Artifact { id, .. } if *id == output.next_artifact())
            {
                output.artifacts += 1;
            }
        }
        let is_chunk = |entry: &Arc<LogEntry>| matches!(entry.record, Record::Chunk { .. });
        let repeatable =
            |entry: &&Arc<LogEntry>| !is_chunk(entry) && entry.record != Record::Resumed {};
        output.written_before = redone.iter().filter(repeatable).cloned().collect();
        if log.entries[message..].iter().any(is_chunk) {
            let artifact = output.answer.insert(answer_id(output.turns)).clone();
            if redone.iter().any(is_chunk) {
                let text = streamed_text(kept, &artifact, usize::MAX).unwrap_or_default();
                log.push(Record::Chunk {
                    artifact,
                    text,
                    append: false,
                    retracts: Vec::new(),
                });
            }
        }
        // A flow always sees its first message, or an answer could be taken for the request.
        let input = log.entries[if start.is_flow { 0 } else { message }].clone();
        let Start {
            caller,
            traceparent,
            ..
        } = start;
        let (journal, output) = (journal.clone(), Mutex::new(output));
        Self {
            journal,
            turn,
            caller,
            traceparent,
            input,
            addressed: OnceLock::new(),
            output,
        }
    }

    pub(crate) fn received(&self) -> Option<&Received> {
        self.input.record.received()
    }

    pub(crate) fn parts(&self) -> &[Part] {
        self.received()
            .map_or(&[], |received| &received.message.parts)
    }

    /// The task's id, and the message with it. Made on demand, since most handlers need neither.
    pub(crate) fn addressed(&self) -> &(String, Message) {
        self.addressed.get_or_init(|| {
            let id = id_text(self.journal.info.id);
            let message = self
                .received()
                .map(|it| crate::log::fold::addressed(&it.message, &id, &self.journal.info));
            Box::new((id, message.unwrap_or_default()))
        })
    }

    pub(crate) fn is_over(&self) -> bool {
        self.journal.log().turn != Some(self.turn)
    }

    pub(crate) async fn over(&self) {
        self.journal.turn_over(self.turn).await;
    }

    pub(crate) fn replay_until(&self, next: Option<String>) {
        lock(&self.output).replaying = next;
    }

    pub(crate) fn mismatch(&self, change: &str, cause: Option<String>) {
        self.fail(
            format!("The agent's code no longer matches this task's log: {change}."),
            cause,
        );
    }

    /// Runs `write` if the turn is still on.
    fn change<T>(
        &self,
        write: impl FnOnce(&mut Output, &mut Log) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut output = lock(&self.output);
        self.journal
            .change(|log| match log.turn == Some(self.turn) {
                true => write(&mut output, log),
                false => Err(Error::new(
                    FailureKind::TurnOver,
                    "the turn is over: its task has ended, is waiting, or was canceled",
                )),
            })
    }

    async fn emit(
        &self,
        is_chunk: bool,
        record: impl FnOnce(&mut Output) -> Option<Record>,
    ) -> Result<(), Error> {
        let pace = self.change(|output, log| {
            if output.replaying.is_none()
                && let Some(record) = record(output)
            {
                output.add(log, record)?;
            }
            let now = Instant::now();
            let pause = output
                .paused
                .is_none_or(|paused| now - paused >= PAUSE_EVERY);
            if pause {
                output.paused = Some(now);
            }
            Ok((log.uncommitted_bytes > BACKLOG_BYTES, pause))
        });
        if is_chunk {
            self.journal.commit_soon()
        } else {
            self.journal.commit()
        }
        match pace? {
            (true, _) => {
                let room = self
                    .journal
                    .until(|log| (log.uncommitted_bytes <= BACKLOG_BYTES).then_some(()));
                room.await.map_err(not_stored)?;
            }
            (_, true) => tokio::task::yield_now().await,
            _ => {}
        }
        Ok(())
    }

    pub(crate) async fn write(&self, text: String) -> Result<(), Error> {
        self.emit(true, |output| {
            (!text.is_empty()).then(|| {
                let append = output.answer.is_some();
                let artifact = output
                    .answer
                    .get_or_insert_with(|| answer_id(output.turns))
                    .clone();
                Record::Chunk {
                    artifact,
                    text,
                    append,
                    retracts: Vec::new(),
                }
            })
        })
        .await
    }

    pub(crate) async fn artifact(&self, parts: Vec<Part>) -> Result<(), Error> {
        self.emit(false, |output| output.artifact(parts)).await
    }

    pub(crate) async fn record(&self, record: Record) -> Result<(), Error> {
        self.emit(false, |_| Some(record)).await
    }

    /// Records something that must not be forgotten, and waits until it is committed.
    pub(crate) async fn record_durably(&self, record: Record) -> Result<(), Error> {
        let added = self.change(|output, log| {
            output.written_before.clear();
            output.add(log, record).map(|()| log.entries.len() - 1)
        });
        self.journal.commit();
        self.journal.committed(added?).await.map_err(not_stored)
    }

    /// Ends the turn with what the handler returned, unless something else ended it first.
    pub(crate) fn finish(&self, outcome: Result<Reply, BoxError>) {
        let skipped = lock(&self.output).replaying.take();
        match outcome {
            Ok(_) if let Some(skipped) = skipped => {
                self.mismatch(&format!("it ended before it reached `{skipped}`"), None)
            }
            Ok(Reply {
                fault: Some(fault), ..
            }) => self.finish(Err(fault.into())),
            Ok(Reply {
                status: Some(state),
                parts,
                ..
            }) => self.settle(Vec::new(), Status::new(state, parts)),
            Ok(Reply { parts, .. }) => {
                self.settle(parts, Status::new(TaskState::Completed, Vec::new()))
            }
            Err(error) => match Rejected::reason_in(&*error) {
                Some(reason) => self.settle(
                    Vec::new(),
                    Status::new(TaskState::Rejected, vec![reason.into()]),
                ),
                None => {
                    let shown = format!(
                        "The agent failed. Its log has the cause, under task {}.",
                        self.journal.info.id
                    );
                    self.fail(shown, Some(describe(&*error)));
                }
            },
        }
    }

    pub(crate) fn fail(&self, shown: String, cause: Option<String>) {
        if !self.is_over() {
            let info = &self.journal.info;
            report(
                &info.scope.agent,
                Some(info.id),
                "a task failed",
                cause.as_ref().unwrap_or(&shown),
            );
        }
        self.settle(
            Vec::new(),
            Status {
                cause,
                ..Status::failed(shown)
            },
        );
    }

    pub(crate) fn settle(&self, result: Vec<Part>, status: Status) {
        // An error here means that the turn has ended some other way, which stands.
        let _ = self.change(|output, log| {
            let result = output.artifact(result);
            let closes = !matches!(status.state, TaskState::Failed | TaskState::Rejected);
            let status = Record::Status(status);
            result
                .iter()
                .chain([&status])
                .try_for_each(|record| output.admit(log, record))?;
            if let Some(artifact) = output.answer.take()
                && closes
            {
                log.push(Record::Close { artifact });
            }
            result
                .into_iter()
                .chain([status])
                .for_each(|record| _ = log.push(record));
            Ok(())
        });
        self.journal.commit();
    }
}

impl Output {
    fn next_artifact(&self) -> String {
        format!("artifact-{}", self.artifacts + 1)
    }

    fn artifact(&mut self, parts: Vec<Part>) -> Option<Record> {
        let id = (!parts.is_empty()).then(|| self.next_artifact())?;
        self.artifacts += 1;
        Some(Record::Artifact { id, parts })
    }

    fn add(&mut self, log: &mut Log, record: Record) -> Result<(), Error> {
        self.admit(log, &record)?;
        if self
            .written_before
            .pop_front_if(|earlier| is_repeat(&earlier.record, &record))
            .is_none()
        {
            log.uncommitted_bytes += record.output_size();
            log.push(record);
        }
        Ok(())
    }

    /// Counts output against the limit. Fails the task if it is over, or could not be read back.
    fn admit(&mut self, log: &mut Log, record: &Record) -> Result<(), Error> {
        self.bytes += record.output_size();
        let reason = if self.bytes > self.limit {
            format!(
                "The task's output is over the limit of {} bytes (`output_bytes`).",
                self.limit
            )
        } else if record.has_reserved_key() {
            format!("The task's output has a key that starts with {RESERVED:?}, which is reserved.")
        } else {
            return Ok(());
        };
        log.push(Record::Status(Status::failed(&reason)));
        Err(Error::new(FailureKind::Data, reason))
    }
}

fn answer_id(turn: usize) -> String {
    format!("answer-{turn}")
}

fn is_repeat(earlier: &Record, record: &Record) -> bool {
    match (earlier, record) {
        // Progress notes differ in their ids.
        (
            Record::Status(Status {
                message: Some(old), ..
            }),
            Record::Status(Status {
                message: Some(new), ..
            }),
        ) => old.parts == new.parts,
        _ => earlier == record,
    }
}

fn not_stored(error: StoreError) -> Error {
    Error::caused(FailureKind::Store, "cannot store the task", error)
}
